"""Readers of a variable that the order of the statements does not show."""

import ast
import re
from collections.abc import Iterable, Iterator

from heldout.fixes.bindings import find_bindings, find_values
from heldout.fixes.edits import require
from heldout.fixes.effects import compute_effects
from heldout.fixes.program import Function, Program, memoize
from heldout.location import Location

_Deferred = Function | ast.Lambda | ast.GeneratorExp
_MAGIC = re.compile(r"\s*(?:# MAGIC |# (?=[%!]\w)|(?:[\w., ]+=\s*)?(?:%+[a-zA-Z]|!(?!=)))|.*get_ipython\(")
_CELL_MAGIC = re.compile(r"%%|%(?:sql|r|R|scala|sh)\b")
_SHELL_ESCAPE = re.compile(r"\s*(?:[\w., ]+=\s*)?!")
_SHELL_EXPANSION = re.compile(r"\$\w+|\{[^}]*\}")
_SHARES_NAMESPACE = re.compile(r"%run\b(?:(?!%run\b).)* -i\b|%who|%macro|%%?px\b")
_REFLECTION = (
    "eval",
    "exec",
    "globals",
    "locals",
    "vars",
    "dump_session",
    "dump_module",
    "_getframe",
    "f_locals",
)


def has_hidden_reader(program: Program, names: Iterable[str], statement: ast.stmt) -> bool:
    """May a callback, a method, an exception handler, another module or a magic read one of `names`?"""
    scope = program.scope(statement)
    if _uses_reflection(program, None):
        return True
    for name in names:
        is_global = isinstance(scope, ast.Module) or name in program.shared_names
        is_opaque = any(name in words for words in _find_opaque_lines(program, None).values())
        if is_global and (name in program.external_names or is_opaque or name in program.shared_names):
            return True
        if name in _find_quoted_names(program, None) or isinstance(program.parents[statement], ast.ClassDef):
            return True
        if any(_is_out_of_order(program, use, statement) for use in _list_indirect_uses(program, name)):
            return True
    return False


def find_state_holders(program: Program, owner: ast.expr, statement: ast.stmt) -> set[str]:
    """The variables that expose what `statement` fits in `owner`: its aliases, components and containers."""
    names = set(_list_components(program, owner))
    pending = list(names)
    while pending:
        for use in program.uses(pending.pop()):
            if isinstance(use.ctx, ast.Load) and use.lineno < statement.lineno and _escapes(program, use):
                holders = compute_effects(program, [program.statement(use)]).writes - names
                names |= holders
                pending += holders
    return names


def _list_components(program: Program, node: ast.expr | None) -> Iterator[str]:
    """The variables that are `node`, or a step of the pipeline `node`."""
    match node:
        case ast.Name(name) if name not in program.imports:
            for value in find_values(program, name, node):
                components = list(_list_components(program, value))
                # A literal, such as a list of columns, has no fitted state.
                if components or not isinstance(value, (ast.Constant, ast.List, ast.Tuple)):
                    yield from (name, *components)
        case ast.List(items) | ast.Tuple(items):
            for item in items:
                yield from _list_components(program, item)
        case ast.Call(ast.Attribute(receiver, "fit" | "set_output")):
            yield from _list_components(program, receiver)
        case ast.Call(_, arguments, keywords) if program.effect(node) == "pipeline":
            for argument in (*arguments, *(keyword.value for keyword in keywords)):
                yield from _list_components(program, argument)


def _escapes(program: Program, use: ast.Name) -> bool:
    """May the statement keep a reference to the object? Most method calls only return new data."""
    parent = program.parents[use]
    if not isinstance(parent, ast.Attribute) or parent.attr in ("fit", "set_output"):
        return True
    call = program.parents[parent]
    return not (isinstance(call, ast.Call) and call.func is parent)


def require_no_opaque_code(program: Program, locations: list[Location]) -> None:
    """A magic or an unparsed cell among `locations` may modify any variable that it names."""
    positions = sorted((location.cell or 0, location.line) for location in locations)
    for position, words in _find_opaque_lines(program, None).items():
        is_between = positions[0] < position < positions[-1]
        require(not is_between or words.isdisjoint(program.assignments), "unparsed code names a variable")


@memoize
def _list_indirect_uses(program: Program, name: str) -> list[ast.Name]:
    """The reads of `name` inside a `try` statement or in code that runs later."""
    return [
        use
        for use in program.uses(name)
        if isinstance(use.ctx, ast.Load)
        and any(isinstance(node, (_Deferred, ast.Try, ast.TryStar)) for node in program.ancestors(use))
    ]


def _is_out_of_order(program: Program, use: ast.Name, statement: ast.stmt) -> bool:
    bindings, scope = find_bindings(program, use.id, use), program.scope(statement)
    if bindings and use.id not in program.shared_names and scope not in map(program.scope, bindings):
        return False  # another variable of the same name
    enclosing = {statement, *program.ancestors(statement)}
    for ancestor in program.ancestors(use):
        if ancestor in enclosing:
            if not isinstance(ancestor, (ast.Try, ast.TryStar)):
                return False
            return not any(
                ancestor.body[0].lineno <= use.lineno <= (item.end_lineno or 0) for item in ancestor.body
            )
        is_local = bindings and all(ancestor in (one, *program.ancestors(one)) for one in bindings)
        if isinstance(ancestor, _Deferred) and not is_local:
            return True
    return False


@memoize
def _uses_reflection(program: Program, _: None) -> bool:
    if not program.identifiers.isdisjoint(_REFLECTION) or program.mentions(*_REFLECTION[5:], "modules"):
        return True
    return "__main__" in program.packages or bool(_SHARES_NAMESPACE.search(program.text))


@memoize
def _find_quoted_names(program: Program, _: None) -> set[str]:
    """`DataFrame.query` reads `@name`, and `__all__` exports names."""
    exported = [value for value in program.values("__all__") if value]
    return {*re.findall(r"@(\w+)", program.text), *re.findall(r"\w+", " ".join(map(ast.unparse, exported)))}


@memoize
def _find_opaque_lines(program: Program, _: None) -> dict[tuple[int, int], set[str]]:
    """The identifiers on each line that is missing from the syntax tree, by cell and line."""
    source = program.source
    has_skipped_cells = bool(source.problems or _CELL_MAGIC.search(program.text))
    spans = map(source.location, source.tree.body if has_skipped_cells else ())
    parsed = {
        (location.cell, line)
        for location in spans
        for line in range(location.line, (location.end_line or location.line) + 1)
    }
    opaque = {}
    for cell, lines in source.cells.items():
        for number, line in enumerate(lines, 1):
            is_skipped = (
                has_skipped_cells and (cell, number) not in parsed and not line.lstrip().startswith("#")
            )
            if is_skipped or (
                ("%" in line or "!" in line or "MAGIC" in line or "ipython" in line) and _MAGIC.match(line)
            ):
                code = " ".join(_SHELL_EXPANSION.findall(line)) if _SHELL_ESCAPE.match(line) else line
                opaque[cell or 0, number] = set(re.findall(r"\w+", code))
    return opaque
