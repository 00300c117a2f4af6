"""Function hooks that leave every reference to the function valid.

A hooked function keeps its identity, signature and attributes. Only its `__code__` is replaced, by a trampoline
with the same parameters that calls a copy of the original. Earlier imports, scorers, descriptors and pickles by
name therefore all reach the hook.
"""

from collections.abc import Callable
from functools import cache
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR, CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FunctionType
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

# `warnings` and `logging` skip frames whose file name contains "importlib" and "_bootstrap".
HIDDEN_FILE = "<heldout hook, skipped like importlib._bootstrap>"
_PLACEHOLDER = "the hook"
_TRAMPOLINE = """
def enclosing({free}):
    def trampoline({parameters}):
        {nonlocals}
        hook_ = {placeholder!r}
        args_, kwargs_ = [{args}], {{{kwargs}}}
        call_ = hook_[0] and hook_[0](args_, kwargs_)
        try:
            result_ = hook_[1](*args_, **kwargs_)
            if call_ is not None:
                result_ = call_.leave(result_)
            return {result}
        except BaseException as error_:
            if call_ is not None:
                call_.abandon()
            error_.__traceback__ = error_.__traceback__.tb_next
            raise
"""


class ActiveCall(Protocol):
    def leave(self, result: Any) -> Any: ...

    def abandon(self) -> None: ...


EnterCallback = Callable[[list[Any], dict[str, Any]], ActiveCall | None]


class _Hook(NamedTuple):
    enter: EnterCallback
    original: FunctionType

    def __reduce__(self) -> tuple[Any, ...]:
        # A class that is pickled by value includes its code, and must load where heldout is not installed.
        return tuple, ((None, self.original),)


def hide_frame[F: Callable[..., Any]](function: F) -> F:
    """Hide the frame of `function` from `warnings`, `logging` and the recorded call stacks."""
    function.__code__ = function.__code__.replace(co_filename=HIDDEN_FILE)
    return function


@cache
def _compile_trampoline(
    names: tuple[str, ...], positional_only_count: int, positional_count: int, flags: int, free_count: int
) -> CodeType:
    keyword_only = list(names[positional_count:])
    var_keyword = [f"**{keyword_only.pop()}"] if flags & CO_VARKEYWORDS else []
    var_positional = [f"*{keyword_only.pop()}"] if flags & CO_VARARGS else []
    parameters = [
        *names[:positional_only_count],
        *["/"] * bool(positional_only_count),
        *names[positional_only_count:positional_count],
    ]
    parameters += [*(var_positional or ["*"] * bool(keyword_only)), *keyword_only, *var_keyword]
    cells = ", ".join(f"free_{index}_" for index in range(free_count))
    source = _TRAMPOLINE.format(
        free=cells,
        nonlocals=cells and f"nonlocal {cells}",
        parameters=", ".join(parameters),
        placeholder=_PLACEHOLDER,
        args=", ".join([*names[:positional_count], *var_positional]),
        kwargs=", ".join([*(f"{name!r}: {name}" for name in keyword_only), *var_keyword]),
        result="(yield from result_)" if flags & CO_GENERATOR else "result_",
    )
    code = compile(source, HIDDEN_FILE, "exec", dont_inherit=True)
    for _ in ("enclosing", "trampoline"):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code


def _copy_function(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    # Reading `__annotations__` would evaluate deferred annotations.
    annotations = "__annotate__" if function.__annotate__ else "__annotations__"
    for name in (annotations, "__type_params__", "__kwdefaults__", "__qualname__", "__module__", "__doc__"):
        setattr(copy, name, getattr(function, name))
    return copy


class Hooks:
    """A set of hooks that can be removed together."""

    def __init__(self) -> None:
        self._originals: WeakKeyDictionary[FunctionType, FunctionType] = WeakKeyDictionary()

    def can_install(self, function: object) -> bool:
        return (
            type(function) is FunctionType
            and function not in self._originals
            and not function.__code__.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR)
        )

    def install(self, function: FunctionType, enter: EnterCallback) -> None:
        """`enter` may modify the arguments. It returns None if it does not need the result."""
        if not self.can_install(function):
            return
        code, original = function.__code__, _copy_function(function)
        flags = code.co_flags & (CO_VARARGS | CO_VARKEYWORDS | CO_GENERATOR)
        parameter_count = code.co_argcount + code.co_kwonlyargcount + (flags & ~CO_GENERATOR).bit_count()
        template = _compile_trampoline(
            code.co_varnames[:parameter_count],
            code.co_posonlyargcount,
            code.co_argcount,
            flags,
            len(code.co_freevars),
        )
        hook = _Hook(enter, original)
        self._originals[function] = original
        vars(function).setdefault("__wrapped__", original)  # for `inspect.getsource`
        function.__code__ = template.replace(
            co_consts=tuple(
                hook if constant == _PLACEHOLDER else constant for constant in template.co_consts
            ),
            co_name=code.co_name,
            co_qualname=code.co_qualname,
        )

    def remove_all(self) -> None:
        for function, original in list(self._originals.items()):
            function.__code__ = original.__code__
            if vars(function).get("__wrapped__") is original:
                del vars(function)["__wrapped__"]
        self._originals.clear()
