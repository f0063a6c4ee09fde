"""Rounding that never carries a number onto or across a mark that a verdict depends on."""

import math

_MOST_DECIMALS = 6


def decimals_for(value: float, least: int, *marks: float) -> int:
    """Return the fewest decimals, from `least`, that keep the value on its side of every mark."""

    def sides(number: float) -> list[int]:
        return [int(number > mark) - int(number < mark) for mark in marks]

    enough = (n for n in range(least, _MOST_DECIMALS + 1) if sides(round(value, n)) == sides(value))
    return next(enough, least)  # what is closer than that is the noise of floating point


def beside(value: float, least: int, *marks: float, signed: bool = False) -> str:
    """Format a value that will be read against these marks. NaN gives an empty text."""
    decimals = decimals_for(float(value), least, *marks)
    return "" if math.isnan(value) else f"{value:{'+' if signed else ''}z,.{decimals}f}"


def rounded_share(share: float, decimals: int, *marks: float) -> float:
    """Round a share, but never up to a mark or to all, and never down to none."""
    rounded, step = round(share, decimals), 10**-decimals
    for mark in (*marks, 1):
        if share < mark <= rounded:
            return round(mark - step, decimals)
    return step if rounded == 0 < share else rounded


def share_text(share: float, least: int = 0, *marks: float) -> str:
    """Format a share, with more decimals where it would read as none, as all or as a mark."""
    return beside(100 * share, least, 0, 100, *(100 * mark for mark in marks)) + "%"
