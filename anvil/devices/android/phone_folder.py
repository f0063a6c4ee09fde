"""Our folder on a phone: who may use it, and what is kept there.

lease/owner   who is using the phone; touched every minute
htp/, apu/    the vendor's runner and libraries
models/       the most recently used compiled files
work/         the batches in flight and the driver's compilations, until the phone is let go
"""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Lock, RLock, Thread
from uuid import uuid4

from filelock import FileLock, Timeout

from anvil.devices.android import adb
from anvil.devices.android.adb import command
from anvil.devices.android.handset import Handset
from anvil.devices.isolation import last_lines
from anvil.errors import AnvilError
from anvil.messages import option
from anvil.system.cache import cached, digest_of, file_sha256, writable_folder
from anvil.system.drafts import scratch_folder

ROOT = "/data/local/tmp/anvil-eval"
KEPT_MODELS = 8
LEASE_MINUTES = 5
_RENEWAL_S = 60
_LEASE, _OWNER, _WORK, _MODELS = (f"{ROOT}/{x}" for x in ("lease", "lease/owner", "work", "models"))
COMPILATIONS = f"{_WORK}/compilations"
_TAKEN = 75
_TIMED_OUT = 124, 137
_GRACE_S = 5


class PhoneFolder:
    def __init__(self, handset: Handset) -> None:
        self.serial, self._key = handset.serial, digest_of(handset.identity)
        self._state, self._running = RLock(), Lock()
        self._holders = 0
        self._release = ExitStack()
        self._installed: set[str] = set()
        self._owner = ""

    @contextmanager
    def held(self) -> Iterator[None]:
        """Reserve the phone. Any thread may enter, and the last to leave releases it."""
        with self._state:
            if not self._holders:
                self._release = self._take()
            self._holders += 1
        try:
            yield
        finally:
            with self._state:
                self._holders -= 1
                if not self._holders:
                    self._release.close()

    def _take(self) -> ExitStack:
        """Take a lock against this machine's other runs, and a lease against other machines."""
        with ExitStack() as stack:
            lock = FileLock(writable_folder("phones") / f"{self._key}.held", thread_local=False)
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except Timeout as error:
                raise AnvilError(f"Another run is using the phone {self.serial}.") from error
            # With the lock in hand, a lease of this name can only be a dead run's.
            self._owner = cached("phones", self._key, lambda: uuid4().hex.encode()).decode()
            expired = command("find", _LEASE, "-prune", "-mmin", f"+{LEASE_MINUTES}")
            self.shell(
                f"{command('mkdir', '-p', ROOT)} || exit; "
                f'if {self._is_ours} || [ -n "$({expired} 2>/dev/null)" ]; '
                f"then {command('rm', '-rf', _LEASE)}; fi; "
                f"{command('mkdir', _LEASE)} || exit {_TAKEN}; "
                f"{command('echo', self._owner)} > {command(_OWNER)} && "
                f"{command('rm', '-rf', _WORK)} && {command('mkdir', '-p', COMPILATIONS, _MODELS)}"
            )
            self._installed.clear()
            stack.callback(self._if_ours, command("rm", "-rf", _WORK, _LEASE))
            ended = Event()
            Thread(target=self._renew, args=[ended], daemon=True).start()
            stack.callback(ended.set)
            return stack.pop_all()

    @property
    def _is_ours(self) -> str:
        return command("grep", "-qs", self._owner, _OWNER)

    def _renew(self, ended: Event) -> None:
        while not ended.wait(_RENEWAL_S):
            self._if_ours(command("touch", _LEASE))

    def _if_ours(self, script: str) -> None:
        with suppress(AnvilError):  # a phone that is gone is tidied by the next run
            self.shell(f"{self._is_ours} && {script}")

    def shell(self, script: str) -> str:
        """Run a short command and return its output, or raise `AnvilError` if it fails."""
        status, output = adb.shell(self.serial, script, adb.QUICK_S)
        adb.refuse_if_full(self.serial, output)
        if status == _TAKEN:
            raise AnvilError(
                f"Another run is using the phone {self.serial}, from another machine or account. "
                f"If that run has died, the phone is free after {LEASE_MINUTES} minutes."
            )
        if status:
            raise AnvilError(f"A command failed on the phone {self.serial}. {last_lines(output)}")
        return output

    def run(self, folder: str, *words: object, extra_s: float = 0) -> tuple[int, str]:
        """Run a vendor's program, one at a time. The phone kills it if it hangs."""
        limit_s = round(adb.time_limit_s() + extra_s)
        script = f"{command('cd', folder)} && {command('timeout', '-s', 'KILL', limit_s, *words)}"
        with self._running:
            status, output = adb.shell(self.serial, script, limit_s + _GRACE_S)
        adb.refuse_if_full(self.serial, output)
        if status in _TIMED_OUT:
            raise AnvilError(
                f"The runner on the phone {self.serial} hung for {limit_s} s and was stopped, or "
                f"Android killed it. Use {option('crop')}, or raise ANVIL_EVAL_PHONE_TIMEOUT."
            )
        return status, output

    def install_tools(self, name: str, files: list[Path]) -> str:
        with self._state:
            if name not in self._installed:
                self._install(f"{ROOT}/{name}", files)
                self._installed.add(name)
        return f"{ROOT}/{name}"

    def install_model(self, data: bytes, suffix: str) -> str:
        name = hashlib.sha256(data).hexdigest()[:32] + suffix
        with self._state, scratch_folder() as local:
            if name not in self._installed:
                (local / name).write_bytes(data)
                self._install(_MODELS, [local / name])
                self._installed.add(name)
                touch = f"{command('cd', _MODELS)} && {command('touch', name)}"
                newest = self.shell(f"{touch} && ls -t")
                # Those in use stay, since another thread may be about to run one.
                old = [x for x in newest.splitlines()[KEPT_MODELS:] if x not in self._installed]
                if old:
                    self.shell(command("rm", "-f", *(f"{_MODELS}/{x}" for x in old if x)))
        return f"{_MODELS}/{name}"

    def _install(self, folder: str, files: list[Path]) -> None:
        digests = {file: file_sha256(file) for file in files}
        enter = f"{command('mkdir', '-p', folder)} && {command('cd', folder)}"
        names = [file.name for file in files]

        def differing() -> list[Path]:
            there = self.shell(f"{enter} && {{ {command('sha256sum', *names)}; true; }}")
            return [file for file in files if f"{digests[file]}  {file.name}" not in there]

        if changed := differing():
            adb.transfer(self.serial, "push", *changed, f"{folder}/")
            if damaged := differing():
                raise AnvilError(f"{damaged[0].name} reached the phone {self.serial} damaged.")
        self.shell(f"{enter} && {command('chmod', '755', *names)}")

    @contextmanager
    def batch(self, files: dict[str, bytes], room: int) -> Iterator[str]:
        """Create a folder with these files and an empty `out`, with `room` bytes to spare."""
        folder = f"{_WORK}/{uuid4().hex}"
        with self.held():
            try:
                report = self.shell(
                    f"{self._is_ours} || exit {_TAKEN}; "
                    f"{command('mkdir', '-p', f'{folder}/out')} && {command('df', '-Pk', folder)}"
                )
                # The runners do not all report a write that fails.
                if int(report.split()[-3]) * 1024 < room + sum(map(len, files.values())):
                    raise adb.full(self.serial)
                with scratch_folder() as local:
                    for name, data in files.items():
                        (local / name).write_bytes(data)
                    adb.transfer(self.serial, "push", *(local / x for x in files), f"{folder}/")
                yield folder
            finally:
                self._if_ours(command("rm", "-rf", folder))

    @contextmanager
    def pulled(self, folder: str) -> Iterator[Path]:
        """Copy that batch's `out` folder to a temporary one on this machine."""
        with scratch_folder() as local:
            adb.transfer(self.serial, "pull", f"{folder}/out", local)
            yield local / "out"

    def read_output(self, path: Path, byte_count: int) -> bytes:
        data = path.read_bytes() if path.exists() else b""
        if len(data) != byte_count:
            raise AnvilError(
                f"An output from the phone {self.serial} is truncated: {len(data):,} bytes of "
                f"{byte_count:,}. Check its cable and its free storage."
            )
        return data


_folders: dict[Handset, PhoneFolder] = {}


def folder_on(handset: Handset) -> PhoneFolder:
    """Return the phone's one folder object, which all the candidates of a run share."""
    return _folders.setdefault(handset, PhoneFolder(handset))
