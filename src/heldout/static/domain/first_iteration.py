"""Calls that only the first iteration of a loop makes. A summarised loop does not tell it from the others."""

import ast

from heldout.static.domain.context import DomainContext
from heldout.static.domain.marks import TrainingLoop
from heldout.static.interpreter.syntax import cache_on_node


def _list_assignments(nodes: list[ast.AST], target: ast.expr) -> list[ast.Assign]:
    text = ast.unparse(target)
    return [one for one in nodes if isinstance(one, ast.Assign) and ast.unparse(one.targets[0]) == text]


def _is_filled(name: str, nodes: list[ast.AST]) -> bool:
    """Whether `nodes` append to the list `name`, and never replace it."""
    appends = (node for node in nodes if isinstance(node, ast.Attribute) and node.attr == "append")
    return not _is_assigned(name, nodes) and any(getattr(node.value, "id", None) == name for node in appends)


def _is_assigned(name: str, nodes: list[ast.AST]) -> bool:
    return any(
        isinstance(node, ast.Name) and node.id == name and type(node.ctx) is ast.Store for node in nodes
    )


def _find_first_outcome(test: ast.expr, nodes: list[ast.AST]) -> bool | None:
    """Return the outcome of `test` that only the first iteration has, in the loop `nodes[0]`."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            outcome = _find_first_outcome(operand, nodes)
            return None if outcome is None else not outcome
        case ast.Compare(subject, [ast.Is() | ast.IsNot() as operator], [ast.Constant(None)]):
            values = [one.value for one in _list_assignments(nodes, subject)]
            is_set_once = values and not any(isinstance(value, ast.Constant) for value in values)
            return isinstance(operator, ast.Is) if is_set_once else None
        case ast.Name(name) if _is_filled(name, nodes):
            return False
        case ast.Compare(ast.Call(ast.Name("len"), [ast.Name(name)]), [ast.Eq()], [ast.Constant(0)]):
            return _is_filled(name, nodes) or None
        case ast.Compare(ast.Name(name), [ast.Eq()]) if isinstance(loop := nodes[0], ast.For):
            return _is_assigned(name, list(ast.walk(loop.target))) or None
    return None


def _list_kept_nodes(node: ast.If | ast.IfExp, outcome: bool, nodes: list[ast.AST]) -> list[ast.AST]:
    """Return the branch for `outcome`, if the rest of `nodes` reads and never replaces something that it assigns."""
    if isinstance(node, ast.IfExp):
        first, later = (node.body, node.orelse) if outcome else (node.orelse, node.body)
        return list(ast.walk(first)) if isinstance(later, (ast.Name, ast.Attribute)) else []
    taken = [inner for statement in (node.body if outcome else node.orelse) for inner in ast.walk(statement)]
    rest = list(set(nodes).difference(taken))
    read = {ast.unparse(one) for one in rest if isinstance(one, (ast.Name, ast.Attribute))}
    assignments = (
        one for one in taken if isinstance(one, ast.Assign) and ast.unparse(one.targets[0]) in read
    )
    return taken if any(not _list_assignments(rest, one.targets[0]) for one in assignments) else []


@cache_on_node
def _find_first_iteration_calls(loop: ast.AST) -> frozenset[ast.AST]:
    nodes = list(ast.walk(loop))
    return frozenset(
        call
        for node in nodes
        if isinstance(node, (ast.If, ast.IfExp))
        and (outcome := _find_first_outcome(node.test, nodes)) is not None
        for call in _list_kept_nodes(node, outcome, nodes)
    )


def is_first_iteration_call(context: DomainContext, loop: TrainingLoop, call: ast.AST) -> bool:
    """Whether only the first iteration of `loop` makes `call`, and the later ones keep its result."""
    guarded = _find_first_iteration_calls(loop.statement) if loop.statement else frozenset()
    return call in guarded or any(frame.call.node in guarded for frame in context.interpreter.frames)
