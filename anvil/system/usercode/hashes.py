"""What identifies a user's code.

Note [Keys of users' code]: a key holds the files, the live object, and its output on generated
frames, so that a change to any of them gives new scores. But unchanged code may keep the time of
day, or round otherwise on another machine. So a run goes on if the files are the same, and either
the object or its output is too.
"""

from dataclasses import dataclass

from anvil.errors import AnvilError
from anvil.system.cache import digest_of


@dataclass(frozen=True)
class CodeHashes:
    sources: str
    state: str
    behaviour: str

    @property
    def key(self) -> str:
        return digest_of(self.sources, self.state, self.behaviour)

    def check_same(self, now: "CodeHashes", title: str) -> None:
        is_alike = self.state == now.state or self.behaviour == now.behaviour
        if self.sources != now.sources or not is_alike:
            raise AnvilError(
                f"{title} has changed since this job began, and one mean must not mix two "
                "versions. Repeat the job to use it as it is now."
            )
