"""The parts of the language server that a client cannot observe."""

import asyncio
import sys
import threading

import pytest
from check_support import LEAKY, write_files

from heldout.checking import check_paths
from heldout.cli import main
from heldout.server.jupyter import create_specification
from heldout.server.worker import CancellableOverlay, Cancelled, Worker
from heldout.settings import SettingsFinder
from heldout.sources import OVERLAY


@pytest.mark.parametrize(
    ("code", "overlay"), [(LEAKY, {}), ("", CancellableOverlay())], ids=["analysis", "search"]
)
@pytest.mark.asyncio
async def test_a_cancelled_check_is_interrupted_and_not_cached(project, code, overlay):
    write_files({"a.py": code})
    worker, results = Worker(), []
    has_started, is_cancelled = threading.Event(), threading.Event()

    def check_after_cancellation():
        has_started.set()
        is_cancelled.wait()
        try:
            with OVERLAY.set(overlay):
                results.append(check_paths([project], SettingsFinder()))
        except Cancelled:
            results.append("interrupted")

    task = asyncio.create_task(worker.run_function(check_after_cancellation))
    await asyncio.to_thread(has_started.wait)
    task.cancel()
    await asyncio.wait([task])
    is_cancelled.set()
    assert await worker.run_function(lambda: results) == ["interrupted"]
    assert not (project / ".heldout_cache").exists()


def test_without_the_extra_there_is_a_message_and_no_jupyter_entry(monkeypatch, capsys):
    assert create_specification(None)
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert create_specification(None) == {}
    assert main(["server"]) == 2 and "`server` extra" in capsys.readouterr().err
