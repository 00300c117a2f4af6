"""Record which lines and branches of the user's code run. Each event is disabled after its first occurrence."""

import dis
import os
import sys
from collections.abc import Callable
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any, NamedTuple

from heldout.runtime.instrumentation.call_stacks import CLOUDPICKLE_FILE, CallSite, get_file_name
from heldout.runtime.instrumentation.recorder import RECORDER, InternalError

_EVENTS = sys.monitoring.events
_LOCAL_EVENTS = _EVENTS.LINE | _EVENTS.BRANCH_LEFT | _EVENTS.BRANCH_RIGHT
_TOOL_IDS = (4, 3, 5)  # debuggers, coverage tools and profilers have 0, 1 and 2
_CELL_FILE_PREFIXES = ("<ipython-input", "<timed ", CLOUDPICKLE_FILE)
_DISABLE = sys.monitoring.DISABLE
# Whether each instruction jumps if its operand is true, or is None.
_JUMPS_IF = {
    "POP_JUMP_IF_TRUE": True,
    "POP_JUMP_IF_FALSE": False,
    "POP_JUMP_IF_NONE": True,
    "POP_JUMP_IF_NOT_NONE": False,
}


class ProgramStarted(NamedTuple):
    """A file of the user's began to run as `__main__`."""

    file: str
    working_directory: str
    arguments: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()


class LineExecuted(NamedTuple):
    at: CallSite


class ConditionTested(NamedTuple):
    """An operand of `and`, `or` and `not` in a condition had a truth value."""

    at: CallSite
    offset: int | None  # of the operand's start, in UTF-8 bytes
    outcome: bool
    is_none_test: bool  # `outcome` is that of `is None`, even if the source says `is not None`


type ExecutionRecord = ProgramStarted | LineExecuted | ConditionTested
EXECUTION_RECORDS = (ProgramStarted, LineExecuted, ConditionTested)


class _MonitoredCode:
    def __init__(self, code: CodeType, file: str) -> None:
        self.code, self.file = code, file
        self._jumps: dict[int, tuple[dis.Instruction, bool]] | None = None

    def find_jump(self, offset: int) -> tuple[dis.Instruction, bool] | None:
        """Return the conditional jump at `offset`, and whether more of a chained comparison follows it."""
        if self._jumps is None:
            self._jumps, is_chained = {}, False
            for previous, instruction in pairwise(dis.get_instructions(self.code)):
                if instruction.opname in ("COMPARE_OP", "IS_OP", "CONTAINS_OP"):
                    is_chained = previous.opname == "COPY" and previous.arg == 2
                elif instruction.opname in _JUMPS_IF:
                    self._jumps[instruction.offset], is_chained = (instruction, is_chained), False
        return self._jumps.get(offset)


class ExecutionMonitor:
    """`sys.monitoring.restart_events` would affect other tools, so events are enabled again per code object."""

    def __init__(self) -> None:
        self._tool: int | None = None
        # By id. PY_START stays disabled for them, so they are remembered between audits.
        self._monitored: dict[int, _MonitoredCode] = {}
        self._with_disabled_events: dict[int, _MonitoredCode] = {}
        # Called once in each audit for each code object of the user's, with the frame if that is starting.
        self.on_user_code: Callable[[CodeType, FrameType | None], None] = lambda code, frame: None

    def start(self) -> None:
        """Start or restart monitoring: each line and branch is recorded once more when it next runs."""
        if self._tool is None:
            self._claim_tool()
            for monitored in list(self._monitored.values()):
                self.on_user_code(monitored.code, None)
        if self._tool is None:
            RECORDER.add(
                (), InternalError("the executed lines were not recorded: sys.monitoring has no free tool id")
            )
            return
        self.reset_events()
        frame: FrameType | None = sys._getframe(1)
        while frame:  # these started before the audit
            self._monitor_frame(frame)
            frame = frame.f_back

    def reset_events(self) -> None:
        if self._tool is not None:
            pending, self._with_disabled_events = self._with_disabled_events, {}
            for monitored in list(pending.values()):
                sys.monitoring.set_local_events(self._tool, monitored.code, 0)
                sys.monitoring.set_local_events(self._tool, monitored.code, _LOCAL_EVENTS)

    def stop(self) -> None:
        if (tool := self._tool) is not None:
            self._tool, self._with_disabled_events = None, dict(self._monitored)
            sys.monitoring.set_events(tool, 0)
            for monitored in self._with_disabled_events.values():
                sys.monitoring.set_local_events(tool, monitored.code, 0)
            sys.monitoring.free_tool_id(tool)

    def _claim_tool(self) -> None:
        self._tool = next((tool for tool in _TOOL_IDS if sys.monitoring.get_tool(tool) is None), None)
        if self._tool is not None:
            sys.monitoring.use_tool_id(self._tool, "heldout")
            callbacks: dict[int, Callable[..., Any]] = {
                _EVENTS.PY_START: self._on_start,
                _EVENTS.LINE: self._on_line,
                _EVENTS.BRANCH_LEFT: self._on_branch,
                _EVENTS.BRANCH_RIGHT: self._on_branch,
            }
            for event, callback in callbacks.items():
                sys.monitoring.register_callback(self._tool, event, _guard_callback(callback))
            sys.monitoring.set_events(self._tool, _EVENTS.PY_START)

    def _monitor_frame(self, frame: FrameType) -> _MonitoredCode | None:
        code = frame.f_code
        if (
            self._tool is None
            or id(code) in self._monitored
            or not RECORDER.stack_inspector.is_user_frame(frame)
        ):
            return None
        if (file := get_file_name(frame)).startswith("<") and not file.startswith(_CELL_FILE_PREFIXES):
            return None  # generated code, which has no source
        monitored = self._monitored[id(code)] = _MonitoredCode(code, file)
        sys.monitoring.set_local_events(self._tool, code, _LOCAL_EVENTS)
        return monitored

    def _on_start(self, code: CodeType, offset: int) -> None:
        if code.co_filename in RECORDER.stack_inspector.library_files:  # thousands of functions start once
            return
        frame = sys._getframe(2)
        if monitored := self._monitor_frame(frame):
            self.on_user_code(code, frame)
        is_main = code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__"
        if monitored and is_main and not monitored.file.startswith("<"):
            arguments, environment = tuple(map(str, sys.argv[1:])), tuple(sorted(os.environ.items()))
            RECORDER.add_unflushed(ProgramStarted(monitored.file, os.getcwd(), arguments, environment))

    def _on_line(self, code: CodeType, line: int) -> None:
        monitored = self._with_disabled_events[id(code)] = self._monitored[id(code)]
        RECORDER.add_unflushed(LineExecuted(CallSite(monitored.file, line, line, None, code.co_name, ())))

    def _on_branch(self, code: CodeType, offset: int, destination: int) -> None:
        monitored = self._with_disabled_events[id(code)] = self._monitored[id(code)]
        if not (jump := monitored.find_jump(offset)):
            return
        instruction, is_chained = jump
        outcome = (destination == instruction.jump_target) == _JUMPS_IF[instruction.opname]
        line, end_line, start_offset, end_offset = instruction.positions or dis.Positions()
        if line and end_line and not (is_chained and outcome):
            at = CallSite(monitored.file, line, end_line, end_offset, code.co_name, ())
            RECORDER.add_unflushed(ConditionTested(at, start_offset, outcome, "NONE" in instruction.opname))


def _guard_callback(callback: Callable[..., None]) -> Callable[..., object]:
    def call(*args: Any) -> object:
        try:
            callback(*args)
        except RecursionError:  # the program is at its limit, and the event stays enabled
            return None
        except Exception as error:
            RECORDER.record_error(error, (), "the executed lines")
        return _DISABLE

    return call


MONITOR = ExecutionMonitor()
