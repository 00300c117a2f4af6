"""Run a script, module or notebook as Python itself would run it."""

import builtins
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import NamedTuple

from heldout.auditing.shutdown import flush_standard_streams, handle_uncaught, run_exit_handlers
from heldout.errors import UsageError


class Program(NamedTuple):
    target: str  # a path, or the name of a module
    arguments: Sequence[str] = ()
    is_module: bool = False

    @property
    def path(self) -> str | None:
        return None if self.is_module else os.path.abspath(self.target)

    @property
    def user_packages(self) -> tuple[str, ...]:
        """The package of a module counts as the user's code, even if it is installed."""
        package = self.target.partition(".")[0]
        return (package,) if self.is_module and package not in ("pytest", "unittest") else ()


def check_exists(program: Program) -> None:
    if not program.is_module and not os.path.isfile(program.target):
        cause = "a directory, not a script or notebook" if os.path.isdir(program.target) else "no such file"
        raise UsageError(f"{program.target}: {cause}")


class ProgramResult(NamedTuple):
    status: int
    path: str | None  # None for a test runner, which runs many programs


class Runner:
    def __init__(self, program: Program, content: bytes) -> None:
        """`content` is that of a script or notebook. Raises UsageError for a notebook that cannot run."""
        self._program, self._content, self._path = program, content, program.path
        self._run_notebook: Callable[[], None] | None = None
        if self._path and self._path.endswith(".ipynb"):
            from heldout.auditing.notebook import create_notebook_runner

            self._run_notebook = create_notebook_runner(self._path, content)

    def run(self) -> ProgramResult:
        """Once for each process: this replaces `__main__`, joins the threads and calls the `atexit` handlers."""
        program, path, main = self._program, self._path, ModuleType("__main__")
        variables = vars(main)
        variables.update(__builtins__=builtins)
        sys.modules["heldout.__main__"], sys.modules["__main__"] = sys.modules["__main__"], main
        sys.argv = ["-m" if program.is_module else program.target, *program.arguments]
        if not sys.flags.safe_path:
            sys.path[0] = os.path.dirname(os.path.realpath(path)) if path else os.getcwd()
        if path is None:
            status = _run_main(lambda: runpy._run_module_as_main(program.target))  # type: ignore[attr-defined]
        elif self._run_notebook:
            status = _run_main(self._run_notebook)
        else:
            variables.update(__file__=path, __loader__=SourceFileLoader("__main__", path))
            if sys.version_info < (3, 15):
                variables["__cached__"] = None
            status = _run_main(
                lambda: exec(compile(self._content, path, "exec", dont_inherit=True), variables),
                is_script=True,
            )
        run_exit_handlers()
        return ProgramResult(status, variables.get("__file__") if program.user_packages else path)


def _run_main(run: Callable[[], object], is_script: bool = False) -> int:
    """Mirrors `PyRun_SimpleFile` for a script, and returns the exit status."""
    variables = vars(sys.modules["__main__"])
    errors: list[BaseException] = []  # a variable would form a cycle with the traceback, and delay finalizers
    try:
        run()
    except BaseException as error:
        errors.append(error)
    if is_script:
        flush_standard_streams()
    is_exiting = any(isinstance(exception, SystemExit) for exception in errors)
    status = handle_uncaught(errors.pop()) if errors else 0
    if is_script and not is_exiting:
        for name in ("__file__", "__cached__"):
            variables.pop(name, None)
    return status
