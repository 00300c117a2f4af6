"""Build the trace of a run. Later events can change the meaning of earlier ones, so it is built last."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from heldout.findings import Problem
from heldout.gaps import Gap, GapReason
from heldout.runtime.instrumentation import records
from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.recorder import Entry, GlobalRandomStateUsed, InternalError
from heldout.runtime.replay.call_descriptions import CallDescriber
from heldout.runtime.replay.fit_replay import EvaluationDetails
from heldout.runtime.replay.lineage import TableLineage
from heldout.runtime.replay.network_replay import NetworkReplay
from heldout.runtime.replay.observations import Observer
from heldout.runtime.replay.rows import ConcreteRows
from heldout.runtime.replay.separation import is_overlap_known
from heldout.trace import Evaluation, Fit, Rows, Split, Trace
from heldout.trace.observations import Look


class Run(NetworkReplay):
    def __init__(self, describer: CallDescriber) -> None:
        super().__init__(describer)
        self.observer = Observer(self)
        self._unscored: dict[object, tuple[Evaluation, EvaluationDetails]] = {}
        self.evaluation_details: dict[Evaluation, EvaluationDetails] = {}  # those of the latest trace
        self.stacks_by_order: dict[int, Stack] = {}
        self.recorded_looks: dict[object, Look] = {}  # already written to the ledger
        self.ledger_problems: list[Problem] = []

    def feed(self, entries: Sequence[Entry]) -> None:
        handlers: dict[type, Callable[[Entry, Any], None]] = {
            records.SplitRecord: self.replay_split,
            records.ResampleRecord: self.replay_resample,
            records.DeclarationRecord: self.replay_declaration,
            records.FitRecord: self.replay_fit,
            records.CalibrationRecord: self.replay_calibration,
            records.TransformRecord: self.replay_transform,
            records.PredictionRecord: self.replay_prediction,
            records.ScoreRecord: self.replay_score,
            records.MetricRecord: self.replay_metric,
            records.RepetitionRecord: self.replay_repetition,
            GlobalRandomStateUsed: self.replay_random_state_use,
            InternalError: self.replay_internal_error,
            **self.get_network_handlers(),
        }
        for entry in entries:
            if isinstance(update := entry.record, records.TableUpdate):
                update.table.columns, update.table.profile = update.columns, update.profile
        entries = [entry for entry in entries if not isinstance(entry.record, records.TableUpdate)]
        self.fold_counts.update(
            entry.record.token for entry in entries if isinstance(entry.record, records.SplitRecord)
        )
        self.stacks.update(dict.fromkeys({id(entry.stack): entry.stack for entry in entries}.values()))
        self.stacks_by_order.update((entry.order, entry.stack) for entry in entries)
        for entry in entries:
            try:
                handlers[type(entry.record)](entry, entry.record)
            except Exception as error:
                self.replay_internal_error(entry, InternalError.from_exception(error, "the run"))

    def collect_evaluations(self, inferred: Sequence[Evaluation]) -> None:
        """`inferred` are the evaluations in the source, which include the scores that are computed by hand."""
        self.add_network_evaluations(inferred)
        unscored = [
            self._unscored.setdefault((item[0].order, item[0].at), item)
            for item in self.find_unscored_evaluations(inferred)
        ]
        self.evaluation_details = dict(
            sorted((*self.scored_evaluations.items(), *unscored), key=lambda item: item[0].order)
        )

    def identify_equal_rows(self, evaluation: Evaluation) -> None:
        """Treat the scored rows that equal training rows as those rows, not as duplicates."""
        if evaluation.fit:
            train_lineage = self.fit_details[evaluation.fit].lineage
            self.matcher.identify_equal_rows(train_lineage, self.evaluation_details[evaluation].lineage)

    def build_trace(self, whole_program: bool) -> Trace:
        """Build the trace of the evaluations from `collect_evaluations`."""
        scored = [(evaluation, evaluation.fit) for evaluation in self.evaluation_details if evaluation.fit]
        confirmed = {
            fit for evaluation, fit in scored if not evaluation.features.rows.overlaps(fit.features.rows)
        }
        for evaluation, fit in scored:
            if fit not in confirmed:
                _infer_set_aside(evaluation, fit)
            self._drop_harmless_resamples(evaluation, fit)
            if self.times:
                self._check_time_order(evaluation, fit)
        observations = [
            observation
            for item in self.evaluation_details.items()
            for observation in self.observer.observe(*item)
        ]
        whole_program = whole_program and not (
            self._has_unscored_predictions() or self.has_unscored_inferences
        )
        is_known = cache(partial(is_overlap_known, self))
        for evaluation, fit in scored:
            evaluation.gap = self._find_gap(evaluation, fit, is_known)
        evaluations, choices, gaps = list(self.evaluation_details), list(self.choices), dict(self.gaps)
        return Trace("runtime", whole_program, evaluations, choices, observations, list(gaps), gaps)

    def _drop_harmless_resamples(self, evaluation: Evaluation, fit: Fit) -> None:
        """A resampling leaks only through a copy on both sides, or a synthetic row on either."""
        test_rows, train_rows = evaluation.features.rows, fit.features.rows
        if evaluation.features.resamples and not test_rows.overlaps(train_rows):
            evaluation.features.resamples = frozenset(
                resample
                for resample in evaluation.features.resamples
                if (synthetic := self.synthetic_rows.get(resample))
                and (synthetic.overlaps(test_rows) or synthetic.overlaps(train_rows))
            )

    def _find_gap(
        self, evaluation: Evaluation, fit: Fit, is_known: Callable[[TableLineage, TableLineage], bool]
    ) -> Gap | None:
        details, name = self.evaluation_details[evaluation], evaluation.features.name or "X"
        if not len(details.lineage.rows.distinct_ids) or self._is_unmatched_subset(details):
            return Gap(GapReason.UNOBSERVED_ROWS, evaluation.at, name)
        steps = sorted(fit.features.steps | evaluation.features.steps, key=lambda step: step.order)
        for location, fit_details in (
            (fit.at, self.fit_details[fit]),
            *((step.at, self.step_details[step]) for step in steps),
        ):
            if not is_known(details.lineage, fit_details.lineage):
                return Gap(GapReason.UNMATCHED_ROWS, location, name)
        return None

    def _has_unscored_predictions(self) -> bool:
        """Predictions on new rows that no metric received may still have been compared with labels."""
        return any(
            not prediction.is_scored
            and not (
                prediction.fit
                and prediction.lineage
                and prediction.lineage.rows.within(prediction.fit.features.rows)
            )
            for prediction in self.predictions.all
        )

    def _is_unmatched_subset(self, details: EvaluationDetails) -> bool:
        """Whether the rows match no table, and their count is that of a held-out subset."""
        size = details.lineage.rows.size
        return not details.lineage.is_linked and any(
            subset.size == size and not subset.overlaps(details.lineage.rows)
            for subset in self.matcher.recent_subsets
            if subset.origin.set_aside
        )

    def _check_time_order(self, evaluation: Evaluation, fit: Fit) -> None:
        test_rows, train_rows = evaluation.features.rows, fit.features.rows
        assert isinstance(test_rows, ConcreteRows) and isinstance(train_rows, ConcreteRows)
        time_order = next(
            (time_order for rows, time_order in self.time_orders.items() if rows.overlaps(train_rows)), None
        )
        if time_order is None:
            return
        latest = np.fmax.reduce(self.times.get_values(train_rows.ids))
        earliest = np.fmin.reduce(self.times.get_values(test_rows.ids))
        if latest <= earliest:
            return
        fit.features.time_orders = frozenset({time_order})
        if test_rows.origin.split is None and latest > earliest and not test_rows.overlaps(train_rows):
            # The split was not observed; the times show that it was shuffled.
            location = test_rows.origin.at or fit.at
            test_rows.set_origin(test_rows.origin._replace(split=Split(location, fit.order, shuffled=True)))


def _infer_set_aside(evaluation: Evaluation, fit: Fit) -> None:
    """Mark the rows of a model's only score as held out, if they were selected separately from its training rows."""
    rows, train_rows = evaluation.features.rows, fit.features.rows
    sources: list[Rows] = [train_rows, *(resample.rows for resample in fit.features.resamples)]
    if rows.origin.split or rows.origin.role or train_rows.within(rows) or any(map(rows.within, sources)):
        return
    assert isinstance(rows, ConcreteRows)
    rows.set_origin(rows.origin._replace(set_aside=True))
