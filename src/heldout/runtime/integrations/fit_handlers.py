"""Handlers for the calls that fit a model or a transformer."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from heldout.libraries import Callee
from heldout.runtime.instrumentation.recorder import RECORDER, Call, HandlerSteps
from heldout.runtime.instrumentation.records import (
    CalibrationRecord,
    FitRecord,
    Folds,
    LabeledTable,
    ModelDescription,
    ModelReference,
    TransformRecord,
)
from heldout.runtime.integrations import estimators
from heldout.runtime.integrations.arguments import (
    create_argument_getter,
    get_named_arguments,
    get_positional_argument,
    register_labeled_table,
)
from heldout.runtime.integrations.column_usage import find_used_columns
from heldout.runtime.integrations.declaration_handlers import record_groups_and_times
from heldout.runtime.integrations.estimators import (
    find_callee,
    get_attributes,
    get_effect,
    get_model_reference,
    hash_parameters,
    register_fit,
)
from heldout.runtime.integrations.evaluation_handlers import record_prediction
from heldout.runtime.integrations.handler_names import Handler
from heldout.runtime.integrations.watcher import WATCHER
from heldout.tables.adapters import create_view
from heldout.tables.fingerprints import hash_array, hash_text
from heldout.tables.labels import find_label_feature
from heldout.tables.samples import sample_labeled_rows

_UNKNOWN_MODEL = ModelDescription((0, 0), "", frozenset())


def _start_fit_record(
    call: Call, features: Any, labels: Any, supervised: bool = True, model: Any = None
) -> FitRecord:
    """Read the rows before the call, which may overwrite them."""
    record_groups_and_times(call, features)
    data = register_labeled_table(features, labels if supervised else None)
    dataset, view = RECORDER.registry.datasets.get(features), create_view(features)
    if dataset:
        label_feature = dataset.label_feature
    else:
        label_feature = find_label_feature(features, labels, RECORDER.header_names) if supervised else None
    names_hash = hash_text(repr(view.column_names)) if view and view.column_names else 0
    sample = None
    if view and not view.is_sparse and data.table and data.labels and not label_feature:
        is_used = find_used_columns(model, view)
        sample = RECORDER.registry.copy_labeled_sample(
            (data.table.content_hash, names_hash, hash_array(data.labels.codes), is_used.tobytes()),
            lambda: sample_labeled_rows(view, labels, is_used, RECORDER.header_names),
        )
    return FitRecord(
        _UNKNOWN_MODEL,
        data,
        names_hash,
        label_feature,
        by_function=call.watched.callee is not None,
        sample=sample,
    )


def handle_fit(call: Call) -> HandlerSteps:
    model, method = call.args[0], call.watched.name
    effect, final_estimator = get_effect(model), estimators.find_final_estimator(model)
    if effect in ("sampler", "clone") or (effect == "stateless" and method == "fit"):
        yield
        return
    features, labels = get_positional_argument(call, 1), get_positional_argument(call, 2)
    if effect == "stateless" and (view := create_view(features)) and view.width == 1 and not view.is_text:
        yield  # most likely the labels
        return
    record = _start_fit_record(call, features, labels, get_effect(final_estimator) == "model", model)
    options = {
        **estimators.get_parameters(final_estimator),
        **{name.rpartition("__")[2]: value for name, value in _drop_none(get_named_arguments(call))},
    }
    get_option = _create_option_getter(find_callee(final_estimator), options)
    previous_model = RECORDER.registry.models.get(model)
    is_resumed = method == "partial_fit" or options.get("warm_start") is True
    continues = (
        ModelReference(previous_model) if previous_model and is_resumed else _find_resumed_model(get_option)
    )
    # A pipeline or a search forwards its `eval_set`, but a pipeline does not transform it.
    monitored = tuple(_iterate_eval_sets(find_callee(final_estimator), get_option))
    calibrated = _find_calibrated_model(model)
    call.nested_handlers = (Handler.FOLDS,) if effect == "search" else ()
    result = yield

    if calibrated:
        call.record(CalibrationRecord(register_fit(model), calibrated, record.data))
        return
    record = record._replace(model=register_fit(model), continues=continues, monitored=monitored)
    if labels is None and not RECORDER.registry.datasets.get(features):
        record = record._replace(model=record.model._replace(traits=_mark_unsupervised(record.model.traits)))
    if effect == "search":
        attributes = get_attributes(model)
        best_parameters = {
            name.rpartition("__")[2]: value for name, value in attributes.get("best_params_", {}).items()
        }
        record = record._replace(
            folds=_get_observed_folds(call, record.data),
            best_parameters=hash_parameters(best_parameters),
            metric=_get_metric_name(attributes.get("scoring")),
            values=_extract_scores(attributes.get("best_score_")),
        )
    call.record(record)
    if effect == "pipeline":
        _record_steps(call, model, record.data)
    table, reference = record.data.table, ModelReference(record.model.token)
    if method == "fit_transform":
        call.record(
            TransformRecord(
                reference, table, table and RECORDER.registry.register_table(result, derived_from=table)
            )
        )
    elif method == "fit_predict":
        record_prediction(call, reference, table, result)


def _record_steps(call: Call, pipeline: Any, data: LabeledTable) -> None:
    """Record each step, because the program may later use the steps individually."""
    if "steps" in get_attributes(pipeline):
        for step in estimators.list_steps(pipeline)[:-1]:
            if get_effect(step) in ("transformer", "pipeline"):
                call.record(FitRecord(register_fit(step), data))


def _mark_unsupervised(traits: frozenset[str]) -> frozenset[str]:
    return traits - {"reads_labels"} | {"unsupervised"}


def _drop_none(arguments: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    return ((name, value) for name, value in arguments.items() if value is not None)


def _create_option_getter(callee: Callee | None, options: dict[str, Any]) -> Callable[[str], Any]:
    arguments = dict(_drop_none(options))
    return lambda meaning: callee.argument(meaning, (), arguments) if callee else None


def _find_resumed_model(get_option: Callable[[str], Any]) -> ModelReference | None:
    previous_model = get_option("resumes")
    return None if previous_model is None else get_model_reference(previous_model)


def _find_calibrated_model(model: Any) -> ModelReference | None:
    """Return the trained model that a calibrator wraps without refitting it."""
    callee, attributes = find_callee(model), get_attributes(model)
    inner = attributes.get("estimator")
    if not callee or "calibrates" not in callee.traits or inner is None:
        return None
    if type(inner).__name__ == "FrozenEstimator":
        return get_model_reference(inner.estimator)
    return get_model_reference(inner) if isinstance(attributes.get("cv"), str) else None


def _iterate_eval_sets(
    callee: Callee | None, get_option: Callable[[str], Any]
) -> Iterator[tuple[LabeledTable, bool]]:
    eval_argument = get_option("watched")
    if callee is None or eval_argument is None:
        return
    is_pair = (
        isinstance(eval_argument, tuple)
        and len(eval_argument) == 2
        and not isinstance(eval_argument[0], tuple)
    )
    if is_pair:  # of features and labels, unless it is of two sets of features
        first, second = map(create_view, eval_argument)
        is_pair = not (first and second and first.width == second.width > 1)
    eval_sets = (
        list(eval_argument) if isinstance(eval_argument, list | tuple) and not is_pair else [eval_argument]
    )
    stops_early = bool(get_option("patience")) or any(
        "EarlyStop" in type(callback).__name__ for callback in get_option("callbacks") or ()
    )
    stops_early = stops_early or ("keeps_best" in callee.traits and get_option("keep_best") is not False)
    for ordinal, eval_set in enumerate(eval_sets, 1):
        pair = eval_set[:2] if isinstance(eval_set, list | tuple) else (eval_set,)
        yield (
            register_labeled_table(*pair),
            stops_early and (ordinal == len(eval_sets) or "watches_last" not in callee.traits),
        )


def _get_observed_folds(call: Call, data: LabeledTable) -> Folds:
    size = data.table.size if data.table else 0
    folds: Folds = call.nested_results[0] if call.nested_results else Folds(())
    is_in_bounds = all(
        len(indices) and 0 <= indices.min() <= indices.max() < size
        for fold in folds.positions
        for indices in fold
    )
    return folds if is_in_bounds else Folds(())


def _extract_scores(scores: Any) -> tuple[float, ...]:
    return tuple(np.ravel(scores).tolist()) if isinstance(scores, float | np.ndarray) else ()


def _get_metric_name(scoring: Any) -> str:
    return scoring if isinstance(scoring, str) else "score"


def _describe_native_model(call: Call, parameters: dict[str, Any]) -> ModelDescription:
    assert call.watched.callee is not None
    family = call.watched.callee.name.partition(".")[0]
    traits = frozenset({"predicts", "learns", "reads_labels"})
    return ModelDescription(RECORDER.registry.allocate_token(), family, traits, hash_parameters(parameters))


def _get_native_options(call: Call) -> dict[str, Any]:
    parameters = create_argument_getter(call)("parameters")
    return {
        **(parameters if isinstance(parameters, dict) else {}),
        **dict(_drop_none(get_named_arguments(call))),
    }


def _select_scalars(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if isinstance(value, str | int | float)}


def handle_train(call: Call) -> HandlerSteps:
    get_argument, options = create_argument_getter(call), _get_native_options(call)
    record = _start_fit_record(call, get_argument("features"), get_argument("labels"))
    get_option = _create_option_getter(call.watched.callee, options)
    record = record._replace(
        monitored=tuple(_iterate_eval_sets(call.watched.callee, get_option)),
        continues=_find_resumed_model(get_option),
    )
    result = yield
    model = _describe_native_model(call, _select_scalars(options))
    RECORDER.registry.models.set(result, model.token)
    WATCHER.watch_class(type(result))
    call.record(record._replace(model=model._replace(state_digest=estimators.compute_state_digest(result))))


def handle_cross_validate(call: Call) -> HandlerSteps:
    get_argument, options = create_argument_getter(call), _get_native_options(call)
    estimator = get_argument("model")
    record = _start_fit_record(call, get_argument("features"), get_argument("labels"), model=estimator)
    call.nested_handlers = (Handler.FOLDS,)
    result = yield
    model = (
        _describe_native_model(call, _select_scalars(options))
        if estimator is None
        else estimators.describe_unfitted(estimator)
    )
    predicts = call.watched.callee is not None and "predicts" in call.watched.callee.traits
    values = (
        () if predicts else _extract_scores(result.get("test_score") if isinstance(result, dict) else result)
    )
    folds = _get_observed_folds(call, record.data)
    call.record(
        record._replace(
            model=model, folds=folds, metric=_get_metric_name(options.get("scoring")), values=values
        )
    )
    if predicts:
        record_prediction(call, None, record.data.table, result)


def handle_transformer_function(call: Call) -> HandlerSteps:
    """Handle a function that fits and applies a transformer in one call, such as `scale`."""
    get_argument = create_argument_getter(call)
    features = get_argument("features")
    table = RECORDER.registry.register_table(call.args[0] if features is None and call.args else features)
    traits = call.watched.callee.traits if call.watched.callee else frozenset()
    result = yield
    if call.watched.callee and call.watched.callee.learns(get_argument):
        traits |= {"learns"}
    model = ModelDescription(RECORDER.registry.allocate_token(), call.watched.name, traits)
    call.record(FitRecord(model, LabeledTable(table), by_function=True))
    call.record(
        TransformRecord(
            ModelReference(model.token),
            table,
            table and RECORDER.registry.register_table(result, derived_from=table),
        )
    )
