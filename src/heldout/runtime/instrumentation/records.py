"""The records of watched calls. A table is None if its container could not be read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from heldout.tables.adapters import FloatArray, Positions
from heldout.tables.fingerprints import Fingerprints
from heldout.tables.labels import Column, Labels
from heldout.tables.samples import LabeledSample
from heldout.tables.table import ColumnFingerprints, Profile, Table
from heldout.trace import Role

Token = tuple[int, int]  # identifies a fit or a call across processes
SEED_PARAMETERS = ("random_state", "seed", "random_seed")


class Subset(NamedTuple):
    positions: Positions | None  # in the input; None if the rows must be matched by content
    tables: tuple[Table, ...]  # one for each array that was split with the same indices
    columns: tuple[ColumnFingerprints, ...] = ()  # of the labels and other single columns


class SplitRecord(NamedTuple):
    """A split, or one fold of a splitter."""

    token: Token
    inputs: tuple[Table, ...]
    subsets: tuple[Subset, ...]
    shuffled: bool
    by_splitter: bool = False
    groups: Fingerprints | None = None  # given to a splitter that ignores them


class TableUpdate(NamedTuple):
    """The rows of a fold were read after its record was made. A log holds only the first state of a table."""

    table: Table
    columns: ColumnFingerprints
    profile: Profile | None


class ResampleRecord(NamedTuple):
    sampler_name: str
    inputs: tuple[Table, ...]
    result: Subset  # a position of -1 is a synthetic row
    has_copies: bool


class DeclarationRecord(NamedTuple):
    """Rows were declared, or observed with the group or time column of the settings."""

    table: Table
    role: Role | None = None
    groups: Fingerprints | None = None
    times: FloatArray | None = None
    group_name: str = "groups"
    time_name: str = "times"


class ModelDescription(NamedTuple):
    """An estimator, described from its class and attributes."""

    token: Token
    family: str
    traits: frozenset[str]
    parameters: Mapping[str, int] = {}
    state_digest: int | None = None  # identifies the fit in a copy of the model


class ModelReference(NamedTuple):
    """The keys by which the fit of a model is looked up."""

    token: Token | None
    state_digest: int | None = None
    family: str = ""  # of a model that this process did not fit, and that is no baseline


class LabeledTable(NamedTuple):
    table: Table | None
    labels: Labels | None = None


class Folds(NamedTuple):
    positions: tuple[tuple[Positions, Positions], ...]  # empty if the library's folds were not observed
    shuffled: bool = False
    groups: Fingerprints | None = None


class FitRecord(NamedTuple):
    model: ModelDescription
    data: LabeledTable
    feature_names_hash: int = 0
    label_feature: Column | None = None
    continues: ModelReference | None = None
    monitored: tuple[
        tuple[LabeledTable, bool], ...
    ] = ()  # each `eval_set`, and whether it stops the training
    folds: Folds | None = None  # of a search or a cross-validation
    best_parameters: Mapping[str, int] | None = None  # of a search
    metric: str = "score"
    values: tuple[float, ...] = ()  # the folds' scores, or a search's best
    by_function: bool = False  # not by a method of the model
    sample: LabeledSample | None = None


class CalibrationRecord(NamedTuple):
    """A threshold or calibration was fitted around a trained model."""

    model: ModelDescription
    inner: ModelReference
    data: LabeledTable


class TransformRecord(NamedTuple):
    model: ModelReference
    table: Table | None
    result: Table | None


class PredictionRecord(NamedTuple):
    token: Token
    model: ModelReference | None  # None for the out-of-fold predictions of a cross-validation
    table: Table | None
    size: int
    sample: FloatArray | None  # of the output, to match the argument of a metric


class MetricResult(NamedTuple):
    """A score, with the inputs needed to recompute it on a subset of the rows."""

    metric: str
    value: float | None
    function: str | None = None  # `module:name`, so that reading a log imports no library
    options: Mapping[str, Any] = {}
    labels: Any = None
    predictions: Any = None

    @property
    def is_plain_accuracy(self) -> bool:
        """Whether the score is the share of equal labels and predictions, which needs no call of `function`."""
        return bool(
            self.metric == "accuracy_score"
            and self.options.get("normalize", True)
            and self.function
            and self.labels.size == self.predictions.size == len(self.labels)
        )


class ScoreRecord(NamedTuple):
    """A metric was given a model and its features."""

    model: ModelReference
    data: LabeledTable
    metric_result: MetricResult


class MetricRecord(NamedTuple):
    """A metric was given predictions."""

    prediction: Token | None  # if they are the same object that a model returned
    size: int
    sample: FloatArray | None
    labels: Labels | None
    metric_result: MetricResult


class RepetitionRecord(NamedTuple):
    """Calls were left out, because they repeat a recorded one with another split."""

    call_count: int
    scores: list[float]
