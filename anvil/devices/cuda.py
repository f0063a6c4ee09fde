"""An NVIDIA GPU, through torch."""

import ctypes
import sys
from functools import cache
from typing import ClassVar

from anvil.devices.base import Arithmetic, Device, Engine
from anvil.program import Program, Samples

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


class TorchDevice(Device):
    """One that torch reaches, so that metrics can be computed on it too."""

    torch_name: str
    takes_onnx = False

    def open(self, program: Program, precision: str, samples: Samples | None = None) -> Engine:
        from anvil.devices.torch_engine import TorchEngine

        return TorchEngine(program, self.torch_name, precision)


class Cuda(TorchDevice):
    name = torch_name = "cuda"
    precisions: ClassVar = {
        "fp32": Arithmetic("native", "FP32 in torch, with TF32 off."),
        "fp16": Arithmetic("native", "FP16 in torch. Sampling coordinates stay FP32."),
    }

    def refusal(self) -> str | None:
        return None if _has_gpu() else "torch finds no CUDA GPU on this machine"

    def runtime(self) -> str:
        import torch

        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"


@cache
def _has_gpu() -> bool:
    try:
        ctypes.CDLL(_DRIVER)  # importing torch takes seconds, so first see if there is a driver
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
