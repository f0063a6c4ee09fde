"""From the names of methods and weights to candidates. Bad input is refused here."""

from collections.abc import Iterable
from pathlib import Path

from anvil.errors import AnvilError
from anvil.messages import option
from anvil.methods import NETWORKS, Method, parse_method
from anvil.methods.onnx_file import graph_method, is_graph_file
from anvil.methods.user import method_reference
from anvil.weights import AUTO, STARTER, starter_weights, user_weights
from evaluation.candidates.user import user_candidate, user_names
from evaluation.candidates.weights import WeightsChoice, parse_weights
from evaluation.records.candidate import Candidate, Origin
from evaluation.sources import absolute


def method_words(texts: Iterable[str]) -> list[str]:
    """Each method once, by its checked name, or by the absolute path of its graph or its code."""
    return list(dict.fromkeys(map(_method_word, texts)))


def _method_word(text: str) -> str:
    if is_graph_file(text):
        return str(absolute(text))
    return str(method_reference(text) or parse_method(text).name)


def is_built_in(text: str) -> bool:
    return not (is_graph_file(text) or method_reference(text))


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

    A user's file is checked now, and a user's code is run. Other weights stay unsettled, since they
    may need a download.
    """
    words = method_words(methods)
    choice, candidates = parse_weights(weights, words), []
    unused = set(choice.files)
    for text in words:
        if reference := method_reference(text):
            own = [file for file in choice.files if file[0] == reference.name]
            unused -= set(own)
            candidates += [user_candidate(reference, path) for _, path in own or [("", "")]]
            continue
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
            f"{option('weights/own')} names {min(unused)[0]}, which is no network among the "
            "methods."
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


def weights_for(methods: list[str], weights: Iterable[str], among: list[str]) -> list[str]:
    """These options, less the files that none of these methods would use.

    `among` are all the methods that the options were given with.
    """
    choice, own = parse_weights(weights, among), user_names(methods)
    others = [find_method(text) for text in methods if not method_reference(text)]
    files = [file for method in others for file in choice.files_for(method)]
    files += [file for file in choice.files if file[0] in own]
    return WeightsChoice(choice.policy, list(dict.fromkeys(files))).words
