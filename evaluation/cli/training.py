"""`train`: progress while it lasts, then what was gained."""

import shlex
from collections.abc import Callable
from functools import partial
from typing import Any

import typer

from evaluation.cli.progress import display
from evaluation.cli.terminal import err, out, say
from evaluation.training.api import train
from evaluation.training.job import Trained, fine_tune
from evaluation.training.records import Training
from evaluation.workspace import Workspace


def start(method: str, sources: list[str], **choices: Any) -> None:
    _show(partial(train, method, sources, **choices), choices["restart"])


def show_training(workspace: Workspace, training: Training) -> None:
    """Carry out a stored training."""
    _show(partial(fine_tune, workspace, training), restart=False)


def _show(work: Callable[..., Trained], restart: bool) -> None:
    def show(training: Training) -> None:
        shown.job(training)
        for line in training.validations:
            shown.say_once(line)

    command = "The same command, without --restart," if restart else "The same command"
    with display(f"{command} goes on from the last checkpoint.") as shown:
        trained = work(on_progress=show)
    _print_result(trained)
    for problem in trained.problems:
        say(err, f"Warning: {problem}", "red")
    if trained.problems:
        raise typer.Exit(1)


def _print_result(trained: Trained) -> None:
    record, method = trained.record, trained.record.settings.method
    say(out, f"Wrote {trained.path}", "bold")
    say(
        out,
        f"{method} from {record.started_from} weights, at its best step "
        f"({record.after.step:,} of {record.settings.steps:,}).",
    )
    say(out, f"Held out ({record.held_out}): {record.change()}.")
    if record.improved and record.after.psnr < record.before.psnr:
        say(out, f"- Its PSNR is worse than at the start: the price of its {record.lpips_label}.")
    for terms in record.lineage.terms:
        say(out, f"- {terms}")
    options = "--methods", method, "--weights", f"{method}={trained.path}"
    say(out, f"To score it: anvil-eval run OTHER-FOOTAGE {shlex.join(options)}")
