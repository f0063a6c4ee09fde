"""The head of the Quantisation page: which precision to ship, and its file."""

import re
from concurrent.futures import Future
from dataclasses import dataclass, field
from time import monotonic

import streamlit as st

from anvil.devices.android.phone import Phone
from anvil.errors import AnvilError, one_line
from anvil.system.cancellation import in_background
from evaluation.candidates.export import deploy
from evaluation.deployment import DEFAULT_MAX_LOSS_DB, DEFAULT_PHONE
from evaluation.deployment.advice import RULE, Advice, advise, network_name
from evaluation.deployment.completing import completed_request, lacking, mixed_search
from evaluation.deployment.options import KINDS, MIXED, kind_of, networks
from evaluation.deployment.targets import find_target, phones, simulator_of, target_title
from evaluation.records.candidate import Candidate
from evaluation.records.request import Size, parse_size, size_text
from evaluation.report.precisions import precision_grid, refusal_notes
from evaluation.ui import address, blocks, forms, services
from evaluation.ui.selection import Selection, box_width
from evaluation.wording import duration

_POLL_SECONDS = 1
_KEPT_BY_SCORE = "phone", "soc", "max_loss", "file", "size", "metric", "flagged"
"""The choices that mean the same in the new run. The others name candidates, or would hide some."""


def show_advice(selection: Selection) -> None:
    """The filters are ignored, since a hidden precision would pass for one without scores."""
    results = selection.unfiltered
    names = {id: network_name(results, id) for id in networks(results)}
    if not names:
        return
    blocks.show("ship_title", "heading", "Which precision to ship")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        shown = {c.method for c in selection.results.candidates.values()}
        usual = next((id for id in names if results.candidates[id].method in shown), None)
        exact = address.select("Network", "ship", names, usual, width=box_width(names))
        target = _choose_target()
        looks = {"step": 0.05, "format": "%g", "width": 150}
        max_loss = address.number(
            "Allowed loss (dB)", "max_loss", DEFAULT_MAX_LOSS_DB, (0.001, 100.0), **looks
        )
    with blocks.refusing("advice_refused"):
        advice = advise(services.workspace(), results, exact, target, max_loss)
        blocks.say("advice", advice.sentences(), "verdict")
        blocks.show("precisions", "table", precision_grid(advice, selection.link), "precisions")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            build = _offer_the_file(advice)
            st.space("stretch")
            refusal = _offer_to_score(advice)
        blocks.say("scoring_refused", refusal, "error")
        if build:
            _show_build(build)
        blocks.show("advice_notes", "notes", [*advice.doubts(), *refusal_notes(advice), RULE])


def _choose_target() -> Phone:
    makers = {kind: f"{phone.maker} ({kind.upper()})" for kind, phone in phones().items()}
    kind = address.select("Phone", "phone", makers, DEFAULT_PHONE, width=box_width(makers))
    simulator = simulator_of(phones()[kind])
    if not simulator.socs:
        return find_target(kind)
    socs = {soc: soc for soc in simulator.socs}
    return find_target(kind, address.select("SoC", "soc", socs, simulator.soc, width=130))


def _offer_to_score(advice: Advice) -> list[str]:
    """Returns why the button that was pressed did nothing, if that is so."""
    workspace = services.workspace()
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
            run = forms.start_once(request, lambda: services.start_run(request))
            kept = {n: v for n in _KEPT_BY_SCORE if (v := st.query_params.get(n))}
            st.query_params.from_dict({"run": str(run.id), "dataset": _dataset(advice), **kept})
            st.rerun()
        is_unfound = MIXED in advice.unscored and MIXED not in kinds
        if is_unfound and st.button("Search for a mixed precision", help=search_hint):
            asked = MIXED, advice.network.id, advice.max_loss_db
            study = forms.start_once(asked, lambda: services.start_job(mixed_search(advice)))
            # Named, or the study's own runs might take this one's place.
            runs = list(map(str, advice.results.runs))
            st.query_params.update({"study": MIXED, "result": str(study.id), "run": runs})
            st.rerun()
    except AnvilError as error:
        return [one_line(error)]
    return []


def _dataset(advice: Advice) -> str:
    return advice.results.datasets[0]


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
    pressed = st.button(f"Make the {target.file_format}", type="primary", disabled=is_busy)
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
