"""Audit a program or a command in other processes. This process supervises them and builds the report."""

import atexit
import gc
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from heldout.auditing.channel import Channel, create_channels
from heldout.auditing.program import Program, ProgramResult, Runner
from heldout.auditing.recording_options import create_recording_options
from heldout.auditing.shutdown import exit_process
from heldout.auditing.supervision import ChildProcess, Terminated, fork_supervised, run_process
from heldout.errors import UsageError
from heldout.runtime.integrations.children import ProcessTreeLog, end_child_audit, start_child_audit
from heldout.settings import Settings

if TYPE_CHECKING:
    from heldout.auditing.auditor import Scope
    from heldout.runtime.instrumentation.metric_calls import MetricCall

_POLL_SECONDS = 0.05
# What most reports need. One is imported at each poll, so a short program does not wait for the rest.
_PRELOADED_MODULES = (
    "heldout.static.analysis",
    "heldout.runtime.replay.run",
    "heldout.auditing.summary",
    "heldout.auditing.cost",
    "heldout.detectors.rows",
    "heldout.detectors.proxies",
    "heldout.detectors.texts",
    "heldout.reports.full",
    "numpy.random",
    "numpy.ma",
)


class Execution:
    """A program or command, and its auditor. `status` is final once the audit's block has ended."""

    def __init__(self, settings: Settings, log: ProcessTreeLog, overlay: Mapping[str, bytes]) -> None:
        from heldout.auditing.auditor import Auditor
        from heldout.auditing.sources import Sources

        gc.disable()  # the report keeps nearly all that it allocates
        atexit.register(gc.freeze)  # skips the final collection
        self.auditor = Auditor(settings, Sources(overlay), log)
        self.status, self.is_whole_program, self.has_python_process = 0, True, True
        self.path: str | None = None

    @property
    def scope(self) -> Scope:
        from heldout.auditing.auditor import Scope

        return Scope(self.is_whole_program and self.status == 0, self.path)


@contextmanager
def audit_command(command: list[str], settings: Settings) -> Iterator[Execution]:
    """Enter the block when `command` has ended."""
    with _audit_descendants(log := ProcessTreeLog(create_recording_options(settings))):
        try:
            status = run_process(command)
        except OSError as error:
            raise UsageError(f"{command[0]}: {error.strerror}") from None
        execution = Execution(settings, log, {})
        execution.status, execution.has_python_process = status, log.has_child_process
        yield execution


@contextmanager
def audit_program(
    program: Program,
    settings: Settings,
    overlay: Mapping[str, bytes] = {},
    prepare: Callable[[], None] | None = None,
    tracks_random_state: bool = False,
) -> Iterator[Execution]:
    """Run `prepare` and `program` in a child. The block may overlap with the finalization of its interpreter."""
    content = b""
    if path := program.path:  # it may be edited while it runs
        content = overlay[path] if path in overlay else Path(path).read_bytes()
        overlay = {**overlay, path: content}
    runner = Runner(program, content)
    options = create_recording_options(settings)._replace(
        user_packages=program.user_packages, tracks_random_state=tracks_random_state
    )
    with _audit_descendants(log := ProcessTreeLog(options)):
        if not hasattr(os, "fork"):
            (request := Path(log.directory, "program")).write_bytes(pickle.dumps((program, content, prepare)))
            status = run_process([sys.executable, "-m", __package__, str(request)])
            execution = Execution(settings, log, overlay)
            execution.status, execution.path = status, path
            yield execution
            return
        parent_channel, child_channel = create_channels()
        with fork_supervised() as child:
            if child is None:
                parent_channel.close()
                _run_child(runner, prepare, log, child_channel)
            child_channel.close()
            try:
                os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle threads would spin on the program's cores
                execution = Execution(settings, log, overlay)
                if result := _wait_for_result(child, parent_channel, log):
                    execution.status, execution.path = result
                    execution.is_whole_program = result.path is not None
                else:
                    execution.status, execution.path = child.wait(), path
                with _evaluate_metrics_in_child(parent_channel, log):
                    child.is_reporting = True
                    yield execution
                log.remove_directory()
            finally:
                child.is_reporting = False
                parent_channel.close()
                status = child.wait()
            execution.status = status


@contextmanager
def _audit_descendants(log: ProcessTreeLog) -> Iterator[None]:
    log.export_environment()
    try:
        yield
    except Terminated as termination:
        log.remove_directory()
        exit_process(termination.status)
    finally:
        log.remove_directory()


def _run_child(
    runner: Runner, prepare: Callable[[], None] | None, log: ProcessTreeLog, channel: Channel
) -> NoReturn:
    os.register_at_fork(after_in_child=channel.close)  # the parent waits for the end of the pipe
    process_id = os.getpid()
    start_child_audit(log.directory, log.options)
    if prepare:
        prepare()
    result = runner.run()
    end_child_audit(log.directory)
    if os.getpid() == process_id:  # not in a child that the program forked
        with suppress(
            Exception
        ):  # EOFError when the parent is done; after any other it evaluates metrics itself
            channel.send(result)
            while True:
                channel.send(channel.receive().evaluate())
        channel.close()
    exit_process(result.status)


def _wait_for_result(child: ChildProcess, channel: Channel, log: ProcessTreeLog) -> ProgramResult | None:
    """Prepare the report meanwhile. Return None if the program has ended abruptly or closed `channel`."""
    modules = iter(_PRELOADED_MODULES)
    while not channel.wait_until_readable(_POLL_SECONDS):
        if child.poll() is not None:
            return None
        if module := next(modules, None):
            with suppress(ImportError):  # NumPy is optional
                import_module(module)
        else:
            log.prefetch()
    try:
        result: ProgramResult = channel.receive()
    except EOFError:
        return None
    return result


@contextmanager
def _evaluate_metrics_in_child(channel: Channel, log: ProcessTreeLog) -> Iterator[None]:
    """Importing scikit-learn here would take longer than the report. Closing `channel` lets the child exit."""
    log.prefetch()
    results = (getattr(entry.record, "metric_result", None) for entry in log.entries)
    if any(result and result.function and not result.is_plain_accuracy for result in results):
        from heldout.runtime.instrumentation.metric_calls import METRIC_EVALUATOR

        with METRIC_EVALUATOR.set(partial(_request_metric, channel)):
            yield
        channel.close()
    else:
        channel.close()
        yield


def _request_metric(channel: Channel, call: MetricCall) -> float | None:
    try:
        channel.send(call)
        value: float | None = channel.receive()
    except OSError, EOFError:
        return call.evaluate()
    return value
