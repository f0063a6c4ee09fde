"""Workspaces filled with invented scores, for testing statistics and pages at any size."""

import numpy as np

from evaluation import metrics
from evaluation.profiling.records import LatencyRequest, LatencyTest, Timed
from evaluation.records.address import Address
from evaluation.records.candidate import Candidate, Origin
from evaluation.records.request import Request
from evaluation.sources.sequence import Sequence
from evaluation.workspace.records import Plan, Setup

METRICS = "psnr", "ssim", "lpips_alex"


def network(method, precision="fp32", weights="starter"):
    label = {"fp32": "native", "fp16": "emulated", "int8": "W8A8"}[precision]
    qualifier = "emulated" if precision == "fp16" else ""
    return Candidate(
        method, precision, "cpu", label, qualifier, Origin(weights), weights, f"hash of {method}"
    )


def twelve_networks():
    names = "anvil-s", "anvil-m", "rife", "ifrnet"
    return [network(name, precision) for name in names for precision in ("fp32", "fp16", "int8")]


def add_run(
    workspace, candidates, psnr, lengths, dataset="invented", benchmark="", crop=None, **asked
):
    """`psnr` is triplets by candidates, NaN where unscored; `lengths`, triplets by sequence."""
    address = Address("synthetic", name="speed-sweep")
    sequences = [
        Sequence(dataset, f"clip {number}", address, 640, 360, length, benchmark=benchmark)
        for number, length in enumerate(lengths)
    ]
    setup = Setup({dataset: sum(lengths)}, {name: name for name in METRICS})
    run_id = workspace.add_run(
        Plan(Request([dataset], crop=crop, **asked), setup, sequences, candidates), {}
    ).id
    ids = workspace.scores.describe(metrics.METRICS[name] for name in METRICS)
    places = [(id, s.name, f) for id, s in workspace.sequences(run_id).items() for f in s.frames()]
    with workspace.database.transaction() as connection:
        connection.executemany(
            "INSERT INTO triplets VALUES (NULL, ?1, ?2, ?3, '', ?4, 0.5, ?4 / 2.0, ?4 / 900.0)",
            [
                (id, frame, f"{dataset} {crop} {name} {frame}", (id * 7 + frame) % 45)
                for id, name, frame in places
            ],
        )
        triplets = [row[0] for row in workspace.scores.triplet_rows(run_id)]
        for candidate, scores in zip(workspace.candidates(run_id), np.transpose(psnr), strict=True):
            id, rows = candidate.id, zip(sorted(triplets), scores.tolist(), strict=True)
            scored = [(triplet, score) for triplet, score in rows if not np.isnan(score)]
            connection.executemany(
                "INSERT INTO scores (candidate, triplet, key, time_ms, prepare_ms)"
                " VALUES (?, ?, ?, ?, 20.5)",
                [(id, triplet, f"{id:016}{triplet:016}", 10.5 * id) for triplet, _ in scored],
            )
            connection.executemany(
                "INSERT INTO metric_values VALUES (?, ?, ?, ?)",
                [
                    (id, triplet, ids[name], value)
                    for triplet, score in scored
                    for name, value in zip(METRICS, (score, score / 50, 1 / score), strict=True)
                ],
            )
    run = workspace.run(run_id)
    run.state, run.progress.done = "done", run.progress.total
    workspace.jobs.save(run)
    return run_id


def add_latency(workspace, times, size=(640, 360), **fields):
    """`times` pairs each candidate with its times in ms, or with one time for 100 runs."""
    timed = []
    for candidate, ms in times:
        runs = [float(x) for x in (ms if isinstance(ms, list) else [ms] * 100)]
        timed.append(Timed(**vars(candidate) | {"times_ms": runs, "is_finished": True} | fields))
        timed[-1].summarise(runs, 33.3)
    test = workspace.jobs.add(LatencyTest(LatencyRequest("latency", [], [], [], size, 33.3), timed))
    test.state = "done"
    workspace.jobs.save(test)
