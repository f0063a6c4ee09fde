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


def count_of(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
