"""Keras: `fit`, `evaluate` and `predict` are recorded from their arguments, on every back end."""

import sys
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import FrameType
from typing import Any

import numpy as np

from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.network_records import (
    InferenceRecord,
    ObservedRows,
    RowName,
    RowSet,
    Selection,
    TrainingDescription,
    WeightsReference,
)
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.networks.batches import Batch, Epoch
from heldout.runtime.integrations.networks.custom_datasets import measure_length, rank_container
from heldout.runtime.integrations.networks.history import Training, digest_sample, get_sample_stride
from heldout.runtime.integrations.networks.names import find_name
from heldout.runtime.integrations.networks.probing import Prober
from heldout.runtime.integrations.networks.session import get_session
from heldout.runtime.integrations.networks.tf_data import find_pipeline_rows
from heldout.runtime.integrations.networks.torch_tensors import digest_parameters
from heldout.tables.fingerprints import hash_text
from heldout.trace import role_in_name

_STEERING_CALLBACKS = ("EarlyStopping", "ReduceLROnPlateau")


def _digest_weights(model: Any) -> list[int]:
    values = [
        variable.value
        for variable in model.trainable_variables + model.non_trainable_variables
        if variable.value is not None and "float" in variable.dtype
    ]
    if sys.modules["keras.src.backend.config"].backend() == "torch":
        return digest_parameters(values)
    arrays = (np.asarray(value).reshape(-1) for value in values)
    digests = (
        digest_sample(array[:: get_sample_stride(array.size)].astype(np.float32), array.size)
        for array in arrays
        if array.size
    )
    return [digest for digest in digests if digest is not None]


def _steers_training(callback: Any) -> bool:
    monitor = getattr(callback, "monitor", None)
    return (
        isinstance(monitor, str)
        and role_in_name(monitor) == "validation"
        and (
            type(callback).__name__ in _STEERING_CALLBACKS
            or getattr(callback, "save_best_only", False) is True
        )
    )


@dataclass
class _Fit:
    model: Any
    training: Training
    validation: ObservedRows | None
    stops_training: bool


class KerasTracker:
    def __init__(self) -> None:
        self._session = get_session()
        self._fits: dict[FrameType, _Fit] = {}
        self._fit_count = 0

    def _enter(self, frame: FrameType) -> Stack:
        """Return () for a call that Keras makes itself, such as the validation of an epoch."""
        if self._session.is_suspended():
            return ()
        self._session.thread.keras_frame = frame
        return RECORDER.stack_inspector.get_user_stack(frame)

    def _find_rows(self, data: Any, frame: FrameType) -> tuple[RowSet | None, RowName]:
        name = find_name(frame, [lambda value: value is data])
        if isinstance(data, dict | list | tuple) and data:  # several inputs
            inputs = list(data.values() if isinstance(data, dict) else data)
            if all(hasattr(one, "shape") for one in inputs):
                data = max(map(_convert_tensor, inputs), key=rank_container)
        return self._session.datasets.find_rows(_convert_tensor(data)), name

    def _observe(self, data: Any, frame: FrameType) -> ObservedRows:
        rows, name = self._find_rows(data, frame)
        return ObservedRows((Selection(rows, None, name),)) if rows else ObservedRows(is_complete=False)

    def on_fit(self, frame: FrameType) -> None:
        if not (stack := self._enter(frame)):
            return
        arguments, history = frame.f_locals, self._session.history
        model, features = arguments["self"], arguments["x"]
        rows, name = self._find_rows(features, frame)
        validation_data, validation = arguments["validation_data"], None
        if validation_data is not None:
            validation = self._observe(
                validation_data[0] if isinstance(validation_data, tuple | list) else validation_data, frame
            )
        elif arguments["validation_split"] and rows:
            indices = np.split(np.arange(len(rows)), [int(len(rows) * (1 - arguments["validation_split"]))])
            validation = ObservedRows(
                (Selection(rows.select(indices[1]), None, RowName("validation_split", "validation")),)
            )
            rows = rows.select(indices[0])
        digests = _digest_weights(model) if model.built else []
        history.register(digests, None)
        description = TrainingDescription(
            RECORDER.registry.allocate_token(),
            type(model).__name__,
            {
                "architecture": hash_text(
                    repr([tuple(variable.shape) for variable in model.trainable_variables])
                )
            },
            history.find_reference(digests),
            is_unsupervised=arguments["y"] is features,
            name=find_name(frame, [lambda value: value is model]).text,
        )
        training = Training(description, stack)
        training.rows.add(Batch(rows, slice(None), None, name, Epoch(rows, name)))
        callbacks = arguments["callbacks"]
        stops_training = isinstance(callbacks, list | tuple) and any(map(_steers_training, callbacks))
        self._fits[frame] = _Fit(model, training, validation, stops_training)

    def _seal(self, fit: _Fit) -> WeightsReference:
        version = fit.training.record_progress()
        self._session.history.register(_digest_weights(fit.model) if fit.model.built else (), version)
        self._session.history.retain()
        return WeightsReference((version,))

    def on_return(self, frame: FrameType, result: Any) -> None:
        if self._session.thread.keras_frame is frame:
            self._session.thread.keras_frame = None
        if fit := self._fits.pop(frame, None):
            weights = self._seal(fit)
            self._fit_count += 1
            if fit.validation:
                record = InferenceRecord(
                    weights,
                    fit.validation,
                    self._fit_count,
                    is_scored=True,
                    is_monitored=True,
                    stops_training=fit.stops_training,
                )
                self._session.history.record_inference(record, fit.training.stack)

    def on_inference(self, is_scored: bool, frame: FrameType) -> None:
        model = frame.f_locals["self"]
        if (stack := self._enter(frame)) and model.built:
            history = self._session.history
            weights, rows = (
                history.find_reference(_digest_weights(model)),
                self._observe(frame.f_locals["x"], frame),
            )
            history.record_inference(
                InferenceRecord(weights, rows, self._fit_count, is_scored=is_scored), stack
            )

    def on_save(self, frame: FrameType) -> None:
        """A callback may write a checkpoint in the middle of a fit."""
        for fit in self._fits.values():
            self._seal(fit)
        self._session.history.record_checkpoint()


def _convert_tensor(data: Any) -> Any:
    return data.numpy() if type(data).__name__ == "EagerTensor" else data


def _count_rows_in_batches(dataset: Any) -> int:
    """The items of a `PyDataset` are batches, so its row count is the length of the container that they cover."""
    values, batch_count = vars(dataset).values(), len(dataset)
    batch_sizes = [value for value in values if type(value) is int and value > 0]
    lengths = {
        length
        for length in map(measure_length, values)
        if any(batch_count in (length // size, -(-length // size)) for size in batch_sizes if size > 1)
    }
    return lengths.pop() if len(lengths) == 1 else 0


def probe_keras(prober: Prober) -> None:
    resolver = get_session().datasets
    dataset_class = import_module("keras.src.trainers.data_adapters.py_dataset_adapter").PyDataset
    resolver.library_readers[dataset_class] = partial(resolver.resolve_custom, measure=_count_rows_in_batches)
    tracker = RECORDER.registry.get_extension(KerasTracker)
    prober.install("Model.fit", tracker.on_fit, tracker.on_return)
    for method in ("evaluate", "predict"):
        prober.install(
            f"Model.{method}", partial(tracker.on_inference, method == "evaluate"), tracker.on_return
        )
    for method in ("save", "save_weights"):
        prober.install(f"Model.{method}", tracker.on_save)


def probe_tf_data(prober: Prober) -> None:
    resolver = get_session().datasets
    resolver.library_readers[prober.module.DatasetV2] = partial(find_pipeline_rows, resolver)
