"""Match the argument of a metric to a prediction that the program has thresholded, decoded or concatenated."""

from collections import defaultdict, deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.records import MetricRecord, PredictionRecord, Token
from heldout.runtime.replay.call_descriptions import CallDescription
from heldout.runtime.replay.lineage import TableLineage
from heldout.tables.adapters import FloatArray
from heldout.tables.table import ColumnFingerprints, Table
from heldout.trace import Fit

_MAX_CANDIDATES = 64
_MIN_CORRELATION = 0.35
_MAX_STACKED_COLUMNS = 32


@dataclass(eq=False)
class Prediction:
    record: PredictionRecord
    order: int
    stack: Stack
    description: CallDescription
    fit: Fit | None
    lineage: TableLineage | None
    is_scored: bool = False
    is_feature: bool = False  # another model received it

    @cached_property
    def trends(self) -> set[int]:
        """Those of its columns, except any that merely follows one of its features."""
        own = ColumnFingerprints.from_sample(self.record.sample, self.record.size).trends
        return set(own.tolist()) - set(self.record.table.columns.trends.tolist() if self.record.table else ())


class PredictionIndex:
    def __init__(self) -> None:
        self.all: list[Prediction] = []
        self._by_token: dict[Token, Prediction] = {}
        self._by_size: dict[int, deque[Prediction]] = defaultdict(lambda: deque(maxlen=_MAX_CANDIDATES))
        self._by_stack: dict[Stack, list[Prediction]] = defaultdict(list)
        self._last_scored: dict[Stack, Prediction] = {}

    def add(self, prediction: Prediction) -> None:
        self.all.append(prediction)
        self._by_token[prediction.record.token] = prediction
        self._by_size[prediction.record.size].append(prediction)
        self._by_stack[prediction.stack].append(prediction)

    def match_metric(self, metric: MetricRecord, stack: Stack) -> tuple[list[Prediction], bool]:
        """Return the prediction or the batches that `metric` received, and whether they were unmodified."""
        if metric.prediction and (identical := self._by_token.get(metric.prediction)):
            return [identical], True
        best, best_similarity = None, _MIN_CORRELATION
        for candidate in reversed(self._by_size.get(metric.size, ())):
            if (similarity := _compute_similarity(candidate.record.sample, metric.sample)) > best_similarity:
                best, best_similarity = candidate, similarity
            if similarity > 1:
                break
        if best is None and (batches := self._find_batches(metric.size)):
            return batches, True
        if best is None and metric.sample is not None and (metric.sample == metric.sample[0]).all():
            best = self._last_scored.get(stack)  # a constant prediction, at the end of a threshold sweep
        if best is None or best.record.size != metric.size:
            return [], False
        self._last_scored[stack] = best
        return [best], best_similarity > 1

    def find_sources(self, table: Table) -> list[Prediction]:
        """Return the predictions of which the columns of `table` are monotonic functions, if all of them are."""
        if not len(table.columns.trends) == table.width <= _MAX_STACKED_COLUMNS:
            return []
        unexplained, sources = set(table.columns.trends.tolist()), []
        for candidate in reversed(self._by_size.get(table.size, ())):
            if not unexplained.isdisjoint(candidate.trends):
                unexplained -= candidate.trends
                sources.append(candidate)
        return [] if unexplained else sources

    def _find_batches(self, size: int) -> list[Prediction]:
        for stack in dict.fromkeys(prediction.stack for prediction in self.all[:-5:-1]):
            predictions, total = self._by_stack[stack], 0
            for count, prediction in enumerate(reversed(predictions), 1):
                total += prediction.record.size
                if total >= size:
                    if total == size and count > 1:
                        return predictions[-count:]
                    break
        return []


def _compute_similarity(predicted: FloatArray | None, scored: FloatArray | None) -> float:
    """Return 2 for equal columns, 1 for relabelled classes, and otherwise the highest correlation."""
    if predicted is None or scored is None or len(predicted) != len(scored):
        return 0
    if predicted.shape[1] > 1:
        predicted = np.column_stack([predicted, predicted.argmax(axis=1)])
    if (predicted[:, :, None] == scored[:, None, :]).all(axis=0).any():
        return 2
    classes, names = predicted[:, -1].tolist(), scored[:, -1].tolist()
    if 1 < len({*zip(classes, names, strict=True)}) == len({*classes}) == len({*names}) <= len(names) / 2:
        return 1
    with np.errstate(all="ignore"):
        left, right = ((sample - sample.mean(axis=0)) / sample.std(axis=0) for sample in (predicted, scored))
        return min(float(np.nan_to_num(np.abs(left.T @ right), posinf=0).max()) / len(left), 1)
