"""How a network is described without importing torch. The registry is in `anvil.methods`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from anvil.errors import AnvilError
from anvil.messages import option
from anvil.system.code import with_imports

if TYPE_CHECKING:
    from anvil.images import Image
    from anvil.models.user import UserModule

INPUTS = "first", "last"
TIME = "t"
"""A third input: one plane of the frames' size, filled with the time of the wanted frame."""
UNFOLDED, CONCAT = "unfolded", "concat"
PAD_BORDERS = {"zeros": "CONSTANT", "reflect": "REFLECT_101", "replicate": "REPLICATE"}


@dataclass(frozen=True)
class HubCheckpoint:
    file: tuple[str, str, str]
    """The arguments of `HubFile`, which is slow to import: repository, revision and filename."""
    sha256: str = ""
    """The hash after unpacking. If none is known, any file that loads strictly is accepted."""
    member: str | None = None
    """How the checkpoint's name ends, if the file is a zip archive."""
    label: str = "official"


@dataclass(frozen=True)
class Network:
    name: str
    builder: str | None
    """The `module:callable` that returns the torch module, or None for a user's ONNX file."""
    pad_multiple: int
    pad_fill: str
    outputs: tuple[str, ...] = ("frame",)
    """What `forward` returns: a `frame` or a `residual` over the inputs' mean, then any others."""
    watched: str | None = None
    """The output whose INT8 range follows motion, and whose clipping is therefore reported."""
    official: HubCheckpoint | None = None
    training_keys: tuple[str, ...] = ()
    """Prefixes of checkpoint keys that inference does not use."""
    takes_time: bool = False
    """Whether its graph has the input `TIME`."""
    can_take_time: bool = False
    """Whether `forward` also accepts that input, which is left out when only midpoints are made."""
    fixed_size: tuple[int, int] | None = None
    """The only width and height that the graph takes."""
    forms: tuple[str, ...] = ()
    """Slower graphs for the same function, which show what a design choice saves."""
    adds_residual: bool = False
    """Whether its frame is more than the blend that its flow and mask describe."""
    warps: bool = False
    """Whether it uses GridSample, which some NPUs cannot run."""
    bytes_per_pixel: int = 600
    """Roughly its peak memory on a CPU."""
    simulated_s_per_megapixel: float = 550
    """Roughly how long one core takes to simulate an NPU that runs it."""
    user: "UserModule | None" = None
    """Set if it is a user's own Python code, which `builder` then names."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*INPUTS, TIME) if self.takes_time else INPUTS

    @property
    def modules(self) -> tuple[str, ...]:
        """The modules that define this network and load its weights."""
        if self.user:  # its own code has a hash of its own
            return __name__, "anvil.system.usercode", "anvil.weights.loading"
        own = with_imports(self.builder.partition(":")[0]) if self.builder else ()
        return *own, __name__, "anvil.weights.loading"

    @property
    def padding_rule(self) -> str:
        size = "x".join(map(str, self.fixed_size or ())) or f"a multiple of {self.pad_multiple}"
        return f"{self.pad_fill}, right and bottom, to {size}"

    def pad(self, image: "Image") -> "Image":
        """Pad on the right and at the bottom. Each network has its own rule, and it moves PSNR."""
        import cv2

        bottom, right = (-side % self.pad_multiple for side in image.shape[:2])
        if self.fixed_size:
            right, bottom = self.fixed_size[0] - image.shape[1], self.fixed_size[1] - image.shape[0]
            if min(right, bottom) < 0:
                size = "x".join(map(str, self.fixed_size))
                raise AnvilError(f"Its graph is fixed at {size}: use {option('crop', size)}.")
        border = getattr(cv2, f"BORDER_{PAD_BORDERS[self.pad_fill]}")
        return cv2.copyMakeBorder(image, 0, bottom, 0, right, border)


def channels_of(input_name: str) -> int:
    return 1 if input_name == TIME else 3
