"""Column expressions, `pl.col(...)` and `pd.col(...)`, which have rows only once a frame evaluates them."""

from dataclasses import replace

from heldout.libraries import Callee
from heldout.static.domain import statistics
from heldout.static.domain.coercion import combine_values, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import SCALAR, SUMMARY, TABLE, Data
from heldout.static.domain.marks import DESCENDING, Column, StepMark, TimeOrderMark, get_column_mark
from heldout.static.domain.views import get_column_names
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.provenance import NO_PROVENANCE, Mark, Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import Call, Constant, Value, get_constant

# These learn nothing from a whole column, but encode a category when they are taken within each group.
_COUNTS = frozenset({"count", "len", "n_unique"})


class Input(Mark):
    """An expression reads this column, in any row. An empty name stands for columns that are not known."""

    def __init__(self, name: str) -> None:
        self.name = name


class Count(Mark):
    """The step that an expression becomes if it is evaluated for each group."""

    def __init__(self, step: StepMark) -> None:
        self.step = step


def is_expression(value: Value) -> bool:
    return isinstance(value, Data) and bool(filter_marks(value.provenance, Input))


def _create_expression(context: DomainContext, names: list[str] | None) -> Data:
    expression = Data(TABLE, frozenset(map(Input, names or [""])), context.expression_rows)
    if not names or any(name == "*" or name.startswith("^") for name in names):
        expression.has_source_columns, expression.has_known_columns = True, names == ["*"]
    elif len(names) == 1:
        expression.column = names[0]
        expression.provenance |= {get_column_mark(names[0])}
    else:
        expression.columns = {name: frozenset({get_column_mark(name), Input(name)}) for name in names}
        expression.provenance = frozenset({Input("")})
    return expression


def _list_operands(context: DomainContext, values: list[Value]) -> list[Data]:
    """Where an expression is expected, a string names a column."""
    return [
        _create_expression(context, [leaf.value])
        if isinstance(leaf, Constant) and isinstance(leaf.value, str)
        else to_data(leaf)
        for leaf in Sequence(values).collect_leaves()
    ]


def create_column_expression(context: DomainContext, callee: Callee, call: Call) -> Value:
    traits = callee.traits
    if "by_row" in traits:
        operands = _list_operands(context, call.args)
        result = combine_values(operands)
        result.provenance, result.columns, result.column = result.collect_provenance(), None, ""
        return result
    given = call.args[:1] if callee.short_name == "quantile" else call.args
    names = get_column_names(given[0] if len(given) == 1 else Sequence(given))
    if "rest" in traits:
        expression = _create_expression(context, ["*"] if names is not None else None)
        expression.remove_columns(names or ())
        return expression
    expression = _create_expression(context, None if "picks_columns" in traits else names)
    if names is None and len(given) == 1 and not isinstance(given[0], Sequence):
        expression.column, expression.has_source_columns = "", False
    if "reduces" in traits:
        return context.interpreter.call_method(expression, callee.short_name, call.with_args())
    return expression


def reduce(context: DomainContext, expression: Data, name: str, call: Call) -> Data:
    result = statistics.reduce(context, call, name, expression, learns=name == "sum")
    if name in _COUNTS and not expression.mask:
        (step,) = filter_marks(statistics.learn(context, call, name, expression), StepMark)
        step.is_count = True
        result.provenance |= {Count(step)}
    result.kind, result.column = SCALAR, expression.column
    return result


def group_provenance(context: DomainContext, provenance: Provenance, keys: frozenset[str]) -> Provenance:
    """Return the provenance of an expression that is evaluated within each group of `keys`."""
    steps = [step for step in filter_marks(provenance, StepMark) if step.rows is context.expression_rows]
    counts = [count.step for count in filter_marks(provenance, Count)]
    for order in filter_marks(provenance, TimeOrderMark):
        order.is_grouped = True
    return remove_marks(provenance.difference(steps), Count).union(
        replace(step, relates=keys if step.is_count else keys | step.columns, group_keys=keys)
        for step in (*steps, *counts)
    )


def call_method(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    result = data.derive()
    if name == "alias":
        result.column, result.columns = get_constant(call.get(0), ""), None
        result.provenance = data.collect_provenance()
    elif name == "exclude":
        names = get_column_names(call.get(0) if len(call.args) == 1 else Sequence(call.args))
        result.remove_columns(names or ())
        result.has_known_columns &= names is not None
    else:
        partitions = _list_operands(context, call.args or [call.kwargs.get("partition_by", Sequence())])
        keys = frozenset(key.column for key in partitions if key.column)
        result.provenance = group_provenance(context, data.provenance, keys)
        result.columns = data.columns and {
            column: group_provenance(context, own, keys) for column, own in data.columns.items()
        }
    return result


def bind_provenance(context: DomainContext, frame: Data, provenance: Provenance) -> Provenance:
    """Return the provenance of an expression's result on `frame`."""
    marks: set[Mark] = set()
    for mark in provenance:
        if isinstance(mark, StepMark) and mark.rows is context.expression_rows:
            marks.add(replace(mark, rows=frame.rows))
        elif isinstance(mark, TimeOrderMark):
            looks_ahead = mark.looks_ahead and DESCENDING not in frame.provenance
            order = replace(mark, order=read_clock(), looks_ahead=looks_ahead)
            order.is_grouped = mark.is_grouped
            marks.add(order)
        elif isinstance(mark, Column):
            marks |= frame.read_column(mark.name)
        elif isinstance(mark, Input):
            marks |= remove_marks(frame.read_column(mark.name) if mark.name else frame.provenance, Column)
        elif not isinstance(mark, Count):
            marks.add(mark)
    return frozenset(marks)


def evaluate(context: DomainContext, frame: Data, value: Value) -> Value:
    """Return the result of `value` on `frame` if it is an expression, else `value`."""
    if not isinstance(value, Data) or not is_expression(value):
        return value
    if value.has_source_columns and value.column is None:
        result = frame.derive(bind_provenance(context, frame, remove_marks(value.provenance, Input)))
        result.remove_columns(value.dropped)
        result.has_known_columns &= value.has_known_columns
        return result
    result = value.copy()
    result.provenance = bind_provenance(context, frame, value.provenance)
    result.columns = value.columns and {
        name: bind_provenance(context, frame, own) for name, own in value.columns.items()
    }
    if value.kind > SUMMARY:
        result.rows = frame.rows
    return result


def evaluate_arguments(context: DomainContext, frame: Data, call: Call) -> Call:
    if not any(map(is_expression, call.values)) or is_expression(frame):
        return call
    args = [evaluate(context, frame, value) for value in call.args]
    return Call(call.node, args, {key: evaluate(context, frame, value) for key, value in call.kwargs.items()})


def has_expressions(call: Call) -> bool:
    return any(map(is_expression, Sequence(call.values).collect_leaves()))


def _get_output_name(expression: Data) -> str | None:
    """Without an alias, an expression that reads only one column replaces that column."""
    names = {mark.name for mark in filter_marks(expression.provenance, Input)}
    return names.pop() if expression.column == "" and len(names) == 1 else expression.column


def _list_outputs(context: DomainContext, call: Call) -> list[tuple[str | None, Data]]:
    """Return each expression with the name of its column, or None if it has several."""
    named = [(name.strip("*"), value) for name, value in call.kwargs.items()]
    return [
        *((_get_output_name(expression), expression) for expression in _list_operands(context, call.args)),
        *((name, operand) for name, value in named for operand in _list_operands(context, [value])[:1]),
    ]


def _write_outputs(context: DomainContext, frame: Data, result: Data, call: Call) -> Data:
    for name, expression in _list_outputs(context, call):
        if name is not None:
            result.write_column(name, bind_provenance(context, frame, expression.collect_provenance()))
        elif expression.columns:
            for column, own in expression.columns.items():
                result.write_column(column, bind_provenance(context, frame, own))
        else:
            result.write_column("", bind_provenance(context, frame, expression.provenance))
    return result


def add_columns(context: DomainContext, frame: Data, name: str, call: Call) -> Value:
    """`with_columns`."""
    return _write_outputs(context, frame, frame.derive(), call)


def select_columns(context: DomainContext, frame: Data, call: Call) -> Data:
    """`select`, given expressions."""
    outputs = [expression for _, expression in _list_outputs(context, call)]
    if all(expression.kind <= SUMMARY for expression in outputs):
        provenance = NO_PROVENANCE.union(*(expression.provenance for expression in outputs))
        return Data(SUMMARY, statistics.summarise_provenance(bind_provenance(context, frame, provenance)))
    wildcards = [output for output in outputs if output.has_source_columns and output.column is None]
    result = frame.derive()
    if wildcards:
        result.remove_columns(frozenset.intersection(*(wildcard.dropped for wildcard in wildcards)))
        result.has_known_columns &= all(wildcard.has_known_columns for wildcard in wildcards)
    else:
        result.columns, result.has_source_columns, result.dropped = None, False, frozenset()
        result.provenance = remove_marks(frame.provenance, Column, StepMark)
    _write_outputs(context, frame, result, call)
    result.column = outputs[0].column if len(outputs) == 1 and not call.kwargs else None
    return result
