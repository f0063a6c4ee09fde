"""The address bar holds the view: widgets read from it and write to it, and links carry it."""

from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlencode

import streamlit as st

from anvil.errors import AnvilError

T = TypeVar("T", bound=Hashable)
HOME = "results"
CARRIED = (
    *("run", "dataset", "method", "precision", "device", "input", "flagged", "only"),
    *("metric", "baseline", "sequence", "candidate", "budget", "target", "size", "inputs"),
)
"""The parameters that mean the same on every page."""
NONE = "none"
"""Stands for a list that the user has emptied, where no parameter would mean the default."""
_DEPENDENT = {"study": "result", "by": "group"}
"""The second means nothing once the first has changed."""


def parameters() -> dict[str, list[str]]:
    """A copy of all that the address holds."""
    return {name: st.query_params.get_all(name) for name in st.query_params}


def link(page: str, **view: object) -> str:
    """That page with the present choices, changed by `view`. None drops a parameter."""
    query: dict[str, object] = {name: st.query_params.get_all(name) for name in CARRIED}
    if page == st.session_state.get("page"):
        query = dict(parameters())
    # Spelt out, so that a copied link still means this run when there are newer ones.
    query["run"] = query.get("run") or st.session_state.get("shown_runs", [])
    kept = {name: value for name, value in (query | view).items() if value is not None}
    return f"./{'' if page == HOME else page}?{urlencode(kept, doseq=True)}"


def chosen(name: str, options: Mapping[T, str], default: T | None = None) -> T:
    """The option that the address names. One that is absent or unknown gives the default."""
    named = [option for option in options if str(option) == st.query_params.get(name)]
    fallback = default if default is not None and default in options else next(iter(options))
    return named[0] if named else fallback


def chosen_several(name: str, options: Mapping[T, str]) -> list[T]:
    by_text = {str(option): option for option in options}
    return [
        by_text[text] for text in dict.fromkeys(st.query_params.get_all(name)) if text in by_text
    ]


def chosen_job(name: str, ids: Collection[int], noun: str) -> int | None:
    """The job that the address names, or else the first. No other stands in for a missing one."""
    if not (text := st.query_params.get(name)):
        return next(iter(ids), None)
    for id in ids:
        if str(id) == text:
            return id
    raise AnvilError(f"This link is to {noun} {text}, which is not here. It may have been deleted.")


def select_job(
    label: str, name: str, titles: Mapping[int, str], shown: int | None, **looks: Any
) -> None:
    """`shown` is what `chosen_job` gave. Without one, the field is empty."""
    bound, index = _bound(name, shown), None if shown is None else 0
    st.selectbox(label, titles, index, format_func=_titles(titles), **bound, **looks)


def select(
    label: str, name: str, options: Mapping[T, str], default: T | None = None, **looks: Any
) -> T:
    value = chosen(name, options, default)
    st.selectbox(label, options, format_func=_titles(options), **_bound(name, value), **looks)
    return value


def segments(
    label: str, name: str, options: Mapping[T, str], default: T | None = None, **looks: Any
) -> T:
    """The titles are rendered as Markdown, so they must not hold a user's text."""
    value = chosen(name, options, default)
    bound = _bound(name, value)
    st.segmented_control(
        label, options, format_func=_titles(options), required=True, **bound, **looks
    )
    return value


def several(
    label: str, name: str, options: Mapping[T, str], shown: list[T], empty: str = "", **looks: Any
) -> None:
    """`empty` is what the address holds once the field is cleared."""
    bound = _bound(name, shown, empty)
    st.multiselect(label, options, format_func=_titles(options), **bound, **looks)


def switch(label: str, name: str, **looks: Any) -> None:
    st.toggle(label, **_bound(name, name in st.query_params), **looks)


def text(label: str, name: str, **looks: Any) -> str:
    value = st.query_params.get(name, "")
    st.text_input(label, **_bound(name, value), **looks)
    return value


def number(label: str, name: str, default: float, ends: tuple[float, float], **looks: Any) -> float:
    """What is no number, or lies outside the ends, gives the default."""
    value = default
    with suppress(ValueError):
        value = float(st.query_params.get(name, ""))
    value = value if ends[0] <= value <= ends[1] else default
    st.number_input(label, ends[0], ends[1], **_bound(name, value), **looks)
    return value


def _titles(options: Mapping[T, str]) -> Callable[[T], str]:
    return lambda option: options.get(option, "")


def _bound(name: str, value: object, empty: str = "") -> dict[str, Any]:
    """Streamlit's own binding would put labels in the address, and a renamed label breaks links."""
    key = f"address_{name}"
    st.session_state[key] = value

    def write() -> None:
        new = st.session_state[key]
        query = parameters()
        query["run"] = query.get("run") or list(map(str, st.session_state.get("shown_runs", [])))
        query[name] = list(map(str, new or [empty])) if isinstance(new, list) else [str(new or "")]
        query.pop(_DEPENDENT.get(name, ""), None)
        st.query_params.from_dict({other: values for other, values in query.items() if any(values)})

    return {"key": key, "on_change": write}
