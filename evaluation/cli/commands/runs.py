"""Looking after runs and the space that they take."""

from typer import Typer

commands = Typer()


@commands.command()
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
