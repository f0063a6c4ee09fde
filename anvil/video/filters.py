"""Running FFmpeg's filters over a few frames."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

import av
import av.filter

Filter = tuple[str, dict[str, str]]


def run_filters(
    chain: Sequence[Filter], *inputs: Sequence[av.VideoFrame], count: int = 1
) -> list[av.VideoFrame]:
    """Feed the inputs to `chain` at 1 fps, and return the first `count` frames that it gives."""
    graph = av.filter.Graph()
    nodes = [graph.add(name, None, **options) for name, options in [*chain, ("buffersink", {})]]
    for node, following in pairwise(nodes):
        node.link_to(following)
    sources = []
    for position, (first, *_) in enumerate(inputs):
        source = graph.add_buffer(
            width=first.width, height=first.height, format=first.format, time_base=Fraction(1)
        )
        source.link_to(nodes[0], 0, position)
        sources.append(source)
    graph.configure()
    for source, frames in zip(sources, inputs, strict=True):
        for second, frame in enumerate(frames):
            frame.pts = second
            source.push(frame)
        source.push(None)
    return [graph.vpull() for _ in range(count)]
