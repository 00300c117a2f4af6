"""`heldout check --fix`, `--diff` and `--add-ignore`. They touch only the files that were asked for."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from heldout.checking.fixing import compute_fix, filter_reported
from heldout.checking.outcome import Checked
from heldout.checking.readers import ReaderIndex
from heldout.cli.output import get_exit_status, print_summary
from heldout.errors import UsageError, describe, printable
from heldout.findings import Finding, Problem, Report
from heldout.fixes import add_ignores, list_fix_paths
from heldout.fixes.change import Change
from heldout.fixes.patches import format_patch
from heldout.phrases import format_count
from heldout.rendering import write_text
from heldout.reports import Context
from heldout.settings import SettingsFinder
from heldout.sources import Source, UnreadableSource, text_reader


def show_diff(checked: Checked, finder: SettingsFinder, output_file: Path | None, exit_zero: bool) -> int:
    report = filter_reported(checked.report, finder, text_reader())
    problems = list(report.problems)
    changes = list(_compute_changes(checked, finder, problems, adds_ignores=False))
    _write_diff(changes, output_file)
    print_summary(f"Would fix {_format_finding_count(changes)} of {len(report.findings)} found.", problems)
    return get_exit_status(bool(changes), problems, exit_zero)


def _write_diff(changes: Sequence[Change], output_file: Path | None) -> None:
    context = Context(Path.cwd())
    if output_file is None and sys.stdout.isatty():
        diff = "".join(
            change.format_code_diff(printable(context.relative(str(change.path)))) for change in changes
        )
        write_text("\n".join(map(printable, diff.split("\n"))), sys.stdout)
        return
    # Git does not patch through a symbolic link, nor one file twice.
    by_target = {change.path.resolve(): change for change in changes}
    patch = b"".join(
        format_patch(os.path.relpath(target), change.before, change.after)
        for target, change in by_target.items()
    )
    if output_file:
        try:
            output_file.parent.mkdir(parents=True, exist_ok=True)
            output_file.write_bytes(patch)
        except OSError as error:
            raise UsageError(f"{output_file}: cannot be written: {error.strerror}") from error
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(patch)
        sys.stdout.flush()
    else:
        write_text(patch.decode(errors="replace"), sys.stdout)


def _get_finding_key(finding: Finding, read: Callable[[str], Source | None]) -> tuple[str, str, str]:
    """A key that does not change when lines move."""
    source = read(finding.at.path)
    return finding.at.path, finding.code, source.line(finding.at.cell, finding.at.line) if source else ""


def list_offered_fixes(report: Report) -> set[tuple[str, str, str]]:
    read = text_reader()
    return {_get_finding_key(finding, read) for finding in report.findings if finding.fixable}


def withdraw_fixes(
    offered: set[tuple[str, str, str]], after: Checked, finder: SettingsFinder, problems: Sequence[Problem]
) -> Report:
    """The report after `--fix`, which names each offered fix that was not applied and no longer offers it."""
    report, read = after.report, text_reader()
    rewritable = after.ignores.keys() - {problem.path for problem in problems}
    withdrawn = dict.fromkeys(
        finding
        for finding in filter_reported(report, finder, read).findings
        if finding.at.path in rewritable and (finding.fixable or _get_finding_key(finding, read) in offered)
    )
    notices = (
        f"{Context(Path.cwd()).place(finding.at)}: the fix for {finding.code} was withdrawn, "
        "because the check of the rewritten code did not confirm it."
        for finding in withdrawn
    )
    findings = (
        finding._replace(fixable=False) if finding in withdrawn else finding for finding in report.findings
    )
    return report._replace(findings=tuple(findings), notices=(*report.notices, *notices))


def edit_files(checked: Checked, finder: SettingsFinder, adds_ignores: bool) -> tuple[list[Problem], str]:
    """Return the problems of files that could not be written, and a summary of those that were."""
    problems: list[Problem] = []
    written = []
    for change in _compute_changes(checked, finder, problems, adds_ignores):
        try:
            change.write()
            written.append(change)
        except OSError as error:
            problems.append(Problem(str(change.path), f"left as it was: {error.strerror}"))
    if adds_ignores:
        return problems, f"Silenced {_format_finding_count(written)}."
    return problems, f"Fixed {_format_finding_count(written)}." + " The scores will change." * bool(written)


def _compute_changes(
    checked: Checked, finder: SettingsFinder, problems: list[Problem], adds_ignores: bool
) -> Iterator[Change]:
    by_file: dict[str, list[Finding]] = {}
    for finding in filter_reported(checked.report, finder, text_reader()).findings:
        paths = (
            [mistake.mistake_at.path for mistake in finding.mistakes]
            if adds_ignores
            else list_fix_paths(finding)
        )
        for path in dict.fromkeys(paths):
            if path in checked.ignores and (adds_ignores or finding.fixable):
                by_file.setdefault(path, []).append(finding)
    index = ReaderIndex(checked.outcomes if by_file and not adds_ignores else ())
    for name, findings in by_file.items():
        try:
            change = (
                add_ignores(Path(name), findings)
                if adds_ignores
                else compute_fix(Path(name), checked, finder, index)
            )
        except UnreadableSource as error:
            problems.append(error.problem)
        except Exception as error:
            problems.append(Problem(name, describe(error)))
        else:
            if change.findings:
                yield change


def _format_finding_count(changes: Sequence[Change]) -> str:
    return format_count(sum(len(change.findings) for change in changes), "finding")
