"""Names that users type, and the caveats that come back with them."""

import json

import pytest

from anvil.errors import AnvilError
from evaluation.analysis.comparisons import find_baseline
from evaluation.analysis.naming import one_candidate
from evaluation.analysis.results import load_results
from evaluation.candidates.weights import parse_weights
from tests.invented import add_run, network


@pytest.mark.parametrize("find", [find_baseline, one_candidate])
def test_an_exact_name_wins_and_letter_case_is_never_guessed(find, workspace):
    candidates = [network(name, "int8") for name in ("Net", "net", "rife")]
    results = load_results(workspace, [add_run(workspace, candidates, [[30, 31, 32]], [1])])
    names = "Net int8", "net  int8", "Net", "net", "RIFE INT8"
    assert [find(results, name) for name in names] == [1, 2, 1, 2, 3]
    with pytest.raises(AnvilError, match="could mean any of 'Net int8'"):
        find(results, "NET int8")


def test_graph_does_not_choose_among_candidates(workspace, cli, tmp_path):
    add_run(workspace, [network("rife"), network("rife", "int8")], [[30, 31]], [1])
    assert "could mean any of" in cli("graph", 1, "rife", "-o", tmp_path / "a.onnx").err


def test_check_names_random_weights(workspace, cli):
    for weights in "random", "last.pth":
        add_run(workspace, [network("Net", weights=weights)], [[30]] * 3, [1, 1, 1])
    words = "check", 1, 2, "--candidate", "Net", "--baseline", "Net", "--max-loss", 1
    assert "run 1, random weights." in cli(*words).out
    assert json.loads(cli(*words, "--json").out)["baseline"].endswith("random weights")


@pytest.mark.parametrize(
    ("item", "hint"), [("best.pth", "Net=best.pth"), ("net=best.pth", "'Net'")]
)
def test_weights_for_one_s_own_model_get_the_right_hint(item, hint, tmp_path):
    (tmp_path / "model.py").touch()
    with pytest.raises(AnvilError, match=f"Did you mean {hint}"):
        parse_weights([item], ["rife", f"{tmp_path}/model.py:Net"])
