"""How much INT8 loses, in which operators, and under which calibration."""

from anvil.graphs import OPERATOR_GROUPS
from evaluation.analysis.losses import changes_from_fp32, shares_losing
from evaluation.analysis.paired import worst5
from evaluation.studies.lab import Lab, Row, decibels, row, sibling, with_precision
from evaluation.workspace.studies import Findings, Plot, Table

CHANGE = "Change in PSNR from FP32 (dB)"
_GROUP_WORDS = dict(
    zip(
        OPERATOR_GROUPS,
        ("convolutions", "activations", "additions", "resizes", "warps"),
        strict=True,
    )
)
_CALIBRATIONS = {
    "int8": "default",
    "int8:minmax": "min-max",
    "int8:calm": "no large motion",
    "int8:4-samples": "4 samples",
    "int8:1-samples": "1 sample",
}


def loss(lab: Lab) -> Findings:
    results = lab.run()
    changes, rows = changes_from_fp32(results), []
    for id in with_precision(results, "int8"):
        tail = shares_losing(changes[id]) | {"worst5_db": worst5(changes[id].to_numpy(), 1)}
        rows.append(row(results, id, sibling(results, id, precision="fp32"), **tail))
    conclusion = [
        f"INT8 changes {found['method']} by {decibels(found)}. Of its frames, "
        f"{found['share_losing_1db']:.0%} lose over 1 dB and {found['share_losing_3db']:.0%} "
        "over 3."
        for found in sorted(rows, key=lambda found: -found["change_db"])
    ]
    return Findings(conclusion, [Table("INT8 against FP32", rows, Plot("change_db", CHANGE))])


def operators(lab: Lab) -> Findings:
    groups = list(OPERATOR_GROUPS)
    growing = {
        "int8:only-" + "-".join(groups[: count + 1]): "plus " * bool(count) + _GROUP_WORDS[group]
        for count, group in enumerate(groups)
    } | {"int8": "plus all others"}
    alone = {f"int8:only-{group}": words for group, words in _GROUP_WORDS.items()}
    results = lab.run(precisions=["fp32", *(growing | alone)])

    conclusion, cumulative, single = [], [], []
    for exact in with_precision(results, "fp32"):
        tables = []
        for schemes in (growing, alone):
            rows: list[Row] = []
            before = ""
            for precision, words in schemes.items():
                id = sibling(results, exact, precision=precision)
                proof = ", ".join(results.candidates[id].details["quantised operators"])
                if proof and proof != before:  # else the network has no operator of that type
                    rows.append(row(results, id, exact, quantised=words) | {"in_the_graph": proof})
                before = proof
            tables.append(rows)
        steps, singles = tables
        cumulative += steps
        single += singles
        costliest = min(singles or steps, key=lambda found: found["change_db"])["quantised"]
        levels = [0.0, *(found["change_db"] for found in steps)]
        drop, at = min((levels[at + 1] - levels[at], at) for at in range(len(steps)))
        conclusion.append(
            f"{steps[0]['method']}: full INT8 changes PSNR by {decibels(steps[-1])}. The "
            "largest step "
            f"down, {drop:+z.2f} dB, comes with "
            f"{steps[at]['quantised'].removeprefix('plus ')}; taken "
            f"alone, {costliest} cost most."
        )
    plot = Plot("change_db", CHANGE, "quantised")
    note = (
        "A quantised operator has its inputs, weights and result in 8 bits, so neighbouring types "
        "share some rounding. A ReLU counts with the layer before it. The last column is "
        "counted in "
        "the finished graph."
    )
    return Findings(
        conclusion, [Table("Cumulatively", cumulative, plot), Table("Alone", single, plot)], [note]
    )


def calibration(lab: Lab) -> Findings:
    results = lab.run(precisions=["fp32", *_CALIBRATIONS])
    conclusion, table = [], []
    for exact in with_precision(results, "fp32"):
        rows = []
        for precision, words in _CALIBRATIONS.items():
            id = sibling(results, exact, precision=precision)
            clipped = float(results.counted.values["clipped"][id].mean())
            rows.append(
                row(
                    results,
                    id,
                    exact,
                    calibration=words,
                    precision=precision,
                    share_clipped=clipped,
                )
            )
        worst, *_, best = sorted(rows, key=lambda found: found["change_db"])
        conclusion.append(
            f"{best['method']}: the default calibration gives {decibels(rows[0])}. The choice "
            "moves "
            f"that between {best['change_db']:+z.2f} ({best['calibration']}) and "
            f"{worst['change_db']:+z.2f} dB ({worst['calibration']})."
        )
        table += rows
    note = (
        "The default takes percentile 99.99 over all the calibration frames, small motion to large."
    )
    return Findings(
        conclusion, [Table("Calibrations", table, Plot("change_db", CHANGE, "calibration"))], [note]
    )
