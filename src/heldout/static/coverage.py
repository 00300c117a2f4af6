"""The evaluations that no analysed path reached. They are found by syntax, so that none is silently missing."""

import ast
import builtins
from collections.abc import Container, Iterator

from heldout.gaps import Gap, GapReason
from heldout.libraries import Libraries
from heldout.sources import Source
from heldout.static.domain.scoring import is_metric_name
from heldout.static.interpreter.syntax import BLOCK_FIELDS, cache_on_node
from heldout.static.models.estimators import FITTING, SCORING
from heldout.trace import Trace


def _iterate_unexecuted(parent: ast.AST, executed: Container[ast.AST]) -> Iterator[ast.stmt]:
    for field in BLOCK_FIELDS:
        children = getattr(parent, field, None)
        for child in children if isinstance(children, list) else ():
            if isinstance(child, ast.stmt) and child not in executed:
                yield child
            elif hasattr(child, "body") or hasattr(child, "cases"):
                yield from _iterate_unexecuted(child, executed)


def _get_evaluation_name(node: ast.Call, libraries: Libraries) -> str | None:
    if not (node.args or node.keywords):
        return None
    name: str = getattr(node.func, "attr", getattr(node.func, "id", ""))
    callee = libraries.guess(name)
    is_metric = (
        callee is not None and callee.effect in ("metric", "cross_validate") and "loss" not in callee.traits
    )
    return name if is_metric or (name in SCORING and isinstance(node.func, ast.Attribute)) else None


def list_covered_lines(
    source: Source, called: Container[ast.AST], executed: Container[ast.AST], libraries: Libraries
) -> tuple[int, ...]:
    """Return the lines of the `called` functions and methods whose unexecuted code leads to no evaluation."""
    definitions = (
        inner
        for node in source.tree.body
        for inner in (node.body if isinstance(node, ast.ClassDef) else (node,))
    )
    return tuple(
        node.lineno
        for node in definitions
        if node in called
        and not any(
            _may_evaluate(call, libraries)
            for statement in _iterate_unexecuted(node, executed)
            if not isinstance(statement, ast.Raise)
            for call in _list_calls(statement)
        )
    )


def _may_evaluate(call: ast.Call, libraries: Libraries) -> bool:
    """Any function of the project may, and so may a method of the same object."""
    match call.func:
        case ast.Name(name):
            is_empty_library_call = not (call.args or call.keywords) and libraries.guess(name) is not None
            return not (is_empty_library_call or hasattr(builtins, name))
        case ast.Attribute(ast.Name("self")):
            return True
        case ast.Attribute(attr=name) if name in FITTING or is_metric_name(name):
            return True
    return _get_evaluation_name(call, libraries) is not None


@cache_on_node
def _list_calls(statement: ast.AST) -> list[ast.Call]:
    return [node for node in ast.walk(statement) if isinstance(node, ast.Call)]


def find_unreached(
    source: Source, executed: Container[ast.AST], libraries: Libraries, reason: GapReason
) -> Trace:
    trace = Trace("static", whole_program=False)
    for statement in _iterate_unexecuted(source.tree, executed):
        for call in _list_calls(statement):
            if name := _get_evaluation_name(call, libraries):
                trace.untraced.append(at := source.location(call))
                trace.gaps[at] = Gap(reason, source.location(statement), name)
    return trace
