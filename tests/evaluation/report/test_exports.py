import csv
import io
import os
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from evaluation import Run, evaluate
from evaluation.analysis.levels import LEVELS
from evaluation.analysis.results import load_results
from evaluation.outputs.kinds import LATEX_OPENING
from evaluation.report.export import export
from tests.helpers import HOSTILE, pan, write_video
from tests.invented import add_run, network

NAMES = [HOSTILE, "=cmd|' C calc'!A0", "+1", "-2", "@me", 'a,b "c" 50% _x_ {y} \\z é', "two\nlines"]


@pytest.fixture
def results(workspace, tmp_path):
    sources = [
        write_video(tmp_path / f"{name}.mkv", pan(5, step=i + 1)) for i, name in enumerate(NAMES)
    ]
    evaluate(sources, methods="anvil-s,blend", precision="fp32,fp16", metrics="psnr,ssim")
    return load_results(workspace, [1])


@pytest.mark.parametrize("level", LEVELS)
def test_csv_and_parquet_hold_the_exact_numbers(level, results, workspace):
    table = LEVELS[level](results, None)
    parquet = pd.read_parquet(io.BytesIO(export(workspace, results, level, "parquet")))
    pd.testing.assert_frame_equal(parquet, table)
    assert "Starter weights" in parquet.attrs["caveats"][0]
    text = pd.read_csv(io.BytesIO(export(workspace, results, level, "csv")))
    numbers = table.select_dtypes("number")
    assert np.allclose(text[list(numbers)], numbers, rtol=1e-12, equal_nan=True)


def test_names_stay_text_in_a_spreadsheet_and_numbers_stay_numbers(results, workspace):
    rows = list(
        csv.DictReader(io.StringIO(export(workspace, results, "sequences", "csv").decode()))
    )
    assert [row["sequence"] for row in rows[::3]] == [
        f"'{name}" if name[0] in "=+-@" else name for name in NAMES
    ]
    assert float(rows[2]["psnr_delta"]) < 0


def test_markdown_renders_names_as_text(results, workspace):
    html = (
        MarkdownIt("commonmark")
        .enable("table")
        .render(export(workspace, results, "sequences", "markdown").decode())
    )
    assert set(re.findall(r"<(\w+)", html)) == {
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "ul",
        "li",
    }
    assert html.count("<tr>") == 1 + 3 * len(NAMES)
    assert "&lt;img src=x&gt; ![a](b) =1+1" in html
    assert "not the published methods" in html


def test_a_summary_for_a_page_is_narrow_and_loses_no_statistic(results, workspace):
    text = export(workspace, results, "summary", "markdown").decode()
    headers = [block.splitlines()[0].strip("| ").split(" | ") for block in text.split("\n\n")[:-1]]
    assert headers[0][:5] == ["method", "weights", "precision", "psnr", "ssim"]
    assert max(map(len, headers[:-1])) <= 10
    filled = LEVELS["summary"](results, None).replace("", None).dropna(axis=1, how="all")
    unremarkable = {"candidate", "input", "factor", "settled", "stopped_early"}  # as by default
    assert {name for header in headers for name in header} == set(filled) - unremarkable


def test_latex_escapes_names(results, workspace):
    text = export(workspace, results, "sequences", "latex").decode()
    rows = [line for line in text.splitlines() if line.endswith(r"\\")]
    assert len(rows) == text.count(r"\begin{tabular}") * (1 + 3 * len(NAMES))
    assert len({len(re.findall(r"(?<!\\)&", row)) for row in rows[: 1 + 3 * len(NAMES)]}) == 1
    assert r"50\% \_x\_ \{y\} \textbackslash{}z" in text
    assert not re.search(r"(?<!\\)[_%#$]", text.replace(LATEX_OPENING, ""))


def test_the_report_is_one_file_with_charts_and_crops(results, workspace):
    html = export(workspace, results, "summary", "html").decode()
    addresses = re.findall(r'(?:src|href)="([^,"]*)', html)
    assert sorted(set(addresses)) == ["data:image/png;base64", "data:image/svg+xml;base64"]
    assert addresses.count("data:image/svg+xml;base64") == 3
    assert addresses.count("data:image/png;base64") == 15
    assert "<img src=x>" not in html
    assert "<script" not in html
    assert "&lt;img src=x&gt;" in html


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", ["csv", "parquet", "markdown", "latex", "html"])
def test_a_run_with_no_scores_still_exports(name, level, workspace):
    add_run(workspace, [network("rife")], [[np.nan]], [1])
    workspace.database.query("DELETE FROM triplets")
    assert b"method" in export(workspace, load_results(workspace, [1]), level, name)


def test_any_character_in_a_name_survives_every_export(tmp_path, cli):
    names = {
        os.fsdecode(b"caf\xe9"): r"caf\xe9",
        **{
            name: name
            for name in ("a\rb", "bell\a\x1b[0m", "⟦crop⟧ {crop}", "日本 🎬", "NA", "1e5")
        },
    }
    (folder := tmp_path / "clips").mkdir()
    for step, name in enumerate(names, 1):
        write_video(tmp_path / "clip.mkv", pan(3, step=step)).rename(folder / f"{name}.mkv")
    (folder / os.fsdecode(b"kaputt \xfc.mp4")).write_bytes(b"no video")
    done = cli("run", folder, "--methods", "blend,mv-blend", "--metrics", "psnr")
    assert r"kaputt \xfc.mp4" in done.err
    for suffix in ("csv", "parquet", "md", "tex", "html"):
        for _ in range(2):  # the second replaces the first, and so looks at the run's inputs
            done = cli("export", "--level", "sequences", "-o", tmp_path / f"out.{suffix}")
            assert done.status == 0, done.err
    with (tmp_path / "out.csv").open(newline="") as file:
        assert {row["sequence"] for row in csv.DictReader(file)} == set(names.values())
    assert set(pd.read_parquet(tmp_path / "out.parquet")["sequence"]) == set(names.values())
    for suffix in ("md", "tex", "html"):
        text = (tmp_path / f"out.{suffix}").read_text()
        assert all(part in text for part in ("xe9", "⟦crop⟧", "日本 🎬")), suffix
        assert suffix == "html" or not re.search("[\a\x1b]", text)
    assert cli("pack", "-o", tmp_path / "run.anvilpack").status == 0
    assert cli("unpack", tmp_path / "run.anvilpack").status == 0
    assert set(Run(2).frames["sequence"]) == set(names.values())
