"""Follow rows through the methods of Hugging Face `datasets`.

A dataset is an Arrow table and an optional mapping of indices into it, so only the table needs a record.
"""

from dataclasses import replace
from types import FrameType
from typing import Any

from heldout.runtime.instrumentation.network_records import PartitionRecord, RowSet, hash_index_set
from heldout.runtime.instrumentation.object_registry import WeakIdentityMap
from heldout.runtime.instrumentation.probes import RAISED
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.networks.custom_datasets import read_indices
from heldout.runtime.integrations.networks.probing import Prober
from heldout.runtime.integrations.networks.session import get_session

_MAX_READ_BYTES = 1 << 28
_ROW_PRESERVING_METHODS = (
    "map", "filter", "flatten", "cast_column", "remove_columns", "rename_column", "rename_columns",
    "select_columns", "with_format", "with_transform", "add_column", "_new_dataset_with_indices",
)  # fmt: skip


class DatasetTracker:
    def __init__(self) -> None:
        self._resolver = get_session().datasets
        self._table_rows: WeakIdentityMap[RowSet] = WeakIdentityMap()  # by dataset
        self._concatenated: list[RowSet] = []

    def _find_table_rows(self, dataset: Any) -> RowSet:
        rows = self._table_rows.get(dataset)
        if rows is None or len(rows) != dataset._data.num_rows:
            table, sources = dataset._data.table, self._resolver.sources
            table = table.select(
                [name for name in table.column_names if not name.startswith("__index_level_")]
            )
            is_published = dataset._split is not None
            rows = (
                sources.read_container(table, (), is_published) if table.nbytes <= _MAX_READ_BYTES else None
            )
            rows = rows or sources.identify_by_index(dataset, table.num_rows)
            self._table_rows.set(dataset, rows)
        return rows

    def find_rows(self, dataset: Any) -> RowSet:
        rows = self._find_table_rows(dataset)
        if dataset._indices is not None:
            rows = replace(rows, positions=rows.positions[dataset._indices.column(0).to_numpy()])
        self._resolver.known_rows.set(dataset, rows)
        return rows

    def _set_table_rows(self, dataset: Any, rows: RowSet) -> None:
        self._table_rows.set(dataset, rows)
        self.find_rows(dataset)

    def on_derived(self, frame: FrameType, result: Any) -> None:
        parent = frame.f_locals["self"]
        if result is RAISED or result is parent:
            return
        if result._indices is not None and result._data.num_rows == parent._data.num_rows:
            self._set_table_rows(result, self._find_table_rows(parent))
        elif result._data.num_rows == len(parent):
            self._set_table_rows(result, self.find_rows(parent))
        else:  # `map` has dropped or added rows
            self._set_table_rows(
                result, self._resolver.sources.identify_by_index(result, result._data.num_rows)
            )

    def on_slice(self, frame: FrameType, result: Any) -> None:
        variables = frame.f_locals
        parent = variables["self"]
        if result is RAISED or result._indices is not None:
            self.on_derived(frame, result)
        elif result is not parent:
            rows, start = self.find_rows(parent), variables["start"]
            self._set_table_rows(
                result, replace(rows, positions=rows.positions[start : start + variables["length"]])
            )

    def on_select(self, frame: FrameType, result: Any) -> None:
        """`train_test_split` and `shuffle` call `select` too."""
        parent, indices = frame.f_locals["self"], read_indices(frame.f_locals["indices"])
        if result is not RAISED and result is not parent and indices is not None:
            index_hashes = hash_index_set(indices), *self.find_rows(parent).index_hashes
            self._set_table_rows(result, replace(self._find_table_rows(result), index_hashes=index_hashes))

    def on_split(self, frame: FrameType, result: Any) -> None:
        if result is not RAISED and (stack := RECORDER.stack_inspector.get_user_stack(frame)):
            sides = [self.find_rows(result[key]) for key in ("train", "test")]
            hashes = tuple(side.index_hashes[0] if side.index_hashes else 0 for side in sides)
            token, shuffled = RECORDER.registry.allocate_token(), bool(frame.f_locals["shuffle"])
            RECORDER.add(stack, PartitionRecord(token, hashes, tuple(map(len, sides)), shuffled))

    def on_concatenation(self, frame: FrameType) -> None:
        """Read the arguments now, because the function rebinds them."""
        self._concatenated = [self.find_rows(part) for part in frame.f_locals["dsets"] if len(part)]

    def on_concatenated(self, frame: FrameType, result: Any) -> None:
        if result is RAISED or not self._concatenated or self._table_rows.get(result):
            return
        parts, stack = self._concatenated, RECORDER.stack_inspector.get_user_stack(frame)
        rows = RowSet.concatenate(parts, stack) if frame.f_locals["axis"] == 0 else parts[0]
        if result._indices is not None:  # the table also holds rows that the parts had left out
            rows = RowSet.concatenate([self._find_table_rows(part) for part in frame.f_locals["dsets"]])
            rows = replace(rows, copied_at=RowSet.concatenate(parts, stack).copied_at)
        self._set_table_rows(result, rows)


def probe_datasets(prober: Prober) -> None:
    tracker = RECORDER.registry.get_extension(DatasetTracker)
    get_session().datasets.library_readers[prober.module.Dataset] = tracker.find_rows
    for method in _ROW_PRESERVING_METHODS:
        prober.install(f"Dataset.{method}", on_exit=tracker.on_derived)
    prober.install("Dataset._select_contiguous", on_exit=tracker.on_slice)
    prober.install("Dataset.select", on_exit=tracker.on_select)
    prober.install("Dataset.train_test_split", on_exit=tracker.on_split)
    prober.install("_concatenate_map_style_datasets", tracker.on_concatenation, tracker.on_concatenated)
