"""Reading a checkpoint into its network, strictly and without running any code from the file."""

import argparse
import pkgutil
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from anvil.errors import AnvilError
from anvil.models.layers import Model
from anvil.models.networks import Network

State = dict[str, torch.Tensor]
_WRAPPER_KEYS = "model_state_dict", "state_dict", "model"
_NUMPY_BUILDERS: Any = np.float64(0).__reduce__()[0], np.empty(0).__reduce__()[0]
_PLAIN_VALUES: list[Any] = [
    argparse.Namespace,
    np.ndarray,
    np.dtype,
    *{type(np.dtype(code)) for code in "?bhilqBHILQefd"},
    *_NUMPY_BUILDERS,
    *((one, f"numpy.core.multiarray.{one.__name__}") for one in _NUMPY_BUILDERS),  # before NumPy 2
]
"""What training scripts save beside the weights: their options, and their best score."""


def build_network(network: Network) -> Model:
    if network.builder is None:
        raise AnvilError(f"{network.name} is an ONNX file, so it has no torch module.")
    return pkgutil.resolve_name(network.builder)()


def load_network(network: Network, path: Path, others: Iterable[Network] = ()) -> Model:
    """Load the weights in FP32, as trained. If they fit one of `others`, the error says so."""
    state = read_state(path)
    model = build_network(network)
    if mismatch := _mismatch(network, model, state):
        fitting = [n.name for n in others if not _mismatch(n, build_network(n), state)]
        hint = f" It fits {fitting[0]}." if fitting else ""
        raise AnvilError(f"{path}: not a checkpoint of {network.name}: {mismatch}.{hint}")
    model.load_state_dict(_for_inference(network, state))
    return model.eval()


def read_state(path: Path) -> State:
    """Read a safetensors or torch file, and drop the prefixes that training wrappers add."""
    content = read_checkpoint(path)
    if isinstance(content, Mapping):
        content = next((content[key] for key in _WRAPPER_KEYS if key in content), content)
    if not isinstance(content, Mapping):
        raise AnvilError(f"{path}: holds no state dictionary.")
    return {
        without_wrappers(str(key)): value
        for key, value in content.items()
        if isinstance(value, torch.Tensor)
    }


def read_checkpoint(path: Path) -> object:
    """Read all that the file holds, without running any code from it."""
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
            file.seek(0)
            if is_safetensors:
                content: object = safetensors.torch.load(file.read())
            else:
                with torch.serialization.safe_globals(_PLAIN_VALUES):
                    content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # the unpickler raises whatever the bytes provoke
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise AnvilError(
                f"{path}: not a readable checkpoint, since it holds a {named[1]}, whose loading "
                "would run code. Save the weights alone: torch.save(model.state_dict(), PATH)."
            ) from error
        raise AnvilError(
            f"{path}: not a readable checkpoint (it must be a whole safetensors file, "
            "or a torch file that holds only tensors and plain values)."
        ) from error
    return content


def without_wrappers(key: str) -> str:
    """The key as it would be without `DataParallel` and `torch.compile` around the network."""
    return key.removeprefix("module.").removeprefix("_orig_mod.").removeprefix("module.")


def _for_inference(network: Network, state: State) -> State:
    return {key: value for key, value in state.items() if not key.startswith(network.training_keys)}


def _mismatch(network: Network, model: Model, state: State) -> str | None:
    wanted, given = model.state_dict(), _for_inference(network, state)
    if missing := [key for key in wanted if key not in given]:
        return f"it lacks {len(missing)} of the {len(wanted)} keys, such as '{missing[0]}'"
    for key, tensor in wanted.items():
        if given[key].shape != tensor.shape:
            return f"'{key}' has shape {list(given[key].shape)}, not {list(tensor.shape)}"
    if extra := [key for key in given if key not in wanted]:
        return f"it has {len(extra)} unknown keys, such as {extra[0]!r}"
    return None
