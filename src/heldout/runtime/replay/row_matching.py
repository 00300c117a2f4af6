"""Identify the rows of a table that the program built outside the watched calls."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from heldout.runtime.replay.column_index import ColumnIndex
from heldout.runtime.replay.lineage import History, TableLineage
from heldout.runtime.replay.row_index import RowIndex, RowMatches
from heldout.runtime.replay.rows import AMBIGUOUS, ConcreteRows, RowIdAllocator, RowIds
from heldout.tables.arrays import isin_sorted, sort_unique
from heldout.tables.fingerprints import Fingerprints, hash_array, mix_bits
from heldout.tables.labels import Labels
from heldout.tables.table import Table
from heldout.trace import Origin, Resample

_MAX_RECENT_SUBSETS = 32
_MIN_SHARED_CONTENTS = 5


def _fingerprint_with_index(table: Table) -> Fingerprints:
    assert table.index_labels is not None
    return table.exact + mix_bits(table.index_labels)


class RowMatcher:
    def __init__(self) -> None:
        self.allocator = RowIdAllocator()
        self.columns = ColumnIndex()
        self.recent_subsets: deque[ConcreteRows] = deque(maxlen=_MAX_RECENT_SUBSETS)
        self.pending_subsets: list[ConcreteRows] = []  # of the last split, if it split only row indices
        self.resamples: list[Resample] = []
        self._by_table: dict[Table, TableLineage] = {}
        self._by_content: dict[int, TableLineage] = {}
        self._rows: dict[Hashable, ConcreteRows] = {}
        self._indexed: list[TableLineage] = []
        self._indexes: dict[Hashable, RowIndex] = defaultdict(RowIndex)

    def intern_rows(self, ids: RowIds, origin: Origin) -> ConcreteRows:
        """Return one object for equal `ids` and `origin`, so that the rules compare them once."""
        key = hash_array(ids), origin.at, origin.name, origin.is_fold, origin.set_aside
        if key not in self._rows:
            self._rows[key] = ConcreteRows(self.allocator, ids, origin)
        return self._rows[key]

    def is_known(self, table: Table) -> bool:
        return table.content_hash in self._by_content

    def match_table(self, table: Table, labels: Labels | None = None) -> TableLineage:
        lineage = self._by_table.get(table) or self._by_content.get(table.content_hash)
        if lineage is None:
            lineage = self.register(self._match_new_table(table))
        self.link_by_labels(lineage, labels)
        return lineage

    def register(
        self, lineage: TableLineage, is_subset: bool = False, unchanged: bool = False
    ) -> TableLineage:
        """Index the table of `lineage`. The rows of a subset are already indexed through its parent."""
        table = lineage.table
        self._by_table[table] = lineage
        if unchanged:
            return lineage
        self._by_content[table.content_hash] = lineage
        self.columns.add(lineage, table.columns, is_subset)
        views: list[tuple[Hashable, Callable[[], Fingerprints]]] = []
        if table.index and not (is_subset and table.index[0] == "frame"):
            views.append((("labelled", table.width), partial(_fingerprint_with_index, table)))
        if not is_subset and not table.is_integer_column:
            for kind, index in (
                ("exact", 0),
                ("coarse", 1),
                *(("key", n) for n in range(2, len(table.fingerprints))),
            ):
                views.append(((kind, table.width), partial(table.get_fingerprints, index)))
            views += [
                ("key", get_fingerprints) for name, get_fingerprints in views if name == ("key", table.width)
            ]
        for name, get_fingerprints in views:
            self._indexes[name].add(get_fingerprints, lineage.rows.ids, len(self._indexed))
        self._indexed.append(lineage)
        return lineage

    def concatenate(self, batches: list[TableLineage]) -> TableLineage:
        ids = np.concatenate([batch.rows.ids for batch in batches])
        fingerprints = tuple(
            np.concatenate([getattr(batch.table, kind) for batch in batches]) for kind in ("exact", "coarse")
        )
        table = Table(len(ids), batches[0].table.width, fingerprints)
        known = self._by_content.get(table.content_hash)
        return known or TableLineage(
            table, self.intern_rows(ids, self._find_origin(ids)), History.from_lineages(batches), table
        )

    def link_by_labels(self, lineage: TableLineage, labels: Labels | None) -> None:
        """Link features whose fingerprints match nothing through the `labels` that accompany them."""
        subset = (
            self.columns.find_subset_by_labels(labels.columns) if labels and not lineage.is_linked else None
        )
        if subset and subset.rows.size == lineage.rows.size:
            self.allocator.merge(lineage.rows.ids, subset.rows.ids)
            lineage.rows, lineage.is_linked = subset.rows, True
            lineage.history = lineage.history._replace(resamples=subset.history.resamples)

    def identify_equal_rows(self, first: TableLineage, second: TableLineage) -> None:
        """Give equal rows one id, unless the duplicates within `first` explain them."""
        if first.source.width == second.source.width and first.rows.allocations != second.rows.allocations:
            index = RowIndex()
            index.add(lambda: first.source.exact, first.rows.ids, 0)
            if (matches := index.find(second.source.exact)).is_significant:
                self.allocator.merge(matches.ids, second.rows.ids)

    def _find(self, name: Hashable, get_fingerprints: Callable[[], Fingerprints]) -> RowMatches | None:
        index = self._indexes.get(name)
        return index.find(get_fingerprints()) if index else None

    def _match_slice(self, table: Table) -> TableLineage | None:
        """Fast path, without sorting: `table` is a slice of a recent table."""
        if table.index is None or not isinstance(slice_labels := table.index[1], range):
            return None
        for known in self._indexed[: -_MAX_RECENT_SUBSETS - 1 : -1]:
            namespace, labels = known.table.index or (None, None)
            if (
                namespace != table.index[0]
                or known.table.width != table.width
                or not isinstance(labels, range)
            ):
                continue
            if (
                slice_labels[0] in labels
                and slice_labels[-1] in labels
                and slice_labels.step % labels.step == 0
            ):
                positions = labels.index(slice_labels[0]) + np.arange(table.size) * (
                    slice_labels.step // labels.step
                )
                if np.array_equal(known.table.get_exact_at(positions), table.exact):
                    ids = known.rows.get_ids_at(positions)
                    return TableLineage(
                        table, self.intern_rows(ids, self._find_origin(ids)), known.history, table
                    )
        return None

    def _match_new_table(self, table: Table) -> TableLineage:
        if sliced := self._match_slice(table):
            return sliced
        index_matches = (
            self._find(("labelled", table.width), partial(_fingerprint_with_index, table))
            if table.index
            else None
        )
        if index_matches and index_matches.found.all():
            return self._create_lineage(table, index_matches)
        exact = self._find(("exact", table.width), lambda: table.exact)
        if exact and exact.is_complete and (exact.ids != AMBIGUOUS).all():
            return self._create_lineage(table, exact)

        column_matches, history = self.columns.find(table)
        if column_matches:
            for other in column_matches[1:]:
                self.allocator.merge(other.rows.ids, column_matches[0].rows.ids)
            best = next(
                (candidate for candidate in column_matches if candidate.rows.origin.at), column_matches[0]
            )
            if (
                exact
                and exact.is_significant
                and not any(candidate.is_linked for candidate in self._get_matched_lineages(exact))
            ):
                self.allocator.merge(exact.ids, best.rows.ids)  # they were rebuilt in the same way
            source = best.source if best.source.width >= table.width else table
            return TableLineage(
                table, best.rows, history, source, any(candidate.is_linked for candidate in column_matches)
            )

        if not (exact and exact.is_complete):
            # A cast to float32 changes the last digits, and so does a text file.
            coarse = self._find(("coarse", table.width), lambda: table.coarse)
            if table.has_float32 or (coarse and (coarse.is_complete or (exact and exact.is_significant))):
                exact = coarse
        if exact and exact.is_complete:
            return self._create_lineage(table, exact)
        if key_matches := self._match_key_column(table, exact):
            return self._create_lineage(table, key_matches)
        if (
            exact
            and index_matches
            and (
                _index_matches_agree(exact, index_matches) or self._is_overlapping_range(table, index_matches)
            )
        ):
            return self._create_lineage(table, index_matches)
        if exact and exact.is_significant and not self._are_duplicates(table, exact):
            return self._create_lineage(table, exact)
        pending_subset = self._pop_pending_subset(table.size)
        rows = pending_subset or self.intern_rows(self.allocator.allocate(table.size), Origin())
        return TableLineage(table, rows, History(), table, is_linked=pending_subset is not None)

    def _is_overlapping_range(self, table: Table, matches: RowMatches) -> bool:
        """Whether the index labels that `table` shares with another table all have equal rows in both."""
        labels = table.index_labels
        if (
            labels is None
            or not labels.min()
            or len(sort_unique(table.exact[matches.found])) < _MIN_SHARED_CONTENTS
        ):
            return False  # an index from 0 may have been reset
        known = (lineage.table.index_labels for lineage in self._get_matched_lineages(matches))
        shared_labels = np.concatenate([other for other in known if other is not None])
        return np.array_equal(isin_sorted(sort_unique(shared_labels), labels), matches.found)

    def _match_key_column(self, table: Table, exact: RowMatches | None) -> RowMatches | None:
        for key in table.keys:
            matches = self._find("key", partial(np.asarray, key))
            if matches and matches.is_complete:
                # In a table of equal width, the same rows would have matched in all columns.
                same_width_matches = self._find(("key", table.width), partial(np.asarray, key))
                if (
                    not same_width_matches
                    or not (
                        same_width_matches.found & ~exact.found if exact else same_width_matches.found
                    ).any()
                ):
                    return matches
        return None

    def _are_duplicates(self, table: Table, matches: RowMatches) -> bool:
        """Equal content at other positions of the same array, or under other labels, is another row."""
        indices, counts = np.unique(matches.tables[matches.found], return_counts=True)
        known = [self._indexed[index].table for index in indices.tolist()]
        if any(count >= known_table.size for known_table, count in zip(known, counts.tolist(), strict=True)):
            return False  # it contains a whole table
        return table.index is not None and all(
            known_table.index and known_table.index[0] == table.index[0] for known_table in known
        )

    def _get_matched_lineages(self, matches: RowMatches) -> list[TableLineage]:
        return [self._indexed[index] for index in sort_unique(matches.tables[matches.found]).tolist()]

    def _create_lineage(self, table: Table, matches: RowMatches) -> TableLineage:
        ids, found = self.allocator.resolve(matches.ids).copy(), matches.found
        new = ~found if 2 * (ids[found] == AMBIGUOUS).sum() < found.sum() else ids == AMBIGUOUS
        ids[new] = self.allocator.allocate(int(new.sum()))
        history = History.from_lineages(self._get_matched_lineages(matches))
        order = np.argsort(ids, kind="stable")
        repeats = order[1:][(ids[order[1:]] == ids[order[:-1]]) & (ids[order[1:]] != AMBIGUOUS)]
        if resample := self._find_resample(ids[repeats]):
            history = history._replace(resamples=history.resamples | {resample})
        else:  # equal content at different positions is a duplicate, not the same row
            ids[repeats] = AMBIGUOUS
        return TableLineage(table, self.intern_rows(ids, self._find_origin(ids)), history, table)

    def _find_resample(self, repeated: RowIds) -> Resample | None:
        """Find the resampling that made the `repeated` ids. Copies have the fingerprints of their originals."""
        for resample in self.resamples[: -_MAX_RECENT_SUBSETS - 1 : -1] if len(repeated) else ():
            assert isinstance(resample.rows, ConcreteRows)
            if isin_sorted(resample.rows.distinct_ids, repeated).any():
                return resample
        return None

    def _find_origin(self, ids: RowIds) -> Origin:
        """Return the origin of the latest subset that contains all `ids`."""
        known_ids = ids[ids != AMBIGUOUS]
        for subset in reversed(self.recent_subsets):
            if (
                isin_sorted(subset.distinct_ids, known_ids[:8]).all()
                and isin_sorted(subset.distinct_ids, np.sort(known_ids)).all()
            ):
                return subset.origin
        pending_subset = self._pop_pending_subset(len(ids))
        return pending_subset.origin if pending_subset else Origin()

    def _pop_pending_subset(self, size: int) -> ConcreteRows | None:
        subset = next((candidate for candidate in self.pending_subsets if candidate.size == size), None)
        if subset:
            self.pending_subsets.remove(subset)
        return subset


def _index_matches_agree(exact: RowMatches, index_matches: RowMatches) -> bool:
    is_unambiguous = exact.ids != AMBIGUOUS
    agreement_count = int((is_unambiguous & index_matches.found).sum())
    return agreement_count > 0 and agreement_count >= 0.9 * int(is_unambiguous.sum())
