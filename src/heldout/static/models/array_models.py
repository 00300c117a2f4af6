"""Linear models that a program fits and applies with array arithmetic.

`lstsq(X, y)`, `polyfit(x, y)` and `X.T @ y` give weights, as does the gradient `X.T @ (p - y)`. The product of rows
and weights is a prediction.
"""

from heldout.static.domain import choices, scoring, statistics, training
from heldout.static.domain.coercion import to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, SUMMARY, TABLE, Data
from heldout.static.domain.marks import StepMark
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import Residual, Score, Weights
from heldout.static.interpreter.containers import create_tuple
from heldout.static.interpreter.provenance import filter_marks
from heldout.static.interpreter.values import Call, Term, Value

_FAMILY = "linear model"


def call_function(context: DomainContext, name: str, call: Call) -> Value | None:
    """Return None unless `call` of the array function `name` fits or applies weights."""
    if name == "pinv" and call.args and to_data(call.args[0]).kind == TABLE:
        return statistics.transpose(to_data(call.args[0]))
    if len(call.args) < 2:
        return None
    if name in ("dot", "matmul"):
        return multiply(context, call)
    if name in ("lstsq", "nnls") and (
        scored := _is_of_other_model(call.args[0]) and scoring.apply_metric(context, name, call)
    ):
        scores = filter_marks(scored.provenance, Score)
        choice = choices.record_choice(context, context.locate(call.node), "threshold", f"`{name}`", scores)
        return create_tuple(*(Data(SUMMARY, frozenset({choice})) for _ in range(2 if name == "nnls" else 4)))
    if name == "polyval":
        return _predict(context, call, to_data(call.args[1]), to_data(call.args[0]))
    if name not in ("lstsq", "polyfit") or not _are_training_data(
        features := to_data(call.args[0]), call.args[1]
    ):
        return None
    weights = _fit(context, call, name, features)
    return weights if name == "polyfit" else create_tuple(weights, *(Data(SUMMARY) for _ in range(3)))


def multiply(context: DomainContext, call: Call) -> Data | None:
    """Return None unless the matrix product of the two arguments fits or applies weights."""
    left, right = call.args[:2]
    if not (isinstance(left, Data) and isinstance(right, Data)):
        return None
    if right.transposed_term and left.transposed_term:  # `inv(X.T @ X) @ X.T`
        return right.derive()
    if not left.transposed_term:
        return _predict(context, call, left, right)
    if right.term == left.transposed_term or not _are_training_data(left, right):
        return None
    return _fit(context, call, "matmul", statistics.transpose(left))


def _is_of_other_model(value: Value) -> bool:
    """Weights that are fitted to predictions blend them."""
    return any(prediction.model.family != _FAMILY for prediction in scoring.list_predictions(value))


def _are_training_data(features: Data, labels: Value) -> bool:
    """Inside a network, a product of activations fits nothing."""
    provenance = features.collect_provenance() | labels.collect_provenance()
    predictions = [
        *scoring.list_predictions(features),
        *scoring.list_predictions(labels),
        *(prediction for residual in filter_marks(provenance, Residual) for prediction, _ in residual.scored),
    ]
    return (
        features.kind in (OPAQUE, TABLE)
        and to_data(labels).kind in (OPAQUE, TABLE)
        and all(source.is_loaded for source in features.rows.sources)
        and all(prediction.model.family == _FAMILY for prediction in predictions)
    )


def _is_gradient(context: DomainContext, errors: Value) -> bool:
    """The first pass over a loop has no weights yet, so `p - y` is known only as a difference."""
    return bool(context.loops) and isinstance(errors.term, Term) and errors.term.operator == "sub"


def _fit(context: DomainContext, call: Call, name: str, features: Data) -> Data:
    model = LibraryObject(_FAMILY, None, call.args[2:], {})
    last_model = context.process.slots.get("last_model")
    fit = training.record_fit(context, model, call, features, call.args[1])
    context.heap.write(context.process, "last_model", last_model)
    fit.name, fit.descriptive = context.quote(call.node), True
    if name == "matmul" and _is_gradient(context, call.args[1]):
        # Its loop is over epochs or batches, not over candidates.
        fit.swept, model.keeps_weights, model.initialization_order = False, True, 0
    # Weights that shape features are a step: a trend that is removed, or a ranking of columns.
    step = statistics.learn(context, call, name, features, reads_labels=name != "polyfit")
    return Data(SUMMARY, step | {Weights(model)})


def _predict(context: DomainContext, call: Call, rows: Data, weights: Data) -> Data | None:
    marks = filter_marks(weights.provenance, Weights)
    if not marks or rows.kind < OPAQUE:
        return None
    model = max((mark.model for mark in marks), key=lambda model: model.created_at)
    output = scoring.predict(context, model, rows, rows.variable)
    output.provenance |= {
        step for step in filter_marks(weights.provenance, StepMark) if step.configuration == "polyfit"
    }
    return output
