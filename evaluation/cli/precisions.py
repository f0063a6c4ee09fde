"""Choosing a precision for a phone: `precisions`."""

import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from evaluation.cli.options import open_workspace, takes
from evaluation.cli.terminal import print_grid, print_notes, say
from evaluation.deployment import DEFAULT_MAX_LOSS_DB, DEFAULT_PHONE

if TYPE_CHECKING:
    from evaluation.deployment.advice import Advice
    from evaluation.workspace import Workspace

commands = Typer()


@commands.command()
def precisions(
    run: Annotated[int | None, Argument(show_default="the newest")] = None,
    method: Annotated[str | None, takes("NAME", default="every network")] = None,
    max_loss: Annotated[float, takes("DB", "The PSNR that may be lost.")] = DEFAULT_MAX_LOSS_DB,
    device: Annotated[str, takes("NAME", "htp or apu. No phone is needed.")] = DEFAULT_PHONE,
    soc: Annotated[str | None, takes("NAME", "For htp.", "as for htp-sim")] = None,
) -> None:
    """Set INT8, W8A16, mixed and FP16 side by side, and recommend one for a phone."""
    from evaluation.analysis.caveats import starter_caveats
    from evaluation.analysis.results import load_results
    from evaluation.deployment.advice import RULE, advise_all
    from evaluation.deployment.targets import find_target
    from evaluation.report.precisions import precision_grid, refusal_notes

    target, workspace = find_target(device, soc), open_workspace()
    results = load_results(workspace, [workspace.run(run).id])
    for advice in advise_all(workspace, results, method, target, max_loss):
        title = f"{advice.name} on {advice.results.datasets[0]}{advice.with_inputs}"
        print_grid(precision_grid(advice), title)
        say(*advice.sentences(), style="bold")
        print_notes([*advice.doubts(), *refusal_notes(advice), *_next_steps(workspace, advice)])
        say("")
    print_notes([RULE, *starter_caveats(results)])


def _next_steps(workspace: "Workspace", advice: "Advice") -> list[str]:
    from evaluation.deployment.completing import completed_request, lacking
    from evaluation.deployment.options import MIXED, kind_of
    from evaluation.deployment.targets import why_no_file
    from evaluation.records.request import size_text

    steps, target, missing = [], advice.target, lacking(workspace, advice)
    if missing:
        steps.append(f"To score the rest: {completed_request(advice, missing).command()}")
    if MIXED in advice.unscored and MIXED not in map(kind_of, missing):
        steps.append("A mixed precision has to be found first: see anvil-eval study mixed.")
    if advice.chosen and (candidate := advice.chosen.candidate) and not candidate.is_unpacked:
        words = ["graph", str(candidate.run), advice.results.labels[candidate.id]]
        words += ["--device", target.kind, *(["--soc", target.soc] if target.soc else [])]
        words += ["--size", size_text(advice.file_size)]
        steps.append(f"Its file: anvil-eval {shlex.join(words)} -o model{target.suffix}")
        steps += why_no_file(target)
    return steps
