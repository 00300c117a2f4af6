"""Fit a step below the split, on the training part."""

import ast

from heldout.findings import Finding
from heldout.fixes.calls import (
    PlainSplit,
    Step,
    as_split,
    as_step,
    get_evidence_node,
    is_splitter,
    name_owner,
    require_no_later_folds,
    require_refittable,
)
from heldout.fixes.containers import infer_container
from heldout.fixes.edits import Edit, Move, NoFix, Replace, require
from heldout.fixes.effects import (
    collect_names,
    compute_effects,
    find_later_readers,
    get_callee_name,
    get_keyword,
    list_between,
)
from heldout.fixes.moving import get_assignment, is_read_elsewhere, substitute_inputs
from heldout.fixes.program import Program
from heldout.fixes.randomness import require_same_draw
from heldout.fixes.readers import find_state_holders, has_hidden_reader
from heldout.fixes.row_preservation import along_columns
from heldout.fixes.statistics import require_any_vocabulary


def fit_on_training_part(program: Program, finding: Finding) -> list[Edit]:
    """Below the split, `step.fit(X)` becomes `step.fit(X_train)`."""
    step = as_step(program.node_at(finding.at), "fit")
    if program.effect(program.constructor(step.owner)) != "search":
        require_refittable(program, step)
    split = as_split(program, get_evidence_node(program, finding, "split"))
    fit_statement = program.within(program.block(split.statement), step.call)
    require(fit_statement.lineno > split.statement.lineno, "the step comes before the split")
    require_no_later_folds(program, finding, fit_statement)
    parts = [split.sides(argument)[0] for argument in step.inputs]
    changed = compute_effects(program, list_between(program, split.statement, fit_statement)).writes
    changed |= (
        set()
        if fit_statement is program.statement(step.call)
        else compute_effects(program, [fit_statement]).writes
    )
    require(not changed & {*parts, *collect_names(*step.inputs)}, "the rows were modified after the split")
    require(not collect_names(*step.inputs) & set(split.targets), "the split overwrites its input")
    constructor = program.constructor(step.owner)
    folds = constructor and get_keyword(constructor, "cv")
    require(not folds or is_splitter(program, folds), "the search's folds list all the rows")
    return [Replace(argument, part) for argument, part in zip(step.inputs, parts, strict=True)]


def fit_on_training_operand(program: Program, finding: Finding) -> list[Edit]:
    """`step.fit(pd.concat([X_train, X_test]))` becomes `step.fit(X_train)`."""
    step = as_step(program.node_at(finding.at), "fit", "fit_on_texts")
    match step.features:
        case ast.BinOp(left, ast.Add(), right) if infer_container(program, left) == "list":
            operands = [left, right]
        case ast.Call(_, [ast.List(operands) | ast.Tuple(operands)]) as joined if get_callee_name(joined) in (
            "concat",
            "concatenate",
            "vstack",
        ) and not along_columns(joined):
            pass
        case _:
            raise NoFix("the rows are not joined in the call")
    roles = [{rows.origin.role for rows in program.facts.list_rows(operand)} for operand in operands]
    require(roles.count({"train"}) == 1 and not step.labels, "the training rows are not one operand")
    training = operands[roles.index({"train"})]
    require(all(one.origin.split for one in program.facts.list_rows(training)), "the operand is split later")
    require(
        infer_container(program, training) == infer_container(program, step.features), "joining converts it"
    )
    require_no_later_folds(program, finding, program.statement(step.call))
    if step.method == "fit":
        require_refittable(program, step)
    else:
        require_any_vocabulary(program)
    return [Replace(step.features, program.code(training))]


def transform_both_sides(program: Program, finding: Finding) -> list[Edit]:
    """`X = step.fit_transform(X)` becomes a fit on the training part and a transform of the test part."""
    step = as_step(program.node_at(finding.at), "fit_transform")
    constructors = require_refittable(program, step)
    takes_iterators = any(get_callee_name(call).endswith("Vectorizer") for call in constructors)
    require(not takes_iterators or infer_container(program, step.features), "the split may reject the input")
    statement, (result,), suffix = get_assignment(program, step, 1)
    split = _find_split(program, statement, result)
    _require_movable(program, step, statement, split)
    require_no_later_folds(program, finding, statement)
    require(
        not is_read_elsewhere(program, statement, [result], {split.statement}), "other code reads the result"
    )
    reads = [node for node in ast.walk(split.call) if isinstance(node, ast.Name) and node.id == result.id]
    require(len(reads) == 1, "another argument of the split reads the result")
    require_same_draw(program, split.call, [statement])

    training, test = split.sides(result)
    labels = f", {split.sides(step.labels)[0]}" if step.labels else ""
    name, definition = name_owner(program, step)
    code = (
        f"{definition}{training} = {name}.fit_transform({training}{labels}){suffix}\n"
        f"{test} = {name}.transform({test}){suffix}"
    )
    return [
        Move(statement, code, split.statement),
        *substitute_inputs(split, [], {result.id: program.code(step.features)}),
    ]


def _find_split(program: Program, statement: ast.Assign, result: ast.Name) -> PlainSplit:
    for reader in find_later_readers(program, result.id, statement):
        call = reader.value if isinstance(reader, ast.Assign) else None
        if (
            isinstance(call, ast.Call)
            and program.effect(call) == "split"
            and result.id in map(ast.unparse, call.args)
        ):
            require(program.block(reader) is program.block(statement), "the split is in another block")
            return as_split(program, call)
    raise NoFix("the result is not split as it is")


def _require_movable(program: Program, step: Step, statement: ast.Assign, split: PlainSplit) -> None:
    require(not program.in_loop(statement), "the next iteration may depend on it")
    intervening = compute_effects(program, list_between(program, statement, split.statement))
    owner = find_state_holders(program, step.owner, statement)
    require(
        not collect_names(statement) & intervening.writes, "its inputs or results change before the split"
    )
    require(not owner & (intervening.reads | set(split.targets)), "the fitted step is used before the split")
    is_adjacent = program.position(split.statement) == program.position(statement) + 1
    require(is_adjacent or not has_hidden_reader(program, owner, statement), "a callback may use the step")
    require(not owner & collect_names(split.call), "the split uses the fitted step")
