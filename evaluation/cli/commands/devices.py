"""Devices, and the files that they run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from evaluation.cli.options import Soc
from evaluation.records.request import parse_size

commands = Typer()


@commands.command()
def devices(
    connect: Annotated[
        str | None, Option(metavar="HOST:PORT", help="First connect to this phone over Wi-Fi.")
    ] = None,
) -> None:
    """List what can be run on, and the next step for what cannot."""
    from anvil.devices.android import adb
    from anvil.devices.inventory import list_devices
    from evaluation.cli.terminal import out, print_grid, say
    from evaluation.report.inventory import inventory_grid, next_steps

    if connect:
        adb.connect(connect)
    listings = list_devices()
    print_grid(inventory_grid(listings))
    say(out, "")
    for step in next_steps(listings):
        say(out, f"- {step}")


@commands.command()
def graph(
    run: int,
    candidate: Annotated[str, Argument(help="Such as 'rife int8'.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE")],
    device: Annotated[
        str | None,
        Option(metavar="NAME", help="cpu, htp-sim or apu-sim.", show_default="its own"),
    ] = None,
    soc: Soc = None,
    size: Annotated[
        str | None,
        Option(metavar="WxH", help="The frame size.", show_default="the run's first sequence's"),
    ] = None,
) -> None:
    """Write a candidate's ONNX, QNN or TFLite file, and in FILE.json its layout and scales."""
    from evaluation.cli.studying import write_graph

    write_graph(run, candidate, output, device, soc, parse_size(size))
