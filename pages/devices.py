"""What is connected, does this model fit it, and does it hold the frame budget?"""

import streamlit as st

from evaluation.ui import address, inventory
from evaluation.ui.audits import show_audits
from evaluation.ui.latency import show_latency
from evaluation.ui.timing_logs import show_logs

TITLES = {"operators": "Operators", "latency": "Latency", "logs": "Timing logs"}
PARTS = {"operators": show_audits, "latency": show_latency, "logs": show_logs}

wants_log = "log" in st.query_params
with st.expander("What is connected", expanded=not wants_log):
    inventory.show()
controls = st.container(horizontal=True, vertical_alignment="bottom")
with controls:
    part = address.segments("Does it fit?", "part", TITLES, "logs" if wants_log else None)
PARTS[part](controls)
