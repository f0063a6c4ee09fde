"""The kinds of input, and what is recorded about compressed ones."""

from evaluation.records.metric import MetricDescription

CLEAN = "clean"
"""The `input` of a candidate that is given the footage's own frames. Others are `CODEC:CRF`."""
STILLS_FPS = 25
"""The rate that is assumed for footage that has none."""

INPUT_KBPS = MetricDescription(
    "input_kbps", "Bit rate", "kbit/s", False, 0, "Of the stream of all the sequence's inputs."
)
INPUT_BPP = MetricDescription(
    "input_bpp", "Bits per pixel", "", False, 3, "Of the stream of all the sequence's inputs."
)
INPUT_PSNR = MetricDescription(
    "input_psnr", "Input PSNR", "dB", True, 2, "Of the two decoded inputs against the clean ones."
)
INPUT_FACTS = INPUT_KBPS, INPUT_BPP, INPUT_PSNR
"""They are stored with each score as a metric's values are, and so travel and are reused alike."""
INPUT_COLUMNS = [fact.column for fact in INPUT_FACTS]
