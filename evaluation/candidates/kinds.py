"""From `--compress` to a candidate for each kind of input. Bad input is refused here."""

from collections.abc import Iterable
from dataclasses import replace

from anvil.errors import AnvilError
from anvil.messages import Notice, option
from anvil.transcode.compression import NONE, parse_compression
from evaluation.records.candidate import Candidate
from evaluation.records.inputs import CLEAN

_IMPORTS = "An imported result was made elsewhere, so it cannot be given compressed inputs."


def compress_words(texts: Iterable[str]) -> list[str]:
    """Each kind once, by its checked name. The list is empty for clean inputs alone."""
    kinds = list(dict.fromkeys(map(parse_compression, texts)))
    for kind in filter(None, kinds):
        kind.check_encoder()
    return [kind.name if kind else NONE for kind in kinds] if any(kinds) else []


def for_each_input(
    candidates: list[Candidate], compress: list[str]
) -> tuple[list[Candidate], list[Notice]]:
    """Repeat the candidates for each of `compress_words`, and say which are not repeated."""
    if not compress:
        return candidates, []
    imported = [candidate for candidate in candidates if candidate.is_imported]
    own = [candidate for candidate in candidates if not candidate.is_imported]
    if not own:
        raise AnvilError(
            f"{_IMPORTS} Leave out {option('compress')}, or run the program with {option('tool')}."
        )
    kinds = [CLEAN if word == NONE else word for word in compress]
    repeated = [
        replace(one, input=kind, details=dict(one.details)) for kind in kinds for one in own
    ]
    notices = [Notice(f"{_IMPORTS} Its input counts as {CLEAN}.")] if imported else []
    return repeated + imported, notices
