import shutil

import numpy as np
import pandas as pd
import pytest

from evaluation import Run, evaluate
from evaluation.analysis.groups import groups_of
from evaluation.analysis.results import load_results
from evaluation.metrics.psnr import PSNR
from evaluation.report.heat import group_grid, heat_grid
from evaluation.sources import find_sources
from tests.helpers import ROOT, pan, write_video
from tests.invented import add_run, network

NAMES = "day/park", "day/street", "night/street", "loose"
TAGS = "sequence,tags\nday,outdoors\n*/street.mkv,Café,outdoors\nnight/street,café\nabsent,x\n"
THREE = [network(name) for name in ("rife", "ifrnet", "anvil-s")]


@pytest.fixture
def folder(tmp_path):
    for step, name in enumerate(NAMES, 1):
        (path := tmp_path / "clips" / f"{name}.mkv").parent.mkdir(parents=True, exist_ok=True)
        write_video(path, [frame // step for frame in pan(5, step=step)])
    (tmp_path / "clips/tags.csv").write_text(TAGS)
    return tmp_path / "clips"


@pytest.mark.parametrize(
    ("encoding", "separator"),
    [("utf-8", ","), ("utf-8-sig", ", "), ("cp1252", ";"), ("utf-16", "\t")],
)
def test_tags_are_read_as_spreadsheets_save_them(encoding, separator, folder):
    text = TAGS.replace(",", separator).replace("\n", "\r\n")
    (folder / "tags.csv").write_bytes(text.encode(encoding))
    found = find_sources([str(folder)])
    assert {sequence.name: set(sequence.tags) for sequence in found.sequences} == {
        "day/park": {"outdoors"},
        "day/street": {"outdoors", "Café"},
        "night/street": {"outdoors", "Café"},
        "loose": set(),
    }
    assert [str(notice).split(": ")[1] for notice in found.notices] == [
        "no sequence is called absent."
    ]
    assert not found.problems


def test_each_group_is_the_mean_of_its_frames_also_after_a_pack(folder, cli, tmp_path):
    run = evaluate(folder, methods="blend,repeat", metrics="psnr")
    frames, groups = run.frames, run.level("groups")
    assert frames["counted"].all()
    assert set(groups["grouping"]) == {"folder", "tag", "motion", "texture", "occlusion"}
    members = {
        ("folder", "day"): frames["sequence"].isin(NAMES[:2]),
        ("folder", "(top folder)"): frames["sequence"] == "loose",
        ("tag", "Café"): frames["sequence"].isin(NAMES[1:3]),
        ("tag", "outdoors"): frames["sequence"].isin(NAMES[:3]),
        ("tag", "(no tag)"): frames["sequence"] == "loose",
        ("motion", "2-5"): frames["motion"].between(2, 5, "left"),
        ("texture", "2-4"): frames["texture"].between(2, 4, "left"),
        ("occlusion", "0-0.5"): frames["occlusion"] < 0.005,
    }
    for (grouping, name), keep in members.items():
        rows = groups[(groups["grouping"] == grouping) & (groups["group"] == name)]
        own = frames[keep].groupby("method")
        means = own["psnr"].mean()
        assert rows["psnr"].tolist() == pytest.approx(means.tolist())
        assert rows["psnr_delta"].tolist() == pytest.approx((means - means["blend"]).tolist())
        assert rows["triplets"].tolist() == own.size().tolist()
        assert rows["sequences"].tolist() == own["sequence"].nunique().tolist()
    assert cli("pack", "-o", tmp_path / "run.anvilpack").status == 0
    assert cli("unpack", tmp_path / "run.anvilpack").status == 0
    pd.testing.assert_frame_equal(Run(2).level("groups").assign(run=1), groups)


def test_a_released_workspace_has_only_motion(home):
    shutil.copytree(ROOT / "tests/released/format-1/workspace", home)
    assert Run(1).frames[["texture", "occlusion"]].isna().all(axis=None)
    assert set(Run(1).level("groups")["grouping"]) == {"motion"}


def test_a_row_is_coloured_by_who_wins_and_not_by_how_hard_it_is(workspace):
    add_run(workspace, THREE, [[20, 21, 22], [40, 41, 42], [32, 31, 30]], [1, 1, 1])
    results = load_results(workspace, [1])
    grid = heat_grid(results, PSNR, list(results.sequences))
    hard, easy, other = ([cell.background for cell in row[2:]] for row in grid.rows)
    assert hard == easy == other[::-1] == sorted(set(hard))


def test_a_mean_over_fewer_frames_says_so_and_wins_nothing(workspace):
    add_run(workspace, THREE, [[20, 21, np.nan], [40, 41, 39]], [2])
    results = load_results(workspace, [1])
    by_texture = group_grid(results, PSNR, "texture", groups_of(results, "texture"))
    for grid in heat_grid(results, PSNR, list(results.sequences)), by_texture:
        cells = grid.rows[0][2:]
        assert [cell.detail for cell in cells] == ["", "", "1 of 2"]
        assert [bool(cell.background) for cell in cells] == [True, True, False]
        assert "best" not in [cell.style for cell in cells]


def test_a_candidate_that_stopped_early_is_made_comparable(workspace):
    add_run(workspace, THREE, [[20, 21, np.nan], [40, 41, 39]], [2], until="settled")
    results = load_results(workspace, [1])
    cell = heat_grid(results, PSNR, list(results.sequences)).rows[0][-1]
    assert (cell.text, cell.detail) == ("≈29.00", "1 of 2")
    rows = Run().level("groups").query("grouping == 'texture'")
    assert rows["psnr"].tolist() == pytest.approx([30, 31, 29])
    assert rows["stopped_early"].tolist() == [False, False, True]
