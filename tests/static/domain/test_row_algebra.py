"""Each definite answer of the symbolic row algebra holds for the concrete sets that the rows stand for."""

import itertools
import random
from collections import Counter
from typing import NamedTuple

import pytest

from heldout.static.domain.rows import (
    MAX_SUBSETS,
    Bounds,
    Partition,
    Partitioning,
    RowSource,
    SymbolicRows,
    unite_rows,
)

# A row is (source, position, random bit, random bit, mask bit). Every combination exists, which models
# independent random splits of a large table.
POSITION_COUNT = 6
UNIVERSE = frozenset(itertools.product(range(2), range(POSITION_COUNT), *[range(2)] * 3))


class Pair(NamedTuple):
    symbolic: SymbolicRows
    concrete: frozenset


def select_rows(field, values):
    return frozenset(row for row in UNIVERSE if row[field] in values)


def create_partitions(rng):
    """Return (partition, concrete rows) pairs: two random splits, two masks and three slices."""
    partitions = []
    # The second mask equals or negates the first, which the algebra cannot know.
    for kind, field in (("random", 2), ("random", 3), ("mask", 4), ("mask", 4)):
        partitioning = Partitioning(kind)
        for index, bit in enumerate(rng.sample([0, 1], 2)):
            partition = Partition(partitioning, index, is_by_splitter=kind == "random")
            partitions.append((partition, select_rows(field, {bit})))
    for boundary in rng.sample(range(1, POSITION_COUNT), 3):
        partitioning = Partitioning("slice")
        for index, (low, high) in enumerate([(None, boundary), (boundary, None)]):
            partition = Partition(partitioning, index, bounds=Bounds("position", low, high))
            partitions.append((partition, select_rows(1, range(POSITION_COUNT)[low:high])))
    return partitions


def unite_pairs(pairs):
    return Pair(
        unite_rows(pair.symbolic for pair in pairs), frozenset().union(*(pair.concrete for pair in pairs))
    )


def generate_pairs(seed):
    """Return non-empty row sets that are built by `take` and `unite_rows` from two loaded sources."""
    rng = random.Random(seed)
    partitions = create_partitions(rng)
    pairs = [
        Pair(SymbolicRows.from_source(RowSource(is_loaded=True)), select_rows(0, {index}))
        for index in range(2)
    ]
    while len(pairs) < 24:
        if rng.random() < 0.3:
            pairs.append(unite_pairs(rng.sample(pairs, 2)))
            continue
        parent, (partition, rows) = rng.choice(pairs), rng.choice(partitions)
        # As in a program, no selection repeats or contradicts an earlier one of the same kind.
        taken = {own.partitioning.kind for subset in parent.symbolic.subsets for own in subset.partitions}
        if parent.concrete & rows and partition.partitioning.kind not in taken - {"random"}:
            pairs.append(Pair(parent.symbolic.take(partition), parent.concrete & rows))
    return pairs


def iterate_operands():
    for seed in range(30):
        for first, second in itertools.product(generate_pairs(seed), repeat=2):
            yield seed, first, second


def test_overlaps_is_symmetric_and_agrees_with_set_intersection():
    answers = Counter()
    for seed, first, second in iterate_operands():
        answer = first.symbolic.overlaps(second.symbolic)
        assert answer in (bool(first.concrete & second.concrete), None), seed
        assert answer is second.symbolic.overlaps(first.symbolic), seed
        answers[answer] += 1
    assert min(answers[True], answers[False]) > answers[None] > 0


def test_within_is_true_only_for_a_subset():
    answers = Counter()
    for seed, first, second in iterate_operands():
        answer, is_subset = first.symbolic.within(second.symbolic), first.concrete <= second.concrete
        assert is_subset or not answer, seed
        answers[answer, is_subset] += 1
    assert answers[True, True] > 4 * (answers[None, True] + answers[False, True])


def test_within_is_false_only_for_rows_that_are_no_subset_of_one_selection():
    """False presumes that distinct masks differ, and that several subsets do not cover another together."""
    count = 0
    for seed, first, second in iterate_operands():
        subset, *others = second.symbolic.subsets
        has_mask = any(own.partitioning.kind == "mask" for own in subset.partitions)
        if not others and not has_mask and first.symbolic.within(second.symbolic) is False:
            assert not first.concrete <= second.concrete, seed
            count += 1
    assert count > 1000


def test_equal_keys_mean_equal_rows():
    for seed, first, second in iterate_operands():
        assert first.symbolic.key != second.symbolic.key or first.concrete == second.concrete, seed


@pytest.mark.parametrize("seed", range(5))
def test_union_is_commutative_and_idempotent(seed):
    pairs = generate_pairs(seed)
    for first, second in itertools.combinations(pairs, 2):
        assert unite_rows([first.symbolic, first.symbolic]) is first.symbolic
        union, reversed_union = unite_pairs([first, second]), unite_pairs([second, first])
        assert first.symbolic.within(union.symbolic) is not False
        for probe in pairs[:8]:
            answers = {rows.symbolic.overlaps(probe.symbolic) for rows in (union, reversed_union)}
            assert answers <= {bool(union.concrete & probe.concrete), None}


@pytest.mark.parametrize("kind", ["random", "mask", "slice"])
def test_the_halves_of_a_partitioning_are_disjoint_and_unite_to_their_parent(kind):
    parent = SymbolicRows.from_source(RowSource(is_loaded=True))
    partition = Partition(Partitioning(kind), 0)
    first, second = parent.take(partition), parent.take(partition.create_complement())
    assert (first.overlaps(second), first.within(parent), parent.within(first)) == (False, True, False)
    assert unite_rows([first, second]).key == parent.key


def test_unknown_rows_are_never_disjoint_from_other_rows():
    loaded = [SymbolicRows.from_source(RowSource(is_loaded=True)) for _ in range(MAX_SUBSETS + 2)]
    assert loaded[0].overlaps(loaded[1]) is False
    assert SymbolicRows.from_source(RowSource()).overlaps(loaded[0]) is None
    assert unite_rows(loaded[1:]).overlaps(loaded[1]) is None
