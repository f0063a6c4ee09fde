"""Opening a user's video so that it can open nothing else."""

from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from anvil.errors import AnvilError
from anvil.images import MAX_PIXELS, check_size

# Playlists and concat scripts are missing on purpose: whatever their name, they open other files.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,mxf,ivf,h264,hevc,obu,yuv4mpegpipe"


class NotVideoError(AnvilError):
    pass


def open_video(path: Path) -> tuple[InputContainer, av.VideoStream]:
    """Open the file and choose its main video track. The caller closes the container."""
    try:
        container = av.open(
            str(path.resolve()),
            container_options={"protocol_whitelist": "file", "format_whitelist": _FORMATS},
        )
    except av.FFmpegError as error:
        with path.open("rb") as file:
            if file.read(8)[4:] == b"ftyp":
                raise AnvilError(f"{path}: truncated or damaged (its index is missing).") from error
        raise NotVideoError(
            f"{path}: not a video file (MP4, MOV, MKV, WebM, AVI, TS, y4m and raw H.264 are read; "
            "playlists are not)."
        ) from error
    try:
        return container, _main_track(container, path)
    except AnvilError:
        container.close()
        raise


def moving_tracks(container: InputContainer) -> list[av.VideoStream]:
    """Return the video tracks, except for cover art."""
    return [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]


def _main_track(container: InputContainer, path: Path) -> av.VideoStream:
    tracks = moving_tracks(container)
    if not tracks:
        raise NotVideoError(f"{path}: holds no video track.")
    tracks = [track for track in tracks if track.codec_context is not None]
    if not tracks:
        raise AnvilError(f"{path}: its video is in a codec that cannot be decoded.")
    # The ffmpeg command's choice: the default track, else the largest.
    track = max(tracks, key=lambda s: (Disposition.default in s.disposition, _area(s)))
    if _area(track):
        check_size(track.codec_context.width, track.codec_context.height, path)
    track.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    track.codec_context.thread_type = "AUTO"
    return track


def _area(track: av.VideoStream) -> int:
    return track.codec_context.width * track.codec_context.height
