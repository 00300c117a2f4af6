"""A fix changes values, so an assertion about them may fail afterwards."""

import ast

from heldout.fixes.edits import require
from heldout.fixes.effects import compute_effects, get_callee_name, list_following_statements
from heldout.fixes.program import Program, memoize

# `shapes` checks the sizes. No fix changes the rest.
_STRUCTURAL_ATTRIBUTES = frozenset({"shape", "ndim", "columns", "dtype", "dtypes", "isna", "isnull", "notna"})


def require_no_value_assertions(program: Program, statement: ast.stmt) -> None:
    if not (assertions := _find_value_assertions(program, None)):
        return
    changed = compute_effects(program, [statement]).writes
    for following in list_following_statements(program, statement):
        accesses = compute_effects(program, [following])
        if changed.isdisjoint(accesses.reads):
            continue
        changed |= accesses.writes
        callees = [one for name in accesses.reads for one in program.definitions.get(name, ())]
        require(assertions.isdisjoint([following, *callees]), "an assertion depends on the changed values")


@memoize
def _find_value_assertions(program: Program, _: None) -> set[ast.AST]:
    """The assertions and the statements that contain them."""
    found: set[ast.AST] = set()
    for node in program.parents if any(word in program.text for word in ("assert", "raise", "exit")) else ():
        condition = _get_condition(node)
        if condition and not _is_structural(condition):
            found.update((node, *program.ancestors(node)))
    return found


def _get_condition(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Assert(condition) | ast.If(condition, [*_, ast.Raise()]):
            return condition
        case ast.If(condition, [*_, ast.Expr(ast.Call() as call)]) if get_callee_name(call) == "exit":
            return condition
        case ast.Call() if get_callee_name(node).startswith("assert"):
            return node
    return None


def _is_structural(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(_, name) if name in _STRUCTURAL_ATTRIBUTES:
            return True
        case ast.Call(ast.Name("len" | "isinstance")) | ast.Compare(_, [ast.Is() | ast.IsNot()]):
            return True
        case ast.Name(name):
            return name == "__name__"
    return all(map(_is_structural, ast.iter_child_nodes(node)))
