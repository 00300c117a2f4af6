"""Estimate the probability that two unrelated rows are equal, allowing for dependent columns."""

from math import log

import numpy as np
from numpy.typing import NDArray

from heldout.tables.arrays import Mask

_MIN_PAIRS = 4  # to estimate the dependence of one column on others


def estimate_collision_probability(ranks: NDArray[np.uint8]) -> float:
    """Return an upper estimate from the `ranks` of the sampled rows."""
    lowest_rate = float(_estimate_equality_rates(_compare_row_pairs(ranks) == 0).min(initial=1))
    # Among duplicates every column determines the others, so dependence is estimated from distinct rows.
    signs = _drop_monotonic_columns(_compare_row_pairs(np.unique(ranks, axis=0)))

    if signs.shape[1] < 2:
        return lowest_rate
    # The mutual information between groups of columns is not measured, so each has half weight.
    return min(lowest_rate, float(np.exp(-sum(_compute_surprisals(signs == 0)) / 2)))


def _compare_row_pairs(ranks: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the sign of the difference, for each pair of rows and each column."""
    left, right = np.triu_indices(len(ranks), 1)
    signs: NDArray[np.float32] = np.sign(ranks[left].astype(np.float32) - ranks[right])
    return signs


def _estimate_equality_rates(equal: Mask) -> NDArray[np.float64]:
    rates: NDArray[np.float64] = (equal.sum(axis=0) + 0.5) / (len(equal) + 0.5)
    return rates


def _drop_monotonic_columns(signs: NDArray[np.float32]) -> NDArray[np.float32]:
    """Drop the columns that are monotonic functions of another, such as its logarithm or its bins."""
    agreement = np.abs(signs.T @ signs)
    order = np.argsort(-agreement.diagonal(), kind="stable")
    is_dependent = (agreement == agreement.diagonal())[np.ix_(order, order)]
    return signs[:, order[~np.triu(is_dependent, 1).any(axis=0)]]


def _compute_surprisals(equal: Mask) -> list[float]:
    """Return the surprisal, in nats, of equality in each group of columns. A group grows while pairs remain."""
    surprisals = []
    while equal.shape[1]:
        rarest_column = equal.sum(axis=0).argmin()
        pairs = equal[equal[:, rarest_column]]
        while True:
            counts = pairs.sum(axis=0)
            candidates = np.flatnonzero((counts >= _MIN_PAIRS) & (counts < len(pairs)))
            if not len(candidates):
                break
            pairs = pairs[pairs[:, candidates[counts[candidates].argmin()]]]
        surprisals.append(-log((len(pairs) + 0.5) / (len(equal) + 0.5)))
        # Columns that are equal in all these pairs add no information, as in the rest of a one-hot group.
        is_redundant = pairs.all(axis=0) if len(pairs) else np.arange(equal.shape[1]) == rarest_column
        equal = equal[:, ~is_redundant]
    return surprisals
