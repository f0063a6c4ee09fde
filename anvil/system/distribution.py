"""This project as pip knows it.

Note [Two names]: the command is `anvil-eval`, but on PyPI that name belongs to another project,
which also installs a package called `anvil`. So the distribution is `anvil-vfi`.
"""

import shlex
import subprocess
import sys
from importlib.metadata import version

NAME = "anvil-vfi"


def release() -> str:
    return version(NAME)


def install_command(extra: str) -> str:
    """Return the command that adds an extra to this installation.

    It names this interpreter and this release. pip finds that release installed, so it fetches
    only what the extra needs, and never a package that somebody has published under our name.
    """
    words = [sys.executable, "-m", "pip", "install", f"{NAME}[{extra}]=={release()}"]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
