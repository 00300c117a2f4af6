"""Extend an audit to every Python process that descends from this one."""

import atexit
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from heldout.runtime.instrumentation.log_cipher import CIPHER, KEY_VARIABLE
from heldout.runtime.instrumentation.recorder import RECORDER, Entry, InternalError, RecordingOptions
from heldout.runtime.integrations.cells import watch_kernel
from heldout.runtime.integrations.startup import (
    add_startup_directory,
    list_unsupported_interpreters,
    write_startup_hook,
)
from heldout.runtime.integrations.watcher import WATCHER
from heldout.runtime.integrations.workers import SharedLog, WorkerLog, join_audit

_STARTED_FILE = "started"


class ProcessTreeLog(SharedLog):
    """The log of `run` and `exec`. This process records nothing, and reads the files of its descendants."""

    def export_environment(self) -> None:
        """Audit the processes that this one starts from now on."""
        write_startup_hook(self.directory, start_child_audit)
        os.environ.update(_extend_environment(os.environ, self.directory))

    def prefetch(self) -> None:
        """Read what the processes have written so far, and keep it for `drain`."""
        self.entries += self.read_files()

    def remove_directory(self) -> None:
        if os.getpid() == self.process_id and "directory" in vars(self):  # not in a forked child
            super().remove_directory()

    @property
    def has_child_process(self) -> bool:
        return os.path.exists(os.path.join(self.directory, _STARTED_FILE))

    def drain(self) -> list[Entry]:
        entries = super().drain()
        messages = [
            f"a process of {executable} was not audited, because that interpreter cannot import heldout"
            for executable in list_unsupported_interpreters(self.directory)
        ]
        if any(reader.is_truncated for reader in self.readers.values()):
            messages.append("the event log of a process is incomplete")
        return [*entries, *(Entry(0, (), InternalError(message)) for message in messages)]


def start_child_audit(directory: str, options: RecordingOptions | None = None) -> None:
    """Run at the start of a child's interpreter. Only the program that `run` forks is given `options`."""
    if log := join_audit(directory, options):
        with suppress(OSError):  # the audit has just ended
            Path(directory, _STARTED_FILE).touch()
        log.is_flushed_at_exit = True
        if options:  # one segment keeps the identity of every table
            log.writer.max_segment_bytes = float("inf")
        _watch_explicit_environments(directory)
        watch_kernel()
        atexit.register(end_child_audit, directory)  # the first handler runs last


def end_child_audit(directory: str) -> None:
    for log in RECORDER.logs:  # a fork has replaced the log
        if isinstance(log, WorkerLog) and log.directory == directory:
            WATCHER.close(log)


def _extend_environment(environment: Mapping[str, str], directory: str) -> dict[str, str]:
    return add_startup_directory(environment, directory) | {KEY_VARIABLE: CIPHER.key}


def _watch_explicit_environments(directory: str) -> None:
    """`Popen(env=...)` replaces the inherited environment."""
    WATCHER.on_import(
        "subprocess",
        lambda module: WATCHER.install_hook(module.Popen, "__init__", partial(_on_popen, directory)),
    )


def _on_popen(directory: str, args: list[Any], kwargs: dict[str, Any]) -> None:
    index = 11  # of `env`; a hook receives every positional parameter by position
    environment = args[index]
    if isinstance(environment, Mapping) and all(
        type(item) is str for item in (*environment, *environment.values())
    ):
        args[index] = _extend_environment(environment, directory)
