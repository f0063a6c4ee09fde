"""Ray's overhead: a run on two nodes of one core each, beside the same run in threads."""

import argparse
import os
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from time import perf_counter

from anvil.system.machine import processor
from tests.helpers import COMMAND
from tests.ray_nodes import ADDRESS, Nodes

CHOICES = "--methods anvil-s,rife --weights starter --device cpu --metrics psnr,ssim"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--limit", default=60, type=int)
    options = parser.parse_args()
    run = [COMMAND, "run", options.clip.resolve(), *CHOICES.split()]
    print(f"{processor()}: {options.limit} triplets of {options.clip.name}")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        tempfile.TemporaryDirectory() as hidden,
        closing(Nodes(Path(scratch), Path(hidden))) as nodes,
    ):
        nodes.start()
        commands = {"threads": run, "Ray": nodes.inside(*run, "--cluster", ADDRESS)}
        for name, command in commands.items():
            for limit in (4, options.limit):  # the first fills the caches of graphs
                home = {"ANVIL_EVAL_HOME": f"{scratch}/{name}-{limit}"}
                start, words = perf_counter(), [*command, f"--limit={limit}"]
                subprocess.run(words, env=os.environ | home, check=True, capture_output=True)
            print(f"{name:8} {perf_counter() - start:5.1f} s")


if __name__ == "__main__":
    main()
