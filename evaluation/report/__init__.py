"""Results as people read them: tables, charts and files. Nothing here needs Streamlit."""
