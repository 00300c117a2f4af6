"""Handlers for the calls that transform, predict and score."""

from typing import Any

import numpy as np

from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.recorder import RECORDER, Call, HandlerSteps
from heldout.runtime.instrumentation.records import (
    MetricRecord,
    MetricResult,
    ModelReference,
    PredictionRecord,
    ScoreRecord,
    TransformRecord,
)
from heldout.runtime.integrations.arguments import (
    create_argument_getter,
    get_named_arguments,
    get_positional_argument,
    register_labeled_table,
    to_float,
)
from heldout.runtime.integrations.estimators import get_model_reference
from heldout.runtime.integrations.handler_names import Handler
from heldout.runtime.integrations.workers import is_worker_process
from heldout.tables.adapters import FloatArray, TableView, create_view
from heldout.tables.fingerprints import canonicalize, fingerprint_block
from heldout.tables.labels import summarize_labels
from heldout.tables.table import Table, get_sample_positions, read_sample

_MAX_SAMPLED_OUTPUTS = 16


class _FingerprintBuffer:
    """Accumulates the fingerprints of rows that arrive one at a time."""

    def __init__(self, view: TableView) -> None:
        self._width, self._has_float32 = view.width, view.has_float32
        self._buffers = bytearray(), bytearray()

    def add(self, fingerprints: tuple[Any, Any]) -> None:
        for buffer, row in zip(self._buffers, fingerprints, strict=True):
            buffer += row.tobytes()

    def build_table(self) -> Table:
        exact, coarse = (np.frombuffer(buffer, np.uint64) for buffer in self._buffers)
        return Table(len(exact), self._width, (exact, coarse), has_float32=self._has_float32)


class _SingleRowBatch:
    """Aggregates the calls of a loop that uses a model row by row into one record."""

    def __init__(
        self,
        stack: Stack,
        reference: ModelReference,
        features: TableView,
        result: TableView,
        is_transform: bool,
    ) -> None:
        self.stack, self._reference = stack, reference
        self.features = _FingerprintBuffer(features)
        self.results = _FingerprintBuffer(result) if is_transform else None
        self.outputs = bytearray()

    def build_record(self) -> TransformRecord | PredictionRecord:
        table = self.features.build_table()
        if self.results:
            return TransformRecord(self._reference, table, self.results.build_table())
        outputs = np.frombuffer(self.outputs).reshape(table.size, -1)[get_sample_positions(table.size)]
        return PredictionRecord(
            RECORDER.registry.allocate_token(), self._reference, table, table.size, outputs
        )


def handle_predict_or_transform(call: Call) -> HandlerSteps:
    features, is_transform = get_positional_argument(call, 1), call.watched.name == "transform"
    reference, view = get_model_reference(call.args[0]), create_view(features)
    if view and view.size == 1 and view.width and not is_worker_process():
        yield from _handle_single_row(call, reference, view, is_transform)
        return
    table = RECORDER.registry.register_table(features)
    result = yield
    if is_transform:
        call.record(
            TransformRecord(
                reference, table, table and RECORDER.registry.register_table(result, derived_from=table)
            )
        )
    else:
        record_prediction(call, reference, table, result)


def _handle_single_row(
    call: Call, reference: ModelReference, features: TableView, is_transform: bool
) -> HandlerSteps:
    with np.errstate(all="ignore"):
        fingerprints = fingerprint_block(features.read_rows(slice(None)))
    result = create_view((yield))
    if result is None or result.size != 1 or not result.width or (result.is_sparse and not is_transform):
        return
    key = reference, id(call.stack), features.width, result.width, is_transform
    with RECORDER.lock, np.errstate(all="ignore"):
        if key not in RECORDER.pending_batches:
            RECORDER.pending_batches[key] = _SingleRowBatch(
                call.stack, reference, features, result, is_transform
            )
        batch, output = RECORDER.pending_batches[key], result.read_rows(slice(None))
        batch.features.add(fingerprints)
        if is_transform:
            batch.results.add(fingerprint_block(output))
        else:
            batch.outputs += output[:, :_MAX_SAMPLED_OUTPUTS].astype(np.float64).tobytes()


def _sample_predictions(predictions: Any) -> tuple[int, FloatArray | None]:
    view = create_view(predictions)
    if view is None or not view.size:
        return 0, None
    with np.errstate(all="ignore"):
        sample = read_sample(view)[0]
        if sample is not None and view.width > _MAX_SAMPLED_OUTPUTS:
            sample = canonicalize(sample.argmax(axis=1)[:, None])
        return view.size, sample


def record_prediction(call: Call, reference: ModelReference | None, table: Table | None, result: Any) -> None:
    token = RECORDER.registry.allocate_token()
    RECORDER.registry.predictions.set(result, token)
    size, sample = _sample_predictions(result)
    call.record(PredictionRecord(token, reference, table, table.size if table else size, sample))


def handle_score(call: Call) -> HandlerSteps:
    reference, data = (
        get_model_reference(call.args[0]),
        register_labeled_table(get_positional_argument(call, 1), get_positional_argument(call, 2)),
    )
    call.nested_handlers = (Handler.METRIC,)
    value = to_float((yield))
    metric_result = next(
        (nested_result for nested_result in call.nested_results if nested_result.value == value),
        MetricResult("score", value),
    )
    call.record(ScoreRecord(reference, data, metric_result))


def handle_metric(call: Call) -> HandlerSteps:
    get_argument = create_argument_getter(call)
    model, labels, predictions = get_argument("model"), get_argument("labels"), get_argument("predictions")
    if model is not None:
        reference, data = get_model_reference(model), register_labeled_table(get_argument("features"), labels)
        value = to_float((yield))
        if not call.outer:
            call.record(ScoreRecord(reference, data, MetricResult(call.watched.name, value)))
        return
    options = {
        name: value
        for name, value in get_named_arguments(call).items()
        if value is not labels and value is not predictions
    }
    metric_result = MetricResult(call.watched.name, to_float((yield)))
    registry = RECORDER.registry
    # Only a built-in library's metric is known to have no side effects when called again.
    is_repeatable = call.watched.callee not in RECORDER.options.custom_callees
    if (
        metric_result.value is not None
        and is_repeatable
        and all(isinstance(option, str | int | float | None) for option in options.values())
    ):
        vectors = registry.copy_vector(labels), registry.copy_vector(predictions)
        if all(vector is not None for vector in vectors):
            function = f"{call.watched.function.__module__}:{call.watched.function.__qualname__}"
            metric_result = MetricResult(
                metric_result.metric, metric_result.value, function, options, *vectors
            )
    if call.outer:
        call.outer.nested_results.append(metric_result)
    else:
        size, sample = _sample_predictions(predictions)
        call.record(
            MetricRecord(
                registry.predictions.get(predictions), size, sample, summarize_labels(labels), metric_result
            )
        )
        registry.metric_count += 1


def handle_unrecorded(call: Call) -> HandlerSteps:
    """The predictions inside, such as those on permuted columns, are not the user's evaluations."""
    yield
