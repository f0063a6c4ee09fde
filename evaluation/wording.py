"""Small pieces of sentences that every layer needs."""


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def first_few(names: list[str], most: int = 3) -> str:
    """Such as `a, b, c and 12 more`."""
    listed, more = ", ".join(names[:most]), len(names) - most
    return f"{listed} and {more:,} more" if more > 0 else listed


def telling_decimals(values: list[float], decimals: int) -> int:
    """Return so many decimals, or up to three more if one of the values would look like 0.

    Whether an interval includes 0 decides a verdict, so rounding must not hide its ends' signs.
    """
    for more in range(decimals, decimals + 3):
        if all(round(value, more) or not value for value in values):
            return more
    return decimals + 3


def percent(share: float) -> str:
    """Round to a whole percentage, but to 0% or 100% only if that is exact."""
    text = f"{share:.0%}"
    return text if share in (0, 1) else {"0%": "<1%", "100%": ">99%"}.get(text, text)
