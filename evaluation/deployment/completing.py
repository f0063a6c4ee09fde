"""The run that scores the precisions which a network lacks, and the search for a mixed one."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from anvil.devices import CPU, describe_device
from anvil.devices.base import Device
from anvil.errors import AnvilError
from evaluation.analysis.results import Results
from evaluation.candidates.assignment import AUTO
from evaluation.candidates.resolve import weights_for
from evaluation.candidates.weights import WEIGHT_POLICIES, settled_policy
from evaluation.deployment.advice import Advice
from evaluation.deployment.options import MIXED
from evaluation.records.candidate import Candidate
from evaluation.records.request import Request
from evaluation.studies import find_study
from evaluation.studies.lab import plan_study
from evaluation.workspace import Workspace
from evaluation.workspace.records import RunRecord
from evaluation.workspace.studies import StudyRecord

_SEARCH_LIMIT = 10
"""Triplets for each sequence, if the run scored all. The search scores them many times over."""


def lacking(workspace: Workspace, advice: Advice) -> list[str]:
    """The precisions that the run's devices could add. A mixed one has to have been found."""
    if advice.network.is_unpacked:
        return []
    devices = _devices(advice).values()
    wanted = [found_mix(workspace, advice) if k == MIXED else k for k in advice.unscored]
    return [p for p in wanted if p and not any(device.precision_refusal(p) for device in devices)]


def found_mix(workspace: Workspace, advice: Advice) -> str | None:
    """The newest mixed precision that a study has found for this network and these weights."""
    for study in workspace.jobs.all(StudyRecord):
        for id in study.findings.graphs if study.findings else []:
            with suppress(AnvilError):  # its run has been deleted
                candidate = workspace.candidate(id)
                if candidate.model == advice.network.model:
                    return candidate.precision
    return None


def completed_request(advice: Advice, precisions: list[str]) -> Request:
    """The network's run with these precisions added. Its stored scores will be reused."""
    request, devices = _narrowed(advice.results, advice.network), _devices(advice)
    own = [one.precision for one in advice.options if one.precision]
    # On an NPU alone, FP32 is refused by name, and is added on this machine anyway.
    exact = ["fp32"] if any(device.is_local for device in devices.values()) else []
    soc = request.soc if any(device.soc for device in devices.values()) else None
    wanted = list(dict.fromkeys([*exact, *own, *precisions]))
    return replace(request, precisions=wanted, devices=list(devices), soc=soc)


def completing_runs(workspace: Workspace, results: Results, network: Candidate) -> list[RunRecord]:
    """The later runs of a `completed_request` that add something to these results, oldest first."""
    if network.is_unpacked:
        return []

    def unplaced(request: Request) -> Request:
        return replace(request, precisions=[], devices=[], soc=None)

    def places(candidates: Iterable[Candidate]) -> set[tuple[str, str, str]]:
        own = (c for c in candidates if (c.method, c.input) == (network.method, network.input))
        hashes = network.weights_sha256, ""  # a run that has just started has yet to find them
        return {(c.precision, c.device, c.soc) for c in own if c.weights_sha256 in hashes}

    wanted, known = unplaced(_narrowed(results, network)), places(results.candidates.values())
    found = []
    for run in sorted(workspace.runs(), key=lambda run: -run.id):
        is_later = run.id > network.run and not (run.setup.study or run.is_unpacked)
        is_alike = is_later and unplaced(run.request) == wanted
        if is_alike and (added := places(workspace.candidates(run.id)) - known):
            known |= added
            found.append(run)
    return found[::-1]


def _devices(advice: Advice) -> dict[str, Device]:
    """The run's devices by name, less the NPUs of another make than the phone's."""
    request, wanted = advice.results.runs[advice.network.run].request, advice.target.file_format
    found = {n: CPU if n == AUTO else describe_device(n, request.soc) for n in request.devices}
    fitting = {name: d for name, d in found.items() if d.is_local or d.file_format == wanted}
    return fitting or {CPU.name: CPU}


def mixed_search(advice: Advice) -> StudyRecord:
    request = _narrowed(advice.results, advice.network)
    return plan_study(
        find_study(MIXED),
        request.sources,
        request.methods,
        request.weights,
        request.calibrate,
        request.limit or _SEARCH_LIMIT,
        request.crop_text,
        advice.max_loss_db,
        resize=request.resize,
        benchmark=request.benchmark,
    )


def _narrowed(results: Results, network: Candidate) -> Request:
    """The request of the network's run, for that network alone."""
    request = results.runs[network.run].request
    word = network.origin.weights if network.origin.graph else network.method
    word = str(network.origin.module.reference) if network.origin.module else word
    methods = [word] if word and word in request.methods else request.methods
    weights = weights_for(methods, request.weights, request.methods)
    if policy := settled_policy([network]):  # asked again, `auto` might choose other weights
        weights = [policy, *(item for item in weights if item not in WEIGHT_POLICIES)]
    return replace(
        request, methods=methods, weights=weights, tools=[], tools_folder=None, imports=[], offset=0
    )
