"""Count the entities that are on both sides, and recognise a column of entity keys."""

import numpy as np

from heldout.detectors.columns import is_integral
from heldout.detectors.matches import HashIndex
from heldout.tables.adapters import FloatArray
from heldout.tables.arrays import Mask
from heldout.tables.fingerprints import Fingerprints, mix_bits

_MIN_KEY_COUNT = 10
_MAX_KEY_SHARE = 0.12  # of the rows, for the most frequent key
_MIN_REPEATED_SHARE = 0.05
_MIN_CORRELATION = 0.15
_MIN_Z_SCORE, _MIN_Z_SCORE_WITH_ATTRIBUTES = 4.5, 2.0
_MIN_ATTRIBUTE_COUNT = 2


def _hash_keys(keys: FloatArray) -> Fingerprints:
    return mix_bits(np.ascontiguousarray(keys).view(np.uint64))


def has_key_distribution(sample: FloatArray) -> bool:
    """Whether a column has many integers or categories, which repeat and of which none is common."""
    if not is_integral(sample[:64]) or not is_integral(sample):
        return False
    counts = np.unique(sample[~np.isnan(sample)], return_counts=True)[1]
    return bool(
        max(_MIN_KEY_COUNT, np.sqrt(len(sample)) / 2)
        <= len(counts)
        <= (1 - _MIN_REPEATED_SHARE / 10) * counts.sum()
        and counts.max() <= _MAX_KEY_SHARE * len(sample)
    )


class EntityCounter:
    """Counts the training rows of each key of the test rows, and sums their labels."""

    def __init__(self, test_keys: FloatArray) -> None:
        self._keys, self._key_indices = np.unique(test_keys, return_inverse=True)
        self._index = HashIndex(_hash_keys(self._keys))
        self._totals = np.zeros((3, len(self._keys)))  # rows, labelled rows and the sum of the labels

    def add_rows(self, keys: FloatArray, labels: FloatArray | None) -> None:
        rows, key_indices = self._index.join(_hash_keys(keys), 1)
        known = np.full(len(rows), np.nan) if labels is None else labels[rows]
        for totals, weights in zip(
            self._totals, (~np.isnan(keys[rows]), ~np.isnan(known), known), strict=True
        ):
            totals += np.bincount(key_indices, np.nan_to_num(weights), len(self._keys))

    def get_shared_mask(self) -> Mask:
        """Return the test rows whose key is in the training rows."""
        is_shared: Mask = self._totals[0, self._key_indices] > 0
        return is_shared

    def count_shared_keys(self) -> int:
        return int(np.count_nonzero(self._totals[0]))

    def is_entity_key(self, test: FloatArray, test_labels: FloatArray | None) -> bool:
        """Whether the key predicts the label. Without labels, whether it fixes several columns of `test`."""
        is_shared = self.get_shared_mask()
        if is_shared.mean() < _MIN_REPEATED_SHARE:
            return False
        has_attributes = self._count_attributes(test) > _MIN_ATTRIBUTE_COUNT
        if test_labels is None:
            return has_attributes
        rows = np.flatnonzero(is_shared & ~np.isnan(test_labels) & (self._totals[1, self._key_indices] > 0))
        labeled_keys = np.flatnonzero(self._totals[1])
        means = self._totals[2, labeled_keys] / self._totals[1, labeled_keys]
        positions = labeled_keys.searchsorted(self._key_indices[rows])
        own, adjacent = (
            _correlate(means[(positions + offset) % max(len(means), 1)], test_labels[rows])
            for offset in (0, 1)
        )
        # A measurement, such as an age, also predicts the label of the next value. A key does not.
        excess = own - max(adjacent, 0)
        min_z_score = _MIN_Z_SCORE_WITH_ATTRIBUTES if has_attributes else _MIN_Z_SCORE
        return bool(excess >= max(_MIN_CORRELATION, own / 2) and excess * np.sqrt(len(rows)) >= min_z_score)

    def _count_attributes(self, test: FloatArray) -> int:
        """Count the columns that are constant within the keys, though they vary between them. The key is one."""
        order = np.argsort(self._key_indices)[:8192]
        is_same_key = np.diff(self._key_indices[order]) == 0
        if min(is_same_key.sum(), (~is_same_key).sum()) < _MIN_KEY_COUNT:
            return 0
        is_equal = np.diff(test[order], axis=0) == 0
        return int(
            ((is_equal[is_same_key].mean(axis=0) > 0.9) & (is_equal[~is_same_key].mean(axis=0) < 0.6)).sum()
        )


def _correlate(left: FloatArray, right: FloatArray) -> float:
    return float(np.corrcoef(left, right)[0, 1]) if len(left) > 2 and np.ptp(left) and np.ptp(right) else 0.0
