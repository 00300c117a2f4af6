"""Distinguish copied rows from rows that are equal by chance.

Chance collisions have three signatures: many rows are equal in only some columns, frequent pairs come with
triples, and the labels of equal rows differ. Distinct row contents are counted, so the frequency of a few common
rows has no effect.
"""

from functools import cached_property
from math import expm1, log1p, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from heldout.detectors.collisions import estimate_collision_probability
from heldout.tables.adapters import FloatArray
from heldout.tables.arrays import Mask, isin_sorted, sort_unique
from heldout.tables.fingerprints import Fingerprints, canonicalize, get_column_weights, mix_bits

_SAFETY_FACTOR = 2  # for an estimate from a few sampled rows
_TRAINING_RATE_FACTOR = 3  # deduplication with the labels leaves a part of the repeats
_MIN_CATEGORY_COUNT = 4  # a text that occurs this often is a category
_LABEL_CONFLICT_RATIO = 0.2  # equal features lower the rate of label conflicts to this fraction
_MAX_OMITTED_COLUMNS = 16
_MIN_SHARE = 0.01  # of the test rows, if the training rows repeat each other as often
_MIN_MEDIA_SHARE = 0.001
_MIN_EXCESS_ROWS = 2


class Content(NamedTuple):
    """What makes equal rows likely: `ranks` for a table, and `short_texts` for texts and images."""

    ranks: NDArray[np.uint8] | None = None  # of the cells of a few training rows
    short_texts: Fingerprints | None = None
    rows: FloatArray | None = None  # a larger sample of a table


class Excess(NamedTuple):
    distinct_count: int  # of the repeated contents
    chance_count: float


class EqualRows:
    """The equal rows of a table. Those with different labels are not copies."""

    def __init__(self, fingerprints: Fingerprints, label_codes: NDArray[np.uint8]) -> None:
        order = np.argsort(fingerprints)
        self._equal: Mask = np.diff(fingerprints[order]) == 0  # to the next in this order
        self._conflicting = self._equal & (np.diff(label_codes[order]) != 0)
        self._base_conflict_rate = 1 - float(((np.bincount(label_codes) / len(fingerprints)) ** 2).sum())

    def _estimate_chance_fraction(self, mask: Mask) -> float:
        conflicts = int((self._conflicting & mask).sum())
        possible = int(mask.sum()) * self._base_conflict_rate * _LABEL_CONFLICT_RATIO
        return min(conflicts / possible, 1.0) if conflicts else 0.0

    @cached_property
    def chance_row_fraction(self) -> float:
        """The fraction of rows that equal another row by chance."""
        repeated_fraction = float((np.append(self._equal, False) | np.append(False, self._equal)).mean())
        return repeated_fraction * self._estimate_chance_fraction(self._equal)

    @cached_property
    def chance_pair_fraction(self) -> float:
        """Among the contents that occur exactly twice, the fraction that is due to chance."""
        has_equal_neighbor = np.append(self._equal[1:], False) | np.append(False, self._equal[:-1])
        return self._estimate_chance_fraction(self._equal & ~has_equal_neighbor)


def find_excess_duplicates(
    train: Fingerprints, test: Fingerprints, is_repeated: Mask, content: Content, equal_rows: EqualRows | None
) -> Excess | None:
    """Return None if chance explains the test rows in `is_repeated`, which equal training rows."""
    repeated = sort_unique(test[is_repeated])
    contents, counts = np.unique(train, return_counts=True)
    # Good-Turing: the rate at which training rows repeat each other predicts that of new rows.
    ratio, frequent = len(test) / len(train), counts[counts > 1]
    training_count = _TRAINING_RATE_FACTOR * float(np.minimum(frequent * ratio, max(1, 4 * ratio)).sum())
    if content.ranks is None:
        common = contents[counts >= _MIN_CATEGORY_COUNT]
        if content.short_texts is not None:
            common = sort_unique(np.append(content.short_texts, common))
        prior_count, min_share, margin = float(isin_sorted(common, repeated).sum()), _MIN_MEDIA_SHARE, 0
    else:
        probability = min(estimate_collision_probability(content.ranks), 0.5)
        prior_count = -_SAFETY_FACTOR * len(test) * expm1(len(train) * log1p(-probability))
        min_share, margin = _MIN_SHARE, _MIN_EXCESS_ROWS
    chance_count = _refine_chance_count(prior_count, train, counts, test, repeated, equal_rows)
    if content.ranks is not None and not len(frequent):  # the rows may have been deduplicated
        rate = 1.0 if content.rows is None else _estimate_partial_repeat_rate(content.rows, len(train))
        training_count = min(chance_count, rate * len(test))
    if is_repeated.mean() < min_share or len(repeated) - chance_count <= 3 * sqrt(chance_count) + margin:
        chance_count, margin = training_count, _MIN_EXCESS_ROWS
    is_excess = len(repeated) - chance_count > 3 * sqrt(chance_count) + margin
    return Excess(len(repeated), chance_count) if is_excess else None


def _estimate_partial_repeat_rate(rows: FloatArray, train_count: int) -> float:
    """Return the fraction of training rows that equal another in all columns but one, for the worst column.

    It bounds the rate of chance repeats, and deduplication leaves it high.
    """
    columns = range(0, rows.shape[1], 1 + rows.shape[1] // _MAX_OMITTED_COLUMNS)
    with np.errstate(all="ignore"):
        cells = mix_bits(canonicalize(rows).view(np.uint64) + get_column_weights(rows.shape[1]))
    sums = cells.sum(axis=1)
    distinct_count = min(len(sort_unique(sums - cells[:, column])) for column in columns)
    return 2 * (len(rows) - distinct_count) * train_count / len(rows) ** 2


def _refine_chance_count(
    chance_count: float,
    train: Fingerprints,
    train_counts: NDArray[Any],
    test: Fingerprints,
    repeated: Fingerprints,
    equal_rows: EqualRows | None,
) -> float:
    """Correct the estimate of how many `repeated` contents are due to chance, by the labels and the triples."""
    if equal_rows is not None:
        chance_count = max(chance_count, len(test) * equal_rows.chance_row_fraction)
    contents, pooled = np.unique(np.append(train, test), return_counts=True)
    singles, pairs, triples = (int((pooled == count).sum()) for count in (1, 2, 3))
    # If each partition was deduplicated separately, the absence of triples is no evidence.
    if 2 * int((train_counts == 2).sum()) <= pairs * (len(train) / (len(train) + len(test))) ** 2:
        return chance_count
    chance_fraction = max(
        _compute_max_pairs(singles, triples) / max(pairs, 1),
        equal_rows.chance_pair_fraction if equal_rows else 0,
    )
    return min(
        chance_count,
        len(repeated) - int(isin_sorted(contents[pooled == 2], repeated).sum()) * (1 - chance_fraction),
    )


def _compute_max_pairs(singles: int, triples: int) -> float:
    """Bound the pair count of independent samples from any distribution (Cauchy-Schwarz, with a margin)."""
    return sqrt(1.5 * (singles + 1) * (triples + sqrt(triples) + 1))
