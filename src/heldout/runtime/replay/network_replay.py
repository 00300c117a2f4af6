"""Replay the records of neural networks, and decide which of their inferences are evaluations."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from heldout.gaps import Gap, GapReason
from heldout.runtime.instrumentation import network_records
from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.network_records import InferenceRecord, WeightsVersion
from heldout.runtime.instrumentation.recorder import Entry
from heldout.runtime.instrumentation.records import MetricRecord
from heldout.runtime.replay.call_descriptions import CallDescriber, has_callers
from heldout.runtime.replay.evaluation_replay import EvaluationReplay
from heldout.runtime.replay.fit_replay import EvaluationDetails
from heldout.runtime.replay.lineage import TableLineage
from heldout.runtime.replay.network_fits import NetworkFits
from heldout.runtime.replay.network_rows import NetworkRows
from heldout.runtime.replay.rows import ConcreteRows
from heldout.trace import Choice, Evaluation, Fit, Location


@dataclass(eq=False)
class _Inference:
    entry: Entry
    record: InferenceRecord
    versions: list[WeightsVersion]
    metrics: list[Entry] = field(default_factory=list)  # the watched metrics that received its predictions
    scored_at: Location | None = None  # where the source computes a score from it by hand
    is_added: bool = False


class NetworkReplay(EvaluationReplay):
    def __init__(self, describer: CallDescriber) -> None:
        super().__init__(describer)
        self._network_rows = NetworkRows(self)
        self._network_fits = NetworkFits(self, self._network_rows)
        self._inferences: dict[Hashable, list[_Inference]] = {}  # by their site, training and rows
        self._recent_inferences: list[_Inference] = []  # since the last training step
        self.has_unscored_inferences = False

    def get_network_handlers(self) -> dict[type, Callable[[Entry, Any], None]]:
        return {
            network_records.PartitionRecord: self._network_rows.replay_partition,
            network_records.DatasetDeclarationRecord: self._network_rows.replay_declaration,
            network_records.TrainingRecord: self._network_fits.replay_training,
            network_records.SavedWeightsRecord: self._network_fits.replay_saved_weights,
            InferenceRecord: self._replay_inference,
        }

    def _replay_inference(self, entry: Entry, record: InferenceRecord) -> None:
        self._network_rows.register(record.rows.selections)
        inference = _Inference(entry, record, self._network_fits.find_versions(record.weights))
        self._remember(inference)
        self._recent_inferences = [
            *(
                one
                for one in self._recent_inferences[-16:]
                if one.record.step_count == record.step_count and not one.metrics
            ),
            inference,
        ]

    def _remember(self, inference: _Inference) -> None:
        trainings = tuple(version.training for version in inference.versions)
        key = inference.entry.stack, trainings, inference.record.rows.compute_key()
        self._inferences.setdefault(key, []).append(inference)

    def replay_metric(self, entry: Entry, record: MetricRecord) -> None:
        """A network's outputs are not read, so a metric is matched by its row count, if that is unambiguous."""
        candidates = [one for one in self._recent_inferences if one.record.rows.count_rows() == record.size]
        candidates = [one for one in candidates if one.versions] or candidates
        keys = {(one.record.rows.compute_key(), *one.versions) for one in candidates}
        predictions = self.predictions.match_metric(record, entry.stack)[0] if len(keys) == 1 else []
        # skorch's `predict` is a watched call too, but a dataset is no table to it.
        if len(keys) == 1 and not any(one.lineage or one.record.model is None for one in predictions):
            for prediction in predictions:
                prediction.is_scored = True
            candidates[-1].metrics.append(entry)
            if candidates[-1].is_added:
                self._remember(candidates[-1])
        else:
            super().replay_metric(entry, record)

    def add_network_evaluations(self, inferred: Sequence[Evaluation]) -> None:
        """Add the inferences since the last call. `inferred` are the evaluations in the source."""
        self._network_fits.inferred_locations = {one.fit.at for one in inferred if one.fit}
        groups, self._inferences = list(self._inferences.values()), {}
        # Of the inferences that differ only in their epoch, the first and the last suffice.
        inferences = {one for group in groups for one in group if one.metrics or one in (group[0], group[-1])}
        doubtful: list[tuple[_Inference, Fit | None, TableLineage]] = []
        for inference in sorted(inferences, key=lambda one: one.entry.order):
            record, fits = inference.record, self._network_fits.list_fits(inference.versions)
            if (
                not fits
                and record.weights.digests
                and self._network_fits.initial_digests.issuperset(record.weights.digests)
            ):
                continue  # before its training, as in a sanity check
            lineage = self._network_rows.create_lineage([record.rows])
            inference.scored_at = self._locate_hand_score(inference.entry.stack, inferred)
            fits_or_none: list[Fit | None] = [*fits] or [None]
            for fit in fits_or_none:
                is_evaluation = (
                    record.is_scored
                    or bool(inference.metrics)
                    or self._is_evaluation(inference, fit, lineage)
                )
                if is_evaluation or (is_evaluation is None and inference.scored_at):
                    self._add_inference(inference, fit, lineage)
                elif is_evaluation is None:
                    doubtful.append((inference, fit, lineage))
            inference.is_added, inference.metrics = True, []
        self.has_unscored_inferences |= bool(doubtful)
        evaluated_sites = {evaluation.fit and evaluation.fit.at for evaluation in self.scored_evaluations}
        for inference, fit, lineage in doubtful:
            if fit.at not in evaluated_sites if fit else not evaluated_sites and _is_set_aside(lineage):
                self._add_inference(inference, fit, lineage)

    def _locate_hand_score(self, stack: Stack, inferred: Sequence[Evaluation]) -> Location | None:
        """Return where the source scores the output of the call at `stack`."""
        at, end = self.describer.describe(stack).at, (stack[0].end_line, stack[0].end_offset)
        # The analyser enters a `forward` method, and finds the prediction at its first layer.
        scores = [
            one
            for one in inferred
            if at in (one.prediction.at, one.at) or (one.at.path == at.path and end in one.prediction.callers)
        ]
        scores = sorted(
            scores, key=lambda one: -sum(has_callers(stack, [caller]) for caller in one.prediction.callers)
        )
        return scores[0].at if scores else None

    def _is_evaluation(self, inference: _Inference, fit: Fit | None, lineage: TableLineage) -> bool | None:
        """Return None for an inference that may as well be a prediction for new rows."""
        if fit is None or not lineage.rows.size:
            return None
        record, rows, trained = inference.record, lineage.rows, fit.features.rows
        if not record.has_labels and not rows.origin.split:
            return None if inference.scored_at else False
        if rows.origin.role:
            return rows.origin.role != "train"
        is_training_set = all(
            selection.rows.key in self._network_fits.datasets[fit] for selection in record.rows.selections
        )
        if record.rows.selections and is_training_set and rows.overlaps(trained):
            return False
        if _is_set_aside(lineage) or any(
            selection.rows.is_reshuffled for selection in record.rows.selections
        ):
            return True
        if rows.overlaps(trained):
            # Random batches of the training rows overlap those that were trained on in part too.
            is_one_set = len(record.rows.selections) == 1 and not record.rows.contents
            return is_one_set and not (rows.within(trained) or trained.within(rows))
        return True if any(selection.rows.index_hashes for selection in record.rows.selections) else None

    def _add_inference(self, inference: _Inference, fit: Fit | None, lineage: TableLineage) -> None:
        entry, record, rows = inference.entry, inference.record, lineage.rows
        description = self.describer.describe(entry.stack)
        self._complete_origin(record, fit, rows)
        evaluations: list[Evaluation] = []
        for metric in inference.metrics:
            details = EvaluationDetails(
                lineage,
                metric.stack,
                metric.record.labels,
                metric.record.metric_result,
                predicted_in=entry.stack,
            )
            evaluations.append(
                self._add_evaluation(metric.order, self.describer.describe(metric.stack), "", fit, details)
            )
        if not evaluations or record.is_scored:
            is_direct = not record.is_monitored and all(one.is_direct for one in record.rows.selections)
            name = description.get_argument() if is_direct else ""
            scored = description._replace(at=inference.scored_at or description.at)
            evaluations.append(
                self._add_evaluation(entry.order, scored, name, fit, EvaluationDetails(lineage, entry.stack))
            )
            evaluations[-1].metric = "loss" if record.is_scored else "predictions"
        for evaluation in evaluations:
            evaluation.monitored, evaluation.is_per_epoch = record.is_monitored, record.follows_training
            evaluation.score = None if record.is_scored else rows  # it may be a blend of several networks
            if not record.rows.is_complete:
                subject = evaluation.features.name or "the batches"
                evaluation.features.gap = Gap(GapReason.UNOBSERVED_ROWS, description.at, subject)
        if record.stops_training and fit:
            self.choices.append(
                Choice(
                    description.at, entry.order, "stop", "early stopping or checkpointing", tuple(evaluations)
                )
            )

    def _complete_origin(self, record: InferenceRecord, fit: Fit | None, rows: ConcreteRows) -> None:
        for selection in record.rows.selections[:1]:
            if (
                fit
                and selection.rows.is_reshuffled
                and selection.rows.key not in self._network_fits.datasets[fit]
            ):
                rows.set_origin(rows.origin._replace(set_aside=True))
            # The "test" side of `Dataset.train_test_split` is the test set once the trained model is scored on it.
            if selection.name.is_library_key and not (
                record.is_monitored or record.follows_training or rows.origin.role
            ):
                rows.set_origin(rows.origin._replace(role=selection.name.role))


def _is_set_aside(lineage: TableLineage) -> bool:
    origin = lineage.rows.origin
    return origin.role != "train" and (origin.set_aside or origin.role is not None)
