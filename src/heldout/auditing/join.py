"""Join what a run observed with what its source shows, by call site.

Observation overrules inference about which rows overlap and what ran. Choices and names come from the source.
"""

import ast
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from heldout.auditing.counterparts import Counterparts
from heldout.auditing.enrichment import is_rebuilt
from heldout.auditing.sources import Site, Sources
from heldout.findings import Finding
from heldout.rules import Breach, Protocol
from heldout.rules.protocol import lineage
from heldout.trace import Evaluation, Resample, Rows, Step, Trace
from heldout.trace.observations import Duplicates

if TYPE_CHECKING:
    from heldout.runtime.replay.lineage import TableLineage
    from heldout.runtime.replay.run import Run

RuleResult = tuple[Finding, Breach]
_PREPROCESSING_CODES = frozenset({"HO101", "HO102", "HO103", "HO104"})
_CHOICE_CODES = frozenset({"HO301", "HO302", "HO303"})
_ABSENCE_CODES = frozenset({"HO204", "HO304", "HO305"})
# The codes under which the other analyser reports the same leak when it has less information.
_SUBSUMED_CODES = {
    "HO203": {"HO201"},
    "HO202": {"HO201", "HO402", "HO403", "HO407"},
    "HO201": {"HO204", "HO402", "HO407"},
    "HO404": {"HO407"},
    "HO301": {"HO304", "HO305", "HO201"},
    "HO302": {"HO304", "HO305"},
    "HO303": {"HO304", "HO305", "HO201"},
}


class TraceJoin:
    def __init__(
        self, run: Run, trace: Trace, inferred: Sequence[Trace], counterparts: Counterparts, sources: Sources
    ) -> None:
        self._run, self._trace, self._inferred, self._sources = run, trace, inferred, sources
        self._counterparts = counterparts  # of the inferred evaluations that ran
        self._observed: dict[Site, list[Evaluation]] = defaultdict(list)
        for evaluation in trace.evaluations:
            self._observed[evaluation.at.site].append(evaluation)

    def _list_codes_needing_all_scores(self) -> frozenset[str]:
        """Return the rules that the source decides, because it has scores that the run did not observe."""
        unobserved = {one for one in self._counterparts if one.at.site not in self._observed}
        if not unobserved:
            return frozenset()
        has_final = any(not unobserved.isdisjoint(Protocol(trace).finals) for trace in self._inferred)
        return _ABSENCE_CODES | _CHOICE_CODES if has_final else _ABSENCE_CODES

    def _is_consequence(self, finding: Finding, breach: Breach, results: list[RuleResult]) -> bool:
        """Whether the overlap that another finding reports is the only cause of this one."""
        if finding.code in _PREPROCESSING_CODES:
            overlapping = {
                evaluation
                for other, other_breach in results
                if other.code in ("HO201", "HO202")
                for evaluation in other_breach.evaluations
            }
            return any(
                isinstance(step, Step)
                and evaluation.fit
                and step.rows.within(evaluation.fit.features.rows)
                and not evaluation.features.rows.within(step.rows)
                for step in breach.causes
                for evaluation in overlapping.intersection(breach.evaluations)
            )
        blamed = {other.at.site for other, _ in results if other.code == "HO202"}
        return finding.code in _SUBSUMED_CODES["HO202"] and any(
            resample.at.site in blamed
            for inferred in self._list_inferred(breach.evaluations[0])
            for resample in inferred.features.resamples
        )

    def _is_serial_similarity(self, finding: Finding, breach: Breach) -> bool:
        """Lags and rolling windows make the rows of a series similar without any copy."""
        if finding.code != "HO407":
            return False
        evaluation = breach.evaluations[0]
        has_time_order = any(
            inferred.features.time_orders and not inferred.features.resamples
            for inferred in self._list_inferred(evaluation)
        )
        return has_time_order and self._run.observer.is_serial_similarity(evaluation)

    def _list_inferred(self, observed: Evaluation) -> list[Evaluation]:
        return [inferred for inferred, matches in self._counterparts.items() if observed in matches]

    def reconcile(self, observed: list[RuleResult], inferred: list[RuleResult]) -> list[RuleResult]:
        inferred = [result for result in inferred if not self._is_refuted(*result)]
        withheld_codes = self._list_codes_needing_all_scores() - {finding.code for finding, _ in inferred}
        observed = [result for result in observed if result[0].code not in withheld_codes]
        if any(map(_is_split_in_source, self._counterparts)):
            observed = [result for result in observed if result[0].code != "HO204"]
        observed = [result for result in observed if not self._is_serial_similarity(*result)]
        results = []
        for finding, breach in observed:
            for other in inferred[:]:
                if needs_confirmation(other[1]) and finding.code not in ("HO402", "HO407"):
                    continue
                if breach.at.site == other[1].at.site and _are_other_calls(finding, other[0]):
                    continue
                if _affect_same_evaluation(breach, other[1]) and (
                    merged := self._merge_findings(finding, other[0])
                ):
                    finding = merged
                    breach = breach._replace(evaluations=(*breach.evaluations, *other[1].evaluations))
                    inferred.remove(other)
            results.append((finding, breach))
        results += [result for result in inferred if not needs_confirmation(result[1])]
        return [
            result
            for result in results
            if "static" in result[0].seen_by or not self._is_consequence(*result, results)
        ]

    def _merge_findings(self, observed: Finding, inferred: Finding) -> Finding | None:
        """Merge two findings of the same leak. Use the static location, where ignore comments are written."""
        both_analyzers = "static", "runtime"
        if observed.code in _PREPROCESSING_CODES or inferred.code in _PREPROCESSING_CODES:
            inside_transformer = any(
                isinstance(node, ast.FunctionDef) and node.name in ("fit", "fit_transform")
                for node in self._sources.list_enclosing_statements(inferred.at)
            )
            is_observed_step = inferred.at.site in {step.at.site for step in self._run.step_details}
            is_same_leak = (
                {observed.code, inferred.code} <= _PREPROCESSING_CODES
                and inside_transformer
                and not is_observed_step
            )
            return _relocate(observed, inferred) if is_same_leak else None
        if observed.code == inferred.code:
            is_distinct = observed.at.site != inferred.at.site and observed.code in (
                "HO301",
                "HO302",
                "HO303",
                "HO404",
            )
            return None if is_distinct else _relocate(observed, inferred)
        if observed.code in _SUBSUMED_CODES.get(inferred.code, ()):
            return inferred._replace(seen_by=both_analyzers, cost=observed.cost)
        return (
            observed._replace(seen_by=both_analyzers)
            if inferred.code in _SUBSUMED_CODES.get(observed.code, ())
            else None
        )

    def _pairs_other_iterations(self, inferred: Evaluation) -> bool:
        """Whether the source has several fits for this score, and the run only ever scored the others."""
        fits = [one.fit for one in self._observed[inferred.at.site] if one.fit]
        scored_sites = {earlier.at.site for fit in fits for earlier in lineage(fit)}
        possible_sites = {one.fit.at.site for one in self._counterparts if one.fit and one.at == inferred.at}
        return (
            inferred.fit is not None
            and inferred.fit.at.site not in scored_sites
            and all(fit.at.site in possible_sites for fit in fits)
            and any(fit.at.site == inferred.fit.at.site for fit in self._run.fit_details)
        )

    def _is_refuted(self, finding: Finding, breach: Breach) -> bool:
        if finding.code == "HO204" and any(not one.gap for one, _ in Protocol(self._trace).held_out):
            return True  # perhaps in another process
        if not all(evaluation.at.site in self._observed for evaluation in breach.evaluations):
            return False
        scores = [
            evaluation for inferred in breach.evaluations for evaluation in self._observed[inferred.at.site]
        ]
        fits = [evaluation.fit for evaluation in scores if evaluation.fit]
        if not scores or len(fits) < len(scores):
            return False
        if finding.code == "HO304":
            last = max(scores, key=lambda evaluation: evaluation.order)
            candidates = {fit for fit in fits if not fit.baseline}
            return len(candidates) < 2 or Protocol(self._trace).confirmed_after(
                last.order, last.features.rows
            )
        if finding.code in _PREPROCESSING_CODES and all(
            map(self._pairs_other_iterations, breach.evaluations)
        ):
            return True
        test_lineages = {self._run.evaluation_details[evaluation].lineage for evaluation in scores}
        if finding.code == "HO204":
            train_lineages = {self._run.fit_details[fit].lineage for fit in fits}
            return any(
                all(_are_known_disjoint(test_lineage, train_lineage) for train_lineage in train_lineages)
                for test_lineage in test_lineages
            )
        if finding.code == "HO202":
            # The run drops a resampling from the features of the evaluations that it cannot affect.
            resamples = [one for one in self._run.matcher.resamples if one.at.site == finding.at.site]
            return all(
                not evaluation.features.resamples
                and not evaluation.gap
                and any(evaluation.features.rows.overlaps(resample.rows) for resample in resamples)
                for evaluation in scores
            )
        if finding.code == "HO201":
            rebuilt = [one for one in scores if is_rebuilt(self._run, one, breach.evaluations[0])]
            if any((Duplicates, one) not in self._run.observer.contaminated for one in rebuilt):
                return False  # too few equal rows to tell from chance, so only the source shows them
            pairs = [
                (self._run.evaluation_details[evaluation].lineage, evaluation.fit)
                for evaluation in scores
                if evaluation.fit
            ]
            return all(
                not fit.continues and _are_known_disjoint(test_lineage, self._run.fit_details[fit].lineage)
                for test_lineage, fit in pairs
            )
        step_lineages = {
            details.lineage
            for step, details in self._run.step_details.items()
            if step.at.site == finding.at.site
        }
        if finding.code in _PREPROCESSING_CODES and step_lineages:
            return all(
                _are_known_disjoint(test_lineage, train_lineage)
                for test_lineage in test_lineages
                for train_lineage in step_lineages
            )
        return False


def _is_split_in_source(inferred: Evaluation) -> bool:
    """Masks may divide one table after the model is applied to all of it, which a run does not observe."""
    rows = inferred.features.rows
    if inferred.fit is None or rows.origin.split is None or inferred.features.gap:
        return False
    trained = inferred.fit.features.rows
    return rows.origin.at == trained.origin.at and rows.overlaps(trained) is False


def _are_other_calls(left: Finding, right: Finding) -> bool:
    return bool(left.call and right.call and left.call.at.site != right.call.at.site)


def _relocate(observed: Finding, inferred: Finding) -> Finding:
    """Return `observed` at the line and the call that `inferred` blames."""
    seen_by = "static", "runtime"
    if inferred.fit_at:  # only the source shows this cause, and only the run has counts
        details = observed.details if observed.fit_at else (f"{observed.message}.",)
        return inferred._replace(seen_by=seen_by, cost=observed.cost, details=details)
    evidence = [*filter(None, [inferred.call]), *(one for one in observed.evidence if one.stage != "call")]
    return observed._replace(at=inferred.at, call=inferred.call, evidence=tuple(evidence), seen_by=seen_by)


def needs_confirmation(breach: Breach) -> bool:
    return any(isinstance(cause, Resample) and cause.needs_confirmation for cause in breach.causes)


def _are_known_disjoint(left: TableLineage, right: TableLineage) -> bool:
    """Whether the tables are comparable and share no row."""
    rows: Rows = left.rows
    is_linked = left.is_linked and right.is_linked and not (left.parents or right.parents)
    is_comparable = is_linked or left.source.width == right.source.width
    return is_comparable and not rows.overlaps(right.rows)


def _affect_same_evaluation(left: Breach, right: Breach) -> bool:
    return not left.collect_sites().isdisjoint(right.collect_sites())
