"""The records of neural networks, which are trained and evaluated batch by batch."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from heldout.runtime.instrumentation.call_stacks import CallSite, Stack
from heldout.runtime.instrumentation.records import Token
from heldout.tables.adapters import FloatArray, Positions
from heldout.tables.arrays import sort_unique
from heldout.tables.fingerprints import Fingerprints, hash_array, mix_bits
from heldout.tables.table import Table
from heldout.trace import Role


def hash_index_set(indices: Positions) -> int:
    """Return a hash that does not depend on the order of `indices`."""
    return int(mix_bits(indices).sum())


@dataclass(eq=False)
class RowSource:
    """The rows that a dataset reads. With `keys`, a row is its key in `namespace`; otherwise it is its content."""

    token: Token
    size: int
    table: Table | None = None  # None if the content was not read
    namespace: Hashable = None
    keys: Fingerprints | None = None
    is_independent: bool = False  # a published split: equal content in another source is a duplicate
    windows_at: CallSite | None = None  # the code that reads the rows as sliding windows of a series


@dataclass(eq=False)
class RowSet:
    """The rows of a dataset, in its order, as positions in the concatenation of `sources`."""

    sources: tuple[RowSource, ...]
    positions: Positions
    index_hashes: tuple[int, ...] = ()  # of each selection that led to these rows, the last one first
    copied_at: Stack = ()  # the concatenation that put a row in twice
    is_reshuffled: bool = False  # cut from a sequence whose order changes at each iteration

    @classmethod
    def from_source(cls, source: RowSource) -> RowSet:
        return cls((source,), np.arange(source.size))

    @classmethod
    def concatenate(cls, parts: Sequence[RowSet], stack: Stack = ()) -> RowSet:
        sources = tuple(dict.fromkeys(source for part in parts for source in part.sources))
        starts = dict(zip(sources, np.cumsum([0, *(source.size for source in sources)]), strict=False))
        by_part = [
            np.concatenate([starts[source] + np.arange(source.size) for source in part.sources])[
                part.positions
            ]
            for part in parts
        ]
        positions = np.concatenate(by_part)
        has_copies = len(sort_unique(positions)) < sum(len(sort_unique(part)) for part in by_part)
        inherited = next((part.copied_at for part in parts if part.copied_at), ())
        return cls(sources, positions, copied_at=stack if has_copies else inherited)

    def __len__(self) -> int:
        return len(self.positions)

    def select(self, indices: Positions) -> RowSet:
        return replace(self.mark_selection(indices), positions=self.positions[indices])

    def mark_selection(self, indices: Positions) -> RowSet:
        """Return the same rows, of which a sampler will read only those at `indices`."""
        return replace(self, index_hashes=(hash_index_set(indices), *self.index_hashes))

    @cached_property
    def key(self) -> Hashable:
        """Equal for equal rows in the same order."""
        return tuple(source.token for source in self.sources), hash_array(self.positions), self.index_hashes


class RowName(NamedTuple):
    """The variable that holds a dataset."""

    text: str = ""
    role: Role | None = None
    is_library_key: bool = False  # the library, not the user, called these rows "test"


class Selection(NamedTuple):
    rows: RowSet
    indices: Positions | None = None  # None for all rows
    name: RowName = RowName()
    is_direct: bool = False  # a tensor that was given to the model without a loader


class ObservedRows(NamedTuple):
    selections: tuple[Selection, ...] = ()
    contents: tuple[Table, ...] = ()  # distinct rows that have no index, and are known only by content
    has_repeated_contents: bool = False  # so no random augmentation changes them
    is_complete: bool = True  # False if some rows could not be identified

    def count_rows(self) -> int:
        selected = (len(rows if indices is None else indices) for rows, indices, *_ in self.selections)
        return sum(selected) + sum(table.size for table in self.contents)

    def compute_key(self) -> Hashable:
        return (
            *(
                (rows.key, None if indices is None else hash_index_set(indices))
                for rows, indices, *_ in self.selections
            ),
            *(hash_index_set(table.exact) for table in self.contents),
        )


class WeightsVersion(NamedTuple):
    """Weights that have learned from the rows of the first `revision` + 1 records of a training."""

    training: Token
    revision: int


class WeightsReference(NamedTuple):
    versions: tuple[WeightsVersion, ...] = ()
    digests: tuple[int, ...] = ()  # of tensors that this process did not train; another may have saved them


class TrainingDescription(NamedTuple):
    token: Token
    family: str
    parameters: Mapping[str, int]
    initial_weights: WeightsReference
    is_unsupervised: bool = False
    replica_count: int = 1  # of data-parallel processes, which start from equal weights
    name: str = ""  # the variable that holds the network
    backward_stack: Stack = ()


class TrainingRecord(NamedTuple):
    """The rows that a training has learned from since its previous record."""

    training: TrainingDescription
    revision: int
    rows: ObservedRows


class SavedWeightsRecord(NamedTuple):
    versions: Mapping[int, WeightsVersion]  # by the digest of a tensor


class InferenceRecord(NamedTuple):
    """A network was applied to rows that it did not then learn from."""

    weights: WeightsReference
    rows: ObservedRows
    step_count: int  # of the updates that its process had made
    has_labels: bool = True  # False if a loader delivered only features
    is_scored: bool = False  # the library computes a score, so this is an evaluation whatever the rows
    is_monitored: bool = False  # made by a training call
    stops_training: bool = False  # its score stops the training or picks the checkpoint
    follows_training: bool = False  # the same inference was recorded at an earlier step of the training


class PartitionRecord(NamedTuple):
    """Indices were split. A dataset that selects the same indices is one side of that split."""

    token: Token  # shared by the folds of one splitter
    index_hashes: tuple[int, ...]
    sizes: tuple[int, ...]
    shuffled: bool
    by_splitter: bool = False


class DatasetDeclarationRecord(NamedTuple):
    rows: RowSet
    role: Role | None
    groups: Fingerprints | None
    times: FloatArray | None
