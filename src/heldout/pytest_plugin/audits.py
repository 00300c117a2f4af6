"""Audit a pytest session. Each test or subtest has its own trace, which includes its fixtures."""

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from inspect import unwrap
from typing import Any
from unittest import TestCase

import pytest

from heldout.auditing.auditor import AuditAnalysis, Auditor, Scope
from heldout.errors import UsageError
from heldout.findings import Finding, Report, Verdict
from heldout.pytest_plugin.markers import FIXTURE, is_marked
from heldout.pytest_plugin.summary import SessionSummary, combine_reports, serialize_reports
from heldout.rendering import get_renderer
from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.execution_monitor import EXECUTION_RECORDS, MONITOR
from heldout.runtime.instrumentation.recorder import RECORDER, Entry
from heldout.settings import load_settings
from heldout.trace import Location

_UNSENT_REPORTS = pytest.StashKey[list[Report]]()


@dataclass(eq=False)
class _Case:
    """A running test or subtest."""

    block: Stack = ()  # the `with` statement of a subtest
    subtest_reports: list[Report] = field(default_factory=list)


class ItemAudit:
    def __init__(self, session_audit: SessionAudit, item: pytest.Item) -> None:
        self._audits, self._item = session_audit, item

    @property
    def report(self) -> Report:
        return self._audits.report_progress(self._item)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        return self.report.verdicts


class SessionAudit:
    def __init__(self, config: pytest.Config, audit_all: bool, report_only: bool) -> None:
        self._config, self._audit_all, self._report_only = config, audit_all, report_only
        try:
            settings = load_settings(
                config.rootpath,
                output_format=config.option.heldout_output_format,
                strict=config.option.heldout_strict,
            )
            get_renderer(settings.output_format)
            self._auditor = Auditor(settings)
        except UsageError as error:
            raise pytest.UsageError(f"heldout: {error}") from None
        self.summary = SessionSummary(config, self._auditor, report_only)
        self._started = False
        self._entries: dict[object, list[Entry]] = {}  # of each fixture, test module and running test
        self._owners: list[object] = []

    def start(self) -> None:
        if not self._started:
            self._started = True
            self._auditor.log.open()
            self._config.add_cleanup(self._auditor.log.close)

    def create_item_audit(self, item: pytest.Item) -> ItemAudit:
        return ItemAudit(self, item)

    def _collect_entries(self) -> None:
        entries = self._auditor.log.drain()
        if entries and self._owners:
            self._entries.setdefault(self._owners[-1], []).extend(entries)

    @contextmanager
    def _attribute_entries_to(self, owner: object) -> Iterator[None]:
        self._collect_entries()
        self._owners.append(owner)
        MONITOR.reset_events()
        try:
            yield
        finally:
            self._collect_entries()
            self._owners.remove(owner)
            MONITOR.reset_events()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        with self._attribute_entries_to(collector.path):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        with self._attribute_entries_to(fixturedef):
            value = yield
        if fixturedef.argname == "subtests" and hasattr(value, "test"):
            value.test = partial(self._create_subtest, request.node, value.test)
        return value

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        self._entries.pop(fixturedef, None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        with pytest.MonkeyPatch.context() as patch:
            if isinstance(case := getattr(item, "instance", None), TestCase):
                patch.setitem(vars(case), "subTest", partial(self._create_subtest, item, case.subTest))
            with self._audit_case(item, _Case()):
                yield

    def _create_subtest(
        self,
        item: pytest.Item,
        create: Callable[..., AbstractContextManager[Any]],
        /,
        *args: Any,
        **kwargs: Any,
    ) -> AbstractContextManager[None]:
        """pytest has no hook for the start of a subtest, so its context manager is wrapped."""
        subtest = _Case(RECORDER.stack_inspector.get_user_stack(sys._getframe(1)))
        return self._run_subtest(item, subtest, create(*args, **kwargs))

    @contextmanager
    def _run_subtest(
        self, item: pytest.Item, subtest: _Case, original: AbstractContextManager[Any]
    ) -> Iterator[None]:
        with original, self._audit_case(item, subtest):
            yield

    @contextmanager
    def _audit_case(self, item: pytest.Item, case: _Case) -> Iterator[None]:
        """Analyse `case` at its end, and fail it for a leak, or under `strict` for an unverified evaluation."""
        is_enabled = is_marked(item)
        is_audited = self._audit_all if is_enabled is None else is_enabled
        report = Report()
        parents = self._get_running_cases()
        with self._attribute_entries_to(case):
            try:
                yield
            finally:  # a test that fails by itself keeps its own failure
                if is_audited or (parents and FIXTURE in getattr(item, "fixturenames", ())):
                    report = self._analyze_case(item, [*parents, case])
                for parent in parents:
                    parent.subtest_reports.append(report)
                if is_audited:
                    item.stash.setdefault(_UNSENT_REPORTS, []).append(report)
                self._collect_entries()
                self._entries.pop(case, None)
        marker = item.get_closest_marker("heldout")
        report_only = self._report_only or (marker and marker.kwargs.get("report_only"))
        if is_audited and not report_only and report.is_failure:
            pytest.fail(self._auditor.render(report._replace(problems=(), notices=()), "full"), pytrace=False)

    def report_progress(self, item: pytest.Item) -> Report:
        """Return the report of the innermost running case, with its finished subtests."""
        cases = self._get_running_cases() or [_Case()]  # a fixture may ask before or after the test
        report, finished = self._analyze_case(item, cases), cases[-1].subtest_reports
        return combine_reports([*finished, report])._replace(files=1) if finished else report

    def _get_running_cases(self) -> list[_Case]:
        return [owner for owner in self._owners if isinstance(owner, _Case)]

    def _analyze_case(self, item: pytest.Item, cases: list[_Case]) -> Report:
        """Analyse the last of the nested `cases`, without the findings that belong to another case."""
        self._collect_entries()
        *parents, case = cases
        # `_fixture_defs` includes the fixtures that were requested dynamically.
        fixtures = getattr(getattr(item, "_request", None), "_fixture_defs", {}).values()
        report = self._analyze_calls(item, case, [*fixtures, *cases])
        other_findings = [
            finding for subtest_report in case.subtest_reports for finding in subtest_report.findings
        ]
        if parents and report.findings:
            enclosing = self._analyze_calls(item, case, [*fixtures, *parents])
            other_findings += [finding for finding in enclosing.findings if "runtime" in finding.seen_by]
        excluded = {(finding.code, finding.at.site) for finding in other_findings}
        return report._replace(
            findings=tuple(
                finding for finding in report.findings if (finding.code, finding.at.site) not in excluded
            )
        )

    def _analyze_calls(self, item: pytest.Item, case: _Case, owners: list[object]) -> Report:
        entries = [entry for owner in owners for entry in self._entries.get(owner, ())]
        if all(isinstance(entry.record, EXECUTION_RECORDS) for entry in entries):
            return Report()
        analysis = AuditAnalysis(self._auditor)
        analysis.feed(sorted([*self._entries.get(item.path, ()), *entries], key=lambda entry: entry.order))
        code = getattr(unwrap(getattr(item, "function", print)), "__code__", None)
        test = code and Location(code.co_filename, max(line or 0 for _, _, line in code.co_lines()))
        # A test that only scores a model on its toy training data claims nothing about new rows.
        report = analysis.build_report(
            Scope(whole_program=False, test=test, block=case.block), with_summary=False
        )
        if case.subtest_reports and not analysis.trace.evaluations:
            return Report(problems=report.problems)  # the scores in its source are those of its subtests
        try:
            report = self._auditor.apply_filters(report)
        except UsageError as error:
            pytest.exit(f"heldout: {error}", pytest.ExitCode.USAGE_ERROR)
        return report._replace(protocol=analysis.summarize()) if report.findings else report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        test_report = yield
        # On the test's report they reach xdist's controller, even if the worker dies.
        if unsent := item.stash.get(_UNSENT_REPORTS, None):
            test_report.heldout = serialize_reports(unsent)
            unsent.clear()
        return test_report
