"""Collect the reports of the tests, from this process or from xdist's workers, and write the session's."""

import pickle
import sys
from base64 import b64decode, b64encode
from typing import Any

import pytest

from heldout.auditing.auditor import Auditor
from heldout.errors import UsageError
from heldout.findings import Report
from heldout.rendering import write_text
from heldout.rules import merge, merge_verdicts
from heldout.settings import absolute


def serialize_reports(reports: list[Report]) -> str:
    return b64encode(pickle.dumps(reports)).decode()


class SessionSummary:
    def __init__(self, config: pytest.Config, auditor: Auditor, report_only: bool) -> None:
        self._config, self._auditor, self._report_only = config, auditor, report_only
        self._file = config.option.heldout_output_file and absolute(config.option.heldout_output_file)
        self._reports: dict[str, list[Report]] = {}  # of each test and its subtests

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "heldout"):
            self._reports.setdefault(report.nodeid, []).extend(pickle.loads(b64decode(report.heldout)))

    def _build_session_report(self) -> Report:
        reports = [report for test in sorted(self._reports) for report in self._reports[test]]
        return combine_reports(reports)._replace(
            files=len({test.partition("::")[0] for test in self._reports})
        )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._file and not hasattr(self._config, "workerinput"):
            try:
                write_text(
                    self._auditor.render(self._build_session_report(), self._auditor.settings.output_format),
                    sys.stdout,
                    self._file,
                )
            except UsageError as error:
                pytest.exit(f"heldout: {error}", pytest.ExitCode.USAGE_ERROR)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        output_format = "full" if self._file else self._auditor.settings.output_format
        if output_format == "full" and not self._report_only:
            output_format = "concise"  # the test failures already show the details
        terminalreporter.section("heldout")
        terminalreporter.write(self._auditor.render(self._build_session_report(), output_format))
        if self._report_only:
            for test, reports in sorted(self._reports.items()):
                if codes := {finding.code for report in reports for finding in report.findings}:
                    terminalreporter.write_line(f"{' '.join(sorted(codes))} {test}")


def combine_reports(reports: list[Report]) -> Report:
    return Report(
        findings=tuple(merge(finding for report in reports for finding in report.findings)),
        problems=tuple(dict.fromkeys(problem for report in reports for problem in report.problems)),
        notices=tuple(dict.fromkeys(notice for report in reports for notice in report.notices)),
        assumed_disjoint=tuple(sorted({path for report in reports for path in report.assumed_disjoint})),
        diagrams=tuple(dict.fromkeys(diagram for report in reports for diagram in report.diagrams)),
    ).with_verdicts(merge_verdicts(verdict for report in reports for verdict in report.verdicts))
