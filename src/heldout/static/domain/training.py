"""Training a model: one `Fit`, with whatever it monitored or searched."""

from dataclasses import replace

from heldout.gaps import Gap, GapReason
from heldout.static.domain import (
    candidates,
    choices,
    monitoring,
    pipelines,
    relatives,
    scoring,
    splitting,
    weights,
)
from heldout.static.domain.coercion import is_given, to_data
from heldout.static.domain.context import DomainContext, get_first_argument
from heldout.static.domain.data import SUMMARY, TABLE, Data
from heldout.static.domain.marks import ChoiceMark, Column, TrackedFeatures, TrainingLoop, get_column_mark
from heldout.static.domain.objects import LibraryObject, Trained
from heldout.static.domain.rows import SymbolicRows
from heldout.static.domain.scores import OutputSummary, Prediction, Score, ScoreComparison
from heldout.static.domain.selection import select_weighted_rows
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.objects import Instance, NativeFunction
from heldout.static.interpreter.provenance import Mark, Provenance, filter_marks
from heldout.static.interpreter.values import NONE, Call, Value, collect_provenance, get_constant
from heldout.trace import Features, Fit, get_setting


def _list_label_source(labels: Data) -> list[str]:
    """A label that recodes one other column of its row, as `quality > 6` does, stands for that column."""
    names = [mark.name for mark in filter_marks(labels.provenance, Column) if mark.name != labels.column]
    is_recoded = all(type(mark) is Column for mark in labels.provenance)
    return (
        names
        if len(names) == 1 and is_recoded and labels.column in labels.rows.first_source.columns_added
        else []
    )


def _find_feature_from(data: Data, name: str) -> str | None:
    """Return the column `name` of `data`, or one that is computed from it."""
    columns, mark = data.columns or {}, get_column_mark(name)
    if name in columns or (data.has_source_columns and name not in data.dropped):
        return name
    derived = [column for column, own in columns.items() if mark in own]
    return min(derived) if derived else (data.column or name) if mark in data.provenance else None


def _find_label_feature(model: LibraryObject, data: Data, labels: Data | None) -> str | None:
    """Return the feature that reveals the label, if the columns are known well enough to be certain."""
    if labels is None or not labels.column or not data.has_known_columns or data.column == labels.column:
        return None
    name, nested = labels.column, pipelines.list_nested(model)
    is_named = name in (pipelines.list_input_columns(model) or ()) or pipelines.takes_both_types(model, name)
    if data.rows.key != labels.rows.key or (not is_named and any(map(pipelines.selects_columns, nested))):
        return None
    if any(part.callee is None for part in nested[1:]):
        return None
    # A model of one column alone, such as a text, is meant to imitate the rule that labelled it.
    sources = _list_label_source(labels) if data.has_source_columns or len(data.columns or ()) > 1 else []
    return next(filter(None, (_find_feature_from(data, own) for own in (name, *sources))), None)


def _may_keep_label(model: LibraryObject, data: Data, labels: Data) -> bool:
    """`select_dtypes` keeps the label if that is of the selected type, which only the file shows."""
    return (
        data.is_selected_by_type
        and labels.column not in data.dropped
        and labels.column not in data.rows.first_source.columns_added
        and data.rows.key == labels.rows.key
        and not any(map(pipelines.selects_columns, pipelines.list_nested(model)))
    )


def record_fit(
    context: DomainContext, model: LibraryObject, call: Call, given: Value, labels: Value | None
) -> Fit:
    data, final = pipelines.keep_input_columns(model, to_data(given)), pipelines.get_final_estimator(model)
    target = to_data(labels) if labels is not None and labels is not given else data.labels
    label = target.column if target is not None and target.column else None
    inputs = data.derive(model.provenance) if model.is_network else data
    features = scoring.create_features(context, inputs, context.quote_argument(call, given), label)
    if label and target and _may_keep_label(model, data, target):
        features.gap = features.gap or Gap(GapReason.UNKNOWN_LABEL_TYPE, context.locate(call.node), label)
    # A model inside the user's own estimator varies with the parameters of that estimator.
    receivers = (frame.call.args[0] for frame in context.interpreter.frames if frame.call.args)
    owners = [
        owner.extension
        for owner in receivers
        if isinstance(owner, Instance) and owner.extension and owner.cls.find("predict")
    ]
    settings = frozenset().union(*map(candidates.collect_setting_provenance, [model, *owners]))
    varying = set(
        filter_marks(settings if model.is_network else settings | data.collect_provenance(), TrainingLoop)
    )
    target_loops = filter_marks(target.collect_provenance(), TrainingLoop) if target is not None else []
    for loop in target_loops:
        loop.is_over_targets = True
    previous = model.fit if model.keeps_weights else None
    fit = Fit(
        context.locate(call.node),
        read_clock(),
        context.quote_receiver(call),
        final.family,
        features,
        candidates.identify_candidate(model, data, features, settings),
        frozenset([label] if label else []),
        _find_label_feature(model, data, target),
        continues=previous if previous and _has_weights_of(model, previous) else None,
        swept=any(_is_sweep(context, model, loop) for loop in varying.difference(target_loops)),
        searched=bool(filter_marks(settings, ChoiceMark)),
        chosen_at=frozenset(mark.at for mark in settings if isinstance(mark, ChoiceMark | ScoreComparison)),
        baseline="baseline" in final.traits,
        unsupervised="unsupervised" in final.traits
        or (model.is_network and (labels is given or model.is_autoencoder))
        or (target is None and not model.keeps_weights and "own_labels" not in final.traits),
        # A line through predictions and their labels describes a plot; one for each column measures collinearity.
        descriptive="descriptive" in final.traits
        or (
            "ordinary" in final.traits
            and bool(target and (target_loops or filter_marks(target.provenance, Prediction)))
        ),
        condition=context.condition,
        caller=context.caller,
    )
    relatives.identify_wrapper(model, fit)
    fit.task = relatives.identify_task(final, target)
    relatives.record_relatives(context, model, fit, collect_provenance((data, target)))
    fit.searched |= "self_tuning" in final.traits and not fit.swept
    context.modify(model).trained = Trained(fit, data)
    context.heap.write(context.process, "last_model", model)
    context.events.append(fit)
    if model.keeps_weights:
        weights.continue_across_folds(context, model, fit, data.rows)
    return fit


def _has_weights_of(model: LibraryObject, fit: Fit) -> bool:
    return fit.order > model.initialization_order or model.copied_at == model.initialization_order


def _is_sweep(context: DomainContext, model: LibraryObject, loop: TrainingLoop) -> bool:
    is_rebuilt = not model.keeps_weights or model.initialization_order > loop.order
    return loop in context.loops and not (loop.is_over_folds or loop.sources) and is_rebuilt


def fit_model(context: DomainContext, model: LibraryObject, name: str, call: Call) -> Value:
    given = get_first_argument(call, "X", "x", "generator") or model.get_setting("features") or NONE
    labels = None if name == "fit_generator" else call.get(1, "y") or model.get_setting("labels")
    if "descriptive" in model.traits:
        given = model.get_setting("features") or (given if given is not NONE else to_data(labels))
    context.modify(model)
    model.is_network |= model.callee is None and ("epochs" in call.kwargs or "validation_data" in call.kwargs)
    model.keeps_weights |= model.is_network or name != "fit" or is_given(model.get_setting("warm_start"))
    last = pipelines.get_final_estimator(model)
    if model.effect == "pipeline" and is_given(last.get_setting("warm_start")):
        model.keeps_weights, model.initialization_order = True, last.initialization_order
    # KerasClassifier and similar wrappers build the network again at each `fit`.
    rebuilds = name == "fit" and model.callee is None and model.family.endswith(("Classifier", "Regressor"))
    model.keeps_weights &= name != "fit_predict" and not rebuilds
    if model.effect == "search":
        _search(context, model, call, given, labels)
        return model
    if "compares" in model.traits:
        record_fit(context, model, call, given, call.get(2, "y_train")).swept = True
        return scoring.evaluate(context, call, model, call.get(1, "X_test") or NONE, "score")
    if model.is_network:
        candidates.configure(
            context, model, [call.kwargs[key] for key in ("batch_size", "epochs") if key in call.kwargs]
        )
    if row_weights := call.get(None, "sample_weight"):
        given = select_weighted_rows(context, call.node, given, row_weights)
    validation = None
    final = pipelines.get_final_estimator(model)
    splits_by_default = "validates" in final.traits and final.get_setting("watched") is None
    is_split = splits_by_default or is_given(call.kwargs.get("validation_split"))
    if is_split and not is_given(call.kwargs.get("validation_data")):
        given, validation = splitting.split_validation_rows(context, call, to_data(given))
    record_fit(context, model, call, given, labels)
    history = monitoring.record_monitoring(context, model, call, validation)
    if history and not model.is_network:
        curves = monitoring.create_curves(history)
        context.modify(model).attributes = model.attributes | {"evals_result_": curves}
    if "calibrates" in model.traits:
        _calibrate(context, model, call, given)
    return Data(SUMMARY, history) if model.is_network else model


def _calibrate(context: DomainContext, calibrator: LibraryObject, call: Call, given: Value) -> None:
    """Calibrating a trained model, or its predictions, is a choice that is made on these rows."""
    parts = pipelines.list_parts(calibrator)
    if parts and (get_constant(calibrator.get_setting("folds")) == "prefit" or parts[0].is_frozen):
        scored: Data | None = scoring.evaluate(context, call, parts[0], given, "calibration")
    else:
        scored = None if parts else scoring.apply_metric(context, "calibration", call)
    if scores := filter_marks(scored.provenance, Score) if scored else []:
        choices.record_choice(
            context, context.locate(call.node), "threshold", f"`{context.quote_receiver(call)}`", scores
        ).setting = get_setting(calibrator.family)
        calibrator.trained = Trained(scores[0].fit, None) if scores[0].fit else None


def cross_validate(
    context: DomainContext,
    model: LibraryObject,
    call: Call,
    given: Value,
    labels: Value | None,
    splitter: Value | None,
) -> tuple[LibraryObject, Data]:
    """Fit a clone on the training rows of one fold. Returns the clone and the held-out rows."""
    data = to_data(given)
    halves = splitting.create_fold(context, call, data, splitter)
    train, held_out = (data.derive(rows=data.rows.take(half)) for half in halves)
    train.variable = held_out.variable = ""
    target = to_data(labels).derive(rows=to_data(labels).rows.take(halves[0])) if labels is not None else None
    clone, last_model = model.clone(), context.process.slots.get("last_model")
    fit = record_fit(context, clone, call, train, target)
    fit.features.name = context.quote_argument(call, given)
    fit.name = context.quote_argument(call, model) or fit.name
    context.heap.write(context.process, "last_model", last_model)
    return clone, held_out


def _search(
    context: DomainContext, search: LibraryObject, call: Call, given: Value, labels: Value | None
) -> None:
    clone, held_out = cross_validate(context, search, call, given, labels, search.get_setting("folds"))
    scores = scoring.evaluate(context, call, clone, held_out, "search").provenance
    what = f"`{context.quote_receiver(call)}`"
    choice = choices.record_choice(
        context, context.locate(call.node), "tune", what, filter_marks(scores, Score)
    )
    choice.searched = to_data(given).rows
    search.result = scores | {choice}
    fit = record_fit(context, search, call, given, labels)
    fit.searched, fit.candidate = True, (fit.candidate, choice.at)
    monitoring.record_monitoring(context, search, call)


def propagate_backward(context: DomainContext, loss: Provenance, call: Call) -> None:
    """`loss.backward()` trains each network behind the loss on the rows that it was computed from."""
    scores = filter_marks(loss, Score)
    if scores and all(
        score.prediction.fit and score.prediction.order < context.optimiser_order for score in scores
    ):
        # Outputs that are older than the optimiser are constants, so it fits a temperature or a blend to them.
        what = f"`{context.quote(call.node)}`"
        choices.record_choice(context, context.locate(call.node), "threshold", what, scores)
        return
    scored = {score.prediction: score.evaluation.features for score in scores}
    unscored = filter_marks(loss, Prediction) or [
        mark.prediction for mark in filter_marks(loss, OutputSummary)
    ]
    scored = (
        scored or {prediction: prediction.features for prediction in unscored} or _guess_batch(context, call)
    )

    def take_step(_: Call) -> Value:
        for score in scores:
            score.is_training_loss = True
        for prediction, features in sorted(scored.items(), key=lambda pair: pair[0].order):
            if prediction.condition.is_compatible(context.condition):
                _record_gradient_step(context, prediction, features, call)
        return NONE

    # Saliency maps and adversarial examples take gradients on held-out rows, and change no weights.
    is_deferred = any(features.rows.origin.role in ("test", "validation") for features in scored.values())
    context.heap.write(context.process, "pending_step", NativeFunction(take_step) if is_deferred else None)
    if not is_deferred:
        take_step(call)


def _guess_batch(context: DomainContext, call: Call) -> dict[Prediction, Features]:
    """A loss whose computation was lost is taken to be that of this iteration's latest output."""
    latest = context.latest_prediction
    if latest is None or not context.loops or context.loops[-1] not in latest.loops:
        return {}
    gap = Gap(GapReason.UNKNOWN_VALUE, context.locate(call.node), context.quote_receiver(call))
    return {latest: replace(latest.features, gap=latest.features.gap or gap)}


def _record_gradient_step(
    context: DomainContext, prediction: Prediction, features: Features, call: Call
) -> None:
    model = context.modify(prediction.model)
    model.keeps_weights = model.is_fed_by_loader = True
    assert isinstance(features, TrackedFeatures) and isinstance(features.rows, SymbolicRows)
    marks = (
        mark
        for mark in (*features.steps, *features.resamples, *features.time_orders)
        if isinstance(mark, Mark)
    )
    batch = Data(TABLE, frozenset(marks), features.rows)
    batch.variable, batch.loader_at = features.variable, features.loader_at
    fit = record_fit(context, model, call, batch, None)
    fit.name, fit.features.name, fit.features.gap = model.name or model.family, features.name, features.gap
    fit.condition &= prediction.condition
    model.trained = Trained(fit, batch, is_gradient_step=True)
    relatives.record_sources(fit, collect_provenance([prediction.inputs]))
    prediction.trained_on, prediction.fit = features.rows, prediction.fit or fit
