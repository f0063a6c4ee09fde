"""An NVIDIA GPU, through torch."""

import ctypes
import sys
import warnings
from functools import cache
from typing import ClassVar

from anvil.devices.base import NATIVE, Arithmetic, Device, Engine
from anvil.graphs.program import Program, Samples

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


class TorchDevice(Device):
    """A device that torch computes on, so that metrics can be computed there too."""

    takes_onnx = False

    def open(self, program: Program, precision: str, samples: Samples | None = None) -> Engine:
        from anvil.devices.torch_engine import TorchEngine

        return TorchEngine(program, self.torch_name, precision)


class Cuda(TorchDevice):
    name = torch_name = "cuda"
    precisions: ClassVar = {
        "fp32": Arithmetic(NATIVE, "FP32 in torch, with TF32 off."),
        "fp16": Arithmetic(NATIVE, "FP16 in torch. Sampling coordinates stay FP32."),
    }

    def refusal(self) -> str | None:
        return _trouble() if self.is_present() else "there is no NVIDIA driver on this machine"

    def is_present(self) -> bool:
        return _has_driver()

    def runtime(self) -> str:
        import torch

        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"


@cache
def _has_driver() -> bool:
    """Look for NVIDIA's driver without importing torch, which takes seconds."""
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True


@cache
def _trouble() -> str | None:
    """Say why torch cannot compute on the GPU, even on a card that it lists, or return None."""
    import torch

    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    # torch gives the real cause, such as an old card or an old driver, only in a warning.
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            if torch.cuda.is_available():
                _convolve()
                return None
            trouble = "torch finds no CUDA GPU on this machine"
        except Exception as error:  # CUDA, cuDNN and torch each have errors of their own
            first_line = str(error).strip().partition("\n")[0].rstrip(".")
            trouble = f"torch {torch.__version__} cannot compute on this GPU ({first_line})"
    causes = [" ".join(str(item.message).split()) for item in warned]
    return f"{trouble}. {causes[0][:400].rstrip('.')}" if causes else trouble


def _convolve() -> None:
    import torch

    ones = torch.ones(1, 3, 8, 8, device="cuda")
    total = torch.nn.functional.conv2d(ones, ones).item()  # reading it waits for any late error
    if total != ones.numel():
        raise RuntimeError(f"a test convolution gave {total}, not {ones.numel()}")
