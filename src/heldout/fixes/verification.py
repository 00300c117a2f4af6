"""A finding also disappears when the analyser loses track of the rows. That must not count as a fix."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from heldout.libraries import Libraries
from heldout.rules.verdicts import find_gap
from heldout.sources import Source
from heldout.static.analysis import analyse
from heldout.static.facts import Facts


class Coverage(NamedTuple):
    traced_count: int  # evaluations that have no gap and are disjoint from the training rows
    unknown_count: int  # evaluations and steps whose rows are not known, and analyses that stopped early

    def is_at_least(self, other: Coverage) -> bool:
        return self.traced_count >= other.traced_count and self.unknown_count <= other.unknown_count


def measure_coverage(
    programs: Iterable[Source], libraries: Libraries, read: Callable[[Path], Source], facts: Facts
) -> Coverage:
    traced, unknown, problem_count = set(), set(), 0
    for program in programs:
        analysis = analyse(program, libraries, read, facts=facts)
        problem_count += len(analysis.problems)
        for trace in analysis.traces:
            unknown.update(trace.untraced)
            for evaluation in trace.evaluations:
                rows = evaluation.features.rows
                if find_gap(evaluation) or not evaluation.fit or evaluation.fit.features.rows.overlaps(rows):
                    continue
                traced.add(evaluation.at)
                steps = evaluation.fit.features.steps
                unknown.update(step.at for step in steps if step.rows.overlaps(rows) is None)
    return Coverage(len(traced), len(unknown) + problem_count)
