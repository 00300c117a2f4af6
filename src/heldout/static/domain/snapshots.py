"""Deep copies of values, as writing a file makes them. No later write or rollback changes a copy."""

from copy import copy

from heldout.static.domain.coercion import to_data
from heldout.static.domain.data import OPAQUE, Data
from heldout.static.domain.files import Snapshot
from heldout.static.domain.objects import Fitted, LibraryObject, Trained
from heldout.static.domain.rows import SymbolicRows
from heldout.static.domain.scores import Prediction, Score
from heldout.static.interpreter.containers import Container
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.iteration import MAX_REPRESENTATIVES
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.paths import Alternatives, OptionValue
from heldout.static.interpreter.values import Constant, Value

MAX_COPIES = 40  # after which a list of unknown length is stored as the rows that it holds

type _Copies = dict[Value, Value]


def take_snapshot(value: Value) -> Snapshot:
    """May raise `CaseSplit`: a snapshot holds no alternatives."""
    copies: _Copies = {}
    copied = _copy_value(value, copies)
    tables = [data for data in copies.values() if isinstance(data, Data)]
    fits = [model.fit for model in copies.values() if isinstance(model, LibraryObject) and model.fit]
    rows = [*(data.rows for data in tables), *(fit.features.rows for fit in fits)]
    return Snapshot(
        copied,
        frozenset(source for one in rows if isinstance(one, SymbolicRows) for source in one.sources),
        bool(fits),
        any(isinstance(mark, (Prediction, Score)) for data in tables for mark in data.collect_provenance()),
    )


def copy_value(value: Value) -> Value:
    return _copy_value(value, {})


def _may_hold_rows(value: Value) -> bool:
    if isinstance(value, Data):
        return value.kind >= OPAQUE
    return isinstance(value, (Container, Instance, LibraryObject, Trained, Fitted, Alternatives))


def _select_case(value: Value) -> Value:
    """Settings are widened, so that only rows and models cause a case split."""
    if type(value) is Alternatives:
        cases = value.get_feasible_values()
        value = value.widen() if len(cases) > 1 and not any(map(_may_hold_rows, cases)) else value.resolve()
    return Constant(value.value) if isinstance(value, OptionValue) else value


def _copy_value(value: Value, copies: _Copies) -> Value:
    value = _select_case(value)
    if not isinstance(value, (Data, LibraryObject, Container, Instance)):
        return value
    if value in copies:
        return copies[value]
    if len(copies) > MAX_COPIES and isinstance(value, Container) and value.is_open:
        return copies.setdefault(value, to_data(value).copy())

    def copy_entries(entries: dict[str, Value]) -> dict[str, Value]:
        return {name: _copy_value(entry, copies) for name, entry in entries.items()}

    def copy_state(state: LibraryObject | None) -> LibraryObject | None:
        copied_state = state and _copy_value(state, copies)
        return copied_state if isinstance(copied_state, LibraryObject) else None

    copied = copies[value] = copy(value)
    copied.created_at = read_clock()
    if isinstance(copied, Data) and isinstance(value, Data):
        copied.rows, copied.view_of = value.rows, None
        copied.library_object = copy_state(value.library_object)
    elif isinstance(copied, LibraryObject):
        if not copied.is_network:  # the layers of a network have no state that is analysed
            copied.args = [_copy_value(argument, copies) for argument in copied.args]
            copied.kwargs, copied.attributes = copy_entries(copied.kwargs), copy_entries(copied.attributes)
        copied.trained = copied.trained and copied.trained.resolve()
        copied.fitted = copied.fitted and copied.fitted.resolve()
    elif isinstance(copied, Container):
        content = copied.stored = copy(copied.content)
        items = content.items
        if content.is_open and items:  # each case of an item is one more representative
            items = tuple(dict.fromkeys(copied.iterate_members()))[-MAX_REPRESENTATIVES:]
        content.items = tuple(_copy_value(item, copies) for item in items)
        content.entries = {
            entry_key: (key, _copy_value(item, copies)) for entry_key, (key, item) in content.entries.items()
        }
        content.presence = {}
    elif isinstance(copied, Instance):
        state = copied.extension = copy_state(copied.extension)
        copied.slots = dict(copied.slots) if state and state.is_network else copy_entries(copied.slots)
        copied.payload = copied.payload and _copy_value(copied.payload, copies)
    return copied
