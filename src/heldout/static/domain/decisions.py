"""The code that acts on scores: `argmax`, a best-so-far test, the exit from a loop."""

import ast
import re
from collections.abc import Iterable

from heldout.static.domain.choices import (
    MAX_COMPARED_SCORES,
    has_multiple_candidates,
    mark_roc_position,
    record_choice,
    record_selection,
)
from heldout.static.domain.context import DomainContext
from heldout.static.domain.epochs import is_during_training, record_best_epoch, record_early_stopping
from heldout.static.domain.implicit_scores import summarise_outputs
from heldout.static.domain.marks import F_SCORE, ChoiceMark, StepMark
from heldout.static.domain.scores import Residual, Score, ScoreComparison
from heldout.static.interpreter.provenance import Provenance, filter_marks
from heldout.static.interpreter.syntax import iterate_statements, iterate_targets
from heldout.static.interpreter.values import TRUE, Slice, Value, get_constant

_MAX_RANGE_DISTANCE = 5  # lines between a maximum and a minimum that are reported together


_TABULAR_METRICS = ("confusion", "report", "crosstab")  # their largest entry ranks nothing


def selects_extreme(key: Value) -> bool:
    """Whether `key` takes the first or the last few items of a sorted list."""
    if not isinstance(key, Slice):
        return get_constant(key) in (0, -1)
    low, high = get_constant(key.low), get_constant(key.high)
    is_head = key.low is None and isinstance(high, int) and high > 0
    return is_head or (key.high is None and isinstance(low, int) and low < 0)


def select_best(
    context: DomainContext, node: ast.AST, provenance: Provenance, *, is_running: bool = False
) -> Provenance:
    """`max`, `argmin` and the like. `is_running` is for `best = max(best, score)` inside the loop."""
    scores = [
        score
        for score in filter_marks(provenance, Score)
        if score.is_per_threshold or not any(word in score.evaluation.metric for word in _TABULAR_METRICS)
    ]
    metrics = {score.evaluation.metric for score in scores}
    if metrics == {"precision_recall_curve"} and F_SCORE not in provenance:
        return mark_roc_position(context, node, provenance)  # such as the recall at a fixed precision
    if has_multiple_candidates(scores, () if is_running else context.loops):
        if _completes_range(context, node):
            return provenance
        return provenance | {record_selection(context, node, scores)}
    # A running maximum has an operand that an earlier iteration assigned; a clipped score has none.
    is_stored_back = is_running and _assigns_operand(context.interpreter.statement, node)
    if any(
        score.epoch_loop in provenance or (is_stored_back and score.epoch_loop in context.loops)
        if is_running
        else score.is_in_history
        for score in scores
    ):
        record_best_epoch(context, node, scores)
    return provenance


def _completes_range(context: DomainContext, node: ast.AST) -> bool:
    """`max(scores)` beside `min(scores)` describes their spread. The earlier of the two is then withdrawn."""
    code = f"`{context.quote(node)}`"
    opposite = re.sub(r"\b(max|min)(?=\()", lambda match: "min" if match[0] == "max" else "max", code)
    earlier = (
        event for event in reversed(context.events[-MAX_COMPARED_SCORES:]) if type(event) is ChoiceMark
    )
    first = next((choice for choice in earlier if choice.what == opposite != code), None)
    if first and abs(first.at.line - context.locate(node).line) <= _MAX_RANGE_DISTANCE:
        first.evaluations = ()
        return True
    return False


def _assigns_operand(statement: ast.AST, call: ast.AST) -> bool:
    """`self.best = max(self.best, score)`."""
    if not (isinstance(statement, ast.Assign) and isinstance(call, ast.Call) and statement.value is call):
        return False
    return ast.unparse(statement.targets[0]) in map(ast.unparse, call.args)


def _is_read_after(context: DomainContext, node: ast.If | ast.IfExp, names: set[str]) -> bool:
    interpreter = context.interpreter
    scope = interpreter.frames[-1].function.node if interpreter.frames else interpreter.source.tree
    if any(
        isinstance(one, ast.Global) and names.intersection(one.names) for one in iterate_statements(scope)
    ):
        scope = interpreter.source.tree
    return bool(names) and any(
        isinstance(other, (ast.Name, ast.Attribute))
        and (other.id if isinstance(other, ast.Name) else other.attr) in names
        and isinstance(other.ctx, ast.Load)
        and other.lineno > node.lineno
        for other in ast.walk(scope)
    )


def _keeps_best(context: DomainContext, node: ast.If | ast.IfExp, targets: list[ast.expr]) -> bool:
    """Whether the branch assigns what its test reads, and the program uses that value afterwards."""
    if isinstance(node, ast.IfExp):
        targets = [node.body, node.orelse]  # one of them is the best so far
    holders = []
    for target in targets:
        while isinstance(target, ast.Subscript):
            target = target.value
        holders.append(target)
    variables = {holder.id for holder in holders if isinstance(holder, ast.Name)}
    attributes = {holder.attr for holder in holders if isinstance(holder, ast.Attribute)}
    attributes &= {part.attr for part in ast.walk(node.test) if isinstance(part, ast.Attribute)}
    variables &= _collect_names([node.test])
    if _is_read_after(context, node, variables | attributes):
        return True
    return any("best" in name.lower() for name in attributes)  # a tracker's state, which its owner reads


def on_branch(context: DomainContext, node: ast.If | ast.IfExp, provenance: Provenance) -> Provenance:
    """Return the marks that decide whether the branches run. A best-so-far test is a choice at once."""
    comparisons = filter_marks(provenance, ScoreComparison)
    if not comparisons and _asks_object(node.test) and (scores := filter_marks(provenance, Score)):
        comparisons = [ScoreComparison(context.locate(node.test), scores, is_against_constant=True)]
    for comparison in comparisons:
        if comparison in context.decided.slots:
            continue
        comparison.at = context.locate(node.test)
        if comparison.is_against_constant:
            continue
        targets = list(iterate_targets(iterate_statements(node)))
        if is_during_training(context, comparison):
            if _keeps_best(context, node, targets):
                record_best_epoch(context, node.test, comparison.scores)
            continue
        is_best_so_far = (
            context.interpreter.unroll_factor > 1
            and not _collect_names(targets).isdisjoint(_collect_names([node.test]))
            and not any(score.epoch_loop for score in comparison.scores)
        )
        selects = (
            not _is_remark(context, node)
            if isinstance(node, ast.IfExp)
            else bool(targets) or _ends_in_jump(node)
        )
        if selects and (is_best_so_far or has_multiple_candidates(comparison.scores)):
            context.heap.write(context.decided, comparison, TRUE)
            record_selection(context, node.test, comparison.scores)
    # Such a step selects features: `if importance > 0.1: kept.append(name)`.
    steps = [step for step in filter_marks(provenance, StepMark) if step.reads_labels or step.relates]
    return frozenset(
        [*comparisons, *filter_marks(provenance, Residual), *steps, *summarise_outputs(provenance)]
    )


def _is_remark(context: DomainContext, node: ast.IfExp) -> bool:
    """A choice between two sentences comments on the scores. One between two names may select a model."""
    texts = (
        isinstance(branch, (ast.Constant, ast.Name)) and get_constant(context.interpreter.evaluate(branch))
        for branch in (node.body, node.orelse)
    )
    return all(isinstance(text, str) and text.count(" ") > 2 for text in texts)


def _asks_object(test: ast.expr) -> bool:
    """`tracker.improved`, `stopper.should_stop()`: an object without source has compared the scores that it was given."""
    if isinstance(test, ast.BoolOp):
        return any(map(_asks_object, test.values))
    test = test.operand if isinstance(test, ast.UnaryOp) else test
    return isinstance(test.func if isinstance(test, ast.Call) and not test.args else test, ast.Attribute)


def _ends_in_jump(node: ast.If) -> bool:
    """`if score <= best: continue` guards the rest of the block. A returned value is itself selected."""
    return any(
        isinstance(last, (ast.Continue, ast.Break))
        or (isinstance(last, ast.Return) and _is_selected(last.value))
        for last in (*node.body[-1:], *node.orelse[-1:])
    )


def _is_selected(returned: ast.expr | None) -> bool:
    """A flag that is returned beside the scores is a verdict on them."""
    first = returned.elts[0] if isinstance(returned, ast.Tuple) and returned.elts else None
    return returned is not None and not isinstance(getattr(first, "value", None), bool)


def _collect_names(trees: Iterable[ast.AST]) -> set[str]:
    return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


def on_loop_exit(context: DomainContext, provenance: Provenance) -> None:
    """A loop that ends once a score is high enough stops the training, or selects its last candidate."""
    if not context.loops:
        return
    loop, is_break = context.loops[-1], isinstance(context.interpreter.statement, ast.Break)
    while_test = getattr(loop.statement, "test", None)
    for comparison in filter_marks(provenance, ScoreComparison):
        leaves_one_loop = is_break or (while_test and comparison.at == context.locate(while_test))
        # The loops inside a metric train nothing.
        scores = [
            score
            for score in comparison.scores
            if loop is score.epoch_loop or (score.fit and score.fit.order > loop.order)
        ]
        if scores or not leaves_one_loop:
            record_early_stopping(context, frozenset({comparison}))
        if leaves_one_loop and comparison not in context.decided.slots and has_multiple_candidates(scores):
            context.heap.write(context.decided, comparison, TRUE)
            record_choice(context, comparison.at, "tune", "the exit from this loop", scores)
