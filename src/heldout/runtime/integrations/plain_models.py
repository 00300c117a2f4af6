"""Models that the program implements itself, as a class with `fit(X, y)` and `predict(X)`.

Their methods are probed, not hooked, and are recorded only if they make no watched call. A class that wraps a
library's model is therefore observed through that model.
"""

import dis
import threading
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR, getattr_static
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from heldout.libraries import Callee
from heldout.runtime.instrumentation.execution_monitor import MONITOR
from heldout.runtime.instrumentation.integration import Instrumenter, Integration
from heldout.runtime.instrumentation.probes import RAISED, Probe
from heldout.runtime.instrumentation.recorder import RECORDER, Call, WatchedFunction
from heldout.runtime.integrations.watcher import METHOD_HANDLERS, PREDICTION_METHODS, WATCHER

_ARGUMENT_COUNTS = {"fit": 3, **dict.fromkeys(PREDICTION_METHODS, 2)}  # including `self`


class _OpenCall(NamedTuple):
    frame_id: int
    args: list[Any]
    observed_call_count: int


_open_calls: dict[tuple[int, int], _OpenCall] = {}  # the outermost of each model in each thread


class PlainModelIntegration(Integration):
    def install(self, instrumenter: Instrumenter) -> None:
        _open_calls.clear()
        MONITOR.on_user_code = _probe_method


def _probe_method(code: CodeType, frame: FrameType | None) -> None:
    is_resumable = code.co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)
    if (
        code.co_name in _ARGUMENT_COUNTS
        and code.co_argcount >= _ARGUMENT_COUNTS[code.co_name]
        and not is_resumable
    ):
        probe = Probe(lambda error: RECORDER.record_error(error, (), code.co_qualname), _on_enter, _on_exit)
        WATCHER.probes.install(code, probe)
        if frame:  # its start event has passed
            _on_enter(frame)


def _on_enter(frame: FrameType) -> None:
    code = frame.f_code
    args = [frame.f_locals.get(name) for name in code.co_varnames[: _ARGUMENT_COUNTS[code.co_name]]]
    key = id(args[0]), threading.get_ident()
    if RECORDER.logs and RECORDER.thread.call is None and key not in _open_calls:
        if code.co_name == "fit":
            RECORDER.flush()
        _open_calls[key] = _OpenCall(id(frame), args, RECORDER.observed_call_count)


def _on_exit(frame: FrameType, result: Any) -> None:
    key = next((key for key, call in list(_open_calls.items()) if call.frame_id == id(frame)), None)
    if key is None:
        return
    _, args, observed_call_count = _open_calls.pop(key)
    name, cls = frame.f_code.co_name, type(args[0])
    method = getattr_static(cls, name, None)
    if result is RAISED or type(method) is not FunctionType or not RECORDER.logs:
        return
    if name == "fit":
        RECORDER.flush()  # calls on single rows are pending until then
        is_recorded = (
            RECORDER.observed_call_count == observed_call_count
            and any(hasattr(cls, other) for other in PREDICTION_METHODS)
            and _are_features_and_labels(*args[1:])
        )
    else:
        is_recorded = (
            RECORDER.observed_call_count == observed_call_count
            and RECORDER.registry.models.get(args[0]) is not None
        )
    if is_recorded and (stack := RECORDER.stack_inspector.get_user_stack(frame.f_back)):
        if name == "fit" and _ignores_features(frame.f_code):
            RECORDER.registry.callees_by_class[cls] = Callee(
                cls.__name__, "model", {}, frozenset({"baseline"})
            )
        Call(WatchedFunction(method, METHOD_HANDLERS[name], name), args, {}, stack, None).leave(result)


def _are_features_and_labels(features: Any, labels: Any) -> bool:
    """Other signatures, such as `fit(train, validation)`, do not say which rows are learned from."""
    from heldout.tables.adapters import create_view

    view, label_view = create_view(features), create_view(labels)
    return (
        view is not None and label_view is not None and view.size == label_view.size and label_view.width == 1
    )


def _ignores_features(code: CodeType) -> bool:
    """Whether a `fit` method reads only its labels, as in a model that predicts their mean."""
    loads = (one.argval for one in dis.get_instructions(code) if "LOAD_FAST" in one.opname)
    names = {name for load in loads for name in (load if isinstance(load, tuple) else (load,))}
    features, labels = code.co_varnames[1:3]
    return labels in names and features not in names.union(code.co_cellvars)
