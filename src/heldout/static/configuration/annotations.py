"""Resolves type annotations, with their aliases, for the libraries that build objects from them."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from heldout.static.interpreter import imports
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.objects import Class, Module, Scope
from heldout.static.interpreter.values import External, Value

MAX_ALIAS_DEPTH = 12
_UNIONS, _QUALIFIERS = ("Union", "Optional"), ("Annotated", "SerializeAsAny", "NotRequired", "Final")


class Annotation(NamedTuple):
    node: ast.expr
    scope: Scope


class Type(NamedTuple):
    """One member of a union, such as `list[Step]`."""

    origin: Value
    arguments: list[Annotation]

    @property
    def library_name(self) -> str:
        return self.origin.short_name if isinstance(self.origin, External) else ""


def get_field_annotation(cls: Class, name: str) -> Annotation | None:
    owner = next((base for base in cls.mro if name in base.annotations), None)
    if owner is None or owner.scope is None:
        return None
    scope = Scope(owner.scope.module, owner.scope)
    scope.slots = {key: member for key, member in owner.slots.items() if isinstance(member, Class)}
    return Annotation(owner.annotations[name], scope)


def evaluate_annotation(context: Context, annotation: Annotation) -> Value:
    outer, context.scope = context.scope, annotation.scope
    try:
        return context.evaluate(annotation.node)
    finally:
        context.scope = outer


def _find_alias(context: Context, module: Module, name: str, depth: int) -> Annotation | None:
    """Return the expression that the top level of `module` assigns to `name`."""
    imports.load_module(context, module)
    for statement in reversed(module.source.tree.body) if module.source and depth else ():
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=target)], value=value)
                | ast.AnnAssign(target=ast.Name(id=target), value=ast.expr() as value)
                | ast.TypeAlias(name=ast.Name(id=target), value=value)
            ) if target == name:
                return Annotation(value, module.scope)
            case ast.ImportFrom():
                for alias in statement.names:
                    if (alias.asname or alias.name) == name:
                        origin = context.importer.find_module(statement.module or "", statement.level, module)
                        return _find_alias(context, origin, alias.name, depth - 1) if origin else None
    return None


def iterate_types(context: Context, annotation: Annotation, depth: int = MAX_ALIAS_DEPTH) -> Iterator[Type]:
    """Yield the members of the union that `annotation` stands for."""
    node, scope = annotation
    members: list[Annotation] = []
    context.remaining_budget -= 1  # aliases of aliases multiply
    match node:
        case ast.Constant(value=str() as text):
            with suppress(SyntaxError, ValueError, MemoryError):
                parsed = ast.parse(text, mode="eval").body
                for child in ast.walk(parsed):
                    ast.copy_location(child, node)
                members = [Annotation(parsed, scope)]
        case ast.BinOp():
            members = [Annotation(node.left, scope), Annotation(node.right, scope)]
        case ast.Subscript():
            nodes = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            origin = evaluate_annotation(context, Annotation(node.value, scope))
            generic = Type(origin, [Annotation(argument, scope) for argument in nodes])
            if generic.library_name in (*_UNIONS, *_QUALIFIERS):
                members = generic.arguments[: None if generic.library_name in _UNIONS else 1]
            else:
                yield generic
        case ast.Name(id=name) | ast.Attribute(attr=name):
            value, owner = evaluate_annotation(context, annotation), scope.module
            if isinstance(node, ast.Attribute):
                evaluated = evaluate_annotation(context, Annotation(node.value, scope))
                owner = evaluated if isinstance(evaluated, Module) else owner
            if isinstance(value, Class | External):
                yield Type(value, [])
            elif alias := _find_alias(context, owner, name, depth):
                members = [alias]
    for member in members if depth and context.remaining_budget > 0 else ():
        yield from iterate_types(context, member, depth - (not isinstance(node, ast.BinOp)))


def list_field_types(context: Context, cls: Class, name: str) -> list[Type]:
    annotation = get_field_annotation(cls, name)
    return list(iterate_types(context, annotation)) if annotation else []
