"""Splits that are stored as files of row indices, such as `train_idx.txt` and `test_idx.txt`."""

import ast
import re

from heldout.static.domain import folds
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import Data
from heldout.static.domain.rows import Partition

_INDEX_NAME = re.compile(r"idx|index|indices|(?<![a-z])(inds?|ids)(?![a-z])", re.IGNORECASE)


def is_index_file(index: Data) -> bool:
    """Other files with a role hold the rows themselves, which may index a table of embeddings."""
    source = index.rows.first_source
    is_whole_file = len(index.rows.subsets) == 1 and not index.rows.partitions and not index.mask
    return bool(is_whole_file and source.role and _INDEX_NAME.search((source.path or "").rpartition("/")[2]))


def get_partition(context: DomainContext, node: ast.AST, index: Data) -> Partition:
    """Return the rows that an index file lists. The files of the other roles are assumed disjoint from it."""
    source = index.rows.first_source
    if source in context.index_files:
        return context.index_files[source]
    previous = next(reversed(context.index_files.values()), None)
    number = ("train", "test", "validation").index(source.role)
    # A second file of one role starts another split.
    is_sibling = previous is not None and number not in previous.partitioning.indices
    partitioning = (
        previous.partitioning if previous and is_sibling else context.get_partitioning("named", None)
    )
    partition = context.index_files[source] = Partition(partitioning, number, context.create_split(node))
    partition.name, partition.role, partition.index_path = source.name, source.role, source.path
    partition.may_select_source = False
    if source.loop and source.loop.is_over_folds:
        folds.mark_fold_partitioning(partition, source.loop)
    return partition
