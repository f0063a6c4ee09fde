"""The row of controls above the results, without a browser."""

import numpy as np
from streamlit.testing.v1 import AppTest

from tests.invented import add_run, network


def test_the_filter_names_every_kind_of_flagged_triplet(workspace):
    add_run(workspace, [network("rife")], np.full((4, 1), 30), [4])
    app = AppTest.from_string(
        "from evaluation.ui.selection import select_results\nselect_results()", default_timeout=60
    ).run()
    (switch,) = app.toggle
    assert switch.label == "Count the 0 flagged triplets"
    for kind in "cut", "repeated frame", "unevenly timed", "copy":
        assert kind in switch.help
