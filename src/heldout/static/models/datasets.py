"""The program's own data sets: `__getitem__` shows which of their tables they serve, and how they change them."""

import ast
from collections.abc import Hashable
from dataclasses import replace

from heldout.gaps import GapReason
from heldout.static.domain import folds
from heldout.static.domain.coercion import (
    create_length,
    find_dataset_role,
    get_element,
    get_library_object,
)
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import ROW, Data
from heldout.static.domain.marks import StepMark, TimeOrderMark
from heldout.static.domain.rows import RowSource, SymbolicRows
from heldout.static.domain.views import DatasetItem
from heldout.static.interpreter.containers import Container, Sequence
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.iteration import run_loop
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.paths import PathEnded, list_cases
from heldout.static.interpreter.provenance import Mark, filter_marks
from heldout.static.interpreter.values import NONE, Call, Value, collect_provenance
from heldout.static.models import indices
from heldout.static.models.reads import collect_reads


def on_instantiate(context: DomainContext, instance: Instance, call: Call) -> None:
    cls = instance.cls
    # A class with arithmetic is an array type, whose items are further instances.
    if cls.find("__getitem__") and cls.find("__len__") and not (instance.payload or cls.find("__mul__")):
        _analyse_item(context, instance, call)
    elif cls.find("process") and any(base.name.startswith("torch_geometric.") for base in cls.external_bases):
        # The library calls `process` to prepare the graphs, and that call is not analysed.
        gap = context.interpreter.create_gap(GapReason.UNKNOWN_VALUE, call.node)
        item = DatasetItem({}, [], set(), frozenset({gap}), _identify_source(context, instance), None)
        state = context.modify(instance.extension)
        state.attributes = state.attributes | {"<item>": item}


def refresh_arguments(context: DomainContext, call: Call) -> None:
    """A data set whose attributes were assigned since it was analysed may now serve other rows."""
    for value in call.values:
        if isinstance(value, Instance) and (state := get_library_object(value)):
            item = state.attributes.get("<item>")
            if isinstance(item, DatasetItem) and item.reads and item.slots != value.slots:
                _analyse_item(context, value, call)


def _identify_source(context: DomainContext, instance: Instance) -> SymbolicRows:
    """Two data sets of one class that are asked for the same part of the same paths hold the same rows."""
    state = instance.extension
    if (role := find_dataset_role(state)) is None:
        return SymbolicRows.from_source(RowSource())
    given = [case for value in (*state.args, *state.kwargs.values()) for case in list_cases(value)]
    key = instance.cls, role, frozenset(value.term for value in given if not get_library_object(value))
    if key not in context.sources:
        context.sources[key] = SymbolicRows.from_source(RowSource(role=role))
        folds.on_load(context, context.interpreter.statement, context.sources[key], collect_provenance(given))
    return context.sources[key]


def _find_counted_rows(context: DomainContext, instance: Instance, call: Call) -> Hashable:
    """Return the key of the rows whose number `__len__` returns, if it returns just that."""
    paths = context.interpreter.paths
    checkpoint = paths.create_checkpoint()
    try:
        length = paths.distribute(context.interpreter.call_method, instance, "__len__", call.with_args())
    except PathEnded:
        length = NONE
    paths.restore(checkpoint)
    return length.length_of.key if isinstance(length, Data) and length.length_of else None


def _list_features(item: Value, depth: int = 3) -> list[Data]:
    """Return what a model is given of an item: all of it, or the first member of `(features, label)`."""
    features = []
    for case in list_cases(item):
        if isinstance(case, Data):
            features.append(case)
        elif isinstance(case, Container) and depth:
            members = list(case.iterate_members())
            members = members[:1] if isinstance(case, Sequence) and case.kind == "tuple" else members
            features += [data for member in members for data in _list_features(member, depth - 1)]
    return features


def _analyse_item(context: DomainContext, instance: Instance, call: Call) -> None:
    interpreter, paths = context.interpreter, context.interpreter.paths
    if interpreter.is_speculating:
        return
    start, checkpoint, features = read_clock(), paths.create_checkpoint(), list[Data]()
    provenance = set[Mark]()

    def read_item(index: Value) -> None:
        item = paths.distribute(
            lambda: interpreter.call_method(instance, "__getitem__", call.with_args(index))
        )
        features[:] = _list_features(item)
        provenance.update(collect_provenance(features))

    counter = get_element(indices.create_counter(call.with_args(create_length(Data(ROW)))))

    def read_items() -> Value:
        run_loop(interpreter, Sequence([counter], is_open=True), read_item, ast.Pass())
        return NONE

    with collect_reads(context) as reads:
        try:
            paths.intercept(read_items, lambda result: NONE)
        except PathEnded:
            reads.clear()
    paths.restore(checkpoint)
    # A statistic that one item computes is of that item, unless the item is known to be a row of a larger table.
    is_row = all(data.kind <= ROW for data in features)
    marks = frozenset(provenance)
    steps = [step for step in filter_marks(marks, StepMark) if is_row or step.order < start]
    # It serves windows on each path, whichever one has shown that.
    orders = [replace(order, condition=context.condition) for order in filter_marks(marks, TimeOrderMark)]
    held = {
        value: min(ages)
        for value in reads
        if value is not instance
        and (
            ages := [
                case.created_at for case in list_cases(value) if isinstance(case, (Data, Container, Instance))
            ]
        )
        and max(ages) < start
    }
    item = DatasetItem(
        dict(instance.slots),
        sorted(held, key=held.__getitem__),
        {source for data in features if data.kind >= ROW for source in data.rows.sources},
        frozenset([*steps, *orders]),
        _identify_source(context, instance),
        _find_counted_rows(context, instance, call),
    )
    state = context.modify(instance.extension)
    state.attributes = {name: value for name, value in state.attributes.items() if name != "<rows>"} | {
        "<item>": item
    }
