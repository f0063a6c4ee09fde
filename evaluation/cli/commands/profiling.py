"""Whether a network fits the frame budget."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from evaluation.profiling import DEFAULT_METHODS, DEFAULT_PRECISION, DEFAULT_SIZE
from evaluation.profiling.timing import DEFAULT_BUDGET_MS
from evaluation.profiling.timing.subject import Subject
from evaluation.records.request import parse_size, size_text, split_list

commands = Typer()

_METHODS, _SIZE = ",".join(DEFAULT_METHODS), size_text(DEFAULT_SIZE)
Networks = Annotated[
    str, Option(metavar="A,B", help="Networks or variants as for run, or your own FILE.onnx.")
]
OwnWeights = Annotated[
    list[str] | None,
    Option(
        metavar="CHOICE",
        help="auto, official or starter, or METHOD=PATH. May be repeated.",
        show_default="starter, else official",
    ),
]
Size = Annotated[str, Option(metavar="WxH", help="The size of the video's frames.")]
Budget = Annotated[float, Option(metavar="MS", help="The time allowed for each made frame.")]
Csv = Annotated[Path | None, Option(metavar="FILE", help="Also write the tables.")]


@commands.command()
def audit(
    methods: Networks = _METHODS,
    size: Size = _SIZE,
    precision: Annotated[
        str, Option(metavar="NAME", help="int8, fp16 or fp32: it sets the bytes of traffic.")
    ] = DEFAULT_PRECISION,
    weights: OwnWeights = None,
    profile: Annotated[
        bool, Option("--profile", help="Also time each type of operator on this CPU.")
    ] = False,
    csv: Csv = None,
) -> None:
    """Count a network's operators, and say what each NPU makes of them."""
    from evaluation.cli.profiling import print_audits

    frame_size = parse_size(size) or DEFAULT_SIZE
    print_audits(split_list(methods), weights or [], frame_size, precision.lower(), profile, csv)


@commands.command()
def latency(
    methods: Networks = _METHODS,
    precision: Annotated[
        str, Option(metavar="A,B", help="Of fp32, fp16 and int8.")
    ] = DEFAULT_PRECISION,
    device: Annotated[str, Option(metavar="A,B", help="Any that is not a simulator.")] = "auto",
    size: Size = _SIZE,
    budget: Budget = DEFAULT_BUDGET_MS,
    runs: Annotated[
        int | None, Option(metavar="N", help="Timed runs.", show_default="100, or fewer if slow")
    ] = None,
    warm_up: Annotated[
        int | None,
        Option(metavar="N", help="Runs before those.", show_default="10, or fewer if slow"),
    ] = None,
    sustain: Annotated[
        float | None,
        Option(metavar="MINUTES", help="Run each for so long, and log temperature and battery."),
    ] = None,
    weights: OwnWeights = None,
    csv: Csv = None,
) -> None:
    """Time networks on a device, against a frame budget."""
    from evaluation.cli.profiling import time_networks
    from evaluation.profiling.records import LatencyRequest

    request = LatencyRequest(
        "latency" if sustain is None else "sustained",
        split_list(methods),
        split_list(precision),
        split_list(device),
        parse_size(size) or DEFAULT_SIZE,
        budget,
        weights or [],
        runs,
        warm_up,
        60 * (sustain or 0),
    )
    time_networks(request, csv)


@commands.command()
def latencies(
    number: Annotated[int | None, Argument(show_default="list them all")] = None, csv: Csv = None
) -> None:
    """List the workspace's latency tests, or show one again."""
    from evaluation.cli.profiling import show_latency_tests

    show_latency_tests(number, csv)


@commands.command()
def timing(
    log: Annotated[
        str | None,
        Argument(
            help="A .csv or .csv.gz file, or a log of the workspace.", show_default="the newest"
        ),
    ] = None,
    telemetry: Annotated[
        Path | None, Option(metavar="FILE", help="Temperature and battery, with timestamps.")
    ] = None,
    budget: Budget = DEFAULT_BUDGET_MS,
    device: Annotated[str, Option(metavar="TEXT", help="What the log was made on.")] = "",
    phone: Annotated[
        bool | None,
        Option("--phone/--no-phone", help="Whether that is a phone.", show_default=False),
    ] = None,
    leaves_out: Annotated[
        str, Option(metavar="TEXT", help="The stages that it does not time.")
    ] = "",
    count_repeats: Annotated[
        bool, Option("--count-repeats", help="Count rows that repeat earlier ones.")
    ] = False,
    keep: Annotated[
        bool, Option("--import", help="Copy it into the workspace, where the app shows it.")
    ] = False,
    csv: Csv = None,
) -> None:
    """Analyse a log of frame times: ours, or a player's."""
    from evaluation.cli.profiling import print_timing

    told = Subject(device, "", phone, leaves_out)
    print_timing(log, telemetry, told, budget, count_repeats, keep, csv)
