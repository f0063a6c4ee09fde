"""The Snapdragons that graphs can be compiled for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Soc:
    title: str
    model: int
    architecture: int
    """Both as the compiler numbers them. It accepts a pair that does not exist."""
    has_fp16: bool = True


DEFAULT_SOC = "SM8650"
SOCS = {
    "SM7475": Soc("Snapdragon 7+ Gen 2", 54, 69, has_fp16=False),
    "SM8550": Soc("Snapdragon 8 Gen 2", 43, 73),
    "SM8650": Soc("Snapdragon 8 Gen 3", 57, 75),
    "SM8750": Soc("Snapdragon 8 Elite", 69, 79),
    "SM8850": Soc("successor of the Snapdragon 8 Elite", 87, 81),
}
"""By the name that a phone gives as `ro.soc.model`."""
