"""A real Ray cluster of two nodes, in a network of its own that holds only a loopback."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil

ADDRESS = "127.0.0.1:6390"
RAY = str(Path(sys.executable).with_name("ray"))


class Nodes:
    """`hidden` is an empty folder as the nodes see it, so nothing in it is on a shared disk."""

    def __init__(self, scratch, hidden):
        self._scratch, self._hidden = scratch, hidden
        # When this process ends, the kernel ends every other in its namespace.
        isolate = [
            "unshare",
            "--map-root-user",
            "--net",
            "--pid",
            "--mount-proc",
            "--fork",
            "--kill-child",
        ]
        self._keeper = subprocess.Popen(
            [*isolate, "sh", "-c", "ip link set lo up && echo up && exec sleep 900"],
            stdout=subprocess.PIPE,
        )
        self.is_up = self._keeper.stdout.readline() == b"up\n"

    def inside(self, *command, home=None):
        """Ray looks for its token in `home`. By default, that is the nodes' own."""
        target = psutil.Process(self._keeper.pid).children()[0].pid
        enter = f"nsenter -t {target} --user --net --pid --mount --preserve-credentials".split()
        return [
            *enter,
            "env",
            *(f"--unset={name}" for name in os.environ if name.startswith("RAY_AUTH")),
            "RAY_USAGE_STATS_ENABLED=0",
            f"HOME={home or self._scratch}",
            *map(str, command),
        ]

    def start(self):
        """As docs/cluster.md says, with Ray's default authentication."""
        token = self.inside(RAY, "get-auth-token", "--generate")
        subprocess.run(token, stdout=subprocess.DEVNULL, check=True)
        common = "--num-cpus=1 --node-ip-address=127.0.0.1 --object-store-memory=200000000"
        head = f"--head --port=6390 --include-dashboard=false --temp-dir={self._scratch}"
        for number, role in enumerate((head, f"--address={ADDRESS}")):
            script = (
                f"mount -t tmpfs none {shlex.quote(str(self._hidden))} && "
                f"{RAY} start {role} {common} --disable-usage-stats"
            )
            subprocess.run(
                self.inside("unshare", "--mount", "sh", "-c", script),
                env=os.environ | {"ANVIL_EVAL_CACHE": f"{self._scratch}/cache{number}"},
                stdout=subprocess.DEVNULL,
                check=True,
            )

    def busy_workers(self):
        family = psutil.Process(self._keeper.pid).children(recursive=True)
        return [
            p for p in family if p.is_running() and "_carry_out" in p.name() + " ".join(p.cmdline())
        ]

    def close(self):
        self._keeper.kill()
        self._keeper.communicate()
