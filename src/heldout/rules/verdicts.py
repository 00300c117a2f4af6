"""The verdict of each evaluation, for the analyser and the auditor alike."""

from collections import defaultdict
from collections.abc import Iterable

from heldout.findings import Finding, Status, Verdict
from heldout.gaps import Gap, GapReason
from heldout.location import Location
from heldout.rules.protocol import Protocol, get_condition
from heldout.rules.rule import Breach
from heldout.trace import Evaluation, Features, Fit, Resample, Rows, Step, Trace

_SEVERITY: dict[Status, int] = {"verified": 1, "unverified": 2, "leaking": 3}
_CALLER_GAPS = frozenset({GapReason.UNKNOWN_ARGUMENT, GapReason.UNREACHED})


def find_gap(evaluation: Evaluation) -> Gap | None:
    """Return the reason why `evaluation` cannot be verified, or None if it can."""
    fit, features = evaluation.fit, evaluation.features
    if gap := evaluation.gap or features.gap:
        return gap
    if fit is None:
        return Gap(GapReason.UNKNOWN_FIT, evaluation.at, "model")
    # A score on the training part claims nothing about unseen rows, whichever of its rows the model saw.
    is_training_score = features.rows.origin.role == fit.features.rows.origin.role == "train"
    if (
        fit.features.gap is None
        and not is_training_score
        and features.rows.overlaps(fit.features.rows) is None
    ):
        split = features.rows.origin.split
        return Gap(GapReason.UNKNOWN_OVERLAP, split.at if split else evaluation.at, features.name or "rows")
    return fit.features.gap or _find_step_gap(features, fit.features)


def _find_step_gap(scored: Features, trained: Features) -> Gap | None:
    """No rule fires for a step that may or may not have seen the scored rows, which does not clear it."""
    undecided = (step for step in trained.steps if step.rows.overlaps(scored.rows) is None)
    step = min(undecided, key=lambda step: step.order, default=None)
    # The rows of a table of group summaries have no source, and those summaries are its own values.
    has_source = scored.rows.origin.at is not None or len(scored.rows.parents) > 1
    return Gap(GapReason.UNKNOWN_STEP_ROWS, step.at, step.what) if step and has_source else None


def find_leaking(trace: Trace, results: Iterable[tuple[Finding, Breach]]) -> list[Evaluation]:
    """Return the evaluations that the errors and warnings in `results` apply to.

    A rule reports a mistake once, with one evaluation, so the others that the mistake affects are added.
    """
    failures = [(finding, breach) for finding, breach in results if finding.level != "note"]
    if not failures:
        return []
    if any(finding.code == "HO204" for finding, _ in failures):
        return list(trace.evaluations)
    blamed = {at.site for finding, breach in failures for at in (finding.at, breach.at)}
    named = {evaluation for _, breach in failures for evaluation in breach.evaluations}
    named_rows: dict[Fit | None, set[Rows]] = defaultdict(set)
    for evaluation in named:
        fit, rows = evaluation.fit, evaluation.features.rows
        # A fit that is blamed for its training rows affects only the evaluations that overlap those.
        if not (fit and fit.at.site in blamed and rows.overlaps(fit.features.rows)):
            named_rows[fit].add(rows)
    # The first blamed choice for each kind of model and set of rows that it was made on.
    first_choices = {
        (evaluation.fit.family, evaluation.features.rows): choice
        for choice in reversed(trace.choices)
        if choice.at.site in blamed and not named.isdisjoint(choice.evaluations)
        for evaluation in choice.evaluations
        if evaluation.fit
    }

    def is_affected(evaluation: Evaluation, fit: Fit) -> bool:
        rows, condition = evaluation.features.rows, evaluation.condition
        causes: set[Step | Resample] = {
            *fit.features.steps,
            *fit.features.resamples,
            *evaluation.features.steps,
        }
        blamed_causes = [cause for cause in causes if cause.at.site in blamed and cause.rows.overlaps(rows)]
        feasible_causes = [cause for cause in blamed_causes if condition.is_compatible(cause.condition)]
        avoids_causes = bool(blamed_causes) and not feasible_causes
        return (
            (not avoids_causes and any(map(rows.overlaps, named_rows.get(fit, ()))))
            or (fit.at.site in blamed and bool(fit.label_feature or rows.overlaps(fit.features.rows)))
            or bool(feasible_causes)
            or any(
                family == fit.family
                and evaluation.order > choice.order
                and condition.is_compatible(choice.condition)
                and rows.overlaps(steering_rows)
                for (family, steering_rows), choice in first_choices.items()
            )
        )

    named.update(evaluation for evaluation, fit in Protocol(trace).held_out if is_affected(evaluation, fit))
    return [evaluation for evaluation in trace.evaluations if evaluation in named]


def compute_verdicts(trace: Trace, results: Iterable[tuple[Finding, Breach]]) -> list[Verdict]:
    """Return one verdict for each evaluated location. `results` are those of the rules on `trace`."""
    verdicts = [Verdict(evaluation.at, "leaking") for evaluation in find_leaking(trace, results)]
    # A configuration that nothing in the project sets counts only where the default one has no evaluation.
    is_opt_in = [bool(get_condition(evaluation).overridden_options) for evaluation in trace.evaluations]
    by_default = {
        evaluation.at for evaluation, flag in zip(trace.evaluations, is_opt_in, strict=True) if not flag
    }
    verdicts += [
        create_verdict(evaluation.at, find_gap(evaluation))._replace(call_sites=_list_call_sites(evaluation))
        for evaluation, flag in zip(trace.evaluations, is_opt_in, strict=True)
        if not (flag and evaluation.at in by_default)
    ]
    evaluated = {evaluation.at for evaluation in trace.evaluations}
    for at in trace.untraced:
        if at in trace.gaps or at not in evaluated:
            gap = trace.gaps.get(at) or Gap(GapReason.UNKNOWN_PREDICTIONS, at, "the metric")
            verdicts.append(create_verdict(at, gap))
    return merge_verdicts(
        one for one in verdicts if one.status == "leaking" or one.at not in trace.superseded
    )


def _list_call_sites(evaluation: Evaluation) -> tuple[Location, ...]:
    """Return the call of the function that computes the score, if the program itself makes that call."""
    caller = evaluation.caller
    return (caller.at,) if caller and caller.at else ()


def create_verdict(at: Location, gap: Gap | None) -> Verdict:
    if gap is None:
        return Verdict(at, "verified")
    return Verdict(at, "unverified", gap.message, gap.at, gap.remedy, gap.reason in _CALLER_GAPS)


def _get_severity(verdict: Verdict) -> int:
    return 0 if verdict.needs_caller else _SEVERITY[verdict.status]


def merge_verdicts(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """Keep the most severe verdict of each location, in source order. One that needs a caller ranks last."""
    merged: dict[Location, Verdict] = {}
    call_sites: dict[Location, dict[Location, None]] = defaultdict(dict)
    for verdict in verdicts:
        call_sites[verdict.at] |= dict.fromkeys(() if verdict.needs_caller else verdict.call_sites)
        if _get_severity(verdict) > _get_severity(merged.setdefault(verdict.at, verdict)):
            merged[verdict.at] = verdict
    # Without a caller, `metric.score(...)` passes for an evaluation. With one, that lies in the called function.
    resolved = set().union(*call_sites.values())
    kept = (
        verdict._replace(call_sites=tuple(call_sites[at]))
        for at, verdict in merged.items()
        if not (verdict.needs_caller and at in resolved)
    )
    return sorted(kept, key=lambda verdict: (verdict.at.site, verdict.at.column))


def find_assumed_disjoint(trace: Trace) -> set[str]:
    """Return the input files that an evaluation's verdict assumes to share no rows."""
    paths: set[str] = set()
    for evaluation in trace.evaluations:
        if evaluation.fit is not None:
            scored, trained = evaluation.features.rows.input_files, evaluation.fit.features.rows.input_files
            if scored and trained and scored != trained:
                paths |= scored | trained
    return paths
