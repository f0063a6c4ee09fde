"""Which one do people prefer, when they do not know which is which?"""

import streamlit as st

from evaluation.ui import blind_test

if token := st.query_params.get("sitting"):
    blind_test.show_voting(token)
else:
    blind_test.show_choices()
