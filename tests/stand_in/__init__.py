"""Phones that are folders, behind an `adb` that is a script. No daemon and no socket is involved.

The phone's shell is this machine's, with only the commands that Android has. Its runners execute
the pushed file on Qualcomm's simulator or on LiteRT. Their messages imitate published logs, and
their times are made up. It declares itself an emulator, so its results are marked as a stand-in's.
"""

import json
import shlex
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).parent
COMMANDS = "cat chmod env find grep ls mkdir rm sha256sum timeout touch"
SERIAL = "stand-in"


def _script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    return path


def _python(path, *words):
    return _script(path, f'exec {shlex.join([sys.executable, *map(str, words)])} "$@"')


class StandIn:
    def __init__(self, folder):
        self.folder, self.sdk = folder, folder / "my sdk"
        self.phones, self.fault = {}, {}
        adb = _python(folder / "adb", "-I", "-S", HERE / "adb.py", folder)
        for name in ("getprop", "dumpsys", "df"):
            _python(folder / "bin" / name, "-I", "-S", HERE / "adb.py", folder, name).chmod(0o755)
        for name in COMMANDS.split():
            (folder / "bin" / name).symlink_to(shutil.which(name))
        adb.chmod(0o755)

        runner = "-P", HERE / "runners.py", folder
        for name in ("qnn-net-run", "qnn-profile-viewer"):
            _python(self.sdk / "bin/aarch64-android" / name, *runner, name)
        for name in ("Htp", "System", "HtpV75Stub", "HtpV79Stub"):
            _script(self.sdk / f"lib/aarch64-android/libQnn{name}.so", name)
        for arch in (75, 79):
            _script(self.sdk / f"lib/hexagon-v{arch}/unsigned/libQnnHtpV{arch}Skel.so", arch)
        self.set_sdk_version("2.51.0")
        benchmark = _python(folder / "it's $(a) benchmark_model", *runner, "benchmark_model")
        self.environment = {
            "ANVIL_EVAL_ADB": str(adb),
            "QAIRT_SDK_ROOT": str(self.sdk),
            "ANVIL_EVAL_BENCHMARK_MODEL": str(benchmark),
        }
        self._save()

    def set_sdk_version(self, version):
        (self.sdk / "sdk.yaml").write_text(f"product: QAIRT\nversion: {version}\n")

    def attach(self, soc, serial=SERIAL, state="device"):
        """A phone in the state `wifi` is listed only after `adb connect`."""
        self.phones[serial] = {"soc": soc, "state": state}
        self.storage(serial).mkdir(parents=True, exist_ok=True)
        self._save()

    def storage(self, serial=SERIAL):
        return self.folder / "phones" / serial.replace(":", "_")

    def play(self, fault, after_pulls=0):
        """With None, all is mended and the cable is back in."""
        self.fault = {"name": fault, "after_pulls": after_pulls}
        (self.folder / "unplugged").unlink(missing_ok=True)
        (self.folder / "calls").write_text("")
        self._save()

    def calls(self, verb):
        """The arguments of each such call since `play`."""
        lines = (self.folder / "calls").read_text().splitlines()
        return [call[1:] for call in map(json.loads, lines) if call[0] == verb]

    def _save(self):
        (self.folder / "calls").touch()
        state = {"phones": self.phones, "fault": self.fault}
        (self.folder / "state.json").write_text(json.dumps(state))
