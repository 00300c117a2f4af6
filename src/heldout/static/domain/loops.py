"""What the iterations of a summarised loop are: folds, groups, epochs or batches."""

import ast
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

from heldout.static.domain import windows
from heldout.static.domain.coercion import get_element, get_library_object, is_dataset, to_data
from heldout.static.domain.concatenation import create_possible_copies, is_altered_copy
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, TABLE, Data, create_integer, create_scalar
from heldout.static.domain.marks import ALTERED, ResampleMark, TimeOrderMark, TrainingLoop, WindowMark
from heldout.static.domain.objects import Trained
from heldout.static.domain.polynomials import create_counter_polynomial
from heldout.static.domain.rows import Partition
from heldout.static.domain.scores import Score
from heldout.static.domain.views import ColumnNames, Grouped, get_column_names
from heldout.static.interpreter.containers import Container, Content, Dictionary, Sequence, create_tuple
from heldout.static.interpreter.context import Loop
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.paths import list_cases
from heldout.static.interpreter.provenance import Provenance, filter_marks
from heldout.static.interpreter.values import (
    Constant,
    Symbol,
    Term,
    Value,
    create_unknown_string,
    get_constant,
)


@contextmanager
def enter_loop(context: DomainContext, iterable: Value | None) -> Iterator[TrainingLoop]:
    loop, event_count = TrainingLoop(context.condition), len(context.events)
    loop.statement = context.interpreter.statement
    if isinstance(source := getattr(iterable, "source", None), Data) and source.labels is not None:
        loop.batch_rows = source.rows
    loop.is_over_groups = isinstance(getattr(iterable, "source", None), Grouped)
    if isinstance(iterable, Sequence) and iterable.kind != "range":
        loop.collection = iterable.source or iterable
    elif iterable is None:
        windows.create_while_counters(context)
    try:
        yield loop
    finally:
        loop.end_order = read_clock()
        for callback in loop.exit_callbacks:
            callback()
        for event in context.events[event_count:]:
            if isinstance(event, Score) and event.fit is None:
                _link_later_fit(event, loop)


def _link_later_fit(score: Score, loop: TrainingLoop) -> None:
    """A model that the body scores first and trains later has been trained from the second iteration on."""
    model, evaluation = score.prediction.model, score.evaluation
    states = list_cases(model.trained) if model.trained and model.initialization_order < loop.order else []
    if len(states) == 1 and isinstance(states[0], Trained):
        fit = states[0].fit
        if fit.order > loop.order and not evaluation.features.rows.overlaps(fit.features.rows):
            evaluation.fit = replace(fit, condition=loop.condition)


def iterate(iterable: Value, is_starred: bool) -> Sequence:
    if isinstance(iterable, ColumnNames):
        return Sequence([create_unknown_string(iterable.provenance)], is_open=True)
    if isinstance(iterable, Grouped):
        return Sequence([create_tuple(create_scalar(), iterable.data.derive())], is_open=True)
    data = to_data(iterable)
    if is_starred and (data.is_aligned or data.labels is not None):
        return Sequence([data.erase_columns(), data.erase_columns()])
    element = get_element(data)
    if data is iterable and element.kind == ROW and data.labels is None and data.column is None:
        element.element_of = data.element_of or data
    return Sequence([element], is_open=True)


def create_loop_variable(context: DomainContext, loop: Loop, iterable: Sequence, item: Value) -> Value:
    assert isinstance(loop, TrainingLoop)
    provenance = iterable.provenance if loop.is_remainder else iterable.provenance | {loop}
    if iterable.kind == "range":
        counter, positions = create_integer(provenance), [get_constant(item) for item in iterable.items]
        counter.counter_range = "range", *positions[:1], len(positions)
        counter.has_stride = len(positions) > 1 and abs(positions[1] - positions[0]) > 1
        counter.polynomial = create_counter_polynomial(
            Constant(positions[1] - positions[0] if positions[1:] else 1)
        )
        return counter
    if isinstance(item, Sequence):
        leaves = item.collect_leaves()
        origins = [leaf.rows.origin for leaf in leaves if isinstance(leaf, Data) and leaf.kind == TABLE]
        loop.is_over_folds |= len({origin.set_aside for origin in origins if origin.is_fold}) == 2
        if any(map(get_library_object, leaves)):
            loop.reset_conditions.append(context.condition)
    return context.interpreter.generalize(item, provenance)


def mark_history(container: Value, item: Value, loops: Collection[TrainingLoop]) -> None:
    """`container` gets one `item` in each iteration of the `loops`."""
    for score in filter_marks(item.collect_provenance(), Score):
        if (loop := score.epoch_loop) and loop in loops and isinstance(container, Container | Data):
            is_carried = (
                isinstance(container, Data) and container.kind == SUMMARY and loop in container.provenance
            )
            score.is_in_history |= container.created_at < loop.order or is_carried


def on_append(context: DomainContext, container: Container, item: Value, node: ast.AST) -> Value:
    if context.loops:
        mark_history(container, item, context.loops)
    item = windows.collect_window(context, container, _attribute_lookups(context, item))
    if isinstance(item, Data) and item.kind == ROW and (item.is_augmented or ALTERED in item.provenance):
        rows = [member for member in container.iterate_members() if isinstance(member, Data)]
        if any(
            row.rows.key == item.rows.key if item.is_augmented else is_altered_copy(item, row) for row in rows
        ):
            return item.derive(context.create_resample(node, context.quote(node), item.rows))
    if context.interpreter.observed:
        _mark_possible_copy(context, container, item, node)
    loop = next((loop for loop in context.loops if loop.order > container.created_at), None)
    may_hold_rows = isinstance(item, (Container, Instance)) or (
        isinstance(item, Data) and item.kind >= OPAQUE
    )
    is_piece = isinstance(item, Data) and item.draw and item.draw.is_current_since(container.created_at)
    if is_piece or not (
        loop and may_hold_rows and (partitions := _list_branch_partitions(context, node, loop))
    ):
        return item
    if container.name:
        partitions[-1].infer_role(container.name)

    def restrict(data: Data) -> Data:
        """In a list that is named for a part, the table of one subject or file counts as a row does."""
        is_new_table = data.kind >= OPAQUE and data.created_at > loop.order and not data.library_object
        is_unit = data.kind == ROW or (container.name and is_new_table and data.rows.origin.role is None)
        return data.derive(rows=data.rows.take(*partitions)) if is_unit else data

    return _map_record(item, restrict)


def _attribute_lookups(context: DomainContext, record: Value) -> Value:
    """A list of other rows in the record of the row that a loop has drawn was looked up for that row."""
    if type(record) is not Dictionary or record.is_open or not context.loops:
        return record
    rows = (leaf for leaf in record.collect_leaves() if isinstance(leaf, Data) and leaf.kind == ROW)
    drawn = next((row for row in rows if row.draw and row.draw.loop is context.loops[-1]), None)

    def is_lookup(value: Value) -> bool:
        return isinstance(value, Sequence) and value.is_open and value.created_at < context.loops[-1].order

    if drawn is None or not any(is_lookup(value) for _, value in record.pairs):
        return record
    return Dictionary(
        (key, drawn.erase_columns(value.collect_provenance()) if is_lookup(value) else value)
        for key, value in record.pairs
    )


def _mark_possible_copy(context: DomainContext, container: Container, item: Value, node: ast.AST) -> None:
    """A row that an inner loop stores, or that is stored again, is a copy if the run finds near-duplicates."""

    def find_row(value: Value) -> Data | None:
        first = value.items[0] if isinstance(value, Sequence) and value.items else value
        return first if isinstance(first, Data) and first.kind == ROW and not first.holds_positions else None

    if (row := find_row(item)) is None or any(
        type(mark) in (ResampleMark, TimeOrderMark, WindowMark) for mark in row.provenance
    ):
        return
    loops = [loop for loop in context.loops if loop.order > container.created_at]
    is_repeated = len(loops) > 1 or any(
        other and loops and other.created_at > loops[-1].order and other.rows.key == row.rows.key
        for other in map(find_row, container.iterate_members())
    )
    if is_repeated:
        context.modify(row).add_provenance(create_possible_copies(context, node, row))


def restrict_to_branch(context: DomainContext, node: ast.AST, item: Data, loop: Loop) -> Data:
    """A row that is stored under a test of this iteration belongs to the rows that pass the test."""
    partitions = _list_branch_partitions(context, node, loop)
    return item.derive(rows=item.rows.take(*partitions)) if partitions else item


def _map_record(record: Value, convert: Callable[[Data], Data], depth: int = 2) -> Value:
    """Return a tuple, a dictionary or an object with its data converted. It is copied only if that changes it."""
    if isinstance(record, Data):
        return convert(record)
    if not depth or (
        isinstance(record, Container) and (type(record.stored) is not Content or record.is_open)
    ):
        return record
    if isinstance(record, Instance) and not (record.payload or is_dataset(record)):
        slots = {name: _map_record(value, convert, depth - 1) for name, value in record.slots.items()}
        if slots != record.slots:
            record = copy(record)
            record.slots, record.created_at = slots, read_clock()
    elif isinstance(record, Sequence):
        items = tuple(_map_record(item, convert, depth - 1) for item in record.items)
        return record if items == record.items else record.derive(items)
    elif type(record) is Dictionary:
        pairs = [(key, _map_record(value, convert, depth - 1)) for key, value in record.pairs]
        return record if pairs == list(record.pairs) else Dictionary(pairs)
    return record


def _list_branch_partitions(context: DomainContext, node: ast.AST, loop: Loop) -> list[Partition]:
    return [
        Partition(
            context.get_partitioning("mask", ("test", context.cleaning_tests.get(variable, variable))),
            int(outcome),
            context.create_split(node),
        )
        for variable, outcome in (context.condition - loop.condition).literals.items()
        if isinstance(variable, (Term, Symbol)) and isinstance(outcome, bool)
    ]


def add_container_provenance(context: DomainContext, container: Container, provenance: Provenance) -> None:
    if provenance:
        stored = container.stored
        content = copy(
            stored if isinstance(stored, Content) else context.interpreter.paths.widen(list_cases(stored))
        )
        content.provenance |= provenance
        context.heap.write(container, "content", content)


def copy_positions(node: ast.expr, positions: Data) -> Data | None:
    """`[index for index in range(n)]` lists the positions of the rows."""
    match node:
        case ast.ListComp(ast.Name(element), [ast.comprehension(ast.Name(target), ifs=[])]) if (
            element == target
        ):
            listed = positions.copy()
            listed.is_list = True
            return listed
    return None


def filter_column_names(context: DomainContext, node: ast.expr, columns: ColumnNames) -> ColumnNames | None:
    """`[c for c in df.columns if c not in (...)]`."""
    if not isinstance(node, ast.ListComp) or len(node.generators) > 1 or not isinstance(node.elt, ast.Name):
        return None
    excluded, is_exact, provenance = set(columns.excluded), columns.is_exact, columns.provenance
    for test in node.generators[0].ifs:
        if not (isinstance(test, ast.Compare) and isinstance(test.left, ast.Name) and len(test.ops) == 1):
            return None
        other = context.interpreter.evaluate(test.comparators[0])
        names = get_column_names(other)
        if isinstance(test.ops[0], (ast.NotIn, ast.NotEq)) and names is not None:
            excluded.update(names)
        else:
            is_exact = False
            if not (isinstance(other, Data) and other.kind > SUMMARY):
                provenance |= other.collect_provenance()
    return ColumnNames(frozenset(excluded), is_exact, provenance, columns.frame)
