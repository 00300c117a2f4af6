"""Hydra: `main`, `compose`, and `instantiate` with its `_target_`."""

import os
import posixpath
from functools import partial
from pathlib import Path
from typing import Any

from heldout.gaps import GapReason
from heldout.launches.invocation import TARGET_KEY
from heldout.static.configuration.composition import (
    SWEEPER_GROUP,
    StoredNode,
    compose_selected,
    get_store,
    read_node,
)
from heldout.static.configuration.conversion import convert_document, get_dictionary, to_data
from heldout.static.configuration.interpolation import MISSING
from heldout.static.configuration.mappings import convert_schema, create_configuration
from heldout.static.configuration.references import track_references
from heldout.static.configuration.targets import Target, call_at_target
from heldout.static.interpreter.containers import MAX_DEPTH, Dictionary, Sequence
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import (
    ContextManager,
    Function,
    NativeFunction,
    Partial,
    create_native_object,
)
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_constant, get_text
from heldout.static.stdlib.command_line import LAUNCHER_ATTRIBUTE, list_texts
from heldout.static.stdlib.lookup import locate_object


def _compose(
    context: Context, directory: Path | None, name: str | None, words: list[str], call: Call
) -> Value:
    invocation, overrides = context.invocation, list[str]()
    invocation.requires_arguments |= bool(words) and not (directory and name)
    words = [piece for word in words for piece in (word.split("=", 1) if word.startswith("-") else [word])]
    for previous, word in zip(["", *words], words, strict=False):
        if previous in ("--config-name", "-cn"):
            name = word
        elif previous in ("--config-path", "-cp"):
            directory = Path(os.path.normpath(invocation.program.parent / word))
        elif "=" in word or word.startswith("~"):
            overrides.append(word)
    keys = (word.partition("=")[0] for launch in invocation.launches for word in launch.arguments)
    invocation.decisive_options.update(key.lstrip("+~") for key in keys)
    invocation.decisive_options.add(SWEEPER_GROUP)
    if (
        directory
        and name
        and isinstance(read_node(invocation, directory, name := name.removesuffix(".yaml")), dict)
    ):
        data = compose_selected(invocation, directory, name, overrides)
        converted = convert_document(
            context, data, name if name.endswith(".yml") else f"{name}.yaml", call.node
        )
        return track_references(context, create_configuration(context, converted), call.node)
    return context.create_unknown(GapReason.UNKNOWN_VALUE, call.node)


def _get_directory(context: Context, call: Call) -> Path | None:
    """The path is relative to the file that names it."""
    given = call.get(0, "config_path", "config_dir")
    path = "." if get_constant(given or NONE, "") is None else get_text(given)
    return (
        Path(os.path.normpath(context.scope.module.path.parent / path)) if path and "*" not in path else None
    )


def _selects_optimiser(configuration: Value) -> bool:
    """Any sweeper but the basic one optimises the value that the task returns."""
    entries = get_dictionary(configuration)
    return get_text(entries.get_keywords().get(SWEEPER_GROUP) if entries else None) not in (None, "basic")


def _create_main_decorator(context: Context, call: Call) -> Value:
    directory, name = _get_directory(context, call), get_text(call.get(1, "config_name"))

    def decorate(decoration: Call) -> Value:
        task = decoration.get(0) or NONE

        def run(inner: Call) -> Value:
            words = list(context.invocation.arguments)
            arguments = inner.args or [_compose(context, directory, name, words, call)]
            if inner.args or not _selects_optimiser(arguments[0]):
                return context.call(task, inner.with_args(*arguments))
            objective = NativeFunction(lambda trial: context.call(task, inner.with_args(*arguments)))
            return context.call(External("hydra.plugins.sweeper.Sweeper.sweep"), inner.with_args(objective))

        launcher = NativeFunction(run)
        if isinstance(task, Function):
            task.slots[LAUNCHER_ATTRIBUTE] = launcher
        return launcher

    return NativeFunction(decorate)


def _initialize(context: Context, call: Call) -> Value:
    context.invocation.state["hydra directory"] = _get_directory(context, call)
    return ContextManager(lambda body: body(NONE))


def _call_compose(context: Context, call: Call) -> Value:
    given = call.get(1, "overrides")
    words = list_texts(given.items) if isinstance(given, Sequence) else []
    directory = context.invocation.state.get("hydra directory")
    return _compose(context, directory, get_text(call.get(0, "config_name")), words, call)


def _build(context: Context, node: Value, call: Call, depth: int) -> Value:
    """Instantiate `node` if it has a target, and otherwise its members. `call` holds further arguments."""
    build_member = partial(_build, context, call=call.with_args(), depth=depth - 1)
    if depth and isinstance(node, Sequence):
        return node.derive(map(build_member, node.items))
    if not depth or not (dictionary := get_dictionary(node)):
        return node
    entries = dictionary.get_keywords() | call.kwargs
    if TARGET_KEY not in entries:
        pairs = ((key, build_member(item)) for key, item in dictionary.pairs)
        built = Dictionary(pairs, dictionary.is_open)
        return built if isinstance(node, Dictionary) else create_configuration(context, built)
    target, positional = entries.pop(TARGET_KEY).resolve(), entries.pop("_args_", None)
    is_partial, is_recursive = (entries.pop(key, None) for key in ("_partial_", "_recursive_"))
    entries.pop("_convert_", None)
    args = call.args or (list(positional.items) if isinstance(positional, Sequence) else [])
    if get_constant(is_recursive, True):
        args, entries = (
            list(map(build_member, args)),
            {key: build_member(item) for key, item in entries.items()},
        )
    function = locate_object(context, target, call.node) if get_text(target) else target
    if get_constant(is_partial):
        return Partial(function, args, entries)
    if (
        isinstance(name := get_constant(target), Target)
        and isinstance(function, External)
        and not (call.args or call.kwargs)
    ):
        return call_at_target(context, name, function, Call(call.node, args, entries))
    return context.call(function, Call(call.node, args, entries))


def _instantiate(context: Context, call: Call) -> Value | None:
    node = call.get(0)
    if node is None or not (
        get_dictionary(node) or isinstance(node, Sequence) or get_constant(node, 0) is None
    ):
        return None
    return _build(context, node, Call(call.node, call.args[1:], call.kwargs), MAX_DEPTH)


def _replace_values(data: Any) -> Any:
    """Configurations are compared as plain data. A field without a value is missing."""
    if isinstance(data, dict):
        return {key: _replace_values(item) for key, item in data.items()}
    return (
        list(map(_replace_values, data))
        if isinstance(data, list)
        else MISSING
        if isinstance(data, Value)
        else data
    )


def _store_node(context: Context, call: Call) -> Value:
    name, node = get_text(call.get(0, "name")), call.get(1, "node")
    if name and node and get_dictionary(entries := convert_schema(context, node, call)):
        key = posixpath.join(get_text(call.get(2, "group")) or "", name.removesuffix(".yaml"))
        package = get_text(call.get(3, "package")) or "_group_"
        get_store(context.invocation)[key] = StoredNode(_replace_values(to_data(entries)), package)
    return NONE


def _locate(context: Context, call: Call) -> Value:
    return locate_object(context, call.get(0, "path") or NONE, call.node)


MODELS: dict[str, Model] = {
    "hydra.core.config_store.ConfigStore.instance": lambda context, call: create_native_object(
        store=partial(_store_node, context)
    ),
    "hydra.main": _create_main_decorator,
    **dict.fromkeys(
        ("hydra.initialize", "hydra.initialize_config_dir", "hydra.experimental.initialize"), _initialize
    ),
    **dict.fromkeys(("hydra.compose", "hydra.experimental.compose"), _call_compose),
    **dict.fromkeys(("hydra.utils.instantiate", "hydra.utils.call"), _instantiate),
    **{f"hydra.utils.get_{kind}": _locate for kind in ("class", "method", "object", "static_method")},
    "hydra.utils.to_absolute_path": lambda context, call: call.get(0, "path"),
    "hydra.utils.get_original_cwd": lambda context, call: Constant("."),
}
