"""The IPython extension: `%load_ext heldout`."""

import os
import sys
from typing import Any

from heldout.auditing.auditor import Auditor, Scope
from heldout.findings import Finding, Problem, Report
from heldout.runtime.integrations.cells import CellTracker
from heldout.settings import load_settings

_EXTENSIONS: dict[object, Extension] = {}


class Extension:
    """Reports each new finding under the cell that caused it. Cells are identified by their `In [n]` numbers."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._auditor = shell, Auditor(load_settings())
        self._path = os.path.abspath("session")
        self._cells = CellTracker(shell)
        self._shown: set[object] = set()
        self._depth = self._number = 0
        self._auditor.log.open()
        shell.events.register("pre_run_cell", self._on_cell_start)
        shell.events.register("post_run_cell", self._on_cell_end)
        shell.register_magic_function(self.show_all, magic_name="heldout")

    def close(self) -> None:
        self._shell.events.unregister("pre_run_cell", self._on_cell_start)
        self._shell.events.unregister("post_run_cell", self._on_cell_end)
        self._shell.magics_manager.magics["line"].pop("heldout", None)
        self._cells.close()
        self._auditor.log.close()

    def _on_cell_start(self, info: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            last = len(self._shell.history_manager.input_hist_raw)
            self._number = max(last, self._number + 1)
            self._cells.begin(info.raw_cell, self._path, self._number)

    def _on_cell_end(self, result: Any) -> None:
        if self._depth == 0:  # the cell that loaded the extension
            return
        self._depth -= 1
        if self._depth:
            return
        report = self._build_report(with_summary=False)
        findings = tuple(finding for finding in report.findings if self._is_new(finding))
        problems = tuple(problem for problem in report.problems if self._is_new(problem))
        if findings or problems:
            # Unverified evaluations are listed by `%heldout`; here they would be repeated under each cell.
            verdicts = (verdict for verdict in report.verdicts if verdict.status != "unverified")
            report = report._replace(findings=findings, problems=problems, notices=(), assumed_disjoint=())
            self._write(report.with_verdicts(verdicts), sys.stderr)

    def show_all(self, line: str) -> None:
        """Show heldout's report of the session so far. An output format may follow: `%heldout json`."""
        self._write(self._build_report(with_summary=True), sys.stdout, line.strip() or "full")

    def _build_report(self, with_summary: bool) -> Report:
        scope = Scope(whole_program=False, program=self._path)
        return self._auditor.build_report(scope, with_summary)

    def _is_new(self, diagnostic: Finding | Problem) -> bool:
        key = (diagnostic.code, diagnostic.at.site) if isinstance(diagnostic, Finding) else diagnostic
        is_new = key not in self._shown
        self._shown.add(key)
        return is_new

    def _write(self, report: Report, stream: Any, output_format: str = "full") -> None:
        stream.write(self._auditor.render(report, output_format))
        stream.flush()


def load_ipython_extension(shell: Any) -> None:
    if shell not in _EXTENSIONS:
        _EXTENSIONS[shell] = Extension(shell)


def unload_ipython_extension(shell: Any) -> None:
    if extension := _EXTENSIONS.pop(shell, None):
        extension.close()
