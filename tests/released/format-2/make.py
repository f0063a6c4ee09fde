"""Write a workspace and a pack of format 2 with release 0.4.0 (commit a71b90a), and their exports.

    python make.py OUTPUT anvil-eval

The last arguments are that release's command. Everything is made under ROOT, which must not exist,
because a workspace stores absolute paths. Times differ from one making to the next, so the
workspace and its exports are always replaced together.

`commands.json` lists the exports, each of which is a command's standard output.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image

ROOT = Path("/tmp/anvil-format-2")
ENVIRONMENT = {"ANVIL_EVAL_CACHE": str(ROOT / "cache"), "ANVIL_EVAL_OFFLINE": "1", "TZ": "UTC"}
SCORING = "--weights starter --device cpu --metrics psnr,ssim"


def release(line: str, home: str = "workspace") -> bytes:
    variables = os.environ | ENVIRONMENT | {"ANVIL_EVAL_HOME": str(ROOT / home)}
    return subprocess.check_output([*sys.argv[2:], *line.split()], cwd=ROOT, env=variables)


def write_waves(name: str, seed: int, moments: list[float]) -> None:
    (folder := ROOT / "footage" / name).mkdir(parents=True)
    waves = np.random.default_rng(seed).uniform(0.1, 0.35, (3, 2))
    y, x = np.mgrid[:48, :64]
    for index, moment in enumerate(moments):
        planes = [
            128 + 50 * np.sin(a * (x + 1.5 * moment)) + 40 * np.cos(b * (y - moment))
            for a, b in waves
        ]
        frame = np.stack(planes, -1).round().astype(np.uint8)
        PIL.Image.fromarray(frame).save(folder / f"{index:03}.png")


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    output = Path(sys.argv[1]).absolute()
    ROOT.mkdir()
    if release("--version").split()[-1] != b"0.4.0":
        sys.exit("That command is not release 0.4.0.")
    write_waves("waves", 0, [0, 1, 2, 3, 4])
    write_waves("other-tool", 0, [1.1, 3.1])
    write_waves("colleague", 1, [0, 1, 2, 3, 4])
    release(f"run footage/waves --methods blend,mv-blend,anvil-s {SCORING}")
    release(f"score --truth footage/waves --candidate other=footage/other-tool {SCORING}")
    release(f"run footage/colleague --methods blend,mv-blend {SCORING}", "colleague")
    release("pack 1 -o colleague.anvilpack", "colleague")
    release("unpack colleague.anvilpack")
    release("name 1 café")
    release("pack 1 -o pack-1.anvilpack")

    (output / "exports").mkdir(parents=True)
    commands = []
    for run, level in (1, "frames"), (1, "summary"), (2, "frames"), (3, "frames"):
        line, name = f"export {run} --level {level}", f"exports/run-{run}-{level}.csv"
        (output / name).write_bytes(release(line))
        commands.append(json.dumps({"arguments": line.split(), "file": name}))
    (output / "commands.json").write_text("[\n  " + ",\n  ".join(commands) + "\n]\n")
    passing = shutil.ignore_patterns("*.lock", "workers")
    for name in "workspace", "footage":
        shutil.copytree(ROOT / name, output / name, ignore=passing)
    for name in "pack-1.anvilpack", "colleague.anvilpack":
        shutil.copy(ROOT / name, output)


if __name__ == "__main__":
    main()
