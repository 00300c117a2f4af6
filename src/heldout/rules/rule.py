"""What a rule is."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from heldout.findings import LOWEST_PRECEDENCE, Evidence, Level
from heldout.location import Location
from heldout.rules.protocol import Protocol
from heldout.trace import Evaluation

# Unlike an annotation of a named tuple, an alias is not evaluated, so listing the rules does not import the trace.
type _Evaluations = tuple[Evaluation, ...]
type _Check = Callable[[Protocol], Iterable[Breach]]


class Breach(NamedTuple):
    """One place where a trace breaks a rule. The engine makes a finding of it."""

    at: Location
    message: str
    label: str
    why: str
    remedy: str
    evidence: tuple[Evidence, ...] = ()
    evaluations: _Evaluations = ()  # the scores that it spoils
    level: Level | None = None  # where it differs from the rule's
    causes: tuple[object, ...] = ()  # rules that name the same cause describe the same mistake
    columns: tuple[str, ...] = ()  # that it is about
    details: tuple[str, ...] = ()  # evidence that has no location in the source
    earlier_cause: Location | None = None  # the line to change, if it precedes the fit at `at`

    def collect_sites(self) -> set[tuple[str, int, int]]:
        """Return the sites of the affected evaluations and of their fits."""
        events = (event for evaluation in self.evaluations for event in (evaluation, evaluation.fit))
        return {event.at.site for event in events if event}


class Rule(NamedTuple):
    code: str
    name: str
    level: Level
    summary: str
    check: _Check
    explanation: str = ""  # Markdown; the built-in rules keep theirs in the catalogue
    precedence: int = LOWEST_PRECEDENCE  # where several rules describe one mistake, the smallest number wins
    family: str = ""  # rules of one family report one finding on a line
