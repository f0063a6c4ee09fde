"""What NPUs and their simulators share: a file is compiled for each frame size, and fed bytes."""

from abc import abstractmethod
from collections.abc import Iterator
from importlib.util import find_spec
from threading import Lock
from typing import ClassVar

from anvil.devices.base import Device, Engine
from anvil.devices.deployable import Deployable
from anvil.errors import AnvilError
from anvil.graphs.program import Program, Samples, Tensors, shape_of
from anvil.quantisation.building import graph_key
from anvil.quantisation.schemes import family, parse_scheme
from anvil.system.cache import cached, digest_of
from anvil.system.code import checked, fingerprint
from anvil.system.distribution import install_command

Size = tuple[int, int]
Raw = list[bytes]
"""One inference's inputs or outputs, in the file's order."""


class Npu(Device):
    is_local = False
    extra: ClassVar[str]
    """The extra that brings the vendor's libraries, `modules`, to `platforms`."""
    modules: ClassVar[tuple[str, ...]]
    platforms: ClassVar[str]

    def refusal(self) -> str | None:
        return self.compiler_refusal()

    def compiler_refusal(self) -> str | None:
        """Say why no file can be compiled for it on this machine, or return None."""
        if all(map(find_spec, self.modules)):
            return None
        command = install_command(self.extra)
        return f"the {self.extra} extra is not installed. On {self.platforms}, `{command}` adds it"

    def precision_refusal(self, precision: str) -> str | None:
        scheme = parse_scheme(precision)
        if family(precision) == "fp32":
            return "an NPU has no FP32 arithmetic"
        if scheme.is_partial and not scheme.keep:
            return "that scheme leaves layers in FP32, and an NPU has no FP32 arithmetic"
        return None

    def runtime(self) -> str:
        return f"{self.hardware()}, {self.toolchain()}"

    def open(self, program: Program, precision: str, samples: Samples | None = None) -> Engine:
        if reason := self.precision_refusal(precision):
            raise AnvilError(f"{self.name} cannot run {precision}: {reason}.")
        return self.engine(program, precision, samples)

    def engine(self, program: Program, precision: str, samples: Samples | None) -> "NpuEngine":
        return NpuEngine(self, program, precision, samples)

    def deployable(
        self, program: Program, precision: str, samples: Samples | None, size: Size
    ) -> Deployable:
        """Compile for inputs of this size, padding included, once. This needs no phone."""
        key = self.file_key(graph_key(program, precision, samples), size)
        make = checked(lambda: self.compile(program, precision, samples, size).to_bytes())
        return Deployable.from_bytes(cached("compiled", key, make))

    def file_key(self, *depends_on: object) -> str:
        return digest_of(fingerprint("anvil.devices"), self.toolchain(), *depends_on)

    @abstractmethod
    def hardware(self) -> str: ...

    @abstractmethod
    def toolchain(self) -> str:
        """Name the compiler and its target, on which a compiled file depends."""

    @abstractmethod
    def compile(
        self, program: Program, precision: str, samples: Samples | None, size: Size
    ) -> Deployable: ...

    @abstractmethod
    def execute(self, file: Deployable, batch: list[Raw]) -> Iterator[tuple[Raw, float]]:
        """Run the file on each input, and yield results as `Engine.run_batch` does."""


class NpuEngine(Engine):
    def __init__(
        self, device: Npu, program: Program, precision: str, samples: Samples | None
    ) -> None:
        super().__init__()
        self._device, self._job = device, (program, precision, samples)
        self._files: dict[Size, Deployable] = {}
        self._compiling = Lock()
        # Files are compiled as their sizes turn up, so these lists are filled later, in place.
        self.details = {"inputs and outputs": [], "quantised operators": []}
        if samples is None:
            del self.details["quantised operators"]

    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        (result,) = self.run_batch([inputs])
        return result

    def run_batch(self, batch: list[Tensors]) -> Iterator[tuple[Tensors, float]]:
        file = self._file_for(batch[0])
        for raw, time_ms in self._device.execute(file, [encoded(file, x) for x in batch]):
            edges = zip(file.outputs, raw, strict=True)
            yield {edge.name: edge.decode(data) for edge, data in edges}, time_ms

    def _file_for(self, inputs: Tensors) -> Deployable:
        height, width = shape_of(inputs)[2:]
        with self._compiling:
            if (width, height) not in self._files:
                file = self._device.deployable(*self._job, (width, height))
                self._files[width, height] = file
                self.limits = {edge.name: edge.limits for edge in file.outputs if edge.scale}
                edges = [f"{e.name} {e.dtype} NHWC" for e in (*file.inputs, *file.outputs)]
                for name, lines in (file.details | {"inputs and outputs": edges}).items():
                    self.details[name][:] = lines
        return self._files[width, height]


def encoded(file: Deployable, inputs: Tensors) -> Raw:
    return [edge.encode(inputs[edge.name]) for edge in file.inputs]
