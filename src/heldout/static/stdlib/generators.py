"""`next` and `send` on a generator that reads the value of a `yield`."""

from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.functions import Coroutine, call_function
from heldout.static.interpreter.heap import Record, read_clock
from heldout.static.interpreter.iteration import speculate
from heldout.static.interpreter.mutation import append_item
from heldout.static.interpreter.paths import Jump
from heldout.static.interpreter.values import Call, Constant, Value, get_constant


def resume_generator(context: Context, generator: Sequence, sent: Value, call: Call) -> Value | None:
    """Run the generator again from its start. Returns None if it has side effects, which would be repeated."""
    if not isinstance(generator, Coroutine):
        return None
    append_item(context, generator.sent, sent, call.node)
    if generator.sent.is_open:
        return None
    history, state, results = generator.sent.items, Record(), list[Value]()
    checkpoint, state.created_at = context.paths.create_checkpoint(), read_clock()

    def resume(item: Value) -> Value:
        index = get_constant(state.slots.get("index", Constant(0)).resolve(), len(history)) + 1
        if index >= len(history):
            raise Jump("return", context.frames[-1], item)
        context.heap.write(state, "index", Constant(index))
        return history[int(index)]

    def run() -> None:
        results.append(call_function(context, generator.function, generator.call, on_yield=resume))

    summarised_loops, context.summarised_loops = context.summarised_loops, set()
    try:
        speculate(context, call.node, run)
    finally:
        context.summarised_loops = summarised_loops
    if results and all(
        owner.created_at >= state.created_at for owner, _ in context.heap.collect_writes(checkpoint.log_index)
    ):
        return results[0]
    context.paths.restore(checkpoint)
    return None
