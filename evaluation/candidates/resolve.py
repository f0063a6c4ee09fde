"""From the names of methods and weights to candidates. Bad input is refused here."""

from collections.abc import Iterable
from pathlib import Path

from anvil.errors import AnvilError
from anvil.messages import option
from anvil.methods import NETWORKS, Method, parse_method
from anvil.methods.onnx_file import graph_method, is_graph_file
from anvil.weights import AUTO, STARTER, starter_weights, user_weights
from evaluation.candidates.weights import WeightsChoice, parse_weights
from evaluation.records.candidate import Candidate, Origin
from evaluation.sources import absolute


def method_words(texts: Iterable[str]) -> list[str]:
    """Each method once, by its checked name or by the absolute path of its ONNX file."""
    words = (str(absolute(t)) if is_graph_file(t) else parse_method(t).name for t in texts)
    return list(dict.fromkeys(words))


def find_method(text: str) -> Method:
    if not is_graph_file(text):
        return parse_method(text)
    if not absolute(text).is_file():
        raise AnvilError(f"{text}: no such file.")
    return graph_method(absolute(text))


def resolve_methods(
    methods: Iterable[str], weights: Iterable[str], default_policy: str = AUTO
) -> list[Candidate]:
    """A candidate for each method and each of its weights, as yet without a precision or a device.

    A user's file is checked now. Other weights stay unsettled, since they may need a download.
    """
    choice, candidates = parse_weights(weights), []
    unused = set(choice.files)
    for text in method_words(methods):
        method = find_method(text)
        if method.network is None:
            candidates.append(Candidate(method.name))
            continue
        unused -= set(choice.files_for(method))
        paths = [text] if is_graph_file(text) else [path for _, path in choice.files_for(method)]
        for path in dict.fromkeys(paths):
            found = user_weights(method.network, Path(path), NETWORKS.values())
            origin = Origin(path, graph=is_graph_file(text))
            candidates.append(
                Candidate(
                    method.name, origin=origin, weights=found.label, weights_sha256=found.sha256
                )
            )
        if not paths:
            if choice.policy == STARTER:
                starter_weights(method.network)  # it is refused now if there are none
            candidates.append(
                Candidate(method.name, origin=Origin(choice.policy or default_policy))
            )
    if unused:
        raise AnvilError(
            f"{option('weights')} names {min(unused)[0]}, which is no network among the methods."
        )
    _tell_namesakes_apart([c for c in candidates if c.weights])
    return candidates


def _tell_namesakes_apart(candidates: list[Candidate]) -> None:
    """Label files of one name by as many of their folders as it takes, as in `v2/flownet.pkl`."""
    paths = {Path(candidate.origin.weights or "") for candidate in candidates}
    for candidate in candidates:
        own, depth = Path(candidate.origin.weights or "").parts, 1
        while sum(path.parts[-depth:] == own[-depth:] for path in paths) > 1:
            depth += 1
        if depth > 1:
            candidate.weights = "/".join(own[-depth:])


def weights_for(methods: Iterable[str], weights: Iterable[str]) -> list[str]:
    """These options, less the files that none of these methods would use."""
    choice = parse_weights(weights)
    files = [file for text in methods for file in choice.files_for(find_method(text))]
    return WeightsChoice(choice.policy, list(dict.fromkeys(files))).words
