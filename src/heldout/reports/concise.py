"""One line for each finding, and for each group of unverified evaluations."""

from heldout.errors import printable
from heldout.findings import MAX_SHOWN_CALLS, UNVERIFIED, Finding, Report
from heldout.reports.context import Context
from heldout.reports.terminal import apply_style, format_footer, format_problems
from heldout.reports.unverified import Group, group_unverified, limit_groups
from heldout.reports.wording import describe_cost

_MAX_GROUPS = 20


def render(report: Report, context: Context) -> str:
    lines = [_format_finding(finding, context) for finding in report.findings]
    groups, remark = limit_groups(group_unverified(report), _MAX_GROUPS)
    lines += [_format_group(group, context) for group in groups]
    lines += [remark] if remark else []
    return "\n".join([*lines, *format_problems(report, context), *format_footer(report, context)]) + "\n"


def _format_group(group: Group, context: Context) -> str:
    location = apply_style(context.place(group.at), "strong", context)
    details = " | ".join([printable(group.message), *group.describe(context)])
    return f"{location}: {apply_style(UNVERIFIED, group.level, context)}: {details}"


def _format_finding(finding: Finding, context: Context) -> str:
    location = apply_style(context.place(finding.at), "strong", context)
    title = apply_style(f"{finding.level}[{finding.code}]", finding.level, context)
    cost = f" ({describe_cost(finding.cost)})" if finding.cost else ""
    text = printable(finding.message + cost + _format_calls(finding, context))
    return f"{location}: {title}{' [*]' if finding.fixable else ''} {text}"


def _format_calls(finding: Finding, context: Context) -> str:
    calls = [context.place(mistake.call.at) for mistake in finding.mistakes if mistake.call]
    if len(calls) > MAX_SHOWN_CALLS:
        calls[MAX_SHOWN_CALLS:] = [f"and {len(calls) - MAX_SHOWN_CALLS:,} more"]
    return f" (called from {', '.join(calls)})" if calls else ""
