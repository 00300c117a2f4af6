"""Calls of the program's own functions."""

import ast
from collections.abc import Callable

from heldout.gaps import GapReason
from heldout.static.interpreter import budgets
from heldout.static.interpreter.containers import Sequence, create_dictionary
from heldout.static.interpreter.context import Context, Frame
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.mutation import append_item
from heldout.static.interpreter.objects import Function, Scope
from heldout.static.interpreter.paths import Jump
from heldout.static.interpreter.provenance import GapMark
from heldout.static.interpreter.syntax import is_coroutine, is_generator
from heldout.static.interpreter.values import NONE, UNKNOWN_KEYWORDS, Call, Constant, Symbol, Value


class Coroutine(Sequence):
    """A generator that reads the value of a `yield`."""

    def __init__(self, function: Function, call: Call) -> None:
        super().__init__(kind="iterator")
        self.function, self.call = function, call
        self.sent = Sequence()  # one value for each `next` or `send` so far


def call_function(
    context: Context,
    function: Function,
    call: Call,
    *,
    is_entry_point: bool = False,
    on_yield: Callable[[Value], object] | None = None,
) -> Value:
    """Analyse one call. A generator runs to its end at once, unless `on_yield` receives what it yields."""
    node, paths = function.node, context.paths
    context.recorded_callers[node].add(call.node)
    cost = budgets.get_cost(context, function)
    if reason := budgets.find_reason_to_skip(context, function, call, cost):
        gap = context.create_gap(reason, call.node, function.name)
        return context.domain.skip_call(gap, call)
    context.called_nodes.add(node)
    budgets.limit_cases(context)
    frame = Frame(context, function, call, budgets.get_branch_depth(context))
    if function.owner and call.args and function.name == "__init__":
        context.constructions.setdefault(call.args[0], frame)
    scope = _bind_parameters(
        context, function, call, is_entry_point or (function.is_wrapped and not call.values)
    )
    generated = None
    if on_yield:
        frame.on_yield = on_yield
    elif is_generator(node):
        generated = output = Coroutine(function, call) if is_coroutine(node) else Sequence(kind="iterator")

        def collect(item: Value) -> None:
            paths.distribute(append_item, context, output, item, call.node)

        frame.on_yield = collect

    def run() -> Value:
        saved = context.scope, context.loop_target, context.statement
        context.scope, context.loop_target = scope, None
        context.frames.append(frame)
        try:
            if not isinstance(node, ast.Lambda):
                return context.execute(node.body)
            frame.return_node = node.body
            context.remaining_budget -= 1
            return context.evaluate(node.body)
        finally:
            context.frames.pop().span.append(read_clock())
            context.scope, context.loop_target, context.statement = saved
            scope.is_unreachable = not scope.is_captured

    def finish(result: Value | Jump) -> Value:
        if not isinstance(result, Jump):
            return result
        if result.target is not frame:
            raise result
        return result.value

    branch_count, event_count = paths.branch_count, len(paths.events)
    try:
        result = paths.intercept(run, finish)
    finally:
        cost.call_count += 1
        cost.branch_count += paths.branch_count - branch_count
        if not cost.has_events and (events := paths.events[event_count:]):
            cost.has_file_events = True
            cost.has_events = not all(map(context.domain.is_file_event, events))
    if cost.branch_count > budgets.MAX_EVENTLESS_BRANCHES and not cost.has_events:
        cost.returns_rows |= context.domain.holds_rows(result)
    if frame.return_node and function.scope.module.source:
        context.last_return = function.scope.module.source, frame.return_node
    if generated:
        generated.return_value = result
    return generated or result


def _bind_parameters(context: Context, function: Function, call: Call, is_caller_unknown: bool) -> Scope:
    """If `is_caller_unknown`, constant defaults are options: the caller may pass other values."""
    signature, scope = function.node.args, Scope(function.scope.module, function.scope)
    if function.owner:
        scope.private_prefix = "_" + function.owner.name.lstrip("_")
    names, keywords = scope.slots, dict(call.kwargs)
    positional = [*signature.posonlyargs, *signature.args]
    for parameter, value in zip(positional, call.args, strict=False):
        names[parameter.arg] = value
    spread = keywords.get(UNKNOWN_KEYWORDS)
    for parameter in (*positional[len(call.args) :], *signature.kwonlyargs):
        name = parameter.arg
        given, default = keywords.pop(name, None), function.defaults.get(name)
        if given is None and default is not None and not (spread and spread.provenance):
            given = default
            if type(default) is Constant and (is_caller_unknown or spread):
                given = _create_option(context, function, parameter, default)
        if given is None and isinstance(spread, Symbol):
            given = context.domain.spread_keywords(spread)
        if given is None:
            source = function.scope.module.source or context.source
            gap = GapMark(GapReason.UNKNOWN_ARGUMENT, source, parameter, name)
            given = context.domain.create_unknown(gap, *([spread.provenance] if spread else []))
            given.name = name
        names[name] = given
    if signature.vararg:
        is_open = is_caller_unknown and len(call.args) <= len(positional)
        names[signature.vararg.arg] = Sequence(call.args[len(positional) :], "tuple", is_open)
    if signature.kwarg:
        names[signature.kwarg.arg] = remaining = create_dictionary(keywords)
        remaining.content.is_open = is_caller_unknown or spread is not None
    return scope


def _create_option(context: Context, function: Function, parameter: ast.arg, default: Constant) -> Value:
    outer_scope, context.scope = context.scope, function.scope
    try:
        return context.create_option(f"{function.name}({parameter.arg}=...)", default.value, parameter)
    finally:
        context.scope = outer_scope


def execute_return(context: Context, node: ast.Return) -> None:
    value = context.evaluate(node.value) if node.value else NONE
    if not context.frames:
        return
    frame = context.frames[-1]
    frame.return_node = node
    if context.control:
        if len(context.loops) > frame.loop_depth:
            context.domain.on_loop_exit(context.control)
        value = context.domain.add_provenance(value, context.control)
    raise Jump("return", frame, value)
