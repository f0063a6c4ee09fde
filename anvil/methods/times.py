"""How a method reaches a time `t`.

Note [Other times]: a method that knows about time makes any frame in one step. One that saw only
the midpoint makes the middle frame, then the middle of the half that holds `t`, and so on. Five
halvings reach every thirty-second. For any other time it gives the nearest of those, which is
never further off than 1/64 of the span.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from anvil.methods.made import BadFrameError, Made
from anvil.motion import MIDPOINT
from anvil.motion.pair import Pair

DIRECT, RECURSIVE, NEAREST = "direct", "recursive", "nearest"
STEPS = 32

Result = Made | BadFrameError


def t_rule(makes_any_time: bool, t: float) -> str:
    if makes_any_time or t == MIDPOINT:
        return DIRECT
    return RECURSIVE if float(t * STEPS).is_integer() else NEAREST


def passes_per_frame(makes_any_time: bool, factor: int) -> float:
    """How many frames are made for each that is wanted, counting those on the way to it."""
    if makes_any_time:
        return 1
    made = set()
    for step in (round(k / factor * STEPS) for k in range(1, factor)):
        width = STEPS
        while step % width:
            made.add(step - step % width + width // 2)
            width //= 2
    return len(made) / (factor - 1)


def by_halving(
    make_middles: Callable[[list[Pair]], Iterable[Result]], requests: list[tuple[Pair, float]]
) -> list[Result]:
    """Answer each request from middle frames alone, each of which is made once.

    The frames of one pair share the time of those that were made only on the way to them.
    """
    wanted = [(pair, round(t * STEPS)) for pair, t in requests]
    made: dict[tuple[Pair, int], Result] = {}
    for pair, _ in wanted:
        made[pair, 0], made[pair, STEPS] = Made(pair.first), Made(pair.last)
    width = STEPS
    while width > 1:
        halves = {}
        for pair, step in (place for place in wanted if place not in made):
            start = step - step % width
            ends = made[pair, start], made[pair, start + width]
            if isinstance(ends[0], Made) and isinstance(ends[1], Made):
                half = pair if width == STEPS else Pair(ends[0].frame, ends[1].frame)
                halves[pair, start + width // 2] = half
            else:
                made[pair, start + width // 2] = ends[isinstance(ends[0], Made)]
        for place, result in zip(halves, make_middles(list(halves.values())), strict=True):
            is_kept = len(requests) == 1 or not isinstance(result, Made)
            made[place] = result if is_kept else _frame_alone(result)
        width //= 2

    on_the_way: dict[Pair, list[Made]] = defaultdict(list)
    for place in made.keys() - set(wanted):
        if isinstance(result := made[place], Made):
            on_the_way[place[0]].append(result)
    counts = Counter(pair for pair, _ in wanted)
    return [_charged(made[pair, step], on_the_way[pair], counts[pair]) for pair, step in wanted]


def _frame_alone(result: Result) -> Result:
    """A network's other outputs are many times the size of its frame."""
    return replace(result, outputs={}, pair=None) if isinstance(result, Made) else result


def _charged(result: Result, others: list[Made], count: int) -> Result:
    if not isinstance(result, Made) or result.time_ms is None:
        return result
    extra = sum(other.time_ms or 0 for other in others)
    return replace(result, time_ms=result.time_ms + extra / count)
