"""The registry of metrics. Each variant has a column of its own, and no column mixes two."""

from anvil.errors import unknown_name
from evaluation.metrics.base import Metric
from evaluation.metrics.dists import DISTS
from evaluation.metrics.flicker import FLICKER
from evaluation.metrics.ie import IE, IE_RMS
from evaluation.metrics.lpips import LPIPS_ALEX, LPIPS_VGG
from evaluation.metrics.psnr import PSNR, PSNR_Y
from evaluation.metrics.psnr_div import PSNR_DIV
from evaluation.metrics.ssim import SSIM, SSIM_3D
from evaluation.metrics.tof import TOF
from evaluation.metrics.vmaf import VMAF

_OF_ONE_FRAME = (PSNR, SSIM, LPIPS_ALEX, LPIPS_VGG, PSNR_Y, SSIM_3D, IE, IE_RMS, DISTS, VMAF)
_OF_MOTION = (TOF, PSNR_DIV, FLICKER)
METRICS = {metric.column: metric for metric in _OF_ONE_FRAME + _OF_MOTION}


def metric_choices() -> dict[str, list[Metric]]:
    """What a user may ask for: a column, or a family, whose first metric to be had is used."""
    choices = {column: [metric] for column, metric in METRICS.items()}
    for metric in METRICS.values():
        if metric.family:
            choices.setdefault(metric.family, []).append(metric)
    return choices


def default_choices() -> list[str]:
    return list(dict.fromkeys(m.family or m.column for m in METRICS.values() if m.is_default))


def metric_choice(text: str) -> str:
    """The choice that is meant, in whichever letter case and with dashes or underscores."""
    for choice in metric_choices():
        if choice.lower().replace("-", "_") == text.strip().lower().replace("-", "_"):
            return choice
    raise unknown_name("metric", text, metric_choices())
