"""The default terminal report: each finding with its code, labelled."""

import unicodedata
from collections.abc import Iterator
from textwrap import wrap
from typing import NamedTuple

from heldout.errors import printable
from heldout.findings import UNVERIFIED, Finding, Report
from heldout.location import Location
from heldout.reports.context import Context
from heldout.reports.excerpts import MarkedLine, extract_excerpt
from heldout.reports.terminal import apply_style, format_footer, format_problems
from heldout.reports.unverified import Group, group_unverified, limit_groups
from heldout.reports.wording import list_advice

_WIDTH = 104
_MAX_GROUPS = 10


class _Label(NamedTuple):
    at: Location
    text: str
    underline: str
    style: str


def render(report: Report, context: Context) -> str:
    blocks = [list(format_finding(finding, context)) for finding in report.findings]
    if report.protocol:
        heading = apply_style("Observed protocol:", "strong", context)
        blocks.append([heading, *(f"  {printable(line)}" for line in report.protocol)])
    groups, remark = limit_groups(group_unverified(report), _MAX_GROUPS)
    blocks += [list(format_group(group, context)) for group in groups]
    blocks.append([remark] if remark else [])
    blocks.append(list(format_problems(report, context)))
    blocks.append(list(format_footer(report, context)))
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def format_finding(finding: Finding, context: Context) -> Iterator[str]:
    title = apply_style(f"{finding.level}[{finding.code}]", finding.level, context)
    yield f"{title}: {apply_style(finding.message, 'strong', context)}"

    yield from format_evidence(finding, context)
    margin = _get_margin(finding)
    for heading, sentence in list_advice(finding):
        first, *rest = wrap(printable(sentence), _WIDTH, break_long_words=False, break_on_hyphens=False)
        yield f"{margin} {apply_style('=', 'frame', context)} {apply_style(heading, 'strong', context)}: {first}"
        yield from (f"{margin}   {' ' * len(heading)}  {line}" for line in rest)


def format_evidence(finding: Finding, context: Context) -> Iterator[str]:
    if finding.is_about_files:
        yield f" {apply_style('-->', 'frame', context)} {printable(context.relative(finding.at.path))}"
        return
    labels = [_Label(finding.at, finding.label, "^", finding.level)]
    labels += [_Label(evidence.at, evidence.message, "-", "frame") for evidence in finding.evidence]
    by_cell: dict[tuple[str, int | None], list[_Label]] = {}
    for label in labels:
        by_cell.setdefault((label.at.path, label.at.cell), []).append(label)

    margin = _get_margin(finding)
    for index, group in enumerate(by_cell.values()):
        arrow = apply_style(":::" if index else "-->", "frame", context)
        yield f"{margin}{arrow} {printable(context.place(group[0].at))}"
        yield from _format_snippet(group, len(margin), context)


def _get_margin(finding: Finding) -> str:
    """As wide as the highest line number."""
    spans = (finding.at, *(evidence.at for evidence in finding.evidence))
    return " " * len(str(max(at.end_line or at.line for at in spans)))


def _format_snippet(labels: list[_Label], margin: int, context: Context) -> Iterator[str]:
    def format_gutter(number: int | str = "") -> str:
        return apply_style(f"{number:>{margin}} |", "frame", context)

    marks: list[tuple[MarkedLine, _Label]] = []
    for label in labels:
        lines = extract_excerpt(label.at, context) or [MarkedLine(label.at.line, "", "", "")]
        marks += [(line, label if line is lines[-1] else label._replace(text="")) for line in lines]

    yield format_gutter()
    shown = (0, "")
    for line, label in sorted(marks, key=lambda mark: mark[0].number):
        if not line.marked:
            yield f"{format_gutter(line.number)} {apply_style(f'({label.text})', label.style, context)}"
            continue
        code = line.before + line.marked + line.after
        if (line.number, code) != shown:
            if shown[0] and line.number > shown[0] + 1:
                yield apply_style("...", "frame", context)
            yield f"{format_gutter(line.number)} {code}"
            shown = line.number, code
        underline = f"{label.underline * _measure_width(line.marked)} {label.text}".rstrip()
        yield f"{format_gutter()} {' ' * _measure_width(line.before)}{apply_style(underline, label.style, context)}"
    yield format_gutter()


def _measure_width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.category(char) == "Mn" for char in text)


def format_group(group: Group, context: Context) -> Iterator[str]:
    yield f"{apply_style(UNVERIFIED, group.level, context)}: {apply_style(group.message, 'strong', context)}"
    for heading, at, text in group.list_rows(context):
        location = f"{apply_style(context.place(at), 'strong', context)}  " if at else ""
        yield f"{apply_style(f'{heading:>12}', 'frame', context)}: {location}{printable(text)}".rstrip()
