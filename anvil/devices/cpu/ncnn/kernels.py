"""Other kernels for the same convolution, in the shapes that ncnn is fast at."""

import numpy as np

from anvil.images import Floats


def transposed_as_plain(kernel: Floats, folded: int) -> Floats:
    """Rewrite a 4x4 transposed convolution of stride 2 as a 3x3 one with four times the outputs.

    Its input holds `folded` x `folded` pixels in its channels, in DepthToSpace's CRD order, and
    its output twice as many each way.
    """
    inputs, outputs = kernel.shape[:2]
    made = 2 * folded
    # By output phase, input phase and neighbour: the tap that joins them, or 4 for none.
    phase, source, step = np.ogrid[:made, :folded, -1:2]
    taps = phase + 1 - 2 * (step * folded + source)
    taps = np.where((taps >= 0) & (taps < 4), taps, 4)
    padded = np.pad(kernel, ((0, 0), (0, 0), (0, 1), (0, 1)))
    spread = padded[:, :, taps][..., taps]  # input, output, (phase, source, step) for y, then x
    ordered = spread.transpose(1, 2, 5, 0, 3, 6, 4, 7)
    return ordered.reshape(outputs * made * made, inputs * folded * folded, 3, 3)


def large_as_small(kernel: Floats, stride: int) -> tuple[Floats, int]:
    """Rewrite a large kernel as a 3x3 one of stride 1, and count the shifted copies it needs.

    Its input has `stride` x `stride` pixels in its channels, and is then joined to copies of itself
    that begin 3, 6, ... pixels further on.
    """
    outputs, inputs, side = kernel.shape[:3]
    copies = -(-side // (3 * stride))
    extra = 0, 3 * stride * copies - side
    padded = np.pad(kernel, ((0, 0), (0, 0), extra, extra))
    split = padded.reshape(outputs, inputs, *(copies, 3, stride) * 2)
    return split.transpose(0, 2, 5, 1, 4, 7, 3, 6).reshape(outputs, -1, 3, 3), copies
