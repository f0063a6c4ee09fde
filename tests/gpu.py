"""The mark for tests that need a CUDA GPU.

Without a GPU they skip. Set ANVIL_EVAL_REQUIRE_GPU=1 where one is expected, and they fail instead.
"""

import os

import pytest

needs_gpu = pytest.mark.usefixtures("real_gpu")


@pytest.fixture(scope="session")
def real_gpu():
    """The session scope puts this check before a test's slower fixtures."""
    import torch

    if torch.cuda.is_available():
        return
    if os.environ.get("ANVIL_EVAL_REQUIRE_GPU", "") not in ("", "0"):
        pytest.fail("ANVIL_EVAL_REQUIRE_GPU is set, but there is no CUDA GPU.", pytrace=False)
    pytest.skip("there is no CUDA GPU")
