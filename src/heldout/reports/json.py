"""The report as data. Keys may be added within a version, but none changes its meaning."""

import json
from math import isfinite

from heldout.findings import Cost, Finding, Report, Verdict
from heldout.location import Location
from heldout.reports.context import Context
from heldout.reports.excerpts import get_source_line
from heldout.reports.unverified import Group, group_unverified


def render(report: Report, context: Context) -> str:
    document = {
        "version": 1,
        "findings": [_encode_finding(finding, context) for finding in report.findings],
        "problems": [
            {**problem._asdict(), "path": context.relative(problem.path)} for problem in report.problems
        ],
        "files": report.files,
        "comparisons": report.comparisons,
        "evaluations": report.evaluations,
        "untraced": [_encode_location(at, context) for at in report.untraced],
        "verdicts": [_encode_verdict(verdict, context) for verdict in report.verdicts],
        "unverified": [_encode_group(group, context) for group in group_unverified(report)],
        "assumed_disjoint": report.assumed_disjoint,
        "excluded_files": report.excluded_files,
        "skipped_cells": report.skipped_cells,
        "protocol": report.protocol,
        "notices": report.notices,
    }
    return json.dumps(document, indent=2) + "\n"


def _encode_finding(finding: Finding, context: Context) -> dict[str, object]:
    return {
        "code": finding.code,
        "name": finding.name,
        "level": finding.level,
        "message": finding.message,
        **_encode_location(finding.at, context),
        "label": finding.label,
        "why": finding.why,
        "remedy": finding.remedy,
        "fixable": finding.fixable,
        "seen_by": finding.seen_by,
        "evidence": [
            {"stage": evidence.stage, "message": evidence.message, **_encode_location(evidence.at, context)}
            for evidence in finding.evidence
        ],
        "calls": [_encode_location(one.call.at, context) for one in finding.mistakes if one.call],
        "cost": encode_cost(finding.cost),
        "columns": finding.columns,
        "details": finding.details,
    }


def _encode_verdict(verdict: Verdict, context: Context) -> dict[str, object]:
    return {
        **_encode_position(verdict.at, context),
        "status": verdict.status,
        "reason": verdict.reason,
        "stopped_at": verdict.stopped_at and _encode_position(verdict.stopped_at, context),
    }


def _encode_group(group: Group, context: Context) -> dict[str, object]:
    def encode_line(at: Location) -> dict[str, object]:
        return {**_encode_position(at, context), "source": get_source_line(at, context)}

    return {
        "level": group.level,
        "reason": group.reason,
        "remedy": group.remedy,
        "stopped_at": group.stopped_at and encode_line(group.stopped_at),
        "evaluations": [encode_line(verdict.at) for verdict in group.verdicts],
    }


def _encode_position(at: Location, context: Context) -> dict[str, object]:
    return {"path": context.relative(at.path), "cell": at.cell, "line": at.line, "column": at.column}


def _encode_location(at: Location, context: Context) -> dict[str, object]:
    return {**at._asdict(), "path": context.relative(at.path)}


def encode_cost(cost: Cost | None) -> dict[str, object] | None:
    if cost is None:
        return None
    return {
        **cost._asdict(),
        "reported": _encode_number(cost.reported),
        "honest": _encode_number(cost.honest),
        "interval": cost.interval and [_encode_number(end) for end in cost.interval],
    }


def _encode_number(value: float | None) -> float | None:
    """A score can be NaN, which JSON cannot hold."""
    return float(value) if value is not None and isfinite(value) else None
