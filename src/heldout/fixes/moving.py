"""What the fixes that move a step have in common."""

import ast

from heldout.fixes.calls import PlainSplit, Step
from heldout.fixes.edits import Edit, Insert, NoFix, Replace, require
from heldout.fixes.effects import collect_names, find_later_readers
from heldout.fixes.program import Program
from heldout.fixes.readers import has_hidden_reader


def get_assignment(program: Program, step: Step, count: int) -> tuple[ast.Assign, list[ast.Name], str]:
    """The statement that gives the step's results to plain names, and any `.toarray()` on the way."""
    statement = program.statement(step.call)
    if not isinstance(statement, ast.Assign) or len(statement.targets) != 1:
        raise NoFix("the result is not simply assigned")
    suffix = ""
    match statement.value:
        case ast.Call(ast.Attribute(step.call, "toarray" | "todense" as method), [], []):
            suffix = f".{method}()"
        case value:
            require(value is step.call, "the result is worked on before it is assigned")
    targets = getattr(statement.targets[0], "elts", statement.targets)
    names = [target for target in targets if isinstance(target, ast.Name)]
    require(len(names) == len(targets) == count, "the result is not assigned to plain names")
    return statement, names, suffix


def save_inputs(
    program: Program, step: Step, statement: ast.Assign, results: list[ast.Name]
) -> tuple[list[Edit], dict[str, str]]:
    """For a step that stays: the lines that save the inputs it overwrites, and code for each input."""
    overwritten = collect_names(*results)
    saving: list[Edit] = []
    inputs = {}
    for result, given in zip(results, step.inputs, strict=False):
        inputs[result.id] = code = program.code(given)
        if collect_names(given) & overwritten:
            inputs[result.id] = program.fresh(f"{result.id}_raw")
            saving.append(Insert(statement, f"{inputs[result.id]} = {code}"))
    return saving, inputs


def is_read_elsewhere(
    program: Program, statement: ast.Assign, results: list[ast.Name], expected_readers: set[ast.stmt]
) -> bool:
    readers = {reader for result in results for reader in find_later_readers(program, result.id, statement)}
    return not readers <= expected_readers or has_hidden_reader(program, collect_names(*results), statement)


def substitute_inputs(split: PlainSplit, chain: list[ast.Assign], inputs: dict[str, str]) -> list[Edit]:
    """Put the step's inputs in place of its results, up to where those names are given new values."""
    edits: list[Edit] = []
    for statement in (*chain, split.statement):
        names = (node for node in ast.walk(statement.value) if isinstance(node, ast.Name))
        edits += [Replace(name, inputs[name.id]) for name in names if inputs.get(name.id, name.id) != name.id]
        inputs = {
            name: code for name, code in inputs.items() if name not in collect_names(*statement.targets)
        }
    return edits
