"""Start each fold from an untrained model."""

import ast
import builtins

from heldout.findings import Finding
from heldout.fixes.bindings import find_assignment, find_bindings
from heldout.fixes.calls import ensure_import, get_evidence_node
from heldout.fixes.edits import ITSELF, Edit, Insert, Move, NoFix, Replace, require
from heldout.fixes.effects import (
    collect_names,
    compute_effects,
    find_free_variables,
    find_writers,
    get_callee_name,
    get_root_name,
    list_between,
)
from heldout.fixes.program import Program
from heldout.fixes.readers import has_hidden_reader

_SETUP_METHODS = frozenset(
    {"add", "compile", "build", "to", "cuda", "apply", "load_weights", "load_state_dict"}
)
_DISPLAY_FUNCTIONS = frozenset({"print", "summary", "plot_model", "display"})


def copy_initial_state(program: Program, finding: Finding) -> list[Edit]:
    """`state_dict()` returns the tensors that training changes, so restoring it needs a copy."""
    loop, model = _find_loop_and_model(program, finding)
    for statement in loop.body:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "load_state_dict"), [ast.Name() as state])):
                saved = find_assignment(program, state.id, statement).value
                if (
                    name == model
                    and ast.unparse(saved) == f"{model}.state_dict()"
                    and saved.lineno < loop.lineno
                ):
                    optimizers = filter(
                        _list_optimizers(program).__contains__, find_free_variables(program, loop)
                    )
                    require(not any(optimizers), "the optimiser would keep its state")
                    deepcopy, edits = ensure_import(program, "copy", "deepcopy", program.statement(saved))
                    return [*edits, Replace(saved, f"{deepcopy}({ITSELF})")]
    raise NoFix("no state is restored")


def build_in_each_fold(program: Program, finding: Finding) -> list[Edit]:
    """The statements that build the model and its optimiser go to the start of the loop's body."""
    loop, model = _find_loop_and_model(program, finding)
    first = find_assignment(program, model, loop)
    while model in collect_names(first.value):  # `model = model.to(device)`
        first = find_assignment(program, model, first)
    require(program.block(first) is program.block(loop), "the model is built in another block")
    require(
        isinstance(first.value, ast.Call) and len(collect_names(*first.targets)) == 1, "it is not built here"
    )
    construction, names, is_displayed = list[ast.stmt]([first]), {model}, False
    for statement in list_between(program, first, loop):
        if isinstance(statement, ast.FunctionDef) or names.isdisjoint(
            compute_effects(program, [statement]).reads
        ):
            continue
        match statement:
            case ast.Assign([ast.Name(name)]) if name == model or name in _list_optimizers(program):
                names.add(name)
            case ast.Expr(ast.Call() as call) if get_callee_name(call) in _DISPLAY_FUNCTIONS:
                is_displayed = True
                continue
            case ast.Expr(ast.Call(ast.Attribute(owner, method))) if method in _SETUP_METHODS:
                require(get_root_name(owner) == model, "another object refers to the model")
            case _:
                raise NoFix("other code uses the model before the loop")
        construction.append(statement)

    inputs = compute_effects(program, construction).reads - names
    require(
        not find_writers(program, inputs, [*list_between(program, first, loop), loop]), "an input changes"
    )
    require(names.isdisjoint(compute_effects(program, [loop]).binds), "the loop assigns the model")
    require(names.isdisjoint(collect_names(loop.iter)), "the folds depend on the model")
    definitions = [one for name in inputs for one in program.definitions.get(name, ())]
    variables = inputs & program.identifiers - program.imports.keys() - program.definitions.keys()
    for node in (node for statement in (*construction, *definitions) for node in program.walk(statement)):
        if isinstance(node, ast.Name) and node.id in variables:
            require(_is_stateless(program, node), "a layer or an optimiser may be shared by the folds")
    anchor = loop.body[0]
    require(anchor.lineno > (loop.iter.end_lineno or 0), "the body is on the line of the loop")
    if is_displayed or has_hidden_reader(program, names, first):
        return [Insert(anchor, "\n".join(map(program.format_statement, construction)))]
    return [Move(one, program.format_statement(one), anchor, after=False) for one in construction]


def _find_loop_and_model(program: Program, finding: Finding) -> tuple[ast.For, str]:
    split = get_evidence_node(program, finding, "split")
    loop = next((node for node in program.ancestors(split) if isinstance(node, ast.For)), None)
    if loop is None:
        raise NoFix("the folds are not drawn by a loop")
    models = [
        name
        for name in find_free_variables(program, loop) - _list_optimizers(program)
        if find_bindings(program, name, loop)
        and any(one.trained for use in program.uses(name) for one in program.facts.list_objects(use))
        and not any(
            isinstance(value, ast.List) or "state_dict" in ast.unparse(value or loop.target)
            for value in program.values(name)
        )
    ]
    require(len(models) == 1, "the loop does not read exactly one trained model")
    return loop, models[0]


def _is_stateless(program: Program, node: ast.expr) -> bool:
    """Is the variable a setting or a size, or is it only read for one?"""
    if program.facts.is_stateless(node):
        return True
    match parent := program.parents[node]:
        case ast.Call(ast.Name("len") | ast.Attribute(_, "to")):
            return True
        case ast.Call(function) if function is node:  # a builtin
            return isinstance(node, ast.Name) and hasattr(builtins, node.id)
        case ast.Attribute() | ast.Subscript():
            return _is_stateless(program, parent)
    return False


def _list_optimizers(program: Program) -> set[str]:
    """The variables that hold a PyTorch optimiser or scheduler."""
    return {
        name
        for name in program.assignments
        for value in program.values(name)
        if isinstance(value, ast.Call) and program.dotted(value.func).startswith("torch.optim.")
    }
