"""Choices among the epochs of one training: early stopping, checkpoints and the best score so far."""

import ast

from heldout.static.domain.choices import record_choice
from heldout.static.domain.coercion import get_library_object
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, SCALAR, Data
from heldout.static.domain.marks import ChoiceMark, StepMark
from heldout.static.domain.merging import add_scalar_provenance
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import Prediction, Residual, Score, ScoreComparison, Weights
from heldout.static.interpreter.containers import Container
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.paths import list_cases
from heldout.static.interpreter.provenance import Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import TRUE, Constant, Value


def select_epoch_per_fold(context: DomainContext, node: ast.AST, provenance: Provenance) -> bool:
    """Record `scores.max(axis=1)` for a matrix of folds and epochs. Returns whether it is one."""
    scores = filter_marks(provenance, Score)
    is_matrix = bool(scores) and all(
        score.is_in_history
        and score.evaluation.features.rows.origin.is_fold
        and score.fit
        and not score.fit.swept
        for score in scores
    )
    if is_matrix:
        record_best_epoch(context, node, scores)
    return is_matrix


def record_best_epoch(context: DomainContext, node: ast.AST, scores: list[Score]) -> None:
    """The best score over epochs is a result only on test rows. On others it merely tracks progress."""
    scores = [score for score in scores if score.evaluation.features.rows.origin.role != "train"]
    if {score.evaluation.features.rows.origin.role for score in scores} != {"test"}:
        return
    at, what = context.locate(node), f"`{context.quote(node)}`"
    evaluations = {score.evaluation for score in scores}

    def record_unless_acted_on() -> None:
        choices = (event for event in context.events if type(event) is ChoiceMark)
        if all(evaluations.isdisjoint(choice.evaluations) for choice in choices):
            record_choice(context, at, "stop", what, scores, picks_epoch=True)

    # The rest of the loop may save a checkpoint by the same score, which is the line to blame.
    if loop := next((score.epoch_loop for score in scores if score.epoch_loop in context.loops), None):
        loop.exit_callbacks.append(record_unless_acted_on)
    else:
        record_unless_acted_on()


def is_during_training(context: DomainContext, comparison: ScoreComparison) -> bool:
    return any(
        score.epoch_loop in context.loops and not score.is_per_threshold for score in comparison.scores
    )


def record_early_stopping(
    context: DomainContext, provenance: Provenance | None = None, *, picks_epoch: bool = True, what: str = ""
) -> None:
    """Training is stopped, saved or slowed here. That is a choice if the score of an epoch decided it."""
    what = what or ("checkpoint saving" if provenance is None else "early stopping")
    for comparison in filter_marks(
        context.interpreter.control if provenance is None else provenance, ScoreComparison
    ):
        if comparison not in context.decided.slots and is_during_training(context, comparison):
            context.heap.write(context.decided, comparison, TRUE)
            record_choice(
                context,
                comparison.at,
                "stop",
                what,
                comparison.scores,
                picks_epoch=picks_epoch,
            )


def _holds_only_scalars(value: Value, depth: int = 3) -> bool:
    """A record of scores and counters is no model."""
    if isinstance(value, Data):
        return value.kind == SCALAR or (value.kind <= OPAQUE and bool(filter_marks(value.provenance, Score)))
    if (state := get_library_object(value)) and (state.trained or state.is_network):
        return False
    if isinstance(value, Instance):
        members = [member for name, member in value.slots.items() if isinstance(name, str)]
    elif isinstance(value, Container):
        members = list(value.iterate_members())
    else:
        return isinstance(value, Constant)
    cases = [case for member in members for case in list_cases(member)]
    return depth > 0 and bool(cases) and all(_holds_only_scalars(case, depth - 1) for case in cases)


def on_guarded_assignment(context: DomainContext, target: ast.expr, value: Value) -> Value:
    sets_learning_rate = isinstance(target, ast.Subscript) and getattr(target.slice, "value", None) == "lr"
    keeps_model = any(
        isinstance(case, (LibraryObject, Instance)) and not _holds_only_scalars(case)
        for case in list_cases(value)
    )
    if (
        sets_learning_rate
        or keeps_model
        or any(type(mark) in (Prediction, Weights) for mark in value.provenance)
    ):
        what = "the learning-rate schedule" if sets_learning_rate else "the best-so-far comparison"
        record_early_stopping(context, picks_epoch=not sets_learning_rate, what=what)
    return add_scalar_provenance(value, remove_marks(context.interpreter.control, Residual, StepMark))
