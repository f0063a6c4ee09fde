"""Workspaces filled with invented scores, for testing statistics and pages at any size."""

import numpy as np

from evaluation.records.request import Request
from evaluation.sources.sequence import Sequence
from evaluation.records.candidate import Candidate
from evaluation.workspace.records import Plan
from evaluation.workspace.records import Setup

METRICS = "psnr", "ssim", "lpips_alex"


def network(method, precision="fp32", weights="starter"):
    label = {"fp32": "native", "fp16": "emulated", "int8": "W8A8"}[precision]
    return Candidate(
        method, precision, "cpu", label, {"weights": weights}, weights, f"hash of {method}"
    )


def twelve_networks():
    names = "anvil-s", "anvil-m", "rife", "ifrnet"
    return [network(name, precision) for name in names for precision in ("fp32", "fp16", "int8")]


def add_run(workspace, candidates, psnr, lengths, dataset="invented", benchmark="", crop=None):
    """`psnr` is triplets by candidates, NaN where unscored; `lengths`, triplets by sequence."""
    address = {"kind": "synthetic", "name": "speed-sweep"}
    sequences = [
        Sequence(dataset, f"clip {number}", address, 640, 360, length, benchmark=benchmark)
        for number, length in enumerate(lengths)
    ]
    setup = Setup({dataset: sum(lengths)}, {name: name for name in METRICS})
    run_id = workspace.add_run(
        Plan(Request([dataset], crop=crop), setup, sequences, candidates), {}
    )
    workspace.scores.add_columns(METRICS)
    places = [(id, s.name, f) for id, s in workspace.sequences(run_id).items() for f in s.frames()]
    with workspace.database.transaction() as connection:
        connection.executemany(
            "INSERT INTO triplets VALUES (NULL, ?, ?, ?, '', ?)",
            [(id, frame, f"{name} {frame}", (id * 7 + frame) % 45) for id, name, frame in places],
        )
        triplets = [row[0] for row in workspace.scores.triplet_rows(run_id)]
        for candidate, scores in zip(workspace.candidates(run_id), np.transpose(psnr), strict=True):
            connection.executemany(
                "INSERT INTO scores (candidate, triplet, key, time_ms, prepare_ms,"
                " psnr, ssim, lpips_alex) VALUES (?, ?, ?, ?, 20.5, ?, ?, ?)",
                [
                    (
                        candidate.id,
                        t,
                        f"{candidate.id:016}{t:016}",
                        10.5 * candidate.id,
                        s,
                        s / 50,
                        1 / s,
                    )
                    for t, s in zip(sorted(triplets), scores.tolist(), strict=True)
                    if not np.isnan(s)
                ],
            )
    run = workspace.run(run_id)
    run.state, run.progress.done = "done", run.progress.total
    workspace.save_run(run)
    return run_id
