"""New frames, arrays and data sets that hold existing rows."""

from itertools import pairwise

from heldout.libraries import Callee
from heldout.static.domain.coercion import get_keywords, select_row_source, to_data
from heldout.static.domain.concatenation import (
    align_steps,
    concatenate_columns,
    concatenate_rows,
    create_possible_copies,
    is_altered,
    merge_frames,
)
from heldout.static.domain.context import DomainContext, HeldOutLoader, get_argument, get_first_argument
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, TABLE, Data, create_scalar
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.relatives import mark_teachers
from heldout.static.domain.scores import Score
from heldout.static.domain.scoring import list_predictions
from heldout.static.domain.selection import select_rows, to_slice
from heldout.static.domain.views import ColumnNames, get_column_names
from heldout.static.domain.windows import list_stacked_orders
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks
from heldout.static.interpreter.values import NONE, Call, Constant, Value, collect_provenance, get_constant


def concatenate(context: DomainContext, callee: Callee, call: Call) -> Value:
    if "merges" in callee.traits:
        return merge_frames(to_data(call.get(0, "left")), to_data(call.get(1, "right")))
    first = get_first_argument(call, "objs")
    listed = (
        first.resolve_items()
        if isinstance(first, Sequence) and "pairs" not in callee.traits
        else call.args[:2]
    )
    is_open = isinstance(first, Sequence) and first.is_open
    given_axis = get_argument(call, callee, "axis")
    axis = get_constant(given_axis, "columns" in callee.traits)
    is_beside = axis in ("columns", "horizontal") or (isinstance(axis, int) and axis != 0)
    pieces = [to_data(value) for value in listed]
    if callee.short_name == "stack" or not (given_axis is None or isinstance(given_axis, Constant)):
        is_beside |= not is_open and _are_channels(pieces)
    if callee.short_name == "hstack" and _are_other_rows(pieces):
        is_beside = False  # vectors are joined end to end
    orders = NO_PROVENANCE if is_beside else list_stacked_orders(pieces)
    if not listed or (is_open and to_data(first).kind < ROW):
        return to_data(first).erase_columns(orders)
    joined = concatenate_columns(pieces) if is_beside else concatenate_rows(context, call.node, pieces)
    joined.add_provenance(orders)
    if (
        is_open
        and not is_beside
        and joined.kind == TABLE
        and context.interpreter.observed
        and is_altered(pieces[0])
    ):
        joined.add_provenance(create_possible_copies(context, call.node, joined))
    if is_open and joined.kind == ROW:
        joined.kind = TABLE
    return joined


def _are_other_rows(pieces: list[Data]) -> bool:
    return any(
        not one.overlaps(other)
        if len({one.origin.role, other.origin.role} - {None}) == 2
        else one.sources == other.sources and one.overlaps(other) is False
        for one, other in pairwise(piece.rows for piece in pieces if piece.kind > OPAQUE)
    )


def _are_channels(pieces: list[Data]) -> bool:
    """Versions of the same rows, along a new or unknown axis, are no further rows."""
    return all(
        piece.kind == TABLE and piece.rows.key == pieces[0].rows.key and not list_predictions(piece)
        for piece in pieces
    )


def create_frame(context: DomainContext, callee: Callee, call: Call) -> Value:
    """`DataFrame(...)`, `np.array(...)` and other new containers for the same content."""
    given = get_first_argument(call, "data")
    if (
        "blank" in callee.traits
        or given is None
        or (not call.args and given in (call.kwargs.get("columns"), call.kwargs.get("index")))
    ):
        return _create_blank(call)
    if isinstance(given, Dictionary) and "columns" in callee.traits:
        return _create_from_columns(given)
    if isinstance(given, (ColumnNames, LibraryObject)):
        return Data(SUMMARY, given.provenance)
    data = to_data(given).copy()
    data.score_columns, data.type_name = _find_score_columns(given), ""
    if data.score_columns and data.kind == OPAQUE:
        data = _create_results(given)  # its unknown entries, such as the ids of runs, are no rows
    if "columns" in callee.traits:
        names = call.get(2, "columns")
        listed = get_column_names(names)
        if listed and len(listed) == 1 and data.kind > SUMMARY:
            data.column = listed[0] if data.column is not None or not data.columns else None
        elif names is not None and not isinstance(names, ColumnNames):
            data = data.erase_columns(names.provenance if isinstance(names, Sequence) else NO_PROVENANCE)
            if listed and data.kind > SUMMARY:
                data.columns, data.has_known_columns = dict.fromkeys(listed, data.provenance), True
        data.kind = TABLE if data.kind in (OPAQUE, ROW) else max(data.kind, SUMMARY)
    return data


def _find_score_columns(records: Value) -> dict[str, Provenance] | None:
    columns: dict[str, Provenance] = {}
    for record in records.iterate_members() if isinstance(records, Sequence) else [records]:
        for name, value in get_keywords(record).items():
            scores = filter_marks(value.collect_provenance(), Score)
            columns[name] = columns.get(name, NO_PROVENANCE).union(scores)
    return columns if any(columns.values()) else None


def _create_results(records: Value) -> Data:
    results = Data(SUMMARY, records.collect_provenance())
    results.score_columns = _find_score_columns(records)
    return results


def _create_blank(call: Call) -> Data:
    sizes = [
        size
        for value in call.values
        for size in (value.items[:1] if isinstance(value, Sequence) else [value])
    ]
    measured = (
        size.length_of or (size.rows if size.kind == TABLE else None)
        for size in sizes
        if isinstance(size, Data)
    )
    rows = next(filter(None, measured), None)
    data = Data(SUMMARY) if rows is None else Data(OPAQUE, rows=rows)
    data.is_blank, data.is_allocated = rows is None, True
    return data


def _create_from_columns(given: Dictionary) -> Data:
    pairs = [(get_constant(key), value.resolve()) for key, value in given.pairs]
    main = select_row_source(value for _, value in pairs)
    if main is None or main.kind <= SUMMARY:
        return _create_results(given)
    data = Data(TABLE, rows=main.rows)
    for name, value in pairs:
        column = align_steps(value, main) if isinstance(value, Data) else value
        data.write_column(name if isinstance(name, str) else "", column.collect_provenance())
    return data


def create_dataset(context: DomainContext, callee: Callee, call: Call) -> Value:
    """A data set or a loader holds the rows of its inputs."""
    given, labels = (
        get_argument(call, callee, "features") or get_first_argument(call),
        get_argument(call, callee, "labels"),
    )
    if isinstance(given, Sequence) and not given.is_open and len(given.items) in (2, 3) and labels is None:
        given, labels = given.resolve_items()[:2]
    if given is NONE and context.interpreter.paths.is_forked:
        return Sequence()  # a part that this path has not loaded
    inputs = to_data(given)
    data = inputs.derive()
    data.kind, data.holds_positions, data.type_name = TABLE, False, ""
    data.labels = to_data(labels) if labels is not None else inputs.labels or create_scalar()
    data.add_provenance(mark_teachers(collect_provenance(call.args[1:])))
    indices = get_argument(call, callee, "indices")
    index = to_data(indices)
    # A library's sampler visits all the rows, whatever its variable is called.
    is_named_list = (
        index.kind == SUMMARY and index.rows.origin.role and not index.type_name.endswith("Sampler")
    )
    if indices and to_slice(indices):
        data.rows = select_rows(context, call.node, data, indices).rows
    elif index.holds_positions or index.selected or is_named_list:
        data.rows = select_rows(context, call.node, data, index).rows
    elif index.kind > SUMMARY or callee.effect == "subset":
        data.rows = context.create_unknown_subset(data.rows, indices and indices.term)
    if callee.short_name.endswith("DataLoader"):
        data.loader_at = context.locate(call.node)
    if data.rows.origin.role in ("test", "validation"):
        context.events.append(HeldOutLoader())
    if "windows" in callee.traits:
        data.add_provenance(context.create_time_order(call.node, context.quote_receiver(call)))
    return data
