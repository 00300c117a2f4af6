"""The roles that names give to rows."""

import ast
import re
from collections.abc import Iterable

from heldout.gaps import GapReason
from heldout.static.domain.coercion import get_library_object, is_dataset, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, TABLE, Data
from heldout.static.domain.folds import find_varying_loop
from heldout.static.domain.rows import Partition, Subset
from heldout.static.domain.scores import Prediction, Score
from heldout.static.interpreter.containers import Container, Content, Sequence
from heldout.static.interpreter.objects import Function
from heldout.static.interpreter.paths import Alternatives, CaseSplit, list_cases
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks
from heldout.static.interpreter.values import Call, Constant, Value
from heldout.trace import Role, role_in_name

_QUANTITY_NAME = re.compile(
    r"_(size|len|length|count|num|ratio|steps|loss|acc|accuracy|time|recall|precision|f1|auc)$"
)


def name_rows(name: str, value: Value) -> None:
    if isinstance(value, Data):
        data = value
        data.name = name
    elif isinstance(value, Constant):
        return
    elif isinstance(value, Alternatives):
        for case in value.get_feasible_values():
            name_rows(name, case)
        return
    elif isinstance(value, Sequence) and not value.name and value.kind == "list" and _is_empty(value):
        value.name = name if role_in_name(name) else ""  # for the rows that a loop will add
        return
    elif (
        isinstance(value, Sequence)
        and value.kind in ("tuple", "list")
        and role_in_name(name)
        and not _is_open_sequence(value)
    ):
        # `test_data = X[n:], y[n:]`
        members = value.stored.items if isinstance(value.stored, Content) else ()
        parts = [
            one for one in members if isinstance(one, Data) and one.kind == TABLE and one.rows.partitions
        ]
        if len({(part.rows.partitions[-1].index, part.rows.origin.role) for part in parts}) == 1:
            for part in parts if parts[0].rows.origin.role is None else ():
                part.rows.infer_role(name)
        return
    elif is_dataset(value) or (_is_open_sequence(value) and role_in_name(name)):
        try:
            data = to_data(value)
        except CaseSplit:
            if (state := get_library_object(value)) and role_in_name(name):
                state.name = state.name or name  # for the rows that it has on each path
            return
    else:
        return
    if _QUANTITY_NAME.search(name):
        return
    if name == "val" and data.kind < TABLE and not (data.rows.partitions or data.rows.first_source.at):
        return  # as in `for key, val in ...`
    data.variable = name
    if data.selected:
        data.selected[-1].infer_role(name)
    elif data.kind == SUMMARY:
        if (
            data.rows.partitions or (data.indexed_rows and role_in_name(name))
            if data.holds_positions
            else role_in_name(name) and not filter_marks(data.provenance, Score)
        ):
            data.rows.infer_role(name)
    elif (
        data.kind > SUMMARY
        and data.kind != ROW
        and not (data.mask or (data.is_allocated and not data.is_blank))
        and not filter_marks(data.provenance, Prediction)
    ):
        data.rows.infer_role(name)


def name_spread_parts(function: Function, call: Call) -> None:
    """In `run(*train_test_split(X, y))`, the parameters are the first names that the parts get."""
    if not any(type(argument) is ast.Starred for argument in getattr(call.node, "args", ())):
        return
    for parameter, value in zip(function.node.args.args, call.args, strict=False):
        if (
            isinstance(value, Data)
            and value.rows.origin.split
            and role_in_name(value.rows.origin.name or "") is None
        ):
            name_rows(parameter.arg, value)


def release_test_names(arguments: list[Value], result: Value) -> None:
    """A function that splits its argument is a splitter, so its caller may call the test part validation."""
    results = [case for case in list_cases(result) if isinstance(case, Sequence)]
    cases = (case for argument in arguments for case in list_cases(argument)) if results else ()
    given = [case.rows for case in cases if isinstance(case, Data) and case.kind == TABLE]
    for part in (member for case in results for member in case.iterate_members()) if given else ():
        if isinstance(part, Data) and part.kind == TABLE and (partitions := part.rows.partitions):
            last = partitions[-1]
            if last.role == "test" and all(last not in rows.partitions for rows in given):
                last.is_named_by_helper = any(part.rows.within(rows) for rows in given)


def mark_inner_split(context: DomainContext, name: str, value: Value) -> None:
    """A function that is given `X_train` and `X_test` splits the former only for validation."""
    frames = context.interpreter.frames
    if not (frames and role_in_name(name) == "test" and isinstance(value, Data) and value.kind >= OPAQUE):
        return
    parameters = [parameter.arg for parameter in frames[-1].function.node.args.args]
    tests = (
        own.replace("train", "test")
        for own in parameters
        if "train" in own and not _QUANTITY_NAME.search(own)
    )
    if name in parameters or not any(test in parameters for test in tests):
        return
    partitions = value.rows.partitions
    for last in partitions[-1:]:
        is_own_split = last.split is not None and last.split.order > frames[-1].span[0]
        if is_own_split and Subset(value.rows.first_source, partitions[:-1]).origin.role != "test":
            last.is_beside_test_set = True


def is_local_name_of_argument(context: DomainContext, name: str, value: Value) -> bool:
    """`test_loader` inside `predict(rows)` says nothing of the unknown rows that a caller passed."""
    frames = context.interpreter.frames
    if not frames or role_in_name(name) != "test":
        return False
    if isinstance(value, Alternatives):
        return any(is_local_name_of_argument(context, name, case) for case in value.get_feasible_values())
    if _is_open_sequence(value) and isinstance(source := getattr(value, "source", None), Data):
        value = source
    if not (isinstance(value, Data) and value.kind > SUMMARY):
        return False
    given_cases = (case for argument in frames[-1].call.values for case in list_cases(argument))
    if value.rows.origin.role == "train" and any(
        isinstance(given, Data) and given.rows.key == value.rows.key for given in given_cases
    ):
        return True  # an evaluation function that is called on the training rows too
    gap = value.rows.gap
    if gap and gap.reason is GapReason.UNKNOWN_ARGUMENT and role_in_name(gap.subject) == "validation":
        return value.rows.origin.split is None
    gap = None if value.rows.partitions else gap
    if gap is None or role_in_name(gap.subject) == "test":
        return False
    cases = [case for argument in frames[-1].call.values for case in list_cases(argument)]
    members = (leaf for case in cases if isinstance(case, Container) for leaf in case.collect_leaves())
    return any(isinstance(given, Data) and given.gap is gap for given in (*cases, *members))


def _is_empty(sequence: Sequence) -> bool:
    return isinstance(content := sequence.stored, Content) and not (content.items or content.is_open)


def _is_open_sequence(value: Value) -> bool:
    return isinstance(value, Sequence) and isinstance(value.stored, Content) and value.is_open


def _find_role_of_target(target: ast.expr) -> Role | None:
    if isinstance(target, (ast.Tuple, ast.List)) and target.elts:
        return _find_role_of_target(target.elts[0])
    return role_in_name(target.attr if isinstance(target, ast.Attribute) else getattr(target, "id", ""))


def unpack(context: DomainContext, value: Value, target: ast.Tuple | ast.List) -> list[Value]:
    """Unpack a value of unknown structure. Only the names of the targets tell its parts apart."""
    elements, data = target.elts, to_data(value)

    def create_unrelated(provenance: Provenance = NO_PROVENANCE) -> Data:
        unknown = context.create_unknown(target, provenance)
        unknown.gap = data.gap or data.rows.gap or unknown.gap
        return unknown

    if isinstance(value, Sequence):
        items = value.items
        if not (value.is_open and items and not isinstance(items[0], Sequence) and data.kind > SUMMARY):
            return [*items, *(create_unrelated(value.collect_provenance()) for _ in elements)][
                : len(elements)
            ]
    if data.kind <= SUMMARY:
        return [data.derive() for _ in elements]
    roles = [_find_role_of_target(element) for element in elements]
    if len(set(roles) - {None}) > 1 and data.kind != ROW:
        partitioning, split = context.get_partitioning("named", None), context.create_split(target)
        loop = find_varying_loop(context, data.provenance)
        split = loop.fold_split if loop and loop.fold_split else split  # `load(fold)`
        rows = {
            role: data.rows.take(Partition(partitioning, role, split))
            for role in dict.fromkeys(roles)
            if role
        }
        return [
            data.erase_columns().derive(rows=rows[role]) if role else create_unrelated() for role in roles
        ]
    is_nested = any(isinstance(element, (ast.Tuple, ast.List)) for element in elements)
    if data.kind == OPAQUE and data.rows.origin.role is None and is_nested:
        return [create_unrelated(data.provenance) for _ in elements]
    if data.is_aligned or data.kind == ROW or data.rows.origin.role is not None:
        parts = [data.erase_columns() for _ in elements]
        return [
            Data(data.kind, rows=part.rows) if index and data.labels else part
            for index, part in enumerate(parts)
        ]
    return [data.erase_columns().derive(rows=context.create_unknown_subset(data.rows)) for _ in elements]


def keep_common_role(values: Iterable[Value], widened: Value) -> None:
    """Whichever of several test sets a path has, it has a test set."""
    try:
        tables = [to_data(value) for value in values if isinstance(value, Data) or is_dataset(value)]
    except CaseSplit:
        return
    origins = [data.rows.origin for data in tables if data.kind >= OPAQUE and not data.library_object]
    roles = {origin.role for origin in origins}
    if len(roles) == 1 and not any(origin.is_fold for origin in origins) and isinstance(widened, Data):
        source = widened.rows.first_source
        source.role, source.name = origins[0].role, origins[0].name
