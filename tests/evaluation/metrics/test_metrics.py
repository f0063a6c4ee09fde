import json
import math
import warnings

import av
import cv2
import lpips as reference_lpips
import numpy as np
import pytest
import scipy.ndimage
import torch
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from anvil.devices import CPU
from anvil.devices.cuda import Cuda
from evaluation.metrics import METRICS, lpips
from evaluation.metrics.psnr import luma_psnr, psnr
from evaluation.metrics.ssim import dissimilarity_map, ssim, ssim_3d
from evaluation.metrics.vmaf import vmaf
from tests import third_party_weights
from tests.golden import golden_arrays
from tests.helpers import existing, pan, value_of

SSIM_SETTINGS = {"channel_axis": 2, "gaussian_weights": True, "sigma": 1.5, "data_range": 255}


def pairs():
    random = np.random.default_rng(1)
    yield pan(2, (700, 300), step=1)
    for width, height in [(11, 11), (12, 300), *random.integers(11, 200, (4, 2))]:
        first = pan(1, (width, height))[0]
        yield first, np.clip(random.normal(first, random.uniform(1, 30)), 0, 255).astype(np.uint8)
    yield random.integers(0, 256, (2, 40, 50, 3), np.uint8)
    for levels in [(255, 254), (255, 128), (0, 255), (0, 1)]:
        yield [np.full((30, 40, 3), level, np.uint8) for level in levels]
    yield [np.full((30, 40, 3), colour, np.uint8) for colour in [(255, 0, 130), (120, 9, 255)]]


@pytest.mark.parametrize("pair", list(pairs()))
def test_psnr_and_ssim_equal_scikit_image(pair):
    truth, made = pair
    assert psnr(truth, made) == pytest.approx(peak_signal_noise_ratio(truth, made), abs=1e-6)
    assert ssim(truth, made) == pytest.approx(
        structural_similarity(truth, made, **SSIM_SETTINGS), abs=1e-5
    )
    lumas = [rgb2ycbcr(image)[..., 0] for image in pair]
    assert luma_psnr(truth, made) == pytest.approx(
        peak_signal_noise_ratio(*lumas, data_range=255), abs=1e-6
    )


@pytest.mark.parametrize("pair", list(pairs()))
def test_ssim_3d_equals_a_gaussian_over_the_volume(pair):
    def blur(volume):
        return scipy.ndimage.gaussian_filter(volume, 1.5, mode="nearest", radius=5)

    x, y = (image / 255 for image in pair)
    mean_x, mean_y = blur(x), blur(y)
    covariance, variances = (
        blur(x * y) - mean_x * mean_y,
        blur(x * x + y * y) - mean_x**2 - mean_y**2,
    )
    brightness = (2 * mean_x * mean_y + 1e-4) / (mean_x**2 + mean_y**2 + 1e-4)
    expected = (brightness * (2 * covariance + 9e-4) / (variances + 9e-4)).mean()
    assert ssim_3d(*pair) == pytest.approx(expected, abs=1e-5)


def test_cases_worked_out_on_paper():
    black = np.zeros((16, 16, 3), np.uint8)
    green = np.full_like(black, (0, 30, 0))
    assert psnr(black, green) == pytest.approx(10 * math.log10(255**2 / 300))
    assert luma_psnr(black, green) == pytest.approx(20 * math.log10(255 / (30 * 128.553 / 255)))
    assert psnr(green, green) == 100
    assert luma_psnr(green, green) == 100
    assert ssim(green, green) == 1


def test_the_ssim_map_is_scikit_images():
    truth, made = pan(2, (300, 400), step=1)
    expected = 1 - structural_similarity(truth, made, full=True, **SSIM_SETTINGS)[1].mean(2)
    assert np.abs(dissimilarity_map(truth, made) - expected)[5:-5, 5:-5].max() < 1e-3


class TorchOnCpu(Cuda):
    torch_name = "cpu"


def test_known_values(alexnet):
    inputs = golden_arrays("inputs")
    known = {"psnr": 14.9486, "ssim": 0.32379, "ssim_3d": 0.59560, "lpips_alex": 0.1139}
    for column, value in known.items():
        ours = value_of(METRICS[column], CPU, inputs["a_img0"], inputs["a_img1"])
        # The published 3-D SSIM sums 1,331 products in float32, which costs it the fourth decimal.
        assert ours == pytest.approx(value, abs=2e-4 if column == "ssim_3d" else 6e-5), column


@pytest.mark.parametrize(
    ("name", "copy"), [("alex", third_party_weights.ALEXNET), ("vgg", third_party_weights.VGG)]
)
def test_lpips_equals_the_package(name, copy):
    state = torch.load(existing(copy))
    with warnings.catch_warnings(action="ignore"):
        model = reference_lpips.LPIPS(net=name, pnet_rand=True, verbose=False)
    for key, value in model.net.state_dict().items():
        value.copy_(state["features." + key.split(".", 1)[1]])
    smallest = METRICS[f"lpips_{name}"].min_side
    ours = lpips.lpips_metric(lpips.Backbone(name, lambda: copy, torch.load), "", "", smallest)
    for pair in [pan(2, (smallest, smallest)), pan(2, (201, 133), step=4), [pan(1)[0]] * 2]:
        tensors = [torch.tensor(image).permute(2, 0, 1)[None] / 127.5 - 1 for image in pair]
        assert value_of(ours, CPU, pair[0], pair[1]) == pytest.approx(
            model(*tensors).item(), abs=1e-4
        )
        in_torch = value_of(ours, TorchOnCpu(), pair[0], pair[1])
        assert in_torch == pytest.approx(model(*tensors).item(), abs=1e-4)
        model.spatial = True
        expected, model.spatial = model(*tensors)[0, 0].detach().numpy(), False
        assert np.abs(ours.error_map.draw(pair[:1], pair[1:], 0) - expected).max() < 1e-3


def test_vmaf_equals_the_filter_run_on_files(tmp_path):
    """The same library by another route: FFmpeg reads, converts and pairs the frames itself."""
    truth = pan(1, (320, 200))[0]
    scores = []
    for sigma in (0.6, 1.5, 3):
        made = cv2.GaussianBlur(truth, (0, 0), sigma)
        for name, image in (("truth", truth), ("made", made)):
            cv2.imwrite(str(tmp_path / f"{name}.png"), image[..., ::-1])
        yuv = "scale=out_range=tv:out_color_matrix=bt601,format=yuv444p"
        graph = (
            f"movie={tmp_path}/made.png,{yuv}[a];movie={tmp_path}/truth.png,{yuv}[b];"
            f"[a][b]libvmaf=log_fmt=json:log_path={tmp_path}/log.json"
        )
        with av.open(graph, format="lavfi") as source:
            list(source.decode(video=0))
        expected = json.loads((tmp_path / "log.json").read_text())["pooled_metrics"]["vmaf"]["mean"]
        scores.append(vmaf(truth, made))
        assert scores[-1] == pytest.approx(expected, abs=0.01)
    assert vmaf(truth, truth) == pytest.approx(97.4, abs=0.1)
    assert scores == sorted(scores, reverse=True)


def test_vmaf_is_right_at_every_width():
    picture = pan(1, (300, 140))[0]
    for width, height in [*((width, 40) for width in range(33, 300, 3)), (33, 33), (136, 136)]:
        frame = picture[:height, :width].copy()
        assert vmaf(frame, frame) == pytest.approx(97.43, abs=0.02), (width, height)
    truth, made = picture[:100, :200].copy(), cv2.blur(picture[:100, :200], (3, 3))
    assert vmaf(*map(cv2.transpose, (truth, made))) == pytest.approx(vmaf(truth, made), abs=0.1)
