"""Once a choice is made on validation rows, its scores must not be reported as test scores."""

import ast
import re
from collections.abc import Iterator

from heldout.fixes.bindings import find_values
from heldout.fixes.edits import require
from heldout.fixes.effects import (
    collect_names,
    find_dependents,
    find_free_variables,
    get_callee_name,
    get_keyword,
    list_assignments,
    list_following_statements,
)
from heldout.fixes.program import Program
from heldout.fixes.readers import has_hidden_reader

# These return the position or the key of the best score, not the score.
_SELECTORS = frozenset({"argmax", "argmin", "nanargmax", "nanargmin", "argsort", "idxmax", "idxmin", "index"})
_BEST_SCORE_ATTRIBUTES = frozenset(
    {"best_value", "best_values", "best_score", "best_score_", "get_best_score"}
)
_CURVE_ATTRIBUTES = frozenset({"history", "evals_result", "evals_result_", "trials", "trials_dataframe"})
# Calls that display a value, or store it where `list_assignments` follows it.
_TRANSIENT_SINKS = frozenset({
    "print", "pprint", "display", "debug", "info", "warning", "set_postfix", "set_description", "report",
    "append", "extend", "update", "step",
})  # fmt: skip
_WRITER_NAME = re.compile(r"write|save|dump|to_(csv|json|parquet|pickle|excel|sql)")
_TEST_LABEL = re.compile(r"(?i)(?<![a-z])(test|hold.?out|held.?out)")


def require_final_score(program: Program, choice: ast.stmt, features: str, labels: str) -> None:
    """Predictions for the test `features` that depend on `choice` must be compared with the test `labels`."""
    predictions = {features}
    for statement in find_dependents(program, choice):
        for names, value in list_assignments(statement):
            predictions |= names if predictions & collect_names(value) else set()
        for node in program.walk(statement):
            is_score = isinstance(node, (ast.Compare, ast.BinOp)) or (
                isinstance(node, ast.Call)
                and (
                    program.effect(node) == "metric"
                    or get_callee_name(node) in ("score", "evaluate")
                    or _calls_user_function(program, node)
                )
            )
            if is_score and labels in collect_names(node) and predictions & collect_names(node):
                return
    require(False, "the chosen model is never scored on the test rows")


def require_unreported_scores(
    program: Program, region: list[ast.stmt], tables: set[str], labels: set[str]
) -> None:
    """In `region`, `tables` become validation rows. Scores are computed from those that hold `labels`."""
    scores = _propagate_names(program, region, labels) - labels
    require(not any(map(_TEST_LABEL.search, scores)), "a validation score would be named as a test score")
    _require_unlabelled_output(program, region, _propagate_names(program, region, tables))
    variables = {
        name
        for statement in region
        if not isinstance(statement, ast.FunctionDef)
        for name in collect_names(statement)
    }
    scores &= variables
    require(not has_hidden_reader(program, scores, region[-1]), "a validation score may be read out of order")

    shows_curve = has_test_legend = False
    for statement in list_following_statements(program, region[0]):
        if statement in region:
            continue
        nodes = list(program.walk(statement))
        operands = (operand for node in nodes for operand in _list_operands(node))
        live = scores & find_free_variables(program, statement)
        require(not any(_holds_score(program, operand, live) for operand in operands), "a score is used")
        if isinstance(statement, ast.Assign):
            scores -= collect_names(*statement.targets)
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        is_labelled = any(map(_TEST_LABEL.search, _list_strings(statement)))
        require(attributes.isdisjoint(_BEST_SCORE_ATTRIBUTES), "the best validation score is reported")
        require(not is_labelled or attributes.isdisjoint(_CURVE_ATTRIBUTES), "a curve is labelled as test")
        shows_curve |= not attributes.isdisjoint(_CURVE_ATTRIBUTES)
        has_test_legend |= is_labelled and "legend" in attributes
    require(not (shows_curve and has_test_legend), "a validation curve would be labelled as test")


def _list_operands(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions that the statement `node` evaluates, without its targets and nested statements."""
    for child in ast.iter_child_nodes(node) if isinstance(node, (ast.stmt, ast.withitem)) else ():
        if isinstance(child, ast.expr) and not isinstance(getattr(child, "ctx", None), (ast.Store, ast.Del)):
            yield child


def _propagate_names(program: Program, region: list[ast.stmt], sources: set[str]) -> set[str]:
    """`sources`, and the variables that `region` computes from them."""
    assignments = [pair for statement in region for pair in list_assignments(statement)]
    derived, previous_count = set(sources), 0
    while len(derived) > previous_count:  # a loop iteration reads what the previous one stored
        previous_count = len(derived)
        for names, value in assignments:
            derived |= names if _holds_score(program, value, derived) else set()
    return derived


def _require_unlabelled_output(program: Program, region: list[ast.stmt], results: set[str]) -> None:
    """`results` may be displayed, but not under a test label, and not saved for readers that expect test rows."""
    is_displayed = False
    for node in (node for statement in region for node in program.walk(statement)):
        if isinstance(node, ast.Call) and _WRITER_NAME.match(get_callee_name(node)):
            require(not _holds_score(program, node, results), "validation results would be saved")
        if isinstance(node, ast.Expr) and _holds_score(program, node.value, results):
            require(_is_transient(program, node.value), "validation results would be saved")
            is_displayed |= isinstance(node.value, ast.Call) and get_callee_name(node.value) != "append"
    labelled: list[ast.AST] = list(region)
    if is_displayed:
        preceding = program.block(region[-1])[: program.position(region[-1])]
        # A statement that shows the test rows' own size or contents is not a heading.
        labelled += (
            statement
            for statement in preceding
            if isinstance(statement, ast.Expr)
            and isinstance(statement.value, ast.Call)
            and results.isdisjoint(collect_names(statement))
        )
    require(
        not any(map(_TEST_LABEL.search, _list_labels(program, labelled))),
        "a validation result would be labelled as test",
    )


def _is_transient(program: Program, node: ast.expr, callers: frozenset[str] = frozenset()) -> bool:
    """Is the expression statement `node` known to write no file and to call no external service?"""
    if not isinstance(node, ast.Call):
        return True
    name, qualified_name = get_callee_name(node), program.dotted(node.func)
    if name in program.definitions:
        return name in callers or all(
            _is_transient(program, child.value, callers | {name})
            for definition in program.definitions[name]
            for child in program.walk(definition)
            if isinstance(child, ast.Expr)
        )
    if qualified_name:
        return qualified_name.startswith(
            ("matplotlib.", "seaborn.", "logging.", "pprint.", "IPython.", "tqdm.")
        )
    return name in _TRANSIENT_SINKS and not get_keyword(node, "file")


def _list_labels(program: Program, roots: list[ast.AST]) -> Iterator[str]:
    """The strings and keyword names in `roots`, and in the constants and functions that they refer to."""
    pending, visited = list(roots), set(roots)
    while pending:
        root = pending.pop()
        yield from _list_strings(root)
        for node in ast.walk(root):
            referenced: list[ast.AST] = []
            if isinstance(node, ast.keyword) and node.arg:
                yield node.arg
            elif isinstance(node, ast.Call):
                referenced += program.definitions.get(get_callee_name(node), ())
                referenced += filter(None, [program.facts.get_function(node)])
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node in program.parents:
                values = find_values(program, node.id, node)
                referenced += (value for value in values if value and _is_template(value))
            pending += (target for target in referenced if target not in visited)
            visited.update(referenced)


def _is_template(node: ast.expr) -> bool:
    return isinstance(node, (ast.Constant, ast.JoinedStr, ast.List, ast.Tuple, ast.Dict, ast.Lambda)) or (
        isinstance(node, ast.BinOp) and (_is_template(node.left) or _is_template(node.right))
    )


def _calls_user_function(program: Program, call: ast.Call) -> bool:
    name = get_callee_name(call)
    return name in program.definitions or (isinstance(call.func, ast.Name) and name in program.assignments)


def _holds_score(program: Program, node: ast.AST, scores: set[str]) -> bool:
    match node:
        case ast.Name(name):
            return name in scores
        case ast.Attribute(_, name) if name in _BEST_SCORE_ATTRIBUTES:
            return True
        case ast.Call() if get_callee_name(node) in _SELECTORS or get_callee_name(node).startswith("fit"):
            return False
        case ast.Call(ast.Name("max" | "min"), _, [ast.keyword("key", ast.Attribute(_, "get"))]):
            return False
        case ast.Call() if program.effect(node) == "train":
            return False
        case ast.Call() if program.effect(node) == "metric" and "thresholds" in getattr(
            program.callee(node), "traits", ()
        ):
            return False
    return any(_holds_score(program, child, scores) for child in ast.iter_child_nodes(node))


def _list_strings(node: ast.AST) -> Iterator[str]:
    for part in ast.walk(node):
        if isinstance(part, ast.Constant) and isinstance(part.value, str):
            yield part.value
