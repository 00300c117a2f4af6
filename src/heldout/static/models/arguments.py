"""Prepares the arguments of a library call, so that a model sees one value for each."""

import re

from heldout.libraries import Callee
from heldout.static.domain.coercion import get_keywords
from heldout.static.domain.context import DomainContext, get_argument
from heldout.static.domain.data import OPAQUE, Data, create_scalar
from heldout.static.domain.marks import StepMark
from heldout.static.domain.naming import name_rows
from heldout.static.interpreter.paths import Alternatives
from heldout.static.interpreter.provenance import remove_marks
from heldout.static.interpreter.values import Call, External, Value, get_constant

# A length to pad or truncate to is no statistic of the features, even if the longest row gave it.
_SIZE_KEYWORD = re.compile(r"max_?(seq\w*?)?len(gth)?|input_(length|dim)|(input_)?shape")


def _resolve(value: Value) -> Value:
    """Different sizes and rates change no rows, so they need no case split."""
    if isinstance(value, Alternatives):
        numbers = [get_constant(case) for case in value.get_feasible_values()]
        if len(numbers) > 1 and all(
            type(number) in (int, float) and number not in (0, -1) for number in numbers
        ):
            return value.widen()
    return value.resolve()


def resolve_arguments(context: DomainContext, call: Call, takes_rows: bool = False) -> Call:
    """If the callee `takes_rows`, an undefined name is a table from a missing cell."""
    args = list(map(_resolve, call.args))
    if takes_rows:
        args = [define_table(context, value) for value in args]
    kwargs = {
        keyword: create_scalar(remove_marks(value.provenance, StepMark))
        if value.provenance and _SIZE_KEYWORD.fullmatch(keyword)
        else _resolve(value)
        for keyword, value in call.kwargs.items()
    }
    return Call(call.node, args, kwargs)


def define_table(context: DomainContext, value: Value) -> Value:
    """Give an undefined name an unknown value, which is the same at each use."""
    if not isinstance(value, External) or value.is_defined or "." in value.name:
        return value
    variables = context.interpreter.scope.module.scope.slots
    if not isinstance(table := variables.get(value.name), Data):
        table = Data(OPAQUE)
        table.gap = value.gap
        name_rows(value.name, table)
        variables[value.name] = table
    return table


def select_variant(callee: Callee, call: Call) -> Callee:
    if not callee.variants:
        return callee
    keywords = get_keywords(get_argument(call, callee, "parameters")) | call.kwargs

    def get_option(key: str) -> object:
        value = get_argument(call, callee, key) or keywords.get(key)
        return value and get_constant(value.resolve(), value)

    return callee.select_variant(get_option)
