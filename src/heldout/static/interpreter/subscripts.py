"""`owner[key]`: reading, writing and deleting."""

import ast
from collections.abc import Sequence as AbstractSequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import dropwhile, islice
from operator import getitem

from heldout.conditions import PathCondition
from heldout.gaps import GapReason
from heldout.static.interpreter.attributes import has_all_attributes_known, resolve_receiver
from heldout.static.interpreter.constants import fail, fold_constants, is_handled, raise_if_handled
from heldout.static.interpreter.containers import Container, Dictionary, Sequence, get_key, is_concrete_key
from heldout.static.interpreter.context import Context, Loop, UnrollRequest
from heldout.static.interpreter.mutation import forget_order, remove_entry, replace_items, store_entry
from heldout.static.interpreter.objects import Class, Instance
from heldout.static.interpreter.paths import OptionValue
from heldout.static.interpreter.predicates import branch, create_fresh_predicate, test_value
from heldout.static.interpreter.values import (
    NONE,
    Call,
    Constant,
    External,
    PartialString,
    Slice,
    Symbol,
    Term,
    Value,
    collect_provenance,
    create_unknown_string,
    get_constant,
    get_text,
)


def to_python_slice(key: Value) -> slice | None:
    if not isinstance(key, Slice):
        return None
    bounds = [get_constant(bound and bound.resolve(), bound) for bound in (key.low, key.high, key.step)]
    return (
        slice(*bounds)
        if all(bound is None or type(bound) is int for bound in bounds) and bounds[2] != 0
        else None
    )


def get_item(context: Context, owner: Value, key: Value, node: ast.AST) -> Value:
    owner, key = resolve_receiver(owner), key.resolve()
    if isinstance(owner, Container):
        is_exact = type(key) is Constant or (to_python_slice(key) is not None and not owner.is_open)
        if isinstance(owner, Sequence) and owner.sort_provenance is not None:
            context.domain.on_sorted_item(owner, key, node)
        if not is_exact:
            _request_unrolling(context, owner, key)
            if found := context.domain.get_item(owner, key, node):
                return found
        if isinstance(owner, Sequence):
            if isinstance(key, Instance) and key.cls.find("__index__"):
                key = context.call_method(key, "__index__", Call(node, [])).resolve()
            if type(key) is Constant and not isinstance(key.value, int):
                raise_if_handled(context, "TypeError")
            return _get_sequence_item(context, owner, key, node)
        assert isinstance(owner, Dictionary)
        return _get_dictionary_item(context, owner, key, node)
    if isinstance(owner, Class):
        if hook := (owner.metaclass and owner.metaclass.find("__getitem__")) or owner.find(
            "__class_getitem__"
        ):
            return context.call(hook, Call(node, [owner, key]))
        if owner.members:
            return owner.members.get(get_constant(key)) or fail(context, "KeyError", Call(node, [key]))
        return owner  # a generic alias
    if isinstance(owner, Constant) and isinstance(owner.value, (str, bytes)):
        bounds = to_python_slice(key)
        if bounds:
            found = fold_constants(context, str(bounds), lambda text: text[bounds], Call(node, [owner]))
        else:
            found = fold_constants(context, "item", getitem, Call(node, [owner, key]))
        return found or create_unknown_string(key.collect_provenance())
    if isinstance(owner, PartialString):
        return create_unknown_string(owner.provenance)
    if isinstance(owner, OptionValue):
        owner = owner.symbol
    if isinstance(owner, Constant) or (
        has_all_attributes_known(owner)
        and isinstance(owner, Instance)
        and not (owner.payload or owner.cls.find("__getitem__"))
    ):
        raise_if_handled(context, "TypeError")
    if isinstance(owner, External) and (owner.name, get_constant(key)) == (
        "sys.modules",
        context.scope.module.name,
    ):
        return context.scope.module
    if isinstance(owner, External) and owner.name == "os.environ":
        assigned: Value | None = context.environment.slots.get(get_constant(key))
        if found := assigned or context.library.call_function(
            context, "os.environ.__getitem__", Call(node, [key])
        ):
            return found
    if not isinstance(owner, Instance):
        context.note_external_operation()
    if found := context.domain.get_item(owner, key, node):
        if isinstance(found, Symbol) and found.term is found and found is not owner and not found.name:
            found.set_term(context.intern("item", owner.term, getattr(owner, "version", 0), key.term))
            found.name = get_text(key) or ""
        return found
    if isinstance(owner, Instance) and (owner.cls.find("__getitem__") or owner.payload):
        return context.call_method(owner, "__getitem__", Call(node, [key]))
    return context.create_unknown(GapReason.UNKNOWN_VALUE, node, provenance=owner.provenance)


def _get_dictionary_item(context: Context, dictionary: Dictionary, key: Value, node: ast.AST) -> Value:
    found = get_entry(context, dictionary, key, node)
    if found is None:
        return get_missing_entry(context, dictionary, key, node)
    if get_key(key) not in dictionary.content.optional_keys:
        return found
    if dictionary.factory or is_handled(context, "KeyError"):
        get_missing = partial(get_missing_entry, context, dictionary, key, node)
        presence = dictionary.content.get_presence(get_key(key))
        predicate = test_value(context, presence, node) if presence else create_fresh_predicate()
        return branch(context, predicate, lambda: found, get_missing)
    return found


def _request_unrolling(context: Context, container: Container, key: Value) -> None:
    """A loop variable that selects among objects needs its concrete values."""
    for loop in key.provenance if isinstance(key, Symbol) else ():
        if isinstance(loop, Loop) and loop.can_unroll and loop in context.loops and not container.is_open:
            members = list(container.iterate_members())
            if len(set(members)) > 1 and not all(isinstance(member, Constant) for member in members):
                raise UnrollRequest(loop)


def select_candidate(
    context: Context, candidates: AbstractSequence[tuple[Value | None, Value]], key: Value, node: ast.AST
) -> Value:
    """Return the item for a `key` that is not a plain constant. Each candidate has its own key, if known."""
    values = [value for _, value in candidates]
    provenance = context.domain.get_key_provenance(key, keeps_loops=True)
    if not isinstance(key, OptionValue):
        if all(get_text(value) is not None for value in values):
            return (
                values[0]
                if len(values) == 1
                else create_unknown_string(provenance | collect_provenance(values))
            )
        if all(isinstance(value, Constant) for value in values):
            return context.domain.create_symbol(provenance)
        if merged := context.domain.merge_candidates(values, node):
            return context.domain.add_provenance(merged, provenance)
    if isinstance(key, OptionValue):
        context.invocation.decisive_options.add(key.option.name)
    variable = "value", key.term
    known = context.paths.condition.literals.get(variable, NONE)
    cases = []
    for own_key, value in candidates:
        selection = own_key.term if own_key else Term("case", ())
        is_default = isinstance(key, OptionValue) and selection == key.value
        if selection == known or (is_default and not context.paths.max_override_count):
            return value
        guard = PathCondition({variable: selection})
        if isinstance(key, OptionValue) and selection != key.value:
            guard &= PathCondition({key.option: True})
        cases.append((guard, value))
    return context.domain.add_provenance(context.paths.join_values(cases), provenance)


def _get_sequence_item(context: Context, sequence: Sequence, key: Value, node: ast.AST) -> Value:
    content = context.read_content(sequence)
    items, index = content.items, get_constant(key)
    if isinstance(key, Slice):
        bounds = to_python_slice(key)
        if bounds and not content.is_open and content.is_ordered:
            return sequence.derive(items[bounds])
        part = Sequence(items, sequence.kind, True, content.provenance | key.collect_provenance())
        part.content.is_ordered = content.is_ordered and len(items) < 2
        part.sort_provenance = sequence.sort_provenance
        return part
    if not content.is_ordered and len(items) > 1:
        key = context.domain.create_symbol(key.collect_provenance(), is_integer=True)
        key.set_term(context.intern("index", content, index if isinstance(index, int) else key))
    elif isinstance(index, int) and not (isinstance(key, OptionValue) and not content.is_open and items):
        if -len(items) <= index < len(items):
            return context.domain.add_provenance(items[index], content.provenance)
        if not content.is_open:
            return fail(context, "IndexError", Call(node, []))
        if items:
            return context.domain.add_provenance(items[-1], content.provenance)
    if not items:
        return context.create_unknown(GapReason.UNKNOWN_VALUE, node, provenance=content.provenance)
    candidates = [(None if content.is_open else Constant(index), item) for index, item in enumerate(items)]
    return context.domain.add_provenance(select_candidate(context, candidates, key, node), content.provenance)


def _may_be_equal(key: Value, other: Value) -> bool:
    """Compare two keys, of which at least one is not concrete, by the text that is known of them."""
    text, other_text = get_text(key), get_text(other)
    if text is None or other_text is None:
        return True
    return fnmatchcase(text, other_text.replace("[", "?")) or fnmatchcase(other_text, text.replace("[", "?"))


def get_entry(context: Context, dictionary: Dictionary, key: Value, node: ast.AST) -> Value | None:
    """Return None if no entry can have this key."""
    content = context.read_content(dictionary)
    pairs = content.entries.values()
    if isinstance(key, OptionValue) and not content.is_open and key.value in content.entries:
        return select_candidate(context, list(pairs), key, node)
    if entry := content.entries.get(get_key(key)):
        if context.read_values is not None:
            context.read_values.add(entry[1])
        value = entry[1]
        if content.is_open and is_concrete_key(key):
            later = islice(dropwhile(lambda pair: pair is not entry, pairs), 1, None)
            stored = [
                item for other, item in later if not is_concrete_key(other) and _may_be_equal(key, other)
            ]
            value = context.domain.weaken_entry(value, stored, node) if stored else value
        return context.domain.add_provenance(value, content.provenance)
    similar = [value for other, value in pairs if not is_concrete_key(other) and _may_be_equal(key, other)]
    candidates: list[tuple[Value | None, Value]] = [(None, value) for value in similar[-2:]]
    if not candidates and (not is_concrete_key(key) or isinstance(key, OptionValue) and key.value is None):
        candidates += [(other, value) for other, value in pairs if _may_be_equal(key, other)]
    if not candidates:
        return None
    return context.domain.add_provenance(select_candidate(context, candidates, key, node), content.provenance)


def get_missing_entry(context: Context, dictionary: Dictionary, key: Value, node: ast.AST) -> Value:
    if dictionary.is_counter and not dictionary.is_open:
        return Constant(0)
    if dictionary.factory:
        created = context.call(dictionary.factory, Call(node, []))
        if isinstance(created, Container):
            created.created_at = dictionary.created_at  # later iterations find the same object
        return store_entry(context, dictionary, key, created)
    if dictionary.is_open:
        return context.create_unknown(GapReason.UNKNOWN_VALUE, node, provenance=dictionary.provenance)
    return fail(context, "KeyError", Call(node, [key]))


def set_item(context: Context, owner: Value, key: Value, value: Value, node: ast.AST) -> Value:
    owner, key = resolve_receiver(owner), key.resolve()
    if context.loops:
        context.domain.on_item_store(owner, key, value)
    if isinstance(owner, Dictionary):
        store_entry(context, owner, key, value)
    elif isinstance(owner, Sequence):
        items, index, bounds = list(owner.items), get_constant(key), to_python_slice(key)
        added = value.resolve() if bounds else None
        if isinstance(index, int) and -len(items) <= index < len(items):
            items[index] = value
            replace_items(context, owner, items)
        elif (
            bounds
            and bounds.step is None
            and isinstance(added, Sequence)
            or bounds
            and isinstance(added, Sequence)
            and len(added.items) == len(items[bounds])
        ):
            items[bounds] = added.items
            replace_items(context, owner, items, added.is_open)
        else:
            replace_items(context, owner, [*items[:8], value], is_open=True)
            forget_order(context, owner)
    elif isinstance(owner, Instance) and (owner.cls.find("__setitem__") or owner.payload):
        context.call_method(owner, "__setitem__", Call(node, [key, value]))
    elif isinstance(owner, External) and owner.name == "os.environ" and isinstance(key, Constant):
        context.heap.write(context.environment, key.value, value)
    else:
        context.note_external_operation()
        context.domain.set_item(owner, key, value, node)
    return NONE


def delete_item(context: Context, owner: Value, key: Value, node: ast.AST) -> Value:
    owner, key = resolve_receiver(owner), key.resolve()
    if isinstance(owner, Dictionary):
        remove_entry(context, owner, key)
    elif isinstance(owner, Sequence):
        items, index = list(owner.items), to_python_slice(key) or get_constant(key)
        is_exact = isinstance(index, slice) or (isinstance(index, int) and -len(items) <= index < len(items))
        if is_exact and not owner.is_open:
            del items[index]
        replace_items(context, owner, items, is_open=not is_exact)
        if not is_exact:
            forget_order(context, owner)
    elif isinstance(owner, Instance) and (owner.cls.find("__delitem__") or owner.payload):
        context.call_method(owner, "__delitem__", Call(node, [key]))
    else:
        context.domain.delete_item(owner, key, node)
    return NONE
