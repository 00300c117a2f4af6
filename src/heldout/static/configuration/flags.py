"""The flags of absl, TensorFlow and ml_collections, and the parsers that take a file of defaults."""

from collections.abc import Sequence as AbstractSequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from heldout.static.configuration import files, modules
from heldout.static.configuration.conversion import get_dictionary
from heldout.static.configuration.mappings import convert_assignments, merge_into
from heldout.static.interpreter import attributes
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import Instance, NativeFunction
from heldout.static.interpreter.values import FALSE, NONE, TRUE, Call, Constant, Value, get_constant, get_text
from heldout.static.stdlib.argument_parser import Parser
from heldout.static.stdlib.command_line import Parameter, bind_words, convert_literal
from heldout.static.stdlib.records import create_namespace

_TEXT_KINDS, _SWITCH_KINDS = ("string", "enum", "multi_string"), ("bool", "boolean")


def _get_flag_values(context: Context) -> Instance:
    state = context.invocation.state
    if "flags" not in state:
        state["flags"] = create_namespace(context, Call(context.statement, []))
    values: Instance = state["flags"]
    return values


def get_flag_attribute(context: Context, name: str) -> Value:
    values = _get_flag_values(context)
    return attributes.get_attribute(context, values, name, context.statement) if name else values


def _define_flag(kind: str, context: Context, call: Call) -> Value:
    name, default = (
        get_text(call.get(0, "name", "flag_name")) or "",
        call.get(1, "default", "default_value") or NONE,
    )
    parameters = [
        Parameter(
            name, [f"--{name}"], call.node, default, Constant if kind in _TEXT_KINDS else convert_literal
        )
    ]
    parameters[0].is_list = kind.startswith("multi_")
    if kind in _SWITCH_KINDS:
        parameters = [
            replace(parameters[0], switch=TRUE),
            replace(parameters[0], flags=[f"--no{name}"], switch=FALSE),
        ]
    value = _get_flag_values(context).slots[name] = bind_words(
        context, parameters, context.invocation.arguments
    )[name]
    return create_namespace(context, Call(call.node, [], {"value": value}))


def _define_configuration(context: Context, call: Call) -> Value | None:
    """ml_collections' flag: a configuration, or the module that creates it, with a flag for each entry."""
    name, configuration = get_text(call.get(0, "name")) or "", call.get(1, "default", "config")
    invocation = context.invocation
    if not get_dictionary(configuration):
        parameter = Parameter(
            name, [f"--{name}"], call.node, configuration if get_text(configuration) else None
        )
        path = bind_words(context, [parameter], invocation.arguments)[name]
        invocation.decisive_options.add(parameter.label)
        file, separator, argument = (get_text(path) or "").partition(":")
        if not (module := modules.find_module(context, Constant(file) if separator else path, call)):
            return None
        configuration = context.call_method(
            module, "get_config", call.with_args(*[Constant(argument)] * bool(separator))
        )
    prefix = f"--{name}."
    words = (word for launch in invocation.launches for word in launch.arguments if word.startswith(prefix))
    invocation.decisive_options.update(word.partition("=")[0] for word in words)
    pieces = [piece for word in invocation.arguments for piece in word.split("=", 1)]
    pairs = ((flag.removeprefix(prefix), text) for flag, text in pairwise(pieces) if flag.startswith(prefix))
    assert configuration is not None
    merge_into(context, configuration.resolve(), convert_assignments(context, pairs, call))
    _get_flag_values(context).slots[name] = configuration
    return create_namespace(context, Call(call.node, [], {"value": configuration}))


def _run_main(context: Context, call: Call) -> Value | None:
    main = call.get(0, "main") or context.main.scope.slots.get("main")
    return main and context.call(main, call.with_args(Sequence([Constant(str(context.main.path))])))


class _FileParser(Parser):
    """An argument of it may name a file that replaces the defaults of the others."""

    def __init__(self, context: Context, call: Call) -> None:
        super().__init__(context, call)
        self._file_names: list[str] = []
        self.slots["add"] = NativeFunction(self.add_argument)

    def add_argument(self, call: Call) -> Value:
        super().add_argument(call)
        action = call.get(None, "action")
        is_file = get_text(action) == "config" or getattr(action, "short_name", "") == "ActionConfigFile"
        if is_file or any(
            get_constant(call.get(None, name)) for name in ("is_config_file", "is_config_file_arg")
        ):
            self._file_names.append(self.parameters[-1].name)
        return NONE

    def bind(self, parameters: list[Parameter], words: AbstractSequence[str], call: Call) -> dict[str, Value]:
        values = super().bind(parameters, words, call)
        for name in self._file_names:
            self.context.invocation.decisive_options.update(
                each.label for each in parameters if each.name == name
            )
            loaded = files.load_file(self.context, values.get(name), "yaml", call)
            entries = loaded.get_keywords() if isinstance(loaded, Dictionary) else {}
            parameters = [replace(each, default=entries.get(each.name, each.default)) for each in parameters]
        return super().bind(parameters, words, call)


MODELS: dict[str, Model] = {
    **{
        f"absl.flags.DEFINE_{kind}": partial(_define_flag, kind)
        for kind in (*_TEXT_KINDS, *_SWITCH_KINDS, "integer", "float")
    },
    "absl.app.run": _run_main,
    **dict.fromkeys(
        ("configargparse.ArgumentParser", "configargparse.ArgParser", "jsonargparse.ArgumentParser"),
        _FileParser,
    ),
    **{
        f"ml_collections.config_flags{module}.DEFINE_config_{kind}": _define_configuration
        for module in ("", ".config_flags")
        for kind in ("file", "dict")
    },
}
