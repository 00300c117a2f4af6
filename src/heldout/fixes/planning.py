"""Choose the fix for a finding."""

import ast
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from heldout.findings import Finding
from heldout.fixes.assertions import require_no_value_assertions
from heldout.fixes.edits import ITSELF, AddParameter, Edit, Insert, Move, NoFix, Remove, Replace, require
from heldout.fixes.program import Program
from heldout.fixes.readers import require_no_opaque_code
from heldout.libraries import Libraries
from heldout.sources import Source
from heldout.static.analysis import analyse
from heldout.static.facts import Facts

Planner = Callable[[Program, Finding], list[Edit]]

# For each rule, the module and name of each planner. The first that applies is taken, so the plainest comes first.
_BEFORE_FOLDS = ("pipelines:move_into_pipeline", "fold_steps:learn_in_each_fold")
_BEFORE_SPLIT = (
    "after_split:fit_on_training_part",
    "after_split:fit_on_training_operand",
    "after_split:transform_both_sides",
    "in_place:learn_from_training_rows",
    *_BEFORE_FOLDS,
)
_CHOICE = ("parts:choose_on_existing_part", "validation:choose_on_validation_rows")
_PLANNERS = {
    "HO101": _BEFORE_SPLIT,
    "HO102": _BEFORE_SPLIT,
    "HO103": _BEFORE_FOLDS,
    "HO104": ("reuse:transform_only", "reuse:transform_with_same_object", "reuse:fill_from_training"),
    "HO201": (
        "splits:shuffle_once",
        "parts:train_on_training_part",
        "splits:repeat_split",
        "splits:shorten_training_slice",
    ),
    "HO202": ("resampling:resample_training_side", "pipelines:move_into_pipeline"),
    "HO203": ("fold_models:copy_initial_state", "fold_models:build_in_each_fold"),
    "HO301": ("after_split:fit_on_training_part", *_CHOICE),
    "HO302": _CHOICE,
    "HO303": _CHOICE,
    "HO401": ("labels:drop_label",),
    "HO404": ("splits:split_in_order",),
}


def list_planners(code: str) -> Iterator[Planner]:
    # Each is imported when its turn comes: all of them would slow the check of a short script.
    return (resolve_name(f"heldout.fixes.{name}") for name in _PLANNERS[code])


def collect_facts(programs: Iterable[Source], libraries: Libraries, read: Callable[[Path], Source]) -> Facts:
    facts = Facts()
    for program in programs:
        analyse(program, libraries, read, facts=facts)
    return facts


def fixable_among(
    findings: list[Finding],
    source: Source,
    libraries: Libraries,
    facts: Facts,
    external_names: Container[str],
) -> set[Finding]:
    if not (findings := [finding for finding in findings if _may_have_fix(finding, source)]):
        return set()
    try:
        program = Program(source, libraries, facts, external_names)
    except RecursionError:
        return set()
    fixable = {finding for finding in findings if plan(program, finding)}
    program.memo.clear()  # it points back at the program, which would keep the tree until a collection
    return fixable


def _may_have_fix(finding: Finding, source: Source) -> bool:
    """A look at the text, which spares many files the indexing."""
    lines = {one.stage: source.line(one.at.cell, one.at.line) for one in finding.evidence}
    return (
        "split" in lines
        or "cross_val" in lines.get("evaluation", "")
        or finding.code in ("HO104", "HO201", "HO302", "HO404")
    )


def plan(program: Program, finding: Finding) -> list[Edit]:
    """Empty where no fix is known to be safe."""
    for planner in () if program.source.is_lenient else list_planners(finding.code):
        with suppress(NoFix, RecursionError):
            edits = planner(program, finding)
            _require_common_preconditions(program, finding, edits)
            return edits
    return []


def _require_common_preconditions(program: Program, finding: Finding, edits: list[Edit]) -> None:
    require(not program.mentions("precomputed"), "a table's columns may stand for its rows")
    for edit in edits:
        _require_editable(program, edit)
    statements = {
        program.statement(edit.node) for edit in edits if not isinstance(edit, (Insert, AddParameter))
    }
    for statement in statements:
        require_no_value_assertions(program, statement)
    locations = [program.source.location(statement) for statement in statements]
    locations += [
        one.at for one in finding.evidence if one.stage == "split" and one.at.path == str(program.source.path)
    ]
    require_no_opaque_code(program, [*locations, program.source.location(edits[-1].node)])


def _require_editable(program: Program, edit: Edit) -> None:
    source = program.source
    for node in (edit.node, edit.anchor) if isinstance(edit, Move) else (edit.node,):
        at = source.location(node)
        program.fragments.at(source.location(program.top(node)))
        if isinstance(node, ast.stmt):
            before = source.line(at.cell, at.line)[: at.column - 1]
            after = source.line(at.cell, at.end_line or at.line)[(at.end_column or 1) - 1 :].strip()
            require(not before.strip() and after[:1] in ("", "#"), "the statement shares its line")
    if isinstance(edit, (Move, Remove)) or (isinstance(edit, Replace) and ITSELF not in edit.code):
        written = source.segment(edit.node)
        require("\n" not in written or "#" not in written, "a comment inside it would be lost")
