"""The methods' colours, judged by the perceptual distance CIEDE2000 and by contrast."""

from itertools import combinations

import numpy as np
import pytest
from skimage.color import deltaE_ciede2000, rgb2lab, rgb2xyz

from anvil.methods import METHODS, all_methods
from evaluation.report.colours import method_colour

NAMES = [method.name for method in all_methods()]
OTHERS = [f"graph-{number}" for number in range(100)]


def rgb(colour):
    return np.array(list(bytes.fromhex(colour[1:]))) / 255


def distance(one, other):
    return deltaE_ciede2000(*(rgb2lab(rgb(method_colour(name))) for name in (one, other)))


def test_a_method_has_the_colour_of_its_entry():
    assert [method_colour(name) for name in METHODS] == [m.colour for m in METHODS.values()]


def test_every_variant_can_be_told_from_every_other():
    """About 2 is the least difference that can be seen."""
    assert [pair for pair in combinations(NAMES, 2) if distance(*pair) < 12] == []


def test_a_users_method_never_looks_like_one_of_ours():
    spares = {method_colour(name): name for name in OTHERS}.values()
    assert len(spares) == 12
    assert min(distance(spare, name) for spare in spares for name in NAMES) > 12


@pytest.mark.parametrize("page", ["#ffffff", "#0e1117"])
def test_every_colour_stands_out_from_a_light_page_and_a_dark_one(page):
    for name in NAMES + OTHERS:
        darker, lighter = sorted(rgb2xyz(rgb(c))[1] + 0.05 for c in (page, method_colour(name)))
        assert lighter / darker > 1.9, name
