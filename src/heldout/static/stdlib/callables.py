"""`functools`, `operator`, `contextlib`, `asyncio` and the identity functions of `typing`."""

import ast
from collections.abc import Callable

from heldout.static.interpreter import attributes, exceptions, operators, subscripts
from heldout.static.interpreter.containers import Sequence, create_tuple
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.functions import call_function
from heldout.static.interpreter.heap import Record
from heldout.static.interpreter.iteration import iterate, run_loop
from heldout.static.interpreter.mutation import append_item
from heldout.static.interpreter.objects import (
    Class,
    ContextManager,
    Function,
    Instance,
    Namespace,
    NativeFunction,
    Partial,
    Property,
    create_native_object,
)
from heldout.static.interpreter.paths import Jump
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_text


def _get_first(context: Context, call: Call) -> Value:
    return call.args[0] if call.args else NONE


def _bind_arguments(context: Context, call: Call) -> Value | None:
    return Partial(call.args[0], call.args[1:], call.kwargs) if call.args else None


def _reduce(context: Context, call: Call) -> Value | None:
    if len(call.args) < 2:
        return None
    items, state = iterate(context, call.args[1], call.node), Record()
    initial = call.get(2, "initial") or next(iter(items.items), NONE)
    if not call.get(2, "initial") and not items.is_open:
        items = items.derive(items.items[1:])

    def combine(item: Value) -> None:
        context.heap.write(
            state, "total", context.call(call.args[0], call.with_args(state.slots["total"], item))
        )

    state.slots["total"] = initial
    run_loop(context, items, combine, call.node)
    total: Value = state.slots["total"]
    return total


def _wrap(context: Context, call: Call) -> Value:
    wrapped = call.get(0) or NONE

    def copy_name(inner: Call) -> Value:
        wrapper = inner.get(0) or NONE
        if isinstance(wrapper, Namespace) and (
            name := attributes.find_attribute(context, wrapped, "__name__", call.node)
        ):
            wrapper.slots |= {"__name__": name, "__wrapped__": wrapped}
        return wrapper

    return NativeFunction(copy_name)


def _cache(context: Context, call: Call) -> Value:
    """A cached function returns the same object, and so the same random split, for equal arguments."""
    function = call.get(0)
    if not isinstance(function, Function):
        return NativeFunction(lambda inner: _cache(context, inner))
    results = Record()

    def run(inner: Call) -> Value:
        key = tuple(inner.kwargs), *(value.resolve().term for value in inner.values)
        if key not in results.slots:
            context.heap.write(results, key, context.call(function, inner))
        result: Value = results.slots[key]
        return result

    def clear(inner: Call) -> Value:
        for key in list(results.slots):
            context.heap.write(results, key, None)
        return NONE

    cached = NativeFunction(run, is_method=True)
    cached.slots |= {
        "cache_clear": NativeFunction(clear),
        "__wrapped__": function,
        "__name__": Constant(function.name),
    }
    return cached


def _dispatch_by_type(context: Context, call: Call, position: int = 0) -> Value:
    default, overloads = call.get(0) or NONE, list[tuple[Value, Value]]()

    def run(inner: Call) -> Value:
        argument = inner.get(position) or NONE
        best: tuple[Value, Value] | None = None
        for cls, function in overloads:
            if exceptions.is_instance(context, argument, cls) and not (
                best and cls is not best[0] and exceptions.is_subclass(best[0], cls)
            ):
                best = cls, function
        return context.call(best[1] if best else default, inner)

    def register(inner: Call) -> Value:
        first = inner.get(0) or NONE
        if not isinstance(first, Function):
            return register_for(first, inner)
        parameters = first.node.args.args[position:]
        if parameters and parameters[0].annotation:
            overloads.append((context.evaluate(parameters[0].annotation).resolve(), first))
        return first

    def register_for(cls: Value, inner: Call) -> Value:
        def add(decorated: Call) -> Value:
            overloads.append((cls, decorated.args[-1]))
            return decorated.args[-1]

        return add(inner) if len(inner.args) > 1 else NativeFunction(add)

    dispatcher = NativeFunction(run, is_method=True)
    dispatcher.slots["register"] = NativeFunction(register)
    return dispatcher


def _create_getter(get: Callable[[Context, Value, Value, ast.AST], Value]) -> Model:
    def create(context: Context, call: Call) -> Value:
        def run(inner: Call) -> Value:
            results = [get(context, inner.get(0) or NONE, key, inner.node) for key in call.args]
            return results[0] if len(results) == 1 else create_tuple(*results)

        return NativeFunction(run)

    return create


def _get_dotted(context: Context, owner: Value, path: Value, node: ast.AST) -> Value:
    for name in (get_text(path) or "").split("."):
        owner = attributes.get_attribute(context, owner, name, node)
    return owner


def _create_method_caller(context: Context, call: Call) -> Value:
    name = get_text(call.get(0)) or ""
    return NativeFunction(
        lambda inner: context.call_method(
            inner.get(0) or NONE, name, Call(inner.node, call.args[1:], call.kwargs)
        )
    )


def _apply(function: Callable[..., Value], *operator: ast.AST) -> Model:
    return lambda context, call: (
        function(context, *operator, *call.args, call.node) if len(call.args) == 2 else None
    )


def _create_manager_factory(context: Context, call: Call) -> Value | None:
    generator = call.get(0)
    if not isinstance(generator, Function):
        return None

    def create_manager(inner: Call) -> Value:
        return ContextManager(lambda body: call_function(context, generator, inner, on_yield=body))

    return NativeFunction(create_manager, is_method=True)


def _suppress(context: Context, call: Call) -> Value:
    classes = create_tuple(*call.args)

    def catches(exception: Value) -> bool:
        return exceptions.is_instance(context, exception, classes) is not False

    def handle(result: Value | Jump) -> Value:
        if isinstance(result, Jump) and not (result.kind == "raise" and catches(result.value)):
            raise result
        return NONE

    def run(body: Callable[[Value], None]) -> None:
        def run_body() -> Value:
            body(NONE)
            return NONE

        exceptions.run_with_handler(context, run_body, catches, handle)

    return ContextManager(run)


def _create_exit_stack(context: Context, call: Call) -> Value:
    def enter(inner: Call) -> Value:
        manager, entered = inner.get(0) or NONE, list[Value]()
        if isinstance(manager, ContextManager):
            manager.run(entered.append)
        elif isinstance(manager, Instance) and manager.cls.find("__enter__"):
            entered.append(context.call_method(manager, "__enter__", inner.with_args()))
        return entered[0] if entered else manager

    callbacks = Sequence()

    def add_callback(inner: Call) -> Value:
        return append_item(context, callbacks, _bind_arguments(context, inner) or NONE, inner.node)

    def close(inner: Call) -> Value:
        for callback in reversed(callbacks.items):
            context.call(callback, inner.with_args())
        return NONE

    cls = Class("ExitStack", [External("contextlib.ExitStack")])
    cls.slots = create_native_object(
        enter_context=enter, callback=add_callback, close=close, __exit__=close
    ).slots
    cls.slots["__enter__"] = NativeFunction(lambda inner: inner.args[0], is_method=True)
    return Instance(cls)


def _bind_method_arguments(context: Context, call: Call) -> Value:
    def run(inner: Call) -> Value:
        args = [*inner.args[:1], *call.args[1:], *inner.args[1:]]
        return context.call(_get_first(context, call), Call(inner.node, args, call.kwargs | inner.kwargs))

    return NativeFunction(run, is_method=True)


def _patch_attribute(context: Context, call: Call) -> Value | None:
    owner, name, replacement = call.get(0, "target"), get_text(call.get(1, "attribute")), call.get(2, "new")
    if not (isinstance(owner, Namespace) and name and replacement):
        return None

    def run(body: Callable[[Value], None]) -> None:
        previous = owner.slots.get(name)
        context.heap.write(owner, name, replacement)
        body(replacement)
        context.heap.write(owner, name, previous)

    return ContextManager(run)


MODELS: dict[str, Model] = {
    **dict.fromkeys(
        ("abc.abstractmethod", "typing.final", "typing.override", "functools.total_ordering"), _get_first
    ),
    **dict.fromkeys(
        ("asyncio.run", "asyncio.wait_for", "contextlib.closing", "contextlib.nullcontext"), _get_first
    ),
    **{
        f"operator.{name}{'_' * (name in ('and', 'or'))}": _apply(operators.apply_binary, node())
        for node, name in operators.BINARY_NAMES.items()
    },
    **{
        f"operator.{name}": _apply(operators.compare, node())
        for node, name in operators.COMPARISON_NAMES.items()
    },
    "operator.concat": _apply(operators.apply_binary, ast.Add()),
    "operator.is_": _apply(operators.compare, ast.Is()),
    "operator.contains": lambda context, call: _apply(operators.compare, ast.In())(
        context, call.with_args(*reversed(call.args))
    ),
    "operator.not_": lambda context, call: operators.apply_unary(
        context, ast.Not(), _get_first(context, call), call.node
    ),
    "operator.call": lambda context, call: context.call(
        _get_first(context, call), Call(call.node, call.args[1:], call.kwargs)
    ),
    "operator.setitem": lambda context, call: context.call_method(
        _get_first(context, call), "__setitem__", call.with_args(*call.args[1:])
    ),
    "operator.delitem": _apply(subscripts.delete_item),
    "functools.partialmethod": _bind_method_arguments,
    "typing.NewType": lambda context, call: NativeFunction(lambda inner: _get_first(context, inner)),
    "operator.getitem": _apply(subscripts.get_item),
    "operator.itemgetter": _create_getter(subscripts.get_item),
    "operator.attrgetter": _create_getter(_get_dotted),
    "operator.methodcaller": _create_method_caller,
    "functools.partial": _bind_arguments,
    "functools.reduce": _reduce,
    "functools.wraps": _wrap,
    "functools.cache": _cache,
    "functools.lru_cache": _cache,
    "functools.cached_property": lambda context, call: Property(call.get(0) or NONE, is_cached=True),
    "functools.singledispatch": _dispatch_by_type,
    "functools.singledispatchmethod": lambda context, call: _dispatch_by_type(context, call, position=1),
    "contextlib.contextmanager": _create_manager_factory,
    "contextlib.asynccontextmanager": _create_manager_factory,
    "unittest.mock.patch.object": _patch_attribute,
    "contextlib.suppress": _suppress,
    "contextlib.ExitStack": _create_exit_stack,
    "asyncio.gather": lambda context, call: Sequence(call.args),
    "asyncio.create_task": _get_first,
    "asyncio.to_thread": lambda context, call: context.call(
        _get_first(context, call), Call(call.node, call.args[1:], call.kwargs)
    ),
    "typing.cast": lambda context, call: call.get(1),
    "typing.NamedTuple": lambda context, call: context.call(External("collections.namedtuple"), call),
}
