"""A Snapdragon phone, through the SDK's qnn-net-run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from anvil.devices.android.adb import command
from anvil.devices.android.phone import Phone
from anvil.devices.base import Arithmetic
from anvil.devices.deployable import Deployable
from anvil.devices.isolation import last_lines
from anvil.devices.npu import Raw
from anvil.devices.qualcomm.htp import Htp
from anvil.devices.qualcomm.sdk import (
    RUNNER,
    VIEWER,
    phone_files,
    sdk_refusal,
    sdk_root,
    sdk_version,
)
from anvil.devices.qualcomm.socs import SOCS
from anvil.errors import AnvilError

_CAUSES = {
    "Using newer context binary on old SDK": "The SDK is older than the compiler: get a newer one.",
    "Failed to load skel|Transport layer setup failed|Device Creation failure": (
        "A library for the HTP (the Skel) is missing, or the phone refuses it."
    ),
    r"CANNOT LINK EXECUTABLE|dlopen failed|Unable to load backend": (
        "A library is missing: check that the SDK is whole."
    ),
    "Could not create context from binary|Create From Binary failure": (
        "The phone refused the compiled graph."
    ),
    "Graph Execution failure": "The HTP failed while running the graph.",
}
_ON_A_PHONE = (
    "On an HTP the time is qnn-net-run's for one inference, in burst mode, with NHWC inputs and "
    "outputs: 8-bit for INT8, 16-bit for W8A16, float32 for FP16. Sampling coordinates are FP16 "
    "there."
)


class HtpPhone(Phone, Htp):
    kind, maker, soc_prefix = "htp", "Snapdragon", "SM"
    timing = "NetRun time in the phone's own profile, in burst mode, after one warm-up run"
    precisions: ClassVar = {
        "fp16": Arithmetic("HTP FP16", _ON_A_PHONE),
        "int8": Arithmetic("HTP W8A8", _ON_A_PHONE, is_calibrated=True),
        "w8a16": Arithmetic("HTP W8A16", _ON_A_PHONE, is_calibrated=True),
    }

    def missing_tools(self) -> str | None:
        return sdk_refusal(SOCS[self.soc].architecture if self.soc else None)

    def runtime(self) -> str:
        return f"{super().runtime()}, SDK {sdk_version(self._sdk)}"

    @property
    def _sdk(self) -> Path:
        root = sdk_root()
        assert root
        return root

    def execute(self, file: Deployable, batch: list[Raw]) -> Iterator[tuple[Raw, float]]:
        with self._net_run(file, batch, len(batch)) as (out, times):
            results = [out / f"Result_{number + 1}" for number in range(len(batch))]
            for result, time_ms in zip(results, times, strict=True):
                outputs = [
                    self.folder.read_output(_output_file(result, edge.tensor), edge.byte_count)
                    for edge in file.outputs
                ]
                yield outputs, time_ms

    def measure(self, file: Deployable, inputs: Raw, count: int) -> list[float]:
        options = "--num_inferences", count + 1, "--keep_num_outputs", 1
        with self._net_run(file, [inputs], count, options) as (_, times):
            return times

    @contextmanager
    def _net_run(
        self, file: Deployable, batch: list[Raw], count: int, options: tuple[object, ...] = ()
    ) -> Iterator[tuple[Path, list[float]]]:
        """The local copy of the results, and the times. The first inference only warms up."""
        files: dict[str, bytes] = {}
        lines = []
        for number, inputs in enumerate(batch):
            names = {edge.tensor: f"{number}-{edge.name}.raw" for edge in file.inputs}
            files |= dict(zip(names.values(), inputs, strict=True))
            lines.append(" ".join(f"{tensor}:={name}" for tensor, name in names.items()) + "\n")
        files["list.txt"] = "".join([lines[0], *lines]).encode()
        room = (len(batch) + 1) * sum(edge.byte_count for edge in file.outputs)

        phone = self.folder
        with phone.batch(files, room) as folder:
            tools = phone.install_tools(
                self.kind, phone_files(self._sdk, SOCS[self.soc].architecture)
            )
            environment = "env", f"LD_LIBRARY_PATH={tools}", f"ADSP_LIBRARY_PATH={tools}"
            status, log = phone.run(
                folder,
                *(*environment, f"{tools}/{RUNNER}", "--backend", f"{tools}/libQnnHtp.so"),
                *("--retrieve_context", phone.install_model(file.data, self.suffix)),
                *("--input_list", "list.txt", "--output_dir", "out"),
                *("--use_native_input_files", "--use_native_output_files"),
                *("--perf_profile", "burst", "--profiling_level", "basic", *options),
                extra_s=count if options else 0,
            )
            if status or "Finished Executing Graphs" not in log:
                causes = [cause for sign, cause in _CAUSES.items() if re.search(sign, log)]
                words = f"{RUNNER} failed on the phone {self.serial}.", *causes[:1], last_lines(log)
                raise AnvilError(" ".join(words))
            viewer = f"{tools}/{VIEWER}", "--input_log", "out/qnn-profiling-data_0.log"
            viewing = command(*environment, *viewer, "--output", "out/profile.csv")
            phone.shell(f"{command('cd', folder)} && {viewing}")
            with phone.pulled(folder) as out:
                yield out, self._times(out / "profile.csv", count)

    def _times(self, profile: Path, count: int) -> list[float]:
        text = profile.read_text(errors="replace") if profile.exists() else ""
        found = re.findall(r"(?m)^\w+, ?EXECUTE, ?(\d+), ?US, ?NETRUN, ?ROOT,", text)
        if len(found) != count + 1:
            raise AnvilError(
                f"The profile from the phone {self.serial} times {len(found)} inferences of "
                f"{count + 1}, so it is truncated or of a form that is not known here."
            )
        return [int(microseconds) / 1000 for microseconds in found[1:]]


def _output_file(result: Path, tensor: str) -> Path:
    """The runner marks the name only where the native type is not float32."""
    marked = result / f"{tensor}_native.raw"
    return marked if marked.exists() else result / f"{tensor}.raw"
