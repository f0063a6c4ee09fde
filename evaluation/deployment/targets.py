"""The phones that a file can be made for. None has to be connected."""

from anvil.devices import describe_device, devices_of
from anvil.devices.android.phone import Phone
from anvil.devices.base import Device
from anvil.errors import AnvilError, unknown_name
from anvil.messages import option
from evaluation.candidates.weights import method_of, network_of
from evaluation.records.candidate import Candidate


def phones() -> dict[str, Phone]:
    return {phone.kind: phone for phone in devices_of("phone")}


def simulator_of(phone: Phone) -> Device:
    simulators: list[Device] = devices_of("simulator")
    return next(device for device in simulators if device.file_format == phone.file_format)


def find_target(kind: str, soc: str | None = None) -> Phone:
    """A phone of that kind, or that simulator's. By default it has the simulator's SoC, if any."""
    simulated = {simulator_of(phone).name: phone for phone in phones().values()}
    if (phone := (phones() | simulated).get(kind.strip().lower())) is None:
        raise unknown_name("kind of phone", kind, phones())
    simulator = describe_device(simulator_of(phone).name, soc)
    if soc and not simulator.socs:
        raise AnvilError(f"One file serves every {phone.maker} SoC, so leave out {option('soc')}.")
    return type(phone)(soc=simulator.soc)


def target_title(target: Phone) -> str:
    return f"{target.maker} {target.soc or 'phone'}"


def why_no_file(target: Phone) -> list[str]:
    reason = target.compiler_refusal()
    return [f"No {target.file_format} can be made here yet: {reason}."] if reason else []


def refusal(target: Phone, candidate: Candidate, precision: str) -> str | None:
    """Why that phone cannot run the candidate's network in this precision."""
    if reason := target.precision_refusal(precision):
        return reason
    if candidate.origin.graph:  # the file is not read for this, since it may have gone
        return None if target.takes_onnx else f"a {target.file_format} cannot be made from ONNX"
    if candidate.is_unpacked:  # its method need not exist here
        return None
    return target.network_refusal(network_of(method_of(candidate)))


def closeness(candidate: Candidate, target: Phone) -> int | None:
    """How much its scores say about that phone, from 0. None if they are of another make's NPU."""
    device = describe_device(candidate.device)
    if device.is_local:
        return 0
    if device.file_format != target.file_format:
        return None
    return 1 + 2 * (target.soc in ("", candidate.soc)) + (not candidate.qualifier)
