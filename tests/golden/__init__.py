"""Reference outputs of the published code. The README beside this file describes them."""

import json
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent


def golden_arrays(name):
    with np.load(FOLDER / f"{name}.npz") as arrays:
        return dict(arrays)


def golden_shapes(name):
    return json.loads((FOLDER / f"{name}.json").read_text())
