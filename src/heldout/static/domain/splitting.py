"""Splitters. Two splits share a partitioning when everything that decides their result is equal."""

from collections.abc import Hashable

from heldout.libraries import Callee
from heldout.static.domain.coercion import is_given, to_data
from heldout.static.domain.context import DomainContext, get_argument, get_first_argument
from heldout.static.domain.data import ROW, TABLE, Data
from heldout.static.domain.folds import find_redrawing_loop
from heldout.static.domain.marks import SHUFFLED
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import Partition
from heldout.static.interpreter.containers import Sequence, create_dictionary, create_tuple
from heldout.static.interpreter.values import NONE, Call, Value, get_constant

DEFAULT_FOLD_COUNT = 5
DEFAULT_TEST_SIZE = 0.25


def get_identity(value: Value | None) -> Hashable:
    """Return a key that is equal for equal arguments. An option counts at its default."""
    if isinstance(value, Sequence) and not value.is_open:
        return tuple(get_constant(item, item.term) for item in value.resolve_items())
    identity: Hashable = value and get_constant(value, value.term)
    return identity


def get_seed(context: DomainContext, given: Value | None) -> Hashable:
    """Return None if the result is not repeatable. Without a seed of its own, a split consumes the global one."""
    if isinstance(given, Data) and given.is_random_generator:
        context.modify(given).draw_count += 1
        return given.term, given.draw_count
    if (own := get_identity(given)) is not None:
        return own
    seed = get_identity(context.process.slots.get("global_seed", NONE).resolve())
    context.heap.write(context.process, "global_seed", NONE)
    return None if seed is None else ("global", seed)


def create_halves(
    context: DomainContext, call: Call, key: Hashable, *, is_shuffled: bool, are_folds: bool = False
) -> tuple[Partition, Partition]:
    partitioning = context.get_partitioning("random" if is_shuffled or are_folds else "slice", key)
    split = context.create_split(call.node, are_folds, is_shuffled)
    return Partition(partitioning, 0, split, is_by_splitter=True), Partition(
        partitioning, 1, split, is_by_splitter=True
    )


def take_partition(data: Data, partition: Partition) -> Data:
    part = data.derive(rows=data.rows.take(partition))
    part.kind, part.variable = TABLE, ""
    return part


def split(context: DomainContext, callee: Callee, call: Call) -> Value:
    """`train_test_split` and the like: return both partitions of each array in turn."""
    if "lengths" in callee.arguments:
        lengths, seed = (get_argument(call, callee, meaning) for meaning in ("lengths", "seed"))
        return split_by_lengths(context, call, to_data(get_first_argument(call)), lengths, seed)
    given = get_argument(call, callee, "features")
    arrays = [to_data(value) for value in ([given] if given is not None else call.args)]
    if not arrays:
        return context.create_unknown(call.node)
    for array in (array for array in arrays if array.kind == ROW):
        context.modify(array).kind = TABLE  # one file of a listing has turned out to hold many rows
    is_shuffled = bool(get_constant(get_argument(call, callee, "shuffle"), "shuffles" in callee.traits))
    drawn_by = get_seed(context, get_argument(call, callee, "seed")) if is_shuffled else "in order"
    size, train_size = (
        get_identity(get_argument(call, callee, meaning)) for meaning in ("size", "train_size")
    )
    if size is None and isinstance(train_size, float):
        size, train_size = round(1 - train_size, 6), None
    is_stratified = is_given(get_argument(call, callee, "stratify"))
    key = arrays[0].rows.key, size or DEFAULT_TEST_SIZE, train_size, is_stratified, drawn_by
    is_shuffled |= SHUFFLED in arrays[0].provenance
    halves = create_halves(context, call, None if drawn_by is None else key, is_shuffled=is_shuffled)
    if drawn_by != "in order" and arrays[0].kind == TABLE:
        seed = get_argument(call, callee, "seed")
        halves[0].redrawn_in = find_redrawing_loop(context, arrays[0], seed, is_seeded=drawn_by is not None)
    for index in range(1, len(arrays) - 1):  # further labels, before the last ones
        arrays[index] = arrays[index].derive()
        arrays[index].target = arrays[index].target, "array", index
    return Sequence(take_partition(array, half) for array in arrays for half in halves)


def split_by_lengths(
    context: DomainContext, call: Call, data: Data, lengths: Value | None, seed: Value | None
) -> Value:
    """`random_split` and `randomSplit`: return one part for each length."""
    count = len(lengths.items) if isinstance(lengths, Sequence) and not lengths.is_open else 2
    drawn_by = get_seed(context, seed)
    key = None if drawn_by is None else (data.rows.key, get_identity(lengths), drawn_by)
    first, second = create_halves(context, call, key, is_shuffled=True)
    further = [
        Partition(first.partitioning, index, first.split, is_by_splitter=True) for index in range(2, count)
    ]
    parts = [take_partition(data, partition) for partition in (first, second, *further)]
    for part in parts:
        # Of a later part's whole data set, the rows that matter are its own: those meant to be held out.
        part.subset_of = data if part is parts[0] else part.derive()
    return Sequence(parts)


def split_into_dictionary(context: DomainContext, call: Call, data: Data) -> Value:
    """Hugging Face's `dataset.train_test_split()`. Its keys are fixed, so they state no role by themselves."""
    is_shuffled, seed = (
        bool(get_constant(call.kwargs.get("shuffle"), True)),
        get_identity(call.kwargs.get("seed")),
    )
    sizes = (get_identity(size) for size in (call.get(0, "test_size"), call.get(1, "train_size")))
    key = None if seed is None and is_shuffled else (data.rows.key, "datasets", seed, *sizes)
    train, test = create_halves(context, call, key, is_shuffled=is_shuffled)
    test.is_keyed_test = True
    return create_dictionary({"train": take_partition(data, train), "test": take_partition(data, test)})


def split_validation_rows(context: DomainContext, call: Call, data: Data) -> tuple[Data, Data]:
    """Keras's `validation_split`."""
    key = data.rows.key, "validation_split", get_identity(call.kwargs.get("validation_split"))
    train, validation = create_halves(context, call, key, is_shuffled=False)
    validation.name, validation.role = "validation_split", "validation"
    return take_partition(data, train), take_partition(data, validation)


def create_fold(
    context: DomainContext, call: Call, data: Data, splitter: Value | None
) -> tuple[Partition, Partition]:
    """Return the two partitions of one fold, which stands for all of them."""
    if isinstance(splitter, Sequence) and splitter.items and isinstance(pair := splitter.items[0], Sequence):
        drawn = [
            item.rows.partitions[-1] for item in pair.items if isinstance(item, Data) and item.rows.partitions
        ]
        if len(drawn) == 2 and drawn[0].excludes(drawn[1]):
            return drawn[0], drawn[1]
    if not isinstance(splitter, LibraryObject):
        key: Hashable = data.rows.key, "folds", get_identity(splitter) or DEFAULT_FOLD_COUNT
        return create_halves(context, call, key, is_shuffled=False, are_folds=True)
    traits = splitter.traits
    is_shuffled = "shuffles" in traits or is_given(splitter.get_setting("shuffle"))
    seed, count = (get_identity(splitter.get_setting(meaning)) for meaning in ("seed", "count"))
    is_single_split = count == 1 and not traits.isdisjoint({"shuffles", "groups"})
    key = None if is_shuffled and seed is None else (data.rows.key, splitter.family, is_shuffled, seed, count)
    halves = create_halves(context, call, key, is_shuffled=is_shuffled, are_folds=not is_single_split)
    for half in halves:
        half.is_forward = "forward" in traits
        if "groups" in traits:
            half.group_column = to_data(call.get(None if "cv" in call.kwargs else 2, "groups")).column or ""
    return halves


def iterate_folds(context: DomainContext, splitter: Value, call: Call, data: Data) -> Sequence:
    pair = []
    for half in create_fold(context, call, data, splitter):
        positions = Data(TABLE, rows=data.rows.take(half))
        positions.holds_positions, positions.selected = True, (half,)
        pair.append(positions)
    return Sequence([create_tuple(*pair)], is_open=True)


def use_first_fold_only(item: Value) -> None:
    """`next(folds)`: one fold taken alone is a plain split."""
    for leaf in item.collect_leaves() if isinstance(item, Sequence) else []:
        for partition in leaf.selected if isinstance(leaf, Data) else ():
            partition.split = partition.split and partition.split._replace(folds=False)


def sample(context: DomainContext, call: Call, data: Data) -> Data:
    """Return some rows at random. Dropping their index later gives the other partition."""
    fraction, seed = (
        get_identity(call.get(None, "frac", "fraction")),
        get_identity(call.kwargs.get("random_state")),
    )
    if fraction == 1:
        return shuffle(data)
    key = None if seed is None else (data.rows.key, "sample", fraction, get_identity(call.get(0, "n")), seed)
    partition = Partition(
        context.get_partitioning("random", key), 0, context.create_split(call.node, shuffled=True)
    )
    return data.derive(rows=data.rows.take(partition))


def oversample(context: DomainContext, call: Call, data: Data) -> Data:
    copies = data.derive(
        context.create_resample(call.node, context.quote(getattr(call.node, "func", call.node)), data.rows)
    )
    copies.layout = ()
    return copies


def shuffle(data: Data) -> Data:
    shuffled = data.derive(frozenset({SHUFFLED}))
    shuffled.layout = ()
    return shuffled
