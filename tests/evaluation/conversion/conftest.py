import pytest

from evaluation import interpolate


@pytest.fixture
def doubled(tmp_path):
    """Double a video without loss, and return the output's path and all notices as one text."""

    def double(source, suffix=".mp4"):
        output = tmp_path / f"doubled{suffix}"
        notices = interpolate(source, output, method="blend", crf=0).notices
        return output, "\n".join(map(str, notices))

    return double
