"""Cards that lead to the frames worth looking at."""

from dataclasses import replace

from evaluation.analysis.highlights import Highlight, disagreements, worst_frames
from evaluation.analysis.losses import worst_losses
from evaluation.analysis.results import Results
from evaluation.frames.views import THUMBNAIL
from evaluation.records.metric import MetricDescription
from evaluation.report.grid import Card, number
from evaluation.ui.address import link
from evaluation.ui.server import image_address

CARDS, LOSS_CARDS = 4, 6


def sequence_card(results: Results) -> Card:
    ((sequence_id, sequence),) = results.sequences.items()
    facts = [f"{sequence.width}×{sequence.height}"]
    facts += [f"{sequence.fps:.4g} fps"] if sequence.fps else []
    facts.append(f"{len(results.triplets):,} of {sequence.available:,} triplets")
    middle = results.triplets.index[len(results.triplets) // 2 :][:1]
    image = "".join(image_address(triplet, "truth", THUMBNAIL) for triplet in middle)
    return Card(image, sequence.name, " · ".join(facts), link("frames", sequence=sequence_id))


def worst_cards(results: Results, metric: MetricDescription, candidate: int) -> list[Card]:
    return [
        _card(results, worst, f"{metric.label} {_amount(worst, metric)}", candidate=candidate)
        for worst in worst_frames(results, metric, candidate, CARDS)
    ]


def disagreement_cards(results: Results, metric: MetricDescription) -> list[Card]:
    cards = []
    for found in disagreements(results, metric, CARDS):
        best, worst = (results.labels[id] for id in found.candidates)
        detail = f"{best} beats {worst} by {_amount(found, metric)}"
        cards.append(_card(results, found, detail, show="-".join(map(str, found.candidates))))
    return cards


def loss_cards(results: Results, metric: MetricDescription) -> list[Card]:
    cards = []
    for found in worst_losses(results, metric, LOSS_CARDS):
        (candidate,) = found.candidates
        detail = f"{results.labels[candidate]}: {_amount(found, metric)}"
        card = _card(results, found, detail, candidate=candidate, view="difference")
        name = results.sequences[results.triplets["sequence"][found.triplet]].name
        cards.append(replace(card, title=f"{name}, {card.title.lower()}"))
    return cards


def _amount(highlight: Highlight, metric: MetricDescription) -> str:
    return f"{number(highlight.value, metric.decimals)} {metric.unit}".strip()


def _card(results: Results, highlight: Highlight, detail: str, **view: object) -> Card:
    row = results.triplets.loc[highlight.triplet].to_dict()
    address = link("frames", sequence=row["sequence"], frame=row["frame"], **view)
    image = image_address(highlight.triplet, "truth", THUMBNAIL)
    return Card(image, f"Frame {row['frame']}", detail, address)
