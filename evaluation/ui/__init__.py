"""What the app is built from. Only this package and the pages know Streamlit."""
