"""Statistics of one row or batch, which a loop gathers as features or adds up over a data set."""

import ast

from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import ROW, SUMMARY, Data
from heldout.static.domain.marks import RowStatistic
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import Value

_ACCUMULATED = frozenset({"mean", "std", "var", "sum"})


def mark_statistic(context: DomainContext, name: str, batch: Data) -> Provenance:
    if batch.kind != ROW or batch.holds_positions:
        return NO_PROVENANCE
    loops = [loop for loop in context.loops if loop.batch_rows is batch.rows] or context.loops
    return frozenset(RowStatistic(name, batch.rows, loop, batch.draw) for loop in loops[-1:])


def accumulate(context: DomainContext, node: ast.AugAssign, total: Value) -> Value:
    """A total over the batches is learned from all their rows."""
    if not isinstance(total, Data) or total.kind > SUMMARY or not isinstance(node.op, ast.Add):
        return total
    marks = [
        mark
        for mark in filter_marks(total.provenance, RowStatistic)
        if mark.name in _ACCUMULATED and mark.loop.batch_rows is mark.rows and mark.loop in context.loops
    ]
    if not marks:
        return total
    learned = total.derive()
    steps = (context.create_step(node, context.quote(node), rows) for rows in {mark.rows for mark in marks})
    learned.provenance = remove_marks(total.provenance, RowStatistic).union(steps)
    return learned
