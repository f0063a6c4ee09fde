"""Reading a timing log, with the temperature and battery in it or in a file beside it."""

from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from anvil.errors import AnvilError
from evaluation.profiling.timing.clocks import CLOCK_COLUMNS, Clock, read_clock
from evaluation.profiling.timing.sheets import Sheet, read_sheet
from evaluation.profiling.timing.subject import Subject
from evaluation.profiling.timing.writing import IS_LAST, PLANNED
from evaluation.wording import duration

TOTAL, TEMPERATURE, BATTERY = "total_ms", "temperature_c", "battery_percent"
_TOTALS = TOTAL, "latency_ms", "frame_ms"
_ANDROID_TEMPERATURE = "bat_temp"
_READINGS = {
    TEMPERATURE: ((TEMPERATURE, "temp_c", _ANDROID_TEMPERATURE), "°? ?C", (-50, 150)),
    BATTERY: ((BATTERY, "battery", "battery_level", "bat_level"), "%", (0, 100)),
}
"""For each: the columns that may hold it, its unit, and the values that it can have."""
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_LONGEST_MS = 86_400_000
_NAMED_VALUES = 3
_MOST_SUBJECTS = 50


@dataclass(frozen=True)
class Log:
    frames: pd.DataFrame
    """By line number, in the file's order: `seconds` from the start, `total_ms`, the stages."""
    is_repeat: "pd.Series[bool]"
    readings: pd.DataFrame
    """By seconds from the start: `temperature_c` and `battery_percent`, either may be NaN."""
    subjects: dict[Subject, "pd.Index[int]"]
    """What it timed, and in which lines. Each candidate and device is judged by itself."""
    tick: float
    """The clock's resolution, in seconds."""
    warnings: list[str]
    notes: list[str]
    shortfall: str = ""
    """How it falls short of the test that was planned, if it does."""

    @property
    def subject(self) -> Subject:
        """Empty if there are several."""
        return next(iter(self.subjects)) if len(self.subjects) == 1 else Subject()

    def times(self, count_repeats: bool = False) -> dict[Subject, "pd.Series[float]"]:
        counted = self.frames[TOTAL][~self.is_repeat | count_repeats]
        own = {key: counted[counted.index.isin(lines)] for key, lines in self.subjects.items()}
        return {subject: times for subject, times in own.items() if len(times)}

    @property
    def stages(self) -> list[str]:
        return list(self.frames.columns.drop(["seconds", TOTAL]))


def read_log(path: Path, telemetry: Path | None = None, told: Subject | None = None) -> Log:
    """Read a log and its telemetry. What the user has `told` overrides the log's own columns."""
    sheet, notes = read_sheet(path, _TOTALS), []
    total = sheet.first_of(_TOTALS) or TOTAL  # `read_sheet` refuses a file that has none of them
    is_sum = sheet.cells.iloc[:, 0].str.fullmatch("(?i)(total|sum|mean|average):?")
    sheet.leave_out(is_sum, sheet.cells.columns[0], "a frame")
    shortfall = _shortfall(sheet)
    clock = read_clock(sheet)
    times = sheet.numbers(total, "ms")
    sheet.leave_out(~times.between(0, _LONGEST_MS, "right"), total, "a time in milliseconds")

    frames = pd.DataFrame({TOTAL: times}).loc[sheet.cells.index]
    for name in sheet.cells.columns.drop([total, TOTAL, *CLOCK_COLUMNS], errors="ignore"):
        if name.endswith("_ms"):
            frames[name] = _values(sheet, name, "ms", (0, _LONGEST_MS))
    if clock is None:
        if telemetry:
            raise AnvilError(f"{path}: it has no timestamp column to join the telemetry on.")
        notes.append("The log has no timestamps, so its frames are taken to be back to back.")
        clock = Clock(frames[TOTAL].cumsum() / 1000)
    start = clock.seconds[frames.index].min()
    frames = frames.dropna(axis=1, how="all").assign(seconds=(clock.seconds - start).round(6))

    readings = _readings(sheet, frames["seconds"], notes)
    if telemetry:
        beside = _telemetry(telemetry, clock, start, frames["seconds"].max(), sheet.warnings, notes)
        readings = pd.concat([readings.drop(columns=beside.columns, errors="ignore"), beside])
    readings = readings.reindex(columns=list(_READINGS)).dropna(how="all").sort_index(kind="stable")
    if "vectors" in sheet.cells:
        notes.append(f"Motion vectors: {_constant(sheet, 'vectors') or 'none'}.")
    subjects = _subjects(sheet, told or Subject())
    is_repeat = _repeats(frames, clock.tick)
    return Log(frames, is_repeat, readings, subjects, clock.tick, sheet.warnings, notes, shortfall)


def _shortfall(sheet: Sheet) -> str:
    if PLANNED not in sheet.cells or IS_LAST not in sheet.cells:
        return ""
    if _TRUTHS.get(sheet.cells[IS_LAST].iloc[-1].lower()):
        return ""
    planned = sheet.numbers(PLANNED).dropna()
    length = f" of {duration(planned.iloc[0])}" if len(planned) else ""
    return f"the log stops before the end of its test{length}"


def _repeats(frames: pd.DataFrame, tick: float) -> "pd.Series[bool]":
    """Mark repeated rows. On a coarse clock, equal rows are repeats only if time stepped back."""
    is_equal = frames.duplicated()
    is_behind = is_equal & (frames["seconds"] < frames["seconds"].cummax())
    has_stepped_back = is_behind.groupby((~is_equal).cumsum()).cummax()
    return has_stepped_back | (is_equal & (frames[TOTAL] > tick * 1000))


def _values(sheet: Sheet, name: str, unit: str, ends: tuple[int, int]) -> "pd.Series[float]":
    values = sheet.numbers(name, unit)
    if name == _ANDROID_TEMPERATURE and values.median() > 100:  # dumpsys counts in tenths
        values /= 10
    values = values.where(values.between(*ends))
    if (is_bad := values.isna() & (sheet.cells[name] != "")).any():
        sheet.warnings.append(
            f"In {sheet.path.name}, {sheet.quote(name, is_bad)}. "
            f"Such cells ({is_bad.sum():,}) count as not measured."
        )
    return values


def _readings(sheet: Sheet, seconds: "pd.Series[float]", notes: list[str]) -> pd.DataFrame:
    readings = pd.DataFrame(index=sheet.cells.index)
    for kind, (names, unit, ends) in _READINGS.items():
        if name := sheet.first_of(names):
            readings[kind] = _values(sheet, name, unit, ends)
            if name == _ANDROID_TEMPERATURE:
                notes.append(f"The temperature is the battery's ({name}), not the chip's.")
    return readings.set_axis(seconds[readings.index].to_numpy()).dropna(axis=1, how="all")


def _telemetry(
    path: Path, clock: Clock, start: float, span: float, warnings: list[str], notes: list[str]
) -> pd.DataFrame:
    sheet = read_sheet(path, tuple(name for names, _, _ in _READINGS.values() for name in names))
    own = read_clock(sheet)
    if own is None:
        raise AnvilError(f"{path}: it has no timestamp column to join it to the log on.")
    seconds = own.on(clock) - start
    margin = seconds.diff().abs().median() if len(seconds) > 1 else 0
    is_near = seconds.between(-margin, span + margin)
    if not is_near.any():
        doubt = "It may come from another run or another clock."
        raise AnvilError(f"{path}: none of its times lies within the log's. {doubt}")
    sheet.cells = sheet.cells[is_near]
    readings = _readings(sheet, seconds, notes)
    warnings += sheet.warnings
    return readings


def _subjects(sheet: Sheet, told: Subject) -> dict[Subject, "pd.Index[int]"]:
    mixed = [name for name in ("candidate", "device") if len(_texts(sheet, name)) > 1]
    if not mixed:
        return {_subject(sheet, told): sheet.cells.index}
    groups = sheet.cells.groupby(mixed, sort=False)
    if groups.ngroups > _MOST_SUBJECTS:
        count = f"{groups.ngroups:,} values of {' and '.join(mixed)}"
        raise AnvilError(f"{sheet.path}: it mixes {count}. A log may have {_MOST_SUBJECTS}.")
    # One name given for the whole log must not pool what its own columns tell apart.
    told = replace(told, candidate="") if "candidate" in mixed else told
    told = replace(told, device="") if "device" in mixed else told
    found: dict[Subject, pd.Index[int]] = {}
    for _, cells in groups:
        part = copy(sheet)
        part.cells = cells
        subject = _subject(part, told)
        found[subject] = cells.index.union(found.get(subject, cells.index))
    return found


def _subject(sheet: Sheet, told: Subject) -> Subject:
    is_phone = _TRUTHS.get(_constant(sheet, "is_phone").lower())
    if told.is_phone and is_phone is False:
        raise AnvilError(f"{sheet.path}: its column is_phone says that it is not from a phone.")
    return Subject(
        told.device or _constant(sheet, "device"),
        told.candidate or _constant(sheet, "candidate"),
        is_phone if told.is_phone is None else told.is_phone,
        told.leaves_out or _constant(sheet, "leaves_out"),
    )


def _texts(sheet: Sheet, name: str) -> list[str]:
    cells = sheet.cells[name].unique() if name in sheet.cells else ()
    return list(dict.fromkeys(" ".join(cell.split()) for cell in cells if cell))


def _constant(sheet: Sheet, name: str) -> str:
    values = _texts(sheet, name)
    if (count := len(values)) > 1:
        sheet.warnings.append(f"The log mixes {count:,} values of {name}, as if they were one.")
    return " and ".join([*values[:_NAMED_VALUES], "others"] if count > _NAMED_VALUES else values)
