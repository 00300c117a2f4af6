"""The methods of data that select, drop, add or test rows and columns."""

import ast
from functools import reduce

from heldout.static.domain import arithmetic, decisions, scoring, selection, splitting
from heldout.static.domain.coercion import combine_values, create_length, get_element, is_given, to_data
from heldout.static.domain.context import DomainContext, get_first_argument
from heldout.static.domain.data import SCALAR, SUMMARY, TABLE, Data, MaskTest, create_integer
from heldout.static.domain.marks import Column, TrainingLoop, remove_counts
from heldout.static.domain.slicing import slice_rows
from heldout.static.domain.views import ColumnNames, get_column_names
from heldout.static.interpreter import operators
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.objects import Function
from heldout.static.interpreter.provenance import NO_PROVENANCE, remove_marks
from heldout.static.interpreter.values import (
    NONE,
    Call,
    Constant,
    Slice,
    Term,
    Value,
    collect_provenance,
    get_constant,
    get_text,
)
from heldout.static.models import expressions

_COMPARISONS = {"lt": ast.Lt(), "le": ast.LtE(), "gt": ast.Gt(), "ge": ast.GtE()}
_PANDAS_FILTER_KEYWORDS = frozenset({"items", "like", "regex", "axis"})


def drop(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    labels, axis = call.get(0, "columns", "labels", "index"), get_constant(call.get(1, "axis"))
    if len(call.args) > 1 and isinstance(axis, str) and axis not in ("columns", "index"):
        labels, axis = Sequence(call.args), 1  # polars and Spark take the names one by one
    if labels is None or data.kind <= SUMMARY:
        return data.derive()
    names = get_column_names(labels)
    if not ("columns" in call.kwargs or axis in (1, "columns") or name != "drop" or names is not None):
        return selection.remove_rows(context, data, to_data(labels))
    is_summary = not isinstance(labels, Data) or labels.kind <= SUMMARY
    result = data.derive(
        remove_marks(labels.collect_provenance(), Column, TrainingLoop) if is_summary else NO_PROVENANCE
    )
    listed = map(get_constant, labels.resolve_items() if isinstance(labels, Sequence) else [labels])
    result.remove_columns(column for column in listed if isinstance(column, str))
    result.has_known_columns &= names is not None
    return result


def pop(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    if data.holds_positions and data.is_list:
        context.modify(data).rows = selection.select_remainder(context, call.node, data).rows
        return get_element(selection.select_remainder(context, call.node, data))
    key = call.get(0) or NONE
    popped, names = selection.select_columns(context, call.node, data, key), get_column_names(key)
    popped.view_of = None
    context.modify(data).remove_columns(names or ())
    data.has_known_columns &= names is not None
    return popped


def assign(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    result = data.derive()
    if name == "insert":
        inserted = call.get(2, "value") or NONE
        context.modify(data).write_column(
            get_constant(call.get(1, "column"), ""), inserted.collect_provenance()
        )
        return result
    for column, value in call.kwargs.items():
        computed = (
            context.interpreter.call(value, call.with_args(result)) if isinstance(value, Function) else value
        )
        result.write_column(column.strip("*"), computed.collect_provenance())
    return result


def test_rows(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    """Return a boolean for each row."""
    other = to_data(call.get(0))
    result = Data(data.kind, data.collect_provenance() | remove_counts(other.collect_provenance()), data.rows)
    result.column = None if data.column is None else ""
    if name in ("eq", "ne"):
        scoring.create_residual(context, result, data, other)
    subject, is_by_list = data.column or data.term, name in ("isin", "is_in")
    key = (
        ("missing", subject)
        if name.endswith(("null", "na"))
        else (name, subject, *(value.term for value in call.args))
    )
    result.mask = (
        MaskTest(
            key, int("not" not in name), is_by_list=is_by_list, column=data.column if is_by_list else None
        ),
    )
    partitions = other.rows.partitions
    if name == "isin" and partitions and partitions[-1].partitioning.kind != "mask":
        result.selected = partitions[-1:]
        result.selected[0].group_column = data.column
    return result


def compare(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    """The methods that stand for an operator."""
    if name == "not_":
        return arithmetic.apply_unary(ast.Invert(), data)
    return operators.compare(
        context.interpreter, _COMPARISONS[name], data, call.get(0, "other") or NONE, call.node
    )


def filter_by_predicates(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    """polars' `filter` keeps the rows that pass every predicate and `column=value`, and `remove` the others."""
    interpreter, node = context.interpreter, call.node
    constraints = (
        arithmetic.compare(
            context, ast.Eq(), selection.select_column(context, node, data, column), value, node
        )
        for column, value in call.kwargs.items()
    )
    masks = [*call.args, *constraints]
    if data.kind != TABLE or not masks or not all(to_data(mask).mask for mask in masks):
        return select_unknown_rows(context, data, name, call)
    mask = reduce(
        lambda left, right: operators.apply_binary(interpreter, ast.BitAnd(), left, right, node), masks
    )
    return selection.select_rows(
        context, node, data, arithmetic.apply_unary(ast.Invert(), mask) if name == "remove" else mask
    )


def _get_tail_start(context: DomainContext, data: Data, count: Value, call: Call) -> Value:
    """`tail(-n)` and `tail(len(data) - n)` start at `n`, and `tail(n)` at `-n`."""
    term = count.term
    if type(term) is Term and (
        term.operator == "neg" or (term.operator == "sub" and term.operands[0] == create_length(data).term)
    ):
        if type(skipped := term.operands[-1]) is int:
            return Constant(skipped)
        start = create_integer(count.provenance)
        start.set_term(skipped)
        return start
    return operators.apply_unary(context.interpreter, ast.USub(), count, call.node)


def take_end(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    count = call.get(0, "n", "count") or Constant(5)
    if data.kind <= SUMMARY:
        is_sorted = data.is_sorted or name in ("nlargest", "nsmallest")
        takes_best = is_sorted and get_constant(count) == 1
        result = data.derive(
            decisions.select_best(context, call.node, data.provenance) if takes_best else count.provenance
        )
        result.is_sorted, result.rows = is_sorted, context.create_unknown_subset(data.rows)
        return result
    if name == "take" and (isinstance(count, Sequence) or (isinstance(count, Data) and count.kind > SCALAR)):
        return selection.select_rows(context, call.node, data, count)
    if name == "tail":
        return slice_rows(context, call.node, data, Slice(_get_tail_start(context, data, count, call), None))
    if name not in ("head", "take", "skip", "limit"):
        return data.derive(rows=context.create_unknown_subset(data.rows))
    return slice_rows(context, call.node, data, Slice(count, None) if name == "skip" else Slice(None, count))


def select(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    if (
        name == "filter"
        and data.is_frame
        and (len(call.args) > 1 or call.kwargs.keys() - _PANDAS_FILTER_KEYWORDS)
    ):
        return filter_by_predicates(context, data, name, call)
    if name == "select" and data.kind > SUMMARY and expressions.has_expressions(call):
        return expressions.select_columns(context, data, call)
    key = Sequence(call.args) if len(call.args) > 1 and name != "get" else get_first_argument(call) or NONE
    if name == "select" and isinstance(key, Constant) and isinstance(key.value, str):
        key = Sequence([key])  # the result is a frame
    if name in ("filter", "select") and data.kind > SUMMARY and not get_column_names(key):
        if selection.to_slice(key) or (
            isinstance(key, Data) and (key.holds_positions or (key.mask and key.kind > SUMMARY))
        ):
            return selection.select_rows(context, call.node, data, key)
        names_columns = isinstance(key, Sequence) and any(
            get_text(item) or to_data(item).column for item in key.resolve_items()
        )
        if not call.kwargs and not names_columns:
            return data.derive(rows=context.create_unknown_subset(data.rows, key.term))
    if data.kind <= SUMMARY:
        # The fallback of `medians.get(column, ...)` is for columns that the training rows lack.
        return data.derive(
            remove_marks(collect_provenance(call.args[:1]) if name == "get" else call.provenance, Column)
        )
    columns = key if name in ("get", "select") else ColumnNames(frozenset(), False, key.provenance)
    selected = selection.select_columns(context, call.node, data, columns)
    selected.is_selected_by_type = (
        name == "select_dtypes" and data.has_known_columns and data.has_source_columns
    )
    return selected


def sample(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    with_replacement = is_given(call.get(2, "replace", "with_replacement"))
    return (
        splitting.oversample(context, call, data)
        if with_replacement
        else splitting.sample(context, call, data)
    )


def select_unknown_rows(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    if data.kind != TABLE or data.column is not None:
        return data.derive()
    return data.derive(
        rows=context.create_unknown_subset(data.rows, (name, *(value.term for value in call.values)))
    )


def slice_by_length(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    """polars' `slice(offset, length)`. On a single column, `str.slice` has the same name."""
    offset, length = call.get(0, "offset"), call.get(1, "length")
    if not data.is_frame or offset is None or (length is not None and get_constant(offset) != 0):
        return select_unknown_rows(context, data, name, call)
    return slice_rows(context, call.node, data, Slice(offset, length))


def select_along_axis(
    context: DomainContext, call: Call, data: Data, index: Value | None, axis: Value | None
) -> Value:
    if index is not None and get_constant(axis, 0) in (0, None) and data.kind > SUMMARY:
        return selection.select_rows(context, call.node, data, index)
    return (
        combine_values(call.values).erase_columns()
        if data.kind <= SUMMARY
        else data.erase_columns(call.provenance)
    )


def select_by_index(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    return select_along_axis(context, call, data, call.get(1, "index"), call.get(0, "dim"))
