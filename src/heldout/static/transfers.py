"""How an evaluation depends on the files that earlier stages wrote."""

import posixpath
from collections.abc import Hashable

from heldout.static.domain.coercion import get_library_object
from heldout.static.domain.data import TABLE, Data
from heldout.static.domain.files import FileRead, FileWrite, LinkedRead
from heldout.static.domain.rows import Partition, Partitioning, RowSource, Subset, SymbolicRows
from heldout.trace import Evaluation, Rows, Transfer


def _get_symbolic(rows: Rows) -> SymbolicRows:
    assert isinstance(rows, SymbolicRows)
    return rows


def _create_transfer(read: FileRead, write: FileWrite) -> Transfer:
    value, rows = write.content.value, None
    if model := get_library_object(value):
        rows = model.fit.features.rows if model.fit else None
    elif isinstance(value, Data) and value.kind == TABLE:
        rows = value.rows
    name = posixpath.basename(read.path)
    return Transfer("*" if name.startswith("<@") else name, write.at, read.at, write.order, rows)


def list_transfers(evaluation: Evaluation, reads: list[LinkedRead]) -> tuple[Transfer, ...]:
    used = [evaluation.features, *([evaluation.fit.features] if evaluation.fit else [])]
    sources = {source for features in used for source in _get_symbolic(features.rows).sources}
    return tuple(
        _create_transfer(read, stored.write)
        for read, stored in reads
        if read.order < evaluation.order and not sources.isdisjoint(stored.write.content.sources)
    )


def is_overlap_uncertain(evaluation: Evaluation, reads: list[LinkedRead]) -> bool:
    """Whether an earlier stage trained the model, and may have loaded or split the same rows as this one."""
    fit = evaluation.fit
    if fit is None or not any(fit.order < stored.write.order < evaluation.order for _, stored in reads):
        return False
    return any(
        _may_be_same_split(own, theirs) if own.source is theirs.source else _may_be_same_file(own, theirs)
        for own in _get_symbolic(evaluation.features.rows).subsets
        for theirs in _get_symbolic(fit.features.rows).subsets
    )


def _may_be_same_split(own: Subset, theirs: Subset) -> bool:
    """Two programs that compute a seed or a size in a way that was not analysed most often agree on it."""
    only_own, only_theirs = own.get_extra_constraints(theirs), theirs.get_extra_constraints(own)
    return bool(own.overlaps(theirs) and only_own and only_theirs) and not all(
        map(_is_fully_known, (*only_own, *only_theirs))
    )


def _is_fully_known(partition: Partition) -> bool:
    return partition.partitioning.kind == "random" and _is_constant(partition.partitioning.key)


def _is_constant(key: Hashable) -> bool:
    if isinstance(key, (tuple, frozenset)):
        return all(map(_is_constant, key))
    return key is None or isinstance(key, (str, int, float, RowSource, Partitioning))


def _may_be_same_file(own: Subset, theirs: Subset) -> bool:
    """Two programs name one file differently, unless both names are known or they state different roles."""
    first, second = own.source, theirs.source
    if None not in (first.role, second.role) and first.role != second.role:
        return False
    names = {posixpath.basename(source.path or "*") for source in (first, second)}
    return len(names) == 1 or any(set(name) & set("*(") for name in names)
