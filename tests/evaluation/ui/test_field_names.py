import pytest

from anvil.messages import as_fields, as_flags
from evaluation import AnvilError, evaluate
from evaluation.ui.blocks import FIELDS


@pytest.mark.parametrize("weights", ["rife={}", "{}"])
def test_a_fault_in_a_file_of_weights_names_the_field_for_files(weights, tmp_path):
    (path := tmp_path / "mine.pkl").touch()
    with pytest.raises(AnvilError) as caught:
        evaluate("synthetic", methods="blend", metrics="psnr", weights=weights.format(path))
    assert as_fields(caught.value.args[0], FIELDS).startswith("“Your weights” ")
    assert as_flags(caught.value.args[0]).startswith("--weights ")
