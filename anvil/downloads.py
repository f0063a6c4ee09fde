"""Downloads that resume, and that are checked before they get their name."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import httpx
import tenacity
from filelock import FileLock

from anvil.cache import file_sha256
from anvil.errors import AnvilError, one_line

T = TypeVar("T")
OnProgress = Callable[[int, int], None]
"""Called with the bytes on disk and the bytes expected."""
TIMEOUT = httpx.Timeout(30, connect=5)


class DownloadError(AnvilError):
    def __init__(self, url: str, cause: str) -> None:
        super().__init__(f"{url} {cause}.")
        self.brief = f"{urlsplit(url).netloc} {cause}"
        """The same for every file of a host that is out of reach."""


class ChangedError(DownloadError):
    """The server's file is not the one that was there before."""


def is_offline() -> bool:
    return os.environ.get("ANVIL_EVAL_OFFLINE", "") not in ("", "0")


def hub_url(repository: str, revision: str, filename: str) -> str:
    """A file on the Hugging Face hub. Its own client retries for 23 s where there is no network."""
    endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    return f"{endpoint}/{repository}/resolve/{revision}/{filename}"


def peek(url: str, count: int) -> tuple[bytes, int, bool]:
    """The file's first bytes, its length, and whether the server sends parts of it on request."""
    with _explained(url), _request(url, 0, count) as reply:
        head = next(reply.iter_bytes(count), b"")
        return head, _whole_length(reply), reply.status_code == httpx.codes.PARTIAL_CONTENT


def download(
    url: str,
    target: Path,
    *,
    span: range | None = None,
    total_bytes: int | None = None,
    start: bytes = b"",
    sha256: str = "",
    report: OnProgress | None = None,
) -> Path:
    """Fetch `url`, or that `span` of its bytes, unless `target` exists.

    The server's file must be `total_bytes` long. What arrives must begin with `start`, and its hash
    with `sha256`. An interrupted download goes on where it stopped, in a later process too.
    """
    part = target.with_name(f"{target.name}.part")
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if target.exists():
            return target
        with _explained(url):
            _append_rest(url, part, span, total_bytes, report)
        with part.open("rb") as file:
            starts_rightly = file.read(len(start)) == start
        length = len(span) if span else total_bytes
        if not starts_rightly:
            fault = "it starts wrongly"
        elif length not in (None, part.stat().st_size):
            fault = f"{part.stat().st_size:,} bytes came, not {length:,}"
        elif sha256 and not file_sha256(part).startswith(sha256):
            fault = "its hash differs"
        else:
            return part.replace(target)
        part.unlink()
        raise DownloadError(url, f"is not the expected file ({fault})")


@tenacity.retry(
    retry=tenacity.retry_if_exception_type((httpx.RemoteProtocolError, httpx.ReadError)),
    stop=tenacity.stop_after_attempt(4),
    reraise=True,
)
def _append_rest(
    url: str, part: Path, span: range | None, total_bytes: int | None, report: OnProgress | None
) -> None:
    have = part.stat().st_size if part.exists() else 0
    # The last byte is fetched again, so that a part that is complete still asks for a valid range.
    have = max(have - 1, 0)
    offset = span.start if span else 0
    with _request(url, offset + have, span.stop if span else None) as reply:
        length = _whole_length(reply)
        if total_bytes and length and length != total_bytes:
            part.unlink(missing_ok=True)
            raise ChangedError(url, f"is {length:,} bytes long, not {total_bytes:,} as before")
        if reply.status_code != httpx.codes.PARTIAL_CONTENT:
            have = 0
        with part.open("ab") as file:
            file.truncate(have)
            for chunk in reply.iter_bytes():
                have += file.write(chunk[: len(span) - have] if span else chunk)
                if report:
                    report(have, len(span) if span else length)
                if span and have == len(span):
                    break


@contextmanager
def _request(url: str, first: int, end: int | None) -> Iterator[httpx.Response]:
    if is_offline():
        raise DownloadError(url, "is not asked, as ANVIL_EVAL_OFFLINE is set")
    headers = {"Range": f"bytes={first}-{end - 1 if end else ''}", "Accept-Encoding": "identity"}
    with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=TIMEOUT) as reply:
        yield reply.raise_for_status()


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPStatusError as error:
        raise DownloadError(url, f"answered HTTP {error.response.status_code}") from error
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise DownloadError(url, f"cannot be reached ({one_line(error)})") from error


def _whole_length(reply: httpx.Response) -> int:
    stated = reply.headers.get("Content-Range", reply.headers.get("Content-Length", ""))
    length = stated.rpartition("/")[2]
    return int(length) if length.isdecimal() else 0


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start `work` on a thread that, unlike an executor's, does not hold up the program's exit."""
    future: Future[T] = Future()

    def settle() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=settle, daemon=True).start()
    return future
