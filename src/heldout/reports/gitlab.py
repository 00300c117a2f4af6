"""GitLab's code quality report."""

import json

from heldout.findings import UNVERIFIED, Finding, Problem, Report
from heldout.reports.annotations import PROBLEM_NAME, compute_fingerprints, format_explanation, prefix_cell
from heldout.reports.context import Context
from heldout.reports.unverified import Group, group_unverified
from heldout.reports.wording import describe_cost

_SEVERITIES = {"error": "critical", "warning": "major", "note": "info"}


def render(report: Report, context: Context) -> str:
    diagnostics: list[Finding | Problem] = [*report.findings, *report.problems]
    pairs = zip(diagnostics, compute_fingerprints(diagnostics, context), strict=True)
    entries = [_encode_diagnostic(diagnostic, fingerprint, context) for diagnostic, fingerprint in pairs]
    groups = group_unverified(report, per_file=True)
    for group, fingerprint in zip(
        groups, compute_fingerprints((group.to_finding() for group in groups), context), strict=True
    ):
        entries.append(_encode_group(group, fingerprint, context))
    return json.dumps(entries, indent=2) + "\n"


def _encode_group(group: Group, fingerprint: str, context: Context) -> dict[str, object]:
    details = group.describe(context)
    return {
        "description": " | ".join([prefix_cell(group.at, f"Unverified: {group.message}"), *details]),
        "check_name": UNVERIFIED,
        "severity": "major" if group.is_failure else "info",
        "fingerprint": fingerprint,
        "location": {"path": context.relative(group.at.path), "lines": {"begin": context.raw_line(group.at)}},
        "content": {"body": "\n".join(details)},
    }


def _encode_diagnostic(
    diagnostic: Finding | Problem, fingerprint: str, context: Context
) -> dict[str, object]:
    at = diagnostic if isinstance(diagnostic, Problem) else diagnostic.at
    entry: dict[str, object] = {
        "fingerprint": fingerprint,
        "location": {"path": context.relative(at.path), "lines": {"begin": context.raw_line(at)}},
    }
    if isinstance(diagnostic, Problem):
        return {
            "description": prefix_cell(at, diagnostic.message),
            "check_name": PROBLEM_NAME,
            "severity": "major",
            **entry,
        }
    # A merge request shows the description and nothing else.
    cost = f" ({describe_cost(diagnostic.cost)})" if diagnostic.cost else ""
    return {
        "description": prefix_cell(at, f"{diagnostic.code} {diagnostic.message}{cost}. {diagnostic.remedy}"),
        "check_name": diagnostic.code,
        "severity": _SEVERITIES[diagnostic.level],
        **entry,
        "content": {"body": "\n".join(format_explanation(diagnostic, context))},
    }
