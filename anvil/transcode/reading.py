"""A video's frames from first to last, with the vectors that came with them."""

import struct
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2

from anvil.errors import AnvilError
from anvil.images import Image
from anvil.motion.trust import VectorChecker
from anvil.motion.vectors import Vectors
from anvil.transcode.colour import Canvas
from anvil.transcode.timeline import read_timeline
from anvil.video.compressed import VideoFile, decoded_frames
from anvil.video.containers import open_video
from anvil.video.files import file_head, open_file
from anvil.video.pictures import INTERLACED, progressive
from anvil.video.raw import MAGIC
from anvil.video.truncation import refuse_truncated


@dataclass(frozen=True)
class Picture:
    frame: av.VideoFrame
    """The frame as it will be written."""
    image: Image
    """The RGB pixels as stored and not turned upright, to match the vectors."""
    vectors: Vectors | None
    """The stream's own vectors, if they can be trusted."""


def check_input(path: Path) -> None:
    """Refuse what is no video file, without decoding it."""
    if path.is_dir() or path.suffix.lower() == ".yuv":
        raise AnvilError(f"{path}: has no frame rate to double. Name a video file.")
    if file_head(path).startswith(MAGIC):
        open_file(path)  # it knows a y4m file that is cut off
    refuse_truncated(path)
    open_video(path)[0].close()


class Footage:
    """A video file that is known to decode from end to end."""

    def __init__(self, path: Path) -> None:
        check_input(path)
        info = VideoFile(path).info
        if info.frame_count < 2:
            raise AnvilError(f"{path}: has one frame, so there is nothing to put a frame between.")
        self.path, self.frame_count = path, info.frame_count
        container, track = open_video(path)
        with container:
            self.timeline = read_timeline(container, track, info, path)
        container, track = open_video(path)
        with container:
            first = next(decoded_frames(container, track))
            self.has_vectors = track.codec_context.name == "h264"
            self.pixel_aspect = track.sample_aspect_ratio
            subtitles, videos = len(container.streams.subtitles), len(container.streams.video)
        self.canvas = Canvas(first)
        self.side_data = {kind.name: bytes(first.side_data[kind]) for kind in first.side_data}
        self.notes = [*self.canvas.notes, *self.timeline.notes]
        is_dynamic = not self.side_data.keys().isdisjoint({"DOVI_METADATA", "DYNAMIC_HDR_PLUS"})
        remarks = {
            INTERLACED: INTERLACED in info.notes,
            "Its subtitles are left out.": subtitles > 0,
            "Its other video tracks and cover art are left out.": videos > 1,
            "Its Dolby Vision or HDR10+ metadata is left out.": is_dynamic,
        }
        self.notes += [remark for remark, applies in remarks.items() if applies]

    @property
    def display_matrix(self) -> tuple[int, ...] | None:
        """The matrix that rotates and mirrors the video for display, if it has one."""
        data = self.side_data.get("DISPLAYMATRIX")
        return struct.unpack("9i", data) if data else None

    def pictures(self, with_vectors: bool) -> Generator[Picture]:
        container, track = open_video(self.path)
        with container:
            checker = VectorChecker() if with_vectors and self.has_vectors else None
            if checker:
                track.codec_context.options |= {"flags2": "+export_mvs"}
                # Frame threads export vectors before they are whole.
                track.codec_context.thread_type = "SLICE"
            count = 0
            try:
                for count, decoded in enumerate(decoded_frames(container, track), 1):
                    if count > self.frame_count:
                        break
                    yield self._picture(decoded, checker)
            except av.FFmpegError as error:
                raise AnvilError(f"{self.path}: frame {count} cannot be decoded.") from error
        if count != self.frame_count:
            raise AnvilError(f"{self.path}: it changed while it was being read.")

    def _picture(self, decoded: av.VideoFrame, checker: VectorChecker | None) -> Picture:
        frame = self.canvas.original(progressive(decoded))
        image, vectors = self.canvas.to_rgb(frame), None
        if checker:
            vectors = checker.trusted_vectors(decoded, cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
        is_as_coded = (decoded.width, decoded.height) == (frame.width, frame.height)
        vectors_fit = is_as_coded and not decoded.interlaced_frame
        return Picture(frame, image, vectors if vectors_fit else None)
