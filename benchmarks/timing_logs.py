"""`anvil-eval timing` on generated logs: of the published playback log's length, and longer."""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from anvil.system.machine import processor
from tests.helpers import peak_memory

STAGES = {"p1a_ms": 2.9, "gpu_ms": 3.7, "copy_ms": 0.9, "p3_ms": 17.0, "p4_ms": 3.3}


def write_log(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    stages = pd.DataFrame({name: random.gamma(30, ms / 30, rows) for name, ms in STAGES.items()})
    stamps = pd.date_range("2026-01-01 22:00", periods=rows, freq="34ms").strftime("%H:%M:%S.%f")
    log = stages.assign(timestamp=stamps.str[:-3], total_ms=stages.sum(axis=1))
    log.round(1).to_csv(path, index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 54_623, 546_230, 1_000_000])
    print(processor())
    with tempfile.TemporaryDirectory() as scratch:
        for rows in parser.parse_args().rows:
            write_log(path := Path(scratch, "log.csv.gz"), rows)
            start = perf_counter()
            kilobytes = peak_memory("timing", path)
            print(f"{rows:10,} rows {perf_counter() - start:6.1f} s {kilobytes / 1000:7,.0f} MB")


if __name__ == "__main__":
    main()
