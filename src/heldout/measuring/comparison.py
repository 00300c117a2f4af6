"""Run a program with and without its fixes, and compare the scores."""

import os
import pickle
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from heldout.auditing.auditor import get_ledger_problems
from heldout.auditing.program import Program
from heldout.auditing.shutdown import INTERRUPTED
from heldout.auditing.supervision import run_process
from heldout.checking.checker import Checker
from heldout.errors import UsageError
from heldout.filtering.finding_filter import filter_report
from heldout.findings import Cost, Finding, Report
from heldout.fixes import fix_file, list_fix_paths
from heldout.measuring.fixed_copy import FixedCopy
from heldout.measuring.journal import find_modified_files
from heldout.measuring.trial import Score, ScoreKey, TrialRequest, TrialResult
from heldout.phrases import format_score
from heldout.reports import Context
from heldout.settings import Settings, SettingsFinder
from heldout.sources import OVERLAY, Source, text_reader

_SEED = 0


class _FixedRun(NamedTuple):
    result: TrialResult
    unexecuted: list[str]  # the files with a fix that did not run
    stale_reads: list[str]  # the files of the first run that the fixed copy read
    rollback_failures: list[str]


def measure(program: Program, settings: Settings, finder: SettingsFinder) -> tuple[int, Report]:
    """Return the first run's exit status, and its report with costs."""
    with tempfile.TemporaryFile() as marker:  # the file system's clock lags behind `time.time`
        start_time = os.fstat(marker.fileno()).st_mtime
    before = _run_trial(TrialRequest(program, settings, {}, _SEED))
    report = before.report
    if before.status:
        return before.status, _add_notices(report, "The program failed, so it was not run again with fixes.")
    overlay, fixed = _compute_fixes(Path(before.program_path or program.target), report, settings, finder)
    if not overlay:
        cause = "No finding has an automatic fix" if report.findings else "There is nothing to fix"
        return 0, _add_notices(report, f"{cause}, so the program ran only once.")
    print("heldout: running the program again, with the fixes applied to a copy", file=sys.stderr, flush=True)
    fixed_run = _run_fixed_copy(TrialRequest(program, settings, overlay, _SEED), report, start_time)
    after, report = fixed_run.result, _add_notices(report, *fixed_run.rollback_failures)
    report = report._replace(problems=(*report.problems, *get_ledger_problems(after.report, settings)))
    report = report._replace(problems=tuple(dict.fromkeys(report.problems)))
    if after.status:
        notice = f"The fixed copy failed with status {after.status}, so nothing was measured."
        return INTERRUPTED if after.status == INTERRUPTED else 0, _add_notices(report, notice)
    codes = {code for code, _ in fixed}
    invalidity_reasons = {
        key: reason
        for key in after.scores
        if (reason := _find_invalidity_reason(key, before, fixed_run, codes))
    }
    findings = tuple(
        finding._replace(cost=_compute_cost(finding, before, after, len(fixed), invalidity_reasons))
        if (finding.code, finding.at.path) in fixed and finding.fixable
        else finding
        for finding in report.findings
    )
    return 0, _add_notices(
        report._replace(findings=findings),
        *_compare_scores(before, after, invalidity_reasons),
        *_list_caveats(before, after),
    )


def _run_fixed_copy(request: TrialRequest, report: Report, start_time: float) -> _FixedRun:
    """Roll back whatever it writes. `report` and `start_time` are those of the first run."""
    directories = {Path.cwd(), request.settings.root.resolve(), Path(request.program.target).resolve().parent}
    roots = (candidate for candidate in directories if directories.isdisjoint(candidate.parents))
    with tempfile.TemporaryDirectory(prefix="heldout-") as directory:
        fixed_copy = FixedCopy(Path(directory))
        artifacts = set(find_modified_files(roots, start_time)) - {request.settings.ledger.resolve()}
        environment = fixed_copy.prepare(request.overlay, artifacts)
        try:
            result = _run_trial(request, environment)
        finally:
            failures = fixed_copy.journal.roll_back()
        with warnings.catch_warnings(action="ignore"):
            unexecuted = [
                at.path
                for at in (finding.at for finding in report.findings if finding.fixable and not result.status)
                if at.cell is None
                and (data := request.overlay.get(at.path))
                and not fixed_copy.has_executed_fix(at.path, Path(at.path).read_bytes(), data, at.line)
            ]
        return _FixedRun(result, unexecuted, sorted(fixed_copy.read_log("reads")), failures)


def _find_invalidity_reason(
    key: ScoreKey, before: TrialResult, fixed_run: _FixedRun, fixed_codes: set[str]
) -> str | None:
    """Why the fixed copy's score for `key` may still come from the leak."""
    after = fixed_run.result
    if fixed_run.unexecuted:
        return f"the fixed lines of {Path(fixed_run.unexecuted[0]).name} were not executed"
    for finding in after.report.findings:
        if finding.code in fixed_codes and key in after.affected_scores.get(
            (finding.code, finding.at.site), ()
        ):
            return f"the fixed copy still has {finding.code}"
    if fixed_run.stale_reads and key in before.scores and before.scores[key].value == after.scores[key].value:
        return "the fixed copy read a file that the first run wrote, and computed the same score"
    return None


def _add_notices(report: Report, *notices: str) -> Report:
    return report._replace(notices=(*report.notices, *notices))


def _run_trial(request: TrialRequest, environment: dict[str, str] | None = None) -> TrialResult:
    with tempfile.TemporaryDirectory(prefix="heldout-") as directory:
        file = Path(directory, "trial")
        file.write_bytes(pickle.dumps(request))
        status = run_process([sys.executable, "-m", "heldout.measuring", str(file)], environment)
        result = pickle.loads(file.read_bytes())
    if isinstance(result, TrialResult):
        return result
    if request.overlay:
        return TrialResult(status or 1, Report(), {}, {}, [])
    raise UsageError(f"{request.program.target}: ended with status {status} before it could be audited")


def _compute_fixes(
    script: Path, report: Report, settings: Settings, finder: SettingsFinder
) -> tuple[dict[str, bytes], list[tuple[str, str]]]:
    """Return the fixed content of each file, and the code and file of each fixed finding."""
    overlay: dict[Path, bytes] = {}
    fixed = []
    paths = {Path(path) for finding in report.findings if finding.fixable for path in list_fix_paths(finding)}
    for path in sorted(paths):
        checker = Checker(finder, use_cache=False)

        def recheck(edited: Source, checker: Checker = checker) -> list[Finding]:
            recheck_report = Report(tuple(checker.findings_with(edited, {script, edited.path})))
            read = text_reader()
            return list(
                filter_report(
                    recheck_report, settings, lambda name: edited if name == str(edited.path) else read(name)
                ).findings
            )

        with OVERLAY.set(overlay):
            change = fix_file(path, recheck, checker.libraries(path), {script} - {path})
        if change.findings:
            overlay[path] = change.after
            fixed += [(finding.code, finding.at.path) for finding in change.findings]
    return {str(path): data for path, data in overlay.items()}, fixed


def _compute_cost(
    finding: Finding,
    before: TrialResult,
    after: TrialResult,
    fix_count: int,
    invalidity_reasons: dict[ScoreKey, str],
) -> Cost | None:
    affected_keys = [
        key for key in before.affected_scores.get((finding.code, finding.at.site), ()) if key in before.scores
    ]
    if not affected_keys:
        return finding.cost
    key = next((key for key in affected_keys if key in after.scores), None)
    if key is None or key in invalidity_reasons:
        reason = invalidity_reasons[key] if key else "the fixed program does not compute this score"
        if finding.cost and finding.cost.honest is not None:
            return finding.cost
        return Cost(affected_keys[0][1], before.scores[affected_keys[0]].value, None, reason)
    old, new = before.scores[key], after.scores[key]
    method = "with the fix applied" if fix_count == 1 else f"with all {fix_count} fixes applied"
    if old.rows_hash != new.rows_hash:
        method += ", on other held-out rows"
    return Cost(key[1], old.value, new.value, method, new.interval, _is_within_noise(old, new))


def _is_within_noise(old: Score, new: Score) -> bool:
    if new.interval is None:
        return old.value == new.value
    slack = 0.0
    if old.rows_hash != new.rows_hash and old.interval:
        # On different rows, the sampling errors of both scores add.
        half_widths = [(high - low) / 2 for low, high in (old.interval, new.interval)]
        slack = (half_widths[0] ** 2 + half_widths[1] ** 2) ** 0.5 - half_widths[1]
    return new.interval[0] - slack <= old.value <= new.interval[1] + slack


def _compare_scores(
    before: TrialResult, after: TrialResult, invalidity_reasons: dict[ScoreKey, str]
) -> Iterator[str]:
    def describe_score(score: Score | None) -> str:
        return f"{format_score(score.value)} on {score.rows}" if score else "not computed"

    keys: dict[ScoreKey, Score] = {**before.scores, **after.scores}
    for key in keys:
        old, new = before.scores.get(key), after.scores.get(key)
        if key in invalidity_reasons:
            yield f"{key[0]} {key[1]}: as written {describe_score(old)}; not measured, because {invalidity_reasons[key]}."
            continue
        noise = " (within noise)" if old and new and _is_within_noise(old, new) else ""
        yield f"{key[0]} {key[1]}: as written {describe_score(old)}; fixed {describe_score(new)}{noise}."
    if not keys:
        yield "Neither run computed a score through a metric that heldout knows, so there is nothing to compare."


def _list_caveats(before: TrialResult, after: TrialResult) -> Iterator[str]:
    if before.unseeded:
        yield (
            f"No seed is passed at {', '.join(map(Context(Path.cwd()).place, before.unseeded[:5]))}. Both runs started from the same global seed, "
            "but another seed gives other scores."
        )
    if any(
        key in after.scores and after.scores[key].rows_hash != old.rows_hash
        for key, old in before.scores.items()
    ):
        yield "The two runs scored different rows, so part of the difference is sampling variation."
    if remaining_codes := sorted(
        {finding.code for finding in after.report.findings if finding.level != "note"}
    ):
        yield f"The fixed copy still has {', '.join(remaining_codes)}, so its scores may still be too good."
