"""The verdicts of a run. Observation decides; the source only relates rows that the run saw but could not match."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from heldout.auditing.enrichment import OVERLAP_GAPS
from heldout.auditing.join import RuleResult
from heldout.auditing.sources import Site
from heldout.findings import Verdict
from heldout.gaps import Gap, GapReason
from heldout.location import Location
from heldout.rules import compute_verdicts, find_assumed_disjoint, merge_verdicts
from heldout.rules.verdicts import create_verdict, find_gap, find_leaking
from heldout.trace import Evaluation, Trace

if TYPE_CHECKING:
    from heldout.runtime.replay.run import Run


class RunVerdicts:
    def __init__(self, run: Run | None, trace: Trace, inferred: Sequence[Trace]) -> None:
        self._trace, self._inferred_traces = trace, inferred
        self._observed = {verdict.at: verdict for verdict in compute_verdicts(trace, ())}
        static_verdicts = merge_verdicts(verdict for one in inferred for verdict in compute_verdicts(one, ()))
        self._inferred = {verdict.at: verdict for verdict in static_verdicts}
        self._inferred_evaluations: dict[Location, list[Evaluation]] = defaultdict(list)
        for evaluation in (evaluation for one in inferred for evaluation in one.evaluations):
            self._inferred_evaluations[evaluation.at].append(evaluation)
        self._fit_sites = {fit.at.site for fit in run.fit_details} if run else set()
        self._step_sites = {step.at.site for step in run.step_details} if run else set()
        uses = [*(run.predictions.all if run else ()), *trace.evaluations]
        self._used_fit_sites = {use.fit.at.site for use in uses if use.fit}
        self._without_fit = {evaluation.at for evaluation in trace.evaluations if evaluation.fit is None}
        self._incomparable = {one.at for one in trace.evaluations if not (run and _is_comparable(run, one))}
        self._incomparable.update(trace.untraced)
        self._locations = self._align_locations()
        self._confirmed_by_source: set[Location] = set()

    def _align_locations(self) -> dict[Location, Location]:
        """Map observed locations to those of the source, where the two point at different parts of the code."""
        by_site: dict[Site, Location] = {}
        by_origin: dict[object, Location] = {}
        for at in self._inferred:
            if at not in self._observed:
                by_site.setdefault(at.site, at)
                for evaluation in self._inferred_evaluations[at]:
                    by_origin.setdefault(_get_origin_key(evaluation), at)
        unmatched = [at for at in self._observed if at not in self._inferred]
        locations = {at: by_site[at.site] for at in unmatched if at.site in by_site}
        # The run sees a score that is computed by arithmetic only as a call of `predict`.
        for evaluation in self._trace.evaluations:
            key = _get_origin_key(evaluation)
            if (
                evaluation.metric == "predictions"
                and key
                and key in by_origin
                and evaluation.at not in self._inferred
            ):
                locations.setdefault(evaluation.at, by_origin[key])
        return locations

    def compute(self, results: Sequence[RuleResult], has_run: Callable[[Location], bool]) -> list[Verdict]:
        verdicts = []
        for observed in self._observed.values():
            at = self._locations.get(observed.at, observed.at)
            if (
                observed.status == "unverified"
                and observed.at not in self._without_fit
                and (
                    self._confirm(at)
                    or (observed.at not in self._incomparable and self._lacks_only_overlap(at))
                )
            ):
                observed = Verdict(at, "verified")
            if observed.status == "verified" and (gap := self._find_step_gap(at)):
                observed = create_verdict(at, gap)
            verdicts.append(observed._replace(at=at))
        locations = {verdict.at for verdict in verdicts}
        for at in self._inferred:
            if at not in locations and has_run(at):
                locations.add(at)
                verdicts.append(create_verdict(at, None if self._confirm(at) else self._find_gap(at)))
        verdicts += [
            Verdict(at, "leaking") for at in self._find_affected(results) if at in locations or has_run(at)
        ]
        return merge_verdicts(verdicts)

    def list_assumed_disjoint(self) -> tuple[str, ...]:
        """Return the input files whose disjointness the verdicts from `compute` depend on."""
        evaluations = [
            evaluation for at in self._confirmed_by_source for evaluation in self._inferred_evaluations[at]
        ]
        return tuple(sorted(find_assumed_disjoint(Trace("static", evaluations=evaluations))))

    def _find_affected(self, results: Sequence[RuleResult]) -> set[Location]:
        affected = set()
        for trace in (self._trace, *self._inferred_traces):
            evaluations = set(trace.evaluations)
            own_results = [result for result in results if not evaluations.isdisjoint(result[1].evaluations)]
            affected |= {evaluation.at for evaluation in find_leaking(trace, own_results)}
        return {self._locations.get(at, at) for at in affected}

    def _confirm(self, at: Location) -> bool:
        """Whether the source verifies `at`, for a model whose training and use the run observed."""
        inferred = self._inferred.get(at)
        is_confirmed = (
            inferred is not None
            and inferred.status == "verified"
            and any(
                evaluation.fit and evaluation.fit.at.site in self._used_fit_sites
                for evaluation in self._inferred_evaluations[at]
            )
        )
        if is_confirmed:
            self._confirmed_by_source.add(at)
        return is_confirmed

    def _lacks_only_overlap(self, at: Location) -> bool:
        """Whether the source shows everything but which rows were selected, which their content then shows."""
        evaluations = self._inferred_evaluations[at]
        return bool(evaluations) and all(
            (evaluation.fit or not evaluation.features.steps)  # without the fit, no rule checks those steps
            and all(
                gap is None or gap.reason in OVERLAP_GAPS
                for gap in (
                    find_gap(evaluation),
                    evaluation.features.gap,
                    evaluation.fit.features.gap if evaluation.fit else None,
                )
            )
            for evaluation in evaluations
        )

    def _find_step_gap(self, at: Location) -> Gap | None:
        """Return the gap of a statistic that the run did not observe, and whose rows the source leaves open."""
        gaps = filter(None, map(find_gap, self._inferred_evaluations[at]))
        return next(
            (
                gap
                for gap in gaps
                if gap.reason is GapReason.UNKNOWN_STEP_ROWS and gap.at.site not in self._step_sites
            ),
            None,
        )

    def _find_gap(self, at: Location) -> Gap:
        """Return why the run cannot verify an evaluation that only the source shows."""
        for evaluation in self._inferred_evaluations[at]:
            if fit := evaluation.fit:
                if fit.at.site not in self._fit_sites:
                    return Gap(GapReason.UNOBSERVED_FIT, fit.at, fit.name)
                return Gap(GapReason.UNOBSERVED_ROWS, at, evaluation.features.name or "the evaluation")
        return Gap(GapReason.UNOBSERVED_PREDICTIONS, at, "")


def _is_comparable(run: Run, evaluation: Evaluation) -> bool:
    """Whether a row in both the scored and the training table would have had one fingerprint."""
    if evaluation.fit is None or (evaluation.gap and evaluation.gap.reason is not GapReason.UNMATCHED_ROWS):
        return False
    test_lineage, train_lineage = (
        run.evaluation_details[evaluation].lineage,
        run.fit_details[evaluation.fit].lineage,
    )
    return test_lineage.source.width == train_lineage.source.width


def _get_origin_key(evaluation: Evaluation) -> object:
    """Return what both analysers know of the model and the held-out rows, or None."""
    origin = evaluation.features.rows.origin
    if evaluation.fit and origin.split and origin.set_aside:
        return evaluation.fit.at.site, origin.split.at.site
    return None
