"""Set operations on sorted arrays, and the shapes of images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
CHANNEL_COUNTS = (1, 3, 4)
_MIN_IMAGE_SIDE = 16


def isin_sorted(sorted_values: NDArray[Any], queries: NDArray[Any]) -> Mask:
    if not len(sorted_values):
        return np.zeros(len(queries), bool)
    is_present: Mask = sorted_values.take(sorted_values.searchsorted(queries), mode="clip") == queries
    return is_present


def sort_unique(values: NDArray[Any]) -> NDArray[Any]:
    """Equivalent to `np.unique`, which is several times slower on integers."""
    sorted_values = np.sort(values)
    return (
        sorted_values[np.append(True, sorted_values[1:] != sorted_values[:-1])]
        if len(sorted_values)
        else sorted_values
    )


def is_image_shape(shape: tuple[int, ...]) -> bool:
    """Whether `shape` is (y, x), (y, x, channel) or (channel, y, x)."""
    if len(shape) == 3 and (shape[0] in CHANNEL_COUNTS or shape[2] in CHANNEL_COUNTS):
        shape = shape[:2] if shape[2] in CHANNEL_COUNTS else shape[1:]
    return len(shape) == 2 and min(shape) >= _MIN_IMAGE_SIDE
