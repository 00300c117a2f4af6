"""Keeps OmegaConf's interpolations current, since it resolves each one when it is read."""

import ast
from functools import partial
from typing import Any

from heldout.launches.shell import UNKNOWN_TEXT
from heldout.static.configuration.conversion import (
    FILE_SEPARATOR,
    convert_document,
    get_dictionary,
    to_attribute_dictionary,
    to_data,
)
from heldout.static.configuration.interpolation import MISSING, is_template, resolve_interpolations
from heldout.static.interpreter.containers import MAX_DEPTH, Content, Sequence
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.mutation import replace_items, store_entry
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.paths import OptionValue
from heldout.static.interpreter.values import Value, get_constant

MAX_UPDATED_ROOTS = 4  # the latest configurations that hold an interpolation


def _read_variable(context: Context, name: str) -> str | None:
    invocation = context.invocation
    invocation.decisive_options.add(f"${name}")
    text = dict(invocation.launch.environment).get(name) if invocation.launch else None
    return text if text and UNKNOWN_TEXT not in text else None


class _References:
    def __init__(self) -> None:
        self.roots: list[Instance] = []
        # The text behind each resolved value, and its file. An assignment replaces the value, and so the text.
        self.templates: dict[Value, tuple[str, str]] = {}

    def find_template(self, value: Value) -> tuple[str, str] | None:
        if value in self.templates or not is_template(text := get_constant(value)):
            return self.templates.get(value)
        return text, value.option.name.partition(FILE_SEPARATOR)[0] if isinstance(
            value, OptionValue
        ) else "interpolation"

    def update(self, context: Context, root: Instance, node: ast.AST) -> bool:
        """Returns whether `root` holds an interpolation."""
        found: list[Value] = []

        def get_text(value: Value) -> str | None:
            template = self.find_template(value)
            found.extend([value] * bool(template))
            return template and template[0]

        def refresh(value: Value, data: Any, key: str, depth: int) -> Value:
            if template := self.find_template(value):
                if isinstance(data, Value) or (value in self.templates and to_data(value) == data):
                    return data if isinstance(data, Value) else value
                value = to_attribute_dictionary(
                    convert_document(context, data, template[1], node, key), root.cls
                )
                self.templates[value] = template
            elif depth and isinstance(data, dict) and (entries := get_dictionary(value)):
                for name, item in entries.pairs:
                    if (own := get_constant(name)) in data:
                        changed = refresh(item, data[own], f"{key}.{own}".lstrip("."), depth - 1)
                        if changed is not item:
                            store_entry(context, entries, name, changed)
            elif (
                depth
                and isinstance(data, list)
                and isinstance(value, Sequence)
                and type(value.stored) is Content
            ):
                pairs = enumerate(zip(value.items, data, strict=True))
                items = tuple(refresh(*pair, f"{key}.{index}", depth - 1) for index, pair in pairs)
                if items != value.items:
                    replace_items(context, value, items)
            return value

        data = to_data(root, get_text)
        if found:
            refresh(root, resolve_interpolations(data, partial(_read_variable, context)), "", MAX_DEPTH)
        return bool(found)


def track_references(context: Context, root: Value, node: ast.AST) -> Value:
    """Resolve the interpolations in `root`, now and after each later change."""
    references = context.invocation.state.setdefault("references", _References())
    if isinstance(root, Instance) and references.update(context, root, node):
        references.roots = [*references.roots, root][-MAX_UPDATED_ROOTS:]
    return root


def is_missing(context: Context, value: Value) -> bool:
    """Whether `value` stands for `???`, which replaces nothing in a merge."""
    references = context.invocation.state.get("references")
    template = references.find_template(value) if references else None
    return template is not None and template[0] == MISSING


def update_references(context: Context, node: ast.AST) -> None:
    if references := context.invocation.state.get("references"):
        for root in references.roots:
            references.update(context, root, node)
