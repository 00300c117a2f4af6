"""The diagram of a run: its own trace, with the file names that the source shows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from heldout.auditing.counterparts import Counterparts
from heldout.auditing.join import RuleResult
from heldout.diagrams import Diagram
from heldout.findings import Verdict
from heldout.rules.diagram import DiagramBuilder
from heldout.trace import Rows, Trace

if TYPE_CHECKING:
    from heldout.runtime.replay.run import Run

MAX_COMPARED_ROW_SETS = 64


class _Ancestry:
    """Rows that no observed splitter made derive from the smallest known set that contains them."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._by_split = {observed.split: observed.rows for observed in run.splits}
        known: list[Rows] = [rows for observed in run.splits for rows in (observed.rows, *observed.subsets)]
        known += [step.rows for step in run.step_details]
        known += [resample.rows for resample in run.matcher.resamples]
        known += [fit.features.rows for fit in run.fit_details]
        known += [evaluation.features.rows for evaluation in run.evaluation_details]
        distinct = list({rows: None for rows in known if not rows.origin.is_fold})[:MAX_COMPARED_ROW_SETS]
        self._known = [rows for rows in distinct if self._find_resampled(rows) is None]

    def _find_resampled(self, rows: Rows) -> Rows | None:
        """Return the rows that `rows` extend by synthetic ones."""
        for resample, synthetic in self._run.synthetic_rows.items():
            if synthetic.overlaps(rows) and resample.rows.within(rows):
                return resample.rows
        return None

    def find_parents(self, rows: Rows) -> list[Rows]:
        split = rows.origin.split
        if split in self._by_split:
            return [self._by_split[split]]
        if resampled := self._find_resampled(rows):
            return [resampled]
        containers = [other for other in self._known if rows.within(other)]
        # Of equal sets, the first stands for the others.
        first_equal = next((other for other in containers if other.within(rows)), rows)
        if not split and first_equal is not rows:
            return [first_equal]
        larger = [other for other in containers if not other.within(rows)]
        return sorted(larger, key=lambda other: other.size or 0)[:1]


def build_run_diagram(
    run: Run | None,
    trace: Trace,
    verdicts: Sequence[Verdict],
    counterparts: Counterparts,
    results: Sequence[RuleResult],
    programs: Sequence[str],
) -> Diagram:
    """`programs` are in the order of the run."""
    builder = DiagramBuilder(_Ancestry(run).find_parents) if run else DiagramBuilder()
    builder.add_trace(trace, results, verdicts)
    for inferred, matches in counterparts.items():
        for observed in matches[:1]:
            builder.add_input_files(observed.features.rows, inferred.features.rows.input_files)
            if observed.fit and inferred.fit:
                builder.add_input_files(observed.fit.features.rows, inferred.fit.features.rows.input_files)
    return builder.build(programs[-1] if programs else "", programs)
