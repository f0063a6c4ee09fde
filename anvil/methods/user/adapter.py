"""Calling a user's module or function as our own networks are called."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from anvil.errors import AnvilError

_TIME_NAMES = "t", "time", "timestep", "time_step", "embt"
_FRAME_KEYS = "frame", "imgt_pred"
_BY_POSITION = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


class Adapter(nn.Module):
    """Takes two frames and perhaps a plane of `t`, and returns the made frame in a tuple."""

    def __init__(self, target: Callable[..., Any]) -> None:
        super().__init__()
        self.model = target
        self.time_parameter = _time_parameter(target)
        self.training = False

    def forward(self, first: Tensor, last: Tensor, t: Tensor | None = None) -> tuple[Tensor]:
        # Copies, since the code may change its inputs in place.
        arguments, keywords = [first.clone(), last.clone()], {}
        if t is not None and isinstance(self.time_parameter, str):
            keywords[self.time_parameter] = t[..., :1, :1].clone()
        elif t is not None:
            arguments.append(t[..., :1, :1].clone())
        return (_frame_in(self.model(*arguments, **keywords), first.shape),)


def _time_parameter(target: Callable[..., Any]) -> int | str | None:
    """Its position or its name. An optional third parameter may well be a scale, or a flag."""
    if isinstance(target, torch.jit.ScriptModule):
        return 2 if len(target.forward.schema.arguments) > 3 else None  # type: ignore[attr-defined]
    try:
        signature = inspect.signature(target.forward if isinstance(target, nn.Module) else target)
    except (TypeError, ValueError):
        return None
    parameters = list(signature.parameters.values())
    third = parameters[2] if len(parameters) > 2 and parameters[2].kind in _BY_POSITION else None
    found: int | str | None = next((p.name for p in parameters[2:] if p.name in _TIME_NAMES), None)
    if third and (third.name == found or (third.default is third.empty and not found)):
        found = 2
    try:
        signature.bind(*[0] * (3 if found == 2 else 2), **{found: 0} if type(found) is str else {})
    except TypeError:
        raise AnvilError(
            f"it takes ({', '.join(signature.parameters)}), but is called as (first, last) or "
            "(first, last, t). Wrap it in a function that is."
        ) from None
    return found


def _frame_in(result: object, shape: torch.Size) -> Tensor:
    """Order proves nothing: many networks return their warped inputs before the frame."""
    if isinstance(result, Mapping):
        result = next((result[key] for key in _FRAME_KEYS if key in result), result)
    tensors = dict(_tensors(result, "result"))
    frames = {name: x for name, x in tensors.items() if x.shape == shape} or tensors
    if not frames:
        raise AnvilError(f"its output is {type(result).__name__}, and holds no tensor.")
    if len({id(x) for x in frames.values()}) > 1 and frames is not tensors:
        raise AnvilError(
            f"which of its outputs is the frame cannot be told ({', '.join(frames)}). Wrap it in "
            "a function that returns only the frame."
        )
    return next(iter(frames.values()))


def _tensors(value: object, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, np.ndarray):
        yield name, torch.from_numpy(value.copy())
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors(item, f"{name}[{key!r}]")
