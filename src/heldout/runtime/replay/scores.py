"""Recompute an observed score on a subset of its rows, without calling the user's model."""

from math import sqrt
from typing import Any

import numpy as np

from heldout.runtime.instrumentation.metric_calls import METRIC_EVALUATOR, MetricCall
from heldout.runtime.instrumentation.records import MetricResult

Interval = tuple[float, float]
_JACKKNIFE_GROUPS, _T_QUANTILE, _Z_QUANTILE = 12, 2.201, 1.96
_MAX_JACKKNIFE_ROWS = 2_400


def is_lower_better(metric: str) -> bool:
    return not metric.startswith("neg_") and metric.endswith(("_error", "_loss", "_deviance"))


def rescore(metric_result: MetricResult, rows: Any) -> float | None:
    """Return None if the metric is undefined on `rows`."""
    if metric_result.function is None or not len(labels := metric_result.labels[rows]):
        return None
    if (is_correct := get_correct_mask(metric_result)) is not None:
        return float(is_correct[rows].mean())
    call = MetricCall(metric_result.function, labels, metric_result.predictions[rows], metric_result.options)
    return METRIC_EVALUATOR.get()(call)


def get_correct_mask(metric_result: MetricResult) -> Any:
    """For normalised accuracy, return whether each prediction is correct. Otherwise return None."""
    if metric_result.is_plain_accuracy:
        return metric_result.labels.ravel() == metric_result.predictions.ravel()
    return None


def compute_confidence_interval(metric_result: MetricResult, rows: Any = slice(None)) -> Interval | None:
    """Return a 95% interval: Wilson's for accuracy, otherwise from a jackknife with 12 groups."""
    if (
        value := rescore(metric_result, rows) if not isinstance(rows, slice) else metric_result.value
    ) is None:
        return None
    if metric_result.function is None:
        return None
    positions = np.arange(len(metric_result.labels))[rows]
    size = len(positions)
    if get_correct_mask(metric_result) is not None:
        centre = (value + _Z_QUANTILE**2 / (2 * size)) / (1 + _Z_QUANTILE**2 / size)
        half_width = (
            _Z_QUANTILE
            * sqrt(value * (1 - value) / size + _Z_QUANTILE**2 / (4 * size**2))
            / (1 + _Z_QUANTILE**2 / size)
        )
        return max(centre - half_width, 0), min(centre + half_width, 1)
    if size < _JACKKNIFE_GROUPS:
        return None
    sample = np.random.default_rng(0).permutation(positions)[:_MAX_JACKKNIFE_ROWS]
    groups = np.arange(len(sample)) % _JACKKNIFE_GROUPS
    values = [rescore(metric_result, sample[groups != group]) for group in range(_JACKKNIFE_GROUPS)]
    if None in values:
        return None
    half_width = (
        _T_QUANTILE * float(np.std(np.array(values))) * sqrt((_JACKKNIFE_GROUPS - 1) * len(sample) / size)
    )
    if not half_width > 1e-12:  # a perfect score has no variance
        return None
    low = value - half_width if not is_lower_better(metric_result.metric) else max(value - half_width, 0)
    return low, min(value + half_width, 1) if metric_result.metric.endswith(
        "_score"
    ) and value <= 1 else value + half_width
