"""Apply to the test rows what was learned from the training rows, rather than learning it again."""

import ast
from collections.abc import Iterator

from heldout.findings import Finding
from heldout.fixes.alignment import get_alignment
from heldout.fixes.bindings import find_values, resolve_value
from heldout.fixes.calls import as_step, name_owner
from heldout.fixes.edits import Edit, Insert, NoFix, Replace, require
from heldout.fixes.effects import (
    collect_names,
    compute_effects,
    get_callee_name,
    get_root_name,
    is_in_place,
    is_same_code,
    list_between,
)
from heldout.fixes.program import Program
from heldout.fixes.readers import has_hidden_reader
from heldout.fixes.row_preservation import is_pure
from heldout.fixes.transformers import list_transformers
from heldout.trace.rows import role_in_name

_RELABELLING_METHODS = frozenset({"rename", "add_prefix", "add_suffix", "set_axis"})
_RESCALING_FUNCTIONS = frozenset({"log", "log1p", "log2", "log10", "sqrt", "exp", "square"})
_TABLE_FUNCTIONS = _RESCALING_FUNCTIONS | {"transform", "fit_transform"}


def transform_only(program: Program, finding: Finding) -> list[Edit]:
    """`step.fit_transform(X_test)` becomes `step.transform(X_test)`, with the step of the training rows."""
    step = as_step(program.node_at(finding.at), "fit_transform")
    list_transformers(program, step.owner)
    statement = program.statement(step.call)
    for earlier, call in _list_preceding_calls(program, statement, "fit", "fit_transform"):
        try:
            counterpart = as_step(call, "fit", "fit_transform")
            _match_training_expression(program, counterpart.features, step.features)
        except NoFix:
            continue
        constructor, training_constructor = (
            program.constructor(step.owner),
            program.constructor(counterpart.owner),
        )
        if not (constructor and training_constructor and is_same_code(constructor, training_constructor)):
            continue
        name, definition = name_owner(program, counterpart)
        intervening = list_between(program, earlier, statement)
        shared = collect_names(step.features) & collect_names(counterpart.features) | {name}
        require(
            shared.isdisjoint(compute_effects(program, intervening).writes),
            "the step or its columns change between the two fits",
        )
        fits = [
            item
            for line in (earlier, statement)
            for item in _list_calls(line)
            if get_callee_name(item).startswith("fit")
        ]
        require(
            all(item in (call, step.call) or get_root_name(item.func) != name for item in fits),
            "the step is fitted twice in one statement",
        )
        if isinstance(step.owner, ast.Name) and step.owner.id != name:
            require(len(program.uses(step.owner.id)) == 2, "the test rows' own step is used elsewhere")
            require(not has_hidden_reader(program, [step.owner.id], statement), "it may be used elsewhere")
        edits: list[Edit] = [Replace(step.call, f"{name}.transform({program.code(step.features)})")]
        if definition:
            edits += [Insert(earlier, definition.rstrip()), Replace(counterpart.owner, name)]
        return edits
    raise NoFix("no such step is fitted on the training rows above")


def transform_with_same_object(program: Program, finding: Finding) -> list[Edit]:
    """The same, where one method of an object fits its transformer and another method fits it again."""
    step = as_step(program.node_at(finding.at), "fit_transform")
    list_transformers(program, step.owner)
    fits = [
        node
        for node in program.find_mentions("fit", "fit_transform", "partial_fit")
        if isinstance(node, ast.Attribute)
        and node is not step.call.func
        and set(program.facts.list_objects(node.value)) & set(program.facts.list_objects(step.owner))
    ]
    require(
        len(fits) == 1 and program.scope(fits[0]) is not program.scope(step.call), "it has no one other fit"
    )
    counterpart = as_step(program.parents[fits[0]], "fit", "fit_transform")
    require(program.facts.is_same_object(step.owner, counterpart.owner), "it may be another object")
    require(
        program.facts.is_evaluated_first(counterpart.call, step.call), "it is fitted on the test rows first"
    )
    tables = []
    for table, is_training in ((counterpart.features, True), (step.features, False)):
        origins = [rows.origin for rows in program.facts.list_rows(table)]
        require(
            origins and all((one.role == "train") == is_training for one in origins),
            "it is given other rows too",
        )
        values = find_values(program, table.id, table) if isinstance(table, ast.Name) else [table]
        require(len(values) == 1 and values[0], "the table has several sources")
        tables.append(values[0] or table)
    _require_same_columns(program, *tables)
    return [Replace(step.call, f"{program.code(step.owner)}.transform({program.code(step.features)})")]


def fill_from_training(program: Program, finding: Finding) -> list[Edit]:
    """`X_test.fillna(X_test.mean())` becomes `X_test.fillna(X_train.mean())`."""
    call = program.node_at(finding.at)
    if not (isinstance(call, ast.Call) and get_callee_name(call) in ("mean", "median", "mode")):
        raise NoFix("another kind of statistic")
    statement = program.statement(call)
    require(
        is_pure(program, getattr(call.func, "value", call)), "a group may be missing from the training rows"
    )
    require(_is_fill_value(program, call), "the training rows may have been rescaled by their own statistic")
    for earlier, counterpart in _list_preceding_calls(program, statement, get_callee_name(call)):
        try:
            test, training = _match_training_expression(program, counterpart, call)
        except NoFix:
            continue
        # Filling missing values with a column's mean, median or mode does not change that statistic.
        require(_is_fill_value(program, counterpart), "the training rows are not merely filled")
        for intervening in (earlier, *list_between(program, earlier, statement)):
            require(
                _only_fills(intervening) or training not in compute_effects(program, [intervening]).writes,
                "the training rows change",
            )
        names = (node for node in ast.walk(call) if isinstance(node, ast.Name))
        return [Replace(name, training) for name in names if name.id == test]
    raise NoFix("the training rows are not filled in the same way above")


def _only_fills(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([target], ast.Call(ast.Attribute(table, "fillna"))):
            return is_same_code(target, table)
        case ast.Expr(ast.Call(ast.Attribute(_, "fillna"))):
            return True
    return False


def _is_fill_value(program: Program, call: ast.Call) -> bool:
    return any(
        isinstance(ancestor, ast.Call) and get_callee_name(ancestor) == "fillna"
        for ancestor in program.ancestors(call)
    )


def _list_calls(statement: ast.stmt) -> list[ast.Call]:
    return [node for node in ast.walk(statement) if isinstance(node, ast.Call)]


def _list_preceding_calls(
    program: Program, statement: ast.stmt, *names: str
) -> Iterator[tuple[ast.stmt, ast.Call]]:
    block = program.block(statement)
    for earlier in reversed(block[: program.position(statement)]):
        if isinstance(earlier, (ast.Assign, ast.Expr)):
            yield from ((earlier, call) for call in _list_calls(earlier) if get_callee_name(call) in names)


def _match_training_expression(program: Program, counterpart: ast.expr, node: ast.expr) -> tuple[str, str]:
    """The one name in which they differ: the test rows in `node`, the training rows in `counterpart`."""
    test_names, training_names = (
        collect_names(node) - collect_names(counterpart),
        collect_names(counterpart) - collect_names(node),
    )
    require(len(test_names) == len(training_names) == 1, "they differ in more than a name")
    test, training = test_names.pop(), training_names.pop()
    renamed = ast.parse(ast.unparse(node), mode="eval").body
    for part in ast.walk(renamed):
        if isinstance(part, ast.Name) and get_root_name(part) == test:
            part.id = training
    require(is_same_code(renamed, counterpart), "they differ in more than a name")
    rows = get_alignment(program, counterpart).rows(ast.Name(training), program.statement(counterpart))
    require(role_in_name(training) == "train" or (rows and rows.is_training_side), "not the training rows")
    _require_same_columns(program, counterpart, node)
    return test, training


def _require_same_columns(program: Program, training: ast.expr, test: ast.expr) -> None:
    """Separate fits tolerate sides that differ in units, column names or column order. One fit does not."""
    lineages = [list(_list_lineage(program, table)) for table in (training, test)]
    conversions = [{_classify_conversion(program, node) for node in nodes} - {None} for nodes in lineages]
    require(conversions[0] == conversions[1], "the two sides differ in units or column names")
    first, second = (_get_selected_columns(program, nodes) for nodes in lineages)
    require(
        [column for column in first if column in second] == [column for column in second if column in first],
        "the two sides differ in column order",
    )


def _list_lineage(program: Program, node: ast.expr | None) -> Iterator[ast.expr]:
    """`node`, then each expression from which that table was derived, latest first."""
    visited: set[ast.expr] = set()
    while node and node not in visited:
        visited.add(node)
        yield node
        match node:
            case ast.Name(name):
                value, *alternatives = find_values(program, name, node)
                node = None if alternatives else value
            case ast.BinOp(ast.Constant(), _, table) | ast.BinOp(table):
                node = table
            case ast.Call(_, [table, *_]) if get_callee_name(node) in _TABLE_FUNCTIONS:
                node = table
            case ast.Call(ast.Attribute(table)) | ast.Attribute(table) | ast.Subscript(table):
                node = table
            case _:
                node = None


def _classify_conversion(program: Program, node: ast.expr) -> str | None:
    match node:
        case ast.Name(name):
            earlier_uses = (use for use in program.uses(name) if use.lineno < node.lineno)
            return "rename" if any(_renames_in_place(program, use) for use in earlier_uses) else None
        case ast.BinOp(_, operator):
            return type(operator).__name__
        case ast.Call() if get_callee_name(node) in _RESCALING_FUNCTIONS:
            return get_callee_name(node)
        case ast.Call() if get_callee_name(node) in _RELABELLING_METHODS:
            return "rename"
    return None


def _get_selected_columns(program: Program, lineage: list[ast.expr]) -> list[str]:
    for node in lineage:
        if isinstance(node, ast.Subscript) and isinstance(
            columns := resolve_value(program, node.slice), ast.List
        ):
            return [ast.unparse(column) for column in columns.elts]
    return []


def _renames_in_place(program: Program, use: ast.Name) -> bool:
    match parent := program.parents[use]:
        case ast.Attribute(_, "columns", ast.Store()):
            return True
        case ast.Attribute(_, "rename"):
            call = program.parents[parent]
            return isinstance(call, ast.Call) and is_in_place(call)
    return False
