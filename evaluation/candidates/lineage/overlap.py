"""Finding out whether a run scores weights on footage that they have learnt from."""

from functools import cache
from pathlib import Path

from anvil.errors import AnvilError
from anvil.weights import STARTER
from evaluation.candidates.lineage.caveats import (
    FROM_STARTER,
    NO_BETTER,
    TRAINED_ON,
    TRAINED_TO_LOWER,
    VALIDATED_ON,
)
from evaluation.candidates.lineage.fingerprints import Known, clip_identity, fingerprints
from evaluation.candidates.lineage.record import Footage, Record, read_record
from evaluation.protocol.span import spread
from evaluation.records.candidate import Candidate
from evaluation.sources.framing import unframed
from evaluation.sources.sequence import Sequence
from evaluation.wording import first_few

_PROBES = 8


def note_training(
    candidates: list[Candidate], sequences: list[Sequence], limit: int | None
) -> None:
    """Add what their weights' records say to the candidates' details, from which caveats come."""

    @cache
    def scored() -> list[Footage]:
        return [footage for sequence in sequences if (footage := _probe(sequence, limit))]

    @cache
    def details(path: Path) -> dict[str, str]:
        record = read_record(path) if path.is_absolute() else None
        return _details(record, scored()) if record else {}

    for candidate in candidates:
        candidate.details = candidate.details | details(Path(candidate.origin.weights or ""))


def _probe(sequence: Sequence, limit: int | None) -> Footage | None:
    """A few of the frames to be scored, before any resize or crop."""
    try:
        clip = unframed(sequence).open()
        frames = clip.read(spread(sequence.frames(limit), _PROBES))
        return Footage(sequence.name, clip_identity(clip), fingerprints(frames))
    except AnvilError:  # the run will report it
        return None


def _details(record: Record, scored: list[Footage]) -> dict[str, str]:
    lineage = record.lineage
    trained, validated = Known(lineage.trained_on), Known(lineage.validated_on)
    seen: dict[str, list[str]] = {TRAINED_ON: [], VALIDATED_ON: []}
    for footage in scored:
        if trained.holds(footage):
            seen[TRAINED_ON].append(footage.name)
        elif validated.holds(footage):
            seen[VALIDATED_ON].append(footage.name)
    details = {
        "fine-tuned": f"as {record.settings.method}, for {record.after.step:,} steps, from "
        f"{record.started_from} weights (sha256 {record.started_from_sha256})",
        "training footage": first_few(list(dict.fromkeys(one.name for one in lineage.trained_on))),
        "terms": " ".join(lineage.terms),
        FROM_STARTER: "yes" * (lineage.root == STARTER),
        NO_BETTER: "" if record.improved else record.change(),
        TRAINED_TO_LOWER: record.lpips_label,
        **{key: first_few(names) for key, names in seen.items()},
    }
    return {key: text for key, text in details.items() if text}
