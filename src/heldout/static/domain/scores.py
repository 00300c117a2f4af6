"""The marks that lead from a model's output to a decision: predictions, residuals, scores, comparisons."""

from dataclasses import replace
from functools import cached_property

from heldout.conditions import PathCondition
from heldout.static.domain.marks import StepMark, ThresholdMark, TrackedFeatures, TrainingLoop
from heldout.static.domain.objects import LibraryObject
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.provenance import Mark
from heldout.static.interpreter.values import Value
from heldout.trace import CallPath, Evaluation, Fit, Location, Rows, Setting


class Prediction(Mark):
    """The output of a model, as it was trained at that time."""

    def __init__(self, model: LibraryObject, features: TrackedFeatures, condition: PathCondition) -> None:
        fit = model.fit
        while fit and not fit.condition.is_compatible(condition):
            fit = fit.continues  # a step that only another path takes
        self.fit = fit
        self.model, self.features, self.condition, self.order = model, features, condition, read_clock()
        self.is_within_row = False  # by a model that was built for this one row, as for an image's pixels
        self.is_forecast = False  # made without features, so for whichever rows it is compared with
        self.is_of_batch = False
        self.loops: tuple[TrainingLoop, ...] = ()  # that enclosed it
        self.inputs: Value | None = None  # the value that the model was given
        self.call_path = CallPath()
        self.is_staged = False  # one for each number of boosting rounds
        self.as_step: StepMark | None = None
        self.trained_on: Rows | None = None  # the rows of the loss that was propagated back through it

    @cached_property
    def summary(self) -> OutputSummary:
        return OutputSummary(self)


class Weights(Mark):
    """The value is, or was computed from, the weights of a model in array arithmetic."""

    def __init__(self, model: LibraryObject) -> None:
        self.model = model


class OutputSummary(Mark):
    """A sum or mean over a network's outputs, which may be a loss or a score that is written by hand."""

    def __init__(self, prediction: Prediction) -> None:
        self.prediction = prediction


def restrict_features(features: TrackedFeatures, rows: Rows) -> TrackedFeatures:
    name = rows.origin.name
    return replace(features, rows=rows, name=name or features.name, variable=name or features.variable)


class Residual(Mark):
    """Predictions compared with labels row by row. Reducing it gives a score."""

    def __init__(self, scored: list[tuple[Prediction, TrackedFeatures]], loops: list[TrainingLoop]) -> None:
        self.scored, self.loops = scored, loops  # the loops that vary the predictions
        self.thresholds: list[ThresholdMark] = []  # that turned the outputs into decisions
        self.is_signed = False  # a difference, which is no error until it is squared or made absolute

    def restrict(self, rows: Rows) -> Residual:
        scored = [
            (prediction, restrict_features(features, rows) if rows.within(features.rows) else features)
            for prediction, features in self.scored
        ]
        restricted = Residual(scored, self.loops)
        restricted.is_signed, restricted.thresholds = self.is_signed, self.thresholds
        return restricted


class Score(Mark):
    """The result of an evaluation, with the loops that enclosed it."""

    def __init__(
        self, evaluation: Evaluation, prediction: Prediction, loops: tuple[TrainingLoop, ...]
    ) -> None:
        self.evaluation, self.prediction, self.loops = evaluation, prediction, loops
        self.order = evaluation.order
        self.epoch_loop: TrainingLoop | None = None  # the loop that continues to train this model
        self.is_in_history = evaluation.monitored  # kept in a list with those of the other epochs
        self.is_training_loss = False
        self.is_averaged = False  # over all the iterations of its loops
        self.has_deviation = False  # the program takes its standard deviation over the iterations
        self.is_per_threshold = False  # one score for each threshold or blend weight
        self.setting: Setting = "threshold"  # which of those it is

    @property
    def fit(self) -> Fit | None:
        return self.evaluation.fit


OUTPUT_MARKS = (Prediction, OutputSummary, Residual, Score)


class RocPosition(Mark):
    """The index of a point on a ROC curve that `argmax` or the like has found."""

    def __init__(self, at: Location, what: str, scores: list[Score]) -> None:
        self.at, self.what, self.scores = at, what, scores


class ScoreComparison(Mark):
    """A score was compared with another value."""

    def __init__(self, at: Location, scores: list[Score], is_against_constant: bool) -> None:
        self.at, self.scores, self.is_against_constant = at, scores, is_against_constant
