"""The distribution of each column in a sample: how far apart two cells are, and how rarely so close.

A table is a float64 matrix. A category is a hash, and a missing cell is NaN.
"""

import numpy as np

from heldout.tables.adapters import FloatArray
from heldout.tables.arrays import Mask, sort_unique

TOLERANCE = 0.2  # in units of the column's scale
_ROUNDED_DECIMALS = (3, 2, 1, 0)
_MAX_DECIMALS = 8
_MIN_CONTINUOUS_VALUES = 20
_MIN_IDENTIFIER_ROWS = 20
_MIN_IDENTIFIER_DISTINCT_FRACTION = 0.98


class ColumnProfile:
    def __init__(self, sample: FloatArray, is_categorical: bool) -> None:
        self.is_categorical = is_categorical
        self._size = len(sample)
        self._sorted = np.sort(sample[~np.isnan(sample)])
        finite = self._sorted[np.isfinite(self._sorted)]
        self.is_continuous = not is_categorical and len(sort_unique(finite)) >= _MIN_CONTINUOUS_VALUES
        self.scale = 1.0 if is_categorical else _measure_scale(finite)
        self.tolerance = 0 if is_categorical else TOLERANCE * self.scale
        # The probability that two random cells differ by more than the tolerance.
        cells = sample[:: max(1, len(sample) // 512)]
        self.mismatch_rate = float(
            np.mean(compute_distances(cells, np.roll(cells, len(cells) // 3)) > self.tolerance)
        )

    def compute_tolerances(self, cells: FloatArray) -> FloatArray:
        """Return how far a copy of each cell may be from it. That is more where either may be rounded."""
        tolerances = np.full(len(cells), self.tolerance, np.float64)
        typical = self._sorted[: 0 if self.is_categorical else None : 1 + self._size // 512]
        typical = typical[typical != 0]
        for decimals in _ROUNDED_DECIMALS:
            half_step = 0.5001 * 10.0**-decimals
            if len(typical) and TOLERANCE < half_step / self.scale < 2:
                round_fraction = np.mean(typical.round(decimals) == typical)
                is_round = cells.round(decimals) == cells
                tolerances[np.where(is_round, round_fraction < 0.9, round_fraction > 0.2)] = half_step
        return tolerances

    def find_overprecise(self, cells: FloatArray) -> Mask:
        """Return the cells that have more decimals than any in the sample, as after noise or a cast."""
        largest = self._sorted[-64:]
        for decimals in range(0 if self.is_categorical else _MAX_DECIMALS + 1):
            if (largest.round(decimals) == largest).all() and (
                self._sorted.round(decimals) == self._sorted
            ).all():
                is_overprecise: Mask = np.abs(cells.round(decimals) - cells) > 0
                return is_overprecise
        return np.zeros(len(cells), bool)

    def compute_surprisals(self, cells: FloatArray, distances: FloatArray, is_sampled: Mask) -> FloatArray:
        """Return -ln P(another cell is within `distances` of `cells`). The arguments are broadcast."""
        radii = np.where(distances > 0, np.inf, 0) if self.is_categorical else distances * (1 + 1e-9)
        counts = self._sorted.searchsorted(cells + radii, "right") - self._sorted.searchsorted(cells - radii)
        counts = np.where(np.isnan(cells), self._size - len(self._sorted), counts)
        counts = np.where(np.isinf(radii), self._size, counts)
        surprisals: FloatArray = np.log((self._size + 1) / (np.maximum(counts - is_sampled, 1) + 1))
        return surprisals


def compute_distances(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return absolute differences: 0 between two missing cells, and infinity if only one is missing."""
    distances = np.abs(left - right)
    if (is_undefined := np.isnan(distances)).any():
        distances[is_undefined] = np.where(np.isnan(left) == np.isnan(right), 0, np.inf)[is_undefined]
    return distances


def _measure_scale(ordered: FloatArray) -> float:
    """Return the standard deviation without the influence of outliers, or 1 for a constant column."""
    if not len(ordered):
        return 1.0
    margin = len(ordered) // 200
    scale = float(ordered.clip(ordered[margin], ordered[-1 - margin]).std() or ordered.std())
    return scale if 0 < scale < np.inf else 1.0


def is_integral(cells: FloatArray) -> bool:
    return bool(((cells == np.floor(cells)) | np.isnan(cells)).all())


def _is_distinct(cells: FloatArray) -> bool:
    return len(sort_unique(cells)) >= _MIN_IDENTIFIER_DISTINCT_FRACTION * len(cells)


def find_identifiers(sample: FloatArray, test: FloatArray, is_categorical: Mask, row_count: int) -> Mask:
    """Return the columns that number or name the rows. `row_count` counts the training and test rows."""
    is_identifier = np.zeros(sample.shape[1], bool)
    if len(sample) < _MIN_IDENTIFIER_ROWS:
        return is_identifier
    for column in range(sample.shape[1]):
        if not is_integral(sample[:64, column]):
            continue
        cells, test_cells = (side[~np.isnan(side[:, column]), column] for side in (sample, test))
        if (
            len(cells) > 0.9 * len(sample)
            and is_integral(cells)
            and all(map(_is_distinct, (cells, test_cells)))
        ):
            # A counter is dense or sorted, and random keys have equally many digits. A count or a price is neither.
            is_counter = np.ptp(cells) < 3 * row_count or (np.diff(cells) >= 0).all()
            is_random_key = np.median(cells) > 1e7 and cells.max() < 3 * np.median(cells)
            is_identifier[column] = is_categorical[column] or is_counter or is_random_key
    return is_identifier
