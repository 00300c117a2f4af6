"""Leave a step where it is, and let it learn from the training rows alone.

Every variable keeps its shape and type, so other code may stand between the step and the split.
"""

import ast
from functools import reduce
from itertools import islice

from heldout.findings import Finding
from heldout.fixes.alignment import Alignment, Sequence, get_alignment
from heldout.fixes.bindings import resolve_value
from heldout.fixes.calls import (
    PlainSplit,
    as_split,
    get_evidence_node,
    get_indexed_table,
    is_plain_split,
    require_no_later_folds,
)
from heldout.fixes.containers import infer_container
from heldout.fixes.cuts import format_training_slice
from heldout.fixes.edits import ITSELF, Edit, NoFix, require
from heldout.fixes.effects import find_dependents, find_later_readers, get_callee_name
from heldout.fixes.in_functions import ROWS_PARAMETER, Chain, list_chains, pass_indices
from heldout.fixes.index_split import get_training_indices, select_rows
from heldout.fixes.program import Program, memoize
from heldout.fixes.randomness import has_fixed_seed
from heldout.fixes.row_preservation import is_pure, list_row_operands
from heldout.fixes.statistics import STATISTICS, Learner, as_learner

_ELEMENTWISE = frozenset(
    {
        "len",
        "print",
        "isna",
        "isnull",
        "notna",
        "notnull",
        "where",
        "mask",
        "dropna",
        "exp",
        "boxcox1p",
        "groupby",
    }
)


def learn_from_training_rows(program: Program, finding: Finding) -> list[Edit]:
    """`df.age.median()` becomes `df.age.iloc[train_indices].median()`, and a transformer's fit likewise."""
    call, split = program.node_at(finding.at), get_evidence_node(program, finding, "split")
    if not isinstance(call, ast.Call):
        raise NoFix("the step is not a call")
    learners = [as_learner(program, call)]
    chains = list_chains(program, finding, call, split)

    def enter(chain: Chain) -> Alignment:
        return reduce(Alignment.enter, chain, get_alignment(program, split))

    aligned, table = enter(chains[0]), learners[0].tables[0]
    rows = aligned.rows(table)
    if not get_callee_name(call).startswith("fit"):
        learners += _list_other_statistics(program, call, aligned, rows)
    tables = [one for learner in learners for one in learner.tables]
    require_aligned(program, aligned, tables, rows)

    if not (isinstance(split, ast.Call) and is_plain_split(program, split)):
        require_no_later_folds(program, finding, program.statement(call))
        suffix = format_training_slice(program, finding, tables, rows)
        require(not any(isinstance(one, ast.BinOp) for one in tables), "it would need parentheses")
        return [edit for learner in learners for edit in learner.restrict(lambda _: ITSELF + suffix)]
    chains = [chain for chain in chains if chain and enter(chain).rows(table) is rows]
    anchor = min((chain[0] for chain in chains), key=lambda one: one.lineno, default=table)
    indices, edits = get_training_indices(
        program, _find_equal_splits(program, finding, anchor, rows), anchor, rows
    )
    if chains:
        require(all(infer_container(program, one) != "list" for one in tables), "a list takes no slice")
        edits, indices = edits + pass_indices(program, chains, indices), ROWS_PARAMETER
    return edits + [
        edit
        for learner in learners
        for edit in learner.restrict(lambda one: select_rows(program, one, indices))
    ]


def require_aligned(
    program: Program, aligned: Alignment, tables: list[ast.expr], rows: Sequence | None
) -> None:
    """The positions of `rows` must select from each of `tables`."""
    for table in tables:
        require(aligned.rows(table) is rows, "the tables may have different rows")
        require(is_pure(program, table), "an argument has side effects")
        require(not _merges_columns(table), "the argument may have several rows for each row of the table")


def _merges_columns(table: ast.expr) -> bool:
    """`ravel` and `reshape` keep the rows of one column only."""
    for node in ast.walk(table):
        match node:
            case ast.Call(ast.Attribute(operand, "reshape" | "ravel")):
                columns = [part.slice for part in ast.walk(operand) if isinstance(part, ast.Subscript)]
                if not columns or not isinstance(columns[0], (ast.Constant, ast.Name)):
                    return True
    return False


def _list_other_statistics(
    program: Program, blamed: ast.Call, aligned: Alignment, rows: Sequence | None
) -> list[Learner]:
    """One finding stands for all the statistics of a line, as in `(X - X.mean()) / X.std()`."""
    learners = []
    for node in ast.walk(program.statement(blamed)):
        if not isinstance(node, ast.Call) or node is blamed or node.lineno != blamed.lineno:
            continue
        if get_callee_name(node) in STATISTICS:
            learners.append(as_learner(program, node))
            continue
        # Any other function of all rows would keep leaking once the finding is gone.
        arguments = [getattr(node.func, "value", None), *node.args]
        reads_rows = any(argument and aligned.rows(argument) is rows for argument in arguments)
        keeps_rows = list_row_operands(program, node) and not get_callee_name(node).startswith("fit")
        is_own = get_callee_name(node) != "groupby" or any(
            blamed in ast.walk(above) for above in islice(program.ancestors(node), 2, 4)
        )
        require(
            not reads_rows or keeps_rows or (get_callee_name(node) in _ELEMENTWISE and is_own),
            "the line has another step",
        )
    return learners


def _is_test_used(program: Program, call: ast.Call) -> bool:
    split = as_split(program, call)
    return any(find_later_readers(program, split.targets[-1], split.statement))


def _repeats_split(program: Program, split: ast.Call, other: ast.Call) -> bool:
    """Do both calls surely draw the same rows? That takes equal literal options and a fixed seed."""
    ours, theirs = (
        {
            option.arg: getattr(resolve_value(program, option.value), "value", option)
            for option in call.keywords
        }
        for call in (split, other)
    )
    return is_plain_split(program, other) and has_fixed_seed(program, split) and ours == theirs


def _require_no_unrelated_split(
    program: Program, step: ast.stmt, split: PlainSplit, aligned_calls: list[ast.Call]
) -> None:
    """The step's result must not reach a split of filtered or resampled rows, whose test rows differ."""
    others = [call for call in _list_splits(program, None) if call not in aligned_calls]
    if not others:
        return
    splitting = program.within(program.block(step), split.call)
    unrelated = set(find_dependents(program, step)) - {splitting, *find_dependents(program, splitting)}
    for call in others:
        require(unrelated.isdisjoint(program.ancestors(call)), "the result reaches a split of other rows")


@memoize
def _list_splits(program: Program, _: None) -> list[ast.Call]:
    return [
        node for node in program.parents if isinstance(node, ast.Call) and program.effect(node) == "split"
    ]


def _find_equal_splits(
    program: Program, finding: Finding, step: ast.expr, rows: Sequence | None
) -> list[PlainSplit]:
    """The splits of these rows, or of the first so many, that the step's result reaches. All must draw alike."""
    aligned = get_alignment(program, step)
    blamed: ast.AST | None = get_evidence_node(program, finding, "split")
    calls = [*rows.divisions, *rows.divisions_of_head] if rows else []
    while isinstance(blamed, ast.Call) and blamed not in calls and blamed.args:
        parent = aligned.rows(blamed.args[0])  # the held-out side may be split again
        # A validation set within the training side is excused by a clean test set, unless labels are read.
        is_excused = (
            parent and parent.split and finding.code == "HO101" and _is_test_used(program, parent.split)
        )
        blamed = parent.split if parent and (is_excused or not parent.is_training_side) else None
    if blamed is None or blamed not in calls:
        raise NoFix("the rows that are split are not known to be exactly these")
    split = as_split(program, blamed)

    user, _ = program.side_by_side(step, split.statement)
    require_no_later_folds(program, finding, user)
    others = [call for call in calls if call is not split.call]
    _require_no_unrelated_split(program, user, split, calls)
    reached = {user, *find_dependents(program, user)} if others else set()
    splits = [split]
    for other in dict.fromkeys(others):
        if reached.isdisjoint(program.ancestors(other)):
            continue
        if program.effect(other) == "split":
            require(_repeats_split(program, split.call, other), "the rows are split in several ways")
            if not any(get_indexed_table(program, call) for call in (split.call, other)):
                splits.append(as_split(program, other))
        else:  # folds are excused by a clean test set, unless the step reads labels
            require(finding.code == "HO101", "the labels would still reach the folds")
    return sorted(splits, key=lambda one: one.call.lineno)
