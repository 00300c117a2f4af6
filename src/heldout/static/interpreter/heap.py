"""Mutable state. Every write goes through an undo log, so that a branch costs only what it writes."""

from collections.abc import Callable, Hashable, Sequence
from itertools import count
from typing import Any

from heldout.conditions import PathCondition

# Orders the creation of objects, loops and events. Only comparisons of its values have a meaning.
read_clock: Callable[[], int] = count(1).__next__

type Slot = tuple[HeapObject, Hashable]
type Cases[T] = Sequence[tuple[PathCondition, T]]
type Join = Callable[[Cases[Any]], Any]


class HeapObject:
    """An object whose slots differ between branches. An absent slot reads as None."""

    created_at = 0
    is_unreachable = False  # a scope whose call has returned, and that no closure refers to
    slots: dict[Any, Any]

    def read_slot(self, key: Hashable) -> Any:
        return self.slots.get(key)

    def write_slot(self, key: Hashable, value: Any) -> None:
        if value is None:
            self.slots.pop(key, None)
        else:
            self.slots[key] = value

    def join_slot(self, key: Hashable, cases: Cases[Any], join: Join) -> Any:
        """Return the slot's value after a join. Reading it where it is absent would raise."""
        present = [case for case in cases if case[1] is not None]
        return join(present) if present else None


class Record(HeapObject):
    """A plain set of slots."""

    def __init__(self) -> None:
        self.slots = {}


class Heap:
    def __init__(self) -> None:
        self.log: list[tuple[HeapObject, Hashable, Any]] = []  # each written slot, with its previous value

    def write(self, owner: HeapObject, key: Hashable, value: Any) -> None:
        self.log.append((owner, key, owner.read_slot(key)))
        owner.write_slot(key, value)

    def save(self, owner: HeapObject) -> None:
        """Log an object whose only slot is a snapshot of its attributes, before it is modified."""
        self.log.append((owner, None, owner.read_slot(None)))

    def collect_writes(self, log_index: int) -> dict[Slot, Any]:
        """Return the current value of each slot that was written since `log_index`."""
        slots = {(owner, key): None for owner, key, _ in self.log[log_index:] if not owner.is_unreachable}
        return {slot: slot[0].read_slot(slot[1]) for slot in slots}

    def collect_previous_values(self, log_index: int) -> dict[Slot, Any]:
        """Return the value at `log_index` of each slot that was written since."""
        entries = reversed(self.log[log_index:])
        return {(owner, key): value for owner, key, value in entries if not owner.is_unreachable}

    def roll_back(self, log_index: int) -> None:
        log = self.log
        while len(log) > log_index:
            owner, key, value = log.pop()
            owner.write_slot(key, value)
