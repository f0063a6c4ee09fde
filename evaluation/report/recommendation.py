"""A choice in plain words, for the app, the report and the terminal alike."""

import math
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from anvil.messages import option
from evaluation.analysis.comparisons import difference, verdict
from evaluation.analysis.highlights import worst_frames
from evaluation.analysis.levels import sequence_means
from evaluation.analysis.paired import Difference
from evaluation.analysis.results import Results
from evaluation.metrics.psnr import PSNR, decibels
from evaluation.profiling.measured import Measurement
from evaluation.profiling.naming import name_networks
from evaluation.profiling.timing.budget import HOLDS, SEEMS, milliseconds, percent
from evaluation.records.metric import MetricDescription
from evaluation.records.request import size_text
from evaluation.report.choosing import (
    Choice,
    Latency,
    Target,
    choose,
    is_from_a_log,
    is_plain,
    network_refusal,
    played_size,
    scored_size,
    usable_precisions,
)
from evaluation.report.grid import Cell, number
from evaluation.report.tables import Link, no_link
from evaluation.rounding import decimals_for
from evaluation.wording import count_of, first_few

Sentence = list[Cell]
_Words = list[Cell | str]
_RUNS_FOR_A_TAIL = 100
_MOST_NAMED = 3


@dataclass(frozen=True)
class Recommendation:
    sentences: list[Sentence]
    """What to choose, what that costs against the best, and where it fails. Without a latency:
    which is best, where it fails, and what to measure."""
    basis: str
    """What the time rests on and leaves out."""
    measure: Cell | None
    """The latency test that is missing. Its `detail` is the command."""

    @property
    def lines(self) -> list[str]:
        lines = ["".join(cell.text for cell in sentence) for sentence in self.sentences]
        command = self.measure and self.measure.detail and f"To measure: {self.measure.detail}"
        return [line for line in (*lines, self.basis, command) if line]


def recommendation_lines(
    results: Results, metric: MetricDescription, measured: list[Measurement], target: Target
) -> list[str]:
    """Recommend for each kind of input of one dataset, in plain text."""
    lines, parts = [], results.by_input()
    if len(parts) > 1 and (alone := [p.inputs[0] for p in parts if len(p.candidates) == 1]):
        parts = [part for part in parts if len(part.candidates) > 1]
        lines.append(f"These inputs have only one candidate to choose from: {', '.join(alone)}.")
    for part in parts:
        first, *rest = recommend(choose(part, metric, measured, target)).lines
        prefix = f"From {part.inputs[0]} inputs: " if len(results.inputs) > 1 else ""
        lines += [prefix + first, *rest]
    return lines


def recommend(choice: Choice, link: Link = no_link) -> Recommendation:
    results, metric, subject = choice.results, choice.metric, choice.subject
    if subject is None and choice.cannot_run:
        start = Cell(f"Nothing can be chosen for {choice.device} yet", style="best")
        return Recommendation([[start, Cell(f". {_left_out(choice)}")]], "", None)
    if subject is None or not choice.is_comparable:
        compared = results.with_candidates(choice.ranked) if choice.cannot_run else results
        basis = " ".join(filter(None, [_left_out(choice), _framing(results)]))
        return Recommendation([[Cell(verdict(compared, metric))]], basis, None)
    said = [_cost(choice, link), _weakness(choice, subject, link)]
    said = [_answer(choice, link), *said] if choice.latencies else [*said, _what_to_measure(choice)]
    sentences = [[Cell(x) if isinstance(x, str) else x for x in words] for words in said]
    return Recommendation(sentences, _basis(choice, subject), _measure(choice, link))


def other_choices(choice: Choice, others: Iterable[Choice]) -> list[str]:
    """Say for which other kinds of input the answer is another."""

    def answer(one: Choice) -> tuple[str, ...] | None:
        return one.results.candidates[one.subject].maker if one.subject else None

    return [
        f"From {other.results.inputs[0]} inputs, the {'choice' if other.chosen else 'best'} is "
        f"{other.results.full_label(other.subject)}."
        for other in others
        if other.subject and other.is_comparable and answer(other) != answer(choice)
    ]


def telling_frame(choice: Choice) -> tuple[int, list[int]] | None:
    """Find the triplet on which the subject and its rival differ most, and return it with them."""
    ids = [id for id in (choice.subject, choice.rival) if id]
    if not ids:
        return None
    scores = choice.results.counted.values[choice.metric.column][ids].dropna()
    if scores.empty:
        return None
    first, last = scores[ids[0]], scores[ids[-1]]
    interest = (first - last).abs() if len(ids) > 1 else -choice.metric.sign * first
    return int(interest.index[int(interest.argmax())]), ids


def frame_link(results: Results, triplet: int, ids: list[int], link: Link) -> str:
    row = results.triplets.loc[triplet].to_dict()
    shown = "-".join(map(str, ids)) if len(ids) > 1 else None
    return link(
        "frames", sequence=row["sequence"], frame=row["frame"], candidate=ids[0], show=shown
    )


def scored_area(results: Results) -> str:
    """What a frame's score is of, for the caption of a picture that shows less."""
    framings = {results.runs[c.run].request.framing for c in results.candidates.values()}
    if len(framings) > 1:
        return "all of the frame that its run scored"
    return f"the frame as {framing}" if (framing := framings.pop()) else "the whole frame"


def time_cell(latency: Latency, link: Link) -> Cell:
    source = latency.measurement
    view = {"part": "latency", "measurement": source.test} if source.test else {"log": source.log}
    text = f"{milliseconds(latency.median_ms, latency.budget_ms)} ms"
    return Cell(text, link=link("devices", **view))


def _named(choice: Choice, id: int, link: Link, style: str = "") -> _Words:
    name = Cell(choice.results.labels[id], link=link("sequences", candidate=id), style=style)
    caveat = choice.results.caveat(id)
    return [name, f" ({caveat})"] if caveat else [name]


def _answer(choice: Choice, link: Link) -> _Words:
    budget, place = f"{choice.budget_ms:g} ms", f"on {choice.device} at {size_text(choice.size)}"
    if choice.chosen:
        words: _Words = ["Choose ", *_named(choice, choice.chosen, link, "best")]
        if other := choice.outdone:
            words += [", which needs next to no time: ", *_named(choice, other, link)]
            words.append(f", the best that {choice.latencies[other].outcome} {budget} {place}, ")
            gap = difference(choice.results, choice.metric, choice.chosen, other)
            if gap is None or gap.mean * choice.metric.sign <= 0:
                return [*words, "is no better."]
            amount, interval = _loss(choice, gap)
            trails = "is worse by" if gap.is_clear else "trails it by"
            return [*words, f"{trails} {amount} in {choice.metric.label} ({interval})."]
        latency = choice.latencies[choice.chosen]
        words += [f": it {latency.outcome} {budget} {place}, with a median of "]
        words += [time_cell(latency, link), _per_span(latency)]
        if latency.outcome == SEEMS:
            words.append(f" over only {count_of(len(latency.times_ms), 'frame')}")
        elif latency.outcome != HOLDS:
            words.append(f" and {percent(latency.share_within)} of its times within the budget")
        if latency.measurement.lacks_prealignment:
            spare = number(choice.budget_ms - latency.median_ms, 1)
            words.append(f", provided that prealignment, which was not timed, fits in {spare} ms")
        return [*words, "."]
    failed = [id for id in choice.latencies if choice.results.candidates[id].error]
    names_failed = first_few([choice.results.labels[id] for id in failed]) if failed else ""
    if not (sound := [id for id in choice.latencies if id not in failed]):
        start = Cell(f"Nothing can be chosen for {budget}", style="best")
        return [start, f" {place}: only {names_failed} was timed there, and it failed in this run."]
    fastest = min(sound, key=lambda id: choice.latencies[id].median_ms)
    latency = choice.latencies[fastest]
    which = f"Apart from {names_failed}, which failed in this run, nothing" if failed else "Nothing"
    words = [Cell(f"{which} that was timed holds {budget}", style="best"), f" {place}: "]
    words += ["the fastest, ", *_named(choice, fastest, link), ", takes "]
    words += [time_cell(latency, link), _per_span(latency)]
    if latency.median_ms <= choice.budget_ms:
        words.append(f" but is within the budget only {percent(latency.share_within)} of the time")
    return [*words, "."]


def _what_to_measure(choice: Choice) -> _Words:
    names = list(dict.fromkeys(c.method for c in choice.untimed))
    methods = ", ".join(names) if len(names) <= _MOST_NAMED else f"these {len(names)} networks"
    advice = f"measure {methods}" if methods else "import a timing log from your player"
    source = "timing log" if is_from_a_log(choice.device) else "latency test"
    lack = f"There is no {source} of these on {choice.device} at {size_text(choice.size)} yet"
    return [f"{lack}. To choose for {choice.budget_ms:g} ms, {advice}."]


def _per_span(latency: Latency) -> str:
    return f" for the {latency.passes} frames that a span needs" if latency.passes > 1 else ""


def _cost(choice: Choice, link: Link) -> _Words:
    results, metric, best = choice.results, choice.metric, choice.ranked[0]
    gap = difference(results, metric, best, choice.chosen) if choice.chosen else None
    if gap is None or choice.chosen == best:
        return [verdict(results.with_candidates(choice.ranked), metric)]
    loss, interval = _loss(choice, gap)
    address = link("sequences", candidate=choice.chosen, baseline=best, heat="change")
    amount = Cell(loss, link=address)
    words: _Words = ["That costs ", amount, f" in {metric.label} ({interval}) against the best, "]
    words += _named(choice, best, link)
    if results.candidates[best].error:
        return [*words, ", which failed in this run."]
    if not (latency := choice.latencies.get(best)):
        return [*words, ", which is not timed there."]
    within = f" and is within the budget {percent(latency.share_within)} of the time"
    ending = within if latency.share_within else ""
    return [*words, ", which takes ", time_cell(latency, link), f"{ending}."]


def _loss(choice: Choice, gap: Difference) -> tuple[str, str]:
    """The amount, and how sure it is."""
    metric = choice.metric
    loss, low, high = gap.as_gain(metric.sign)
    decimals = max(decimals_for(value, metric.decimals, 0) for value in (loss, low, high))
    interval = f"95% interval {number(low, decimals)} to {number(high, decimals)}"
    if math.isnan(low):
        interval = f"on only {count_of(gap.count, choice.results.noun)}, too few to be sure"
    elif not gap.is_clear:
        interval += ", so perhaps nothing"
    return f"{number(loss, decimals)} {metric.unit}".strip(), interval


def _weakness(choice: Choice, id: int, link: Link) -> _Words:
    results, metric, rival = choice.results, choice.metric, choice.rival
    (worst,) = worst_frames(results, metric, id, 1)
    address = frame_link(results, worst.triplet, [id, rival] if rival else [id], link)
    words: _Words = ["Its"] if choice.chosen else ["For ", *_named(choice, id, link), ", the"]
    words += [" worst frame is ", Cell(results.frame_name(worst.triplet), link=address)]
    words.append(f", at {_amount(worst.value, metric)}")
    if rival and len(results.sequences) > 1:
        pair = results.with_candidates([id, rival])
        gains: pd.Series[float] = sequence_means(pair, metric.column, rival)[id] * metric.sign
        if round(gains.min(), metric.decimals) < 0:
            sequence = int(gains.index[int(gains.argmin())])
            view = {"sequence": sequence, "candidate": id, "baseline": rival, "heat": "change"}
            name = Cell(results.sequences[sequence].name, link=link("sequences", **view))
            words += [f"; it trails {results.labels[rival]} most on ", name]
            words.append(f", by {_amount(-gains.min(), metric)}")
    if failures := results.failure_count(id):
        words.append(f"; it failed outright on {count_of(failures, results.noun)}")
    return [*words, "."]


def _amount(value: float, metric: MetricDescription) -> str:
    return f"{number(value, metric.decimals)} {metric.unit or f'in {metric.label}'}"


def _basis(choice: Choice, id: int) -> str:
    results = choice.results
    facts = [_too_easy(choice), _framing(results), _left_out(choice)]
    candidate = results.candidates[id]
    if choice.outdone:
        facts.append(f"{results.labels[id]} was not timed: it only weighs the two inputs.")
    elif choice.chosen:
        facts += _about_the_time(choice.latencies[id].measurement, candidate.weights)
        if not any(is_plain(results.candidates[other]) for other in choice.ranked):
            facts.append("It was not compared with plain blend, which needs next to no time.")
        if candidate.has_network and candidate.device != choice.device:
            facts.append(f"The scores are from {candidate.device}, not from {choice.device}.")
    elif not choice.latencies and choice.other_sizes:
        sizes = first_few(list(map(size_text, choice.other_sizes)))
        facts.append(f"There are times at {sizes}: set that size to use them.")
    if choice.size not in (scored := scored_size(results), played_size(results)):
        facts.append(f"The scores are for frames of up to {size_text(scored)}.")
    if choice.latencies and (names := list(dict.fromkeys(c.method for c in choice.needing_logs))):
        facts.append(
            f"A latency test cannot time {first_few(names)}: import a timing log from your player "
            f"whose candidate is “{names[0]} at {size_text(choice.size)}”."
        )
    if unnamed := name_networks(choice.untimed).unnamed:
        facts.append(
            f"To time {first_few(unnamed)}, name the files yourself: a Python object or a pack "
            "leaves none here."
        )
    return " ".join(filter(None, facts))


def _too_easy(choice: Choice) -> str:
    """On dark, flat or still footage, a clear lead in decibels is a fraction of a level."""
    scores = choice.results.counted.values[PSNR.column][choice.ranked].dropna()
    if not (scores.min(axis=1) >= decibels(1)).mean() > 0.5:
        return ""
    return (
        "On most of these frames, every candidate's error is under one level in 255, which hardly "
        "shows. Footage with more detail and motion may rank them otherwise."
    )


def _framing(results: Results) -> str:
    runs = [results.runs[id] for id in dict.fromkeys(c.run for c in results.candidates.values())]
    if len({run.request.framing for run in runs}) == 1:
        whose = {"The": runs[0].request.framing}
    else:
        whose = {f"{run.label}'s": run.request.framing for run in runs}
    return " ".join(
        f"{name} frames were {framing}, and whole frames may rank otherwise."
        for name, framing in whose.items()
        if framing
    )


def _left_out(choice: Choice) -> str:
    device, facts = choice.device, []
    reasons = {c.method: network_refusal(c, device) for c in choice.cannot_run}
    for reason in dict.fromkeys(filter(None, reasons.values())):
        names = first_few([name for name in reasons if reasons[name] == reason])
        facts.append(f"{device} cannot run {names}: {reason}.")
    if others := [c for c in choice.cannot_run if not reasons[c.method]]:
        precisions = first_few(list(dict.fromkeys(c.precision for c in others)))
        reason = f"{device} cannot run that"
        if is_from_a_log(device):
            reason = "a phone's accelerator cannot run that, and no log times them there"
        facts.append(f"Scores in {precisions} are left out, because {reason}.")
    kept = {choice.results.candidates[id].title for id in choice.ranked}
    if lost := list(dict.fromkeys(c.title for c in others if c.title not in kept)):
        usable = ",".join(usable_precisions(device))
        facts.append(f"Score {first_few(lost)} again with {option('precision', usable)}.")
    return " ".join(facts)


def _about_the_time(source: Measurement, weights: str) -> list[str]:
    origin = f"latency test {source.test}" if source.test else f"the log {source.log}"
    count = len(source.times_ms)
    tail = ", which say little of the tail" if count < _RUNS_FOR_A_TAIL else ""
    facts = [f"The time is from {origin} ({count_of(count, 'frame')}{tail})."]
    if source.timed.weights not in ("", weights):
        facts.append(f"It was taken with {source.timed.weights} weights, in the same graph.")
    if source.prepare_ms is not None:
        prepare = f"{number(source.prepare_ms, 1)} ms a frame for motion vectors and prealignment"
        facts.append(f"It includes {prepare}, but no other stage of playback.")
    elif source.leaves_out:
        facts.append(f"It leaves out {source.leaves_out.rstrip('.')}.")
    else:
        facts.append("The log does not say which stages it leaves out.")
    if not source.is_phone:
        facts.append("It is no verdict on a phone.")
    return facts


def _measure(choice: Choice, link: Link) -> Cell | None:
    if not (untimed := choice.untimed):
        is_wanted = choice.needing_logs or not choice.latencies
        return Cell("Import a timing log", link=link("devices", part="logs")) if is_wanted else None
    precisions, size = list(dict.fromkeys(c.precision for c in untimed)), size_text(choice.size)
    if is_from_a_log(choice.device):
        # A log of the same method may be there already, in another precision or size.
        names = list(dict.fromkeys(f"{c.title} {c.precision}" for c in untimed))
        title = f"Import a log of {first_few(names)} at {size} from {choice.device}"
        return Cell(title, link=link("devices", part="logs"))
    named = name_networks(untimed)
    words = ["anvil-eval", "latency", "--methods", ",".join(named.built_in + named.own)]
    words += ["--precision", ",".join(precisions), "--device", choice.device, "--size", size]
    for item in named.weights:
        words += ["--weights", item]
    # A link must not name a file, so the form looks the user's own up in the stored run.
    form = {"network": named.built_in or "none", "scored": [f"{c.run}-{c.id}" for c in untimed]}
    view = {"target": choice.device, "measure": precisions, "size": size}
    address = link("devices", part="latency", **form, **view)
    title = "Measure the better ones too" if choice.chosen else f"Measure on {choice.device}"
    return Cell(title, shlex.join(words) if named.built_in or named.own else "", address)
