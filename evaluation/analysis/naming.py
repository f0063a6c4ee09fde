"""Finding the candidate, the metric or the frame that a user has named."""

from collections.abc import Iterable

from anvil.errors import AnvilError, unknown_name
from evaluation.analysis.results import Results
from evaluation.metrics import metric_choices
from evaluation.records.metric import MetricDescription
from evaluation.wording import first_few


def named(text: str, *namings: dict[int, str]) -> list[int]:
    """The ids that have this name, by the first naming in which any has.

    Letter case is overlooked only if nothing matches exactly, since `Net` and `net` may both exist.
    """
    for fold in (str, str.lower):
        wanted = fold(text).split()
        for names in namings:
            found = [id for id, name in names.items() if wanted and fold(name).split() == wanted]
            if len(spellings := dict.fromkeys(names[id] for id in found)) > 1:
                raise _ambiguous(text, spellings)
            if found:
                return found
    return []


def _ambiguous(text: str, names: Iterable[str]) -> AnvilError:
    choices = first_few([f"'{name}'" for name in names], 6)
    return AnvilError(f"'{text}' could mean any of {choices}. Name one of those.")


def candidates_named(results: Results, text: str) -> list[int]:
    """Those with that label, or else with that method or that file of weights. At least one."""
    candidates = results.candidates.items()
    labels = {id: results.labels[id] for id in results.candidates}
    in_run = {id: results.label_in_run(id) for id in results.candidates}
    short = {id: results.short_label(id) for id in results.candidates}
    plain = {id: labels[id].replace(c.input_suffix, "", 1) for id, c in candidates}
    anywhere = {id: short[id].partition(f" ({c.device})")[0] for id, c in candidates}
    methods, files = (
        {id: getattr(c, name) for id, c in candidates} for name in ("method", "weights")
    )
    if found := named(text, labels, plain, in_run, short, anywhere, methods, files):
        return found
    raise unknown_name("candidate", text, results.labels.values())


def one_candidate(results: Results, text: str, run: int | None = None) -> int:
    """It is looked for in `run` alone, if that is given. A choice is left to the user."""
    own = [id for id, candidate in results.candidates.items() if run in (None, candidate.run)]
    found = candidates_named(results.with_candidates(own), text)
    if len(found) > 1:
        raise _ambiguous(text, (results.labels[id] for id in found))
    return found[0]


def find_metric(results: Results, text: str | None) -> MetricDescription:
    """By its column or its family. Without `text`, the first."""
    scored = dict(enumerate(metric.column for metric in results.metrics))
    wanted = text or scored[0]
    family = metric_choices().get(wanted.strip().lower(), ())
    for column in [wanted, *(metric.column for metric in family)]:
        if found := named(column, scored):
            return results.metrics[found[0]]
    raise unknown_name("metric of this run", wanted, scored.values())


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
