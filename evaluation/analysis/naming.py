"""Finding the candidate, the metric or the frame that a user has named."""

from anvil.errors import AnvilError, unknown_name
from evaluation.analysis.results import Results
from evaluation.metrics import metric_choices
from evaluation.records.metric import MetricDescription
from evaluation.wording import first_few


def candidates_named(results: Results, text: str) -> list[int]:
    """Those with that label, or else with that method or that file of weights. At least one."""
    wanted, candidates = " ".join(text.lower().split()), results.candidates.items()
    in_run = {id: results.label_in_run(id) for id in results.candidates}
    short = {id: results.short_label(id) for id in results.candidates}
    plain = {id: results.labels[id].replace(c.input_suffix, "", 1) for id, c in candidates}
    methods, files = (
        {id: getattr(c, name) for id, c in candidates} for name in ("method", "weights")
    )
    for names in (results.labels, plain, in_run, short, methods, files):
        if found := [id for id in results.candidates if wanted and names[id].lower() == wanted]:
            return found
    raise unknown_name("candidate", text, results.labels.values())


def one_candidate(results: Results, text: str, run: int | None = None) -> int:
    """It is looked for in `run` alone, if that is given. A choice is left to the user."""
    own = [id for id, candidate in results.candidates.items() if run in (None, candidate.run)]
    found = candidates_named(results.with_candidates(own), text)
    if len(found) > 1:
        labels = first_few([f"'{results.labels[id]}'" for id in found], 6)
        raise AnvilError(f"'{text}' could mean any of {labels}. Name one of those.")
    return found[0]


def find_metric(results: Results, text: str | None) -> MetricDescription:
    """By its column or its family. Without `text`, the first."""
    scored = {metric.column.lower(): metric for metric in results.metrics}
    wanted = (text or next(iter(scored))).strip().lower()
    for column in [wanted, *(metric.column for metric in metric_choices().get(wanted, ()))]:
        if column in scored:
            return scored[column]
    raise unknown_name("metric of this run", str(text), scored)


def find_sequence(results: Results, text: str) -> int:
    """By its name, or as `DATASET/NAME`."""
    items = results.sequences.items()
    found = [id for id, s in items if text in (s.name, f"{s.dataset}/{s.name}")]
    if len(found) > 1:
        names = first_few([f"{results.sequences[id].dataset}/{text}" for id in found])
        raise AnvilError(f"Several datasets have the sequence '{text}'. Name one of {names}.")
    if not found:
        names = first_few([sequence.name for _, sequence in items], 8)
        raise AnvilError(f"This run has no sequence '{text}'. It has {names}.")
    return found[0]


def find_triplet(results: Results, sequence: int, frame: int) -> int:
    frames = results.triplets.loc[results.triplets["sequence"] == sequence, "frame"]
    if not (frames == frame).any():
        nearest = sorted(frames[(frames - frame).abs().nsmallest(3).index])
        hint = f" The nearest are {', '.join(map(str, nearest))}." if nearest else ""
        name = results.sequences[sequence].name
        raise AnvilError(f"Frame {frame} of {name} was not scored.{hint}")
    return int(frames.index[frames == frame][0])
