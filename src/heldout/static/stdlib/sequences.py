"""The methods of lists, tuples, sets and deques."""

import ast

from heldout.static.interpreter import operators, subscripts
from heldout.static.interpreter.constants import NotConstant, fail, to_python
from heldout.static.interpreter.containers import Container, Sequence
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.iteration import iterate, map_items
from heldout.static.interpreter.mutation import append_item, extend_items, forget_order, replace_items
from heldout.static.interpreter.objects import Class, Instance
from heldout.static.interpreter.provenance import NO_PROVENANCE
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_constant
from heldout.static.stdlib.generators import resume_generator

_SET_OPERATORS = {
    "union": ast.BitOr(), "intersection": ast.BitAnd(), "difference": ast.Sub(),
    "symmetric_difference": ast.BitXor(),
}  # fmt: skip


def is_python_iterable(value: Value | None) -> bool:
    """Whether iterating over `value` needs no help from the domain."""
    if isinstance(value, Instance):
        return bool(value.payload or value.cls.find("__iter__"))
    is_text = type(value) is Constant and isinstance(value.value, str)
    return is_text or isinstance(value, Container) or (isinstance(value, Class) and bool(value.members))


def compute_keys(context: Context, items: Sequence, call: Call) -> Sequence:
    key = call.get(None, "key")
    if key is None or get_constant(key, 0) is None:
        return items
    return map_items(context, items, lambda item: context.call(key, call.with_args(item)), call.node)


def sort_items(items: Sequence, keys: Sequence, call: Call) -> list[Value] | None:
    """Return the items in the order of their keys, or None if that order is unknown."""
    if items.is_open or keys.is_open:
        return None
    try:
        reverse = bool(to_python(call.kwargs.get("reverse", NONE), []))
        # Pairs with distinct first members are ordered by those alone.
        firsts = [
            key.items[0] if isinstance(key, Sequence) and key.items else key for key in keys.resolve_items()
        ]
        values = [to_python(first, []) for first in firsts]
        if len(set(map(repr, values))) < len(values):
            values = to_python(keys.derive(keys.items, "list"), [])
        return [
            items.items[index]
            for index in sorted(range(len(values)), key=values.__getitem__, reverse=reverse)
        ]
    except NotConstant, TypeError:
        return None


def _find_index(sequence: Sequence, item: Value) -> int | None:
    """Return the index of the first equal item, -1 if there is none, or None if that is unknown."""
    for index, member in enumerate(sequence.resolve_items()):
        answer = member is item or operators.are_equal(member, item)
        if answer is not False:
            return index if answer else None
    return None if sequence.is_open else -1


def _remove(context: Context, sequence: Sequence, name: str, call: Call) -> Value:
    item = call.get(0) or NONE
    index, items = _find_index(sequence, item), sequence.items
    if index is None:
        replace_items(context, sequence, items, True, context.domain.get_key_provenance(item))
    elif index >= 0:
        replace_items(context, sequence, items[:index] + items[index + 1 :])
    elif name == "remove":
        fail(context, "KeyError" if sequence.kind == "set" else "ValueError", call)
    return NONE


def _pop(context: Context, sequence: Sequence, name: str, call: Call) -> Value:
    key = call.get(0) or Constant(0 if name == "popleft" else -1)
    item = subscripts.get_item(context, sequence, key, call.node)
    if context.is_repeated_for(sequence) or not sequence.content.is_ordered:
        replace_items(context, sequence, sequence.items, is_open=True)
    else:
        subscripts.delete_item(context, sequence, key, call.node)
    return item


def call_method(context: Context, sequence: Sequence, name: str, call: Call) -> Value | None:
    node, last = call.node, call.args[-1] if call.args else NONE
    match name:
        case "append" | "add":
            append_item(context, sequence, last, node)
        case "extend" | "update":
            for iterable in call.args:
                extend_items(context, sequence, iterate(context, iterable, node).content, node)
        case "insert" | "appendleft":
            items, index = list(sequence.items), get_constant(call.get(0)) if name == "insert" else 0
            items.insert(
                index if isinstance(index, int) else 0, context.domain.on_append(sequence, last, node)
            )
            replace_items(context, sequence, items, is_open=not isinstance(index, int))
            if not isinstance(index, int):
                forget_order(context, sequence)
        case "remove" | "discard":
            return _remove(context, sequence, name, call)
        case "pop" | "popleft":
            return _pop(context, sequence, name, call)
        case "clear":
            replace_items(context, sequence, ())
        case "reverse":
            replace_items(context, sequence, reversed(sequence.items))
        case "sort":
            keys = compute_keys(context, sequence, call)
            if (ordered := sort_items(sequence, keys, call)) is not None:
                replace_items(context, sequence, ordered)
            else:
                sequence.sort_provenance = NO_PROVENANCE if keys is sequence else keys.collect_provenance()
                forget_order(context, sequence)
        case "rotate" if type(count := get_constant(call.get(0) or Constant(1))) is int:
            shift = count % max(len(sequence.items), 1)
            replace_items(context, sequence, sequence.items[-shift:] + sequence.items[:-shift])
        case "rotate":
            forget_order(context, sequence)
        case "extendleft":
            added = iterate(context, last, node)
            replace_items(context, sequence, added.items[::-1] + sequence.items, added.is_open)
        case "issubset" | "issuperset":
            others = context.call(External("set"), call)
            return operators.compare(
                context, ast.LtE() if name == "issubset" else ast.GtE(), sequence, others, node
            )
        case "difference_update" | "intersection_update" | "symmetric_difference_update":
            kept = call_method(context, sequence, name.removesuffix("_update"), call)
            if isinstance(kept, Sequence):
                replace_items(context, sequence, kept.items, kept.is_open, kept.provenance)
        case "send" | "asend":
            return resume_generator(context, sequence, last, call)
        case "__next__":
            return context.call(External("next"), call.with_args(sequence))
        case "__len__" | "__iter__":
            return context.call(External(name.strip("_")), call.with_args(sequence))
        case "copy":
            return sequence.derive(sequence.items)
        case "index":
            index = _find_index(sequence, last.resolve()) if len(call.args) == 1 else None
            if index is None:
                return context.domain.create_symbol(call.provenance, is_integer=True)
            return Constant(index) if index >= 0 else fail(context, "ValueError", call)
        case "count":
            answers = [operators.are_equal(item, last.resolve()) for item in sequence.resolve_items()]
            return None if sequence.is_open or None in answers else Constant(answers.count(True))
        case "__getitem__":
            return subscripts.get_item(context, sequence, last, node)
        case "__setitem__" if len(call.args) == 2:
            subscripts.set_item(context, sequence, call.args[0], last, node)
        case "__contains__":
            return operators.compare(context, ast.In(), last, sequence, node)
        case _ if name in _SET_OPERATORS and sequence.kind == "set":
            result: Value = sequence
            for other in call.args:
                result = operators.apply_binary(
                    context, _SET_OPERATORS[name], result, iterate(context, other, node), node
                )
            return result
        case _:
            return None
    return NONE
