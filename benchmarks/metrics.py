"""PSNR and SSIM of one pair of frames, beside scikit-image."""

import argparse
from timeit import repeat

import cv2
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from anvil.system.machine import usable_cores
from anvil.video.files import open_file
from evaluation.metrics.psnr import psnr
from evaluation.metrics.ssim import ssim
from evaluation.records.request import parse_size
from evaluation.sources.clips import sample_path

WINDOW = {"channel_axis": 2, "gaussian_weights": True, "sigma": 1.5, "data_range": 255}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="1920x1080", type=parse_size)
    size = parser.parse_args().size
    bunny = open_file(sample_path("bigbuckbunny.mp4"), None)
    pair = [cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC) for frame in bunny.read([8, 9])]
    sides = {
        "scikit-image": lambda: (
            peak_signal_noise_ratio(*pair),
            structural_similarity(*pair, **WINDOW),
        ),
        "ours, 1 core": lambda: (psnr(*pair), ssim(*pair)),
        "ours, all": lambda: (psnr(*pair), ssim(*pair, usable_cores())),
    }
    seconds = {name: min(repeat(side, number=1, repeat=7)) for name, side in sides.items()}
    for name, side in sides.items():
        ratio = seconds["scikit-image"] / seconds[name]
        print(
            f"{name:13} {seconds[name] * 1000:6.1f} ms {ratio:5.1f}x", *map("{:.7f}".format, side())
        )


if __name__ == "__main__":
    main()
