"""Concrete rows: arrays of row identities."""

from bisect import bisect_right
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heldout.tables.arrays import Mask, isin_sorted, sort_unique
from heldout.trace import Origin, Rows

RowIds = NDArray[np.int32]
AMBIGUOUS = -1  # the id of a row that matches several equal rows


class RowIdAllocator:
    """Allocates row ids, and merges those that are found to identify the same row."""

    def __init__(self) -> None:
        self.count = 0
        self.version = 0
        self._merged: RowIds = np.empty(0, np.int32)
        self._allocation_ends: list[int] = []

    def allocate(self, size: int) -> RowIds:
        self.count += size
        if self.count >= 2**31:
            raise OverflowError("too many rows")
        self._allocation_ends.append(self.count)
        return np.arange(self.count - size, self.count, dtype=np.int32)

    def find_allocations(self, sorted_ids: RowIds) -> set[int]:
        """Return the indices of the calls of `allocate` that made `sorted_ids`."""
        allocations, position = set(), 0
        while position < len(sorted_ids):
            allocation = bisect_right(self._allocation_ends, int(sorted_ids[position]))
            allocations.add(allocation)
            position = int(sorted_ids.searchsorted(np.int32(self._allocation_ends[allocation])))
        return allocations

    def resolve(self, ids: RowIds) -> RowIds:
        if not self.version:
            return ids
        while True:
            is_mapped = (ids >= 0) & (ids < len(self._merged))
            resolved: RowIds = np.where(is_mapped, self._merged.take(ids, mode="clip"), ids)
            if np.array_equal(resolved, ids):
                return ids
            ids = resolved

    def merge(self, left: RowIds, right: RowIds) -> None:
        left, right = self.resolve(left), self.resolve(right)
        low, high = np.minimum(left, right), np.maximum(left, right)
        differing = (low >= 0) & (low != high)
        # If an id would occur at two positions, one of the tables was matched incorrectly.
        if differing.any() and not isin_sorted(np.sort(left[differing]), right[differing]).any():
            if len(self._merged) < self.count:
                new_ids = np.arange(len(self._merged), min(2 * self.count, 2**31 - 1), dtype=np.int32)
                self._merged = np.append(self._merged, new_ids)
            self._merged[high[differing]] = low[differing]
            self.version += 1


class ConcreteRows(Rows):
    def __init__(self, allocator: RowIdAllocator, ids: RowIds, origin: Origin) -> None:
        self._allocator, self._ids, self._origin = allocator, ids, origin
        self._version = -1
        self._distinct_ids = ids
        self._ambiguous_count = 0
        self._shared_counts: dict[ConcreteRows, int] = {}

    @property
    def origin(self) -> Origin:
        return self._origin

    def set_origin(self, origin: Origin) -> None:
        """The role of rows may be known only later, or only from the source."""
        self._origin = origin

    @property
    def size(self) -> int:
        return len(self._ids)

    @property
    def ids(self) -> RowIds:
        """In the order of the table."""
        return self._allocator.resolve(self._ids)

    def get_ids_at(self, positions: NDArray[Any]) -> RowIds:
        return self._allocator.resolve(self._ids[positions])

    @property
    def distinct_ids(self) -> RowIds:
        if self._version != self._allocator.version:
            ids = self.ids
            self._distinct_ids = sort_unique(ids[ids != AMBIGUOUS])
            self._ambiguous_count = int((ids == AMBIGUOUS).sum())
            self._shared_counts.clear()
            self._version = self._allocator.version
        return self._distinct_ids

    @property
    def allocations(self) -> set[int]:
        """The tables in which these rows were first seen. Identities from one table can be compared."""
        return self._allocator.find_allocations(self.distinct_ids)

    def _count_distinct_shared(self, other: ConcreteRows) -> int:
        own_ids, other_ids = self.distinct_ids, other.distinct_ids
        if not len(own_ids) or not len(other_ids) or own_ids[0] > other_ids[-1] or other_ids[0] > own_ids[-1]:
            return 0
        if other not in self._shared_counts:
            smaller, larger = (own_ids, other_ids) if len(own_ids) < len(other_ids) else (other_ids, own_ids)
            self._shared_counts[other] = other._shared_counts[self] = int(isin_sorted(larger, smaller).sum())
        return self._shared_counts[other]

    def overlaps(self, other: Rows) -> bool | None:
        if not isinstance(other, ConcreteRows):
            return None
        return other is self or self._count_distinct_shared(other) > 0

    def within(self, other: Rows) -> bool | None:
        if not isinstance(other, ConcreteRows):
            return None
        shared = self._count_distinct_shared(other)
        return other is self or (shared > 0 and len(self.distinct_ids) - shared <= other._ambiguous_count)

    def get_membership_mask(self, other: ConcreteRows) -> Mask:
        """Return, for each row in table order, whether `other` contains it."""
        return isin_sorted(other.distinct_ids, self.ids)

    def count_shared(self, other: Rows) -> int | None:
        if not isinstance(other, ConcreteRows):
            return None
        if len(self.distinct_ids) == self.size:
            return self._count_distinct_shared(other)
        return int(self.get_membership_mask(other).sum())
