"""The head of the Quantisation page: which precision to ship, and its file."""

import re
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

import streamlit as st

from anvil.devices.android.phone import Phone
from anvil.errors import AnvilError, one_line
from anvil.system.cancellation import in_background
from evaluation.analysis.results import Results
from evaluation.candidates.export import deploy
from evaluation.deployment import DEFAULT_MAX_LOSS_DB, DEFAULT_PHONE
from evaluation.deployment.advice import RULE, Advice, advise, network_name
from evaluation.deployment.completing import (
    completed_request,
    completing_runs,
    lacking,
    mixed_search,
)
from evaluation.deployment.options import KINDS, MIXED, kind_of, networks
from evaluation.deployment.targets import (
    find_target,
    phones,
    simulator_of,
    target_title,
    why_no_file,
)
from evaluation.records.candidate import Candidate
from evaluation.records.request import Size, parse_size, size_text
from evaluation.report.precisions import precision_grid, refusal_notes
from evaluation.ui import address, blocks, forms, services
from evaluation.ui.job_rows import show_job
from evaluation.ui.selection import Selection, box_width
from evaluation.wording import duration

_POLL_SECONDS = 1


def show_advice(selection: Selection) -> None:
    """The filters are ignored, since a hidden precision would pass for one without scores."""
    results = selection.unfiltered
    if not networks(results):
        return
    blocks.show("ship_title", "heading", "Which precision to ship")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        exact = _choose_network(selection)
        target = _choose_target()
        looks = {"step": 0.05, "format": "%g", "width": 150}
        max_loss = address.number(
            "Allowed loss (dB)", "max_loss", DEFAULT_MAX_LOSS_DB, (0.001, 100.0), **looks
        )
    with blocks.refusing("advice_refused"):
        results = _completed(results, exact)
        link = partial(selection.link, run=list(results.runs))
        advice = advise(services.workspace(), results, exact, target, max_loss)
        blocks.say("advice", advice.sentences(), "verdict")
        blocks.show("precisions", "table", precision_grid(advice, link), "precisions")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            build = _offer_the_file(advice)
            st.space("stretch")
            refusal = _offer_to_score(advice, list(selection.unfiltered.runs))
        blocks.say("scoring_refused", refusal, "error")
        if advice.usable and not advice.network.is_unpacked:
            for line in why_no_file(target):
                st.caption(line)  # as Markdown, for its command. It holds no user's text
        if build:
            _show_build(build)
        blocks.show("advice_notes", "notes", [*advice.doubts(), *refusal_notes(advice), RULE])


def _choose_network(selection: Selection) -> int:
    """Its FP32 candidate, with the inputs chosen on Results. Changing them keeps the network."""
    results = selection.unfiltered
    found = {id: results.candidates[id] for id in networks(results)}
    shown = selection.results.candidates.values()
    methods, inputs = {c.method for c in shown}, {c.input for c in shown}
    usual = max(found, key=lambda id: (found[id].method in methods, found[id].input in inputs))
    named = found[address.chosen("ship", dict.fromkeys(found, ""), usual)]
    kinds = {c.input: c.input for c in found.values()}
    kind = address.chosen("inputs", kinds, named.input)
    names = {id: network_name(results, id) for id, c in found.items() if c.input == kind}
    same = named.method, named.weights_sha256
    twin = next((id for id in names if (found[id].method, found[id].weights_sha256) == same), None)
    exact = address.select("Network", "ship", names, twin, width=box_width(names))
    if len(kinds) > 1:
        address.select("Inputs", "inputs", kinds, kind, width=box_width(kinds))
    return exact


def _completed(results: Results, exact: int) -> Results:
    """With the runs that Score has started. They hold one network, so no other page gets them."""
    added = completing_runs(services.workspace(), results, results.candidates[exact])
    for run in added:
        detail = "adds precisions to the table below"
        show_job(run, detail=detail, results=lambda now: now.progress.done)
    if not added:
        return results
    return services.results_of([*results.runs.values(), *added]).of_dataset(results.datasets[0])


def _choose_target() -> Phone:
    makers = {kind: f"{phone.maker} ({kind.upper()})" for kind, phone in phones().items()}
    kind = address.select("Phone", "phone", makers, DEFAULT_PHONE, width=box_width(makers))
    simulator = simulator_of(phones()[kind])
    if not simulator.socs:
        return find_target(kind)
    socs = {soc: soc for soc in simulator.socs}
    return find_target(kind, address.select("SoC", "soc", socs, simulator.soc, width=130))


def _offer_to_score(advice: Advice, shown_runs: list[int]) -> list[str]:
    """Returns why the button that was pressed did nothing, if that is so."""
    workspace = services.workspace()
    runs = list(map(str, shown_runs))  # named in the address, or a new run would take their place
    is_active = any(run.is_active for run in advice.results.runs.values())
    if is_active or advice.network.is_unpacked or workspace.database.is_read_only:
        return []
    missing = lacking(workspace, advice)
    kinds = [kind for kind in map(kind_of, missing) if kind]
    scoring_hint = "Starts a run with these added. The scores that exist are reused."
    search_hint = "Starts the Mixed study, with the allowed loss as its budget. It takes minutes."
    try:
        if kinds and st.button(
            f"Score {', '.join(map(KINDS.__getitem__, kinds))}", help=scoring_hint
        ):
            request = completed_request(advice, missing)
            forms.start_once(request, lambda: services.start_run(request))
            st.query_params.update({"run": runs})
            st.rerun()
        is_unfound = MIXED in advice.unscored and MIXED not in kinds
        if is_unfound and st.button("Search for a mixed precision", help=search_hint):
            asked = MIXED, advice.network.id, advice.max_loss_db
            study = forms.start_once(asked, lambda: services.start_job(mixed_search(advice)))
            st.query_params.update({"study": MIXED, "result": str(study.id), "run": runs})
            st.rerun()
    except AnvilError as error:
        return [one_line(error)]
    return []


@dataclass
class _Build:
    """A file that is being made on another thread."""

    asked: object
    stem: str
    title: str
    activity: str = "Starting"
    started: float = field(default_factory=monotonic)
    future: Future[bytes] = field(init=False)

    def start(self, candidate: Candidate, target: Phone, size: Size) -> None:
        workspace = services.workspace()

        def report(activity: str) -> None:
            self.activity = activity

        def work() -> bytes:
            made = deploy(workspace, candidate, target.kind, target.soc, size, report)
            return made.zipped(self.stem)

        self.future = in_background(work)


def _offer_the_file(advice: Advice) -> _Build | None:
    """Returns the build of the file that the fields describe, if one has been started."""
    usable = {one.precision: one.candidate for one in advice.usable if one.candidate}
    if not usable or advice.network.is_unpacked:
        return None
    target, titles = advice.target, {name: name for name in usable}
    usual = advice.chosen.precision if advice.chosen else None
    candidate = usable[address.select("File in", "file", titles, usual, width=box_width(titles))]
    own_size = advice.file_size
    hint = "A compiled file takes frames of one size."
    typed = address.text(
        "Frame size", "size", placeholder=size_text(own_size), help=hint, width=130
    )
    build: _Build | None = st.session_state.get("build")
    is_busy = bool(build and not build.future.done())
    is_off = is_busy or bool(why_no_file(target))
    pressed = st.button(f"Make the {target.file_format}", type="primary", disabled=is_off)
    try:
        size = parse_size(typed.strip()) or own_size
    except AnvilError as error:
        blocks.say("size_refused", [one_line(error)], "error")
        return build if is_busy else None
    asked = candidate.id, target.kind, target.soc, size
    if pressed and not is_busy:
        words = f"{candidate.method} {candidate.precision}"
        stem = re.sub(r"[^\w.]+", "-", f"{words} {target.soc or target.kind} {size_text(size)}")
        title = f"{words} for a {target_title(target)} at {size_text(size)}"
        build = _Build(asked, stem.strip("-."), title)
        build.start(candidate, target, size)
        st.session_state["build"] = build
        st.rerun()
    return build if build and (is_busy or build.asked == asked) else None


def _show_build(build: _Build) -> None:
    if not build.future.done():

        @st.fragment(run_every=_POLL_SECONDS)
        def follow() -> None:
            if build.future.done():
                st.rerun()
            elapsed = f"{duration(monotonic() - build.started)} so far"
            # The vendors' compilers report no share of the work, so no bar is drawn.
            blocks.show("building", "job", build.title, "working", elapsed, build.activity, 0)

        follow()
    elif error := build.future.exception():
        blocks.say("build_failed", [f"No file of {build.title}. {one_line(error)}"], "error")
    else:
        title = "Download the file and its JSON"
        blocks.download(title, build.future.result, f"{build.stem}.zip", icon=":material/download:")
