"""Lay out the diagram of a program: a column for each set of rows, and time running downwards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from heldout.diagrams import Diagram, Node, NodeKind
from heldout.findings import Report
from heldout.location import Location
from heldout.reports.context import Context

BOX_WIDTH, BOX_HEIGHT = 212, 40
MAX_DIAGRAMS, MAX_NODES, MAX_OPEN_DIAGRAMS = 300, 150, 4
_MARGIN, _COLUMN_WIDTH, _GAP, _BRANCH_GAP = 190, 232, 14, 30
_MAX_CHARACTERS, _MAX_LOCATION_CHARACTERS = 28, 27
_STATUSES = ("leaking", "unverified", "verified")
_VERBS: dict[NodeKind, str] = {
    "rows": "",
    "split": "Split",
    "step": "Learn",
    "resample": "Resample",
    "file": "Save",
    "fit": "Fit",
    "choice": "Choose",
    "evaluation": "Score",
}


class Box(NamedTuple):
    node: Node
    x: int  # of its middle
    y: int  # of its top
    verb: str
    title: str
    tag: str  # the verdict, or the code of the rule that blames it
    detail: str
    location: str
    tooltip: list[str]
    finding_number: int | None  # from 1, if that finding is on the page


class Drawing(NamedTuple):
    boxes: list[Box]
    lines: list[tuple[str, str]]  # a CSS class and a path
    width: int
    height: int
    omitted_count: int


def list_diagrams(report: Report) -> list[Diagram]:
    """Return those with the worst verdict first."""
    return sorted(
        report.diagrams, key=lambda one: ([not count for _, count in count_verdicts(one)], one.program)
    )


def count_verdicts(diagram: Diagram) -> list[tuple[str, int]]:
    counts = Counter(node.status for node in diagram.nodes if node.kind == "evaluation")
    return [(status, counts[status]) for status in _STATUSES]


def lay_out_program(diagram: Diagram, report: Report, context: Context) -> Drawing:
    rows = list(_group_rows(diagram.nodes[:MAX_NODES]))
    last_uses = {
        lane: index for index, row in enumerate(rows) for node in row for lane in (*node.inputs, node.lane)
    }
    columns: dict[int | None, int] = {}  # of the lanes that later rows use
    ends: dict[int | None, tuple[int, int]] = {}  # the last point of each lane
    boxes: list[Box] = []
    lines: list[tuple[str, str]] = []
    bottom = 4 - _GAP

    for index, row in enumerate(rows):
        is_branch = row[0].kind == "rows" and bool(row[0].inputs)
        y = bottom + (_BRANCH_GAP if is_branch else _GAP)
        # A lane that ends here gives its column to the lanes that derive from it.
        freed = [lane for lane in columns if lane is None or last_uses[lane] < index + is_branch]
        preferred = [columns[lane] for lane in row[0].inputs if lane in freed]
        columns = {lane: column for lane, column in columns.items() if lane not in freed}
        for node in row:
            if node.lane not in columns:
                candidates = (*preferred, *range(len(columns) + 1))
                columns[node.lane] = next(one for one in candidates if one not in columns.values())
            x = _MARGIN + columns[node.lane] * _COLUMN_WIDTH + BOX_WIDTH // 2
            for lane in node.inputs:
                if node.kind == "rows":
                    lines.append(("lane", _create_branch_path(ends[lane], bottom, x, y)))
                elif lane != node.lane:
                    lines += _create_model_lines(ends[lane], x, y + BOX_HEIGHT // 2)
                    ends[lane] = ends[lane][0], y + BOX_HEIGHT // 2
            if node.lane is not None and node.lane in ends:
                lines.append(("lane", f"M{x} {ends[node.lane][1]}V{y}"))
            ends[node.lane] = x, y + BOX_HEIGHT
            boxes.append(_create_box(node, x, y, diagram.program, report, context))
        bottom = y + BOX_HEIGHT
    width = max((box.x for box in boxes), default=0) + BOX_WIDTH // 2 + 4
    return Drawing(boxes, lines, width, bottom + 4, len(diagram.nodes) - len(boxes))


def _group_rows(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """The parts of a split stand side by side. Every other node has a row of its own."""
    parts: list[Node] = []
    for previous, node in zip((None, *nodes), nodes, strict=False):
        follows_split = bool(parts) or (previous is not None and previous.kind == "split")
        if follows_split and node.kind == "rows" and (not parts or node.inputs == parts[0].inputs):
            parts.append(node)
            continue
        yield from filter(None, [parts, [node]])
        parts = []
    yield from filter(None, [parts])


def _create_branch_path(start: tuple[int, int], bend_y: int, x: int, y: int) -> str:
    """Bend only between two rows, where there is no box."""
    middle_y = (bend_y + y) // 2
    return f"M{start[0]} {start[1]}V{bend_y}C{start[0]} {middle_y} {x} {middle_y} {x} {y}"


def _create_model_lines(start: tuple[int, int], x: int, y: int) -> list[tuple[str, str]]:
    """Connect the lane that a model was trained on to the side of the box that scores it."""
    side = x + (BOX_WIDTH // 2 + 2) * (1 if start[0] > x else -1)
    return [("lane", f"M{start[0]} {start[1]}V{y}"), ("model", f"M{start[0]} {y}H{side}")]


def _create_box(node: Node, x: int, y: int, program: str, report: Report, context: Context) -> Box:
    verb, tag = _VERBS[node.kind], node.code or (node.status if node.kind == "evaluation" else "")
    tag = f"{node.status} {node.code}" if node.code and node.status else tag
    location = context.place(node.at).rpartition(":")[0] if node.at else ""
    numbers = (
        number
        for number, finding in enumerate(report.findings if node.code else (), 1)
        if finding.code == node.code
        and node.at in (finding.at, *(evidence.at for evidence in finding.evidence))
    )
    title = _truncate(node.title, _MAX_CHARACTERS - len(verb) - bool(verb))
    detail = _truncate(node.detail, _MAX_CHARACTERS + 2 - len(tag) - bool(tag))
    tooltip = list(filter(None, (f"{verb} {node.title}".strip(), tag, node.detail, location)))
    return Box(
        node, x, y, verb, title, tag, detail, _format_location(node.at, program), tooltip, next(numbers, None)
    )


def _format_location(at: Location | None, program: str) -> str:
    if at is None:
        return ""
    if at.path == program:
        return f"cell {at.cell}, line {at.line}" if at.cell else f"line {at.line}"
    position = f":cell {at.cell}:{at.line}" if at.cell else f":{at.line}"
    return _truncate(PurePath(at.path).name, _MAX_LOCATION_CHARACTERS - len(position)) + position


def _truncate(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"
