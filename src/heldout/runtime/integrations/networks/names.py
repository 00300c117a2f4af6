"""Find the variable that holds a dataset, because its name tells the role of the rows."""

from collections.abc import Callable, Iterator, Sequence
from inspect import CO_OPTIMIZED, getattr_static
from types import FrameType, GetSetDescriptorType, ModuleType
from typing import Any

from heldout.runtime.instrumentation.network_records import RowName
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.trace import role_in_name

_MAX_MEMBERS = 128
_MAX_KEY_LENGTH = 16


def find_name(frame: FrameType, predicates: Sequence[Callable[[Any], bool]]) -> RowName:
    """Return the first name with a role, trying `predicates` in order, and outer frames before inner ones."""
    variables = list(_iterate_variables(frame))
    names = [name for is_match in predicates for name, value in variables if is_match(value)]
    names.sort(key=lambda name: name.is_library_key)
    return next((name for name in names if name.role), names[0] if names else RowName())


def _iterate_variables(frame: FrameType) -> Iterator[tuple[RowName, Any]]:
    user_frames = []
    current: FrameType | None = frame
    while current is not None:
        if RECORDER.stack_inspector.is_user_frame(current):
            user_frames.append(current)
        current = current.f_back
    for user_frame in reversed(user_frames):
        code = user_frame.f_code
        # A parameter called `test_loader` may be given the validation rows.
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        scopes = [user_frame.f_globals, *([user_frame.f_locals] if code.co_flags & CO_OPTIMIZED else [])]
        for scope in scopes:
            for name, value in list(scope.items()):
                if isinstance(name, str) and not name.startswith("_"):
                    if scope is user_frame.f_globals or name not in parameters:
                        yield RowName(name, role_in_name(name)), value
                    yield from _iterate_members(name, value)


def _iterate_members(name: str, value: Any) -> Iterator[tuple[RowName, Any]]:
    cls = type(value)
    if issubclass(cls, dict):
        is_library_key = cls.__module__.startswith("datasets.")
        for key, member in list(dict.items(value)) if dict.__len__(value) <= _MAX_MEMBERS else ():
            # Any other key could be a data value.
            if type(key) is str and len(key) <= _MAX_KEY_LENGTH and (role := role_in_name(key)):
                yield RowName(f'{name}["{key}"]', role, is_library_key), member
    elif not issubclass(cls, type | ModuleType) and str(cls.__module__).partition(".")[0] not in (
        "transformers",
        "torch",
    ):
        descriptor = getattr_static(value, "__dict__", None)  # a proxy's may be a property
        attributes = descriptor.__get__(value) if type(descriptor) is GetSetDescriptorType else {}
        for key, member in list(attributes.items()) if len(attributes) <= _MAX_MEMBERS else ():
            if type(key) is str and not key.startswith("_") and (role := role_in_name(key)):
                yield RowName(f"{name}.{key}", role), member
