"""Convert the part of a report that concerns one open file to diagnostics."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from heldout.checking.outcome import Outcome
from heldout.findings import Finding, Problem, Report, Verdict
from heldout.location import Location
from heldout.reports import Context
from heldout.reports.unverified import Group
from heldout.server.positions import Locator

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


class Annotation(NamedTuple):
    uri: str
    diagnostic: types.Diagnostic
    finding: Finding | None = None  # for code actions


class Annotator:
    def __init__(self, path: Path, locator: Locator) -> None:
        self._path, self._locator = str(path), locator

    def annotate_report(self, report: Report, outcome: Outcome) -> Iterator[Annotation]:
        """What the file's own `outcome` places in another file is shown where this file leads to it."""
        own_mistakes = {get_mistake_key(one) for finding in outcome.findings for one in finding.mistakes}
        for finding in report.findings:
            if finding.at.path == self._path:
                yield self._annotate_finding(finding)
                continue
            for mistake in finding.mistakes:
                if mistake.mistake_at.path == self._path or get_mistake_key(mistake) in own_mistakes:
                    yield self._annotate_finding(mistake._replace(fixable=finding.fixable))
        own_evaluations = {verdict.at for verdict in outcome.verdicts if verdict.status == "unverified"}
        for verdict in report.verdicts:
            if verdict.is_open and (
                verdict.at.path == self._path or (verdict.at in own_evaluations and not verdict.needs_caller)
            ):
                yield self._annotate_verdict(verdict)
        for problem in report.problems:
            if problem.path == self._path:
                yield from self.annotate_problem(problem)

    def annotate_problem(self, problem: Problem) -> Iterator[Annotation]:
        """A problem of a whole notebook is shown in its first Python cell, if it has one."""
        numbers = list(self._locator.documents[Path(self._path)].current.cells)
        for number in [problem.cell] if problem.cell else numbers[:1]:
            at = Location(self._path, problem.line or 1, cell=number)
            yield self._create_annotation(
                at, f"Not checked for leaks: {problem.message}", types.DiagnosticSeverity.Information
            )

    def _annotate_finding(self, finding: Finding) -> Annotation:
        related = [(finding.at, finding.label or finding.message)]
        related += [(evidence.at, evidence.message) for evidence in finding.evidence]
        message = "\n".join(filter(None, (finding.message, finding.why, finding.remedy)))
        candidates = [finding.mistake_at, *(evidence.at for evidence in reversed(finding.evidence))]
        return self._annotate_with_related(finding, message, _SEVERITIES[finding.level], related, candidates)

    def _annotate_verdict(self, verdict: Verdict) -> Annotation:
        finding = Group(
            verdict.reason or "", verdict.remedy or "", verdict.stopped_at, [verdict]
        ).to_finding()
        stopped_at = verdict.stopped_at or verdict.at
        related = [(stopped_at, "tracking stopped here"), (verdict.at, "the evaluation")]
        severity = types.DiagnosticSeverity.Error if verdict.is_failure else types.DiagnosticSeverity.Hint
        message = f"This evaluation is unverified: {finding.message}\n{finding.remedy}"
        return self._annotate_with_related(finding, message, severity, related, [stopped_at])

    def _annotate_with_related(
        self,
        finding: Finding,
        message: str,
        severity: types.DiagnosticSeverity,
        related: Iterable[tuple[Location, str]],
        candidates: Iterable[Location],
    ) -> Annotation:
        """A `finding` in another file is shown at the first of `candidates` that is in this one."""
        anchor = next((at for at in (finding.at, *candidates) if at.path == self._path), None)
        anchor = anchor or self._find_mention(Path(finding.at.path))
        if anchor != finding.at:
            message = f"{Context(Path.cwd()).place(finding.at)}: {message}"
        uri, diagnostic, _ = self._create_annotation(anchor, message, severity)
        diagnostic.code = finding.code
        diagnostic.related_information = [
            types.DiagnosticRelatedInformation(self._locator.convert_location(at), text)
            for at, text in related
            if not at == anchor == finding.at
        ]
        return Annotation(uri, diagnostic, finding)

    def _create_annotation(
        self, at: Location, message: str, severity: types.DiagnosticSeverity
    ) -> Annotation:
        location = self._locator.convert_location(at)
        return Annotation(location.uri, types.Diagnostic(location.range, message, severity, source="heldout"))

    def _find_mention(self, module: Path) -> Location:
        """Return the first line that imports or runs `module`, or else the first line."""
        pattern = re.compile(rf"\s*(?:from|import|%run)\s.*\b{re.escape(module.stem)}\b")
        source = self._locator.read_source(self._path)
        cells = source.cells if source else {}
        mentions = (
            Location(self._path, number, cell=cell)
            for cell, lines in cells.items()
            for number, line in enumerate(lines, 1)
            if pattern.match(line)
        )
        return next(mentions, Location(self._path, 1, cell=next(iter(cells), None)))


def get_mistake_key(mistake: Finding) -> object:
    return mistake.at.site, mistake.mistake_at.site
