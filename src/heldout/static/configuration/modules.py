"""Python files that a program loads by their path, as configuration: by importlib, runpy, `exec` or MMEngine."""

import ast
from pathlib import Path

from heldout.launches.invocation import TARGET_KEY
from heldout.sources import UnreadableSource
from heldout.static.configuration import files
from heldout.static.configuration.candidates import CONFIGURATION_WORD, MAX_PARSED_CANDIDATES, matches_pattern
from heldout.static.configuration.mappings import create_configuration, load_configuration, merge_into
from heldout.static.interpreter import imports
from heldout.static.interpreter.containers import MAX_DEPTH, Dictionary, Sequence, create_dictionary
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.mutation import update_entries
from heldout.static.interpreter.objects import Module, Namespace, create_native_object
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_text
from heldout.static.stdlib.command_line import list_texts

_MODULE_SLOT = "__heldout_module__"
_DECLARATIONS = (ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom)


def _list_shipped(context: Context) -> list[Path]:
    """Return the modules in the project's configuration directories, but for those that only serve as bases."""
    invocation = context.invocation
    root = invocation.repository.root
    return [
        file
        for file in invocation.repository.list_files("python", invocation.consulted)
        if CONFIGURATION_WORD.search(directory := "/".join(file.parts[len(root.parts) : -1]))
        and "/_" not in f"/{directory}/{file.name}"
        and file != invocation.program
    ]


def find_module(context: Context, path: Value | None, call: Call) -> Module | None:
    """Return the module that `path` names in this configuration."""
    invocation, pattern = context.invocation, files.get_pattern(path)
    if pattern is None:
        return None
    options = invocation.note_decisive_text(pattern)
    if "*" in pattern:
        is_configuration = CONFIGURATION_WORD.search(f"{pattern} {context.source.segment(call.node)}")
        is_selected = is_configuration and invocation.reads_arguments and not context.loops
        found = (
            [file for file in _list_shipped(context) if matches_pattern(file, pattern)] if is_selected else []
        )
    else:
        found = list(filter(None, [invocation.find_file(pattern)]))
        if found and files.is_named_by_option(invocation, found[0], options):
            found += [
                file for file in _list_shipped(context) if file.parent == found[0].parent and file != found[0]
            ]
    # Only their analysis shows how modules differ, so each counts as other code.
    candidates = [(file, {TARGET_KEY: str(file)}) for file in found[:MAX_PARSED_CANDIDATES]]
    file = invocation.select(candidates) if found[1:] else next(iter(found), None)
    return context.importer.find_file(str(file), context.scope.module) if file else None


def _get_variables(context: Context, module: Module, call: Call) -> dict[str, Value]:
    imports.load_module(context, module)
    names = [name for name in module.scope.slots if not name.startswith("__")]
    return {name: imports.get_member(context, module, name, call.node) for name in names}


def _create_specification(context: Context, call: Call) -> Value | None:
    """The module is executed when a member is first used, so `exec_module` has nothing to do."""
    if not (module := find_module(context, call.get(1, "location"), call)):
        return None
    specification = create_native_object()
    specification.slots = {
        "loader": create_native_object(exec_module=lambda inner: NONE),
        _MODULE_SLOT: module,
    }
    return specification


def _create_module(context: Context, call: Call) -> Value | None:
    specification = call.get(0, "spec")
    return specification.slots.get(_MODULE_SLOT) if isinstance(specification, Namespace) else None


def _create_loader(context: Context, call: Call) -> Value | None:
    module = find_module(context, call.get(1, "path"), call)
    return create_native_object(load_module=lambda inner: module) if module else None


def _run_path(context: Context, call: Call) -> Value | None:
    module = None if "run_name" in call.kwargs else find_module(context, call.get(0, "path_name"), call)
    return create_dictionary(_get_variables(context, module, call)) if module else None


def _only_declares(context: Context, module: Module) -> bool:
    """Other statements may read or change the variables of the program that executes them."""
    try:
        statements = context.importer.read_source(module.path).tree.body
    except UnreadableSource:
        return False
    return all(
        isinstance(one, _DECLARATIONS) or isinstance(getattr(one, "value", 0), ast.Constant)
        for one in statements
    )


def _execute_file(context: Context, call: Call) -> Value | None:
    """`exec(open(path).read())`."""
    text, variables = call.get(0), call.get(len(call.args) - 1) if call.args[1:] else None
    is_global = variables is None and context.scope is context.scope.module.scope
    if get_text(text) is not None or not (is_global or isinstance(variables, Dictionary)):
        return None
    module = find_module(context, text, call) if "*" not in (files.get_pattern(text) or "*") else None
    if module is None or not _only_declares(context, module):
        return None
    declared = _get_variables(context, module, call)
    if isinstance(variables, Dictionary):
        update_entries(context, variables, create_dictionary(declared).content)
    for name, value in declared.items() if is_global else ():
        context.bind(name, value)
    return NONE


def _inherit_settings(context: Context, module: Module, call: Call, ancestors: list[Module]) -> Value:
    variables, merged = _get_variables(context, module, call), create_configuration(context, Dictionary())
    bases = variables.pop("_base_", Sequence())
    for name in list_texts(bases.items if isinstance(bases, Sequence) else [bases]):
        base = context.importer.find_file(name, module)
        context.remaining_budget -= 1
        if base and base not in ancestors and len(ancestors) < MAX_DEPTH and context.remaining_budget > 0:
            merge_into(context, merged, _inherit_settings(context, base, call, [*ancestors, module]))
    settings = {name: value for name, value in variables.items() if not isinstance(value, Module | External)}
    merge_into(context, merged, create_dictionary(settings))
    return merged


def _load_settings(context: Context, call: Call) -> Value | None:
    path = call.get(0, "filename")
    if isinstance(path, Constant) and not (get_text(path) or "").endswith(".py"):
        return load_configuration("yaml", context, call)
    module = find_module(context, path, call)
    return _inherit_settings(context, module, call, []) if module else None


MODELS: dict[str, Model] = {
    "importlib.util.spec_from_file_location": _create_specification,
    "importlib.util.module_from_spec": _create_module,
    "importlib.machinery.SourceFileLoader": _create_loader,
    "imp.load_source": lambda context, call: find_module(context, call.get(1, "pathname"), call),
    "runpy.run_path": _run_path,
    "exec": _execute_file,
    **{
        f"{module}.Config.fromfile": _load_settings
        for module in ("mmengine", "mmengine.config", "mmcv", "mmcv.utils")
    },
}
