"""Opening a user's video so that it can open nothing else."""

import struct
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from anvil.errors import AnvilError
from anvil.images import MAX_PIXELS, check_size
from anvil.video.contents import CheckedFile, reading

# Playlists and concat scripts are missing on purpose: whatever their name, they open other files.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,mxf,ivf,h264,hevc,obu,yuv4mpegpipe"
_MOST_STILLS, _PACKETS_COUNTED = 5, 1000


class NotVideoError(AnvilError):
    pass


def open_video(
    path: Path, file: CheckedFile | None = None
) -> tuple[InputContainer, av.VideoStream]:
    """Open the file and choose its main video track. The caller closes the container."""
    container = _open(path, file)
    try:
        return container, _main_track(container, path)
    except AnvilError:
        container.close()
        raise


def _open(path: Path, source: CheckedFile | None = None) -> InputContainer:
    allowed = {"protocol_whitelist": "none" if source else "file", "format_whitelist": _FORMATS}
    try:
        return av.open(source or str(path.resolve()), "r", container_options=allowed)
    except av.FFmpegError as error:
        with reading(path), path.open("rb") as file:
            if file.read(8)[4:] == b"ftyp":
                raise AnvilError(f"{path}: truncated or damaged (its index is missing).") from error
        raise NotVideoError(
            f"{path}: not a video file (MP4, MOV, MKV, WebM, AVI, TS, y4m and raw H.264 are read; "
            "playlists are not)."
        ) from error


def moving_tracks(container: InputContainer) -> list[av.VideoStream]:
    """Return the video tracks, except for cover art."""
    return [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]


def crop_of(track: av.VideoStream) -> tuple[int, ...]:
    """Return how much the container hides at the top, bottom, left and right."""
    codec = track.codec_context
    edges = struct.unpack("<4I", codec.coded_side_data.get("frame_cropping", bytes(16)))
    fits = sum(edges[:2]) < codec.height and sum(edges[2:]) < codec.width
    return edges if fits else (0, 0, 0, 0)


def _main_track(container: InputContainer, path: Path) -> av.VideoStream:
    tracks = moving_tracks(container)
    if not tracks:
        raise NotVideoError(f"{path}: holds no video track.")
    tracks = [track for track in tracks if track.codec_context is not None]
    if not tracks:
        raise AnvilError(f"{path}: its video is in a codec that cannot be decoded.")
    if len(tracks) > 1:
        tracks = _without_stills(tracks, path)
    # The ffmpeg command's choice: the default track, else the largest.
    track = max(tracks, key=lambda s: (Disposition.default in s.disposition, _area(s)))
    if _area(track):
        check_size(track.codec_context.width, track.codec_context.height, path)
    track.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    track.codec_context.thread_type = "AUTO"
    return track


def _without_stills(tracks: list[av.VideoStream], path: Path) -> list[av.VideoStream]:
    """Leave out a motion photo's photographs, which are larger than its film or the default."""
    counts = Counter({track.index: track.frames for track in tracks})
    if not all(counts.values()):  # only MP4 and AVI say
        counts.clear()
        with _open(path) as container, suppress(av.FFmpegError):
            packets = container.demux([container.streams[track.index] for track in tracks])
            for packet in islice(packets, _PACKETS_COUNTED):
                counts[packet.stream_index] += bool(packet.size)
                if all(counts[track.index] > _MOST_STILLS for track in tracks):
                    break
    most_stills = min(_MOST_STILLS, max(counts.values(), default=0) // 2)
    return [track for track in tracks if counts[track.index] > most_stills] or tracks


def _area(track: av.VideoStream) -> int:
    return track.codec_context.width * track.codec_context.height


def export_vectors(track: av.VideoStream) -> None:
    """Have H.264's decoder attach its motion vectors to each frame."""
    track.codec_context.options |= {"flags2": "+export_mvs"}
    track.codec_context.thread_type = "SLICE"  # frame threads export them before they are whole
