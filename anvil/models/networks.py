"""What callers may know about each network without importing torch."""

from dataclasses import dataclass

import cv2

from anvil.errors import AnvilError
from anvil.images import Image
from anvil.system.code import with_imports

INPUTS = "first", "last"
UNFOLDED, CONCAT = "unfolded", "concat"
PAD_BORDERS = {
    "zeros": cv2.BORDER_CONSTANT,
    "reflect": cv2.BORDER_REFLECT_101,
    "replicate": cv2.BORDER_REPLICATE,
}


@dataclass(frozen=True)
class HubCheckpoint:
    repository: str
    revision: str
    filename: str
    sha256: str
    """Of the checkpoint itself, after unpacking.

    Empty where nobody has confirmed one. A file that loads strictly is then accepted, and its hash
    is recorded with every run.
    """
    member: str | None = None
    """How the checkpoint's name ends, when `filename` is a zip archive."""
    label: str = "official"


@dataclass(frozen=True)
class Network:
    name: str
    builder: str | None
    """`module:callable` that returns the torch module. None for a user's ONNX file."""
    pad_multiple: int
    pad_fill: str
    outputs: tuple[str, ...]
    """What `forward` returns: a `frame`, or a `residual` over the inputs' mean, and its insides."""
    watched: str | None = None
    """The output whose INT8 range follows motion, and whose clipping is therefore reported."""
    official: HubCheckpoint | None = None
    training_keys: tuple[str, ...] = ()
    """Prefixes of checkpoint keys that inference does not use."""
    fixed_size: tuple[int, int] | None = None
    """The only width and height that the graph takes."""
    forms: tuple[str, ...] = ()
    """Slower graphs for the same function, which show what a design choice saves."""
    adds_residual: bool = False
    """Whether its frame is more than the blend that its flow and mask describe."""
    bytes_per_pixel: int = 600
    """Roughly the most that it holds on a CPU."""

    @property
    def modules(self) -> tuple[str, ...]:
        """The modules that define this network and load its weights."""
        own = with_imports(self.builder.partition(":")[0]) if self.builder else ()
        return *own, __name__, "anvil.weights.loading"

    @property
    def padding_rule(self) -> str:
        size = "x".join(map(str, self.fixed_size or ())) or f"a multiple of {self.pad_multiple}"
        return f"{self.pad_fill}, right and bottom, to {size}"

    def pad(self, image: Image) -> Image:
        """Pad on the right and at the bottom. Each network has its own rule, and it moves PSNR."""
        bottom, right = (-side % self.pad_multiple for side in image.shape[:2])
        if self.fixed_size:
            right, bottom = self.fixed_size[0] - image.shape[1], self.fixed_size[1] - image.shape[0]
            if min(right, bottom) < 0:
                size = "x".join(map(str, self.fixed_size))
                raise AnvilError(f"Its graph is fixed at {size}: use --crop {size}.")
        return cv2.copyMakeBorder(image, 0, bottom, 0, right, PAD_BORDERS[self.pad_fill])


_ANVIL_HUB = "NihilDigit/anvil", "fa97e30f6aabe897bd4f6f82d971ad607f5d61fa"
_RIFE_HUB = "hzwer/RIFE", "01fdc7e97404120c243c3ea7b427046e5dc7643e"
_FLOW_OUTPUTS = "frame", "flow", "mask"

_ALL = (
    Network(
        "anvil-s",
        "anvil.models.anvil:small",
        pad_multiple=16,
        pad_fill="reflect",
        outputs=("residual",),
        watched="residual",
        forms=(UNFOLDED, CONCAT),
        bytes_per_pixel=450,
        official=HubCheckpoint(
            *_ANVIL_HUB,
            "checkpoints/D-unet-v3bs-nomv/best.pt",
            "574297dcad27e601c813c3cab514a8d2b237eef30f40d9e4a6f600720808fefa",
        ),
    ),
    Network(
        "anvil-m",
        "anvil.models.anvil:medium",
        pad_multiple=16,
        pad_fill="reflect",
        outputs=("residual",),
        watched="residual",
        forms=(UNFOLDED, CONCAT),
        bytes_per_pixel=450,
        official=HubCheckpoint(
            *_ANVIL_HUB,
            "checkpoints/D-unet-v3bm-nomv/best.pt",
            "469851d37818e06e851409a46976fe4b26465179b94299a939dc7892bf67346a",
        ),
    ),
    Network(
        "rife",
        "anvil.models.rife:RifeHDv3",
        pad_multiple=32,
        pad_fill="zeros",
        outputs=_FLOW_OUTPUTS,
        watched="flow",
        official=HubCheckpoint(
            *_RIFE_HUB,
            "RIFEv3.6_HD_preview.zip",
            "",  # the known hash, fe854fc8…, is of the Google Drive release, and not of this one
            member="flownet.pkl",
        ),
        training_keys=("block_tea.",),
    ),
    Network(
        "rife4",
        "anvil.models.rife4:Rife4",
        pad_multiple=64,
        pad_fill="zeros",
        outputs=_FLOW_OUTPUTS,
        watched="flow",
        official=HubCheckpoint(
            *_RIFE_HUB,
            "RIFEv4.26_0921.zip",
            "45c7f74156704769dc9f85cfcaf8552e1e926f9399dcfa3a553dee88fac6f53f",
            member="flownet.pkl",
        ),
        training_keys=("teacher.", "caltime."),
    ),
    Network(
        "ifrnet",
        "anvil.models.ifrnet:IFRNet",
        pad_multiple=16,
        pad_fill="replicate",
        adds_residual=True,
        outputs=_FLOW_OUTPUTS,
        watched="flow",
        official=HubCheckpoint(
            "pavlichenko/ifrnet_vimeo", "main", "IFRNet_Vimeo90K.pth", "", label="mirror"
        ),
    ),
)
NETWORKS = {network.name: network for network in _ALL}
