"""Extend an audit to worker processes. Each writes its entries to a file, which the parent merges."""

import os
import pickle
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from heldout.runtime.instrumentation.call_stacks import WATCHED_PACKAGES
from heldout.runtime.instrumentation.event_log import LOG_SUFFIX, LogReader, LogWriter
from heldout.runtime.instrumentation.log_cipher import CIPHER
from heldout.runtime.instrumentation.recorder import RECORDER, Entry, Log, RecordingOptions
from heldout.runtime.integrations.watcher import WATCHER

_OPTIONS_FILE = "plan"


class SharedLog(Log):
    """A log that also receives the entries of worker processes."""

    def __init__(self, options: RecordingOptions) -> None:
        super().__init__(options)
        self.readers: dict[Path, LogReader] = {}
        self.process_id = os.getpid()

    @cached_property
    def directory(self) -> str:
        directory = tempfile.mkdtemp(prefix="heldout-")
        Path(directory, _OPTIONS_FILE).write_bytes(pickle.dumps(self.options))
        return directory

    def open(self) -> None:
        WATCHER.open(self)
        _watch_process_pools()

    def close(self) -> None:
        WATCHER.close(self)
        if "directory" in vars(self) and os.getpid() == self.process_id:
            self.entries = self.drain()
            self.remove_directory()

    def remove_directory(self) -> None:
        directory = vars(self).pop("directory")
        for _ in range(2):  # a process that still runs may add a file during the first pass
            shutil.rmtree(directory, ignore_errors=True)

    def drain(self) -> list[Entry]:
        """Remove and return the entries since the last call, in order."""
        with RECORDER.lock:
            RECORDER.flush()
            RECORDER.recorded_signatures.clear()
            entries, self.entries = self.entries, []
        if "directory" in vars(self):
            entries += self.read_files()
            entries.sort(key=lambda entry: entry.order)
        return entries

    def read_files(self) -> Iterator[Entry]:
        """Yield the entries that other processes have written since the last call."""
        for file in Path(self.directory).glob(f"*{LOG_SUFFIX}"):
            if file not in self.readers:
                self.readers[file] = LogReader(file)
            yield from self.readers[file].read_entries()


class WorkerLog(Log):
    """The log of a process other than the one that started the audit."""

    is_flushed_at_exit = False

    def __init__(self, options: RecordingOptions, directory: str) -> None:
        super().__init__(options)
        self.directory = directory
        self.writer = LogWriter(directory)

    def add(self, entry: Entry) -> None:
        self.writer.append(entry)


def is_worker_process() -> bool:
    """Whether this process may end without flushing the recorder."""
    return any(isinstance(log, WorkerLog) and not log.is_flushed_at_exit for log in RECORDER.logs)


def join_audit(directory: str, options: RecordingOptions | None = None) -> WorkerLog | None:
    """Start recording for the audit that owns `directory`. Return None if it has ended."""
    try:
        log = WorkerLog(options or pickle.loads(Path(directory, _OPTIONS_FILE).read_bytes()), directory)
    except OSError:
        return None
    WATCHER.open(log)
    _watch_process_pools()
    return log


def _list_shared_logs() -> list[tuple[RecordingOptions, str]]:
    with RECORDER.lock:
        return [
            (log.options, log.directory) for log in RECORDER.logs if isinstance(log, SharedLog | WorkerLog)
        ]


class _AuditPayload:
    """Unpickles as `payload`, and starts the audit in the process that unpickles it."""

    def __init__(self, payload: object) -> None:
        self._payload, self._directories = payload, [directory for _, directory in _list_shared_logs()]

    def __reduce__(self) -> tuple[Any, ...]:
        return _start_worker_audit, (self._directories, CIPHER.key, self._payload)


def _start_worker_audit(directories: list[str], key: str, payload: object) -> object:
    CIPHER.key = key
    logs = {log.directory: log for log in RECORDER.logs if isinstance(log, SharedLog | WorkerLog)}
    for directory in directories:
        if (log := logs.pop(directory, None)) is None:
            join_audit(directory)
        elif isinstance(log, WorkerLog):
            log.is_flushed_at_exit = False  # a pool may terminate its workers
    for ended_log in logs.values():
        if isinstance(ended_log, WorkerLog):
            WATCHER.close(ended_log)
    return payload


def _on_submit(args: list[Any], kwargs: dict[str, Any]) -> None:
    """Attach the audit to each task, because the pool may have started before the audit."""
    if len(args) < 2:
        return
    task = args[1].items[0][0] if type(args[1]).__name__ == "BatchedCalls" else args[1]
    if type(task).__module__.partition(".")[0] not in WATCHED_PACKAGES:
        # Their library models describe those tasks.
        with suppress(OSError):
            args[1] = _AuditPayload(args[1])


class _PreparationDataCall:
    def leave(self, result: dict[str, Any]) -> dict[str, Any]:
        with suppress(OSError):
            result["heldout"] = _AuditPayload(None)
        return result

    def abandon(self) -> None:
        pass


def _watch_process_pools() -> None:
    for module in ("concurrent.futures.process", "joblib.externals.loky.process_executor"):
        WATCHER.on_import(
            module,
            lambda imported_module: WATCHER.install_hook(
                imported_module.ProcessPoolExecutor, "submit", _on_submit
            ),
        )
    WATCHER.on_import(
        "multiprocessing.spawn",
        lambda imported_module: WATCHER.install_hook(
            imported_module, "get_preparation_data", lambda args, kwargs: _PreparationDataCall()
        ),
    )


_logs_at_fork: list[tuple[RecordingOptions, str]] = []


def _before_fork() -> None:
    _logs_at_fork.clear()
    with suppress(OSError):
        _logs_at_fork.extend(_list_shared_logs())


def _after_fork() -> None:
    RECORDER.lock, RECORDER.pending_batches = threading.RLock(), {}
    RECORDER.logs = [WorkerLog(options, directory) for options, directory in _logs_at_fork]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
