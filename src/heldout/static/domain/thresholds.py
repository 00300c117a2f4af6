"""Decision thresholds that are statistics of a model's outputs: a quantile, or a mean plus some deviations."""

import ast

from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import ROW, SUMMARY, TABLE, Data
from heldout.static.domain.marks import ChoiceMark, ThresholdMark, TrainingLoop
from heldout.static.domain.scores import Prediction, Residual, RocPosition, Score
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks
from heldout.static.interpreter.values import Call, Value

_STATISTICS = frozenset(
    {"percentile", "quantile", "median", "mean", "nanpercentile", "nanquantile", "nanmedian", "nanmean"}
)


def _holds_outputs(data: Data) -> bool:
    provenance = data.provenance
    return data.kind > SUMMARY and bool(
        filter_marks(provenance, Prediction) or filter_marks(provenance, Residual)
    )


def mark_statistic(context: DomainContext, call: Call, name: str, data: Data) -> Provenance:
    if name not in _STATISTICS or data.kind == ROW or data.mask or not _holds_outputs(data):
        return NO_PROVENANCE
    mark = ThresholdMark(context.locate(call.node), f"`{context.quote(call.node)}`", data.rows)
    for residual in filter_marks(data.provenance, Residual):
        if residual.is_signed and len(residual.scored) == 1:
            mark.setting, mark.rows = "calibration", residual.scored[0][1].rows
    return frozenset({mark})


def mark_order_statistic(context: DomainContext, node: ast.AST, ordered: Data) -> Provenance:
    """`np.sort(scores)[-count]` is a quantile of the outputs."""
    is_quantile = ordered.kind == TABLE and _holds_outputs(ordered)
    mark = ThresholdMark(context.locate(node), f"`{context.quote(node)}`", ordered.rows)
    return frozenset({mark} if is_quantile else ())


def mark_curve_point(context: DomainContext, node: ast.AST, index: Provenance) -> Provenance:
    """`thresholds[index]` is read where a rate of the curve reaches a required value."""
    if any(type(mark) in (ChoiceMark, RocPosition) for mark in index):
        return NO_PROVENANCE
    scored = {
        score.evaluation.features.rows for score in filter_marks(index, Score) if score.is_per_threshold
    }
    return frozenset(ThresholdMark(context.locate(node), f"`{context.quote(node)}`", rows) for rows in scored)


def apply_threshold(result: Data, left: Value, right: Value) -> None:
    """`result` compares `left` with `right`, one of which may be the outputs and the other their statistic."""
    for outputs, limit in ((left, right), (right, left)):
        if (
            isinstance(outputs, Data)
            and isinstance(limit, Data)
            and limit.kind <= SUMMARY
            and _holds_outputs(outputs)
        ):
            for loop in filter_marks(limit.provenance, TrainingLoop):
                loop.varies_threshold = True
            marks = filter_marks(limit.provenance, ThresholdMark)
            result.provenance |= {
                ThresholdMark(mark.at, mark.what, mark.rows, is_applied=True) for mark in marks
            }


def apply_offset(result: Data, outputs: Value, offset: Value) -> None:
    """`predicted + mean(labels - predicted)` corrects the outputs by a statistic of their own errors."""
    if not (isinstance(outputs, Data) and isinstance(offset, Data) and offset.kind <= SUMMARY < outputs.kind):
        return
    marks = [mark for mark in filter_marks(offset.provenance, ThresholdMark) if mark.setting == "calibration"]
    if any(type(mark) is Prediction for mark in outputs.provenance if marks):
        result.provenance |= {
            ThresholdMark(mark.at, mark.what, mark.rows, True, "calibration") for mark in marks
        }


def list_applied(provenance: Provenance) -> list[ThresholdMark]:
    return [mark for mark in filter_marks(provenance, ThresholdMark) if mark.is_applied]


def record_choices(context: DomainContext, thresholds: list[ThresholdMark], scores: list[Score]) -> None:
    """A threshold is a choice on the rows that it was computed from, if the same rows then score it."""
    for mark in thresholds:
        evaluations = tuple(
            score.evaluation for score in scores if score.evaluation.features.rows.within(mark.rows)
        )
        if evaluations:
            choice = ChoiceMark(
                mark.at, read_clock(), "threshold", mark.what, evaluations, condition=context.condition
            )
            choice.caller, choice.setting = context.caller, mark.setting
            context.events.append(choice)
