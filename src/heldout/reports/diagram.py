"""Lay out a finding's flow of rows: training rows on the left, held-out rows on the right."""

from itertools import pairwise
from typing import NamedTuple

from heldout.findings import Finding, Stage
from heldout.reports.flow import get_primary_evidence, list_flow_evidence, steps_follow_split

BOX_WIDTH, BOX_HEIGHT, WIDTH = 128, 34, 340
_LEFT, _MIDDLE, _RIGHT = 90, 170, 250
_ROW_HEIGHT, _BEND = 62, 24

TITLES: dict[Stage, str] = {
    "source": "Load",
    "step": "Preprocess",
    "resample": "Resample",
    "split": "Split",
    "file": "Save",
    "call": "Call",
    "fit": "Fit",
    "evaluation": "Score",
    "choice": "Choose",
}
_OVERLAP_CODES = ("HO201", "HO203", "HO402", "HO403")
_MANUAL_CHOICE_CODES = ("HO304", "HO306")


class Box(NamedTuple):
    x: int  # of its middle
    y: int  # of its top
    title: str
    kind: str  # "rows", "stop" or "blamed"
    numbers: tuple[int, ...] = ()  # of the excerpts that it stands for


class Arrow(NamedTuple):
    path: str
    leaks: bool


class Diagram(NamedTuple):
    boxes: list[Box]
    arrows: list[Arrow]
    height: int


def lay_out_diagram(finding: Finding) -> Diagram:
    numbered = list(enumerate(list_flow_evidence(finding), 1))
    blamed = get_primary_evidence(finding)
    boxes: list[Box] = []

    def add(x: int, title: str, stage: Stage | None = None, beside: Box | None = None) -> Box:
        numbers = tuple(number for number, evidence in numbered if evidence.stage == stage)
        y = beside.y if beside else boxes[-1].y + _ROW_HEIGHT if boxes else 4
        kind = "blamed" if stage == blamed.stage else "rows" if stage in (None, "source") else "stop"
        boxes.append(Box(x, y, title, kind, numbers))
        return boxes[-1]

    present = {evidence.stage for _, evidence in numbered}
    early: list[Stage] = ["split"] if steps_follow_split(finding) else ["step", "resample", "split"]
    is_loaded_separately = "source" in present and "split" not in present
    trunk = [add(_MIDDLE, "All rows", None if is_loaded_separately else "source")]
    trunk += [add(_MIDDLE, TITLES[stage], stage) for stage in early if stage in present]

    if finding.code == "HO204":  # nothing is held out
        trunk += [add(_MIDDLE, TITLES[stage], stage) for stage in ("fit", "evaluation")]
        arrows = [Arrow(_create_downward_path(*pair), pair[0].kind == "blamed") for pair in pairwise(trunk)]
        return _create_diagram(
            boxes, [*arrows, Arrow(_create_bypass_path(trunk[0], trunk[-1], WIDTH - 50), True)]
        )

    training = add(_LEFT, "Training rows")
    held_out = add(_RIGHT, "Held-out rows", "source" if is_loaded_separately else None, beside=training)
    fit = add(_LEFT, TITLES["fit"], "fit")
    late = [add(_RIGHT, TITLES["step"], "step", beside=fit)] if steps_follow_split(finding) else []
    score = add(_RIGHT, TITLES["evaluation"], "evaluation")
    training_path, test_path = [*trunk, training, fit, score], [trunk[-1], held_out, *late, score]

    leak: list[Box] = []
    extra: list[Arrow] = []
    if "choice" in present or finding.code in _MANUAL_CHOICE_CODES:
        choice = add(_LEFT, TITLES["choice"] if "choice" in present else "You choose", "choice")
        leak = test_path[1:]
        extra = [
            Arrow(_create_downward_path(score, choice), True),
            Arrow(_create_bypass_path(choice, fit, 2), True),
        ]
    elif late:
        leak = test_path[1:]
    elif finding.code in _OVERLAP_CODES:
        leak, extra = [fit, score], [Arrow(_create_downward_path(held_out, fit), True)]
    elif start := next((box for box in training_path if box.kind == "blamed"), None):
        leak = training_path[training_path.index(start) :]
        if finding.code.startswith(("HO1", "HO2")):
            extra = [Arrow(_create_bypass_path(held_out, start, WIDTH - 2), True)]

    leaking = set(pairwise(leak))
    arrows = [
        Arrow(_create_downward_path(*pair), pair in leaking)
        for box_path in (training_path, test_path)
        for pair in pairwise(box_path)
    ]
    if finding.level == "note":  # advice, not a leak
        return _create_diagram(boxes, [arrow._replace(leaks=False) for arrow in (*arrows, *extra)])
    return _create_diagram(boxes, [*arrows, *extra])


def _create_diagram(boxes: list[Box], arrows: list[Arrow]) -> Diagram:
    return Diagram(boxes, sorted(arrows, key=lambda arrow: arrow.leaks), boxes[-1].y + BOX_HEIGHT + 4)


def _create_downward_path(start: Box, end: Box) -> str:
    """An arrow between columns starts and ends off-centre, to avoid the vertical arrows."""
    offset = 0 if start.x == end.x else 30 if start.x < end.x else -30
    x1, y1, x2, y2 = start.x + offset, start.y + BOX_HEIGHT, end.x - offset, end.y - 2
    return f"M{x1} {y1}C{x1} {y1 + _BEND // 2} {x2} {y2 - _BEND} {x2} {y2}"


def _create_bypass_path(start: Box, end: Box, via: int) -> str:
    """Connect the sides of two boxes, around the boxes between them."""
    side = BOX_WIDTH // 2 if via > _MIDDLE else -BOX_WIDTH // 2
    y1, y2 = start.y + BOX_HEIGHT // 2, end.y + BOX_HEIGHT // 2
    return f"M{start.x + side} {y1}H{via}V{y2}H{end.x + side + side // 32}"
