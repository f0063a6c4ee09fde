"""Runs whose inputs go through a codec."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import altair as alt
import av
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from anvil.motion.stream import Stream, stream_vectors
from anvil.motion.vectors import coded_frames
from anvil.system.cache import cache_folder
from anvil.transcode import encoded
from anvil.transcode.compression import parse_compression
from anvil.transcode.reading import Footage
from anvil.video.files import open_file
from evaluation import AnvilError, Run, evaluate
from evaluation.analysis.comparisons import verdict
from evaluation.analysis.highlights import disagreements
from evaluation.analysis.levels import summarise
from evaluation.analysis.results import load_results
from evaluation.candidates.inputs import CompressedInputs, Inputs, StreamInputs
from evaluation.frames.remake import Frames
from evaluation.metrics.psnr import PSNR
from evaluation.report import charts
from evaluation.report.heat import heat_grid
from evaluation.report.tables import summary_grid
from evaluation.runs.runner import execute
from evaluation.sources import find_sources
from evaluation.workspace.space import clear_cache
from tests.evaluation.report.test_charts import with_rows
from tests.helpers import COMMAND, ffmpeg, pan, peak_memory, shared, write_frames, write_video

KINDS = "h264:33", "hevc:33", "av1:45"
QUICK = {"methods": "blend,mv-blend", "metrics": "psnr"}
ROW = ["candidate", "frame"]
VALUES = ["psnr", "input_kbps", "input_psnr"]


@pytest.fixture(autouse=True)
def encodes(monkeypatch, tmp_path):
    """The encoder of each stream that is written, in a cache that begins empty."""
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(tmp_path / "cache"))
    names, write = [], encoded._write

    def counting(path, encoding, frames):
        names.append(encoding.encoder)
        return write(path, encoding, frames)

    monkeypatch.setattr(encoded, "_write", counting)
    return names


@pytest.fixture
def footage(tmp_path):
    return write_video(tmp_path / "pan.mkv", pan(25))


def only_stream():
    (path,) = cache_folder("streams").glob("*.mp4")
    return path


def by_ffmpeg(path, size):
    with av.open(str(path)) as file:
        coded = file.streams.video[0].codec_context
        shape = -1, coded.height, coded.width, 3
    data = ffmpeg("-i", path, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(data, np.uint8).reshape(shape)[:, : size[1], : size[0]]


def sequence_of(path):
    (sequence,) = find_sources([str(path)]).sequences
    return sequence


@pytest.mark.parametrize("size", [(96, 64), (75, 51), (11, 13)])
@pytest.mark.parametrize("kind", KINDS)
def test_methods_get_the_ffmpeg_commands_decode_and_the_truth_stays_clean(kind, size, tmp_path):
    frames = pan(13, size)
    source = write_frames(tmp_path / "stills", frames)
    table = evaluate(source, methods="repeat", metrics="psnr", compress=kind, factor=3).frames
    decoded = by_ffmpeg(only_stream(), size)
    assert len(decoded) == 5
    quality = list(map(peak_signal_noise_ratio, frames[::3], decoded))
    for row in table.itertuples():
        first = row.frame // 3
        assert row.psnr == pytest.approx(peak_signal_noise_ratio(frames[row.frame], decoded[first]))
        assert row.input_psnr == pytest.approx(np.mean(quality[first : first + 2]))
    assert (len(table), set(table["input"])) == (8, {kind})
    assert set(table["candidate"]) == {f"repeat {kind}"}


@pytest.mark.parametrize("kind", KINDS)
def test_any_frames_of_a_stream_with_keyframes_equal_the_whole_decode(kind, tmp_path):
    sequence = sequence_of(write_video(tmp_path / "long.mkv", pan(561, (32, 32), step=1)))
    inputs = CompressedInputs(Inputs(), parse_compression(kind))
    whole = dict(inputs.pairs(sequence, sequence.frames()))
    assert len(inputs.stream(sequence)._index.keyframes) > 1
    assert np.array_equal(
        [p.first for p in whole.values()], by_ffmpeg(only_stream(), (32, 32))[:-1]
    )
    random = np.random.default_rng(0)
    choices = [[frame] for frame in range(491, 513, 2)]
    choices += [sorted(random.choice(sequence.frames(), 6, replace=False)) for _ in range(5)]
    for frames in choices:
        found = dict(inputs.pairs(sequence, frames))
        assert list(found) == [frame - 1 for frame in frames]
        for start, pair in found.items():
            assert np.array_equal(pair.first, whole[start].first)
            assert np.array_equal(pair.last, whole[start].last)
            assert np.array_equal(pair.given_vectors, whole[start].given_vectors)


def test_the_bit_rate_is_that_of_the_streams_packets(tmp_path):
    noise = list(np.random.default_rng(0).integers(0, 256, (21, 64, 96, 3), np.uint8))
    row = evaluate(write_video(tmp_path / "noise.mkv", noise), **QUICK, compress="h264:10").summary
    probe = "ffprobe", "-v", "error", "-of", "json", "-show_streams", only_stream()
    (track,) = json.loads(subprocess.check_output(probe))["streams"]
    assert track["r_frame_rate"] == "25/2"
    # x264's 700 bytes of settings are not counted.
    assert row["input_kbps"][0] == pytest.approx(int(track["bit_rate"]) / 1000, rel=0.02)
    assert row["input_bpp"][0] == pytest.approx(row["input_kbps"][0] * 1000 / (12.5 * 96 * 64))


def test_a_lossless_stream_is_no_darker_than_its_source(footage):
    inputs = CompressedInputs(Inputs(), parse_compression("h264:0"))
    decoded = list(inputs.images(sequence_of(footage)))
    assert abs(np.mean(decoded) - np.mean(pan(25)[::2])) < 0.4


def test_the_vectors_are_those_that_a_conversion_of_the_stream_trusts(tmp_path):
    jerky = [pan(60, (160, 96), step=1)[i] for i in np.cumsum([0, *[1, 1, 9, 0, 3, 3] * 3])]
    sequence = sequence_of(write_video(tmp_path / "jerky.mkv", jerky))
    inputs = CompressedInputs(Inputs(), parse_compression("h264:23"))
    ours = [pair.given_vectors for _, pair in inputs.pairs(sequence, sequence.frames())]
    theirs = [picture.vectors for picture in Footage(only_stream()).pictures(True)][1:]
    assert {vectors is None for vectors in theirs} == {True, False}
    assert all(np.array_equal(*both) for both in zip(ours, theirs, strict=True))


@pytest.mark.parametrize("b_frames", [0, 3])
def test_a_stream_variants_cached_vectors_are_those_of_a_direct_encode(b_frames, tmp_path):
    frames, stream = pan(541, (33, 31), step=1), Stream("veryfast", 28, b_frames)
    sequence = sequence_of(write_frames(tmp_path / "stills", frames))
    direct = dict(stream_vectors(enumerate(coded_frames(frames[::2], 25, stream.options))))
    for hidden in (sequence.frames(), sequence.frames(7), [499], [501], [505], [539]):
        found = dict(StreamInputs(Inputs(), stream).vectors(sequence, hidden))
        assert list(found) == [frame - 1 for frame in hidden]
        for start, one in found.items():
            assert np.array_equal(one.vectors, direct[start // 2 + 1].vectors)


def test_each_stream_is_encoded_once_for_all_candidates_runs_and_the_viewer(
    footage, encodes, workspace, tmp_path, monkeypatch
):
    options = {"methods": "blend,mv-blend,mv-blend:stream,anvil-s:stream", "metrics": "psnr"}
    options |= {"compress": "none,h264:33,av1:45", "crop": "63x47", "weights": "starter"}
    monkeypatch.setenv("ANVIL_EVAL_FRAME_CACHE_MB", "0")
    few = evaluate(footage, **options, limit=3).frames.set_index(ROW)
    assert sorted(encodes) == ["libsvtav1", *["libx264"] * 4]  # two kinds, and a variant of three
    every = evaluate(footage, **options, workspace=tmp_path / "other").frames.set_index(ROW)
    assert few[VALUES].equals(every.loc[few.index, VALUES])

    frames, results = Frames(workspace), load_results(workspace, [1])
    triplet = results.triplets.index[1]
    for id in results.candidates:
        made = frames.remake(triplet, id).made.frame
        score = peak_signal_noise_ratio(frames.image(triplet, "truth"), made)
        assert score == pytest.approx(results.values["psnr"][id][triplet])
    assert len(encodes) == 5

    assert "Encoded inputs" in clear_cache(workspace)
    assert not list(cache_folder("streams").glob("*.mp4"))
    for id in results.candidates:  # it would be refused if it missed its score
        frames.remake(results.triplets.index[2], id)
    assert len(encodes) == 10


def test_a_damaged_stream_or_changed_footage_is_encoded_again(footage, encodes, tmp_path):
    def scores(name):
        return evaluate(footage, **QUICK, compress="h264:33", workspace=tmp_path / name).frames

    first = scores("first")
    only_stream().write_bytes(only_stream().read_bytes()[:-200])
    assert scores("second")[VALUES].equals(first[VALUES])
    write_video(footage, [*pan(25)[:-1], pan(25, photograph="coffee")[-1]])
    assert scores("first")["input_kbps"][0] > first["input_kbps"][0]
    assert len(encodes) == 3


@pytest.mark.parametrize("activity", ["Encoding pan as hevc:33, input 5", "pan, frame 7"])
def test_a_cancelled_run_resumes_to_the_same_scores(activity, footage, workspace, tmp_path):
    def cancel(run):
        if run.progress.activity.startswith(activity) or run.progress.done > 6:
            workspace.jobs.cancel(run)

    options = QUICK | {"compress": "hevc:33,none"}
    assert evaluate(footage, **options, on_progress=cancel).state == "cancelled"
    assert not list(cache_folder("streams").glob("*.tmp"))
    workspace.jobs.reopen(workspace.run(1))
    assert execute(workspace, 1).state == "done"
    unbroken = evaluate(footage, **options, workspace=tmp_path / "other").frames
    assert Run().frames[ROW + VALUES].equals(unbroken[ROW + VALUES])
    assert evaluate(footage, **options).frames[VALUES].equals(unbroken[VALUES])  # all reused


def test_programs_and_functions_get_the_compressed_inputs_too(footage, tmp_path):
    (tmp_path / "mine.py").write_text("def mean(first, last):\n    return (first + last) / 2\n")
    (tmp_path / "each.py").write_text(
        "import pathlib, shutil, sys\n"
        "for path in sorted(pathlib.Path(sys.argv[1]).iterdir())[:-1]:\n"
        "    shutil.copy(path, sys.argv[2])\n"
    )
    folders = f"{sys.executable} {tmp_path / 'each.py'} {{inputs}} {{outputs}}"
    tools = {"single": "cp {first} {output} -S {last}", "folder": folders}
    methods = ["repeat", "blend", f"{tmp_path / 'mine.py'}:mean"]
    run = evaluate(footage, methods=methods, tools=tools, metrics="psnr", compress="none,h264:45")
    assert not run.problems
    scores = run.frames.pivot(index=["input", "frame"], columns="method", values="psnr")
    assert (scores["repeat"]["clean"] != scores["repeat"]["h264:45"]).all()
    assert scores["single"].equals(scores["repeat"])
    assert scores["folder"].equals(scores["repeat"])
    assert scores["mean"].to_numpy() == pytest.approx(scores["blend"].to_numpy(), abs=0.02)


def test_comparisons_stay_within_a_kind_of_input(footage, workspace, cli):
    options = {"methods": "blend,anvil-s", "precision": "fp32,int8", "weights": "starter"}
    run = evaluate(footage, **options, metrics="psnr", compress="none,h264:45", limit=6)
    means = run.frames.groupby("candidate")["psnr"].mean()
    summary = run.summary.set_index("candidate")
    for suffix in ("", " h264:45"):
        blend, exact, int8 = (name + suffix for name in ("blend", "anvil-s fp32", "anvil-s int8"))
        assert summary["psnr_vs_fp32"][int8] == pytest.approx(means[int8] - means[exact])
        for level in ("summary", "sequences", "t"):
            row = run.level(level).set_index("candidate").loc[int8]
            assert (row["baseline"], row["input"]) == (blend, suffix.strip() or "clean")
            assert row["psnr_delta"] == pytest.approx(means[int8] - means[blend])
    assert summary.loc["blend", ["input_kbps", "input_psnr"]].isna().all()
    named = run.level("summary", baseline="anvil-s fp32 h264:45")["baseline"]
    assert list(named) == ["anvil-s fp32"] * 3 + ["anvil-s fp32 h264:45"] * 3
    assert any("The h264:45 inputs take" in notice for notice in run.notices)

    results = load_results(workspace, [1])
    clean, compressed = verdict(results, PSNR).split("From h264:45 inputs: ")
    assert "h264" not in clean
    assert compressed.count(" h264:45") == 2
    grid = summary_grid(results, summarise(results, 1), PSNR)
    heat = heat_grid(results, PSNR, list(results.sequences)).rows[0][2:]
    for cells in ([row[3] for row in grid.rows], heat):
        assert {place // 3 for place, cell in enumerate(cells) if cell.style == "best"} == {0, 1}
    alt.LayerChart.from_dict(with_rows(charts.quality_by_motion(results, PSNR, 1)))
    checked = cli("check", "--candidate", "blend h264:45", "--baseline", "blend", "--max-loss", 1)
    assert "Their inputs differ (h264:45 and clean)" in " ".join(checked.out.split())
    for found in disagreements(results, PSNR, 6):
        assert len({results.candidates[id].input for id in found.candidates}) == 1


def test_runs_with_other_inputs_have_no_baseline_in_common(footage, workspace):
    evaluate(footage, methods="blend", metrics="psnr")
    evaluate(footage, methods="mv-blend", metrics="psnr", compress="h264:33")
    results = load_results(workspace, [1, 2])
    summary = summarise(results, 1)
    assert (summary["baseline"][2], np.isnan(summary["psnr_delta"][2])) == ("", True)
    assert results.scores("psnr", 1)[2].isna().all()
    assert summary_grid(results, summary, PSNR).rows[1][4].text == "no baseline with these inputs"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("h264:52", "from 0 to 51"),
        ("hevc:-1", "from 0 to 51"),
        ("av1:0", "from 1 to 63"),
        ("none,av1:64", "from 1 to 63"),
        ("h264", "needs a CRF"),
        ("h264:99", "out of range"),
        ("none:3", "clean inputs take none"),
        ("h264:23,35", "35 names no codec"),
        ("h264:23.5", "whole number"),
        ("vp9:30", "h264, hevc, av1, none"),
        ("hevc:30", "needs the encoder libx265"),
    ],
)
def test_bad_settings_are_refused_before_the_run(text, words, clip, cli, workspace, monkeypatch):
    monkeypatch.setattr(av, "codecs_available", av.codecs_available - {"libx265"})
    status, _, err = cli("run", clip, "--compress", text)
    assert (status, workspace.runs()) == (1, [])
    assert words in " ".join(err.split())


def test_an_imported_result_keeps_clean_inputs_and_says_so(footage, tmp_path):
    frames = pan(25)
    made = [a // 2 + b // 2 for a, b in zip(frames[::2], frames[2::2], strict=False)]
    options = {"candidates": {"theirs": write_frames(tmp_path / "made", made)}, "metrics": "psnr"}
    with pytest.raises(AnvilError, match="cannot be given compressed inputs"):
        evaluate(footage, methods=[], compress="h264:33", **options)
    run = evaluate(footage, methods="blend", compress="H.264: 33, h264:33", **options)
    assert list(run.summary["input"]) == ["h264:33", "clean"]
    assert any("cannot be given compressed inputs" in notice for notice in run.notices)


def test_a_pack_keeps_the_inputs_and_their_facts(footage, cli, tmp_path):
    before = evaluate(footage, **QUICK, compress="none,h264:33", limit=2).frames
    assert cli("pack", 1, "-o", tmp_path / "run.anvilpack").status == 0
    assert cli("unpack", tmp_path / "run.anvilpack").status == 0
    assert Run(2).frames[["input", *ROW, *VALUES]].equals(before[["input", *ROW, *VALUES]])


def test_compression_takes_most_of_anvils_gain_on_foreman(tmp_path):
    frames = list(open_file(shared("data/xiph/foreman_cif.mp4")).read(range(25)))
    options = {"methods": "blend,anvil-s:refined", "weights": "starter", "metrics": "psnr"}
    cut = write_video(tmp_path / "foreman.mkv", frames)
    run = evaluate(cut, **options, compress="none,h264:35", resize="176x144")
    assert list(run.summary["psnr_delta"][[1, 3]]) == pytest.approx([4.7, 0.8], abs=0.3)


@pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="only root gets real-time priority"
)
@pytest.mark.parametrize("kind", KINDS)
def test_no_encoder_gives_a_thread_real_time_priority(kind):
    compression, policies, usual = parse_compression(kind), set(), os.sched_getscheduler(0)

    def frames():
        for image in pan(5):
            yield compression.to_frame(image)
            for thread in os.listdir("/proc/self/task"):
                with suppress(ProcessLookupError):
                    policies.add(os.sched_getscheduler(int(thread)))

    encoded.Encoded("pan", compression.encoding(30), frames)
    child = [sys.executable, "-c", "import os; print(os.sched_getscheduler(0))"]
    assert policies | {int(subprocess.check_output(child))} == {usual}


@pytest.mark.slow
def test_streams_are_the_same_on_one_core_as_on_all(tmp_path):
    clip, streams = write_video(tmp_path / "pan.mkv", pan(61, (416, 288))), []
    for name, cores in (("one", [min(os.sched_getaffinity(0))]), ("all", os.sched_getaffinity(0))):
        folders = dict.fromkeys(("ANVIL_EVAL_CACHE", "ANVIL_EVAL_HOME"), str(tmp_path / name))
        options = "--methods", "blend", "--metrics", "psnr", "--limit", "1"
        command = "taskset", "-c", ",".join(map(str, cores)), COMMAND, "run", clip, *options
        subprocess.run(
            [*command, "--compress", ",".join(KINDS)], env=os.environ | folders, check=True
        )
        streams.append({p.name: p.read_bytes() for p in (tmp_path / name).glob("streams/*.mp4")})
    assert len(streams[0]) == 3
    assert streams[0] == streams[1]


@pytest.mark.slow
def test_memory_stays_flat_on_a_clip_ten_times_as_long(tmp_path):
    peaks = []
    for seconds in (3, 30):  # kept in memory, the longer one's inputs would take 86 MB
        clip = tmp_path / f"{seconds}.mp4"
        ffmpeg("-f", "lavfi", "-i", f"testsrc2=320x240:d={seconds}", "-preset", "ultrafast", clip)
        options = "--methods", "blend", "--metrics", "psnr", "--compress", "h264:35"
        peaks.append(peak_memory("run", clip, *options))
    assert peaks[1] - peaks[0] < 30_000


def test_one_method_on_several_kinds_of_input_is_said_once_to_have_no_rival(clip, cli):
    options = "--methods", "blend", "--metrics", "psnr", "--compress", "none,h264:30,h264:40"
    _, out, err = cli("run", clip, *options)
    assert " ".join((out + err).split()).count("only one candidate") == 1
