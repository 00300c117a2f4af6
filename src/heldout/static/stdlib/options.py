"""The arguments and the environment of a run, and `sys`."""

from heldout.launches.invocation import POSITIONAL
from heldout.launches.shell import UNKNOWN_TEXT
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_text
from heldout.static.stdlib.command_line import create_unknown_argument

ARGUMENT_VECTOR = "sys.argv"


def get_argument_vector(context: Context) -> Value | None:
    """Return `sys.argv`, if a launch command gives it."""
    invocation = context.invocation
    if not invocation.arguments:
        return None
    invocation.requires_arguments = True
    items: list[Value] = [Constant(str(invocation.program))]
    for index, word in enumerate(invocation.arguments, 1):
        name = f"{ARGUMENT_VECTOR}[{index}]"
        invocation.flags[name], invocation.option_texts[name] = [POSITIONAL], word
        items.append(
            create_unknown_argument(context, name, context.statement)
            if UNKNOWN_TEXT in word
            else context.create_option(name, word, context.statement)
        )
    return Sequence(items)


def _read_environment(context: Context, call: Call) -> Value | None:
    name, default = get_text(call.get(0, "key")), call.get(1, "default") or NONE
    assigned: Value | None = context.environment.slots.get(name)
    if assigned or not name:
        return assigned
    launch = context.invocation.launch
    if launch and (given := dict(launch.environment).get(name)) is not None:
        default = External(name) if UNKNOWN_TEXT in given else Constant(given)
    return (
        context.create_option(f"${name}", default.value, call.node) if isinstance(default, Constant) else None
    )


def _get_launch_variable(context: Context, call: Call) -> Value | None:
    """`os.environ[name]` has no default, so it is known only if a launch command sets it."""
    name, launch = get_text(call.get(0)), context.invocation.launch
    if not (launch and name in dict(launch.environment)):
        return None
    context.invocation.requires_arguments = True
    return _read_environment(context, call)


def _add_search_path(context: Context, call: Call) -> Value:
    given = call.args[-1].resolve() if call.args else NONE
    for directory in given.resolve_items() if isinstance(given, Sequence) else [given]:
        if isinstance(directory, Constant) and (text := get_text(directory)):
            context.importer.add_search_path(text, context.scope.module)
    return NONE


MODELS: dict[str, Model] = {
    "os.getenv": _read_environment,
    "os.environ.get": _read_environment,
    "os.environ.__getitem__": _get_launch_variable,
    "os._exit": lambda context, call: context.call(External("exit"), call),
    "sys.exit": lambda context, call: context.call(External("exit"), call),
    **dict.fromkeys(("sys.path.append", "sys.path.insert", "sys.path.extend"), _add_search_path),
}
