"""Metadata about the program's live objects, kept without strong references and without modifying them."""

import os
import weakref
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple, cast

import numpy as np

from heldout.runtime.instrumentation.records import TableUpdate, Token
from heldout.tables.adapters import FloatArray, Positions, create_view, get_row_index
from heldout.tables.fingerprints import Fingerprints, canonicalize, hash_array
from heldout.tables.labels import Column, Labels
from heldout.tables.samples import LabeledSample, sample_rows
from heldout.tables.sketches import compute_column_sketches
from heldout.tables.table import Table, read_sample

MAX_STORED_BYTES = 256_000_000  # of labels and predictions
MAX_SAMPLE_BYTES = 8_000_000  # of rows, for near-duplicates and label proxies; later tables have no sample


class WeakIdentityMap[V]:
    """A weak mapping that never calls its keys' `__hash__` or `__eq__`."""

    def __init__(self) -> None:
        self._items: dict[int, tuple[object, V]] = {}

    def get(self, key: object) -> V | None:
        item = self._items.get(id(key))
        return item[1] if item else None

    def set(self, key: object, value: V) -> None:
        items, address = self._items, id(key)
        if type(key).__weakrefoffset__:  # otherwise it is matched by content
            items[address] = weakref.ref(key, lambda _: items.pop(address, None)), value


class Dataset(NamedTuple):
    """The contents of a library's own container, such as a DMatrix."""

    table: Table | None
    labels: Labels | None
    label_feature: Column | None


class ObjectRegistry:
    def __init__(
        self,
        needs_sketches: Callable[[], bool],
        read_dataset: Callable[[object], object],
        add_record: Callable[[TableUpdate], None],
    ) -> None:
        self._add_record = add_record
        self._read_dataset = read_dataset
        self._needs_sketches = needs_sketches
        self.models: WeakIdentityMap[Token] = WeakIdentityMap()
        self.predictions: WeakIdentityMap[Token] = WeakIdentityMap()
        self.datasets: WeakIdentityMap[Dataset] = WeakIdentityMap()
        # By table.
        self.groups_and_times: WeakIdentityMap[tuple[Fingerprints | None, FloatArray | None]] = (
            WeakIdentityMap()
        )
        self.callees_by_class: weakref.WeakKeyDictionary[type, Any] = weakref.WeakKeyDictionary()
        self._tables_by_object: WeakIdentityMap[tuple[int, Table]] = WeakIdentityMap()
        self._tables_by_content: weakref.WeakValueDictionary[int, Table] = weakref.WeakValueDictionary()
        self._vectors: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()
        self._vector_bytes = self._sample_bytes = 0
        self._labeled_samples: weakref.WeakValueDictionary[object, LabeledSample] = (
            weakref.WeakValueDictionary()
        )
        self._token_counter = count()
        self._extensions: dict[type, Any] = {}
        self.metric_count = 0

    def get_extension[T](self, cls: type[T]) -> T:
        """Return the one instance of `cls`, which holds an integration's state until the audit ends."""
        if cls not in self._extensions:
            self._extensions[cls] = cls()
        return cast(T, self._extensions[cls])

    def allocate_token(self) -> Token:
        return os.getpid(), next(self._token_counter)

    def register_table(self, data: Any, derived_from: Table | None = None) -> Table | None:
        """Return one table for equal content, unless `derived_from` gives it a lineage of its own."""
        if dataset := self.datasets.get(data):
            return dataset.table
        if (view := create_view(data)) is None and (rows := self._read_dataset(data)) is not None:
            return self.register_table(rows, derived_from)
        if not view or not view.size or not view.width:
            return None
        with np.errstate(all="ignore"):
            sample, checksum = read_sample(view)
            cached = self._tables_by_object.get(data)
            if cached and cached[0] == checksum and not derived_from:
                return cached[1]
            table, key_cells = Table.from_view(view, sample)
            equal_table = self._tables_by_content.get(table.content_hash)
            if equal_table and not derived_from:
                if equal_table.positions is not None and not len(equal_table.columns.values):
                    # A fold, whose data is now read for the first time.
                    equal_table.columns, equal_table.profile = table.columns, table.profile
                    self._add_record(TableUpdate(equal_table, table.columns, table.profile))
                table = equal_table
            elif equal_table:
                table = replace(table, fingerprints=equal_table.fingerprints, positions=equal_table.positions)
            if table is not equal_table:
                table.index = get_row_index(data)
                table.sketches = compute_column_sketches(view, sample) if self._needs_sketches() else ()
                if not derived_from and self._sample_bytes < MAX_SAMPLE_BYTES:
                    table.sample = sample_rows(data, view, key_cells)
                    if table.sample:
                        self._charge_sample(table.sample.positions, table.sample.byte_count)
        if not derived_from or table.content_hash != derived_from.content_hash:
            self._tables_by_content[table.content_hash] = table
        self._tables_by_object.set(data, (checksum, table))
        return table

    def register_subset(self, parent: Table, positions: Positions, data: Any = None) -> Table:
        """Register the rows of `parent` at `positions`. `data` is their container, if it exists yet."""
        view = create_view(data)
        if view is None or not view.size:
            table = parent.select_rows(positions)
        else:
            with np.errstate(all="ignore"):
                sample, checksum = read_sample(view)
                table = parent.select_rows(positions, sample)
                table.sketches = compute_column_sketches(view, sample) if self._needs_sketches() else ()
            table.index = get_row_index(data)
            self._tables_by_object.set(data, (checksum, table))
        self._tables_by_content[table.content_hash] = table
        return table

    def copy_labeled_sample(
        self, key: object, create: Callable[[], LabeledSample | None]
    ) -> LabeledSample | None:
        """Return the sample for `key`, or None if a new one would exceed `MAX_SAMPLE_BYTES`."""
        sample = self._labeled_samples.get(key)
        if sample is None and self._sample_bytes < MAX_SAMPLE_BYTES:
            with np.errstate(all="ignore"):
                if sample := create():
                    self._labeled_samples[key] = sample
                    self._charge_sample(sample, sample.features.nbytes)
        return sample

    def _charge_sample(self, owner: object, size: int) -> None:
        """Count `size` bytes while `owner` lives. The minimum bounds the time spent on many small tables."""
        size = max(size, MAX_SAMPLE_BYTES // 64)
        self._sample_bytes += size
        weakref.finalize(owner, self._release_sample, size).atexit = False

    def _release_sample(self, size: int) -> None:
        self._sample_bytes -= size

    def copy_vector(self, data: Any) -> Any:
        """Copy labels or predictions for rescoring. Return None if that would exceed `MAX_STORED_BYTES`."""
        view = create_view(data)
        if (
            view is None
            or view.is_sparse
            or self._vector_bytes + 8 * view.size * view.width > MAX_STORED_BYTES
        ):
            return None
        values = np.array(data.tolist() if type(data).__name__ == "Tensor" else data)
        with np.errstate(all="ignore"):
            cells = values if values.dtype.kind in "biuf" else canonicalize(view.read_rows(slice(None)))
        key = values.shape, values.dtype, hash_array(cells)
        if (cached := self._vectors.get(key)) is not None:
            return cached
        self._vectors[key] = values
        self._vector_bytes += values.nbytes
        weakref.finalize(values, self._release, values.nbytes).atexit = False
        return values

    def _release(self, size: int) -> None:
        self._vector_bytes -= size
