"""Whether a run has evidence that two tables share no rows.

Tables that were rebuilt outside the observed calls can share rows although no fingerprint matches.
"""

from heldout.runtime.replay.lineage import TableLineage
from heldout.runtime.replay.row_replay import RowReplay
from heldout.tables.arrays import isin_sorted, sort_unique


def is_overlap_known(run: RowReplay, test_lineage: TableLineage, train_lineage: TableLineage) -> bool:
    split = test_lineage.rows.origin.split
    return (
        bool(test_lineage.rows.overlaps(train_lineage.rows))
        or (split is not None and split == train_lineage.rows.origin.split)
        or test_lineage.rows.allocations == train_lineage.rows.allocations
        or any(test_lineage.rows.within(rows) for rows in run.declared if rows.origin.set_aside)
        or _has_disjoint_index(test_lineage, train_lineage)
        or (test_lineage.namespace is not None and test_lineage.namespace == train_lineage.namespace)
        or (
            bool(test_lineage.parents or train_lineage.parents)
            and all(
                is_overlap_known(run, test_parent, train_parent)
                for test_parent in test_lineage.parents or (test_lineage,)
                for train_parent in train_lineage.parents or (train_lineage,)
            )
        )
    )


def _has_disjoint_index(test_lineage: TableLineage, train_lineage: TableLineage) -> bool:
    """Whether they are views of different parts of one array, or frames with different index labels."""
    test_table, train_table = test_lineage.source, train_lineage.source
    if not (test_table.index and train_table.index) or (test_table.index[0], test_table.width) != (
        train_table.index[0],
        train_table.width,
    ):
        return False
    assert test_table.index_labels is not None and train_table.index_labels is not None
    return not isin_sorted(sort_unique(test_table.index_labels), train_table.index_labels).any()
