"""What a user asks for. The command line, the app and `evaluate` all build one of these."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import PurePath

from anvil.errors import AnvilError
from anvil.messages import option
from anvil.methods import DEFAULT_METHODS
from evaluation.wording import first_few

Size = tuple[int, int]
PathText = str | os.PathLike[str]
Paths = PathText | Iterable[PathText]
Names = str | Iterable[str]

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
    """Other tools' results for the one source, each as `NAME=PATH`."""
    offset: int = 0
    """How many frames late the imported results are."""
    soc: str | None = None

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
            ("methods", ",".join(self.methods)),
            ("precision", ",".join(self.precisions)),
            ("device", ",".join(self.devices)),
            ("soc", self.soc),
            ("metrics", ",".join(self.metrics)),
            *(("weights", item) for item in self.weights),
            ("calibrate", self.calibrate),
            ("limit", self.limit),
            ("crop", size_text(self.crop)),
            ("yuv-size", size_text(self.yuv_size)),
        ]
        for name, value in options:
            words += [f"--{name}", str(value)] if value else []
        return shlex.join(["anvil-eval", *words])


def parse_request(
    sources: Paths,
    methods: Names,
    precisions: Names | None,
    devices: Names,
    metrics: Names | None,
    weights: Names | None,
    calibrate: PathText | None,
    limit: int | None,
    crop: str | Size | None,
    yuv_size: str | Size | None,
    imports: Iterable[str] = (),
    offset: int = 0,
    soc: str | None = None,
) -> Request:
    """Build a request from choices given singly or in lists, as text or as values."""
    precision_names = split_list(precisions)
    if precisions is not None and not precision_names:
        raise AnvilError("Choose at least one precision.")
    return Request(
        path_list(sources),
        split_list(methods),
        precision_names,
        split_list(devices),
        split_list(metrics),
        path_list(weights or None),
        path_text(calibrate) if calibrate else None,
        None if limit is None else whole_number(option("limit"), limit),
        parse_size(crop),
        parse_size(yuv_size),
        list(imports),
        whole_number(option("offset"), offset),
        str(soc or "").strip().upper() or None,
    )


def whole_number(name: str, value: object) -> int:
    if not isinstance(value, Integral):
        raise AnvilError(f"{name} is {value!r}; it must be a whole number.")
    return int(value)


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


def size_text(size: Size | None) -> str:
    return f"{size[0]}x{size[1]}" if size else ""
