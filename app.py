"""The Streamlit entry: navigation and the frame routes."""

import streamlit as st

from evaluation.ui import address, server, shell


def main() -> None:
    pages = [
        st.Page(f"pages/{name}.py", title=title, url_path=name, default=name == address.HOME)
        for name, title in shell.PAGES.items()
    ]
    shell.show(st.navigation(pages, position="hidden"))


app = st.App(main, routes=server.ROUTES, middleware=server.MIDDLEWARE, lifespan=server.lifespan)
