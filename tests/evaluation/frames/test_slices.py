"""Slices through time, against scikit-image's profile of a line."""

import numpy as np
from skimage.measure import profile_line

from evaluation.frames.slices import time_slice


def test_a_line_of_whole_length_gives_the_nearest_pixels():
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (3, 64, 64, 3), np.uint8)
    for dx, dy in [(21, 0), (0, -17), (9, 12), (-12, 5), (-8, -15), (24, -7)]:
        x, y = map(int, random.integers(25, 39, 2))
        ends = (y, x), (y + dy, x + dx)
        expected = [profile_line(image, *ends, order=0) for image in images]
        assert np.array_equal(time_slice(images, (x, y, x + dx, y + dy)), expected)


def test_any_line_joins_its_two_ends_without_a_gap():
    places = np.stack([*np.meshgrid(np.arange(50), np.arange(40)), np.zeros((40, 50), int)], 2)
    for line in np.random.default_rng(1).integers(0, 40, (200, 4)).tolist():
        (row,) = time_slice([places], line)[..., :2]
        assert [*row[0], *row[-1]] == line
        assert np.abs(np.diff(row, axis=0)).max(initial=0) <= 1
