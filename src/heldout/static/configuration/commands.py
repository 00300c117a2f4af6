"""click: commands, groups and their result callbacks."""

from collections.abc import Callable
from functools import partial

from heldout.conditions import PathCondition
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import Function, Instance, Namespace, NativeFunction, Partial
from heldout.static.interpreter.values import (
    FALSE,
    NONE,
    TRUE,
    Call,
    Constant,
    External,
    Value,
    get_constant,
    get_text,
)
from heldout.static.stdlib.command_line import (
    LAUNCHER_ATTRIBUTE,
    Parameter,
    bind_words,
    convert_literal,
    list_texts,
)
from heldout.static.stdlib.records import create_namespace

_PARAMETERS = "__click_params__"


class Command(NativeFunction):
    """A command, or with `subcommands` a group. Calling it runs each subcommand on a path of its own."""

    def __init__(self, context: Context, callback: Value | None, is_chained: bool = False) -> None:
        super().__init__(lambda call: self.launch(call, []))
        self.context, self.callback, self.is_chained = context, callback, is_chained
        self.subcommands: dict[str, Command] = {}
        self.result_callback: Value | None = None
        self.slots["main"] = NativeFunction(self.run)

    def list_parameters(self, call: Call) -> list[Parameter]:
        declared = self.callback.slots.get(_PARAMETERS) if isinstance(self.callback, Namespace) else None
        return (
            [item for item in declared.items if isinstance(item, Parameter)]
            if isinstance(declared, Sequence)
            else []
        )

    def add_subcommand(self, command: Value, name: str | None) -> Value:
        if isinstance(command, Command):
            own_name = (
                get_text(command.callback.slots.get("__name__"))
                if isinstance(command.callback, Namespace)
                else None
            )
            own_name = command.callback.name if isinstance(command.callback, Function) else own_name
            self.subcommands[name or (own_name or str(len(self.subcommands))).replace("_", "-")] = command
        return command

    def launch(self, call: Call, names: list[str]) -> Value:
        """`names` are those of the subcommands that lead to this one."""
        context, parameters = self.context, self.list_parameters(call)
        words = list(context.invocation.get_subcommand_arguments(names) or ())
        words = words[words.index(names[-1]) + 1 :] if names and words else words
        values = bind_words(context, parameters, words)
        result = context.call(self.callback, Call(call.node, [], values)) if self.callback else NONE
        runs = [partial(command.launch, call, [*names, name]) for name, command in self.subcommands.items()]

        def finish(run: Callable[[], Value]) -> Value:
            returned = run()
            return (
                context.call(self.result_callback, Call(call.node, [returned], values))
                if self.result_callback
                else returned
            )

        if self.is_chained:
            return finish(lambda: Sequence([run() for run in runs]))
        branches = [(PathCondition({self: index}), partial(finish, run)) for index, run in enumerate(runs)]
        return context.paths.fork(branches) if branches else result


def create_decorator(call: Call, decorate: Callable[[Value], Value]) -> Value:
    """The decorator may be used with or without parentheses."""
    if isinstance(first := call.get(0), Namespace):
        return decorate(first)
    return NativeFunction(lambda inner: decorate(inner.get(0) or NONE))


def _create_command(context: Context, call: Call, group: Command | None = None) -> Value:
    def decorate(callback: Value) -> Value:
        command = Command(context, callback, bool(get_constant(call.get(None, "chain"))))

        def set_result_callback(function: Value) -> Value:
            command.result_callback = function
            return function

        methods: dict[str, Callable[[Call], Value]] = {
            **dict.fromkeys(("command", "group"), lambda inner: _create_command(context, inner, command)),
            **dict.fromkeys(
                ("result_callback", "resultcallback"),
                lambda inner: create_decorator(inner, set_result_callback),
            ),
            "add_command": lambda inner: command.add_subcommand(
                inner.get(0, "cmd") or NONE, get_text(inner.get(1, "name"))
            ),
        }
        command.slots |= {
            "callback": callback,
            **{name: NativeFunction(method) for name, method in methods.items()},
        }
        if isinstance(callback, Function):
            callback.slots[LAUNCHER_ATTRIBUTE] = command
        return group.add_subcommand(command, get_text(call.get(0, "name"))) if group else command

    return create_decorator(call, decorate)


def _list_option_parameters(call: Call, is_option: bool) -> list[Parameter]:
    names = list_texts(call.args) or [""]
    pairs = [name.split("/") for name in names if name.startswith("-")]
    parameter = Parameter("", [pair[0].strip() for pair in pairs], call.node)
    identifier = next((name for name in names if not name.startswith("-")), parameter.label)
    parameter.name = identifier.lstrip("-").replace("-", "_").lower()
    negations = [pair[1].strip() for pair in pairs if pair[1:]]
    default, declared_type = call.get(None, "default"), call.get(None, "type")
    if negations or get_constant(call.get(None, "is_flag")):
        parameter.switch, default = TRUE, default or FALSE
    if not get_constant(call.get(None, "required"), not (is_option or default)):
        parameter.default = default or NONE
    is_typed = isinstance(declared_type, External) and declared_type.short_name.lower() in (
        "int",
        "float",
        "bool",
    )
    parameter.convert = (
        convert_literal if is_typed or isinstance(get_constant(default), int | float) else Constant
    )
    parameter.is_list = (
        bool(get_constant(call.get(None, "multiple"))) or get_constant(call.get(None, "nargs"), 1) != 1
    )
    negation = Parameter(parameter.name, negations, call.node, parameter.default, switch=FALSE)
    return [parameter, *[negation] * bool(negations)]


def _declare_parameter(is_option: bool, context: Context, call: Call) -> Value:
    def decorate(inner: Call) -> Value:
        if isinstance(function := inner.get(0) or NONE, Namespace):
            later = function.slots.get(_PARAMETERS)
            declared = [
                *_list_option_parameters(call, is_option),
                *(later.items if isinstance(later, Sequence) else ()),
            ]
            function.slots[_PARAMETERS] = Sequence(declared)
        return function

    return NativeFunction(decorate)


def get_click_context(context: Context, call: Call) -> Instance:
    """All commands of a run share one context."""
    state = context.invocation.state
    if "click context" not in state:
        shared = state["click context"] = create_namespace(context, Call(call.node, [], {"obj": NONE}))
        assert isinstance(shared, Instance)

        def invoke(inner: Call) -> Value:
            target = inner.get(0) or NONE
            defaults = (
                bind_words(context, target.list_parameters(inner), ()) if isinstance(target, Command) else {}
            )
            function = (target.callback or NONE) if isinstance(target, Command) else target
            return context.call(function, Call(inner.node, inner.args[1:], defaults | inner.kwargs))

        def ensure_object(inner: Call) -> Value:
            if shared.slots["obj"].resolve() is NONE:
                context.heap.write(shared, "obj", context.call(inner.get(0) or NONE, inner.with_args()))
            return shared.slots["obj"]

        shared.slots |= {"invoke": NativeFunction(invoke), "ensure_object": NativeFunction(ensure_object)}
    found: Instance = state["click context"]
    return found


def _pass_first(attribute: str | None, context: Context, call: Call) -> Value | None:
    function = call.get(0)
    if not isinstance(function, Function):
        return None

    def run(inner: Call) -> Value:
        shared = get_click_context(context, inner)
        return context.call(Partial(function, [shared.slots[attribute] if attribute else shared]), inner)

    wrapper = NativeFunction(run)
    wrapper.slots = function.slots | {"__name__": Constant(function.name)}
    return wrapper


MODELS: dict[str, Model] = {
    "click.command": _create_command,
    "click.group": _create_command,
    "click.option": partial(_declare_parameter, True),
    "click.argument": partial(_declare_parameter, False),
    "click.pass_context": partial(_pass_first, None),
    "click.pass_obj": partial(_pass_first, "obj"),
    "click.get_current_context": get_click_context,
}
