"""An operator audit and a profile, as tables."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import pandas as pd

from evaluation.layout import catalogue
from evaluation.profiling.audit import SLOW_FROM, Audit, npus, profile_by_group, profile_by_type
from evaluation.profiling.records import Timed
from evaluation.records.candidate import Candidate
from evaluation.records.request import size_text
from evaluation.report.colours import heat
from evaluation.report.grid import Cell, Column, Grid, make_grid, number, numeric

_LISTED_SHARE = 0.005


def audit_detail(audit: Audit) -> str:
    return f"{size_text(audit.size)} frames, {size_text(audit.padded_size)} in the network"


def audit_grid(audit: Audit) -> Grid:
    columns = [Column("Operator"), *numeric("Count", "GFLOP")]
    columns += numeric("Traffic", unit=f"MB in {audit.precision.upper()}")
    columns += numeric("Share", unit="of traffic")
    columns += [Column(npu["title"], "published", npu["conditions"]) for npu in npus().values()]
    rows = []
    for row in audit.operators.to_dict("records"):
        amounts = f"{row['count']:,}", number(row["gflop"], 3), number(row["traffic_mb"], 1)
        published = [_published(row, npu) for npu in npus()]
        rows.append((row["operator"], *amounts, _share(row["share_of_traffic"]), *published))
    return make_grid(columns, rows)


def audit_notes() -> list[str]:
    sources = catalogue("published")["sources"]
    return [
        "Counts come from the graph's shapes. A multiply-add is two operations. Traffic is every "
        "value read or written if nothing is fused. An NPU moves less: it fuses a ReLU, at least.",
        "A published cost is the time of a small test graph with that operator, as a multiple of "
        "one 3×3 convolution's. An empty cell means that we know of no figure.",
        *(
            f"{npu['title']}: published in {sources[npu['source']]['title']} ({npu['conditions']})."
            for npu in npus().values()
        ),
    ]


def profile_grid(candidate: Candidate, timed: Timed | None) -> Grid:
    """List each group and its larger operator types, with RIFE's published shares for RIFE."""
    columns = [Column("Operators"), *numeric("Time", unit="ms on this CPU")]
    columns += numeric("Share", unit="on this CPU") + numeric("RIFE on HTP", unit="published share")
    profile = timed.profile_ms if timed else {}
    types, rows = profile_by_type(profile), []
    for group in profile_by_group(profile).to_dict("records"):
        shares = map(_share, (group["share_here"], group["rife_htp_published_share"]))
        rows.append([Cell(group["group"]), Cell(number(group["ms_here"], 1)), *shares])
        is_listed = (types["operator"] != group["group"]) & (types["share_here"] >= _LISTED_SHARE)
        for row in types[is_listed & (types["group"] == group["group"])].to_dict("records"):
            texts = f"– {row['operator']}", number(row["ms_here"], 1), f"{row['share_here']:.1%}"
            rows.append([Cell(text, style="quiet") for text in (*texts, "")])
    shown = True, bool(profile), bool(profile), _is_rife(candidate)
    rows = [list(compress(row, shown)) for row in rows]
    return Grid(list(compress(columns, shown)), [r for r in rows if any(c.text for c in r[1:])])


def profile_notes(candidates: Sequence[Candidate], profiles: list[Timed]) -> list[str]:
    published = catalogue("npus")["profile"]
    notes = [
        f"The profile is ONNX Runtime's profiler on this machine ({hardware}), in FP32, "
        "after the runtime's own fusions. It says nothing of a phone's time."
        for hardware in dict.fromkeys(timed.hardware for timed in profiles)
    ]
    if not any(map(_is_rife, candidates)):
        return notes
    shares = f"The published shares are of the cycles of {published['subject']}"
    return [*notes, f"{shares}, and leave some unnamed. They are from {published['source']}."]


def _is_rife(candidate: Candidate) -> bool:
    return candidate.method.partition(":")[0] == "rife"


def audit_frame(audits: list[Audit], profiles: list[Timed]) -> pd.DataFrame:
    tables = [audit.frame().assign(table="operators") for audit in audits]
    for timed in profiles:
        about = {key: getattr(timed, key) for key in ("method", "precision", "hardware", "weights")}
        tables.append(profile_by_type(timed.profile_ms).assign(table="profile", **about))
        tables.append(profile_by_group(timed.profile_ms).assign(table="profile by group", **about))
    joined = pd.concat(tables) if tables else pd.DataFrame(columns=["table"])
    return joined[["table", *joined.columns.drop("table")]]


def _share(share: float) -> Cell:
    return Cell("") if math.isnan(share) else Cell(f"{share:.1%}", background=heat(share, False))


def _published(row: dict[Any, Any], npu: str) -> Cell:
    cost, block = row[f"{npu}_published_cost"], row[f"{npu}_published_block"]
    if isinstance(block, str):
        return Cell(block, style="bad")
    text = "" if math.isnan(cost) else f"{cost:.1f}×"
    return Cell(text, style="warn" if cost >= SLOW_FROM else "")
