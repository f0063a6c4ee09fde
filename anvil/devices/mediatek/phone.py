"""A MediaTek phone, through LiteRT's benchmark_model and NNAPI."""

import os
import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import ClassVar

from anvil.devices.android.phone import Phone
from anvil.devices.android.phone_folder import COMPILATIONS
from anvil.devices.base import Arithmetic
from anvil.devices.deployable import Deployable
from anvil.devices.isolation import last_lines
from anvil.devices.mediatek.apu import Apu
from anvil.devices.npu import Raw
from anvil.errors import AnvilError
from anvil.quantisation.schemes import parse_scheme
from anvil.system.cache import digest_of, file_sha256

_VARIABLE = "ANVIL_EVAL_BENCHMARK_MODEL"
_WARM_UP_RUNS = 5
_NOT_DELEGATED = (
    "Disallowed CPU fallback|Failed to apply NNAPI|will be partially executed|will not be executed"
)
_ON_A_PHONE = (
    "On an APU the time is benchmark_model's for one inference, wholly delegated through NNAPI, "
    "with NHWC inputs and outputs: 8-bit for INT8, float32 for FP16."
)


class ApuPhone(Phone, Apu):
    kind, maker, soc_prefix = "apu", "MediaTek", "MT"
    timing = f"benchmark_model's inference time, each after its own {_WARM_UP_RUNS} warm-up runs"
    precisions: ClassVar = {
        "fp16": Arithmetic("APU FP16", _ON_A_PHONE),
        "int8": Arithmetic("APU W8A8", _ON_A_PHONE, is_calibrated=True),
    }
    _accelerator = ""

    @property
    def _runner(self) -> Path:
        return Path(os.environ.get(_VARIABLE, "")).expanduser().absolute()

    def precision_refusal(self, precision: str) -> str | None:
        if parse_scheme(precision).is_wide:
            return (
                "the APU is reached through NNAPI, which has no convolution on 16-bit integers. "
                "apu-sim scores and exports the W8A16 file"
            )
        return super().precision_refusal(precision)

    def missing_tools(self) -> str | None:
        if self._runner.is_file():
            return None
        lack = f"{self._runner} is no file" if os.environ.get(_VARIABLE) else "there is no runner"
        return f"{lack}. Get LiteRT's benchmark_model for Android arm64, and name it in {_VARIABLE}"

    def runtime(self) -> str:
        return f"{super().runtime()}, benchmark_model {file_sha256(self._runner)[:8]}"

    def execute(self, file: Deployable, batch: list[Raw]) -> Iterator[tuple[Raw, float]]:
        ends = [0, *accumulate(edge.byte_count for edge in file.outputs)]
        times, fault = [], None
        with self.folder.batch(_input_files(file, batch), len(batch) * ends[-1]) as folder:
            try:
                for number in range(len(batch)):
                    times.append(self._benchmark(file, folder, number))
            except AnvilError as error:
                fault = error
            if times:
                with self.folder.pulled(folder) as out:
                    for number, time_ms in enumerate(times):
                        joined = self.folder.read_output(out / f"{number}.raw", ends[-1])
                        yield [joined[start:end] for start, end in pairwise(ends)], time_ms
        if fault:
            raise fault

    def measure(self, file: Deployable, inputs: Raw, count: int) -> list[float]:
        """Start the runner once for each time, because it reports only the mean of its runs."""
        room = sum(edge.byte_count for edge in file.outputs)
        with self.folder.batch(_input_files(file, [inputs]), room) as folder:
            return [self._benchmark(file, folder, 0) for _ in range(count)]

    def _benchmark(self, file: Deployable, folder: str, number: int) -> float:
        phone, runner = self.folder, self._runner
        model = phone.install_model(file.data, self.suffix)
        program = f"{phone.install_tools(self.kind, [runner])}/{runner.name}"
        start = program, f"--graph={model}", "--use_nnapi=true", "--use_xnnpack=false"
        if not self._accelerator:
            self._accelerator = self._apu_among(phone.run(folder, *start, "--dry_run=true")[1])
        inputs = file.inputs
        flags = {
            "nnapi_accelerator_name": self._accelerator,
            "nnapi_allow_fp16": "false" if inputs[0].scale else "true",
            "require_full_delegation": "true",
            # NNAPI reuses a compilation by its token alone. The model's name is its hash.
            "delegate_serialize_dir": COMPILATIONS,
            "delegate_serialize_token": digest_of(model, self._accelerator),
            "input_layer": ",".join(edge.tensor for edge in inputs),
            "input_layer_shape": ":".join(",".join(map(str, edge.shape)) for edge in inputs),
            "input_layer_value_files": ",".join(
                f"{edge.tensor.replace(':', '::')}:{number}-{edge.name}.raw" for edge in inputs
            ),
            "output_filepath": f"out/{number}.raw",
            "warmup_runs": _WARM_UP_RUNS,
            "num_runs": 1,
            # Without these two, the counts above are only minimums.
            "warmup_min_secs": 0,
            "min_secs": 0,
        }
        status, log = phone.run(folder, *start, *(f"--{k}={v}" for k, v in flags.items()))
        timed = re.search(r"Inference \(avg\): ([\d.]+(?:e[+-]?\d+)?)", log)
        # The CPU's delegate prints the same verdict, so it has to name NNAPI.
        is_whole = re.search(r"NNAPI.*will be completely executed", log)
        if re.search(_NOT_DELEGATED, log) or (timed and not is_whole):
            raise AnvilError(
                f"The APU of the phone {self.serial} did not take the whole graph, and a partial "
                f"delegation is no APU result. {last_lines(log)}"
            )
        if status or not timed:
            raise self._failure(log)
        return float(timed[1]) / 1000

    def _apu_among(self, log: str) -> str:
        """Pick the MDLA from NNAPI's list. The `neuron` driver might hand work to the GPU."""
        if "STARTING" not in log:
            raise self._failure(log)
        listed = re.search(r"NNAPI accelerators available: \[(.*)\]", log)
        names = [name.strip() for name in listed[1].split(",")] if listed else []
        if apus := [name for name in names if "mdla" in name]:
            return apus[0]
        raise AnvilError(
            f"NNAPI on the phone {self.serial} lists no APU (mtk-mdla), only: "
            f"{', '.join(names) or 'nothing'}. Phones since Android 15 may lack its driver."
        )

    def _failure(self, log: str) -> AnvilError:
        cause = "A library is missing. " if "CANNOT LINK EXECUTABLE" in log else ""
        details = f"{cause}{last_lines(log)}"
        return AnvilError(f"benchmark_model failed on the phone {self.serial}. {details}")


def _input_files(file: Deployable, batch: list[Raw]) -> dict[str, bytes]:
    return {
        f"{number}-{edge.name}.raw": data
        for number, inputs in enumerate(batch)
        for edge, data in zip(file.inputs, inputs, strict=True)
    }
