"""The pictures that stand beside a recommendation."""

from collections.abc import Callable
from dataclasses import dataclass

from evaluation.report.choosing import Choice
from evaluation.report.grid import Card, number
from evaluation.report.recommendation import frame_link, scored_area, telling_frame
from evaluation.report.tables import Link, no_link

Pictures = Callable[[int, list[int]], list[str]]
"""From a triplet and candidates to the addresses of their crops, with the truth's first."""


@dataclass(frozen=True)
class Comparison:
    cards: list[Card]
    caption: str


def leaders(choice: Choice, pictures: Pictures, link: Link = no_link) -> Comparison | None:
    if not (found := telling_frame(choice)):
        return None
    (triplet, ids), results, metric = found, choice.results, choice.metric
    address, (truth, *made) = frame_link(results, triplet, ids, link), pictures(triplet, ids)
    cards = [Card(truth, "Truth", "", address)]
    for id, image in zip(ids, made, strict=True):
        score = number(results.values[metric.column][id][triplet], metric.decimals)
        detail = ", ".join(filter(None, [f"{score} {metric.unit}".strip(), results.caveat(id)]))
        cards.append(Card(image, results.labels[id], detail, address))
    where = "Where these two differ most" if len(ids) > 1 else "Its largest error"
    scope = f"{metric.label} is of {scored_area(results)}"
    return Comparison(cards, f"{where}: {results.frame_name(triplet)}. {scope}.")
