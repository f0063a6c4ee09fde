"""Files from the Hugging Face hub, through its own client, with its cache, token and retries.

That client is patient: with no network it tries for 23 s, and on a silent connection for much
longer. So we first see that the hub answers at all, and then watch that bytes keep coming.
"""

import atexit
import threading
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from time import monotonic
from typing import Any

import huggingface_hub as hub
import psutil
import tenacity
from huggingface_hub import constants
from huggingface_hub.errors import FileMetadataError, HfHubHTTPError, LocalEntryNotFoundError
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from tqdm import tqdm

from anvil.errors import one_line
from anvil.system import downloads
from anvil.system.cache import is_writable
from anvil.system.cancellation import POLL_SECONDS, in_background
from anvil.system.downloads import DownloadError, OnProgress, check_online, download
from anvil.system.drafts import process_folder, remove

CONNECT_SECONDS = 5
STALL_SECONDS = 30
"""With no byte for so long, a download is given up."""
_LIMITED = "if it is limiting your rate, set HF_TOKEN"
_CHUNK_BYTES = 1 << 14


@dataclass(frozen=True)
class HubFile:
    repository: str
    revision: str
    filename: str

    @property
    def url(self) -> str:
        return hub.hf_hub_url(self.repository, self.filename, revision=self.revision)

    def cached(self) -> Path | None:
        """Its copy in the hub's cache, which any program may have put there."""
        found = hub.try_to_load_from_cache(self.repository, self.filename, revision=self.revision)
        return Path(found) if isinstance(found, str) else None

    def is_offered(self) -> bool:
        try:
            self._check_online()
            with self._explained():
                hub.get_hf_file_metadata(self.url, timeout=STALL_SECONDS)
        except DownloadError:
            return False
        return True

    def download(self, report: OnProgress | None = None) -> Path:
        """Fetch all of it into the hub's cache, in place of any copy that is there."""
        self._check_online()
        with self._explained(), _plain_http_in_small_chunks():
            _make_contact(constants.ENDPOINT)
            arrivals = _Arrivals()
            future = in_background(partial(self._fetch, arrivals))
            while not wait([future], POLL_SECONDS).done:
                if monotonic() - arrivals.latest > STALL_SECONDS:
                    cause = f"sent nothing for {STALL_SECONDS} s ({_LIMITED})"
                    raise DownloadError(self.url, cause)
                if report:
                    report(arrivals.done, arrivals.total)
            path = future.result()
        self._remove_killed_attempts(path)
        return path

    # The client tries again when it asks about a file, but not when it then asks for its bytes.
    @tenacity.retry(
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, HfHubHTTPError) and error.response.is_server_error
        ),
        wait=lambda state: downloads.PAUSE(state),
        stop=tenacity.stop_after_attempt(downloads.ATTEMPTS),
        reraise=True,
    )
    def _fetch(self, arrivals: "_Arrivals") -> Path:
        folder = Path(constants.HF_HUB_CACHE)
        if (stale := self.cached()) and stale.is_symlink():
            remove(stale)  # the client would fetch the file, but leave this pointing elsewhere
        path = hub.hf_hub_download(
            self.repository,
            self.filename,
            revision=self.revision,
            cache_dir=folder if is_writable(folder) else process_folder() / "hub",
            force_download=stale is not None,
            tqdm_class=arrivals.bar_class(),
        )
        return Path(path)

    def download_start(
        self, target: Path, count: int, sha256: str, report: OnProgress | None = None
    ) -> Path:
        """Fetch its first `count` bytes, which the hub's client cannot do."""
        self._check_online()
        with self._explained():
            headers = build_hf_headers()
        span = range(count)
        return download(self.url, target, span=span, sha256=sha256, headers=headers, report=report)

    def _check_online(self) -> None:
        check_online(self.url)
        if hub.is_offline_mode():
            raise DownloadError(self.url, "is not asked, as HF_HUB_OFFLINE is set")

    def _remove_killed_attempts(self, path: Path) -> None:
        """The client names each attempt's file anew, and so never takes up or removes one."""
        blobs = path.parents[self.filename.count("/") + 2] / "blobs"
        for attempt in blobs.glob("*.incomplete"):
            if (blobs / attempt.name.partition(".")[0]).exists():
                remove(attempt)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DownloadError:
            raise
        except Exception as error:  # its own, those of its HTTP library, and the disk's
            raise DownloadError(self.url, _reason(error)) from error


def _reason(error: BaseException) -> str:
    if isinstance(error, LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        advice = f" ({_LIMITED})" if status == 429 else ""
        return f"answered HTTP {status}{advice}"
    if isinstance(error, FileMetadataError):
        return "does not answer as the hub does (check HF_ENDPOINT, and any proxy)"
    return f"cannot be reached ({one_line(error).rstrip('.')})"


@contextmanager
def _plain_http_in_small_chunks() -> Iterator[None]:
    """The client reports progress once for each chunk, and its own are 10 MB.

    Xet gains nothing on files this small, and needs further hosts and a writable HF_HOME.
    """
    usual = constants.DOWNLOAD_CHUNK_SIZE, constants.HF_HUB_DISABLE_XET
    constants.DOWNLOAD_CHUNK_SIZE, constants.HF_HUB_DISABLE_XET = _CHUNK_BYTES, True
    try:
        yield
    finally:
        constants.DOWNLOAD_CHUNK_SIZE, constants.HF_HUB_DISABLE_XET = usual


@atexit.register
def _remove_own_attempts() -> None:
    """A download's thread ends with the program, before the client can remove its part."""
    for file in psutil.Process().open_files():
        if file.path.endswith(".incomplete") and Path(file.path).parent.name == "blobs":
            remove(Path(file.path))


@dataclass
class _Arrivals:
    done: int = 0
    total: int = 0
    latest: float = field(default_factory=monotonic)

    def bar_class(self) -> Any:
        """A progress bar that draws nothing."""
        arrivals = self

        class Bar(tqdm):  # type: ignore[type-arg]  # it is generic only in its stubs
            def __init__(self, **options: Any) -> None:
                super().__init__(total=options.get("total"), disable=True)
                arrivals.total = options.get("total") or 0

            def update(self, n: float | None = 1) -> None:
                self.n += n or 0
                arrivals.done, arrivals.latest = int(self.n), monotonic()

        return Bar


@cache
def _make_contact(endpoint: str) -> None:
    """Raise unless a request can be sent to the hub. Only a success is remembered."""
    connected, sent = threading.Event(), threading.Event()

    def trace(event: str, _details: object) -> None:
        if event.endswith("send_request_headers.started"):
            sent.set()
        if sent.is_set() or event.endswith("connect_tcp.complete"):
            connected.set()

    def ask() -> None:
        options: dict[str, Any] = {"follow_redirects": False, "extensions": {"trace": trace}}
        hub.get_session().head(endpoint, timeout=STALL_SECONDS, **options)

    answer = in_background(ask)
    answer.add_done_callback(lambda _: connected.set())
    # A socket's time-out would not do: it starts again for each of the host's addresses.
    if not connected.wait(CONNECT_SECONDS):
        raise DownloadError(endpoint, f"cannot be reached (no connection in {CONNECT_SECONDS} s)")
    while not (answer.done() or sent.wait(POLL_SECONDS)):
        pass
    if not sent.is_set():  # whatever goes wrong after that is for the client's retries
        answer.result()
