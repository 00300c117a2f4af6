"""Estimate selection bias by bootstrap: select the best candidate on a resample, and score it out of bag."""

from collections.abc import Callable, Sequence
from math import exp, sqrt
from typing import Any

import numpy as np

from heldout.findings import Cost
from heldout.runtime.instrumentation.records import MetricResult
from heldout.runtime.replay.scores import get_correct_mask, is_lower_better, rescore

WeightedScorer = Callable[[Any], float]  # from each row's count in the resample to a score; higher is better
_MAX_ROUNDS, _MIN_ROUNDS = 200, 20
_MAX_CELLS = 400_000_000  # rows times candidates times rounds
_MAX_METRIC_CALLS = 1_000


def estimate_selection_cost(metric_results: Sequence[MetricResult]) -> Cost | None:
    if len(metric_results) < 2:
        return None
    metric, size = metric_results[0].metric, len(metric_results[0].labels)
    sign = -1 if is_lower_better(metric) else 1
    reported = sign * max(sign * (metric_result.value or 0) for metric_result in metric_results)
    scorers = [scorer for metric_result in metric_results if (scorer := _create_fast_scorer(metric_result))]
    rounds = min(_MAX_ROUNDS, _MAX_CELLS // (size * len(metric_results)))
    if len(scorers) < len(metric_results):
        scorers = []
        rounds = min(
            _MAX_ROUNDS,
            _MAX_METRIC_CALLS // len(metric_results),
            _MAX_CELLS // (20 * size * len(metric_results)),
        )
    if rounds < _MIN_ROUNDS:
        return Cost(
            metric,
            reported,
            None,
            f"{len(metric_results):,} candidates on {size:,} rows are too many to resample",
        )

    random, out_of_bag_scores = np.random.default_rng(0), []
    for _ in range(rounds):
        sample = random.integers(size, size=size)
        counts = np.bincount(sample, minlength=size).astype(np.float64)
        if scorers:
            scores = np.array([scorer(counts) for scorer in scorers])
        else:
            scores = sign * np.array(
                [rescore(metric_result, sample) for metric_result in metric_results], np.float64
            )
        best_result = metric_results[int(np.nan_to_num(scores, nan=-np.inf).argmax())]
        if (value := rescore(best_result, np.flatnonzero(counts == 0))) is not None:
            out_of_bag_scores.append(value)
    if len(out_of_bag_scores) < rounds * 0.9:
        return Cost(
            metric, reported, None, "the metric is often undefined on the rows left out of a resample"
        )
    # Each round scores on about 1/e of the rows, so the rounds spread more than the score on all rows would.
    # The 0.25 allows for rounds that select another candidate than the program; simulations give 95% coverage.
    centre, half_width = (
        float(np.mean(out_of_bag_scores)),
        1.96 * float(np.std(out_of_bag_scores, ddof=1)) * sqrt(exp(-1) + 0.25),
    )
    method = f"when the best of {len(metric_results):,} candidates is picked on resampled rows and scored on the rest"
    bounds = (
        centre - half_width,
        min(centre + half_width, 1) if metric.endswith("_score") else centre + half_width,
    )
    return Cost(metric, reported, centre, method, bounds, abs(reported - centre) <= half_width)


def _create_fast_scorer(metric_result: MetricResult) -> WeightedScorer | None:
    """Return a scorer that ranks candidates as the metric does, without its millisecond of overhead per call."""
    metric, labels, predictions = (
        metric_result.metric,
        metric_result.labels.ravel(),
        metric_result.predictions,
    )
    if (is_correct := get_correct_mask(metric_result)) is not None:
        return lambda counts: counts @ is_correct
    if (
        labels.dtype.kind not in "biuf"
        or predictions.dtype.kind not in "biuf"
        or len(labels) != len(predictions)
    ):
        return None
    if metric == "log_loss" and predictions.ndim == 2 and predictions.shape[1] > 1:
        likelihoods = predictions[np.arange(len(labels)), np.unique(labels, return_inverse=True)[1]]
        logs = np.log(np.maximum(likelihoods, 1e-15))
        return lambda counts: counts @ logs
    if predictions.size != len(labels):
        return None
    labels, predictions = labels.astype(np.float64), predictions.ravel().astype(np.float64)
    if metric in ("mean_squared_error", "root_mean_squared_error", "r2_score", "mean_absolute_error"):
        errors = np.abs(labels - predictions) ** (1 if "absolute" in metric else 2)
        return lambda counts: -(counts @ errors)
    if not np.isin(labels, (0, 1)).all() or metric_result.options.get("pos_label", 1) != 1:
        return None
    if metric == "f1_score" and metric_result.options.get("average", "binary") == "binary":
        return lambda counts: counts @ (labels * predictions) / max(counts @ (labels + predictions), 1)
    if metric == "roc_auc_score" and metric_result.options.get("max_fpr") is None:
        ranks = np.unique(predictions, return_inverse=True)[1]

        def count_concordant_pairs(counts: Any) -> float:
            negatives = np.bincount(ranks, counts * (1 - labels))
            return float(np.bincount(ranks, counts * labels) @ (negatives.cumsum() - negatives / 2))

        return count_concordant_pairs
    return None
