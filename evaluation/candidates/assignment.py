"""Which network runs in which precision on which device, and why the others cannot."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from anvil.devices import CPU, device_name, devices_of, find_device, passed_over, placement
from anvil.devices.base import Device
from anvil.errors import AnvilError
from anvil.messages import Notice, option
from anvil.methods import DEFAULT_METHODS
from anvil.models.networks import Network
from anvil.quantisation.schemes import is_quantised, parse_scheme
from evaluation.candidates.resolve import resolve_methods
from evaluation.candidates.weights import method_of
from evaluation.records.candidate import Candidate
from evaluation.records.request import Request, Size, size_text
from evaluation.sources.sequence import Sequence
from evaluation.wording import duration

AUTO = "auto"
QUICK_CROP = 256, 256
_WORTH_A_WARNING_S = 60
Place = tuple[str, Device]
"""A precision and a device."""


def find_devices(names: list[str], soc: str | None = None) -> list[Device]:
    """Each device once, when it is known to work here."""
    devices = [find_device(device_name(name), soc) for name in names]
    if soc and soc not in {device.soc for device in devices}:
        raise AnvilError(
            f"None of the devices is a {soc}. {option('soc')} is for htp-sim: "
            f"use {option('device', 'htp-sim')}."
        )
    return list({device.name: device for device in devices}.values())


def device_notices(names: list[str]) -> list[Notice]:
    """Why `auto` has passed a device over, if it is among the names and has."""
    return [Notice(text) for text in passed_over(names)]


def placed(candidate: Candidate, precision: str, device: Device) -> Candidate:
    arithmetic = device.arithmetic(precision)
    where = replace(candidate, precision=precision, device=device.name, soc=device.soc)
    return replace(where, arithmetic=arithmetic.label, qualifier=arithmetic.qualifier)


def assign(request: Request) -> "Assignment":
    """The candidates of the request's methods, weights, precisions and devices."""
    if not request.devices:
        raise AnvilError("Choose at least one device.")
    schemes = {precision: parse_scheme(precision) for precision in request.precisions}
    if request.calibrate and schemes and not any(map(is_quantised, schemes)):
        raise AnvilError(
            f"{option('calibrate')} applies to INT8 and W8A16 alone: "
            f"add {option('precision', 'int8')}."
        )
    unplaced = resolve_methods(request.methods, request.weights)
    networks = [method_of(candidate).network for candidate in unplaced]
    # Finding out about a GPU imports torch, which baselines alone should not have to wait for.
    names = [name for name in request.devices if any(networks) or device_name(name) != AUTO]
    assignment = Assignment(request, find_devices(names, request.soc), device_notices(names))
    for candidate, network in zip(unplaced, networks, strict=True):
        # A baseline has no network, so there is only one way to compute it.
        for place in assignment.places(network) if network else [("fp32", CPU)]:
            assignment.candidates.append(placed(candidate, *place))
    assignment.refuse_if_idle()
    used = {network.name.lower() for network in networks if network}
    for precision, scheme in schemes.items():
        if scheme.network and scheme.network not in used:
            raise AnvilError(
                f"The precision {precision} is for {scheme.network}, which is not in "
                f"{option('methods')}."
            )
    return assignment


@dataclass
class Assignment:
    """A default that cannot be served is a notice. Asked for by name, it is a problem."""

    request: Request
    devices: list[Device]
    notices: list[Notice] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    _placed: list[tuple[Network, Device]] = field(default_factory=list)

    def places(self, network: Network) -> list[Place]:
        places = []
        for precision, device in self._asked():
            if parse_scheme(precision).network not in (None, network.name.lower()):
                continue  # layer numbers mean something for one network only
            if reason := device.network_refusal(network):
                is_default = tuple(self.request.methods) == DEFAULT_METHODS
                self._say(f"{device.name} cannot run {network.name}: {reason}.", is_default)
            elif reason := device.precision_refusal(precision):
                is_others = self._is_for_another(precision)
                self._say(f"{device.name} cannot run {precision}: {reason}.", is_others)
            else:
                places.append((precision, placement(device, precision, network)))
        on_npus = [device for _, device in places if not device.is_local]
        if on_npus and "fp32" not in dict(places):
            local = next((device for device in self.devices if device.is_local), CPU)
            places.insert(0, ("fp32", placement(local, "fp32", network)))
        self._placed += [(network, device) for device in on_npus]
        return list(dict.fromkeys(places))

    def _asked(self) -> list[Place]:
        if self.request.precisions:
            return [(name, device) for name in self.request.precisions for device in self.devices]
        if not all(device.is_local for device in self.devices):
            self._say("An NPU has no FP32, so it runs INT8, and FP32 runs on this machine.", True)
        return [("fp32" if device.is_local else "int8", device) for device in self.devices]

    def _is_for_another(self, precision: str) -> bool:
        """Whether it was meant for another device of the run, as the FP32 of `fp32,int8` may be."""
        has_local = any(device.is_local for device in self.devices)
        return precision == "fp32" and has_local and len(self.request.precisions) > 1

    def _say(self, line: str, is_notice: bool) -> None:
        if is_notice:
            self.notices = list(dict.fromkeys([*self.notices, Notice(line)]))
        elif line not in self.problems:
            self.problems.append(line)

    def refuse_if_idle(self) -> None:
        """A run in which no NPU has anything to do is not what was meant."""
        if self.problems and not self._placed:
            raise AnvilError(" ".join(self.problems))

    def wait(self, sequences: list[Sequence]) -> str | None:
        """How long slow devices will take, and how much a crop would save."""
        seconds = self._seconds(sequences, self.request.crop)
        total = sum(seconds.values())
        if total < _WORTH_A_WARNING_S:
            return None
        slow = " and ".join(name for name in seconds if seconds[name])
        words = f"{slow} is slow: expect roughly {duration(total)} of one core's time."
        if self.is_worth_cropping(sequences):
            cropped = duration(sum(self._seconds(sequences, QUICK_CROP).values()))
            return f"{words} With {option('crop', size_text(QUICK_CROP))}, roughly {cropped}."
        return f"{words} A lower {option('limit')} shortens that."

    def is_worth_cropping(self, sequences: list[Sequence]) -> bool:
        crops = self.request.crop, QUICK_CROP
        now, cropped = (sum(self._seconds(sequences, crop).values()) for crop in crops)
        return cropped < 0.75 * now

    def _seconds(self, sequences: list[Sequence], crop: Size | None) -> dict[str, float]:
        sizes = [(len(s.frames(self.request.limit)), *s.size(crop)) for s in sequences]
        pixels = sum(count * width * height for count, width, height in sizes)
        pixels *= max(len(self.request.compress), 1)
        seconds: dict[str, float] = defaultdict(float)
        for network, device in self._placed:
            seconds[device.name] += device.expected_seconds(network, pixels)
        return seconds


def has_npu(request: Request) -> bool:
    local = {AUTO, *(device.name for device in devices_of("local"))}
    return not local.issuperset(map(device_name, request.devices))
