"""Replay the records that transform, predict and score."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from heldout.gaps import Gap, GapReason
from heldout.runtime.instrumentation import records
from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.recorder import Entry
from heldout.runtime.instrumentation.records import MetricResult
from heldout.runtime.replay.call_descriptions import CallDescriber, has_callers
from heldout.runtime.replay.fit_replay import EvaluationDetails, FitReplay
from heldout.runtime.replay.lineage import History, TableLineage
from heldout.runtime.replay.predictions import Prediction, PredictionIndex
from heldout.tables.table import Table
from heldout.trace import Evaluation, Fit, Location, role_in_name


@dataclass(eq=False)
class _Calibrator:
    """A model that was fitted to the held-out predictions of `fit`."""

    entry: Entry
    fit: Fit
    lineage: TableLineage
    is_scored: bool = False


class EvaluationReplay(FitReplay):
    def __init__(self, describer: CallDescriber) -> None:
        super().__init__(describer)
        self.predictions = PredictionIndex()
        self._calibrators: dict[object, _Calibrator] = {}  # by token, and by state digest
        self._metric_names: dict[Stack, str] = {}

    def _find_source_prediction(self, table: Table | None) -> Prediction | None:
        """Return a prediction that `table` holds, if it holds nothing else."""
        sources = self.predictions.find_sources(table) if table and not self.matcher.is_known(table) else []
        for source in sources:
            source.is_feature = True
        return sources[-1] if sources else None

    def replay_fit(self, entry: Entry, record: records.FitRecord) -> None:
        """A model that is fitted to another's held-out predictions calibrates or blends them."""
        is_supervised = record.data.labels and record.folds is None and "predicts" in record.model.traits
        source = self._find_source_prediction(record.data.table) if is_supervised else None
        if (
            source
            and source.fit
            and source.lineage
            and not source.lineage.rows.overlaps(source.fit.features.rows)
        ):
            calibrator = _Calibrator(entry, source.fit, source.lineage)
            self._calibrators |= {
                key: calibrator for key in (record.model.token, record.model.state_digest) if key
            }
        else:
            super().replay_fit(entry, record)

    def _find_calibrator(self, model: records.ModelReference | None) -> _Calibrator | None:
        return self._calibrators.get(model.token or model.state_digest) if model else None

    def _record_calibration(self, model: records.ModelReference | None) -> None:
        """A calibrator makes a choice only if its output is scored. Otherwise it describes the predictions."""
        if (calibrator := self._find_calibrator(model)) and not calibrator.is_scored:
            calibrator.is_scored = True
            self._add_calibration(
                calibrator.entry, calibrator.entry.record.model, calibrator.fit, calibrator.lineage
            )

    def _match_model_input(
        self, model: records.ModelReference | None, data: records.LabeledTable
    ) -> tuple[Fit | None, TableLineage | None]:
        """A calibrator stands for the model whose predictions it receives."""
        source = self._find_source_prediction(data.table)
        if source and self._find_calibrator(model):
            return source.fit, source.lineage
        fit = self._find_fit(model).fit
        self._unused_batches.pop(fit, None)
        return fit, self.matcher.match_table(data.table, data.labels) if data.table else None

    def replay_transform(self, entry: Entry, record: records.TransformRecord) -> None:
        if record.table is None or record.result is None or record.table.size != record.result.size:
            return
        input_lineage, step = self.matcher.match_table(record.table), self._find_fit(record.model).step
        history = History(
            input_lineage.history.steps | ({step} if step else set()), input_lineage.history.resamples
        )
        result = TableLineage(
            record.result, input_lineage.rows, history, input_lineage.source, input_lineage.is_linked
        )
        self.matcher.register(result, unchanged=record.result.content_hash == record.table.content_hash)

    def replay_prediction(self, entry: Entry, record: records.PredictionRecord) -> None:
        fit, lineage = self._match_model_input(record.model, records.LabeledTable(record.table))
        description = self.describer.describe(entry.stack)
        self.predictions.add(Prediction(record, entry.order, entry.stack, description, fit, lineage))

    def replay_score(self, entry: Entry, record: records.ScoreRecord) -> None:
        description = self.describer.describe(entry.stack)
        fit, lineage = self._match_model_input(record.model, record.data)
        calibrator = self._find_calibrator(record.model)
        if (
            calibrator and "ordinary" not in calibrator.entry.record.model.traits
        ):  # not the R² of a trend line
            self._record_calibration(record.model)
        if lineage is None:
            self.gaps[description.at] = Gap(
                GapReason.UNOBSERVED_ROWS, description.at, description.get_argument() or "X"
            )
            return
        # A call that was recorded late has not shown which metric it computes.
        result = record.metric_result
        metric = self._metric_names.setdefault(entry.stack, result.metric)
        result = result._replace(metric=metric) if result.metric == "score" else result
        details = EvaluationDetails(lineage, entry.stack, record.data.labels, result, model=record.model)
        self._add_evaluation(entry.order, description, description.get_argument(), fit, details)

    def replay_metric(self, entry: Entry, record: records.MetricRecord) -> None:
        description = self.describer.describe(entry.stack)
        predictions, is_unchanged = self.predictions.match_metric(record, entry.stack)
        for prediction in predictions:
            prediction.is_scored = True
            self._record_calibration(prediction.record.model)
        if predictions and all(prediction.record.model is None for prediction in predictions):
            return  # the cross-validation that made them has been evaluated
        lineages = [prediction.lineage for prediction in predictions if prediction.lineage]
        if not predictions or len(lineages) < len(predictions):
            self.gaps[description.at] = Gap(GapReason.UNOBSERVED_PREDICTIONS, description.at, "")
        elif len({prediction.fit for prediction in predictions}) > 1:
            # Out-of-fold predictions that the program concatenated
            for prediction, lineage in zip(predictions, lineages, strict=True):
                details = EvaluationDetails(
                    lineage,
                    entry.stack,
                    None,
                    MetricResult(record.metric_result.metric, record.metric_result.value),
                )
                self._add_evaluation(entry.order, description, "", prediction.fit, details)
        else:
            lineage = lineages[0] if len(predictions) == 1 else self.matcher.concatenate(lineages)
            self.matcher.link_by_labels(lineage, record.labels)
            details = EvaluationDetails(
                lineage,
                entry.stack,
                record.labels,
                record.metric_result,
                model=predictions[0].record.model,
                predicted_in=predictions[0].stack,
            )
            name = (
                predictions[0].description.get_argument()
                if predictions[0].stack[0].function == "<module>"
                else ""
            )
            evaluation = self._add_evaluation(
                entry.order, description, name, predictions[0].fit, details, can_name_rows=bool(name)
            )
            evaluation.score = None if is_unchanged else lineage.rows  # it may be a blend of several models

    def _locate_hand_scores(self, inferred: Sequence[Evaluation]) -> dict[Prediction, Location]:
        """Return where the source scores each prediction that reached no watched metric."""
        by_call: dict[object, list[Prediction]] = {}
        for prediction in self.predictions.all:
            call_site = prediction.stack[0]
            for key in (
                prediction.description.at,
                (call_site.file, call_site.end_line, call_site.end_offset),
            ):
                by_call.setdefault(key, []).append(prediction)
        locations: dict[Prediction, Location] = {}
        for at, path in dict.fromkeys((evaluation.at, evaluation.prediction) for evaluation in inferred):
            # In a model of the program's own, the analyser finds the innermost call, and the run the outermost.
            keys = path.at, *((at.path, *caller) for caller in path.callers)
            candidates = next(filter(None, map(by_call.get, keys)), [])
            for prediction in [
                one for one in candidates if has_callers(one.stack, path.callers)
            ] or candidates:
                locations.setdefault(prediction, at)
        return locations

    def find_unscored_evaluations(
        self, inferred: Sequence[Evaluation]
    ) -> Iterable[tuple[Evaluation, EvaluationDetails]]:
        """A prediction is evaluated if one of `inferred` scores it, or if it is of the held-out rows of a split."""
        hand_scores = self._locate_hand_scores(inferred)
        has_no_score = not (hand_scores or self.scored_evaluations)
        held_out = {
            (subset.origin.split, subset.size)
            for observed_split in self.splits
            for subset in observed_split.subsets[1:]
        }
        held_out |= {(rows.origin.split, rows.size) for rows in self.declared}
        seen = {(evaluation.fit, evaluation.features.rows) for evaluation in self.scored_evaluations}
        for prediction in self.predictions.all:
            fit, lineage = prediction.fit, prediction.lineage
            if prediction.is_scored or prediction.is_feature or not lineage or (fit and fit.unsupervised):
                continue
            rows, at = lineage.rows, hand_scores.get(prediction)
            is_held_out = rows.origin.set_aside and (rows.origin.split, rows.size) in held_out
            is_held_out = is_held_out or (has_no_score and _is_mixed_test_set(prediction))
            if at:
                self._record_calibration(prediction.record.model)
            if (at and prediction.record.model) or (fit and is_held_out and (fit, rows) not in seen):
                seen.add((fit, rows))
                features = self.create_features(lineage, prediction.description.get_argument())
                evaluation = Evaluation(
                    at or prediction.description.at, prediction.order, fit, features, "predictions"
                )
                evaluation.score = rows  # it may be a blend of several models
                if fit is None:
                    subject = prediction.description.subject or "model"
                    evaluation.gap = Gap(GapReason.UNOBSERVED_FIT, prediction.description.at, subject)
                details = EvaluationDetails(lineage, prediction.stack, model=prediction.record.model)
                self._name_rows_by_field(details, fit)
                yield evaluation, details


def _is_mixed_test_set(prediction: Prediction) -> bool:
    """Whether rows that are called test are in part training rows, which rows without labels would not be."""
    if (
        not (prediction.fit and prediction.lineage)
        or role_in_name(prediction.description.get_argument()) != "test"
    ):
        return False
    rows, train_rows = prediction.lineage.rows, prediction.fit.features.rows
    return bool(rows.overlaps(train_rows)) and not (train_rows.within(rows) or rows.within(train_rows))
