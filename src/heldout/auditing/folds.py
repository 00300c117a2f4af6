"""Recognise folds that no splitter made, for a model that keeps its weights from one to the next."""

from typing import TYPE_CHECKING

from heldout.rules.protocol import lineage
from heldout.trace import Evaluation, Fit, Location, Split

if TYPE_CHECKING:
    from heldout.runtime.replay.run import Run


def infer_folds(run: Run) -> None:
    """One line scores two disjoint sets of rows, and before each the model is trained on the other."""
    first_by_location: dict[Location, tuple[Evaluation, Fit]] = {}
    for evaluation, details in run.evaluation_details.items():
        if (fit := evaluation.fit) is None:
            continue
        first, first_fit = first_by_location.setdefault(evaluation.at, (evaluation, fit))
        rows, first_rows = details.lineage.rows, run.evaluation_details[first].lineage.rows
        if fit.continues is None or fit is first_fit or rows.origin.split or rows.overlaps(first_rows):
            continue
        first_trained = [run.fit_details[one].lineage.rows for one in lineage(first_fit)]
        overlapping = [trained for trained in first_trained if rows.overlaps(trained)]
        if (
            overlapping
            and not any(map(first_rows.overlaps, first_trained))
            and any(first_rows.overlaps(one.features.rows) for one in lineage(fit))
        ):
            split = Split(evaluation.at, first_fit.order, folds=True)
            for side in (rows, first_rows, *overlapping):
                side.set_origin(side.origin._replace(split=split, set_aside=side not in overlapping))
