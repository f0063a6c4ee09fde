import os
import sys
from collections import namedtuple

import huggingface_hub
import pytest
import tenacity
from huggingface_hub import constants

from anvil.system import downloads, hub
from evaluation.cli import main
from evaluation.metrics import lpips
from evaluation.workspace import Workspace
from tests import third_party_weights
from tests.file_server import FileServer, use_hub
from tests.gpu import real_gpu  # noqa: F401
from tests.helpers import existing, pan, write_video

Outcome = namedtuple("Outcome", "status out err")


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    """No test sees the user's files or the network. Graphs are cached for the whole session."""
    os.environ["ANVIL_EVAL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["TORCH_HOME"] = str(tmp_path_factory.mktemp("torch"))
    hub_home = tmp_path_factory.mktemp("hub")
    os.environ["HF_HOME"] = str(hub_home)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # The hub's client has read its variables by now.
    constants.HF_HUB_CACHE, constants.HF_TOKEN_PATH = str(hub_home / "hub"), str(hub_home / "token")
    constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_OFFLINE = True, False
    for name in ("HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_OFFLINE"):
        os.environ.pop(name, None)
    os.environ["ANVIL_EVAL_OFFLINE"] = "1"
    os.environ["ANVIL_EVAL_ADB"] = "no-adb-in-tests"  # a real one would start its daemon
    os.environ.pop("ANVIL_EVAL_DEBUG", None)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("ANVIL_EVAL_HOME", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


@pytest.fixture
def workspace(home):
    return Workspace(home)


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "pan.mkv", pan())


@pytest.fixture
def alexnet(monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(third_party_weights.TORCH_HOME))
    return existing(third_party_weights.ALEXNET)


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Downloads are on, go to this server alone, and land in a cache of their own."""
    started = FileServer()
    monkeypatch.delenv("ANVIL_EVAL_OFFLINE")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    use_hub(monkeypatch, started.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf" / "hub"))
    monkeypatch.setattr(downloads, "PAUSE", tenacity.wait_none())
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(lpips, "ALEXNET_URL", f"{started.url}/alexnet.pth")
    yield started
    started.close()
    downloads.client.cache_clear()
    downloads._answering_hosts.clear()
    huggingface_hub.close_session()
    hub._make_contact.cache_clear()


@pytest.fixture
def cli(monkeypatch, capfd):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["anvil-eval", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code, *capfd.readouterr())

    return call
