"""Scoring frames, and writing the scores."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from evaluation.cli.options import (
    METHODS,
    Calibrate,
    Cluster,
    Crop,
    Csv,
    Devices,
    Limit,
    Methods,
    Metrics,
    Precisions,
    Soc,
    Weights,
    YuvSize,
)
from evaluation.records.request import parse_request
from evaluation.studies import DEFAULT_BUDGET_DB, STUDIES, find_study

commands = Typer()


@commands.command()
def run(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...",
            help="Videos, folders, or: sample, synthetic, xiph, xiph-cif, xiph/CLIP, vimeo90k.",
        ),
    ],
    methods: Methods = METHODS,
    precision: Precisions = None,
    device: Devices = "auto",
    soc: Soc = None,
    metrics: Metrics = None,
    weights: Weights = None,
    calibrate: Calibrate = None,
    limit: Limit = None,
    crop: Crop = None,
    yuv_size: YuvSize = None,
    cluster: Cluster = None,
    csv: Csv = None,
) -> None:
    """Evaluate methods on footage."""
    from evaluation.cli.running import start

    choices = methods, precision, device, metrics, weights, calibrate, limit, crop, yuv_size
    start(parse_request(sources, *choices, soc=soc), csv, cluster)


@commands.command()
def score(
    truth: Annotated[str, Option(metavar="CLIP", help="The original, with every frame.")],
    candidate: Annotated[
        list[str],
        Option(
            metavar="NAME=PATH",
            help="What a tool made of the truth's even frames: the doubled-rate video, or the "
            "made frames alone, as a video or a folder. May be repeated.",
        ),
    ],
    offset: Annotated[int, Option(metavar="N", help="How many frames late the results are.")] = 0,
    methods: Methods = "blend",
    precision: Precisions = None,
    device: Devices = "auto",
    soc: Soc = None,
    metrics: Metrics = None,
    weights: Weights = None,
    calibrate: Calibrate = None,
    limit: Limit = None,
    crop: Crop = None,
    yuv_size: YuvSize = None,
    cluster: Cluster = None,
    csv: Csv = None,
) -> None:
    """Evaluate what another tool made, beside any of our methods."""
    from evaluation.cli.running import start

    choices = methods, precision, device, metrics, weights, calibrate, limit, crop, yuv_size
    start(parse_request(truth, *choices, candidate, offset, soc), csv, cluster)


@commands.command()
def export(
    runs: Annotated[
        list[int] | None,
        Argument(metavar="[RUN]...", help="Several stand side by side.", show_default="the newest"),
    ] = None,
    level: Annotated[
        str, Option(metavar="NAME", help="frames, sequences, summary or motion.")
    ] = "frames",
    format_name: Annotated[
        str | None,
        Option(
            "--format",
            metavar="NAME",
            help="csv, parquet, markdown, latex, or html for the whole report.",
            show_default="by the file's ending, else csv",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", show_default="standard output")
    ] = None,
    baseline: Annotated[
        str | None,
        Option(metavar="CANDIDATE", help="Such as 'rife fp32'.", show_default="the first"),
    ] = None,
    include_flagged: Annotated[
        bool, Option("--include-flagged", help="Count cuts, repeats and uneven triplets too.")
    ] = False,
) -> None:
    """Write a run's scores as a table or a report."""
    from evaluation.cli.exporting import write_export

    write_export(runs or [], level, format_name, output, baseline, include_flagged)


@commands.command()
def fetch(
    dataset: Annotated[str, Argument(help="xiph, xiph-cif, xiph/CLIP or vimeo90k.")],
    place: Annotated[
        str | None,
        Option(
            "--from",
            metavar="PATH|URL",
            help="From now on use this copy or mirror (or 'default'), and download nothing yet.",
        ),
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Accept the size and the terms.")] = False,
) -> None:
    """Download a whole dataset, or say where your copy is."""
    from evaluation.cli.fetching import fetch_dataset

    fetch_dataset(dataset, place, yes)


@commands.command(epilog="\b\n" + "\n".join(f"{name}: {s.question}" for name, s in STUDIES.items()))
def study(
    name: Annotated[str, Argument(help="One of those listed below.")],
    sources: Annotated[
        list[str] | None, Argument(metavar="[SOURCE]...", show_default="a quick one, on the sample")
    ] = None,
    methods: Annotated[str | None, Option(metavar="A,B", show_default="the study's own")] = None,
    weights: Weights = None,
    calibrate: Calibrate = None,
    limit: Limit = None,
    crop: Crop = None,
    budget: Annotated[
        float, Option(metavar="DB", help="For mixed: the loss of PSNR that is acceptable.")
    ] = DEFAULT_BUDGET_DB,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Also write its tables.")] = None,
) -> None:
    """Answer one question about INT8, or repeat one of the paper's experiments."""
    from evaluation.cli.studying import start
    from evaluation.studies.lab import plan_study

    choices = sources or [], methods, weights, calibrate, limit, crop, budget
    start(plan_study(find_study(name), *choices), csv)
