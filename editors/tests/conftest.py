"""Real editors. `.ci/editors` installs them; the README's test command leaves this directory out."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

TIMEOUT_SECONDS = 60


@pytest.fixture(scope="session")
def browser():
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.set_default_timeout(TIMEOUT_SECONDS * 1000)
    yield page
    page.close()


@pytest.fixture
def start_web_server(tmp_path):
    """Start a command that listens on a free port, and return the URL that it logs."""

    def start_process(command, **options):
        log = tmp_path / "server.log"
        output = stack.enter_context(log.open("w"))
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
        stack.callback(process.wait)
        stack.callback(os.killpg, process.pid, signal.SIGKILL)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (match := re.search(r"http://127\.0\.0\.1:[1-9]\d+(?=/)", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        return match[0]

    with ExitStack() as stack:
        yield start_process
