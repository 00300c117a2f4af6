"""Split a validation set from the training rows, and use it instead of the test rows for model selection."""

import ast

from heldout.findings import Finding
from heldout.fixes.alignment import Held, get_alignment
from heldout.fixes.bindings import resolve_value
from heldout.fixes.calls import PlainSplit, as_split, get_evidence_node
from heldout.fixes.edits import Edit, Insert, Replace, require
from heldout.fixes.effects import (
    collect_names,
    compute_effects,
    find_free_variables,
    find_later_readers,
    get_callee_name,
    get_keyword,
    is_same_code,
    list_assignments,
    list_between,
)
from heldout.fixes.program import Function, Program
from heldout.fixes.readers import has_hidden_reader
from heldout.fixes.row_preservation import reduces_rows
from heldout.fixes.scores import require_final_score, require_unreported_scores
from heldout.fixes.shapes import require_any_length

# Calls whose result no longer has one entry for each row.
_MODEL_METHODS = frozenset({"fit", "partial_fit", "score", "evaluate"})
_STATISTICS = frozenset({"mean", "sum", "argmax", "argmin", "max", "min"})
_ROW_OPTIONS = frozenset({"sample_weight", "sample_weight_eval_set", "groups", "group", "steps_per_epoch"})


def choose_on_validation_rows(program: Program, finding: Finding) -> list[Edit]:
    split = as_split(program, get_evidence_node(program, finding, "split"))
    require(len(split.call.args) == 2, "the split is not of features and labels")
    block = program.block(split.statement)
    selection = program.within(block, program.node_at(finding.at))
    require(
        program.position(selection) > program.position(split.statement),
        "the choice is made in an earlier function",
    )

    region, parts = _find_region(program, split, selection)
    require(len(parts) == 4 and all(len(names) == 1 for names in parts.values()), "the parts are not plain")
    # In the order of a split's results.
    old_names, held = zip(
        *(parts[array, side].popitem() for array in (0, 1) for side in (True, False)), strict=True
    )
    require(held[0].recipe == held[1].recipe, "the two sides' features are prepared differently")
    require(held[2].recipe == held[3].recipe, "the two sides' labels are prepared differently")
    require_renamable(program, region, set(old_names))
    require_contained(program, region, set(old_names))
    require_any_length(program, old_names, region)
    require_final_score(program, selection, old_names[1], old_names[3])
    require_unreported_scores(program, region, {old_names[1], old_names[3]}, {old_names[3]})

    options = "random_state=0"
    if (shuffle := get_keyword(split.call, "shuffle")) and ast.unparse(shuffle) != "True":
        require(ast.unparse(resolve_value(program, shuffle)) == "False", "the split may or may not shuffle")
        options = "shuffle=False"
    if (
        (strata := get_keyword(split.call, "stratify"))
        and is_same_code(strata, split.call.args[1])
        and not held[2].recipe
    ):
        options += f", stratify={old_names[2]}"
    validation_split = (
        f"{program.code(split.call.func)}({old_names[0]}, {old_names[2]}, test_size=0.2, {options})"
    )
    first = next(item for item in region if collect_names(item).intersection(old_names))
    new_names, edits = _name_validation_parts(program, validation_split, first, selection)
    renamed = dict(zip(old_names, new_names, strict=True))
    names = (node for item in region for node in ast.walk(item) if isinstance(node, ast.Name))
    return [*edits, *(Replace(name, renamed[name.id]) for name in names if name.id in renamed)]


def _name_validation_parts(
    program: Program, validation_split: str, first: ast.stmt, last: ast.stmt
) -> tuple[list[str], list[Edit]]:
    """The names of the four parts, and the edit that defines them unless an earlier fix did."""
    block = program.block(first)
    for earlier in reversed(block[: program.position(first)]):
        if (
            isinstance(earlier, ast.Assign)
            and isinstance(earlier.targets[0], ast.Tuple)
            and is_same_code(earlier.value, ast.parse(validation_split))
        ):
            modified = compute_effects(program, [*list_between(program, earlier, last), last]).writes
            if modified.isdisjoint(collect_names(earlier)):
                return as_split(program, earlier.value).targets, []
    names = program.fresh_together("X_fit", "X_val", "y_fit", "y_val")
    return names, [Insert(first, f"{', '.join(names)} = {validation_split}")]


def require_renamable(program: Program, region: list[ast.stmt], parts: set[str]) -> None:
    statements = [*region, *list_between(program, region[0], region[-1])]
    require(not parts & compute_effects(program, statements).writes, "the parts change during the choice")
    nodes = [node for statement in region for node in ast.walk(statement)]
    require(
        not any(isinstance(node, ast.arg) and node.arg in parts for node in nodes),
        "a parameter shadows a part",
    )
    options = {node.arg for node in nodes if isinstance(node, ast.keyword)}
    require(not options & _ROW_OPTIONS, "other arguments have one entry per training row")
    splits = (node for node in nodes if isinstance(node, ast.Call) and program.effect(node) == "split")
    require(not any(splits), "the training rows are split already")
    outer_functions = collect_names(*region) & program.definitions.keys() - {
        getattr(item, "name", "") for item in region
    }
    mentions = [ast.Expr(ast.Name(name, ast.Load())) for name in outer_functions]
    require(not parts & compute_effects(program, mentions).reads, "a function elsewhere reads the parts")


def _find_region(
    program: Program, split: PlainSplit, selection: ast.stmt
) -> tuple[list[ast.stmt], dict[tuple[int | None, bool], dict[str, Held]]]:
    """The statements that lead from the split's parts to the choice, and the names that hold each part."""
    alignment, block = get_alignment(program, split.call), program.block(selection)
    region: list[ast.stmt] = []
    parts: dict[tuple[int | None, bool], dict[str, Held]] = {}
    required: set[str] = set()
    for statement in reversed(block[program.position(split.statement) + 1 : program.position(selection) + 1]):
        accesses = compute_effects(program, [statement])
        if statement is not selection and not accesses.writes & required:
            continue
        region.insert(0, statement)
        if isinstance(statement, ast.Assign):
            required -= accesses.binds
        for name in find_free_variables(program, statement):
            held = alignment.held(ast.Name(name), statement)
            if held and held.rows.split is split.call:
                parts.setdefault((held.array, held.rows.is_training_side), {})[name] = held
            elif not (held and held.rows.split and _divides_part(program, held.rows.split, split)):
                required.add(name)
    names = {name for variables in parts.values() for name in variables}
    while region and not compute_effects(program, region[:1]).reads & names:
        del region[0]
    return region, parts


def _divides_part(program: Program, call: ast.Call, split: PlainSplit) -> bool:
    """Is `call` the validation split of an earlier fix?"""
    rows = get_alignment(program, call).rows(call.args[0]) if call.args else None
    return rows is not None and rows.split is split.call and rows.is_training_side


def require_contained(program: Program, region: list[ast.stmt], parts: set[str]) -> None:
    """No value with an entry for each validation row may reach code that expects the test rows."""
    row_variables = set(parts)
    for statement in region:
        if isinstance(statement, Function):
            references = program.uses(statement.name)
            tuner = len(references) == 1 and program.parents[references[0]]
            require(
                isinstance(tuner, ast.Call) and tuner.func is not references[0],
                "the function has other callers",
            )
            require(not any(isinstance(node, ast.Global) for node in ast.walk(statement)), "it sets globals")
            continue
        derived: set[str] = set()
        for _ in range(2):  # the second iteration of a loop reads what the first has stored
            for names, value in list_assignments(statement):
                if _has_rows(program, value, row_variables | derived):
                    derived |= names
        row_variables |= derived
        require(not has_hidden_reader(program, derived - parts, statement), "a value is read out of order")
        for name in derived:
            require(
                set(find_later_readers(program, name, statement)) <= set(region), f"`{name}` is used later"
            )


def _has_rows(program: Program, node: ast.AST, row_variables: set[str]) -> bool:
    if isinstance(node, ast.Name):
        return node.id in row_variables
    if isinstance(node, ast.Call) and (
        get_callee_name(node) in _MODEL_METHODS
        or program.effect(node) in ("metric", "train")
        or (get_callee_name(node) in _STATISTICS and reduces_rows(program, node))
    ):
        return False
    return any(_has_rows(program, child, row_variables) for child in ast.iter_child_nodes(node))
