"""Scores whose arithmetic is not recognised. A summary of a network's outputs is one once it ranks the epochs."""

import ast

from heldout.static.domain import scoring
from heldout.static.domain.attribution import find_given_rows
from heldout.static.domain.coercion import get_library_object, to_data
from heldout.static.domain.context import DomainContext, HeldOutPrediction
from heldout.static.domain.data import OPAQUE, TABLE, Data
from heldout.static.domain.marks import TrainingLoop
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import OUTPUT_MARKS, OutputSummary, Prediction, Residual, Score
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.provenance import NO_PROVENANCE, GapMark, Provenance, filter_marks
from heldout.static.interpreter.values import Call, Value, collect_provenance
from heldout.trace import Fit


def summarise_outputs(provenance: Provenance) -> Provenance:
    """Return the marks that stand for the networks' predictions in `provenance` once their rows are reduced."""
    predictions = filter_marks(provenance, Prediction)
    predictions += [
        prediction for residual in filter_marks(provenance, Residual) for prediction, _ in residual.scored
    ]
    summaries = (prediction.summary for prediction in predictions if prediction.model.is_network)
    return frozenset([*summaries, *filter_marks(provenance, OutputSummary)])


def attribute_result(context: DomainContext, result: Value, event_index: int) -> Value:
    """A function has predicted for held-out rows since `event_index`. Its numbers summarise those outputs.

    If it trains too, that holds only for the numbers which the loop over the held-out batches has changed.
    """
    events = context.events[event_index:]
    predictions = [event.prediction for event in events if type(event) is HeldOutPrediction]
    trains = any(type(event) is Fit for event in events)

    def mark(value: Value) -> Value:
        if not isinstance(value, Data) or value.kind > OPAQUE or value.library_object or value.is_integer:
            return value
        if any(type(own) in OUTPUT_MARKS for own in value.provenance):
            return value
        looped = [
            one
            for one in predictions
            if not value.provenance.isdisjoint(one.loops[len(context.loops) :][-1:])
        ]
        summaries = frozenset(one.summary for one in (looped or ([] if trains else predictions)))
        return value.derive(summaries) if summaries else value

    if predictions and isinstance(result, Sequence) and result.kind == "tuple":
        return result.derive(map(mark, result.items))
    if predictions and type(result) is Dictionary and not result.is_open:
        return Dictionary((key, mark(value)) for key, value in result.pairs)
    return mark(result) if predictions else result


def summarise_unknown_call(context: DomainContext, call: Call, gap: GapMark) -> Provenance:
    """A function without source that is given a trained network and held-out rows evaluates one on the other."""
    networks = [
        model
        for model in map(get_library_object, call.values)
        if model and model.is_network and model.trained
    ]
    given = find_given_rows(call.values) if len(networks) == 1 and context.loops else []
    if len(given) != 1 or given[0].origin.role == "train":
        return NO_PROVENANCE
    output = scoring.predict(
        context, networks[0], Data(TABLE, frozenset({gap}), given[0]), given[0].origin.name or ""
    )
    return summarise_outputs(output.provenance)


def _is_result_of_epoch(context: DomainContext, prediction: Prediction) -> bool:
    fit = prediction.fit
    if not prediction.model.is_network or prediction.trained_on is not None or fit is None:
        return False
    is_within_batch = (
        prediction.is_of_batch and bool(prediction.loops) and prediction.loops[-1] in context.loops
    )
    return not is_within_batch and any(
        prediction.model.initialization_order < loop.order < fit.order for loop in context.loops
    )


def infer_scores(context: DomainContext, node: ast.AST, operands: list[Value]) -> Provenance:
    """Return the scores of `operands`, which are ranked here, if no metric has made any."""
    # An unknown function of a table may return a number, which it must be if it decides a branch.
    is_test = getattr(context.interpreter.statement, "test", None) is node
    is_per_row = any(isinstance(value, Data) and value.kind == TABLE for value in operands) and not is_test
    if not context.loops or is_per_row:
        return NO_PROVENANCE
    provenance = collect_provenance(operands)
    if filter_marks(provenance, Score):
        return NO_PROVENANCE
    predictions = {
        *filter_marks(provenance, Prediction),
        *(summary.prediction for summary in filter_marks(provenance, OutputSummary)),
        *(prediction for residual in filter_marks(provenance, Residual) for prediction, _ in residual.scored),
    }
    scored = [
        (prediction, prediction.features)
        for prediction in sorted(predictions, key=lambda prediction: prediction.order)
        # Outputs for the training rows may be those of a whole graph, of which a mask selects some.
        if _is_result_of_epoch(context, prediction)
        and prediction.fit
        and not prediction.features.rows.overlaps(prediction.fit.features.rows)
    ]
    return scoring.record_scores(context, node, "score", Residual(scored, [])) if scored else NO_PROVENANCE


def list_scores(context: DomainContext, call: Call) -> list[Score]:
    """Return the scores that a scheduler or an early stopper is given."""
    return filter_marks(call.provenance | infer_scores(context, call.node, call.values), Score)


def score_by_labels(
    context: DomainContext, metric: str, call: Call, predictions: Value | None
) -> Data | None:
    """Predictions that were lost are taken to be the last model's, on the rows of the held-out labels.

    The evaluation stays unverified, but a choice that it decides is made on those rows whatever the model is.
    """
    arguments = [to_data(value) for value in call.values[:2]]
    predicted = to_data(predictions)
    labels = next((data for data in arguments if data is not predicted and data.kind >= OPAQUE), None)
    gap = predicted.gap or predicted.rows.gap
    if gap is None or labels is None or labels.rows.origin.role not in ("test", "validation"):
        return None
    model = context.get_last_model()
    if model is None or model.fit is None or labels.rows.overlaps(model.fit.features.rows):
        model = LibraryObject("model", None, [], {})
    inputs = Data(labels.kind, frozenset({gap}), labels.rows)
    output = scoring.predict(context, model, inputs, labels.rows.origin.name or "")
    if predicted.mask:  # a comparison, whose limit a loop may vary
        output.provenance = output.provenance.union(filter_marks(predicted.provenance, TrainingLoop))
    return scoring.apply_metric(context, metric, call.with_args(output, labels))
