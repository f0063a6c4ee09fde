"""Devices, and the files that they run: `devices` and `graph`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from anvil.errors import AnvilError
from evaluation.cli.options import Soc, open_workspace, output_file, takes
from evaluation.cli.terminal import console, print_grid, print_notes, say, tell
from evaluation.records.request import parse_size

commands = Typer()

_GRAPH_SUFFIXES = {".onnx", ".bin", ".tflite"}


@commands.command()
def devices(
    connect: Annotated[
        str | None, takes("HOST:PORT", "First connect to this phone over Wi-Fi.")
    ] = None,
) -> None:
    """List the devices, and how to set up those that are not ready."""
    from anvil.devices.android import adb
    from anvil.devices.inventory import list_devices
    from evaluation.report.inventory import inventory_grid, next_steps

    if connect:
        adb.connect(connect)
    listings = list_devices()
    print_grid(inventory_grid(listings))
    say("")
    print_notes(next_steps(listings))


@commands.command()
def graph(
    run: int,
    candidate: Annotated[str, Argument(description="Such as 'rife int8'.")],
    output: Annotated[Path, output_file()],
    device: Annotated[
        str | None, takes("NAME", "cpu, htp or apu, or their simulators.", "its own")
    ] = None,
    soc: Soc = None,
    size: Annotated[
        str | None, takes("WxH", "The frame size.", "the run's first sequence's")
    ] = None,
) -> None:
    """Write a candidate's ONNX, QNN or TFLite file, and in FILE.json its layout and scales."""
    from evaluation.analysis.naming import one_candidate
    from evaluation.analysis.results import load_results
    from evaluation.candidates.export import deploy
    from evaluation.outputs import Output, kinds

    frame_size, workspace = parse_size(size), open_workspace()
    results = load_results(workspace, [run])
    inputs = results.runs[run].input_paths
    file = Output(output, kinds.GRAPH, inputs).check()
    notes_path = kinds.notes_of(file.target if output.is_symlink() else output)
    # Nothing can be put beside /dev/stdout.
    notes = None if file.is_stream else Output(notes_path, kinds.NOTES, inputs).check()
    chosen = one_candidate(results, candidate)
    with console().status("Making the file") as status:
        report = status.update
        made = deploy(workspace, results.candidates[chosen], device, soc, frame_size, report)
    file_format = made.notes["format"]
    if output.suffix.lower() in _GRAPH_SUFFIXES - {made.suffix}:
        raise AnvilError(
            f"{output}: the name of this {file_format} should end in {made.suffix}. Or choose "
            "another format with --device."
        )
    file.write(made.data)
    if notes:
        notes.write(made.notes_bytes())
        tell(f"Wrote {output} ({file_format}). Its layout and scales are in {notes.path}.")
