"""The list of devices on the Devices page."""

import streamlit as st

from anvil.devices.android import adb
from anvil.devices.inventory import Listing, list_devices
from evaluation.report.inventory import inventory_grid
from evaluation.ui import blocks


@st.cache_resource(ttl=30, show_spinner="Looking for devices")
def listings() -> list[Listing]:
    return list_devices()


def show() -> None:
    table = st.container()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Look again", on_click=listings.clear)
        with st.popover("Connect over Wi-Fi"), st.form("connect", border=False):
            address = st.text_input("The phone's address", placeholder="192.168.1.20:5555")
            if st.form_submit_button("Connect"):
                with blocks.refusing("connect_error"):
                    adb.connect(address.strip())
                    listings.clear()
    with table:
        blocks.show("inventory", "table", inventory_grid(listings(), with_steps=True), "prose")
