"""Record the cells that IPython runs, so that their code objects can be mapped to a notebook."""

import os
import sys
from typing import Any, NamedTuple

from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.watcher import WATCHER


class NotebookNamed(NamedTuple):
    """The command line of a process has a notebook, which a kernel may run later."""

    path: str


class CellStarted(NamedTuple):
    process_id: int
    code: str
    path: str | None  # None in a kernel, which does not know its notebook
    number: int


class CellCompiled(NamedTuple):
    """IPython compiled the current cell of a process, or the part of it that a magic runs."""

    process_id: int
    file: str
    code: str


type CellRecord = NotebookNamed | CellStarted | CellCompiled
CELL_RECORDS = (NotebookNamed, CellStarted, CellCompiled)


class CellTracker:
    def __init__(self, shell: Any) -> None:
        self._shell, self._original_cache = shell, shell.compile.cache
        shell.compile.cache = self._cache_code

    def begin(self, code: str, path: str | None, number: int) -> None:
        RECORDER.add((), CellStarted(os.getpid(), code, path, number))

    def _cache_code(self, code: str, *args: Any, **kwargs: Any) -> Any:
        name = self._original_cache(code, *args, **kwargs)
        RECORDER.add((), CellCompiled(os.getpid(), name, code))
        return name

    def close(self) -> None:
        self._shell.compile.cache = self._original_cache


class _KernelCells:
    """Tracks the cells of a shell that another program, such as a notebook runner, drives."""

    def __init__(self, shell: Any) -> None:
        self._tracker, self._depth, self._count = CellTracker(shell), 0, 0
        shell.events.register("pre_run_cell", self._on_cell_start)
        shell.events.register("post_run_cell", self._on_cell_end)

    def _on_cell_start(self, info: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._count += 1
            self._tracker.begin(info.raw_cell, None, self._count)

    def _on_cell_end(self, result: Any) -> None:
        self._depth = max(self._depth - 1, 0)


def watch_kernel() -> None:
    """Call this at the start of a process that may be a notebook runner or its kernel."""
    for argument in sys.orig_argv:
        if argument.endswith(".ipynb") and os.path.isfile(argument):
            RECORDER.add((), NotebookNamed(os.path.abspath(argument)))

    def track_cells(args: list[Any], kwargs: dict[str, Any]) -> None:
        try:
            _KernelCells(args[0].shell)
        except Exception as error:
            RECORDER.record_error(error, (), "the cells of a kernel")

    WATCHER.on_import(
        "IPython.core.shellapp",
        lambda module: WATCHER.install_hook(module.InteractiveShellApp, "init_extensions", track_cells),
    )
