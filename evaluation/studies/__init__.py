"""Studies: a few runs, arranged to answer one question. This module only lists them."""

from dataclasses import dataclass

from anvil.errors import unknown_name

QUANTISATION, OTHER = "quantisation", "studies"
DEFAULT_BUDGET_DB = 0.1


@dataclass(frozen=True)
class Study:
    name: str
    page: str
    question: str
    conduct: str
    """`module:function` in this package, which takes a `Lab` and returns `Findings`."""
    methods: str
    source: str = "sample"
    limit: int | None = None
    crop: str | None = None
    """These four are quick defaults. The limit and the crop apply only if no source is named."""
    budget_db: float | None = None
    """The default of its budget, if it takes one."""
    compress: str | None = None
    """The default kinds of input, if it compresses any."""

    @property
    def takes_precision(self) -> bool:
        """Whether it can ask of W8A16 what it asks of INT8."""
        return self.page == QUANTISATION


_ALL = (
    Study(
        "loss",
        QUANTISATION,
        "How much does each network lose in INT8, and how often is the loss large?",
        "quantisation:loss",
        "anvil-s,anvil-m,rife,ifrnet",
    ),
    Study(
        "operators",
        QUANTISATION,
        "Which types of operator cause the INT8 loss?",
        "quantisation:operators",
        "anvil-s,rife,ifrnet",
        crop="256x160",
    ),
    Study(
        "layers",
        QUANTISATION,
        "Which layers cause the INT8 loss, and how does error grow from stage to stage?",
        "layers:layers",
        "anvil-s,rife",
        limit=2,
        crop="256x160",
    ),
    Study(
        "calibration",
        QUANTISATION,
        "How much of the INT8 loss is the calibration's doing?",
        "quantisation:calibration",
        "anvil-s,rife",
    ),
    Study(
        "mixed",
        QUANTISATION,
        "Which few layers must stay in 16 bits to keep the loss within a budget?",
        "layers:mixed",
        "rife",
        budget_db=DEFAULT_BUDGET_DB,
    ),
    Study(
        "prealign",
        OTHER,
        "What does each step of prealignment gain, and what does it cost?",
        "experiments:prealign",
        "mv-blend,anvil-s",
    ),
    Study(
        "resolution",
        OTHER,
        "Does a flow network on shrunken frames beat ANVIL at full size?",
        "experiments:resolution",
        "anvil-s,rife,ifrnet",
        source="sample/bunny-720p",
    ),
    Study(
        "codec",
        OTHER,
        "How much is lost with the vectors of an ordinary stream, which is all that a phone has?",
        "experiments:codec",
        "mv-blend",
    ),
    Study(
        "graph",
        OTHER,
        "What do folded batch norm and added skips save?",
        "experiments:graph",
        "anvil-s,anvil-m",
        source="sample/bunny-720p",
    ),
    Study(
        "motion",
        OTHER,
        "At what speed of motion does each method break down?",
        "experiments:motion",
        "blend,mv-blend,anvil-s,anvil-s:refined,rife,ifrnet",
    ),
    Study(
        "compression",
        OTHER,
        "At what bit rate does each method stop being worth its cost?",
        "compression:compression",
        "mv-blend,anvil-s,anvil-s:refined,rife",
        budget_db=0.5,
        compress="none,h264:23,h264:29,h264:35,h264:41,h264:47",
    ),
    Study(
        "overlays",
        OTHER,
        "What do a logo, changing subtitles and a ticker cost each method?",
        "overlays:overlays",
        "blend,mv-blend,anvil-s:refined,rife",
    ),
)
STUDIES = {study.name: study for study in _ALL}


def find_study(name: str) -> Study:
    if name.lower() not in STUDIES:
        raise unknown_name("study", name, STUDIES)
    return STUDIES[name.lower()]
