"""The rows that a training call monitors, and whether they steer it."""

import ast
import re

from heldout.libraries import Callee
from heldout.static.domain import choices, pipelines, scoring
from heldout.static.domain.coercion import get_library_object, is_given, list_referenced_strings, to_data
from heldout.static.domain.context import DomainContext, get_argument
from heldout.static.domain.data import SUMMARY, Data
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import Score
from heldout.static.domain.selection import select_weighted_rows
from heldout.static.interpreter.containers import Container, Dictionary, Sequence
from heldout.static.interpreter.objects import Function, Instance
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks
from heldout.static.interpreter.values import Call, Constant, Value, get_constant, get_text

_SCHEDULE_NAME = re.compile(r"LR|Schedul")  # of a callback that changes only the learning rate
# What the keywords of `fit` mean for a model that no library file describes.
_DEFAULT_MODEL = Callee(
    "model",
    "model",
    {
        "watched": ["eval_set", "validation_data"],
        "patience": ["early_stopping_rounds", "patience"],
        "callbacks": ["callbacks"],
    },
    frozenset({"watches_last"}),
)


def record_monitoring(
    context: DomainContext, model: LibraryObject, call: Call, validation: Data | None = None
) -> Provenance:
    """Record the evaluations that are made during training, and return their scores."""
    final = pipelines.get_final_estimator(model)
    callee = final.callee if final.callee and "watched" in final.callee.arguments else _DEFAULT_MODEL
    # A pipeline passes `step__keyword` on to its step.
    call = Call(
        call.node,
        call.args,
        call.kwargs | {key.rpartition("__")[2]: value for key, value in call.kwargs.items()},
    )

    def get_option(meaning: str) -> Value | None:
        option = get_argument(call, callee, meaning) or callee.argument(meaning, (), final.kwargs)
        return option and option.resolve()

    monitored = [validation] if validation else _list_data_sets(context, call.node, get_option("watched"))
    if isinstance(arrays := get_option("watched_features"), Sequence):
        monitored = arrays.resolve_items()
    scores = [
        scoring.evaluate(context, call, model, data, "loss", is_monitored=True).provenance
        for data in monitored
    ]
    if not scores:
        return NO_PROVENANCE
    for score in filter_marks(NO_PROVENANCE.union(*scores), Score):
        score.evaluation.is_only_logged = model.is_network
    keeps_best = "keeps_best" in callee.traits and get_constant(get_option("keep_best"), True) is not False
    what = (
        "early stopping"
        if _is_positive(get_option("patience"))
        else describe_steering_callback(get_option("callbacks"))
    )
    if what := what or ("the choice of the best iteration" if keeps_best else None):
        if "watches_last" in callee.traits:
            steering = [
                scores[_find_watched_index(get_option("watched"), get_option("callbacks"), len(scores))]
            ]
        else:  # any of the sets stops the training, so a validation set does not stand in for a test set
            pairs = zip(monitored, scores, strict=True)
            steering = [own for data, own in pairs if to_data(data).rows.origin.role == "test"] or scores
        choices.record_choice(
            context,
            context.locate(call.node),
            "stop",
            what,
            filter_marks(NO_PROVENANCE.union(*steering), Score),
            picks_epoch=not _SCHEDULE_NAME.search(what),
        ).option = next((name for name in callee.arguments["watched"] if name in call.kwargs), "")
    return NO_PROVENANCE.union(*scores)


def _is_positive(rounds: Value | None) -> bool:
    """LightGBM stops early only after a positive number of rounds."""
    return is_given(rounds) and not (isinstance(count := get_constant(rounds), int) and count < 0)


def _find_watched_index(monitored: Value | None, callbacks: Value | None, count: int) -> int:
    """Return the index of the data set that a callback names, as XGBoost's `data_name` does, or -1."""
    stoppers = map(get_library_object, callbacks.collect_leaves() if isinstance(callbacks, Container) else [])
    requested = {get_text(stopper.get_setting("watched")) for stopper in stoppers if stopper} - {None}
    for index, item in enumerate(monitored.items[:count] if isinstance(monitored, Sequence) else ()):
        own_name = get_text(item.items[-1]) if isinstance(item, Sequence) and item.items else None
        if (own_name or f"validation_{index}") in requested:
            return index
    return -1


def _list_data_sets(context: DomainContext, node: ast.AST, monitored: Value | None) -> list[Value]:
    """Return the features in `(X, y)`, in a data set, or in a list of either."""
    if monitored is None or isinstance(monitored, Constant):
        return []
    if isinstance(monitored, Instance) and monitored.payload:
        monitored = monitored.payload
    if not isinstance(monitored, Sequence):
        return [monitored]
    items = monitored.resolve_items()
    if all(isinstance(item, Sequence) or to_data(item).labels is not None for item in items):
        return [
            item.items[0].resolve() if isinstance(item, Sequence) and item.items else item for item in items
        ]
    if len(items) == 3:
        return [select_weighted_rows(context, node, items[0], items[2])]
    return items[:1]


def describe_steering_callback(callbacks: Value | None) -> str | None:
    """Return the first callback that acts on a validation score."""
    if isinstance(callbacks, Sequence):
        callbacks.resolve_items()  # a callback that only some paths add steers only those
    for value in callbacks.collect_leaves() if isinstance(callbacks, Container) else [callbacks]:
        if isinstance(value, Instance) and _stops_on_validation(value):
            return f"`{value.cls.name}`"
        callback = get_library_object(value)
        if callback is None or callback.effect != "stopper":
            continue
        if (rounds := callback.get_setting("patience")) and not _is_positive(rounds):
            continue
        monitor = callback.get_setting("monitor")
        if monitor is None and "needs_monitor" in callback.traits:
            continue
        monitors_training = isinstance(monitor, Constant) and not any(
            word in (get_text(monitor) or "") for word in ("val", "test")
        )
        saves_all = "needs_best_only" in callback.traits and not is_given(callback.get_setting("best_only"))
        if not monitors_training and not saves_all:
            return f"`{callback.family}`"
    return None


def _stops_on_validation(callback: Instance) -> bool:
    """Whether a Keras callback of the user's own reads a `val_` metric and sets `stop_training`."""
    hook = callback.cls.find("on_epoch_end")
    nodes = list(ast.walk(hook.node)) if isinstance(hook, Function) else []
    stops = any(isinstance(node, ast.Attribute) and node.attr == "stop_training" for node in nodes)
    tested = (part for node in nodes if isinstance(node, ast.If) for part in ast.walk(node.test))
    return (
        stops
        and isinstance(hook, Function)
        and any(text.startswith("val_") for text in list_referenced_strings(hook, tested))
    )


def store_curves(context: DomainContext, call: Call, history: Provenance) -> None:
    """Fill the dictionary that XGBoost's `train` is given as `evals_result`, or LightGBM's `record_evaluation`."""
    callbacks, names_given = call.get(None, "callbacks"), call.get(4, "valid_names")
    for recorder in map(
        get_library_object, callbacks.resolve_items() if isinstance(callbacks, Sequence) else ()
    ):
        if recorder and recorder.family == "record_evaluation" and recorder.args:
            labels = list(map(get_text, names_given.items)) if isinstance(names_given, Sequence) else None
            context.interpreter.call_method(
                recorder.args[0], "update", call.with_args(create_curves(history, labels))
            )
    if isinstance(curves := call.kwargs.get("evals_result"), Dictionary):
        evals = call.get(3, "evals")
        pairs = evals.items if isinstance(evals, Sequence) else []
        names = [get_text(pair.items[-1]) for pair in pairs if isinstance(pair, Sequence) and pair.items]
        context.interpreter.call_method(curves, "update", call.with_args(create_curves(history, names)))


def create_curves(history: Provenance, names: list[str | None] | None = None) -> Dictionary:
    """A boosted model's `evals_result_`: for each monitored set, the curve of any metric."""
    scores = sorted(filter_marks(history, Score), key=lambda score: score.evaluation.order)
    return Dictionary(
        [
            (Constant(name), Dictionary([(Data(SUMMARY), Data(SUMMARY, frozenset({score})))]))
            for index, score in enumerate(scores)
            for name in (names[index : index + 1] if names else (f"validation_{index}", f"valid_{index}"))
        ],
        is_open=True,
    )


def select_history(provenance: Provenance, key: str) -> Provenance:
    """`history["accuracy"]` is a training metric: only a key with `val` or `test` has the monitored scores."""
    if "val" in key or "test" in key:
        return provenance
    return provenance.difference(
        score
        for score in filter_marks(provenance, Score)
        if score.evaluation.metric == "loss" and score.evaluation.monitored
    )
