"""Pick the training rows ahead of a split that is made by slices or by `sample`."""

import ast

from heldout.findings import Finding
from heldout.fixes.alignment import Sequence, get_alignment
from heldout.fixes.calls import get_evidence_node
from heldout.fixes.containers import infer_container
from heldout.fixes.edits import NoFix, require
from heldout.fixes.effects import collect_names, get_callee_name, get_keyword
from heldout.fixes.index_split import find_crossed_statements, format_length
from heldout.fixes.program import Program, memoize
from heldout.trace.rows import role_in_name


def format_training_slice(
    program: Program, finding: Finding, tables: list[ast.expr], rows: Sequence | None
) -> str:
    """What to write after each table to leave its training rows: `[:n]` or `.sample(...)`."""
    split = get_evidence_node(program, finding, "split")
    aligned = get_alignment(program, tables[0])
    require(program.scope(split) is program.scope(tables[0]), "the split is in another function")
    require(not program.in_loop(split), "the split may differ in each round")
    require(
        rows and not rows.divisions and not rows.divisions_of_head, "the rows are split in other ways too"
    )
    others = (other for other in _divisions(program, None) if aligned.rows(_divided(other)) is rows)
    match split:
        case ast.Subscript(whole, ast.Slice(ast.expr() as cut, None, None)) if aligned.rows(whole) is rows:
            user, crossed = find_crossed_statements(program, tables[0], program.statement(split))
            length = format_length(program, cut, crossed, user)
            require(all(_cuts_at(other, {ast.unparse(cut), length}) for other in others), "several cuts")
            require(all(infer_container(program, table) for table in tables), "it may not take a slice")
            return f"[:{length}]"
        case ast.Call(ast.Attribute(ast.Name(name) as whole, "sample"), [], options) if (
            aligned.rows(whole) is rows
        ):
            draw = ", ".join(map(ast.unparse, options))
            require(all(ast.unparse(other).endswith(f".sample({draw})") for other in others), "several draws")
            require(_is_seeded_draw(split), "the draw cannot be repeated")
            require(_is_trained_on(program, finding, split), "the sample may be the test rows")
            require(all(_is_column_of(table, name) for table in tables), "it may have no `sample`")
            return f".sample({draw})"
    raise NoFix("the rows that are split are not known to be exactly these")


@memoize
def _divisions(program: Program, _: None) -> list[ast.Subscript | ast.Call]:
    """Every slice of rows and every sample."""
    return [
        node
        for node in program.parents
        if (isinstance(node, ast.Subscript) and _row_slice(node))
        or (isinstance(node, ast.Call) and get_callee_name(node) == "sample" and (node.args or node.keywords))
    ]


def _row_slice(node: ast.Subscript) -> ast.Slice | None:
    index = node.slice.elts[0] if isinstance(node.slice, ast.Tuple) and node.slice.elts else node.slice
    return index if isinstance(index, ast.Slice) and (index.lower or index.upper or index.step) else None


def _divided(node: ast.Subscript | ast.Call) -> ast.expr:
    return node.value if isinstance(node, ast.Subscript) else getattr(node.func, "value", node.func)


def _cuts_at(node: ast.Subscript | ast.Call, spellings: set[str]) -> bool:
    match node:
        case ast.Subscript(ast.Attribute(_, "loc")):  # by label
            return False
        case ast.Subscript() if index := _row_slice(node):
            bounds = [bound for bound in (index.lower, index.upper) if bound]
            return not index.step and len(bounds) == 1 and ast.unparse(bounds[0]) in spellings
    return False


def _is_seeded_draw(call: ast.Call) -> bool:
    spelled_out = all(
        given.arg in ("frac", "n", "random_state")
        and isinstance(given.value, ast.Constant)
        and given.value.value is not None
        for given in call.keywords
    )
    return spelled_out and get_keyword(call, "random_state") is not None


def _is_trained_on(program: Program, finding: Finding, sample: ast.Call) -> bool:
    match program.parents[sample]:
        case ast.Assign([ast.Name(name)]) if len(program.values(name)) == 1:
            return role_in_name(name) == "train" or name in collect_names(
                get_evidence_node(program, finding, "fit")
            )
    return False


def _is_column_of(table: ast.expr, frame: str) -> bool:
    match table:
        case ast.Subscript(ast.Name(name), ast.Constant(str())):
            return name == frame
    return False
