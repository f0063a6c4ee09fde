"""The guide to adding a network and a metric, followed word for word in a copy of the source."""

import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from evaluation import Run
from evaluation.frames.remake import Frames
from tests.helpers import ROOT


def test_the_guide_works(tmp_path, workspace):
    copy = tmp_path / "copy"
    for name in ("anvil", "evaluation", "datasets"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))

    def edit(path, old, new):
        text = (copy / path).read_text()
        assert text.count(old) == 1
        (copy / path).write_text(text.replace(old, new))

    guide = (ROOT / "docs" / "extending.md").read_text()
    for block in re.findall(r"```python\n(.*?)```", guide, re.DOTALL):
        if block.startswith("# "):
            (copy / block.splitlines()[0][2:]).write_text(block)
        else:
            edit("anvil/methods/__init__.py", "_ALL = (\n", f"_ALL = (\n{block},")
    edit("evaluation/metrics/__init__.py", "VMAF)", "VMAF, MAE)")
    edit("evaluation/metrics/__init__.py", "import VMAF\n", "import VMAF\nfrom .mae import MAE\n")
    programs = {"python": [], "anvil-eval": ["-c", "from evaluation.cli import main; main()"]}
    for line in "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)).splitlines():
        program, *arguments = shlex.split(line)
        command = sys.executable, *programs[program], *arguments
        done = subprocess.run(command, cwd=copy, capture_output=True, text=True)
        assert done.returncode == 0, (line, done.stderr)

    table, frames = Run().frames, Frames(workspace)
    assert table[["method", "precision"]][:3].to_numpy().tolist() == [
        ["blend", "fp32"],
        ["mixer", "fp32"],
        ["mixer", "int8"],
    ]
    error = np.abs(frames.image(1, "truth").astype(int) - frames.image(1, 2)).mean()
    assert table["mae"][1] == pytest.approx(error)
