"""Running a program as the torch module that it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from time import perf_counter

import torch

from anvil.devices.base import Engine
from anvil.errors import AnvilError
from anvil.graphs.program import Program, Tensors
from anvil.motion.pair import ms_since

_TYPES = {"fp32": torch.float32, "fp16": torch.float16}
_TURN = Lock()


@contextmanager
def alone_on(device: torch.device) -> Iterator[None]:
    """Let one thread at a time use the device, so that a time includes no other work."""
    # cuDNN's default, TF32, keeps 10 bits of mantissa: that is not FP32.
    with _TURN, torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
        _wait_for(device)


def _wait_for(device: torch.device) -> None:
    torch.get_device_module(device).synchronize()


class TorchEngine(Engine):
    def __init__(self, program: Program, device: str, precision: str) -> None:
        super().__init__()
        self._program = program
        self._device, self._type = torch.device(device), _TYPES[precision]
        module = program.build()
        if not isinstance(module, torch.nn.Module):
            raise AnvilError(f"An ONNX file cannot run on {device}. Run it on the CPU.")
        self._module = module.to(self._device, self._type)
        self._warm_shapes: set[torch.Size] = set()

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        with alone_on(self._device):
            images = [
                torch.from_numpy(inputs[name]).to(self._device).to(self._type)
                for name in self._program.inputs
            ]
            if images[0].shape not in self._warm_shapes:
                self._module(*images)  # the first call at a size loads kernels
                self._warm_shapes.add(images[0].shape)
            _wait_for(self._device)
            start = perf_counter()
            results = self._module(*images)
            _wait_for(self._device)
            elapsed = ms_since(start)
            arrays = [result.float().cpu().numpy() for result in results]
        return dict(zip(self._program.outputs, arrays, strict=True)), elapsed
