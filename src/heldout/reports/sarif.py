"""SARIF 2.1.0, in the form that GitHub code scanning reads."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from heldout.catalogue import read_explanation
from heldout.errors import printable
from heldout.findings import UNVERIFIED, Finding, Problem, Report
from heldout.location import Location
from heldout.phrases import format_count
from heldout.reports.annotations import compute_fingerprints, prefix_cell
from heldout.reports.context import Context
from heldout.reports.flow import list_flow_evidence
from heldout.reports.json import encode_cost
from heldout.reports.line_hashes import hash_lines
from heldout.reports.unverified import Group, group_unverified
from heldout.reports.wording import format_totals, list_advice, list_notices
from heldout.sources import UnreadableSource, read_bytes

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MAX_RESULTS = 25_000  # GitHub rejects a run with more
_UNVERIFIED_SUMMARY = "heldout could not follow the rows of an evaluation, so a leak cannot be ruled out."

Json = dict[str, object]


def render(report: Report, context: Context) -> str:
    groups = {group.to_finding(): group for group in group_unverified(report, per_file=True)}
    findings = [*report.findings, *groups][:_MAX_RESULTS]
    notes = [*report.protocol, *list_notices(report), format_totals(report)]
    if omitted_count := len(report.findings) + len(groups) - len(findings):
        notes.append(
            f"Left out: {format_count(omitted_count, 'finding')} past the limit of {_MAX_RESULTS:,}."
        )
    notifications = [
        {
            "level": "error",
            "message": _encode_message(prefix_cell(problem, problem.message)),
            "locations": [_encode_location(problem, context)],
        }
        for problem in report.problems
    ]
    notifications += [{"level": "note", "message": _encode_message(printable(note))} for note in notes]

    line_hashes = _hash_primary_lines(findings, context)
    rules = {finding.code: finding for finding in findings}
    run = {
        "tool": {
            "driver": {
                "name": "heldout",
                "version": version("heldout"),
                "rules": [_encode_rule(rules[code], context) for code in sorted(rules)],
            }
        },
        # SARIF 3.20.21: a notification of level `error` means that the run failed.
        "invocations": [
            {"executionSuccessful": not report.problems, "toolExecutionNotifications": notifications}
        ],
        "columnKind": "unicodeCodePoints",
        "results": [
            _encode_result(finding, fingerprint, line_hashes[finding.at.path], context)
            | (_encode_group(groups[finding], context) if finding in groups else {})
            for finding, fingerprint in zip(findings, compute_fingerprints(findings, context), strict=True)
        ],
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _encode_rule(example: Finding, context: Context) -> Json:
    rule = context.rules.get(example.code)
    summary = rule.summary if rule else _UNVERIFIED_SUMMARY if example.code == UNVERIFIED else example.name
    text = (rule and rule.explanation) or read_explanation(example.code) or summary
    return {
        "id": example.code,
        "name": example.name,
        "shortDescription": {"text": summary[:1000]},
        "fullDescription": {"text": " ".join(text.partition("\n\n")[0].split())[:1000]},
        "help": {"text": text, "markdown": text},
        "defaultConfiguration": {"level": rule.level if rule else example.level},
        "properties": {"tags": ["correctness", "data-leakage"]},
    }


def _hash_primary_lines(findings: Sequence[Finding], context: Context) -> dict[str, dict[int, str]]:
    """From the files on disk, as GitHub does."""
    line_numbers = defaultdict(set)
    for finding in findings:
        line_numbers[finding.at.path].add(context.raw_line(finding.at))
    line_hashes: dict[str, dict[int, str]] = defaultdict(dict)
    for path, numbers in line_numbers.items():
        with suppress(UnreadableSource):
            line_hashes[path] = hash_lines(read_bytes(Path(path)), numbers)
    return line_hashes


def _encode_result(finding: Finding, fingerprint: str, line_hashes: dict[int, str], context: Context) -> Json:
    # Standard input and interactive cells have no file to hash.
    line_hash = line_hashes.get(context.raw_line(finding.at), f"{fingerprint[:16]}:1")
    lines = [f"{prefix_cell(finding.at, finding.message)}."]
    lines += [printable(f"{heading.capitalize()}: {sentence}") for heading, sentence in list_advice(finding)]
    flow = [
        {
            "location": {
                **_encode_location(evidence.at, context),
                "message": _encode_message(prefix_cell(evidence.at, evidence.message)),
            }
        }
        for evidence in list_flow_evidence(finding)
    ]
    return {
        "ruleId": finding.code,
        "level": finding.level,
        "message": _encode_message("\n".join(lines)),
        "locations": [_encode_location(finding.at, context)],
        "partialFingerprints": {"primaryLocationLineHash": line_hash, "heldout/v1": fingerprint},
        "codeFlows": [{"threadFlows": [{"locations": flow}]}],
        "properties": {
            "seenBy": finding.seen_by,
            "fixable": finding.fixable,
            "cost": encode_cost(finding.cost),
        },
    }


def _encode_group(group: Group, context: Context) -> Json:
    """Return the keys in which the result of unverified evaluations differs from that of a finding."""
    rows = [(row.heading, row.at) for row in group.list_rows(context, can_omit=True) if row.at]
    related = [
        {"id": index, **_encode_location(at, context), "message": _encode_message(prefix_cell(at, heading))}
        for index, (heading, at) in enumerate(rows)
    ]
    flow = [(group.stopped_at, "tracking stopped here"), (group.at, "evaluation")]
    steps = [
        {"location": {**_encode_location(at, context), "message": _encode_message(prefix_cell(at, text))}}
        for at, text in flow
        if at
    ]
    return {
        "message": _encode_message(
            "\n".join([f"{prefix_cell(group.at, group.message)}.", *group.describe(context)])
        ),
        "relatedLocations": related,
        "codeFlows": [{"threadFlows": [{"locations": steps}]}],
        "properties": {"evaluations": len(group.verdicts)},
    }


def _encode_message(text: str) -> Json:
    """In SARIF, braces are placeholders and `[text](address)` is a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _encode_location(at: Location | Problem, context: Context) -> Json:
    path = context.relative(at.path)
    artifact = {"uri": quote(os.fsencode(path)), "uriBaseId": "%SRCROOT%"}
    if Path(path).is_absolute():
        artifact = {"uri": Path(path).as_uri()}
    region = {"startLine": context.raw_line(at)}
    if isinstance(at, Location):
        region["endLine"] = context.raw_line(at._replace(line=at.end_line or at.line))
        if at.cell is None:  # a notebook's columns are those of the cell, not of its JSON
            region |= {"startColumn": at.column} | ({"endColumn": at.end_column} if at.end_column else {})
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}
