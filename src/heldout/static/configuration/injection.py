"""Supplies the arguments that a call omits from a configuration, as gin and Sacred do."""

from collections.abc import Callable

from heldout.static.interpreter.context import Context
from heldout.static.interpreter.objects import Class, Function, NativeFunction
from heldout.static.interpreter.values import Call, Constant, Value

type Supplier = Callable[[list[str], Call], dict[str, Value]]  # is given the parameters that have no argument


def inject_arguments(context: Context, target: Value, supply: Supplier) -> Value:
    """Return the wrapped function, or the class with a wrapped constructor."""
    initializer = target.find("__init__") if isinstance(target, Class) else None
    if isinstance(target, Class) and initializer:
        target.slots["__init__"] = inject_arguments(context, initializer, supply)
        return target

    def run(call: Call) -> Value:
        names = target.fields if isinstance(target, Class) else []
        if isinstance(target, Function):
            parameters = target.node.args
            names = [one.arg for one in (*parameters.posonlyargs, *parameters.args, *parameters.kwonlyargs)]
        missing = [name for name in names[len(call.args) :] if name not in call.kwargs]
        supplied = supply(missing, call)
        given = names[: len(call.args)]
        keywords = {name: value for name, value in supplied.items() if name not in given} | call.kwargs
        return context.call(target, Call(call.node, call.args, keywords))

    wrapper = NativeFunction(run, is_method=isinstance(target, Function | NativeFunction))
    if isinstance(target, Function | Class):
        wrapper.slots = target.slots | {"__name__": Constant(target.name)}
    return wrapper
