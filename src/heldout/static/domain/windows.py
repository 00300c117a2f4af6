"""Sliding windows: slices that move with a loop by less than their width."""

import ast
from collections.abc import Hashable
from typing import Literal

from heldout.gaps import Gap, GapReason
from heldout.static.domain import polynomials
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import ROW, SUMMARY, Data, create_scalar
from heldout.static.domain.folds import find_varying_loop
from heldout.static.domain.marks import TimeOrderMark, WindowMark
from heldout.static.domain.polynomials import ONE, Polynomial
from heldout.static.interpreter.containers import Container
from heldout.static.interpreter.context import Frame
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks
from heldout.static.interpreter.values import Slice, Term, Value, get_constant

type Overlap = Literal["overlapping", "disjoint", "unknown"]

_SHRINKING_OPERATORS = frozenset({"floordiv", "truediv", "rshift", "sub"})
_PURE_NODES = (ast.Name, ast.Constant, ast.BinOp, ast.Attribute, ast.operator, ast.expr_context)


def create_while_counters(context: DomainContext) -> None:
    """`start += stride` in the body of a `while` loop makes `start` a counter."""
    interpreter = context.interpreter
    for statement in interpreter.statement.body if isinstance(interpreter.statement, ast.While) else ():
        match statement:
            case ast.AugAssign(ast.Name(name), ast.Add(), step) if (
                type(get_constant(interpreter.scope.slots.get(name))) is int
                and all(isinstance(node, _PURE_NODES) for node in ast.walk(step))
                and all(
                    node.id in interpreter.scope.slots or interpreter.scope.find_defining_scope(node.id)
                    for node in ast.walk(step)
                    if isinstance(node, ast.Name)
                )
            ):
                counter = create_scalar()
                counter.polynomial = polynomials.create_counter_polynomial(interpreter.evaluate(step))
                interpreter.bind(name, counter)


def _is_fraction_of(term: Hashable, whole: Hashable, depth: int = 4) -> bool:
    """Whether `term` is a form such as `whole // 2`, `whole - overlap` or `int(whole * 0.5)`."""
    if not isinstance(term, Term) or not depth:
        return False
    if whole not in term.operands:
        return any(_is_fraction_of(operand, whole, depth - 1) for operand in term.operands[:1])
    if term.operator == "mul":
        return not any(type(operand) is int for operand in term.operands)
    return term.operator in _SHRINKING_OPERATORS and term.operands[0] == whole


def _compare_sizes(width: Polynomial, stride: Polynomial) -> Overlap:
    excess = polynomials.subtract(width, stride)
    if all(coefficient < 0 for coefficient in excess.values()):
        return "disjoint"
    if excess == {ONE: 1} and stride != {ONE: 1}:
        return "disjoint"  # a sequence with the next item as its label
    if stride == {ONE: 1} or all(coefficient > 0 for coefficient in excess.values()):
        return "overlapping"
    is_fraction = any(
        _is_fraction_of(step, size) for steps in stride for step in steps for sizes in width for size in sizes
    )
    return "overlapping" if is_fraction else "unknown"


def find_overlap(low: Value | None, high: Value | None) -> Overlap | None:
    """Return how the slices of consecutive iterations relate, or None if they are no windows of a known form."""
    if not (isinstance(low, Data) and isinstance(high, Data) and low.polynomial and high.polynomial):
        return None
    width, counter = (
        polynomials.subtract(high.polynomial, low.polynomial),
        polynomials.find_innermost_counter(low.polynomial),
    )
    if counter is None or polynomials.get_coefficient(width, counter):
        return None
    return _compare_sizes(width, polynomials.get_coefficient(low.polynomial, counter))


def find_offset_span(operands: list[Data]) -> Slice | None:
    """`t + np.arange(n)` selects the window that starts at `t`, if `t` counts in steps of one."""
    if len(operands) != 2:
        return None
    counter, offsets = sorted(operands, key=lambda operand: operand.kind)
    polynomial = counter.polynomial if counter.is_integer and offsets.holds_positions else None
    innermost = polynomials.find_innermost_counter(polynomial or {})
    if not (polynomial and innermost and polynomials.get_coefficient(polynomial, innermost) == {ONE: 1}):
        return None
    end = counter.derive()
    end.polynomial, end.is_integer = None, True
    return Slice(counter, end)


def create_order(context: DomainContext, node: ast.AST, overlap: Overlap | None) -> Provenance:
    order = context.create_time_order(node, context.quote(node))
    for mark in filter_marks(order, TimeOrderMark) if overlap == "unknown" else ():
        mark.gap = Gap(GapReason.UNKNOWN_STRIDE, mark.at, mark.what)
    return order


def _is_callback(frame: Frame) -> bool:
    """Whether a library makes this call, as `apply` does for each row."""
    callee = getattr(frame.call.node, "func", None)
    return frame.function.name != getattr(callee, "attr", getattr(callee, "id", None))


def mark_window(
    context: DomainContext, node: ast.AST, keys: list[Value], *, is_first_axis: bool = False
) -> Provenance:
    """Return the mark of a slice among `keys` that slides within one row, or along a later axis."""
    for key in keys if context.loops else ():
        is_window = isinstance(key, Slice) and find_overlap(key.low, key.high) == "overlapping"
        if is_window and (loop := find_varying_loop(context, key.collect_provenance())):
            order = create_order(context, node, "overlapping")
            if (
                is_first_axis
                and loop is context.loops[0]
                and not any(map(_is_callback, context.interpreter.frames))
            ):
                return order  # nothing repeats this for other recordings, so this one is the whole series
            return frozenset({WindowMark(order, loop)})
    return NO_PROVENANCE


def collect_window(context: DomainContext, container: Container, item: Value) -> Value:
    """Windows become rows in a list that gathers those of many recordings, unless each has a list of its own."""
    if not isinstance(item, Data) or not (marks := filter_marks(item.provenance, WindowMark)):
        return item
    for mark in marks:
        is_one_window = mark.loop in context.loops or item.kind == ROW
        if is_one_window and any(
            container.created_at < loop.order < mark.loop.order for loop in context.loops
        ):
            return item.derive(mark.order_marks)
    return item


def list_stacked_orders(pieces: list[Data]) -> Provenance:
    """Return the time order of windows within a row or along a later axis, once they are stacked as rows.

    Those within a row are stacked only by an accumulator that is older than the loop over the windows.
    """
    return NO_PROVENANCE.union(
        *(
            mark.order_marks
            for piece in pieces
            for mark in filter_marks(piece.provenance, WindowMark)
            if piece.created_at < mark.loop.end_order
            and (piece.kind != ROW or (pieces[0].kind == SUMMARY and pieces[0].created_at < mark.loop.order))
        )
    )
