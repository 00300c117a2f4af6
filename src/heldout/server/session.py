"""The analyses of the open documents. Only the worker thread uses a session."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from traceback import format_exc
from typing import NamedTuple

from lsprotocol import types
from pygls.workspace import PositionCodec

from heldout.checking import check_paths
from heldout.checking.checker import Checker
from heldout.checking.fixing import filter_reported
from heldout.checking.importers import find_root
from heldout.checking.outcome import Outcome
from heldout.errors import INTERNAL_ERROR, UsageError
from heldout.filtering.finding_filter import is_internal
from heldout.findings import Problem, Report
from heldout.location import Location
from heldout.server.actions import Action, compute_edits
from heldout.server.buffers import Buffer
from heldout.server.diagnostics import Annotation, Annotator, get_mistake_key
from heldout.server.documents import Document, update_document
from heldout.server.hover import describe_variable
from heldout.server.positions import Locator
from heldout.server.variables import Facts, collect_facts
from heldout.server.worker import CancellableOverlay, raise_if_cancelled
from heldout.settings import SettingsFinder, absolute
from heldout.sources import OVERLAY, UnreadableSource

MAX_SAMPLED_CALLERS = 2  # of a module, in which the first check after an edit looks for new leaks


class Result(NamedTuple):
    annotations: Sequence[Annotation] = ()
    dependencies: frozenset[str] | None = frozenset()  # the files that can change it; None if any can
    errors: Sequence[str] = ()  # internal ones, to log
    is_half_typed: bool = False

    def depends_on(self, path: Path) -> bool:
        return self.dependencies is None or str(path) in self.dependencies


class Session:
    def __init__(self, codec: PositionCodec, use_cache: bool) -> None:
        self._codec, self._use_cache = codec, use_cache
        self._documents: dict[Path, Document] = {}
        self._related: dict[Path, list[Path]] = {}  # the other programs that decide a file's diagnostics
        self._facts: dict[Path, dict[Location, list[Facts]]] = {}

    def run_with_buffers[T](self, buffers: Iterable[Buffer], function: Callable[[], T]) -> T:
        """Call `function` with `buffers` in place of their files."""
        documents = {
            buffer.path: update_document(buffer, self._documents.get(buffer.path)) for buffer in buffers
        }
        if documents != self._documents:
            self._documents, self._facts = documents, {}
            self._related = {path: related for path, related in self._related.items() if path in documents}
        # `%run` and `sys.path` lead to a file by its real path.
        contents = {name: one.data for path, one in documents.items() for name in (path.resolve(), path)}
        with OVERLAY.set(CancellableOverlay(contents)):
            return function()

    def check_documents(self, paths: Iterable[Path], searches_project: bool) -> dict[Path, Result]:
        """Without `searches_project`, only the programs that the last search selected are checked with `paths`."""
        self._facts = {}
        results: dict[Path, Result] = {}
        by_root = defaultdict(list)  # so that the invalid settings of one project do not affect another
        for path in paths:
            by_root[find_root(path)].append(path)
        for group in by_root.values():
            try:
                results |= self._check_project(group, searches_project)
            except UsageError as error:
                results |= {path: self._create_failure(path, str(error)) for path in group}
            except Exception as error:
                message = f"{INTERNAL_ERROR}: {error!r}"
                results |= {path: self._create_failure(path, message, format_exc()) for path in group}
        return results

    def describe_position(self, path: Path, uri: str, position: types.Position) -> types.Hover | None:
        if path not in self._facts:
            libraries = Checker(_create_finder(), use_cache=False).libraries(path)
            try:
                self._facts[path] = collect_facts(path, self._related.get(path, ()), libraries)
            except UnreadableSource:
                return None
        locator = Locator(self._documents, self._codec)
        for at, facts in self._facts[path].items():
            location = locator.convert_location(at)
            if location.uri == uri and location.range.start <= position < location.range.end:
                text = describe_variable(facts, path)
                return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text), location.range)
        return None

    def compute_edits(self, action: Action) -> list[types.TextDocumentEdit]:
        return compute_edits(action, _create_finder(), self._use_cache, Locator(self._documents, self._codec))

    def _check_project(self, paths: list[Path], searches_project: bool) -> dict[Path, Result]:
        finder, locator = _create_finder(), Locator(self._documents, self._codec)
        related = sorted(
            {program for path in paths for program in self._related.get(path, ())}.difference(paths)
        )
        checked = check_paths(
            paths, finder, self._use_cache, is_parallel=False, related=None if searches_project else related
        )
        report = filter_reported(checked.report, finder, locator.read_source)
        raise_if_cancelled()
        errors = [f"{problem.path}: {problem.message}" for problem in report.problems if is_internal(problem)]
        results = {}
        for path in paths:
            if searches_project:
                self._related[path] = _select_related(path, checked.outcomes, report)
            outcome = checked.outcomes.get(path)  # an excluded file has none
            annotations = list(Annotator(path, locator).annotate_report(report, outcome)) if outcome else []
            outcomes = (checked.outcomes.get(program) for program in (path, *self._related.get(path, ())))
            dependencies = {file for one in outcomes if one for file in one.consulted}
            dependencies.update(map(str, filter(None, [finder.for_file(path).baseline])))
            results[path] = Result(
                annotations, frozenset(dependencies), errors, self._documents[path].is_half_typed
            )
        return results

    def _create_failure(self, path: Path, message: str, *errors: str) -> Result:
        annotator = Annotator(path, Locator(self._documents, self._codec))
        return Result(list(annotator.annotate_problem(Problem(str(path), message))), None, errors)


def _create_finder() -> SettingsFinder:
    """A new one for each analysis, since a settings file may have changed."""
    cache_directory = os.environ.get("HELDOUT_CACHE_DIR")
    return SettingsFinder(
        {"force_exclude": True} | ({"cache_dir": absolute(cache_directory)} if cache_directory else {})
    )


def _select_related(path: Path, outcomes: Mapping[Path, Outcome], report: Report) -> list[Path]:
    """Return few programs that give `path` the same diagnostics as all of `outcomes`."""
    name, own = str(path), outcomes.get(path, Outcome())
    users = {path: own} | {program: one for program, one in outcomes.items() if name in one.consulted}
    reported = {get_mistake_key(one) for finding in report.findings for one in finding.mistakes}
    witnesses: dict[object, Path] = {}
    for program, outcome in users.items():
        for mistake in (one for finding in outcome.findings for one in finding.mistakes):
            for at in (mistake.at, mistake.mistake_at):
                if at.path == name and get_mistake_key(mistake) in reported:
                    witnesses.setdefault((mistake.code, at), program)
        for verdict in outcome.verdicts:
            if verdict.at.path == name:
                witnesses.setdefault((verdict.status, verdict.at, verdict.needs_caller), program)
    selected = {path, *witnesses.values()}
    if all(verdict.needs_caller for verdict in own.verdicts):  # a helper, which leaks only through a caller
        callers = (program for program, outcome in users.items() if program != path and outcome.verdicts)
        selected.update(islice(callers, MAX_SAMPLED_CALLERS))
    consulted = {file for program in selected for file in users[program].consulted}
    writers = (
        program for program, one in outcomes.items() if one.file_use.outputs and str(program) in consulted
    )
    return sorted(selected.union(writers) - {path})
