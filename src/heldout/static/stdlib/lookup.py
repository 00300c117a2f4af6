"""Finding modules and their members by name: `importlib`, `pydoc.locate`, `getattr` and directory listings."""

import ast
import os
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from heldout.gaps import GapReason
from heldout.static.interpreter import attributes, imports
from heldout.static.interpreter.containers import Sequence, create_dictionary, create_tuple
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import (
    Class,
    Function,
    Instance,
    Module,
    Partial,
    create_native_object,
)
from heldout.static.interpreter.paths import MAX_ALTERNATIVES
from heldout.static.interpreter.subscripts import select_candidate
from heldout.static.interpreter.values import FALSE, NONE, Call, Constant, External, Value, get_text


def _select(context: Context, candidates: dict[str, Value], key: Value, node: ast.AST) -> Value | None:
    """Return alternatives of all `candidates`, unless there are none or too many."""
    pairs = [(Constant(name), value) for name, value in candidates.items()]
    return select_candidate(context, pairs, key, node) if 0 < len(pairs) <= MAX_ALTERNATIVES else None


def _list_module_names(context: Context, directory: Path) -> list[str]:
    files = context.invocation.repository.list_files("python", context.invocation.consulted)
    return [file.stem for file in files if file.parent == directory]


def _import_module(context: Context, call: Call) -> Value | None:
    given, importer = call.get(0, "name") or NONE, context.scope.module
    name, package = get_text(given), get_text(call.get(1, "package"))
    if not name:
        return None
    context.invocation.note_decisive_text(name)
    level = 0
    if name.startswith(".") and package and package != importer.name and "*" not in package:
        name = package + name
    elif name.startswith("."):  # relative to `__package__` or `__name__`
        level, name = len(name) - len(name.lstrip(".")), name.lstrip(".")
    if "*" not in name:
        module = context.importer.find_module(name, level, importer)
        if module and not module.is_loaded and context.importer.has_import_effects(module):
            imports.load_module(context, module)
        return module or External(name)
    parent_name, _, pattern = name.rpartition(".")
    parent = context.importer.find_module(parent_name, level, importer) if parent_name or level else None
    if not (parent and parent.package_directory):
        return None
    names = (stem for stem in _list_module_names(context, parent.package_directory) if stem[0] != "_")
    modules = {
        stem: context.importer.find_submodule(parent, stem) for stem in names if fnmatchcase(stem, pattern)
    }
    return _select(context, {stem: module for stem, module in modules.items() if module}, given, call.node)


def _call_import_builtin(context: Context, call: Call) -> Value | None:
    """Without a `fromlist`, `__import__` returns the top-level package."""
    name = call.get(0, "name") or NONE
    if not call.get(3, "fromlist") and (text := get_text(name)) and "." in text:
        name = Constant(text.partition(".")[0])
    return _import_module(context, call.with_args(name))


def locate_object(context: Context, path: Value, node: ast.AST) -> Value:
    """Return the object with the dotted name `path`."""
    text = get_text(path)
    if not text or "*" in text:
        return context.create_unknown(GapReason.UNKNOWN_VALUE, node)
    context.invocation.note_decisive_text(text)
    first, *rest = text.removeprefix("builtins.").split(".")
    found: Value | None = (
        context.main if first == "__main__" else context.importer.find_module(first, 0, context.scope.module)
    )
    if found is None:
        context.domain.on_import(first)
        found = External(first)
    for name in rest:
        submodule = (
            context.importer.find_submodule(found, name)
            if isinstance(found, Module) and name != rest[-1]
            else None
        )
        found = submodule or attributes.get_attribute(context, found, name, node)
    return found


def select_member(context: Context, owner: Value, key: Value, node: ast.AST) -> Value | None:
    """Model `getattr` with a name that is unknown, in whole or in part, on a module or an object."""
    pattern = get_text(key) or "*"
    if isinstance(owner, Module):
        imports.load_module(context, owner)
        names = [
            name for name, value in owner.scope.slots.items() if not isinstance(value, External | Module)
        ]
    elif isinstance(owner, Instance) and pattern.strip("*"):
        names = [method.name for cls in owner.cls.mro for method in cls.methods]
    else:
        return None
    names = [name for name in names if fnmatchcase(name, pattern) and (name[0] != "_" or pattern[0] == "_")]
    members = {
        name: attributes.get_attribute(context, owner, name, node) for name in names[: 4 * MAX_ALTERNATIVES]
    }
    if isinstance(owner, Module):
        members = {name: member for name, member in members.items() if isinstance(member, Class | Function)}
    return _select(context, members, key, node)


def _list_package_files(context: Context, call: Call) -> Value | None:
    """A file that imports by name may list a package to find its modules. Other directories hold data."""
    path = call.get(0, "path")
    if not isinstance(path, Constant) or not (text := get_text(path)):
        return None
    if not any(
        "import_module" in line or "__import__" in line
        for cell in context.source.cells.values()
        for line in cell
    ):
        return None
    directory = context.invocation.find_file(text)
    if directory is None or context.invocation.find_file(os.path.join(directory, "__init__.py")) is None:
        return None
    return Sequence(Constant(f"{name}.py") for name in _list_module_names(context, directory))


def _iterate_modules(context: Context, call: Call) -> Value | None:
    """The argument is the `__path__` of a package, or a list of directories."""
    given, prefix = call.get(0, "path"), call.get(1, "prefix") or Constant("")
    paths = given.resolve_items() if isinstance(given, Sequence) else []
    text = get_text(paths[0]) if len(paths) == 1 and isinstance(paths[0], Constant) else None
    if not (text and (directory := context.invocation.find_file(text))):
        return None
    cls = Class("ModuleInfo", [External("typing.NamedTuple")], ("module_finder", "name", "ispkg"))
    names = (
        f"{get_text(prefix)}{name}" for name in _list_module_names(context, directory) if name != "__init__"
    )
    return Sequence(context.call(cls, call.with_args(NONE, Constant(name), FALSE)) for name in names)


def _list_members(context: Context, call: Call) -> Value | None:
    module, predicate = call.get(0, "object"), call.get(1, "predicate")
    kind = {"inspect.isclass": Class, "inspect.isfunction": Function}.get(getattr(predicate, "name", ""))
    if not (isinstance(module, Module) and kind):
        return None
    imports.load_module(context, module)
    members = (
        (name, imports.get_member(context, module, name, call.node)) for name in sorted(module.scope.slots)
    )
    return Sequence(
        create_tuple(Constant(name), member) for name, member in members if isinstance(member, kind)
    )


def _list_parameters(call: Call) -> list[str] | None:
    """Return the names that a function or a class of the program takes, without an object that is bound."""
    given = call.get(0, "obj", "func")
    is_bound = isinstance(given, Class | Partial)
    function = given.find("__init__") if isinstance(given, Class) else getattr(given, "function", given)
    if not isinstance(function, Function):
        return None
    parameters = function.node.args
    return [one.arg for one in (*parameters.posonlyargs, *parameters.args, *parameters.kwonlyargs)][is_bound:]


def _get_signature(context: Context, call: Call) -> Value | None:
    if (names := _list_parameters(call)) is None:
        return None
    signature = create_native_object()
    signature.slots = {
        "parameters": create_dictionary(
            {name: context.create_unknown(GapReason.UNKNOWN_VALUE, call.node) for name in names}
        )
    }
    return signature


def _get_argument_specification(context: Context, call: Call) -> Value | None:
    if not isinstance(call.get(0, "func"), Function) or (names := _list_parameters(call)) is None:
        return None
    specification = create_native_object()
    specification.slots = {"args": Sequence(map(Constant, names))}
    return specification


def _get_project_root(context: Context, call: Call) -> Value:
    return Constant(PurePosixPath(context.invocation.repository.root))


MODELS: dict[str, Model] = {
    **dict.fromkeys(("rootutils.setup_root", "rootutils.find_root"), _get_project_root),
    **dict.fromkeys(("pyrootutils.setup_root", "pyrootutils.find_root"), _get_project_root),
    "inspect.getmembers": _list_members,
    "pkgutil.iter_modules": _iterate_modules,
    "inspect.signature": _get_signature,
    **dict.fromkeys(("inspect.getargspec", "inspect.getfullargspec"), _get_argument_specification),
    "importlib.import_module": _import_module,
    "__import__": _call_import_builtin,
    "os.listdir": _list_package_files,
    "pydoc.locate": lambda context, call: locate_object(context, call.get(0, "path") or NONE, call.node),
}
