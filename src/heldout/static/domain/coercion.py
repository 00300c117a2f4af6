"""Viewing any value as data, or as a library object."""

import ast
import re
from collections.abc import Iterable
from collections.abc import Sequence as AbstractSequence
from typing import NamedTuple, cast

from heldout.static.domain.data import (
    OPAQUE,
    ROW,
    SCALAR,
    SUMMARY,
    TABLE,
    Data,
    create_integer,
    create_scalar,
)
from heldout.static.domain.marks import Column, RowDraw, RowStatistic, StepMark
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import Partition, Partitioning, RowSource, SymbolicRows, unite_rows
from heldout.static.domain.scores import OUTPUT_MARKS
from heldout.static.domain.views import DatasetItem, Grouped, OpenFile, get_column_names
from heldout.static.interpreter.containers import Container, Content, Dictionary, Sequence
from heldout.static.interpreter.objects import Function, Instance
from heldout.static.interpreter.paths import Alternatives, CaseSplit, OptionValue, list_cases
from heldout.static.interpreter.provenance import (
    NO_PROVENANCE,
    GapMark,
    Provenance,
    filter_marks,
    remove_marks,
)
from heldout.static.interpreter.values import (
    Constant,
    External,
    Value,
    collect_provenance,
    get_constant,
    get_text,
)
from heldout.trace import Role, role_in_name

MAX_INPUT_COUNT = 8  # of arrays that one list gives a model side by side
BASE_LOADER = "<loader>"  # the slot of an instance whose base class is a library's loader or data set
_PATH_SEPARATORS = re.compile(r"[/\\]+")


def is_given(value: Value | None) -> bool:
    """Whether an option was passed, and not as None, False or 0."""
    return value is not None and bool(get_constant(value, default=True))


def get_keywords(value: Value | None) -> dict[str, Value]:
    return value.get_keywords() if isinstance(value, Dictionary) else {}


def find_role_in_path(path: str) -> Role | None:
    """Return the role in the name of a file, else in that of its directory."""
    names = [name for name in _PATH_SEPARATORS.split(path) if name][-2:]
    return next(filter(None, map(role_in_name, reversed(names))), None)


def find_role_in_arguments(args: AbstractSequence[Value], kwargs: dict[str, Value]) -> Role | None:
    """Return the role that a loader's arguments state: a path, `split="test"`, `train=False`."""
    for keyword, value in kwargs.items():
        if isinstance(get_constant(value), bool) and role_in_name(keyword) == "train":
            return "train" if get_constant(value) else "test"
    constants = [value.short_name for value in kwargs.values() if isinstance(value, External)]
    paths = (value.path if isinstance(value, OpenFile) else value for value in (*kwargs.values(), *args))
    texts = filter(None, (*map(get_text, paths), *filter(str.isupper, constants)))
    return next(
        filter(None, (find_role_in_path(text) for text in texts if " " not in text or "/" in text)), None
    )


def is_dataset(value: Value) -> bool:
    return (
        isinstance(value, Instance)
        and not value.payload
        and (
            any(map(value.cls.find, ("__getitem__", "__iter__")))
            or any(base.short_name.endswith("Dataset") for base in value.cls.external_bases)
            or BASE_LOADER in value.slots
        )
    )


def to_data(value: Value | None) -> Data:
    if isinstance(value, Data):
        return value
    if isinstance(value, Container):
        return _convert_container(value)
    if isinstance(value, OpenFile):
        return value.lines
    if isinstance(value, Grouped):
        return value.data
    if isinstance(value, Alternatives):
        return to_data(value.resolve())
    if isinstance(value, Instance) and BASE_LOADER in value.slots:
        return to_data(value.slots[BASE_LOADER])
    if isinstance(value, Instance) and (value.payload or is_dataset(value)):
        return to_data(value.payload) if value.payload else _convert_dataset(value)
    if isinstance(value, OptionValue) and value.value is None:
        return create_scalar()
    scalar = create_scalar(value.collect_provenance() if value else NO_PROVENANCE)
    if isinstance(value, External):
        scalar.gap = value.gap
    return scalar


def _convert_member(member: Value) -> Data:
    """A record of the program's own class stands for the row that it was made from."""
    if isinstance(member, Instance) and not is_dataset(member) and (rows := list_row_fields(member)):
        return rows[0].erase_columns(collect_provenance(rows))
    return to_data(member)


def list_row_fields(record: Instance) -> list[Data]:
    """Return the attributes of `record` that hold a row, else the rows in its lists, as the words of a sentence."""
    fields = [case for value in record.slots.values() for case in list_cases(value)]
    leaves = (leaf for field in fields if isinstance(field, Sequence) for leaf in field.collect_leaves())
    return [field for field in fields if isinstance(field, Data) and field.kind == ROW] or [
        leaf for leaf in leaves if isinstance(leaf, Data) and leaf.kind == ROW
    ]


def _convert_container(container: Container) -> Data:
    is_open = container.is_open
    if isinstance(container, Sequence) and not is_open and len(container.items) <= MAX_INPUT_COUNT:
        for item in container.items:  # the result must not mix the rows of an item's alternatives
            if isinstance(item, Alternatives) and any(
                isinstance(case, (Data, Container)) for case in list_cases(item)
            ):
                item.resolve()
    leaves = [_convert_member(leaf) for leaf in container.collect_leaves() if not isinstance(leaf, Constant)]
    nested = (member.provenance for member in container.iterate_members() if isinstance(member, Container))
    provenance = container.provenance.union(collect_provenance(leaves), *nested)
    kind, source = max((leaf.kind for leaf in leaves), default=SCALAR), container.source
    if kind < OPAQUE and is_open and (features := _gather_row_statistics(container, provenance)):
        return features
    if kind < OPAQUE or (kind == OPAQUE and is_open):
        # A list that a loop over rows has made has those rows, even if its items are constants.
        if isinstance(source, Sequence) and type(source.stored) is Content and source.is_open:
            source = to_data(source) if source.created_at < container.created_at else None
        if isinstance(source, Data) and source.kind >= OPAQUE and not container.provenance:
            return Data(max(kind, SUMMARY), provenance, source.rows)
        if isinstance(source, Data) and kind == OPAQUE and source.rows.origin.role:
            return Data(kind, provenance, source.rows)  # one file for each name in a list
        if container.extension is None:
            gap = next((leaf.gap or leaf.rows.gap for leaf in leaves if leaf.kind == OPAQUE), None)
            container.extension = SymbolicRows.from_source(
                RowSource(gap=gap, is_loaded=not (leaves or is_open))
            )
        return Data(max(kind, SUMMARY), provenance, container.extension)
    holders = [leaf for leaf in leaves if leaf.kind == kind]
    if is_open or kind == ROW:
        # A list that is younger than the row of its items holds pieces of that row.
        is_within_row = (isinstance(source, Data) and source.kind == ROW) or all(
            holder.kind == ROW and holder.draw and holder.draw.is_current_since(container.created_at)
            for holder in holders
        )
        if kind == TABLE:
            provenance -= _find_steps_within_items(container, holders)
        rows = unite_rows(holder.rows for holder in holders)
        gathered = Data(
            TABLE if is_open and not is_within_row else kind, remove_marks(provenance, Column), rows
        )
        gathered.draw = _find_latest_draw(holders) if gathered.kind == ROW else None
        gathered.has_known_columns, gathered.holds_positions = False, holders[0].holds_positions
        return gathered
    # Several arrays side by side: a model's inputs, or features with their labels.
    return holders[0].derive() if len(leaves) == 1 else holders[0].erase_columns(provenance)


def _find_latest_draw(values: Iterable[Value]) -> RowDraw | None:
    draws = [value.draw for value in values if isinstance(value, Data) and value.kind == ROW]
    return max(filter(None, draws), key=lambda draw: draw.order, default=None) if all(draws) else None


def _gather_row_statistics(container: Container, provenance: Provenance) -> Data | None:
    """A list that gets some statistics of each row is a table of features."""
    marks = [
        mark
        for mark in filter_marks(provenance, RowStatistic)
        if mark.loop.order > container.created_at
        and not (mark.draw and mark.draw.is_current_since(container.created_at))
    ]
    if not marks or any(type(mark) in OUTPUT_MARKS for mark in provenance):
        return None
    rows = unite_rows(cast("SymbolicRows", mark.rows) for mark in sorted(marks, key=lambda mark: mark.order))
    features = Data(
        TABLE, remove_marks(provenance, RowStatistic, Column).difference(mark.loop for mark in marks), rows
    )
    features.has_known_columns = False
    return features


def _find_steps_within_items(container: Container, items: list[Data]) -> Provenance:
    """Each array in a list is one row of it, so a statistic that a loop took of each saw no other row."""
    return frozenset(
        step
        for item in items
        if item.column is None
        for step in filter_marks(item.provenance, StepMark)
        if step.loop and container.created_at < step.loop.order < item.created_at < step.loop.end_order
    )


def _convert_dataset(instance: Instance) -> Data:
    state = instance.extension = instance.extension or LibraryObject(instance.cls.name, None, [], {})
    attributes = state.attributes
    if not isinstance(data := attributes.get("<rows>"), Data):
        state.attributes = attributes | {"<rows>": Data(OPAQUE)}  # a data set may hold itself
        try:
            data = _find_dataset_rows(instance, state)
        finally:
            state.attributes = attributes
        if state.name:
            data.rows.infer_role(state.name)
        # Alternatives in its attributes give other rows on other paths.
        if (
            not any(isinstance(value, Alternatives) for value in instance.slots.values())
            or data.rows.first_source.at is None
        ):
            state.attributes = attributes | {"<rows>": data}
    return data


def find_dataset_role(state: LibraryObject) -> Role | None:
    """Return the role that the arguments of one of the program's data sets state on every path."""
    given = {name: list_cases(value) for name, value in state.kwargs.items()}
    roles = {
        find_role_in_arguments(
            [list_cases(value)[index] for value in state.args],
            {name: cases[index] for name, cases in given.items()},
        )
        for index in (0, -1)
    }
    return roles.pop() if len(roles) == 1 else None


class _Held(NamedTuple):
    """A value that a data set holds, and the data that it is on some path."""

    value: Value
    data: Data


def _list_held(values: Iterable[Value]) -> list[_Held]:
    """Makes no case split, since a data set may have many attributes that each differ by path."""
    held = []
    for value in values:
        for case in list_cases(value):
            if isinstance(case, (Data, Container, Instance, OpenFile)):
                try:
                    held.append(_Held(value, to_data(case)))
                except CaseSplit:
                    if _may_hold_table(case):
                        raise
    return held


def _may_hold_table(value: Value) -> bool:
    contents = list_cases(value.stored) if isinstance(value, Container) else []
    members = (
        case
        for content in contents
        if isinstance(content, Content)
        for member in (*content.items, *(entry for _, entry in content.entries.values()))
        for case in list_cases(member)
    )
    return not contents or any(
        isinstance(member, Container) or (isinstance(member, Data) and member.kind >= ROW)
        for member in members
    )


def _is_table_or_index(data: Data) -> bool:
    return data.kind == TABLE or (data.holds_positions and bool(data.rows.partitions))


def _list_served_tables(item: DatasetItem, given: list[Value], role: Role | None) -> list[_Held]:
    """Return the tables that `__getitem__` reads. A dictionary of parts is served only through its entries."""
    held = _list_held(value for value in item.reads if not isinstance(list_cases(value)[0], Dictionary))
    features = [
        _Held(value, data)
        for value, data in held
        if not (data.holds_positions or item.sources.isdisjoint(data.rows.sources))
        # An unknown object that it loads itself may hold all the parts, if it is asked for one.
        and data.kind in (OPAQUE, TABLE)
        and (data.kind == TABLE or data.rows.origin.role or value in given or (data.column and not role))
    ]
    # Whole tables of features may be looked up by the keys in a table that was split.
    is_lookup = not any(data.rows.partitions for _, data in features)
    selectors = (
        own
        for own in held
        if own.data.rows.partitions and (own.data.holds_positions or (is_lookup and own.data.kind == TABLE))
    )
    return features and [*features, *selectors]


def _find_dataset_rows(instance: Instance, state: LibraryObject) -> Data:
    """A user's data set holds the narrowest rows that it serves, keeps or was given; else it loads its own."""
    stored = state.attributes.get("<item>")
    item = stored if isinstance(stored, DatasetItem) else None
    given, role = [*state.args, *state.kwargs.values()], find_dataset_role(state)
    served = _list_served_tables(item, given, role) if item else []
    held = served or _list_held((*instance.slots.values(), *given))
    tables = served or [own for own in held if _is_table_or_index(own.data)]
    if role and not served:  # beside its own part, it may hold the others, or a vocabulary
        tables = [own for own in tables if own.data.rows.origin.role == role] or tables

    def create_own_rows(gap: GapMark | None) -> SymbolicRows:
        rows = item.own_rows if item else SymbolicRows.from_source(RowSource(role=role))
        rows.first_source.gap = rows.gap or gap
        return rows

    if not tables:
        gap = next((data.gap for _, data in held if data.gap), None)
        return Data(TABLE, item.provenance if item else NO_PROVENANCE, create_own_rows(gap))
    chosen = max(tables, key=lambda own: (not own.data.holds_positions, len(own.data.rows.partitions)))
    for value in (chosen.value, *(value for value, data in tables if data.holds_positions)):
        value.resolve()  # only what decides the rows splits the path
    main = _keep_named_columns(instance, chosen.data)
    rows = main.rows.take(
        *(own for _, data in tables if data.holds_positions for own in data.rows.partitions)
    )
    is_test_file = bool(served) and (role, rows.origin.role) == ("validation", "test")
    # The parts that it is asked for differ, so a filter that they share is not what tells them apart.
    is_filtered = all(own.partitioning.kind == "mask" for own in rows.partitions)
    is_undivided = not rows.partitions or (is_filtered and rows.origin.role is not None)
    is_undivided &= not (role == "train" and item and item.length_key == rows.key)
    if role is not None and is_undivided and rows.origin.role != role and not is_test_file:
        rows = create_own_rows(rows.gap)
    elif role and rows.partitions and is_filtered and rows.origin.role is None:
        requested = Partition(Partitioning("unknown"), 0)  # the selection of the part was not recognised
        # `train=False` may mean the validation rows.
        is_flag = any(
            role_in_name(key) and get_constant(value) is False for key, value in state.kwargs.items()
        )
        requested.role, requested.is_role_inherited = role, is_flag
        rows = rows.take(requested)
    inputs = (
        _keep_named_columns(instance, data)
        for _, data in tables
        if data.column is None and data.rows.key == main.rows.key
    )
    data = main.erase_columns(collect_provenance([*inputs, item])).derive(rows=rows)
    data.kind, data.holds_positions, data.variable = TABLE, False, ""
    return data


def list_referenced_strings(function: Function, nodes: Iterable[ast.AST]) -> list[str]:
    """Return the strings that `nodes` of `function` contain, or read from variables of enclosing scopes."""
    strings: list[str] = []
    for node in nodes:
        if isinstance(node, ast.Constant):
            strings.append(str(node.value))
        elif isinstance(node, ast.Name) and (scope := function.scope.find_defining_scope(node.id)):
            for case in list_cases(scope.slots[node.id]):
                strings += map(str, get_column_names(case) or ())
    return strings


def _keep_named_columns(instance: Instance, frame: Data) -> Data:
    """A data set that is given a whole frame feeds the model only the columns that it names."""
    if not frame.columns or not frame.has_source_columns:
        return frame
    named: set[object] = set()
    for method in (method for cls in instance.cls.mro for method in cls.methods):
        nodes = list(ast.walk(method.node))
        named.update(node.attr for node in nodes if isinstance(node, ast.Attribute))
        named.update(list_referenced_strings(method, nodes))
    named.update(
        name
        for value in instance.slots.values()
        for case in list_cases(value)
        for name in get_column_names(case) or ()
    )
    kept = frame.derive()
    kept.remove_columns(frame.columns.keys() - named)
    return kept


def get_library_object(value: Value | None) -> LibraryObject | None:
    """Return the library state that an object already has."""
    if isinstance(value, Data):
        return value.library_object
    if isinstance(value, Instance):
        state: LibraryObject | None = value.extension
        return state
    return value if isinstance(value, LibraryObject) else None


def to_library_object(value: Value | None, initialization_order: int = 0) -> LibraryObject | None:
    """An unknown object gets a library state when it is first used as a model."""
    if isinstance(value, Data) and value.library_object is None:
        state = value.library_object = LibraryObject("model", None, [], {})
        state.provenance, state.created_at = value.provenance, value.created_at
        state.initialization_order, state.name = initialization_order, value.name
        state.restored_from = value.rows.first_source.restored_from
        if state.restored_from:
            state.initialization_order = max(initialization_order, value.created_at)
    return get_library_object(value)


def select_row_source(values: Iterable[Value]) -> Data | None:
    """Return the first of the values that most certainly holds rows."""
    best: Data | None = None
    for value in values:
        if isinstance(value, (Data, Container, Instance, OpenFile)):
            data = to_data(value)
            if best is None or data.kind > best.kind or _is_better_known(data, best):
                best = data
    return best


def _is_better_known(data: Data, other: Data) -> bool:
    """Of two unknown values, one may be known to have the length of some rows, or to be a part of them."""
    if not data.kind == other.kind == OPAQUE or data.library_object or other.rows.origin.role:
        return False
    return (data.is_allocated and not other.is_allocated) or bool(
        data.rows.origin.role and not other.rows.partitions
    )


def combine_values(values: AbstractSequence[Value]) -> Data:
    """Return the result of a row-by-row computation on several values."""
    main = select_row_source(values)
    if main is None:
        return create_scalar(collect_provenance(values))
    if main.is_joined_text:  # the demonstrations of a prompt for one row
        main = next(
            (value for value in reversed(values) if isinstance(value, Data) and value.kind == ROW), main
        )
    result = main.derive(collect_provenance(value for value in values if value is not main))
    if result.draw and len(values) > 1:
        result.draw = _find_latest_draw(values)
    if result.column and sum(isinstance(value, Data) and value.kind >= ROW for value in values) > 1:
        result.column = ""
    return result


def get_element(data: Data) -> Data:
    """Return what iterating over `data` gives."""
    if data.kind <= SUMMARY:
        item = create_scalar(data.provenance)
        item.is_integer, item.has_stride, item.counter_range = (
            data.holds_positions,
            data.has_stride,
            data.counter_range,
        )
        item.polynomial = data.polynomial
        if data.holds_positions and data.rows.partitions:
            item.selected = data.rows.partitions
        return item
    item = data.derive()
    item.kind, item.layout, item.type_name = ROW, (), ""
    item.draw = data.draw if data.kind == ROW else None
    return item


def create_length(data: Data) -> Data:
    length = create_integer()
    length.length_of = data.rows if data.kind > SUMMARY else None
    length.is_length = True
    length.set_term(("length", data.rows.key if data.kind else data.term))
    return length
