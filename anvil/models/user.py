"""What is known of a user's module or function once it has been tried. It is stored with a run."""

from dataclasses import dataclass

from anvil.system.usercode.hashes import CodeHashes
from anvil.system.usercode.references import Reference


@dataclass(frozen=True)
class UserModule:
    reference: Reference
    hashes: CodeHashes
    takes_time: bool
    pad_multiple: int
    pad_fill: str
    warps: bool
    checkpoint: str = ""
    """The hash of the file that `--weights` gave it, if any."""
    unused_keys: tuple[str, ...] = ()
    """The first parts of the keys in that file for which the module has no place."""
