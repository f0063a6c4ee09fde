"""Trying a user's method on a known scene, to see whether its output is a frame in our form.

A poor or untrained network must still be scored. So its values are refused only when they are
recognisably a frame in another convention, and never for being far from the truth.
"""

import numpy as np

from anvil.errors import AnvilError
from anvil.graphs.program import Tensors
from anvil.images import Floats, Image, to_image, to_tensor
from anvil.models.networks import INPUTS

_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_RANGES = {
    "is in 0..255": (255, 0),
    "is in -1..1": (2, -1),
    "is in -0.5..0.5": (1, -0.5),
    "is in 0..2": (2, 0),
    "is in 0.5..1, as if its inputs were in -1..1": (0.5, 0.5),
    "is in 0..1/255, as if its inputs were in 0..255": (1 / 255, 0),
    "is normalised by ImageNet's mean and deviation": (1 / _DEVIATION, -_MEAN / _DEVIATION),
}
"""The gain and the bias that each convention gives to values from 0 to 1."""
_RECOGNISED = 0.3
"""A convention is believed when undoing it leaves under this share of the scene's variation."""
_NEEDED = "It must be the middle frame as RGB from 0 to 1, like its inputs."
_NEEDED_PICTURE = "It must be a picture with the channel order and the levels of its inputs."
TRIAL_TIMES, MOVING = (0.125, 0.875), 0.3
"""For `check_times`: when its frames are made, and by what phase its scene moves."""


def trial_inputs(shape: tuple[int, ...], phase: float = 0.02) -> Tensors:
    """Smooth waves that differ in each channel and barely move, so that any method finds them."""
    y, x = np.ogrid[0 : 1 : shape[2] * 1j, 0 : 1 : shape[3] * 1j]

    def scene(time: float) -> Floats:
        phases = 9 * x + 2 * y, 11 * y - 3 * x + 1, 7 * x + 8 * y + 2
        return (0.5 + 0.45 * np.sin(np.stack(phases) + time))[None].astype(np.float32)

    return dict(zip(INPUTS, map(scene, (0, phase)), strict=True))


def trial_pair(size: tuple[int, int], phase: float = 0.02) -> tuple[Image, Image]:
    """The same scene as two 8-bit frames of this width and height, for `check_picture`."""
    inputs = trial_inputs((1, 3, size[1], size[0]), phase)
    return to_image(inputs["first"][0]), to_image(inputs["last"][0])


def check_picture(made: Image, first: Image) -> None:
    """Do as `check_trial` does for an 8-bit frame. `first` is the first of `trial_pair`."""
    check_shape(made.shape, first.shape)
    if made.max() == 1:
        raise AnvilError("its output holds only 0 and 1, as if it had not been scaled to 0..255.")
    check_trial(to_tensor(made), {"first": to_tensor(first)}, _NEEDED_PICTURE)


def check_times(early: Floats, late: Floats, first: Floats, last: Floats) -> None:
    """Refuse frames of `TRIAL_TIMES` that go the wrong way, or that are one and the same."""
    motion = last.astype(float) - first
    progress = ((late.astype(float) - early) * motion).sum() / np.square(motion).sum()
    if progress < -0.25:
        raise AnvilError(
            "its time runs backwards. The first input is the earlier frame, which is at t = 0."
        )
    if np.array_equal(early, late) and not np.allclose(early, first):
        raise AnvilError(
            "its output does not depend on t. If it makes only the midpoint, let it take no t, and "
            "other times are then reached by halving."
        )


def check_shape(found: tuple[int, ...], given: tuple[int, ...]) -> None:
    if found != given:
        shapes = [" x ".join(map(str, shape)) or "one number" for shape in (found, given)]
        raise AnvilError(
            f"its output is {shapes[0]} for inputs of {shapes[1]}. It must be one frame of the "
            "inputs' shape."
        )


def check_trial(output: Floats, inputs: Tensors, needed: str = _NEEDED) -> None:
    """Raise `AnvilError` for a wrong shape, range or channel order. The message begins "its"."""
    check_shape(output.shape, inputs["first"].shape)
    if not np.isfinite(output).all():
        return  # each frame that holds such values fails by itself
    step = max(min(output.shape[2:]) // 64, 1)
    made, scene = (np.moveaxis(x[0, :, ::step, ::step], 0, -1) for x in (output, inputs["first"]))

    def is_scene(values: Floats) -> bool:
        return bool(
            np.sqrt(np.square(values - scene, dtype=float).mean()) < _RECOGNISED * scene.std()
        )

    if is_scene(made):
        return
    faults = [name for name, (gain, bias) in _RANGES.items() if is_scene((made - bias) / gain)]
    for name, (gain, bias) in {"": (1, 0), **_RANGES}.items():
        if is_scene((made[..., ::-1] - bias) / gain):
            faults.append(f"is BGR, and its range {name}" if name else "is BGR")
    if is_scene(made[::-1]) or is_scene(made[:, ::-1]):
        faults.append("is mirrored")
    if np.quantile(made, 0.1) > 2 and np.median(made) > 16:  # even if it is untrained
        faults.append(f"is in 0..255 or more (it reaches {made.max():.0f})")
    if faults:
        subject = "its output's range" if faults[0].startswith("is in") else "its output"
        raise AnvilError(f"{subject} {faults[0]}. {needed}")
