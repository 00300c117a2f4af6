"""Turns parsed configuration data into values, and dictionaries into objects with attributes."""

import ast
import re
from collections.abc import Callable
from typing import Any

from heldout.gaps import GapReason
from heldout.launches.invocation import TARGET_KEY
from heldout.static.interpreter.containers import MAX_DEPTH, Content, Dictionary, Sequence
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.objects import Class, Instance
from heldout.static.interpreter.values import MAX_STRING_LENGTH, Constant, Symbol, Value

FILE_SEPARATOR = ": "  # between the file and the key in the name of an option
_FIXED_KEY = re.compile(rf"(?:^|\.)(?:\d+|{TARGET_KEY})$")  # of an item of a list, or of a class


def convert_document(context: Context, data: Any, file_name: str, node: ast.AST, key: str = "") -> Value:
    """A scalar is the default of an option, so that the code which only another value reaches is analysed."""

    def convert(child: Any, name: object) -> Value:
        return convert_document(context, child, file_name, node, f"{key}.{name}".lstrip("."))

    if _is_scalar(data) and _FIXED_KEY.search(key):
        return Constant(data)
    if isinstance(data, dict | list):
        container = (
            Dictionary(
                (Constant(name), convert(child, name)) for name, child in data.items() if _is_scalar(name)
            )
            if isinstance(data, dict)
            else Sequence(convert(child, index) for index, child in enumerate(data))
        )
        container.created_at = 0  # like its file, it exists on every path
        return container
    if isinstance(data, Value):
        return data
    if not _is_scalar(data):
        return context.create_unknown(GapReason.UNKNOWN_VALUE, node, key)
    option = context.create_option(f"{file_name}{FILE_SEPARATOR}{key}", data, node)
    context.invocation.flags[option.option.name] = [key]
    if isinstance(data, str):
        context.invocation.option_texts[option.option.name] = data
    # Stages that read one file get equal values, and one key may be read with several overrides.
    assert isinstance(option.symbol, Symbol)
    option.symbol.set_term(context.intern("setting", file_name, key, data))
    return option


def to_data(
    value: Value, get_text: Callable[[Value], str | None] | None = None, depth: int = MAX_DEPTH
) -> Any:
    """Return plain data, in which a value that is no constant stays as it is. `get_text` may replace a value."""
    if get_text and (text := get_text(value)):
        return text
    if depth and (entries := get_dictionary(value)):
        pairs = entries.pairs
        return {
            key.value: to_data(item, get_text, depth - 1) for key, item in pairs if isinstance(key, Constant)
        }
    if depth and isinstance(value, Sequence) and type(value.stored) is Content and not value.is_open:
        return [to_data(item, get_text, min(depth - 1, 2)) for item in value.items]
    return value.value if isinstance(value, Constant) else value


def _is_scalar(data: Any) -> bool:
    return len(data) <= MAX_STRING_LENGTH if isinstance(data, str) else isinstance(data, int | float | None)


def get_dictionary(value: Value | None) -> Dictionary | None:
    """Return the entries of a dictionary, or of an instance of a subclass of `dict`."""
    value = value.payload if isinstance(value, Instance) else value
    return value if isinstance(value, Dictionary) else None


def get_entries(value: Value | None) -> dict[str, Value]:
    """Return the entries of a dictionary or the attributes of a record. Any other value has none."""
    value = value and value.resolve()
    if entries := get_dictionary(value):
        return entries.get_keywords()
    return dict(value.slots) if isinstance(value, Instance) else {}


def rebuild_tree(value: Value, wrap: Callable[[Dictionary], Value], depth: int = MAX_DEPTH) -> Value:
    """Copy nested dictionaries and lists, and pass each new dictionary through `wrap`."""
    if depth and (dictionary := get_dictionary(value)):
        pairs = ((key, rebuild_tree(item, wrap, depth - 1)) for key, item in dictionary.pairs)
        return wrap(Dictionary(pairs, dictionary.is_open, dictionary.provenance))
    if depth and isinstance(value, Sequence) and value.kind == "list":
        return value.derive(rebuild_tree(item, wrap, min(depth - 1, 2)) for item in value.items)
    return value


def to_plain(value: Value) -> Value:
    return rebuild_tree(value, lambda dictionary: dictionary)


def to_attribute_dictionary(value: Value, cls: Class) -> Value:
    def wrap(entries: Dictionary) -> Value:
        instance = Instance(cls)
        instance.payload = instance.slots["__dict__"] = entries
        return instance

    return rebuild_tree(value, wrap)
