"""`value[key]` on data and on containers of rows: reading, writing and deleting."""

import ast

from heldout.static.domain import choices, decisions, monitoring, selection, thresholds
from heldout.static.domain.coercion import get_element, is_dataset, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, TABLE, Data, create_scalar
from heldout.static.domain.marks import Column, TrainingLoop
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import BlankedRows, SymbolicRows
from heldout.static.domain.scores import Prediction
from heldout.static.domain.slicing import slice_rows
from heldout.static.domain.views import ColumnNames, Grouped, Indexer, get_column_names
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.objects import Function, Instance
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import (
    Call,
    Constant,
    External,
    PartialString,
    Slice,
    Value,
    create_unknown_string,
    get_constant,
)
from heldout.trace import role_in_name


def apply_callables(context: DomainContext, frame: Data, key: Value, node: ast.AST) -> Value:
    """pandas calls a function that stands for a key or a condition with the frame, as in `df.loc[lambda d: ...]`."""
    if isinstance(key, Function):
        return context.interpreter.call(key, Call(node, [frame])).resolve()
    if (
        isinstance(key, Sequence)
        and key.kind == "tuple"
        and any(type(item) is Function for item in key.items)
    ):
        return key.derive([apply_callables(context, frame, item, node) for item in key.items])
    return key


def get_item(context: DomainContext, owner: Value, key: Value, node: ast.AST) -> Value | None:
    if isinstance(owner, (Data, Indexer)):
        key = apply_callables(context, owner if isinstance(owner, Data) else owner.frame, key, node)
    if isinstance(owner, Data):
        if owner.is_chunked:
            return owner.derive(rows=context.create_unknown_subset(owner.rows))
        if owner.members and (member := owner.members.get(get_constant(key))):
            return member
        if owner.kind <= SUMMARY:
            return _get_summary_item(context, node, owner, key)
        is_rank = (
            owner.is_sorted and isinstance(key, Data) and key.kind <= SUMMARY and not key.holds_positions
        )
        if (
            is_rank
            and not filter_marks(key.provenance, TrainingLoop)
            and (marks := thresholds.mark_order_statistic(context, node, owner))
        ):
            return create_scalar(marks)
        item = selection.select(context, node, owner, key)
        if item.kind == ROW and not (owner.is_frame or isinstance(key, Slice)):
            item.element_of = owner.element_of if owner.kind == ROW else owner
        return item
    if isinstance(owner, Indexer):
        if owner.frame.kind <= SUMMARY:
            return _get_summary_item(context, node, owner.frame, key)
        return selection.select_by_indexer(context, node, owner, key)
    if isinstance(owner, Sequence):
        return _get_sequence_rows(context, node, owner, key)
    if isinstance(owner, Dictionary):
        is_lookup_per_row = isinstance(key, Data) and key.kind > OPAQUE and to_data(owner).kind < TABLE
        return (
            to_data(key).derive(remove_marks(owner.collect_provenance(), Column))
            if is_lookup_per_row
            else None
        )
    if isinstance(owner, Grouped):
        return Grouped(selection.select_columns(context, node, owner.data, key), owner.keys, owner.is_window)
    if isinstance(owner, ColumnNames):
        provenance = owner.provenance | remove_marks(key.collect_provenance(), Column)
        return (
            create_unknown_string(provenance)
            if selection.is_position(key)
            else ColumnNames(owner.excluded, False, provenance)
        )
    if isinstance(owner, Instance):
        # A constant key on the program's own class is ordinary Python, unless the class is a library's data set.
        is_row_key = isinstance(key, Data) or (
            bool(owner.cls.external_bases) and type(get_constant(key)) is int
        )
        return (
            selection.select(context, node, to_data(owner), key) if is_row_key and is_dataset(owner) else None
        )
    if isinstance(owner, LibraryObject) and get_constant(key) == -1:
        return owner
    return (
        context.create_unknown(node, remove_marks(key.collect_provenance(), Column))
        if isinstance(key, Data)
        else None
    )


def _get_sequence_rows(context: DomainContext, node: ast.AST, sequence: Sequence, key: Value) -> Value | None:
    """A list that holds one item for each row is sliced and indexed as a table is."""
    is_index = isinstance(key, Data) and (
        bool(key.selected)
        or (key.kind > SUMMARY and bool(key.holds_positions or key.mask))
        or (key.kind == ROW and sequence.is_open and selection.is_listed_index(to_data(sequence), key))
    )
    if not (is_index or isinstance(key, Slice)):
        return None
    data = to_data(sequence)
    if not (
        is_index
        or data.kind > SUMMARY
        or (sequence.is_open and not remove_marks(data.provenance, TrainingLoop))
    ):
        return None
    data.kind = max(data.kind, OPAQUE)
    return selection.select(context, node, data, key)


def _get_summary_item(context: DomainContext, node: ast.AST, summary: Data, key: Value) -> Data:
    if isinstance(key, Slice) and summary.kind == SUMMARY and summary.holds_positions:
        return slice_rows(context, node, summary, key)
    if summary.holds_positions and isinstance(key, Data) and key.kind >= OPAQUE and not key.is_integer:
        return selection.select_rows(context, node, summary, key)  # `np.arange(n)[mask]`
    if summary.holds_positions and summary.counter_range and isinstance(key, Data) and key.is_integer:
        position = get_element(summary)
        position.add_provenance(key.provenance)
        return position
    if summary.holds_thresholds:
        choices.select_threshold(context, key.provenance)
        if marks := thresholds.mark_curve_point(context, node, key.provenance):
            return create_scalar(marks)
    if summary.is_sorted and decisions.selects_extreme(key):
        decisions.select_best(context, node, summary.collect_provenance())
    if summary.score_columns and isinstance(key, Constant):
        return Data(SUMMARY, choices.select_score_column(summary, key))
    provenance = selection.specialize_statistics(summary, key) | remove_marks(
        key.collect_provenance(), Column
    )
    if isinstance(key, Data) and key.kind > OPAQUE and not key.mask:
        return key.derive(provenance)  # looked up for each row
    if isinstance(name := get_constant(key), str):
        provenance = monitoring.select_history(provenance, name)
    item = summary.derive(provenance)
    item.provenance, item.is_sorted = provenance, summary.is_sorted
    item.view_of = summary if summary.is_allocated and isinstance(name, str) else None
    if get_constant(key) == 0:  # the first of the counted values is the mode
        item.provenance |= summary.counted_by
    if summary.kind == SUMMARY and not summary.holds_positions:
        item.rows = _select_summary_rows(context, node, summary, key)
    return item


def _select_summary_rows(context: DomainContext, node: ast.AST, summary: Data, key: Value) -> SymbolicRows:
    """Totals for each day or customer, and tables written into the program, are split and trained on too."""
    if isinstance(key, Sequence) and selection.is_tuple(key):
        key = key.items[0].resolve()
    if isinstance(key, Slice) or (
        isinstance(key, Data) and (key.mask or key.holds_positions or key.selected)
    ):
        return selection.select_rows(context, node, summary, key).rows
    selects_columns = get_column_names(key) or isinstance(key, (ColumnNames, PartialString))
    return summary.rows if selects_columns else context.create_unknown_subset(summary.rows)


def mark_blanked_rows(context: DomainContext, index: Data) -> Provenance:
    """The rows that `index` selects get NaN, which hides them from later statistics if they are held out."""
    if index.kind < SUMMARY or not (index.selected or index.holds_positions or index.mask):
        return NO_PROVENANCE
    partitions = selection.list_selected_partitions(context, context.interpreter.statement, index, index)[-1:]
    is_complement = bool(index.mask) and index.mask[0].is_complement
    is_named = role_in_name(index.variable) in (("train",) if is_complement else ("test", "validation"))
    return frozenset(
        BlankedRows(own) for own in partitions if is_named or (own.is_by_splitter and own.index == 1)
    )


def _mark_missing_value(context: DomainContext, key: Value, value: Value) -> Value:
    """`labels[test_rows] = np.nan`."""
    is_missing = get_constant(value, 0) is None or (
        isinstance(value, External) and value.short_name.lower() in ("nan", "na")
    )
    index = key.items[0].resolve() if is_missing and isinstance(key, Sequence) and key.items else key
    marks = mark_blanked_rows(context, index) if is_missing and isinstance(index, Data) else None
    return create_scalar(marks) if marks else value


def set_item(context: DomainContext, owner: Value, key: Value, value: Value) -> None:
    value = _mark_missing_value(context, key, value)
    if isinstance(owner, Indexer):
        if isinstance(key, Sequence) and len(key.items) == 2 and not get_column_names(key):
            rows, columns = key.resolve_items()
            if isinstance(rows, Data) and rows.selected and rows.selected[-1].is_by_splitter:
                owner.frame.rows.first_source.fold_columns[get_constant(columns)] = rows.selected[-1]
            _store_columns(
                context, owner.frame, columns, value, isinstance(rows, Slice) and not (rows.low or rows.high)
            )
        else:
            _store_columns(context, owner.frame, create_unknown_string(), value, replaces=False)
    elif isinstance(owner, Data):
        is_by_rows = isinstance(key, Slice) or (
            isinstance(key, Data) and bool(key.mask or key.holds_positions)
        )
        context.modify(owner).write_through(context.heap, value.collect_provenance())
        if (
            isinstance(key, Data)
            and (key.holds_positions or (key.kind == OPAQUE and key.selected))
            and key.rows.partitions
            and get_constant(value) in (0, 1)
            and (isinstance(get_constant(value), bool) or not (owner.provenance or owner.column))
        ):
            chosen = key.rows.partitions  # `keep[chosen] = False` makes a mask of the other rows
            owner.selected = chosen if get_constant(value) else (chosen[-1].create_complement(),)
        owner.provenance = owner.provenance.union(
            thresholds.list_applied(key.provenance)
        )  # `p[p > limit] = 1`
        if isinstance(key, Data) and key.mask and owner.kind <= OPAQUE and isinstance(value, Constant):
            _adopt_rows(owner, key)  # `predicted[scores > 0.5] = 1`
            owner.provenance = owner.provenance.union(filter_marks(key.provenance, Prediction))
        is_batch = isinstance(key, Slice) and to_data(value).kind == ROW  # `buffer[start:end] = f(batch)`
        if (is_batch or not is_by_rows) and (owner.kind <= SUMMARY or owner.is_blank):
            _adopt_rows(owner, to_data(value))
        _store_columns(context, owner, key, value, replaces=not is_by_rows and not isinstance(key, Data))
        if owner.kind <= SUMMARY and owner.view_of is not None:
            context.modify(owner.view_of).provenance |= remove_marks(value.collect_provenance(), Column)


def _adopt_rows(frame: Data, value: Data) -> None:
    """An empty frame or array takes the rows of what is stored in it."""
    if frame.kind <= SUMMARY < value.kind or (frame.is_blank and value.kind >= ROW):
        frame.kind, frame.rows, frame.is_blank, frame.layout = TABLE, value.rows, False, value.layout
        frame.has_known_columns &= value.kind == TABLE


def _store_columns(context: DomainContext, frame: Data, key: Value, value: Value, replaces: bool) -> None:
    names, provenance = get_column_names(key), value.collect_provenance()
    if isinstance(key, PartialString) and key.pattern.strip("*") and frame.is_frame and replaces:
        names, replaces = [key.pattern], key.pattern not in (frame.columns or ())
    context.modify(frame)
    if frame.column is not None or names is None:
        frame.add_provenance(remove_marks(provenance, Column) if frame.column is None else provenance)
        if frame.view_of is not None and frame.column is not None:
            context.modify(frame.view_of).write_column(frame.column, frame.provenance)
        return
    for name in names:
        own = provenance
        if len(names) > 1:
            has_column = isinstance(value, Data) and value.columns and name in value.columns
            own = to_data(value).read_column(name) if has_column else remove_marks(provenance, Column)
        frame.write_column(name, own if replaces else own | frame.read_column(name))


def delete_item(context: DomainContext, owner: Value, key: Value, node: ast.AST) -> None:
    if isinstance(owner, Data) and isinstance(key, Slice):
        context.modify(owner).rows = selection.select_remainder(context, node, owner).rows
    elif isinstance(owner, Data):
        names = get_column_names(key)
        context.modify(owner).remove_columns(names or ())
        owner.has_known_columns &= names is not None
    elif isinstance(owner, ColumnNames):
        context.modify(owner).is_exact = False
