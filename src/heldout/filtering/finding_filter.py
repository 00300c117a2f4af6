"""Filter a report by rule selection, level, ignore comments and the baseline."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from heldout import plugins
from heldout.errors import INTERNAL_ERROR
from heldout.filtering.ignores import Ignore, find_ignores
from heldout.filtering.selection import Selection, names_unverified, resolve_selector
from heldout.findings import UNVERIFIED, Finding, Problem, Report, Verdict, combine_mistakes
from heldout.location import Location
from heldout.phrases import format_count
from heldout.settings import Settings
from heldout.sources import Source, text_reader

if TYPE_CHECKING:
    from heldout.filtering.baseline import Baseline
    from heldout.reports.identity import Entry

IgnoresByLine = dict[tuple[int | None, int | None], list[Ignore]]

RUNTIME_ONLY_CODES = frozenset({"HO306", "HO402", "HO403", "HO405", "HO406", "HO407", "HO408"})


def filter_report(
    report: Report, settings: Settings, source: Callable[[str], Source | None] | None = None
) -> Report:
    """Filter the report of a run. `source` overrides how the text of a path is read."""
    finding_filter = FindingFilter(lambda path: settings, source or text_reader())
    return finding_filter.apply_baseline(finding_filter.apply_selection(report))


class FindingFilter:
    def __init__(
        self,
        settings: Callable[[str], Settings],
        source: Callable[[str], Source | None],
        checked: Mapping[str, Sequence[Ignore]] | None = None,
        is_complete: Callable[[str], bool] = lambda path: True,
    ) -> None:
        """`checked` holds the files that were analysed whole, each with its ignore comments.

        `is_complete` says whether every file that can affect the findings of a path was analysed.
        """
        self._is_complete = is_complete
        self._paths_with_problems: set[str] = set()
        self._settings = settings
        self._source = source
        self._checked = checked or {}
        self._ignores: dict[str, IgnoresByLine] = {}
        self._selections: dict[Path | None, Selection] = {}
        self._baselines: dict[Path, Baseline] = {}
        self._claimed_lines: set[tuple[str, Location]] = set()

    def apply_selection(self, report: Report) -> Report:
        used: set[tuple[str, Ignore]] = set()
        findings = _keep_mistakes(report.findings, lambda mistake: self._is_selected(mistake, used))
        verdicts = tuple(self._apply_strictness(verdict, used) for verdict in report.verdicts)
        self._paths_with_problems = {problem.path for problem in report.problems}
        unused = self._describe_unused_ignores(used)
        return report._replace(findings=findings, verdicts=verdicts, notices=(*report.notices, *unused))

    def _is_selected(self, mistake: Finding, used: set[tuple[str, Ignore]]) -> bool:
        """Add the comments that silence `mistake` to `used`."""
        locations = {mistake.at, mistake.mistake_at, mistake.fit_at or mistake.at}
        comments = {
            (at.path, ignore)
            for at in locations
            for ignore in self._get_ignores_at(at)
            if mistake.code in resolve_selector(ignore.selector)
        }
        used |= comments
        return not comments and all(
            self._get_selection(at.path).is_enabled(mistake.code, mistake.level, at.path) for at in locations
        )

    def _apply_strictness(self, verdict: Verdict, used: set[tuple[str, Ignore]]) -> Verdict:
        """Mark an unverified `verdict` as excused or as a failure, and add the comments that excuse it to `used`."""
        if verdict.status != "unverified":
            return verdict
        comments = {
            (at.path, ignore)
            for at in (verdict.at, verdict.stopped_at or verdict.at)
            for ignore in self._get_ignores_at(at)
            if names_unverified(ignore.selector)
        }
        used |= comments
        path = verdict.at.path
        if comments or self._get_selection(path).excuses_unverified(path):
            return verdict._replace(is_excused=True)
        return verdict._replace(is_failure=self._settings(path).strict)

    def _get_ignores_at(self, at: Location) -> list[Ignore]:
        by_line = self._get_ignores_by_line(at.path)
        # A formatter that wraps a call moves its comment to the last line.
        return [ignore for line in {at.line, at.end_line} for ignore in by_line.get((at.cell, line), ())]

    def apply_baseline(self, report: Report) -> Report:
        for path in self._checked:
            self._get_baseline(path)
        findings = _keep_mistakes(report.findings, lambda mistake: not self._claim_mistake(mistake))
        problems = tuple(
            diagnostic
            for diagnostic in report.problems
            if not self._claim_baseline_entry(diagnostic, diagnostic.path)
        )
        verdicts = tuple(
            verdict._replace(is_excused=True, is_failure=False)
            if verdict.is_open and self._claim_baseline_entry(verdict, verdict.at.path)
            else verdict
            for verdict in report.verdicts
        )
        notices = list(report.notices)
        if hidden_count := _count_mistakes(report.findings) - _count_mistakes(findings):
            notices.append(f"The baseline hides {format_count(hidden_count, 'known finding')}.")
        if hidden_count := len(report.problems) - len(problems):
            notices.append(
                f"The baseline hides {format_count(hidden_count, 'known location')} that cannot be analysed."
            )
        notices += [
            f"Stale baseline entry: {_get_relative_path(entry.path)} {entry.code} {entry.text}"
            for baseline in self._baselines.values()
            for entry in baseline.iterate_unclaimed()
            if self._checked and self._is_stale(entry)
        ]
        return report._replace(
            findings=findings, problems=problems, verdicts=verdicts, notices=tuple(notices)
        )

    def write_baseline(self, report: Report, file: Path) -> int:
        """Write a baseline. Entries that this check could not have found again are kept."""
        from heldout.filtering.baseline import update_baseline
        from heldout.reports.identity import create_entry, create_mistake_entry

        problems = [problem for problem in report.problems if not is_internal(problem)]
        verdicts = [verdict for verdict in report.verdicts if verdict.is_open]
        diagnostics: list[Problem | Verdict] = [*problems, *verdicts]
        entries = [create_entry(diagnostic, self._source) for diagnostic in diagnostics]
        entries += [
            create_mistake_entry(one, self._source) for finding in report.findings for one in finding.mistakes
        ]
        return update_baseline(file, entries, self._is_stale)

    def _get_selection(self, path: str) -> Selection:
        settings = self._settings(path)
        if settings.file not in self._selections:
            self._selections[settings.file] = Selection(settings)
        return self._selections[settings.file]

    def _get_ignores_by_line(self, path: str) -> IgnoresByLine:
        if path not in self._ignores:
            ignores: Iterable[Ignore] | None = self._checked.get(path)
            if ignores is None:
                ignores = find_ignores(source) if (source := self._source(path)) else ()
            by_line = self._ignores[path] = {}
            for ignore in ignores:
                by_line.setdefault((ignore.cell, ignore.line), []).append(ignore)
        return self._ignores[path]

    def _describe_unused_ignores(self, used: set[tuple[str, Ignore]]) -> Iterator[str]:
        for path, ignores in self._checked.items():
            for ignore in ignores:
                cell = f"cell {ignore.cell}:" if ignore.cell else ""
                location_text = f"{_get_relative_path(path)}:{cell}{ignore.line}"
                if ignore.selector.startswith("ignore"):
                    yield f"Malformed ignore comment: {location_text}; write `# heldout: ignore[CODE]`."
                elif ignore.selector == UNVERIFIED:
                    continue  # a run may need it, although the analyser verifies the evaluation
                elif not (codes := resolve_selector(ignore.selector)):
                    yield f"Unknown rule in an ignore comment: {location_text} {ignore.selector}."
                elif (
                    (path, ignore) not in used
                    and not RUNTIME_ONLY_CODES.issuperset(codes)
                    and self._is_complete(path)
                ):
                    yield f"Unused ignore comment: {location_text} {ignore.selector} silences nothing."

    def _get_baseline(self, path: str) -> Baseline | None:
        if (file := self._settings(path).baseline) is None:
            return None
        if file not in self._baselines:
            from heldout.filtering.baseline import Baseline

            self._baselines[file] = Baseline(file)
        return self._baselines[file]

    def _claim_mistake(self, mistake: Finding) -> bool:
        """An entry for the blamed line, or for the fit, covers all the calls and causes that lead to it."""
        if mistake.call and (baseline := self._get_baseline(mistake.call.at.path)):
            from heldout.reports.identity import create_mistake_entry

            if baseline.claim(create_mistake_entry(mistake, self._source)):
                return True
        for at in filter(None, (mistake.at, mistake.fit_at)):
            key = mistake.code, at
            if key in self._claimed_lines or self._claim_baseline_entry(mistake._replace(at=at), at.path):
                self._claimed_lines.add(key)
                return True
        return False

    def _claim_baseline_entry(self, diagnostic: Finding | Problem | Verdict, path: str) -> bool:
        if (baseline := self._get_baseline(path)) is None or (
            isinstance(diagnostic, Problem) and is_internal(diagnostic)
        ):
            return False
        from heldout.reports.identity import create_entry

        return baseline.claim(create_entry(diagnostic, self._source))

    def _is_stale(self, entry: Entry) -> bool:
        """Whether this check would have matched the unmatched `entry` if its finding still existed."""
        from heldout.reports.identity import PROBLEM, has_matching_line

        if entry.path not in self._checked:
            return _is_deleted(entry.path)
        if entry.code == PROBLEM:
            return True
        if entry.path in self._paths_with_problems or not (
            entry.code == UNVERIFIED or self._is_checked(entry)
        ):
            return False
        source = self._source(entry.path)
        if source and not has_matching_line(entry, chain.from_iterable(source.cells.values())):
            return True
        return self._is_complete(entry.path)

    def _is_checked(self, entry: Entry) -> bool:
        rule = next((rule for rule in plugins.rules() if rule.code == entry.code), None)
        if rule is None or rule.code in RUNTIME_ONLY_CODES:
            return False
        return self._get_selection(entry.path).is_enabled(rule.code, rule.level, entry.path)


def _keep_mistakes(findings: Iterable[Finding], is_kept: Callable[[Finding], bool]) -> tuple[Finding, ...]:
    kept = []
    for finding in findings:
        mistakes = list(filter(is_kept, finding.mistakes))
        if len(mistakes) == len(finding.mistakes):
            kept.append(finding)
        elif mistakes:
            kept.append(combine_mistakes(mistakes)._replace(fixable=finding.fixable))
    return tuple(kept)


def _count_mistakes(findings: Iterable[Finding]) -> int:
    return sum(len(finding.mistakes) for finding in findings)


def _is_deleted(path: str) -> bool:
    try:
        os.lstat(path)
    except (OSError, ValueError) as error:  # a file in a directory that cannot be read may still exist
        return isinstance(error, FileNotFoundError | NotADirectoryError | ValueError)
    return False


def is_internal(problem: Problem) -> bool:
    return problem.message.startswith(INTERNAL_ERROR)


def _get_relative_path(path: str) -> str:
    from heldout.reports import Context

    return Context(Path.cwd()).relative(path)
