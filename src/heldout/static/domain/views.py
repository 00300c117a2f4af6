"""Values that refer to a table without being one."""

from collections.abc import Hashable

from heldout.static.domain.data import Data
from heldout.static.domain.objects import Mutable, Snapshot
from heldout.static.domain.rows import RowSource, SymbolicRows
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.heap import Cases, Join, read_clock
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance
from heldout.static.interpreter.values import Constant, Value, get_constant


class ColumnNames(Mutable, Value):
    """The column names of `frame` as it was at one time, apart from the excluded ones."""

    is_by_type = False  # the columns of some data types, with no other filter
    source: RowSource | None = None  # of `frame.columns` itself: the parts of one table have the same columns

    def __init__(
        self,
        excluded: frozenset[str],
        is_exact: bool,
        provenance: Provenance = NO_PROVENANCE,
        frame: Data | None = None,
    ) -> None:
        self.excluded, self.is_exact, self.provenance, self.frame = excluded, is_exact, provenance, frame
        self.created_at = read_clock()

    @property
    def term(self) -> Hashable:
        return ("columns", self.source) if self.source else self

    def copy(self) -> ColumnNames:
        copied = ColumnNames(self.excluded, self.is_exact, self.provenance, self.frame)
        copied.is_by_type = self.is_by_type
        return copied

    def join_slot(self, key: Hashable, cases: Cases[Snapshot], join: Join) -> Snapshot:
        states = [state for _, state in cases]
        return states[0] | {
            "excluded": frozenset().union(*(state["excluded"] for state in states)),
            "provenance": frozenset().union(*(state["provenance"] for state in states)),
            "is_exact": all(state["is_exact"] for state in states),
        }


class Indexer(Value):
    """`frame.loc` or `frame.iloc`."""

    def __init__(self, frame: Data, is_by_label: bool) -> None:
        self.frame, self.is_by_label = frame, is_by_label


class Grouped(Value):
    """`frame.groupby(keys)`, or a rolling window."""

    def __init__(self, data: Data, keys: frozenset[str], is_window: bool = False) -> None:
        self.data, self.keys, self.is_window = data, keys, is_window


class OpenFile(Value):
    """A path to a function that loads from it, and lines to a loop over it."""

    def __init__(self, path: Value, lines: Data) -> None:
        self.path, self.lines = path, lines


def get_column_names(value: Value | None) -> list[str] | None:
    """Return the names in a string or a list of strings, if all are known."""
    value = value and value.resolve()
    if isinstance(value, Constant):
        return [value.value] if isinstance(value.value, str) else None
    if isinstance(value, Sequence) and not value.is_open:
        names = [get_constant(item) for item in value.resolve_items()]
        if all(isinstance(name, str) for name in names):
            return names
    return None


class DatasetItem(Value):
    """What `__getitem__` of one of the program's data sets does, given the attributes in `slots`."""

    def __init__(
        self,
        slots: dict[str, Value],
        reads: list[Value],
        sources: set[RowSource],
        provenance: Provenance,
        own_rows: SymbolicRows,
        length_key: Hashable,
    ) -> None:
        self.slots, self.reads, self.provenance = slots, reads, provenance
        self.length_key = length_key  # of the rows that `__len__` counts
        self.sources = sources  # of the features that it returns
        self.own_rows = own_rows  # of a data set that selects a part in a way that is not analysed
