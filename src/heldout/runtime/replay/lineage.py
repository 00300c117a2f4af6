"""The lineage of a table: its row identities, and the steps and resamplings applied to it."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from heldout.runtime.replay.rows import ConcreteRows
from heldout.tables.table import Table
from heldout.trace import Resample, Step


class History(NamedTuple):
    steps: frozenset[Step] = frozenset()
    resamples: frozenset[Resample] = frozenset()

    @classmethod
    def from_lineages(cls, lineages: Iterable[TableLineage]) -> History:
        histories = {lineage.history for lineage in lineages}
        return cls(
            frozenset().union(*(history.steps for history in histories)),
            frozenset().union(*(history.resamples for history in histories)),
        )


@dataclass(eq=False)
class TableLineage:
    table: Table
    rows: ConcreteRows
    history: History
    source: Table  # the same rows, as they were before any transformer
    is_linked: bool = True  # False if the rows match no other table
    namespace: Hashable = None  # tables with the same namespace identify their rows by the same keys
    parents: tuple[TableLineage, ...] = ()  # the tables that a dataset selected these rows from
