"""`heapq`, `bisect` and `random.shuffle`. A heap is kept sorted, which is one valid layout of it."""

import bisect

from heldout.static.interpreter.constants import fold_constants
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.mutation import append_item, forget_order
from heldout.static.interpreter.subscripts import get_item
from heldout.static.interpreter.values import Call, Constant, External, Slice, Value


def _insert_sorted(context: Context, call: Call) -> Value | None:
    if not isinstance(items := call.get(0), Sequence):
        return None
    for item in call.args[1:2]:
        append_item(context, items, item, call.node)
    return context.call_method(items, "sort", Call(call.node, [], call.kwargs))


def _pop_smallest(context: Context, call: Call) -> Value | None:
    if not isinstance(items := call.get(0), Sequence):
        return None
    return context.call_method(items, "pop", call.with_args(Constant(0)))


def _select_extremes(reverse: bool) -> Model:
    def select(context: Context, call: Call) -> Value | None:
        if len(call.args) != 2:
            return None
        ordered = context.call(
            External("sorted"), Call(call.node, call.args[1:], call.kwargs | {"reverse": Constant(reverse)})
        )
        return get_item(context, ordered, Slice(None, call.args[0]), call.node)

    return select


def _shuffle(context: Context, call: Call) -> None:
    """Returns None, so that the domain sees the call too."""
    if isinstance(items := call.get(0), Sequence):
        forget_order(context, items)


MODELS: dict[str, Model] = {
    **dict.fromkeys(
        ("heapq.heappush", "heapq.heapify", "bisect.insort", "bisect.insort_right"), _insert_sorted
    ),
    "heapq.heappop": _pop_smallest,
    "heapq.heappushpop": lambda context, call: _insert_sorted(context, call) and _pop_smallest(context, call),
    "heapq.nlargest": _select_extremes(reverse=True),
    "heapq.nsmallest": _select_extremes(reverse=False),
    "bisect.bisect_left": lambda context, call: fold_constants(
        context, "bisect_left", bisect.bisect_left, call
    ),
    **dict.fromkeys(
        ("bisect.bisect", "bisect.bisect_right"),
        lambda context, call: fold_constants(context, "bisect", bisect.bisect, call),
    ),
    "random.shuffle": _shuffle,
}
