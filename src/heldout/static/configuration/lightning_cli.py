"""`LightningCLI`, which builds a model, a data module and a trainer from files and flags, and runs them."""

from functools import partial
from itertools import pairwise

from heldout.launches.invocation import POSITIONAL
from heldout.static.configuration import files
from heldout.static.configuration.conversion import get_dictionary, get_entries
from heldout.static.configuration.mappings import convert_assignments, create_configuration, merge_into
from heldout.static.interpreter.containers import MAX_DEPTH, Sequence, create_dictionary
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import Class, Instance, NativeFunction
from heldout.static.interpreter.values import (
    NONE,
    UNKNOWN_KEYWORDS,
    Call,
    Constant,
    External,
    Value,
    create_unknown_string,
    get_constant,
    get_text,
)
from heldout.static.stdlib.command_line import create_unknown_argument
from heldout.static.stdlib.lookup import locate_object

_FILE_FLAGS = ("--config", "-c")
_SECTIONS = ("model", "data", "trainer")


def _read_settings(context: Context, call: Call) -> dict[str, Value]:
    invocation = context.invocation
    defaults = create_dictionary({"trainer": call.get(None, "trainer_defaults") or create_dictionary({})})
    settings = create_configuration(context, defaults)
    pairs = list(pairwise(piece for word in invocation.arguments for piece in word.split("=", 1)))
    flags = (word.partition("=")[0] for launch in invocation.launches for word in launch.arguments)
    invocation.decisive_options.update([POSITIONAL, *(flag for flag in flags if flag.startswith("-"))])
    invocation.requires_arguments = True
    if not any(flag in _FILE_FLAGS for flag, _ in pairs):
        merge_into(
            context,
            settings,
            files.load_file(context, create_unknown_argument(context, "config", call.node), "yaml", call),
        )
    for flag, text in pairs:
        name = flag.removeprefix("--")
        if flag in _FILE_FLAGS:
            merge_into(context, settings, files.load_file(context, Constant(text), "yaml", call))
        elif name in _SECTIONS and text.endswith((".yaml", ".yml")):
            loaded = files.load_file(context, Constant(text), "yaml", call)
            merge_into(context, settings, loaded and create_dictionary({name: loaded}))
        elif flag != name and name.partition(".")[0] in _SECTIONS:
            key = f"{name}.class_path" if name in _SECTIONS else name
            merge_into(context, settings, convert_assignments(context, [(key, text)], call))
    entries = get_entries(settings)
    return entries | get_entries(entries.get("fit"))


def _build(
    context: Context, node: Value | None, call: Call, cls: Value | None = None, depth: int = MAX_DEPTH
) -> Value:
    """Instantiate the class that `node` names by `class_path`, or else `cls`."""
    build_member = partial(_build, context, call=call, depth=depth - 1)
    if depth and isinstance(node, Sequence):
        return node.derive(map(build_member, node.items))
    entries = get_entries(node) if get_dictionary(node) else {}
    if path := entries.pop("class_path", None):
        name, known = get_text(path) or "", context.scope.module.scope.slots
        context.invocation.note_decisive_text(name)
        cls = known[name] if isinstance(known.get(name), Class) else locate_object(context, path, call.node)
        entries = get_entries(entries.pop("init_args", None)) | entries
    if cls is None or cls is NONE or not depth:
        return node or NONE
    keywords = {name: build_member(value) for name, value in entries.items()}
    if isinstance(cls, Class):  # arguments may be linked to others
        keywords[UNKNOWN_KEYWORDS] = create_unknown_string()
    return context.call(cls, Call(call.node, [], keywords))


def _initialize(context: Context, package: str, call: Call) -> Value:
    cli, call = call.args[0].resolve(), Call(call.node, call.args[1:], call.kwargs)
    assert isinstance(cli, Instance)
    settings = _read_settings(context, call)
    model = _build(context, settings.get("model"), call, call.get(0, "model_class"))
    data = _build(context, settings.get("data"), call, call.get(1, "datamodule_class"))
    trainer = _build(
        context,
        settings.get("trainer"),
        call,
        call.get(None, "trainer_class") or External(f"{package}.Trainer"),
    )
    for name, value in {"model": model, "datamodule": data, "trainer": trainer}.items():
        context.heap.write(cli, name, value)
    # The subcommands run in separate processes, which pass the model on in a checkpoint.
    for subcommand in ("fit", "test") if get_constant(call.get(None, "run"), True) else ():
        if subcommand == "fit" or (isinstance(model, Instance) and model.cls.find("test_step")):
            context.call_method(
                trainer, subcommand, Call(call.node, [model], {} if data is NONE else {"datamodule": data})
            )
    return NONE


def create_base_class(context: Context, name: str) -> Class:
    base = Class("LightningCLI", [External(name)])
    base.slots["__init__"] = NativeFunction(
        partial(_initialize, context, name.partition(".cli")[0]), is_method=True
    )
    return base


def _create_interface(name: str, context: Context, call: Call) -> Value:
    return context.call(create_base_class(context, name), call)


MODELS: dict[str, Model] = {
    name: partial(_create_interface, name)
    for name in ("lightning.pytorch.cli.LightningCLI", "pytorch_lightning.cli.LightningCLI")
}
