"""Studies, and the variants and precisions that they are made of."""

from collections import Counter

import numpy as np
import onnxruntime as ort
import pandas as pd
import pytest
import torch
import torch.utils.flop_counter
from skimage.metrics import peak_signal_noise_ratio

from anvil.devices import CPU
from anvil.graphs.layers import layers_of
from anvil.images import to_image, to_tensor
from anvil.methods import NETWORKS, parse_method
from anvil.methods.interpolator import Interpolator, network_program
from anvil.methods.reduction import Reduction
from anvil.motion.fields import paint_cells
from anvil.motion.pair import Pair
from anvil.motion.prealign import PREALIGNMENTS
from anvil.motion.stream import Stream, stream_vectors
from anvil.motion.vectors import coded_frames, motion_vectors
from anvil.quantisation.building import calibrated_grids, exact_graph
from anvil.quantisation.inspection import Signals, layer_costs
from anvil.weights import starter_weights
from anvil.weights.loading import load_network
from evaluation import AnvilError, evaluate
from evaluation.frames.remake import Frames
from evaluation.metrics.psnr import psnr
from evaluation.studies import STUDIES
from tests import third_party_weights
from tests.helpers import existing, mean_error, pan, shared, write_video


@pytest.fixture
def footage(tmp_path):
    return write_video(tmp_path / "pan.mkv", pan(13, (128, 96), step=2))


@pytest.fixture
def study(cli, tmp_path):
    def call(*arguments):
        status, out, err = cli("study", *arguments, "--csv", tmp_path / "study.csv")
        assert status == 0, err
        return pd.read_csv(tmp_path / "study.csv"), out

    return call


def starter(name, precision="fp32"):
    method = parse_method(name)
    return Interpolator(method, starter_weights(method.network), precision, CPU)


@pytest.mark.slow
def test_a_sensitive_layer_is_ranked_first_and_kept_by_the_search(
    footage, study, cli, tmp_path, workspace
):
    """The same ANVIL-S in FP32, but with channels so large that their tensor's steps are coarse."""
    network = NETWORKS["anvil-s"]
    state = load_network(network, starter_weights(network).path).state_dict()
    for key in ("weight", "bias"):
        state[f"decoders.3.0.bn1.{key}"][:4] *= 1000
    state["decoders.3.0.conv2.weight"][:, :4] /= 1000
    torch.save(state, tmp_path / "fragile.pt")
    options = footage, "--methods", "anvil-s", "--weights", f"anvil-s={tmp_path / 'fragile.pt'}"

    table, out = study("layers", *options, "--limit", 2)
    # The tensor between the two convolutions is rounded by whichever of them is quantised.
    guilty = {"decoders.3.0.conv1", "decoders.3.0.conv2"}
    names = table["layer"].str.partition(": ")[2]
    assert set(names[:2]) == guilty
    assert table["change_db"][1] < 10 * -abs(table["change_db"][2])
    assert table["step"][names == "decoders.3.0.conv1"].item() > 1

    table, out = study("mixed", *options, "--budget", 0.1)
    plain, mixed = table.iloc[0], table.iloc[1]
    kept = set(out.partition("It keeps: ")[2].partition(".\n")[0].split(", "))
    assert guilty <= kept
    assert len(kept) <= 3
    assert plain["change_db"] < -0.2
    assert mixed["change_db"] > -0.1

    again = evaluate(
        footage,
        methods="anvil-s",
        weights=options[-1],
        precision=mixed["precision"],
        workspace=tmp_path / "w",
    )
    assert again.summary["psnr"][0] == pytest.approx(mixed["psnr"])
    label = f"anvil-s {mixed['precision']}"
    assert cli("graph", mixed["run"], label, "-o", tmp_path / "mixed.onnx").status == 0
    first, _, last = pan(13, (128, 96), step=2)[:3]
    aligned = Pair(first, last).prepared("paper")
    feed = {"first": to_tensor(aligned.first), "last": to_tensor(aligned.last)}
    (residual,) = ort.InferenceSession(tmp_path / "mixed.onnx").run(None, feed)
    triplet = workspace.scores.triplet_rows(int(mixed["run"]))[0][0]
    stored = Frames(workspace).image(triplet, int(mixed["candidate"]))
    assert np.array_equal(to_image((sum(feed.values()) / 2 + residual)[0]), stored)


def test_the_search_never_reports_on_its_own_footage(cli, footage):
    for arguments in (["synthetic"], [footage, "--calibrate", footage]):
        status, _, err = cli("study", "mixed", *arguments)
        assert status == 1
        assert "needs other footage" in err


def test_operators_are_proved_from_the_graph(footage, study):
    table, out = study("operators", footage, "--methods", "rife", "--limit", 1)
    alone = table[table["table"] == "Alone"].set_index("quantised")["in_the_graph"]
    assert alone["convolutions"] == "Conv 60/60, ConvTranspose 24/24"
    assert (alone["activations"], alone["warps"]) == ("PRelu 72/72, Sigmoid 1/1", "GridSample 6/6")
    assert table[table["table"] == "Alone"]["psnr"].nunique() == 5
    whole = table[table["quantised"] == "plus all others"].iloc[0]
    plain = evaluate(footage, methods="rife", precision="fp32,int8", limit=1).summary
    assert whole["change_db"] == pytest.approx(plain["psnr_vs_fp32"][1])
    assert f"full INT8 changes PSNR by {whole['change_db']:+.2f} dB" in out


@pytest.mark.parametrize(("name", "shrinkages"), [("rife", [1, 1, 1]), ("ifrnet", [8, 4, 2, 1])])
def test_each_stage_has_one_flow(name, shrinkages):
    made_by, pair = starter(name, "int8"), Pair(*pan(2))
    graph, grids = (
        exact_graph(made_by.program()),
        calibrated_grids(made_by.program(), made_by.samples(pair.size)),
    )
    signals = Signals(graph, graph, grids, [made_by.inputs(pair)])
    flows = signals.stage_flows()
    assert (flows[-1], [signals.shrinkage(flow, "flow") for flow in flows]) == ("flow", shrinkages)


def multiply_adds_by_module(network, feed):
    """Count them in torch: every weight is used once at each position of the smaller side."""
    counts = Counter()

    def count(module, inputs, output):
        positions = inputs[0] if module.transposed else output
        counts[module] += module.weight.numel() * positions[:, 0].numel()

    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
            module.register_forward_hook(count)
    network(*map(torch.from_numpy, feed.values()))
    return np.array(list(counts.values()))


@pytest.mark.slow
def test_flow_error_is_followed_through_the_stages(tmp_path, study):
    frames = pan(3, (64, 48))
    table, _ = study("layers", write_video(tmp_path / "pan.mkv", frames), "--methods", "ifrnet")
    stages = table[table["tensor"].notna()]
    assert stages["tensor"].tolist() == [f"flow after stage {number}" for number in (1, 2, 3, 4)]
    assert (stages["error_rms"] > stages["step"] / 8).all()

    # The last stage's flow is an output, so it can be read without the study's probes.
    pair, exact, rounded = Pair(frames[0], frames[2]), starter("ifrnet"), starter("ifrnet", "int8")
    flow, rounded_flow = (next(x.run([x.stage(pair)]))[0]["flow"] for x in (exact, rounded))
    last = stages.iloc[-1]
    assert last["min"] == pytest.approx(flow.min(), abs=1e-3)
    assert last["max"] == pytest.approx(flow.max(), abs=1e-3)
    assert last["step"] == pytest.approx(np.diff(np.unique(rounded_flow)).min(), rel=1e-3)
    assert last["error_rms"] == pytest.approx(
        np.square(rounded_flow - flow).mean() ** 0.5, rel=0.02
    )

    counts = multiply_adds_by_module(exact.program().build(), exact.inputs(pair))
    shares = table.query("share_of_work > 0")["share_of_work"]
    assert sorted(shares) == pytest.approx(sorted(counts / counts.sum()))


def test_loss_counts_the_frames_that_lose_much(footage, study):
    table, _ = study("loss", footage, "--methods", "rife")
    scores = evaluate(footage, methods="rife", precision="fp32,int8").frames.pivot(
        index="frame", columns="precision", values="psnr"
    )
    changes = scores["int8"] - scores["fp32"]
    expected = [changes.mean(), (changes < -1).mean(), (changes < -3).mean()]
    assert table.loc[
        0, ["change_db", "share_losing_1db", "share_losing_3db"]
    ].tolist() == pytest.approx(expected)


def test_calibration_without_large_motion_clips_fast_footage(tmp_path, study):
    fast = write_video(tmp_path / "fast.mkv", pan(3, (192, 128), step=9))
    table = study("calibration", fast, "--methods", "rife")[0].set_index("calibration")
    assert table["share_clipped"]["no large motion"] > 0.05 > table["share_clipped"]["default"]
    assert table["share_clipped"]["min-max"] <= table["share_clipped"]["default"]
    assert table["psnr"].nunique() == 5


def test_each_prealignment_step_is_compared_with_the_one_before(footage, study):
    table, out = study("prealign", footage, "--methods", "mv-blend")
    frames, means = pan(13, (128, 96), step=2), {}
    triplets = [frames[start : start + 3] for start in range(0, 12, 2)]
    for step in ("none", "hold", "median", "paper", "centre", "refined"):
        method = Interpolator(parse_method(f"mv-blend:{step}"), None, "fp32", CPU)
        made = [(truth, method.make(Pair(first, last)).frame) for first, truth, last in triplets]
        means[step] = np.mean([peak_signal_noise_ratio(*images) for images in made])
    assert table["psnr"].tolist() == pytest.approx(list(means.values()), abs=1e-4)
    assert table["change_db"].tolist() == pytest.approx([0, *np.diff([*means.values()])], abs=1e-4)
    assert f"prealignment gives {means['paper'] - means['none']:+.2f} dB" in out
    assert f"refined a further {means['refined'] - means['paper']:+z.2f} dB" in out
    assert table["prepare_ms"].notna().tolist() == [False] + [True] * 5


def test_operators_are_known_when_the_scores_are_reused(footage, study):
    options = footage, "--methods", "anvil-s", "--limit", 1
    study("loss", *options)
    partly_reused, _ = study("operators", *options)
    wholly_reused, _ = study("operators", *options)
    network = starter("anvil-s", "int8")
    network.make(Pair(*pan(2, (128, 96))))
    full = partly_reused.query("table == 'Cumulatively'")["in_the_graph"].iloc[-1]
    assert full == ", ".join(network.details["quantised operators"])
    assert wholly_reused["in_the_graph"].tolist() == partly_reused["in_the_graph"].tolist()


def test_weights_for_one_variant_cannot_be_compared_with_the_others(cli, clip, tmp_path):
    network = NETWORKS["anvil-s"]
    torch.save(load_network(network, starter_weights(network).path).state_dict(), tmp_path / "w.pt")
    options = "--methods", "anvil-s:refined", "--weights", f"anvil-s:refined={tmp_path / 'w.pt'}"
    status, _, err = cli("study", "prealign", clip, *options, "--limit", 1)
    assert status == 1
    assert "both need the same weights" in err


def test_refined_prealignment_repairs_missing_and_wrong_vectors():
    first, truth, last = pan(3, (256, 160), step=3)
    vectors = motion_vectors(first, last)
    x, y = vectors[:, 2], vectors[:, 3]
    vectors[(x > 180) & (x < 220), 4] += 24
    vectors = vectors[~((x < 100) & (y > 40) & (y < 120))]
    scores = {}
    for name in ("centre", "refined"):
        early, late = PREALIGNMENTS[name](first, last, vectors)(0.5)
        scores[name] = psnr(truth[:, 8:-8], (early // 2 + late // 2)[:, 8:-8])
    assert scores["refined"] > scores["centre"] + 10


def test_refined_prealignment_gains_on_real_footage():
    summary = evaluate(
        shared("data/xiph"), methods="mv-blend,mv-blend:refined", metrics="psnr", limit=3
    ).summary
    assert summary["psnr_delta"][1] > 1.4


@pytest.mark.parametrize("b_frames", [0, 1, 3])
def test_a_streams_vectors_are_scaled_to_one_frame(b_frames):
    coded = coded_frames(pan(13, (160, 96), step=2), 25, Stream("medium", 18, b_frames).options)
    found = [vectors for _, vectors in stream_vectors(enumerate(coded))]
    pattern = {0: [1], 1: [1, 2], 3: [1, 2, 1, 4]}[b_frames]
    assert [frame.distance for frame in found] == [None] + pattern * (12 // len(pattern))
    for frame in found[1:]:
        assert np.nanmedian(paint_cells(frame.vectors, 160, 96, True), (0, 1)) == pytest.approx(
            [-2, 0], abs=0.13
        )


def test_a_stream_frame_is_the_same_under_a_limit_and_when_remade(footage, workspace, tmp_path):
    options = {"methods": "mv-blend:stream-fast-crf28-b3", "metrics": "psnr"}
    few = evaluate(footage, **options, limit=2).frames
    every = evaluate(footage, **options, workspace=tmp_path / "other").frames
    assert few["psnr"].tolist() == every["psnr"].iloc[[0, -1]].tolist()
    assert np.array_equal(Frames(workspace).remake(2, 1).made.frame, Frames(workspace).image(2, 1))


def test_codec_reports_the_usable_share(footage, study):
    table = study("codec", footage)[0].set_index("stream")
    assert table["share_usable"]["medium, CRF 18, 0 B"] == 1
    assert table["share_usable"]["medium, CRF 18, 3 B"] == pytest.approx(3 / 6)  # B B B P, then B P


@pytest.mark.parametrize("adds_residual", [False, True])
def test_enlarged_flow_warps_the_full_frames(adds_residual):
    first, truth, last = pan(3, (128, 96), step=4)
    reduction, full = Reduction((64, 24), enlarges_flow=True), Pair(first, last)
    small = reduction.shrink(full)
    flow = np.zeros((4, 24, 64), np.float32)
    flow[0], flow[2] = 2, -2
    small_truth = to_tensor(reduction.shrink(Pair(truth, truth)).first)[0]
    outputs = {
        "flow": flow,
        "mask": np.full((1, 24, 64), 0.3, np.float32),
        "frame": small_truth + 0.2,
    }
    frame = reduction.enlarge(outputs, small, full, adds_residual)["frame"]
    assert mean_error(frame[..., 8:-8], to_tensor(truth)[0, ..., 8:-8] + 0.2 * adds_residual) < 1e-3


@pytest.mark.slow
def test_resolution_runs_flow_networks_small(tmp_path, study):
    large = write_video(tmp_path / "large.mkv", pan(3, (880, 200), step=3))
    table = study("resolution", large, "--methods", "anvil-s,rife")[0].set_index("setting")
    assert len(table) == 10
    assert table["psnr"]["360p-flow fp32"] > table["psnr"]["360p-frame fp32"]
    assert table["change_db"]["full size int8"] == 0


def test_other_graph_forms_give_the_same_frame_with_more_traffic(footage, study):
    pair = Pair(*pan(2))
    plain = starter("anvil-s").make(pair).outputs["residual"]
    for form, operator, count in (("unfolded", "BatchNormalization", 26), ("concat", "Concat", 5)):
        other = starter(f"anvil-s:{form}")
        assert np.abs(other.make(pair).outputs["residual"] - plain).max() < 2e-5
        assert [node.op_type for node in exact_graph(other.program()).graph.node].count(
            operator
        ) == count
    table, _ = study("graph", footage, "--methods", "anvil-s", "--limit", 1)
    assert table["traffic_mb"].idxmin() == 0
    assert table["largest_psnr_gap_db"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize("name", ["anvil-s", "rife", "ifrnet"])
def test_multiply_adds_are_torchs_count(name):
    network, feed = (
        NETWORKS[name],
        dict.fromkeys(("first", "last"), np.zeros((1, 3, 64, 96), np.float32)),
    )
    program = network_program(network, starter_weights(network))
    with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
        program.build()(*map(torch.from_numpy, feed.values()))
    graph = exact_graph(program)
    assert (
        2 * sum(cost.multiply_adds for cost in layer_costs(graph, feed).values())
        == counter.get_total_flops()
    )
    assert len({layer.name for layer in layers_of(graph)}) < 100


def test_motion_has_the_sweep_and_the_footage(footage, study):
    table, out = study("motion", footage, "--methods", "blend,mv-blend")
    sweep = table.query("table == 'The generated sweep' and method == 'blend'")
    assert sweep["psnr"].is_monotonic_decreasing
    assert len(sweep) >= 5
    assert "This footage: the highest mean PSNR goes to mv-blend at 2-5 px." in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int8:best"}, "Schemes of INT8 look like"),
        ({"precision": "fp16:minmax"}, "Schemes of INT8 look like"),
        ({"precision": "int8:rife-keep-1"}, "is for rife, which is not in --methods"),
        ({"methods": "anvil-s:360p-flow"}, "Unknown variant of anvil-s"),
        ({"methods": "mv-blend:stream-medium-crf99-b0"}, "Unknown variant of mv-blend"),
    ],
)
def test_bad_schemes_and_variants(options, message, clip):
    with pytest.raises(AnvilError, match=message):
        evaluate(clip, **{"methods": "anvil-s"} | options)


def test_a_layer_that_is_not_there_fails_that_candidate(clip):
    run = evaluate(clip, methods="anvil-s", precision="fp32,int8:anvil-s-keep-999")
    assert "has no layer 999" in run.problems[0]
    assert len(run.frames) == 3


def test_help_lists_every_study_and_bad_choices_are_one_line(cli, clip):
    assert all(
        f"{name}: {item.question}" in cli("study", "--help").out for name, item in STUDIES.items()
    )
    for arguments in (
        ["layer"],
        ["codec", clip, "--methods", "rife"],
        ["resolution", clip, "--methods", "mv-blend,rife"],
        ["loss", clip, "--methods", "blend"],
        ["mixed", "--budget", 0],
        ["mixed", "--weights", "ifrnet=mine.pt"],
    ):
        status, out, err = cli("study", *arguments)
        assert (status, out, len(err.splitlines())) == (1, "", 1)


@pytest.mark.slow
def test_mixed_precision_repairs_the_official_rife(study):
    weights = f"rife={existing(third_party_weights.RIFE_HDV3)}"
    table, _ = study("mixed", shared("data/xiph"), "--limit", 3, "--weights", weights)
    plain, mixed = table.iloc[0], table.iloc[1]
    assert mixed["change_db"] > 0.2 * plain["change_db"]
    assert mixed["share_of_work_in_int8"] > 0.7
