"""Give row identities and origins to the datasets and batches of a network."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.network_records import (
    DatasetDeclarationRecord,
    ObservedRows,
    PartitionRecord,
    RowName,
    RowSet,
    RowSource,
    Selection,
)
from heldout.runtime.instrumentation.recorder import Entry
from heldout.runtime.instrumentation.records import DeclarationRecord, Token
from heldout.runtime.replay.call_descriptions import find_unpack_targets
from heldout.runtime.replay.lineage import History, TableLineage
from heldout.runtime.replay.row_replay import RowReplay
from heldout.runtime.replay.rows import ConcreteRows, RowIds
from heldout.tables.adapters import Positions
from heldout.tables.arrays import isin_sorted, sort_unique
from heldout.tables.fingerprints import Fingerprints
from heldout.tables.table import Table
from heldout.trace import Origin, Resample, Rows, Split, role_in_name


class _ReshuffledRows(ConcreteRows):
    """Rows that are other rows at each iteration, so that an overlap has no count."""

    def count_shared(self, other: Rows) -> int | None:
        return None


class _Side(NamedTuple):
    """One side of a split of indices."""

    entry: Entry
    record: PartitionRecord
    position: int


class NetworkRows:
    def __init__(self, replay: RowReplay) -> None:
        self._replay, self._matcher = replay, replay.matcher
        self._sources: dict[Token, TableLineage] = {}
        self._keyed_ids: dict[Hashable, tuple[Fingerprints, RowIds]] = {}
        self._placeholder_widths: dict[Hashable, int] = {}
        self._sides: dict[int, _Side] = {}  # the latest, by the hash of its indices
        self._sides_by_rows: dict[Hashable, tuple[_Side | None, bool]] = {}
        self._fold_counts: Counter[Token] = Counter()
        self._resamples: dict[Stack, Resample] = {}
        self._declared: list[ConcreteRows] = []

    def replay_partition(self, entry: Entry, record: PartitionRecord) -> None:
        self._fold_counts[record.token] += 1
        for position, index_hash in enumerate(record.index_hashes):
            self._sides[index_hash] = _Side(entry, record, position)

    def replay_declaration(self, entry: Entry, record: DatasetDeclarationRecord) -> None:
        self.register(selections := (Selection(record.rows),))
        lineage = self.create_lineage([ObservedRows(selections)])
        self._replay.replay_declaration(entry, DeclarationRecord(lineage.table, *record[1:]))
        self._declared += [lineage.rows] * bool(record.role)

    def register(self, selections: Sequence[Selection]) -> None:
        """Match sources and splits when the program uses them, because later calls replace the recent ones."""
        for rows, *_ in selections:
            for source in rows.sources:
                if source.token not in self._sources:
                    self._sources[source.token] = self._match_source(source)
            sides = [self._sides.get(index_hash) for index_hash in rows.index_hashes]
            side = next(filter(None, sides), None)
            self._sides_by_rows.setdefault(rows.key, (side, side is not None and side is sides[0]))

    def _match_source(self, source: RowSource) -> TableLineage:
        table, keys, namespace = source.table, source.keys, source.namespace
        if keys is None:
            assert table is not None
            if not source.is_independent:
                return self._matcher.match_table(table)
            keys, namespace = np.arange(table.size, dtype=np.uint64), "published"
            keys += np.uint64(table.content_hash % 2**63)
        table = table or self._create_placeholder(namespace, keys)
        rows = self._matcher.intern_rows(self._find_keyed_ids(namespace, keys), Origin())
        return TableLineage(table, rows, History(), table, False, namespace)

    def _create_placeholder(self, namespace: Hashable, keys: Fingerprints) -> Table:
        """Return a table for unread content. No other has its width, so it is never compared by content."""
        width = self._placeholder_widths.setdefault(namespace, -1 - len(self._placeholder_widths))
        return Table(len(keys), width, (keys, keys))

    def _find_keyed_ids(self, namespace: Hashable, keys: Fingerprints) -> RowIds:
        known, ids = self._keyed_ids.get(namespace, (np.empty(0, np.uint64), np.empty(0, np.int32)))
        if len(new := sort_unique(keys[~isin_sorted(known, keys)])):
            known, ids = np.append(known, new), np.append(ids, self._matcher.allocator.allocate(len(new)))
            order = np.argsort(known)
            known, ids = self._keyed_ids[namespace] = known[order], ids[order]
        return ids[known.searchsorted(keys)]

    def create_lineage(self, observations: Sequence[ObservedRows], is_training: bool = False) -> TableLineage:
        """Return the union of `observations`, whose selections are registered."""
        selections = _merge_selections([one for observed in observations for one in observed.selections])
        contents = [table for observed in observations for table in observed.contents]
        direct = [one for one in selections if one.is_direct and one.rows.sources[0].table]
        if contents or len(direct) > 1:  # batches of one table, which is matched as a whole
            contents += [self._select(selection, is_training).table for selection in direct]
            selections = [one for one in selections if not any(one is other for other in direct)]
        parts = [self._select(selection, is_training) for selection in selections]
        is_stable = not is_training or any(observed.has_repeated_contents for observed in observations)
        for width in dict.fromkeys(table.width for table in contents):
            parts.append(
                self._match_contents([table for table in contents if table.width == width], is_stable)
            )
        lineage = parts[0] if len(parts) == 1 else self._concatenate(parts, Origin())
        declared = next((rows for rows in reversed(self._declared) if lineage.rows.within(rows)), None)
        if declared and not is_training:
            lineage.rows.set_origin(declared.origin)
        return self._matcher.register(lineage, unchanged=True)

    def _match_contents(self, tables: list[Table], is_stable: bool) -> TableLineage:
        exact, first = np.unique(np.concatenate([table.exact for table in tables]), return_index=True)
        coarse = np.concatenate([table.coarse for table in tables])[first]
        lineage = self._matcher.match_table(
            Table(len(exact), tables[0].width, (exact, coarse), has_float32=True)
        )
        if is_stable or lineage.is_linked:
            return lineage
        # Rows that neither recur nor match a table may be randomly augmented copies of any other.
        table = self._create_placeholder(lineage.table, exact)
        return replace(lineage, table=table, source=table)

    def _select(self, selection: Selection, is_training: bool) -> TableLineage:
        rows = selection.rows
        sources = [self._sources[source.token] for source in rows.sources]
        parent = sources[0] if len(sources) == 1 else self._concatenate(sources, Origin())
        positions = rows.positions if selection.indices is None else rows.positions[selection.indices]
        if rows.is_reshuffled and is_training:
            positions = np.arange(parent.rows.size)
        is_whole = np.array_equal(positions, np.arange(parent.rows.size))
        # A loader over a whole table may drop its last batch, or be left early.
        is_loaded_whole = not selection.is_direct and not rows.index_hashes and len(rows) == parent.rows.size
        origin = self._find_origin(selection, parent.rows.origin, is_whole or is_loaded_whole)
        if is_whole:
            lineage = replace(parent, rows=self._matcher.intern_rows(parent.rows.ids, origin))
        else:
            lineage = self._replay.select_rows(parent, positions, origin)
        if rows.is_reshuffled and not is_training:
            lineage.rows = _ReshuffledRows(self._matcher.allocator, lineage.rows.ids, origin)
        if origin.role and not lineage.rows.origin.role:
            lineage.rows.set_origin(origin)
        lineage.parents, lineage.namespace = tuple(sources), None
        is_keyed = all(source.namespace is not None for source in sources)
        lineage.is_linked = parent.is_linked or is_keyed or origin.split is not None
        if rows.copied_at:
            resample = self._find_resample(rows, parent)
            lineage.history = lineage.history._replace(resamples=lineage.history.resamples | {resample})
        return lineage

    def _find_resample(self, rows: RowSet, parent: TableLineage) -> Resample:
        if rows.copied_at not in self._resamples:
            description = self._replay.describer.describe(rows.copied_at)
            name = description.subject or "the concatenation"
            self._resamples[rows.copied_at] = Resample(description.at, 0, name, parent.rows)
        return self._resamples[rows.copied_at]

    def _concatenate(self, parts: Sequence[TableLineage], origin: Origin) -> TableLineage:
        ids = np.concatenate([np.empty(0, np.int32), *(part.rows.ids for part in parts)])
        tables = [part.source for part in parts]
        if len({table.width for table in tables}) == 1:
            fingerprints = tuple(
                np.concatenate([table.get_fingerprints(kind) for table in tables]) for kind in (0, 1)
            )
            table = Table(len(ids), tables[0].width, fingerprints, profile=tables[0].profile)
        else:
            table = self._create_placeholder(object(), ids.astype(np.uint64))
        parents = tuple(parent for part in parts for parent in part.parents or (part,))
        rows = self._matcher.intern_rows(ids, origin)
        return TableLineage(table, rows, History.from_lineages(parts), table, False, None, parents)

    def _find_origin(self, selection: Selection, source_origin: Origin, is_whole: bool) -> Origin:
        """The name at the split counts. A later name counts for rows that were selected after it, or had none."""
        side, is_exact = self._sides_by_rows[selection.rows.key]
        origin, name = self._describe_side(side) if side else source_origin, selection.name
        if selection.is_direct and not is_whole and name.role == "train":
            name = RowName()
        if not (is_exact if side else is_whole):
            if name.role and name.role != origin.role and not origin.is_fold:
                origin = Origin()
            elif not origin.role and not origin.is_fold:
                origin = origin._replace(set_aside=False)
        if not origin.role and not origin.is_fold and (name.role or not origin.name):
            # Every `train_test_split` of `datasets` calls its second side "test".
            is_default = name.is_library_key and name.role == "test" and side is not None
            origin = origin._replace(name=name.text or None, role=None if is_default else name.role)
        return origin

    def _describe_side(self, side: _Side) -> Origin:
        entry, record, position = side
        location = self._replay.describer.describe(entry.stack).at
        split = Split(location, entry.order, self._fold_counts[record.token] > 1, record.shuffled)
        targets = () if record.by_splitter else find_unpack_targets(entry.stack)
        name = next((name for name in targets[position :: len(record.sizes)] if name != "_"), None)
        return Origin(location, split, name, role_in_name(name) if name else None, set_aside=position > 0)


def _merge_selections(selections: list[Selection]) -> list[Selection]:
    groups: dict[Hashable, list[Selection]] = {}
    for selection in selections:
        groups.setdefault(selection.rows.key, []).append(selection)
    merged = []
    for first, *others in groups.values():
        vectors = [selection.indices for selection in (first, *others)]
        indices: Positions | None = None
        if all(vector is not None for vector in vectors):
            indices = sort_unique(np.concatenate([vector for vector in vectors if vector is not None]))
        merged.append(
            first._replace(indices=None if indices is None or len(indices) == len(first.rows) else indices)
        )
    return merged
