"""The methods of dictionaries."""

import ast

from heldout.static.interpreter import operators, subscripts
from heldout.static.interpreter.constants import fail
from heldout.static.interpreter.containers import (
    Content,
    Dictionary,
    Sequence,
    create_dictionary,
    create_tuple,
    get_key,
)
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.iteration import iterate
from heldout.static.interpreter.mutation import remove_entry, store_entry, update_entries
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.predicates import branch, test_value
from heldout.static.interpreter.values import (
    NONE,
    TRUE,
    UNKNOWN_KEYWORDS,
    Call,
    Constant,
    External,
    Slice,
    Value,
    get_constant,
)
from heldout.static.stdlib.sequences import is_python_iterable


class _View(Sequence):
    """Follows its dictionary, until the program changes it as Python 2's list."""

    def __init__(self, context: Context, dictionary: Dictionary, name: str) -> None:
        self._context, self._dictionary, self._name = context, dictionary, name
        self._shown: Value | None = None  # the content of the dictionary that `_items` was built from
        self._is_detached, self.kind, self.created_at = False, "list", read_clock()
        self._items = self.stored

    @property
    def stored(self) -> Value:
        if not self._is_detached and self._shown is not self._dictionary.stored:
            self._shown = content = self._context.read_content(self._dictionary)
            if self._name == "keys":
                self._items = iterate(self._context, self._dictionary, self._context.statement).stored
            else:
                items = (
                    pair[1] if self._name == "values" else create_tuple(*pair)
                    for pair in content.entries.values()
                )
                self._items = Sequence(items, "list", content.is_open, content.provenance).stored
        return self._items

    @stored.setter
    def stored(self, value: Value) -> None:
        self._items, self._is_detached = value, True


def update(context: Context, dictionary: Dictionary, call: Call) -> Dictionary:
    """Add the arguments of `dict(...)` or `update(...)`."""
    given = call.get(0)
    if isinstance(given, Instance) and given.payload:
        given = given.payload
    elif isinstance(given, Instance) and given.cls.derives_from("Mapping", "MutableMapping"):
        given = context.call_method(given, "items", call.with_args())
    if isinstance(given, Dictionary):
        update_entries(context, dictionary, given.content)
    elif given is not None and is_python_iterable(given):
        items = iterate(context, given, call.node)
        pairs = [pair.resolve_items() for pair in items.resolve_items() if isinstance(pair, Sequence)]
        known = [(pair[0], pair[1]) for pair in pairs if len(pair) == 2]
        is_open = items.is_open or len(known) < len(items.items)
        update_entries(context, dictionary, Dictionary(known, is_open).content)
    elif given is not None:
        update_entries(context, dictionary, Content((), True, context.domain.get_key_provenance(given)))
    if call.kwargs:
        keywords = create_dictionary(call.kwargs)
        keywords.content.is_open = UNKNOWN_KEYWORDS in call.kwargs
        update_entries(context, dictionary, keywords.content)
    return dictionary


def _look_up(context: Context, dictionary: Dictionary, name: str, call: Call) -> Value:
    key, default = call.get(0) or NONE, call.args[1] if len(call.args) > 1 else call.kwargs.get("default")

    def get_default() -> Value:
        if name == "setdefault":
            created = default or NONE
            if isinstance(created, (Sequence, Dictionary)):
                created.created_at = min(created.created_at, dictionary.created_at)
            return store_entry(context, dictionary, key, created)
        return fail(context, "KeyError", call) if name == "pop" and default is None else default or NONE

    def get_present() -> Value:
        value = subscripts.get_entry(context, dictionary, key, call.node)
        if name == "pop":
            remove_entry(context, dictionary, key)
        return value or subscripts.get_missing_entry(context, dictionary, key, call.node)

    is_present = test_value(
        context, operators.compare(context, ast.In(), key, dictionary, call.node), call.node
    )
    if is_present.answer is None:
        found = subscripts.get_entry(context, dictionary, key, call.node)
        if found is None and (name == "setdefault" or not dictionary.is_open):
            return get_default()
        # With an unknown key, the default is the fallback for entries that a correct program has.
        if found is not None and not dictionary.content.optional_keys:
            return get_present()
    return branch(context, is_present, get_present, get_default)


def call_method(context: Context, dictionary: Dictionary, name: str, call: Call) -> Value | None:
    node = call.node
    match name, call.args:
        case "__iter__", _:
            return iterate(context, dictionary, node)
        case "keys" | "values" | "items", _:
            return _View(context, dictionary, name)
        case "get" | "pop" | "setdefault", _:
            return _look_up(context, dictionary, name, call)
        case "popitem", _ if dictionary.pairs:
            key, value = dictionary.pairs[-1 if get_constant(call.get(0, "last"), True) else 0]
            remove_entry(context, dictionary, key)
            return create_tuple(key, value)
        case "move_to_end", [key, *_] if get_key(key.resolve()) in dictionary.content.entries:
            content, moved_key = dictionary.content, get_key(key.resolve())
            direction = 1 if get_constant(call.get(1, "last"), True) else -1
            entries = dict(
                sorted(content.entries.items(), key=lambda entry: direction * (entry[0] == moved_key))
            )
            context.heap.write(
                dictionary,
                "content",
                Content((), content.is_open, content.provenance, entries, content.optional_keys),
            )
            return NONE
        case "most_common", _:
            pairs = context.call_method(dictionary, "items", call.with_args())
            get_count = context.call(External("operator.itemgetter"), call.with_args(Constant(1)))
            ordered = context.call(
                External("sorted"), Call(node, [pairs], {"key": get_count, "reverse": TRUE})
            )
            return subscripts.get_item(context, ordered, Slice(None, call.get(0, "n")), node)
        case "update" | "subtract", [_] if dictionary.is_counter:
            context.heap.write(
                dictionary, "content", Content((), True, dictionary.provenance | call.provenance)
            )
            dictionary.factory = None
            return NONE
        case "update", _:
            update(context, dictionary, call)
            return NONE
        case "copy", _:
            return dictionary.copy()
        case "clear", _:
            context.heap.write(dictionary, "content", Content())
            return NONE
        case "__getitem__", [key]:
            return subscripts.get_item(context, dictionary, key, node)
        case "__setitem__", [key, value]:
            return subscripts.set_item(context, dictionary, key, value, node)
        case "__delitem__", [key]:
            return subscripts.delete_item(context, dictionary, key, node)
        case "__contains__", [key]:
            return operators.compare(context, ast.In(), key, dictionary, node)
    return None
