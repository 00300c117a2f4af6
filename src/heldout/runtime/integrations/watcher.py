"""Install the integrations of an audit, and their hooks as soon as the program has imported each library."""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from inspect import getattr_static
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from heldout.libraries import Callee
from heldout.runtime.instrumentation.execution_monitor import MONITOR
from heldout.runtime.instrumentation.hooks import EnterCallback, Hooks
from heldout.runtime.instrumentation.integration import MethodKind
from heldout.runtime.instrumentation.probes import Probes
from heldout.runtime.instrumentation.recorder import RECORDER, Log, WatchedFunction
from heldout.runtime.integrations.handler_names import Handler

PREDICTION_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score_samples",
    "inplace_predict",
)
METHOD_HANDLERS = {
    **dict.fromkeys(("fit", "partial_fit", "fit_transform", "fit_predict"), Handler.FIT),
    **dict.fromkeys((*PREDICTION_METHODS, "transform"), Handler.PREDICT_OR_TRANSFORM),
    "score": Handler.SCORE,
    "fit_resample": Handler.FIT_RESAMPLE,
}


class Watcher:
    def __init__(self) -> None:
        self.hooks = Hooks()
        self.probes = Probes()
        self._actions: dict[str, list[Callable[[Any], None]]] = defaultdict(list)
        self._registered_modules: set[str] = set()

    def open(self, log: Log) -> None:
        with RECORDER.lock:
            RECORDER.flush()
            RECORDER.recorded_signatures.clear()
            RECORDER.stack_inspector.library_files.clear()
            RECORDER.logs = [*RECORDER.logs, log]
            RECORDER.stack_inspector.user_packages.update(log.options.user_packages)
        for integration in log.options.integrations:
            try:
                integration.install(self)
            except Exception as error:
                RECORDER.record_error(error, (), type(integration).__name__)
        MONITOR.start()

    def close(self, log: Log) -> None:
        with RECORDER.lock:
            RECORDER.flush()
            RECORDER.logs = [open_log for open_log in RECORDER.logs if open_log is not log]
            if not RECORDER.logs:
                MONITOR.stop()
                self.hooks.remove_all()
                self.probes.remove_all()
                self._actions.clear()
                RECORDER.reset()

    def on_import(self, name: str, action: Callable[[Any], None]) -> None:
        """Call `action` with the module now, or as soon as it is imported."""
        self._actions[name].append(action)
        if sys.modules.get(name) is not None:
            self._run_actions(name, sys.modules[name])
        elif name not in self._registered_modules:  # wrapt cannot unregister a hook
            self._registered_modules.add(name)
            register_post_import_hook(partial(self._run_actions, name), name)

    def install_hook(self, owner: object, name: str, enter: EnterCallback) -> None:
        self.hooks.install(_unwrap_descriptor(vars(owner).get(name)), enter)

    def watch_class(self, cls: type) -> None:
        for base in cls.__mro__[:-1]:
            for name in METHOD_HANDLERS.keys() & vars(base).keys():
                self.watch_function(base, name, METHOD_HANDLERS[name])
            if "split" in vars(base) and hasattr(cls, "get_n_splits"):
                self.watch_function(base, "split", Handler.FOLDS)

    def watch_method(self, cls: type, name: str, kind: MethodKind) -> None:
        function = _unwrap_descriptor(getattr_static(cls, name))
        self.hooks.install(function, WatchedFunction(function, METHOD_HANDLERS[kind], kind).enter)

    def _run_actions(self, name: str, module: ModuleType) -> None:
        self._registered_modules.discard(name)
        for action in self._actions.pop(name, ()):
            try:
                action(module)
            except Exception as error:
                RECORDER.record_error(error, (), f"import {name}")

    def watch_function(
        self, owner: object, name: str, handler: Handler, callee: Callee | None = None
    ) -> None:
        function = _unwrap_descriptor(vars(owner).get(name))
        if self.hooks.can_install(function):
            self.hooks.install(function, WatchedFunction(function, handler, name, callee).enter)


def _unwrap_descriptor(attribute: Any) -> Any:
    """Return the function inside a class method or scikit-learn's `available_if`."""
    if isinstance(attribute, classmethod | staticmethod):
        return attribute.__func__
    return attribute.fn if type(attribute).__name__ == "_AvailableIfDescriptor" else attribute


WATCHER = Watcher()
