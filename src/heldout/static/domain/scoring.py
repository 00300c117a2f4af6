"""Predictions, and the scores that are computed from them."""

import ast
import re
from dataclasses import replace
from functools import lru_cache
from typing import cast

from heldout.gaps import Gap, GapReason
from heldout.static.domain import attribution, pipelines, relatives, thresholds
from heldout.static.domain.coercion import to_data
from heldout.static.domain.context import DomainContext, HeldOutPrediction
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, TABLE, Data, create_scalar
from heldout.static.domain.marks import (
    Column,
    ExportMark,
    ResampleMark,
    StepMark,
    TimeOrderMark,
    TrackedFeatures,
    TrainingLoop,
)
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import SymbolicRows, unite_rows
from heldout.static.domain.scores import Prediction, Residual, Score, restrict_features
from heldout.static.domain.selection import select_weighted_rows
from heldout.static.interpreter.containers import Container
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.provenance import GapMark, Mark, Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import Call, Value, get_constant
from heldout.trace import CallPath, Evaluation, Fit, Location, Step

_METRIC_WORDS = re.compile(
    r"score|loss|error(?!bar)|accura|acc\b|auc|r?mse|rmsle|mae|mape|(?<!geo|sym|ara)metric|(?<!retri)eval|crit"
    r"|entropy|f1(?!\d)|kappa|(?<!in)dice|iou(?!s)|confusion|precision|recall|classification_report"
    r"|concordance|c_?index|ndcg|psnr|ssim|bleu|rouge|brier",
    re.IGNORECASE,
)
# These scores are outputs, one for each row.
_OUTPUT_WORDS = re.compile(
    r"(conformity|anomaly|outlier|decision|attention|propensity|similarity|confidence|[^a-z]z)_?scores?",
    re.IGNORECASE,
)
_ID_COLUMN = re.compile(r"(^|_)(id|ID)$|[a-z](Id|ID)$")
_UNSUPERVISED_METRICS = ("silhouette", "calinski", "davies")


def _is_within_entity(step: StepMark, label: str | None) -> bool:
    """Folds that a file has in a column most often keep the rows of one id together."""
    return label not in step.relates and any(_ID_COLUMN.search(key) for key in step.group_keys or ())


def _merge_alternative_steps(steps: set[Step]) -> set[Step]:
    """Unknown tables that were united are most often one table on several paths, as are the steps of one line."""
    groups: dict[Location, list[Step]] = {}
    for step in sorted(steps, key=lambda step: step.order):
        groups.setdefault(step.at, []).append(step)
    return {
        replace(first, rows=unite_rows(cast("SymbolicRows", step.rows) for step in (first, *others)))
        if others
        else first
        for first, *others in groups.values()
    }


def create_features(
    context: DomainContext, data: Data, name: str, label: str | None = None
) -> TrackedFeatures:
    """Return a snapshot of what a model is given. The `label` column is not among the features."""
    provenance = data.provenance.union(
        *(own for column, own in (data.columns or {}).items() if column != label)
    )
    rows, condition = data.rows, context.condition
    steps: set[Step] = set(filter_marks(provenance, StepMark))
    gaps = sorted(
        (mark.to_gap() for mark in filter_marks(provenance, GapMark)),
        key=lambda gap: (gap.at.site, gap.at.column),
    )
    for prediction in filter_marks(provenance, Prediction):
        steps |= prediction.features.steps
        steps.update(filter(None, [_convert_to_step(prediction)]))
        gaps += filter(None, [prediction.features.gap])
    if len(rows.subsets) > 1 and rows.origin.at is None:
        steps = _merge_alternative_steps(steps)
    whole_groups = {partition.group_column for partition in rows.partitions} - {None}
    separated = whole_groups | {
        partition.tested_column for partition in rows.partitions if partition.is_split
    }

    has_fold_column = any(
        own.partitioning.fold_split
        and own.tested_column
        and own.tested_column not in rows.first_source.fold_columns
        for own in rows.partitions
    )

    def is_relevant(step: Step) -> bool:
        assert isinstance(step, StepMark)
        if step.is_of_summary and cast("SymbolicRows", step.rows).sources.isdisjoint(rows.sources):
            return False
        # Outside a loop over groups, what it computed for each group is most often one sample.
        if step.group_loop and step.group_loop not in context.loops:
            return False
        # A statistic within each group shares nothing if the split keeps those groups whole.
        if step.group_keys is not None and ("" in whole_groups or separated & step.group_keys):
            return False
        if has_fold_column and _is_within_entity(step, label):
            gaps.append(Gap(GapReason.UNKNOWN_STEP_ROWS, step.at, step.what))
            return False
        return step.order > context.ignored_until and step.condition.is_compatible(condition)

    def is_relevant_order(mark: TimeOrderMark) -> bool:
        # Looking ahead is also how labels are made.
        is_feature = data.has_known_columns and mark not in data.provenance
        return (is_feature if mark.looks_ahead else not whole_groups) and mark.condition.is_compatible(
            condition
        )

    orders = list(filter(is_relevant_order, filter_marks(provenance, TimeOrderMark)))
    if orders and (split := rows.origin.split) and split.shuffled:
        gaps += [order.gap for order in orders if order.gap and order.order < split.order]
    relevant_steps = frozenset(filter(is_relevant, sorted(steps, key=lambda step: step.order)))
    # A copy belongs to the group of its original.
    is_split_by_group = bool(rows.partitions) and rows.partitions[-1].group_column is not None
    resamples = [] if is_split_by_group else filter_marks(provenance, ResampleMark)
    return TrackedFeatures(
        rows,
        name,
        relevant_steps,
        frozenset(mark for mark in resamples if mark.condition.is_compatible(condition)),
        frozenset(order for order in orders if order.gap is None),
        rows.gap.to_gap() if rows.gap else next(iter(gaps), None),
        data.variable,
        data.loader_at,
        any(not mark.is_to_file for mark in filter_marks(provenance, ExportMark)),
    )


def create_step_from_fit(fit: Fit, reads_labels: bool = False) -> StepMark:
    return StepMark(
        fit.at,
        fit.order,
        fit.name,
        fit.features.rows,
        reads_labels,
        condition=fit.condition,
        configuration=fit.family,
        caller=fit.caller,
    )


def _convert_to_step(prediction: Prediction) -> StepMark | None:
    """A model whose output is a feature is a step. Out-of-fold predictions are made not to leak."""
    fit = None if prediction.is_within_row else prediction.fit
    if prediction.as_step is None and fit is not None and not fit.features.rows.origin.is_fold:
        prediction.as_step = create_step_from_fit(fit)
        prediction.as_step.relates = fit.labels
    return prediction.as_step


def list_clustering_steps(provenance: Provenance) -> Provenance:
    """Return a step for each unsupervised model, other than a network, whose outputs are in `provenance`."""
    predictions = (one for one in filter_marks(provenance, Prediction) if not one.model.is_network)
    return frozenset(
        filter(None, (_convert_to_step(one) for one in predictions if one.fit and one.fit.unsupervised))
    )


def predict(
    context: DomainContext, model: LibraryObject, data: Data, name: str, at: Location | None = None
) -> Data:
    if model.owner is not None:
        model = context.find_whole_network(model)
        if any(earlier.model is model for earlier in list_predictions(data)):
            return data.erase_columns()  # a later layer of the same pass
    if model.is_network:
        data = attribution.attribute_rows(context, data)
    features = create_features(context, pipelines.keep_input_columns(model, data), name)
    prediction = Prediction(model, features, context.condition)
    prediction.loops = context.loops
    prediction.call_path = CallPath(at, context.interpreter.list_call_ends())
    origins = (subset.origin for subset in data.rows.subsets)
    if model.is_network and any(own.role != "train" and (own.role or own.set_aside) for own in origins):
        context.events.append(HeldOutPrediction(prediction))
    prediction.inputs = data
    prediction.is_within_row = bool(
        data.kind == ROW and data.draw and data.draw.is_current_since(model.created_at)
    )
    prediction.is_of_batch = data.kind != TABLE or data.labels is not None
    marks: set[Mark] = {prediction}
    if prediction.fit and prediction.fit.unsupervised and data.has_known_columns:
        marks.update(filter_marks(data.collect_provenance(), Column))
    output = Data(ROW if data.kind == ROW else TABLE, frozenset(marks), data.rows)
    output.layout = data.layout
    if model.is_network and context.loops:
        context.latest_prediction = prediction
    return output


def forecast(context: DomainContext, model: LibraryObject) -> Data:
    output = predict(context, model, Data(TABLE), "")
    list_predictions(output)[0].is_forecast = True
    return output


def add_own_loss(output: Data) -> None:
    """The output of a model that is given the labels includes its loss."""
    if not filter_marks(output.provenance, Residual):
        output.provenance |= {Residual([(one, one.features)], []) for one in list_predictions(output)}


def list_predictions(value: Value) -> list[Prediction]:
    return filter_marks(value.collect_provenance(), Prediction)


def _list_scored(predicted: Data) -> list[tuple[Prediction, TrackedFeatures]]:
    """Return each prediction in a value, with those of its rows that the value still holds."""
    scored = []
    for prediction in sorted(list_predictions(predicted), key=lambda prediction: prediction.order):
        features, rows = prediction.features, predicted.rows
        predicted_rows = features.rows
        assert isinstance(predicted_rows, SymbolicRows)
        if predicted.kind >= OPAQUE and rows is not features.rows:
            if rows.within(features.rows) and not features.rows.within(rows):
                features = restrict_features(features, rows)
            elif (
                predicted.column
                and rows.overlaps(features.rows) is False
                and rows.sources >= predicted_rows.sources
            ):
                continue  # other rows of the same column
        scored.append((prediction, features))
    return scored


def record_scores(
    context: DomainContext, node: ast.AST, metric: str, residual: Residual, *, is_monitored: bool = False
) -> Provenance:
    at, blend, loops, scores = context.locate(node), read_clock(), context.loops, []
    for prediction, features in residual.scored:
        if not prediction.condition.is_compatible(context.condition):
            continue
        fit, model, condition = prediction.fit, prediction.model, prediction.condition & context.condition
        evaluation = Evaluation(
            at, read_clock(), fit, features, metric, blend, is_monitored, condition=condition
        )
        evaluation.prediction, evaluation.caller = prediction.call_path, context.caller
        score = Score(evaluation, prediction, loops)
        trained_at = fit.order if fit else model.initialization_order
        score.is_per_threshold = any(loop.order > trained_at for loop in residual.loops)
        if score.is_per_threshold and not any(loop.varies_threshold for loop in residual.loops):
            score.setting = "weight" if len({one.model for one, _ in residual.scored}) > 1 else "unknown"
        if model.keeps_weights or model.is_network:
            later = [
                loop for loop in loops if loop.order > model.initialization_order and not loop.is_over_folds
            ]
            enclosing = [loop for loop in later if fit and loop.order < fit.order]
            score.epoch_loop = enclosing[-1] if enclosing else later[0] if later and fit is None else None
            evaluation.is_per_epoch = score.epoch_loop is not None
        if not (is_monitored or score.epoch_loop) and isinstance(features.rows, SymbolicRows):
            for partition in features.rows.partitions[-1:]:
                if partition.is_keyed_test and partition.role is None:
                    partition.infer_role("test")
        scores.append(score)
    context.events.extend(scores)
    thresholds.record_choices(context, residual.thresholds, scores)
    return frozenset(scores)


def _create_residual(context: DomainContext, predicted: Data, labels: Data | None = None) -> Residual:
    scored = [
        (
            prediction,
            create_features(context, labels, labels.rows.origin.name or "")
            if labels and prediction.is_forecast
            else features,
        )
        for prediction, features in _list_scored(predicted)
    ]
    if labels and labels.rows.origin.role in ("validation", "test") and predicted.rows.origin.role == "train":
        context.record_hidden_score()  # a forecast from the end of the training rows
    # A loop that varies the labels too iterates over classes or targets.
    varying = predicted.provenance - labels.provenance if labels else predicted.provenance
    batch_loops = {
        loop
        for prediction, _ in scored
        if prediction.is_of_batch
        for loop in [own for own in prediction.loops if own in context.loops][-1:]
    }
    residual = Residual(
        scored, [loop for loop in filter_marks(varying - batch_loops, TrainingLoop) if loop in context.loops]
    )
    residual.thresholds = thresholds.list_applied(predicted.provenance)
    return residual


def evaluate(
    context: DomainContext,
    call: Call,
    model: LibraryObject,
    data: Value,
    metric: str,
    *,
    is_monitored: bool = False,
) -> Data:
    """Predict and score in one call, as `.score` and `.evaluate` do."""
    weights = None if is_monitored else call.get(None, "sample_weight")
    rows = to_data(select_weighted_rows(context, call.node, data, weights))
    residual = _create_residual(context, predict(context, model, rows, context.quote_argument(call, data)))
    return Data(SUMMARY, record_scores(context, call.node, metric, residual, is_monitored=is_monitored))


def _convert_anomaly_scores(data: Data) -> Data:
    """Each row's reconstruction error is an output, once a metric compares it with labels."""
    residuals = filter_marks(data.provenance, Residual) if data.kind > SUMMARY else []
    predictions = frozenset(prediction for residual in residuals for prediction, _ in residual.scored)
    return data.derive(predictions) if predictions else data


def apply_metric(
    context: DomainContext, name: str, call: Call, preferred: Value | None = None
) -> Data | None:
    """Score predictions against labels. Returns None if no argument is known to be a prediction."""
    arguments = [to_data(value) for value in ([preferred] if preferred else []) + call.values]
    if not any(map(list_predictions, arguments)):
        arguments = list(map(_convert_anomaly_scores, arguments))
    predicted = next(filter(list_predictions, arguments), None)
    if predicted is None:
        return None
    labels = next((data for data in arguments if not list_predictions(data)), None)
    relatives.record_teachers(list(filter(None, map(list_predictions, arguments))))
    for prediction in list_predictions(predicted):
        prediction.model.is_autoencoder |= labels is not None and labels is prediction.inputs
    predicted = select_weighted_rows(context, call.node, predicted, call.get(None, "sample_weight"))
    if get_constant(call.kwargs.get("reduction")) == "none" and labels is not None:
        residual = _create_residual(context, predicted, labels)
        return Data(predicted.kind, frozenset({residual}), predicted.rows)
    return Data(
        SUMMARY, record_scores(context, call.node, name, _create_residual(context, predicted, labels))
    )


@lru_cache(maxsize=4096)
def is_metric_name(name: str) -> bool:
    return bool(_METRIC_WORDS.search(_OUTPUT_WORDS.sub("", name))) and not name.startswith(
        _UNSUPERVISED_METRICS
    )


def guess_metric_by_name(context: DomainContext, name: str, call: Call) -> Data | None:
    """An unknown function is a metric if its name says so and it is given predictions and other rows."""
    return guess_metric(context, name, call) if is_metric_name(name) else None


def guess_metric(context: DomainContext, name: str, call: Call) -> Data | None:
    arguments = call.values
    if len(arguments) == 1 and isinstance(arguments[0], Container):
        arguments = arguments[0].collect_leaves()
    holders = [data for data in map(to_data, arguments) if data.kind >= OPAQUE]
    scored = (
        None if all(map(list_predictions, holders)) else apply_metric(context, name, call.with_args(*holders))
    )
    for score in (
        filter_marks(scored.provenance, Score) if scored and not context.libraries.guess(name) else ()
    ):
        score.evaluation.is_guessed = True
    return scored


def create_residual(
    context: DomainContext, result: Data, left: Value, right: Value, *, is_signed: bool = False
) -> None:
    """`pred == y` or `pred - y`: make the new value `result` a residual, and no longer a prediction."""
    if not filter_marks(result.provenance, Prediction):
        return
    one, other = to_data(left), to_data(right)
    predicted, labels = (one, other) if list_predictions(one) else (other, one)
    if labels.kind >= OPAQUE and not list_predictions(labels):
        residual = _create_residual(context, predicted, labels)
        if not (is_signed and _is_not_label_column(labels, residual)):
            residual.is_signed = is_signed
            result.provenance = remove_marks(result.provenance, Prediction) | {residual}


def _is_not_label_column(operand: Data, residual: Residual) -> bool:
    """In a file that was never split, and so may have no labels, only the label column makes an error."""
    read = {mark.name for mark in filter_marks(operand.collect_provenance(), Column)}
    labels = {name for prediction, _ in residual.scored if prediction.fit for name in prediction.fit.labels}
    origin = operand.rows.origin
    return (
        origin.role == "test" and origin.split is None and bool(read and labels) and read.isdisjoint(labels)
    )


def drop_sign(provenance: Provenance) -> None:
    for residual in filter_marks(provenance, Residual):
        residual.is_signed = False


def reduce_residuals(context: DomainContext, node: ast.AST, provenance: Provenance) -> Provenance:
    """Replace the residuals in `provenance` by scores."""
    residuals = filter_marks(provenance, Residual)
    if not residuals:
        return provenance
    if any(residual.is_signed for residual in residuals):
        context.record_hidden_score()  # the program may take it for a score
    scores = (
        record_scores(context, node, "score", residual) for residual in residuals if not residual.is_signed
    )
    return remove_marks(provenance, Residual).union(*scores)


def accumulate_residuals(context: DomainContext, node: ast.AST, previous: Value, result: Value) -> Value:
    """`correct += pred == y`, or `correct += 1` under `if pred == y`."""
    residuals = frozenset(filter_marks(result.provenance | context.interpreter.control, Residual))
    if not residuals or (isinstance(previous, Data) and previous.kind > SUMMARY):
        return result
    return create_scalar(
        reduce_residuals(context, node, remove_marks(result.provenance | residuals, Prediction))
    )


def is_score(value: Value) -> bool:
    return bool(filter_marks(value.collect_provenance(), Score))
