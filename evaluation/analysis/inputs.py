"""What compressed inputs were like, and the caveats that go with them."""

from anvil.messages import Notice
from evaluation.analysis.results import Results
from evaluation.records.candidate import Candidate
from evaluation.records.inputs import CLEAN, INPUT_COLUMNS, STILLS_FPS

_APART = Notice(
    "Differences, verdicts and best marks compare only candidates with the same kind of input. "
    "The truth is always clean."
)


def input_caveats(results: Results) -> list[Notice]:
    notes = []
    for dataset in results.datasets:
        for part in results.of_dataset(dataset).by_input():
            if part.inputs != [CLEAN] and (facts := _facts(part)):
                where = f" of {dataset}" if len(results.datasets) > 1 else ""
                notes.append(f"The {part.inputs[0]} inputs{where} {facts}.")
    if notes and any(sequence.fps is None for sequence in results.sequences.values()):
        notes.append(f"Footage without a frame rate is encoded as if it had {STILLS_FPS} fps.")
    return [*map(Notice, notes), *([_APART] if len(results.inputs) > 1 else [])]


def usual_input(candidates: list[Candidate]) -> str:
    """The kind of input to show first: that of the imported results, or else the first."""
    return next((c for c in candidates if c.is_imported), candidates[0]).input


def bit_rate_text(kbps: float) -> str:
    return f"{kbps:,.{0 if kbps >= 10 else 1}f} kbit/s"


def _facts(results: Results) -> str | None:
    """Each triplet counts once, however many candidates have scored it."""
    values = results.counted.values
    means = [values[column].mean(axis=1).dropna() for column in INPUT_COLUMNS]
    if any(one.empty for one in means):
        return None
    kbps, bpp, psnr = (one.mean() for one in means)
    rate = f"{bit_rate_text(kbps)} ({bpp:.3g} bits per pixel)"
    return f"take {rate}, and score {psnr:.2f} dB against the clean ones"
