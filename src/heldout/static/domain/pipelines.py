"""Estimators that hold others: pipelines, column transformers, searches and ensembles."""

from heldout.static.domain.coercion import get_library_object
from heldout.static.domain.data import Data
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.views import ColumnNames, get_column_names
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.paths import Alternatives, list_cases
from heldout.static.interpreter.values import Constant, Value, get_constant

MAX_NESTING = 4


def list_parts(estimator: LibraryObject) -> list[LibraryObject]:
    """Return the estimators directly inside `estimator`, in order."""
    values = (
        leaf
        for value in (*estimator.args, *estimator.kwargs.values())
        for leaf in _flatten(value, MAX_NESTING)
    )
    parts = filter(None, map(get_library_object, values))
    return [
        part for part in parts if part is not estimator and part.effect not in ("splitter", "stopper", "loss")
    ]


def _may_hold_estimator(value: Value) -> bool:
    leaves = value.collect_leaves() if isinstance(value, Sequence) else [value]
    return any(map(get_library_object, leaves))


def _flatten(value: Value, depth: int) -> list[Value]:
    if isinstance(value, Alternatives) and any(map(_may_hold_estimator, list_cases(value))):
        value = value.resolve()
    if not (isinstance(value, Sequence) and _may_hold_estimator(value)):
        return [value]
    return [leaf for item in value.items for leaf in _flatten(item, depth - 1)] if depth else []


def list_nested(estimator: LibraryObject, depth: int = MAX_NESTING) -> list[LibraryObject]:
    """Return `estimator` and all the estimators inside it."""
    parts = list_parts(estimator) if depth else []
    return [estimator, *(nested for part in parts for nested in list_nested(part, depth - 1))]


def get_final_estimator(estimator: LibraryObject) -> LibraryObject:
    for _ in range(MAX_NESTING):
        is_wrapper = estimator.effect in ("pipeline", "search") or "same" in estimator.traits
        if not is_wrapper or not (parts := list_parts(estimator)):
            break
        estimator = parts[-1] if estimator.effect == "pipeline" else parts[0]
    return estimator


def selects_columns(estimator: LibraryObject) -> bool:
    if get_constant(estimator.kwargs.get("remainder")) == "passthrough":
        return "drop" in map(
            get_constant, Sequence([*estimator.args, *estimator.kwargs.values()]).collect_leaves()
        )
    return "picks_columns" in estimator.traits


def _get_first_step(estimator: LibraryObject) -> LibraryObject:
    for _ in range(MAX_NESTING):
        is_chain = estimator.effect in ("pipeline", "search") and "picks_columns" not in estimator.traits
        if not is_chain or not (parts := list_parts(estimator)):
            break
        estimator = parts[0]
    return estimator


def _list_entries(transformer: LibraryObject) -> list[Value]:
    """A ColumnTransformer takes a list of entries, and `make_column_transformer` takes them one by one."""
    listed = transformer.kwargs.get("transformers") or next(iter(transformer.args), None)
    if (
        isinstance(listed, Sequence)
        and not listed.is_open
        and all(isinstance(item, Sequence) for item in listed.items)
    ):
        return list(listed.items)
    return transformer.args


def takes_both_types(estimator: LibraryObject, name: str) -> bool:
    """Whether a leading ColumnTransformer takes the numeric and the other columns of a frame that has `name`."""
    entries = _list_entries(first := _get_first_step(estimator))
    selectors = [entry.items[-1] for entry in entries if isinstance(entry, Sequence) and entry.items]
    by_type = [one for one in selectors if isinstance(one, ColumnNames) and one.is_by_type]
    has_column = len(by_type) > 1 and not any(name in one.excluded for one in by_type)
    return has_column and [part for part in list_nested(estimator) if selects_columns(part)] == [first]


def list_input_columns(estimator: LibraryObject) -> set[str] | None:
    """Return the only columns that a leading ColumnTransformer uses, or None if they are not known."""
    first = _get_first_step(estimator)
    if first.effect != "pipeline" or "picks_columns" not in first.traits:
        return None
    named = [
        get_column_names(entry.items[-1]) if isinstance(entry, Sequence) and entry.items else None
        for entry in _list_entries(first)
        if not (isinstance(entry, Sequence) and "drop" in map(get_constant, entry.items[-2:-1]))
    ]
    if not named or None in named or get_constant(first.kwargs.get("remainder", Constant("drop"))) != "drop":
        return None
    return set[str]().union(*filter(None, named))


def keep_input_columns(estimator: LibraryObject, data: Data) -> Data:
    """Return `data` without the columns that a leading ColumnTransformer does not name."""
    if not data.columns or (named := list_input_columns(estimator)) is None:
        return data
    kept = data.derive()
    kept.remove_columns(data.columns.keys() - named)
    return kept
