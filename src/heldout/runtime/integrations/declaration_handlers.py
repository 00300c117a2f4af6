"""Handlers that record the roles, groups and times of rows, from `heldout.declare` or the settings."""

from typing import Any

import numpy as np

from heldout.runtime.instrumentation.network_records import (
    DatasetDeclarationRecord,
)
from heldout.runtime.instrumentation.recorder import RECORDER, Call, HandlerSteps
from heldout.runtime.instrumentation.records import (
    DeclarationRecord,
)
from heldout.runtime.integrations.arguments import (
    fingerprint_rows,
)
from heldout.runtime.integrations.networks.session import get_session
from heldout.runtime.integrations.repetitions import RepetitionFilter
from heldout.tables.adapters import FloatArray, create_view
from heldout.tables.fingerprints import canonicalize


def handle_column_selection(call: Call) -> HandlerSteps:
    frame, key = call.args[0], call.args[-1]
    is_multi_column = isinstance(key, list | np.ndarray) or type(key).__name__ == "Index"
    if isinstance(key, tuple) and len(key) == 2:
        is_multi_column = not isinstance(key[0], int | np.integer) and not isinstance(
            key[1], str | int | np.integer
        )
    if is_multi_column or call.watched.name != "__getitem__":
        record_groups_and_times(call, frame.obj if type(frame).__name__.endswith("Indexer") else frame)
    yield


def record_groups_and_times(call: Call, frame: Any) -> None:
    """Record the groups and times of `frame`, if it has the columns named in the settings."""
    options = RECORDER.options
    if not (options.group_column or options.time_column) or type(frame).__name__ != "DataFrame":
        return
    groups, times = (_get_column(frame, name) for name in (options.group_column, options.time_column))
    if (groups is not None or times is not None) and (table := RECORDER.registry.register_table(frame)):
        groups_and_times = RECORDER.registry.groups_and_times.get(table) or (
            fingerprint_rows(groups),
            read_times(times),
        )
        RECORDER.registry.groups_and_times.set(table, groups_and_times)
        call.record(
            DeclarationRecord(
                table, None, *groups_and_times, options.group_column or "", options.time_column or ""
            )
        )


def _get_column(frame: Any, name: str | None) -> Any:
    if name is not None and name in frame.columns:
        return frame[name]
    index = getattr(frame, "index", None) if type(frame).__module__.startswith("pandas") else None
    return (
        index.get_level_values(name)
        if name is not None and index is not None and name in index.names
        else None
    )


def read_times(data: Any) -> FloatArray | None:
    """Return NaN for times stored as text, whose order is unknown."""
    view = create_view(data)
    if view is None or view.width != 1:
        return None
    first = np.asarray(data[:1] if not hasattr(data, "iloc") else data.iloc[:1]).ravel()
    with np.errstate(all="ignore"):
        is_orderable = first.dtype.kind in "iufmM" or getattr(getattr(data, "dtype", None), "kind", "") == "M"
        return canonicalize(view.read_rows(slice(None)))[:, 0] if is_orderable else np.full(view.size, np.nan)


def handle_declare(call: Call) -> HandlerSteps:
    rows, role, groups, times = call.args
    RECORDER.registry.get_extension(RepetitionFilter).has_declarations = True
    table = RECORDER.registry.register_table(rows)
    yield
    if table:
        call.record(DeclarationRecord(table, role, fingerprint_rows(groups), read_times(times)))
    elif dataset_rows := get_session().datasets.find_rows(rows):
        call.record(DatasetDeclarationRecord(dataset_rows, role, fingerprint_rows(groups), read_times(times)))
