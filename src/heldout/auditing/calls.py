"""Find the call that passed the wrong rows to a function, for a leak that a run observed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from heldout.auditing.join import RuleResult
from heldout.auditing.sources import Site
from heldout.findings import Evidence
from heldout.rules import Breach
from heldout.rules.calls import find_blamed_event
from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.trace import Evaluation

if TYPE_CHECKING:
    from heldout.runtime.replay.run import Run


class CallFinder:
    """Where the source shows the leak too, its call is used, so that `check` and `run` name the same one."""

    def __init__(self, run: Run, inferred: Iterable[RuleResult]) -> None:
        self._run = run
        self._inferred: dict[Site, list[Evidence | None]] = defaultdict(list)
        for finding, breach in inferred:
            self._inferred[breach.at.site].append(finding.call)

    def find_call(self, breach: Breach) -> Evidence | None:
        run, event = self._run, find_blamed_event(breach)
        if isinstance(event, Evaluation):
            stack = run.evaluation_details[event].stack
        else:
            stack = run.stacks_by_order.get(event.order, ()) if event else ()
        if calls := self._inferred.get(breach.at.site):
            sites = {run.describer.describe((call_site,)).at.site for call_site in stack[1:]}
            return next((call for call in calls if call and call.at.site in sites), calls[0])
        split = breach.evaluations[0].features.rows.origin.split if breach.evaluations else None
        split_stack = run.stacks_by_order.get(split.order) if split else None
        return self._find_diverging_call(stack, split_stack) if split_stack else None

    def _find_diverging_call(self, stack: Stack, split_stack: Stack) -> Evidence | None:
        """Return the outermost call that leads to the blamed line and not to the split."""
        while stack and split_stack and stack[-1] == split_stack[-1]:
            stack, split_stack = stack[:-1], split_stack[:-1]
        if len(stack) < 2 or not split_stack:
            return None
        call = self._run.describer.describe(stack[-1:])
        return Evidence("call", "the rows are passed in here", call.at) if call.arguments else None
