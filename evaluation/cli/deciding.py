"""Acting on a run's scores: `check` and `figure`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Typer

from anvil.errors import AnvilError
from evaluation.cli.options import flag, output_file, takes
from evaluation.cli.terminal import say

commands = Typer()

_RUNS_HELP = (
    "With two runs, the baseline is looked for in the first, and the candidate in the second."
)
_STYLES = {"pass": "green", "cannot tell": "yellow", "fail": "red"}
Metric = Annotated[str | None, takes("NAME", default="the run's first")]


@commands.command()
def check(
    candidate: Annotated[str, takes("A", "Its label, its method, or its file of weights.")],
    baseline: Annotated[str, takes("B", "What it is held against.")],
    max_loss: Annotated[float, takes("X", "How much worse its mean may be.")],
    runs: Annotated[
        list[int] | None,
        Argument(metavar="[RUN] [RUN]", description=_RUNS_HELP, show_default="the newest"),
    ] = None,
    metric: Metric = None,
    max_frame_loss: Annotated[float | None, takes("X", "How much worse one frame may be.")] = None,
    frames_allowed: Annotated[float, takes("PERCENT", "The frames that may exceed that.")] = 0,
    as_json: Annotated[bool, flag("--json", "Print the outcome as JSON.")] = False,
) -> None:
    """Exit with 0 if A is at most X worse than B, 3 if worse, and 4 if that cannot be told."""
    from evaluation.api import Run

    if runs and len(runs) > 2:
        raise AnvilError("Name one run, or two: the baseline's and then the candidate's.")
    found = Run(runs[-1] if runs else None).check(
        candidate,
        baseline,
        max_loss,
        metric=metric,
        max_frame_loss=max_frame_loss,
        frames_allowed=frames_allowed,
        baseline_run=runs[0] if runs else None,
    )
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        heading = f"{found.outcome.capitalize()}: {found.candidate}, against {found.baseline}."
        say(heading, style=_STYLES[found.outcome])
        say(*(f"{one.dataset}: {one.outcome}. {one.message}" for one in found.datasets))
    raise Exit(found.exit_status)


@commands.command()
def figure(
    output: Annotated[Path, output_file()],
    run: Annotated[int | None, Argument(show_default="the newest")] = None,
    sequence: Annotated[str | None, takes("NAME", default="any")] = None,
    frame: Annotated[int | None, takes("N", default="where they differ most")] = None,
    candidates: Annotated[str | None, takes("A,B", default="the best of each method")] = None,
    crop: Annotated[str | None, takes("WxH[+X+Y]", default="96x96, where they differ most")] = None,
    metric: Metric = None,
) -> None:
    """Draw labelled crops of one frame, as PNG, PDF or SVG."""
    from evaluation.api import Run

    choices = {"sequence": sequence, "candidates": candidates, "crop": crop, "metric": metric}
    Run(run).figure(output, frame=frame, **choices)
    say(f"Wrote {output}.", stderr=True)
