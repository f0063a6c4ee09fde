"""A tool is a program that serves as a method. This is its command, checked but never run."""

import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from anvil.errors import AnvilError
from anvil.messages import option
from anvil.system.cache import file_sha256

_PER_FRAME, _PER_SEQUENCE = {"first", "last", "output"}, {"inputs", "outputs"}
_TIMES_PER_FRAME, _TIMES_PER_SEQUENCE = {"t"}, {"factor", "count"}
_KNOWN = _PER_FRAME | _PER_SEQUENCE | _TIMES_PER_FRAME | _TIMES_PER_SEQUENCE
_PLACEHOLDER = re.compile(rf"\{{({'|'.join(sorted(_KNOWN))})\}}")
_LIKE_A_PLACEHOLDER = re.compile(r"(?:[\w-]+=)?(\{\w+\})")
_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|<|\d?>>?(&\d|/\S*)?")
_FORMS = (
    "It needs {first}, {last} and {output}, and may have {t}. Or it needs {inputs} and {outputs}, "
    "and may have {factor} or {count}."
)


@dataclass(frozen=True)
class Tool:
    words: tuple[str, ...]
    folder: str
    """Where it is run, so that its relative paths mean the same when a run is resumed."""
    hashes: dict[str, str] = field(default_factory=dict)
    """By path: the program, and the scripts and weights that the command names."""

    @property
    def placeholders(self) -> set[str]:
        return {name for word in self.words for name in _PLACEHOLDER.findall(word)}

    @property
    def is_per_sequence(self) -> bool:
        return "inputs" in self.placeholders

    @property
    def makes_any_time(self) -> bool:
        return not self.placeholders.isdisjoint(_TIMES_PER_FRAME | _TIMES_PER_SEQUENCE)

    @property
    def program(self) -> str | None:
        """Its path, if there is such a program."""
        name = self.words[0]
        return shutil.which(os.path.join(self.folder, name) if os.path.dirname(name) else name)

    def as_it_is_now(self) -> "Tool":
        named = [text for word in self.words[1:] for text in (word, word.partition("=")[2])]
        paths = (os.path.join(self.folder, text) for text in [self.program or "", *named])
        hashes = {}
        for path in filter(os.path.isfile, paths):
            with suppress(OSError):  # a program can be run without being readable
                hashes[path] = file_sha256(Path(path))
        return replace(self, hashes=hashes)

    def edited(self) -> list[str]:
        """Those of its files that no longer have their `hashes`."""
        now = self.as_it_is_now().hashes
        return [path for path, known in self.hashes.items() if now.get(path) != known]

    def filled(self, **values: object) -> list[str]:
        """The words to run. A value stays within its word, whatever it holds."""
        words = [_PLACEHOLDER.sub(lambda m: str(values[m[1]]), word) for word in self.words]
        return [self.program or words[0], *words[1:]]


def parse_tool(text: str, folder: str) -> tuple[str, Tool]:
    """The name and the tool in `NAME=COMMAND`."""
    name, _, command = (part.strip() for part in text.partition("="))
    if not (name and command) or "{" in name:
        raise AnvilError(f"{option('tool')} takes NAME=COMMAND, not '{text}'.")
    try:
        words = _split(command)
        if len(words) == 1:  # a form was given the quotes that only a shell needs
            words = _split(words[0])
    except ValueError as error:
        raise AnvilError(f"The command of {name} has a quote that is not closed.") from error
    tool = Tool(tuple(map(_with_home, words)), folder)
    if fault := _fault(tool):
        raise AnvilError(f"The command of {name} {fault}")
    return name, tool


def _split(command: str) -> list[str]:
    return shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)


def _with_home(word: str) -> str:
    return re.sub(r"^((?:[\w-]+=)?)~(?=[/\\])", lambda m: m[1] + os.path.expanduser("~"), word)


def _fault(tool: Tool) -> str | None:
    for word in tool.words:
        if "\0" in word:
            return "holds a null character."
        if _SHELL_OPERATOR.fullmatch(word):
            return f"holds '{word}', but no shell runs it. Put such steps in a script."
        if (match := _LIKE_A_PLACEHOLDER.fullmatch(word)) and not _PLACEHOLDER.search(word):
            return f"holds {match[1]}, which is unknown. {_FORMS}"
    needed, allowed = _PER_FRAME, _TIMES_PER_FRAME
    if not tool.placeholders.isdisjoint(_PER_SEQUENCE):
        needed, allowed = _PER_SEQUENCE, _TIMES_PER_SEQUENCE
    if lacking := needed - tool.placeholders:
        return f"lacks {{{min(lacking)}}}. {_FORMS}"
    if extra := tool.placeholders - needed - allowed:
        return f"cannot use {{{min(extra)}}}. {_FORMS}"
    if tool.program is None:
        word = tool.words[0]
        hint = ""
        if os.path.isfile(os.path.join(tool.folder, word)):
            hint = " Start a script with its interpreter, or an executable file here with './'."
        elif "=" in word:
            hint = " To set a variable, put 'env' before it."
        return f"starts with '{word}', which is no program that can be run.{hint}"
    return None
