"""Compare the distributions of the two sides, and recognise a test set that is too small."""

from collections.abc import Hashable, Mapping

import numpy as np

from heldout.tables.adapters import FloatArray

MIN_TEST_ROWS, MIN_CLASS_ROWS = 100, 10
_MIN_EXPECTED_CLASS_ROWS = 3

Moments = tuple[FloatArray, FloatArray]  # the mean and the standard deviation of each column


def find_largest_shift(train: Moments, test: Moments) -> tuple[int, float]:
    """Return the column whose mean differs most, and that difference in standard deviations."""
    with np.errstate(all="ignore"):
        deviations = np.hypot(train[1], test[1]) / np.sqrt(2)
        shifts = np.nan_to_num(np.abs(train[0] - test[0]) / deviations, posinf=0)
    return int(shifts.argmax()), float(shifts.max())


def count_missing_classes[K: Hashable](train: Mapping[K, int], test: Mapping[K, int]) -> tuple[int, int]:
    """Return how many classes only the test rows have, and how many they lack although they are common."""
    min_count = _MIN_EXPECTED_CLASS_ROWS * sum(train.values()) / sum(test.values())
    expected = {label for label, count in train.items() if count >= min_count}
    return len(test.keys() - train.keys()), len(expected - test.keys())


def count_minority_rows[K: Hashable](class_counts: Mapping[K, int] | None) -> int | None:
    return min(class_counts.values()) if class_counts and len(class_counts) == 2 else None


def is_too_small(row_count: int, minority_count: int | None) -> bool:
    return row_count < MIN_TEST_ROWS or (minority_count or MIN_CLASS_ROWS) < MIN_CLASS_ROWS
