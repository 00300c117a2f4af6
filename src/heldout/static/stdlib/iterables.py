"""The builtins that take iterables, and `itertools`."""

import ast
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from heldout.static.interpreter.constants import fail, fold_constants
from heldout.static.interpreter.containers import MAX_ITEMS, Content, Sequence, SequenceKind, create_tuple
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.functions import Coroutine
from heldout.static.interpreter.iteration import (
    MAX_UNROLLED_ITERATIONS,
    is_numeric,
    iterate,
    map_items,
    run_loop,
)
from heldout.static.interpreter.mutation import append_item, replace_items
from heldout.static.interpreter.objects import Instance, NativeFunction
from heldout.static.interpreter.operators import apply_binary
from heldout.static.interpreter.predicates import branch, test_value
from heldout.static.interpreter.provenance import NO_PROVENANCE
from heldout.static.interpreter.subscripts import get_item
from heldout.static.interpreter.values import NONE, Call, Constant, Value, collect_provenance, get_constant
from heldout.static.stdlib.generators import resume_generator
from heldout.static.stdlib.sequences import compute_keys, is_python_iterable, sort_items


class _Endless(Sequence):
    """An infinite iterator, with a function that computes the item at each index."""

    def __init__(self, representatives: Iterable[Value], get_item: Callable[[int], Value]) -> None:
        super().__init__(representatives, "iterator", is_open=True)
        self.get_item = get_item
        self.offset = Sequence()  # its length is the number of items that were consumed

    def take_items(self, context: Context, count: int) -> Sequence:
        start = len(self.offset.items)
        replace_items(context, self.offset, [NONE] * (start + count))
        return self if self.offset.is_open else Sequence(map(self.get_item, range(start, start + count)))

    def skip_items(self, count: int, step: int) -> Sequence:
        start = len(self.offset.items) + count
        if self.offset.is_open:
            return self
        return _Endless(self.items, lambda index: self.get_item(start + index * step))


def _peek(context: Context, call: Call) -> Sequence | None:
    """Return the items of the first argument without consuming it, unless only the domain can iterate it."""
    given = call.get(0, "iterable")
    if isinstance(given, Sequence):
        context.read_content(given)
        return given
    return iterate(context, given, call.node) if given and is_python_iterable(given) else None


def _iterate_all(context: Context, call: Call, iterables: Iterable[Value]) -> list[Sequence]:
    return [iterate(context, iterable, call.node) for iterable in iterables]


def _convert(kind: SequenceKind) -> Model:
    def convert(context: Context, call: Call) -> Value | None:
        if not call.args:
            return Sequence(kind=kind)
        if not is_python_iterable(given := call.args[0].resolve()) or len(call.args) > 1:
            return None
        if kind == "iterator" and isinstance(given, Sequence) and given.kind == kind:
            return given
        items = iterate(context, given, call.node)
        converted = items.derive(items.items, kind)
        if kind == "set":
            replace_items(context, converted, items.items)
        return converted

    return convert


def _range(context: Context, call: Call) -> Value | None:
    """Only a short range is a sequence. The domain represents the others."""
    bounds = [value.resolve() for value in call.args]
    numbers = [bound.value for bound in bounds if type(bound) is Constant and type(bound.value) is int]
    if (
        not 0 < len(numbers) == len(bounds) <= 3
        or numbers[2:] == [0]
        or range(*numbers)[MAX_UNROLLED_ITERATIONS:]
    ):
        return None
    return Sequence(map(Constant, range(*numbers)), "range")


def _next(context: Context, call: Call) -> Value | None:
    iterator = call.get(0)
    if isinstance(iterator, Instance) and iterator.cls.find("__next__"):
        return context.call_method(iterator, "__next__", call.with_args())
    if isinstance(iterator, Coroutine):
        return resume_generator(context, iterator, NONE, call)
    if isinstance(iterator, _Endless) and not iterator.offset.is_open:
        item = iterator.get_item(len(iterator.offset.items))
        append_item(context, iterator.offset, NONE, call.node)
        return None if iterator.offset.is_open else item
    if not isinstance(iterator, Sequence) or iterator.is_open:
        return None
    if not (items := iterator.items):
        return (
            call.args[1]
            if len(call.args) > 1
            else fail(context, "StopIteration", call.with_args(iterator.return_value or NONE))
        )
    is_repeated = context.is_repeated_for(iterator)
    replace_items(context, iterator, items if is_repeated else items[1:], is_open=is_repeated)
    return items[0]


def _zip(context: Context, call: Call, longest: bool = False) -> Value:
    first = call.get(0)
    is_one_iterator = (
        isinstance(first, Sequence)
        and first.kind == "iterator"
        and all(value.resolve() is first for value in call.args)
    )
    if is_one_iterator and isinstance(first, Sequence) and not first.is_open:
        shared, step = iterate(context, first, call.node).items, len(call.args)
        sequences = [Sequence(shared[start::step]) for start in range(step)]
    else:
        sequences = _iterate_all(context, call, call.args)
    finite = [sequence for sequence in sequences if not isinstance(sequence, _Endless)]
    if finite and not any(sequence.is_open for sequence in finite):
        length = min(len(sequence.items) for sequence in finite)
        sequences = [
            sequence.take_items(context, length) if isinstance(sequence, _Endless) else sequence
            for sequence in sequences
        ]
    closed = [sequence for sequence in sequences if not sequence.is_open]
    is_open = len(closed) < len(sequences) and all(all(map(is_numeric, operand.items)) for operand in closed)
    if not sequences or any(sequence.is_open and not sequence.items for sequence in sequences):
        return Sequence(kind="iterator", is_open=bool(sequences))
    if longest and len(closed) == len(sequences):
        rows = itertools.zip_longest(
            *(operand.items for operand in sequences), fillvalue=call.kwargs.get("fillvalue", NONE)
        )
        return Sequence((create_tuple(*row) for row in rows), "iterator")
    lengths = [len(sequence.items) for sequence in sequences if sequence.is_open == is_open]
    count = (
        0 if not all(sequence.items for sequence in sequences) else max(lengths) if is_open else min(lengths)
    )
    items = (
        create_tuple(*(operand.items[index % len(operand.items)] for operand in sequences))
        for index in range(count)
    )
    return Sequence(items, "iterator", is_open)


def _enumerate(context: Context, call: Call) -> Value:
    items = iterate(context, call.get(0, "iterable") or NONE, call.node)
    start = get_constant(call.get(1, "start") or Constant(0))
    is_exact = not items.is_open and isinstance(start, int)
    pairs = (
        create_tuple(
            Constant(start + index) if is_exact else context.domain.create_symbol(is_integer=True), item
        )
        for index, item in enumerate(items.items)
    )
    return items.derive(pairs, "iterator")


def _map(context: Context, call: Call, is_starred: bool = False) -> Value | None:
    if len(call.args) < 2:
        return None
    function, *iterables = call.args
    is_starred |= len(iterables) > 1
    items = iterate(
        context, _zip(context, call.with_args(*iterables)) if len(iterables) > 1 else iterables[0], call.node
    )

    def apply(item: Value) -> Value:
        arguments = iterate(context, item, call.node).items if is_starred else [item]
        return context.call(function, call.with_args(*arguments))

    mapped = map_items(context, items, apply, call.node)
    mapped.kind = "iterator"
    return mapped


def _filter(context: Context, call: Call, keeps: bool = True) -> Value | None:
    if len(call.args) != 2:
        return None
    function, kept = call.args[0].resolve(), Sequence(kind="iterator")

    def test_item(item: Value) -> None:
        answer = item if get_constant(function, 0) is None else context.call(function, call.with_args(item))
        predicate = test_value(context, answer, call.node)
        branch(
            context,
            predicate if keeps else predicate.negate(),
            lambda: append_item(context, kept, item, call.node),
            lambda: NONE,
        )
        context.domain.on_filter(kept, predicate.provenance)

    run_loop(context, iterate(context, call.args[1], call.node), test_item, call.node)
    return kept


def _reversed(context: Context, call: Call) -> Value | None:
    if isinstance(given := call.get(0), Instance) and given.cls.find("__reversed__"):
        return context.call_method(given, "__reversed__", call.with_args())
    items = _peek(context, call)
    return items and items.derive(reversed(items.items), "iterator")


def _order(context: Context, call: Call) -> list[Value] | None:
    """Sort constants. Otherwise undo the calls of the key function, which the domain repeats."""
    checkpoint = context.paths.create_checkpoint()
    if (items := _peek(context, call)) is None or items.is_open:
        return None
    if (ordered := sort_items(items, compute_keys(context, items, call), call)) is None:
        context.paths.restore(checkpoint)
    elif items.kind == "iterator":
        context.heap.write(items, "content", Content())
    return ordered


def _sorted(context: Context, call: Call) -> Value | None:
    ordered = _order(context, call)
    return None if ordered is None else Sequence(ordered)


def _extreme(reverse: bool) -> Model:
    def select(context: Context, call: Call) -> Value | None:
        given = [create_tuple(*call.args)] if len(call.args) > 1 else call.args
        ordered = _order(
            context, Call(call.node, list[Value](given), call.kwargs | {"reverse": Constant(reverse)})
        )
        return None if ordered is None else ordered[0] if ordered else call.kwargs.get("default")

    return select


def _sum(context: Context, call: Call) -> Value | None:
    items, total = _peek(context, call), call.get(1, "start")
    if items is None or not isinstance(total, Sequence) or items.is_open:
        return fold_constants(context, "sum", sum, call)
    for item in items.items:
        total = apply_binary(context, ast.Add(), total, item, call.node)
    return total


def _quantify(decisive: bool) -> Model:
    def quantify(context: Context, call: Call) -> Value | None:
        if (items := _peek(context, call)) is None or items.is_open:
            return None
        answers = {test_value(context, item, call.node).answer for item in items.items}
        return (
            Constant(decisive) if decisive in answers else None if None in answers else Constant(not decisive)
        )

    return quantify


def _chain(context: Context, call: Call) -> Value:
    sequences = _iterate_all(context, call, call.args)
    items = (item for sequence in sequences for item in sequence.items)
    provenance = NO_PROVENANCE.union(*(sequence.provenance for sequence in sequences))
    return Sequence(items, "iterator", any(sequence.is_open for sequence in sequences), provenance)


def _chain_from_iterable(context: Context, call: Call) -> Value:
    outer = iterate(context, call.get(0) or NONE, call.node)
    chained = _chain(context, call.with_args(*outer.items))
    assert isinstance(chained, Sequence)
    replace_items(context, chained, chained.items, outer.is_open)
    return chained


def _product(context: Context, call: Call) -> Value:
    repeat = get_constant(call.get(None, "repeat"), 1)
    sequences = _iterate_all(context, call, call.args) * (min(repeat, 8) if type(repeat) is int else 1)
    rows = itertools.product(
        *(operand.items or [context.domain.create_symbol()] * operand.is_open for operand in sequences)
    )
    is_open = any(sequence.is_open for sequence in sequences)
    return Sequence(
        (create_tuple(*row) for row in itertools.islice(rows, MAX_ITEMS + 1)), "iterator", is_open
    )


def _rearrange(function: Callable[..., Iterable[Any]], accepts_open: bool = True) -> Model:
    """Model a function that takes one iterable and integers, and yields its items or tuples of them."""

    def rearrange(context: Context, call: Call) -> Value | None:
        numbers = [get_constant(value.resolve(), "") for value in call.args[1:]]
        if (items := _peek(context, call)) is None:
            return None
        is_exact = all(
            number is None or (type(number) is int and 0 <= number <= MAX_ITEMS) for number in numbers
        )
        if call.kwargs:
            return None
        stop = numbers[:2][-1] if function is itertools.islice and numbers and is_exact else None
        if isinstance(items, _Endless) and stop is not None:
            items = items.take_items(context, stop)
        elif isinstance(items, _Endless) and function is itertools.islice and is_exact and len(numbers) > 1:
            return items.skip_items(numbers[0] or 0, [*numbers, None][2] or 1)
        if items.is_open or not is_exact:
            return (
                Sequence(items.items, "iterator", True, collect_provenance(call.args[1:]))
                if accepts_open
                else None
            )
        try:
            results = list(itertools.islice(function(items.items, *numbers), MAX_ITEMS + 1))
        except TypeError, ValueError:
            return None
        if items.kind == "iterator":
            context.heap.write(items, "content", Content(() if stop is None else items.items[stop:]))
        return Sequence(
            (create_tuple(*row) if isinstance(row, tuple) else row for row in results), "iterator"
        )

    return rearrange


def _repeat(context: Context, call: Call) -> Value:
    count = get_constant(call.get(1, "times"))
    if len(call.values) == len(call.args) == 1:
        return _Endless(call.args, lambda index: call.args[0])
    is_exact = type(count) is int and count <= MAX_ITEMS
    return Sequence(call.args[:1] * (count if is_exact else 1), "iterator", not is_exact)


def _cycle(context: Context, call: Call) -> Value | None:
    items = _peek(context, call)
    if items is None or items.is_open or not (members := items.items):
        return items and Sequence(items.items, "iterator", True)
    return _Endless(members, lambda index: members[index % len(members)])


def _count(context: Context, call: Call) -> Value:
    start, step = (
        get_constant(call.get(index, name) or Constant(index)) for index, name in enumerate(("start", "step"))
    )
    numbers = [context.domain.create_symbol(is_integer=True)]
    if type(start) is int and type(step) is int:
        return _Endless(numbers, lambda index: Constant(start + index * step))
    return Sequence(numbers, "iterator", True)


def _compress(context: Context, call: Call) -> Value:
    select = NativeFunction(lambda inner: get_item(context, inner.args[0], Constant(1), call.node))
    pairs = _filter(context, call.with_args(select, _zip(context, call))) or NONE
    get_first = NativeFunction(lambda inner: get_item(context, inner.args[0], Constant(0), call.node))
    return _map(context, call.with_args(get_first, pairs)) or NONE


def _split_while(context: Context, call: Call, keeps_prefix: bool) -> Value | None:
    if (
        len(call.args) != 2
        or (items := _peek(context, call.with_args(call.args[1]))) is None
        or items.is_open
    ):
        return None
    index = 0
    for item in items.items:
        answer = test_value(context, context.call(call.args[0], call.with_args(item)), call.node).answer
        if answer is None:
            return Sequence(items.items, "iterator", True)
        if not answer:
            break
        index += 1
    return Sequence(items.items[:index] if keeps_prefix else items.items[index:], "iterator")


def _accumulate(context: Context, call: Call) -> Value | None:
    if (items := _peek(context, call)) is None or items.is_open:
        return None
    function = call.get(1, "func")

    def combine(total: Value, item: Value) -> Value:
        if function:
            return context.call(function, call.with_args(total, item))
        return apply_binary(context, ast.Add(), total, item, call.node)

    return Sequence(
        itertools.accumulate(items.items, combine, initial=call.kwargs.get("initial")), "iterator"
    )


def _group(context: Context, call: Call) -> Value | None:
    if (items := _peek(context, call)) is None or items.is_open:
        return None
    keys = compute_keys(
        context, items, Call(call.node, [], {"key": call.get(1, "key") or NONE})
    ).resolve_items()
    if len(keys) != len(items.items) or not all(isinstance(key, Constant) for key in keys):
        return None
    groups = (
        list(group)
        for _, group in itertools.groupby(zip(keys, items.items, strict=True), lambda pair: pair[0].term)
    )
    return Sequence(
        (create_tuple(group[0][0], Sequence((item for _, item in group), "iterator")) for group in groups),
        "iterator",
    )


def _tee(context: Context, call: Call) -> Value:
    items, count = iterate(context, call.get(0) or NONE, call.node), get_constant(call.get(1), 2)
    return create_tuple(
        *(items.derive(items.items, "iterator") for _ in range(min(count, 8) if type(count) is int else 2))
    )


MODELS: dict[str, Model] = {
    "list": _convert("list"),
    "tuple": _convert("tuple"),
    "set": _convert("set"),
    "frozenset": _convert("set"),
    "iter": _convert("iterator"),
    "range": _range,
    "xrange": _range,
    "next": _next,
    "anext": _next,
    "zip": _zip,
    "enumerate": _enumerate,
    "map": _map,
    "filter": _filter,
    "reversed": _reversed,
    "sorted": _sorted,
    "max": _extreme(reverse=True),
    "min": _extreme(reverse=False),
    "sum": _sum,
    "any": _quantify(True),
    "all": _quantify(False),
    "itertools.chain": _chain,
    "itertools.chain.from_iterable": _chain_from_iterable,
    "itertools.product": _product,
    "itertools.zip_longest": lambda context, call: _zip(context, call, longest=True),
    "itertools.starmap": lambda context, call: _map(context, call, is_starred=True),
    "itertools.filterfalse": lambda context, call: _filter(context, call, keeps=False),
    "itertools.islice": _rearrange(itertools.islice),
    "itertools.pairwise": _rearrange(itertools.pairwise, accepts_open=False),
    "itertools.batched": _rearrange(itertools.batched, accepts_open=False),
    "itertools.combinations": _rearrange(itertools.combinations, accepts_open=False),
    "itertools.permutations": _rearrange(itertools.permutations, accepts_open=False),
    "itertools.repeat": _repeat,
    "itertools.cycle": _cycle,
    "itertools.count": _count,
    "itertools.compress": _compress,
    "itertools.takewhile": lambda context, call: _split_while(context, call, keeps_prefix=True),
    "itertools.dropwhile": lambda context, call: _split_while(context, call, keeps_prefix=False),
    "itertools.accumulate": _accumulate,
    "itertools.groupby": _group,
    "itertools.tee": _tee,
}
