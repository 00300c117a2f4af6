"""Run a notebook from top to bottom in IPython, for `heldout run NOTEBOOK`."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from heldout.auditing.shutdown import INTERRUPTED, exit_process
from heldout.errors import UsageError
from heldout.runtime.integrations.cells import CellTracker
from heldout.sources import UnreadableSource, source_from_bytes
from heldout.sources.notebooks import Notebook


def create_notebook_runner(path: str, content: bytes) -> Callable[[], None]:
    try:
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config

        source = source_from_bytes(Path(path), content)
    except ImportError as error:
        raise UsageError("running a notebook needs IPython: pip install ipython") from error
    except UnreadableSource as error:
        raise UsageError(str(error)) from error

    tags = source.tags if isinstance(source, Notebook) else {}
    code = {
        number: "\n".join(lines)
        for number, lines in source.cells.items()
        if number and "skip-execution" not in tags.get(number, ())
    }

    class Shell(InteractiveShell):
        def enable_gui(self, gui: object = None) -> None:
            """`%matplotlib inline` calls this, but there is no display."""

    def run() -> None:
        os.chdir(os.path.dirname(path))  # as Jupyter does
        colours = "neutral" if sys.stdout.isatty() else "nocolor"
        shell: Any = Shell.instance(config=Config(HistoryManager={"enabled": False}), colors=colours)
        cells = CellTracker(shell)
        for number, text in code.items():
            cells.begin(text, path, number)
            result = shell.run_cell(text, store_history=True)
            error = result.error_in_exec
            if isinstance(error, KeyboardInterrupt):
                exit_process(INTERRUPTED)
            if not result.success and "raises-exception" not in tags.get(number, ()):
                sys.exit(error.code if isinstance(error, SystemExit) else 1)

    return run
