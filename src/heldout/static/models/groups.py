"""The methods of `groupby` results and rolling windows."""

from heldout.static.domain import statistics
from heldout.static.domain.coercion import to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import SUMMARY, TABLE, Data
from heldout.static.domain.marks import EVERY_COLUMN, Column, StepMark, TimeOrderMark
from heldout.static.domain.views import Grouped, get_column_names
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.objects import Function
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import Call, External, Value, get_constant
from heldout.static.models import expressions, frames

_WITHIN_GROUP = frozenset({
    "shift", "diff", "pct_change", "cumsum", "cummax", "cummin", "cumprod", "cumcount", "ffill", "bfill", "fillna",
    "head", "tail", "sample", "rank", "ngroup", "filter", "rolling", "expanding", "ewm", "get_group", "nth", "interpolate",
})  # fmt: skip
_NOT_LEARNING = frozenset({"first", "last", "unique", "list", "set", "tuple", "tolist", "min"})


def call_method(context: DomainContext, grouped: Grouped, name: str, call: Call) -> Value:
    data = grouped.data
    if grouped.is_window:
        return data.derive()
    if name == "get_group" and context.loops:
        context.loops[-1].is_over_groups = True
    if name in _WITHIN_GROUP or data.kind <= SUMMARY:
        result = frames.call_method(context, data, name, call)
        for order in filter_marks(
            to_data(result).collect_provenance() - data.collect_provenance(), TimeOrderMark
        ):
            order.is_grouped = True
        return result
    if name == "agg" and expressions.has_expressions(call):
        per_group = expressions.group_provenance(context, call.provenance, grouped.keys)
        return Data(
            SUMMARY, statistics.summarise_provenance(expressions.bind_provenance(context, data, per_group))
        )
    function = call.get(0, "func")
    function_name = function.short_name if isinstance(function, External) else get_constant(function)
    if isinstance(function, Function):
        outer_grouping, context.grouping = context.grouping, grouped.keys
        try:
            applied = context.interpreter.call(function, call.with_args(data.derive()))
        finally:
            context.grouping = outer_grouping
        if isinstance(applied, Data) and applied.kind == TABLE:
            return applied
        provenance = applied.collect_provenance()
    elif function_name in _WITHIN_GROUP:
        return frames.call_method(context, data, function_name, call.with_args(*call.args[1:]))
    else:
        names = {name, function_name}
        provenance = (
            NO_PROVENANCE
            if names & _NOT_LEARNING
            else _learn(context, grouped, call, bool(names & {"count", "size", "len"}))
        )
        provenance |= statistics.summarise_provenance(
            data.provenance if data.column is None else data.collect_provenance()
        )
    if name != "transform":
        return Data(SUMMARY, provenance)
    per_row = Data(data.kind, remove_marks(provenance, Column), data.rows)
    per_row.column = None if data.column is None else ""
    return per_row


def _learn(context: DomainContext, grouped: Grouped, call: Call, is_count: bool) -> Provenance:
    read = set(grouped.keys if is_count else statistics.list_columns(grouped.data))
    for value in call.values:
        if isinstance(value, Dictionary):
            read = set(value.get_keywords())
        elif isinstance(value, Sequence) and value is not call.get(0) and (names := get_column_names(value)):
            read.add(names[0])  # `agg(rate=("target", "mean"))`
    learned = statistics.learn(
        context, call, "groupby", grouped.data, grouped.keys | (read or {EVERY_COLUMN})
    )
    for step in filter_marks(learned, StepMark):
        step.group_keys, step.is_count = grouped.keys, is_count
    return learned
