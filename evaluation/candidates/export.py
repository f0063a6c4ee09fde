"""A candidate as the file that its device runs, with all that a player must know to feed it."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from anvil.devices import CPU, describe_device
from anvil.devices.npu import Npu
from anvil.errors import AnvilError
from anvil.images import check_size
from anvil.messages import option
from anvil.methods import Method
from anvil.methods.interpolator import Interpolator
from anvil.models.networks import channels_of
from anvil.quantisation.building import graph_bytes
from evaluation.candidates.opening import interpolator_of_run
from evaluation.candidates.weights import network_of
from evaluation.outputs.kinds import NOTES_SUFFIX
from evaluation.records.candidate import Candidate
from evaluation.records.request import Size
from evaluation.workspace import Workspace


@dataclass(frozen=True)
class Deployment:
    data: bytes
    suffix: str
    notes: dict[str, Any]

    def notes_bytes(self) -> bytes:
        notes = self.notes | {"sha256": hashlib.sha256(self.data).hexdigest()}
        return (json.dumps(notes, indent=2) + "\n").encode()

    def zipped(self, stem: str) -> bytes:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(stem + self.suffix, self.data)
            archive.writestr(stem + self.suffix + NOTES_SUFFIX, self.notes_bytes())
        return file.getvalue()


def deploy(
    workspace: Workspace,
    candidate: Candidate,
    device_name: str | None = None,
    soc: str | None = None,
    size: Size | None = None,
    report: Callable[[str], object] = lambda _activity: None,
) -> Deployment:
    """By default for its own device and its run's first sequence. No phone is needed."""
    if not candidate.weights:
        raise AnvilError(f"{candidate.method} has no network to export.")
    if size:
        check_size(*size, "The size")
    run = workspace.run(candidate.run)
    size = size or next(iter(workspace.sequences(run.id).values())).size(run.request.crop)
    own_soc = None if device_name else candidate.soc
    device = describe_device(device_name or candidate.device, soc or own_soc)
    local = interpolator_of_run(replace(candidate, device=CPU.name), run)
    report("Preparing the network")
    if device.takes_onnx or device.is_local:
        local.check_export(size)
    notes = _about(local, candidate, size)
    if isinstance(device, Npu):
        return _compiled(device, local, size, notes, report)
    if soc:
        raise AnvilError(
            f"An ONNX file is for no particular SoC: add {option('device', 'htp-sim')}."
        )
    program = local.program()
    edges = {
        "inputs": [
            {"name": name, "dtype": "float32", "shape": [1, channels_of(name), "height", "width"]}
            for name in program.inputs
        ],
        "outputs": [{"name": name, "dtype": "float32"} for name in program.outputs],
    }
    data = graph_bytes(program, candidate.precision, local.samples(size))
    described = {"format": device.file_format, "layout": "NCHW"}
    return Deployment(data, device.suffix, described | edges | notes)


def network_size(method: Method, size: Size) -> Size:
    """What the network is given for frames of this size, after any shrinking and padding."""
    blank = np.zeros(
        (method.reduction.small_size(size) if method.reduction else size)[::-1], np.uint8
    )
    height, width = network_of(method).pad(blank).shape
    return width, height


def _compiled(
    device: Npu,
    local: Interpolator,
    size: Size,
    notes: dict[str, Any],
    report: Callable[[str], object],
) -> Deployment:
    method, precision = local.method, local.precision
    refusals = device.precision_refusal(precision), device.network_refusal(network_of(method))
    if reason := device.compiler_refusal() or next(filter(None, refusals), None):
        raise AnvilError(f"{method.name} {precision} cannot be made for {device.name}: {reason}.")
    padded = network_size(method, size)
    samples = local.samples(size)
    work = "Calibrating and compiling" if samples else "Compiling"
    report(f"{work} with {device.toolchain()}. Large frames take minutes")
    file = device.deployable(local.program(), precision, samples, padded)
    described = {
        "format": device.file_format,
        "made by": device.toolchain(),
        "layout": "NHWC",
        "inputs": list(map(asdict, file.inputs)),
        "outputs": list(map(asdict, file.outputs)),
        "integers": "value = (integer - zero_point) * scale",
        "frame size": list(size),
    }
    return Deployment(file.data, device.suffix, described | notes | file.details)


def _about(local: Interpolator, candidate: Candidate, size: Size) -> dict[str, Any]:
    method, calibration = local.method, local.calibration(size)
    network = network_of(method)
    is_whole = "frame" in network.outputs
    is_narrow = calibration and network.takes_time and not method.makes_any_time
    times = {"t": "0.5 only, for which it was calibrated"} if is_narrow else {}
    return {
        "method": candidate.method,
        "precision": candidate.precision,
        "weights": candidate.weights,
        "weights sha256": candidate.weights_sha256,
        "calibration": calibration and calibration.description,
        **times,
        "pixels": "RGB, from 0 to 1",
        "prealignment": method.prealignment,
        "padding": network.padding_rule,
        "frame": "frame" if is_whole else "(first + last) / 2 + residual",
    }
