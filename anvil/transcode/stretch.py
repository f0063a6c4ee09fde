"""Making sound last longer, at the same pitch."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from math import ceil, log2

import av
from av.filter import Graph


def silence(context: av.AudioCodecContext, samples: int) -> av.AudioFrame:
    assert context.format
    frame = av.AudioFrame(context.format, context.layout, samples)
    frame.rate = context.rate
    for plane in frame.planes:
        plane.update((b"\x80" if frame.format.bits == 8 else b"\0") * plane.buffer_size)
    return frame


class Stretcher:
    """Takes unbroken sound in an encoder's format, and returns `slow` times as many samples."""

    def __init__(self, context: av.AudioCodecContext, slow: Fraction) -> None:
        self._context, self._slow = context, slow
        self._graph = graph = Graph()
        rate, steps = context.rate, ceil(log2(slow))  # one `atempo` at most doubles the length
        tempo = str(max(float(slow) ** (-1 / steps), 0.5))
        source = graph.add_abuffer(
            sample_rate=rate,
            format=context.format,
            layout=context.layout,
            time_base=Fraction(1, rate),
        )
        filters = [graph.add("atempo", tempo) for _ in range(steps)]
        graph.link_nodes(source, *filters, graph.add("abuffersink")).configure()
        self._fifo = av.AudioFifo()
        self._taken = self._given = 0
        self._window = 2 ** ceil(log2(rate // 24))
        # `atempo` lines up the starts of its windows and not their middles, so its sound is early.
        self._push(silence(context, max(round(self._window / 2 * (1 - 1 / slow)), 1)))

    def stretch(self, frame: av.AudioFrame | None) -> Iterator[av.AudioFrame]:
        """Pass None at the end."""
        if frame:
            self._taken += frame.samples
        else:  # it stops short of the end of what it is given
            self._push(silence(self._context, 4 * self._window))
        self._push(frame)
        if samples := min(round(self._taken * self._slow) - self._given, self._fifo.samples):
            self._given += samples
            yield from filter(None, [self._fifo.read(samples)])

    def _push(self, frame: av.AudioFrame | None) -> None:
        if frame:
            frame.pts = None
        self._graph.push(frame)
        with suppress(BlockingIOError, EOFError):
            while True:
                stretched = self._graph.pull()
                assert isinstance(stretched, av.AudioFrame)
                stretched.pts = None
                self._fifo.write(stretched)
