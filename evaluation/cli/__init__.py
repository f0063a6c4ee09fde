"""The command line. Each command imports what it needs when it is called, to keep --help quick."""

import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from anvil.errors import AnvilError, one_line
from evaluation.request import DEFAULT_METHODS, parse_request
from evaluation.studies import DEFAULT_BUDGET_DB, STUDIES, find_study

app = typer.Typer(
    help="Judge video frame interpolation methods on your own footage.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

METHODS = ",".join(DEFAULT_METHODS)
Methods = Annotated[
    str,
    Option(
        metavar="A,B",
        help="Of blend, mv-blend, minterpolate, anvil-s, anvil-m, rife, rife4 and ifrnet; "
        "a variant such as anvil-s:centre; or your own FILE.onnx.",
    ),
]
Precisions = Annotated[str, Option(metavar="A,B", help="Of fp32, fp16, int8, and int8:SCHEME.")]
Devices = Annotated[str, Option(metavar="A,B", help="Of auto, cpu and cuda.")]
Metrics = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="Of psnr, ssim, lpips, lpips_alex, lpips_vgg, psnr_y, ssim_3d and vmaf.",
        show_default="psnr,ssim,lpips",
    ),
]
Weights = Annotated[
    list[str] | None,
    Option(
        metavar="CHOICE",
        help="auto, official or starter, or METHOD=PATH. May be repeated.",
        show_default="auto",
    ),
]
Calibrate = Annotated[
    str | None, Option(metavar="SOURCE", help="Calibrate INT8 on this, not on generated scenes.")
]
Limit = Annotated[
    int | None, Option(metavar="N", help="Score N triplets of each sequence, evenly spread.")
]
Crop = Annotated[str | None, Option(metavar="WxH", help="Score only the centre of each frame.")]
YuvSize = Annotated[str | None, Option(metavar="WxH", help="The frame size of raw .yuv files.")]
Csv = Annotated[
    Path | None, Option(metavar="FILE", help="Also write a row per candidate and triplet.")
]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"anvil-eval {version('anvil-eval')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...",
            help="Videos, folders, or: sample, synthetic, xiph, xiph-cif, xiph/CLIP, vimeo90k.",
        ),
    ],
    methods: Methods = METHODS,
    precision: Precisions = "fp32",
    device: Devices = "auto",
    metrics: Metrics = None,
    weights: Weights = None,
    calibrate: Calibrate = None,
    limit: Limit = None,
    crop: Crop = None,
    yuv_size: YuvSize = None,
    csv: Csv = None,
) -> None:
    """Evaluate methods on footage."""
    from evaluation.cli.running import start

    choices = methods, precision, device, metrics, weights, calibrate, limit, crop, yuv_size
    start(parse_request(sources, *choices), csv)


@app.command()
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
    precision: Precisions = "fp32",
    device: Devices = "auto",
    metrics: Metrics = None,
    weights: Weights = None,
    calibrate: Calibrate = None,
    limit: Limit = None,
    crop: Crop = None,
    yuv_size: YuvSize = None,
    csv: Csv = None,
) -> None:
    """Evaluate what another tool made, beside any of our methods."""
    from evaluation.cli.running import start

    choices = methods, precision, device, metrics, weights, calibrate, limit, crop, yuv_size
    start(parse_request(truth, *choices, candidate, offset), csv)


@app.command()
def runs() -> None:
    """List the workspace's runs, newest first."""
    from evaluation.cli.terminal import err, print_grid, say
    from evaluation.report.runs import runs_grid
    from evaluation.workspace import Workspace

    workspace = Workspace()
    if found := workspace.runs():
        print_grid(runs_grid(found))
    else:
        say(err, f"The workspace {workspace.folder} has no runs yet. Try: anvil-eval run sample")


@app.command()
def resume(
    run: Annotated[int | None, Argument(show_default="the newest")] = None, csv: Csv = None
) -> None:
    """Score what a stopped run still lacks."""
    from evaluation.cli.running import go_on

    go_on(run, csv)


@app.command()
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


@app.command()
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


@app.command(epilog="\b\n" + "\n".join(f"{name}: {s.question}" for name, s in STUDIES.items()))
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
    from evaluation.cli.studying import carry_out
    from evaluation.studies.lab import plan_study

    choices = sources or [], methods, weights, calibrate, limit, crop, budget
    carry_out(plan_study(find_study(name), *choices), csv)


@app.command()
def graph(
    run: int,
    candidate: Annotated[str, Argument(help="Such as 'rife int8'.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE")],
) -> None:
    """Write the ONNX graph that a run's candidate used."""
    from evaluation.cli.studying import write_graph

    write_graph(run, candidate, output)


@app.command("app")
def open_app(
    port: Annotated[
        int | None, Option(min=1, max=65535, show_default="8501, or the next free one")
    ] = None,
    browser: Annotated[bool, Option(help="Open it in the browser.")] = True,
) -> None:
    """Open the app. It listens on 127.0.0.1 only."""
    from evaluation.ui.launch import launch

    launch(port, browser)


def main() -> None:
    try:
        app()
    except Exception as error:
        if os.environ.get("ANVIL_EVAL_DEBUG") and not isinstance(error, AnvilError):
            raise
        from evaluation.cli.terminal import err, say

        say(err, f"Error: {one_line(error)}", "red")
        sys.exit(1)
