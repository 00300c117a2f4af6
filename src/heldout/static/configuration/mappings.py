"""Dictionaries whose keys are attributes: OmegaConf, EasyDict, Munch, Box, yacs and ml_collections."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from heldout.launches.shell import UNKNOWN_TEXT
from heldout.static.configuration import files
from heldout.static.configuration.conversion import (
    convert_document,
    get_dictionary,
    to_attribute_dictionary,
    to_plain,
)
from heldout.static.configuration.interpolation import merge_data, nest_under
from heldout.static.configuration.references import is_missing, track_references, update_references
from heldout.static.interpreter.containers import (
    MAX_DEPTH,
    Content,
    Dictionary,
    Sequence,
    create_dictionary,
    get_key,
)
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.mutation import remove_entry, store_entry, update_entries
from heldout.static.interpreter.objects import Class, Instance, NativeFunction
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_constant, get_text
from heldout.static.stdlib import dictionaries
from heldout.static.stdlib.command_line import list_texts, parse_literal

_REPLACING_KEY = "_delete_"  # makes MMEngine replace an inherited dictionary


def _get_class(context: Context) -> Class:
    state = context.invocation.state
    if "configuration class" not in state:
        cls = state["configuration class"] = Class(
            "DictConfig", [External("dict"), External("omegaconf.DictConfig")]
        )
        cls.slots = {
            name: NativeFunction(partial(method, context), is_method=True)
            for name, method in _METHODS.items()
        }
    found: Class = state["configuration class"]
    return found


def create_configuration(context: Context, value: Value) -> Value:
    """Return a copy of `value` in which each dictionary also has its entries as attributes."""
    return to_attribute_dictionary(value, _get_class(context))


def create_base_class(context: Context, name: str) -> Class:
    def initialize(call: Call) -> Value:
        instance = call.args[0].resolve()
        if isinstance(instance, Instance) and instance.payload:
            context.heap.write(instance, "__dict__", instance.payload)
            merge_into(context, instance, _create(context, Call(call.node, call.args[1:2], call.kwargs)))
        return NONE

    base = Class(name.rpartition(".")[2], [_get_class(context)])
    base.slots["__init__"] = NativeFunction(initialize, is_method=True)
    return base


def parse_assignment(text: str) -> Any:
    """Parse the right side of a `key=value` override."""
    if UNKNOWN_TEXT in text:
        return ...
    if text.startswith("[") and text.count("[") == 1:
        return [parse_assignment(item.strip()) for item in text.strip("[]").split(",") if item]
    return text[1:-1] if text[:1] in ("'", '"') else parse_literal(text)


def merge_into(context: Context, target: Value, added: Value | None, depth: int = MAX_DEPTH) -> None:
    """What is merged from an unknown source leaves the entries as they are, since they are defaults."""
    entries, added_entries = get_dictionary(target), get_dictionary(added)
    if entries is None:
        return
    update_entries(context, entries, Content((), added_entries is None or added_entries.is_open))
    for key, item in added_entries.pairs if added_entries else ():
        _, present = entries.content.entries.get(get_key(key), (key, NONE))
        if is_missing(context, item) and present is not NONE:
            continue
        nested = get_dictionary(item)
        if depth and get_dictionary(present) and nested and _REPLACING_KEY not in nested.content.entries:
            merge_into(context, present, item, depth - 1)
        else:
            store_entry(context, entries, key, copied := create_configuration(context, item))
            if nested := get_dictionary(copied):
                remove_entry(context, nested, Constant(_REPLACING_KEY))


def convert_schema(context: Context, value: Value, call: Call) -> Value:
    """A dataclass, or an instance of one, gives its fields."""
    value = context.call(value, call.with_args()) if isinstance(value, Class) else value
    is_record = isinstance(value, Instance) and value.cls.is_dataclass
    return context.call(External("dataclasses.asdict"), call.with_args(value)) if is_record else value


def _create(context: Context, call: Call) -> Value | None:
    given = call.get(0, "init_dict", "initial_dictionary", "obj")
    given = given and convert_schema(context, given, call)
    if given and not (get_dictionary(given) or given is NONE):
        return given if isinstance(given, Sequence) else None
    keywords = {} if given else call.kwargs
    arguments = Call(call.node, [given] if given and given is not NONE else [], keywords)
    return create_configuration(context, dictionaries.update(context, Dictionary(), arguments))


def load_configuration(format_name: str, context: Context, call: Call) -> Value | None:
    given = call.get(0, "file_", "filename", "stream", "yaml_string", "settings_files", "settings_file")
    merged = None
    for path in given.resolve_items() if isinstance(given, Sequence) else [given]:
        is_text = format_name == "yaml" and re.search(r": |\n", get_text(path) or "")
        loaded = (
            files.parse_text("yaml", context, call.with_args(path))
            if path and is_text
            else files.load_file(context, path, format_name, call)
        )
        if merged and loaded:
            merge_into(context, merged, loaded)
        merged = merged or (loaded and create_configuration(context, loaded))
    return merged


def _create_from_object(context: Context, call: Call) -> Value | None:
    """`OmegaConf.create` takes YAML text too."""
    return _load(context, call) if isinstance(get_constant(call.get(0)), str) else _create(context, call)


def _with_references(model: Model) -> Model:
    def create(context: Context, call: Call) -> Value | None:
        created = model(context, call)
        return created and track_references(context, created, call.node)

    return create


def _update(context: Context, call: Call) -> Value | None:
    target, path, value = call.get(0, "cfg"), get_text(call.get(1, "key")), call.get(2, "value")
    return (
        _merge_dotted(context, call.with_args(target, create_dictionary({path: value})))
        if target and path and value
        else None
    )


def _merge_dotted(context: Context, call: Call) -> Value:
    """The keys of the second argument are dotted paths."""
    changes = get_dictionary(call.get(1, "options"))
    for path, value in changes.get_keywords().items() if changes else ():
        for key in reversed(path.split(".")[:MAX_DEPTH]):
            value = create_dictionary({key: value})
        merge_into(context, call.args[0].resolve(), value)
    update_references(context, call.node)
    return NONE


_load = partial(load_configuration, "yaml")


def _merge(context: Context, call: Call) -> Value | None:
    parts = [convert_schema(context, part.resolve(), call) for part in call.args]
    merged = create_configuration(context, Dictionary())
    for part in parts:
        merge_into(context, merged, part)
    return merged if any(map(get_dictionary, parts)) else None


def convert_assignments(context: Context, assignments: Iterable[tuple[str, str]], call: Call) -> Value:
    data: Any = {}
    for key, text in assignments:
        context.invocation.decisive_options.add(key)
        data = merge_data(data, nest_under(key.split(".")[:MAX_DEPTH], parse_assignment(text)))
    return create_configuration(context, convert_document(context, data, "command line", call.node))


def _parse_dot_list(context: Context, call: Call) -> Value:
    given = call.get(0)
    words = list_texts(given.items) if isinstance(given, Sequence) else context.invocation.arguments
    return convert_assignments(context, (word.partition("=")[::2] for word in words if "=" in word), call)


def _select(context: Context, call: Call) -> Value | None:
    node, path = call.get(0), get_text(call.get(1, "key"))
    for key in path.split(".") if path else ():
        if not (entries := get_dictionary(node)):
            return None
        node = entries.get_keywords().get(key)
    return (node or call.get(None, "default") or NONE) if path else None


def _merge_from(read: Model) -> Callable[[Context, Call], Value]:
    def merge(context: Context, call: Call) -> Value:
        merge_into(context, call.args[0].resolve(), read(context, call.with_args(*call.values[1:])))
        update_references(context, call.node)
        return NONE

    return merge


def _parse_pairs(context: Context, call: Call) -> Value | None:
    given = call.get(0)
    words = list_texts(given.items) if isinstance(given, Sequence) else []
    return convert_assignments(context, zip(words[::2], words[1::2], strict=False), call)


def _copy(context: Context, call: Call) -> Value:
    return create_configuration(context, call.get(0) or NONE)


def _convert_to_plain(context: Context, call: Call) -> Value:
    return to_plain(call.get(0, "cfg") or NONE)


def _assign(context: Context, call: Call) -> Value:
    """An assigned dictionary gets attributes too."""
    entries, key, value = get_dictionary(call.get(0)), call.get(1) or Constant(""), call.args[-1]
    if entries:
        store_entry(
            context,
            entries,
            key,
            create_configuration(context, value) if type(value) is Dictionary else value,
        )
        update_references(context, call.node)
    return NONE


_METHODS: dict[str, Callable[[Context, Call], Value]] = {
    **dict.fromkeys(("__setattr__", "__setitem__"), _assign),
    "merge_from_dict": _merge_dotted,
    "merge_with_dotlist": _merge_from(_parse_dot_list),
    "merge_from_file": _merge_from(_load),
    "merge_from_list": _merge_from(_parse_pairs),
    **dict.fromkeys(("merge_from_other_cfg", "merge_with"), _merge_from(lambda context, call: call.get(0))),
    **dict.fromkeys(("clone", "copy"), _copy),
    **dict.fromkeys(("to_dict", "toDict"), _convert_to_plain),
    **dict.fromkeys(("freeze", "defrost", "lock", "unlock", "set_new_allowed"), lambda context, call: NONE),
}
_CONSTRUCTORS = (
    "addict.Dict", "attrdict.AttrDict", "dotmap.DotMap",
    "box.Box", "box.ConfigBox", "easydict.EasyDict", "munch.Munch", "munch.Munch.fromDict",
    "munch.munchify", "munch.DefaultMunch.fromDict", "yacs.config.CfgNode", "ml_collections.ConfigDict",
    "ml_collections.config_dict.ConfigDict", "ml_collections.FrozenConfigDict",
    "fvcore.common.config.CfgNode", "mmengine.ConfigDict", "mmengine.config.ConfigDict", "mmcv.ConfigDict",
)  # fmt: skip
MODELS: dict[str, Model] = {
    **dict.fromkeys(_CONSTRUCTORS, _create),
    **dict.fromkeys(("yacs.config.CfgNode.load_cfg", "munch.Munch.fromYAML", "dynaconf.Dynaconf"), _load),
    **{f"box.Box.from_{name}": partial(load_configuration, name) for name in ("yaml", "json", "toml")},
    **dict.fromkeys(
        ("omegaconf.DictConfig", "omegaconf.OmegaConf.create", "omegaconf.OmegaConf.structured"),
        _with_references(_create_from_object),
    ),
    "omegaconf.OmegaConf.load": _with_references(_load),
    "omegaconf.OmegaConf.to_container": _convert_to_plain,
    "omegaconf.OmegaConf.to_object": _copy,  # serves for dictionaries and for dataclasses
    "omegaconf.OmegaConf.update": _update,
    **dict.fromkeys(("omegaconf.OmegaConf.from_cli", "omegaconf.OmegaConf.from_dotlist"), _parse_dot_list),
    **dict.fromkeys(
        ("omegaconf.OmegaConf.merge", "omegaconf.OmegaConf.unsafe_merge"), _with_references(_merge)
    ),
    "omegaconf.OmegaConf.select": _select,
}
