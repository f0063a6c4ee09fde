"""An ONNX graph whose weights lie in files beside it counts as one file."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from anvil.errors import AnvilError, one_line
from anvil.system.cache import file_sha256

if TYPE_CHECKING:
    import onnx

MAX_BYTES = 2_000_000_000
"""Just under what one protobuf message can hold."""


def whole_graph(path: Path) -> "onnx.ModelProto":
    return _load(path)[0]


def whole_bytes(path: Path) -> bytes:
    """The weights as one file, with the hash that `whole_sha256` gives."""
    return _merged(path) or path.read_bytes()


def whole_sha256(path: Path) -> str:
    merged = _merged(path)
    return hashlib.sha256(merged).hexdigest() if merged else file_sha256(path)


def _merged(path: Path) -> bytes | None:
    if path.suffix.lower() != ".onnx":
        return None
    model, has_side_files = _load(path)
    return model.SerializeToString() if has_side_files else None


def _load(path: Path) -> tuple["onnx.ModelProto", bool]:
    import onnx

    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
        entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
        sides = {path.parent / entry.value for entry in entries if entry.key == "location"}
        if absent := sorted(side.name for side in sides if not side.is_file()):
            raise AnvilError(f"its weights are in {absent[0]}, which is not beside it")
        if sum(file.stat().st_size for file in (path, *sides)) > MAX_BYTES:
            raise AnvilError("with its weights it is over the limit of 2 GB")
        own_bytes = model.ByteSize()
        onnx.load_external_data_for_model(model, str(path.parent))
    except Exception as error:  # protobuf and the checker share no base class
        raise AnvilError(f"{path}: not a usable ONNX file ({one_line(error)}).") from error
    return model, bool(sides) or model.ByteSize() != own_bytes  # a branch may have some too
