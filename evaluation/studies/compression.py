"""The study of what each method still gains as the inputs' bit rate falls."""

import math

import pandas as pd

from anvil.messages import option
from evaluation.analysis.inputs import bit_rate_text
from evaluation.analysis.levels import sequence_means
from evaluation.analysis.results import Results
from evaluation.metrics.psnr import PSNR
from evaluation.records.inputs import CLEAN, INPUT_KBPS, INPUT_PSNR
from evaluation.studies.lab import Lab, Row, change_of, decibels, name_of, row
from evaluation.wording import all_of, first_few
from evaluation.workspace.studies import Findings, Plot, Table

_OFF, _CHEAPEST = "repeat", "blend"


def compression(lab: Lab) -> Findings:
    methods = list(dict.fromkeys([_OFF, _CHEAPEST, *lab.request.methods]))
    results = lab.run(methods=methods, precisions=["fp32"])
    # Each kind of input has the same candidates in the same order, beginning with those two.
    parts = sorted(results.by_input(), key=_place)
    lines = list(zip(*(part.candidates for part in parts), strict=True))
    over_off = [_rows(results, ids, lines[0]) for ids in lines[1:]]
    over_cheapest = [_rows(results, ids, lines[1]) for ids in lines[2:]]
    conclusion = [
        _conclusion(results, rows, _CHEAPEST, lab.budget_db)
        + _by_sequence(results, rows, lines[1][0], lab.budget_db)
        for rows in over_cheapest
    ]
    conclusion.append(_conclusion(results, over_off[0], _OFF, lab.budget_db))
    tables = []
    for rival, found in ((_OFF, over_off), (_CHEAPEST, over_cheapest)):
        axis = f"Gain in PSNR over {rival} (dB)"
        plot = Plot("change_db", axis, across=INPUT_KBPS.column, series="codec")
        if rows := [one for line in found for one in line]:
            tables.append(Table(f"Gain over {rival}, from the same inputs", rows, plot))
    notes = [
        f"A method counts as worth its cost where the whole 95% interval of its gain is above "
        f"{lab.budget_db:g} dB, and as not worth it where the whole interval is below. Set that "
        f"mark with {option('budget')}. Nothing is inferred for other bit rates, or other metrics.",
        "The bit rate and the inputs' PSNR are means over the triplets. Clean inputs have no bit "
        "rate, so they are in the tables alone. The charts' bars are 95% intervals. A time is the "
        "run's median on this CPU, for the network, vectors and prealignment.",
    ]
    return Findings(conclusion, tables, notes)


def _codec(kind: str) -> str:
    return kind.partition(":")[0]


def _mean(results: Results, column: str, id: int) -> float:
    return float(results.counted.values[column][id].mean())


def _place(part: Results) -> tuple[bool, str, float]:
    """Clean inputs come first, and then each codec's from its highest bit rate down."""
    id, candidate = next(iter(part.candidates.items()))
    rate = 0 if candidate.input == CLEAN else _mean(part, INPUT_KBPS.column, id)
    return candidate.input != CLEAN, _codec(candidate.input), -rate


def _rows(results: Results, ids: tuple[int, ...], rivals: tuple[int, ...]) -> list[Row]:
    """One method against another, for each kind of input."""
    rows = []
    for id, rival in zip(ids, rivals, strict=True):
        kind = results.candidates[id].input
        facts = {fact.column: _mean(results, fact.column, id) for fact in (INPUT_KBPS, INPUT_PSNR)}
        facts["time_ms"] = float(results.times_ms()[id].dropna().median())
        facts["prepare_ms"] = float(results.values["prepare_ms"][id].dropna().median())
        rows.append(row(results, id, rival, input=kind, codec=_codec(kind), **facts))
    return rows


def _conclusion(results: Results, rows: list[Row], rival: str, least_db: float) -> str:
    ids, top = [found["candidate"] for found in rows], rows[0]
    ms = pd.DataFrame(rows)[["time_ms", "prepare_ms"]].dropna(axis=1, how="all").median().sum()
    who = name_of(results, ids[0])
    text = f"{who} gains {decibels(top, least_db)} over {rival} with {_inputs(top)}."
    if len(rows) > 1:
        last = min(rows[1:], key=lambda found: found[INPUT_KBPS.column])
        text += f" With {_inputs(last)}, it gains {decibels(last, least_db)}."
    if ms >= 1:
        text += f" It takes {ms:,.0f} ms a frame."
    clean = [found for found in rows if found["input"] == CLEAN]
    codecs = dict.fromkeys(found["codec"] for found in rows if found["input"] != CLEAN)
    for codec in codecs:
        verdict = worth(clean + [found for found in rows if found["codec"] == codec], least_db)
        text += f" For {codec}, {verdict}."
    return text


def _by_sequence(results: Results, rows: list[Row], baseline: int, least_db: float) -> str:
    """Where a method stops paying depends much on the footage, which a mean over all would hide."""
    gains = sequence_means(results, PSNR.column, baseline).dropna(how="all")
    rates, places = sequence_means(results, INPUT_KBPS.column), []
    if len(gains) < 2:
        return ""
    rows = sorted(rows, key=lambda found: (found["input"] != CLEAN, -found[INPUT_KBPS.column]))
    for id in gains.index:
        short = (found for found in rows if gains[found["candidate"]][id] < least_db)
        if first := next(short, None):
            rate = {INPUT_KBPS.column: rates[first["candidate"]][id]}
            places.append(f"{results.sequences[id].name} with {_inputs(first | rate)}")
    if not places:
        return f" In each sequence, its mean gain stays above {least_db:g} dB."
    share = f"{len(places):,} of {len(gains):,} sequences"
    return f" Its mean gain falls under {least_db:g} dB in {share}: {first_few(places)}."


def worth(ladder: list[Row], least_db: float) -> str:
    """Say where a gain stops exceeding `least_db`, given its rows from the best inputs down."""
    above = [place for place, found in enumerate(ladder) if found["low"] > least_db]
    below = [place for place, found in enumerate(ladder) if found["high"] < least_db]
    if len(above) == len(ladder):
        return f"it is worth its cost at every setting tried, down to {_inputs(ladder[-1])}"
    if len(below) == len(ladder):
        return "it is worth its cost at none of the settings tried"
    if above and below and above[-1] < below[0]:
        last, first = ladder[above[-1]], ladder[below[0]]
        return f"it stops being worth its cost between {_inputs(last)} and {_inputs(first)}"
    unsure = [place for place in range(len(ladder)) if place not in above + below]

    def settings(places: list[int]) -> str:
        return f"{all_of([ladder[place]['input'] for place in places])} inputs"

    sentences = []
    if above:
        sentences.append(f"it is worth its cost with {settings(above)}")
    if below:
        sentences.append(f"it is not worth its cost with {settings(below)}")
    if not sentences:
        sentences.append("this footage cannot tell whether it is worth its cost at any setting")
    elif unsure:
        sentences.append(f"with {settings(unsure)}, this footage cannot tell")
    if short := [place for place in unsure if change_of(ladder[place]) < least_db]:
        sentences.append(f"its mean gain is under {least_db:g} dB with {settings(short)}")
    return ". ".join([sentences[0], *(text[0].upper() + text[1:] for text in sentences[1:])])


def _inputs(found: Row) -> str:
    rate = found[INPUT_KBPS.column]
    if math.isnan(rate):
        return f"{CLEAN} inputs"
    return f"{found['input']} ({bit_rate_text(rate)})"
