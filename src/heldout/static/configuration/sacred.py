"""Sacred: experiments, their configuration scopes and captured functions."""

import ast
from collections.abc import Callable
from functools import partial

from heldout.launches.invocation import POSITIONAL
from heldout.static.configuration import files
from heldout.static.configuration.commands import create_decorator
from heldout.static.configuration.conversion import get_dictionary, get_entries
from heldout.static.configuration.injection import inject_arguments
from heldout.static.configuration.mappings import convert_assignments, create_configuration, merge_into
from heldout.static.interpreter.containers import Dictionary, Sequence, create_dictionary
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import Function, Namespace, NativeFunction, Scope
from heldout.static.interpreter.values import NONE, Call, Constant, Value, get_text
from heldout.static.stdlib.command_line import LAUNCHER_ATTRIBUTE


class _Ingredient(Namespace):
    def __init__(self, context: Context, call: Call) -> None:
        super().__init__()
        self.context, self.path = context, get_text(call.get(0, "path", "name")) or ""
        given = call.get(1, "ingredients")
        items = given.resolve_items() if isinstance(given, Sequence) else []
        self.ingredients = [item for item in items if isinstance(item, _Ingredient)]
        self.sources: list[Value] = []  # configuration scopes and dictionaries
        self.named: dict[str, Value] = {}
        self.commands: dict[str, Value] = {}
        self.main: Value | None = None
        decorators: dict[str, Callable[[Value, Call], Value]] = {
            "capture": self._capture,
            "command": self._add_command,
            "main": self._set_main,
            "automain": self._set_automatic_main,
            "config": self._add_scope,
            "named_config": lambda function, inner: self.named.setdefault(
                getattr(function, "name", ""), function
            ),
        }
        methods: dict[str, Callable[[Call], Value]] = {
            **{name: partial(self._decorate, decorator) for name, decorator in decorators.items()},
            "add_config": self._add_source,
            "run_commandline": self._run_command_line,
            "run": self._run,
        }
        self.slots = {name: NativeFunction(method) for name, method in methods.items()}

    def _decorate(self, decorator: Callable[[Value, Call], Value], call: Call) -> Value:
        return create_decorator(call, lambda function: decorator(function, call))

    def _add_scope(self, function: Value, call: Call) -> Value:
        self.sources.append(function)
        return function

    def _add_source(self, call: Call) -> Value:
        given = call.get(0, "cfg_or_file") or create_dictionary(call.kwargs)
        self.sources.append(self._read(given, call))
        return NONE

    def _read(self, given: Value, call: Call) -> Value:
        return given if get_dictionary(given) else files.load_file(self.context, given, "yaml", call) or NONE

    def _capture(self, function: Value, call: Call) -> Value:
        prefix = get_text(call.get(None, "prefix"))

        def supply(missing: list[str], inner: Call) -> dict[str, Value]:
            configuration = self.slots.get("_config")
            for key in prefix.split(".") if prefix else ():
                configuration = get_entries(configuration).get(key)
            entries = get_entries(configuration) | ({"_config": configuration} if configuration else {})
            return {name: entries[name] for name in missing if name in entries}

        return inject_arguments(self.context, function, supply)

    def _add_command(self, function: Value, call: Call) -> Value:
        name = getattr(function, "name", "")
        captured = self.commands[name] = self._capture(function, call)
        if isinstance(function, Function):
            function.slots[LAUNCHER_ATTRIBUTE] = NativeFunction(
                partial(self._run_command_line, command=captured)
            )
        return captured

    def _set_main(self, function: Value, call: Call) -> Value:
        self.main = self._add_command(function, call)
        return self.main

    def _set_automatic_main(self, function: Value, call: Call) -> Value:
        captured = self._set_main(function, call)
        if self.context.scope.module is self.context.main:
            self._run_command_line(call)
        return captured

    def _evaluate(self, source: Value, known: dict[str, Value], fixed: dict[str, Value]) -> Value:
        """The variables of a scope are its entries. Those in `fixed` keep their values while it runs."""
        if not isinstance(source, Function) or isinstance(source.node, ast.Lambda):
            return source
        context, scope = self.context, Scope(source.scope.module, source.scope)
        scope.slots = {one.arg: known[one.arg] for one in source.node.args.args if one.arg in known}
        context.called_nodes.add(source.node)
        outer, context.scope = context.scope, scope
        try:
            for statement in source.node.body:
                context.execute([statement])
                for name, value in list(scope.slots.items()):
                    if name in fixed and value is not fixed[name] and not get_dictionary(value):
                        context.bind(name, fixed[name])
                    elif type(value) is Constant:
                        context.bind(name, context.create_option(name, value.value, statement))
        finally:
            context.scope = outer
        return create_dictionary(scope.slots)

    def _configure(self, updates: Value, depth: int = 4) -> Value:
        context = self.context
        configuration = create_configuration(context, Dictionary())
        for ingredient in self.ingredients if depth else ():
            own = ingredient._configure(get_entries(updates).get(ingredient.path, Dictionary()), depth - 1)
            merge_into(context, configuration, create_dictionary({ingredient.path: own}))
        for source in self.sources:
            merge_into(
                context,
                configuration,
                self._evaluate(source, get_entries(configuration), get_entries(updates)),
            )
        merge_into(context, configuration, updates)
        context.heap.write(self, "_config", configuration)
        return configuration

    def _launch(
        self, command: Value | None, names: list[str], assignments: Value | None, call: Call
    ) -> Value:
        updates = create_configuration(self.context, Dictionary())
        for name in names:
            source = self.named.get(name) or self._read(Constant(name), call)
            merge_into(self.context, updates, self._evaluate(source, {}, {}))
        merge_into(self.context, updates, assignments or Dictionary())
        self._configure(updates)
        return self.context.call(command, call.with_args()) if command else NONE

    def _run_command_line(self, call: Call, command: Value | None = None) -> Value:
        words = list(self.context.invocation.arguments)
        self.context.invocation.decisive_options.add(POSITIONAL)
        updates = (
            [word for word in words[words.index("with") + 1 :] if word[:1] != "-"] if "with" in words else []
        )
        pairs = [word.partition("=")[::2] for word in updates if "=" in word]
        command = command or self.commands.get(next(iter(words), ""), self.main)
        names = [word for word in updates if "=" not in word]
        return self._launch(command, names, convert_assignments(self.context, pairs, call), call)

    def _run(self, call: Call) -> Value:
        given = call.get(2, "named_configs")
        names = (
            [get_text(item) or "" for item in given.resolve_items()] if isinstance(given, Sequence) else []
        )
        command = self.commands.get(get_text(call.get(0, "command_name")) or "", self.main)
        return self._launch(command, names, call.get(1, "config_updates"), call)


MODELS: dict[str, Model] = dict.fromkeys(("sacred.Experiment", "sacred.Ingredient"), _Ingredient)
