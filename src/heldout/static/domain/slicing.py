"""Slices of rows: `X[:n]` and `X[n:]` are two partitions of one partitioning, and may undo a concatenation."""

import ast
from collections.abc import Hashable

from heldout.static.domain import windows
from heldout.static.domain.coercion import get_element
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, TABLE, Data
from heldout.static.domain.folds import get_moving_slice
from heldout.static.domain.marks import SHUFFLED, RepeatedShuffle, Reshuffle, TrainingLoop
from heldout.static.domain.rows import Bounds, Partition, RowSource, SymbolicRows, unite_rows
from heldout.static.interpreter.provenance import filter_marks
from heldout.static.interpreter.values import Constant, Slice, Term, Value, collect_provenance, get_constant
from heldout.trace import Split

_ROUNDING = ("neg", "int", "round", "floor", "ceil", "math.floor", "math.ceil")


def slice_rows(context: DomainContext, node: ast.AST, data: Data, key: Slice) -> Data:
    low, high, step = (bound and bound.resolve() for bound in (key.low, key.high, key.step))
    if get_constant(high, 1) == 0:
        return data.derive(rows=SymbolicRows.from_source(RowSource(is_loaded=True)))  # no rows
    low = low if get_constant(low, 1) not in (0, None) else None
    high = high if high and not _is_end(high, data) else None
    is_stepped = step is not None and get_constant(step, 0) not in (-1, 1, None)
    if data.kind == ROW or not (low or high or is_stepped):
        return data.derive(windows.mark_window(context, node, [Slice(low, high)], is_first_axis=True))
    loops = (loop for bound in (low, high) if bound for loop in filter_marks(bound.provenance, TrainingLoop))
    if any(loop in context.loops for loop in loops):
        return _slice_in_loop(context, node, data, low, high)
    rows = None if is_stepped else _find_pieces(data, low, high)
    if rows is None:
        split = context.create_split(node, shuffled=SHUFFLED in data.provenance)
        partitions = [
            _create_partition(context, data, bound, index, split)
            for index, bound in enumerate((high, low))
            if bound
        ]
        if reshuffles := filter_marks(data.provenance, Reshuffle):
            split = split._replace(
                reshuffled_at=min((mark.at for mark in reshuffles), key=lambda at: at.site)
            )
            partitions = [
                Partition(context.get_partitioning("random", None), own.index, split, is_by_splitter=True)
                for own in partitions
            ]
        rows = data.rows.take(*partitions)
        if is_stepped:
            rows = context.create_unknown_subset(rows, key.term)
    part = data.derive(rows=rows)
    part.kind = TABLE if data.kind == OPAQUE else data.kind
    return part


def _is_end(bound: Value, data: Data) -> bool:
    if isinstance(bound, Data):
        measured = bound.length_of
        return (
            measured is not None
            and not bound.is_negative
            and (data.kind < OPAQUE or measured.key == data.rows.key)
        )
    return isinstance(bound, Constant) and bound.value is None


def _find_share(term: Hashable, rows: Hashable) -> float | None:
    """Return 0.8 for `int(len(rows) * 0.8)`, and 0.2 for its negative."""
    if type(term) is not Term:
        return None
    if term.operator == "mul" and ("length", rows) in term.operands:
        return next((round(one, 6) for one in term.operands if type(one) is float and 0 < one < 1), None)
    if (
        term.operator not in _ROUNDING
        or not term.operands
        or (share := _find_share(term.operands[0], rows)) is None
    ):
        return None
    return round(1 - share, 6) if term.operator == "neg" else share


def _list_summands(term: Hashable, depth: int = 3) -> list[Hashable]:
    """Return the terms that are added to make `term`, unless one is evidently negative."""
    if type(term) is not Term or term.operator != "add" or not depth:
        return []
    if any(one < 0 if type(one) is int else getattr(one, "operator", "") == "neg" for one in term.operands):
        return []
    return [*term.operands, *(inner for one in term.operands for inner in _list_summands(one, depth - 1))]


def _create_partition(
    context: DomainContext, data: Data, bound: Value, index: int, split: Split
) -> Partition:
    limit, bounds, term = get_constant(bound), None, bound.term
    if type(term) is Term and term.operator == "sub" and term.operands[0] == ("length", data.rows.key):
        count = term.operands[1]  # `len(X) - n` is the bound `-n`
        limit, term = -count if type(count) is int else None, context.interpreter.intern("neg", count)
    shuffles = frozenset(filter_marks(data.provenance, RepeatedShuffle))
    order = (data.rows.key, shuffles) if shuffles else data.rows.key
    key = order, "slice", term
    if isinstance(limit, (int, float, str)):
        axis, key = (order, "label" if isinstance(limit, str) else limit < 0), (order, "slice", limit)
        bounds = Bounds(axis, limit if index else None, None if index else limit)
    elif (share := _find_share(term, data.rows.key)) is not None:
        bounds = Bounds((order, "share"), share if index else None, None if index else share)
    partition = Partition(context.get_partitioning("slice", key), index, split, bounds)
    partition.sliced_rows, partition.shuffles = order, shuffles
    if index == 1:
        partition.lies_after = tuple(
            context.get_partitioning("slice", (order, "slice", summand)) for summand in _list_summands(term)
        )
    is_negative = (type(limit) is int and limit < 0) or (type(term) is Term and term.operator == "neg")
    partition.is_tail = index == 1 and (is_negative or (isinstance(bound, Data) and bound.is_negative))
    return partition


def _find_pieces(data: Data, low: Value | None, high: Value | None) -> SymbolicRows | None:
    """Return the pieces of a concatenation, if the bounds are boundaries between its pieces."""
    layout = data.layout
    if len(layout) < 2:
        return None
    start = _count_pieces_before(layout, low, accepts_constant=not high) if low else 0
    end = _count_pieces_before(layout, high, accepts_constant=not low) if high else len(layout)
    return None if start is None or end is None or start >= end else unite_rows(layout[start:end])


def _count_pieces_before(
    layout: tuple[SymbolicRows, ...], bound: Value, *, accepts_constant: bool
) -> int | None:
    if isinstance(bound, Data) and (counted := bound.length_of or bound.last_index_of):
        is_counted = [bool(counted.overlaps(piece)) for piece in layout]
        count = sum(is_counted)
        if count and all(is_counted[-count:] if bound.is_negative else is_counted[:count]):
            return len(layout) - count if bound.is_negative else count
    elif accepts_constant and type(get_constant(bound)) is int and len(layout) == 2:
        return 1 if layout[0].origin.role != layout[1].origin.role else None
    return None


def _slice_in_loop(
    context: DomainContext, node: ast.AST, data: Data, low: Value | None, high: Value | None
) -> Data:
    """A slice that moves with a loop is a window over a series, a batch, or a hand-made fold."""
    counters = [bound for bound in (low, high) if isinstance(bound, Data)]
    counter_range = next((counter.counter_range for counter in counters if counter.counter_range), None)
    has_stride = any(counter.has_stride for counter in counters)
    overlap, are_integers = windows.find_overlap(low, high), all(counter.is_integer for counter in counters)
    if overlap in ("overlapping", "unknown") or (
        overlap is None and low and high and are_integers and not has_stride
    ):
        shuffles = {SHUFFLED} & collect_provenance(counters)  # the windows are taken in a random order
        window = data.erase_columns(windows.create_order(context, node, overlap) | shuffles)
        if not are_integers:
            counter_range = counter_range or (low and low.term)  # the test of a `while` loop bounds it
        window.kind, window.layout = ROW, ()
        window.rows = (
            data.rows if counter_range is None else context.create_unknown_subset(data.rows, counter_range)
        )
        return window
    is_product = getattr(low and low.term, "operator", "") == "mul"
    is_batch = has_stride or (overlap == "disjoint" and are_integers)
    if counter_range is None and low and high and is_batch and not is_product:
        return get_element(data)  # batches that cover all the rows
    return data.derive(rows=data.rows.take(get_moving_slice(context, data.rows, low, high)))
