"""Sittings, their loops, the tables and packs. All votes come from simulated voters."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from anvil.errors import AnvilError
from anvil.images import decode_image
from anvil.messages import as_flags
from evaluation import Run, evaluate
from evaluation.analysis.results import load_results
from evaluation.frames.remake import Frames
from evaluation.packs.writing import write_pack
from evaluation.preferences.loops import Loops
from evaluation.report.votes import unpacked_text
from evaluation.ui.blind_test import _one_per_method
from evaluation.ui.viewer import _first_shown
from evaluation.workspace import Workspace
from evaluation.workspace.deleting import delete, plan_deletion
from tests.evaluation.packs.test_packs import BLACK, edited, opened, setting, snapshot
from tests.helpers import HOSTILE, pan, write_frames, write_video
from tests.voters import Voter, cast, sit

FOOTAGE = pan(49, (48, 32), step=1)
METHODS = "repeat,blend,mv-blend"
REPEAT, BLEND = 1, 2


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A workspace whose run has scored only two spans of a clip of two seconds."""
    folder = tmp_path_factory.mktemp("voted")
    clip = write_video(folder / "pan.mkv", FOOTAGE)
    evaluate(clip, methods=METHODS, metrics="psnr,ie", limit=2, workspace=folder / "home")
    return folder / "home"


@pytest.fixture
def ours(made, home):
    return Workspace(shutil.copytree(made, home))


def frames_of(showing, side):
    return np.split(decode_image(showing.pictures[side]), showing.trial.scene.length)


def packed(workspace, run, **options):
    path = workspace.folder.with_suffix(".anvilpack")
    assert write_pack(workspace, run, path, overwrite=True, **options).problems == []
    return path.read_bytes()


def test_loops_are_the_candidates_consecutive_frames_also_where_none_was_scored(ours):
    shown = cast(sit(ours, 1, candidates=[REPEAT, BLEND]), 9)
    assert len(shown) == 4  # two scenes, twice each
    assert {(s.trial.scene.first, s.trial.scene.last) for s in shown} == {(0, 24), (24, 48)}
    for showing in shown:
        assert showing.fps == 25
        sides = ("left", "right") if showing.trial.left == REPEAT else ("right", "left")
        loops = (frames_of(showing, side) for side in sides)
        for number, (repeated, blended) in enumerate(
            zip(*loops, strict=True), showing.trial.scene.first
        ):
            before, after = FOOTAGE[number - number % 2], FOOTAGE[number + number % 2]
            assert np.array_equal(repeated, before)
            assert np.abs(blended - (before / 2 + after / 2)).max() <= 0.5


def test_short_loops_are_announced_with_their_remedy(ours, monkeypatch):
    def shortfall():
        return Loops(Frames(ours), 1, [REPEAT, BLEND]).shortfall()

    assert shortfall() == []
    monkeypatch.setattr(Frames, "why_not_made", lambda *_: "They are made only by a run.")
    (line,) = shortfall()
    assert "Only 3 consecutive frames" in line
    assert "make the run without --limit" in as_flags(line)
    run = ours.run(1)
    run.request, run.setup.has_settled = replace(run.request, limit=None), True
    ours.jobs.save(run)
    assert "resume it" in shortfall()[0]


def test_large_frames_show_one_window_where_the_footage_moves(workspace, tmp_path):
    frames = [np.full((600, 1400, 3), 90, np.uint8) for _ in range(3)]
    for frame, moving in zip(frames, pan(3, step=4), strict=True):
        frame[520:584, 1200:1296] = moving
    evaluate(write_frames(tmp_path / "wide", frames), methods="repeat,blend", metrics="psnr")
    (showing,) = cast(sit(workspace, 1), 1)
    left, top, width, height = showing.window
    assert left <= 1200 < 1296 <= left + width == left + 592
    assert top <= 520 < 584 <= top + height == top + 480
    for side in "left", "right":
        assert np.array_equal(frames_of(showing, side)[2], frames[2][top:, left:][:480, :592])
    assert "states no rate" in showing.note
    assert "592×480 pixels of 1400×600" in showing.note


def test_identical_loops_are_never_shown(workspace, clip, tmp_path):
    tool = write_frames(tmp_path / "tool", [frame ^ 1 for frame in pan()[1::2]])
    evaluate(clip, methods="blend", metrics="psnr", candidates={"a": tool, "b": tool})
    twins = tuple(c.id for c in workspace.candidates(1) if c.method != "blend")
    pairs = [showing.trial.pair for showing in cast(sit(workspace, 1), 20)]
    assert len(pairs) == 4
    assert twins not in pairs


def test_loops_that_cannot_be_made_are_left_out_with_the_reason(workspace, clip):
    evaluate(clip, methods="repeat,blend", metrics="psnr", limit=1)
    clip.unlink()
    sitting = sit(workspace, 1)
    assert sitting.next() is None
    assert "pan.mkv" in sitting.problems[0]
    assert "pan.mkv" in sitting.failure


def test_a_vote_is_stored_once_outlives_the_sitting_and_can_be_undone(ours):
    sitting = sit(ours, 1, "  Simulated  one ")
    first = sitting.next()
    assert sitting.next() is first
    assert sitting.next([first.id]) is not first
    sitting.vote(first.id, "left", 2)
    sitting.vote(first.id, "right", 2)
    (vote,) = Workspace(ours.folder).votes.of_run(1)
    assert (vote.viewer, vote.winner) == ("Simulated one", first.trial.left)

    assert sit(ours, 1, "another").undo(first.id) is None
    later = sit(Workspace(ours.folder), 1, "simulated ONE")
    assert (later.count, later.last_vote) == (1, first.id)
    again = later.undo(first.id)
    assert (again.trial, later.count) == (first.trial, 0)
    later.vote(again.id, "same", 2)
    assert list(Run(1).level("votes")["choice"]) == ["same"]


@pytest.mark.parametrize(
    ("name", "candidates", "message"),
    [
        (" ", [1, 2], "Type your name"),
        ("\x1b[2J", [1, 2], "1 to 40 printable"),
        ("a", [1, 1], "Choose 2 to"),
        ("a", [1, 9], "no frames of one"),
    ],
)
def test_bad_choices_are_refused(name, candidates, message, ours):
    with pytest.raises(AnvilError, match=message):
        sit(ours, 1, name, candidates)


def test_the_tables_say_what_the_votes_say(ours, cli):
    assert "no votes yet" in cli("votes").err
    assert cli("export", "--level", "votes").out.startswith("run,vote,time,viewer,")
    for name in "one", "two", "three", "four", "five", HOSTILE:
        cast(sit(ours, 1, name), 12)
    cast(sit(ours, 1, "always left"), 12, lambda _trial: "left")
    run = Run(1)
    votes, viewers = run.level("votes"), run.level("viewers").set_index("viewer")
    assert len(votes) == 84
    assert votes["repeat"].sum() == viewers["repeats"].sum() == 42
    assert list(viewers["consistency"]) == [1] * 6 + [0]
    assert viewers["left"]["always left"] == 12

    ranking = run.level("preferences", baseline="blend").set_index("candidate")
    assert list(ranking.index) == ["mv-blend", "blend", "repeat"]
    assert ranking["score_high"]["repeat"] < ranking["score"]["blend"] == 0
    assert ranking["won"].to_dict() == votes["winner"].value_counts().to_dict()
    assert list(ranking["settled"][:2]) == [True, True]

    firsts = votes.query("not repeat and viewer != 'always left'")  # whose repeats cancel out
    predictions = run.level("predictions").set_index("metric")
    for metric, sign in ("psnr", 1), ("ie", -1):
        agreed = []
        for vote in firsts.itertuples():
            inside = run.frames[run.frames["frame"].between(vote.first_frame, vote.last_frame)]
            means = sign * inside.groupby("candidate")[metric].mean()[[vote.left, vote.right]]
            agreed.append(means.idxmax() == vote.winner)
        assert predictions["agreement"][metric] == pytest.approx(np.mean(agreed))
        assert predictions["agreed"][metric] == sum(agreed) > 0

    printed = cli("votes", 1).out
    assert "After 84 votes, the order is settled: mv-blend, then blend, then repeat." in printed
    assert "How well each metric predicted the votes" in printed
    written = pd.read_csv(io.StringIO(cli("export", "--level", "preferences").out))
    assert list(written["score"]) == pytest.approx(list(run.level("preferences")["score"]))
    for level in "votes", "preferences", "predictions", "viewers":
        assert cli("export", "--level", level, "--format", "latex").status == 0
    assert "votes" in cli("export", "--level", "vote").err


def test_a_baseline_without_votes_is_refused_except_in_the_report(ours, cli):
    cast(sit(ours, 1, candidates=[2, 3]), 4)
    for command in ["votes"], ["export", "--level", "preferences"]:
        assert "'repeat' has no votes" in cli(*command, "--baseline", "repeat").err
        assert cli(*command).status == 0
    with pytest.raises(AnvilError, match="Name one of 'blend', 'mv-blend'"):
        Run(1).level("preferences", baseline="repeat")
    assert set(Run(1).level("preferences")["baseline"]) == {"blend"}
    report = cli("export", "--format", "html", "--baseline", "repeat").out
    assert "After 4 votes" in report
    assert "judged on 2 choices, out of 4 votes" in report


def test_unlike_inputs_are_not_offered_together_and_are_named_in_a_ranking(
    workspace, clip, tmp_path, cli
):
    tools = {
        f"tool{bit}": write_frames(tmp_path / str(bit), [frame ^ bit for frame in pan()[1::2]])
        for bit in (1, 2)
    }
    evaluate(clip, methods="blend", metrics="psnr", compress="h264:40", candidates=tools)
    results = load_results(workspace, [1])
    assert _one_per_method(results, [1, 2, 3]) == _first_shown(results, "") == [2, 3]
    cast(sit(workspace, 1, candidates=[2, 3]), 1)
    assert "different inputs" not in cli("votes").out
    cast(sit(workspace, 1, candidates=[1, 2]), 1)
    assert "different inputs (h264:40, clean)" in cli("votes").out
    assert set(Run(1).level("preferences")["caveat"]) == {"h264:40 inputs", "clean inputs"}


def test_few_votes_settle_nothing(ours, cli):
    cast(sit(ours, 1), 3, Voter({1: 0, 2: 0, 3: 0}, np.random.default_rng(0)).choose)
    assert "is still open" in cli("votes").out
    assert not Run(1).level("preferences")["settled"].any()


def test_a_colleague_votes_on_a_pack_and_only_new_votes_come_back(ours, tmp_path, cli):
    own = sit(ours, 1)
    (slip,) = cast(own, 1)
    theirs = Workspace(tmp_path / "theirs")
    evaluate("synthetic", methods="blend", metrics="psnr", limit=1, workspace=theirs.folder)
    sent = tmp_path / "sent.anvilpack"
    said = cli("pack", "--limit", 0, "--loops", 2, "-o", sent).out
    assert "1 vote, the loops of 2 scenes" in " ".join(said.split())
    assert opened(theirs, sent.read_bytes()) == 2
    assert "loops of 2 scenes, to vote on" in unpacked_text(theirs, 2, set())
    own.undo(slip.id)
    shutil.rmtree(theirs.folder / "frames")

    sitting = sit(theirs, 2, "colleague")
    loops = Loops(Frames(ours), 1, [1, 2, 3])
    for showing in cast(sitting, 3):
        (scene,) = (scene for scene in loops.scenes if scene.first == showing.trial.scene.first)
        assert showing.pictures["left"] == loops.get(scene, showing.trial.left - 1)[1]
    back = tmp_path / "back.anvilpack"
    back.write_bytes(packed(theirs, 2, limit=0))
    assert cli("unpack", back).out == "It is run 1: pan.mkv. It has 3 votes (3 new).\n"
    assert "3 votes (0 new)" in cli("unpack", back).out
    cast(sitting, 2)
    back.write_bytes(packed(theirs, 2, limit=0, loops=2))
    assert "5 votes (2 new)" in cli("unpack", back).out
    assert len(ours.runs()) == 1
    assert list(ours.frames.kept_folder.rglob("*.png")) == []

    assert opened(theirs, packed(ours, 1)) == 2  # it brings the undoing, and the frames
    ours_now, theirs_now = Run(1).level("votes"), Run(2, theirs.folder).level("votes")
    pd.testing.assert_frame_equal(theirs_now.assign(run=1), ours_now)
    triplet = theirs.scores.triplet_rows(2)[0][0]
    assert np.array_equal(Frames(theirs).image(triplet, REPEAT + 1), FOOTAGE[0])
    delete(theirs, plan_deletion(theirs, [2]))
    assert list(theirs.frames.kept_folder.rglob("*.png")) == []


def test_an_ordinary_pack_of_a_whole_run_can_be_voted_on(workspace, clip, tmp_path):
    evaluate(clip, methods="repeat,blend", metrics="psnr")
    theirs = Workspace(tmp_path / "theirs")
    opened(theirs, packed(workspace, 1))
    (here,), (there,) = cast(sit(workspace, 1), 1), cast(sit(theirs, 1), 1)
    assert there.trial.scene.length == 7
    assert there.pictures == here.pictures

    bare = Workspace(tmp_path / "bare")
    opened(bare, packed(workspace, 1, limit=0))
    with pytest.raises(AnvilError, match=r"has no loop of all these candidates.*made with.*loops"):
        sit(bare, 1)


def test_packed_loops_keep_the_factor_and_each_candidates_own_inputs(workspace, tmp_path):
    clip = write_video(tmp_path / "pan.mkv", pan(13))
    evaluate(clip, methods="repeat", metrics="psnr", factor=4, compress="none,h264:40", limit=1)
    theirs = Workspace(tmp_path / "theirs")
    opened(theirs, packed(workspace, 1, loops=1))
    (showing,) = cast(sit(theirs, 1), 1)
    sides = ("left", "right") if showing.trial.left == 1 else ("right", "left")
    clean, coded = (frames_of(showing, side) for side in sides)
    assert np.array_equal(clean, [pan(13)[number - number % 4] for number in range(13)])
    assert np.array_equal(coded[4], coded[7])
    assert not np.array_equal(coded[4], clean[4])


def test_a_pack_with_other_scores_is_not_merged(ours):
    cast(sit(ours, 1), 1)
    change = setting("triplets", 0, "scores", "0", "values", "ie", to=1.0)
    assert opened(ours, edited(packed(ours, 1, limit=0), change)) == 2


def test_votes_and_loops_that_do_not_fit_are_refused(ours):
    cast(sit(ours, 1), 1)
    data = packed(ours, 1, limit=0, loops=1)
    before = snapshot(ours)
    changes = [
        setting("votes", 0, "choice", to="both"),
        setting("votes", 0, "viewer", to="\x1b[2J"),
        setting("votes", 0, "created", to=1e30),
        setting("votes", 0, "trial", "left", to=7),
        setting("votes", 0, "trial", "scene", "last", to=99),
        setting("loops", 0, "key", to="../../outside"),
        setting("loops", 0, "window", to=[0, 0, 10**6, 10**6]),
    ]
    bad = [edited(data, members={"loops/0.png": picture}) for picture in (BLACK, None)]
    for pack in [*bad, *(edited(data, change) for change in changes)]:
        with pytest.raises(AnvilError, match=r"a damaged pack .* Nothing was changed"):
            opened(ours, pack)
    assert snapshot(ours) == before


def test_deleting_a_run_says_that_its_votes_go_too(ours, cli, monkeypatch):
    sitting = sit(ours, 1)
    cast(sitting, 1)
    agreed = plan_deletion(ours, [1])
    cast(sitting, 1)
    with pytest.raises(AnvilError, match="changed meanwhile"):
        delete(ours, agreed)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert "The blind test goes too, with 2 votes." in cli("delete", 1).err
    for table in "votes", "loops", "sittings":
        assert ours.database.query(f"SELECT * FROM {table}") == []
    assert list(ours.folder.rglob("*.png")) == []
