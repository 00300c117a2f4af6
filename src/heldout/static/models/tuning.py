"""Tuners and optimisers, which call the user's objective and keep its best result."""

from collections.abc import Callable

from heldout.libraries import Callee
from heldout.static.domain import choices, monitoring, scoring, splitting, training
from heldout.static.domain.coercion import is_given, to_data, to_library_object
from heldout.static.domain.context import DomainContext, get_argument, get_first_argument
from heldout.static.domain.data import SUMMARY, Data, create_scalar
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import Score
from heldout.static.interpreter.containers import Dictionary, Sequence, create_dictionary, create_tuple
from heldout.static.interpreter.iteration import enter_loop
from heldout.static.interpreter.objects import Function, Instance, NativeFunction, Partial
from heldout.static.interpreter.provenance import Provenance, filter_marks
from heldout.static.interpreter.values import NONE, UNKNOWN_KEYWORDS, Call, Value, collect_provenance
from heldout.trace import ChoiceKind

_OBJECTIVE = "the tuner's objective"


def minimize(
    context: DomainContext,
    call: Call,
    objective: Value | None,
    create_call: Callable[[Data], Call] | None = None,
) -> Data:
    """Analyse one trial, and return the best parameters. `create_call` makes the objective's arguments."""
    best = Data(SUMMARY)
    if not isinstance(objective, (Function, Partial, Instance, NativeFunction)):
        return best
    interpreter = context.interpreter
    interpreter.last_return = None
    context.heap.write(context.process, "reported_score", None)
    with enter_loop(interpreter) as trials:
        trial = _create_trial(frozenset({trials}))
        result = interpreter.call(objective, (create_call or call.with_args)(trial))
    if isinstance(result, Dictionary) and "loss" in (entries := result.get_keywords()):
        result, best.members = entries["loss"], entries  # hyperopt ranks the trials by this entry alone
    provenance = (
        result.collect_provenance() | context.process.slots.get("reported_score", NONE).collect_provenance()
    )
    scores = [score for score in filter_marks(provenance, Score) if score.order > trials.order]
    if not scores:
        return best
    at = context.locate(call.node)
    if interpreter.last_return is not None and scoring.is_score(result):
        source, node = interpreter.last_return
        at = source.location(node)
    kind: ChoiceKind = "threshold" if all(score.is_per_threshold for score in scores) else "tune"
    choice = choices.record_choice(context, at, kind, _OBJECTIVE, scores)
    choice.searched = choice.find_cross_validated_rows()
    best.provenance = frozenset({choice})
    return best


def _create_trial(provenance: Provenance) -> Data:
    trial = create_scalar(provenance)
    trial.type_name = "optuna.Trial"
    return trial


def call_minimizer(context: DomainContext, callee: Callee, call: Call) -> Value:
    if "prunes" in callee.traits:
        return _prune(context, call, "reports" in callee.traits)
    if "reports" in callee.traits:
        return report_score(context, call)
    objective, extra, loader = (
        get_argument(call, callee, meaning) for meaning in ("objective", "extra", "loader")
    )
    if loader is not None:
        loaded = context.interpreter.call(loader, call.with_args()).resolve()
        arguments = loaded.items if isinstance(loaded, Sequence) else [loaded]
        best = minimize(context, call, objective, lambda trial: call.with_args(*arguments))
    else:
        arguments = extra.items if isinstance(extra, Sequence) else [extra] if extra else []
        best = minimize(context, call, objective, lambda trial: call.with_args(trial, *arguments))
    if isinstance(history := get_argument(call, callee, "history"), LibraryObject) and best.members:
        result = create_dictionary(best.members | {"loss": Data(SUMMARY, best.provenance)})
        trial = create_dictionary({"result": result})
        results, trials = (Sequence([entry], is_open=True) for entry in (result, trial))
        context.modify(history).attributes = {"results": results, "trials": trials, "best_trial": trial}
    if "tuple" not in callee.traits:
        return best
    return create_tuple(best, (best.members or {}).get("model") or context.create_unknown(call.node))


def _prune(context: DomainContext, call: Call, is_report: bool) -> Value:
    """An intermediate score stops a trial only if the program then asks the pruner."""
    if is_report:
        scores, at = filter_marks(call.provenance, Score), context.locate(call.node)

        def record_pruning(_: Call) -> Value:
            choices.record_choice(context, at, "stop", "the pruning of trials", scores)
            return NONE

        context.heap.write(context.process, "pruner", NativeFunction(record_pruning) if scores else None)
        return NONE
    if pruner := context.process.slots.get("pruner"):
        context.interpreter.call(pruner, call)
    return create_scalar()


def search_parameters(context: DomainContext, callee: Callee, call: Call) -> Value:
    """A model's own search, which then trains that model with the best parameters."""
    model = to_library_object(get_argument(call, callee, "model"))
    features, labels, folds = (
        get_argument(call, callee, meaning) for meaning in ("features", "labels", "folds")
    )
    if model is None or features is None:
        return context.create_unknown(call.node)
    as_class = callee._replace(effect="search", arguments={"folds": ["folds"]})
    search = LibraryObject(callee.short_name, as_class, [model], {"folds": folds} if folds else {})
    training.fit_model(context, search, "fit", Call(call.node, [features], {"y": labels} if labels else {}))
    context.modify(model).trained = search.trained
    return Data(SUMMARY, search.result)


def report_score(context: DomainContext, call: Call) -> Value:
    reported = context.process.slots.get("reported_score", NONE).collect_provenance()
    context.heap.write(context.process, "reported_score", create_scalar(reported | call.provenance))
    return NONE


def call_method(context: DomainContext, tuner: LibraryObject, name: str, call: Call) -> Value:
    if name in ("optimize", "maximize", "minimize", "fit", "run"):
        objective = tuner.get_setting("objective") or get_first_argument(call, "func")
        spread = (
            (lambda trial: Call(call.node, [], {UNKNOWN_KEYWORDS: trial}))
            if "spreads" in tuner.traits
            else None
        )
        best = minimize(context, call, objective, spread)
        context.modify(tuner).result = best.provenance
        return tuner
    if name == "ask":
        return _create_trial(frozenset(context.loops[-1:]))
    if name == "tell" and (scores := filter_marks(collect_provenance(call.values[1:]), Score)):
        choice = choices.record_choice(context, context.locate(call.node), "tune", _OBJECTIVE, scores)
        context.modify(tuner).result = frozenset({choice})
    if name == "search":
        _search_networks(context, context.modify(tuner), call)
    if name in ("get_best_models", "build") and (model := tuner.attributes.get("model")):
        return model if name == "build" else Sequence([model], is_open=True)
    return Data(SUMMARY, tuner.result)


def _search_networks(context: DomainContext, tuner: LibraryObject, call: Call) -> None:
    """KerasTuner builds a network for each trial, and ranks them by their validation score."""
    given, builder, validation = get_first_argument(call, "x"), tuner.get_setting("objective"), None
    if given is None:
        return
    if is_given(call.kwargs.get("validation_split")):
        given, validation = splitting.split_validation_rows(context, call, to_data(given))
    built = (
        context.interpreter.call(builder, call.with_args(create_scalar()))
        if isinstance(builder, Function)
        else None
    )
    model = context.modify(to_library_object(built) or LibraryObject("model", None, [], {}))
    model.is_network = model.keeps_weights = True
    training.record_fit(context, model, call, given, call.get(1, "y")).searched = True
    without_callbacks = Call(
        call.node, call.args, {key: value for key, value in call.kwargs.items() if key != "callbacks"}
    )
    if scores := filter_marks(
        monitoring.record_monitoring(context, model, without_callbacks, validation), Score
    ):
        what = f"`{context.quote_receiver(call)}`"
        tuner.result = frozenset(
            {choices.record_choice(context, context.locate(call.node), "tune", what, scores)}
        )
    model.provenance |= tuner.result
    tuner.attributes = tuner.attributes | {"model": model}
