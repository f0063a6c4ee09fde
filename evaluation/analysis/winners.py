"""Whether the metrics agree about which candidate is best."""

from evaluation.analysis.comparisons import common_means
from evaluation.analysis.results import Results
from evaluation.records.metric import MetricDescription
from evaluation.wording import all_of


def disagreement(results: Results) -> list[str]:
    """Return a sentence for each kind of input on which no candidate wins in every metric."""
    sentences = []
    for part in results.by_input():
        subject = f"From {part.inputs[0]} inputs, the" if len(results.inputs) > 1 else "The"
        if winners := _winners(part):
            sentences.append(f"{subject} metrics disagree about the winner: {winners}.")
    return sentences


def _winners(results: Results) -> str:
    """Say who wins in what, unless one candidate is beaten in none."""
    best, beaten = {}, set()
    for metric in results.metrics:
        means = _means(results, metric)
        if len(means) > 1:
            best[metric.label] = [id for id in means if means[id] == max(means.values())]
            beaten |= set(means).difference(best[metric.label])
    winners = [id for ids in best.values() for id in ids]
    if not winners or not beaten.issuperset(winners):
        return ""
    won: dict[int, list[str]] = {}
    for label, ids in best.items():  # a tie goes to the one that wins most, to keep it short
        won.setdefault(max(ids, key=winners.count), []).append(label)
    (leader, first), *others = ((results.labels[id], all_of(x)) for id, x in won.items())
    rest = [f"{name} in {metrics}" for name, metrics in others]
    return "; ".join([f"{leader} has the best mean in {first}", *rest])


def _means(results: Results, metric: MetricDescription) -> dict[int, float]:
    """Higher is better. They are the ranking's means, rounded as they are shown."""
    if results.counted.values[metric.column].dropna(axis=1, how="all").dropna().empty:
        return {}  # no frame is common to all
    means = (common_means(results, metric).round(metric.decimals) * metric.sign).dropna()
    return dict(zip(means.index, means, strict=True))
