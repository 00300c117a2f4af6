"""Objects that run the training loop of a network, as Hugging Face's `Trainer` does."""

from heldout.gaps import Gap, GapReason
from heldout.static.domain import choices, epochs, monitoring, scoring, training
from heldout.static.domain.coercion import get_keywords, is_given, to_data, to_library_object
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import SUMMARY, Data
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import Score
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.objects import Class, Function, Instance, Partial
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_constant, get_text

_SELECTING_OPTIONS = ("load_best_model_at_end", "lr_scheduler_type", "metric_for_best_model", "save_strategy")


def call_method(context: DomainContext, trainer: LibraryObject, name: str, call: Call) -> Value | None:
    if name not in ("fit", "train", "evaluate", "validate", "test", "predict"):
        return _call_loop_method(context, trainer, name, call)
    holds_model = trainer.callee is not None and "model" in trainer.callee.arguments
    model = _get_model(context, trainer, call, None if holds_model else call.get(0, "model"), name)
    given = call.get(0 if holds_model else 1, "eval_dataset", "test_dataset")
    if name in ("fit", "train"):
        return _fit(context, trainer, model, call, trainer.get_setting("features") or given)
    data = given if is_given(given) else trainer.get_setting("watched")
    data = data or context.create_unknown(call.node)
    if name == "predict":
        if (
            "metric_key_prefix" in call.kwargs
        ):  # the caller reports the metrics that come with the predictions
            _evaluate(context, trainer, model, call, data, name)
        return scoring.predict(context, model, to_data(data), context.quote_argument(call, data))
    scores = _evaluate(context, trainer, model, call, data, name)
    return Data(SUMMARY, NO_PROVENANCE.union(*scores.values()))


def _call_loop_method(context: DomainContext, trainer: LibraryObject, name: str, call: Call) -> Value | None:
    """The methods from which a subclass of Hugging Face's `Trainer` builds a loop of its own."""
    given = call.get(0, "eval_dataset", "test_dataset", "dataloader")
    match name:
        case "get_train_dataloader":
            return trainer.get_setting("features")
        case "get_eval_dataloader" | "get_test_dataloader":
            return given if is_given(given) else trainer.get_setting("watched")
        case "evaluation_loop" | "prediction_loop" if given is not None:
            model = _get_model(context, trainer, call, None, name)
            return scoring.evaluate(context, call, model, given, name)
        case "save_model":
            epochs.record_early_stopping(context)
            return NONE
        case "training_step" if (batch := call.get(1, "inputs")) is not None:
            model = _get_model(context, trainer, call, None, name)
            context.modify(model).is_network = True
            loss = scoring.evaluate(context, call, model, batch, "loss")
            training.propagate_backward(context, loss.provenance, call)
            return loss
    return None


def _get_model(
    context: DomainContext, trainer: LibraryObject, call: Call, given: Value | None, name: str
) -> LibraryObject:
    builder = trainer.kwargs.get("model_init")
    if name == "train" and isinstance(builder, (Function, Partial)):
        given = context.interpreter.call(builder, call.with_args()).resolve()
    model = to_library_object(given or trainer.attributes.get("model") or trainer.get_setting("model"))
    if model is None:
        model = LibraryObject("model", None, [], {})
        model.initialization_order = trainer.initialization_order
    context.modify(trainer).attributes = trainer.attributes | {"model": model}
    return model


def _evaluate(
    context: DomainContext, trainer: LibraryObject, model: LibraryObject, call: Call, data: Value, metric: str
) -> dict[str, Provenance]:
    """Return the scores of each data set, by its key if `data` is a dictionary of them."""
    scores, is_monitored = {}, metric == "loss"
    for key, value in (get_keywords(data) or {"": data}).items():
        dataset = to_data(value)
        scores[key] = scoring.evaluate(
            context, call, model, value, metric, is_monitored=is_monitored
        ).provenance
        if not is_monitored and isinstance(
            function := trainer.kwargs.get("compute_metrics"), (Function, Partial)
        ):
            pair = Class("EvalPrediction", [External("typing.NamedTuple")], ["predictions", "label_ids"])
            predicted = scoring.predict(context, model, dataset, dataset.variable)
            argument = context.interpreter.call(
                pair, call.with_args(predicted, Data(predicted.kind, rows=dataset.rows))
            )
            context.interpreter.call(function, call.with_args(argument))
    return scores


def _collect_settings(options: Value | None) -> dict[str, Value]:
    if isinstance(options, Instance):  # a dataclass that extends the library's options
        return {name: value.resolve() for name, value in options.slots.items() if name in _SELECTING_OPTIONS}
    return options.kwargs if isinstance(options, LibraryObject) else {}


def _describe_selection(trainer: LibraryObject, options: dict[str, Value], keeps_best: bool) -> str | None:
    if keeps_best:
        return "`load_best_model_at_end`"
    if get_constant(options.get("save_strategy")) == "best":
        return '`save_strategy="best"`'
    if get_constant(options.get("lr_scheduler_type")) == "reduce_lr_on_plateau":
        return "the learning-rate schedule"
    return monitoring.describe_steering_callback(trainer.get_setting("callbacks"))


def _fit(
    context: DomainContext, trainer: LibraryObject, model: LibraryObject, call: Call, train: Value | None
) -> Value:
    if train is None or isinstance(train, Constant):
        return NONE
    context.modify(model)
    model.is_network = model.keeps_weights = model.is_fed_by_loader = True
    if is_given(trainer.kwargs.get("model_init")):
        model.initialization_order = read_clock()
    training.record_fit(context, model, call, train, None)
    monitored = trainer.get_setting("watched")
    if monitored is None or isinstance(monitored, Constant):
        return NONE
    scores = _evaluate(context, trainer, model, call, monitored, "loss")
    options = trainer.get_setting("options")
    settings = _collect_settings(options)
    keeps_best = is_given(
        options.get_setting("keep_best")
        if isinstance(options, LibraryObject)
        else settings.get("load_best_model_at_end")
    )
    if isinstance(options, Data):  # they may select a checkpoint by these scores
        for score in filter_marks(NO_PROVENANCE.union(*scores.values()), Score):
            if score.evaluation.features.rows.origin.role == "test":
                score.evaluation.gap = Gap(
                    GapReason.UNKNOWN_VALUE, context.locate(call.node), options.name or "args"
                )
    if what := _describe_selection(trainer, settings, keeps_best):
        # With several data sets, the name of the deciding metric is `eval_KEY_METRIC`.
        metric = (get_text(settings.get("metric_for_best_model")) or "").removeprefix("eval_")
        deciding = [own for key, own in scores.items() if metric.startswith(f"{key}_")] or scores.values()
        choices.record_choice(
            context,
            context.locate(call.node),
            "stop",
            what,
            filter_marks(NO_PROVENANCE.union(*deciding), Score),
            picks_epoch="schedule" not in what,
        ).option = "eval_dataset"
    return NONE
