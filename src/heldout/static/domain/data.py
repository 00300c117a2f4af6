"""`Data`: the value that stands for tables, arrays, data sets, numbers and unknown objects."""

from collections.abc import Hashable, Iterable
from enum import IntEnum
from fnmatch import fnmatchcase
from itertools import compress
from typing import NamedTuple

from heldout.conditions import intersect_conditions
from heldout.static.domain.marks import (
    MAX_MARKS,
    Column,
    ResampleMark,
    RowDraw,
    StepMark,
    TrainingLoop,
    get_column_mark,
    keep_latest_marks,
    merge_step_versions,
)
from heldout.static.domain.objects import LibraryObject, Mutable, Snapshot
from heldout.static.domain.polynomials import Polynomial
from heldout.static.domain.rows import Bounds, Partition, RowSource, SymbolicRows, unite_rows
from heldout.static.interpreter.heap import Cases, Heap, Join, read_clock
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import Slice, Symbol, Value
from heldout.trace import Location, Role


class ValueKind(IntEnum):
    """How certainly a value holds rows. Where values are combined, the highest gives the result its rows."""

    SCALAR = 0
    SUMMARY = 1  # statistics, one for each column or group
    OPAQUE = 2
    ROW = 3  # one row, image or batch: a statistic of it learns nothing from other rows
    TABLE = 4


SCALAR, SUMMARY, OPAQUE, ROW, TABLE = ValueKind


class MaskTest(NamedTuple):
    """What a boolean mask tests. The mask's complement has the other `outcome`."""

    key: Hashable
    outcome: int = 1
    bounds: Bounds | None = None
    selects_fold: bool = False
    is_by_list: bool = False
    may_select_source: bool = True  # False for a test of magnitude, such as an outlier filter
    column: Hashable = None  # whose values it compares with a limit
    loop: TrainingLoop | None = None  # whose variable it tests for equality
    is_complement: bool = False  # of the mask whose name it has
    role: Role | None = None  # that the compared string names, as in `split == "test"`


class Data(Mutable, Symbol):
    _rows: SymbolicRows | None = None
    variable = ""  # the name under which this value, or the one that it derives from, was last stored
    type_name = ""  # the qualified name of its class, where that is known
    library_object: LibraryObject | None = None  # the state of an unknown object that is used as a model

    # Columns. `provenance` holds for each column that has no entry in `columns`, which is never mutated.
    columns: dict[str, Provenance] | None = None
    has_source_columns = False  # the source's own columns are present, apart from the dropped ones
    dropped: frozenset[str] = frozenset()
    has_known_columns = True  # False once columns were selected in a way that was not analysed
    column: str | None = None  # the name of a single column, or "" if that is unknown
    is_selected_by_type = False  # the result of `select_dtypes` on a frame whose columns are known
    target: Hashable = (
        None  # as labels: what distinguishes them from others of the same rows, apart from a name
    )
    last_column: str | None = None  # of an array that was stacked from columns
    view_of: Data | None = None
    draw: RowDraw | None = None  # for a row, where that is known
    element_of: Data | None = None  # the array or list that a write to this row changes
    score_columns: dict[str, Provenance] | None = None  # of a table of results
    members: dict[str, Value] | None = None  # the entries of a summary that are objects, such as models

    layout: tuple[SymbolicRows, ...] = ()  # the pieces of a concatenation, in order
    labels: Data | None = None  # of a data set that carries its own
    loader_at: Location | None = None  # of the data loader that it is, or is a batch of
    subset_of: Data | None = None  # the whole data set, which PyTorch's `.dataset` returns
    is_aligned = False  # unpacks into arrays of the same rows, as `X, y = load_iris(return_X_y=True)`
    is_unknown_result = False  # returned by a function that was not analysed
    is_unknown_instance = False  # each of its methods may return other rows
    is_list = False  # `+` concatenates it
    is_counter = False
    is_joined_text = False  # one string that holds all its rows
    is_random_generator = False  # each draw advances its state
    draw_count = 0
    is_sorted = False
    is_renumbered = False  # its index counts from zero again, and no longer names the rows of its source
    is_blank = False  # allocated empty, to be filled
    is_allocated = False  # it only has the length of its rows, so its name says nothing of them
    is_transposed = False
    transposed_term: Hashable = None  # of the value that this one, or its operand, is the transpose of
    transposed_at = 0  # the clock when it, or a value that it derives from, was transposed
    holds_thresholds = False  # of a ROC or precision-recall curve
    is_cumulative = False
    is_augmented = False  # a flipped or rotated image
    path_text: str | None = None  # of a path that differs by row: its known text
    counted_by: Provenance = NO_PROVENANCE  # for distinct values: the count that ordered them

    # As an index into other values.
    mask: tuple[MaskTest, ...] = ()
    selected: tuple[Partition, ...] = ()  # the partitions that this mask or index array selects
    holds_positions = False
    indexed_rows: SymbolicRows | None = None  # for positions that count up to the length of some rows
    is_chunked = False  # a list of index arrays
    is_integer = False
    is_negative = False
    has_stride = False  # a counter that advances by more than one
    counter_range: Hashable = None  # for a counter that covers only some rows: the terms of its bounds
    polynomial: Polynomial | None = None  # its value in terms of loop counters; never mutated
    span: Slice | None = None  # for a `range`: the slice that selects the same rows
    is_length = False  # of some table, or computed from one
    length_of: SymbolicRows | None = None
    last_index_of: SymbolicRows | None = None
    magnitude_provenance: Provenance = NO_PROVENANCE  # counts only where the number scales other data
    total_provenance: Provenance = NO_PROVENANCE  # of a sum: counts only once a length divides it

    def __init__(
        self, kind: ValueKind, provenance: Provenance = NO_PROVENANCE, rows: SymbolicRows | None = None
    ) -> None:
        self.kind, self.provenance, self._rows, self.created_at = kind, provenance, rows, read_clock()

    @property
    def rows(self) -> SymbolicRows:
        """Rows that nothing loaded are a source of their own, whose overlap with other rows is unknown."""
        if self._rows is None:
            self._rows = SymbolicRows.from_source(RowSource(gap=self.gap))
        return self._rows

    @rows.setter
    def rows(self, rows: SymbolicRows) -> None:
        self._rows = rows

    @property
    def merge_key(self) -> Hashable:
        if self.library_object:
            return None
        return (self.kind, self.rows.key) if self.kind > SUMMARY or self.holds_positions else "summary"

    @property
    def is_table(self) -> bool:
        """Also true for the content of a file whose format does not show what it holds."""
        return self.kind == TABLE or (self.kind == OPAQUE and bool(self.rows.first_source.path))

    @property
    def is_frame(self) -> bool:
        return self.column is None and (self.has_source_columns or bool(self.columns))

    def collect_provenance(self) -> Provenance:
        return self.provenance.union(*self.columns.values()) if self.columns else self.provenance

    def derive(self, provenance: Provenance = NO_PROVENANCE, rows: SymbolicRows | None = None) -> Data:
        """Return a new value with the same columns, further shaped by `provenance`."""
        derived = Data(self.kind, self.provenance, rows or (self.rows if self.kind else None))
        for name, value in self.__dict__.items():
            if name in _INHERITED:
                setattr(derived, name, value)
        if rows is None and self.layout:
            derived.layout = self.layout
        if provenance:
            derived.add_provenance(provenance)
        return derived

    def copy(self) -> Data:
        """Return the same content in another container: `.values`, `.copy()`, `np.array(...)`."""
        copied = self.derive()
        for name in _COPIED.intersection(self.__dict__):
            setattr(copied, name, getattr(self, name))
        return copied

    def erase_columns(self, provenance: Provenance = NO_PROVENANCE) -> Data:
        """Return the same rows, with columns that can no longer be told apart."""
        provenance = remove_marks(self.collect_provenance() | provenance, Column)
        erased = Data(self.kind, provenance, self.rows if self.kind else None)
        erased.has_known_columns, erased.layout, erased.labels = False, self.layout, self.labels
        erased.draw = self.draw
        erased.holds_positions, erased.variable, erased.gap = self.holds_positions, self.variable, self.gap
        erased.target, erased.transposed_at, erased.loader_at = (
            self.target,
            self.transposed_at,
            self.loader_at,
        )
        return erased

    def add_provenance(self, provenance: Provenance) -> None:
        self.provenance |= provenance
        if self.columns and provenance:
            self.columns = {name: own | provenance for name, own in self.columns.items()}

    def read_slot(self, key: Hashable) -> Snapshot:
        return {"_rows": self.rows} | self.__dict__

    def write_slot(self, key: Hashable, value: Snapshot) -> None:
        # That an unknown object is a model is true on every path.
        self.__dict__ = value | {"library_object": self.library_object, "created_at": self.created_at}

    def join_slot(self, key: Hashable, cases: Cases[Snapshot], join: Join) -> Snapshot:
        versions = [(guard, Data(SCALAR)) for guard, _ in cases]
        for (_, version), (_, state) in zip(versions, cases, strict=True):
            version.__dict__ = state
        first = max((version for _, version in versions), key=lambda version: version.kind)
        rows = unite_rows(version.rows for _, version in versions if version.kind == first.kind)
        return first.__dict__ | merge_data(versions).__dict__ | {"_rows": rows}

    def replace_in_place(self, heap: Heap, other: Data) -> None:
        """Change as `inplace=True` does, writing through to the frame of a column."""
        frame, name = self.view_of, self.column
        heap.save(self)
        self.write_slot(None, other.__dict__)
        if frame is not None and name is not None:
            self.view_of, self.column = frame, name
            heap.save(frame)
            frame.write_column(name, self.collect_provenance())

    def write_through(self, heap: Heap, written: Provenance) -> None:
        """A step that changes a row in place changes the table that holds it."""
        if self.element_of is not None and (steps := filter_marks(written, StepMark)):
            heap.save(self.element_of)
            self.element_of.add_provenance(frozenset(steps))

    def _list_patterns(self, name: str) -> dict[str, Provenance]:
        """Return the columns with a partly known name, such as `lag_*`, that may be the column `name`."""
        columns = (self.columns or {}).items()
        return {key: own for key, own in columns if "*" in key and fnmatchcase(name, key.replace("[", "?"))}

    def read_column(self, name: str) -> Provenance:
        if self.kind <= SUMMARY:
            return self.provenance
        self.rows.first_source.columns_read.add(name)
        own = self.columns.get(name) if self.columns else None
        if own is None and (patterns := self._list_patterns(name)):
            own = self.provenance.union(*patterns.values())
        if own is None:
            return remove_marks(self.provenance, Column) | {get_column_mark(name)}
        # Resampling copies whole rows.
        return own.union([get_column_mark(name)], filter_marks(self.provenance, ResampleMark))

    def write_column(self, name: str, provenance: Provenance) -> None:
        """An empty `name` stands for an unknown column, which may be any."""
        if not name or self.kind <= SUMMARY:
            self.add_provenance(remove_marks(provenance, Column))
            return
        columns, source, mark = self.columns or {}, self.rows.first_source, get_column_mark(name)
        if name not in source.columns_read:
            source.columns_added.add(name)
        elif mark not in provenance:
            # What was computed from the old column says nothing of the new one.
            columns = {key: own - {mark} if mark in own else own for key, own in columns.items()}
        self.columns = columns | {
            name: provenance if len(provenance) <= MAX_MARKS else keep_latest_marks(provenance)
        }
        if name in self.dropped:
            self.dropped -= {name}
        self.last_column = None

    def remove_columns(self, names: Iterable[str]) -> None:
        removed = frozenset(names)
        patterns = {key for name in removed for key in self._list_patterns(name)}
        self.dropped, self.last_column = self.dropped | removed, None
        self.provenance = self.provenance.difference(map(get_column_mark, removed))
        if self.columns:
            self.columns = {name: own for name, own in self.columns.items() if name not in removed | patterns}


_INHERITED = frozenset({
    "columns", "has_source_columns", "dropped", "has_known_columns", "column", "labels", "holds_positions",
    "counter_range", "has_stride", "score_columns", "variable", "type_name", "gap", "is_augmented",
    "magnitude_provenance", "holds_thresholds", "target", "transposed_at", "is_length", "indexed_rows",
    "draw", "is_selected_by_type", "is_joined_text", "loader_at", "last_column", "transposed_term", "is_renumbered",
})  # fmt: skip
_COPIED = frozenset(
    {
        "mask",
        "span",
        "polynomial",
        "selected",
        "is_integer",
        "length_of",
        "library_object",
        "is_transposed",
        "is_cumulative",
    }
)


def create_scalar(provenance: Provenance = NO_PROVENANCE) -> Data:
    return Data(SCALAR, provenance)


def create_integer(provenance: Provenance = NO_PROVENANCE) -> Data:
    number = Data(SCALAR, provenance)
    number.is_integer = True
    return number


def merge_data(cases: Cases[Data]) -> Data:
    """Return one value for versions of the same rows. A step of only some versions keeps their condition."""
    versions = [version for _, version in cases]
    merged = max(versions, key=lambda version: version.kind).copy()

    guarded: dict[tuple[StepMark, tuple[bool, ...]], StepMark] = {}  # by the versions that have the step

    def guard_step(step: StepMark, provenances: list[Provenance]) -> StepMark:
        key = step, tuple([step in own for own in provenances])
        if key not in guarded:
            guard = intersect_conditions(condition for condition, _ in compress(cases, key[1]))
            guarded[key] = step.with_condition(step.condition & guard)
        return guarded[key]

    def unite(provenances: list[Provenance]) -> Provenance:
        first = provenances[0]
        if all(provenance is first for provenance in provenances):
            return first
        united = first.union(*provenances)
        if steps := filter_marks(united - first.intersection(*provenances), StepMark):
            guarded = (guard_step(step, provenances) for step in steps)
            united = merge_step_versions(united.difference(steps).union(guarded))
        return united if len(united) <= MAX_MARKS else keep_latest_marks(united)

    merged.provenance = unite([version.provenance for version in versions])
    # A column that one path drops is most often absent on the other, as in `if name in frame: del frame[name]`.
    merged.dropped = frozenset().union(*(version.dropped for version in versions))
    if names := {
        name: None for version in versions for name in version.columns or () if name not in merged.dropped
    }:
        merged.columns = {
            name: unite([(version.columns or {}).get(name, version.provenance) for version in versions])
            for name in names
        }
    elif merged.columns:
        merged.columns = {}
    merged.has_known_columns = all(version.has_known_columns for version in versions)
    merged.has_source_columns = all(version.has_source_columns for version in versions)
    merged.is_integer = any(version.is_integer for version in versions)
    merged.is_sorted = any(version.is_sorted for version in versions)
    if merged.column and any(
        version.column != merged.column for version in versions if version.kind == merged.kind
    ):
        merged.column = ""
    if any(version.length_of is not merged.length_of for version in versions):
        merged.length_of = None
    return merged
