"""One method at one precision on one device, from two frames to the frame between them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import av
import cv2
import numpy as np

from anvil.cache import digest_of, file_sha256
from anvil.calibration import Calibration, generated_calibration
from anvil.custom import read_graph
from anvil.devices.base import Device, Engine, Program, Samples, Tensors
from anvil.errors import AnvilError
from anvil.images import Floats, Image, centre_crop, to_image, to_tensor
from anvil.methods import Method
from anvil.networks import INPUTS, Network
from anvil.pair import Pair
from anvil.weights import Weights

if TYPE_CHECKING:
    import onnx
    import torch


class BadFrameError(AnvilError):
    """This frame cannot be made, though the next may be."""


@dataclass(frozen=True)
class Made:
    frame: Image
    prepare_ms: float | None
    time_ms: float | None = None
    clipped: float | None = None
    """The share of the network's watched output that lies at an end of its INT8 range."""
    outputs: Tensors = field(default_factory=dict)
    """All that the network returned, as channels x height x width, without the padding."""


class Interpolator:
    """Prealigns, pads, runs, crops, clamps and rounds. Engines open on first use."""

    def __init__(
        self,
        method: Method,
        weights: Weights | None,
        precision: str,
        device: Device,
        calibration: Calibration | None = None,
    ) -> None:
        self.method, self.weights, self.precision, self.device = method, weights, precision, device
        self.arithmetic = device.precisions[precision]
        self._footage = calibration
        self.runtime = device.runtime()
        self._engines: dict[str | None, Engine] = {}
        self.details: dict[str, Any] = {}
        """What the engines opened so far have to record."""

    def key(self, size: tuple[int, int]) -> str:
        """Everything but the input pixels that a frame of this size depends on."""
        calibration = self.calibration(size)
        return digest_of(
            self.method.name,
            self.weights and self.weights.sha256,
            self.precision,
            self.device.name,
            self.runtime,
            calibration and calibration.key,
            # Vectors, warps and FFmpeg's filters differ a little from one release to the next.
            (av.__version__, cv2.__version__),
        )

    def calibration(self, size: tuple[int, int]) -> Calibration | None:
        if not self.arithmetic.is_calibrated:
            return None
        return self._footage or generated_calibration(size)

    def make(self, pair: Pair) -> Made:
        prepared = pair.prepared(self.method.prealignment)
        network = self.method.network
        if network is None:
            assert self.method.blend
            return Made(self.method.blend(prepared.first, prepared.last), prepared.prepare_ms)

        engine = self._engine(network, pair.size)
        inputs = self._inputs(network, pair)
        padded, time_ms = engine.run(inputs)
        width, height = pair.size
        outputs = {name: tensor[0, :, :height, :width] for name, tensor in padded.items()}
        if "frame" in outputs:
            planes = outputs["frame"]
        else:
            mean = (inputs["first"] + inputs["last"]) * np.float32(0.5)
            planes = mean[0, :, :height, :width] + outputs["residual"]
        if planes.shape != (3, height, width):
            raise AnvilError(f"Its output has shape {padded['frame'].shape}, unlike its inputs.")
        if not np.isfinite(planes).all():
            raise BadFrameError("The network's output holds NaN or infinity.")
        clipped = None
        if network.watched and network.watched in engine.limits:
            clipped = _share_at_limits(outputs[network.watched], *engine.limits[network.watched])
        return Made(
            to_image(planes),
            prepared.prepare_ms,
            time_ms if self.arithmetic.is_timed else None,
            clipped,
            outputs,
        )

    def _inputs(self, network: Network, pair: Pair) -> Tensors:
        prepared = pair.prepared(self.method.prealignment)
        images = prepared.first, prepared.last
        return {name: to_tensor(network.pad(x)) for name, x in zip(INPUTS, images, strict=True)}

    def _engine(self, network: Network, size: tuple[int, int]) -> Engine:
        calibration = self.calibration(size)
        key = calibration.key if calibration else None
        if key not in self._engines:
            assert self.weights
            program = network_program(network, self.weights)
            samples = self._samples(network, calibration) if calibration else None
            self._engines[key] = self.device.open(program, self.precision, samples)
            self.details |= self._engines[key].details
        return self._engines[key]

    def _samples(self, network: Network, calibration: Calibration) -> Samples:
        def feeds() -> Iterator[Tensors]:
            for pair in calibration.pairs():
                fitting = (centre_crop(x, network.fixed_size) for x in (pair.first, pair.last))
                yield self._inputs(network, Pair(*fitting))

        return Samples(f"{calibration.key}, {self.method.prealignment}", calibration.count, feeds)


def network_program(network: Network, weights: Weights) -> Program:
    def build() -> "torch.nn.Module | onnx.ModelProto":
        # The graph is cached under this hash, so other bytes must never be exported under it.
        if not weights.path.is_file() or file_sha256(weights.path) != weights.sha256:
            raise AnvilError(f"{weights.path}: this weights file has moved or changed.")
        if network.builder is None:
            return read_graph(weights.path)
        from anvil.weights.loading import load_network

        return load_network(network, weights.path).for_inference()

    return Program(f"{network.name} {weights.sha256}", build, INPUTS, network.outputs)


def _share_at_limits(values: Floats, low: float, high: float) -> float:
    # Within a step and a half: clipped upstream, a value is rounded once more on its way out.
    margin = 1.5 * (high - low) / 255
    return np.count_nonzero((values < low + margin) | (values > high - margin)) / values.size
