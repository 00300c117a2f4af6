"""Sentences that several formats share."""

import re
from collections import Counter

from heldout.errors import printable
from heldout.findings import LEVELS, Cost, Finding, Report, Status
from heldout.phrases import format_count, format_name_list, format_score

FIX_HINT = "available; `heldout check --diff` shows it and `--fix` applies it"
_STATUSES: tuple[Status, ...] = ("verified", "unverified", "leaking")


def split_code_spans(sentence: str) -> list[tuple[str, bool]]:
    """The parts of a sentence, and for each whether it stood in backticks."""
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)", printable(sentence))
    return [(part, bool(index % 2)) for index, part in enumerate(parts) if part]


def describe_cost(cost: Cost) -> str:
    reported = f"{cost.metric} {format_score(cost.reported)} as reported"
    if cost.honest is None:
        return f"{reported}; the honest score cannot be measured: {cost.method}"
    interval = (
        f" (95% interval {format_score(cost.interval[0])} to {format_score(cost.interval[1])})"
        if cost.interval
        else ""
    )
    noise = "; the difference is within noise" if cost.within_noise else ""
    return f"{reported}; {format_score(cost.honest)} {cost.method}{interval}{noise}"


def list_advice(finding: Finding) -> list[tuple[str, str]]:
    """Return the headings and sentences that follow the evidence."""
    entries = (
        *(("evidence", detail) for detail in finding.details),
        ("why", finding.why),
        ("cost", describe_cost(finding.cost) if finding.cost else ""),
        ("help", finding.remedy),
        ("fix", FIX_HINT if finding.fixable else ""),
    )
    return [(heading, sentence) for heading, sentence in entries if sentence]


def format_headline(report: Report) -> str:
    """Return a bare "No findings." only if every evaluation is verified."""
    if report.findings:
        levels = Counter(finding.level for finding in report.findings)
        counts = ", ".join(format_count(levels[level], level) for level in reversed(LEVELS) if levels[level])
        fixable = sum(finding.fixable for finding in report.findings)
        return f"Found {counts}" + (f" ({fixable:,} fixable with --fix)." if fixable else ".")
    if not report.files and report.problems and all(problem.path for problem in report.problems):
        return "Nothing could be checked."
    if not report.evaluations and not report.comparisons:
        return "No findings, but no evaluation was followed."
    if report.problems or report.untraced or report.has_skipped_code:
        return "No findings in what could be checked."
    if any(verdict.status == "leaking" for verdict in report.verdicts):
        return "No findings other than suppressed ones."
    return "No findings."


def format_totals(report: Report) -> str:
    statuses = Counter(verdict.status for verdict in report.verdicts)
    excused_count = sum(verdict.is_excused for verdict in report.verdicts)
    failure_count = sum(verdict.is_failure for verdict in report.verdicts)
    by_status = ", ".join(f"{statuses[status]:,} {status}" for status in _STATUSES if statuses[status])
    evaluations = format_count(report.evaluations + len(report.untraced), "evaluation")
    optional_parts = (
        (len(report.problems), format_count(len(report.problems), "problem")),
        (report.excluded_files, f"{format_count(report.excluded_files, 'file')} excluded"),
        (report.skipped_cells, f"{format_count(report.skipped_cells, 'cell')} skipped"),
    )
    subject = format_count(report.comparisons, "comparison") if report.comparisons else evaluations
    parts = [f"{subject} ({by_status})" if by_status else subject]
    parts += [part for number, part in optional_parts if number]
    sentences = [f"Checked {format_count(report.files, 'file')}: {', '.join(parts)}."]
    if excused_count:
        sentences.append(f"Excused {format_count(excused_count, 'unverified evaluation')}.")
    if failure_count:
        sentences.append(f"Strict mode fails on {format_count(failure_count, 'unverified evaluation')}.")
    return " ".join(sentences)


def list_notices(report: Report) -> list[str]:
    """Return `report.notices`, and a sentence on the input files that are assumed disjoint."""
    if not report.assumed_disjoint:
        return list(report.notices)
    names = format_name_list(report.assumed_disjoint)
    return [*report.notices, f"Input files assumed disjoint: {names}. `heldout data` compares them."]
