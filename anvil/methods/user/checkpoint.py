"""Finding a module's weights in a checkpoint, under whatever names a training script saved them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from torch import Tensor, nn

from anvil.errors import AnvilError
from anvil.weights.loading import read_checkpoint, without_wrappers

_OPTIONAL = "num_batches_tracked"  # old checkpoints lack it, and inference does not use it


def load_checkpoint(module: nn.Module, path: Path, name: str) -> tuple[str, ...]:
    """Load every weight, or raise `AnvilError`. Return the first parts of the keys left unused."""
    given = dict(_flattened(read_checkpoint(path), ""))
    wanted = {key: x for key, x in module.state_dict().items() if not key.endswith(_OPTIONAL)}
    if not wanted:
        raise AnvilError(f"{path}: {name} has no weights to load.")
    # The module may wrap the network that was saved, and the checkpoint may wrap it too.
    parts = next(iter(wanted)).split(".")
    leads = ["".join(f"{part}." for part in parts[:count]) for count in range(len(parts))]
    tries = [
        (prefix, {key: prefix + tail for key, tail in tails.items()})
        for lead in leads
        if all(key.startswith(lead) for key in wanted)
        for tails in [{key: without_wrappers(key.removeprefix(lead)) for key in wanted}]
        for prefix in _prefixes(given, list(tails.values()))
    ]
    fitting = {
        tuple(keys.values()): (p, keys) for p, keys in tries if given.keys() >= {*keys.values()}
    }
    if not fitting:
        best = max(
            (keys for _, keys in tries), key=lambda k: len(given.keys() & k.values()), default={}
        )
        missing = [key for key in wanted if best.get(key) not in given]
        raise AnvilError(
            f"{path}: not a checkpoint of {name}: it lacks {len(missing)} of the {len(wanted)} "
            f"keys, such as '{missing[0]}'."
        )
    choices = list(fitting.values())
    if len(choices) > 1:
        prefixes = " and ".join(f"'{prefix}'" for prefix, _ in choices[:3])
        raise AnvilError(
            f"{path}: it holds several sets of weights for {name}, under {prefixes}. Save the one "
            "that you mean in a file of its own, or load it in a wrapper."
        )
    prefix, keys = choices[0]
    for key, tensor in wanted.items():
        if (shape := given[keys[key]].shape) != tensor.shape:
            raise AnvilError(
                f"{path}: not a checkpoint of {name}: '{key}' has shape {list(shape)}, not "
                f"{list(tensor.shape)}."
            )
    module.load_state_dict({key: given[keys[key]] for key in wanted}, strict=False)
    unused = [key for key in given.keys() - keys.values() if not key.endswith(_OPTIONAL)]
    beside = (key.removeprefix(prefix) for key in unused if key.startswith(prefix))
    return tuple(sorted({key.partition(".")[0] for key in beside}))


def _flattened(content: object, prefix: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(content, Tensor):
        yield without_wrappers(prefix.removesuffix(".")), content
    elif isinstance(content, Mapping):
        for key, value in content.items():
            yield from _flattened(value, f"{prefix}{key}.")


def _prefixes(given: Mapping[str, Tensor], tails: list[str]) -> list[str]:
    """Those under which the first or the last of these keys is found."""
    ends = tails[0], tails[-1]
    found = (
        key.removesuffix(end) for key in given for end in ends if f".{key}".endswith(f".{end}")
    )
    return list(dict.fromkeys(found))
