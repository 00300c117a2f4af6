"""Selecting columns and rows from data."""

import ast
import re
from dataclasses import replace

from heldout.static.domain import folds, index_files, windows
from heldout.static.domain.coercion import create_length, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SCALAR, SUMMARY, TABLE, Data, MaskTest
from heldout.static.domain.marks import EVERY_COLUMN, SHUFFLED, Column, ResampleMark, StepMark, TrainingLoop
from heldout.static.domain.rows import Partition, unite_rows
from heldout.static.domain.scores import Prediction, Residual
from heldout.static.domain.slicing import slice_rows
from heldout.static.domain.views import ColumnNames, Indexer, get_column_names
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.provenance import Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import Constant, External, PartialString, Slice, Value, get_constant
from heldout.trace import role_in_name

# Keys and attributes that name a part of an unknown object: `data["test"]`, `graph.val_mask`, `d.X_train`.
_PART_NAME = re.compile(
    r"([xy]_?)?(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|holdout)"
    r"(_?(mask|idx|ind(ex|ices)|ids?|set|data(set)?|(data)?loader|ds|df|images|labels|features|(mis)?matched|[xy]))?",
    re.IGNORECASE,
)
_INDEX_NAME = re.compile(r"idx|ind(ex|ices|s)?\b|_n?ids\b|mask|rows", re.IGNORECASE)


def is_position(key: Value) -> bool:
    if isinstance(key, Data):
        return key.is_integer or (key.holds_positions and key.kind == ROW)
    return type(get_constant(key)) is int


def is_tuple(key: Value) -> bool:
    return isinstance(key, Sequence) and key.kind == "tuple" and bool(key.items)


def select_named_part(context: DomainContext, node: ast.AST, whole: Data, name: str) -> Data:
    """`data["test"]`: return the part of an unknown object that a name asks for."""
    partitioning = context.get_partitioning("named", ("named", whole.rows.key))
    partition = Partition(partitioning, role_in_name(name), context.create_split(node))
    partition.infer_role(name)
    part = whole.erase_columns().derive(rows=whole.rows.take(partition))
    part.selected, part.variable = (partition,), name
    return part


def select_column(context: DomainContext, node: ast.AST, frame: Data, name: str) -> Data:
    # In HDF5, `file["test/images"]` is `file["test"]["images"]`.
    if frame.kind == OPAQUE and _PART_NAME.fullmatch(group := name.lstrip("/").partition("/")[0]):
        return select_named_part(context, node, frame, group)
    series = Data(frame.kind, frame.read_column(name), frame.rows)
    series.column, series.view_of, series.layout = name, frame, frame.layout
    series.selected, series.variable, series.draw = frame.selected, frame.variable, frame.draw
    series.has_known_columns = frame.has_known_columns or name not in (frame.columns or ())
    return series


def select_columns(context: DomainContext, node: ast.AST, frame: Data, key: Value) -> Data:
    names = get_column_names(key)
    if names is not None and isinstance(key, Constant):
        return select_column(context, node, frame, names[0])
    if names is not None:
        result = Data(frame.kind, frozenset(filter_marks(frame.provenance, ResampleMark)), frame.rows)
        result.columns = {name: frame.read_column(name) | key.provenance for name in names}
        result.column = names[0] if len(names) == 1 else None
        result.layout, result.variable, result.type_name = frame.layout, frame.variable, frame.type_name
        return result
    if isinstance(key, Slice) and not (key.low or key.high):
        return frame.derive()
    if frame.last_column and get_constant(key) == -1:
        return select_column(context, node, frame, frame.last_column)
    if frame.last_column and isinstance(key, Slice) and (key.low, get_constant(key.high)) == (None, -1):
        result = frame.derive()
        result.remove_columns([frame.last_column])
        return result
    added = frame.rows.first_source.columns_added
    if isinstance(key, ColumnNames):
        result = frame.derive(key.provenance)
        result.remove_columns(key.excluded)
        is_same_table = key.frame is not None and bool(frame.rows.within(key.frame.rows))
        result.is_selected_by_type = key.is_by_type or (frame.is_selected_by_type and key.is_exact)
        if key.frame is not None and frame.columns and (key.frame.has_source_columns or is_same_table):
            result.remove_columns(added.intersection(frame.columns).difference(key.frame.columns or ()))
        # Another frame may lack some of these columns, such as the label.
        result.has_known_columns &= key.is_exact and is_same_table
        return result
    result = frame.derive(remove_marks(key.collect_provenance(), Column))
    end = get_constant(key.high) if isinstance(key, Slice) else None
    if frame.has_source_columns and isinstance(end, int) and end > 0:
        result.remove_columns(added)
    result.has_known_columns = result.has_source_columns = result.is_selected_by_type = False
    if (
        isinstance(key, PartialString)
        or is_position(key)
        or (isinstance(key, Data) and key.kind in (SCALAR, ROW))
    ):
        result = result.erase_columns()
        result.column, result.view_of = "", frame
        if type(get_constant(key)) is int:
            result.target = result.target, "column", get_constant(key)
    return result


def _selects_rows(key: Value) -> bool:
    if isinstance(key, Sequence):
        return key.kind == "range" or (key.is_open and to_data(key).holds_positions)
    if not isinstance(key, Data):
        return False
    if key.holds_positions or key.selected or (key.mask and key.kind > SUMMARY):
        return True
    if key.kind == TABLE and (key.rows.partitions or key.column is not None):
        return True
    is_named_index = bool(_INDEX_NAME.search(key.name)) or index_files.is_index_file(key)
    return key.kind >= OPAQUE and not key.is_integer and is_named_index


def is_listed_index(data: Data, key: Data) -> bool:
    """`data[i] for i in test_ids`, where the making of that list was not followed."""
    if key.kind != ROW or key.holds_positions or key.column is not None or data.kind not in (OPAQUE, TABLE):
        return False
    is_named = key.rows.origin.role is not None and data.rows.origin.role is None
    return is_named and not data.is_frame and key.rows.sources.isdisjoint(data.rows.sources)


def _is_index_list(data: Data, key: Value) -> bool:
    """`array[[...]]`, where the program has gathered the items from values that are not names."""
    if not (isinstance(key, Sequence) and key.is_open and key.items) or data.is_frame:
        return False
    return all(isinstance(item, Data) and item.kind >= OPAQUE for item in key.iterate_members())


def _is_named_index_list(node: ast.AST, data: Data, key: Value) -> bool:
    """`X[test_index]`, where the making of that list was not followed."""
    name = getattr(getattr(node, "slice", None), "id", "")
    is_unknown_list = isinstance(key, Sequence) and key.kind == "list" and (key.is_open or not key.items)
    return is_unknown_list and not data.is_frame and bool(role_in_name(name) and _INDEX_NAME.search(name))


def select(context: DomainContext, node: ast.AST, data: Data, key: Value) -> Data:
    """`data[key]`, where the kind of the key says whether it means rows or columns."""
    if isinstance(key, Sequence) and is_tuple(key) and not get_column_names(key):
        return _select_rows_and_columns(context, node, data, key.resolve_items())
    if (
        isinstance(key, Data)
        and (data.kind, key.kind) == (OPAQUE, ROW)
        and key.rows is data.rows
        and not key.is_integer
    ):
        return select_remainder(context, node, data)  # `parts[name] for name in parts`
    if isinstance(key, Data) and is_listed_index(data, key):
        row = select_rows(context, node, data, Data(SUMMARY, rows=key.rows)).erase_columns()
        row.kind = ROW
        return row
    if isinstance(key, External) and data.kind == OPAQUE and _PART_NAME.fullmatch(key.short_name):
        return select_named_part(context, node, data, key.short_name)  # `data[constants.TRAIN]`
    if data.has_source_columns and data.is_frame and type(get_constant(key)) is int:
        return select_columns(context, node, data, key)  # a file without a header has numbered columns
    is_listed = _is_index_list(data, key) or _is_named_index_list(node, data, key)
    if isinstance(key, Slice) or is_position(key) or _selects_rows(key) or is_listed:
        return select_rows(context, node, data, key)
    return select_columns(context, node, data, key)


def select_by_indexer(context: DomainContext, node: ast.AST, indexer: Indexer, key: Value) -> Data:
    frame = indexer.frame
    if isinstance(key, Sequence) and is_tuple(key):
        return _select_rows_and_columns(context, node, frame, key.resolve_items())
    if indexer.is_by_label and isinstance(get_constant(key), str):
        return frame.derive(rows=context.create_unknown_subset(frame.rows, get_constant(key)))
    return select_rows(context, node, frame, key)


def _is_new_axis(key: Value) -> bool:
    return get_constant(key, 0) in (None, ...) or (isinstance(key, External) and key.short_name == "newaxis")


def _select_rows_and_columns(context: DomainContext, node: ast.AST, data: Data, keys: list[Value]) -> Data:
    rows = data if _is_new_axis(keys[0]) else select_rows(context, node, data, keys[0])
    if marks := windows.mark_window(context, node, keys[1:]):
        rows = rows.derive(marks)
    if len(keys) == 1 or _is_new_axis(keys[1]):
        return rows.derive()
    result = select_columns(context, node, rows, keys[1])
    result.selected = data.selected
    if result.view_of is not None:
        result.view_of = data if rows.rows is data.rows else None
    return result


def to_slice(key: Value | None) -> Slice | None:
    """Return the slice that a list of consecutive integers selects."""
    if isinstance(key, Data):
        return key.span
    if not isinstance(key, Sequence) or key.is_open or len(key.items) < 2 or not key.content.is_ordered:
        return None
    positions = [get_constant(item) for item in key.items]
    first = positions[0]
    is_run = type(first) is int and first >= 0 and positions == list(range(first, first + len(positions)))
    return Slice(Constant(first), Constant(first + len(positions))) if is_run else None


def _find_head(data: Data, key: Value) -> Slice | None:
    """`idx_train = range(len(y_train))` selects the first rows of a longer table."""
    if not isinstance(key, Data) or key.indexed_rows is None or key.kind > SUMMARY or key.rows.partitions:
        return None
    # Tables that were not tracked may differ in length although they seem to have the same rows.
    is_same_table = data.rows.within(key.indexed_rows) and all(own.is_loaded for own in data.rows.sources)
    is_head = (role_in_name(key.variable) or key.rows.origin.role) and not is_same_table
    return Slice(None, create_length(Data(TABLE, rows=key.indexed_rows))) if is_head else None


def _selects_nodes(output: Data, key: Value) -> bool:
    """The output for one graph has a row for each node, of which the index of a split selects some."""
    if not (
        isinstance(key, Data)
        and key.kind not in (SCALAR, ROW)
        and filter_marks(output.provenance, Prediction)
    ):
        return False
    return output.rows.origin.role is None and key.rows.origin.role is not None


def _splits_recording(item: Data, key: Value) -> bool:
    """The indices of a splitter divide one item of a data set, such as the trials of one subject."""
    if not (isinstance(key, Data) and key.holds_positions and key.rows.partitions):
        return False
    part = key.rows.partitions[-1]
    return part.is_by_splitter and all(
        own.partitioning is not part.partitioning for own in item.rows.partitions
    )


def select_rows(context: DomainContext, node: ast.AST, data: Data, key: Value) -> Data:
    if isinstance(span := to_slice(key) or _find_head(data, key) or key, Slice):
        part = slice_rows(context, node, data, span)
        if isinstance(key, Data) and role_in_name(key.variable) and part.rows is not data.rows:
            part.variable = key.variable
            part.rows.infer_role(key.variable)
        return part
    if data.kind == ROW and not (_selects_nodes(data, key) or _splits_recording(data, key)):
        return data.derive()
    if data.holds_positions and get_constant(key) == 0 and data.mask:
        return data.copy()  # `np.where(mask)[0]`
    is_restored = data.kind == OPAQUE and not data.rows.partitions and data.rows.first_source.restored_from
    if (data.is_unknown_result or is_restored) and type(get_constant(key)) is int:
        # As likely one of several parts as one row.
        whole = data.rows.key if is_restored else data
        return data.derive(rows=context.create_unknown_subset(data.rows, (whole, get_constant(key))))
    index = to_data(key)
    if data.holds_positions and data.mask and index.holds_positions:
        data = data.derive(rows=data.rows.take(*list_selected_partitions(context, node, data, data)))
    if is_position(key) or isinstance(key, Constant) or index.kind == SCALAR:
        return _select_one_row(context, data, index)
    copies: Provenance = frozenset(filter_marks(index.provenance, ResampleMark))
    if index.holds_positions and not index.rows.partitions:
        copies |= index.provenance & {SHUFFLED}
    result = data.derive(copies, data.rows.take(*list_selected_partitions(context, node, index, key)))
    subsets = index.rows.subsets
    if index.holds_positions and len(subsets) > 1:  # index arrays that were concatenated
        if index.rows.within(data.rows):
            result.rows = index.rows
        elif not index.rows.partitions and all(subset.partitions for subset in subsets):
            result.rows = unite_rows(data.rows.take(*subset.partitions) for subset in subsets)
    elif index.column == "<index>" and len(data.rows.subsets) > 1 and index.rows.within(data.rows):
        result.rows = index.rows  # one piece of a concatenation, by its own labels
    if data.kind in (OPAQUE, ROW):
        result.kind = TABLE
    if residuals := filter_marks(
        result.provenance, Residual
    ):  # `(pred == y)[test_mask]` scores only those rows
        restricted = (residual.restrict(result.rows) for residual in residuals)
        result.provenance = remove_marks(result.provenance, Residual).union(restricted)
    result.variable = index.variable if role_in_name(index.variable) else data.variable
    return result


def select_weighted_rows[T: Value](
    context: DomainContext, node: ast.AST, data: T, weights: Value | None
) -> T | Data:
    """Weights that are the mask of a split are zero on all other rows. Other weights leave `data` as it is."""
    if not isinstance(weights, Data) or weights.kind < OPAQUE or weights.holds_positions:
        return data
    is_mask = bool(weights.mask or weights.selected) or "mask" in weights.variable.lower()
    if not (is_mask and role_in_name(weights.variable)) or to_data(data).rows.origin.split is not None:
        return data
    return select_rows(context, node, to_data(data), weights)


def _select_one_row(context: DomainContext, data: Data, index: Data) -> Data:
    if data.kind == OPAQUE and not index.provenance and not index.holds_positions:
        return data.erase_columns()  # as likely a member of a tuple
    rows = data.rows
    if index.selected or index.holds_positions:
        rows = rows.take(*(index.selected or index.rows.partitions))
    elif index.counter_range is not None:
        rows = context.create_unknown_subset(rows, index.counter_range)
    row = data.erase_columns().derive(rows=rows)
    row.kind, row.draw = ROW, context.create_row_draw()
    return row


def list_selected_partitions(
    context: DomainContext, node: ast.AST, index: Data, key: Value
) -> tuple[Partition, ...]:
    """Return the partitions that a mask or an index array selects. `index` is `key` as data."""
    if index.selected:
        return index.selected
    if index.holds_positions and not index.mask:
        if index.counter_range is None:
            return index.rows.partitions
        return Partition(context.get_partitioning("unknown", index.counter_range), 0), *index.rows.partitions
    if index_files.is_index_file(index):
        return (index_files.get_partition(context, node, index),)
    split, partitions = context.create_split(node), []
    if index.mask and not index.column and folds.is_moving_cut(context, index):
        split = split._replace(folds=True)
    is_named_list = index.kind == SUMMARY and index.rows.origin.role is not None
    listed = MaskTest(index.rows.key if is_named_list else index.column or key.term)
    for test in reversed(index.mask or (listed,)):
        partitioning = context.get_partitioning("random" if test.selects_fold else "mask", test.key)
        partition = Partition(
            partitioning, test.outcome, split._replace(folds=split.folds or test.selects_fold), test.bounds
        )
        partition.is_by_splitter, partition.is_by_index_list = (
            test.selects_fold,
            not index.mask or test.is_by_list,
        )
        partition.may_select_source &= test.may_select_source
        partition.tested_column, partition.role = test.column, test.role
        if test.column and (fold := index.rows.first_source.fold_columns.get(test.column)):
            partition.group_column = fold.group_column
        if test.outcome == 0 and (test.loop or test.selects_fold):
            folds.mark_fold_partitioning(partition, test.loop)
        partitions.append(partition)
    if context.interpreter.unroll_factor > 1:
        folds.on_unrolled_cut(context, node, partitions)
    if not index.mask:
        if (
            (origin := index.rows.origin).role
            and index.kind >= SUMMARY
            and (is_named_list or not origin.split)
        ):
            partitions[-1].name, partitions[-1].role = origin.name, origin.role
        if name := index.name or getattr(getattr(node, "slice", None), "id", ""):
            partitions[-1].infer_role(name)
    return tuple(partitions)


def remove_rows(context: DomainContext, data: Data, index: Data) -> Data:
    extra = index.rows.subsets[0].get_extra_constraints(data.rows.subsets[0]) if index.holds_positions else []
    if len(extra) == 1 and index.rows.sources == context.all_positions.sources:
        match extra[0].partitioning.key:
            case _, "slice", bound:  # `delete(order, arange(n))` is `order[n:]`
                partitioning = context.get_partitioning("slice", (data.rows.key, "slice", bound))
                extra = [Partition(partitioning, extra[0].index, extra[0].split)]
    if (
        len(extra) == 1
        and index.is_renumbered > data.is_renumbered
        and extra[0].partitioning.kind == "random"
    ):
        # These labels name the first rows, not those that were drawn.
        extra = [Partition(context.get_partitioning("slice", None), 0, extra[0].split)]
    if len(extra) == 1:
        return data.derive(rows=data.rows.take(extra[0].create_complement()))
    is_one_per_iteration = index.is_integer and any(
        loop in context.loops for loop in filter_marks(index.provenance, TrainingLoop)
    )
    is_subset = is_one_per_iteration or index.counter_range
    return data.derive(rows=context.create_unknown_subset(data.rows)) if is_subset else data.derive()


def select_remainder(context: DomainContext, node: ast.AST, data: Data) -> Data:
    """Return some of the rows, which may be exactly those that an earlier draw left."""
    partition = Partition(context.get_partitioning("unknown", None), 0, context.create_split(node))
    partition.is_by_index_list = True
    return data.derive(rows=data.rows.take(partition))


def specialize_statistics(summary: Data, key: Value) -> Provenance:
    """`df.corr()["target"]`, `df.groupby("city").mean()["target"]`: the statistic is now of that column."""
    names = get_column_names(key.items[-1] if isinstance(key, Sequence) and key.items else key)
    general = (
        [step for step in filter_marks(summary.provenance, StepMark) if EVERY_COLUMN in step.relates]
        if names
        else []
    )
    specific = [replace(step, relates=step.relates.union(names or ()) - {EVERY_COLUMN}) for step in general]
    return summary.provenance.difference(general).union(specific)
