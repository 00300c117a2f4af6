"""The `check` use case: discover the files, analyse each, and combine the results into one report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path

from heldout.checking.checker import Checker
from heldout.checking.discovery import Discovery, is_configuration, is_excluded
from heldout.checking.importers import ProjectIndex
from heldout.checking.neighbours import check_neighbours
from heldout.checking.outcome import Checked, Job, Outcome
from heldout.checking.pipelines import check_pipelines
from heldout.checking.readers import replan_imported_fixes
from heldout.checking.scheduling import Scheduler
from heldout.diagrams import Diagram
from heldout.findings import Problem, Report, Verdict
from heldout.phrases import format_count
from heldout.reports import Context
from heldout.rules import merge, merge_verdicts
from heldout.settings import SettingsFinder


def check_paths(
    paths: Sequence[Path],
    finder: SettingsFinder,
    use_cache: bool = True,
    *,
    is_parallel: bool = True,
    with_diagrams: bool = False,
    related: Sequence[Path] | None = None,
) -> Checked:
    """With `related`, those programs are taken for the importers and stages of `paths`, and none is searched for."""
    discovery = Discovery(finder)
    named = discovery.find_files(paths)
    configuration = {str(file) for file in named if is_configuration(file)}
    files = [file for file in named if str(file) not in configuration]
    project = ProjectIndex(paths if related is None else (), named, finder)
    checker = Checker(finder, use_cache, with_diagrams)
    # Any program may read a configuration file, by a path that only its analysis shows.
    importers = project.unchecked_files if configuration else project.find_importers(files)
    importers = [*importers, *(related or ())]
    with closing(Scheduler(checker, is_parallel)) as scheduler:
        outcomes = scheduler.check_all([Job(file) for file in (*files, *importers)])
        neighbours, notices = check_neighbours(outcomes, project, scheduler)
        outcomes = check_pipelines(outcomes | neighbours, paths, set(map(str, named)), scheduler)
    notices += project.notices

    requested = {str(file): outcomes[file] for file in files if not outcomes[file].skipped}
    relevant = list(requested.values())
    for other in map(outcomes.__getitem__, (*importers, *neighbours)):
        is_configured = not configuration.isdisjoint(other.consulted)
        relevant.append(
            other._replace(problems=()) if is_configured else _restrict_to_requested(other, requested)
        )
    notices += [
        f"{importer.name} may import a checked file, but could not be fully analysed."
        for importer in importers
        if not configuration and any(problem.path == str(importer) for problem in outcomes[importer].problems)
    ]
    skipped_code = [*discovery.notices, *_describe_skipped_cells(requested)]
    notices += skipped_code
    skipped = [file for file in files if outcomes[file].skipped]
    if template_count := sum(file.suffix == ".py" for file in skipped):
        notices.append(f"Skipped {format_count(template_count, 'Jinja template')}.")
    if skipped_count := len(skipped) - template_count:
        notices.append(f"Skipped {format_count(skipped_count, 'notebook')} in a language other than Python.")
    if not named:
        notices.append("No Python script or notebook was found.")

    @lru_cache
    def is_reported(path: str) -> bool:
        return path in requested or not is_excluded(Path(path), finder.for_file(path))

    problems = {problem for outcome in relevant for problem in outcome.problems if is_reported(problem.path)}
    findings = merge(finding for outcome in relevant for finding in outcome.findings)
    verdicts = merge_verdicts(verdict for outcome in relevant for verdict in outcome.verdicts)
    findings = replan_imported_fixes(findings, outcomes, checker)
    report = Report(
        findings=tuple(finding for finding in findings if is_reported(finding.at.path)),
        problems=tuple(sorted(problems.union(discovery.problems), key=_get_sort_key)),
        files=sum(outcome.readable for outcome in requested.values()),
        notices=tuple(notices),
        assumed_disjoint=tuple(sorted({path for outcome in relevant for path in outcome.assumed_disjoint})),
        excluded_files=discovery.count_excluded(files),
        has_skipped_code=bool(skipped_code),
        skipped_cells=sum(len(outcome.skipped_cells) for outcome in requested.values()),
    ).with_verdicts(verdict for verdict in verdicts if _is_relevant(verdict, requested, is_reported))
    if with_diagrams:
        report = report._replace(diagrams=tuple(_list_diagrams(relevant, report.verdicts)))
    return Checked(report, {path: outcome.ignores for path, outcome in requested.items()}, outcomes)


def _list_diagrams(outcomes: Sequence[Outcome], verdicts: Sequence[Verdict]) -> Iterator[Diagram]:
    """A module whose evaluations were all judged through its callers appears only in their diagrams."""
    uncalled = {verdict.at for verdict in verdicts if verdict.needs_caller}
    for outcome in outcomes:
        if outcome.diagram and any(not one.needs_caller or one.at in uncalled for one in outcome.verdicts):
            yield outcome.diagram


def _restrict_to_requested(importer: Outcome, requested: Mapping[str, object]) -> Outcome:
    """Return the part of the `importer`'s outcome that concerns the `requested` files."""
    if requested.keys().isdisjoint(importer.consulted):
        return Outcome()
    findings = tuple(
        finding
        for finding in importer.findings
        if finding.at.path in requested or any(evidence.at.path in requested for evidence in finding.evidence)
    )
    # A leak of the importer's own is not reported, so it is not counted either.
    verdicts = tuple(
        verdict
        for verdict in importer.verdicts
        if findings or verdict.status != "leaking" or verdict.at.path in requested
    )
    diagram = importer.diagram if verdicts == importer.verdicts else None
    return Outcome(findings, verdicts=verdicts, assumed_disjoint=importer.assumed_disjoint, diagram=diagram)


def _is_relevant(
    verdict: Verdict, requested: Mapping[str, object], is_reported: Callable[[str], bool]
) -> bool:
    """Outside the named files, code that nothing calls and gaps within excluded modules are left out."""
    if verdict.stopped_at is None or verdict.at.path in requested:
        return True
    return not verdict.needs_caller and (is_reported(verdict.at.path) or is_reported(verdict.stopped_at.path))


def _describe_skipped_cells(outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    """Name the cells that may hold Python. Those in other languages are only counted."""
    for path, outcome in outcomes.items():
        for cell, line, reason in outcome.skipped_cells:
            if reason:
                yield f"Skipped {Context(Path.cwd()).place(Problem(path, reason, cell, line))}: {reason}."


def _get_sort_key(problem: Problem) -> tuple[str, int, int, str]:
    return problem.path, problem.cell or 0, problem.line or 0, problem.message
