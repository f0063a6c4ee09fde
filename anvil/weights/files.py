"""Weights that are on this machine from the start: the package's own, and the user's."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from anvil.errors import AnvilError
from anvil.messages import option
from anvil.models.networks import Network
from anvil.system.cache import file_sha256
from anvil.weights.side_files import whole_sha256

AUTO, OFFICIAL, STARTER = "auto", "official", "starter"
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


def starter_weights(network: Network) -> Weights:
    if not has_starter(network):
        raise AnvilError(
            f"{network.name} has no starter weights: use {option('weights', OFFICIAL)}, "
            f"or {option('weights/own', f'{network.name}=FILE')}."
        )
    path = _starter_path(network)
    return Weights(STARTER, path, file_sha256(path))


def user_weights(network: Network, path: Path, others: Iterable[Network] = ()) -> Weights:
    """Check that the user's file fits. If it fits one of `others` instead, the error says so."""
    weights = file_weights(path)
    if network.builder:
        check_fit(network, path, others)
    return weights


def file_weights(path: Path) -> Weights:
    if not path.is_file():
        raise AnvilError(f"{path}: no such weights file.")
    if path.stat().st_size > MAX_CHECKPOINT_BYTES:
        raise AnvilError(f"{path}: larger than 2 GB, the limit for a checkpoint.")
    # A file called `official` must not pass for the official weights.
    label = path.name if path.suffix else f"./{path.name}"
    return Weights(label, path.resolve(), whole_sha256(path))


def check_fit(network: Network, path: Path, others: Iterable[Network] = ()) -> None:
    """Raise `AnvilError` unless the file loads strictly. This imports torch."""
    from anvil.weights.loading import load_network

    load_network(network, path, others)


def _starter_path(network: Network) -> Path:
    return STARTER_FOLDER / f"{network.name}.safetensors"
