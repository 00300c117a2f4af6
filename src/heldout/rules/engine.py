"""Runs the rules over a trace, and keeps one finding for each mistake."""

from collections.abc import Callable, Collection, Iterable

from heldout.conditions import ALWAYS, PathCondition, conjoin_conditions
from heldout.findings import LEVELS, Evidence, Finding, combine_mistakes
from heldout.rules import calls
from heldout.rules.observed import format_names
from heldout.rules.protocol import Protocol, get_condition
from heldout.rules.rule import Breach, Rule
from heldout.rules.verdicts import find_gap
from heldout.trace import Evaluation, Trace


def run_rules(
    trace: Trace, rules: Iterable[Rule], find_call: Callable[[Breach], Evidence | None] = calls.find_call
) -> list[tuple[Finding, Breach]]:
    """Pass every rule, selected or not: a mistake must not change its code when one is switched off."""
    if not (trace.evaluations or trace.choices or trace.observations):
        return []
    protocol = Protocol(trace)
    explained: set[object] = set()
    results: dict[object, tuple[Finding, Breach]] = {}
    for rule in sorted(rules, key=lambda rule: rule.precedence):
        causes: set[object] = set()
        for breach in rule.check(protocol):
            if not explained.isdisjoint(breach.causes) or not (paths := _list_feasible_paths(breach)):
                continue
            finding = Finding(
                rule.code, rule.name, breach.level or rule.level, breach.at, breach.message, breach.label,
                breach.why, breach.remedy, breach.evidence, (trace.seen_by,),
                precedence=rule.precedence, family=rule.family, columns=breach.columns, details=breach.details,
            )  # fmt: skip
            if cause := breach.earlier_cause:
                evidence = (one for one in finding.evidence if one.at != cause)
                finding = finding._replace(at=cause, evidence=tuple(evidence), fit_at=breach.at)
            if finding.level == "error" and all(scored and scored.is_guessed for scored, _ in paths):
                finding = finding._replace(level="warning")
            if options := _find_opt_in_options(trace, paths):
                verb = "is" if len(options) == 1 else "are"
                message = f"{finding.message}, if {format_names(options)} {verb} overridden"
                finding = finding._replace(level="note", message=message)
            else:
                causes.update(breach.causes)
            if not cause and (call := find_call(breach)) and call.at.site != finding.at.site:
                finding = finding._replace(call=call, evidence=(call, *finding.evidence))
            key = rule.code, finding.at, finding.mistake_at
            known = results.get(key)
            if known is None or LEVELS.index(finding.level) > LEVELS.index(known[0].level):
                results[key] = finding, breach
        explained |= causes
    return list(results.values())


def _list_feasible_paths(breach: Breach) -> list[tuple[Evaluation | None, PathCondition]]:
    """Return each evaluation that can run together with the causes of `breach`, with the condition for that."""
    causes = [getattr(cause, "condition", ALWAYS) for cause in breach.causes]
    evaluations: Iterable[Evaluation | None] = breach.evaluations or [None]
    paths = (
        (scored, conjoin_conditions([*causes, get_condition(scored) if scored else ALWAYS]))
        for scored in evaluations
    )
    return [(scored, condition) for scored, condition in paths if condition is not None]


def _find_opt_in_options(trace: Trace, paths: list[tuple[Evaluation | None, PathCondition]]) -> list[str]:
    """Return the options without which the leak cannot occur, if the evaluation is verified by default."""
    if not all(condition.overridden_options for _, condition in paths):
        return []
    locations = {scored.at for scored, _ in paths if scored}
    by_default = [
        scored
        for scored in trace.evaluations
        if scored.at in locations and not get_condition(scored).overridden_options
    ]
    return paths[0][1].overridden_options if by_default and not any(map(find_gap, by_default)) else []


def _get_sort_key(finding: Finding) -> tuple[object, ...]:
    # A note of an opt-in path must not hide a finding, and the finding of a run has the counts and the cost.
    level = -LEVELS.index(finding.level)
    return (
        finding.level == "note",
        finding.precedence,
        level,
        "runtime" not in finding.seen_by,
        finding.at.column,
        finding.mistake_at.site,
    )


def _group_by_file(mistakes: Collection[Finding]) -> Iterable[list[Finding]]:
    """Each file that misuses a helper gets its own finding. A mistake without a call joins the first."""
    first_path = next((mistake.call.at.path for mistake in mistakes if mistake.call), "")
    groups: dict[str, list[Finding]] = {}
    for mistake in mistakes:
        groups.setdefault(mistake.call.at.path if mistake.call else first_path, []).append(mistake)
    return groups.values()


def merge(findings: Iterable[Finding]) -> list[Finding]:
    """Keep one finding for each leak on a line and each calling file, whichever traces reach it, in source order."""
    kept: dict[object, dict[object, Finding]] = {}
    for finding in sorted((mistake for one in findings for mistake in one.mistakes), key=_get_sort_key):
        by_call = kept.setdefault((finding.at.site, finding.family or finding.code), {})
        first = by_call.setdefault(finding.mistake_at.site, finding)
        seen_by = tuple(sorted({*first.seen_by, *finding.seen_by}, reverse=True))
        by_call[finding.mistake_at.site] = first._replace(seen_by=seen_by, cost=first.cost or finding.cost)
    combined = (
        combine_mistakes(group) for by_call in kept.values() for group in _group_by_file(by_call.values())
    )
    return sorted(
        combined,
        key=lambda finding: (finding.at.site, finding.at.column, finding.code, finding.mistake_at.site),
    )
