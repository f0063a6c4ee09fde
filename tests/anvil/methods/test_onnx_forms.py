"""Our own RIFE, exported in each form that people use, scores as the built-in one does."""

import warnings

import numpy as np
import onnx
import pytest
import torch
from torch.nn.functional import grid_sample, pad

from anvil.methods import NETWORKS
from anvil.weights import starter_weights
from anvil.weights.loading import load_network
from evaluation import AnvilError, evaluate
from tests.helpers import pan, write_frames

SIZE = 96, 64


class Wrapper(torch.nn.Module):
    def __init__(self, call, network=None):
        super().__init__()
        self.call, self.network = call, network

    def forward(self, *inputs):
        return self.call(self.network, *inputs)


def export(path, call, shapes, network=None, dtype=torch.float32, **metadata):
    """A shape of one number is that many planes of any size."""
    given = [torch.rand((1, x, 64, 64) if isinstance(x, int) else x, dtype=dtype) for x in shapes]
    names = [f"in{number}" for number in range(len(shapes))]
    axes = {n: {2: "h", 3: "w"} for n, x in zip(names, shapes, strict=True) if isinstance(x, int)}
    with warnings.catch_warnings(action="ignore"):
        module = Wrapper(call, network).eval()
        torch.onnx.export(
            module, tuple(given), path, input_names=names, dynamic_axes=axes, dynamo=False
        )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def rife():
    return load_network(NETWORKS["rife"], starter_weights(NETWORKS["rife"]).path).for_inference()


def scores(footage, methods, **options):
    run = evaluate(footage, methods=methods, metrics="psnr", weights="starter", **options)
    assert run.problems == []
    return [rows["psnr"].to_numpy() for _, rows in run.frames.groupby("candidate", sort=False)]


@pytest.fixture
def footage(tmp_path):
    write_frames(tmp_path / "frames", pan(5, SIZE))
    return tmp_path / "frames"


def with_side_file(path):
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.data")


def stacked(network, x, *_):
    return network(x[:, :3], x[:, 3:6])[0]


def test_rife_in_each_form_scores_as_the_built_in_one(footage, tmp_path):
    padding = {"pad_multiple": "32", "pad_fill": "zeros"}

    def timed(network, first, last, t):
        return network(first, last)[0] * (t + 0.5)

    def padding_itself(network, x):
        height, width = x.shape[2:]
        padded = pad(x[:, :6], (0, (32 - width % 32) % 32, 0, (32 - height % 32) % 32))
        return (stacked(network, padded) * (x[:, 6:7, :1, :1] + 0.5))[:, :, :height, :width]

    forms = {"timed": (timed, [3, 3, (1,)]), "six": (stacked, [6]), "eleven": (stacked, [11])}
    files = [export(tmp_path / f"{n}.onnx", *form, rife(), **padding) for n, form in forms.items()]
    with_side_file(files[1])
    files.append(export(tmp_path / "half.onnx", stacked, [6], rife().half(), torch.half, **padding))
    files.append(export(tmp_path / "seven.onnx", padding_itself, [7], rife()))
    built_in, *others = scores(footage, ["rife", *files], crop="90x50")
    assert np.abs(np.array(others) - built_in).max() < 0.01


def weighed(first, last, t):
    return first * (1 - t) + last * t


def through_the_grid(_, x):
    """Both frames are read one pixel away, at the places that the planes give, and moved back."""
    first, last, t, grid, step = x.split([3, 3, 1, 2, 2], 1)
    moved = grid_sample(
        weighed(first, last, t), (grid + step).permute(0, 2, 3, 1), align_corners=True
    )
    return torch.cat(
        [
            weighed(first, last, t)[:, :, :1],
            torch.cat([weighed(first, last, t)[:, :, 1:, :1], moved[:, :, :-1, :-1]], 3),
        ],
        2,
    )


@pytest.mark.parametrize(
    ("call", "shapes"),
    [
        (lambda _, a, b, t: weighed(a, b, t), [3, 3, ()]),
        (lambda _, a, b, t: weighed(a, b, t), [3, 3, (1, 1, 1, 1)]),
        (lambda _, a, b, t: weighed(a, b, t), [3, 3, 1]),
        (lambda _, t, a, b: weighed(a, b, t), [(1,), 3, 3]),
        (lambda _, x, t: weighed(x[:, :3], x[:, 3:], t), [6, (1,)]),
        (lambda _, x: weighed(x[:, :3], x[:, 3:6], x[:, -1:]), [7]),
        (lambda _, x: weighed(*(x * 1).split(3, 1)), [7]),
        (through_the_grid, [11]),
    ],
)
def test_the_time_reaches_the_graph_in_every_form(call, shapes, footage, tmp_path):
    file = export(tmp_path / "mine.onnx", call, shapes)
    run = evaluate(
        footage, methods=["blend", file], metrics="psnr", factor=4, precision="fp32,int8"
    )
    assert run.problems == []
    blend, exact, rounded = (x for _, x in run.frames.groupby("candidate", sort=False))
    assert set(exact["t_rule"]) == {"direct"}
    assert exact["psnr"].tolist() == pytest.approx(blend["psnr"].tolist(), abs=0.01)
    assert rounded["psnr"].tolist() == pytest.approx(blend["psnr"].tolist(), abs=0.3)


def test_a_side_file_is_part_of_the_weights(footage, tmp_path):
    layer = torch.nn.Conv2d(6, 3, 5, padding=2)
    file = export(tmp_path / "mine.onnx", lambda f, x: x[:, :3] + f(x) / 10, [6], layer)
    with_side_file(file)
    side = tmp_path / "weights.data"
    (before,) = scores(footage, [file])
    side.write_bytes(bytes(side.stat().st_size))
    assert (scores(footage, [file])[0] != before).all()
    side.unlink()
    with pytest.raises(AnvilError, match=r"mine\.onnx.*weights\.data, which is not beside it"):
        scores(footage, [file])


@pytest.mark.parametrize("shapes", [[5], [3], [3, 3, 3], [7, (1,)], [3, 3, (1,), (1,)]])
def test_other_inputs_are_refused_by_name(shapes, footage, tmp_path):
    file = export(
        tmp_path / "odd.onnx", lambda _, x, *y: x[:, :3] + sum(map(torch.mean, y)), shapes
    )
    with pytest.raises(AnvilError, match=r"odd\.onnx: needs two inputs .* but has"):
        scores(footage, [file])
