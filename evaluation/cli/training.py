"""Fine-tuning a network: `train`."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Typer

from evaluation.cli.options import Overwrite, YuvSize, flag, output_file, takes
from evaluation.cli.progress import display
from evaluation.cli.terminal import exit_if_any, print_notes, say
from evaluation.training import defaults

if TYPE_CHECKING:
    from evaluation.training.job import Trained
    from evaluation.training.records import Training
    from evaluation.workspace import Workspace

commands = Typer()

_METHOD_HELP = "A network, or one with its prealignment, such as anvil-s:refined."
_SOURCES_HELP = "Videos, folders or datasets, as for run."
_WEIGHTS_HELP = "The weights to start from: auto, official, starter or a path."
_PERCEPTUAL_HELP = "The weight of LPIPS in the loss. At 1 it counts as much as pixel error."
_DISK_HELP = "The most space that the prepared examples may take."
_DEFAULT_HELD_OUT = "every fifth sequence, or the end of a single one"
_DEFAULT_PATCH = f"{defaults.ALIGNED_PATCH} if prealigned, else {defaults.RAW_PATCH}"


@commands.command()
def train(
    context: Context,
    method: Annotated[str, Argument(description=_METHOD_HELP)],
    sources: Annotated[list[str], Argument(metavar="SOURCE...", description=_SOURCES_HELP)],
    output: Annotated[Path | None, output_file("NETWORK-tuned.safetensors")] = None,
    weights: Annotated[str, takes("CHOICE", _WEIGHTS_HELP)] = "auto",
    validate: Annotated[
        list[str] | None,
        takes("SOURCE", "Footage to hold out. May be repeated.", _DEFAULT_HELD_OUT),
    ] = None,
    steps: Annotated[int, takes("N")] = defaults.STEPS,
    batch: Annotated[int, takes("N", "Patches in a step.")] = defaults.BATCH,
    patch: Annotated[int | None, takes("N", "The side of a patch.", _DEFAULT_PATCH)] = None,
    learning_rate: Annotated[float, takes("RATE")] = defaults.LEARNING_RATE,
    perceptual: Annotated[float, takes("WEIGHT", _PERCEPTUAL_HELP)] = 0.0,
    limit: Annotated[int | None, takes("N", "Take at most N triplets of each sequence.")] = None,
    disk_gb: Annotated[float, takes("GB", _DISK_HELP)] = defaults.DISK_GB,
    seed: Annotated[int, takes("N")] = 0,
    device: Annotated[str, takes("NAME", "auto, cpu or cuda.")] = "auto",
    yuv_size: YuvSize = None,
    overwrite: Overwrite = False,
    restart: Annotated[
        bool, flag("--restart", "Discard an unfinished training of the output file.")
    ] = False,
) -> None:
    """Fine-tune a network on footage. The same command resumes a stopped training."""
    from evaluation.training.api import train  # its parameters have the same names

    _train_and_print(partial(train, **context.params), restart)


def carry_out_training(workspace: "Workspace", training: "Training") -> None:
    from evaluation.training.job import fine_tune

    _train_and_print(partial(fine_tune, workspace, training), restart=False)


def _train_and_print(work: Callable[..., "Trained"], restart: bool) -> None:
    def show(training: "Training") -> None:
        shown.job(training)
        for line in training.validations:
            shown.tell_once(line)

    command = "The same command, without --restart," if restart else "The same command"
    with display(f"{command} goes on from the last checkpoint.") as shown:
        trained = work(on_progress=show)
    record, method = trained.record, trained.record.settings.method
    best_step = f"{record.after.step:,} of {record.settings.steps:,}"
    say(f"Wrote {trained.path}", style="bold")
    say(f"{method} from {record.started_from} weights, at its best step ({best_step}).")
    say(f"Held out ({record.held_out}): {record.change()}.")
    if record.improved and record.after.psnr < record.before.psnr:
        say(f"- Its PSNR is worse than at the start: the price of its {record.lpips_label}.")
    print_notes(record.lineage.terms)
    flags = "--methods", method, "--weights", f"{method}={trained.path}"
    say(f"To score it: anvil-eval run OTHER-FOOTAGE {shlex.join(flags)}")
    exit_if_any(trained.problems, "Warning")
