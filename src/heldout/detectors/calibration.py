"""Calibrate a detector against chance, by matching some training rows (the probes) with all the others.

The queries of a detector are the test rows, followed by the probes.
"""

from typing import NamedTuple

import numpy as np

from heldout.detectors.matches import Matches
from heldout.tables.adapters import FloatArray

_CHANCE_MATCH_COST = 6  # in true matches: a threshold is lowered while it gains more than this for each
_SIGNIFICANCE_LEVEL = 5e-4
_ISOLATION_RATIO = 2
_ISOLATION_BAND = 4  # in decay lengths
_TAIL_RATIO = 5
_CHANCE_RATE = 1e-3  # of matched test rows, according to the extrapolation


class Threshold(NamedTuple):
    score: float = np.inf
    gain: float = 0.0


class Calibration(NamedTuple):
    test_count: int
    probe_count: int
    train_count: int
    eligible_count: int | None = None  # of the test rows, if only some can match

    def compute_best_scores(self, matches: Matches) -> tuple[FloatArray, FloatArray]:
        """Return the best score of each matched test row and of each matched probe, in ascending order."""
        best = np.full(self.test_count + self.probe_count, -np.inf)
        np.maximum.at(best, matches.query_rows, matches.scores)
        test_scores, probe_scores = (
            np.sort(side[side > -np.inf]) for side in np.split(best, [self.test_count])
        )
        return test_scores, probe_scores

    def find_excess_threshold(self, matches: Matches) -> Threshold:
        """Return the score above which test rows match far more often than probes."""
        test_scores, probe_scores = self.compute_best_scores(matches)
        counts = len(test_scores) - test_scores.searchsorted(test_scores)
        probe_counts = len(probe_scores) - probe_scores.searchsorted(test_scores)
        test_count = self.eligible_count or self.test_count
        gains = counts - _CHANCE_MATCH_COST * probe_counts * test_count / self.probe_count
        # A binomial test, by the Chernoff bound. Two probes that match each other are one event.
        events_per_probe = 1 - self.probe_count / self.train_count / 2
        share = test_count / (test_count + self.probe_count * events_per_probe)
        events = probe_counts * events_per_probe
        log_odds = counts * np.log(counts / (counts + events) / share)
        log_odds += events * np.log(np.maximum(events, 0.5) / (counts + events) / (1 - share))
        gains[log_odds < -np.log(_SIGNIFICANCE_LEVEL)] = 0
        if gains.max(initial=0) <= 0:
            return Threshold()
        return Threshold(float(test_scores[gains.argmax()]), float(gains.max()))

    def select_excess(self, matches: Matches, max_threshold: float = np.inf) -> Matches:
        """Return the matches of test rows from the excess threshold on."""
        threshold = min(self.find_excess_threshold(matches).score, max_threshold)
        return matches.select((matches.query_rows < self.test_count) & (matches.scores >= threshold))


def find_isolated_threshold(scores: FloatArray, lowest: float, band_width: float) -> float:
    """Return the lowest threshold from `lowest` that separates a cluster of high `scores`, or infinity.

    Copies that were made before the split match the probes as often as the test rows. They still differ from
    chance matches, whose count rises steeply as the threshold falls: few scores lie in the band below them.
    """
    ordered = np.sort(scores)
    thresholds = ordered[ordered >= lowest]
    positions = ordered.searchsorted(thresholds)
    band_counts = positions - ordered.searchsorted(thresholds - band_width)
    return float(thresholds[len(ordered) - positions > _ISOLATION_RATIO * band_counts].min(initial=np.inf))


def find_extrapolated_threshold(
    scores: FloatArray, null_scores: FloatArray, near_rate: float, min_decay_length: float, train_count: int
) -> float:
    """Return an isolated threshold of `scores` that unrelated pairs would hardly reach, or infinity.

    `null_scores` are those of random pairs. The top `near_rate` of them may be copies, so an exponential tail is
    fitted below that.
    """
    if _TAIL_RATIO * near_rate > 0.75 or not len(null_scores):
        return np.inf
    near_score, far_score = np.quantile(null_scores, [1 - near_rate, 1 - _TAIL_RATIO * near_rate])
    decay_length = max((near_score - far_score) / np.log(_TAIL_RATIO), min_decay_length)
    lowest = near_score + decay_length * np.log(near_rate * train_count / _CHANCE_RATE)
    if not (beyond_count := np.count_nonzero(scores >= lowest)):
        return np.inf
    # Two thirds of a cluster must lie beyond the tail, and the rest close to it.
    lowest = max(np.sort(scores)[-(beyond_count * 3 // 2) :][0], lowest - _ISOLATION_BAND * decay_length / 2)
    return find_isolated_threshold(scores, lowest, _ISOLATION_BAND * decay_length)
