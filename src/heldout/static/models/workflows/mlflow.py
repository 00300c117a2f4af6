"""MLflow: its tracking store is a file through which one program passes scores and models to another."""

import re
from collections.abc import Callable
from functools import partial

from heldout.links import TRACKED_SCORES
from heldout.static.domain import storage
from heldout.static.domain.coercion import get_keywords
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import SUMMARY, Data
from heldout.static.interpreter.containers import Sequence, create_dictionary
from heldout.static.interpreter.objects import create_native_object
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_text
from heldout.static.models.workflows import metrics
from heldout.static.models.workflows.registry import Model

_TRACKER = "mlflow"
_MODEL_DIRECTORY = "mlruns/models"
_ORDER_BY_METRIC = re.compile(r"""metrics?\.(?:[`"](?P<quoted>[^`"]+)|(?P<plain>\S+))""")
_MODEL_URI = re.compile(r"runs:/.*/(?P<artifact>[^/]+)|models:/(?P<registered>[^/@]+).*")


def _log(context: DomainContext, call: Call, values: dict[str, Value]) -> Value:
    if metrics.log_scores(context, _TRACKER, values):
        logged = metrics.collect_scores(context, _TRACKER)
        entries = create_dictionary({name: Data(SUMMARY, scores) for name, scores in logged.items()})
        storage.record_write(context, call.node, TRACKED_SCORES, entries)
    return NONE


def _log_metric(context: DomainContext, call: Call) -> Value:
    name, value = get_text(call.get(0, "key")), call.get(1, "value")
    return _log(context, call, {name: value} if name and value else {})


def _log_metrics(context: DomainContext, call: Call) -> Value:
    return _log(context, call, get_keywords(call.get(0, "metrics")))


def _read_scores(context: DomainContext, call: Call) -> metrics.NamedScores:
    if logged := metrics.collect_scores(context, _TRACKER):
        return logged
    stored = get_keywords(storage.read_file(context, call.node, Constant(TRACKED_SCORES)))
    return {name: value.provenance for name, value in stored.items()}


def _search_runs(context: DomainContext, call: Call) -> Data:
    """Return the table of runs. Only the first key of `order_by` ranks them; the others break ties."""
    scores, order = _read_scores(context, call), call.get(4, "order_by")
    first_key = order.items[0].resolve() if isinstance(order, Sequence) and order.items else None
    first_key = get_keywords(first_key).get("field_name", first_key)  # the form for logged models
    match = _ORDER_BY_METRIC.match(get_text(first_key) or "")
    runs = Data(
        SUMMARY, metrics.rank_by(context, call, scores, match["quoted"] or match["plain"] if match else "")
    )
    runs.score_columns = scores | {f"metrics.{name}": own for name, own in scores.items()}
    return runs


def _list_runs(context: DomainContext, call: Call) -> Value:
    return Sequence([_search_runs(context, call)], is_open=True)


def _get_model_argument(call: Call) -> Value:
    return call.get(0) or next((value for key, value in call.kwargs.items() if key.endswith("_model")), NONE)


def _log_model(context: DomainContext, call: Call) -> Value:
    model = _get_model_argument(call)
    for name in filter(
        None, map(get_text, (call.get(1, "name", "artifact_path"), call.get(None, "registered_model_name")))
    ):
        storage.write_file(
            context, call.node, Constant(f"{_MODEL_DIRECTORY}/{name.rpartition('/')[2]}"), model
        )
    return context.create_unknown(call.node)


def _save_model(context: DomainContext, call: Call) -> Value:
    storage.write_file(context, call.node, call.get(1, "path"), _get_model_argument(call))
    return NONE


def _load_model(context: DomainContext, call: Call) -> Value:
    path = call.get(0, "model_uri") or NONE
    if match := _MODEL_URI.fullmatch(get_text(path) or ""):
        path = Constant(f"{_MODEL_DIRECTORY}/{match['artifact'] or match['registered']}")
    return context.interpreter.call(External("joblib.load"), call.with_args(path))


def _evaluate(context: DomainContext, call: Call) -> Value:
    context.record_unfitted_score(call.node)
    return context.create_unknown(call.node)


def _create_client(context: DomainContext, call: Call) -> Value:
    def drop_run_id(model: Model) -> Callable[[Call], Value]:
        return lambda inner: model(context, Call(inner.node, inner.args[1:], inner.kwargs))

    return create_native_object(search_runs=partial(_list_runs, context), log_metric=drop_run_id(_log_metric))


MODELS: dict[str, Model] = {
    "mlflow.log_metric": _log_metric,
    "mlflow.log_metrics": _log_metrics,
    "mlflow.search_runs": _search_runs,
    "mlflow.search_logged_models": _search_runs,
    "mlflow.evaluate": _evaluate,
    "mlflow.models.evaluate": _evaluate,
    "mlflow.*.MlflowClient": _create_client,
    "mlflow.*.log_model": _log_model,
    "mlflow.*.save_model": _save_model,
    "mlflow.*.load_model": _load_model,
}
