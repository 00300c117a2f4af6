"""Find the rows behind a dataset, through the subsets, concatenations and wrappers around them."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.network_records import RowSet
from heldout.runtime.instrumentation.object_registry import WeakIdentityMap
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.networks.custom_datasets import (
    ItemReader,
    inspect_item_methods,
    is_dataset,
    measure_length,
    rank_container,
    read_indices,
    select_features,
)
from heldout.runtime.integrations.networks.sources import SourceRegistry
from heldout.tables.adapters import Positions
from heldout.tables.arrays import sort_unique

_MIN_DISTINCT_INDEX_FRACTION = 0.4  # a vector with fewer distinct values holds labels


class DatasetResolver:
    def __init__(self) -> None:
        self.sources = SourceRegistry()
        self.concatenation_stacks: WeakIdentityMap[Stack] = WeakIdentityMap()
        self.library_readers: dict[type, Callable[[Any], RowSet | None]] = {}
        self.known_rows: WeakIdentityMap[RowSet] = WeakIdentityMap()
        self._cache: WeakIdentityMap[tuple[object, RowSet]] = WeakIdentityMap()

    def find_rows(self, dataset: Any) -> RowSet | None:
        """Return None if the rows have no indices, as in an iterable dataset."""
        rows = self._resolve(dataset)
        return self.sources.intern(rows) if rows else None

    def is_view_of(self, value: object, rows: RowSet | None) -> bool:
        """Whether `value` is known to hold exactly `rows`. A trainer gives its loader a copy of the dataset."""
        known = self.known_rows.get(value)
        return known is not None and rows is not None and known.key == rows.key

    def _resolve(self, dataset: Any) -> RowSet | None:
        if (container := RECORDER.read_dataset(dataset)) is not None:
            return self.sources.read_container(container)
        for cls, read in self.library_readers.items():
            if isinstance(dataset, cls):
                return read(dataset)
        if torch_data := sys.modules.get("torch.utils.data"):
            if isinstance(dataset, torch_data.DataLoader):
                sampler = dataset.sampler
                rows = self._resolve(dataset.dataset)
                if type(sampler) in (torch_data.SequentialSampler, torch_data.RandomSampler):
                    return rows
                return _select(rows, read_indices(getattr(sampler, "indices", None)))
            if isinstance(dataset, torch_data.IterableDataset):
                return None
            if isinstance(dataset, torch_data.Subset):
                parent, indices = self._resolve(dataset.dataset), read_indices(dataset.indices)
                return _select(parent, indices) or self._identify_by_index(dataset)
            if isinstance(dataset, torch_data.ConcatDataset):
                parts = [self._resolve(part) for part in dataset.datasets if len(part)]
                stack = self.concatenation_stacks.get(dataset) or ()
                return RowSet.concatenate(list(filter(None, parts)), stack) if parts and all(parts) else None
        if not is_dataset(dataset) and measure_length(dataset):
            return self.sources.read_container(select_features(dataset))
        return self.resolve_custom(dataset) if hasattr(type(dataset), "__len__") else None

    def _identify_by_index(self, dataset: Any) -> RowSet:
        return self.sources.identify_by_index(dataset, len(dataset))

    def resolve_custom(self, dataset: Any, measure: Callable[[Any], int] = len) -> RowSet:
        """`measure` returns the row count of `dataset`."""
        attributes = getattr(dataset, "__dict__", {})
        signature = [
            (id(value), length) for value in attributes.values() if (length := measure_length(value))
        ]
        cached = self._cache.get(dataset)
        if cached and cached[0] == signature:
            return cached[1]
        try:
            size = measure(dataset)
            rows = self._infer_rows(dataset, inspect_item_methods(dataset), size) if size else None
        except Exception:  # the attributes are the user's, and can be anything
            rows = None
        rows = rows or self._identify_by_index(dataset)
        self._cache.set(dataset, (signature, rows))
        return rows

    def _infer_rows(self, dataset: Any, reader: ItemReader, size: int) -> RowSet | None:
        ranked = sorted(((rank_container(one), one) for one in reader.containers), key=lambda pair: -pair[0])
        aligned = [container for _, container in ranked if measure_length(container) == size]
        longer = [container for rank, container in ranked if rank and measure_length(container) > size]
        features = [container for rank, container in ranked if rank >= 1]
        is_indexed = bool(features) and measure_length(features[0]) != size
        if is_indexed and (indices := _find_index_vector(aligned, is_dataset(features[0]))) is not None:
            return _select(self._read(features[0], dataset, reader), indices)
        if aligned and any(aligned[0] is container for container in features):
            if reader.has_branches and any(_are_interchangeable(aligned[0], other) for other in aligned[1:]):
                return None  # a flag may choose between them
            return self._read(aligned[0], dataset, reader)
        series = next((one for one in longer if reader.is_window_overhang(measure_length(one) - size)), None)
        if series is None or is_dataset(series):
            return None
        # A window is identified by its last row, which is its target.
        rows = self.sources.identify_by_position(series)
        source = replace(rows.sources[0], windows_at=reader.call_site)
        return RowSet((source,), rows.positions[-size:])

    def _read(self, container: Any, dataset: object, reader: ItemReader) -> RowSet | None:
        if is_dataset(container):
            return self._resolve(container)
        is_published = type(dataset).__module__.startswith("torchvision.")
        return self.sources.read_container(container, reader.directories, is_published)


def _select(parent: RowSet | None, indices: Positions | None) -> RowSet | None:
    if not parent or indices is None or not len(indices):
        return None
    return parent.select(indices) if -len(parent) <= indices.min() <= indices.max() < len(parent) else None


def _find_index_vector(containers: list[Any], allows_repeats: bool) -> Positions | None:
    """Labels repeat. So do the keys of a lookup table, whose rows are not the dataset's."""
    vectors = [
        vector
        for container in containers
        if (vector := read_indices(container)) is not None
        and len(sort_unique(vector)) > _MIN_DISTINCT_INDEX_FRACTION * len(vector)
    ]
    if len(vectors) == 1 and (allows_repeats or len(sort_unique(vectors[0])) == len(vectors[0])):
        return vectors[0]
    return None


def _are_interchangeable(left: Any, right: Any) -> bool:
    if is_dataset(left):
        return is_dataset(right)
    shape = getattr(left, "shape", ())
    return (
        len(shape) > 1
        and shape == getattr(right, "shape", None)
        and getattr(left, "dtype", None) == getattr(right, "dtype", None)
        and rank_container(right) > rank_container(left) / 2
    )
