"""Locality-sensitive hashing of table rows, so that only a few pairs need to be compared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heldout.detectors.columns import ColumnProfile
from heldout.detectors.matches import HASH_MULTIPLIER
from heldout.tables.adapters import FloatArray
from heldout.tables.fingerprints import Fingerprints

_BAND_COUNT = 10
_CELL_WIDTHS = (0.8, 0.3, 0.1, 0.02)  # in units of a column's scale
_MAX_BAND_COLUMNS = 48
_SAMPLED_QUERIES = 4096
_TARGET_COLLISIONS = 0.5  # unrelated queries with the key of one training row


class Grid(NamedTuple):
    """Quantises one column."""

    column: int
    inverse_width: float
    offset: float

    def extend_keys(self, keys: Fingerprints, rows: FloatArray) -> Fingerprints:
        codes = rows[:, self.column] * self.inverse_width
        codes += self.offset
        extended = np.floor(codes, out=codes).astype(np.int64).view(np.uint64)
        extended += keys
        extended *= HASH_MULTIPLIER
        extended ^= extended >> np.uint64(29)
        return extended


Band = list[Grid]


def compute_keys(band: Band, rows: FloatArray) -> Fingerprints:
    keys = np.ones(len(rows), np.uint64)
    for grid in band:
        keys = grid.extend_keys(keys, rows)
    return keys


def choose_bands(profiles: Sequence[ColumnProfile], queries: FloatArray, omits_columns: bool) -> list[Band]:
    """Return bands with just enough columns to be selective. With `omits_columns`, no column is in all."""
    generator = np.random.default_rng(0)
    sample = np.asfortranarray(queries[:: 1 + len(queries) // _SAMPLED_QUERIES])
    weights = np.array([profile.mismatch_rate for profile in profiles]) + 0.01
    columns = np.arange(len(profiles))
    period = min(len(profiles), _BAND_COUNT)
    # Each query collides with this many others by chance, for each colliding pair in the sample.
    collisions_per_pair = 2 * len(queries) / len(sample) ** 2
    bands = []
    for band_index in range(_BAND_COUNT):
        # A weighted random order, so that a nearly constant column comes late.
        order = np.argsort(generator.exponential(size=len(columns)) / weights)
        order = order[order % period != band_index % period] if omits_columns else order
        for width in _CELL_WIDTHS:
            band: Band = []
            keys, collisions = np.ones(len(sample), np.uint64), np.inf
            for column in order[:_MAX_BAND_COLUMNS].tolist():
                profile = profiles[column]
                inverse_width = 1 if profile.is_categorical else 1 / (width * profile.scale)
                band.append(Grid(column, inverse_width, 0 if profile.is_categorical else generator.random()))
                keys = band[-1].extend_keys(keys, sample)
                if (collisions := _count_collisions(keys) * collisions_per_pair) <= _TARGET_COLLISIONS:
                    break
            if collisions <= 8 * _TARGET_COLLISIONS:
                break
        bands.append(band)
    return bands


def _count_collisions(keys: Fingerprints) -> float:
    """Count the pairs of equal keys, with a cap for each row, since a few rows may be very frequent."""
    ordered = np.sort(keys)
    is_boundary = np.ones(len(keys) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_boundary[1:-1])
    boundaries = is_boundary.nonzero()[0]
    sizes = boundaries[1:] - boundaries[:-1]
    return float(sizes @ np.minimum(sizes - 1, 8)) / 2
