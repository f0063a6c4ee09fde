"""Choosing the precision in which a network goes to a phone. `--help` reads this module."""

DEFAULT_MAX_LOSS_DB = 0.1
DEFAULT_PHONE = "htp"
