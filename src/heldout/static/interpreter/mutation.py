"""Changes to the content of containers."""

import ast
from collections.abc import Iterable

from heldout.conditions import PathCondition
from heldout.static.interpreter.containers import (
    MAX_ITEMS,
    Content,
    Dictionary,
    Sequence,
    get_key,
    is_concrete_key,
)
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.objects import Instance, Module
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance
from heldout.static.interpreter.values import Constant, Term, Value


def replace_items(
    context: Context,
    sequence: Sequence,
    items: Iterable[Value],
    is_open: bool = False,
    provenance: Provenance = NO_PROVENANCE,
) -> None:
    """`is_open` and `provenance` add to those of the present content."""
    content, items = sequence.content, tuple(items)
    is_open |= content.is_open or len(items) > MAX_ITEMS
    if len(items) != len(content.items):
        is_open |= context.is_repeated_for(sequence)
    if context.control:
        provenance |= context.domain.get_membership_provenance()
    if sequence.kind == "set":
        items = tuple({get_key(item): item for item in items}.values())
        is_open |= len(items) > 1 and not all(map(is_concrete_key, items))
    replaced = Content(items[:MAX_ITEMS], is_open, content.provenance | provenance)
    if not content.is_ordered:
        replaced.is_ordered = False
    if sequence.max_length is not None and len(items) > sequence.max_length and not is_open:
        is_prepended = bool(content.items) and items[0] is not content.items[0]
        replaced.items = (
            items[: sequence.max_length] if is_prepended else items[len(items) - sequence.max_length :]
        )
    context.heap.write(sequence, "content", replaced)


def forget_order(context: Context, sequence: Sequence) -> None:
    """Record that any item may be at any index."""
    content = sequence.content
    unordered = Content(content.items, content.is_open, content.provenance)
    unordered.is_ordered = False
    context.heap.write(sequence, "content", unordered)


def extend_items(context: Context, sequence: Sequence, added: Content, node: ast.AST) -> None:
    items = [context.domain.on_append(sequence, item, node) for item in added.items]
    replace_items(context, sequence, (*sequence.items, *items), added.is_open, added.provenance)


def append_item(context: Context, sequence: Sequence, item: Value, node: ast.AST) -> Value:
    extend_items(context, sequence, Content((item,)), node)
    return item


def update_entries(context: Context, dictionary: Dictionary, added: Content) -> None:
    content = dictionary.content
    entries, is_open = dict(content.entries), content.is_open or added.is_open
    provenance = content.provenance | added.provenance
    for entry_key, (key, value) in added.entries.items():
        if entry_key in added.optional_keys and entry_key in entries:
            variable = Term("entry", ())
            cases = [
                (PathCondition({variable: True}), value),
                (PathCondition({variable: False}), entries[entry_key][1]),
            ]
            value = context.paths.join_values(cases)
        if isinstance(entry_key, str):
            context.domain.on_bind(entry_key, value)
            if dictionary.is_namespace and isinstance(owner := dictionary.source, (Instance, Module)):
                context.heap.write(owner.scope if isinstance(owner, Module) else owner, entry_key, value)
        elif not is_concrete_key(key):
            is_open = True
            provenance |= context.domain.get_key_provenance(key) | context.domain.get_membership_provenance()
        if len(entries) < 4 * MAX_ITEMS or entry_key in entries:
            entries[entry_key] = key, value
        else:
            is_open = True
    optional_keys = (content.optional_keys - added.entries.keys()) | (
        added.optional_keys - (content.entries.keys() - content.optional_keys)
    )
    updated = Content((), is_open, provenance, entries, frozenset(optional_keys))
    if content.presence and not is_open:
        updated.presence = {key: flag for key, flag in content.presence.items() if key not in added.entries}
    context.heap.write(dictionary, "content", updated)


def store_entry(context: Context, dictionary: Dictionary, key: Value, value: Value) -> Value:
    update_entries(context, dictionary, Content(entries={get_key(key): (key, value)}))
    return value


def remove_entry(context: Context, dictionary: Dictionary, key: Value) -> None:
    content, entry_key = dictionary.content, get_key(key)
    entries = {other: entry for other, entry in content.entries.items() if other != entry_key}
    optional_keys = content.optional_keys - {entry_key}
    if dictionary.is_namespace and isinstance(dictionary.source, Instance):
        context.heap.write(dictionary.source, entry_key, None)
    if not isinstance(key, Constant) and entry_key not in content.entries:
        optional_keys = frozenset(entries)
    context.heap.write(
        dictionary, "content", Content((), content.is_open, content.provenance, entries, optional_keys)
    )
