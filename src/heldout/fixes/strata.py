"""Find, ahead of a split, the labels by which it will stratify."""

import ast

from heldout.fixes.alignment import Sequence, get_alignment
from heldout.fixes.bindings import resolve_value
from heldout.fixes.edits import NoFix, require
from heldout.fixes.effects import collect_names, find_writers, get_callee_name, is_same_code
from heldout.fixes.program import Program, memoize

# A stratified split depends on the order of the classes too. These leave it alone.
_KEEP_CLASSES = frozenset({
    "copy", "drop", "get_dummies", "reset_index", "concat", "DataFrame",
    "print",
})  # fmt: skip


def format_strata(
    program: Program,
    labels: ast.expr,
    crossed: list[ast.stmt],
    user: ast.stmt,
    rows: Sequence | None,
    head: str,
) -> str:
    """Code that gives the labels at `user`. `crossed` runs in between; `head` cuts `rows` to those split."""
    if not find_writers(program, collect_names(labels), crossed):
        return program.code(labels)
    require(crossed[0] is user, "the labels have changed since the split")
    match labels:
        case ast.Name(name):
            value, earlier = _assignment(program, name, crossed)
            return format_strata(program, value, earlier, user, rows, head)
        case ast.Attribute(inner, "values") | ast.Call(ast.Attribute(inner, "copy" | "to_numpy"), [], []):
            return format_strata(program, inner, crossed, user, rows, head)
        case ast.Attribute(ast.Name(table), column):
            return f"{_table_at(program, table, column, crossed, rows)}[{column!r}]{head}"
        case ast.Subscript(ast.Name(table), index) if (
            len(columns := set(program.facts.list_texts(index))) == 1
        ):
            is_literal = all(
                isinstance(resolve_value(program, one), ast.Constant)
                for one in getattr(index, "elts", [index])
            )
            require(is_literal, "the label column is configurable")
            return f"{_table_at(program, table, column := columns.pop(), crossed, rows)}[{column!r}]{head}"
    raise NoFix("the labels are not at hand at the step")


def _assignment(program: Program, name: str, crossed: list[ast.stmt]) -> tuple[ast.expr, list[ast.stmt]]:
    """The value that the name is last given, and the statements before that."""
    match find_writers(program, [name], crossed[1:]):
        case [*_, ast.Assign([ast.Name(target)], value) as setter] if target == name:
            return value, crossed[: crossed.index(setter)]
        case [*_, ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) as setter] if len(targets) == len(
            values
        ):
            for item, value in zip(targets, values, strict=True):
                if ast.unparse(item) == name:
                    return value, crossed[: crossed.index(setter)]
    raise NoFix("the labels are worked on after the step")


def _table_at(
    program: Program, table: str, column: str, crossed: list[ast.stmt], rows: Sequence | None
) -> str:
    """The table that holds this column at the step."""
    if get_alignment(program, crossed[0]).rows(ast.Name(table), crossed[0]) is not rows:
        match _assignment(program, table, crossed):
            case ast.Subscript(
                ast.Name(whole) | ast.Attribute(ast.Name(whole), "iloc"), ast.Slice()
            ), earlier:
                return _table_at(program, whole, column, earlier, rows)
        raise NoFix("the table of the labels is made after the step")
    leave_it = (_leaves_column(program, (one, column)) for one in find_writers(program, [table], crossed))
    require(all(leave_it), "the labels are recoded after the step")
    return table


@memoize
def _leaves_column(program: Program, question: tuple[ast.stmt, str]) -> bool:
    statement, column = question
    for node in ast.walk(statement):
        match node:
            case ast.Assign([target, *_], value) | ast.AugAssign(target, _, value):
                written = _columns_of(program, target)
            case ast.Expr(ast.Call(callee) as value):
                written = _columns_of(program, getattr(callee, "value", callee))
            case _:
                continue
        if isinstance(value, ast.Call) and _encodes_in_order(program, value, node):
            continue
        keeps = isinstance(value, ast.Call) and get_callee_name(value) in _KEEP_CLASSES
        if column in written or not (written or keeps):
            return False
    return True


def _encodes_in_order(program: Program, call: ast.Call, statement: ast.AST) -> bool:
    """`LabelEncoder` numbers the classes in their sorted order."""
    match statement, call:
        case ast.Assign([target]), ast.Call(ast.Attribute(owner, "fit_transform"), [given]) if is_same_code(
            target, given
        ):
            return get_callee_name(program.constructor(owner) or call) == "LabelEncoder"
    return False


def _columns_of(program: Program, node: ast.expr) -> list[str]:
    """The columns of `df.a`, `df[names]` or `df.loc[rows, names]`, where they are known."""
    if isinstance(node, ast.Attribute):
        return [node.attr] * (isinstance(node.ctx, ast.Store) and node.attr != "columns")
    index = node.slice if isinstance(node, ast.Subscript) else None
    index = index.elts[-1] if isinstance(index, ast.Tuple) and index.elts else index
    return program.facts.list_texts(index) if index else []
