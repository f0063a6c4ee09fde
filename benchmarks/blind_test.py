"""How well 60 votes of a simulated voter rank four candidates, and how often the intervals cover.

python -m benchmarks.blind_test [TESTS]
"""

import sys

import numpy as np

from tests.evaluation.preferences.test_scale import CASES, covered, simulated


def main() -> None:
    tests = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print(f"{tests} simulated tests for each case")
    for case, (scores, habits) in CASES.items():
        outcomes = [simulated(scores, seed, **habits) for seed in range(tests)]
        coverage = np.mean([list(covered(*outcome)) for outcome in outcomes])
        right = np.mean([(np.diff(truth[scale.order]) < 0).all() for truth, scale in outcomes])
        ranked = f", the whole order right in {right:.1%}" if len(set(scores)) == 4 else ""
        print(f"{case}: {coverage:.1%} of the intervals cover{ranked}", flush=True)


if __name__ == "__main__":
    main()
