"""A candidate is a method at one precision, on one device, from one kind of input: one row."""

import os
from dataclasses import dataclass, field

from anvil.models.user import UserModule
from anvil.system.cache import digest_of
from evaluation.records.address import Address
from evaluation.records.inputs import CLEAN
from evaluation.records.tool import Tool

IMPORTED = "imported"
"""The device of a candidate whose frames another tool made."""
TOOL = "tool"
"""The device of a user's program."""

OWN_WEIGHTS, RANDOM_WEIGHTS = "own", "random"
"""The weights of a user's code that was given no checkpoint: its own, or a random start."""
UNUSED_KEYS = "unused in the checkpoint"
CODE = "code"
"""The detail that names a user's code and ends in its hash. Unlike the origin, a pack keeps it."""

MARK_LENGTH = 12

Details = dict[str, str | list[str]]


@dataclass(frozen=True)
class Imported:
    """Where another tool's result is, and how it lines up with the truth."""

    address: Address
    doubled: bool
    """True if it holds the input frames too, False if only the made ones."""
    offset: int
    marks: str = ""
    """A short hash of each frame as it was checked, end to end. Older runs have none."""
    factor: int = 2

    @property
    def place(self) -> str:
        """Its file or folder."""
        inside = os.path.commonpath(self.address.names) if self.address.names else ""
        return os.path.normpath(os.path.join(self.address.path, inside))

    @property
    def form(self) -> str:
        if not self.doubled:
            return "the made frames only"
        return "the doubled-rate video" if self.factor == 2 else "the full-rate video"

    @property
    def count(self) -> int:
        return len(self.marks) // MARK_LENGTH

    def mark_at(self, index: int) -> str:
        return self.marks[index * MARK_LENGTH : (index + 1) * MARK_LENGTH]

    def index(self, frame: int) -> int:
        """Where it keeps its version of that frame of the truth."""
        return (frame if self.doubled else frame - 1 - frame // self.factor) + self.offset

    def holds(self, frame: int) -> bool:
        is_made = frame % self.factor > 0
        return (is_made or self.doubled) and 0 <= self.index(frame) < self.count


@dataclass(frozen=True)
class Origin:
    """What the method's name does not tell about where its frames come from."""

    weights: str | None = None
    """What was asked for: `auto`, `official`, `starter` or a path. None if it has no network."""
    graph: bool = False
    """Whether that path is the user's ONNX file, which is the network as well as its weights."""
    imported: Imported | None = None
    mirror: str | None = None
    """A folder of results for a whole dataset. Each sequence then has its own `Imported`."""
    tool: Tool | None = None
    module: UserModule | None = None
    """The user's own Python code. `weights` is then a path, or empty."""


@dataclass
class Candidate:
    method: str
    precision: str = ""
    device: str = ""
    arithmetic: str = ""
    qualifier: str = ""
    """`emulated`, `simulated` or `stand-in`, if its arithmetic is not the real hardware's."""
    origin: Origin = field(default_factory=Origin)
    weights: str = ""
    """Empty until the weights are known, and for a method that has none."""
    weights_sha256: str = ""
    soc: str = ""
    makes_any_time: bool = False
    """Whether it makes other times than the midpoint in one step. Set only if the job has any."""
    input: str = CLEAN
    """What its input frames have been through, such as `h264:35`."""
    details: Details = field(default_factory=dict)
    """Facts about how its frames were made, by the heading under which they are shown."""
    error: str = ""
    id: int = 0
    run: int = 0
    is_unpacked: bool = False
    """Whether it came from a pack, in which case it cannot be run again."""
    parameters: int | None = None
    flops: dict[str, int] = field(default_factory=dict)
    """The operations of one pass of its network, by the size of the frames, such as `640x360`."""

    @property
    def has_network(self) -> bool:
        return self.origin.weights is not None

    @property
    def title(self) -> str:
        """The method, followed by its checkpoint if that is the user's own."""
        is_own = os.path.isabs(self.origin.weights or "")
        if self.origin.graph and "/" not in self.weights:  # the method is named after that file
            is_own = False
        return f"{self.method} ({self.weights})" if is_own else self.method

    @property
    def input_suffix(self) -> str:
        """What follows its name wherever that is shown: nothing, if its inputs are clean."""
        return "" if self.input == CLEAN else f" {self.input}"

    @property
    def code(self) -> str:
        """A hash of the user's code or tool, if it is one. Its name and weights outlast an edit."""
        if tool := self.origin.tool:
            return digest_of(tool.words, tool.folder, sorted(tool.hashes.items()))
        if self.device == TOOL:  # a pack keeps nothing of it, so it cannot be shown to be another
            return f"run {self.run}"
        return str(self.details.get(CODE, "")).rpartition(" ")[2]

    @property
    def model(self) -> tuple[str, ...]:
        """What it has in common with itself at any precision, on any device and in any run."""
        return self.method, self.weights_sha256, self.code

    @property
    def maker(self) -> tuple[str, ...]:
        """What it has in common with the same candidate on other inputs."""
        return *self.model, self.precision, self.device, self.soc

    @property
    def is_imported(self) -> bool:
        return self.device == IMPORTED

    @property
    def is_given(self) -> bool:
        """Whether other software makes its frames, so that it has no method or device of ours."""
        return self.device in (IMPORTED, TOOL)

    @property
    def is_baseline(self) -> bool:
        return not self.has_network and not self.is_given
