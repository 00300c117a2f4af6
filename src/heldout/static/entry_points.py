"""Each function that the top level does not reach is a program of its own, with unknown arguments."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from heldout.static.domain.context import DomainContext
from heldout.static.domain.scores import Score
from heldout.static.interpreter.functions import call_function
from heldout.static.interpreter.objects import Class, Function, Instance, MethodWrapper
from heldout.static.interpreter.paths import PathEnded
from heldout.static.interpreter.syntax import iterate_statements
from heldout.static.interpreter.values import NONE, UNKNOWN_KEYWORDS, Call, Value, create_unknown_string
from heldout.static.models import tuning
from heldout.static.models.workflows import registry as workflows
from heldout.static.stdlib.command_line import LAUNCHER_ATTRIBUTE

ENTRY_POINT_BUDGET = 3000  # statements, after which the calls of one entry point are skipped
HALVING_INTERVAL = 1500  # statements of entry points that track no score, for each halving of that budget
_TRAINING_CALLS = (re.compile(r"\.(?:fit\w*|backward)\("), re.compile(r"(?:score|predict|eval|valid)\w*\("))

type Selection = Callable[[Function], bool]
type EntryPoint = tuple[Function, list[object]]  # with the events that it recorded


def run_unreached(context: DomainContext, selection: Selection, start: int = 0) -> Iterator[EntryPoint]:
    """Analyse the uncalled functions that `selection` accepts, among the definitions from index `start` on."""
    interpreter = context.interpreter

    def is_pending(function: Function) -> bool:
        if function.node in interpreter.called_nodes:
            return False
        if selection(function):
            return True
        interpreter.executed.update(iterate_statements(function.node))
        return False

    definitions = interpreter.definitions[start:]
    del interpreter.definitions[start:]
    functions = [definition for definition in definitions if isinstance(definition, Function)]
    classes = [definition for definition in definitions if isinstance(definition, Class)]
    inherited = {
        cls: [
            method for method in _list_inherited_training(cls) if method.node not in interpreter.called_nodes
        ]
        for cls in classes
    }
    # Callers tend to come after what they call, and a function that is seen through its caller needs no guess.
    for function in sorted(
        functions, key=lambda function: (bool(function.node.args.args), -function.node.lineno)
    ):
        if is_pending(function):
            yield from _run_isolated(context, selection, function, partial(_call_function, context, function))
    for cls in reversed(classes):
        # Public methods go first, since they tend to call the others.
        for method in sorted(
            cls.methods, key=lambda method: (method.name.startswith("_"), -method.node.lineno)
        ):
            if is_pending(method):
                yield from _run_isolated(
                    context, selection, method, partial(_call_method, context, cls, method)
                )
        for method in inherited[cls]:
            yield from _run_isolated(context, selection, method, partial(_call_method, context, cls, method))


def run_console_script(context: DomainContext) -> None:
    """An installed command calls its function after the top level, so that is part of each configuration."""
    interpreter, paths = context.interpreter, context.interpreter.paths
    names = (
        interpreter.invocation.list_script_functions()
        if interpreter.definitions and not interpreter.observed
        else []
    )
    function = next((one for one in interpreter.definitions if one.name in names), None)
    # `called_nodes` includes the calls under earlier configurations.
    if not isinstance(function, Function) or (function.node, False) in interpreter.call_costs:
        return
    checkpoint, called_nodes = paths.create_checkpoint(), interpreter.called_nodes.copy()
    executed, exhausted_at = interpreter.executed.copy(), interpreter.exhausted_at
    interpreter.reserved_budget = max(interpreter.remaining_budget - ENTRY_POINT_BUDGET, 0)
    with suppress(PathEnded):
        paths.intercept(partial(paths.distribute, _call_function, context, function), lambda result: NONE)
    paths.condition, interpreter.reserved_budget = checkpoint.condition, 0
    if interpreter.exhausted_at != exhausted_at:  # it remains an entry point
        paths.restore(checkpoint)
        interpreter.called_nodes &= called_nodes
        interpreter.executed &= executed
        interpreter.exhausted_at = exhausted_at
        interpreter.invocation.decisive_options.clear()


def _list_inherited_training(cls: Class) -> list[Function]:
    """Return the methods of base classes that fit and score what only a subclass supplies."""
    inherited = (method for base in cls.mro[1:] for method in base.methods if cls.find(method.name) is method)
    return [
        method
        for method in inherited
        if (source := method.scope.module.source)
        and all(pattern.search(source.segment(method.node)) for pattern in _TRAINING_CALLS)
    ]


def _is_tracked(score: Score) -> bool:
    return bool(score.fit and not (score.fit.features.gap or score.evaluation.features.gap))


def _run_isolated(
    context: DomainContext, selection: Selection, function: Function, run: Callable[[], Value]
) -> Iterator[EntryPoint]:
    """Nothing says in which order entry points run, so each starts from the state that the top level left."""
    interpreter, paths = context.interpreter, context.interpreter.paths
    checkpoint, definition_count = paths.create_checkpoint(), len(interpreter.definitions)
    outer_exhausted_at, statement_count = interpreter.exhausted_at, interpreter.statement_count
    budget = ENTRY_POINT_BUDGET >> min(context.unscored_statement_count // HALVING_INTERVAL, 4)
    interpreter.reserved_budget = max(interpreter.remaining_budget - budget, 0)
    try:
        paths.intercept(lambda: paths.distribute(run), lambda result: NONE)
    except PathEnded:
        paths.condition = checkpoint.condition
    interpreter.called_nodes.add(function.node)
    events = paths.events[checkpoint.event_count :]
    del paths.events[checkpoint.event_count :]
    # A file of tests that each set up a whole application would exhaust the budget once for each test.
    if any(type(event) is Score and _is_tracked(event) for event in events):
        context.unscored_statement_count = 0
    else:
        context.unscored_statement_count += interpreter.statement_count - statement_count
    yield function, events
    yield from run_unreached(context, selection, definition_count)
    paths.restore(checkpoint)
    interpreter.exhausted_at = outer_exhausted_at


def _create_call(function: Function) -> Call:
    node = function.node
    return Call(
        ast.Name(
            function.name,
            lineno=node.lineno,
            col_offset=node.col_offset,
            end_lineno=node.lineno,
            end_col_offset=node.col_offset,
        ),
        [],
    )


def _call_function(context: DomainContext, function: Function) -> Value:
    call = _create_call(function)
    if launcher := function.slots.get(LAUNCHER_ATTRIBUTE):
        return context.interpreter.call(launcher, call)
    if [parameter.arg for parameter in function.node.args.args][:1] == ["trial"]:
        tuning.minimize(context, call, function)  # Optuna's form of an objective
        return NONE
    result = call_function(context.interpreter, function, call, is_entry_point=True)
    workflows.on_entry_point_return(context, result, call)
    return result


def _call_method(context: DomainContext, cls: Class, method: Function) -> Value:
    interpreter, call, member = context.interpreter, _create_call(method), cls.slots.get(method.name)
    if isinstance(member, MethodWrapper):
        call.args = [cls] * member.binds_class
    elif method.name in ("__new__", "__init_subclass__", "__class_getitem__"):
        call.args = [cls]
    elif method.name == "__init__" or cls.members:
        call.args = [Instance(cls)]
    else:
        call.args = [interpreter.call(cls, Call(call.node, [], {UNKNOWN_KEYWORDS: create_unknown_string()}))]
    return call_function(interpreter, method, call, is_entry_point=True)


def is_test_file(path: Path) -> bool:
    return "tests" in path.parts[-4:] or path.stem.startswith("test_") or path.stem.endswith("_test")


def is_unit_test(function: Function) -> bool:
    path = function.scope.module.path
    asserts = any(isinstance(statement, ast.Assert) for statement in iterate_statements(function.node))
    is_in_test_directory = not {"tests", "testing"}.isdisjoint(path.parts[-2:])
    return (function.name.startswith("test_") and (asserts or is_test_file(path))) or (
        asserts and is_in_test_directory
    )
