"""Pass another part of a split that the program already has."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from heldout.findings import Finding
from heldout.fixes.bindings import bind_arguments, find_assignment, find_values
from heldout.fixes.calls import get_blamed_call, get_evidence_node, is_plain_split
from heldout.fixes.containers import infer_container
from heldout.fixes.edits import Edit, NoFix, Replace, require
from heldout.fixes.effects import (
    collect_names,
    find_free_variables,
    find_later_readers,
    find_writers,
    get_callee_name,
    get_keyword,
    list_assignments,
    require_unchanged,
)
from heldout.fixes.program import Program
from heldout.fixes.scores import require_unreported_scores
from heldout.fixes.validation import require_contained, require_renamable
from heldout.trace import Rows, role_in_name

_HELD_OUT_WORD = re.compile(r"(?i)test(ing)?|val(id(ation)?)?|dev|hold_?out")
_BATCHING_OPTION = re.compile(r", (batch_size|num_workers|pin_memory)=[^,)]*|, shuffle=False")
_PER_ROW_STATE = ("oob_decision_function_", "oob_prediction_", "support_", "batch_sampler")


class _Part(NamedTuple):
    assignment: ast.Assign
    rows: Rows
    whole: str | None  # the variable that it is selected from


def train_on_training_part(program: Program, finding: Finding) -> list[Edit]:
    """`fit(X, y)` becomes `fit(X_train, y_train)`, and `DataLoader(dataset)` becomes `DataLoader(train_set)`."""
    call = get_blamed_call(program, finding)
    split = program.statement(get_evidence_node(program, finding, "split"))
    parts = dict(_list_parts(program, call))
    training = {name: part for name, part in parts.items() if part.whole and _is_for_training(part.rows)}
    replacements = {part.whole: name for name, part in training.items()}
    require(len(replacements) == len(training), "a table has several training parts")
    arguments = [*call.args, *(option.value for option in call.keywords)]
    names = [node for argument in arguments for node in ast.walk(argument) if isinstance(node, ast.Name)]
    if get_callee_name(call) == "fit" and collect_names(*arguments).isdisjoint(replacements):
        arguments = call.args[:2]  # it is fitted on the held-out part
        replacements = {name: replacements.get(part.whole, "") for name, part in parts.items()}
    candidates = [node for argument in arguments for node in ast.walk(argument) if isinstance(node, ast.Name)]
    replaced = {
        node: new for node in candidates if (new := replacements.get(node.id, node.id)) not in ("", node.id)
    }
    require(replaced, "no variable holds the training part")

    rows = parts[next(iter(replaced.values()))].rows
    for node in names:
        if node in replaced:
            part = parts[replaced[node]]
            require(part.rows.within(rows) and rows.within(part.rows), "the parts are of different splits")
            is_selection = isinstance(part.assignment.targets[0], ast.Name) and program.block(
                part.assignment
            ) is program.block(split)
            require(part.assignment is split or is_selection, "the part is of another split")
            require(
                part.whole not in collect_names(*part.assignment.targets), "the split overwrites its input"
            )
            require_unchanged(program, {node.id, replaced[node]}, part.assignment, call)
        elif not (node.id in parts and parts[node.id].rows.overlaps(rows) is False):
            is_table = infer_container(program, node) and not program.facts.is_text(node)
            overlaps = any(own.overlaps(rows) for own in program.facts.list_rows(node))
            require(not is_table and not overlaps, "another argument has an entry for each row")
    _require_only_training(program, call, replaced)
    return [Replace(node, name) for node, name in replaced.items()]


def _require_only_training(program: Program, call: ast.Call, replaced: dict[ast.Name, str]) -> None:
    """The rows must be passed for nothing but the training that is scored."""
    require(not program.mentions(*_PER_ROW_STATE), "the model has state for each training row")
    uses = (use for name in replaced.values() for use in program.uses(name))
    fits = (node for use in uses for node in program.ancestors(use) if isinstance(node, ast.Call))
    require(not any(get_callee_name(node) == "fit" for node in fits), "it is a deliberate refit on all rows")
    if function := program.facts.get_function(call):
        reads = [node.id for node in ast.walk(function) if isinstance(node, ast.Name)]
        given = [name for name, value in bind_arguments(function, call).items() if value in replaced]
        require(len(given) == len(replaced), "the rows are part of an argument")
        require(all(reads.count(name) == 1 for name in given), "the function has other uses for the rows")
    elif get_callee_name(call) != "fit":
        statement = program.statement(call)
        require(len(call.args) <= 3 and not get_keyword(call, "sampler"), "a sampler lists the rows")
        require(
            not any(any(find_later_readers(program, node.id, statement)) for node in replaced),
            "it is read later",
        )
        for name in collect_names(*getattr(statement, "targets", ())):
            require(
                role_in_name(name) == "train" or len(program.uses(name)) == 2, "the loader has other uses"
            )


def choose_on_existing_part(program: Program, finding: Finding) -> list[Edit]:
    """`evaluate(model, test_loader)` in the training loop becomes `evaluate(model, val_loader)`."""
    blamed = program.node_at(finding.mistake_at)
    require(any(role_in_name(name) == "validation" for name in program.assignments), "no validation set")
    parts = dict(_list_parts(program, blamed))
    validation = {
        _HELD_OUT_WORD.sub("", name): name
        for name, part in parts.items()
        if part.rows.origin.role == "validation"
    }
    require(validation, "no variable holds validation rows")
    last = max(
        (parts[name].assignment for name in validation.values()), key=lambda statement: statement.lineno
    )
    choice = program.within(program.block(last), blamed)
    require(not isinstance(choice, (ast.With, ast.If, ast.Try)), "the block may hold the final score too")
    free_variables = find_free_variables(program, choice)
    tests = {name for name in free_variables if name in parts and parts[name].rows.origin.role == "test"}
    renamed = {name: validation.get(_HELD_OUT_WORD.sub("", name), "") for name in tests}
    require(tests and all(renamed.values()), "a test variable has no counterpart")
    require(free_variables.isdisjoint(validation.values()), "the validation rows are used already")
    fits = [
        program.node_at(one.at)
        for one in finding.evidence
        if one.stage == "fit" and one.at.path == finding.mistake_at.path
    ]
    nodes = (node for root in (choice, *fits) for node in ast.walk(root) if isinstance(node, ast.Name))
    used_rows = {rows for node in nodes for rows in program.facts.list_rows(node)}
    for name, counterpart in renamed.items():
        require(
            not any(map(parts[counterpart].rows.overlaps, used_rows)), "the validation rows are trained on"
        )
        steps = [_list_preparations(program, one, choice) for one in (name, counterpart)]
        require(steps[0] == steps[1], "the two sets are prepared differently")
        readers = find_later_readers(program, name, choice)
        require(
            any(_may_evaluate(program, reader) for reader in readers), "the test rows would never be scored"
        )
    require_renamable(program, [choice], tests)
    require_contained(program, [choice], tests)
    require_unreported_scores(program, [choice], tests, tests)
    names = (node for node in ast.walk(choice) if isinstance(node, ast.Name) and node.id in tests)
    return [Replace(name, renamed[name.id]) for name in names]


def _may_evaluate(program: Program, statement: ast.stmt) -> bool:
    calls = (node for node in program.walk(statement) if isinstance(node, ast.Call))
    return any(
        get_callee_name(call).startswith(("score", "evaluate", "test", "predict"))
        or program.effect(call) == "metric"
        or program.facts.get_function(call)
        or program.facts.list_objects(call.func)
        for call in calls
    )


def _list_preparations(program: Program, name: str, reader: ast.stmt) -> list[str]:
    """The code that shapes `name` between the split and `reader`, without the words that state its role."""
    names, steps = {name}, []
    for statement in reversed(program.block(reader)[: program.position(reader)]):
        if not find_writers(program, names, [statement]):
            continue
        values: list[ast.AST] = [value for targets, value in list_assignments(statement) if targets & names]
        for value in values or [statement]:
            if not (isinstance(value, ast.expr) and _get_whole(program, value, 0)):
                steps.append(_BATCHING_OPTION.sub("", _HELD_OUT_WORD.sub("", ast.unparse(value))))
                names |= {
                    other for other in collect_names(value) if role_in_name(other) == role_in_name(name)
                }
    return steps


def _list_parts(program: Program, reader: ast.AST) -> Iterator[tuple[str, _Part]]:
    """The variables that hold a part of some split at `reader`."""
    for name in program.assignments:
        with suppress(NoFix):
            assignment = find_assignment(program, name, reader)
            (value,), index = find_values(program, name, reader), None
            match value:
                case ast.Subscript(unpacked, ast.Constant(int(position))) if value not in program.parents:
                    value, index = unpacked, position
            if value and (row_sets := program.facts.list_rows(value, index)):
                origin = row_sets[-1].origin
                if origin.split or origin.role:
                    yield name, _Part(assignment, row_sets[-1], _get_whole(program, value, index or 0))


def _get_whole(program: Program, value: ast.expr, index: int) -> str | None:
    """The variable of which `value`, or its item at `index`, is a selection of rows with nothing else changed."""
    match value:
        case ast.Call(_, [_, *_] as tables) if program.effect(value) == "split":
            position = index // 2 if is_plain_split(program, value) else 0
            return ast.unparse(tables[position]) if position < len(tables) else None
        case ast.Call(_, [ast.Name(name), _]) if program.dotted(value.func).endswith(".Subset"):
            return name
        case ast.Subscript(
            ast.Name(name) | ast.Attribute(ast.Name(name), "iloc"), ast.Slice() | ast.Name() as rows
        ):
            is_by_position = (
                isinstance(value.value, ast.Attribute) or infer_container(program, value.value) == "array"
            )
            return name if is_by_position or isinstance(rows, ast.Slice) else None
    return None


def _is_for_training(rows: Rows) -> bool:
    origin = rows.origin
    return origin.role == "train" or (origin.role is None and not origin.set_aside)
