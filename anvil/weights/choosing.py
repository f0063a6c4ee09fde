"""What `auto`, `official` and `starter` come to, for all the networks of one job."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from anvil.errors import one_line
from anvil.messages import option
from anvil.models.networks import Network
from anvil.system.downloads import DownloadError
from anvil.weights.files import AUTO, OFFICIAL, STARTER, Weights, has_starter, starter_weights
from anvil.weights.official import official_weights

OnDownload = Callable[[str, int, int], None]
"""Called with what is being downloaded, the bytes so far, and the bytes expected or 0."""


@dataclass
class Choice:
    weights: dict[str, Weights] = field(default_factory=dict)
    """By the network's name."""
    failures: dict[str, str] = field(default_factory=dict)
    """For each network that has none, why its official ones cannot be had."""
    notices: list[str] = field(default_factory=list)


def choose_weights(networks: Iterable[Network], policy: str, report: OnDownload) -> Choice:
    """Download what the policy needs, one file after another, for as long as bytes arrive.

    `auto` gives every network its official weights, or else every network its starter ones, so that
    no table ranks the one kind against the other. A network without starter weights has no say in
    that, and always needs its official ones.
    """
    choice = Choice()
    distinct = {network.name: network for network in networks}.values()
    with_starter = [network for network in distinct if has_starter(network)]
    for network in [*with_starter, *(n for n in distinct if n not in with_starter)]:
        if policy == STARTER and network in with_starter:
            continue
        try:
            on_progress = partial(report, f"the weights of {network.name}")
            on_progress(0, 0)
            choice.weights[network.name] = official_weights(network, on_progress)
        except (DownloadError, OSError) as error:
            if policy == AUTO and network in with_starter:
                policy = STARTER
                choice.notices.append(_fallback_notice(network, brief(error), choice))
            else:
                choice.failures[network.name] = brief(error)
    if policy == STARTER:
        choice.weights |= {network.name: starter_weights(network) for network in with_starter}
    return choice


def brief(error: BaseException) -> str:
    """Why a download failed, as part of a sentence."""
    return error.brief if isinstance(error, DownloadError) else one_line(error).rstrip(".")


def _fallback_notice(network: Network, reason: str, so_far: Choice) -> str:
    notice = f"Starter weights stand in for official ones: {reason}."
    if so_far.weights:
        notice += (
            f" That was for {network.name}, but the others use starter weights too, so that the "
            f"comparison is fair. {option('weights', OFFICIAL)} scores those that can be had."
        )
    return notice
