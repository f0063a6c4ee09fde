"""Published checkpoints. Each is checked once, and then kept in our cache under its own hash."""

import hashlib
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from anvil.errors import AnvilError, one_line
from anvil.models.networks import HubCheckpoint, Network
from anvil.system.cache import cache_folder, file_sha256, writable_folder
from anvil.system.cancellation import interruptible
from anvil.system.downloads import DownloadError, OnProgress, WrongFileError
from anvil.system.drafts import remove_abandoned, scratch_folder, write_whole
from anvil.weights.files import MAX_CHECKPOINT_BYTES, Weights, check_fit

if TYPE_CHECKING:
    from anvil.system.hub import HubFile

_NAMED_DIGITS = 32


def official_weights(network: Network, report: OnProgress | None = None) -> Weights:
    """Download the published checkpoint on first use, or raise `DownloadError`."""
    if kept := _kept(network, cache_folder("weights")):
        return kept
    folder = writable_folder("weights")

    @FileLock(folder / f"{network.name}-download.lock")
    def fetch_once() -> Weights:
        return _kept(network, folder) or _fetch(network, folder, report)

    return interruptible(fetch_once)


def can_be_had(network: Network) -> bool:
    """Whether the official weights are on this machine, or the hub offers them."""
    if network.official is None:
        return False
    file = _hub_file(network)
    return bool(_kept(network, cache_folder("weights")) or file.cached() or file.is_offered())


def _kept(network: Network, folder: Path) -> Weights | None:
    source = _source(network)
    for path in sorted(folder.glob(f"{network.name}-{'?' * _NAMED_DIGITS}.pt")):
        sha256 = file_sha256(path)
        if path.name == _name(network, sha256) and sha256.startswith(source.sha256):
            return Weights(source.label, path, sha256)
    return None


def _fetch(network: Network, folder: Path, report: OnProgress | None) -> Weights:
    file, data = _hub_file(network), None
    if cached := file.cached():
        with suppress(WrongFileError):  # that copy is damaged
            data = _checkpoint_in(cached, network)
    data = data or _checkpoint_in(file.download(report), network)
    sha256 = hashlib.sha256(data).hexdigest()
    path = folder / _name(network, sha256)
    remove_abandoned(folder)
    write_whole(path, data)
    return Weights(_source(network).label, path, sha256)


def _checkpoint_in(path: Path, network: Network) -> bytes:
    """Return the checkpoint's bytes, which must have the pinned hash or else load strictly."""
    source, url = _source(network), _hub_file(network).url
    try:
        data = _read_member(path, source.member) if source.member else path.read_bytes()
    except (AnvilError, zipfile.BadZipFile, zlib.error) as error:
        raise WrongFileError(url, one_line(error)) from error
    if not hashlib.sha256(data).hexdigest().startswith(source.sha256):
        raise WrongFileError(url, "its hash differs from the pinned one")
    if not source.sha256:
        with scratch_folder() as scratch:
            (checkpoint := scratch / "checkpoint").write_bytes(data)
            try:
                check_fit(network, checkpoint)
            except AnvilError as error:
                cause = one_line(error).removeprefix(f"{checkpoint}: ")
                raise WrongFileError(url, cause.rstrip(".")) from error
    return data


def _read_member(archive_path: Path, ending: str) -> bytes:
    # The archives also hold Python files; nothing but the checkpoint is read.
    with zipfile.ZipFile(archive_path) as archive:
        for member in archive.infolist():
            wanted = member.filename.endswith(ending) and "__MACOSX/" not in member.filename
            if wanted and member.file_size <= MAX_CHECKPOINT_BYTES:
                return archive.read(member)
    raise AnvilError(f"it holds no {ending}")


def _name(network: Network, sha256: str) -> str:
    return f"{network.name}-{sha256[:_NAMED_DIGITS]}.pt"


def _source(network: Network) -> HubCheckpoint:
    if network.official is None:
        error = DownloadError(network.name, "has no published weights")
        error.brief = f"{network.name} has no published weights"
        raise error
    return network.official


def _hub_file(network: Network) -> "HubFile":
    from anvil.system.hub import HubFile  # the hub's client is slow to import

    return HubFile(*_source(network).file)
