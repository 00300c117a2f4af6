"""Statements."""

import ast
from collections.abc import Callable
from typing import Any

from heldout.static.interpreter import attributes, definitions, exceptions, imports, operators, subscripts
from heldout.static.interpreter.assignment import assign
from heldout.static.interpreter.budgets import prefer_default
from heldout.static.interpreter.constants import raise_if_handled
from heldout.static.interpreter.containers import Content, Dictionary, Sequence
from heldout.static.interpreter.context import Context, SummaryRequest
from heldout.static.interpreter.functions import execute_return
from heldout.static.interpreter.iteration import (
    MAX_PASSES,
    MAX_SPECULATIVE_ITERATIONS,
    Body,
    enter_loop,
    iterate,
    run_loop,
    run_to_fixed_point,
    speculate,
)
from heldout.static.interpreter.mutation import extend_items, replace_items, update_entries
from heldout.static.interpreter.objects import ExceptionValue, Instance
from heldout.static.interpreter.observation import apply_observed_outcome, is_unobserved
from heldout.static.interpreter.paths import Jump, PathEnded
from heldout.static.interpreter.patterns import execute_match
from heldout.static.interpreter.predicates import Predicate, branch, test_expression
from heldout.static.interpreter.syntax import find_assigned_names, iterate_statements
from heldout.static.interpreter.values import NONE, Call, Constant, Value


def _execute_assign(context: Context, node: ast.Assign) -> None:
    value = context.evaluate(node.value)
    for target in node.targets:
        assign(context, target, value)


def _execute_annotated(context: Context, node: ast.AnnAssign) -> None:
    if node.value is not None:
        assign(context, node.target, context.evaluate(node.value))


def _apply_in_place(context: Context, node: ast.AugAssign, previous: Value, operand: Value) -> Value:
    previous, name = previous.resolve(), operators.BINARY_NAMES[type(node.op)]
    if isinstance(previous, Instance) and previous.cls.find(f"__i{name}__"):
        return context.call_method(previous, f"__i{name}__", Call(node, [operand]))
    if isinstance(previous, Instance) and previous.payload and not previous.cls.find(f"__{name}__"):
        result = _apply_in_place(context, node, previous.payload, operand)
        return previous if result is previous.payload else result
    if isinstance(previous, Sequence) and (previous.kind, name) in (("list", "add"), ("set", "or")):
        extend_items(context, previous, iterate(context, operand, node).content, node)
        return previous
    if isinstance(previous, Sequence) and previous.kind in ("list", "set"):
        result = operators.apply_binary(context, node.op, previous, operand, node)
        if not isinstance(result, Sequence):
            return context.domain.on_update(node, previous, result)
        replace_items(context, previous, result.items, result.is_open, result.provenance)
        return previous
    if isinstance(previous, Dictionary) and isinstance(added := operand.resolve(), Dictionary):
        update_entries(context, previous, added.content)
        return previous
    return context.domain.on_update(
        node, previous, operators.apply_binary(context, node.op, previous, operand, node)
    )


def _execute_augmented(context: Context, node: ast.AugAssign) -> None:
    target, distribute = node.target, context.paths.distribute
    if isinstance(target, ast.Name):
        previous = context.evaluate(target)
        assign(
            context,
            target,
            distribute(_apply_in_place, context, node, previous, context.evaluate(node.value)),
        )
        return
    owner = context.evaluate(target.value)
    if isinstance(target, ast.Attribute):
        previous = distribute(
            attributes.get_attribute, context, owner, attributes.get_attribute_name(context, target), target
        )
    else:
        key = context.evaluate(target.slice)
        previous = distribute(subscripts.get_item, context, owner, key, target)
    result = distribute(_apply_in_place, context, node, previous, context.evaluate(node.value))
    result = context.domain.on_assign(target, result) if context.control else result
    if isinstance(target, ast.Attribute):
        distribute(
            attributes.set_attribute,
            context,
            owner,
            attributes.get_attribute_name(context, target),
            result,
            target,
        )
    else:
        distribute(subscripts.set_item, context, owner, key, result, target)


def _execute_delete(context: Context, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            subscripts.delete_item(
                context, context.evaluate(target.value), context.evaluate(target.slice), target
            )
        elif isinstance(target, ast.Attribute):
            name = attributes.get_attribute_name(context, target)
            attributes.delete_attribute(context, context.evaluate(target.value), name)
        # A deleted variable keeps its value: no correct program reads it, and notebook cells run out of order.


def _execute_if(context: Context, node: ast.If) -> None:
    predicate, control = test_expression(context, node.test), context.control
    if predicate.answer is None and predicate.provenance:
        context.control |= context.domain.on_branch(node, predicate.provenance)
    predicate = apply_observed_outcome(context, node.test, predicate)
    if predicate.answer is None:
        predicate = prefer_default(context, node, predicate)
    try:
        branch(context, predicate, lambda: context.execute(node.body), lambda: context.execute(node.orelse))
    finally:
        context.control = control


def _catch_jump(context: Context, kind: str, target: object, body: Callable[[], Value]) -> None:
    def handle(result: Value | Jump) -> Value:
        if isinstance(result, Jump) and not (result.kind == kind and result.target is target):
            raise result
        return NONE

    context.paths.intercept(body, handle)


def _execute_loop(
    context: Context, node: ast.For | ast.AsyncFor | ast.While, run: Callable[[Callable[[], None]], object]
) -> None:
    """`run` is given a function that executes the body once."""
    target = object()

    def run_body() -> Value:
        outer_target, context.loop_target = context.loop_target, target
        try:
            return NONE if is_unobserved(context, node.body) else context.execute(node.body)
        finally:
            context.loop_target = outer_target

    def run_to_end() -> Value:
        run(lambda: _catch_jump(context, "continue", target, run_body))
        return context.execute(node.orelse)

    _catch_jump(context, "break", target, run_to_end)


def _visit_appended_items(
    context: Context, items: Sequence, visited: Value, body: Body, node: ast.AST
) -> None:
    """A loop over a list also visits the items that its body appends."""
    for _ in range(MAX_PASSES):
        current = items.stored
        if not (isinstance(visited, Content) and isinstance(current, Content)) or current.is_open:
            return
        count = len(visited.items)
        if (
            len(current.items) <= count
            or current.items[:count] != visited.items
            or context.remaining_budget <= 0
        ):
            return
        run_loop(context, Sequence(current.items[count:]), body, node)
        visited = current


def _execute_for(context: Context, node: ast.For | ast.AsyncFor) -> None:
    def run(iterable: Value) -> Value:
        iterator = iterable.resolve()
        items = iterate(context, iterator, node.iter)
        # After a `break`, an iterator still holds the items that the loop has not reached.
        pending = (
            list(items.items) if items is not iterator and getattr(iterator, "kind", "") == "iterator" else []
        )

        def run_iterations(run_body: Callable[[], None]) -> None:
            def run_iteration(item: Value) -> None:
                if isinstance(iterator, Sequence) and item in pending:
                    del pending[: pending.index(item) + 1]
                    context.heap.write(iterator, "content", Content(tuple(pending)))
                assign(context, node.target, item)
                run_body()

            initial = items.stored
            run_loop(context, items, run_iteration, node)
            if items is iterator and items.kind == "list" and items.stored is not initial:
                _visit_appended_items(context, items, initial, run_iteration, node)
            if isinstance(iterator, Sequence) and pending:
                context.heap.write(iterator, "content", Content())

        _execute_loop(context, node, run_iterations)
        return NONE

    context.paths.distribute(run, context.evaluate(node.iter))


def _execute_while(context: Context, node: ast.While) -> None:
    def run(run_body: Callable[[], None]) -> None:
        def run_concretely() -> None:
            for _ in range(MAX_SPECULATIVE_ITERATIONS // context.unroll_factor // 4):
                deferred_count = context.paths.create_checkpoint().deferred_count
                answer = test_expression(context, node.test).answer
                if answer is False:
                    return
                if answer is None or context.remaining_budget <= 0:
                    break
                run_body()
                if context.paths.create_checkpoint().deferred_count > deferred_count:
                    break  # an undecided `break`
            raise SummaryRequest

        def run_pass() -> None:
            test_expression(context, node.test)  # for its assignment expressions
            run_body()

        if speculate(context, node, run_concretely):
            return
        deferred_count = context.paths.create_checkpoint().deferred_count
        event_count = len(context.paths.events)
        with enter_loop(context):
            run_to_fixed_point(context, run_pass, node)
            if _may_exit_before_end(node) and len(context.paths.events) > event_count:
                run_pass()  # its exit follows an iteration that ran to the end
            predicate = test_expression(context, node.test)
            context.domain.on_loop_exit(predicate.provenance)
        if (
            isinstance(node.test, ast.Constant)
            and context.paths.create_checkpoint().deferred_count > deferred_count
        ):
            raise PathEnded  # only its jumps leave `while True`

    def run_if_entered(run_body: Callable[[], None]) -> None:
        def enter() -> Value:
            run(run_body)
            return NONE

        if predicate := _test_invariant(context, node):
            branch(context, predicate, enter, lambda: NONE)
        else:
            run(run_body)

    _execute_loop(context, node, run_if_entered)


def _may_exit_before_end(node: ast.While) -> bool:
    """Whether only a `break` ends the loop, and none is in its last statement."""
    last = node.body[-1]
    has_final_exit = any(
        isinstance(part, (ast.Break, ast.Return)) for part in (last, *iterate_statements(last))
    )
    return isinstance(node.test, ast.Constant) and not has_final_exit


def _test_invariant(context: Context, node: ast.While) -> Predicate | None:
    """Return the undecided test of a loop that has a `break` and assigns none of the tested variables."""
    names = {part.id for part in ast.walk(node.test) if isinstance(part, ast.Name)}
    if not names.isdisjoint(find_assigned_names(node)) or not any(
        isinstance(statement, ast.Break) for statement in iterate_statements(node)
    ):
        return None
    checkpoint = context.paths.create_checkpoint()
    predicate = test_expression(context, node.test)
    context.paths.restore(checkpoint)
    return predicate if predicate.answer is None and not predicate.provenance else None


def _execute_break(context: Context, node: ast.Break) -> None:
    context.domain.on_loop_exit(context.control)
    if context.loop_target:
        raise Jump("break", context.loop_target, NONE)


def _execute_continue(context: Context, node: ast.Continue) -> None:
    if context.loop_target:
        raise Jump("continue", context.loop_target, NONE)


def _execute_assert(context: Context, node: ast.Assert) -> None:
    """A failed assertion is not assumed to end the path, since that is more likely an imprecision."""
    predicate = test_expression(context, node.test)
    context.domain.on_assert(predicate.provenance)

    def fail_assertion() -> Value:
        raise_if_handled(context, "AssertionError")
        return NONE

    # A handler that catches assertions specifically makes their failure an intended branch.
    if predicate.answer is False or any(
        catches(ExceptionValue("AssertionError")) and not catches(ExceptionValue("Exception"))
        for catches in context.handlers
    ):
        branch(context, predicate, lambda: NONE, fail_assertion)


def _declare_outer(context: Context, node: ast.Global | ast.Nonlocal) -> None:
    scope = context.scope
    for name in node.names:
        is_nonlocal = isinstance(node, ast.Nonlocal)
        enclosing = scope.parent.find_defining_scope(name) if scope.parent and is_nonlocal else None
        if is_nonlocal and enclosing in (None, scope.module.scope):
            enclosing = scope.parent  # it has not assigned the variable yet
        scope.outer_names[name] = enclosing or scope.module.scope


HANDLERS: dict[type, Callable[[Context, Any], object]] = {
    ast.Expr: lambda context, node: context.evaluate(node.value),
    ast.Assign: _execute_assign,
    ast.AnnAssign: _execute_annotated,
    ast.AugAssign: _execute_augmented,
    ast.Delete: _execute_delete,
    ast.If: _execute_if,
    ast.Match: execute_match,
    ast.With: exceptions.execute_with,
    ast.AsyncWith: exceptions.execute_with,
    ast.Try: exceptions.execute_try,
    ast.TryStar: exceptions.execute_try,
    ast.Return: execute_return,
    ast.Break: _execute_break,
    ast.Continue: _execute_continue,
    ast.Raise: exceptions.execute_raise,
    ast.Assert: _execute_assert,
    ast.Global: _declare_outer,
    ast.Nonlocal: _declare_outer,
    ast.For: _execute_for,
    ast.AsyncFor: _execute_for,
    ast.While: _execute_while,
    ast.Import: imports.execute_import,
    ast.ImportFrom: imports.execute_import_from,
    ast.FunctionDef: definitions.define_function,
    ast.AsyncFunctionDef: definitions.define_function,
    ast.ClassDef: definitions.define_class,
    ast.Pass: lambda context, node: None,
    ast.TypeAlias: lambda context, node: context.bind(node.name.id, Constant(node.name.id)),
}
