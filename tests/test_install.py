"""What is declared, what is pinned and what is installed agree, here and on other platforms."""

import ast
import os
import re
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import packages_distributions, version

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from playwright.sync_api import expect

from anvil.system.drafts import scratch_folder
from tests import third_party_weights
from tests.browser import chromium, running_app
from tests.helpers import ROOT, existing, pan, write_video

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
PINS, ALL_PINS = "requirements.txt", "requirements-dev.txt"


def pin_lines(name):
    return [line for line in (ROOT / name).read_text().splitlines() if not line.startswith("#")]


def applying(lines):
    """The requirements that hold on this machine, by name."""
    parsed = [Requirement(line) for line in lines if line != "-e ." and "anvil-vfi" not in line]
    return {canonicalize_name(r.name): r for r in parsed if not r.marker or r.marker.evaluate()}


def test_pins_are_exact_versions_and_name_no_index():
    assert pin_lines(PINS)[0] == "-e ."
    for line in pin_lines(PINS)[1:] + pin_lines(ALL_PINS):
        assert re.fullmatch(r"[a-z0-9-]+==[0-9a-z.]+( ; [^/@#]+)?", line)


def test_the_installed_versions_are_the_pinned_ones():
    for name in (PINS, ALL_PINS):
        for requirement in applying(pin_lines(name)).values():
            assert version(requirement.name) in requirement.specifier, requirement
    subprocess.run([sys.executable, "-m", "pip", "check"], check=True)


def test_the_pins_fit_the_declared_ranges():
    """If they do not, run `make pins`."""
    extras = [line for lines in EXTRAS.values() for line in lines]
    for name, declared in ((PINS, PROJECT["dependencies"]), (ALL_PINS, extras)):
        pinned = applying(pin_lines(name))
        for package, requirement in applying(declared).items():
            (pin,) = pinned[package].specifier
            assert pin.version in requirement.specifier, package


def test_whatever_the_source_imports_is_declared_with_a_cap():
    imported = set()
    for path in (
        p for name in ("anvil", "evaluation", "pages") for p in (ROOT / name).rglob("*.py")
    ):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    lines = PROJECT["dependencies"] + EXTRAS["htp"] + EXTRAS["apu"] + EXTRAS["cluster"]
    declared = {canonicalize_name(r.name): r for r in map(Requirement, lines)}
    providers = packages_distributions()
    for module in imported - sys.stdlib_module_names - {"anvil", "evaluation"}:
        # An extra is not installed on every platform.
        (name,) = set(map(canonicalize_name, providers.get(module, [module]))) & set(declared)
        assert {"<", "=="} & {part.operator for part in declared[name].specifier}, name


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.11", "3.14"])
@pytest.mark.parametrize(
    "platform",
    [
        "x86_64-manylinux_2_28",
        "aarch64-manylinux_2_28",
        "aarch64-apple-darwin",
        "x86_64-pc-windows-msvc",
    ],
)
def test_every_pin_has_a_wheel_where_the_readme_says(platform, python, tmp_path):
    (tmp_path / "pins.txt").write_text("\n".join(pin_lines(PINS)[1:]))
    options = f"--dry-run --no-deps --only-binary :all: --python-version {python} -r pins.txt"
    command = "-m", "uv", "pip", "install", "--target", "nowhere", "--python-platform", platform
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    subprocess.run(
        [sys.executable, *command, *options.split()], cwd=tmp_path, env=environment, check=True
    )


@pytest.mark.slow
def test_the_newest_versions_that_the_ranges_allow_do_the_main_job(tmp_path, monkeypatch, cli):
    """It installs about 7 GB, and gives the scores of the pinned versions."""
    monkeypatch.setenv("TORCH_HOME", str(existing(third_party_weights.TORCH_HOME)))
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(tmp_path / "pinned cache"))
    clip = write_video(tmp_path / "clip.mp4", pan(5, (192, 128)), "libx264", "yuv420p")
    methods = "mv-blend:refined,anvil-s,anvil-m,rife,ifrnet"
    run = "run", clip, "--methods", methods, "--precision", "fp32,fp16,int8", "--device", "cpu"
    # Not the generated scenes: OpenCV's releases draw a few of their pixels a level apart, which
    # moves the INT8 ranges, and with them a flow network's score by up to 0.12 dB.
    other = write_video(tmp_path / "other.mkv", pan(9, (192, 128), 4, "coffee"))
    run += "--calibrate", other
    assert cli(*run, "--csv", tmp_path / "pinned.csv").status == 0

    monkeypatch.setenv("ANVIL_EVAL_HOME", str(tmp_path / "newest"))
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(tmp_path / "newest cache"))
    with scratch_folder() as folder:  # not tmp_path, which pytest keeps
        venv.create(folder)
        pip = sys.executable, "-m", "pip", "--python", folder / "bin" / "python"
        subprocess.run([*pip, "install", "--quiet", ROOT], check=True)
        command = folder / "bin" / "anvil-eval"
        for words in (
            (*run, "--csv", "newest.csv"),
            ("export", "-o", "report.html"),
            ("interpolate", clip, "doubled.mp4"),
        ):
            subprocess.run([command, *words], cwd=tmp_path, check=True)
        launch = command, "app", "--no-browser", "--port"
        with running_app(tmp_path / "newest", launch, cwd=tmp_path) as url, chromium() as browser:
            page = browser.new_page()
            page.goto(url)
            expect(page.locator('table.methods td[title^="ifrnet int8"]')).to_be_visible()

    pinned, newest = (
        pd.read_csv(tmp_path / name, index_col=["method", "precision", "frame"]).sort_index()
        for name in ("pinned.csv", "newest.csv")
    )
    assert len(newest) == 26
    for column, tolerance in (("psnr", 0.01), ("ssim", 1e-4), ("lpips_alex", 1e-4)):
        assert newest[column].notna().all()
        pd.testing.assert_series_equal(newest[column], pinned[column], atol=tolerance, rtol=0)
