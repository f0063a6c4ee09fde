"""Timestamps as seconds: ISO 8601, clock times without a date, Unix time, or time since a start."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evaluation.profiling.timing.sheets import Sheet

_STAMPS = "timestamp", "time", "datetime"
_ELAPSED = {"elapsed_s": 1, "timestamp_s": 1, "elapsed_ms": 1000, "timestamp_ms": 1000}
CLOCK_COLUMNS = (*_STAMPS, *_ELAPSED)
_HOUR, _DAY = 3600, 86400
_CLOCK_TIMES = {
    r"(?:[01]?[0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?": _DAY,
    r"[0-5][0-9]:[0-5][0-9]\.[0-9]+": _HOUR,  # what a spreadsheet leaves of 09:34:16.778
}
_UNIX_SECONDS = 1e9, 1e10
_EXPECTED = "a time such as 09:34:16.778 or 2026-03-27T09:34:16.778 (or name the column elapsed_s)"


@dataclass(frozen=True)
class Clock:
    seconds: "pd.Series[float]"
    """By line number, and counting on through midnight."""
    period: int | None = None
    """After how many seconds it starts again, if it has no date."""
    utc_offset: float | None = None

    @property
    def tick(self) -> float:
        """The clock's resolution in seconds, or a millisecond if it is finer than that."""
        ms = (self.seconds * 1000).round()
        return next(step for step in (1000, 100, 10, 1) if not (ms % step).any()) / 1000

    def on(self, other: "Clock") -> "pd.Series[float]":
        """Convert these times to the other clock."""
        seconds = self.seconds
        if None in (self.utc_offset, other.utc_offset):  # a time with no zone is local time
            seconds = seconds + (self.utc_offset or 0) - (other.utc_offset or 0)
        if period := min(filter(None, (self.period, other.period)), default=None):
            seconds = seconds + period * round((other.seconds.median() - seconds.median()) / period)
        return seconds


def read_clock(sheet: Sheet) -> Clock | None:
    """Read the timestamps, if any. Rows without one, such as totals, are dropped from the sheet."""
    name = sheet.first_of(CLOCK_COLUMNS)
    if name is None:
        return None
    per_second = _ELAPSED.get(name)
    clock = Clock(sheet.numbers(name) / per_second) if per_second else _stamps(sheet, name)
    sheet.leave_out(clock.seconds.isna(), name, "a number" if per_second else _EXPECTED)
    seconds = clock.seconds.dropna()
    if clock.period:
        seconds = pd.Series(np.unwrap(seconds, period=clock.period), seconds.index)
    return Clock(seconds, clock.period, clock.utc_offset)


def _stamps(sheet: Sheet, name: str) -> Clock:
    text = sheet.cells[name].str.replace(",", ".")
    for form, period in _CLOCK_TIMES.items():
        if (fits := text.str.fullmatch(form)).mean() >= 0.5:
            whole = ("00:" + text if period == _HOUR else text).where(fits)
            return Clock(pd.to_timedelta(whole).dt.total_seconds(), period)
    if (fits := text.str.match(r"\d{4}-\d\d-\d\d[T ]\d")).mean() >= 0.5:
        times = pd.to_datetime(text.where(fits), format="ISO8601", utc=True, errors="coerce")
        first = times.first_valid_index()
        offset = None if first is None else pd.Timestamp(text[first]).utcoffset()
        seconds = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        return Clock(seconds, utc_offset=None if offset is None else offset.total_seconds())
    # Only Unix time shows its unit by its size.
    numbers = sheet.numbers(name)
    seconds = numbers.where(numbers.between(*_UNIX_SECONDS), numbers / 1000)
    return Clock(seconds.where(seconds.between(*_UNIX_SECONDS)), utc_offset=0)
