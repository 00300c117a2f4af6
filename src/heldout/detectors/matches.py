"""Pairs of a query row and a training row, and the hash join that produces candidates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from heldout.tables.adapters import FloatArray
from heldout.tables.arrays import Mask
from heldout.tables.fingerprints import Fingerprints

Indices = NDArray[np.int64]
MAX_PAIRS_PER_ROW = 100
MAX_NEAR_SIMILARITY = 0.9999  # so that a report tells it from equality
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Matches(NamedTuple):
    query_rows: Indices
    train_rows: Indices
    similarities: FloatArray  # from 0 to 1, for the report
    scores: FloatArray  # the strength of the evidence, in the detector's own unit

    @classmethod
    def concatenate(cls, parts: Sequence[Matches]) -> Matches:
        return cls(*map(np.concatenate, zip(NO_MATCHES, *parts, strict=True)))

    def select(self, selection: Mask | Indices) -> Matches:
        return Matches._make(field[selection] for field in self)

    def keep_best(self, limit: int) -> Matches:
        """Keep the `limit` highest scores of each query row, sorted by row and then by descending score."""
        ordered = self.select(np.lexsort((self.train_rows, -self.scores, self.query_rows)))
        ranks = np.arange(len(ordered.scores)) - ordered.query_rows.searchsorted(ordered.query_rows)
        return ordered.select(ranks < limit)


NO_MATCHES = Matches(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))


def expand_ranges(starts: NDArray[Any], lengths: NDArray[Any]) -> tuple[Indices, Indices]:
    """Return, for each element of each range, the index of its range and the element."""
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(lengths) + lengths)[owners]


class HashIndex:
    """A multimap from uniformly distributed 64-bit keys to their positions in `keys`."""

    def __init__(self, keys: Fingerprints) -> None:
        order = np.argsort(keys)
        sorted_keys = keys[order]
        is_first = np.ones(len(keys), bool)
        is_first[1:] = sorted_keys[1:] != sorted_keys[:-1]
        self.positions = order.astype(np.int32)  # grouped by key
        self.keys = sorted_keys[is_first]
        self.offsets = np.append(np.flatnonzero(is_first), len(keys)).astype(np.int32)  # into `positions`
        bit_count = len(self.keys).bit_length() + 1
        self._shift = np.uint64(64 - bit_count)
        buckets = (self.keys >> self._shift).view(np.int64)
        self._first_slots = np.full(1 << bit_count, -1, np.int32)
        heads = np.flatnonzero(np.diff(buckets, prepend=-1))
        self._first_slots[buckets[heads]] = heads

    def find_slots(self, queries: Fingerprints) -> tuple[Indices, Indices]:
        """Return the indices of the `queries` that are present, and their indices in `self.keys`."""
        slots = self._first_slots.take((queries >> self._shift).view(np.int64))
        pending = np.flatnonzero(slots >= 0)
        slots, queries = slots[pending].astype(np.int64), queries[pending]
        found = [(pending[:0], slots[:0])]
        while len(pending):  # linear probing; the keys are sorted, so a larger one ends the search
            stored = self.keys.take(slots)
            equal = np.flatnonzero(stored == queries)
            found.append((pending[equal], slots[equal]))
            smaller = np.flatnonzero((stored < queries) & (slots < len(self.keys) - 1))
            pending, slots, queries = pending[smaller], slots[smaller] + 1, queries[smaller]
        indices, found_slots = map(np.concatenate, zip(*found, strict=True))
        return indices, found_slots

    def expand_slots(self, slots: Indices, limit: int) -> tuple[Indices, Indices]:
        """Return (index in `slots`, position) for up to `limit` positions of each slot."""
        starts = self.offsets[slots]
        owners, elements = expand_ranges(starts, np.minimum(self.offsets[slots + 1] - starts, limit))
        return owners, self.positions[elements].astype(np.int64)

    def join(self, queries: Fingerprints, limit: int) -> tuple[Indices, Indices]:
        """Return (index in `queries`, position) for up to `limit` equal keys of each query."""
        indices, slots = self.find_slots(queries)
        owners, positions = self.expand_slots(slots, limit)
        return indices[owners], positions


def match_fingerprints(train: Fingerprints, test: Fingerprints, limit: int = MAX_PAIRS_PER_ROW) -> Matches:
    """Pair each test row with up to `limit` training rows that have its fingerprint."""
    test_rows, train_rows = HashIndex(train * HASH_MULTIPLIER).join(test * HASH_MULTIPLIER, limit)
    return Matches(test_rows, train_rows, np.ones(len(test_rows)), np.full(len(test_rows), np.inf))
