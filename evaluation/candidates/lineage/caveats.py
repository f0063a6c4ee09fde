"""What has to be said beside the scores of fine-tuned weights. Keys are of `Candidate.details`."""

from collections.abc import Iterable

from anvil.messages import Notice
from evaluation.records.candidate import Candidate

TRAINED_ON = "scored footage that it was trained on"
VALIDATED_ON = "scored footage that it was validated on"
FROM_STARTER = "derives from starter weights"
NO_BETTER = "no better than its start"
TRAINED_TO_LOWER = "perceptual loss"

_SENTENCES = {
    TRAINED_ON: "{weights} was trained on footage that is scored here ({detail}), so its scores "
    "there overstate it. Compare on other footage.",
    VALIDATED_ON: "{weights} was picked by its score on footage that is scored here ({detail}), "
    "though not trained on it.",
    NO_BETTER: "{weights} validated no better than the weights that it started from: {detail}.",
    TRAINED_TO_LOWER: "{weights} was trained to lower {detail}, which therefore favours it.",
    FROM_STARTER: "{weights} was fine-tuned from starter weights: it is not the published method, "
    "and is for evaluation only.",
}


def training_caveats(candidates: Iterable[Candidate]) -> list[Notice]:
    sentences = (
        sentence.format(weights=candidate.weights, detail=candidate.details[key])
        for candidate in candidates
        for key, sentence in _SENTENCES.items()
        if key in candidate.details
    )
    return list(map(Notice, dict.fromkeys(sentences)))


def training_words(candidate: Candidate) -> list[str]:
    """For a label, where there is no room for a sentence."""
    words = {TRAINED_ON: "trained on scored footage", FROM_STARTER: "tuned starter weights"}
    return [text for key, text in words.items() if key in candidate.details]
