import io
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from evaluation import Run
from evaluation.analysis.comparisons import fp32_twin
from evaluation.analysis.results import load_results
from evaluation.records.candidate import CODE, TOOL, Candidate, Origin
from evaluation.records.tool import Tool
from evaluation.report.export import export
from tests.helpers import HOSTILE
from tests.invented import add_run, network

NAMES = "rife", "ifrnet", "anvil-s", "anvil-m"
OFFICIAL = [network(name, weights="official") for name in NAMES]
ODD = "50% a_b & {c} \\input #1 $x$ --y ~^ é 日本 🎬"


def written(workspace, runs=(1,), format="markdown", level="paper"):
    return export(workspace, load_results(workspace, runs), level, format).decode()


def table(text):
    """The cells by row and column, with each footnote's text in place of its letter."""
    notes = dict(re.findall(r"^<sup>(\w+)</sup> (.+)", text, re.MULTILINE))

    def spelt_out(match):
        return "".join(f" [{notes[letter]}]" for letter in match[1].split(","))

    lines = [line[2:-2] for line in text.splitlines() if line.startswith("| ")]
    header, _, *rows = (re.sub("<sup>(.+?)</sup>", spelt_out, x).split(" | ") for x in lines)
    return header, rows


def test_places_follow_what_is_printed_and_the_metric_s_direction(workspace):
    add_run(workspace, OFFICIAL, [[30.004, 29.996, 29.5, 20]], [1])
    header, rows = table(written(workspace))
    assert header[:4] == ["Method", "Params<br>(M)", "GFLOP<br>640x360", "invented<br>PSNR ↑"]
    assert [row[0] for row in rows] == list(NAMES)
    assert [row[1] for row in rows] == ["2.28", "4.96", "0.85", "2.66"]
    assert [row[3] for row in rows] == ["**30.00**", "**30.00**", "<ins>29.50</ins>", "20.00"]
    assert header[5].endswith("↓")
    assert rows[0][5].startswith("**")
    assert rows[3][5].startswith("0.05")


def test_no_place_is_given_across_frames_or_kinds_of_input(workspace):
    add_run(workspace, OFFICIAL[:3], [[20, 21, np.nan], [40, 41, 39]], [2])
    text = written(workspace)
    header, rows = table(text)
    assert "**" not in text
    assert "different frames" in header[3]
    assert "Partial: 1 of 2 triplets" in rows[2][0]
    compressed = [replace(candidate, input="h264:35") for candidate in OFFICIAL[:2]]
    add_run(workspace, OFFICIAL[:2] + compressed, [[30, 31, 21, 20]], [1])
    _, rows = table(written(workspace, [2]))
    assert [row[3] for row in rows] == ["30.00", "**31.00**", "**21.00**", "20.00"]


def test_runs_merge_only_where_the_candidate_is_the_same_and_the_dataset_is_not(workspace):
    tuned = replace(OFFICIAL[1], weights="tuned.pt", weights_sha256="other")
    add_run(workspace, OFFICIAL[:2], [[30, 31]], [1], "one")
    add_run(workspace, [tuned, OFFICIAL[0]], [[21, 22]], [1], "two")
    add_run(workspace, OFFICIAL[:1], [[29]], [1], "one")
    _, rows = table(written(workspace, [1, 2, 3]))
    assert [(row[0].partition(" [")[0], row[3], row[6]) for row in rows] == [
        ("rife (run 1)", "<ins>30.00</ins>", "**22.00**"),
        ("ifrnet official", "**31.00**", "\N{EN DASH}"),
        ("ifrnet tuned.pt", "\N{EN DASH}", "21.00"),
        ("rife (run 3)", "29.00", "\N{EN DASH}"),
    ]


def test_weights_that_are_not_the_official_ones_have_a_footnote(workspace):
    others = network("ifrnet", weights="tuned.pkl"), network("anvil-s", weights="mirror")
    add_run(workspace, [OFFICIAL[0], *others], [[30, 31, 32]], [1])
    official, tuned, mirrored = (row[0] for row in table(written(workspace))[1])
    assert official == "rife"
    assert "Own weights: the file tuned.pkl" in tuned
    assert "third party" in mirrored
    assert "tuned.pkl" in Run(1).level("paper")["notes"][1]


def test_the_same_scores_on_the_same_frames_are_one_row(workspace):
    add_run(workspace, OFFICIAL[:3], [[30, 31, 32], [20, 21, 22]], [2])
    add_run(workspace, OFFICIAL[:3], [[30, 21, 32], [20, 31, np.nan]], [2])
    names = [row[0].partition(" [")[0] for row in table(written(workspace, [1, 2]))[1]]
    assert names == ["rife", *(f"{name} (run {run})" for run in (1, 2) for name in NAMES[1:3])]


def own_code(digest, precision="fp32"):
    details = {CODE: f"model.py:Net, hash {digest}", "computed by": "torch"}
    return replace(network("Net", precision, "best.pth"), details=details, flops={"640x360": 10**9})


def tool(digest):
    origin = Origin(tool=Tool(("make.sh",), "/my", {"/my/make.sh": digest}))
    return Candidate("Net", device=TOOL, origin=origin)


def graph(digest):
    return replace(network("Net", weights="Net.onnx"), weights_sha256=digest)


@pytest.mark.parametrize("version", [own_code, tool, graph])
def test_different_code_under_one_name_is_different_rows(version, workspace):
    for digest, dataset, psnr in ("aaa", "one", 27), ("bbb", "two", 30), ("aaa", "three", 33):
        add_run(workspace, [version(digest)], [[psnr]], [1], dataset)
    found = export(workspace, load_results(workspace, [1, 2, 3]), "paper", "csv").decode()
    rows = pd.read_csv(io.StringIO(found))
    assert rows.filter(like="psnr").fillna(0).to_numpy().tolist() == [[27, 0, 33], [0, 30, 0]]
    assert rows["candidate"].is_unique
    assert rows["notes"].is_unique


def test_a_precision_is_held_only_against_the_same_code(workspace):
    for candidate in own_code("aaa"), own_code("bbb", "int8"), own_code("aaa", "int8"):
        add_run(workspace, [candidate], [[30]], [1])
    results = load_results(workspace, [1, 2, 3])
    assert [fp32_twin(results, id) for id in results.candidates] == [None, None, 1]


def test_scoring_again_for_another_metric_adds_to_the_row(workspace):
    for _ in range(2):
        add_run(workspace, OFFICIAL[:2], [[30, 40]], [1])
    results = load_results(workspace, [1, 2])
    for column, lacking in ("ssim", [1, 2]), ("lpips_alex", [3, 4]):
        results.values[column] = (
            results.values[column].drop(columns=lacking).reindex(columns=list(results.candidates))
        )
    text = export(workspace, results, "paper", "markdown").decode()
    assert [[row[0], *row[3:]] for row in table(text)[1]] == [
        ["rife", "30.00", "0.6000", "0.0333"],
        ["ifrnet", "**40.00**", "**0.8000**", "**0.0250**"],
    ]
    assert "The best is in bold." in text


@pytest.mark.parametrize(
    ("dataset", "benchmark", "has_note"),
    [
        ("middlebury", "", True),
        ("./xiph", "", True),
        ("my_UCF-101", "list", True),
        ("middlebury", "middlebury", False),
        ("holiday", "", False),
    ],
)
def test_a_column_does_not_pass_for_a_benchmark(dataset, benchmark, has_note, workspace):
    add_run(workspace, OFFICIAL[:1], [[30]], [1], dataset, benchmark)
    heading = table(written(workspace))[0][3]
    assert ("Read as ordinary footage" in heading) == has_note
    assert not heading.startswith(".")


def test_a_part_of_a_column_s_dataset_is_partial_whatever_its_run_had(workspace):
    add_run(workspace, OFFICIAL[:1], [[30], [31]], [1, 1])
    add_run(workspace, OFFICIAL[1:2], [[30]], [1])
    assert "Partial: 1 of 2" in table(written(workspace, [1, 2]))[1][1][0]


def test_footnotes_speak_only_of_what_the_table_shows(workspace):
    add_run(workspace, [own_code("aaa"), *OFFICIAL[:2]], [[30, 31, 32]], [1])
    add_run(workspace, OFFICIAL[:2], [[31, 32]], [1])
    with_code, without = written(workspace), written(workspace, [2])
    assert "times" not in with_code
    for words in "Of torch code, only", "underlined":
        assert words in with_code
        assert words not in without


def test_a_large_table_in_latex_is_cut_up_and_loses_no_score(workspace):
    scores = np.random.default_rng(0).normal(30, 1, (40, 4))
    add_run(workspace, OFFICIAL, scores, [20, 20])
    text = written(workspace, format="latex", level="frames")
    parts = re.findall(r"\\begin\{tabular\}(.+?)\\end\{tabular\}", text, re.DOTALL)
    assert max(part.count(r"\\") for part in parts) <= 45
    assert max(len(line) for part in parts for line in part.splitlines()) < 100
    assert all("sequence & frame" in part and "candidate" in part for part in parts)
    assert all(f"{score:.4f}" in text for score in scores.flat)


def add_awkward_runs(workspace):
    candidates = [OFFICIAL[0], network("rife", "fp16", "official"), network("anvil-s")]
    candidates += [network(ODD, weights="mine.pt"), network(HOSTILE, weights="mine.pt")]
    scores = np.random.default_rng(0).normal(30, 1, (4, 5))
    add_run(workspace, candidates, scores, [4], ODD, crop=(64, 48))
    scores[2:, 2], scores[3] = np.nan, np.nan
    add_run(workspace, candidates, scores, [4], "[b]", resize=(640, 360), until="settled")
    run = workspace.run(2)
    run.setup.has_settled, run.setup.margin = True, 0.1
    workspace.jobs.save(run)


def test_footnotes_stand_on_what_they_hold_for(workspace):
    add_awkward_runs(workspace)
    text = written(workspace, [1, 2])
    header, rows = table(text)
    assert "cropped to 64x48" in header[3]
    assert "resized to 640x360" in header[6]
    assert "[" not in rows[0][0]
    assert "emulated" in rows[1][0]
    assert "Starter weights" in rows[2][0]
    assert "settled: 3 of 4" in rows[0][6]
    assert rows[2][6].startswith("≈")
    assert "Stopped before the others" in rows[2][6]
    html = MarkdownIt("commonmark").enable("table").render(text)
    ours = {"table", "thead", "tbody", "tr", "th", "td", "br", "sup", "ins", "strong", "p"}
    assert set(re.findall(r"<(\w+)", html)) == ours
    plain = Run(1).level("paper")
    assert plain[f"psnr ({ODD})"].tolist() == Run(1).summary["psnr"].tolist()
    assert plain["notes"].str.contains("Starter").tolist() == [False, False, True, False, False]


@pytest.mark.parametrize("suffix", ["tex", "md"])
def test_it_replaces_its_own_file_but_none_that_has_become_a_document(
    suffix, workspace, cli, tmp_path
):
    add_awkward_runs(workspace)
    path = tmp_path / f"table.{suffix}"
    for level in "paper", "summary", "paper", "paper":
        assert cli("export", 1, "--level", level, "-o", path).status == 0
    path.write_text(document := path.read_text() + "\nAs the table shows, ours is the best.\n")
    assert cli("export", 1, "--level", "paper", "-o", path).status != 0
    assert path.read_text() == document


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ("pdflatex", "pdftotext"))), reason="needs pdflatex")
@pytest.mark.parametrize("level", ["paper", "summary", "sequences", "groups"])
def test_the_latex_compiles(level, workspace, tmp_path):
    add_awkward_runs(workspace)
    (tmp_path / "table.tex").write_text(written(workspace, [1, 2], "latex", level))
    body = r"\begin{table}\caption{Results}\input{table}\end{table}"
    (tmp_path / "main.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        + (body if level == "paper" else r"\input{table}")
        + r"\end{document}"
    )
    command = "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "main"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log[-1500:]
    page = subprocess.check_output(["pdftotext", "-layout", "main.pdf", "-"], cwd=tmp_path).decode()
    assert "Starter weights" in page
    assert "U+65E5" in page
    assert "Overfull" not in log
    if level == "paper":
        assert all(f"{psnr:.2f}" in page for psnr in Run(1).summary["psnr"])
