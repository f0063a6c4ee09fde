"""How long htp-sim takes, beside the estimate that a run gives before it starts."""

import argparse
from time import perf_counter

from anvil.devices import find_device
from anvil.methods import parse_method
from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
from anvil.system.machine import processor
from anvil.video.scenes import random_pair
from anvil.weights import starter_weights
from evaluation.records.request import parse_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", default="anvil-s,anvil-m,rife,ifrnet")
    parser.add_argument("--size", type=parse_size, default="192x128")
    options = parser.parse_args()
    device, pair = find_device("htp-sim"), Pair(*random_pair(0, options.size, 1, 4))
    pixels = options.size[0] * options.size[1]
    print(f"{processor()}; seconds per megapixel")
    for method in map(parse_method, options.methods.split(",")):
        for precision in device.precisions:
            interpolator = Interpolator(method, starter_weights(method.network), precision, device)
            interpolator.make(pair)  # compiles and loads
            start = perf_counter()
            interpolator.make(pair)
            measured = (perf_counter() - start) * 1e6 / pixels
            expected = device.expected_seconds(method.network, 10**6)
            print(f"{method.name} {precision}: {measured:.0f}, expected {expected:.0f}")


if __name__ == "__main__":
    main()
