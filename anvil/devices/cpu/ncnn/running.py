"""Running a translated graph in ncnn, segment by segment. See Note [Tiled segments]."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Lock

import numpy as np

from anvil.devices.cpu.ncnn.lowering import Lowered
from anvil.devices.cpu.ncnn.netfile import Sides, UnsupportedError
from anvil.devices.cpu.ncnn.segments import Cut, Segment, Tile, Window, in_segments
from anvil.graphs.program import Tensors
from anvil.images import Floats
from anvil.system.drafts import scratch_folder

# OpenMP reads this as it loads. Threads that spin make ncnn many times slower on busy cores.
_is_ours = "OMP_WAIT_POLICY" not in os.environ
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
import ncnn  # noqa: E402

if _is_ours:  # torch has an OpenMP of its own
    del os.environ["OMP_WAIT_POLICY"]
NCNN_VERSION: str = ncnn.__version__
_NO_MEMORY = -100
_AS_STORED = 1
"""Asks `extract` not to unpack the channels."""
Mats = dict[str, ncnn.Mat]


class Translation:
    """Several threads may run it at once."""

    def __init__(self, lowered: Lowered, threads: int) -> None:
        self._inputs, self._outputs = lowered.inputs, lowered.outputs
        segments = in_segments(lowered.file, list(lowered.outputs.values()))
        with scratch_folder() as folder:  # given bytes, ncnn would not keep them alive
            self._nets = [_Net(one, Path(folder, "weights.bin"), threads) for one in segments]
        last_readers = {tensor: net for net in self._nets for tensor in net.reads}
        for tensor in last_readers.keys() - self._outputs.values():
            last_readers[tensor].uses_up.append(tensor)

    def run(self, inputs: Tensors) -> Tensors:
        # A layer that works in place crashes on memory that ncnn does not own.
        held = {
            blob: _allocated(ncnn.Mat(np.ascontiguousarray(inputs[name][0])).clone())
            for name, blob in self._inputs.items()
        }
        for net in self._nets:
            net.run(held)
        return {name: _unpacked(held[blob])[None] for name, blob in self._outputs.items()}


@dataclass(frozen=True)
class _Tile:
    """Its cuts by blob. They are worked out once, since workers wait for each other's Python."""

    inputs: dict[str, Cut]
    padded: dict[str, Cut]
    outputs: dict[str, Cut]
    """Of the tile's core, which begins after the result's halo."""

    @classmethod
    def of(cls, segment: Segment, outputs: dict[str, Window], tile: Tile) -> "_Tile":
        padded = {blob: window.cut(tile) for blob, window in segment.padded.items()}
        return cls(
            {blob: window.cut(tile) for blob, window in segment.inputs.items()},
            {blob: cut for blob, cut in padded.items() if cut.crosses_edge},
            {blob: replace(window, halo=(0, 0)).cut(tile) for blob, window in outputs.items()},
        )


class _Net:
    def __init__(self, segment: Segment, path: Path, threads: int) -> None:
        self._wholes, self._inputs, self._threads = segment.wholes, segment.inputs, threads
        self.reads = [*segment.wholes.values(), *(w.tensor for w in segment.inputs.values())]
        self.uses_up: list[str] = []
        """The tensors that no later segment reads."""
        text, weights, blobs = segment.file.finish(list(segment.outputs))
        self._outputs = dict(zip(blobs, segment.outputs.values(), strict=True))
        self._tiles = [_Tile.of(segment, self._outputs, tile) for tile in segment.tiles]
        self._net = ncnn.Net()
        options = self._net.opt
        options.num_threads = 1 if self._tiles else threads
        options.use_winograd63_convolution = False  # on tiles, the 4x4 form is the faster
        # On some CPUs ncnn computes in half precision unless it is told not to.
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        options.use_bf16_packed = options.use_bf16_storage = False
        # A net that is loaded with no allocator makes pools of its own. See Note [One heap].
        options.blob_allocator = options.workspace_allocator = self._pool = ncnn.PoolAllocator()
        path.write_bytes(weights)
        if self._net.load_param_mem(text) or self._net.load_model(str(path)):
            raise UnsupportedError("ncnn could not load the translation")
        options.blob_allocator = options.workspace_allocator = None

    def __del__(self) -> None:
        if hasattr(self, "_pool"):  # it holds the depthwise kernels, so the net has to go first
            self._net.clear()

    def run(self, held: Mats) -> None:
        if not self._tiles:
            with self._extractor(held) as extractor:
                self._release(held)  # first, so that layers can work in place
                held |= {w.tensor: _extract(extractor, blob) for blob, w in self._outputs.items()}
            return
        views = {blob: _pixels(held[window.tensor]) for blob, window in self._inputs.items()}
        work = partial(self._run_tile, held, views, Lock())
        with ThreadPoolExecutor(self._threads) as pool:
            list((pool.map if self._threads > 1 else map)(work, self._tiles))
        self._release(held)

    def _extractor(self, held: Mats) -> ncnn.Extractor:
        extractor = self._net.create_extractor()
        for blob, tensor in self._wholes.items():
            extractor.input(blob, held[tensor])
        return extractor

    def _release(self, held: Mats) -> None:
        for tensor in self.uses_up:
            del held[tensor]

    def _run_tile(self, held: Mats, views: Tensors, allocating: Lock, tile: _Tile) -> None:
        with self._extractor(held) as extractor:
            for blob, cut in tile.inputs.items():
                part = _like(views[blob], cut.sides)
                pixels = _pixels(part)
                pixels[cut.in_part] = views[blob][cut.in_whole]
                _clear_outside(pixels, cut)
                extractor.input(blob, part)
                del part, pixels  # or no layer could work in place
            for blob, cut in tile.padded.items():
                part = _extract(extractor, blob)
                _clear_outside(_pixels(part), cut)
                extractor.input(blob, part)
                del part
            for blob, cut in tile.outputs.items():
                pixels, window = _pixels(_extract(extractor, blob)), self._outputs[blob]
                with allocating:
                    if blob not in views:  # only now is it known how ncnn packs its channels
                        held[window.tensor] = _like(pixels, window.sides)
                        views[blob] = _pixels(held[window.tensor])
                core = pixels[:, window.halo[0] :, window.halo[0] :]
                views[blob][cut.in_whole] = core[cut.in_part]


def _clear_outside(pixels: Floats, cut: Cut) -> None:
    if cut.crosses_edge:
        rows, columns = cut.in_part[1:3]
        pixels[:, : rows.start] = pixels[:, rows.stop :] = 0
        pixels[:, :, : columns.start] = pixels[:, :, columns.stop :] = 0


def _extract(extractor: ncnn.Extractor, blob: str) -> ncnn.Mat:
    result = ncnn.Mat()
    if failure := extractor.extract(blob, result, _AS_STORED):
        raise MemoryError if failure == _NO_MEMORY else UnsupportedError("ncnn failed")
    return result


def _like(pixels: Floats, sides: Sides) -> ncnn.Mat:
    packs, pack = pixels.shape[::3]
    return _allocated(ncnn.Mat(sides[1], sides[0], packs, elemsize=4 * pack, elempack=pack))


def _allocated(mat: ncnn.Mat) -> ncnn.Mat:
    if mat.empty():
        raise MemoryError
    return mat


def _pixels(mat: ncnn.Mat) -> Floats:
    """Return its own memory, as packs x height x width x the channels of a pack."""
    plain, pack = ncnn.Mat(mat), mat.elempack  # only an unpacked header can be seen as an array
    plain.w, plain.cstep, plain.elempack = mat.w * pack, mat.cstep * pack, 1
    plain.elemsize = mat.elemsize // pack
    return np.asarray(plain).reshape(mat.c, mat.h, mat.w, pack, copy=False)


def _unpacked(mat: ncnn.Mat) -> Floats:
    return np.moveaxis(_pixels(mat), 3, 1).reshape(-1, mat.h, mat.w)
