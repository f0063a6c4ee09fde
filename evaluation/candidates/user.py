"""Candidates that are a user's own Python code. Making them runs that code, to try it."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from anvil.errors import AnvilError
from anvil.methods.user import method_reference
from anvil.system.cache import digest_of
from anvil.system.usercode.references import Reference
from anvil.weights.files import file_weights
from evaluation.records.candidate import (
    CODE,
    OWN_WEIGHTS,
    RANDOM_WEIGHTS,
    UNUSED_KEYS,
    Candidate,
    Origin,
)


def user_names(methods: Iterable[str]) -> list[str]:
    """What the user's own among these methods are called. No two may share a name."""
    references = list(dict.fromkeys(filter(None, map(method_reference, methods))))
    counts = Counter(reference.name for reference in references)
    for reference in references:
        if counts[reference.name] > 1:
            advice = reference.renaming_advice()
            raise AnvilError(f"Two methods are called {reference.name}. {advice}")
    return list(counts)


def user_candidate(reference: Reference, checkpoint: str) -> Candidate:
    """`checkpoint` is the absolute path of its weights, or empty if it brings its own."""
    weights = file_weights(Path(checkpoint)) if checkpoint else None
    from anvil.methods.user.loading import has_random_weights, try_module  # it imports torch

    loaded = try_module(reference, Path(checkpoint) if checkpoint else None)
    user = loaded.user
    candidate = Candidate(
        reference.name,
        origin=Origin(checkpoint, module=user),
        details={CODE: f"{reference.title}, hash {user.hashes.key[:12]}"},
    )
    if weights:
        candidate.weights, candidate.weights_sha256 = weights.label, weights.sha256
    else:
        candidate.weights = RANDOM_WEIGHTS if has_random_weights(loaded) else OWN_WEIGHTS
        candidate.weights_sha256 = digest_of(user.hashes.sources, user.hashes.behaviour)
    if user.unused_keys:
        candidate.details[UNUSED_KEYS] = list(user.unused_keys)
    return candidate
