"""The calls of the program's own functions that led to an event."""

from dataclasses import dataclass
from typing import NamedTuple

from heldout.location import Location
from heldout.trace.rows import Rows


class Argument(NamedTuple):
    """Rows that a call passes: as data, or as a score that was computed on them."""

    parameter: str  # or the key, inside a dictionary
    text: str  # as the user wrote it; "" if a library made the call
    rows: Rows


@dataclass(eq=False, repr=False, slots=True)
class Caller:
    at: Location | None  # None if the source has no call expression for it
    callee: str
    definition: Location  # of the function that is called
    arguments: list[Argument]
    span: list[int]  # the order at its start and, once it has returned, at its end
    parent: Caller | None
    construction: Caller | None  # of the receiver of a method

    def is_active_at(self, order: int) -> bool:
        return self.span[0] < order and (len(self.span) == 1 or order < self.span[1])
