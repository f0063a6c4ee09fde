"""The guide to adding a network and a metric, followed word for word in a copy of the source."""

import re
import shlex

import numpy as np
import pytest

from evaluation import Run
from evaluation.frames.remake import Frames
from tests.helpers import ROOT, SourceCopy


def test_the_guide_works(tmp_path, workspace):
    source = SourceCopy(tmp_path / "copy")
    guide = (ROOT / "docs" / "extending.md").read_text()
    for block in re.findall(r"```python\n(.*?)```", guide, re.DOTALL):
        if block.startswith("# "):
            (source.folder / block.splitlines()[0][2:]).write_text(block)
        else:
            source.edit("anvil/methods/__init__.py", "_ALL = (\n", f"_ALL = (\n{block},")
    source.edit("evaluation/metrics/__init__.py", "VMAF)", "VMAF, MAE)")
    source.edit(
        "evaluation/metrics/__init__.py", "import VMAF\n", "import VMAF\nfrom .mae import MAE\n"
    )
    for line in "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)).splitlines():
        source.run(*shlex.split(line))

    table, frames = Run().frames, Frames(workspace)
    assert table[["method", "precision"]][:3].to_numpy().tolist() == [
        ["blend", "fp32"],
        ["mixer", "fp32"],
        ["mixer", "int8"],
    ]
    error = np.abs(frames.image(1, "truth").astype(int) - frames.image(1, 2)).mean()
    assert table["mae"][1] == pytest.approx(error)
