"""What a user asks for. The command line, the app and `evaluate` all build one of these."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import PurePath

from anvil.errors import AnvilError
from anvil.messages import option
from anvil.methods import DEFAULT_METHODS
from evaluation.wording import first_few

Size = tuple[int, int]
PathText = str | os.PathLike[str]
Paths = PathText | Iterable[PathText]
Names = str | Iterable[str]

SETTLED = "settled"

_QUOTES = '""', "''", "“”", "‘’"  # noqa: RUF001
_NAMES_OF_SIZES = {
    (176, 144): "qcif",
    (352, 240): "sif",
    (352, 288): "cif",
    (704, 576): "4cif",
    (640, 480): "vga",
    (426, 240): "240p",
    (640, 360): "360p",
    (854, 480): "480p",
    (960, 540): "540p",
    (1280, 720): "720p",
    (1920, 1080): "1080p fhd fullhd",
    (2560, 1440): "1440p qhd",
    (3840, 2160): "2160p 4k uhd",
    (7680, 4320): "4320p 8k",
}
"""HD, SD and 2K are left out, because each is in common use for several sizes."""
_NAMED_SIZES = {name: size for size, names in _NAMES_OF_SIZES.items() for name in names.split()}


@dataclass(frozen=True)
class Request:
    sources: list[str]
    methods: list[str] = field(default_factory=lambda: list(DEFAULT_METHODS))
    precisions: list[str] = field(default_factory=lambda: ["fp32"])
    """Empty for each device's default: FP32, or INT8 where there is no FP32."""
    devices: list[str] = field(default_factory=lambda: ["auto"])
    metrics: list[str] = field(default_factory=list)
    """Empty for the defaults, which are skipped with a notice if they are unavailable."""
    weights: list[str] = field(default_factory=list)
    """`auto`, `official` or `starter` for all networks, and `METHOD=PATH` for single ones."""
    calibrate: str | None = None
    limit: int | None = None
    crop: Size | None = None
    yuv_size: Size | None = None
    imports: list[str] = field(default_factory=list)
    """Other tools' results for the sources, each as `NAME=PATH`."""
    offset: int = 0
    """How many frames late the imported results are."""
    soc: str | None = None
    factor: int | None = None
    """Every Nth frame is an input. None for 2, or for what a benchmark's protocol says."""
    resize: Size | None = None
    crop_at: tuple[int, int] | None = None
    """The left and top of the crop. None for the centre."""
    benchmark: str | None = None
    compress: list[str] = field(default_factory=list)
    """The kinds of input: `none`, or `CODEC:CRF`. Empty for clean inputs alone."""
    tools: list[str] = field(default_factory=list)
    """Programs that serve as methods, each as `NAME=COMMAND`."""
    tools_folder: str | None = None
    """Where they are run. Planning sets it to the working folder."""
    overlays: list[str] = field(default_factory=list)
    """What is burnt into the footage: any of `logo`, `subtitles` and `ticker`."""
    until: str | None = None
    """`SETTLED` to stop once the ranking in the first metric is known."""
    margin: float | None = None
    """The difference in that metric below which two candidates count as level."""

    @property
    def crop_text(self) -> str:
        return size_text(self.crop) + ("+{}+{}".format(*self.crop_at) if self.crop_at else "")

    @property
    def framing(self) -> str:
        """Such as `resized to 640x360, cropped to 64x64+0+8`. Empty for whole frames."""
        steps = {"resized": size_text(self.resize), "cropped": self.crop_text}
        return ", ".join(f"{step} to {text}" for step, text in steps.items() if text)

    @property
    def input_paths(self) -> list[str]:
        """Every setting that may name a file which the run reads."""
        named = [path_after_name(item) for item in self.weights + self.imports]
        return [*self.sources, *self.methods, *filter(None, [*named, self.calibrate])]

    @property
    def footage(self) -> str:
        """The sources in a few words."""
        names = [PurePath(s).name if PurePath(s).is_absolute() else s for s in self.sources]
        return first_few(names, 2)

    def command(self) -> str:
        """The same request as a shell command."""
        words = ["score", "--truth", *self.sources] if self.imports else ["run", *self.sources]
        options: list[tuple[str, object]] = [
            *(("candidate", item) for item in self.imports),
            ("offset", self.offset),
            ("benchmark", self.benchmark),
            ("methods", ",".join(self.methods)),
            *(("tool", item) for item in self.tools),
            ("precision", ",".join(self.precisions)),
            ("device", ",".join(self.devices)),
            ("soc", self.soc),
            ("metrics", ",".join(self.metrics)),
            *(("weights", item) for item in self.weights),
            ("calibrate", self.calibrate),
            ("limit", self.limit),
            ("until", self.until),
            ("margin", self.margin),
            ("factor", self.factor),
            ("compress", ",".join(self.compress)),
            ("overlays", ",".join(self.overlays)),
            ("resize", size_text(self.resize)),
            ("crop", self.crop_text),
            ("yuv-size", size_text(self.yuv_size)),
        ]
        for name, value in options:
            words += [f"--{name}", str(value)] if value else []
        return shlex.join(["anvil-eval", *words])


def default_methods(has_tools: bool) -> tuple[str, ...]:
    """Whoever names only a program expects no downloads and no networks, just a yardstick."""
    return ("blend",) if has_tools else DEFAULT_METHODS


def parse_request(
    sources: Paths,
    methods: Names,
    *,
    precision: Names | None = None,
    device: Names = "auto",
    soc: str | None = None,
    metrics: Names | None = None,
    weights: Names | None = None,
    calibrate: PathText | None = None,
    limit: int | None = None,
    until: str | None = None,
    margin: float | None = None,
    factor: int | None = None,
    compress: Names | None = None,
    benchmark: str | None = None,
    resize: str | Size | None = None,
    crop: str | Size | None = None,
    yuv_size: str | Size | None = None,
    tools: Iterable[str] | None = None,
    imports: Iterable[str] = (),
    offset: int = 0,
    overlays: Names | None = None,
) -> Request:
    """Build a request from choices given singly or in lists, as text or as values."""
    precisions = split_list(precision)
    if precision is not None and not precisions:
        raise AnvilError("Choose at least one precision.")
    crop_size, crop_at = parse_crop(crop)
    return Request(
        path_list(sources),
        split_list(methods),
        precisions,
        split_list(device),
        split_list(metrics),
        path_list(weights or None),
        calibrate=path_text(calibrate) if calibrate else None,
        limit=None if limit is None else whole_number(option("limit"), limit),
        until=str(until or "").strip().lower() or None,
        margin=None if margin is None else real_number(option("margin"), margin),
        crop=crop_size,
        yuv_size=parse_size(yuv_size),
        imports=list(imports),
        offset=whole_number(option("offset"), offset),
        soc=str(soc or "").strip().upper() or None,
        factor=None if factor is None else whole_number(option("factor"), factor),
        resize=parse_size(resize),
        crop_at=crop_at,
        benchmark=str(benchmark or "").strip().lower() or None,
        compress=split_list(compress),
        overlays=split_list(overlays),
        tools=path_list(tools or None),
    )


def whole_number(name: str, value: object) -> int:
    if not isinstance(value, Integral):
        raise AnvilError(f"{name} is {value!r}; it must be a whole number.")
    return int(value)


def real_number(name: str, value: object) -> float:
    if not isinstance(value, Real):
        raise AnvilError(f"{name} is {value!r}; it must be a number.")
    return float(value)


def path_text(value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise AnvilError(f"{value!r} is neither a name nor a path.")
    return os.fsdecode(value)


def unquoted(text: str) -> str:
    """File managers copy a path with quotes around it. A quote at one end only is part of it."""
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] + text[-1] in _QUOTES else text


def path_after_name(text: str) -> str:
    """The path in `NAME=PATH`, without spaces or quotes around it unless the file has them."""
    path = text.partition("=")[2]
    return path if os.path.lexists(path) else unquoted(path)


def path_list(value: Paths | None) -> list[str]:
    """Return one path or several as a list. Text is not split, since a path may hold a comma."""
    return list(map(path_text, _as_list(value)))


def split_list(value: Names | None) -> list[str]:
    """Return each item once. Text is split at commas and semicolons, with or without spaces."""
    parts = re.split("[,;]", value) if isinstance(value, str) else map(str, _as_list(value))
    return list(dict.fromkeys(part.strip() for part in parts if part.strip()))


def _as_list(value: object) -> list[object]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(value)
    return [] if value is None else [value]


def parse_size(value: str | Size | None) -> Size | None:
    if not (text := "x".join(map(str, _as_list(value)))):
        return None
    if named := _NAMED_SIZES.get("".join(text.lower().split())):
        return named
    match = re.fullmatch(r"\s*(\d{1,5})\s*[xX×*]\s*(\d{1,5})\s*", text)
    if not match:
        raise AnvilError(
            f"'{text}' is not a size. Write it as WIDTHxHEIGHT, such as 640x360, or as a name "
            "such as 720p, 1080p or 4K."
        )
    return int(match[1]), int(match[2])


def parse_crop(value: str | Size | None) -> tuple[Size | None, tuple[int, int] | None]:
    """The size in `WxH` or `WxH+X+Y`, and the left and top if they are given."""
    placed = r"(.*?)\+\s*(\d{1,5})\s*\+\s*(\d{1,5})\s*"
    if isinstance(value, str) and (match := re.fullmatch(placed, value)):
        return parse_size(match[1]), (int(match[2]), int(match[3]))
    return parse_size(value), None


def size_text(size: Size | None) -> str:
    return f"{size[0]}x{size[1]}" if size else ""
