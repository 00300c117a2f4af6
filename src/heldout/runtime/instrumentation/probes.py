"""Probes: callbacks at the start and the end of one function, through `sys.monitoring`.

Unlike a hook, a probe leaves the function's code as it is and adds no frame, so compilers that read bytecode,
such as `torch.compile`, see the library as it was installed.
"""

import sys
from collections.abc import Callable
from inspect import CO_GENERATOR
from types import CodeType, FrameType
from typing import Any, NamedTuple

RAISED = object()  # the result of a call that ended in an exception
# Those below 3 are reserved for debuggers, coverage and profilers. The execution monitor tries the ids in another
# order, because the events that it has disabled stay disabled for the next owner of its id.
_TOOL_IDS = (3, 5, 4)
_EVENTS = sys.monitoring.events


class Probe(NamedTuple):
    """`frame.f_locals` has the arguments. `on_exit` also receives each item that a generator yields."""

    on_error: Callable[[Exception], None]  # receives the exceptions of the other two
    on_enter: Callable[[FrameType], None] | None = None
    on_exit: Callable[[FrameType, Any], None] | None = None


class Probes:
    """A set of probes that can be removed together."""

    def __init__(self) -> None:
        self._tool: int | None = None
        self._is_disabled = False
        # Keyed by id, because hashing a code object is linear in its size.
        self._probes: dict[int, Probe] = {}
        self._codes: list[CodeType] = []

    def install(self, code: CodeType, probe: Probe) -> None:
        if self._is_disabled:
            return
        if self._tool is None:
            self._tool = self._claim_tool()
        exit_event = _EVENTS.PY_YIELD if code.co_flags & CO_GENERATOR else _EVENTS.PY_RETURN
        events = (_EVENTS.PY_START if probe.on_enter else 0) | (exit_event if probe.on_exit else 0)
        self._probes[id(code)] = probe
        self._codes.append(code)
        sys.monitoring.set_local_events(self._tool, code, events)

    def disable(self) -> None:
        """Ignore all probes, present and future, until the next `remove_all`."""
        self._probes.clear()
        self._is_disabled = True

    def remove_all(self) -> None:
        self._is_disabled = False
        if self._tool is not None:
            sys.monitoring.set_events(self._tool, 0)
            for code in self._codes:
                sys.monitoring.set_local_events(self._tool, code, 0)
            sys.monitoring.free_tool_id(self._tool)
        self._tool = None
        self._probes.clear()
        self._codes.clear()

    def _claim_tool(self) -> int:
        tool = next((tool for tool in _TOOL_IDS if sys.monitoring.get_tool(tool) is None), None)
        if tool is None:
            raise RuntimeError(f"the sys.monitoring tool ids {_TOOL_IDS} are in use")
        sys.monitoring.use_tool_id(tool, "heldout probes")
        get_probe, get_frame = self._probes.get, sys._getframe

        def on_start(code: CodeType, offset: int) -> None:
            if (probe := get_probe(id(code))) and probe.on_enter:
                try:
                    probe.on_enter(get_frame(1))
                except Exception as error:
                    probe.on_error(error)

        def on_return(code: CodeType, offset: int, result: Any) -> None:
            if (probe := get_probe(id(code))) and probe.on_exit:
                try:
                    probe.on_exit(get_frame(1), result)
                except Exception as error:
                    probe.on_error(error)

        def on_unwind(code: CodeType, offset: int, exception: BaseException) -> None:
            if (probe := get_probe(id(code))) and probe.on_exit:
                try:
                    probe.on_exit(get_frame(1), RAISED)
                except Exception as error:
                    probe.on_error(error)

        sys.monitoring.register_callback(tool, _EVENTS.PY_START, on_start)
        sys.monitoring.register_callback(tool, _EVENTS.PY_RETURN, on_return)
        sys.monitoring.register_callback(tool, _EVENTS.PY_YIELD, on_return)
        sys.monitoring.register_callback(tool, _EVENTS.PY_UNWIND, on_unwind)
        sys.monitoring.set_events(tool, _EVENTS.PY_UNWIND)  # Python 3.14 cannot enable it for one function
        return tool
