"""Facts about an evaluation's rows that only a run or the data can supply."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from heldout.location import Location
from heldout.trace.events import Evaluation, Observation


class RowPair(NamedTuple):
    """A row is a position from 0, or the path of an image."""

    test_row: int | str
    train_row: int | str
    similarity: float

    def describe(self) -> str:
        test_row, train_row = (f"row {row}" if isinstance(row, int) else f"image `{row}`" for row in self[:2])
        return f"Test {test_row} matches training {train_row}, with similarity {self.similarity:.4g}."


@dataclass(eq=False, repr=False, slots=True)
class Duplicates(Observation):
    """More evaluated rows than chance explains equal training rows, though they are other rows."""

    evaluation: Evaluation
    rows: int
    distinct: int  # different contents among them
    by_chance: float  # how many the columns' own frequencies explain
    pairs: tuple[RowPair, ...] = ()  # a few of them


@dataclass(eq=False, repr=False, slots=True)
class NearDuplicates(Observation):
    """Evaluated rows are altered copies of training rows."""

    evaluation: Evaluation
    rows: int
    similarities: tuple[float, float]  # the lowest and the median
    pairs: tuple[RowPair, ...]  # a few of them
    sampled_rows: int | None = None  # how many evaluated rows were compared, if not all


class Proxy(NamedTuple):
    """A feature that predicts the label almost perfectly."""

    position: int
    score: float
    joint_score: float  # of the other features together
    by_missingness: bool
    is_dominant: bool  # far better than the other features
    name: str | None = None


@dataclass(eq=False, repr=False, slots=True)
class LabelProxies(Observation):
    evaluation: Evaluation
    proxies: tuple[Proxy, ...]
    is_classification: bool
    sampled_rows: int  # of the training rows


@dataclass(eq=False, repr=False, slots=True)
class SuspectedGroups(Observation):
    """Undeclared columns look like entity keys, and have values on both sides."""

    evaluation: Evaluation
    rows_by_column: dict[str, int]  # the evaluated rows whose value is in the training rows


@dataclass(eq=False, repr=False, slots=True)
class InterleavedPeriods(Observation):
    """Evaluated rows are earlier than the latest training row."""

    evaluation: Evaluation
    name: str  # of the time column
    rows: int
    is_declared: bool


@dataclass(eq=False, repr=False, slots=True)
class SharedGroups(Observation):
    """Evaluated rows belong to groups that the model was trained on."""

    evaluation: Evaluation
    name: str  # the column or argument that holds the groups
    groups: int
    rows: int
    ignored_at: Location | None = None  # the splitter that was given the groups and does not use them


@dataclass(eq=False, repr=False, slots=True)
class Unlikeness(Observation):
    """How the evaluated rows differ from the training rows."""

    evaluation: Evaluation
    column: int | str  # the feature whose mean differs most: its position from 0, or its name
    shift: float  # that difference, in standard deviations
    unseen_classes: int  # evaluated but never trained on
    untested_classes: int  # trained on, common enough to be expected, but not evaluated


@dataclass(eq=False, repr=False, slots=True)
class FewRows(Observation):
    """An evaluation rests on few rows, or on few of one class."""

    evaluation: Evaluation
    rarest_class: int | None
    interval: Callable[[], tuple[float, float] | None]  # 95%, for its score; it takes time to compute


@dataclass(eq=False, repr=False, slots=True)
class Look(Observation):
    """The ledger's count for the test set, once this evaluation's model is on it."""

    evaluation: Evaluation
    test_set: str
    number: int  # this model's place among the different models scored there, from 1
    budget: int
    retired: str | None = None  # the reason
