"""Put a step into the model's pipeline, so that cross-validation fits it on each fold's training rows."""

import ast

from heldout.findings import Finding
from heldout.fixes.alignment import get_alignment
from heldout.fixes.bindings import resolve_value
from heldout.fixes.calls import (
    as_step,
    ensure_import,
    get_evidence_node,
    is_splitter,
    require_pure_inputs,
    require_refittable,
)
from heldout.fixes.edits import ITSELF, Edit, NoFix, Remove, Replace, require
from heldout.fixes.effects import (
    collect_names,
    compute_effects,
    find_dependents,
    find_later_readers,
    get_callee_name,
    get_keyword,
    is_same_code,
)
from heldout.fixes.moving import get_assignment, save_inputs
from heldout.fixes.program import Function, Program
from heldout.fixes.readers import find_state_holders, has_hidden_reader

# Other helpers take parameter names or return the fitted models, which a pipeline would change.
_HELPERS = frozenset({"cross_val_score", "cross_val_predict", "cross_validate"})
_PLAIN_OPTIONS = frozenset({
    "estimator", "X", "y", "cv", "scoring", "n_jobs", "verbose", "method", "error_score",
    "return_train_score",
})  # fmt: skip


def move_into_pipeline(program: Program, finding: Finding) -> list[Edit]:
    step = as_step(program.node_at(finding.at), "fit_transform", "fit_resample")
    resamples = step.method == "fit_resample"
    if resamples:
        require_pure_inputs(program, step)
        sampler = resolve_value(program, step.owner)
        require(
            isinstance(sampler, ast.Call) and program.effect(sampler) not in (None, "pipeline"),
            "the sampler may be a pipeline, which imbalanced-learn rejects as an intermediate step",
        )
    else:
        require_refittable(program, step)
    statement, results, suffix = get_assignment(program, step, 2 if resamples else 1)
    require(not suffix and not program.in_loop(statement), "the result is converted, or made in a loop")

    readers = {reader for result in results for reader in find_later_readers(program, result.id, statement)}
    block = program.block(statement)
    helpers = [
        node
        for reader in sorted(readers, key=lambda reader: reader.lineno)
        for node in ast.walk(reader)
        if isinstance(node, ast.Call)
        and collect_names(node) & collect_names(*results)
        and program.effect(node) == "cross_validate"
    ]
    require(
        get_evidence_node(program, finding, "evaluation") in helpers,
        "the result is not passed directly to the helper",
    )
    alignment = get_alignment(program, statement)
    features = [_get_argument(program, helper, "features") for helper in helpers]
    dependents = set(find_dependents(program, statement))
    for division in set(alignment.divisions_of(alignment.rows(features[0]))) - set(helpers):
        require(dependents.isdisjoint(program.ancestors(division)), "the result is divided elsewhere too")
    last = program.within(block, helpers[-1])
    intervening = block[program.position(statement) + 1 : program.position(last) + 1]
    modified = (collect_names(statement) - program.imports.keys()) & compute_effects(
        program, intervening
    ).writes
    require(not modified, "the step, its inputs or its results change before the helper")

    replaced = list(features)
    for helper in helpers:
        callee = program.callee(helper)
        require(callee and callee.short_name in _HELPERS, "another kind of helper")
        require(callee and (not resamples or "predicts" not in callee.traits), "it would predict fewer rows")
        require(
            {argument.arg for argument in helper.keywords} <= _PLAIN_OPTIONS and len(helper.args) <= 3,
            "further options",
        )
        require(
            not isinstance(program.scope(helper), Function)
            or program.scope(helper) is program.scope(statement),
            "in a function",
        )
        scoring = get_keyword(helper, "scoring")
        require(not scoring or _is_library_scorer(program, scoring), "the scorer would be given the pipeline")
        require(
            resamples
            or not step.labels
            or is_same_code(step.labels, _get_argument(program, helper, "labels")),
            "the step reads other labels than the model",
        )
        if resamples:
            replaced.append(_get_argument(program, helper, "labels"))
            folds = get_keyword(helper, "cv")
            require(not folds or is_splitter(program, folds), "the folds list the resampled rows")
    required = [results[0].id] * len(helpers) + [results[-1].id] * len(helpers) * resamples
    require([getattr(node, "id", None) for node in replaced] == required, "the result is modified first")

    holders = find_state_holders(program, step.owner, statement)
    owner_is_used = any(any(find_later_readers(program, name, statement)) for name in holders)
    other_uses = any(
        isinstance(node, ast.Name) and node.id in required and node not in replaced
        for reader in readers
        for node in ast.walk(reader)
    )
    through_functions = any(not collect_names(reader) & set(required) for reader in readers)
    variables = collect_names(*results) | holders
    edits: list[Edit]
    if owner_is_used or other_uses or through_functions or has_hidden_reader(program, variables, statement):
        edits, inputs = save_inputs(program, step, statement, results)
    else:
        edits = [Remove(statement)]
        inputs = {
            result.id: program.code(argument) for result, argument in zip(results, step.inputs, strict=False)
        }

    package = "imblearn" if resamples else "sklearn"
    make_pipeline, import_edits = ensure_import(program, f"{package}.pipeline", "make_pipeline", statement)
    edits += [
        Replace(node, inputs[name])
        for node, name in zip(replaced, required, strict=True)
        if inputs[name] != name
    ]
    for helper in helpers:
        edits.append(
            Replace(
                _get_argument(program, helper, "model"),
                f"{make_pipeline}({program.code(step.owner)}, {ITSELF})",
            )
        )
    return [*import_edits, *edits]


def _is_library_scorer(program: Program, scoring: ast.expr) -> bool:
    match resolve_value(program, scoring):
        case ast.List(items) | ast.Tuple(items) | ast.Dict(_, items):
            return all(_is_library_scorer(program, item) for item in items)
        case ast.Call() as call:
            return get_callee_name(call) in ("make_scorer", "get_scorer")
        case value:
            return isinstance(value, ast.Constant)


def _get_argument(program: Program, call: ast.Call, role: str) -> ast.expr:
    callee = program.callee(call)
    argument = callee and callee.argument(
        role, call.args, {keyword.arg or "": keyword.value for keyword in call.keywords}
    )
    if not argument:
        raise NoFix(f"the helper's {role} argument is missing")
    return argument
