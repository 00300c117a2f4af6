"""Symbolic rows: a source, and the partition taken at each division of it."""

import re
from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple

from heldout.gaps import GapReason
from heldout.static.domain.marks import TrainingLoop
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.provenance import GapMark, Mark
from heldout.trace import Location, Origin, Role, Rows, Split, role_in_name

# A random partitioning is independent of every other. The others may depend on one another in unseen ways.
type PartitioningKind = Literal["random", "slice", "mask", "named", "unknown"]
MAX_SUBSETS = 12
MAX_PARTITIONS = 24


class RoleHolder:
    """Takes its name from the first variable that holds it and states a role."""

    __slots__ = ("has_role_conflict", "is_read_as_test", "is_role_inherited", "name", "role")

    def __init__(self, role: Role | None = None) -> None:
        self.name: str | None = None
        self.role = role
        self.is_read_as_test = False  # a loader was asked for these very rows as the test set
        self.is_role_inherited = (
            False  # from the argument of an unknown function, so that a name overrules it
        )
        self.has_role_conflict = False  # named both training and held-out rows: a split was probably missed

    def infer_role(self, name: str) -> None:
        role = role_in_name(name)
        # Either a path or the first variable may be what calls the rows a test set.
        is_first_role = self.name is None or role_in_name(self.name) is None
        is_overruled = self.is_role_inherited or (role, self.role) == ("test", "validation")
        if role and (self.role is None or (is_first_role and is_overruled)):
            self.name, self.role = name, role
        elif (self.name is None and name != "_") or (
            is_first_role and role is not None and role == self.role
        ):
            self.name = name
        self.has_role_conflict |= role is not None and (role == "train") != (self.role == "train")


class RowSource(RoleHolder):
    """Where rows enter the analysis. Only two loaded sources are known to be disjoint."""

    __slots__ = (
        "at",
        "columns_added",
        "columns_read",
        "created_at",
        "fold_columns",
        "gap",
        "is_file",
        "is_loaded",
        "loop",
        "path",
        "restored_from",
    )

    def __init__(
        self,
        at: Location | None = None,
        role: Role | None = None,
        *,
        gap: GapMark | None = None,
        is_loaded: bool = False,
    ) -> None:
        super().__init__(role)
        self.at, self.gap, self.is_loaded = at, gap, is_loaded
        self.is_file, self.created_at = False, read_clock()
        self.loop: TrainingLoop | None = None  # each iteration of which loads other rows
        self.path: str | None = None
        self.restored_from: str | None = None  # the path of a file that may hold a model rather than rows
        self.fold_columns: dict[
            Hashable, Partition
        ] = {}  # that the program filled from the folds of a splitter
        self.columns_read: set[str] = set()
        self.columns_added: set[str] = set()  # written before they were read, so put after the source's own

    @property
    def is_training_parameter(self) -> bool:
        gap = self.gap
        return (
            gap is not None
            and gap.reason is GapReason.UNKNOWN_ARGUMENT
            and role_in_name(gap.subject) == "train"
        )


class Partitioning:
    """One way to divide rows. Two splits that must give equal results share one."""

    __slots__ = ("fold_split", "has_test_part", "indices", "key", "kind", "named")

    def __init__(self, kind: PartitioningKind, key: Hashable = None) -> None:
        self.kind, self.key = kind, key  # the key holds everything that decides the result
        self.fold_split: Split | None = None  # set once it turns out to make folds
        self.has_test_part = False  # a splitter made it, and the program calls one part a test set
        self.indices: set[Hashable] = set()  # of the partitions that were taken
        self.named: dict[Hashable, Partition] = {}  # for each index, the first partition that got a role


class Bounds(NamedTuple):
    """Constant bounds on a column or on positions; None is unbounded."""

    axis: Hashable
    low: Any
    high: Any

    def overlaps_widely(self, other: Bounds) -> bool:
        """`date < "2021-01-01"` and `date >= "2020-06-01"` share rows. Adjacent limits may not."""
        first, second = (self, other) if self.low is None else (other, self)
        high, low = _to_number(first.high), _to_number(second.low)
        if (
            first.axis != second.axis
            or high is None
            or low is None
            or type(first.high) is not type(second.low)
        ):
            return False
        return first.low is second.high is None and high - low > (5 if isinstance(first.high, str) else 1)

    def ends_before(self, other: Bounds) -> bool:
        if self.high is None or other.low is None or isinstance(self.high, str) != isinstance(other.low, str):
            return False
        return bool(self.high <= other.low) and self != other


def _to_number(bound: object) -> float | None:
    """Return a number as it is, and a date in days."""
    if isinstance(bound, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", bound):
        year, month, day = map(int, bound.split("-"))
        return year * 365.25 + month * 30.44 + day
    return bound if isinstance(bound, int) else None


class Partition(RoleHolder):
    """One part of a partitioning, as taken at one location. Index 1 of a splitter is the held-out part."""

    __slots__ = (
        "bounds", "group_column", "index", "index_path", "is_beside_test_set", "is_by_index_list", "is_by_splitter", "is_forward", "is_named_by_helper",
        "is_keyed_test", "is_tail", "lies_after",
        "may_select_source", "partitioning", "redrawn_in", "shuffles", "sliced_rows", "split", "tested_column",
    )  # fmt: skip

    def __init__(
        self,
        partitioning: Partitioning,
        index: Hashable,
        split: Split | None = None,
        bounds: Bounds | None = None,
        *,
        is_by_splitter: bool = False,
    ) -> None:
        super().__init__()
        self.partitioning, self.index, self.split, self.bounds = partitioning, index, split, bounds
        self.is_by_splitter = is_by_splitter
        self.group_column: str | None = None  # whose groups stay whole, or "" if its name is unknown
        self.tested_column: Hashable = None  # whose value decides the partition
        self.index_path: str | None = None  # of the file that lists its rows
        self.is_by_index_list = False  # selected by a list of rows that was not analysed
        self.redrawn_in: TrainingLoop | None = (
            None  # each iteration of which splits the same rows differently
        )
        self.shuffles: frozenset[Mark] = frozenset()  # that gave the sliced rows a new random order
        self.sliced_rows: Hashable = None  # the key of the rows that a slice was taken from
        self.is_named_by_helper = False  # called test only inside a function that splits whatever it is given
        self.is_keyed_test = False  # called test by a library, which counts once it gives a final score
        self.is_beside_test_set = False  # taken from rows that are known only as the training rows
        self.is_tail = False  # the last few rows, as in `[-n:]`
        self.lies_after: tuple[Partitioning, ...] = ()  # for `[a + b:]`: the cuts at `a` and at `b`
        self.is_forward = False  # each fold trains on all the earlier ones
        self.may_select_source = partitioning.kind != "random"  # as a marker column does in joined files
        partitioning.indices.add(index)

    def get_split(self) -> Split | None:
        return self.split if self.split and self.split.folds else self.partitioning.fold_split or self.split

    def infer_role(self, name: str) -> None:
        if self.is_named_by_helper and (role := role_in_name(name)):
            self.is_named_by_helper = False
            if role == "validation":
                self.name, self.role = name, role
        super().infer_role(name)
        self.partitioning.has_test_part |= self.is_by_splitter and self.role == "test"
        if self.role is not None and not self.is_by_splitter:
            self.partitioning.named.setdefault(self.index, self)

    def create_complement(self) -> Partition:
        return Partition(
            self.partitioning, int(self.index == 0), self.split, is_by_splitter=self.is_by_splitter
        )

    def shares_axis(self, other: Partition) -> bool:
        return self.bounds is not None and other.bounds is not None and self.bounds.axis == other.bounds.axis

    def is_slice_overlapping(self, other: Partition) -> bool:
        """For partitions that do not exclude each other. Two prefixes of the same rows overlap, as do two suffixes."""
        if self.partitioning.kind != "slice":
            return bool(self.bounds and other.bounds and self.bounds.overlaps_widely(other.bounds))
        return self.shares_axis(other) or (
            self.sliced_rows is not None
            and (self.sliced_rows, self.index) == (other.sliced_rows, other.index)
        )

    def excludes(self, other: Partition) -> bool:
        if self.partitioning is other.partitioning:
            return self.index != other.index
        if self.bounds is None or other.bounds is None or self.bounds.axis != other.bounds.axis:
            return (
                other.partitioning in self.lies_after
                if other.index == 0
                else (self.index == 0 and self.partitioning in other.lies_after)
            )
        return self.bounds.ends_before(other.bounds) or other.bounds.ends_before(self.bounds)

    def may_repeat(self, other: Partition) -> bool:
        """One call with one seed gives one split, if two analyses of its input differ only by imprecision."""
        own, theirs = self.partitioning.key, other.partitioning.key
        is_same_call = self.split is not None and other.split is not None and self.split.at == other.split.at
        return is_same_call and type(own) is tuple and type(theirs) is tuple and own[1:] == theirs[1:]

    def _tests_other_constant(self, other: Partition) -> bool:
        match self.partitioning.key, other.partitioning.key:
            case ("==", axis, str() | int() as value), ("==", other_axis, str() | int() as other_value):
                return bool(axis == other_axis and value != other_value)
        return False

    def implies(self, other: Partition) -> bool:
        if self.partitioning is other.partitioning:
            return self.index == other.index
        if self.index == 1 and other.index == 0 and self._tests_other_constant(other):
            return True  # `subject == "a"` implies `subject != "b"`
        if self.partitioning.kind != "slice" or not (
            self.bounds and other.bounds and self.shares_axis(other)
        ):
            return False
        inner, outer = self.bounds, other.bounds
        starts_inside = outer.low is None or (inner.low is not None and inner.low >= outer.low)
        return starts_inside and (outer.high is None or (inner.high is not None and inner.high <= outer.high))

    @property
    def is_split(self) -> bool:
        """Whether this divides the rows for evaluation, and is not only a filter."""
        end = self.bounds.high if self.bounds and self.partitioning.kind == "slice" else None
        is_head = isinstance(end, int) and end > 1
        is_cut = len(self.partitioning.indices) > 1 or is_head or bool(self.shuffles)
        return self.is_by_splitter or self.role is not None or is_cut


class BlankedRows(Mark):
    """The values of the rows in `partition` were overwritten with NaN, so no statistic learns from them."""

    def __init__(self, partition: Partition) -> None:
        self.partition = partition


def _list_dependent(partitions: list[Partition], others: list[Partition]) -> list[Partition]:
    """A random partition depends on `others` only if a later list of rows may have been taken from it.

    A fold column is random too, but not independent of another test of that column.
    """
    columns = {other.tested_column for other in others if other.tested_column}
    latest = max((other.split.order for other in others if other.split and other.is_by_index_list), default=0)
    are_masks = all(other.partitioning.kind == "mask" and not other.is_split for other in others)

    def is_random(own: Partition) -> bool:
        """A slice of shuffled rows is random with respect to a filter."""
        if own.tested_column in columns or any(map(own.may_repeat, others)):
            return False
        if own.shuffles and all(other.shuffles != own.shuffles for other in others):
            return True
        return own.partitioning.kind == "random" or bool(are_masks and own.split and own.split.shuffled)

    return [own for own in partitions if not is_random(own) or (own.split and own.split.order < latest)]


class Subset(NamedTuple):
    """The rows of `source` that lie in all the `partitions`."""

    source: RowSource
    partitions: tuple[Partition, ...] = ()
    is_nonempty: bool = True  # False where a filter on several subsets may have left nothing of this one

    def get_extra_constraints(self, other: Subset) -> list[Partition]:
        """Return the partitions of this subset that `other` need not lie in."""
        known = other.partitions
        return [
            own
            for own in self.partitions
            if own not in known and not any(theirs.implies(own) for theirs in known)
        ]

    def contains(self, other: Subset) -> bool:
        return self.source is other.source and not self.get_extra_constraints(other)

    def overlaps(self, other: Subset) -> bool | None:
        if self.source is not other.source:
            # One cut of a table separates its rows, whichever sources they came from.
            are_cut_apart = any(
                own.partitioning is theirs.partitioning and own.index != theirs.index
                for own in self.partitions
                for theirs in other.partitions
            )
            return False if are_cut_apart or (self.source.is_loaded and other.source.is_loaded) else None
        for partition in self.partitions:
            if any(map(partition.excludes, other.partitions)):
                return False
        only_own, only_theirs = self.get_extra_constraints(other), other.get_extra_constraints(self)
        own, theirs = _list_dependent(only_own, only_theirs), _list_dependent(only_theirs, only_own)
        if not own or not theirs:
            return True
        return all(a.is_slice_overlapping(b) for a in own for b in theirs) or None

    def _is_in_training_rows(self, position: int) -> bool:
        """Whether the rows that the partition at `position` divides already have a test set beside them."""
        return self.source.is_training_parameter or any(
            outer.role == "train"
            and outer.partitioning.has_test_part
            and outer.partitioning is not self.partitions[position].partitioning
            for outer in self.partitions[:position]
        )

    @property
    def origin(self) -> Origin:
        for position in reversed(range(len(self.partitions))):
            taken = self.partitions[position]
            partition = taken if taken.role else taken.partitioning.named.get(taken.index, taken)
            if not partition.is_split:
                continue
            is_second, role, split = partition.index == 1, partition.role, partition.get_split()
            is_set_aside = is_second and (
                partition.is_by_splitter or partition.partitioning.kind in ("slice", "random")
            )
            # Inside a fold loop, names such as `X_test` or `val` say no more than the index does.
            if split and split.folds and partition.index == 0:
                role = "train"
            # A sample of the test rows is no validation set, unless the rest is taken too.
            is_sample = role == "validation" and len(partition.partitioning.indices) == 1
            if (role is None or is_sample) and not partition.is_by_splitter:
                outer = self._replace(partitions=self.partitions[:position]).origin
                is_filtered = (
                    role is None and outer.role == "validation" and taken.partitioning.kind == "mask"
                )
                if outer.role == "test" or is_filtered or (outer.set_aside and not is_sample):
                    return outer  # a part of the held-out rows
            if role == "test" and (partition.is_beside_test_set or self._is_in_training_rows(position)):
                role = "validation"
            return Origin(self.source.at, split, partition.name, role, is_set_aside)
        source = self.source
        return Origin(source.at, source.loop.fold_split if source.loop else None, source.name, source.role)


class SymbolicRows(Rows):
    """A union of subsets."""

    __slots__ = ("_key", "subsets")

    def __init__(self, subsets: tuple[Subset, ...]) -> None:
        self.subsets = subsets
        self._key: Hashable = None

    @classmethod
    def from_source(cls, source: RowSource) -> SymbolicRows:
        return cls((Subset(source),))

    @property
    def key(self) -> Hashable:
        """Equal for rows that were partitioned in the same ways from the same sources."""
        if self._key is None:
            self._key = frozenset(
                (subset.source, frozenset((own.partitioning, own.index) for own in subset.partitions))
                for subset in self.subsets
            )
        return self._key

    @property
    def partitions(self) -> tuple[Partition, ...]:
        """The partitions that all the subsets lie in."""
        if len(self.subsets) == 1:
            return self.subsets[0].partitions
        first, *others = self.subsets
        return tuple(own for own in first.partitions if all(own in other.partitions for other in others))

    @property
    def sources(self) -> set[RowSource]:
        return {subset.source for subset in self.subsets}

    @property
    def first_source(self) -> RowSource:
        return self.subsets[0].source

    @property
    def gap(self) -> GapMark | None:
        return next((subset.source.gap for subset in self.subsets if subset.source.gap), None)

    @property
    def input_files(self) -> frozenset[str]:
        index_paths = frozenset(own.index_path for own in self.partitions if own.index_path)
        return index_paths or frozenset(source.path for source in self.sources if source.path)

    @property
    def parents(self) -> tuple[Rows, ...]:
        if len(self.subsets) > 1:
            return tuple(SymbolicRows((subset,)) for subset in self.subsets)
        source, partitions, _ = self.subsets[0]
        split = self.origin.split
        index = next(
            (index for index, own in enumerate(partitions) if split and own.get_split() == split), None
        )
        return () if index is None else (SymbolicRows((Subset(source, partitions[:index]),)),)

    def take(self, *partitions: Partition) -> SymbolicRows:
        if not partitions:
            return self
        subsets = []
        has_one_source = len(self.subsets) == 1 or len(self.sources) == 1
        for subset in self.subsets:
            if len(self.subsets) > 1 and any(
                new.excludes(old) for new in partitions for old in subset.partitions
            ):
                continue
            added = tuple(new for new in partitions if new not in subset.partitions)
            is_nonempty = subset.is_nonempty and (
                has_one_source or not any(new.may_select_source for new in added)
            )
            subsets.append(Subset(subset.source, (subset.partitions + added)[-MAX_PARTITIONS:], is_nonempty))
        return SymbolicRows(tuple(subsets)) if subsets else SymbolicRows.from_source(RowSource(gap=self.gap))

    def infer_role(self, name: str) -> None:
        partitions = self.partitions
        if not partitions:
            if len(self.subsets) == 1:
                self.first_source.infer_role(name)
            return
        last = partitions[-1]
        if not last.role and last.partitioning.kind == "unknown":
            # The result of an unknown function keeps the role of its input, unless the name is more specific.
            role = self.origin.role
            if role is not None and (role != "train" or role_in_name(name) == role):
                return
        last.infer_role(name)
        for outer in partitions[:-1] if last.role == "test" else ():
            outer.partitioning.has_test_part |= outer.is_by_splitter and outer.index != 0

    @property
    def has_role_conflict(self) -> bool:
        partitions = self.partitions
        return (
            partitions[-1].has_role_conflict
            if partitions
            else any(source.has_role_conflict for source in self.sources)
        )

    def overlaps(self, other: Rows) -> bool | None:
        assert isinstance(other, SymbolicRows)
        if self is other:
            return True
        answers = [(own, own.overlaps(theirs), theirs) for own in self.subsets for theirs in other.subsets]
        if all(answer is False for _, answer, _ in answers):
            return False
        if any(own.is_nonempty and answer and theirs.is_nonempty for own, answer, theirs in answers):
            return True
        return self._does_each_subset_overlap(other) or other._does_each_subset_overlap(self) or None

    def _does_each_subset_overlap(self, other: SymbolicRows) -> bool:
        """Whichever of the possibly empty subsets hold rows, some of them are in `other`."""
        return all(
            any(
                own.overlaps(theirs) and (theirs.is_nonempty or theirs.contains(own))
                for theirs in other.subsets
            )
            for own in self.subsets
        )

    def within(self, other: Rows) -> bool | None:
        assert isinstance(other, SymbolicRows)
        answer: bool | None = True
        for own in self.subsets:
            overlapping = [theirs for theirs in other.subsets if own.overlaps(theirs) is not False]
            if any(theirs.contains(own) for theirs in overlapping):
                continue
            if own.is_nonempty and all(
                theirs.source is own.source
                and any(extra.is_split for extra in theirs.get_extra_constraints(own))
                for theirs in overlapping
            ):
                return False
            answer = None
        return answer

    @property
    def origin(self) -> Origin:
        if len(self.subsets) == 1:
            return self.subsets[0].origin
        first, *others = (subset.origin for subset in self.subsets)
        if all(other.role == first.role and other.set_aside == first.set_aside for other in others):
            return first
        return Origin(first.at)


def unite_rows(row_sets: Iterable[SymbolicRows]) -> SymbolicRows:
    """Beyond `MAX_SUBSETS` the result is a source whose overlap with other rows is unknown."""
    distinct = list(dict.fromkeys(row_sets))
    if len(distinct) == 1:
        return distinct[0]
    subsets: list[Subset] = []
    for subset in (subset for rows in distinct for subset in rows.subsets):
        _add_subset(subsets, subset)
        if len(subsets) > MAX_SUBSETS:
            return SymbolicRows.from_source(
                RowSource(gap=next(filter(None, (rows.gap for rows in distinct)), None))
            )
    return SymbolicRows(tuple(subsets))


def _add_subset(subsets: list[Subset], new: Subset) -> None:
    """Add a subset, rejoining the two halves of a partitioning."""
    for old in subsets:
        if old.source is not new.source:
            continue
        only_old, only_new = old.get_extra_constraints(new), new.get_extra_constraints(old)
        if not only_old and old.is_nonempty:
            return
        are_halves = (
            len(only_old) == len(only_new) == 1
            and only_old[0].partitioning is only_new[0].partitioning
            and only_old[0].partitioning.indices == {0, 1}
        )
        if (not only_new and new.is_nonempty) or are_halves:
            subsets.remove(old)
            _add_subset(
                subsets, new._replace(partitions=tuple(own for own in new.partitions if own not in only_new))
            )
            return
    if new not in subsets:
        subsets.append(new)
