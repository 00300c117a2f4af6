"""An index from row fingerprints to row ids, over all tables observed so far."""

from collections import Counter
from collections.abc import Callable, Iterable
from math import log
from typing import Any, NamedTuple

import numpy as np

from heldout.runtime.replay.rows import AMBIGUOUS, RowIds
from heldout.tables.arrays import Mask, sort_unique
from heldout.tables.fingerprints import Fingerprints

ABSENT = -1
_MAX_DUPLICATE_RATE = 0.01  # below this rate, a single matching row is significant
_MIN_SURPRISAL = 9.0  # in nats: about 1 in 8,000


class _SortedRun(NamedTuple):
    fingerprints: Fingerprints  # sorted and distinct
    ids: RowIds
    tables: RowIds  # the first table that had the row


class RowMatches(NamedTuple):
    ids: RowIds
    tables: RowIds  # ABSENT where the row is unknown
    is_significant: bool

    @property
    def found(self) -> Mask:
        is_found: Mask = self.tables != ABSENT
        return is_found

    @property
    def is_complete(self) -> bool:
        return self.is_significant and bool(self.found.all())


class RowIndex:
    """Sorted runs of doubling size, built at the first query, so that adding many small tables is cheap."""

    def __init__(self) -> None:
        self._pending: list[tuple[Callable[[], Fingerprints], RowIds, int]] = []
        self._runs: list[_SortedRun] = []
        self._sizes: Counter[int] = Counter()  # of each table
        self._duplicate_counts: Counter[int] = Counter()  # by table

    def __bool__(self) -> bool:
        return bool(self._pending or self._runs)

    def add(self, get_fingerprints: Callable[[], Fingerprints], ids: RowIds, table: int) -> None:
        self._pending.append((get_fingerprints, ids, table))

    def find(self, fingerprints: Fingerprints) -> RowMatches:
        self._index_pending()
        order = np.argsort(fingerprints)
        queries = fingerprints[order]
        ids, tables = (
            np.full(len(fingerprints), AMBIGUOUS, np.int32),
            np.full(len(fingerprints), ABSENT, np.int32),
        )
        for run in self._runs:
            positions = np.minimum(run.fingerprints.searchsorted(queries), len(run.fingerprints) - 1)
            matched = np.flatnonzero(run.fingerprints[positions] == queries)
            rows, positions = order[matched], positions[matched]
            is_first_match = tables[rows] == ABSENT
            ids[rows] = np.where(
                is_first_match | (ids[rows] == run.ids[positions]), run.ids[positions], AMBIGUOUS
            )
            tables[rows[is_first_match]] = run.tables[positions[is_first_match]]
        match_count, query_count = len(sort_unique(fingerprints[tables != ABSENT])), len(sort_unique(queries))
        return RowMatches(
            ids, tables, self._is_significant(match_count, query_count, sort_unique(tables).tolist())
        )

    def _is_significant(self, match_count: int, query_count: int, tables: list[int]) -> bool:
        """Test `match_count` with Chernoff's bound: an unrelated row matches at about the duplicate rate."""
        duplicate_count, row_count = (
            sum(counts[table] for table in tables) for counts in (self._duplicate_counts, self._sizes)
        )
        duplicate_rate, match_rate = (
            min((duplicate_count + 1) / (row_count + 1), 1),
            match_count / query_count,
        )
        if match_rate <= duplicate_rate:
            return False
        if match_count == query_count:
            return duplicate_rate < _MAX_DUPLICATE_RATE or -match_count * log(duplicate_rate) > _MIN_SURPRISAL
        surprisal = match_count * log(match_rate / duplicate_rate) + (query_count - match_count) * log(
            (1 - match_rate) / (1 - duplicate_rate)
        )
        return surprisal > _MIN_SURPRISAL

    def _index_pending(self) -> None:
        for get_fingerprints, ids, table in self._pending:
            self._sizes[table] += len(ids)
            run = self._sort_and_deduplicate(
                _SortedRun(get_fingerprints(), ids, np.full(len(ids), table, np.int32))
            )
            while self._runs and len(self._runs[-1].fingerprints) < 2 * len(run.fingerprints):
                pairs: Iterable[Any] = zip(self._runs.pop(), run, strict=True)
                run = self._sort_and_deduplicate(_SortedRun._make(np.concatenate(pair) for pair in pairs))
            self._runs.append(run)
        self._pending.clear()

    def _sort_and_deduplicate(self, run: _SortedRun) -> _SortedRun:
        order = np.argsort(run.fingerprints)
        fingerprints, ids, tables = run.fingerprints[order], run.ids[order], run.tables[order]
        starts = np.flatnonzero(np.append(True, fingerprints[1:] != fingerprints[:-1]))
        if len(starts) == len(fingerprints):
            return _SortedRun(fingerprints, ids, tables)
        lowest, highest = np.minimum.reduceat(ids, starts), np.maximum.reduceat(ids, starts)
        first, differing = np.minimum.reduceat(tables, starts), lowest != highest
        self._duplicate_counts.update(
            first[differing].repeat(np.diff(starts, append=len(fingerprints))[differing]).tolist()
        )
        return _SortedRun(fingerprints[starts], np.where(differing, AMBIGUOUS, lowest), first)
