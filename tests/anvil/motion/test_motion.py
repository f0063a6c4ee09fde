import os
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest
import scipy.ndimage

from anvil.motion.fields import paint_cells
from anvil.motion.prealign import PREALIGNMENTS, smooth_field
from anvil.motion.vectors import COLUMNS, motion_vectors, repeatable
from tests.golden import golden_arrays
from tests.helpers import ROOT, mean_error, pan


@pytest.mark.parametrize(("variant", "prefix"), [("paper", "topleft"), ("centre", "centre")])
def test_prealignment_matches_the_authors(variant, prefix):
    inputs, golden = golden_arrays("inputs"), golden_arrays("prealign")
    aligned = PREALIGNMENTS[variant](
        inputs["a_img0"], inputs["a_img1"], golden["mvs"].astype(np.int32)
    )(0.5)
    for index, image in enumerate(aligned):
        error = np.abs(image.astype(int) - golden[f"{prefix}_img{index}"])
        assert error.max() <= 4
        assert error.mean() <= 0.2


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_the_field_equals_one_painted_block_by_block(seed, centred):
    random = np.random.default_rng(seed)
    width, height = random.integers(11, 130, 2).tolist()
    count = random.integers(0, 80)
    sizes, places = random.choice([8, 16], (count, 2)), random.integers(0, 140, (count, 2))
    vectors = np.column_stack([sizes, places, random.integers(-60, 60, (count, 2)), [4] * count])

    field = np.zeros((height, width, 2), np.float32)
    for w, h, x, y, motion_x, motion_y, scale in vectors.astype(int):
        x, y = (x - w // 2, y - h // 2) if centred else (x, y)
        field[max(y, 0) : y + h, max(x, 0) : x + w] = -motion_x / scale, -motion_y / scale
    small = cv2.resize(field, (width // 4, height // 4), interpolation=cv2.INTER_NEAREST)
    median = scipy.ndimage.median_filter(small, (5, 5, 1))
    expected = cv2.resize(cv2.GaussianBlur(median, (0, 0), 2), (width, height))

    cells = paint_cells(vectors.astype(np.int32), width, height, centred)
    assert np.abs(smooth_field(cells, width, height) - expected).max() < 1e-5


@pytest.mark.parametrize("size", [(160, 96), (161, 97)])
def test_vectors_find_a_known_motion_at_even_and_odd_sizes(size):
    first, _, last = pan(3, size, step=3)
    cells = paint_cells(motion_vectors(first, last), *size, centred=True)
    assert np.nanmedian(cells, (0, 1)).tolist() == [-6, 0]


def test_vectors_are_the_authors():
    inputs, golden = golden_arrays("inputs"), golden_arrays("prealign")
    assert np.array_equal(motion_vectors(inputs["a_img0"], inputs["a_img1"]), golden["mvs"])


def test_vectors_equal_those_of_a_two_second_mp4(tmp_path):
    """The author's route: through a file, at one frame per second."""
    first, last = pan(2, (160, 96), step=5)
    with av.open(str(tmp_path / "pair.mp4"), "w") as file:
        options = {"preset": "medium", "x264-params": "keyint=999:bframes=0:threads=1"}
        stream = file.add_stream("libx264", rate=1, options=repeatable(options))
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.thread_type = 160, 96, "FRAME"
        for image in (first, last):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            file.mux(stream.encode(frame.reformat(format="yuv420p", interpolation="BICUBIC")))
        file.mux(stream.encode(None))
    with av.open(str(tmp_path / "pair.mp4")) as file:
        file.streams.video[0].codec_context.options = {"flags2": "+export_mvs"}
        table = list(file.decode(video=0))[1].side_data["MOTION_VECTORS"].to_ndarray().copy()
    assert np.array_equal(motion_vectors(first, last), np.column_stack([table[c] for c in COLUMNS]))


def test_vectors_do_not_depend_on_what_memory_held_before():
    """glibc fills fresh memory as told. With AVX-512, x264's vectors differ for 1 and 128."""
    code = (
        "from anvil.motion.vectors import motion_vectors; from tests.helpers import pan;"
        "print(motion_vectors(*pan(2, (352, 288), step=5)).tolist())"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"MALLOC_PERTURB_": filling}
        )
        for filling in ("1", "128")
    )
    assert first == second


def test_a_pair_with_no_p_frame_has_no_motion():
    first, last = pan(1, (160, 96))[0], pan(1, (160, 96), photograph="coffee")[0]
    vectors = motion_vectors(first, last)
    assert len(vectors) == 0
    aligned = PREALIGNMENTS["paper"](first, last, vectors)(0.5)
    assert mean_error(aligned, [first, last]) == 0
