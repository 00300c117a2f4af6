"""What a program did with its rows. Events compare by identity; `order` says which came first.

An event's `condition` holds on the paths that reach it. A run has one path, so its conditions are empty.
Its `caller` is the innermost active call of one of the program's functions, which only the analyser sets.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from heldout.conditions import ALWAYS, PathCondition
from heldout.gaps import Gap
from heldout.location import Location
from heldout.trace.calls import Caller
from heldout.trace.rows import Rows

ChoiceKind = Literal["tune", "stop", "threshold"]
Setting = Literal["threshold", "calibration", "weight", "unknown"]


def get_setting(family: str) -> Setting:
    """Return what an estimator with the trait `calibrates` sets."""
    return "threshold" if "threshold" in family.lower() else "calibration"


@dataclass(eq=False, repr=False, slots=True)
class Step:
    """A transformer or a statistic was learned from `rows`."""

    at: Location
    order: int
    what: str  # as the user wrote it: "scaler", "df['age'].median()"
    rows: Rows
    reads_labels: bool = False
    relates: frozenset[str] = frozenset()  # columns set against others, by grouping or correlation
    condition: PathCondition = ALWAYS
    caller: Caller | None = field(default=None, kw_only=True)


@dataclass(eq=False, repr=False, slots=True)
class Resample:
    """Copies or synthetic relatives of `rows` were made."""

    at: Location
    order: int
    what: str
    rows: Rows
    condition: PathCondition = ALWAYS
    needs_confirmation: bool = field(default=False, kw_only=True)  # by a run that finds the copies
    caller: Caller | None = field(default=None, kw_only=True)


@dataclass(eq=False, repr=False, slots=True)
class TimeOrder:
    """Evidence that rows are ordered in time: a lag, a rolling window or a declared time column."""

    at: Location
    order: int
    what: str
    looks_ahead: bool = False
    condition: PathCondition = ALWAYS


class Transfer(NamedTuple):
    """Rows or a model passed from one program to another in a file."""

    path: str
    written_at: Location
    read_at: Location
    order: int
    rows: Rows | None = None  # that the file holds, or that its model was trained on


@dataclass(eq=False, repr=False, slots=True)
class Features:
    """What a model was given: the rows held, and everything that shaped their values."""

    rows: Rows
    name: str  # as the user wrote it: "X_train"
    steps: frozenset[Step] = frozenset()
    resamples: frozenset[Resample] = frozenset()
    time_orders: frozenset[TimeOrder] = frozenset()
    gap: Gap | None = None  # set if the rows, or a step that shaped them, are unknown
    variable: str = ""  # that held the rows most recently, where that is known
    loader_at: Location | None = None  # of the data loader that served the rows
    is_exported: bool = False  # the rows were converted to text or to plain records on the way


@dataclass(eq=False, repr=False, slots=True)
class Fit:
    """A model was trained."""

    at: Location
    order: int
    name: str  # as the user wrote it: "model"
    family: str  # the class of the final estimator
    features: Features
    candidate: Hashable = None  # equal for fits with the same parameters and features, seeds apart
    labels: frozenset[str] = frozenset()  # the label columns, where known
    label_feature: str | None = None  # a feature that is the label or is computed from it
    continues: Fit | None = None  # the fit whose weights this one starts from
    swept: bool = False  # stands for many candidates: a loop varies its parameters or features
    searched: bool = False  # a search or tuner picked its parameters by their scores
    chosen_at: frozenset[Location] = frozenset()  # the comparisons of scores that decided its parameters
    baseline: bool = False
    unsupervised: bool = False
    descriptive: bool = False  # fitted to read its coefficients, not to predict
    condition: PathCondition = ALWAYS
    task: Hashable = None  # differs between models of other targets, where `labels` cannot show that
    # The family and candidate of models that are no alternative to this one, such as its teacher.
    relatives: set[Hashable] = field(default_factory=set)
    caller: Caller | None = field(default=None, kw_only=True)


class CallPath(NamedTuple):
    """Identifies a call in both the source and a run."""

    at: Location | None = None
    callers: tuple[tuple[int | None, int | None], ...] = ()  # the end line and offset of each enclosing call


@dataclass(eq=False, repr=False, slots=True)
class Evaluation:
    """A model's predictions on `features` were scored against the labels.

    Cross-validation is a fit on one fold's training side and an evaluation on its held-out side.
    """

    at: Location
    order: int
    fit: Fit | None  # None where the model's training was not seen
    features: Features
    metric: str
    score: Hashable = None  # equal for the members of one blended prediction
    monitored: bool = False  # made by the training call itself, as for `eval_set`
    prediction: CallPath = CallPath()  # only the analyser sets it
    value: float | None = None
    condition: PathCondition = ALWAYS
    gap: Gap | None = None  # set if the evaluation is unverified for a reason other than its features
    transfers: tuple[Transfer, ...] = ()  # the files that its rows and its model came through
    is_guessed: bool = False  # only the name of a function says that this is a score
    is_only_logged: bool = False  # the training call prints it, and the program never reads it
    is_per_epoch: bool = False  # made inside the loop that trains the model
    caller: Caller | None = field(default=None, kw_only=True)


@dataclass(eq=False, repr=False, slots=True)
class Choice:
    """Scores decided something. A search is a choice between its folds' evaluations."""

    at: Location
    order: int
    kind: ChoiceKind
    what: str  # what did the choosing: "early stopping", "`np.argmax(f1s)`"
    evaluations: tuple[Evaluation, ...]
    searched: Rows | None = None  # for a search: all the rows that it was given
    condition: PathCondition = ALWAYS
    picks_epoch: bool = False  # the score or the weights of the best epoch are kept
    setting: Setting = "threshold"  # what a choice of the kind "threshold" sets
    option: str = ""  # the library's argument that takes the monitored rows
    caller: Caller | None = field(default=None, kw_only=True)

    def find_cross_validated_rows(self) -> Rows | None:
        """Return the rows that were divided into the folds whose scores decide this choice."""
        folds = (rows for scored in self.evaluations if (rows := scored.features.rows).origin.is_fold)
        return next((rows.parents[0] for rows in folds if len(rows.parents) == 1), None)


class Observation:
    """A fact that only a run can supply, such as duplicated rows."""

    __slots__ = ()


@dataclass(eq=False, repr=False, slots=True)
class Trace:
    """One script, notebook, entry point or test. Steps and fits hang from the evaluations."""

    seen_by: Literal["static", "runtime", "data"]
    whole_program: bool = True  # False for a test, or a function whose callers were not seen
    evaluations: list[Evaluation] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    untraced: list[Location] = field(default_factory=list)  # scores whose rows were lost track of
    gaps: dict[Location, Gap] = field(default_factory=dict)  # the reason for each location in `untraced`
    # The evaluations of earlier stages, by program.
    inherited: dict[str, set[Location]] = field(default_factory=dict)
    superseded: set[Location] = field(
        default_factory=set
    )  # a more precise trace decides if these are verified
    has_only_training_rows: bool = False  # an estimator's `fit`, whose caller keeps the test rows
