"""Follow the path that a run of the program took."""

import ast
from collections.abc import Sequence

from heldout.static.interpreter.context import Context
from heldout.static.interpreter.predicates import Predicate, decide


def apply_observed_outcome(context: Context, test: ast.expr, predicate: Predicate) -> Predicate:
    """Decide `test` if it only ever had one outcome. What a score controls is a choice in either outcome."""
    if context.observed is None or context.control:
        return predicate
    outcome = context.observed.get_outcome(context.source, test)
    if outcome is None:
        return predicate
    guard = predicate.when_true if outcome else predicate.when_false
    if predicate.answer is None and guard.is_compatible(context.paths.condition):
        context.paths.condition &= guard
    return decide(outcome)


def is_unobserved(context: Context, block: Sequence[ast.stmt]) -> bool:
    """Whether the run never entered `block`, for a reason other than a score."""
    observed = context.observed
    return bool(
        observed
        and block
        and not context.control
        and observed.was_skipped(context.source, block[0], context.statement)
    )
