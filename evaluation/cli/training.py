"""`train`: progress while it lasts, then what was gained."""

import shlex
from typing import Any

import typer

from evaluation.candidates.lineage.record import Record
from evaluation.cli.progress import display
from evaluation.cli.terminal import err, out, say
from evaluation.training.api import train
from evaluation.training.job import Progress, Trained


def fine_tune(method: str, sources: list[str], **choices: Any) -> None:
    def show(progress: Progress) -> None:
        notes = [f"Note: {notice}" for notice in progress.notices]
        for line in notes + (_validations(progress.record) if progress.record else []):
            shown.say_once(line)
        shown.count(progress.activity, progress.done, progress.total)

    try:
        with display(with_estimate=True) as shown:
            trained = train(method, sources, on_progress=show, **choices)
    except KeyboardInterrupt:
        restart = ", without --restart," * choices["restart"]
        say(err, f"Stopped. The same command{restart} goes on from the last checkpoint.")
        raise typer.Exit(130) from None
    _print_result(trained)
    for problem in trained.problems:
        say(err, f"Warning: {problem}", "red")
    if trained.problems:
        raise typer.Exit(1)


def _validations(record: Record) -> list[str]:
    return [
        f"Step {one.step:,}: held-out PSNR {one.psnr:.2f} dB"
        + ("" if one.lpips is None else f", {record.lpips_label} {one.lpips:.4f}")
        for one in record.validations
    ]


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
