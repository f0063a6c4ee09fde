"""Timing logs: reading them as people save them, and the figures that they give."""

import csv
import gzip
import io
import random
import statistics
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime, timedelta, timezone
from itertools import groupby
from time import process_time

import pandas as pd
import pytest

from anvil.devices.base import Readings
from anvil.errors import AnvilError
from benchmarks.timing_logs import write_log
from evaluation.outputs.tables import csv_bytes
from evaluation.profiling.timing import sheets
from evaluation.profiling.timing.analysis import AS_LOGGED, WITHOUT_REPEATS, analyse
from evaluation.profiling.timing.budget import figures_of, outcome, percent, verdict
from evaluation.profiling.timing.reading import read_log
from evaluation.profiling.timing.subject import Subject
from evaluation.profiling.timing.writing import timing_log
from evaluation.report.charts.timing import course_chart
from evaluation.report.timing import timing_grids
from tests.helpers import peak_memory, shared

HEADER = ["timestamp", "total_ms", "warp_ms", "temperature_c"]
ROWS = [
    ["23:59:59.900", "21.9", "2.25", "31.5"],
    ["23:59:59.950", "33.3", "2.5", "31.5"],
    ["00:00:00.000", "33.4", "3.5", "32.0"],
    ["00:00:00.050", "1040.5", "4.5", "32.5"],
    ["00:00:01.100", "25.0", "2.0", "33.0"],
]
SECONDS = [0, 0.05, 0.1, 0.15, 1.2]
START = datetime(2026, 3, 29, 0, 59, 59, 900_000, UTC)


def text_of(rows=ROWS, header=HEADER, separator=",", **options):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator="\n", **options).writerows([header, *rows])
    return file.getvalue()


def restamped(stamp):
    return [
        [stamp(START + timedelta(seconds=s)), *row[1:]]
        for s, row in zip(SECONDS, ROWS, strict=True)
    ]


def with_commas(rows=ROWS):
    return [[cell.replace(".", ",") for cell in row] for row in rows]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="log.csv"):
        data = text if isinstance(text, bytes) else text.encode()
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


FORMS = {
    "clean": text_of(),
    "windows": "\ufeff" + text_of().replace("\n", "\r\n"),
    "old mac": text_of().replace("\n", "\r"),
    "unended": text_of().rstrip(),
    "tabs": text_of(separator="\t"),
    "decimal commas": text_of(with_commas(), separator=";"),
    "quoted decimal commas": text_of(with_commas()),
    "thousands": text_of().replace("1040.5", '"1,040.5"'),
    "german thousands": text_of(with_commas(), separator=";").replace("1040,5", "1.040,5"),
    "all quoted": text_of(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "titles": 'sep=,\nA 6" phone; log\n\n' + text_of(),
    "words": text_of(header=["Time", "Total (ms)", "WARP ms ", "Temperature (°C)"]),
    "empty rows": text_of([ROWS[0], [], [" "], *ROWS[1:], [""] * 4]),
    "trailing separators": text_of([[*row, ""] for row in ROWS]),
    "index column": text_of([[n, *row] for n, row in enumerate(ROWS)], ["", *HEADER]),
    "reversed columns": text_of([row[::-1] for row in ROWS], HEADER[::-1]),
    "units": text_of([[a, f"{b} ms", f"{c}ms", f"{d} °C"] for a, b, c, d in ROWS]),
    "units and totals rows": text_of([["", "ms", "ms", "°C"], *ROWS, ["Total", "1154.1", "", ""]]),
    "joined files": text_of(ROWS[:2]) + text_of(ROWS[2:]),
    "cut short": text_of() + "00:00:01.200,2",
    "no hours": text_of([[row[0][3:], *row[1:]] for row in ROWS]),
    "iso": text_of(restamped(lambda t: t.isoformat())),
    "iso without a zone": text_of(restamped(lambda t: f"{t:%Y-%m-%d %H:%M:%S.%f}")),
    "into summer time": text_of(
        restamped(lambda t: t.astimezone(timezone(timedelta(hours=1 + t.hour))).isoformat())
    ),
    "unix seconds": text_of(restamped(lambda t: t.timestamp())),
    "unix milliseconds": text_of(restamped(lambda t: round(t.timestamp() * 1000))),
    "elapsed": text_of(
        restamped(lambda t: (t - START).total_seconds() * 1000), ["elapsed_ms", *HEADER[1:]]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_is_read_however_it_was_saved(saved, form):
    log = read_log(saved(FORMS[form]))
    assert log.frames.to_dict("list") == {
        "total_ms": [21.9, 33.3, 33.4, 1040.5, 25],
        "warp_ms": [2.25, 2.5, 3.5, 4.5, 2],
        "seconds": pytest.approx(SECONDS, abs=1e-5),
    }
    assert list(log.readings["temperature_c"]) == [31.5, 31.5, 32, 32.5, 33]
    assert bool(log.warnings) == (form in ("units and totals rows", "joined files", "cut short"))


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "a.csv", "empty"),
        (text_of([]), "a.csv", "no rows"),
        (text_of().replace("total_ms", "total"), "a.csv", "no header names a column total_ms"),
        (text_of().encode("utf-16"), "a.csv", "UTF-8"),
        (gzip.compress(text_of().encode()), "a.csv", "as .gz"),
        (gzip.compress(text_of().encode())[:-9], "a.csv.gz", "cannot be read"),
        (text_of(), "a.csv.gz", "cannot be read"),
        (text_of().replace("warp_ms", "Total ms"), "a.csv", "two columns are called total_ms"),
        (text_of().replace("21.9", "21,9"), "a.csv", "line 2 has more cells"),
        ("title\n" + text_of().replace(".", ","), "a.csv", "line 3 has more cells"),
        (text_of().replace("21.9", '"21.9'), "a.csv", "quote"),
        ("total_ms\tx\n1,250\t1\n980\t1\n", "a.csv", "line 2 has '1,250' .* decimals or thousands"),
        ("timestamp,total_ms\n01/02/2026 10:00,20\n", "a.csv", "line 2 has '01/02/2026 10:00'"),
        ("timestamp,total_ms\n0,20\n33,20\n", "a.csv", "elapsed_s"),
        ("total_ms\n0.02 s\n", "a.csv", "not a time in milliseconds"),
        ("total_ms" + ",x" * 200 + "\n1\n", "a.csv", "100 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(saved, content, name, cause):
    with pytest.raises(AnvilError, match=f"{name}: .*{cause}"):
        read_log(saved(content, name))


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "1e999", "#DIV/0!", "-3", "about 20"])
def test_a_frame_without_a_time_is_left_out_and_named(saved, cell):
    log = read_log(saved(text_of().replace("33.4", cell)))
    assert list(log.frames["total_ms"]) == [21.9, 33.3, 1040.5, 25]
    assert f"line 4 has {cell!r} for total_ms" in log.warnings[0]


def test_the_limits_hold_for_the_unpacked_file(saved, monkeypatch):
    rows = b"total_ms\n" + b"1\n" * (sheets.MAX_ROWS + 1)
    with pytest.raises(AnvilError, match="1,000,000 rows and 500 MB"):
        read_log(saved(gzip.compress(rows), "a.CSV.GZ"))
    monkeypatch.setattr(sheets, "MAX_BYTES", 5000)
    with pytest.raises(AnvilError, match="at most"):
        read_log(saved(gzip.compress(rows[:5001]), "b.csv.gz"))
    assert len(read_log(saved(gzip.compress(rows[:4999]), "c.csv.gz")).frames) == 2495


@pytest.mark.parametrize("seed", range(20))
def test_figures_agree_with_plain_python(seed):
    dice = random.Random(seed)
    times = [round(dice.gauss(33.3, 0.3), 1) for _ in range(dice.randint(100, 300))]
    runs = [len(list(run)) for is_miss, run in groupby(t > 33.3 for t in times) if is_miss]
    ranks = statistics.quantiles(times, n=100, method="inclusive")
    assert list(asdict(figures_of(times, 33.3)).values()) == pytest.approx(
        [
            *(len(times), sum(runs), 1 - sum(runs) / len(times)),
            *(ranks[49], ranks[94], ranks[98], statistics.mean(times), min(times), max(times)),
            *(len(runs), runs.count(1), max(runs)),
        ]
    )


def test_a_verdict_names_its_device_and_what_it_leaves_out():
    def said(misses, is_phone):
        subject = Subject("Pixel", "net", is_phone, "decoding")
        return verdict(figures_of([10] * (100 - misses) + [40] * misses, 33.3), 33.3, subject)

    assert said(1, True) == (
        "net holds 33.3 ms on Pixel: 99.00% of 100 frames within it, median 10.0 ms. "
        "The time leaves out decoding."
    )
    assert [said(n, True).split(" 33.3")[0] for n in (2, 10, 11)] == [
        *["net mostly holds"] * 2,
        "net does not hold",
    ]
    assert "not a phone, so it is no verdict on one" in said(0, False)
    assert "no verdict on a phone" in said(0, None)
    assert percent(0.999999) == "99.99%"
    assert percent(1) == "100%"


def test_equal_rows_are_repeats_only_where_they_cannot_be_two_frames(saved):
    def repeats(*stamps):
        log = read_log(saved(text_of([[s, "20"] for s in stamps], HEADER[:2])))
        return list(log.is_repeat.astype(int))

    assert repeats("10:00:00", "10:00:00", "10:00:01", "10:00:01") == [0, 0, 0, 0]
    assert repeats("10:00:00", "10:00:01", "10:00:00", "10:00:01") == [0, 0, 1, 1]
    assert repeats(*["23:59:59.981", "00:00:00.014"] * 2, "00:00:00.047") == [0, 0, 1, 1, 0]
    assert not read_log(saved("total_ms\n20\n20\n")).is_repeat.any()


def test_phases_heat_and_battery_of_a_log_through_midnight(saved):
    start = datetime(2026, 1, 1, 23, 50, tzinfo=timezone(timedelta(hours=8)))
    at = [start + timedelta(seconds=second) for second in range(30 * 60)]
    rows = [[t.isoformat(), 20 if n < 360 else 30 if n < 1320 else 40, 5] for n, t in enumerate(at)]
    hours_before = [["20:00:00", 100, 200]]
    readings = [[f"{t:%H:%M:%S}", 80 - n, 300 + 10 * n] for n, t in enumerate(at[::180])]
    telemetry = saved(
        text_of(hours_before + readings, ["Timestamp", "bat_level", "bat_temp"]), "t.csv"
    )
    log = saved(text_of(rows, HEADER[:3]))

    found = analyse(read_log(log, telemetry), 33.3)
    columns = ["name", "frames", "median_ms", "share_within", "lowest_c", "highest_c"]
    assert found.phases[columns].to_numpy().tolist() == [
        ["cold", 360, 20, 1, 30, 31],
        ["steady", 960, 30, 1, 32, 37],
        ["hot", 480, 40, 0, 38, 39],
    ]
    assert "from 80% to 71%: 9 points used in 27 min, or 20 an hour" in found.verdict[1]
    assert found.course["frames"].tolist() == [20] * 90
    assert found.course["median_ms"].tolist() == [20] * 18 + [30] * 48 + [40] * 24
    assert found.miss_runs.iloc[0].tolist() == ["over 10", 1, 1, 480]
    with pytest.raises(AnvilError, match="none of its times"):
        read_log(log, saved("timestamp,bat_level\n12:00:00,50\n", "other.csv"))
    charged = saved("timestamp,battery\n23:51:00,50%\n23:59:00,55%\n", "charged.csv")
    assert "its use is unknown" in analyse(read_log(log, charged), 33.3).verdict[1]


def test_our_own_log_is_read_back(home):
    subject = Subject('A "phone",\nnew', "=1+1", False, "decoding, and display")
    with timing_log(home, "../a b", subject, ["warp", "unused"], vectors="stream") as log:
        log.write(40, {"warp": 3}, Readings(31, 80), START)
        assert len(read_log(log.path).frames) == 1  # while it is still open
        log.write(42.5, {"warp": 4}, when=START + timedelta(milliseconds=21))
    with timing_log(home, "../a b", subject):
        pass
    assert list((home / "timings").iterdir()) == [home / "timings" / "a-b.csv"]
    read = read_log(log.path)
    assert read.frames.to_numpy().tolist() == [[40, 3, 0], [42.5, 4, 0.021]]
    assert read.subject == Subject('A "phone", new', "'=1+1", False, "decoding, and display")
    notes = " ".join(analyse(read, 33.3).notes)
    assert "every 21.0 ms" in notes
    assert "Motion vectors: stream" in notes
    with pytest.raises(AnvilError, match="not from a phone"):
        read_log(log.path, told=Subject(is_phone=True))


def test_the_command_imports_a_log_and_exports_its_figures(cli, saved, tmp_path):
    assert "no timing logs" in cli("timing").err
    path = saved(gzip.compress(text_of().encode()), "my log.csv.gz")
    telemetry = saved("time;bat_level\n23:59:59;50\n00:00:01;49\n", "t.csv")
    first = cli(
        "timing", path, "--telemetry", telemetry, "--device", "Pixel", "--phone", "--import"
    )
    assert "does not hold 33.3 ms on Pixel: 60.00% of 5 frames" in first.out
    assert "not overwritten" in cli("timing", path, "--csv", path).err
    assert "budget is nan" in cli("timing", path, "--budget", "nan").err
    path.unlink(), telemetry.unlink()
    assert cli("timing").out == cli("timing", first.err.split()[-1]).out == first.out
    assert cli("timing", "--budget", 34, "--csv", tmp_path / "out.csv").status == 0
    row = pd.read_csv(tmp_path / "out.csv").query("table == 'figures'").iloc[0]
    assert row["budget_ms"] == 34
    assert row["misses"] == 1
    assert row["median_ms"] == 33.3


def test_a_second_import_inherits_nothing(cli, saved):
    log, other = saved(text_of(), "a.csv"), saved(text_of(ROWS[:4]), "b.csv")
    telemetry = saved("time;bat_level\n23:59:59;50\n00:00:01;49\n", "t.csv")
    told = "--telemetry", telemetry, "--device", "Pixel", "--phone", "--leaves-out", "display"
    first = cli("timing", log, *told, "--import")
    for path in (other, log):
        said = cli("timing", cli("timing", path, "--import").err.split()[-1]).out
        assert "not known to be a phone's time" in said
        assert not any(word in said for word in ("Pixel", "battery", "display"))
    name = first.err.split()[-1]
    assert cli("timing", name).out == first.out
    assert "not known to be a phone's time" in cli("timing", name, "--device", "A laptop").out


def test_a_log_is_removed_by_its_name_in_the_workspace_alone(cli, saved, workspace):
    def own_log():
        with timing_log(workspace.folder, "own", Subject()) as log:
            log.write(20)
        return log.path.name

    path, own = saved(text_of()), own_log()
    imported = cli("timing", path, "--import").err.split()[-1]
    assert set(cli("timing", "--list").out.split()) == {own, imported}
    for wrong in (path, "..", f"../timings/{own}", ""):
        refused = cli("timing", "--remove", wrong)
        assert (refused.status, imported in refused.err) == (1, True)
    assert "by itself" in cli("timing", path, "--remove", own).err
    assert cli("timing", "--remove", imported, "--remove", own).status == 0
    assert "no timing logs" in cli("timing", "--list").err
    assert path.exists()
    assert not (workspace.folder / "timings" / imported).exists()
    assert own_log() != own  # or its job's link would lead to another job's log


@pytest.mark.parametrize(
    ("misses", "frames", "said"),
    [
        (250, 24_999, "mostly holds 33.3 ms on X: 98.99%"),
        (250, 25_000, "log holds 33.3 ms on X: 99.00%"),
        (2500, 24_999, "does not hold 33.3 ms on X: 89.99%"),
        (3, 3, "does not hold 33.3 ms on X: 0% of 3 frames within it, median 33.34 ms"),
    ],
)
def test_rounding_never_contradicts_the_verdict(saved, misses, frames, said):
    path = saved("total_ms\n" + "33.34\n" * misses + "20\n" * (frames - misses))
    analysis = analyse(read_log(path, told=Subject("X")), 33.3)
    assert said in analysis.verdict[0]
    (cells,) = timing_grids(analysis)["The whole log"].rows
    assert cells[3].text in said
    assert "33.3" not in [cell.text for cell in cells]
    share = analysis.frame()["share_within"].iloc[0]
    assert outcome(share, frames) == analysis.figures[AS_LOGGED].outcome


@pytest.mark.parametrize("damage", [b"", b"{", b"[]", b'{"device": 3}', b"\xff"])
def test_a_damaged_subject_is_named_and_importing_again_mends_it(cli, saved, home, damage):
    path = saved(text_of())
    cli("timing", path, "--device", "Pixel", "--import")
    (subject,) = home.glob("timings/*/subject.json")
    subject.write_bytes(damage)
    assert f"{subject} is damaged" in cli("timing").err
    cli("timing", path, "--device", "Pixel", "--import")
    assert "on Pixel" in cli("timing").out


def test_the_published_playback_log():
    folder = shared("data/playback")
    log = read_log(folder / "anvil_timing.csv.gz", folder / "telemetry.csv.gz")
    distinct, whole = analyse(log, 33.3), analyse(log, 33.3, count_repeats=True)
    expected = {
        AS_LOGGED: [54623, 2795, 0.9488, 28.4, 33.4, 43.1, 28.14, 20.3, 76.1, 1659, 1324, 10],
        WITHOUT_REPEATS: [53381, 2657, 0.9502, 28.3, 33.3, 43.1, 28.07, 20.3, 76.1, 1547, 1227, 10],
    }
    for name, values in expected.items():
        assert list(asdict(distinct.figures[name]).values()) == pytest.approx(values, abs=0.005)
        assert distinct.figures[name].share_within == pytest.approx(values[2], abs=0.00005)
    for found, hot_frames in ((whole, 16564), (distinct, 15362)):
        assert list(found.phases["median_ms"][:3]) == [22.3, 28.0, 30.8]
        assert list(found.phases["frames"][:3]) == [10387, 27590, hot_frames]
    assert list(whole.stages["median_ms"]) == [2.9, 3.7, 0.9, 17.0, 3.3]
    said = " ".join(distinct.verdict + distinct.warnings + distinct.notes)
    for words in (
        "Repeated rows: 1,242",
        "69% to 53%",
        "31.0 °C",
        "45.3 °C",
        "1,861.4 s",
        "0.42 to 0.64 s",
    ):
        assert words in said


@pytest.mark.slow
def test_ten_times_the_playback_log_costs_no_more_than_ten_times_as_much(tmp_path):
    def cost(rows):
        write_log(tmp_path / "log.csv", rows)
        start = process_time()
        assert len(analyse(read_log(tmp_path / "log.csv"), 33.3).course) <= 240
        return process_time() - start, peak_memory("timing", tmp_path / "log.csv")

    (_, idle), (seconds, peak), (more_seconds, higher_peak) = map(cost, (100, 54_623, 546_230))
    assert more_seconds < 15 * seconds
    assert higher_peak - idle < 15 * (peak - idle)


@pytest.mark.filterwarnings("error")
def test_a_damaged_log_gives_figures_or_a_message(saved):
    dice, read = random.Random(0), 0
    odd = ["", ",", ";", "\n", '"', "0", "-", "e9", "9" * 30, ":", ".", "\0", "é", "25:61:00", "T"]
    texts = [*FORMS.values(), text_of(ROWS[:1]), text_of(ROWS[:1] * 3), "total_ms\n20"]
    for text in texts * 3:
        for _ in range(dice.randrange(3)):
            start = dice.randrange(len(text))
            text = text[:start] + dice.choice(odd) + text[start + dice.randrange(12) :]
        with suppress(AnvilError):
            found = analyse(read_log(saved(text)), 33.3)
            assert found.phases["frames"].sum() == found.course["frames"].sum() > 0
            assert timing_grids(found)
            assert len(course_chart(found).data)
            assert csv_bytes(found.frame())
            read += 1
    assert read > len(texts)
