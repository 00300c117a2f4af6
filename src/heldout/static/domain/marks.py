"""The marks in the provenance of data: columns, learned steps, resamplings and row order."""

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from heldout.conditions import PathCondition, intersect_conditions
from heldout.gaps import Gap
from heldout.static.interpreter.context import Loop
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.provenance import Mark, Provenance, filter_marks
from heldout.trace import Choice, Features, Location, Resample, Rows, Setting, Split, Step, TimeOrder

MAX_MARKS = 400  # on one column
MAX_STEP_VERSIONS = 4  # that differ in their conditions
EVERY_COLUMN = "<every column>"


class Column(Mark):
    """Each row's value was computed from this column of the same row."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name


get_column_mark = cache(Column)

SHUFFLED = Mark()
RANDOM = Mark()  # computed from a random draw
ALTERED = Mark()  # computed from a noisy, stretched or flipped version of one row
DESCENDING = Mark()  # sorted newest first, so that a negative shift looks back
F_SCORE = Mark()  # the two rates of a precision-recall curve were multiplied or divided


class Reshuffle(Mark):
    """Shuffled again on each pass, so that no two slices are parts of one split."""

    def __init__(self, at: Location) -> None:
        self.at = at


class RowDraw(NamedTuple):
    """When an iteration of `loop` took a row from its table."""

    order: int
    loop: TrainingLoop

    def is_current_since(self, order: int) -> bool:
        """Whether the program has worked on this one row since the clock read `order`."""
        return self.order < order and not self.loop.end_order


class RowStatistic(Mark):
    """A statistic of the one row or batch of `rows` that an iteration of `loop` has."""

    def __init__(self, name: str, rows: Rows, loop: TrainingLoop, draw: RowDraw | None) -> None:
        self.name, self.rows, self.loop, self.order = name, rows, loop, read_clock()
        self.draw = draw


class RepeatedShuffle(Mark):
    """The same call shuffled these rows before, and no seed makes the two orders equal."""


class TrainingLoop(Loop):
    """A summarised loop, with what its iterations are."""

    def __init__(self, condition: PathCondition) -> None:
        super().__init__(condition)
        self.batch_rows: Rows | None = None  # of the data set or loader that it iterates
        self.statement: ast.AST | None = None
        self.is_over_folds = False
        self.is_over_groups = False  # each iteration has the rows of one group
        self.is_over_targets = False  # each iteration learns other labels
        self.varies_threshold = False  # that the outputs of a model are compared with
        self.fold_split: Split | None = None  # set if no splitter makes its folds
        self.collection: Hashable = None  # equal for loops over the same items
        self.sources: list[Rows] = []  # those that it loads anew in each iteration
        self.reset_conditions: list[PathCondition] = []  # under which it initialises all weights again
        self.reset_layers: dict[Hashable, PathCondition] = {}  # single layers that it initialises again
        self.last_built: dict[str, int] = {}  # the clock at the last construction of each class
        self.end_order = 0  # the clock when it was left
        self.exit_callbacks: list[Callable[[], None]] = []


@dataclass(eq=False, repr=False, slots=True)
class StepMark(Step, Mark):
    configuration: Hashable = None  # equal for steps of the same class or function, and parameters
    group_keys: frozenset[str] | None = None  # for a statistic within each group
    group_loop: TrainingLoop | None = None  # for a statistic inside a loop over groups
    loop: TrainingLoop | None = None  # for a statistic of a value that each iteration makes anew
    is_of_summary: bool = False  # of a table of summaries, which counts only if a model is given that table
    is_count: bool = False  # a count shapes nothing when it is only compared
    columns: frozenset[str] = frozenset()  # that a polars expression summarises
    _versions: dict[PathCondition, StepMark] | None = field(default=None, init=False)  # shared among them

    def with_condition(self, condition: PathCondition) -> StepMark:
        """Equal versions are one object, so that a union of provenances holds each once."""
        if self._versions is None:
            self._versions = {self.condition: self}
        if (version := self._versions.get(condition)) is None:
            version = self._versions[condition] = replace(self, condition=condition)
            version._versions = self._versions
        return version


@dataclass(eq=False, repr=False, slots=True)
class ResampleMark(Resample, Mark):
    configuration: Hashable = None


@dataclass(frozen=True)
class ExportMark(Mark):
    """The rows were serialised by the call at `at`. Only the analysis of a run sets it."""

    at: Location
    is_to_file: bool


@dataclass(eq=False, repr=False, slots=True)
class TimeOrderMark(TimeOrder, Mark):
    is_grouped: bool = False
    gap: Gap | None = None  # set for windows whose overlap is unknown


class WindowMark(Mark):
    """A window of one recording. It orders rows in time only if the windows become rows themselves."""

    def __init__(self, order: Provenance, loop: TrainingLoop) -> None:
        self.order_marks, self.loop = order, loop


class ThresholdMark(Mark):
    """A statistic of a model's outputs on `rows`. It is a threshold once they are compared with it."""

    def __init__(
        self, at: Location, what: str, rows: Rows, is_applied: bool = False, setting: Setting = "threshold"
    ) -> None:
        self.at, self.what, self.rows, self.is_applied = at, what, rows, is_applied
        self.setting: Setting = setting


class ChoiceMark(Choice, Mark):
    __slots__ = ()


class TrackedFeatures(Features):
    """Features whose rows are symbolic and whose steps are marks."""

    __slots__ = ()


def remove_counts(provenance: Provenance) -> Provenance:
    return provenance.difference([mark for mark in provenance if type(mark) is StepMark and mark.is_count])


def merge_step_versions(provenance: Provenance) -> Provenance:
    """A step that many paths reach keeps one condition for each set of overridden options."""
    groups: dict[Hashable, list[StepMark]] = {}
    for step in filter_marks(provenance, StepMark):
        if step._versions:
            groups.setdefault((id(step._versions), *step.condition.overridden_options), []).append(step)
    for steps in groups.values():
        if len(steps) > MAX_STEP_VERSIONS:
            merged = steps[0].with_condition(intersect_conditions(step.condition for step in steps))
            provenance = provenance.difference(steps) | {merged}
    return provenance


def keep_latest_marks(provenance: Provenance) -> Provenance:
    """Keep the newer half, so that a long chain of derived columns does not take quadratic memory."""
    ordered = sorted(provenance, key=lambda mark: (getattr(mark, "order", 0), getattr(mark, "name", "")))
    return frozenset(ordered[-MAX_MARKS // 2 :])
