"""What a timing log says: its figures, phases, stages, misses and battery use."""

from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from evaluation.profiling.timing import budget
from evaluation.profiling.timing.budget import Figures, figures_of, miss_runs, percent
from evaluation.profiling.timing.reading import BATTERY, TEMPERATURE, TOTAL, Log
from evaluation.rounding import share_text
from evaluation.wording import duration

AS_LOGGED, WITHOUT_REPEATS = "as logged", "without repeats"
_PHASES = {"cold": 0, "steady": 6, "hot": 22, "later": 31}
"""The minute at which each begins, as ANVIL's author divides his playback test."""
_SHORT_PHASES = "start", "middle", "end"
_STRETCHES = 240
_STRETCH_FRAMES = 20
_LONGEST_LISTED_RUN = 10
_PAUSE_SECONDS, _PAUSE_STEPS = 0.25, 5
_BATTERY_RATE_SECONDS = 600
"""A battery's level moves in whole points, so a shorter log gives no rate."""


@dataclass(frozen=True)
class Analysis:
    budget_ms: float
    verdict: list[str]
    figures: dict[str, Figures]
    """With and, if there are any, without the repeated rows. Or for each of several subjects."""
    phases: pd.DataFrame
    stages: pd.DataFrame
    miss_runs: pd.DataFrame
    course: pd.DataFrame
    """The log in equal stretches of time."""
    readings: pd.DataFrame
    warnings: list[str]
    notes: list[str]
    is_judged: bool = True
    """False for the log of a test that did not reach its end."""
    is_mixed: bool = False
    """Whether all but the verdict and the figures pool several candidates or devices."""

    def frame(self) -> pd.DataFrame:
        """Join all the tables into one, for export."""
        whole = pd.DataFrame({"name": name} | asdict(f) for name, f in self.figures.items())
        tables = {"figures": whole, "phases": self.phases, "stages": self.stages}
        tables |= {"miss runs": self.miss_runs, "over time": self.course, "readings": self.readings}
        joined = pd.concat(tables, names=["table"]).reset_index("table")
        joined["budget_ms"] = self.budget_ms
        joined["share_within"] = joined["share_within"].map(budget.share_as_judged)
        counts = [name for table in tables.values() for name in table.select_dtypes(int)]
        return joined.astype(dict.fromkeys(counts, "Int64")).round(6)


def analyse(log: Log, budget_ms: float, count_repeats: bool = False) -> Analysis:
    budget.check_budget(budget_ms)
    distinct = log.frames[~log.is_repeat]
    frames = log.frames if count_repeats else distinct
    figures = {AS_LOGGED: figures_of(log.frames[TOTAL], budget_ms)}
    warnings = list(log.warnings)
    if log.is_repeat.any():
        figures[WITHOUT_REPEATS] = figures_of(distinct[TOTAL], budget_ms)
        warnings.append(_repeats(log, figures, count_repeats))
    if (steps_back := distinct["seconds"].diff() < 0).any():
        warnings.append(
            f"Time steps back at line {steps_back.idxmax():,} ({steps_back.sum():,} such lines in "
            "all). Runs of misses follow the file's order."
        )
    phases = _phases(frames, log.readings, budget_ms)
    counted = {key: figures_of(ms, budget_ms) for key, ms in log.times(count_repeats).items()}
    verdict = [budget.verdict(own, budget_ms, key, log.shortfall) for key, own in counted.items()]
    if is_mixed := len(counted) > 1:
        figures = {subject.label: own for subject, own in counted.items()}
        warnings.append(
            f"The log holds {len(counted)} candidates or devices, each with its own verdict. "
            "Its course over time, phases, stages and lengths of runs are of all together."
        )
    drift = [] if is_mixed else _drift(phases, budget_ms)
    trends = " ".join(drift + _heat_and_battery(log.readings))
    rate = _rate_notes(distinct, log.tick, budget_ms)
    return Analysis(
        budget_ms,
        [*verdict, trends] if trends else verdict,
        figures,
        phases,
        _stages(frames, log.stages, budget_ms),
        _miss_runs(frames, budget_ms),
        _course(frames, budget_ms),
        _thinned(log.readings),
        warnings,
        [*rate, *log.notes, *_method_notes(phases, log.stages)],
        not log.shortfall,
        is_mixed,
    )


def _repeats(log: Log, figures: dict[str, Figures], are_counted: bool) -> str:
    lines = log.frames.index[log.is_repeat]
    shares = " and ".join(f"{percent(f.share_within)} {name}" for name, f in figures.items())
    return (
        f"Repeated rows: {len(lines):,}, from line {lines[0]:,} to {lines[-1]:,}. The verdict, "
        f"phases and stages {'count them' if are_counted else 'leave them out'}. "
        f"Within the budget: {shares}."
    )


def _phases(frames: pd.DataFrame, readings: pd.DataFrame, budget_ms: float) -> pd.DataFrame:
    span = frames["seconds"].max()
    starts = {name: 60.0 * minute for name, minute in _PHASES.items()}
    if span < starts["hot"] + 60:
        shares = np.divide(list(_PHASES.values()), _PHASES["later"])
        starts = dict(zip(_SHORT_PHASES, shares * span, strict=False))
    rows = []
    for name, (start, end) in zip(starts, pairwise([*starts.values(), np.inf]), strict=True):
        times = frames[TOTAL][frames["seconds"].between(start, end, "left")]
        heat = readings[TEMPERATURE][(start <= readings.index) & (readings.index < end)]
        if len(times):
            place = {"name": name, "from_s": start, "to_s": min(end, span)}
            ends = {"lowest_c": heat.min(), "highest_c": heat.max()}
            rows.append(place | asdict(figures_of(times, budget_ms)) | ends)
    return pd.DataFrame(rows)


def _drift(phases: pd.DataFrame, budget_ms: float) -> list[str]:
    # A last phase of a few frames is the log running over by a moment.
    sizeable = phases[phases["frames"] >= max(_STRETCH_FRAMES, phases["frames"].sum() / 50)]
    if len(sizeable) < 2:
        return []
    first, last = (
        f"{budget.milliseconds(row['median_ms'], budget_ms)} ms "
        f"({row['name']}, {percent(row['share_within'])} within)"
        for row in (sizeable.iloc[0], sizeable.iloc[-1])
    )
    return [f"The median goes from {first} to {last}."]


def _heat_and_battery(readings: pd.DataFrame) -> list[str]:
    heat, battery = readings[TEMPERATURE].dropna(), readings[BATTERY].dropna()
    sentences = []
    if heat.nunique() > 1:
        start, peak = heat.iloc[0], heat.max()
        sentences.append(f"The temperature starts at {start:.1f} °C and peaks at {peak:.1f} °C.")
    elif len(heat):
        sentences.append(f"Every temperature reading is {heat.iloc[0]:.1f} °C.")
    if len(battery) > 1:
        first, last, seconds = battery.iloc[0], battery.iloc[-1], np.ptp(battery.index)
        use = f"{first - last:g} points used in {duration(seconds)}"
        if battery.diff().gt(0).any():
            use = "it rose at times, as on a charger, so its use is unknown"
        elif seconds >= _BATTERY_RATE_SECONDS:
            use += f", or {(first - last) * 3600 / seconds:.0f} an hour"
        sentences.append(f"The battery goes from {first:g}% to {last:g}%: {use}.")
    return sentences


def _stages(frames: pd.DataFrame, stages: list[str], budget_ms: float) -> pd.DataFrame:
    missed, rows = frames[frames[TOTAL] > budget_ms], []
    for stage in stages:
        name, figures = stage.removesuffix("_ms"), figures_of(frames[stage].dropna(), budget_ms)
        row = {"name": name, "median_ms": figures.median_ms, "p95_ms": figures.p95_ms}
        row["share_of_time"] = frames[stage].sum() / frames[TOTAL].sum()
        row["median_in_misses_ms"] = missed[stage].dropna().quantile()
        rows.append(row)
    return pd.DataFrame(rows)


def _miss_runs(frames: pd.DataFrame, budget_ms: float) -> pd.DataFrame:
    lengths = pd.Series(miss_runs(frames[TOTAL], budget_ms))
    rows = []
    for length, runs in lengths.groupby(lengths.clip(upper=_LONGEST_LISTED_RUN + 1)):
        name = str(length) if length <= _LONGEST_LISTED_RUN else f"over {_LONGEST_LISTED_RUN}"
        counts = {"miss_runs": len(runs), "share_of_runs": len(runs) / len(lengths)}
        rows.append({"name": name, **counts, "misses": runs.sum()})
    return pd.DataFrame(rows)


def _course(frames: pd.DataFrame, budget_ms: float) -> pd.DataFrame:
    is_short = len(frames) < _STRETCH_FRAMES**2
    count = _STRETCHES if is_short else min(_STRETCHES, len(frames) // _STRETCH_FRAMES)
    marked = frames.assign(is_within=frames[TOTAL] <= budget_ms)
    stretches = marked.groupby(pd.cut(frames["seconds"], count, labels=False))
    times = stretches[TOTAL]
    table = stretches.agg(
        at_s=("seconds", "mean"), frames=(TOTAL, "size"), share_within=("is_within", "mean")
    )
    return table.assign(median_ms=times.median(), p95_ms=times.quantile(0.95), max_ms=times.max())


def _thinned(readings: pd.DataFrame) -> pd.DataFrame:
    table = readings.reset_index(names="at_s")
    return table.groupby(table.index * _STRETCHES // max(len(table), _STRETCHES)).mean()


def _rate_notes(frames: pd.DataFrame, tick: float, budget_ms: float) -> list[str]:
    seconds, times = frames["seconds"], frames[TOTAL] / 1000
    notes = [f"The log spans {seconds.max():,.1f} s."]
    if times.sum() < seconds.max():
        notes[0] += f" Its frame times fill {share_text(times.sum() / seconds.max())} of that."
    steps = seconds.diff()
    idle = steps - np.maximum(times, times.shift())  # a stamp may be a frame's start or its end
    pauses = steps[idle > max(_PAUSE_SECONDS, tick, _PAUSE_STEPS * steps.dropna().quantile())]
    if len(pauses) > 1:
        notes.append(
            f"It pauses {len(pauses):,} times, for {pauses.min():.2f} to {pauses.max():.2f} s, "
            f"about every {seconds[pauses.index].diff().median():.1f} s. A pause is no miss."
        )
    elif len(pauses):
        notes.append(f"It pauses for {pauses.iloc[0]:.2f} s at line {pauses.index[0]:,}.")
    if times.iloc[1:].sum() > 1.1 * seconds.max() + tick:
        interval_ms = 1000 * seconds.max() / (len(seconds) - 1)
        rate = "but even so the rate does not keep up with the budget"
        if interval_ms <= budget_ms:
            rate = "so the rate can keep up though a frame misses the budget"
        notes.append(
            f"A frame was finished every {budget.milliseconds(interval_ms, budget_ms)} ms, "
            f"sooner than its time: frames overlap, {rate}."
        )
    return notes


def _method_notes(phases: pd.DataFrame, stages: list[str]) -> list[str]:
    fixed = "The phases are fixed minutes, as in ANVIL's playback test, whatever the temperature."
    short = "The log is too short for cold, steady and hot phases, and is cut in their proportions."
    notes = [short if phases["name"].iloc[0] in _SHORT_PHASES else fixed, budget.RULE]
    return [*notes, "Stages need not add up to the total."] if stages else notes
