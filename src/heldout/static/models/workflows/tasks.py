"""Decorators that make a function a task of a scheduler: Prefect, ZenML and `ray.remote`.

A task is analysed where it is submitted, with the results of the futures among its arguments.
"""

from collections.abc import Callable

from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import create_scalar
from heldout.static.interpreter.containers import Sequence, create_tuple
from heldout.static.interpreter.iteration import iterate, map_items
from heldout.static.interpreter.objects import (
    Class,
    ExternalMethod,
    Function,
    Instance,
    Namespace,
    NativeFunction,
    Partial,
)
from heldout.static.interpreter.values import FALSE, NONE, TRUE, Call, Constant, External, Value
from heldout.static.models.workflows.objects import create_callable, return_argument
from heldout.static.models.workflows.registry import Model

type _Wrapper = Callable[[DomainContext, Value], Value]

_PREFECT_KEYWORDS = frozenset({"wait_for", "return_state", "upstream_tasks", "task_args"})
_FUTURE_LIST = "PrefectFutureList"
_ZENML_KEYWORDS = frozenset({"id", "after", "start_after"})


class _Future(Namespace):
    def __init__(self, result: Value) -> None:
        super().__init__()
        self.result = result
        self.slots = {
            "result": NativeFunction(lambda call: result),
            "wait": NativeFunction(lambda call: NONE),
        }


class _Unmapped(Value):
    """An argument of `task.map` that each call gets whole."""

    def __init__(self, value: Value) -> None:
        self.value = value


def _get_result(value: Value) -> Value:
    if isinstance(value, Instance) and value.cls.name == _FUTURE_LIST and value.payload:
        value = value.payload
    if isinstance(value, Sequence) and any(isinstance(item, _Future) for item in value.iterate_members()):
        return value.derive(_get_result(item) for item in value.resolve_items())
    return value.result if isinstance(value, _Future) else value


def _create_runner(
    context: DomainContext, function: Value, ignored: frozenset[str]
) -> Callable[[Call], Value]:
    """The keywords in `ignored` are for the scheduler, unless `function` has such parameters."""
    if isinstance(function, Function):
        signature = function.node.args
        ignored -= {parameter.arg for parameter in (*signature.args, *signature.kwonlyargs)}

    def run(call: Call) -> Value:
        kwargs = {key: _get_result(value) for key, value in call.kwargs.items() if key not in ignored}
        return context.interpreter.call(function, Call(call.node, list(map(_get_result, call.args)), kwargs))

    return run


def _map_task(context: DomainContext, run: Callable[[Call], Value], call: Call) -> Value:
    interpreter, arguments = context.interpreter, [_get_result(value.resolve()) for value in call.values]
    mapped = [index for index, value in enumerate(arguments) if not isinstance(value, (_Unmapped, Constant))]

    def submit(items: Value) -> Value:
        replaced = dict(zip(mapped, iterate(interpreter, items, call.node).items, strict=False))
        values = [
            value.value if isinstance(value, _Unmapped) else replaced.get(index, value)
            for index, value in enumerate(arguments)
        ]
        keywords = dict(zip(call.kwargs, values[len(call.args) :], strict=True))
        return _Future(run(Call(call.node, values[: len(call.args)], keywords)))

    zipped = interpreter.call(External("zip"), call.with_args(*(arguments[index] for index in mapped)))
    futures = map_items(interpreter, iterate(interpreter, zipped, call.node), submit, call.node)
    future_list = Instance(Class(_FUTURE_LIST, [External("list")]))
    future_list.payload = futures
    future_list.slots = dict(_Future(_get_result(futures)).slots)
    return future_list


def _create_submitters(context: DomainContext, run: Callable[[Call], Value]) -> dict[str, Value]:
    return {
        "submit": NativeFunction(lambda call: _Future(run(call))),
        "map": NativeFunction(lambda call: _map_task(context, run, call)),
    }


def _wrap_prefect_task(context: DomainContext, function: Value) -> Value:
    run = _create_runner(context, function, _PREFECT_KEYWORDS)
    submitters = _create_submitters(context, run)
    return create_callable(
        run, "with_options", fn=function, run=function, delay=submitters["submit"], **submitters
    )


def _wrap_zenml_step(context: DomainContext, function: Value) -> Value:
    run = _create_runner(context, function, _ZENML_KEYWORDS)
    return create_callable(
        run, "with_options", "configure", entrypoint=function, **_create_submitters(context, run)
    )


def _wrap_zenml_pipeline(context: DomainContext, function: Value) -> Value:
    def run(call: Call) -> Value:
        context.heap.write(context.process, "is_in_pipeline", TRUE)
        context.interpreter.call(function, call)
        context.heap.write(context.process, "is_in_pipeline", FALSE)
        return context.create_unknown(call.node)

    return create_callable(run, "with_options", "configure", entrypoint=function)


def _wrap_bindable_zenml_step(context: DomainContext, function: Value) -> Value:
    """In old releases, a call outside the pipeline only binds parameters, and the pipeline is given the result."""

    def run(call: Call) -> Value:
        if context.process.slots.get("is_in_pipeline", FALSE).resolve() is TRUE:
            return context.interpreter.call(_wrap_zenml_step(context, function), call)
        return _wrap_zenml_step(context, Partial(function, call.args, call.kwargs))

    return create_callable(run, "with_options", "configure", entrypoint=function)


def _wrap_remote(context: DomainContext, target: Value) -> Value:
    """An object reference stands for its object."""

    def run(call: Call) -> Value:
        result = context.interpreter.call(target, call)
        if not isinstance(target, Class):
            return result
        actor = Namespace()
        names = (method.name for cls in target.mro for method in cls.methods)
        actor.slots = {name: _wrap_remote(context, ExternalMethod(result, name)) for name in names}
        return actor

    return create_callable(run, "options", remote=NativeFunction(run))


def _create_decorator(wrap: _Wrapper) -> Model:
    """Return the model of a decorator that is used with or without options."""

    def decorate(context: DomainContext, call: Call) -> Value:
        if isinstance(target := call.get(0), (Function, Class, NativeFunction, Partial)):
            return wrap(context, target)
        return NativeFunction(lambda inner: wrap(context, inner.get(0) or NONE))

    return decorate


def _create_unmapped(context: DomainContext, call: Call) -> Value:
    return _Unmapped(_get_result(call.get(0) or NONE))


def _wait(context: DomainContext, call: Call) -> Value:
    references = call.get(0) or create_scalar()
    return create_tuple(references, references)


MODELS: dict[str, Model] = {
    "prefect.*.task": _create_decorator(_wrap_prefect_task),
    "prefect.*.flow": _create_decorator(_wrap_prefect_task),
    "prefect.*.unmapped": _create_unmapped,
    "zenml.*.unmapped": _create_unmapped,
    "zenml.*.step": _create_decorator(_wrap_zenml_step),
    "zenml.*.pipeline": _create_decorator(_wrap_zenml_pipeline),
    "zenml.steps.step": _create_decorator(_wrap_bindable_zenml_step),
    "zenml.*.ExternalArtifact": lambda context, call: (
        call.get(None, "value") or context.create_unknown(call.node)
    ),
    "ray.remote": _create_decorator(_wrap_remote),
    "ray.get": return_argument,
    "ray.put": return_argument,
    "ray.wait": _wait,
}
