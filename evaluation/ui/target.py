"""The fields that say what a recommendation is for. The address holds them."""

from contextlib import suppress
from dataclasses import replace

import streamlit as st

from anvil.errors import AnvilError
from evaluation.analysis.results import Results
from evaluation.profiling.measured import Measurement, measurements
from evaluation.profiling.timing.budget import check_budget
from evaluation.records.request import parse_size, size_text
from evaluation.report.choosing import Target, device_options, played_size
from evaluation.ui import address, profiling, services
from evaluation.ui.selection import box_width


def carried_target(results: Results) -> Target:
    """What the address says, on a page without the fields. What cannot be read is left out."""
    query, target = st.query_params, Target()
    with suppress(ValueError, AnvilError):
        check_budget(budget := float(query.get("budget", "")))
        target = replace(target, budget_ms=budget)
    with suppress(AnvilError):
        target = replace(target, size=parse_size(query.get("size")))
    device = query.get("target")
    if device and device in device_options(results, measurements(services.workspace())):
        target = replace(target, device=device)
    return target


def choose_target(results: Results, measured: list[Measurement]) -> tuple[Target, str]:
    """Return it with a complaint about the frame size, if that cannot be read."""
    budget = profiling.choose_budget()
    devices = {name: name for name in device_options(results, measured)}
    kinds = {name.partition(":")[0]: name for name in reversed(devices)}
    named = kinds.get(st.query_params.get("target", ""))  # as when the phone was not yet known
    device = address.select("Device", "target", devices, named, width=box_width(devices))
    played = size_text(played_size(results))
    text = address.text("Frame size", "size", placeholder=played, width=115)
    try:
        return Target(budget, device, parse_size(text.strip())), ""
    except AnvilError as error:
        return Target(budget, device), f"{error} The page uses {played} instead."
