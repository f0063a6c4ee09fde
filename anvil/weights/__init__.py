"""Where a network's weights come from: the hub, this package, or the user's file."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from anvil.cache import cache_folder, file_sha256, write_whole
from anvil.downloads import DownloadError, download, hub_url, peek
from anvil.errors import AnvilError
from anvil.networks import HubCheckpoint, Network

STARTER = "starter"
STARTER_FOLDER = Path(__file__).with_name("starter")
MAX_CHECKPOINT_BYTES = 2 << 30


@dataclass(frozen=True)
class Weights:
    label: str
    """`official`, `mirror`, `starter`, or the name of the user's file."""
    path: Path
    sha256: str


def has_starter(network: Network) -> bool:
    return _starter_path(network).exists()


def can_be_had(network: Network) -> bool:
    """Whether the official weights are cached, or the hub offers them."""
    try:
        return _official_path(network).exists() or bool(peek(_url(_source(network)), 1)[0])
    except DownloadError:
        return False


def starter_weights(network: Network) -> Weights:
    if not has_starter(network):
        raise AnvilError(
            f"{network.name} has no starter weights: use --weights official, "
            f"or --weights {network.name}=FILE."
        )
    path = _starter_path(network)
    return Weights(STARTER, path, file_sha256(path))


def user_weights(network: Network, path: Path) -> Weights:
    """The user's checkpoint, once it is known to fit."""
    if not path.is_file():
        raise AnvilError(f"{path}: no such weights file.")
    if path.stat().st_size > MAX_CHECKPOINT_BYTES:
        raise AnvilError(f"{path}: larger than 2 GB, the limit for a checkpoint.")
    if network.builder:
        _check_fit(network, path)
    # A file called `official` must not pass for the official weights.
    label = path.name if path.suffix else f"./{path.name}"
    return Weights(label, path.resolve(), file_sha256(path))


def official_weights(network: Network) -> Weights:
    """The published checkpoint, downloaded on first use and checked on every use."""
    source, path = _source(network), _official_path(network)
    with FileLock(f"{path}.lock"):
        if not (path.exists() and file_sha256(path).startswith(source.sha256)):
            _fetch(network, path)
        return Weights(source.label, path, file_sha256(path))


def _fetch(network: Network, path: Path) -> None:
    source = _source(network)
    fetched = download(_url(source), path.with_suffix(".download"))
    try:
        if source.member:
            write_whole(fetched, _read_member(fetched, source.member))
        if not file_sha256(fetched).startswith(source.sha256):
            raise AnvilError("its hash differs from the pinned one")
        if not source.sha256:
            _check_fit(network, fetched)
        fetched.replace(path)
    except (AnvilError, zipfile.BadZipFile) as error:
        raise DownloadError(_url(source), f"is not the expected file ({error})") from error
    finally:
        fetched.unlink(missing_ok=True)


def _read_member(archive_path: Path, ending: str) -> bytes:
    # The archives also hold Python files; nothing but the checkpoint is read.
    with zipfile.ZipFile(archive_path) as archive:
        for member in archive.infolist():
            wanted = member.filename.endswith(ending) and "__MACOSX/" not in member.filename
            if wanted and member.file_size <= MAX_CHECKPOINT_BYTES:
                return archive.read(member)
    raise AnvilError(f"it holds no {ending}")


def _check_fit(network: Network, path: Path) -> None:
    from anvil.weights.loading import load_network

    load_network(network, path)


def _source(network: Network) -> HubCheckpoint:
    assert network.official, "a user's graph is its own weights"
    return network.official


def _url(source: HubCheckpoint) -> str:
    return hub_url(source.repository, source.revision, source.filename)


def _starter_path(network: Network) -> Path:
    return STARTER_FOLDER / f"{network.name}.safetensors"


def _official_path(network: Network) -> Path:
    return cache_folder("weights") / f"{network.name}.pt"
