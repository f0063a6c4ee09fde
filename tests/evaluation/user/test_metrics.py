"""A user's own metric."""

import numpy as np
import pytest

from anvil.errors import AnvilError
from evaluation.analysis.caveats import caveats
from evaluation.analysis.results import load_results


def directions(workspace, run):
    return {m.column: m.higher_is_better for m in load_results(workspace, [run.id]).metrics}


def test_values_follow_the_code_and_it_cannot_harm_the_frames(score, write, frames, workspace):
    source = """
        from helper import POWER

        def Err(truth, made):
            value = (abs(truth.astype(float) - made) ** POWER).mean()
            truth[:] = made[:] = 0
            return value
    """
    word, runs = f"{write('m.py', source)}:Err", []
    for power in (1, 2):
        write("helper.py", f"POWER = {power}")
        runs.append(score("repeat", metrics=[word, "ie"]))
        errors = [abs(frames[i].astype(float) - frames[i - 1]) for i in (1, 3)]
        assert runs[-1].frames["Err"].tolist() == pytest.approx([(e**power).mean() for e in errors])
        assert runs[-1].frames["ie"].tolist() == pytest.approx([e.mean() for e in errors])
    both = load_results(workspace, [run.id for run in runs])
    assert any("computed Err with different code" in str(notice) for notice in caveats(both))


def test_a_direction_is_declared_or_found_and_never_assumed(score, workspace):
    def error(truth, made):
        return np.abs(truth / 255 - made / 255).mean()

    def sharpness(truth, made):
        return np.abs(np.diff(made / 1, axis=1)).mean()

    run = score("blend", metrics={"far": error, "near": lambda a, b: 1 - error(a, b)})
    assert directions(workspace, run) == {"far": False, "near": True}
    assert "Lower is taken as better for far" in " ".join(run.notices)
    with pytest.raises(AnvilError, match=r"cannot be told.*sharpness\.higher_is_better = True"):
        score("blend", metrics=sharpness)
    sharpness.higher_is_better = error.higher_is_better = True
    run = score("blend", metrics={"sharp": sharpness, "far": error})
    assert directions(workspace, run) == {"sharp": True, "far": True}
    assert [notice for notice in run.notices if "taken as better" in notice] == [
        "Higher is taken as better for far, as its code says. But it then prefers more damaged "
        "frames."
    ]


@pytest.mark.parametrize(
    ("metrics", "cause"),
    [
        ({"mine": lambda a, b: "good"}, "returned 'good'. It must return a finite number"),
        ({"mine": lambda a, b: a - b}, "must return one number"),
        ({"mine": lambda a: 1}, "TypeError"),
        ({"ssim": lambda a, b: 1}, "There is a column ssim already"),
        ({"psnr_delta": lambda a, b: 1}, "There is a column psnr_delta already"),
        ({"t_rule": lambda a, b: abs(a / 1 - b).mean()}, "cannot be called 't_rule'"),
    ],
)
def test_a_faulty_metric_is_refused(score, metrics, cause):
    with pytest.raises(AnvilError, match=cause):
        score("blend", metrics=metrics)


def test_a_metric_that_fails_in_the_run_leaves_the_others(score):
    def fragile(truth, made):
        return abs(truth / 1 - made).mean() if len(truth) > 100 else np.inf

    run = score("blend", metrics=["psnr", fragile])
    assert run.frames["psnr"].notna().all()
    assert "fragile is left empty from here on. fragile returned inf" in run.problems[0]
