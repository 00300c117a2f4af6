"""Match a table by its columns, when some were assigned, dropped or recomputed and the row order is unchanged."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from heldout.runtime.replay.lineage import History, TableLineage
from heldout.tables.fingerprints import hash_array
from heldout.tables.table import ColumnFingerprints, Table, get_sample_positions


class _ColumnOwner(NamedTuple):
    lineage: TableLineage
    column_count: int  # of the columns that this table introduced
    is_subset: bool


class ColumnIndex:
    def __init__(self) -> None:
        self._pending: list[tuple[TableLineage, ColumnFingerprints, bool]] = []
        self._by_trend: dict[int, _ColumnOwner] = {}
        self._by_value: dict[int, _ColumnOwner] = {}
        self._by_index: dict[int, TableLineage] = {}

    def add(self, lineage: TableLineage, columns: ColumnFingerprints, is_subset: bool = False) -> None:
        self._pending.append((lineage, columns, is_subset))

    def _index_pending(self) -> None:
        for lineage, columns, is_subset in self._pending:
            trends, values = set(columns.trends.tolist()), set(columns.values.tolist())
            if not is_subset:  # an unchanged column keeps its first owner
                trends = {trend for trend in trends if trend not in self._by_trend}
                values = {value for value in values if value not in self._by_value}
            elif columns is lineage.table.columns and (key := _hash_index(lineage.table)):
                self._by_index[key] = lineage
            owner = _ColumnOwner(lineage, len(trends), is_subset)
            self._by_trend.update(dict.fromkeys(trends, owner))
            self._by_value.update(dict.fromkeys(values, owner))
        self._pending.clear()

    def find(self, table: Table) -> tuple[list[TableLineage], History]:
        """Return the tables with the same rows in the same order, best first, and the shared columns' history."""
        self._index_pending()
        trends, values = table.columns.trends.tolist(), table.columns.values.tolist()
        votes = Counter(filter(None, map(self._by_trend.get, set(trends))))
        matches = []
        for owner, count in votes.most_common():
            max_count = min(owner.column_count, len(set(trends)))
            # Tables of equal width that differ in some columns may be different rows, such as two years of a panel.
            allows_partial_match = owner.is_subset or owner.lineage.table.width != table.width
            if count == max_count or (allows_partial_match and 2 * count > max_count):
                matches.append(owner.lineage)
        if not matches:
            # Unrelated frames share a RangeIndex, but not the permuted index that a split produces.
            subset = self._by_index.get(_hash_index(table) or 0)
            return ([subset], subset.history) if subset else ([], History())
        owners = (
            self._by_value.get(value) or self._by_trend.get(trend)
            for trend, value in zip(trends, values, strict=True)
        )
        return matches, History.from_lineages(owner.lineage for owner in owners if owner)

    def find_subset_by_labels(self, labels: ColumnFingerprints) -> TableLineage | None:
        """Return the subset of a split that has these `labels`."""
        self._index_pending()
        owner = self._by_value.get(int(labels.values[0])) if len(labels.values) else None
        return owner.lineage if owner and owner.is_subset else None


def _hash_index(table: Table) -> int | None:
    if table.index is None or isinstance(labels := table.index[1], range):
        return None
    sample = labels[get_sample_positions(table.size), None].astype(np.float64)
    return hash_array(labels) if len(ColumnFingerprints.from_sample(sample, table.size).trends) else None
