"""Hooks for `heldout.declare` and `heldout.wrap`, which cover code that has no library model."""

from collections.abc import Callable, Iterable
from functools import cache, update_wrapper
from types import FunctionType
from typing import Any, cast

from wrapt import ObjectProxy

from heldout.runtime.instrumentation.hooks import Hooks, hide_frame
from heldout.runtime.instrumentation.integration import Integration
from heldout.runtime.instrumentation.recorder import WatchedFunction
from heldout.runtime.integrations.handler_names import Handler
from heldout.runtime.integrations.watcher import METHOD_HANDLERS

_DATASET_CLASSES = (
    ("torch", "Dataset"), ("torch", "DataLoader"), ("datasets", "Dataset"), ("tensorflow", "DatasetV2"),
    ("keras", "PyDataset"),
)  # fmt: skip
_PERMANENT_HOOKS = Hooks()  # these do nothing while no audit is open


def _watch_function(function: Callable[..., Any], handler: Handler, name: str) -> Callable[..., Any]:
    hidden_function = cast(FunctionType, hide_frame(function))
    _PERMANENT_HOOKS.install(hidden_function, WatchedFunction(hidden_function, handler, name).enter)
    return function


def _declare(rows: object, role: str | None, groups: object, times: object) -> None:
    pass


declare_rows = _watch_function(_declare, Handler.DECLARE, "heldout.declare")


def is_declarable_dataset(rows: object, integrations: Iterable[Integration]) -> bool:
    classes = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(rows).__mro__}
    return not classes.isdisjoint(_DATASET_CLASSES) or any(
        integration.read_dataset(rows) is not None for integration in integrations
    )


@cache
def _create_forwarder(name: str) -> Callable[..., Any]:
    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, name)(*args, **kwargs)

    return _watch_function(forward, METHOD_HANDLERS[name], name)


class WrappedModel(ObjectProxy):  # type: ignore[type-arg]
    """A proxy that records calls to `fit`, `predict` and related methods. It pickles as the model."""

    def __getattr__(self, name: str) -> Any:
        attribute = super().__getattr__(name)
        if name not in METHOD_HANDLERS or not callable(attribute):
            return attribute

        @hide_frame
        def method(*args: Any, **kwargs: Any) -> Any:
            result = _create_forwarder(name)(self.__wrapped__, *args, **kwargs)
            return self if result is self.__wrapped__ else result

        return update_wrapper(method, attribute)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__wrapped__.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> WrappedModel:
        from copy import deepcopy

        return WrappedModel(deepcopy(self.__wrapped__, memo))
