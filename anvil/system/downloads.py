"""Downloads that resume, and that are checked before they get their name."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import httpx
import tenacity
from filelock import FileLock
from socksio import SOCKSError

from anvil.errors import AnvilError, one_line
from anvil.system.cache import file_sha256
from anvil.system.cancellation import check_cancelled, interruptible

T = TypeVar("T")
OnProgress = Callable[[int, int], None]
"""Called with the bytes on disk and the bytes expected."""
TIMEOUT = httpx.Timeout(20, connect=5)
PAUSE = tenacity.wait_exponential(0.5)
"""Between attempts, unless the server names a time."""
ATTEMPTS, _PATIENCE_SECONDS = 6, 90

_answering_hosts: set[str] = set()
"""Those that have replied to this process. With no network, nothing is worth trying again."""


class DownloadError(AnvilError):
    def __init__(self, url: str, cause: str) -> None:
        super().__init__(f"{url} {cause}.")
        self.brief = f"{_host(url)} {cause}"
        """The same for every file of a host that is out of reach."""


class ChangedError(DownloadError):
    """The server's file is not the one that was there before."""


class WrongFileError(DownloadError):
    def __init__(self, url: str, fault: str) -> None:
        super().__init__(url, f"is not the expected file ({fault})")
        self.brief = f"{_host(url)} sent a wrong {url.rpartition('/')[2]} ({fault})"


def check_online(url: str) -> None:
    if os.environ.get("ANVIL_EVAL_OFFLINE", "") not in ("", "0"):
        raise DownloadError(url, "is not asked, as ANVIL_EVAL_OFFLINE is set")


def peek(url: str, count: int) -> tuple[bytes, int, bool]:
    """The file's first bytes, its length, and whether the server sends parts of it on request."""

    def ask() -> tuple[bytes, int, bool]:
        with _request(url, 0, count, {}) as reply:
            head = next(reply.iter_bytes(count), b"")
            return head, _whole_length(reply), reply.status_code == httpx.codes.PARTIAL_CONTENT

    return interruptible(partial(_with_retries, url, ask))


def download(
    url: str,
    target: Path,
    *,
    span: range | None = None,
    total_bytes: int | None = None,
    start: bytes = b"",
    sha256: str = "",
    headers: Mapping[str, str] | None = None,
    report: OnProgress | None = None,
) -> Path:
    """Fetch `url`, or that `span` of its bytes, unless `target` exists.

    The server's file must be `total_bytes` long. What arrives must begin with `start`, and its hash
    with `sha256`. An interrupted download goes on where it stopped, in a later process too.
    """
    if target.exists():  # before the lock, which a read-only folder would refuse
        return target
    check_online(url)
    part = part_of(target)
    target.parent.mkdir(parents=True, exist_ok=True)

    @FileLock(f"{target}.lock")
    def fetch() -> Path:
        if target.exists():
            return target
        append = partial(_append_more, url, part, span, total_bytes, headers or {}, report)
        while not _with_retries(url, append):
            pass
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
        raise WrongFileError(url, fault)

    return interruptible(fetch)


def part_of(path: Path) -> Path:
    """Where a download is until it is whole."""
    return path.with_name(f"{path.name}.part")


def receipt_of(path: Path) -> Path:
    """The empty file that marks a download, or its part, as ours where its name does not."""
    return path.with_name(f".{path.name.removesuffix('.part')}.downloaded-by-anvil-eval")


def _append_more(
    url: str,
    part: Path,
    span: range | None,
    total_bytes: int | None,
    headers: Mapping[str, str],
    report: OnProgress | None,
) -> bool:
    """True once the part is whole. False if it grew before the connection broke."""
    before = part.stat().st_size if part.exists() else 0
    # The last byte is fetched again, so that a part that is complete still asks for a valid range.
    have = max(before - 1, 0)
    offset = span.start if span else 0
    with _request(url, offset + have, span.stop if span else None, headers) as reply:
        length = _whole_length(reply)
        if total_bytes and length and length != total_bytes:
            part.unlink(missing_ok=True)
            raise ChangedError(url, f"is {length:,} bytes long, not {total_bytes:,} as before")
        is_range = reply.status_code == httpx.codes.PARTIAL_CONTENT
        if not is_range:
            if offset:
                raise DownloadError(url, "sent the whole file where a part was asked for")
            have = 0
        try:
            with part.open("ab") as file:
                file.truncate(have)
                for chunk in reply.iter_bytes():
                    check_cancelled()
                    have += file.write(chunk[: len(span) - have] if span else chunk)
                    if report:
                        report(have, len(span) if span else length)
                    # A range is read to its end, so that its connection serves the next one.
                    if span and have == len(span) and not is_range:
                        break
        except httpx.TransportError:
            if is_range and have > before:
                return False
            raise
    return True


@contextmanager
def _request(
    url: str, first: int, end: int | None, headers: Mapping[str, str]
) -> Iterator[httpx.Response]:
    check_cancelled()
    check_online(url)
    asked = {"Range": f"bytes={first}-{end - 1 if end else ''}", "Accept-Encoding": "identity"}
    with client().stream("GET", url, headers={**headers, **asked}, timeout=TIMEOUT) as reply:
        _answering_hosts.add(_host(url))
        yield reply.raise_for_status()


@cache
def client() -> httpx.Client:
    """One for the process, so that thousands of ranges share a connection."""
    return httpx.Client(follow_redirects=True)


def _with_retries(url: str, attempt: Callable[[], T]) -> T:
    def may_pass(error: BaseException) -> bool:
        if isinstance(error, httpx.HTTPStatusError):
            return error.response.is_server_error or error.response.status_code in (408, 429)
        return isinstance(error, httpx.TransportError) and _host(url) in _answering_hosts

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        wait=_pause,
        stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_before_delay(_PATIENCE_SECONDS),
        reraise=True,
    )
    try:
        return retrying(attempt)
    except httpx.HTTPStatusError as error:
        later = ", and is still busy, so try again later" if may_pass(error) else ""
        raise DownloadError(url, f"answered HTTP {error.response.status_code}{later}") from error
    # A ValueError comes of a proxy of a kind that httpx does not know, such as socks4.
    except (httpx.HTTPError, httpx.InvalidURL, SOCKSError, ValueError) as error:
        raise DownloadError(url, f"cannot be reached ({one_line(error)})") from error


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, httpx.HTTPStatusError):
        named = error.response.headers.get("Retry-After", "")
        if named.isdecimal():
            return int(named)
    return PAUSE(state)


def _host(url: str) -> str:
    return url.partition("//")[2].partition("/")[0].rpartition("@")[2]


def _whole_length(reply: httpx.Response) -> int:
    stated = reply.headers.get("Content-Range", reply.headers.get("Content-Length", ""))
    length = stated.rpartition("/")[2]
    return int(length) if length.isdecimal() else 0
