"""The checks of single columns: groups, periods, label proxies and distributions."""

from collections import Counter

import numpy as np

from heldout.datafiles.comparison import Comparison
from heldout.datafiles.schema import Schema
from heldout.detectors.entities import EntityCounter, has_key_distribution
from heldout.detectors.matches import Indices
from heldout.detectors.predictors import Target, has_classes
from heldout.detectors.proxies import find_label_proxies
from heldout.detectors.shift import find_largest_shift
from heldout.tables.adapters import FloatArray
from heldout.tables.arrays import Mask
from heldout.trace.observations import InterleavedPeriods, LabelProxies, SharedGroups, SuspectedGroups

_MAX_ENTITY_CANDIDATES = 16
_MAX_COUNTED_CLASSES = 10_000
_MIN_ROWS_FOR_SHIFT = 24


class ColumnChecks:
    """Accumulates statistics over the chunks of the training table, and then adds its observations."""

    def __init__(self, schema: Schema, sample: FloatArray, test: FloatArray, is_feature: Mask) -> None:
        self._schema, self._sample, self._test, self._is_feature = schema, sample, test, is_feature
        kinds = np.array([column.decoders.kind for column in schema.columns], str)
        self._is_number, self._is_category = kinds == "number", kinds == "category"
        label = schema.label
        self._has_classes = label is not None and (self._is_category[label] or has_classes(sample[:, label]))
        self._class_counts: Counter[float] = Counter()
        keys = [schema.group] if schema.group is not None else self._list_key_candidates()
        self._counters = {column: EntityCounter(test[:, column]) for column in keys}
        times = [schema.time] if schema.time is not None else np.flatnonzero(kinds == "time").tolist()
        self._latest_times = dict.fromkeys(times, -np.inf)

    def _list_key_candidates(self) -> list[int]:
        is_eligible = self._is_feature & (self._is_number | self._is_category)
        columns = [
            column
            for column in np.flatnonzero(is_eligible).tolist()
            if has_key_distribution(self._sample[:, column])
        ]
        return sorted(columns, key=lambda column: not self._is_category[column])[:_MAX_ENTITY_CANDIDATES]

    def _get_labels(self, cells: FloatArray) -> FloatArray | None:
        return None if self._schema.label is None else cells[:, self._schema.label]

    def add_chunk(self, cells: FloatArray) -> None:
        labels = self._get_labels(cells)
        for column, counter in self._counters.items():
            counter.add_rows(cells[:, column], labels)
        for column, latest in self._latest_times.items():
            self._latest_times[column] = np.fmax.reduce(cells[:, column], initial=latest)
        if self._has_classes and len(self._class_counts) < _MAX_COUNTED_CLASSES:
            self._class_counts += _count_classes(labels)

    def add_observations(self, comparison: Comparison) -> None:
        entity_columns = self._observe_groups(comparison)
        for column, latest in self._latest_times.items():
            if earlier_count := int((self._test[:, column] < latest).sum()):
                name, is_declared = self._schema.columns[column].name, column == self._schema.time
                comparison.trace.observations.append(
                    InterleavedPeriods(comparison.evaluation, name, earlier_count, is_declared)
                )
        is_predictor = self._is_feature & (self._is_number | self._is_category)
        is_predictor[[*entity_columns, *self._latest_times]] = False
        self._observe_proxies(comparison, np.flatnonzero(is_predictor))
        self._observe_distributions(comparison, np.flatnonzero(is_predictor & self._is_number))

    def _observe_groups(self, comparison: Comparison) -> list[int]:
        """Return the columns of entity keys."""
        observations, columns = comparison.trace.observations, self._schema.columns
        row_counts = {
            column: int(counter.get_shared_mask().sum()) for column, counter in self._counters.items()
        }
        if (group := self._schema.group) is not None:
            if key_count := self._counters[group].count_shared_keys():
                observations.append(
                    SharedGroups(comparison.evaluation, columns[group].name, key_count, row_counts[group])
                )
            return [group]
        labels = self._get_labels(self._test)
        labels = None if labels is None or np.isnan(labels).all() else labels
        keys = [
            column for column, counter in self._counters.items() if counter.is_entity_key(self._test, labels)
        ]
        if keys:
            rows_by_column = {columns[column].name: row_counts[column] for column in keys}
            observations.append(SuspectedGroups(comparison.evaluation, rows_by_column))
        return keys

    def _observe_proxies(self, comparison: Comparison, predictors: Indices) -> None:
        if (labels := self._get_labels(self._sample)) is None or not len(predictors):
            return
        features = self._sample[:, predictors]
        if (target := Target.from_labels(labels, bool(self._has_classes))) is None:
            comparison.notices.append(
                "Label proxies were not checked: there are too few labelled rows of two classes."
            )
        elif proxies := find_label_proxies(features, self._is_category[predictors], target):
            named = tuple(
                proxy._replace(name=self._schema.columns[predictors[proxy.position]].name)
                for proxy in proxies
            )
            comparison.trace.observations.append(
                LabelProxies(comparison.evaluation, named, bool(target.class_count), len(target.rows))
            )

    def _observe_distributions(self, comparison: Comparison, numbers: Indices) -> None:
        name, difference = "", 0.0
        if len(numbers) and min(len(self._sample), len(self._test)) >= _MIN_ROWS_FOR_SHIFT:
            train, test = (_compute_moments(side, numbers) for side in (self._sample, self._test))
            position, difference = find_largest_shift(train, test)
            name = self._schema.columns[numbers[position]].name
        test_counts = _count_classes(self._get_labels(self._test) if self._has_classes else None)
        is_counted = len(self._class_counts) < _MAX_COUNTED_CLASSES
        comparison.add_distributions(
            self._class_counts if is_counted else {}, test_counts, (name, difference)
        )


def _compute_moments(cells: FloatArray, columns: Indices) -> tuple[FloatArray, FloatArray]:
    """A column with few values has no moments: NaN."""
    means, deviations = np.full((2, len(columns)), np.nan)
    for index, column in enumerate(columns):
        values = cells[~np.isnan(cells[:, column]), column]
        if len(values) >= _MIN_ROWS_FOR_SHIFT:
            means[index], deviations[index] = values.mean(), values.std()
    return means, deviations


def _count_classes(labels: FloatArray | None) -> Counter[float]:
    if labels is None:
        return Counter()
    classes, counts = np.unique(labels[~np.isnan(labels)], return_counts=True)
    return Counter(dict(zip(classes.tolist(), counts.tolist(), strict=True)))
