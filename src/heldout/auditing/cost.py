"""Estimate the cost of a leak from the predictions that the run has already made."""

import numpy as np

from heldout.auditing.selection_bias import estimate_selection_cost
from heldout.findings import Cost, Finding
from heldout.rules import Breach
from heldout.rules.protocol import lineage
from heldout.runtime.instrumentation.records import MetricResult
from heldout.runtime.replay.run import Run
from heldout.runtime.replay.scores import compute_confidence_interval, rescore
from heldout.tables.arrays import Mask
from heldout.trace import Evaluation
from heldout.trace.observations import Duplicates, NearDuplicates, SharedGroups

_MIN_CLEAN_ROWS = 20
_MAX_CLASS_SHARE_DIFFERENCE = 0.15
_CLEAN_ROW_DESCRIPTIONS = {
    "HO201": "that the model never saw",
    "HO202": "that the model never saw",
    "HO203": "that the model never saw",
    "HO402": "that repeat no training row",
    "HO407": "not found to copy a training row",
    "HO403": "of groups that the model never saw",
}


def attach_cost(finding: Finding, breach: Breach, run: Run) -> Finding:
    if finding.code in ("HO301", "HO302", "HO303", "HO304"):
        return finding._replace(cost=estimate_selection_cost(_find_competing_results(breach, run)))
    if finding.code in _CLEAN_ROW_DESCRIPTIONS:
        return finding._replace(cost=_estimate_overlap_cost(finding.code, breach.evaluations[0], run))
    return finding


def _find_competing_results(breach: Breach, run: Run) -> list[MetricResult]:
    """Return the largest group of scores with the same metric, options and rows."""
    groups: dict[object, dict[int, MetricResult]] = {}
    for evaluation in breach.evaluations:
        metric_result = run.evaluation_details[evaluation].metric_result
        if metric_result and metric_result.function and np.isfinite(metric_result.value or 0):
            key = (
                metric_result.metric,
                repr(metric_result.options),
                id(metric_result.labels),
                evaluation.features.rows,
            )
            groups.setdefault(key, {})[id(metric_result.predictions)] = metric_result
    return list(max(groups.values(), key=len).values()) if groups else []


def _estimate_overlap_cost(code: str, evaluation: Evaluation, run: Run) -> Cost | None:
    details, fit = run.evaluation_details[evaluation], evaluation.fit
    same_rows_results = (
        run.evaluation_details[other].metric_result
        for other in run.evaluation_details
        if other.fit is fit and run.evaluation_details[other].lineage is details.lineage
    )
    metric_results = [
        candidate for candidate in same_rows_results if candidate and candidate.value is not None
    ]
    metric_result = next(
        (candidate for candidate in metric_results if candidate.function),
        metric_results[0] if metric_results else None,
    )
    if metric_result is None or metric_result.value is None or fit is None:
        return None

    def create_unmeasured_cost(reason: str) -> Cost:
        assert metric_result is not None and metric_result.value is not None
        return Cost(metric_result.metric, metric_result.value, None, reason)

    if code == "HO202" and run.synthetic_rows.keys() & fit.features.resamples:
        return create_unmeasured_cost(
            "any held-out row may have synthetic relatives in training; try `heldout measure`"
        )
    is_contaminated: Mask = np.zeros(details.lineage.rows.size, bool)
    for previous_fit in lineage(fit):
        is_contaminated |= details.lineage.rows.get_membership_mask(
            run.fit_details[previous_fit].lineage.rows
        )
    for kind in {"HO402": (Duplicates,), "HO403": (SharedGroups,), "HO407": (NearDuplicates,)}.get(code, ()):
        is_contaminated |= run.observer.contaminated[kind, evaluation]
    clean = np.flatnonzero(~is_contaminated)
    if len(clean) < _MIN_CLEAN_ROWS:
        return create_unmeasured_cost(
            f"there are {len(clean) or 'no'} held-out rows {_CLEAN_ROW_DESCRIPTIONS[code]}"
        )
    if metric_result.function is None or len(metric_result.labels) != len(is_contaminated):
        return create_unmeasured_cost("the predictions behind this score were not seen")
    if (clean_score := rescore(metric_result, clean)) is None:
        return create_unmeasured_cost(
            f"the metric is undefined on the {len(clean):,} rows {_CLEAN_ROW_DESCRIPTIONS[code]}"
        )
    method = f"on the {len(clean):,} rows {_CLEAN_ROW_DESCRIPTIONS[code]}"
    if details.labels and details.labels.class_counts and _has_different_class_balance(metric_result, clean):
        method += ", whose different mix of classes may explain part of the difference"
    bounds = compute_confidence_interval(metric_result, clean)
    within_noise = (
        bounds[0] <= metric_result.value <= bounds[1] if bounds else clean_score == metric_result.value
    )
    return Cost(metric_result.metric, metric_result.value, clean_score, method, bounds, within_noise)


def _has_different_class_balance(metric_result: MetricResult, clean: np.ndarray) -> bool:
    _, classes = np.unique(metric_result.labels.ravel(), return_inverse=True)
    before, after = (
        np.bincount(labels, minlength=classes.max() + 1) / len(labels) for labels in (classes, classes[clean])
    )
    return bool(np.abs(before - after).max() > _MAX_CLASS_SHARE_DIFFERENCE)
