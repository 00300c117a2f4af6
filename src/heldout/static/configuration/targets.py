"""Locates the call that a `_target_` stands for in its configuration file."""

import ast
import re
from pathlib import Path
from typing import Any

from heldout.launches.invocation import TARGET_KEY
from heldout.sources import Source
from heldout.sources.source import Block, Unparsable
from heldout.static.domain.coercion import get_library_object
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.objects import Module
from heldout.static.interpreter.values import Call, Value

_TARGET_LINE = re.compile(rf"""^[^#]*?{TARGET_KEY}: *["']?([\w.]+)""")


class Target(str):
    """A dotted name, with its position in a configuration file."""

    file: Path
    lines: list[str]
    line_index: int
    column_index: int


def mark_targets(document: Any, file: Path, text: str) -> Any:
    """Return a copy of `document` in which the targets are `Target`s. Equal names are matched in order."""
    lines, targets = text.splitlines(), dict[str, list[Target]]()
    for index, match in enumerate(map(_TARGET_LINE.match, lines)):
        if match:
            target = Target(match[1])
            target.file, target.lines, target.line_index, target.column_index = (
                file,
                lines,
                index,
                match.start(1),
            )
            targets.setdefault(target, []).append(target)

    def mark(node: Any, key: object = None) -> Any:
        if isinstance(node, dict):
            return {name: mark(child, name) for name, child in node.items()}
        if key == TARGET_KEY and isinstance(node, str) and targets.get(node):
            return targets[node].pop(0)
        return list(map(mark, node)) if isinstance(node, list) else node

    return mark(document) if targets else document


def call_at_target(context: Context, target: Target, function: Value, call: Call) -> Value:
    """Call `function` as if the call stood in the configuration file."""
    module = Module(target.file, target.file.stem)
    module.source = source = Source(target.file)
    source.cells[None] = target.lines
    try:
        (statement,) = source.parse(Block([str(target)], None, target.line_index + 1, [target.column_index]))
    except Unparsable:
        return context.call(function, call)
    assert isinstance(statement, ast.Expr)
    outer = context.scope, context.statement
    context.scope, context.statement = module.scope, statement
    try:
        result = context.call(function, Call(statement.value, call.args, call.kwargs))
    finally:
        context.scope, context.statement = outer
    if created := get_library_object(result):
        created.configured_at = source.location(statement.value)
    return result
