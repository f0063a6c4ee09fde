"""Keys hold the code. Each test edits a copy of the package, and runs it in another process."""

import os
import shutil
import subprocess
import sys

import grimp
import pytest

from anvil.errors import AnvilError
from anvil.methods import _NETWORK_CODE, INPUT_CODE, NETWORKS
from anvil.system.code import fingerprint
from tests.helpers import ROOT

PRELUDE = """
import sys
from pathlib import Path
from anvil.devices import CPU
from anvil.methods import METHODS
from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
from anvil.video.scenes import random_pair
from anvil.weights import starter_weights

method, pair = METHODS["anvil-s"], Pair(*random_pair(0, (64, 48), 1, 2))

def opened(precision="fp32"):
    return Interpolator(method, starter_weights(method.network), precision, CPU)

def residual(interpolator):
    return interpolator.make(pair).outputs["residual"].mean()

def add_a_half():
    path = Path("anvil/models/anvil.py")
    path.write_text(path.read_text().replace("self.out_conv(x),", "self.out_conv(x) + 0.5,"))
"""


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(ROOT / "anvil", tmp_path / "anvil", ignore=shutil.ignore_patterns("*.pyc"))
    return tmp_path


def run(copy, script):
    variables = {"PYTHONPATH": str(copy), "ANVIL_EVAL_CACHE": str(copy / "cache")}
    command = [sys.executable, "-B", "-c", script]
    return subprocess.check_output(command, cwd=copy, env=os.environ | variables, text=True).split()


def test_an_edited_network_gets_a_new_key_and_is_exported_again(copy):
    report = "print(opened().key(pair.size), residual(opened()))\n"
    key, before = run(copy, PRELUDE + report + "add_a_half()")
    new_key, after = run(copy, PRELUDE + report)
    assert new_key != key
    assert float(after) - float(before) == pytest.approx(0.5, abs=1e-5)


def test_code_that_is_edited_before_its_lazy_import_is_not_cached_under_the_old_key(copy):
    script = """
interpolator = opened()
add_a_half()
try:
    residual(interpolator)
except Exception as error:
    print(error)
"""
    assert "anvil.py was edited while" in " ".join(run(copy, PRELUDE + script))
    assert [path for path in (copy / "cache/graphs").iterdir() if path.suffix != ".lock"] == []


def test_code_that_is_edited_after_its_import_does_not_take_the_new_codes_key(copy):
    report = "from anvil.system.code import fingerprint; print(fingerprint('anvil.messages'))"
    edit = "import anvil.messages as m, time; time.sleep(0.05); open(m.__file__, 'a').write('#')\n"
    assert run(copy, edit + report) != run(copy, report)


def test_each_key_follows_the_code_that_can_change_it_and_no_other(copy):
    script = """
from anvil.devices import describe_device
from anvil.graphs.export import export_key
from anvil.quantisation.building import graph_key
int8, npu = opened("int8"), describe_device("htp-sim")
npu.toolchain = str
ranges = graph_key(int8.program(), "ranges", int8.samples(pair.size))
blend = Interpolator(METHODS["blend"], None, "fp32", CPU)
print(export_key(int8.program()), ranges, npu.file_key(ranges), int8.key(pair.size))
print(blend.key(pair.size))
"""
    names = ["graph", "ranges", "compiled", "frames", "blend"]
    before = run(copy, PRELUDE + script)
    for file, expected in {
        "models/rife.py": [],
        "models/layers.py": names[:4],
        "graphs/export.py": names[:4],
        "quantisation/int8.py": names[1:4],
        "motion/fields.py": names[1:],
        "devices/qualcomm/graph.py": names[2:4],
    }.items():
        with (copy / "anvil" / file).open("a") as source:
            source.write("# edited\n")
        after = run(copy, PRELUDE + script)
        changed = [name for name, a, b in zip(names, before, after, strict=True) if a != b]
        assert changed == expected, file
        before = after


def test_a_fingerprint_imports_nothing_and_ignores_the_path_and_line_endings(copy):
    for path in (copy / "anvil/motion").glob("*.py"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    script = """
import sys
from anvil.system.code import fingerprint
print(fingerprint("anvil.motion", "anvil.devices.cpu.engines"))
assert {"anvil.motion", "anvil.devices"}.isdisjoint(sys.modules)
"""
    assert run(copy, script) == [fingerprint("anvil.devices.cpu.engines", "anvil.motion")]


@pytest.mark.parametrize("name", ["anvil.nothing", "no_such_package"])
def test_a_module_that_does_not_exist_has_no_fingerprint(name):
    with pytest.raises(AnvilError, match=f"{name} cannot be found"):
        fingerprint(name)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_methods_fingerprint_covers_all_that_its_code_imports(name):
    graph = grimp.build_graph("anvil", cache_dir=None)
    hashed = (*INPUT_CODE, *_NETWORK_CODE, *NETWORKS[name].modules)
    imported = {
        other
        for module in graph.modules
        if module.startswith(hashed)
        for other in graph.find_modules_directly_imported_by(module)
    }
    # These find files and report problems. They compute no pixel.
    harmless = "anvil.errors", "anvil.messages", "anvil.system", "anvil.weights"
    assert [module for module in imported if not module.startswith((*hashed, *harmless))] == []
