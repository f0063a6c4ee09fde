"""The caveats that must be shown beside a table of results."""

from anvil.devices import describe_device
from anvil.devices.base import STAND_IN
from anvil.messages import Notice, option
from anvil.weights import OFFICIAL, STARTER
from evaluation.analysis.inputs import input_caveats
from evaluation.analysis.results import Results
from evaluation.analysis.times import time_caveats
from evaluation.analysis.user_caveats import mixed_code_caveats, random_caveats, user_caveats
from evaluation.candidates.lineage.caveats import training_caveats
from evaluation.metrics import METRICS
from evaluation.metrics.psnr import IDENTICAL_DB, PSNR
from evaluation.protocol.flags import COPY, CUT, REPEAT, UNEVEN
from evaluation.records.request import size_text
from evaluation.sources import OWN_FILES
from evaluation.wording import first_few

CLIPPING_LIMIT = 0.005
_UNEQUAL = Notice(
    "Some candidates have triplets that others lack: compare them by the paired differences, not "
    "by their means."
)
FLAG_WORDS = {
    CUT: "across a cut",
    REPEAT: "with a repeated frame",
    UNEVEN: "unevenly timed",
    COPY: "in a copy of another sequence",
}


def caveats(results: Results) -> list[Notice]:
    notices = starter_caveats(results) + method_caveats(results) + footage_caveats(results)
    return list(dict.fromkeys(notices))


def split_by_urgency(notices: list[Notice]) -> tuple[list[Notice], list[Notice]]:
    """Return those that change what every score means, and then the rest."""
    distinct = list(dict.fromkeys(notices))
    urgent = [notice for notice in distinct if notice.topic != "general"]
    urgent.sort(key=lambda notice: notice.topic != "partial")
    return urgent, [notice for notice in distinct if notice not in urgent]


def starter_caveats(results: Results) -> list[Notice]:
    networks = [candidate for candidate in results.candidates.values() if candidate.weights]
    notices = training_caveats(networks)
    if starters := dict.fromkeys(c.method for c in networks if c.weights == STARTER):
        which = "" if all(c.weights == STARTER for c in networks) else f" ({', '.join(starters)})"
        text = (
            f"Starter weights{which}: these scores rank briefly trained checkpoints, not the "
            "published methods. Where huggingface.co can be reached, run with "
            f"{option('weights', OFFICIAL)} to get those."
        )
        notices.insert(0, Notice(text, "starter weights"))
    return random_caveats(results) + notices


def method_caveats(results: Results) -> list[Notice]:
    notes = []
    for candidate in results.candidates.values():
        notes += user_caveats(candidate)
        if candidate.weights == "mirror":
            notes.append(f"The weights of {candidate.method} are a third party's copy.")
        if candidate.is_imported:
            notes.append("An imported result's scores include any compression of its file.")
        elif not candidate.is_given:
            arithmetic = describe_device(candidate.device).arithmetic(candidate.precision)
            if not arithmetic.is_native:
                notes.append(arithmetic.explanation)
        if candidate.qualifier == STAND_IN:
            notes.append(
                f"{candidate.device} is a stand-in or an emulator, not a phone: its scores and "
                "times say nothing about one."
            )
    notes += mixed_code_caveats(results)
    if len(results.timed_runs) > 1:
        notes.append(
            "Each run measured its times at another moment, so compare times only within a run. "
            "To compare all, put the methods in one run, which reuses their scores."
        )
    clipped = results.counted.values["clipped"].mean()
    most = clipped[clipped > CLIPPING_LIMIT].sort_values(ascending=False)
    if len(most):
        named = first_few([f"{results.labels[id]} {most[id]:.1%}" for id in most.index])
        notes.append(
            f"Clipped output ({named}): the calibration is too tame for this "
            "footage, so part of the loss is avoidable. Calibrate on similar footage."
        )
    notes += _undefined_notes(results)
    notices = random_caveats(results) + list(map(Notice, dict.fromkeys(notes)))
    return notices + time_caveats(results) + input_caveats(results)


def _undefined_notes(results: Results) -> list[str]:
    notes, counted = [], results.counted
    for metric in (METRICS[m.column] for m in results.metrics if m.column in METRICS):
        empty = (counted.is_scored & counted.values[metric.column].isna()).sum()
        counts = [
            f"{empty[id]:,} of {results.labels[id]}"
            for id, candidate in results.candidates.items()
            if empty[id] and metric.column in results.runs[candidate.run].setup.metrics.values()
        ]
        if metric.undefined and counts:
            rule = f"{metric.label} is undefined {metric.undefined}"
            notes.append(f"{rule}. Its means leave out such frames: {first_few(counts)}.")
    return notes


def footage_caveats(results: Results) -> list[Notice]:
    notes = []
    unfair = results.triplets.loc[results.triplets["unfair"], "flags"]
    if len(unfair):
        counts = unfair.str.split().explode().value_counts()
        kinds = ", ".join(f"{count:,} {FLAG_WORDS[str(flag)]}" for flag, count in counts.items())
        fate = "counted in" if results.include_flagged else "left out of"
        share = f"{len(unfair):,} of {len(results.triplets):,} {results.noun}s"
        notes.append(f"{share} are {fate} the means: {kinds}.")
    if exact := int((results.counted.values[PSNR.column] == IDENTICAL_DB).to_numpy().sum()):
        rule = "Made frames that equal the truth count as 100 dB in the means"
        notes.append(f"{rule}: {exact:,} here.")
    for run in (run for run in results.runs.values() if (run.request.factor or 2) > 2):
        step = run.request.factor
        notes.append(
            f"Run {run.id} is at factor {step}: it makes all frames between inputs {step} apart."
        )
    for run in (run for run in results.runs.values() if run.request.overlays):
        burnt = ", ".join(run.request.overlays)
        notes.append(f"Burnt into the footage of run {run.id}, truth included: {burnt}.")
    notices = list(map(Notice, notes + _framing_notes(results) + _departures(results)))
    for dataset in results.datasets:
        part = results.of_dataset(dataset)
        scored = part.is_scored.sum()
        notices += _settling_notices(part)
        if (
            part.is_sampled
            and len(part.runs) == 1
            and next(iter(part.runs.values())).setup.has_settled
        ):
            continue
        if any(scored[id] < part.available(candidate) for id, candidate in part.candidates.items()):
            text = f"Partial: not every {part.noun} of {_footage_name(part)} is scored."
            notices.append(Notice(text, "partial"))
        notices += _unequal_notices(part)
    return list(dict.fromkeys(notices))


def _footage_name(part: Results) -> str:
    """Name one dataset. Videos that were named one by one go by their own names."""
    (dataset,) = part.datasets
    if any(part.originals[id].dataset != OWN_FILES for id in part.sequences):
        return dataset
    return dataset.replace(OWN_FILES, first_few([s.name for s in part.sequences.values()]))


def _unequal_notices(part: Results) -> list[Notice]:
    if not part.has_value(PSNR.column).all(axis=None):
        return [_UNEQUAL]
    notices = []
    for metric in part.metrics:
        # A metric may skip frames that are too small for it, but then for every candidate.
        rows = part.has_value(metric.column)
        is_whole = rows[rows.any(axis=1)].all()
        if lacking := [part.labels[id] for id in is_whole.index[~is_whole]]:
            text = (
                f"{metric.label} lacks values for {first_few(lacking)} on {part.noun}s where "
                "others have them. In that metric, compare the paired differences, not the means."
            )
            notices.append(Notice(text))
    return notices


def _framing_notes(results: Results) -> list[str]:
    notes = []
    for run in results.runs.values():
        request, own = run.request, results.sequences_of(run.id)
        # The centre of one's own clip has no published figure to be mistaken for.
        is_plain = not (request.resize or request.crop_at or any(s.benchmark for s in own))
        if request.framing and own and not is_plain:
            whose = f"{run.label}'s" if len(results.runs) > 1 else "The"
            notes.append(
                f"{whose} frames were {request.framing}, so the scores cannot be compared with "
                "those of whole frames."
            )
        crop, resize = request.crop, request.resize
        wanted = {crop} if crop else {resize, resize and resize[::-1]}
        if (crop or resize) and (sizes := sorted({s.size(crop) for s in own} - wanted)):
            step = f"the crop of {size_text(crop)}" if crop else size_text(resize)
            notes.append(
                f"Footage that is smaller than {step} is not enlarged. Its scores and times are "
                f"for {first_few(list(map(size_text, sizes)))}."
            )
    return notes


def _departures(results: Results) -> list[str]:
    reasons = {s.dataset: s.departure for s in results.sequences.values() if s.departure}
    return [f"This {name} is not the published set: {why}." for name, why in reasons.items()]


def _settling_notices(part: Results) -> list[Notice]:
    """For one dataset."""
    notices, scored = [], part.is_scored.sum()
    for run in (run for run in part.runs.values() if run.setup.has_settled):
        own = [c for c in part.candidates.values() if c.run == run.id]
        if own and min(scored[c.id] for c in own) < (available := part.available(own[0])):
            most, metric = max(scored[c.id] for c in own), part.first_metric_of(run.id)
            margin = f"{run.setup.margin:g} {metric.unit}".strip()
            scope = f"all that {option('limit')} takes" if run.request.limit else "this dataset"
            text = (
                f"An estimate, not a benchmark score: run {run.id} stopped after {most:,} of the "
                f"{available:,} {part.noun}s of {_footage_name(part)}. With 95% confidence "
                f"for {scope}, neighbours in {metric.label} are in the right order or within "
                f"{margin}. The intervals shown use a coarser method, and may be wider. Resume the "
                "run to score the rest."
            )
            notices.append(Notice(text, "partial"))
    if early := [part.labels[id] for id in part.stopped_early()]:
        text = (
            f"Stopped before the others: {first_few(early)}. The mean of each, marked ≈, is moved "
            f"by how much easier its {part.noun}s were for those that went on."
        )
        notices.append(Notice(text))
    return notices
