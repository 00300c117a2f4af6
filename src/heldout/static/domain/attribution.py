"""Guesses for where the rows were lost inside a function: it works on the rows that it was given.

Each guess records a gap, so the evaluation stays unverified. A choice that it decides is still made on those rows.
"""

from collections.abc import Iterator

from heldout.gaps import GapReason
from heldout.static.domain.coercion import get_library_object, is_dataset, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, Data
from heldout.static.domain.rows import SymbolicRows
from heldout.static.interpreter.containers import Container
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.paths import list_cases
from heldout.static.interpreter.values import Value


def _iterate_tables(value: Value, depth: int = 2) -> Iterator[Data]:
    cases = list_cases(value)
    if len({case.rows.origin.role for case in cases if isinstance(case, Data) and case.kind >= OPAQUE}) > 1:
        cases = [value.resolve()]
    for case in cases:
        state = get_library_object(case)
        if isinstance(case, Data) or is_dataset(case):
            if (data := to_data(case)).kind >= OPAQUE and not data.library_object:
                yield data
        elif depth and isinstance(case, (Container, Instance)) and not (state and state.is_network):
            members = case.iterate_members() if isinstance(case, Container) else case.slots.values()
            for member in list(members):
                yield from _iterate_tables(member, depth - 1)


def find_given_rows(arguments: list[Value]) -> list[SymbolicRows]:
    """Return rows for each role that the `arguments` hold."""
    tables = (data for argument in arguments for data in _iterate_tables(argument))
    return list({role: data.rows for data in tables if (role := data.rows.origin.role)}.values())


def attribute_rows(context: DomainContext, data: Data) -> Data:
    """Return `data` with the rows of the innermost running call that was given some, if its own are unknown."""
    origin = data.rows.origin
    if origin.role or origin.split or any(source.is_loaded for source in data.rows.sources):
        return data
    for frame in reversed(context.interpreter.frames):
        # The object of a method most often holds all the parts.
        arguments = frame.call.values[1:] if frame.function.owner else frame.call.values
        if any(isinstance(argument, Data) and argument.rows is data.rows for argument in arguments):
            continue  # they were lost before this call
        if given := find_given_rows(arguments):
            if len(given) > 1:
                break
            gap = data.rows.gap or context.interpreter.create_gap(
                GapReason.UNKNOWN_VALUE, context.interpreter.statement
            )
            return data.derive(frozenset({gap}), given[0])
    return data
