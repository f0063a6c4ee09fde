"""The sentence that says when the metrics disagree about the winner."""

from dataclasses import replace

import numpy as np
import pytest

from evaluation import evaluate
from evaluation.analysis.results import load_results
from evaluation.analysis.winners import disagreement
from tests.invented import add_run, network

NAN = np.nan


@pytest.fixture
def said(workspace):
    networks = [network(name) for name in ("anvil-s", "rife", "ifrnet")]
    results = load_results(workspace, [add_run(workspace, networks, np.ones((2, 3)), [2])])

    def sentence(**scores):
        values = {name: results.values[name] * 0 + np.array(x) for name, x in scores.items()}
        return "".join(disagreement(replace(results, values=results.values | values)))

    return sentence


def test_each_winner_is_named_with_its_metrics(said):
    assert said(psnr=[31, 30, 29], ssim=[0.9, 0.8, 0.7], lpips_alex=[0.2, 0.1, 0.3]) == (
        "The metrics disagree about the winner: anvil-s fp32 has the best mean in PSNR and SSIM; "
        "rife fp32 in LPIPS."
    )


def test_agreement_ties_and_missing_values_are_no_disagreement(said):
    assert not said(psnr=[31, 30, 29], lpips_alex=[0.1, 0.3, 0.2])
    assert not said(psnr=[30.001, 30, 29], lpips_alex=[0.2, 0.1, 0.3])
    assert not said(psnr=[31, 30, 29], lpips_alex=[NAN, 0.1, 0.2])
    assert not said(psnr=[31, 30, 29], lpips_alex=[[0.1, 0.2, 0.2], [0.9, NAN, NAN]])
    assert not said(psnr=[[31, NAN, NAN], [NAN, 30, 29]], lpips_alex=[0.3, 0.1, 0.2])


def test_the_terminal_and_the_report_say_it(clip, cli, tmp_path):
    done = cli("run", clip, "--methods", "blend,repeat", "--metrics", "psnr,flicker")
    sentence = "disagree about the winner: blend has the best mean in PSNR; repeat in Flicker."
    assert sentence in " ".join(done.out.split())
    assert cli("export", "-o", tmp_path / "report.html").status == 0
    assert sentence in (tmp_path / "report.html").read_text()


def test_winners_are_sought_within_each_kind_of_input(clip, workspace):
    evaluate(clip, methods="blend,repeat", metrics="psnr,flicker", compress="none,h264:20")
    clean, compressed = disagreement(load_results(workspace, [1]))
    assert clean.startswith("From clean inputs, the metrics disagree")
    assert compressed.startswith("From h264:20 inputs, the metrics disagree")
    assert "h264" not in clean
