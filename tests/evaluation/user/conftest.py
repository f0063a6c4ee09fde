import textwrap

import pytest

from evaluation import evaluate
from tests.helpers import pan, write_video


@pytest.fixture
def write(tmp_path):
    def written(name, source):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return path

    return written


@pytest.fixture
def frames():
    """Of a size that needs padding."""
    return pan(5, (70, 50))


@pytest.fixture
def footage(tmp_path, frames):
    return write_video(tmp_path / "odd.mkv", frames)


@pytest.fixture
def score(footage):
    def scored(methods, **choices):
        return evaluate(footage, methods=methods, **{"metrics": "psnr", "device": "cpu"} | choices)

    return scored
