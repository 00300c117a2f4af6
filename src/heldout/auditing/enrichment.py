"""Give a run what only the source shows: scores computed by hand, the roles of rows, and choices."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from heldout.auditing.counterparts import Counterparts, match_evaluations
from heldout.auditing.folds import infer_folds
from heldout.gaps import GapReason
from heldout.trace import Choice, Evaluation, Trace

if TYPE_CHECKING:
    from heldout.runtime.replay.run import Run

OVERLAP_GAPS = frozenset({GapReason.UNKNOWN_OVERLAP, GapReason.UNKNOWN_SPLIT})


def build_enriched_trace(
    run: Run, evaluations: Sequence[Evaluation], choices: Sequence[Choice], whole_program: bool
) -> tuple[Trace, Counterparts]:
    """`evaluations` and `choices` are those that the analyser found in the code that ran."""
    run.collect_evaluations(evaluations)
    counterparts = match_evaluations(run, evaluations)
    for inferred, matches in counterparts.items():
        for observed in matches:
            _adopt_origin(run, observed, inferred)
            if _may_overlap_in_one_table(inferred) and not is_rebuilt(run, observed, inferred):
                run.identify_equal_rows(observed)
    infer_folds(run)
    trace = run.build_trace(whole_program)
    observed_sites = {choice.at.site for choice in trace.choices}
    for choice in choices:
        scores = {
            observed: None for inferred in choice.evaluations for observed in counterparts.get(inferred, ())
        }
        if scores and choice.at.site not in observed_sites and choice.searched is None:
            order = min(evaluation.order for evaluation in scores)
            trace.choices.append(
                Choice(
                    choice.at,
                    order,
                    choice.kind,
                    choice.what,
                    tuple(scores),
                    setting=choice.setting,
                    option=choice.option,
                )
            )
    trace.choices.sort(key=lambda choice: choice.order)
    return trace, counterparts


def is_rebuilt(run: Run, observed: Evaluation, inferred: Evaluation) -> bool:
    """Whether the scored frame was built anew from exported values. Like an input file, it has rows of its own."""
    index = run.evaluation_details[observed].lineage.source.index
    return inferred.features.is_exported and index is not None and index[0] == "frame"


def _adopt_origin(run: Run, observed: Evaluation, inferred: Evaluation) -> None:
    rows, origin = run.evaluation_details[observed].lineage.rows, inferred.features.rows.origin
    own = rows.origin
    if rows in run.declared or not origin.at or (own.split and own.name and (own.role or not origin.role)):
        return
    split = own.split or (origin.split and origin.split._replace(order=observed.order, shuffled=False))
    if own.role and not origin.role:
        origin = origin._replace(name=own.name, role=own.role)
    rows.set_origin(origin._replace(split=split, set_aside=origin.set_aside or own.set_aside))


def _may_overlap_in_one_table(inferred: Evaluation) -> bool:
    """Whether the scored rows and the training rows are selections from one table that may share rows."""
    features, fit = inferred.features, inferred.fit
    if any(gap and gap.reason not in OVERLAP_GAPS for gap in (features.gap, fit and fit.features.gap)):
        return False
    if fit is None:
        return inferred.gap is not None and inferred.gap.reason in OVERLAP_GAPS
    # A random split would put as many duplicates on one side as across both, which the run tests for.
    is_random = (split := features.rows.origin.split) is not None and split.shuffled
    return not features.resamples and (is_random or features.rows.overlaps(fit.features.rows) is not False)
