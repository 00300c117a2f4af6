"""The methods and attributes of models and other library objects."""

import ast

from heldout.static.domain import (
    candidates,
    choices,
    implicit_scores,
    relatives,
    scoring,
    splitting,
    storage,
    training,
)
from heldout.static.domain.coercion import (
    combine_values,
    get_library_object,
    select_row_source,
    to_data,
    to_library_object,
)
from heldout.static.domain.context import DomainContext, get_first_argument
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, TABLE, Data, create_scalar
from heldout.static.domain.marks import Column
from heldout.static.domain.objects import LibraryObject, Trained
from heldout.static.domain.scores import Score
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.objects import ExternalMethod, Function
from heldout.static.interpreter.paths import PathEnded, list_cases
from heldout.static.interpreter.provenance import GapMark, filter_marks, remove_marks
from heldout.static.interpreter.values import NONE, Call, Value, collect_provenance, get_constant
from heldout.static.models import loading, pretrained_tokenizers, trainers, transformers, tuning, wrappers

FITTING = frozenset({"fit", "partial_fit", "fit_generator", "train_on_batch", "fit_predict"})
PREDICTING = frozenset({
    "predict", "predict_proba", "predict_log_proba", "decision_function", "predict_classes", "predict_generator",
    "predict_on_batch", "staged_predict", "staged_predict_proba", "staged_decision_function", "score_samples",
    "inplace_predict", "staged_predict_log_proba", "predict_joint_log_proba", "virtual_ensembles_predict",
})  # fmt: skip
SCORING = frozenset({"score", "evaluate", "evaluate_generator", "test_on_batch"})
_TESTING = frozenset({"test", "validate", "eval_model"})  # of an unknown model, whose arguments are not known
_EMBEDDING = frozenset({"apply", "decision_path", "kneighbors", "radius_neighbors", "mahalanobis"})
_FORECASTING = frozenset({"forecast", "predict", "get_forecast", "get_prediction"})
_NETWORK_METHODS = frozenset({"parameters", "named_parameters", "state_dict", "load_state_dict", "compile"})
_SAVING = frozenset({"save", "save_weights", "save_model", "save_pretrained", "state_dict", "get_weights"})
_LOADING = frozenset({"load_weights", "load_model"})
_RESETTING = _LOADING | frozenset({"load_state_dict", "set_weights", "reset_parameters", "apply"})
RETURNING_SELF = frozenset(
    {"to", "cuda", "cpu", "train", "eval", "float", "half", "parameters", "set_output", "get_booster"}
)
_IMPORTANCES = frozenset({
    "feature_importances_", "coef_", "feature_importance", "get_feature_importance", "get_score", "get_fscore", "pvalues",
})  # fmt: skip
_WRAPPED_MODELS = frozenset(
    {"best_estimator_", "module", "model", "booster_", "estimator_", "named_steps", "base_model"}
)
PROTOCOL = FITTING | PREDICTING | SCORING | transformers.METHODS | _NETWORK_METHODS


def call_on_unknown(context: DomainContext, data: Data, name: str, call: Call) -> Value | None:
    """An unknown object that is used like an estimator is one."""
    state = data.library_object
    if state is None or not (state.trained or state.is_network):
        is_ambiguous = name in ("transform", "sample", "apply") and state is None
        is_in_use = name in PROTOCOL or (name in ("train", "eval") and not call.args) or name == "step"
        if data.kind > ROW or is_ambiguous or not is_in_use:
            return None
    # Nothing shows that an object which is first used within a fold was built before it.
    state = to_library_object(
        data, max((loop.order for loop in context.loops if loop.is_over_folds), default=0)
    )
    assert state is not None
    if name in _TESTING and state.trained and data.gap and call.values:
        context.record_untraced_score(call.node, data.gap.to_gap())
    result = call_method(context, state, name, call)
    return data if result is state else result


def call_method(context: DomainContext, model: LibraryObject, name: str, call: Call) -> Value | None:
    """Returns None if the method is unknown."""
    if name in ("fit", "fit_transform") and isinstance(call.get(0), Function):
        # A step of the pipeline calls this function to get its rows.
        call = Call(call.node, [context.create_unknown(call.node), *call.args[1:]], call.kwargs)
    match model.effect:
        case "splitter":
            return (
                splitting.iterate_folds(context, model, call, to_data(get_first_argument(call, "X")))
                if name == "split"
                else None
            )
        case "tuner":
            return tuning.call_method(context, model, name, call)
        case "trainer":
            return trainers.call_method(context, model, name, call)
        case "generator":
            return loading.call_generator_method(context, model, name, call)
        case pretrained_tokenizers.EFFECT:
            return pretrained_tokenizers.call_method(context, model, name, call)
        case "loss":
            return _accumulate_metric(context, model, name, call)
    if transformers.is_transformer_call(model, name):
        if model.effect == "pipeline" and name in SCORING and len(call.args) >= 2:
            context.record_unfitted_score(call.node)  # its last step is not known to be an estimator
        return transformers.call_method(context, model, name, call)
    given = get_first_argument(call, "X", "x", "data", "generator")
    if "forecasts" in model.traits and name in _FORECASTING:
        return scoring.forecast(context, model)
    if name in FITTING and (given is not None or "descriptive" in model.traits):
        result = _fit(context, model, name, call)
        return scoring.predict(context, model, to_data(given), "") if name == "fit_predict" else result
    if name in _EMBEDDING and given is not None and not model.is_network and (fit := model.fit):
        step = scoring.create_step_from_fit(fit, reads_labels=not fit.unsupervised)
        embedded = to_data(given).erase_columns(frozenset({step}))
        embedded.is_aligned = True
        return embedded
    if name in PREDICTING and given is not None:
        predicted = scoring.predict(
            context, model, to_data(given), context.quote_argument(call, given), context.locate(call.node)
        )
        scoring.list_predictions(predicted)[0].is_staged = name.startswith("staged_")
        model.name = model.name or context.quote_receiver(call)
        return predicted
    if name in SCORING and given is not None:
        if scoring.list_predictions(given) and not model.trained:
            return scoring.apply_metric(context, name, call)
        model.name = model.name or context.quote_receiver(call)
        return scoring.evaluate(context, call, model, given, name)
    return (
        get_attribute(context, model, name, call.node)
        if name in _IMPORTANCES
        else _call_state_method(context, model, name, call)
    )


def _fit(context: DomainContext, model: LibraryObject, name: str, call: Call) -> Value:
    if frozen := wrappers.find_frozen_model(model):
        context.modify(model).trained = frozen.trained
        return model
    if model.effect == "search" and wrappers.is_calibration_only(model):
        context.modify(model).effect = "model"
    if call.args and model.effect in ("pipeline", "search"):
        call = Call(
            call.node, [wrappers.apply_frozen_steps(model, call.args[0]), *call.args[1:]], call.kwargs
        )
    result = training.fit_model(context, model, name, call)
    callbacks = call.get(None, "callbacks")
    for callback in callbacks.collect_leaves() if isinstance(callbacks, Sequence) else ():
        if (state := get_library_object(callback)) and (path := state.get_setting("path")):
            storage.write_file(context, call.node, path, model)
    if "calibrates" not in model.traits:
        wrappers.continue_training(model, call)
    return result


def _restores_own_training(context: DomainContext, model: LibraryObject, saved: LibraryObject | None) -> bool:
    """Whether `saved` holds weights that `model` has just learned, as the checkpoint of its best epoch does."""
    if not (saved and model.trained):
        return False
    if not context.loops:
        return saved is model
    if saved is model:
        return "checkpoint" in context.process.slots
    states = [state for state in list_cases(saved.trained or NONE) if isinstance(state, Trained)]
    return saved.family == model.family and any(state.fit.order > context.loops[-1].order for state in states)


def _call_state_method(context: DomainContext, model: LibraryObject, name: str, call: Call) -> Value | None:
    if not model.is_network and (name in _NETWORK_METHODS or (name in ("train", "eval") and not call.args)):
        model.is_network = True  # on every path
    if name in ("state_dict", "to", "cuda"):  # a move to another device replaces the tensors
        context.modify(model).shares_state = name == "state_dict"
    is_shared = model.shares_state and not context.has_restored_object
    if name == "load_state_dict" and is_shared and get_library_object(call.get(0)) is model:
        return model  # it is given its own tensors, and no copy of them
    if name in _RESETTING and model.owner is not None and model.created_at > model.owner.created_at:
        context.record_weight_reset()  # its training is recorded for its owner
    if name == "backward" and call.args:  # an engine that wraps the network
        return propagate_loss(context, call)
    if name == "step" and isinstance(closure := call.get(0, "closure"), Function):
        return context.interpreter.call(closure, call.with_args())
    if name in _SAVING:
        storage.write_file(context, call.node, get_first_argument(call), model)
        return model if name in ("state_dict", "get_weights") else NONE
    if name in _RESETTING:
        given = loading.restore_object(context, call) if name in _LOADING and call.values else call.get(0)
        saved = get_library_object(given)
        context.modify(model)
        if isinstance(given, Data) and not saved:
            model.restored_from = given.rows.first_source.restored_from
        if not _restores_own_training(context, model, saved):
            model.initialization_order = read_clock()
        if saved and saved.trained and not model.trained and saved.family == model.family:
            # A network that is built again to take its own checkpoint is the same candidate.
            model.trained, model.construction, model.args, model.kwargs = (
                saved.trained,
                saved.construction,
                saved.args,
                saved.kwargs,
            )
        return model
    # PyTorch's schedules whose names end in LR depend on the epoch alone.
    if (
        name == "step"
        and not model.family.endswith("LR")
        and sum(map(scoring.is_score, call.args)) < 2  # a plot of one score against another
        and (scores := implicit_scores.list_scores(context, call))
    ):
        choices.record_choice(
            context, context.locate(call.node), "stop", "the learning-rate schedule", scores
        )
        return NONE
    if name in ("set_params", "add", "compile"):
        context.modify(model).provenance |= remove_marks(call.provenance, Column, GapMark)
        candidates.adopt_parts(model, call.args)
        if name == "set_params":
            transformers.set_parameters(context, model, call)
        else:
            candidates.configure(context, model, call.values)
            model.output_kind = relatives.find_output_kind(call.get(1, "loss"))
        return model
    if name in ("evals_result", "get_evals_result"):
        return model.attributes.get("evals_result_")
    if name in ("get_params", "cost_complexity_pruning_path"):
        return Data(SUMMARY, model.result)
    return model if name in RETURNING_SELF and not (call.args and name in ("train", "eval")) else None


def get_attribute(context: DomainContext, model: LibraryObject, name: str, node: ast.AST) -> Value:
    if name in model.attributes:
        return model.attributes[name]
    if model.effect == pretrained_tokenizers.EFFECT:
        return create_scalar(model.provenance)
    if name in _WRAPPED_MODELS:
        return model
    if name == "estimators_":
        return Sequence([model], is_open=True)
    if name in PROTOCOL or name == "split":
        return ExternalMethod(model, name)
    if name in ("intercept_", "labels_", "cluster_centers_", "negative_outlier_factor_", *_IMPORTANCES) and (
        fit := model.fit
    ):
        fit.descriptive |= name in ("coef_", "intercept_") and "ordinary" in model.traits
        if name in _IMPORTANCES:
            return Data(
                SUMMARY, frozenset({scoring.create_step_from_fit(fit, reads_labels=not fit.unsupervised)})
            )
        state = model.trained and model.trained.resolve()
        if name != "intercept_" and isinstance(state, Trained) and isinstance(state.data, Data):
            return scoring.predict(context, model, state.data, "")
    if name == "oob_score_":
        context.record_hidden_score()
    if (step := model.step) is not None:
        return Data(SUMMARY, frozenset({step}))
    return (
        Data(SUMMARY, model.result)
        if model.result or model.trained
        else context.create_unknown(node, model.provenance)
    )


def call_object(context: DomainContext, model: LibraryObject, call: Call, variable: str = "") -> Value:
    """Call an object like a function: a network, a loss, a layer. `variable` is the name that holds it."""
    if model.effect == pretrained_tokenizers.EFFECT:
        return pretrained_tokenizers.encode_rows(model, call)
    given = select_row_source(call.values)
    if "earlystop" in model.family.lower() and (scores := implicit_scores.list_scores(context, call)):
        choices.record_choice(context, context.locate(call.node), "stop", "early stopping", scores)
        return NONE
    if (
        model.effect == "loss"
        and len(call.args) > 1
        and (scored := get_library_object(call.args[0]))
        and scored.trained
    ):
        return scoring.evaluate(context, call, scored, call.args[1], "score")  # a scorer
    if model.effect == "loss" and (errors := _compute_unreduced_loss(context, model, call)):
        return errors
    if model.effect == "loss" or (not model.is_network and scoring.is_metric_name(model.family)):
        reduction = {key: value for key, value in model.kwargs.items() if key == "reduction"}
        call = Call(call.node, call.args, reduction | call.kwargs)
        batch_score = scoring.apply_metric(context, model.family, call) or Data(SUMMARY)
        if model.effect == "loss" and not model.family.endswith("Loss"):  # a metric also accumulates
            scores = filter_marks(batch_score.provenance or call.provenance, Score)
            context.modify(model).result |= frozenset(scores)
        return batch_score
    if model.family.endswith("Scaler") and filter_marks(collect_provenance(call.args[:1]), Score):
        return propagate_loss(context, call)  # a loss scaler takes the whole step
    if model.fitted is not None:
        return transformers.call_method(context, model, "transform", call)
    if given is None:
        has_no_input = len(call.values) > 1 and all(get_constant(value, 0) is None for value in call.values)
        if model.is_network and has_no_input and context.interpreter.paths.fork_depth:
            raise PathEnded  # each input is optional, but the call would raise without any
        return context.create_unknown(call.node, model.provenance | call.provenance)
    is_layer = model.owner is not None and given.kind > OPAQUE
    if (model.is_network or model.trained or is_layer) and (given.kind > OPAQUE or not given.library_object):
        inputs = call.args[0] if call.args and to_data(call.args[0]).kind >= given.kind else given
        inputs = _find_requested_nodes(call, to_data(inputs)) or inputs
        predicted = scoring.predict(
            context, model, to_data(inputs), context.quote_argument(call, inputs), context.locate(call.node)
        )
        model.name = model.name or context.quote_receiver(call)
        if "labels" in call.kwargs:  # such a model returns its loss too
            scoring.add_own_loss(predicted)
        return predicted
    settings = Data(
        SUMMARY,
        model.provenance
        | collect_provenance(
            value for value in (*model.args, *model.kwargs.values()) if candidates.is_setting(value)
        ),
    )
    return scoring.guess_metric_by_name(context, variable, call) or combine_values([*call.values, settings])


def _find_requested_nodes(call: Call, graph: Data) -> Data | None:
    """In `net(graph, test_nodes)`, the whole graph is only the context of the rows that have a role."""
    origin = graph.rows.origin
    if graph.kind == ROW or origin.role or origin.split:
        return None
    named = [
        value
        for value in call.values
        if isinstance(value, Data) and value.kind in (OPAQUE, TABLE) and value.rows.origin.role
    ]
    return named[0] if len({value.rows.origin.role for value in named}) == 1 else None


def _accumulate_metric(context: DomainContext, metric: LibraryObject, name: str, call: Call) -> Value:
    if scored := scoring.apply_metric(context, metric.family, call):
        context.modify(metric).result |= scored.provenance
    elif name in ("update", "update_state"):
        context.modify(metric).result |= call.provenance
    return metric if name in RETURNING_SELF else Data(SUMMARY, metric.result)


def _compute_unreduced_loss(context: DomainContext, loss: LibraryObject, call: Call) -> Data | None:
    """With `reduction="none"`, a loss gives an error for each row, which is no score yet."""
    is_unreduced = (
        get_constant(loss.kwargs.get("reduction")) == "none"
        or get_constant(loss.kwargs.get("reduce")) is False
    )
    if not is_unreduced or len(call.args) < 2:
        return None
    errors = combine_values(call.args)
    scoring.create_residual(context, errors, *call.args[:2])
    return errors


def propagate_loss(context: DomainContext, call: Call) -> Value:
    """Train the networks behind the loss that is the first argument of `call`."""
    loss = scoring.reduce_residuals(context, call.node, collect_provenance(call.args[:1]))
    training.propagate_backward(context, loss, call)
    return NONE
