"""What users are told, in a form that suits the terminal and the app alike.

Note [Options in messages]: the same setting is `--offset 1` on the command line and a field called
Offset in the app. So a message never spells out either. It holds `option("offset", 1)`, and is
stored and passed on in that neutral form. Whatever shows it calls `as_flags` or `as_fields` last.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Topic = Literal["general", "starter weights", "partial"]

# Unicode reserves these two for a program's own use, so no name or path is mistaken for an option.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_OPTION = re.compile(f"{_OPEN}([a-z-]+)(/[a-z]+)?(?:=([^{_CLOSE}]*))?{_CLOSE}")


@dataclass(frozen=True)
class Notice:
    """Something that a user should know, though nothing has failed."""

    text: str
    topic: Topic = "general"
    """Code that treats some notices differently asks this, and never reads the text."""

    def __str__(self) -> str:
        return as_flags(self.text)


def option(name: str, value: object = None) -> str:
    """The neutral form of an option. `name` is its flag without the dashes.

    Where a form has a second field for the same flag, a word after a slash names it: `weights/own`.
    """
    return f"{_OPEN}{name}{_CLOSE}" if value is None else f"{_OPEN}{name}={value}{_CLOSE}"


def as_flags(text: str) -> str:
    """The text with its options as they are typed in a shell: `--offset 1`."""
    return _OPTION.sub(lambda m: f"--{m[1]} {shlex.quote(m[3])}" if m[3] else f"--{m[1]}", text)


def as_fields(text: str, labels: Mapping[str, str]) -> str:
    """The text with its options as a form labels them: “Offset: 1”."""

    def field(match: re.Match[str]) -> str:
        name, part, value = match.groups("")
        label = labels.get(name + part) or labels.get(name) or name.capitalize()
        return f"“{label}: {value}”" if value else f"“{label}”"

    return _OPTION.sub(field, text)


def as_text(name: str) -> str:
    """Spell out the bytes of a file's name that are not UTF-8, which no export could hold."""
    return re.sub(r"[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) & 0xFF:02x}", name)
