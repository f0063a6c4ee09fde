"""The stand-in's `adb`, and those commands of its phones that report on them."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

HOME = Path(sys.argv[1])
STATE = json.loads((HOME / "state.json").read_text())
PHONE_TMP = "/data/local/tmp"
DUMPS = {
    "battery": "Current Battery Service state:\n  level: 69\n  scale: 100\n  temperature: 310",
    "thermalservice": """Thermal Status: 0
Cached temperatures:
\tTemperature{mValue=25.0, mType=3, mName=skin, mStatus=0}
Current temperatures from HAL:
\tTemperature{mValue=51.2, mType=0, mName=CPU0, mStatus=0}
\tTemperature{mValue=33.5, mType=3, mName=skin, mStatus=0}""",
}


def fault():
    pulls = (HOME / "calls").read_text().count('["pulled"')
    return STATE["fault"].get("name") if pulls >= STATE["fault"].get("after_pulls", 0) else None


def note(*call):
    with (HOME / "calls").open("a") as log:
        log.write(json.dumps(call) + "\n")


def listed():
    if (HOME / "unplugged").exists():
        return {}
    connected = (HOME / "connected").exists()
    states = {serial: phone["state"] for serial, phone in STATE["phones"].items()}
    return {s: x.replace("wifi", "device") for s, x in states.items() if connected or x != "wifi"}


def on_phone(serial, verb, *arguments):
    state = listed().get(serial)
    if state != "device":
        sys.exit(f"adb: device {state}" if state else f"adb: device '{serial}' not found")
    if fault() == "frozen":
        time.sleep(600)
    storage = HOME / "phones" / serial.replace(":", "_")

    def place(path):
        assert path.startswith(PHONE_TMP), path
        return path.replace(PHONE_TMP, str(storage))

    if verb == "shell":
        # As the real one does, it joins its arguments without quoting them.
        script = " ".join(arguments).replace(PHONE_TMP, str(storage))
        script = script.replace("/proc/meminfo", "<<END\nMemTotal: 12582912 kB\nEND\n")
        environment = os.environ | {"PATH": str(HOME / "bin"), "SERIAL": serial}
        done = subprocess.run(["/bin/sh", "-c", script], env=environment, stdout=subprocess.PIPE)
        is_cut = (HOME / "unplugged").exists()
        sys.stdout.buffer.write(done.stdout.partition(b"\n__END")[0] if is_cut else done.stdout)
        sys.exit(0 if is_cut else done.returncode)
    if verb == "push":
        for source in arguments[:-1]:
            if fault() == "full disk":
                sys.exit(f"adb: error: failed to copy '{source}': remote No space left on device")
            shutil.copyfile(source, Path(place(arguments[-1]), Path(source).name))
    if verb == "pull":
        shutil.copytree(place(arguments[0]), Path(arguments[1], Path(arguments[0]).name))
        note("pulled")


def main(verb, *arguments):
    if verb == "-s":
        note(*arguments[1:])
        on_phone(*arguments)
    elif verb == "devices":
        if fault() == "no server":
            sys.exit("adb: failed to check server version: cannot connect to daemon")
        print("* daemon started successfully\nList of devices attached")
        for serial, state in listed().items():
            print(f"{serial}\t{state}")
    elif verb == "connect" and arguments[0] in STATE["phones"]:
        (HOME / "connected").touch()
        print(f"connected to {arguments[0]}")
    elif verb == "connect":
        print(f"failed to connect to '{arguments[0]}': Connection refused")  # and status 0
    elif verb == "getprop":
        facts = {
            "ro.soc.model": STATE["phones"][os.environ["SERIAL"]]["soc"],
            "ro.serialno": os.environ["SERIAL"],
            "ro.product.model": "Stand-in",
            "ro.build.version.release": "14",
            "ro.kernel.qemu": "1",
        }
        print("\n".join(f"[{name}]: [{value}]" for name, value in facts.items()))
    elif verb == "dumpsys":
        print(DUMPS[arguments[0]])
    elif verb == "df":
        free = 4 if fault() == "nearly full disk" else 9_000_000
        print("Filesystem 1024-blocks Used Available Capacity Mounted on")
        print(f"/dev/block/dm-9 10000000 {10_000_000 - free} {free} 10% /data")
    else:
        sys.exit(f"adb: unknown command {verb}")


if __name__ == "__main__":
    main(*sys.argv[2:])
