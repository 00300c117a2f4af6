"""Split the row indices once, above a step, and use them for both the step and the parts."""

import ast

from heldout.fixes.alignment import Sequence, get_alignment
from heldout.fixes.bindings import resolve_value
from heldout.fixes.calls import PlainSplit, ensure_import, get_indexed_table
from heldout.fixes.containers import infer_table
from heldout.fixes.edits import ITSELF, Edit, Insert, NoFix, ReplaceStatement, require
from heldout.fixes.effects import collect_names, find_writers, get_root_name, list_between
from heldout.fixes.program import Program
from heldout.fixes.randomness import has_fixed_seed, is_new_generator, require_same_draw
from heldout.fixes.row_preservation import is_pure
from heldout.fixes.strata import format_strata
from heldout.sources.magics import TOKEN
from heldout.trace.rows import role_in_name


def select_rows(program: Program, table: ast.expr, indices: str) -> str:
    """Code for the rows of `table` at the positions `indices`. ITSELF stands for the table."""
    is_atom = isinstance(table, (ast.Name, ast.Attribute, ast.Subscript, ast.Call))
    operand = ITSELF if is_atom else f"({ITSELF})"
    match infer_table(program, table):
        case "pandas":
            return f"{operand}.iloc[{indices}]"
        case "array":
            return f"{operand}[{indices}]"
        case "list" if isinstance(table, ast.Name):
            index = program.fresh("index")
            return f"[{operand}[{index}] for {index} in {indices}]"
    raise NoFix("the table's type is unknown")


def get_training_indices(
    program: Program, splits: list[PlainSplit], table: ast.expr, rows: Sequence | None
) -> tuple[str, list[Edit]]:
    """The name of the training indices at the step's `table`, and the edits that define it if necessary."""
    split, *repeats = splits
    require(program.scope(table) is program.scope(split.call), "the split is in another function")
    if get_indexed_table(program, split.call):
        _require_reusable(program, split, table, rows)
        return split.targets[0], []

    step, splitting = program.side_by_side(table, split.statement)
    require(step is not splitting, "the step and the split are in one statement")
    is_nested = splitting is not split.statement
    require(not is_nested or has_fixed_seed(program, split.call), "the split may not draw exactly once")
    anchor = min(step, splitting, key=program.position)
    for repeat in repeats:
        require(
            program.within(program.block(anchor), repeat.call).lineno > anchor.lineno, "it is split earlier"
        )
        require(program.scope(repeat.call) is program.scope(table), "it is split again in a function")
        inputs = (get_alignment(program, table).rows(one.call.args[0]) for one in (split, repeat))
        require(len(set(inputs)) == 1, "the splits are given different rows")
    crossed = [step, *list_between(program, step, splitting)] if anchor is step else []
    crossed += [splitting] * is_nested
    require_same_draw(program, split.call, crossed)

    if anchor is step:
        head = _get_head(program, split, rows, crossed, anchor)
        positions = _format_positions(program, table, rows, head, anchor)
    else:
        head, first = "", split.call.args[0]
        positions = _format_positions(program, first, get_alignment(program, first).rows(first), head, anchor)
    arguments = [positions]
    for option in split.call.keywords:
        if option.arg == "stratify" and not isinstance(option.value, ast.Constant):
            require(is_pure(program, option.value), "`stratify` has side effects")
            code = format_strata(program, option.value, crossed, anchor, rows, head)
        else:
            code = _format_option(program, option.value, crossed, anchor)
        arguments.append(f"{option.arg}={code}")

    function, edits = _import_splitter(program, split, anchor)
    tokens = [token for one in splits for token in TOKEN.findall(program.source.segment(one.statement))]
    comments = "".join(f"{token}\n" for token in tokens if token.startswith("#"))
    # The name decides whether the rules treat the held-out rows as a test set.
    names = program.fresh_together(
        "train_indices", f"{role_in_name(split.targets[1]) or 'evaluation'}_indices"
    )
    return names[0], [
        *edits,
        Insert(anchor, f"{comments}{', '.join(names)} = {function}({', '.join(arguments)})"),
        *(ReplaceStatement(one.statement, _format_parts(program, one, names)) for one in splits),
    ]


def find_crossed_statements(
    program: Program, step: ast.AST, split: ast.stmt
) -> tuple[ast.stmt, list[ast.stmt]]:
    """The step's statement in the split's block, and the statements that run between the two."""
    anchor, splitting = program.side_by_side(step, split)
    require(anchor is not splitting, "the step and the split are in one statement")
    first, last = sorted((anchor, splitting), key=program.position)
    crossed = [first, *list_between(program, first, last)]
    return anchor, crossed + [splitting] * (splitting is last and splitting is not split)


def format_length(program: Program, length: ast.expr, crossed: list[ast.stmt], anchor: ast.stmt) -> str:
    """Code for the `n` of `table[:n]` that has the same value at `anchor` as at the slice."""
    match length:
        case ast.Call(ast.Name("len"), [table]) | ast.Subscript(
            ast.Attribute(table, "shape"), ast.Constant(0)
        ):
            aligned = get_alignment(program, anchor)
            rows = aligned.rows(table)
            require(rows and rows is aligned.rows(table, anchor), "the length changes after the step")
            return program.code(length)
    return _format_option(program, length, crossed, anchor)


def _require_reusable(program: Program, split: PlainSplit, table: ast.expr, rows: Sequence | None) -> None:
    """The indices must exist at the step, and be used as positions in the step's rows."""
    step = program.within(program.block(split.statement), table)
    require(
        program.position(step) > program.position(split.statement), "the indices are drawn after the step"
    )
    require(all(len(program.assignments[name]) == 1 for name in split.targets), "the indices are reassigned")
    aligned = get_alignment(program, table)
    previous: ast.stmt = split.statement
    for use in program.uses(split.targets[1]):
        statement, parent = program.statement(use), program.parents[use]
        if isinstance(parent, ast.comprehension):
            parent = getattr(program.parents[parent], "elt", parent)
        indexed = parent.value if isinstance(parent, ast.Subscript) else None
        if isinstance(indexed, ast.Attribute) and indexed.attr == "iloc":
            indexed = indexed.value
        indexed_rows = aligned.rows(indexed) if indexed else None
        # The labels are selected next to the features, and may come from another table.
        is_next = previous is not split.statement and statement.lineno <= (previous.end_lineno or 0) + 1
        is_aligned = indexed_rows and rows in (indexed_rows, indexed_rows.head_of)
        require(statement is split.statement or is_next or is_aligned, "the indices select from other rows")
        previous = statement


def _get_head(
    program: Program, split: PlainSplit, rows: Sequence | None, crossed: list[ast.stmt], anchor: ast.stmt
) -> str:
    """`[:n]` if only the first `n` of the step's rows are split."""
    divided = get_alignment(program, anchor).rows(split.call.args[0])
    if divided and divided is not rows and divided.length:
        return f"[:{format_length(program, divided.length, crossed, anchor)}]"
    return ""


def _format_positions(
    program: Program, table: ast.expr, rows: Sequence | None, head: str, anchor: ast.stmt
) -> str:
    aligned = get_alignment(program, anchor)
    for name in (*sorted(collect_names(table)), *aligned.list_variables(rows, anchor)):
        container = infer_table(program, ast.Name(name), anchor)
        if not container or aligned.rows(ast.Name(name), anchor) is not rows:
            continue
        # `len` is undefined for a sparse matrix.
        positions = f"range({name}{head}.shape[0])" if container == "array" else f"range(len({name}{head}))"
        require(not program.assignments.keys() & {"range", "len"}, "a builtin is shadowed")
        aliases = (alias for alias in program.imports if program.dotted(ast.Name(alias)) == "pandas")
        alias = next((alias for alias in aliases if _is_imported_above(program, alias, anchor)), None)
        return f"{alias}.Series({positions})" if container == "pandas" and alias else positions
    raise NoFix("no variable holds the rows above the step")


def _format_option(program: Program, value: ast.expr, crossed: list[ast.stmt], anchor: ast.stmt) -> str:
    """Code that has the same value at `anchor` as at the split."""
    if not crossed:
        return program.code(value)
    is_computed = any(isinstance(node, (ast.Call, ast.NamedExpr)) for node in ast.walk(value))
    require(not is_computed or is_new_generator(program, value), "an option of the split is computed")
    names = collect_names(value)
    definitions = [one for name in names for one in program.definitions.get(name, ())]
    is_defined = all(one.lineno < anchor.lineno for one in definitions) and all(
        _is_imported_above(program, name, anchor) for name in names & program.imports.keys()
    )
    if is_defined and not find_writers(program, names, crossed):
        return program.code(value)
    constant = resolve_value(program, value)
    require(isinstance(constant, ast.Constant), "an option of the split is set after the step")
    return program.code(constant)


def _format_parts(program: Program, split: PlainSplit, indices: list[str]) -> str:
    lines = []
    for position, array in enumerate(split.call.args):
        require(is_pure(program, array), "an argument of the split has side effects")
        require(
            collect_names(array).isdisjoint(split.targets[: 2 * position]),
            "a part overwrites a later argument",
        )
        parts = (select_rows(program, array, name).replace(ITSELF, program.code(array)) for name in indices)
        lines.append(f"{', '.join(split.targets[2 * position : 2 * position + 2])} = {', '.join(parts)}")
    return "\n".join(lines)


def _import_splitter(program: Program, split: PlainSplit, anchor: ast.stmt) -> tuple[str, list[Edit]]:
    name = get_root_name(split.call.func) or ""
    if name not in program.imports or _is_imported_above(program, name, anchor):
        return program.code(split.call.func), []
    return ensure_import(
        program, program.dotted(split.call.func).rpartition(".")[0], "train_test_split", anchor
    )


def _is_imported_above(program: Program, name: str, anchor: ast.stmt) -> bool:
    statement = program.imports[name][0]
    return statement.lineno < anchor.lineno and program.parents[statement] in program.ancestors(anchor)
