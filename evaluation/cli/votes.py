"""The outcome of a blind test."""

from typing import Annotated

from typer import Argument, Typer

from evaluation.cli.options import open_workspace, takes
from evaluation.cli.terminal import print_grid, print_notes, say, tell

commands = Typer()


@commands.command()
def votes(
    run: Annotated[int | None, Argument(show_default="the newest")] = None,
    baseline: Annotated[
        str | None, takes("CANDIDATE", "The one whose score is 0.", "the first with votes")
    ] = None,
) -> None:
    """Show what viewers preferred in a run's blind test, and which metric predicted that."""
    from evaluation.analysis.comparisons import named_baseline
    from evaluation.analysis.results import load_results
    from evaluation.preferences.tables import tally_of
    from evaluation.report.votes import outcome

    workspace = open_workspace()
    run = workspace.run(run).id
    results = load_results(workspace, [run])
    tally = tally_of(workspace, results, run, named_baseline(results, baseline))
    if not tally.votes:
        tell(f"Run {run} has no votes yet. Cast some on the app's page Blind test.")
        return
    found = outcome(tally)
    say(found.verdict, *found.warnings, "")
    for title, grid in found.grids.items():
        print_grid(grid, title)
    print_notes(found.notes)
