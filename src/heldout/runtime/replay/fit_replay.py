"""Replay the records that fit models and transformers."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from heldout.gaps import Gap, GapReason
from heldout.runtime.instrumentation import records
from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.recorder import Entry, GlobalRandomStateUsed, InternalError
from heldout.runtime.instrumentation.records import FitRecord, Folds, MetricResult, ModelReference, Token
from heldout.runtime.replay.call_descriptions import CallDescriber, CallDescription
from heldout.runtime.replay.lineage import TableLineage
from heldout.runtime.replay.row_replay import ObservedSplit, RowReplay
from heldout.runtime.replay.rows import ConcreteRows
from heldout.tables.arrays import isin_sorted
from heldout.tables.labels import Column, Labels
from heldout.trace import (
    Choice,
    ChoiceKind,
    Evaluation,
    Features,
    Fit,
    Location,
    Origin,
    Split,
    Step,
    get_setting,
    role_in_name,
)

_ASSUMED_FOLD_COUNT = 5
_MAX_COMPARED_BATCHES = 64


class FitDetails(NamedTuple):
    """Runtime data about a fit that the trace does not hold."""

    lineage: TableLineage
    record: FitRecord


class EvaluationDetails(NamedTuple):
    """Runtime data about an evaluation that the trace does not hold."""

    lineage: TableLineage
    stack: Stack
    labels: Labels | None = None
    metric_result: MetricResult | None = None
    is_assumed: bool = False  # a placeholder for folds that were not observed
    model: ModelReference | None = None
    predicted_in: Stack = ()  # if another call than the evaluation made the predictions

    @property
    def prediction_stack(self) -> Stack:
        return self.predicted_in or self.stack


@dataclass(eq=False)
class _FitEvents:
    """The trace events of one fit: as a model, and as a preprocessing step."""

    fit: Fit | None = None
    step: Step | None = None


class FitReplay(RowReplay):
    def __init__(self, describer: CallDescriber) -> None:
        super().__init__(describer)
        self.fit_details: dict[Fit, FitDetails] = {}
        self.scored_evaluations: dict[Evaluation, EvaluationDetails] = {}
        self.step_details: dict[Step, FitDetails] = {}
        self.choices: list[Choice] = []
        self.gaps: dict[Location, Gap] = {}  # of scores that are not in `scored_evaluations`
        self.internal_errors: dict[tuple[str, Location | None], None] = {}
        self.stacks: dict[Stack, None] = {}
        self.omitted_counts: Counter[Location] = Counter()  # of the calls that only repeat a recorded one
        self.omitted_scores: dict[Stack, list[float]] = {}
        self.calibrated_fits: set[Fit | None] = set()
        self.unseeded: dict[Location, None] = {}
        self._fit_stacks: dict[Fit, Stack] = {}
        # The rows of the incremental fits that led to each, since the model last predicted.
        self._unused_batches: dict[Fit | None, list[ConcreteRows]] = {}
        self._by_token: dict[Token, _FitEvents] = {}
        self._by_state_digest: dict[int, _FitEvents] = {}
        self._searches: dict[str, list[Mapping[str, int]]] = {}

    def replay_internal_error(self, entry: Entry, record: InternalError) -> None:
        self.internal_errors[
            record.message, self.describer.get_location(entry.stack[0]) if entry.stack else None
        ] = None

    def replay_random_state_use(self, entry: Entry, record: GlobalRandomStateUsed) -> None:
        self.unseeded[self.describer.get_location(entry.stack[0])] = None

    def replay_repetition(self, entry: Entry, record: records.RepetitionRecord) -> None:
        if record.scores:
            self.omitted_scores.setdefault(entry.stack, []).extend(record.scores)
        else:
            self.omitted_counts[self.describer.describe(entry.stack).at] += record.call_count

    def _find_fit(self, reference: ModelReference | None) -> _FitEvents:
        events = reference and (
            self._by_token.get(reference.token)
            if reference.token
            else self._by_state_digest.get(reference.state_digest or 0)
        )
        return events or _FitEvents()

    def _register_fit(self, model: records.ModelDescription, events: _FitEvents) -> None:
        self._by_token[model.token] = events
        if model.state_digest:
            self._by_state_digest[model.state_digest] = events

    def create_features(self, lineage: TableLineage, name: str) -> Features:
        return Features(lineage.rows, name or lineage.rows.origin.name or "", *lineage.history)

    def replay_fit(self, entry: Entry, record: FitRecord) -> None:
        description, model = self.describer.describe(entry.stack), record.model
        if record.data.table is None:
            return
        lineage = self.matcher.match_table(record.data.table, record.data.labels)
        events, order = _FitEvents(), entry.order
        name = model.family if record.by_function else description.subject or model.family
        if "learns" in model.traits:
            events.step = Step(description.at, order, name, lineage.rows, "reads_labels" in model.traits)
            self.step_details[events.step] = FitDetails(lineage, record)
        if record.folds is not None:
            evaluations = self._replay_folds(entry, record, record.folds, lineage, name)
            if record.best_parameters is None:
                return
            kind: ChoiceKind = "threshold" if "calibrates" in model.traits else "tune"
            subject = f"`{description.subject}`" if description.subject else "the search"
            self.choices.append(Choice(description.at, order, kind, subject, evaluations, lineage.rows))
            self.choices[-1].setting = get_setting(model.family)
            self._searches.setdefault(model.family, []).append(record.best_parameters)
        if "predicts" in model.traits:
            previous_fit = self._find_fit(record.continues).fit
            batches = self._unused_batches.pop(previous_fit, [])
            if previous_fit and (
                previous_fit.features.rows is lineage.rows or _covers(batches, lineage.rows)
            ):
                events.fit = previous_fit  # another epoch on the same rows
            else:
                events.fit = self._create_fit(entry, record, lineage, name, previous_fit)
                batches = [*batches[-_MAX_COMPARED_BATCHES:], lineage.rows]
            if previous_fit and not record.monitored:
                self._unused_batches[events.fit] = batches
            self._replay_eval_sets(entry, record, events.fit)
        self._register_fit(model, events)

    def _create_fit(
        self, entry: Entry, record: FitRecord, lineage: TableLineage, name: str, previous_fit: Fit | None
    ) -> Fit:
        model, labels, description = record.model, record.data.labels, self.describer.describe(entry.stack)
        parameters = model.parameters
        steps = sorted(step.what for step in lineage.history.steps)
        matches_search = (
            best.items() <= parameters.items() for best in self._searches.get(model.family, ())[-8:] if best
        )
        column, label_name = record.label_feature, labels.name if labels else None
        feature_name = self.get_public_name(column) if column else None
        if column and label_name and column.name == label_name:
            label_name = feature_name
        fit = Fit(
            description.at,
            entry.order,
            name,
            model.family,
            self.create_features(lineage, "" if record.by_function else description.get_argument()),
            candidate=hash((
                *sorted(item for item in parameters.items() if item[0] not in records.SEED_PARAMETERS),
                *(steps or (lineage.table.width, record.feature_names_hash)),  # a vocabulary differs from fold to fold
            )),
            labels=frozenset([label_name] if label_name else ()),
            label_feature=feature_name,
            continues=previous_fit,
            searched=record.best_parameters is not None or "self_tuning" in model.traits or any(matches_search),
            baseline="baseline" in model.traits,
            unsupervised="unsupervised" in model.traits,
            descriptive="ordinary" in model.traits,  # only the source shows whether its coefficients are read
        )  # fmt: skip
        self.fit_details[fit] = FitDetails(lineage, record)
        self._fit_stacks[fit] = entry.stack
        return fit

    def get_public_name(self, column: Column) -> str:
        """A name that is neither in an input file's header nor in the source may be a cell value."""
        if column.name and (column.is_header or self.describer.is_in_source(column.name, self.stacks)):
            return column.name
        return f"column {column.position}"

    def _replay_folds(
        self, entry: Entry, record: FitRecord, folds: Folds, parent: TableLineage, name: str
    ) -> tuple[Evaluation, ...]:
        location, size = self.describer.describe(entry.stack).at, parent.rows.size
        split = Split(location, entry.order, folds=True, shuffled=folds.shuffled)
        boundary = size - max(size // _ASSUMED_FOLD_COUNT, 1)
        self.record_ignored_groups(location, parent, folds.groups)
        evaluations: list[Evaluation] = []
        values = record.values * len(folds.positions) if record.best_parameters is not None else record.values
        for fold in folds.positions or [(np.arange(boundary), np.arange(boundary, size))]:
            train, held_out = (
                self.select_rows(parent, indices, Origin(location, split, set_aside=bool(index)))
                for index, indices in enumerate(fold)
            )
            fit = self._create_fit(entry, record, train, name, None)
            metric_result = MetricResult(
                record.metric, values[len(evaluations)] if len(evaluations) < len(values) else None
            )
            details = EvaluationDetails(
                held_out, entry.stack, None, metric_result, is_assumed=not folds.positions
            )
            evaluations.append(self._add_evaluation(entry.order, CallDescription(location), "", fit, details))
            self.splits.append(ObservedSplit(split, parent.rows, (train.rows, held_out.rows)))
        return tuple(evaluations)

    def _replay_eval_sets(self, entry: Entry, record: FitRecord, fit: Fit) -> None:
        description, stopping_evaluations = self.describer.describe(entry.stack), []
        for data, stops_early in record.monitored:
            if data.table:
                details = EvaluationDetails(
                    self.matcher.match_table(data.table, data.labels), entry.stack, data.labels
                )
                evaluation = self._add_evaluation(entry.order, description, "", fit, details)
                evaluation.monitored, evaluation.metric = True, "eval_set"
                stopping_evaluations += [evaluation] * (
                    stops_early and details.lineage.rows is not fit.features.rows
                )
        if stopping_evaluations:
            self.choices.append(
                Choice(
                    description.at,
                    entry.order,
                    "stop",
                    "early stopping",
                    tuple(stopping_evaluations),
                    option="eval_set",
                )
            )

    def replay_calibration(self, entry: Entry, record: records.CalibrationRecord) -> None:
        inner = self._find_fit(record.inner)
        self._register_fit(record.model, inner)
        if record.data.table:
            lineage = self.matcher.match_table(record.data.table, record.data.labels)
            self._add_calibration(entry, record.model, inner.fit, lineage)

    def _add_calibration(
        self, entry: Entry, model: records.ModelDescription, fit: Fit | None, lineage: TableLineage
    ) -> None:
        description, details = self.describer.describe(entry.stack), EvaluationDetails(lineage, entry.stack)
        evaluation = self._add_evaluation(entry.order, description, description.get_argument(), fit, details)
        subject = f"`{description.subject or model.family}`"
        setting = get_setting(model.family)
        self.choices.append(
            Choice(description.at, entry.order, "threshold", subject, (evaluation,), setting=setting)
        )
        self.calibrated_fits.add(fit)

    def _name_rows_by_field(self, details: EvaluationDetails, fit: Fit | None) -> None:
        """A key or a field, as in `evaluate(model, splits["test"])`, names its rows wherever it is read."""
        rows = details.lineage.rows
        if fit is None or rows.origin.role or rows.origin.is_fold or rows.overlaps(fit.features.rows):
            return
        # A call that also trains the model may split its arguments again.
        training_calls = self._fit_stacks.get(fit, ())
        for call_site in takewhile(lambda site: site not in training_calls, details.prediction_stack):
            names = self.describer.describe((call_site,)).arguments
            fields = {role_in_name(name): name for name in names if role_in_name(re.sub(r"^\w*", "", name))}
            if len(fields) == 1 and (role := next(iter(fields))) in ("validation", "test"):
                rows.set_origin(rows.origin._replace(name=fields[role], role=role, set_aside=True))
            if fields:
                return

    def _add_evaluation(
        self,
        order: int,
        description: CallDescription,
        name: str,
        fit: Fit | None,
        details: EvaluationDetails,
        can_name_rows: bool = False,
    ) -> Evaluation:
        rows, metric_result = details.lineage.rows, details.metric_result
        # Inside a function, `X_test` is only a parameter, and may be given validation rows.
        can_name_rows = can_name_rows or details.stack[0].function == "<module>"
        self._name_rows_by_field(details, fit)
        if can_name_rows and name and not (rows.origin.name or rows.origin.is_fold or rows.origin.role):
            rows.set_origin(rows.origin._replace(name=name, role=role_in_name(name)))
        metric, value = metric_result[:2] if metric_result else ("predictions", None)
        evaluation = Evaluation(
            description.at, order, fit, self.create_features(details.lineage, name), metric, value=value
        )
        self.scored_evaluations[evaluation] = details
        if fit is None:
            evaluation.gap = Gap(GapReason.UNOBSERVED_FIT, description.at, description.subject or "model")
        return evaluation


def _covers(batches: list[ConcreteRows], rows: ConcreteRows) -> bool:
    if not batches or len(rows.distinct_ids) < rows.size:
        return False
    return bool(
        isin_sorted(
            np.sort(np.concatenate([batch.distinct_ids for batch in batches])), rows.distinct_ids
        ).all()
    )
