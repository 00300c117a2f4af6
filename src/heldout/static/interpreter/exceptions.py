"""`isinstance`, `raise`, `try` and `with`."""

import ast
import builtins
import collections.abc
import numbers
from collections.abc import Callable
from pathlib import PurePath
from types import FunctionType

from heldout.conditions import PathCondition
from heldout.gaps import GapReason
from heldout.static.interpreter.assignment import assign
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.heap import Record, read_clock
from heldout.static.interpreter.objects import (
    Class,
    ContextManager,
    EnumMember,
    ExceptionValue,
    Function,
    Instance,
)
from heldout.static.interpreter.paths import Branch, Jump, OptionValue, PathEnded
from heldout.static.interpreter.predicates import test_value
from heldout.static.interpreter.syntax import returns_value
from heldout.static.interpreter.values import NONE, Call, Constant, External, PartialString, Term, Value

_SEQUENCE_TYPES: dict[str, type] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "range": range,
    "iterator": type(iter(())),
}


def find_builtin_class(name: str) -> type | None:
    module, _, short_name = name.rpartition(".")
    if module in ("pathlib", "os") and "Path" in short_name:
        return PurePath
    owner = {"": builtins, "collections.abc": collections.abc, "typing": collections.abc, "numbers": numbers}
    found = getattr(owner.get(module), short_name, None) if module in owner else None
    return found if isinstance(found, type) else None


def get_builtin_type(value: Value) -> type | None:
    if isinstance(value, Constant):
        return None if isinstance(value, OptionValue) and value.value is None else type(value.value)
    if isinstance(value, Sequence):
        return _SEQUENCE_TYPES[value.kind]
    if isinstance(value, ExceptionValue):
        return find_builtin_class(value.class_name)
    if isinstance(value, Dictionary):
        return dict
    return FunctionType if isinstance(value, Function) else None


def is_subclass(cls: Value, parent: Value) -> bool | None:
    if isinstance(parent, Sequence):
        answers = {is_subclass(cls, item.resolve()) for item in parent.items}
        return True if True in answers else None if None in answers else False
    if isinstance(cls, Class) and isinstance(parent, Class):
        return parent in cls.mro
    if isinstance(cls, Class) and isinstance(parent, External):
        answers = {is_subclass(base, parent) for base in cls.external_bases}
        if True in answers or parent.name == "object":
            return True
        is_protocol = parent.name.startswith(("collections.", "typing."))
        return None if None in answers or cls.has_unknown_base or is_protocol else False
    if isinstance(cls, External) and isinstance(parent, External):
        real, real_parent = find_builtin_class(cls.name), find_builtin_class(parent.name)
        if real and real_parent:
            return issubclass(real, real_parent)
        return True if cls.short_name == parent.short_name else None
    return False if isinstance(cls, External) and isinstance(parent, Class) else None


def is_instance(context: Context, value: Value, cls: Value) -> bool | None:
    if isinstance(cls, Sequence):
        answers = {is_instance(context, value, item.resolve()) for item in cls.items}
        return True if True in answers else None if None in answers or cls.is_open else False
    if isinstance(value, (Instance, EnumMember)):
        return is_subclass(value.cls, cls)
    real = get_builtin_type(value)
    if isinstance(cls, Class):
        return False if real or isinstance(value, (PartialString, ExceptionValue, Class)) else None
    if not isinstance(cls, External):
        return value.value is None if isinstance(cls, Constant) and isinstance(value, Constant) else None
    if real_parent := find_builtin_class(cls.name):
        if real or isinstance(value, Class):
            return issubclass(real or type, real_parent)
    elif real and not isinstance(value, ExceptionValue):
        return None if isinstance(value, Dictionary) or cls.name.startswith(("typing.", "types.")) else False
    if isinstance(value, ExceptionValue):
        return is_subclass(External(value.class_name), cls)
    return context.domain.is_instance(value, cls)


def execute_raise(context: Context, node: ast.Raise) -> None:
    exception = context.evaluate(node.exc).resolve() if node.exc else context.current_exception
    if isinstance(exception, Class):
        exception = context.call(exception, Call(node, []))
    elif isinstance(exception, External):
        exception = ExceptionValue(exception.name)
    exception = exception or context.create_unknown(GapReason.UNKNOWN_VALUE, node)
    if node.cause and isinstance(exception, ExceptionValue):
        exception.cause = context.evaluate(node.cause)
    is_caught = any(catches(exception) for catches in context.handlers)
    if is_caught and context.control and context.loops and context.current_exception is None:
        context.domain.on_loop_exit(context.control)
    # An exception that ends every run is a failed notebook cell or an imprecision, so the analysis continues.
    if context.paths.is_forked or is_caught:
        context.raise_exception(exception)


def _resume(result: Value | Jump) -> Value:
    if isinstance(result, Jump):
        raise result
    return result


def run_with_handler(
    context: Context,
    body: Callable[[], Value],
    catches: Callable[[Value], bool],
    handle: Callable[[Value | Jump], Value],
) -> Value:
    def run() -> Value:
        handlers, context.handlers = context.handlers, (*context.handlers, catches)
        try:
            return body()
        finally:
            context.handlers = handlers

    return context.paths.intercept(run, handle)


def execute_try(context: Context, node: ast.Try | ast.TryStar) -> None:
    def finalize(result: Value | Jump) -> Value:
        # The block runs once for each exit of the body, which is exponential in nested statements.
        if context.remaining_budget > 0 or not isinstance(result, Jump):
            context.execute(node.finalbody)
        return _resume(result)

    if node.finalbody:
        context.paths.intercept(lambda: _execute_handled(context, node), finalize)
    else:
        _execute_handled(context, node)


def _execute_handled(context: Context, node: ast.Try | ast.TryStar) -> Value:
    if not node.handlers:
        return context.execute(node.body)
    paths, may_fail = context.paths, False
    classes = [
        context.evaluate(handler.type).resolve() if handler.type else None for handler in node.handlers
    ]

    def find_handler(exception: Value) -> ast.ExceptHandler | None:
        if isinstance(node, ast.TryStar) and getattr(exception, "class_name", "").endswith("Group"):
            return node.handlers[0]
        matches = (cls is None or is_instance(context, exception, cls) is not False for cls in classes)
        return next((handler for handler, match in zip(node.handlers, matches, strict=True) if match), None)

    def run_handler(handler: ast.ExceptHandler, exception: Value) -> Value:
        if handler.name:
            context.bind(handler.name, exception)
        outer_exception, context.current_exception = context.current_exception, exception
        try:
            return context.execute(handler.body)
        finally:
            context.current_exception = outer_exception

    def handle(result: Value | Jump) -> Value:
        if not isinstance(result, Jump):
            completions.append(result)
            return context.execute(node.orelse)
        if result.kind == "raise" and (handler := find_handler(result.value)):
            return run_handler(handler, result.value)
        raise result

    def execute_protected() -> Value:
        nonlocal may_fail
        operation_count = context.external_operation_count
        try:
            return context.execute(node.body)
        finally:
            may_fail = context.external_operation_count > operation_count

    def run_body() -> Value:
        return run_with_handler(context, execute_protected, lambda error: bool(find_handler(error)), handle)

    def run_after_failure(handler: ast.ExceptHandler) -> Callable[[], Value]:
        """A library call may raise before the body has had any effect."""

        def run() -> Value:
            if not may_fail:
                raise PathEnded
            log_index = len(context.heap.log)
            run_handler(handler, context.create_unknown(GapReason.UNKNOWN_VALUE, handler))
            written = {slot for slot in context.heap.collect_writes(log_index) if slot[0].created_at < start}
            # A handler that only logs the failure describes no run whose results are used.
            if completions and written <= {(context.scope, handler.name)}:
                raise PathEnded
            return NONE

        return run

    completions: list[Value] = []
    start, variable = read_clock(), Term("exception", ())
    branches: list[Branch] = [(PathCondition({variable: None}), run_body)]
    branches += [
        (PathCondition({variable: handler}), run_after_failure(handler)) for handler in node.handlers
    ]
    result = paths.fork(branches)
    paths.condition -= PathCondition({variable: None})
    return result


class _PendingJump(Value):
    def __init__(self, jump: Jump) -> None:
        self.jump = jump


def _run_managed(context: Context, manager: ContextManager, run_body: Callable[[Value], None]) -> None:
    """A `return`, `break` or `continue` in the body takes effect after the manager has finished."""
    state = Record()
    state.slots["jump"], state.created_at = NONE, read_clock()

    def postpone(result: Value | Jump) -> Value:
        if not isinstance(result, Jump) or result.kind == "raise":
            return _resume(result)
        context.heap.write(state, "jump", _PendingJump(result))
        return NONE

    def run_intercepted(value: Value) -> None:
        def run() -> Value:
            run_body(value)
            return NONE

        context.paths.intercept(run, postpone)

    def finish() -> Value:
        pending = state.slots["jump"].resolve()
        return _resume(pending.jump if isinstance(pending, _PendingJump) else NONE)

    manager.run(run_intercepted)
    context.paths.distribute(finish)


def execute_with(context: Context, node: ast.With | ast.AsyncWith, index: int = 0) -> Value:
    if index == len(node.items):
        start = read_clock()
        try:
            return context.execute(node.body)
        finally:
            context.domain.on_with(node, start, read_clock())
    item, scope, frames, loop_target = (
        node.items[index],
        context.scope,
        list(context.frames),
        context.loop_target,
    )
    manager = context.evaluate(item.context_expr).resolve()

    def run_body(value: Value) -> None:
        # A generator-based manager runs the body from inside its own frame.
        saved = context.scope, context.frames, context.loop_target
        context.scope, context.frames, context.loop_target = scope, frames, loop_target
        try:
            if item.optional_vars:
                assign(context, item.optional_vars, value)
            execute_with(context, node, index + 1)
        finally:
            context.scope, context.frames, context.loop_target = saved

    prefix = "a" if isinstance(node, ast.AsyncWith) else ""
    if isinstance(manager, ContextManager):
        _run_managed(context, manager, run_body)
    elif isinstance(manager, Instance) and manager.cls.find(f"__{prefix}enter__"):
        entered = context.call_method(manager, f"__{prefix}enter__", Call(node, []))

        def leave(result: Value | Jump) -> Value:
            error = result.value if isinstance(result, Jump) and result.kind == "raise" else None
            cls = (
                error.cls
                if isinstance(error, Instance)
                else External(getattr(error, "class_name", "Exception"))
            )
            arguments: list[Value] = [cls, error, NONE] if error else [NONE] * 3
            answer = context.call_method(manager, f"__{prefix}exit__", Call(node, arguments))
            return NONE if error and test_value(context, answer, node).answer else _resume(result)

        def run() -> Value:
            run_body(entered)
            return NONE

        may_suppress = returns_value(getattr(manager.cls.find(f"__{prefix}exit__"), "node", node))
        run_with_handler(context, run, lambda error: may_suppress, leave)
    else:
        run_body(manager)
    return NONE
