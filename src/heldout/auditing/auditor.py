"""Build a report from a log of calls."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from heldout import plugins
from heldout.auditing.calls import CallFinder
from heldout.auditing.cells import CellIndex
from heldout.auditing.counterparts import Counterparts
from heldout.auditing.enrichment import build_enriched_trace
from heldout.auditing.executed_path import ExecutedPath, ExecutionLog
from heldout.auditing.join import RuleResult, TraceJoin, needs_confirmation
from heldout.auditing.label_comparisons import find_label_comparisons
from heldout.auditing.recording_options import create_recording_options
from heldout.auditing.sources import Sources
from heldout.auditing.static_analysis import FileAnalyses, analyse_files, is_outside_block
from heldout.auditing.verdicts import RunVerdicts
from heldout.errors import UsageError
from heldout.filtering.finding_filter import filter_report
from heldout.filtering.selection import Selection
from heldout.findings import Finding, Problem, Report, Verdict
from heldout.gaps import Gap, GapReason
from heldout.rendering import render
from heldout.rules import merge, run_rules
from heldout.rules.verdicts import create_verdict
from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.execution_monitor import EXECUTION_RECORDS
from heldout.runtime.instrumentation.recorder import RECORDER, Entry, InternalError
from heldout.runtime.integrations.cells import CELL_RECORDS
from heldout.runtime.integrations.workers import SharedLog
from heldout.runtime.replay.call_descriptions import CallDescriber
from heldout.settings import Settings
from heldout.trace import Choice, Location, Trace

if TYPE_CHECKING:
    from heldout.runtime.replay.run import Run


class Scope(NamedTuple):
    """What was audited."""

    whole_program: bool
    program: str | None = None  # the script or notebook
    test: Location | None = None  # a line inside the test function
    block: Stack = ()  # the `with` statement


class _SourceAnalysis(NamedTuple):
    key: object  # of its inputs, if it may be reused
    path: ExecutedPath
    analyses: FileAnalyses
    rule_results: list[RuleResult]


class AuditAnalysis:
    """The incremental analysis of one program, notebook, block or test."""

    def __init__(self, auditor: Auditor) -> None:
        self._auditor, self._settings = auditor, auditor.settings
        self._problems: list[Problem] = []
        self._notices: list[str] = []
        self.execution = ExecutionLog(auditor.describer)
        self.run: Run | None = None
        self.trace = Trace("runtime")
        self.breaches: list[RuleResult] = []  # of both analysers, before they are reconciled
        self._diagram_inputs: tuple[Counterparts, list[RuleResult], list[str]] = {}, [], []

    def feed(self, entries: Sequence[Entry]) -> None:
        # A cell may reuse the file name of an earlier one, so the entries between two cells are fed together.
        calls: list[Entry] = []
        for entry in entries:
            if isinstance(entry.record, EXECUTION_RECORDS):
                self.execution.add(entry.record)
            elif isinstance(entry.record, CELL_RECORDS):
                self._replay_calls(calls)
                self._auditor.cells.add(entry.record)
                calls = []
            else:
                calls.append(entry)
        self._replay_calls(calls)

    def _replay_calls(self, entries: Sequence[Entry]) -> None:
        if entries and self.run is None:  # a program that made no watched call may not even have numpy
            from heldout.runtime.replay.run import Run

            self.run = Run(self._auditor.describer)
        if self.run:
            with RECORDER.pause():
                self.run.feed(entries)

    def build_report(self, scope: Scope, with_summary: bool = True) -> Report:
        """Return the report before selection, ignore comments and the baseline are applied."""
        self._problems, self._notices = [], []
        try:
            with RECORDER.pause():
                return self._build_report(scope, with_summary)
        except UsageError:
            raise
        except Exception as error:
            return Report(
                problems=(
                    Problem(scope.program or "", InternalError.from_exception(error, "the run").message),
                )
            )

    def _build_report(self, scope: Scope, with_summary: bool) -> Report:
        run, describer, sources = self.run, self._auditor.describer, self._auditor.sources
        stacks = [*(run.stacks if run else ()), scope.block]
        main = scope.program or (scope.test and scope.test.path)
        programs = {main: str(self._settings.root)} if main else {}
        programs |= {} if scope.test or scope.block else self.execution.programs
        callers = [
            describer.get_location(call_site).path for stack in stacks for call_site in reversed(stack)
        ]
        roots = {describer.get_location(stack[-1]).path for stack in stacks if stack}
        # If a framework calls the user's code, any module that ran may declare the order of those calls.
        modules = () if scope.test or scope.block or roots <= programs.keys() else self.execution.lines
        if modules and not scope.program:  # a test runner, for one, runs many programs
            scope = scope._replace(whole_program=False)
        files = list(dict.fromkeys((*programs, *modules, *callers)))
        _, path, (inferred, problems, unlinked_traces), rule_results = self._analyze_source(
            files, programs, scope
        )
        self._problems += problems
        results = [result for result in rule_results if not needs_confirmation(result[1])]
        protocol: tuple[str, ...] = ()
        counterparts: Counterparts = {}
        if run:
            from heldout.auditing.cost import attach_cost

            evaluations = [
                one for part in inferred for one in part.evaluations if self._has_run(one.at, scope, path)
            ]
            choices = [choice for part in inferred for choice in part.choices]
            self.trace, counterparts = build_enriched_trace(run, evaluations, choices, scope.whole_program)
            trace = self.trace
            join = TraceJoin(run, trace, inferred, counterparts, sources)
            if self._settings.test_budget:
                from heldout.auditing.budget import record_test_set_usage

                record_test_set_usage(run, trace, self._settings, self._problems, self._notices)
            observed = run_rules(trace, plugins.rules(), CallFinder(run, rule_results).find_call)
            observed = [(attach_cost(*result, run), result[1]) for result in observed]
            results, rule_results = join.reconcile(observed, rule_results), [*observed, *rule_results]
            protocol = self.summarize() if with_summary else ()
            self._add_run_diagnostics(run)
        self.breaches = rule_results
        findings = [finding for finding, _ in results]
        run_verdicts = RunVerdicts(run, self.trace, inferred)
        verdicts = run_verdicts.compute(results, lambda at: self._has_run(at, scope, path))
        verdicts = verdicts or self._list_unfollowed_scores(files, scope, path)
        report = Report(
            findings=tuple(self._attach_fixes(merge(findings), unlinked_traces)),
            problems=tuple(self._problems),
            files=len(files),
            protocol=protocol,
            notices=tuple(self._notices),
            assumed_disjoint=run_verdicts.list_assumed_disjoint(),
        ).with_verdicts(verdicts)
        self._diagram_inputs = counterparts, results, list(programs) or files
        return self.attach_diagram(report) if self._settings.output_format == "html" else report

    def _list_unfollowed_scores(self, files: list[str], scope: Scope, path: ExecutedPath) -> list[Verdict]:
        sources = filter(None, map(self._auditor.sources.get, dict.fromkeys((*files, *self.execution.lines))))
        return [
            create_verdict(at, Gap(GapReason.UNOBSERVED_PREDICTIONS, at, ""))
            for source in sources
            for at in find_label_comparisons(source)
            if self._has_run(at, scope, path)
        ]

    def attach_diagram(self, report: Report) -> Report:
        """`report` is the latest that was built."""
        from heldout.auditing.diagram import build_run_diagram

        diagram = build_run_diagram(self.run, self.trace, report.verdicts, *self._diagram_inputs)
        return report._replace(diagrams=(diagram,)) if report.verdicts else report

    def summarize(self) -> tuple[str, ...]:
        from heldout.auditing.summary import summarise

        return tuple(summarise(self.run, self.trace)) if self.run else ()

    def _analyze_source(self, files: list[str], programs: dict[str, str], scope: Scope) -> _SourceAnalysis:
        auditor = self._auditor
        observed = {evaluation.at.site for evaluation in self.run.scored_evaluations} if self.run else set()
        # The cases of a parametrized test mostly take the same path.
        key = scope.test and (files, programs, observed, scope, self.execution.create_key())
        if key and auditor.latest_source_analysis and auditor.latest_source_analysis.key == key:
            return auditor.latest_source_analysis
        path = ExecutedPath(self.execution, auditor.sources, is_complete=not (scope.test or scope.block))
        block = auditor.describer.get_location(scope.block[0]) if scope.block else None
        try:
            analyses = analyse_files(
                files, programs, observed, path, auditor.sources, auditor.options.libraries, block
            )
        except Exception as error:  # the runtime findings remain valid
            message = InternalError.from_exception(error, "the source").message
            analyses = FileAnalyses([], [Problem(files[0] if files else "", message)])
        rule_results = _apply_rules(analyses.traces)
        applicable = [result for result in rule_results if self._is_applicable(result, scope, path)]
        auditor.latest_source_analysis = _SourceAnalysis(key, path, analyses, applicable)
        return auditor.latest_source_analysis

    def _is_applicable(self, rule_result: RuleResult, scope: Scope, path: ExecutedPath) -> bool:
        finding, breach = rule_result
        if finding.code in ("HO204", "HO305") and not scope.whole_program:
            return False
        was_scored = not breach.evaluations or any(
            self._has_run(evaluation.at, scope, path) for evaluation in breach.evaluations
        )
        # A score decides whether the code of a choice runs, so either outcome is that choice.
        is_choice = any(isinstance(cause, Choice) for cause in breach.causes)
        is_reached = is_choice or path.may_have_run(finding.at)
        return was_scored and is_reached and not self._is_outside_block(finding.at, scope)

    def _has_run(self, at: Location, scope: Scope, path: ExecutedPath) -> bool:
        return path.has_run(at) and not self._is_outside_block(at, scope)

    def _is_outside_block(self, at: Location, scope: Scope) -> bool:
        # A subtest also depends on the code of its test, which is watched too.
        block = not scope.test and scope.block and self._auditor.describer.get_location(scope.block[0])
        return bool(block and is_outside_block(at, block, self._auditor.sources))

    def _add_run_diagnostics(self, run: Run) -> None:
        self._problems += [
            Problem(at.path, text, at.cell, at.line) if at else Problem("", text)
            for text, at in run.internal_errors
        ]
        for name, column, values in (
            ("group-column", self._settings.group_column, run.groups),
            ("time-column", self._settings.time_column, run.times),
        ):
            if column and not values and self.trace.evaluations:
                self._notices.append(
                    f"The {name} `{column}` was in no frame that the run saw, so it was not checked."
                )

    def _attach_fixes(self, findings: list[Finding], unlinked_traces: list[Trace] | None) -> list[Finding]:
        inferred = [
            finding for finding in findings if "static" in finding.seen_by and Path(finding.at.path).is_file()
        ]
        if inferred and unlinked_traces is not None:  # `--fix` sees only the leaks within one stage
            unlinked = {(finding.code, finding.at.site) for finding, _ in _apply_rules(unlinked_traces)}
            inferred = [finding for finding in inferred if (finding.code, finding.at.site) in unlinked]
        if not inferred:
            return findings
        from heldout.fixes import mark_fixable

        marked = mark_fixable(inferred, self._auditor.sources.require, self._auditor.options.libraries)
        return [dict(zip(inferred, marked, strict=True)).get(finding, finding) for finding in findings]


def _apply_rules(traces: list[Trace]) -> list[RuleResult]:
    return [result for trace in traces for result in run_rules(trace, plugins.rules())]


def get_ledger_problems(report: Report, settings: Settings) -> list[Problem]:
    return [problem for problem in report.problems if problem.path == str(settings.ledger)]


class Auditor:
    def __init__(
        self, settings: Settings, sources: Sources | None = None, log: SharedLog | None = None
    ) -> None:
        Selection(settings)  # refuses unknown rules before the program runs
        self.settings = settings
        self.sources = sources or Sources()
        self.describer = CallDescriber(self.sources.read_script_or_cell)
        self.cells = CellIndex(self.sources, self.describer)
        self.log = log or SharedLog(create_recording_options(settings))
        self.options = self.log.options
        self.latest_source_analysis: _SourceAnalysis | None = None

    @cached_property
    def analysis(self) -> AuditAnalysis:
        return AuditAnalysis(self)

    def build_report(self, scope: Scope, with_summary: bool = True) -> Report:
        """Return the filtered report of all entries logged so far."""
        self.analysis.feed(self.log.drain())
        return filter_report(self.analysis.build_report(scope, with_summary), self.settings, self.sources.get)

    def render(self, report: Report, output_format: str) -> str:
        return render(report, output_format, source=self.sources.get)

    def check_ledger(self, report: Report) -> None:
        """For callers that have no exit status in which to report a ledger that cannot enforce the budget."""
        for problem in get_ledger_problems(report, self.settings):
            line = f":{problem.line}" if problem.line else ""
            raise UsageError(f"{problem.path}{line}: {problem.message}")

    def apply_filters(self, report: Report) -> Report:
        """Raises UsageError for an unusable baseline or ledger."""
        self.check_ledger(report)
        return filter_report(report, self.settings, self.sources.get)
