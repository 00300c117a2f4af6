"""Imports and name lookup. A project module is executed when one of its members is first used, or for its effects."""

import ast
import builtins
import sys

from heldout.conditions import ALWAYS
from heldout.gaps import GapReason
from heldout.sources import UnreadableSource
from heldout.static.interpreter.constants import is_handled
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.objects import ExceptionValue, LazyMember, Module
from heldout.static.interpreter.paths import Jump, PathEnded
from heldout.static.interpreter.provenance import NO_PROVENANCE
from heldout.static.interpreter.values import Constant, External, Value

# Fixed names keep the result independent of the Python that runs the analysis, and of its site module.
_BUILTIN_NAMES = frozenset(dir(builtins)) - {"_"} | {"frozendict", "sentinel", "xrange", "exit", "quit"}
MODULE_DICTIONARY = "__heldout_module_dictionary__"  # the function that gives `module.__dict__`
RUN_FILE = "__heldout_run__"  # the function that `%run` is rewritten to


def execute_import(context: Context, node: ast.Import) -> None:
    for alias in node.names:
        name = alias.name if alias.asname else alias.name.partition(".")[0]
        context.bind(alias.asname or name, _find_module(context, name, 0) or External(name))
        _load_for_effects(context, alias.name, 0)


def execute_import_from(context: Context, node: ast.ImportFrom) -> None:
    importer, module = context.scope.module, _find_module(context, node.module or "", node.level)
    for alias in node.names:
        if module:
            _load_for_effects(context, f"{node.module or ''}.{alias.name}".strip(".*"), node.level)
        if alias.name != "*":
            value: Value = (
                LazyMember(module, alias.name) if module else External(f"{node.module}.{alias.name}")
            )
            if module and context.paths.fork_depth:  # a join cannot hold a member that is yet to be loaded
                value = get_member(context, module, alias.name, node)
            context.bind(alias.asname or alias.name, value)
        elif module:
            importer.star_imports.append(module)
        else:
            importer.external_star_imports.append(node.module or "")


def _find_module(context: Context, name: str, level: int) -> Module | None:
    module = context.importer.find_module(name, level, context.scope.module)
    package = name.partition(".")[0]
    if module is None:
        context.domain.on_import(package)
    if not (module or package in sys.stdlib_module_names or context.domain.is_known_package(package)):
        context.external_operation_count += 1
    return module


def _load_for_effects(context: Context, name: str, level: int) -> None:
    """Load the modules along a dotted name that register classes, define flags or extend `sys.path`."""
    first, *rest = name.split(".")
    module = context.importer.find_module(first, level, context.scope.module)
    while module:
        if not module.is_loaded and context.importer.has_import_effects(module):
            load_module(context, module)
        module = context.importer.find_submodule(module, rest.pop(0)) if rest else None


def execute_top_level(context: Context, body: list[ast.stmt]) -> None:
    """Run a module's statements. After one that ends every path, continue as a notebook does."""
    for statement in body:
        condition = context.paths.condition
        try:
            context.paths.intercept(lambda: context.execute([statement]), _end_jump)  # noqa: B023
        except PathEnded:
            context.paths.condition = condition


def _end_jump(result: Value | Jump) -> Value:
    if isinstance(result, Jump):
        raise PathEnded
    return result


def load_module(context: Context, module: Module) -> None:
    """Execute a module once. Its state holds on every path, so its writes are not undone."""
    if module.is_loaded:
        return
    module.is_loaded = True
    try:
        module.source = module.source or context.importer.read_source(module.path)
    except UnreadableSource:
        return
    module.scope.slots.update(__name__=Constant(module.name), __file__=Constant(str(module.path)))
    if module.package_directory:
        module.scope.slots["__path__"] = Sequence([Constant(str(module.package_directory))])
    paths, log_index, event_count = context.paths, len(context.heap.log), len(context.paths.events)
    saved = context.scope, context.frames, context.loops, context.control, context.handlers, paths.condition
    loop_state = context.is_speculating, context.unroll_factor, context.statement
    context.scope, context.frames, context.loops, context.control = module.scope, [], (), NO_PROVENANCE
    context.handlers, paths.condition, context.is_speculating, context.unroll_factor = (), ALWAYS, False, 1
    try:
        execute_top_level(context, module.source.tree.body)
        del context.heap.log[log_index:]
        paths.permanent_events.update((id(event), event) for event in paths.events[event_count:])
    finally:
        context.scope, context.frames, context.loops, context.control, context.handlers, paths.condition = (
            saved
        )
        context.is_speculating, context.unroll_factor, context.statement = loop_state


def find_member(
    context: Context, module: Module, name: str, visited: set[tuple[Module, str]]
) -> Value | None:
    """`visited` ends the search in modules that import one another."""
    if (module, name) in visited:
        return None
    visited.add((module, name))
    load_module(context, module)
    value = module.scope.slots.get(name)
    if isinstance(value, LazyMember):
        value = find_member(context, value.module, value.name, visited)
    return (
        value
        or context.importer.find_submodule(module, name)
        or _find_starred(context, module, name, visited)
    )


def _find_starred(
    context: Context, module: Module, name: str, visited: set[tuple[Module, str]]
) -> Value | None:
    found = (find_member(context, starred, name, visited) for starred in reversed(module.star_imports))
    return next(filter(None, found), None)


def get_member(context: Context, module: Module, name: str, node: ast.AST) -> Value:
    if found := find_member(context, module, name, set()):
        return found
    if module.source is None and module.path.exists():
        return External(name, False, context.create_gap(GapReason.UNREADABLE_MODULE, node, module.name))
    return External(name, False, context.create_gap(GapReason.UNDEFINED_NAME, node, name))


def resolve_import(context: Context, node: ast.Name) -> None:
    """Load an imported name before one path rebinds it, so that the other paths keep its value."""
    scope = context.scope.outer_names.get(node.id, context.scope)
    value, module = scope.slots.get(node.id), scope.module
    if type(value) is LazyMember:
        scope.slots[node.id] = get_member(context, value.module, value.name, node)
    elif value is None and module.star_imports and scope is module.scope:
        starred = _find_starred(context, module, node.id, {(module, node.id)})
        if starred:
            scope.slots[node.id] = starred


def _expects_name_error(context: Context) -> bool:
    """A broad handler does not count, since a skipped cell may have defined the name."""
    return is_handled(context, "NameError") and not is_handled(context, "ArithmeticError")


def load_name(context: Context, node: ast.Name) -> Value:
    name = node.id
    value = context.scope.slots.get(name)
    if value is None:
        scope = context.scope.find_defining_scope(name)
        if scope is None:
            module = context.scope.module
            if module.star_imports and (starred := _find_starred(context, module, name, {(module, name)})):
                return starred
            is_builtin = name in _BUILTIN_NAMES or name == RUN_FILE
            for package in () if is_builtin else module.external_star_imports:
                if context.library.has_function(f"{package}.{name}"):
                    return External(f"{package}.{name}")
            if not (is_builtin or module.external_star_imports) and _expects_name_error(context):
                context.raise_exception(ExceptionValue("NameError"))
            return External(name) if is_builtin else context.domain.get_undefined_name(name, node)
        value = scope.slots[name]
    if type(value) is LazyMember:
        lazy, value = value, get_member(context, value.module, value.name, node)
        scope = context.scope.find_defining_scope(name)
        if scope and scope.slots[name] is lazy:
            scope.slots[name] = value  # the same on every path
    if context.read_values is not None:
        context.read_values.add(value)
    return value
