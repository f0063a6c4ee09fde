"""The app as a process, and Chromium in front of it."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
from playwright.sync_api import expect, sync_playwright

from tests.helpers import COMMAND, wait_until

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
expect.set_options(timeout=30_000)


@contextmanager
def running_app(home, command=(COMMAND, "app", "--no-browser", "--port"), cwd=None, **variables):
    """`command` ends with the option that takes the port. Yields the app's address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = os.environ | {"ANVIL_EVAL_HOME": str(home)} | variables
    process = subprocess.Popen(
        [*map(str, command), str(port)], env=environment, cwd=cwd, stdout=subprocess.DEVNULL
    )
    url = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None, "the app has ended"
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/_stcore/health").is_success

    try:
        wait_until(answers)
        yield url
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield browser
        browser.close()


def viewer_ready(page):
    expect(page.locator('.blocks[data-ready="true"]')).to_be_visible()
    return page.locator(".blocks[data-ready]")


def settle(page):
    page.wait_for_timeout(300)
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    expect(page.locator('[data-testid*="Skeleton"]')).to_have_count(0)
