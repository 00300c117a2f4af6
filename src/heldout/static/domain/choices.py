"""Records a choice, and tells whether some scores stand for several candidates."""

import ast
from collections.abc import Iterable

from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import Data
from heldout.static.domain.marks import ChoiceMark, TrainingLoop
from heldout.static.domain.rows import SymbolicRows
from heldout.static.domain.scores import RocPosition, Score
from heldout.static.domain.views import get_column_names
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.provenance import Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import Value
from heldout.trace import ChoiceKind, Evaluation, Location

MAX_COMPARED_SCORES = 64


def _is_validation(evaluation: Evaluation) -> bool:
    origin = evaluation.features.rows.origin
    return origin.is_fold or origin.role == "validation" or (origin.role is None and origin.set_aside)


def record_choice(
    context: DomainContext,
    at: Location,
    kind: ChoiceKind,
    what: str,
    scores: Iterable[Score],
    *,
    picks_epoch: bool = False,
) -> ChoiceMark:
    condition, scores = context.condition, list(scores)
    feasible = (score.evaluation for score in scores if score.evaluation.condition.is_compatible(condition))
    evaluations = sorted(feasible, key=lambda evaluation: evaluation.order)
    # A table of results mixes the scores. On a path that has a validation score, the choice is taken to use it.
    validating = list(filter(_is_validation, evaluations))
    paths = {evaluation.condition for evaluation in validating}
    others = [other for other in evaluations if not any(map(other.condition.is_compatible, paths))]
    groups = [validating, others] if validating and others else [validating or others]
    recorded = [
        ChoiceMark(at, read_clock(), kind, what, tuple(group), condition=condition, picks_epoch=picks_epoch)
        for group in groups
    ]
    settings = {score.setting for score in scores if score.is_per_threshold} or {"threshold"}
    setting = settings.pop() if len(settings) == 1 else "unknown"
    for choice in recorded:
        choice.caller, choice.setting = context.caller, setting
    context.events.extend(recorded)
    return recorded[0]


def _has_distinct_candidates(scores: list[Score]) -> bool:
    """Whether two scores that one run can compute belong to different models."""
    described = (
        ((score.fit.family, score.fit.candidate) if score.fit else score.prediction.model, score.evaluation)
        for score in sorted(scores, key=lambda score: score.order)[-MAX_COMPARED_SCORES:]
    )
    compared = list(described)
    return any(
        candidate != other_candidate
        and one.score != other.score
        and one.condition.is_compatible(other.condition)
        for index, (candidate, one) in enumerate(compared)
        for other_candidate, other in compared[:index]
    )


def _restores_candidates(score: Score, loop: TrainingLoop) -> bool:
    """Each iteration of `loop` loads other weights, and scores them on the same rows."""
    model, rows = score.prediction.model, score.prediction.features.rows
    if not model.is_network or loop.order > model.initialization_order or loop.is_over_folds:
        return False
    if score.fit and (
        score.fit.order > loop.order or (model.created_at > loop.order and not model.restored_from)
    ):
        return False  # trained in the loop, or a copy of one model
    return isinstance(rows, SymbolicRows) and _are_older(rows, loop)


def _are_older(rows: SymbolicRows, loop: TrainingLoop) -> bool:
    splits = (own.split for subset in rows.subsets for own in subset.partitions)
    return all(source.created_at < loop.order for source in rows.sources) and all(
        split and split.order < loop.order for split in splits
    )


def has_multiple_candidates(scores: list[Score], running_loops: tuple[object, ...] = ()) -> bool:
    """Whether the scores stand for several candidates. Each of `running_loops` has given only one so far."""
    scores = [score for score in scores if not (score.fit and score.fit.baseline)]
    if _has_distinct_candidates(scores):
        return True
    for score in scores:
        loops, fit = [loop for loop in score.loops if loop not in running_loops], score.fit
        if score.is_per_threshold and (loops or not score.loops or score.evaluation.metric.endswith("curve")):
            return True
        if loops and fit and (fit.swept or score.prediction.is_staged):
            return True
        if any(_restores_candidates(score, loop) for loop in loops):
            return True
        refitting = [
            loop
            for loop in loops
            if fit and loop.order < fit.order and not (loop.is_over_groups or loop.is_over_targets)
        ]
        if any(
            score.epoch_loop is None or loop.order < score.prediction.model.initialization_order
            for loop in refitting
        ):
            return True
    return False


def record_selection(context: DomainContext, node: ast.AST, scores: list[Score]) -> ChoiceMark:
    kind: ChoiceKind = "threshold" if any(score.is_per_threshold for score in scores) else "tune"
    return record_choice(context, context.locate(node), kind, f"`{context.quote(node)}`", scores)


def mark_roc_position(context: DomainContext, node: ast.AST, provenance: Provenance) -> Provenance:
    """A position on a ROC curve gives metrics such as the FPR at 95% TPR. It is no choice by itself."""
    what = f"`{context.quote(node)}`"
    return provenance | {RocPosition(context.locate(node), what, filter_marks(provenance, Score))}


def select_threshold(context: DomainContext, index: Provenance) -> None:
    """The thresholds of a curve are indexed by a value with the provenance `index`."""
    for position in filter_marks(index, RocPosition):
        record_choice(context, position.at, "threshold", position.what, position.scores)


def select_score_column(results: Data, name: Value | None) -> Provenance:
    """Return the provenance of a table of results, with only the scores of the column `name`."""
    scores = (results.score_columns or {}).get(next(iter(get_column_names(name) or ()), "")) if name else None
    return results.provenance if scores is None else remove_marks(results.provenance, Score) | scores
