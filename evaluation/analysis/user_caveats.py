"""The caveats about users' own modules and metrics."""

from collections import defaultdict

from anvil.messages import Notice, option
from evaluation.analysis.results import Results
from evaluation.records.candidate import RANDOM_WEIGHTS, UNUSED_KEYS, Candidate
from evaluation.wording import first_few

TORCH_TIMES = (
    "On the CPU your own code runs in torch, and built-in networks in a faster runtime. "
    "Compare their scores, but not their FP32 times."
)


def random_caveats(results: Results) -> list[Notice]:
    """They have the topic of starter weights, so as to stand out wherever those do."""
    names = (c.method for c in results.candidates.values() if c.weights == RANDOM_WEIGHTS)
    return [
        Notice(
            f"The weights of {name} are a random start, so its scores say nothing about the "
            f"trained model. Load a checkpoint with {option('weights/own', f'{name}=FILE')}.",
            "starter weights",
        )
        for name in dict.fromkeys(names)
    ]


def user_caveats(candidate: Candidate) -> list[str]:
    notes, name = [], candidate.method
    if isinstance(unused := candidate.details.get(UNUSED_KEYS), list):
        notes.append(
            f"The checkpoint of {name} has weights that the module does not use "
            f"({first_few(unused)}). Unless they serve only in training, it is built otherwise "
            "than it was trained."
        )
    if candidate.details.get("computed by") == "torch" and candidate.device == "cpu":
        notes.append(TORCH_TIMES)
    return notes


def mixed_code_caveats(results: Results) -> list[str]:
    """Two runs may each have a metric of one name, and mean different things by it."""
    versions = defaultdict(set)
    for run in results.runs.values():
        for metric in run.setup.user_metrics:
            about = metric.description
            versions[about.column].add((metric.hashes.behaviour, about.higher_is_better))
    return [
        f"These runs computed {column} with different code, so do not compare its values between "
        "them. To compare all, put the methods in one run."
        for column, found in versions.items()
        if len(found) > 1
    ]
