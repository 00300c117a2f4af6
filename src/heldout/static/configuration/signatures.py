"""The libraries that derive a command line from a function's signature: typer, fire, tyro and jsonargparse."""

import ast
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from heldout.static.configuration import files
from heldout.static.configuration.annotations import Annotation, iterate_types
from heldout.static.configuration.commands import Command, create_decorator, get_click_context
from heldout.static.configuration.conversion import get_entries
from heldout.static.configuration.record_parsers import create_parameters, find_record_class, parse_record
from heldout.static.interpreter import attributes
from heldout.static.interpreter.containers import Dictionary, Identified, Sequence, create_dictionary
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import (
    Class,
    Function,
    Instance,
    NativeFunction,
    Partial,
)
from heldout.static.interpreter.values import NONE, Call, Constant, Value, get_constant, get_text
from heldout.static.stdlib.command_line import LAUNCHER_ATTRIBUTE, Parameter, convert_literal, list_texts


class _Declaration(Identified):
    """A `typer.Option` or a `typer.Argument` in place of a default."""

    def __init__(self, call: Call, is_option: bool) -> None:
        self.flags, self.is_option = list_texts(call.args[1:]), is_option
        default = call.get(0, "default")
        self.default = None if get_constant(default) is ... else default


def _create_parameters(argument: ast.arg, default: Value | None) -> list[Parameter]:
    name, annotation = argument.arg, ast.unparse(argument.annotation) if argument.annotation else ""
    flags, is_positional = [f"--{name.replace('_', '-')}"], default is None and "Option(" not in annotation
    if isinstance(default, _Declaration):
        flags, is_positional, default = default.flags or flags, not default.is_option, default.default
    is_text = "str" in annotation or "Path" in annotation
    parameters = create_parameters(name, flags, argument, default, is_text)
    if is_positional or "Argument(" in annotation:
        parameters.append(Parameter(name, [], argument, default, parameters[0].convert))
    return parameters


class _SignatureCommand(Command):
    settings: Mapping[str, Value] = {}  # from a file; they replace the defaults

    def list_parameters(self, call: Call) -> list[Parameter]:
        function, bound_count = self.callback, 0
        while isinstance(function, Partial):
            bound_count += len(function.args)
            function = function.function
        if isinstance(function, Class):
            function, bound_count = function.find("__init__"), 1
        if not isinstance(function, Function):
            return []
        parameters = []
        for argument in [*function.node.args.args[bound_count:], *function.node.args.kwonlyargs]:
            default = self.settings.get(argument.arg) or function.defaults.get(argument.arg)
            if argument.annotation and ast.unparse(argument.annotation).endswith("Context"):
                default = get_click_context(self.context, call)
            elif argument.annotation and not isinstance(default, Constant | _Declaration):
                types = list(iterate_types(self.context, Annotation(argument.annotation, function.scope)))
                if cls := find_record_class(types):
                    default = parse_record(self.context, cls, call, get_entries(default), [argument.arg])
            parameters += _create_parameters(argument, default)
        if function.node.args.kwarg:  # it takes every other flag
            parameters += self._list_other_flags({parameter.name for parameter in parameters}, call)
        return parameters

    def _list_other_flags(self, declared: set[str], call: Call) -> list[Parameter]:
        invocation = self.context.invocation
        for launch in invocation.launches:
            invocation.decisive_options.update(_list_flags(launch.arguments))
        names = {flag[2:].replace("-", "_"): flag for flag in _list_flags(invocation.arguments)}
        return [
            Parameter(name, [flag], call.node, NONE, convert_literal)
            for name, flag in names.items()
            if name not in declared
        ]


def _list_flags(words: Iterable[str]) -> list[str]:
    return [word.partition("=")[0] for word in words if word.startswith("--") and word[2:]]


class _Application(_SignatureCommand):
    """A `typer.Typer`. Its only command needs no name on the command line."""

    def __init__(self, context: Context, call: Call) -> None:
        super().__init__(context, call.get(None, "callback"), bool(get_constant(call.get(None, "chain"))))
        methods: dict[str, Callable[[Call], Value]] = {
            "command": lambda inner: create_decorator(
                inner, partial(self._register, get_text(inner.get(0, "name")))
            ),
            "callback": lambda inner: create_decorator(inner, self._set_callback),
            "add_typer": lambda inner: self.add_subcommand(
                inner.get(0) or NONE, get_text(inner.get(None, "name"))
            ),
        }
        self.slots |= {name: NativeFunction(method) for name, method in methods.items()}

    def _register(self, name: str | None, function: Value) -> Value:
        command = self.add_subcommand(_SignatureCommand(self.context, function), name)
        if isinstance(function, Function):
            function.slots[LAUNCHER_ATTRIBUTE] = command
        return function

    def _set_callback(self, function: Value) -> Value:
        self.callback = function
        return function

    def launch(self, call: Call, names: list[str]) -> Value:
        if len(self.subcommands) == 1 and not (self.callback or names):
            return next(iter(self.subcommands.values())).launch(call, names)
        return super().launch(call, names)


def _list_named_functions(context: Context) -> Value:
    """Without a component, a command may name any function of the module. The others remain entry points."""
    names = {launch.arguments[0] for launch in context.invocation.launches if launch.arguments}
    variables = context.scope.module.scope.slots
    return create_dictionary({name: variables[name] for name in sorted(names) if name in variables})


def _run_component(context: Context, call: Call, file_flag: str | None = None) -> Value | None:
    """The members of a collection, and the public methods of an object, are subcommands."""
    component = call.get(0, "component")
    if component is None:
        component = _list_named_functions(context)
    if isinstance(component, Function | Partial | Class):
        command = _SignatureCommand(context, component)
        command.settings = get_entries(
            files.load_option_file(context, file_flag, None, call) if file_flag else None
        )
        component = command.launch(call, [])
        if not isinstance(call.get(0, "component"), Class):
            return component
    if isinstance(component, Instance):
        names = {method.name for cls in component.cls.mro for method in cls.methods if method.name[0] != "_"}
        members = {
            name: attributes.get_attribute(context, component, name, call.node) for name in sorted(names)
        }
    elif isinstance(component, Dictionary):
        members = component.get_keywords()
    elif isinstance(component, Sequence):
        members = {item.name: item for item in component.resolve_items() if isinstance(item, Function)}
    else:
        return None
    group = Command(context, None)
    for name, member in members.items():
        if isinstance(member, Function | Partial):
            group.add_subcommand(_SignatureCommand(context, member), name)
    return group.launch(call, [])


def _parse_record(context: Context, call: Call) -> Value | None:
    target, default = call.get(0), call.get(None, "default")
    if isinstance(target, Class) and target.fields:
        return parse_record(context, target, call, get_entries(default), [])
    return _run_component(context, call)


MODELS: dict[str, Model] = {
    "typer.Typer": _Application,
    "typer.Option": lambda context, call: _Declaration(call, is_option=True),
    "typer.Argument": lambda context, call: _Declaration(call, is_option=False),
    "typer.run": _run_component,
    "fire.Fire": _run_component,
    **dict.fromkeys(
        ("jsonargparse.CLI", "jsonargparse.auto_cli"), partial(_run_component, file_flag="--config")
    ),
    "tyro.cli": _parse_record,
}
