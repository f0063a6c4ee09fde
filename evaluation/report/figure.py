"""A figure for a paper: one frame, and the same crop from the truth and from each candidate."""

import io
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import PIL.Image
import PIL.PngImagePlugin
import vl_convert

from anvil.errors import AnvilError
from anvil.images import Image
from anvil.messages import option
from evaluation.analysis.comparisons import ranking
from evaluation.analysis.highlights import disagreements, worst_frames
from evaluation.analysis.naming import find_metric, find_sequence, find_triplet, one_candidate
from evaluation.analysis.results import Results
from evaluation.frames.remake import Frames
from evaluation.frames.views import worst_region
from evaluation.outputs.kinds import FIGURE_MARK
from evaluation.records.metric import MetricDescription
from evaluation.records.request import Names, parse_crop, size_text, split_list
from evaluation.report.grid import number
from evaluation.report.markup import ENVIRONMENT, data_uri

Box = tuple[int, int, int, int]
"""Left, top, width and height."""

_SIDE, _PANEL_WIDTH, _COLUMNS, _MOST_CHOSEN = 96, 288, 4, 7
_GAP, _LINE, _PIXELS_PER_LETTER = 12, 26, 10.5


@dataclass(frozen=True)
class _Panel:
    image: str
    left: int
    top: int
    lines: list[str]


def figure(
    results: Results,
    frames: Frames,
    path: Path,
    sequence: str | None = None,
    frame: int | None = None,
    candidates: Names | None = None,
    crop: str | None = None,
    metric: str | None = None,
) -> bytes:
    """Whatever is not named is chosen to show where the best of each method differ most."""
    if path.suffix.lower() not in _WRITERS:
        raise AnvilError(f"{path}: end its name with one of {', '.join(_WRITERS)}.")
    about = find_metric(results, metric)
    if sequence is not None or len(results.sequences) == 1:
        only = (
            next(iter(results.sequences)) if sequence is None else find_sequence(results, sequence)
        )
        results = results.of_sequence(only)
    elif frame is not None:
        raise AnvilError(f"{option('frame')} needs {option('sequence')}.")
    named = [one_candidate(results, name) for name in split_list(candidates)]
    shown = results.with_candidates(named or _best_of_each_method(results, about))
    if frame is None:
        triplet = _telling_frame(shown, about)
    else:
        triplet = find_triplet(shown, next(iter(shown.sequences)), frame)
    scores = shown.values[about.column].loc[triplet].to_dict()
    ids = named or [id for id in shown.candidates if shown.is_scored[id][triplet]]
    truth, made = frames.image(triplet, "truth"), [frames.image(triplet, id) for id in ids]
    captions = [["Truth"]]
    for id in ids:
        score = number(scores[id], about.decimals)
        candidate = shown.candidates[id]
        is_own = candidate.title != candidate.method and candidate.weights not in shown.labels[id]
        weights = f"weights: {candidate.weights}" if is_own else ""
        captions.append(
            [shown.labels[id], score and f"{score} {about.unit}", weights, shown.caveat(id)]
        )
    place = shown.triplets.loc[triplet].to_dict()
    title = [shown.sequences[place["sequence"]].name, f"frame {place['frame']}"]
    framing = next(iter(results.runs.values())).request.framing
    title += [framing, f"{about.label} is of all of this picture"]
    svg = _drawn([truth, *made], captions, _box(crop, truth, made), title)
    return _WRITERS[path.suffix.lower()](svg)


def _best_of_each_method(results: Results, metric: MetricDescription) -> list[int]:
    best: dict[tuple[str, str], int] = {}
    for id in ranking(results, metric):
        best.setdefault((results.candidates[id].title, results.candidates[id].input), id)
    if not best:
        raise AnvilError(f"There are no {metric.label} scores to choose a frame by.")
    return list(best.values())[:_MOST_CHOSEN]


def _telling_frame(shown: Results, metric: MetricDescription) -> int:
    common = shown.with_triplets(shown.is_scored.all(axis=1))
    found = disagreements(common, metric, 1) or worst_frames(
        common, metric, next(iter(shown.candidates)), 1
    )
    if not found:
        raise AnvilError(
            f"These candidates share no frame that counts: name one with {option('frame')}."
        )
    return found[0].triplet


def _box(crop: str | None, truth: Image, made: list[Image]) -> Box:
    (asked, corner), size = parse_crop(crop), (truth.shape[1], truth.shape[0])
    width, height = asked or (min(_SIDE, *size),) * 2
    if corner is None:
        x, y = worst_region(truth, made, max(min(width, height), 1), spread=len(made) > 1)
        left = min(max(x - width // 2, 0), size[0] - width)
        corner = left, min(max(y - height // 2, 0), size[1] - height)
    left, top = corner
    if not (0 <= left < left + width <= size[0] and 0 <= top < top + height <= size[1]):
        raise AnvilError(f"{option('crop', crop)} is not within the frame of {size_text(size)}.")
    return left, top, width, height


def _drawn(images: list[Image], captions: list[list[str]], box: Box, title: list[str]) -> str:
    """The first image is the truth. Crops grow by a whole factor, so that no pixel is mixed."""
    left, top, crop_width, crop_height = box
    zoom = -(-_PANEL_WIDTH // max(crop_width, crop_height))
    width, height = crop_width * zoom, crop_height * zoom
    pitch = max(width, _PANEL_WIDTH)
    scale = height / images[0].shape[0]
    whole = cv2.resize(
        images[0], (max(round(images[0].shape[1] * scale), 1), height), interpolation=cv2.INTER_AREA
    )
    first_pitch = max(whole.shape[1], _PANEL_WIDTH)

    def wrapped(lines: list[str], pixels: int) -> list[str]:
        printable = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
        return [
            part
            for line in printable
            for part in textwrap.wrap(line, int(pixels / _PIXELS_PER_LETTER))
        ]

    texts = [wrapped(title, first_pitch), *(wrapped(lines, pitch) for lines in captions)]
    row_height = height + _LINE * max(map(len, texts)) + 2 * _GAP
    rows = -(-len(images) // _COLUMNS)
    columns = -(-len(images) // rows)
    panels = [_Panel(data_uri(whole), 0, 0, texts[0])]
    for place, (image, lines) in enumerate(zip(images, texts[1:], strict=True)):
        cut = (
            image[top : top + crop_height, left : left + crop_width].repeat(zoom, 0).repeat(zoom, 1)
        )
        row, column = divmod(place, columns)
        x = first_pitch + _GAP + column * (pitch + _GAP)
        panels.append(_Panel(data_uri(cut), x, row * row_height, lines))
    return ENVIRONMENT.get_template("figure.svg").render(
        mark=FIGURE_MARK,
        size=(first_pitch + columns * (pitch + _GAP), rows * row_height),
        panels=zip(panels, [whole.shape[1], *[width] * len(images)], strict=True),
        height=height,
        line=_LINE,
        box=[round(value * scale, 1) for value in box],
    )


def _png(svg: str) -> bytes:
    notes, file = PIL.PngImagePlugin.PngInfo(), io.BytesIO()
    notes.add_text("Software", FIGURE_MARK)
    PIL.Image.open(io.BytesIO(vl_convert.svg_to_png(svg))).convert("RGB").save(
        file, "PNG", pnginfo=notes
    )
    return file.getvalue()


_WRITERS: dict[str, Callable[[str], bytes]] = {
    ".png": _png,
    ".pdf": lambda svg: vl_convert.svg_to_pdf(svg) + f"\n% {FIGURE_MARK}\n%%EOF\n".encode(),
    ".svg": str.encode,
}
