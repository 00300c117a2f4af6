"""Move a sampler below the split."""

import ast

from heldout.findings import Finding
from heldout.fixes.alignment import get_alignment
from heldout.fixes.bindings import resolve_value
from heldout.fixes.calls import (
    PlainSplit,
    as_split,
    as_step,
    get_evidence_node,
    require_no_later_folds,
    require_pure_inputs,
)
from heldout.fixes.edits import Edit, Insert, Move, require
from heldout.fixes.effects import (
    collect_names,
    compute_effects,
    is_same_code,
    list_between,
    list_following_statements,
)
from heldout.fixes.moving import get_assignment, is_read_elsewhere, save_inputs, substitute_inputs
from heldout.fixes.program import Program
from heldout.fixes.readers import find_state_holders
from heldout.fixes.shapes import require_any_length

_TABLE_TRANSFORMS = frozenset({"transform", "DataFrame", "scale", "minmax_scale", "robust_scale"})


def resample_training_side(program: Program, finding: Finding) -> list[Edit]:
    """`X, y = sampler.fit_resample(X, y)` is applied to the training part alone."""
    step = as_step(program.node_at(finding.at), "fit_resample", "fit_sample")
    statement, results, _ = get_assignment(program, step, 2)
    split = as_split(program, get_evidence_node(program, finding, "split"))
    alignment = get_alignment(program, statement)
    require(program.block(split.statement) is program.block(statement), "the split is in another block")
    require(step.labels and len(split.call.args) == 2, "the split has arrays that are not resampled")
    require(not program.in_loop(statement), "the next iteration may depend on it")
    rows = alignment.rows(results[0], program.block(statement)[program.position(statement) + 1])
    require(alignment.divisions_of(rows) == [split.call], "the resampled rows are divided in other ways")
    require(split.call not in alignment.divided_again, "the copies would cross a later split")

    require_pure_inputs(program, step)
    require_no_later_folds(program, finding, statement)
    _require_relative_sizes(program, step.owner, split)
    require_any_length(program, split.targets, list(list_following_statements(program, split.statement)))

    features, labels = split.call.args
    chain = _list_transforms_between(program, statement, split, results[0], features)
    require(is_same_code(labels, results[1]), "the labels are modified before the split")
    intervening = compute_effects(
        program, (item for item in list_between(program, statement, split.statement) if item not in chain)
    )
    chained = compute_effects(program, chain).binds
    require(
        not (collect_names(statement) - program.imports.keys() | chained) & intervening.writes,
        "its inputs or results change before the split",
    )
    require(
        not collect_names(step.owner) & compute_effects(program, chain).writes,
        "the sampler changes before the split",
    )

    parts = ", ".join(split.sides(argument)[0] for argument in split.call.args)
    code = f"{parts} = {program.code(step.owner)}.{step.method}({parts})"
    inputs = {
        result.id: program.code(argument) for result, argument in zip(results, step.inputs, strict=True)
    }
    readers: set[ast.stmt] = {*chain, split.statement}
    for assignment in chain:
        outputs = [target for target in assignment.targets if isinstance(target, ast.Name)]
        require(
            not is_read_elsewhere(program, assignment, outputs, readers),
            "other code reads the transformed rows",
        )
        require(
            not collect_names(*step.inputs) & (collect_names(*assignment.targets) - inputs.keys()),
            "an input is overwritten",
        )
    if (
        not is_read_elsewhere(program, statement, results, readers)
        and not find_state_holders(program, step.owner, statement) & intervening.reads
    ):
        return [Move(statement, code, split.statement), *substitute_inputs(split, chain, inputs)]
    # Other code, such as a count of the classes or a final fit, still gets the resampled rows.
    require(not chain, "other code reads the resampled rows")
    save_edits, inputs = save_inputs(program, step, statement, results)
    return [*save_edits, Insert(split.statement, code, after=True), *substitute_inputs(split, [], inputs)]


def _require_relative_sizes(program: Program, sampler: ast.expr, split: PlainSplit) -> None:
    """The split and the sampler will get fewer rows, which an absolute count may exceed."""
    for option in split.call.keywords:
        value = resolve_value(program, option.value)
        if option.arg in ("test_size", "train_size"):
            require(not isinstance(getattr(value, "value", None), int), "the split's size is a row count")
        elif option.arg == "stratify" and not isinstance(value, ast.Constant):
            require(is_same_code(option.value, split.call.args[1]), "the strata are not the labels")
    for node in ast.walk(resolve_value(program, sampler)):
        if isinstance(node, ast.keyword) and node.arg in ("sampling_strategy", None):
            require(
                isinstance(resolve_value(program, node.value), ast.Constant), "the sampler has row counts"
            )


def _list_transforms_between(
    program: Program, statement: ast.Assign, split: PlainSplit, first: ast.Name, last: ast.expr
) -> list[ast.Assign]:
    """The statements, like `X = scaler.fit_transform(X)`, that lead from one table to another."""
    chain: list[ast.Assign] = []
    current = first.id
    for intervening in list_between(program, statement, split.statement):
        match intervening:
            case ast.Assign([ast.Name(name)], ast.Call() as value) if current in collect_names(value):
                held = get_alignment(program, intervening).held(value)
                if (
                    held
                    and set(held.recipe) <= _TABLE_TRANSFORMS
                    and (name == current or is_same_code(intervening.targets[0], last))
                ):
                    require(
                        collect_names(value).isdisjoint(collect_names(*statement.targets) - {current}),
                        "it reads labels",
                    )
                    chain.append(intervening)
                    current = name
    require(current == ast.unparse(last), "the result is modified before the split")
    return chain
