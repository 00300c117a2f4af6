"""Pair each evaluation that the analyser found with the evaluations that the run made of it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from heldout.auditing.sources import Site
from heldout.runtime.replay.call_descriptions import has_callers
from heldout.trace import Evaluation, Rows

if TYPE_CHECKING:
    from heldout.runtime.replay.run import Run

type Counterparts = dict[Evaluation, list[Evaluation]]


def match_evaluations(run: Run, inferred: Sequence[Evaluation]) -> Counterparts:
    """One line, in a helper or a loop, may score the training rows, the validation rows and the test rows."""
    by_site: dict[Site, list[Evaluation]] = defaultdict(list)
    for evaluation in run.evaluation_details:
        by_site[evaluation.at.site].append(evaluation)
    groups: dict[tuple[Evaluation, ...], list[Evaluation]] = defaultdict(list)
    for evaluation in inferred:
        groups[_list_candidates(run, evaluation, by_site[evaluation.at.site])].append(evaluation)
    counterparts: Counterparts = {}
    for candidates, members in groups.items():
        counterparts |= _pair_by_rows(members, candidates)
    return counterparts


def _list_candidates(run: Run, inferred: Evaluation, observed: list[Evaluation]) -> tuple[Evaluation, ...]:
    if fit := inferred.fit:
        observed = [one for one in observed if not one.fit or one.fit.at.site == fit.at.site] or [
            one for one in observed if one.fit in run.calibrated_fits
        ]
    observed = [one for one in observed if one.at == inferred.at] or observed
    callers = inferred.prediction.callers
    observed = [
        one for one in observed if has_callers(run.evaluation_details[one].prediction_stack, callers)
    ] or observed
    if key := _get_split_key(inferred.features.rows):
        observed = [one for one in observed if _get_split_key(one.features.rows) == key] or observed
    return tuple(observed)


def _get_split_key(rows: Rows) -> object:
    return (rows.origin.split.at.site, rows.origin.set_aside) if rows.origin.split else None


def _pair_by_rows(inferred: list[Evaluation], observed: tuple[Evaluation, ...]) -> Counterparts:
    """The analyser follows the path of the run, so both meet the sets of rows in the same order."""
    inferred_by_rows: dict[object, list[Evaluation]] = defaultdict(list)
    for evaluation in inferred:
        origin = evaluation.features.rows.origin
        inferred_by_rows[origin.at, *origin[2:]].append(evaluation)
    observed_by_rows: dict[Rows, list[Evaluation]] = defaultdict(list)
    for evaluation in observed:
        observed_by_rows[evaluation.features.rows].append(evaluation)
    if len(inferred_by_rows) == len(observed_by_rows):
        pairs = zip(inferred_by_rows.values(), observed_by_rows.values(), strict=True)
        return {evaluation: matches for members, matches in pairs for evaluation in members}

    def is_instance(own: Rows, other: Evaluation) -> bool:
        """Whether `other` is one of the folds, batches or resamples for which `own` stands."""
        rows = other.features.rows
        if rows.origin.split:
            return _get_split_key(rows) == _get_split_key(own)
        return len(inferred_by_rows) == 1 and not (other.fit and rows.within(other.fit.features.rows))

    return {one: [other for other in observed if is_instance(one.features.rows, other)] for one in inferred}
