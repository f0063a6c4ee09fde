"""What the registries of methods and devices promise about their entries."""

import subprocess
import sys
from dataclasses import replace

import pytest

from anvil.devices import CPU, DEVICE_KINDS, describe_device
from anvil.errors import AnvilError
from anvil.methods import METHODS, NETWORKS
from anvil.methods.interpolator import Interpolator
from anvil.weights import can_be_had
from anvil.weights.choosing import choose_weights


def loaded_by(script):
    command = [sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).splitlines()[-1].split())


def test_the_help_loads_no_large_library():
    script = """
import contextlib, sys
from evaluation.cli import main
sys.argv = ["anvil-eval", "run", "--help"]
with contextlib.suppress(SystemExit):
    main()
"""
    assert loaded_by(script) & {"av", "cv2", "numpy", "onnxruntime", "pandas", "torch"} == set()


def test_describing_every_method_needs_no_torch():
    script = "from anvil.methods import all_methods; [method.code for method in all_methods()]"
    assert "torch" not in loaded_by(script)


@pytest.mark.parametrize("name", DEVICE_KINDS)
def test_a_device_agrees_with_its_entry(name):
    device, (role, _) = describe_device(name), DEVICE_KINDS[name]
    assert device.name == name
    assert device.is_local == (role == "local")
    assert device.is_phone == (role == "phone")


@pytest.mark.parametrize(
    ("device", "precision", "qualifier"),
    [
        ("cpu", "fp32", ""),
        ("cpu", "fp16", "emulated"),
        ("cpu", "int8", ""),
        ("cpu", "int8:rife-keep-1", "emulated"),
        ("cpu", "int8:only-conv", ""),
        ("cuda", "fp16", ""),
        ("htp-sim", "fp16", "simulated"),
        ("htp-sim", "int8:rife-keep-1", "simulated"),
        ("apu-sim", "int8", "simulated"),
        ("htp", "int8", ""),
    ],
)
def test_an_arithmetic_says_whether_real_hardware_computes_it(device, precision, qualifier):
    arithmetic = describe_device(device).arithmetic(precision)
    assert arithmetic.qualifier == qualifier


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: describe_device("cuda").arithmetic("int8"), "cuda has no INT8"),
        (lambda: describe_device("htp-sim").arithmetic("fp32"), "htp-sim has no FP32"),
        (lambda: describe_device("htp").hardware(), "no Snapdragon phone is connected"),
        (lambda: describe_device("cpu:1"), "Unknown device"),
        (lambda: Interpolator(METHODS["rife"], None, "fp32", CPU).program(), "given no weights"),
        (lambda: Interpolator(METHODS["blend"], None, "fp32", CPU).program(), "has no network"),
    ],
)
def test_what_cannot_be_done_is_refused_in_words(attempt, message):
    with pytest.raises(AnvilError, match=message):
        attempt()


def test_a_new_network_needs_no_published_weights():
    network = replace(NETWORKS["rife"], name="mine", official=None)
    assert not can_be_had(network)
    choice = choose_weights([network], "auto", lambda *_: None)
    assert choice.failures == {"mine": "mine has no published weights"}
