"""What a user asks for. The command line, the app and `evaluate` all build one of these."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath

from anvil.errors import AnvilError
from anvil.methods import DEFAULT_METHODS
from evaluation.wording import first_few

Size = tuple[int, int]
PathText = str | os.PathLike[str]
Paths = PathText | Iterable[PathText]
Names = str | Iterable[str]


@dataclass(frozen=True)
class Request:
    sources: list[str]
    methods: list[str] = field(default_factory=lambda: list(DEFAULT_METHODS))
    precisions: list[str] = field(default_factory=lambda: ["fp32"])
    """Empty for each device's default: FP32, or INT8 where there is no FP32."""
    devices: list[str] = field(default_factory=lambda: ["auto"])
    metrics: list[str] = field(default_factory=list)
    """Empty for the defaults. A default that cannot be had is a notice; a named one, a failure."""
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
        """Whatever may be a file that the run reads."""
        named = [item.partition("=")[2] for item in self.weights + self.imports]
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
    """From choices as people give them: one or many, as text or as values."""
    if precisions is not None and not split_list(precisions):
        raise AnvilError("Choose at least one precision.")
    return Request(
        unsplit(sources),
        split_list(methods),
        split_list(precisions),
        split_list(devices),
        split_list(metrics),
        unsplit(weights or ()),
        os.fspath(calibrate) if calibrate else None,
        limit,
        parse_size(crop),
        parse_size(yuv_size),
        list(imports),
        offset,
        (soc or "").strip().upper() or None,
    )


def unsplit(value: Paths) -> list[str]:
    """A path may hold a comma."""
    return [
        os.fspath(item) for item in ([value] if isinstance(value, str | os.PathLike) else value)
    ]


def split_list(value: Names | None) -> list[str]:
    """Items as people type them: separated by commas or semicolons, with or without spaces."""
    parts = re.split("[,;]", value) if isinstance(value, str) else map(str, value or ())
    return list(dict.fromkeys(part.strip() for part in parts if part.strip()))


def parse_size(value: str | Size | None) -> Size | None:
    if not value:
        return None
    text = value if isinstance(value, str) else "x".join(map(str, value))
    match = re.fullmatch(r"\s*(\d{1,5})\s*[xX×*]\s*(\d{1,5})\s*", text)
    if not match:
        raise AnvilError(f"'{text}' is not a size. Write it as WIDTHxHEIGHT, such as 640x360.")
    return int(match[1]), int(match[2])


def size_text(size: Size | None) -> str:
    return f"{size[0]}x{size[1]}" if size else ""
