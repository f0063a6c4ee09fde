"""A y4m file on a web server, of which only the frames in use are fetched."""

from collections.abc import Sequence
from pathlib import Path

from anvil.system.cache import cache_path, cached_as, digest_of, forget
from anvil.system.downloads import ChangedError, OnProgress, download, peek
from anvil.system.drafts import remove
from anvil.video.contents import reading
from anvil.video.raw import HEAD_BYTES, RawClip, y4m_layout


class RemoteY4m(RawClip):
    def __init__(self, url: str) -> None:
        self.url = url

        def probe() -> tuple[str, int, bool]:
            head, total_bytes, takes_ranges = peek(url, HEAD_BYTES)
            y4m_layout(head, total_bytes, url)  # an error page must not be remembered
            return head.hex(), total_bytes, takes_ranges

        # Remembered, so that what has been fetched can be read with no network.
        known = cached_as(tuple[str, int, bool], "indexes", digest_of(url), probe)
        head, total_bytes, self._takes_ranges = known
        self._head, self.total_bytes = bytes.fromhex(head), total_bytes
        version = digest_of(url, head, total_bytes)[:8]
        self._folder = f"{url.rpartition('/')[2]}-{version}"
        self._whole = self._path("whole.y4m")
        super().__init__(y4m_layout(self._head, total_bytes, url), url)

    @property
    def is_whole(self) -> bool:
        return self._whole.exists()

    def fetch_whole(self, report: OnProgress | None = None) -> Path:
        self._fetch(self._whole, None, self._head, report)
        for piece in self._whole.parent.glob("*.frame*"):
            remove(piece)
        return self._whole

    def fetch(self, indices: Sequence[int], report: OnProgress) -> None:
        """Put these frames on this machine, with no others if the server takes ranges."""
        if not self._takes_ranges:
            self.fetch_whole(report)
            return
        total = self.bytes_to_fetch(indices)
        for index in indices:
            self._fetch(self._piece(index), self.layout.span(index), b"FRAME")
            report(total - self.bytes_to_fetch(indices), total)

    def bytes_to_fetch(self, indices: Sequence[int]) -> int:
        if self.is_whole:
            return 0
        if not self._takes_ranges:
            return self.total_bytes
        return sum(len(self.layout.span(i)) for i in indices if not self._piece(i).exists())

    def identity(self, index: int) -> str:
        return f"{self.url}:{index}"

    def stored_frame(self, index: int) -> bytes:
        if self._takes_ranges and not self.is_whole:
            piece = self._fetch(self._piece(index), self.layout.span(index), b"FRAME")
            with reading(piece):
                return piece.read_bytes()
        return self.layout.read(self._whole if self.is_whole else self.fetch_whole(), index)

    def _fetch(
        self, target: Path, span: range | None, start: bytes, report: OnProgress | None = None
    ) -> Path:
        url, length = self.url, self.total_bytes
        try:
            return download(url, target, span=span, total_bytes=length, start=start, report=report)
        except ChangedError:
            forget("indexes", digest_of(url))
            raise

    def _piece(self, index: int) -> Path:
        return self._path(f"{index}.frame")

    def _path(self, name: str) -> Path:
        return cache_path("datasets", f"{self._folder}/{name}")
