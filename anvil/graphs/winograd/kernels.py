"""Other kernels for the same convolution, in the shapes that ncnn is fast at."""

import numpy as np

from anvil.images import Floats


def transposed_as_plain(kernel: Floats, folded: int) -> Floats:
    """A 4x4 transposed convolution of stride 2, as a 3x3 one that makes four pixels per pixel.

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
