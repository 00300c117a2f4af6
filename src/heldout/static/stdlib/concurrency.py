"""`queue`, `threading`, `contextvars`, executors and pools. A task runs to its end when it is submitted."""

from collections.abc import Callable

from heldout.static.interpreter.constants import fail
from heldout.static.interpreter.containers import Dictionary, Identified, Sequence
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.heap import Record
from heldout.static.interpreter.iteration import iterate
from heldout.static.interpreter.objects import Namespace, create_native_object
from heldout.static.interpreter.values import NONE, Call, External, Value
from heldout.static.stdlib.records import create_namespace


def _create_queue(put: str, get: str) -> Model:
    """`put` and `get` name the functions that add an item to a list and remove one."""

    def create(context: Context, call: Call) -> Value:
        items = Sequence()

        def apply(name: str, argument_count: int = 0) -> Callable[[Call], Value]:
            return lambda inner: context.call(
                External(name), inner.with_args(items, *inner.values[:argument_count])
            )

        return create_native_object(
            put=apply(put, 1),
            put_nowait=apply(put, 1),
            get=apply(get),
            get_nowait=apply(get),
            qsize=apply("len"),
            empty=apply("operator.not_"),
        )

    return create


def _create_thread(context: Context, call: Call) -> Value | None:
    if (target := call.get(1, "target")) is None:
        return None

    def start(inner: Call) -> Value:
        args = iterate(context, call.get(3, "args") or Sequence(), call.node).items
        keywords = given.get_keywords() if isinstance(given := call.get(4, "kwargs"), Dictionary) else {}
        context.call(target, Call(inner.node, list(args), keywords))
        return NONE

    return create_native_object(start=start, join=lambda inner: NONE)


def _create_future(result: Value) -> Value:
    return create_native_object(
        result=lambda call: result, get=lambda call: result, exception=lambda call: NONE
    )


def _create_executor(context: Context, call: Call) -> Value:
    def submit(inner: Call) -> Value:
        return _create_future(
            context.call(inner.get(0) or NONE, Call(inner.node, inner.args[1:], inner.kwargs))
        )

    return create_native_object(
        submit=submit,
        map=lambda inner: context.call(External("map"), inner.with_args(*inner.args)),
        shutdown=lambda inner: NONE,
    )


def _create_pool(context: Context, call: Call) -> Value:
    def map_with(name: str) -> Callable[[Call], Value]:
        def run(inner: Call) -> Value:
            results = context.call(External(name), inner.with_args(*inner.values[:2]))
            return context.call(External("list"), inner.with_args(results))

        return run

    def apply(inner: Call) -> Value:
        args = iterate(context, inner.get(1, "args") or Sequence(), inner.node).items
        keywords = given.get_keywords() if isinstance(given := inner.get(2, "kwds"), Dictionary) else {}
        return context.call(inner.get(0, "func") or NONE, Call(inner.node, list(args), keywords))

    return create_native_object(
        **dict.fromkeys(("map", "imap", "imap_unordered"), map_with("map")),
        starmap=map_with("itertools.starmap"),
        apply=apply,
        apply_async=lambda inner: _create_future(apply(inner)),
        close=lambda inner: NONE,
        join=lambda inner: NONE,
    )


def _create_context_variable(context: Context, call: Call) -> Value:
    state, unset = Record(), Identified()
    state.slots["value"] = unset

    def get_value(inner: Call) -> Value:
        value: Value = state.slots["value"].resolve()
        if value is not unset:
            return value
        return inner.get(0) or call.get(None, "default") or fail(context, "LookupError", inner)

    def set_value(inner: Call) -> Value:
        token = Namespace()
        token.slots["old_value"] = state.slots["value"]
        context.heap.write(state, "value", inner.get(0) or NONE)
        return token

    def reset_value(inner: Call) -> Value:
        token = inner.get(0)
        context.heap.write(
            state, "value", token.slots.get("old_value", unset) if isinstance(token, Namespace) else unset
        )
        return NONE

    return create_native_object(get=get_value, set=set_value, reset=reset_value)


MODELS: dict[str, Model] = {
    **dict.fromkeys(
        ("queue.Queue", "queue.SimpleQueue", "asyncio.Queue"),
        _create_queue("list.append", "collections.deque.popleft"),
    ),
    "queue.LifoQueue": _create_queue("list.append", "list.pop"),
    "queue.PriorityQueue": _create_queue("heapq.heappush", "heapq.heappop"),
    "threading.local": create_namespace,
    "threading.Thread": _create_thread,
    "contextvars.ContextVar": _create_context_variable,
    "concurrent.futures.ThreadPoolExecutor": _create_executor,
    "concurrent.futures.ProcessPoolExecutor": _create_executor,
    "concurrent.futures.as_completed": lambda context, call: context.call(
        External("iter"), call.with_args(*call.args[:1])
    ),
    **dict.fromkeys(
        ("multiprocessing.Pool", "multiprocessing.pool.ThreadPool", "multiprocessing.dummy.Pool"),
        _create_pool,
    ),
    "asyncio.TaskGroup": lambda context, call: create_native_object(
        create_task=lambda inner: _create_future(inner.get(0) or NONE)
    ),
}
