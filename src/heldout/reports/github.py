"""GitHub Actions workflow commands, which become annotations."""

from collections.abc import Mapping

from heldout.errors import printable
from heldout.findings import UNVERIFIED, Report
from heldout.location import Location
from heldout.reports.annotations import PROBLEM_NAME, format_explanation, prefix_cell
from heldout.reports.context import Context
from heldout.reports.unverified import group_unverified
from heldout.reports.wording import format_headline, format_totals, list_notices

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_MESSAGE = str.maketrans(_IN_MESSAGE)
_PROPERTY = str.maketrans(_IN_MESSAGE | {":": "%3A", ",": "%2C"})


def render(report: Report, context: Context) -> str:
    lines = []
    for finding in report.findings:
        # The job's log shows only the message, so it starts with the location.
        headline = printable(f"{context.place(finding.at)}: {finding.code} {finding.message}")
        properties = {
            "title": f"heldout {finding.code} ({finding.name})",
            **_encode_span(finding.at, context),
        }
        message = "\n".join([headline, *format_explanation(finding, context)])
        lines.append(_format_command(_COMMANDS[finding.level], properties, message))
    for group in group_unverified(report, per_file=True):
        headline = printable(f"{context.place(group.at)}: {UNVERIFIED}: {group.message}")
        properties = {"title": f"heldout ({UNVERIFIED})", **_encode_span(group.at, context)}
        lines.append(
            _format_command(
                _COMMANDS[group.level], properties, "\n".join([headline, *group.describe(context)])
            )
        )
    for problem in report.problems:
        properties = {
            "title": f"heldout ({PROBLEM_NAME})",
            "file": context.relative(problem.path),
            "line": context.raw_line(problem),
        }
        message = f"{printable(context.relative(problem.path))}: {prefix_cell(problem, problem.message)}"
        lines.append(_format_command("error", properties, message))
    lines += [
        _format_command("notice", {"title": "heldout"}, printable(notice)) for notice in list_notices(report)
    ]
    return "\n".join([*lines, format_headline(report), format_totals(report)]) + "\n"


def _encode_span(at: Location, context: Context) -> dict[str, str | int]:
    span: dict[str, str | int] = {"file": context.relative(at.path), "line": context.raw_line(at)}
    if at.end_line and at.end_line != at.line:
        span["endLine"] = context.raw_line(at._replace(line=at.end_line))
    elif at.cell is None:
        span |= {"col": at.column, "endColumn": at.end_column or at.column}
    return span


def _format_command(name: str, properties: Mapping[str, str | int], message: str) -> str:
    property_text = ",".join(
        f"{key}={printable(str(value).translate(_PROPERTY))}" for key, value in properties.items()
    )
    return f"::{name} {property_text}::{message.translate(_MESSAGE)}"
