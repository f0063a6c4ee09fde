"""Running a user's code as it is written, in torch."""

from pathlib import Path
from time import perf_counter

import torch

from anvil.devices.base import Engine
from anvil.devices.torch_engine import alone_on
from anvil.errors import AnvilError, one_line
from anvil.graphs.program import Tensors, shape_of
from anvil.methods.trial import check_shape
from anvil.methods.user.loading import copied, loaded_module
from anvil.models.user import UserModule
from anvil.motion.pair import ms_since
from anvil.system.heap import on_kept_heap
from anvil.system.usercode.running import running


class UserEngine(Engine):
    def __init__(self, user: UserModule, checkpoint: Path, device: str, precision: str) -> None:
        super().__init__()
        self._title, self._device = user.reference.title, torch.device(device)
        self._is_half = precision == "fp16"
        self._loaded = loaded_module(user, checkpoint)
        self._adapter = self._loaded.adapter
        with running(self._title):
            if any(x.device.type != device for x in self._adapter.state_dict().values()):
                self._adapter = copied(self._adapter).to(device)
        self._warm_shapes: set[tuple[int, ...]] = set()
        # Autocast, because a function's weights cannot be reached, and a cached grid stays FP32.
        self.details = {"computed by": "torch, with autocast" if self._is_half else "torch"}
        if device == "cpu":
            self.details["torch threads"] = str(torch.get_num_threads())

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        return on_kept_heap(lambda: self._run(inputs))

    def _run(self, inputs: Tensors) -> tuple[Tensors, float]:
        shape, device = shape_of(inputs), self._device
        with (
            running(self._title),
            alone_on(device),
            torch.inference_mode(False),  # what it caches must stay of use to its owner's training
            torch.no_grad(),
            torch.autocast(device.type, torch.float16, enabled=self._is_half),
        ):
            try:
                tensors = [torch.from_numpy(x).to(device) for x in inputs.values()]
                if device.type != "cpu" and shape not in self._warm_shapes:
                    self._adapter(*tensors)  # the first call at a size loads kernels
                    self._warm_shapes.add(shape)
                torch.get_device_module(device).synchronize()
                start = perf_counter()
                (frame,) = self._adapter(*tensors)
                torch.get_device_module(device).synchronize()
                elapsed = ms_since(start)
                check_shape(tuple(frame.shape), shape)
            except AnvilError as error:
                raise AnvilError(f"{self._title}: {one_line(error)}") from error
            # A copy, since it may write its next frame into the same tensor.
            return {"frame": frame.detach().to("cpu", torch.float32, copy=True).numpy()}, elapsed
