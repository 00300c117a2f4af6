"""The thread that analyses. Cancelling the task that awaits an analysis interrupts it."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, override

from heldout.static.analysis import INTERPRETER_CLASS
from heldout.static.interpreter.engine import Interpreter
from heldout.static.interpreter.values import Value

if TYPE_CHECKING:
    import ast

_CANCELLATION: ContextVar[Event] = ContextVar("cancellation")


class Cancelled(BaseException):
    """Not an `Exception`, which the checker would report as an internal error."""


def raise_if_cancelled() -> None:
    if _CANCELLATION.get().is_set():
        raise Cancelled


class CancellableInterpreter(Interpreter):
    @override
    def execute(self, body: Sequence[ast.stmt]) -> Value:
        raise_if_cancelled()
        return super().execute(body)


class CancellableOverlay(dict[Path, bytes]):
    """Every read of a file consults the overlay, which makes the search of a large project cancellable."""

    @override
    def get(self, path: Path, default: Any = None, /) -> Any:
        raise_if_cancelled()
        return super().get(path, default)


class Worker:
    """Runs one function at a time, in order, since the analyser has global state."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1)

    async def run_function[T](self, function: Callable[[], T]) -> T:
        cancellation = Event()

        def run_cancellable() -> T:
            with _CANCELLATION.set(cancellation), INTERPRETER_CLASS.set(CancellableInterpreter):
                return function()

        try:
            return await asyncio.get_running_loop().run_in_executor(self._executor, run_cancellable)
        finally:
            cancellation.set()
