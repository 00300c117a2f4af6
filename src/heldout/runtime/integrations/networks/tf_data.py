"""Find the rows of a `tf.data` pipeline from its graph. An extra iteration would change its shuffle order."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from heldout.runtime.instrumentation.network_records import RowSet
from heldout.runtime.integrations.networks.custom_datasets import rank_container
from heldout.runtime.integrations.networks.datasets import DatasetResolver

_ORDER_PRESERVING = frozenset({
    "_MapDataset", "_ParallelMapDataset", "_PrefetchDataset", "_OptionsDataset", "_AssertCardinalityDataset",
})  # fmt: skip
_BATCHING = frozenset({"_BatchDataset", "_ParallelBatchDataset", "_PaddedBatchDataset"})


class _Sequence(NamedTuple):
    rows: RowSet
    batch_size: int = 1
    shuffle: Any = None  # the last operation that has put `rows` in an unknown order
    is_sliceable: bool = True


def find_pipeline_rows(resolver: DatasetResolver, dataset: Any) -> RowSet | None:
    """Return None for a pipeline with an operation that is not modelled, such as a filter or a generator."""
    sequence = _evaluate(resolver, dataset)
    return sequence and sequence.rows


def _evaluate(resolver: DatasetResolver, dataset: Any) -> _Sequence | None:
    kind = type(dataset).__name__
    if kind == "_TensorSliceDataset":
        arrays = [tensor.numpy() for tensor in dataset._tensors]
        arrays = [
            [cell.decode(errors="replace") for cell in array]
            if array.dtype == object and array.ndim == 1
            else array
            for array in arrays
        ]
        rows = resolver.sources.read_container(max(arrays, key=rank_container))
        return _Sequence(rows or resolver.sources.identify_by_index(dataset, len(arrays[0])))
    inputs = [_evaluate(resolver, parent) for parent in dataset._inputs()]
    if not inputs or (parent := inputs[0]) is None:
        return None
    if kind == "_ConcatenateDataset":
        parts = [part.rows for part in inputs if part and not part.rows.is_reshuffled]
        return _Sequence(RowSet.concatenate(parts), is_sliceable=False) if len(parts) == len(inputs) else None
    if kind in _ORDER_PRESERVING or kind == "_ZipDataset":
        return parent
    if kind in _BATCHING:
        return parent._replace(batch_size=parent.batch_size * int(dataset._batch_size))
    if kind == "_ShuffleDataset":
        is_reshuffled = parent.shuffle is not None and parent.shuffle._reshuffle_each_iteration
        return parent if is_reshuffled else parent._replace(shuffle=dataset)
    if kind == "CacheDataset":  # it fixes the order only after one complete iteration
        return parent._replace(is_sliceable=parent.is_sliceable and parent.shuffle is None)
    if kind in ("_RepeatDataset", "_UnbatchDataset"):
        return parent._replace(is_sliceable=False)
    if kind in ("_TakeDataset", "_SkipDataset") and parent.is_sliceable:
        count = int(dataset._count)
        boundary = len(parent.rows) if count < 0 else count * parent.batch_size
        return _slice(resolver, parent, slice(boundary) if kind == "_TakeDataset" else slice(boundary, None))
    return None


def _slice(resolver: DatasetResolver, parent: _Sequence, part: slice) -> _Sequence:
    """After a shuffle, a row is known only by its position in the output of that shuffle."""
    rows = parent.rows
    if parent.shuffle is not None:
        is_reshuffled = rows.is_reshuffled or bool(parent.shuffle._reshuffle_each_iteration)
        rows = replace(
            resolver.sources.identify_by_index(parent.shuffle, len(rows)), is_reshuffled=is_reshuffled
        )
    return _Sequence(rows.select(np.arange(len(rows))[part]), parent.batch_size)
