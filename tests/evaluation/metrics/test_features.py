"""DISTS against its authors' package, and what it shares with LPIPS: tiles and the kept truth."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from anvil.devices import CPU
from anvil.devices.cuda import Cuda
from anvil.errors import AnvilError
from evaluation import evaluate
from evaluation.metrics import METRICS, features, lpips, sharing
from evaluation.metrics.dists import dists_metric
from tests import third_party_weights
from tests.evaluation.metrics.test_metrics import TorchOnCpu
from tests.gpu import needs_gpu
from tests.helpers import existing, pan, value_of
from tests.plain_metrics import authors_dists, span_of


@pytest.fixture(scope="module")
def vgg():
    path = existing(third_party_weights.VGG)
    return replace(lpips.VGG, fetch=lambda report=None: path, read=torch.load)


@pytest.fixture(scope="module")
def reference(vgg):
    return authors_dists(vgg.fetch())


def pairs():
    picture = pan(1, (75, 53))[0]
    yield pan(2, (75, 53), step=3)
    yield picture, cv2.GaussianBlur(picture, (0, 0), 1.5)
    yield picture, picture
    yield pan(2, (16, 16))


@pytest.mark.parametrize("device", [CPU, TorchOnCpu()], ids=["Numba", "torch"])
def test_dists_equals_its_authors_package(device, vgg, reference):
    measure = dists_metric(vgg).measure(device)
    for truth, made in pairs():
        (ours,) = measure(span_of([truth] * 3))([truth, made, truth])
        assert ours == pytest.approx(reference(truth, made), abs=1e-3)


@pytest.mark.parametrize("device", [CPU, TorchOnCpu()], ids=["Numba", "torch"])
def test_dists_of_flat_frames_equals_the_package_in_double_precision(device, vgg):
    """In single precision its covariance of such frames is rounding error, which adds 0.007."""
    flat = [np.full((53, 75, 3), level, np.uint8) for level in (200, 190)]
    expected = authors_dists(vgg.fetch(), double=True)(*flat)
    assert value_of(dists_metric(vgg), device, *flat) == pytest.approx(expected, abs=1e-3)


@needs_gpu
def test_dists_on_cuda(vgg, reference):
    test_dists_equals_its_authors_package(Cuda(), vgg, reference)


def test_dists_runs_in_our_own_loops(vgg, reference):
    pair = pan(2, (17, 403))
    assert value_of(dists_metric(vgg), CPU, *pair) == pytest.approx(reference(*pair), abs=1e-5)
    engines = [x for (key, _), x in features._engines.items() if key.startswith("dists")]
    assert {engine.details["computed by"] for engine in engines} == {"Numba"}


def test_the_map_of_dists_finds_the_fault_and_adds_up_to_the_score(vgg):
    truth = pan(1, (160, 64))[0]
    made, metric = truth.copy(), dists_metric(vgg)
    made[16:48, 112:144] = cv2.blur(made[16:48, 112:144], (7, 7))
    shares = metric.error_map.draw([truth], [made], 0)
    assert shares.mean() == pytest.approx(value_of(metric, CPU, truth, made), rel=1e-3)
    assert shares[16:48, 112:144].mean() > 3 * shares[:, :64].mean()


@pytest.mark.parametrize(("name", "size"), [("dists", (499, 21)), ("lpips", (18, 530))])
def test_tiles_change_no_score_and_no_map(name, size, vgg, monkeypatch):
    metric = dists_metric(vgg) if name == "dists" else lpips.lpips_metric(vgg, "", "", 16)
    truth, made = pan(2, size)
    whole = value_of(metric, CPU, truth, made), metric.error_map.draw([truth], [made], 0)
    monkeypatch.setattr(features, "WHOLE_PIXELS", 0)
    monkeypatch.setattr(features, "TILE_PIXELS", 420 * min(size))
    assert sum(map(len, features._grid(*size))) > 2
    assert value_of(metric, CPU, truth, made) == pytest.approx(whole[0], abs=1e-6)
    assert np.abs(metric.error_map.draw([truth], [made], 0) - whole[1]).max() < 1e-4


def test_tiles_have_one_size_and_their_cores_cover_any_frame():
    random = np.random.default_rng(0)
    for size in [(2160, 3840), (4352, 8192), (16, 200_000), *random.integers(1550, 6000, (50, 2))]:
        grid = features._grid(*size)
        assert grid[0][0].taken.stop * grid[1][0].taken.stop <= features.TILE_PIXELS
        for side, cuts in zip(size, grid, strict=True):
            parts = [range(side)[cut.taken] for cut in cuts]
            cores = [part[cut.core(1)] for part, cut in zip(parts, cuts, strict=True)]
            assert [at for core in cores for at in core] == list(range(side))
            assert len({len(part) for part in parts}) == 1
            for part, core in zip(parts, cores, strict=True):
                assert part.start % 16 == 0
                assert part.start <= max(core.start - 105, 0)
                assert part.stop >= min(core.stop + 105, side)


def test_truths_are_embedded_once_as_far_as_the_allowance_goes(monkeypatch):
    frames, embedded = pan(6), []

    def embed(image):
        embedded.append(image)
        return [np.zeros((100, *image.shape[:2]), np.float32) + image[..., 0]]

    measure = features.Embedder(embed, ()).measure(lambda a, b: np.abs(a - b).sum(), sum)

    def three_candidates():
        embedded.clear()
        judge = measure(span_of(frames))
        return [judge(frames[::-1]) for _ in range(3)], len(embedded) - 3 * 4

    values, truths = three_candidates()
    assert truths == 4
    monkeypatch.setattr(sharing, "ALLOWANCE_BYTES", 1.5 * embed(frames[0])[0].nbytes)
    for _ in range(2):  # a span that is done gives its share back
        assert three_candidates() == (values, 1 + 3 * 3)


def test_dists_in_a_run_and_never_from_a_random_backbone(
    vgg, reference, clip, tmp_path, monkeypatch
):
    lacking = evaluate(clip, methods="repeat", metrics="psnr,dists", limit=1)  # downloads are off
    assert lacking.frames["dists"].isna().all()
    assert "DISTS is left empty" in " ".join(lacking.problems)

    monkeypatch.setitem(METRICS, "dists", dists_metric(vgg))
    table = evaluate(clip, methods="repeat", metrics="dists", factor=3, limit=1).frames
    start = table["frame"][0] - 1
    expected = [reference(pan()[frame], pan()[start]) for frame in table["frame"]]
    assert table["dists"].tolist() == pytest.approx(expected, abs=1e-3)

    torch.save({"features.0.weight": torch.zeros(64, 3, 3, 3)}, tmp_path / "part.pth")
    with pytest.raises(AnvilError, match="not the vgg backbone"):
        dists_metric(vgg).measure(CPU, tmp_path / "part.pth")
