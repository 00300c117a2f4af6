"""Replay the records that split, resample and declare rows."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from heldout.runtime.instrumentation.recorder import Entry
from heldout.runtime.instrumentation.records import (
    DeclarationRecord,
    ResampleRecord,
    SplitRecord,
    Subset,
    Token,
)
from heldout.runtime.replay.call_descriptions import CallDescriber, find_unpack_targets
from heldout.runtime.replay.lineage import History, TableLineage
from heldout.runtime.replay.row_matching import RowMatcher
from heldout.runtime.replay.row_values import RowValues
from heldout.runtime.replay.rows import ConcreteRows
from heldout.tables.adapters import Positions
from heldout.tables.table import Table
from heldout.trace import Location, Origin, Resample, Role, Split, TimeOrder, role_in_name


class ObservedSplit(NamedTuple):
    """A split or a fold, for the summary."""

    split: Split
    rows: ConcreteRows  # that it divides
    subsets: tuple[ConcreteRows, ...]


class RowReplay:
    def __init__(self, describer: CallDescriber) -> None:
        self.describer = describer
        self.matcher = RowMatcher()
        self.splits: list[ObservedSplit] = []
        self.synthetic_rows: dict[Resample, ConcreteRows] = {}
        self.declared: list[ConcreteRows] = []
        self.fold_counts: Counter[Token] = Counter()
        self.groups = self._create_group_values()
        self.group_name = ""
        self.ignored_groups: dict[Location, RowValues] = {}  # by the splitter that was given them
        self.times = RowValues(self.matcher.allocator, np.full(1, np.nan))
        self.time_orders: dict[ConcreteRows, TimeOrder] = {}

    def _create_group_values(self) -> RowValues:
        return RowValues(self.matcher.allocator, np.zeros(1, np.uint64))

    def record_ignored_groups(
        self, location: Location, parent: TableLineage, groups: np.ndarray | None
    ) -> None:
        if groups is not None:
            self.ignored_groups.setdefault(location, self._create_group_values()).set(
                parent.rows, groups | np.uint64(1)
            )

    def _match_inputs(self, tables: tuple[Table, ...]) -> list[TableLineage]:
        """Arrays that are split together hold the same rows."""
        inputs = [self.matcher.match_table(table) for table in tables]
        for other in inputs[1:]:
            if not (other.is_linked and inputs[0].is_linked):
                self.matcher.allocator.merge(other.rows.ids, inputs[0].rows.ids)
        return inputs

    def select_rows(
        self, parent: TableLineage, positions: Positions, origin: Origin, table: Table | None = None
    ) -> TableLineage:
        table = table or parent.table.select_rows(positions)
        source = table if parent.source is parent.table else parent.source.select_rows(positions)
        return TableLineage(
            table, self.matcher.intern_rows(parent.rows.get_ids_at(positions), origin), parent.history, source
        )

    def _register_subset(
        self, inputs: list[TableLineage], subset: Subset, origin: Origin
    ) -> list[TableLineage]:
        matcher = self.matcher
        lineages = []
        for parent, table in zip(inputs, subset.tables, strict=False):
            if subset.positions is None:
                matched = matcher.match_table(table)
                lineage = TableLineage(
                    table, matcher.intern_rows(matched.rows.ids, origin), matched.history, matched.source
                )
            else:
                lineage = self.select_rows(parent, subset.positions, origin, table)
            lineages.append(matcher.register(lineage, is_subset=True))
        for columns in subset.columns if lineages else ():
            matcher.columns.add(lineages[0], columns, is_subset=True)
        return lineages

    def replay_split(self, entry: Entry, record: SplitRecord) -> None:
        inputs = self._match_inputs(record.inputs)
        location = self.describer.describe(entry.stack).at
        is_fold = self.fold_counts[record.token] > 1 or inputs[0].rows.origin.is_fold
        split = Split(location, entry.order, is_fold, record.shuffled)
        names, subset_count = find_unpack_targets(entry.stack), len(record.subsets)
        subsets = []
        for subset_index, subset in enumerate(record.subsets):
            subset_names = (
                []
                if record.by_splitter
                else [name for name in names[subset_index::subset_count] if name != "_"]
            )
            role: Role | None = next(filter(None, map(role_in_name, subset_names)), None)
            origin = Origin(
                location, split, subset_names[0] if subset_names else None, role, set_aside=subset_index > 0
            )
            subsets += [lineage.rows for lineage in self._register_subset(inputs, subset, origin)[:1]]
        self.matcher.recent_subsets.extend(subsets)
        self.matcher.pending_subsets = list(subsets) if record.inputs[0].width == 1 else []
        self.splits.append(ObservedSplit(split, inputs[0].rows, tuple(subsets)))
        self.record_ignored_groups(location, inputs[0], record.groups)

    def replay_resample(self, entry: Entry, record: ResampleRecord) -> None:
        inputs, subset = self._match_inputs(record.inputs), record.result
        parent, matcher = inputs[0], self.matcher
        assert subset.positions is not None
        synthetic = subset.positions < 0
        if not synthetic.any():
            lineages = self._register_subset(inputs, subset, parent.rows.origin)
        else:
            ids = parent.rows.ids[subset.positions]
            ids[synthetic] = matcher.allocator.allocate(int(synthetic.sum()))
            rows = matcher.intern_rows(ids, parent.rows.origin)
            lineages = [
                matcher.register(TableLineage(table, rows, parent.history, table)) for table in subset.tables
            ]
        if record.has_copies:
            description = self.describer.describe(entry.stack)
            sampler_name = (
                record.sampler_name
                if record.sampler_name.islower()
                else description.subject or record.sampler_name
            )
            resample = Resample(description.at, entry.order, sampler_name, parent.rows)
            if synthetic.any():
                self.synthetic_rows[resample] = matcher.intern_rows(ids[synthetic], Origin())
            matcher.resamples.append(resample)
            for lineage in lineages:
                lineage.history = History(lineage.history.steps, lineage.history.resamples | {resample})

    def replay_declaration(self, entry: Entry, record: DeclarationRecord) -> None:
        lineage, description = self.matcher.match_table(record.table), self.describer.describe(entry.stack)
        if record.role:
            origin = lineage.rows.origin._replace(role=record.role, set_aside=record.role != "train")
            origin = origin._replace(
                at=origin.at or description.at, name=origin.name or description.get_argument() or None
            )
            lineage.rows.set_origin(origin)
            lineage.is_linked = True
            self.matcher.recent_subsets.append(lineage.rows)
            self.declared.append(lineage.rows)
        if record.groups is not None:
            self.groups.set(lineage.rows, record.groups | np.uint64(1))
            self.group_name = record.group_name
        if record.times is not None:
            self.times.set(lineage.rows, record.times)
            # Order 0: the time order applies from the start, regardless of when it was declared.
            self.time_orders.setdefault(lineage.rows, TimeOrder(description.at, 0, record.time_name))
