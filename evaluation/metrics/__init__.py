"""The metrics, by column. Each variant has a column of its own, and no column mixes two."""

from anvil.errors import unknown_name
from evaluation.metrics.base import Metric
from evaluation.metrics.lpips import LPIPS_ALEX, LPIPS_VGG
from evaluation.metrics.psnr import PSNR, PSNR_Y
from evaluation.metrics.ssim import SSIM, SSIM_3D
from evaluation.metrics.vmaf import VMAF

PROTOCOL_VERSION = 2
"""Part of every score's key. Raise it, with a changelog line, whenever a score would change."""
PREALIGNMENTS_SINCE = {"refined": 2}
"""The version from which each has been what it is now, if that is not the first."""

METRICS = {m.column: m for m in (PSNR, SSIM, LPIPS_ALEX, LPIPS_VGG, PSNR_Y, SSIM_3D, VMAF)}
CHOICES: dict[str, tuple[Metric, ...]] = {
    **{column: (metric,) for column, metric in METRICS.items()},
    "lpips": (LPIPS_ALEX, LPIPS_VGG),
}
"""What a user may ask for. The first metric of a choice that can be had is the one used."""
DEFAULT_CHOICES = "psnr", "ssim", "lpips"


def metric_choice(text: str) -> str:
    name = text.strip().lower().replace("-", "_")
    if name not in CHOICES:
        raise unknown_name("metric", text, CHOICES)
    return name
