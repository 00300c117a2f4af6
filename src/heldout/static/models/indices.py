"""Arrays of row positions, and the counters of loops."""

from heldout.static.domain import splitting
from heldout.static.domain.coercion import combine_values, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, SUMMARY, TABLE, Data
from heldout.static.domain.marks import Column, TrainingLoop
from heldout.static.domain.polynomials import create_counter_polynomial
from heldout.static.domain.rows import RowSource, SymbolicRows
from heldout.static.domain.slicing import slice_rows
from heldout.static.interpreter.provenance import filter_marks, remove_marks
from heldout.static.interpreter.values import Call, Constant, Slice, get_constant


def create_positions(call: Call) -> Data:
    positions = Data(
        SUMMARY, remove_marks(call.provenance, Column), SymbolicRows.from_source(RowSource(is_loaded=True))
    )
    positions.holds_positions = True
    positions.indexed_rows = next((value.length_of for value in call.args if isinstance(value, Data)), None)
    return positions


def permute(context: DomainContext, call: Call, *, draws: bool, replaces: bool = False) -> Data:
    """`permutation` and, if it `draws`, `choice`. `replaces` is the default of its parameter `replace`."""
    given = to_data(call.get(0, "a"))
    positions = given.derive() if given.kind >= OPAQUE or given.holds_positions else create_positions(call)
    if not draws:
        return splitting.shuffle(positions)
    drawn = splitting.sample(context, call.with_args(), positions)
    size, replace = call.get(1, "size"), call.get(2, "replace")
    if (
        replaces
        and get_constant(size, size) not in (None, 1)
        and (replace is None or get_constant(replace) is True)
    ):
        return _add_copies(context, call, drawn, given)
    return drawn


def _add_copies(context: DomainContext, call: Call, drawn: Data, population: Data) -> Data:
    is_column = population.column is not None and not population.holds_positions  # gives values, not rows
    rows = population.length_of or population.indexed_rows
    rows = rows or (population.rows if population.kind == TABLE and not is_column else None)
    name = context.quote(getattr(call.node, "func", call.node))
    return drawn.derive(context.create_resample(call.node, name, rows)) if rows else drawn


def draw_integers(context: DomainContext, call: Call) -> Data | None:
    """`randint(0, len(X), size)` draws row positions with replacement. Returns None for other integers."""
    low, high, size = call.get(0, "low"), call.get(1, "high"), call.get(2, "size")
    limit = high if get_constant(low) == 0 else low if high is None else None
    if size is None or not isinstance(limit, Data) or limit.length_of is None:
        return None
    return permute(context, call.with_args(limit, size), draws=True, replaces=True)


def create_counter(call: Call) -> Data:
    """`range(...)`."""
    positions, bounds = create_positions(call), call.args[:2]
    positions.has_stride = len(call.args) == 3 and get_constant(call.args[2]) != 1
    positions.polynomial = create_counter_polynomial(call.get(2, "step") or Constant(1))
    # A range that ends at the length of the rows covers them all, or all but one window.
    covers_all = bool(bounds) and isinstance(bounds[-1], Data) and bounds[-1].is_length
    if not covers_all or (len(bounds) == 2 and not isinstance(bounds[0], Constant)):
        positions.counter_range = "range", *(bound.term for bound in bounds)
        if len(call.args) in (1, 2) and not filter_marks(positions.provenance, TrainingLoop):
            positions.span = Slice(bounds[0] if len(bounds) == 2 else None, bounds[-1])
    return positions


def create_span(context: DomainContext, call: Call) -> Data:
    """`arange(a, b)` selects the rows that the slice `a:b` does."""
    positions = create_counter(call)
    # A bound that moves with a loop covers other rows in each iteration.
    is_moving = bool(call.args) and filter_marks(positions.provenance, TrainingLoop)
    if is_moving and not getattr(call.args[:2][-1], "length_of", None):
        positions.counter_range = "range", *(bound.term for bound in call.args[:2])
    if len(call.args) not in (1, 2) or positions.provenance:
        return positions
    low, high = call.args if len(call.args) == 2 else (None, call.args[0])
    if low is None and isinstance(high, Data) and high.length_of:
        return positions
    positions.counter_range, positions.rows = None, context.all_positions
    return slice_rows(context, call.node, positions, Slice(low, high))


def call_where(call: Call) -> Data:
    """`np.where(mask)` selects rows; with three arguments it computes a value for each row."""
    if len(call.args) != 1:
        result = combine_values(call.values)
        result.column = None if result.column is None else ""
        return result
    selected = to_data(call.args[0]).copy()
    selected.holds_positions = selected.kind > SUMMARY
    return selected


def subtract_positions(call: Call) -> Data:
    """`setdiff1d(everything, chosen)`."""
    everything, partitions = to_data(call.get(0)), to_data(call.get(1)).rows.partitions
    return (
        everything.derive(rows=everything.rows.take(partitions[-1].create_complement()))
        if partitions
        else everything.erase_columns()
    )
