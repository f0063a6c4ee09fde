"""A video's frames from first to last, with the vectors that came with them."""

from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
from av.sidedata.sidedata import SideDataContainer

from anvil.errors import AnvilError
from anvil.images import Image
from anvil.motion.trust import REMEMBERED, VectorChecker
from anvil.motion.vectors import Vectors
from anvil.system.cancellation import check_cancelled
from anvil.transcode.colour import UNTAGGED, Canvas, Colours
from anvil.transcode.display import Display
from anvil.transcode.sound import survey_sound
from anvil.transcode.timeline import read_timeline
from anvil.video.compressed import VideoFile, decoded_frames
from anvil.video.containers import export_vectors, open_video
from anvil.video.contents import CheckedFile, Contents, changed
from anvil.video.files import file_head, open_file
from anvil.video.pictures import INTERLACED, progressive
from anvil.video.raw import MAGIC
from anvil.video.transparency import TRANSPARENT
from anvil.video.truncation import refuse_truncated

_LEFT_OUT = {
    "DOVI_METADATA": "Its Dolby Vision metadata is left out.",
    "DYNAMIC_HDR_PLUS": "Its HDR10+ metadata is left out.",
    "DYNAMIC_HDR_VIVID": "Its HDR Vivid metadata is left out.",
    "A53_CC": "Its closed captions are left out.",
    "ICC_PROFILE": "Its ICC colour profile is left out.",
}
"""What can come with any frame, and cannot be handed to the encoder."""


@dataclass(frozen=True, eq=False)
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
        raise AnvilError(f"{path}: has no frame rate to change. Name a video file.")
    if file_head(path).startswith(MAGIC):
        open_file(path)  # it knows a y4m file that is cut off
    refuse_truncated(path)
    open_video(path)[0].close()


class Footage:
    """A video file that is known to decode from end to end."""

    def __init__(self, path: Path) -> None:
        check_input(path)
        self._contents = Contents(path)
        self.sha256, info = self._contents.proven_digest(), VideoFile(path).info
        if info.frame_count < 2:
            raise AnvilError(f"{path}: has one frame, so there is nothing to put a frame between.")
        self.path, self.frame_count, self._info = path, info.frame_count, info
        container, track = open_video(path)
        with container:
            self.timeline = read_timeline(container, track, info, path)
        container, track = open_video(path)
        with container:
            first = next(decoded_frames(container, track))
            self.has_vectors = track.codec_context.name == "h264"
            self.pixel_aspect = track.sample_aspect_ratio
            display = Display.of(track, first)
            self.track_index = track.index
        with open_video(path)[0] as container:
            self.sounds = survey_sound(container)
        # Players guess a missing matrix, so it has to be named if frames are converted to it.
        needs_matrix = Colours.of(first).colorspace == UNTAGGED and _is_tagged_later(path)
        self.canvas = Canvas(first, path, needs_matrix)
        self.display = display.padded(first.height % 2, first.width % 2)
        self.side_data = {kind.name: bytes(first.side_data[kind]) for kind in first.side_data}
        self._remarks = dict.fromkeys(n for n in info.notes if n in (INTERLACED, TRANSPARENT))
        self._remark_on(first)

    @property
    def notes(self) -> list[str]:
        """What is changed or left out. Reading the pictures can add to it."""
        return [*self.canvas.notes, *self.timeline.notes, *self._remarks]

    def _remark_on(self, frame: av.VideoFrame) -> None:
        # `frame.side_data` makes a cycle, which would keep the pixels until the collector runs.
        names = (kind.name for kind in SideDataContainer(frame))  # type: ignore[call-arg]
        self._remarks |= dict.fromkeys(_LEFT_OUT[name] for name in names if name in _LEFT_OUT)

    def check_unchanged(self) -> None:
        """Raise if other bytes lie under its name by now. A file that has gone is still open."""
        if self.path.exists() and Contents(self.path).proven_digest() != self.sha256:
            raise changed(self.path)

    def originals(self) -> Generator[av.VideoFrame]:
        """Yield every frame as it will be written."""
        return (frame for _, frame in self._frames(exports_vectors=False))

    def pictures(self, with_vectors: bool, start: int = 0) -> Generator[Picture]:
        """Yield the frames from `start` on, each just as if all had been asked for."""
        checker = VectorChecker() if with_vectors and self.has_vectors else None
        with closing(self._frames(exports_vectors=bool(checker))) as frames:
            for index, (decoded, frame) in enumerate(frames):
                if index >= start - REMEMBERED:
                    picture = self._picture(decoded, frame, checker)
                    if index >= start:
                        yield picture

    def _frames(self, exports_vectors: bool) -> Generator[tuple[av.VideoFrame, av.VideoFrame]]:
        """Yield each frame as it was decoded, and as it will be written."""
        count = 0
        with CheckedFile(self._contents) as file:
            container, track = open_video(self.path, file)
            if exports_vectors:
                export_vectors(track)
            try:
                for count, decoded in enumerate(decoded_frames(container, track), 1):
                    file.check()
                    check_cancelled()
                    if count > self.frame_count:
                        break
                    yield decoded, self._original(decoded)
            except av.FFmpegError as error:
                raise AnvilError(f"{self.path}: frame {count} cannot be decoded.") from error
            finally:
                container.close()
        if count != self.frame_count:
            raise changed(self.path)

    def _original(self, decoded: av.VideoFrame) -> av.VideoFrame:
        self._remark_on(decoded)
        whole = progressive(decoded, self._info.interlaced)
        frame = self.canvas.original(whole)
        if self._info.transparent:
            self.canvas.darken(frame, whole.to_ndarray(format="rgba")[..., 3])
        return frame

    def _picture(
        self, decoded: av.VideoFrame, frame: av.VideoFrame, checker: VectorChecker | None
    ) -> Picture:
        image, vectors = self.canvas.to_rgb(frame), None
        if checker:
            vectors = checker.trusted_vectors(decoded, cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
        is_as_coded = (decoded.width, decoded.height) == (frame.width, frame.height)
        vectors_fit = is_as_coded and not (decoded.interlaced_frame or self._info.transparent)
        return Picture(frame, image, vectors if vectors_fit else None)


def _is_tagged_later(path: Path) -> bool:
    """Say whether any frame names its matrix. Tags change only at keyframes."""
    container, track = open_video(path)
    with container, suppress(av.FFmpegError):
        if not track.codec_context.codec.intra_only:
            track.codec_context.skip_frame = "NONKEY"
        frames = decoded_frames(container, track)
        return any(Colours.of(frame).colorspace != UNTAGGED for frame in frames)
    return False
