"""One method at one precision on one device, which makes frames between two inputs."""

from collections import ChainMap, Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, groupby, islice
from threading import Lock
from time import perf_counter
from typing import TYPE_CHECKING, Any

import av
import cv2
import numpy as np

from anvil.devices.base import Device, Engine
from anvil.errors import AnvilError, one_line
from anvil.graphs.program import Program, Samples, Tensors
from anvil.images import Floats, centre_crop, to_image, to_tensor
from anvil.methods import INPUT_CODE, Method
from anvil.methods.adaptive import Tile, cut_out, disagreeing_tiles, put_together, share_of_frame
from anvil.methods.made import BadFrameError, Made
from anvil.methods.onnx_file import read_graph
from anvil.methods.times import by_halving
from anvil.methods.trial import (
    MOVING,
    TRIAL_TIMES,
    check_shape,
    check_times,
    check_trial,
    trial_inputs,
)
from anvil.models.networks import INPUTS, TIME, UNFOLDED, Network
from anvil.motion import MIDPOINT
from anvil.motion.pair import Pair, Prepared, ms_since
from anvil.quantisation.calibration import Calibration, generated_calibration, narrowed
from anvil.quantisation.schemes import parse_scheme
from anvil.system.cache import digest_of
from anvil.system.cancellation import check_cancelled
from anvil.system.code import check_unchanged, fingerprint
from anvil.weights import Weights
from anvil.weights.side_files import whole_sha256

if TYPE_CHECKING:
    import onnx
    import torch

# Vectors, warps and FFmpeg's filters differ a little from one release to the next.
_LIBRARIES = av.__version__, cv2.__version__
_CALIBRATION_TIMES = 1 / 2, 1 / 32, 31 / 32, 1 / 4, 3 / 4
"""For a graph that takes the time. Its flows are longest near the ends."""


@dataclass(frozen=True)
class Staged:
    """A pair that is ready for the network."""

    pair: Pair
    t: float
    seen: Pair
    """The pair at the size that the network sees."""
    inputs: Tensors
    shrink_ms: float
    prepare_ms: float | None
    tiles: list[Tile] | None = None
    """The only parts that need the network. None for the whole frame."""

    @property
    def feeds(self) -> list[Tensors]:
        if self.tiles is None:
            return [self.inputs]
        return [cut_out(self.inputs, tile) for tile in self.tiles]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inputs["first"].shape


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
        self.arithmetic = device.arithmetic(precision)
        self.footage = calibration
        self.runtime = f"{device.runtime()}, code {method.code[:12]}"
        self._blend = method.blend
        check_unchanged()
        self._engines: dict[str | None, Engine] = {}
        self._checked_sizes: set[tuple[int, int]] = set()
        self._opening, self._trying = Lock(), Lock()
        self._is_believed = method.network is None or method.network.builder is not None
        self._knows_time = (
            not (method.network and method.network.takes_time) or method.network.can_take_time
        )

    @property
    def network(self) -> Network:
        if self.method.network is None:
            raise AnvilError(f"{self.method.name} has no network.")
        return self.method.network

    @property
    def details(self) -> dict[str, Any]:
        """The facts that the engines opened so far want recorded with the scores."""
        return dict(ChainMap(*(engine.details for engine in list(self._engines.values()))))

    def key(self, size: tuple[int, int]) -> str:
        """Hash everything that a frame of this size depends on, except its inputs and `t`."""
        calibration = self.calibration(size)
        user = self.method.network and self.method.network.user
        return digest_of(
            self.method.name,
            self.method.code,
            self.weights and self.weights.sha256,
            user and (user.hashes.key, user.pad_multiple, user.pad_fill),
            self.method.makes_any_time,
            self.precision,
            self.device.name,
            self.runtime,
            calibration and calibration.key,
            _LIBRARIES,
        )

    def calibration(self, size: tuple[int, int]) -> Calibration | None:
        if not self.arithmetic.is_calibrated:
            return None
        seen = self.method.reduction.small_size(size) if self.method.reduction else size
        return narrowed(self.footage or generated_calibration(seen), parse_scheme(self.precision))

    def make(self, pair: Pair, t: float = MIDPOINT) -> Made:
        """Make the frame at time `t`, where the first input is at 0 and the last at 1."""
        (made,) = self.make_all([(pair, t)])
        if isinstance(made, BadFrameError):
            raise made
        return made

    def make_all(self, requests: list[tuple[Pair, float]]) -> Iterator[Made | BadFrameError]:
        """Make a frame for each pair and time, in order. Pairs share one size.

        Ask for all times of a pair at once, so that they share work. See Note [Other times].
        """
        for _, t in requests:
            if not 0 <= t <= 1:
                raise AnvilError(f"A frame's time must be from 0 to 1, and {t} is not.")
        if self.method.makes_any_time or all(t == MIDPOINT for _, t in requests):
            return self._directly(requests)
        return iter(
            by_halving(lambda pairs: self._directly([(p, MIDPOINT) for p in pairs]), requests)
        )

    def _directly(self, requests: list[tuple[Pair, float]]) -> Iterator[Made | BadFrameError]:
        """Only as many as the device takes at once are staged, since each is large."""
        shares, waiting = Counter(pair for pair, _ in requests), iter(requests)
        most = self.device.batch_size(requests[0][0].size) if requests else 1
        while part := list(islice(waiting, most)):
            check_cancelled()
            if blend := self._blend:
                for pair, t in part:
                    ready = pair.prepared(self.method.prealignment, t)
                    frame = blend(ready.first, ready.last, t)
                    yield Made(frame, _prepare_ms(ready, shares[pair]), pair=pair)
                continue
            batch = [self.stage(pair, t, shares[pair]) for pair, t in part]
            for staged, (outputs, time_ms) in zip(batch, self.run(batch), strict=True):
                try:
                    yield self.finish(staged, outputs, time_ms)
                except BadFrameError as error:
                    yield error

    def stage(self, pair: Pair, t: float = MIDPOINT, shared_by: int = 1) -> Staged:
        """Shrink, prealign and pad the pair for one of so many frames that are made from it."""
        if t != MIDPOINT and not self.method.makes_any_time:
            raise AnvilError(f"{self.method.name} cannot make t = {t:g} in one step.")
        start = perf_counter()
        seen = self.method.reduction.shrink(pair) if self.method.reduction else pair
        shrink_ms = ms_since(start)
        aligned = seen.prepared(self.method.prealignment, t)
        inputs, tiles = self._inputs(aligned, t), None
        if self.method.is_adaptive:
            tiles = disagreeing_tiles(aligned.first, aligned.last, inputs["first"].shape[2:])
        return Staged(pair, t, seen, inputs, shrink_ms, _prepare_ms(aligned, shared_by), tiles)

    def run(self, batch: list[Staged]) -> Iterator[tuple[Tensors, float]]:
        """Run the network alone, and yield its outputs and milliseconds for each pair in order."""
        if batch and not self._is_believed:
            self._try(batch[0])
        if not self._knows_time and any(staged.t != MIDPOINT for staged in batch):
            self._try_times(batch[0])
        feeds = (feed for staged in batch for feed in staged.feeds)
        results = (
            result
            for _, alike in groupby(feeds, lambda feed: feed["first"].shape)  # a batch has one size
            for result in self.engine(batch[0].pair.size).run_batch(list(alike))
        )
        for staged in batch:
            if staged.tiles is None:
                yield next(results)
                continue
            parts = list(islice(results, len(staged.tiles)))
            residuals = [outputs["residual"] for outputs, _ in parts]
            whole = put_together(residuals, staged.tiles, staged.shape)
            yield {"residual": whole}, sum(time_ms for _, time_ms in parts)

    def _try(self, staged: Staged) -> None:
        """Run a user's network once on a known scene, at a size that it is about to be given."""
        with self._trying:
            if not self._is_believed:
                inputs = staged.inputs | trial_inputs(staged.shape)
                ((outputs, _),) = self.engine(staged.pair.size).run_batch([inputs])
                with self._naming_the_file():
                    check_trial(outputs["frame"], inputs)
                self._is_believed = True

    def _try_times(self, staged: Staged) -> None:
        """At the midpoint, a wrong sense of time changes no score."""
        with self._trying:
            if not self._knows_time:
                scene = trial_inputs(staged.shape, MOVING)
                feeds = [scene | {TIME: np.full_like(staged.inputs[TIME], t)} for t in TRIAL_TIMES]
                made = self.engine(staged.pair.size).run_batch(feeds)
                early, late = (outputs["frame"] for outputs, _ in made)
                with self._naming_the_file():
                    check_times(early, late, *scene.values())
                self._knows_time = True

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except AnvilError as error:
            name = (
                self.weights.path.name
                if self.weights and not self.network.builder
                else self.method.name
            )
            raise AnvilError(f"{name}: {one_line(error)}") from error

    def finish(self, staged: Staged, padded: Tensors, time_ms: float) -> Made:
        """Crop, check and round the network's outputs into a frame."""
        network, reduction = self.network, self.method.reduction
        pair, seen, inputs = staged.pair, staged.seen, staged.inputs
        limits = self.engine(pair.size).limits
        prepare_ms = staged.prepare_ms
        width, height = seen.size
        shape = padded[network.outputs[0]].shape
        if network.builder is None:
            with self._naming_the_file():
                check_shape(shape, staged.shape)
        if len(shape) != 4 or shape[1] != 3 or shape[2] < height or shape[3] < width:
            raise AnvilError(f"Its output has shape {shape}, unlike its inputs.")
        outputs = {name: tensor[0, :, :height, :width] for name, tensor in padded.items()}
        if "frame" not in outputs:
            mean = inputs["first"] * np.float32(1 - staged.t) + inputs["last"] * np.float32(
                staged.t
            )
            outputs["frame"] = mean[0, :, :height, :width] + outputs["residual"]
        if not np.isfinite(outputs["frame"]).all():
            raise BadFrameError("The network's output holds NaN or infinity.")
        clipped = None
        if network.watched and network.watched in limits:
            bits = parse_scheme(self.precision).bits
            clipped = _share_at_limits(outputs[network.watched], *limits[network.watched], bits)
        if reduction:
            start = perf_counter()
            outputs = reduction.enlarge(outputs, seen, pair, network.adds_residual)
            prepare_ms = staged.shrink_ms + ms_since(start)
        timed = time_ms if self.arithmetic.is_timed else None
        skipped = 0 if staged.tiles is None else 1 - share_of_frame(staged.tiles, staged.shape[2:])
        return Made(to_image(outputs["frame"]), prepare_ms, timed, clipped, outputs, pair, skipped)

    def program(self) -> Program:
        if self.weights is None:
            raise AnvilError(f"{self.network.name} was given no weights.")
        return network_program(self.network, self.weights, self.method.form)

    def inputs(self, pair: Pair, t: float = MIDPOINT) -> Tensors:
        return self._inputs(pair.prepared(self.method.prealignment, t), t)

    def _inputs(self, aligned: Prepared, t: float) -> Tensors:
        images = map(self.network.pad, (aligned.first, aligned.last))
        inputs = dict(zip(INPUTS, map(to_tensor, images), strict=True))
        if self.network.takes_time:
            inputs[TIME] = np.full_like(inputs["first"][:, :1], t)
        return inputs

    def samples(self, size: tuple[int, int]) -> Samples | None:
        calibration, method = self.calibration(size), self.method
        if calibration is None or method.network is None:
            return None
        largest = method.network.fixed_size
        # Generated scenes are already at the scale that the network sees; footage is not.
        reduction = method.reduction if self.footage else None
        varies = method.network.takes_time and method.makes_any_time
        times = _CALIBRATION_TIMES if varies else [MIDPOINT]

        def feeds() -> Iterator[Tensors]:
            for whole, t in zip(calibration.pairs(), cycle(times), strict=False):
                check_cancelled()
                pair = reduction.shrink(whole) if reduction else whole
                first, last = centre_crop(pair.first, largest), centre_crop(pair.last, largest)
                yield self.inputs(Pair(first, last), t)

        code = fingerprint(*INPUT_CODE, "anvil.video.scenes")
        preparation = method.prealignment, reduction and reduction.size, times, code, _LIBRARIES
        key = digest_of(calibration.key, preparation)
        return Samples(key, calibration.count, feeds)

    def engine(self, size: tuple[int, int]) -> Engine:
        samples = self.samples(size)
        key = samples.key if samples else None
        with self._opening:
            if not self._is_in_torch and self.device.takes_onnx:
                self.check_export(size)
            if key not in self._engines:
                engine = self._open(samples)
                check_unchanged()
                self._engines[key] = engine
        return self._engines[key]

    def check_export(self, size: tuple[int, int]) -> None:
        """Raise `AnvilError` if a user's code has no true graph for frames of this size."""
        if self.weights and size not in self._checked_sizes:
            check_export(self.network, self.weights, size)
            self._checked_sizes.add(size)

    @property
    def _is_in_torch(self) -> bool:
        """Whether it is a user's code that runs as it is written, and not as a graph."""
        return bool(self.network.user and self.device.torch_name and self.arithmetic.is_native)

    def _open(self, samples: Samples | None) -> Engine:
        if self._is_in_torch and (user := self.network.user) and self.weights:
            from anvil.methods.user.engine import UserEngine

            return UserEngine(user, self.weights.path, self.device.torch_name, self.precision)
        return self.device.open(self.program(), self.precision, samples)


def check_export(network: Network, weights: Weights, size: tuple[int, int]) -> None:
    """Only a user's code is in doubt. `size` is that of the frames, before padding."""
    if network.user:
        from anvil.methods.user.graph import check_graph

        height, width = network.pad(np.zeros(size[::-1], np.uint8)).shape
        check_graph(network.user, weights.path, network_program(network, weights), (width, height))


def network_program(network: Network, weights: Weights, form: str | None = None) -> Program:
    if network.user:
        from anvil.methods.user.graph import user_program

        return user_program(network, network.user, weights.path)

    def build() -> "torch.nn.Module | onnx.ModelProto":
        # The graph is cached under this hash, so other bytes must never be exported under it.
        if not weights.path.is_file() or whole_sha256(weights.path) != weights.sha256:
            raise AnvilError(f"{weights.path}: this weights file has moved or changed.")
        if network.builder is None:
            return read_graph(weights.path)
        from anvil.weights.loading import load_network

        return load_network(network, weights.path).for_inference(form)

    is_foreign = network.builder is None
    code = fingerprint(read_graph.__module__, "anvil.methods.onnx_forms", *network.modules)
    key = digest_of(network.builder, network.inputs, network.outputs, code, weights.sha256, form)
    facts = form == UNFOLDED, network.bytes_per_pixel, is_foreign
    return Program(key, build, network.inputs, network.outputs, *facts)


def _prepare_ms(prepared: Prepared, shared_by: int) -> float | None:
    """One frame's time for prealignment, when so many frames share the finding of the motion."""
    return prepared.prepare_ms and prepared.prepare_ms - prepared.fit_ms * (1 - 1 / shared_by)


def _share_at_limits(values: Floats, low: float, high: float, bits: int) -> float:
    # Within a step and a half: clipped upstream, a value is rounded once more on its way out.
    margin = 1.5 * (high - low) / (2**bits - 1)
    return np.count_nonzero((values < low + margin) | (values > high - margin)) / values.size
