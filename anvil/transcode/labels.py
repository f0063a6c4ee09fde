"""Carrying over what a file says in words: its tags, its tracks' names and its chapters."""

from collections.abc import Mapping
from fractions import Fraction
from typing import TYPE_CHECKING

from av.container import InputContainer, OutputContainer
from av.stream import Stream

from anvil.transcode.timeline import Timeline

if TYPE_CHECKING:
    from av.container.core import Chapter

_OF_THE_FILE = {"major_brand", "minor_version", "compatible_brands", "encoder", "duration"}
"""Tags that describe the encoding, and would be false of another."""


def file_tags(container: InputContainer) -> dict[str, str]:
    tags = {name.lower(): text for name, text in _valid(container.metadata).items()}
    return {name: text for name, text in tags.items() if text and name not in _OF_THE_FILE}


def copy_labels(track: Stream, made: Stream) -> None:
    tags = _valid(track.metadata)
    # FFmpeg reads the title of an MP4's track as its name.
    kept = {"language": tags.get("language"), "title": tags.get("title") or tags.get("name")}
    made.metadata.update({name: text for name, text in kept.items() if text})
    made.disposition = track.disposition


def copy_chapters(source: InputContainer, target: OutputContainer, timeline: Timeline) -> None:
    chapters: list[Chapter] = []
    for chapter in source.chapters():
        tick = Fraction(chapter["time_base"].numerator, chapter["time_base"].denominator)
        start, end = (
            timeline.milliseconds(time * tick) for time in (chapter["start"], chapter["end"])
        )
        # Matroska may leave the end open, which is read as no length.
        if end > 0 or start == 0:
            chapter.update({"id": len(chapters) + 1, "time_base": Fraction(1, 1000)})
            chapter.update({"start": max(start, 0), "end": max(start, end)})
            chapter["metadata"] = _valid(chapter.get("metadata", {}))
            chapters.append(chapter)
    target.set_chapters(chapters)


def _valid(tags: Mapping[str, str]) -> dict[str, str]:
    """PyAV passes on bytes that are not UTF-8, which no container may hold."""

    def valid(text: str) -> str:
        return text.encode(errors="surrogateescape").decode(errors="replace")

    return {valid(name): valid(text) for name, text in tags.items()}
