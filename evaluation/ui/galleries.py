"""Cards that lead to the frames worth looking at."""

from evaluation.analysis.comparisons import fp32_twin
from evaluation.analysis.highlights import Highlight, disagreements, worst_frames
from evaluation.analysis.losses import worst_losses
from evaluation.analysis.results import Results
from evaluation.frames.views import THUMBNAIL
from evaluation.records.metric import MetricDescription
from evaluation.report.grid import Card, number
from evaluation.ui.address import link
from evaluation.ui.selection import Selection
from evaluation.ui.server import image_address
from evaluation.ui.viewer import showing

CARDS, LOSS_CARDS = 4, 6


def sequence_card(results: Results, candidate: int, baseline: int | None) -> Card:
    ((sequence_id, sequence),) = results.sequences.items()
    facts = [f"{sequence.width}×{sequence.height}"]
    facts += [f"{sequence.fps:.4g} fps"] if sequence.fps else []
    facts.append(f"{len(results.triplets):,} of {sequence.hidden_count:,} {results.noun}s")
    middle = results.triplets.index[len(results.triplets) // 2 :][:1]
    image = "".join(image_address(triplet, "truth", THUMBNAIL) for triplet in middle)
    address = link("frames", sequence=sequence_id, **showing([candidate], baseline))
    return Card(image, sequence.name, " · ".join(facts), address)


def worst_cards(
    results: Results, metric: MetricDescription, candidate: int, baseline: int | None
) -> list[Card]:
    is_change, view = baseline is not None, showing([candidate], baseline)
    title = f"Δ {metric.label}" if is_change else metric.label
    return [
        _card(results, worst, f"{title} {_amount(worst, metric, is_change)}", **view)
        for worst in worst_frames(results, metric, candidate, CARDS, baseline)
    ]


def disagreement_cards(results: Results, metric: MetricDescription) -> list[Card]:
    cards = []
    for found in disagreements(results, metric, CARDS):
        best, worst = (results.labels[id] for id in found.candidates)
        detail = f"{best} beats {worst} by {_amount(found, metric)}"
        cards.append(_card(results, found, detail, show="-".join(map(str, found.candidates))))
    return cards


def loss_cards(selection: Selection) -> list[Card]:
    results, metric, cards = selection.results, selection.metric, []
    for found in worst_losses(results, metric, LOSS_CARDS):
        (candidate,) = found.candidates
        detail = f"{results.labels[candidate]}: {_amount(found, metric, signed=True)}"
        view = with_twin(selection, candidate)
        cards.append(_card(results, found, detail, view="difference", **view))
    return cards


def with_twin(selection: Selection, candidate: int) -> dict[str, object]:
    """The part of a link that opens the viewer on a candidate and its FP32 twin."""
    twin = fp32_twin(selection.unfiltered, candidate)
    return {"candidate": candidate, **selection.widened([twin] if twin else [])}


def _amount(highlight: Highlight, metric: MetricDescription, signed: bool = False) -> str:
    return f"{number(highlight.value, metric.decimals, signed)} {metric.unit}".strip()


def _card(results: Results, highlight: Highlight, detail: str, **view: object) -> Card:
    row = results.triplets.loc[highlight.triplet].to_dict()
    address = link("frames", sequence=row["sequence"], frame=row["frame"], **view)
    image = image_address(highlight.triplet, "truth", THUMBNAIL)
    name = results.sequences[row["sequence"]].name
    place = f"{name}, frame" if len(results.sequences) > 1 else "Frame"
    return Card(image, f"{place} {row['frame']}", detail, address)
