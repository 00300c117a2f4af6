"""Accumulate the rows of many batches, in memory that does not grow when rows repeat."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from heldout.runtime.instrumentation.network_records import ObservedRows, RowName, RowSet, Selection
from heldout.tables.adapters import TableView
from heldout.tables.arrays import Mask
from heldout.tables.fingerprints import Fingerprints, fingerprint_view
from heldout.tables.table import Table

MAX_CONTENT_ROWS = 250_000  # random augmentation makes new contents without end
_MAX_DIRECT_TABLES = 8
_MIN_DISTINCTIVE_WIDTH, _MIN_DISTINCTIVE_ROWS, _MIN_DISTINCT_CELL_FRACTION = 32, 8, 0.3


class Contents(NamedTuple):
    width: int
    exact: Fingerprints
    coarse: Fingerprints

    @classmethod
    def from_view(cls, view: TableView) -> Contents:
        with np.errstate(all="ignore"):
            return cls(view.width, *fingerprint_view(view, [])[:2])


def is_distinctive(view: TableView) -> bool:
    """Whether equal content means the same row. Without indices, chance duplicates look like repeated rows."""
    if view.width >= _MIN_DISTINCTIVE_WIDTH:
        return True
    cells = view.read_rows(slice(64))
    return (
        view.size >= _MIN_DISTINCTIVE_ROWS
        and len(np.unique(cells)) >= _MIN_DISTINCT_CELL_FRACTION * cells.size
    )


@dataclass(eq=False, slots=True)
class Epoch:
    """One iteration over a loader."""

    rows: RowSet | None
    name: RowName
    batch_count: int = 0
    is_trained: bool = False
    is_finished: bool = False
    has_labels: bool = True
    is_distinctive: bool | None = None
    has_dense_labels: bool = False  # as large as the features, such as segmentation masks


@dataclass(eq=False, slots=True)
class Batch:
    """Rows by index, or by content. With neither, they are unknown."""

    rows: RowSet | None = None
    indices: Any = None
    contents: Contents | None = None
    name: RowName = RowName()
    epoch: Epoch | None = None
    sequence: object = None  # shared by the consecutive batches of one set of rows that no loader delivered


class _Coverage(NamedTuple):
    mask: Mask
    reported: Mask
    name: RowName
    is_direct: bool


class RowAccumulator:
    def __init__(self) -> None:
        self._coverages: dict[RowSet, _Coverage] = {}
        self._contents: dict[int, dict[int, int]] = {}  # coarse fingerprints by width and exact fingerprint
        self._reported_counts: dict[int, int] = {}
        self._repeat_count = 0
        self._reported_flags: tuple[bool, bool] | None = None
        self.is_complete = True

    def add(self, batch: Batch) -> None:
        if batch.contents:
            self._add_contents(batch.contents)
        elif batch.rows is None:
            self.is_complete = False
        elif (coverage := self._coverages.get(batch.rows)) or self._can_cover(batch):
            if coverage is None:
                masks = np.zeros((2, len(batch.rows)), bool)
                coverage = self._coverages[batch.rows] = _Coverage(
                    masks[0], masks[1], batch.name, not batch.epoch
                )
            try:
                coverage.mask[batch.indices] = True
            except IndexError:  # a custom sampler can yield any key
                self.is_complete = False
        elif table := batch.rows.sources[0].table:
            self._add_contents(Contents(table.width, table.exact[batch.indices], table.coarse[batch.indices]))
        else:
            self.is_complete = False

    def covers(self, rows: RowSet) -> bool:
        return rows in self._coverages and bool(self._coverages[rows].mask.all())

    def _can_cover(self, batch: Batch) -> bool:
        return batch.epoch is not None or len(self._coverages) < _MAX_DIRECT_TABLES

    def _add_contents(self, contents: Contents) -> None:
        known = self._contents.setdefault(contents.width, {})
        if len(known) >= MAX_CONTENT_ROWS:
            self.is_complete = False
            return
        expected_count = len(known) + len(contents.exact)
        known.update(zip(contents.exact.tolist(), contents.coarse.tolist(), strict=True))
        self._repeat_count += expected_count - len(known)

    def take_new_rows(self) -> ObservedRows | None:
        """Return what was added since the last call, or None if that changes nothing."""
        selections, tables = [], []
        for rows, (mask, reported, name, is_direct) in self._coverages.items():
            if len(indices := np.flatnonzero(mask & ~reported).astype(np.int32)):
                selections.append(
                    Selection(rows, None if len(indices) == len(rows) else indices, name, is_direct)
                )
                reported |= mask
        for width, known in self._contents.items():
            if pairs := list(islice(known.items(), self._reported_counts.get(width, 0), None)):
                exact, coarse = np.array(pairs, np.uint64).T.copy()
                tables.append(Table(len(pairs), width, (exact, coarse), has_float32=True))
                self._reported_counts[width] = len(known)
        flags = 2 * self._repeat_count > sum(self._reported_counts.values()), self.is_complete
        is_changed, self._reported_flags = selections or tables or flags != self._reported_flags, flags
        return ObservedRows(tuple(selections), tuple(tables), *flags) if is_changed else None
