"""Small models that measure, out of sample, how well features predict a label."""

from typing import NamedTuple

import numpy as np

from heldout.detectors.columns import is_integral
from heldout.detectors.matches import Indices
from heldout.tables.adapters import FloatArray
from heldout.tables.arrays import Mask, sort_unique

_MIN_ROWS, _MIN_CLASS_ROWS = 50, 10
_MAX_ROWS, _MAX_JOINT_ROWS = 4000, 1500
_MAX_CLASSES = 100
_MAX_JOINT_COLUMNS = 48
_BIN_COUNT, _JOINT_BIN_COUNT = 64, 8
_MIN_ROWS_PER_CATEGORY = 5
_CLASS_EDGE_QUANTILES = np.array([0, 0.02, 0.1, 0.5, 0.9, 0.98, 1])
_RIDGE_PENALTY = 3.0


def has_classes(labels: FloatArray) -> bool:
    """Whether numeric labels are class numbers."""
    values = sort_unique(labels[~np.isnan(labels)])
    return len(values) <= 2 or (
        is_integral(values) and len(values) <= min(_MAX_CLASSES, len(labels) / _MIN_CLASS_ROWS)
    )


class Target(NamedTuple):
    rows: Indices  # a random selection, which favours rare classes
    values: FloatArray  # class numbers from 0, or ranks from 0 to 1
    class_count: int  # 0 for a continuous label

    @classmethod
    def from_labels(cls, labels: FloatArray, is_class: bool) -> Target | None:
        """Return None if there are too few rows or classes to measure a prediction."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(labels)))
        if not is_class:
            rows = rows[:_MAX_ROWS]
            ranks = _compute_ranks(labels[rows])
            return cls(rows, ranks, 0) if len(rows) >= _MIN_ROWS and np.ptp(ranks) else None
        _, codes, counts = np.unique(labels[rows], return_inverse=True, return_counts=True)
        if len(classes := np.flatnonzero(counts >= _MIN_CLASS_ROWS)) < 2:
            return None
        # Sorted by class, so that alternate rows form two stratified halves.
        members = [rows[codes == code][: max(_MAX_ROWS // len(classes), _MIN_CLASS_ROWS)] for code in classes]
        values = np.repeat(np.arange(len(classes), dtype=np.float64), list(map(len, members)))
        return cls(np.concatenate(members), values, len(classes)) if len(values) >= _MIN_ROWS else None

    def compute_weights(self) -> FloatArray:
        """Return row weights with a mean of 1 and the same sum in each class."""
        if not self.class_count:
            return np.ones(len(self.values))
        codes = self.values.astype(np.int64)
        weights: FloatArray = len(codes) / self.class_count / np.bincount(codes)[codes]
        return weights

    def compute_error(self, predictions: FloatArray) -> float:
        if not self.class_count:
            return float(np.mean((predictions - self.values) ** 2) / self.values.var())
        return float(
            np.mean(self.compute_weights() * (predictions != self.values)) / (1 - 1 / self.class_count)
        )

    def convert_to_score(self, error: float) -> float:
        """Return the balanced accuracy, or the R squared of the ranks."""
        return float(1 - error * (1 - 1 / self.class_count if self.class_count else 1))


def _compute_ranks(cells: FloatArray) -> FloatArray:
    """Return mid-ranks from 0 to 1, with 0.5 for a missing cell."""
    ordered = np.sort(cells[~np.isnan(cells)])
    ranks = (ordered.searchsorted(cells) + ordered.searchsorted(cells, "right")) / max(2 * len(ordered), 1)
    return np.where(np.isnan(cells), 0.5, ranks)


def _take_quantiles(cells: FloatArray, quantiles: FloatArray) -> FloatArray:
    ordered = np.sort(cells[~np.isnan(cells)])
    return ordered[(quantiles * (len(ordered) - 1)).astype(np.int64)] if len(ordered) else ordered


def _assign_bins(cells: FloatArray, edges: FloatArray, singletons: FloatArray) -> Indices:
    """Return the interval of each cell. Missing cells and each of `singletons` have a bin of their own."""
    edges = sort_unique(np.concatenate([edges, singletons, np.nextafter(singletons, np.inf)]))
    return np.where(np.isnan(cells), len(edges) + 1, edges.searchsorted(cells, "right"))


def _find_frequent_values(cells: FloatArray, min_count: float) -> FloatArray:
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    return values[counts >= min_count]


def compute_single_error(cells: FloatArray, is_categorical: bool, target: Target) -> float:
    """Return the two-fold error of a histogram model of one feature."""
    predictions, weights = np.empty(len(cells)), target.compute_weights()
    for fitted, scored in (slice(0, None, 2), slice(1, None, 2)), (slice(1, None, 2), slice(0, None, 2)):
        known, labels = cells[fitted], target.values[fitted]
        if is_categorical:
            bins = _assign_bins(cells, known[:0], _find_frequent_values(known, _MIN_ROWS_PER_CATEGORY))
        else:
            bin_count = min(_BIN_COUNT, len(known) // _MIN_ROWS_PER_CATEGORY)
            edges = [_take_quantiles(known, np.arange(1, bin_count) / bin_count)]
            if target.class_count:
                groups = np.split(known, np.flatnonzero(np.diff(labels)) + 1)
                edges += [_take_quantiles(group, _CLASS_EDGE_QUANTILES) for group in groups]
            # An edge lies half way to the next lower value, where a gap between two classes would be.
            values, lower_edges = sort_unique(known), np.concatenate(edges)
            midpoints = (values[np.maximum(values.searchsorted(lower_edges) - 1, 0)] + lower_edges) / 2
            bins = _assign_bins(cells, midpoints, known[:0])
        size = int(bins.max()) + 1
        if target.class_count:
            cell_ids = bins[fitted] * target.class_count + labels.astype(np.int64)
            votes = np.bincount(cell_ids, weights[fitted], size * target.class_count).reshape(size, -1)
            predictions[scored] = votes.argmax(axis=1)[bins[scored]]
        else:
            sums, counts = (
                np.bincount(bins[fitted], labels - 0.5, size),
                np.bincount(bins[fitted], None, size),
            )
            predictions[scored] = 0.5 + (sums / np.maximum(counts, 1))[bins[scored]]
    return target.compute_error(predictions)


def compute_joint_error(
    features: FloatArray, is_categorical: Mask, columns: Indices, target: Target
) -> float:
    """Return the lower leave-one-out error of an additive model and of the nearest neighbour, on `columns`."""
    step = min(1 + len(features) // _MAX_JOINT_ROWS, _MIN_CLASS_ROWS // 2)
    target = target._replace(values=target.values[::step])
    ranks, indicators = [], []
    for column in columns[:_MAX_JOINT_COLUMNS]:
        cells = features[::step, column]
        if is_categorical[column]:
            bins = _assign_bins(cells, cells[:0], _find_frequent_values(cells, max(2, len(cells) / 100)))
            ranks.append((bins[:, None] == sort_unique(bins)) * 0.4)
        else:
            quantiles = np.arange(1, _JOINT_BIN_COUNT) / _JOINT_BIN_COUNT
            bins = _assign_bins(cells, _take_quantiles(cells, quantiles), cells[:0])
            ranks.append(_compute_ranks(cells)[:, None])
        indicators.append(bins[:, None] == sort_unique(bins))
    points = np.hstack(ranks, dtype=np.float32)
    closeness = points @ points.T.copy()
    closeness -= np.vecdot(points, points) / 2
    np.fill_diagonal(closeness, -np.inf)
    neighbor_error = target.compute_error(target.values[closeness.argmax(axis=1)])
    return min(
        neighbor_error, _compute_ridge_error(np.hstack([8 * points, *indicators], dtype=np.float64), target)
    )


def _compute_ridge_error(design: FloatArray, target: Target) -> float:
    weights = target.compute_weights()[:, None]
    outputs = (
        (target.values[:, None] == np.arange(target.class_count)) - 1 / target.class_count
        if target.class_count
        else target.values[:, None] - 0.5
    )
    design = design - np.average(design, axis=0, weights=weights[:, 0])
    inverse = np.linalg.inv((design * weights).T @ design + _RIDGE_PENALTY * np.eye(design.shape[1]))
    projected = design @ inverse
    leverages = np.vecdot(projected, design)[:, None] * weights
    predictions = (projected @ ((design * weights).T @ outputs) - leverages * outputs) / (1 - leverages)
    return target.compute_error(predictions.argmax(axis=1) if target.class_count else predictions[:, 0] + 0.5)
