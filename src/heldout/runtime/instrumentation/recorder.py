"""The process-wide recorder: it selects the user's calls, and appends their records to the open logs."""

import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from inspect import unwrap
from types import FunctionType, GeneratorType
from typing import TYPE_CHECKING, Any, NamedTuple

from heldout.libraries import Callee, Libraries
from heldout.runtime.instrumentation.call_stacks import Stack, StackInspector
from heldout.runtime.instrumentation.hooks import ActiveCall, hide_frame
from heldout.runtime.instrumentation.integration import Integration

if TYPE_CHECKING:
    from heldout.runtime.instrumentation.object_registry import ObjectRegistry

# A handler runs up to its `yield` before the call, and is then sent the result.
HandlerSteps = Generator[None, Any]


class RecordingOptions(NamedTuple):
    """What an audit records."""

    libraries: Libraries
    custom_callees: tuple[Callee, ...] = ()  # the library models of settings and plugins
    group_column: str | None = None
    time_column: str | None = None
    needs_sketches: bool = False  # for the ledger
    user_packages: tuple[str, ...] = ()
    tracks_random_state: bool = False  # for `heldout measure`
    start_time: float = 0  # of the audit, from `time.time`
    integrations: tuple[Integration, ...] = ()


class Entry(NamedTuple):
    order: int  # from a clock that all processes share
    stack: Stack
    record: Any


class InternalError(NamedTuple):
    """An exception in heldout, which is reported and never propagates to the program."""

    message: str

    @classmethod
    def from_exception(cls, error: Exception, subject: str) -> InternalError:
        if os.environ.get("HELDOUT_DEBUG"):
            raise error
        # The exception's message may contain data.
        return cls(f"internal error while following {subject}: {type(error).__name__}")


class GlobalRandomStateUsed(NamedTuple):
    """A call advanced NumPy's global random state."""


def _get_random_state() -> object:
    random = sys.modules.get("numpy.random")
    _, key, position, *_ = (
        random.get_state() if random and RECORDER.options.tracks_random_state else (0, b"", 0)
    )
    return bytes(key), position


class WatchedFunction:
    """One hooked function, with the qualified name of its handler, which is imported at the first call."""

    def __init__(self, function: FunctionType, handler: str, name: str, callee: Callee | None = None) -> None:
        self.function, self.handler, self.name, self.callee = function, handler, name, callee

    @cached_property
    def handle(self) -> Callable[[Call], HandlerSteps]:
        module, _, name = self.handler.rpartition(".")
        handle: Callable[[Call], HandlerSteps] = getattr(import_module(module), name)
        return handle

    @cached_property
    def parameters(self) -> list[str]:
        """The positional parameters. `inspect.signature` would evaluate deferred annotations."""
        code = getattr(unwrap(self.function), "__code__", self.function.__code__)
        return list(code.co_varnames[: code.co_argcount])

    def enter(self, args: list[Any], kwargs: dict[str, Any]) -> ActiveCall | None:
        if not RECORDER.logs:
            return None
        outer = RECORDER.thread.call
        if outer is not None:
            return (
                Call(self, args, kwargs, outer.stack, outer)
                if self.handler in outer.nested_handlers
                else None
            )
        stack = RECORDER.stack_inspector.get_user_stack(sys._getframe(1))
        if stack and RECORDER.intercept:
            return RECORDER.intercept(self, args, kwargs, stack)
        return Call(self, args, kwargs, stack, None) if stack else None


class Call:
    """A watched call, from just before it starts until it returns."""

    nested_handlers: tuple[str, ...] = ()  # handlers that also run for calls inside this one
    on_item: Callable[[Any], None] | None = None  # for a result that is a generator
    _error: Exception | None = None

    def __init__(
        self,
        watched: WatchedFunction,
        args: list[Any],
        kwargs: dict[str, Any],
        stack: Stack,
        outer: Call | None,
    ) -> None:
        self.watched, self.args, self.kwargs, self.stack, self.outer = watched, args, kwargs, stack, outer
        self.nested_results: list[Any] = []
        self._handler_steps: HandlerSteps | None = None
        RECORDER.thread.call = self
        try:
            self._random_state = _get_random_state()
            self._handler_steps = watched.handle(self)
            next(self._handler_steps)
        except StopIteration:
            self._handler_steps = None
        except Exception as error:  # the arguments may be invalid, in which case the library raises next
            self._handler_steps, self._error = None, error
        except BaseException:
            self.abandon()
            raise

    def record(self, record: object) -> None:
        RECORDER.add(self.stack, record)

    def leave(self, result: Any) -> Any:
        try:
            if not RECORDER.logs:  # another thread has ended the audit
                return result
            if self._error:
                raise self._error
            if self._random_state != _get_random_state():
                self.record(GlobalRandomStateUsed())
            if self._handler_steps:
                self._handler_steps.send(result)
        except StopIteration:
            if self.on_item and isinstance(result, GeneratorType):
                return _observe_items(result, self, self.on_item)
        except Exception as error:
            RECORDER.record_error(error, self.stack, self.watched.name)
        finally:
            self.abandon()
        return result

    def abandon(self) -> None:
        if RECORDER.thread.call is self:
            RECORDER.thread.call = self.outer
        # Break the reference cycles, so that the user's data is freed as early as without an audit.
        self._handler_steps = self._error = None
        self.args, self.kwargs = [], {}


@hide_frame
def _observe_items(items: Iterator[Any], call: Call, on_item: Callable[[Any], None]) -> Iterator[Any]:
    thread = RECORDER.thread
    while True:
        outer, thread.call = thread.call, call
        try:
            item = next(items)
            try:
                on_item(item)
            except Exception as error:
                RECORDER.record_error(error, call.stack, call.watched.name)
        except StopIteration:
            return
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        finally:
            thread.call = outer
        yield item


class _ThreadState(threading.local):
    call: Call | None = None  # the innermost open call


class Log:
    """One audit's entries."""

    def __init__(self, options: RecordingOptions) -> None:
        self.options = options
        self.entries: list[Entry] = []

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)


class Recorder:
    def __init__(self) -> None:
        self.logs: list[Log] = []
        self.thread = _ThreadState()
        self.stack_inspector = StackInspector()
        self.header_names: set[str] = set()  # the column names of input files
        self.lock = threading.RLock()
        self.pending_batches: dict[object, Any] = {}  # single-row calls, one batch per call site
        # If set, it starts the user's calls, in place of `Call`.
        self.intercept: Callable[[WatchedFunction, list[Any], dict[str, Any], Stack], ActiveCall] | None = (
            None
        )
        self.recorded_signatures: set[int] = set()  # of the repetitive calls that the next report will have
        self.observed_call_count = 0  # grows with each recorded call and each optimizer step

    @property
    def options(self) -> RecordingOptions:
        return self.logs[-1].options

    @cached_property
    def registry(self) -> ObjectRegistry:
        from heldout.runtime.instrumentation.object_registry import ObjectRegistry

        return ObjectRegistry(lambda: self.options.needs_sketches, self.read_dataset, self.add_unflushed)

    def read_dataset(self, dataset: object) -> object:
        """Return the rows behind a container that an integration knows, or None."""
        results = (integration.read_dataset(dataset) for integration in self.options.integrations)
        return next((rows for rows in results if rows is not None), None)

    def reset(self) -> None:
        vars(self).pop("registry", None)
        self.intercept = None
        self.stack_inspector, self.header_names = StackInspector(), set()

    def add(self, stack: Stack, record: object) -> None:
        with self.lock:
            self.flush()
            self.add_unflushed(record, stack)

    def add_unflushed(self, record: object, stack: Stack = ()) -> None:
        """Add a record whose order relative to the pending batches is irrelevant."""
        with self.lock:
            self.observed_call_count += bool(stack)
            entry = Entry(time.perf_counter_ns(), stack, record)
            for log in self.logs:
                log.add(entry)

    def flush(self) -> None:
        with self.lock:
            pending, self.pending_batches = self.pending_batches, {}
            for batch in pending.values():
                if (record := batch.build_record()) is not None:
                    self.add(batch.stack, record)

    def record_error(self, error: Exception, stack: Stack, subject: str) -> None:
        self.add(stack, InternalError.from_exception(error, f"`{subject}`"))

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Suspend recording in this thread, for heldout's own calls to watched functions."""
        outer, self.thread.call = self.thread.call, Call.__new__(Call)
        try:
            yield
        finally:
            self.thread.call = outer


RECORDER = Recorder()
