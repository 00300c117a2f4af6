"""The iterator protocol, and the execution of a loop body for the items of an iterable.

A loop is unrolled, or summarised: its body is analysed for an arbitrary iteration until a fixed point.
A summarised loop is assumed to run at least once.
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from heldout.conditions import PathCondition
from heldout.gaps import GapReason
from heldout.static.interpreter.attributes import has_all_attributes_known
from heldout.static.interpreter.containers import MAX_ITEMS, Container, Content, Dictionary, Sequence
from heldout.static.interpreter.context import Context, Loop, SummaryRequest, UnrollRequest
from heldout.static.interpreter.mutation import replace_items
from heldout.static.interpreter.objects import Class, ExceptionValue, Instance
from heldout.static.interpreter.paths import Jump, list_cases
from heldout.static.interpreter.provenance import NO_PROVENANCE
from heldout.static.interpreter.syntax import find_assigned_names
from heldout.static.interpreter.values import NONE, Call, Constant, Symbol, Value, get_constant

MAX_UNROLLED_ITERATIONS = 40  # multiplied over nested loops
MAX_UNROLLED_STATEMENTS = 800  # after which the rest of a loop that repeats the same code is summarised
MAX_SPECULATIVE_ITERATIONS = 1000  # for loops that only compute constants
MAX_REPRESENTATIVES = 10  # distinct items of a summarised loop
MAX_PASSES = 4

type Body = Callable[[Value], object]


def iterate(context: Context, iterable: Value, node: ast.AST, is_starred: bool = False) -> Sequence:
    """Return the items that iterating gives. An iterator is consumed."""
    iterable = iterable.resolve()
    if isinstance(iterable, Sequence):
        content = context.read_content(iterable)
        if iterable.kind != "iterator" or content.is_open:
            return iterable
        items = iterable.derive(content.items, "list")
        context.heap.write(iterable, "content", Content())
        return items
    if isinstance(iterable, Dictionary):
        content = context.read_content(iterable)
        provenance = context.domain.get_keys_provenance(iterable) if content.is_open else NO_PROVENANCE
        return Sequence((key for key, _ in iterable.pairs), "list", content.is_open, provenance)
    if type(iterable) is Constant and isinstance(iterable.value, (str, bytes)):
        return Sequence(map(Constant, iterable.value))
    if isinstance(iterable, Class) and iterable.members:
        return Sequence(iterable.members.values())
    if isinstance(iterable, Instance):
        if iterable.cls.find("__iter__"):
            iterator = context.call_method(iterable, "__iter__", Call(node, [])).resolve()
            if not isinstance(iterator, Instance):
                return iterate(context, iterator, node)
            if iterator.cls.find("__next__") and (exhausted := _exhaust(context, iterator, "__next__", node)):
                return exhausted
        elif iterable.payload:
            return iterate(context, iterable.payload, node)
        elif is_indexed_sequence(iterable) and (
            exhausted := _exhaust(context, iterable, "__getitem__", node)
        ):
            return exhausted
    context.note_external_operation()
    items = context.domain.iterate(iterable, is_starred)
    items.source = items.source or iterable
    return items


def is_indexed_sequence(instance: Instance) -> bool:
    """Whether iterating calls `__getitem__`. A subclass of a library class is left to the domain."""
    return bool(instance.cls.find("__getitem__")) and has_all_attributes_known(instance)


def _exhaust(context: Context, iterator: Instance, method: str, node: ast.AST) -> Sequence | None:
    """Call `method` until it raises, provided that this needs only constants."""
    items: list[Value] = []

    def call_next() -> Value:
        while len(items) < MAX_ITEMS:
            checkpoint = context.paths.create_checkpoint()
            items.append(
                context.call_method(
                    iterator, method, Call(node, [Constant(len(items))] * (method == "__getitem__"))
                )
            )
            if context.paths.create_checkpoint().deferred_count > checkpoint.deferred_count:
                break
        raise SummaryRequest

    def stop(result: Value | Jump) -> Value:
        if isinstance(result, Jump) and not isinstance(result.value, ExceptionValue):
            raise SummaryRequest
        return NONE

    handlers, context.handlers = context.handlers, (*context.handlers, lambda exception: True)
    try:
        is_exhausted = speculate(context, node, lambda: context.paths.intercept(call_next, stop))
    finally:
        context.handlers = handlers
    return Sequence(items) if is_exhausted else None


def speculate(context: Context, node: ast.AST, run: Callable[[], object]) -> bool:
    """Run a loop concretely. If it calls a library, undo it and return False."""
    if node in context.summarised_loops:
        return False
    checkpoint, was_speculating = context.paths.create_checkpoint(), context.is_speculating
    context.is_speculating, statement = True, context.statement
    try:
        run()
    except SummaryRequest:
        context.summarised_loops.add(node)
        if was_speculating:
            raise
        context.paths.restore(checkpoint)
        context.statement = statement
        return False
    finally:
        context.is_speculating = was_speculating
    return True


def is_numeric(item: Value, depth: int = 3) -> bool:
    if isinstance(item, Sequence):
        is_tuple = depth > 0 and type(item.stored) is Content and item.kind == "tuple"
        return is_tuple and all(is_numeric(member, depth - 1) for member in item.items[:4])
    return type(get_constant(item)) in (int, float)


def _differ_in_numbers(items: tuple[Value, ...]) -> bool:
    """Whether the items are numbers, or tuples whose other members are the same in each."""
    rows = [
        item.items
        for item in items
        if isinstance(item, Sequence) and item.kind == "tuple" and type(item.stored) is Content
    ]
    if len(rows) < max(len(items), 2) or len(set(map(len, rows))) > 1:
        return all(map(is_numeric, items))
    return all(len(set(column)) == 1 or all(map(is_numeric, column)) for column in zip(*rows, strict=True))


def _is_constant_tuple(item: Value) -> bool:
    return (
        isinstance(item, Sequence)
        and item.kind == "tuple"
        and all(isinstance(member, Constant) for member in item.iterate_members())
    )


def _is_worth_summarising(context: Context, remaining: tuple[Value, ...], initial_budget: int) -> bool:
    """Whether an expensive loop has several names left, such as those of subjects or targets."""
    return (
        initial_budget - context.remaining_budget > MAX_UNROLLED_STATEMENTS
        and not context.is_speculating
        and len(remaining) > 2
        and all(isinstance(item, Constant) or _is_constant_tuple(item) for item in remaining)
    )


def run_loop(context: Context, items: Sequence, body: Body, node: ast.AST) -> bool:
    """Run `body` for the items. Returns whether the loop was summarised."""
    content = items.content
    iteration_count = len(content.items) * context.unroll_factor
    is_short = not content.is_open and (iteration_count <= MAX_UNROLLED_ITERATIONS or len(content.items) < 2)

    def unroll() -> None:
        outer_factor, initial_budget = context.unroll_factor, context.remaining_budget
        context.unroll_factor *= max(len(content.items), 1)
        try:
            for index, item in enumerate(content.items):
                context.remaining_budget -= 1
                if context.is_speculating and context.remaining_budget <= 0:
                    raise SummaryRequest
                executed_count = len(context.executed)
                body(item)
                is_repetition = len(context.executed) == executed_count
                if is_repetition and _is_worth_summarising(
                    context, content.items[index + 1 :], initial_budget
                ):
                    rest = Sequence(content.items[index + 1 :])
                    with enter_loop(context, rest) as loop:
                        loop.is_remainder = True
                        _summarise(context, loop, rest, body, node)
                    return
        finally:
            context.unroll_factor = outer_factor

    # Iterations over numbers differ in one parameter, which a summary represents better than copies do.
    are_numbers = (len(content.items) > 1 or items.kind == "range") and _differ_in_numbers(content.items)
    if is_short and not (are_numbers and content.items):
        unroll()
        return False
    if (
        not content.is_open
        and iteration_count <= MAX_SPECULATIVE_ITERATIONS
        and speculate(context, node, unroll)
    ):
        return False
    checkpoint = context.paths.create_checkpoint()
    try:
        with enter_loop(context, items) as loop:
            loop.can_unroll = is_short
            _summarise(context, loop, items, body, node)
    except UnrollRequest as request:
        if request.loop is not loop:
            raise
        context.paths.restore(checkpoint)
        unroll()
        return False
    return True


def _summarise(context: Context, loop: Loop, items: Sequence, body: Body, node: ast.AST) -> None:
    content, outer_factor = items.content, context.unroll_factor
    distinct = [
        item
        for item in content.items
        if not (
            isinstance(item, Constant) or is_numeric(item) or (loop.is_remainder and _is_constant_tuple(item))
        )
    ]
    distinct = distinct or list(content.items[:1])
    distinct = distinct or [
        context.create_unknown(GapReason.UNKNOWN_VALUE, node, provenance=content.provenance)
    ]
    distinct = distinct[: max(MAX_REPRESENTATIVES // outer_factor, 1)]

    def run_pass() -> None:
        for item in distinct:
            body(context.domain.on_iteration(loop, items, item))

    context.unroll_factor *= len(distinct)
    try:
        run_to_fixed_point(context, run_pass, node)
    finally:
        context.unroll_factor = outer_factor


@contextmanager
def enter_loop(context: Context, iterable: Value | None = None) -> Iterator[Loop]:
    """Enter a summarised loop."""
    if context.is_speculating:
        raise SummaryRequest
    outer_loops = context.loops
    with context.domain.enter_loop(iterable) as loop:
        context.loops = (*outer_loops, loop)
        try:
            yield loop
        finally:
            context.loops = outer_loops


def run_to_fixed_point(context: Context, run_pass: Callable[[], object], node: ast.AST) -> None:
    """Repeat `run_pass` while it changes a value that it has read."""
    loop, outer_reads = context.loops[-1], context.read_values
    # Generalising the assigned scalars in advance saves most loops a second pass.
    marks = frozenset({loop})
    for name in find_assigned_names(node):
        value = context.scope.slots.get(name)
        if isinstance(value, Symbol) or get_constant(value) is not None:
            assert value is not None
            context.bind(name, context.generalize(value, marks))
    try:
        for remaining_passes in reversed(range(MAX_PASSES)):
            log_index, event_count = len(context.heap.log), len(context.paths.events)
            reads = context.read_values = set()
            try:
                run_pass()
            finally:
                if outer_reads is not None:
                    outer_reads |= reads
            has_events = len(context.paths.events) > event_count
            if not _widen_changes(context, loop, log_index, reads, has_events, is_last=not remaining_passes):
                break
    finally:
        context.read_values = outer_reads


def _widen_changes(
    context: Context, loop: Loop, log_index: int, reads: set[Value], has_events: bool, is_last: bool
) -> bool:
    """Generalise the loop-carried constants. Returns whether another pass could differ from this one."""
    is_unstable = False
    previous_values = context.heap.collect_previous_values(log_index)
    changes = {
        (id(previous), id(owner.read_slot(key)))
        for (owner, key), previous in previous_values.items()
        if key is not None
    }
    for (owner, key), previous in previous_values.items():
        if key is None or previous not in reads or owner.created_at > loop.order:
            continue
        current = owner.read_slot(key)
        if current is None or current is previous:
            continue
        if isinstance(owner, Dictionary):
            is_unstable |= _widen_entries(context, owner, previous, reads)
        elif isinstance(owner, Container):
            is_unstable |= isinstance(previous, Content) and not previous.is_open
        elif widened := _widen_constant(context, previous, current):
            context.heap.write(owner, key, widened)
            is_unstable = True
        elif isinstance(current, Sequence) and _has_grown(previous, current):
            context.heap.write(owner, key, Sequence(current.items, "list", True, current.provenance))
        elif _is_first_value(previous, current):
            is_unstable = True
        elif (id(current), id(previous)) in changes:  # two slots swap their values in each iteration
            if set(list_cases(previous)) != set(list_cases(current)):
                parity = "parity", loop
                cases = [(PathCondition({parity: 0}), previous), (PathCondition({parity: 1}), current)]
                context.heap.write(owner, key, context.paths.join_values(cases))
                is_unstable = True
        elif has_events and context.domain.requires_another_pass(previous, current):
            is_unstable = True
            if is_last:
                provenance = current.collect_provenance()
                unknown = context.create_unknown(
                    GapReason.TOO_MANY_PATHS, context.statement, str(key), provenance
                )
                context.heap.write(owner, key, unknown)
    return is_unstable and context.remaining_budget > 0


def _has_grown(previous: Value, current: Sequence) -> bool:
    """`items = items + [item]` gives a longer list in each iteration."""
    before, after = getattr(previous, "stored", None), current.stored
    if not (current.kind == "list" and type(before) is Content and type(after) is Content) or after.is_open:
        return False
    return len(after.items) > len(before.items) and after.items[: len(before.items)] == before.items


def _is_first_value(previous: Value, current: Value) -> bool:
    """Whether a variable that was certainly None may now hold something else."""
    return get_constant(previous, 0) is None and get_constant(current, 0) is not None


def _widen_constant(context: Context, previous: Value, current: Value) -> Value | None:
    before, after = list_cases(previous), list_cases(current)
    if not all(get_constant(value) is not None for value in before):
        return None
    if not all(isinstance(value, Constant) for value in after):
        return current if isinstance(current, Symbol) else None
    if {value.term for value in after} <= {value.term for value in before}:
        return None
    return context.generalize(after[0], NO_PROVENANCE)


def _widen_entries(context: Context, dictionary: Dictionary, previous: Content, reads: set[Value]) -> bool:
    content = dictionary.content
    entries = dict(content.entries)
    is_unstable = not previous.is_open and previous.entries.keys() != entries.keys()
    for entry_key, (key, old) in previous.entries.items():
        if old in reads and entry_key in entries and (current := entries[entry_key][1]) is not old:
            widened = _widen_constant(context, old, current)
            entries[entry_key] = key, widened or current
            is_unstable |= widened is not None or _is_first_value(old, current)
    widened_content = Content((), content.is_open, content.provenance, entries, content.optional_keys)
    context.heap.write(dictionary, "content", widened_content)
    return is_unstable


def map_items(
    context: Context, items: Sequence, function: Callable[[Value], Value], node: ast.AST
) -> Sequence:
    """Return the results of `function` for the items."""
    results = Sequence()
    results.source = items.source

    def add_result(item: Value) -> None:
        result = function(item)
        replace_items(context, results, (*results.items, result), provenance=items.provenance)

    run_loop(context, items, add_result, node)
    return results
