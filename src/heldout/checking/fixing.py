"""Compute the fixes of a checked file, and confirm them with the programs that import it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from heldout.checking.checker import Checker
from heldout.checking.outcome import Checked
from heldout.checking.readers import ReaderIndex
from heldout.filtering.finding_filter import FindingFilter
from heldout.findings import Finding, Report
from heldout.fixes import fix_file
from heldout.fixes.change import Change
from heldout.settings import SettingsFinder
from heldout.sources import Source, text_reader


def compute_fix(
    path: Path, checked: Checked, finder: SettingsFinder, index: ReaderIndex, only: Finding | None = None
) -> Change:
    """Return `path` with every reported finding fixed, or with `only` that one."""
    # A new one, because the previous fix may have changed a module.
    checker = Checker(finder, use_cache=False)
    importers = [
        file
        for file, outcome in checked.outcomes.items()
        if outcome.verdicts and str(path) in outcome.consulted
    ]

    def recheck(edited: Source) -> Sequence[Finding]:
        on_disk = text_reader()
        report = Report(tuple(checker.findings_with(edited, {path, *importers})))
        return filter_reported(
            report, finder, lambda name: edited if name == str(path) else on_disk(name)
        ).findings

    readers = {*importers, *index.find_readers(path)} - {path}
    return fix_file(path, recheck, checker.libraries(path), readers, only)


def filter_reported(report: Report, finder: SettingsFinder, source: Callable[[str], Source | None]) -> Report:
    finding_filter = FindingFilter(finder.for_file, source)
    return finding_filter.apply_baseline(finding_filter.apply_selection(report))
