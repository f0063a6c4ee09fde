"""Work on the truth that all candidates share, as far as memory allows.

Note [Kept work]: VGG's features of one 4K frame take 4 GB, and a span may have 31 such frames. So
all metrics and spans of a process draw on one allowance. What does not fit in it is computed again
for each candidate, which changes the time and never a score.
"""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from anvil.system.machine import total_memory
from evaluation.protocol.span import Span

ALLOWANCE_BYTES = 4.6e9
_MOST_OF_MEMORY = 0.3
_COPIES_OF_A_SPAN = 5
"""A run holds up to three spans, and one candidate's frames as arrays and as PNG files."""
_kept: WeakKeyDictionary["Shared", int] = WeakKeyDictionary()
_keeping = Lock()


class Shared:
    """Arrays or tensors, made when first asked for. Several threads may ask at once."""

    def __init__(self, span: Span, compute: Callable[[], Sequence[Any]]) -> None:
        self._compute, self._lock = compute, Lock()
        self._arrays: Sequence[Any] | None = None
        frames = _COPIES_OF_A_SPAN * (len(span.truths) + 2) * span.truths[0].nbytes
        self._allowance = min(ALLOWANCE_BYTES, _MOST_OF_MEMORY * total_memory()) - frames

    def __call__(self) -> Sequence[Any]:
        with self._lock:
            if self._arrays is not None:
                return self._arrays
            arrays = self._compute()
            size = sum(array.nbytes for array in arrays)
            with _keeping:
                if sum(_kept.values()) + size <= self._allowance:
                    _kept[self], self._arrays = size, arrays
            return arrays
