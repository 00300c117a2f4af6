"""Summarise matches as the observations that the rules read."""

from collections.abc import Callable

import numpy as np

from heldout.detectors.matches import Matches
from heldout.trace import Evaluation
from heldout.trace.observations import NearDuplicates, RowPair

RowNamer = Callable[[int], int | str]
_CITED_PAIR_COUNT = 3
_MIN_NEAR_SHARE = 0.001


def select_typical_matches(matches: Matches, count: int) -> Matches:
    """Return the best match of up to `count` test rows, evenly spread from the most to the least similar."""
    best = matches.keep_best(1)
    order = np.argsort(-best.similarities, kind="stable")
    return best.select(order[np.linspace(0, len(order) - 1, min(count, len(order))).astype(np.int64)])


def list_pairs(
    matches: Matches, name_test: RowNamer = int, name_train: RowNamer = int
) -> tuple[RowPair, ...]:
    rows = zip(*(field.tolist() for field in matches[:3]), strict=True)
    return tuple(RowPair(name_test(test), name_train(train), similarity) for test, train, similarity in rows)


def cite_pairs(
    matches: Matches, name_test: RowNamer = int, name_train: RowNamer = int
) -> tuple[RowPair, ...]:
    return list_pairs(select_typical_matches(matches, _CITED_PAIR_COUNT), name_test, name_train)


def observe_near_duplicates(
    evaluation: Evaluation, matches: Matches, compared_count: int, pairs: tuple[RowPair, ...]
) -> NearDuplicates | None:
    """Return None if too few of the `compared_count` test rows match to affect a score."""
    similarities = matches.keep_best(1).similarities
    if len(similarities) < max(1, _MIN_NEAR_SHARE * compared_count):
        return None
    summary = float(similarities.min()), float(np.median(similarities))
    sampled_count = compared_count if compared_count != evaluation.features.rows.size else None
    return NearDuplicates(evaluation, len(similarities), summary, pairs, sampled_count)
