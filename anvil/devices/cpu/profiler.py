"""Where the time goes on this CPU, by operator type, according to ONNX Runtime's profiler."""

import json
from bisect import bisect_right
from collections import defaultdict
from pathlib import Path
from statistics import median

from anvil.devices.cpu.engines import session_options
from anvil.graphs.export import cpu_session, disabled_optimizers, exported
from anvil.graphs.program import Program, Tensors
from anvil.system.drafts import scratch_folder
from anvil.system.machine import usable_cores

RUNS = 3


def profile_operators(program: Program, inputs: Tensors) -> dict[str, float]:
    """Return each operator type's milliseconds in FP32, as the median of a few warm runs.

    The types are those left after the runtime's own fusions, so a ReLU may be inside its Conv.
    """
    options = session_options(usable_cores())
    options.enable_profiling = True
    with scratch_folder() as folder:
        options.profile_file_prefix = str(Path(folder, "profile"))
        session = cpu_session(exported(program), options, disabled_optimizers(program))
        for _ in range(1 + RUNS):
            session.run(None, inputs)
        events = json.loads(Path(session.end_profiling()).read_bytes())
    starts = sorted(event["ts"] for event in events if event["name"] == "model_run")
    times: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(starts))
    for event in events:
        if event["name"].endswith("_kernel_time"):
            run = bisect_right(starts, event["ts"]) - 1
            times[event["args"]["op_name"]][run] += event["dur"] / 1000
    return {name: median(runs[1:]) for name, runs in times.items()}
