"""Binding values to targets."""

import ast

from heldout.static.interpreter.attributes import get_attribute_name, set_attribute
from heldout.static.interpreter.constants import raise_if_handled
from heldout.static.interpreter.containers import Container, Sequence
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.imports import resolve_import
from heldout.static.interpreter.iteration import is_indexed_sequence, iterate
from heldout.static.interpreter.objects import Class, Instance
from heldout.static.interpreter.subscripts import set_item
from heldout.static.interpreter.values import NONE, Constant, Value


def assign(context: Context, target: ast.expr, value: Value) -> None:
    if context.control:
        value = context.domain.on_assign(target, value)
    if isinstance(target, ast.Name):
        if context.paths.is_forked:
            resolve_import(context, target)
        context.domain.on_bind(target.id, value)
        context.bind(target.id, value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        context.paths.distribute(_assign_items, context, target, value)
    elif isinstance(target, ast.Attribute):
        context.domain.on_bind(target.attr, value)
        name = get_attribute_name(context, target)
        context.paths.distribute(set_attribute, context, context.evaluate(target.value), name, value, target)
    elif isinstance(target, ast.Subscript):
        owner, key = context.evaluate(target.value), context.evaluate(target.slice)
        context.paths.distribute(set_item, context, owner, key, value, target)


def _assign_items(context: Context, target: ast.Tuple | ast.List, value: Value) -> Value:
    for element, item in zip(target.elts, _unpack(context, target, value.resolve()), strict=True):
        assign(context, element.value if isinstance(element, ast.Starred) else element, item)
    return NONE


def _unpack(context: Context, target: ast.Tuple | ast.List, value: Value) -> list[Value]:
    is_iterable = isinstance(value, Instance) and (
        value.payload or value.cls.find("__iter__") or is_indexed_sequence(value)
    )
    if not (is_iterable or isinstance(value, (Container, Class)) or type(value) is Constant):
        return context.domain.unpack(value, target)
    sequence, count = iterate(context, value, target), len(target.elts)
    items = sequence.items
    star = next(
        (index for index, element in enumerate(target.elts) if isinstance(element, ast.Starred)), None
    )
    if star is not None and len(items) >= count - 1:
        end = len(items) - (count - star - 1)
        return [*items[:star], Sequence(items[star:end], is_open=sequence.is_open), *items[end:]]
    if len(items) == count:
        return [context.domain.add_provenance(item, sequence.provenance) for item in items]
    if not sequence.is_open:
        raise_if_handled(context, "ValueError")
    return context.domain.unpack(sequence, target)
