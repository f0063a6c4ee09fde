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


def all_of(names: list[str]) -> str:
    """Such as `a, b and c`. There must be at least one."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def count_of(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
