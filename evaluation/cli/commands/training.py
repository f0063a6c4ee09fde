"""Fine-tuning a network."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from evaluation.cli.options import YuvSize
from evaluation.training import defaults

commands = Typer()


@commands.command()
def train(
    method: Annotated[
        str, Argument(help="A network, or one with its prealignment, such as anvil-s:refined.")
    ],
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Videos, folders or datasets, as for run.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", show_default="NETWORK-tuned.safetensors"),
    ] = None,
    weights: Annotated[
        str, Option(metavar="CHOICE", help="To start from: auto, official, starter or a path.")
    ] = "auto",
    validate: Annotated[
        list[str] | None,
        Option(
            metavar="SOURCE",
            help="Footage to hold out. May be repeated.",
            show_default="every fifth sequence, or the end of a single one",
        ),
    ] = None,
    steps: Annotated[int, Option(metavar="N")] = defaults.STEPS,
    batch: Annotated[int, Option(metavar="N", help="Patches in a step.")] = defaults.BATCH,
    patch: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The side of a patch.",
            show_default=f"{defaults.ALIGNED_PATCH} if prealigned, else {defaults.RAW_PATCH}",
        ),
    ] = None,
    learning_rate: Annotated[float, Option(metavar="RATE")] = defaults.LEARNING_RATE,
    perceptual: Annotated[
        float,
        Option(metavar="WEIGHT", help="Of LPIPS in the loss. At 1 it counts as pixel error does."),
    ] = 0.0,
    limit: Annotated[
        int | None, Option(metavar="N", help="Take at most N triplets of each sequence.")
    ] = None,
    disk_gb: Annotated[
        float, Option(metavar="GB", help="The most that the prepared examples may take.")
    ] = defaults.DISK_GB,
    seed: Annotated[int, Option(metavar="N")] = 0,
    device: Annotated[str, Option(metavar="NAME", help="auto, cpu or cuda.")] = "auto",
    yuv_size: YuvSize = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the output file.")] = False,
    restart: Annotated[
        bool, Option("--restart", help="Discard an unfinished training of the output file.")
    ] = False,
) -> None:
    """Fine-tune a network on footage. The same command resumes a stopped training."""
    from evaluation.cli.training import start

    start(
        method,
        sources,
        output=output,
        weights=weights,
        validate=validate or [],
        steps=steps,
        batch=batch,
        patch=patch,
        learning_rate=learning_rate,
        perceptual=perceptual,
        limit=limit,
        disk_gb=disk_gb,
        seed=seed,
        device=device,
        yuv_size=yuv_size,
        overwrite=overwrite,
        restart=restart,
    )
