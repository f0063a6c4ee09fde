"""An NVIDIA GPU, through torch."""

from typing import ClassVar

from anvil.devices.base import Arithmetic, Device, Engine
from anvil.program import Program, Samples


class Cuda(Device):
    name = "cuda"
    takes_onnx = False
    precisions: ClassVar = {
        "fp32": Arithmetic("native", "FP32 in torch, with TF32 off."),
        "fp16": Arithmetic("native", "FP16 in torch. Sampling coordinates stay FP32."),
    }

    def refusal(self) -> str | None:
        import torch

        return None if torch.cuda.is_available() else "torch finds no CUDA GPU on this machine"

    def runtime(self) -> str:
        import torch

        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"

    def open(self, program: Program, precision: str, samples: Samples | None = None) -> Engine:
        from anvil.devices.torch_engine import TorchEngine

        return TorchEngine(program, "cuda", precision)
