"""Which fixes can be made together, so that a file is not rewritten and checked once for each finding."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeGuard

from heldout.findings import Finding
from heldout.fixes.edits import Edit, Insert, Move, Remove, Replace, ReplaceStatement
from heldout.fixes.planning import plan
from heldout.fixes.program import Program
from heldout.location import Location

Line = tuple[int, int]  # a cell, and a line in it


class Fix(NamedTuple):
    finding: Finding
    edits: list[Edit]


def independent_fixes(program: Program, findings: Iterable[Finding]) -> Iterator[Fix]:
    """Of findings in the order of the file. Those that an earlier fix may affect wait for the next round."""
    reached = rearranged = edited = (0, 0)  # how far down the earlier fixes have gone
    added: set[tuple[ast.AST, str]] = set()
    fixes = [Fix(finding, edits) for finding in findings if (edits := plan(program, finding))]
    # The other fixes need the split as it is written, so those that replace it come last.
    early_fixes = [fix for fix in fixes if not any(isinstance(edit, ReplaceStatement) for edit in fix.edits)]
    for finding, _ in early_fixes or fixes:
        edits = plan(program, finding)  # again, to avoid the names that the earlier fixes have reserved
        statements = _statements(program, edits)
        spans = [program.source.location(statement) for statement in statements]
        top, bottom = _extent(spans)
        splits = [stop.at for stop in finding.evidence if stop.stage == "split"]
        first, last = _extent([*spans, finding.at, *(at for at in splits if at.path == finding.at.path)])
        shared = {(program.parents[edit.node], edit.shared) for edit in edits if _is_shared(edit)}

        # Fixes that only reword one statement each may lie on each other's way to the split.
        rewords = len(statements) == 1 and all(isinstance(edit, Replace) for edit in edits)
        is_clear = first > rearranged and top > edited if rewords else first > reached
        if is_clear and added.isdisjoint(shared):
            for edit in edits:
                program.reserve(() if isinstance(edit, Remove) else re.findall(r"\w+", edit.code))
            yield Fix(finding, edits)
        added |= shared
        reached, edited = max(reached, last), max(edited, bottom)
        rearranged = rearranged if rewords else max(rearranged, last)


def _is_shared(edit: Edit) -> TypeGuard[Insert]:
    return isinstance(edit, Insert) and bool(edit.shared)


def _statements(program: Program, edits: list[Edit]) -> set[ast.stmt]:
    touched = {program.statement(edit.node) for edit in edits if not _is_shared(edit)}
    return touched | {edit.anchor for edit in edits if isinstance(edit, Move)}


def _extent(spans: list[Location]) -> tuple[Line, Line]:
    return (
        min((at.cell or 0, at.line) for at in spans),
        max((at.cell or 0, at.end_line or at.line) for at in spans),
    )
