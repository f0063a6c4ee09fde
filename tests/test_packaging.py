import shlex
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest
from playwright.sync_api import expect

from anvil.system.distribution import install_command
from tests.browser import chromium, running_app, viewer_ready
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT], check=True
    )
    return next(folder.glob("*.whl"))


def test_the_wheel_installs_only_two_names(wheel):
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {name for name in tops if not name.endswith(".dist-info")} == {"anvil", "evaluation"}


def test_the_advice_for_an_extra_fetches_nothing_by_our_name():
    """With no index at all, pip has to be content with the installed project."""
    pytest.importorskip("ray")
    advice = shlex.split(install_command("cluster"))
    said = subprocess.check_output([*advice, "--no-index", "--dry-run"], text=True)
    assert "already satisfied: ray" in said
    assert "Would install" not in said


def test_the_wheel_works_away_from_the_checkout(wheel, tmp_path, home):
    """Dependencies are borrowed from this environment, but not its link to the checkout."""
    venv.create(tmp_path / "venv")
    python, command = (tmp_path / "venv" / "bin" / name for name in ("python", "anvil-eval"))
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", wheel],
        check=True,
    )
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = subprocess.check_output(
        [python, "-c", "import anvil; print(anvil.__file__)"], cwd=tmp_path, text=True
    )
    assert where.startswith(str(packages))

    subprocess.run(
        [command, "run", "sample", "--methods", "anvil-s", "--limit", "1"], cwd=tmp_path, check=True
    )
    with (
        running_app(home, (command, "app", "--no-browser", "--port"), cwd=tmp_path) as url,
        chromium() as browser,
    ):
        page = browser.new_page()
        page.goto(url)
        expect(page.locator("table.summary")).to_contain_text("anvil-s")
        page.get_by_role("link", name="Frames").click()
        viewer_ready(page)
