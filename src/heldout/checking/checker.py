"""The analysis of one file, with the project modules that it imports."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from heldout import plugins
from heldout.checking.outcome import Job, Outcome
from heldout.errors import UsageError, describe
from heldout.filtering.ignores import find_ignores
from heldout.findings import Finding, Problem, Verdict
from heldout.launches.repository import Repositories
from heldout.libraries import Libraries
from heldout.links import FileUse
from heldout.location import Location
from heldout.rules import compute_verdicts, find_assumed_disjoint, merge, merge_verdicts, run_rules
from heldout.settings import SettingsFinder
from heldout.sources import NotPython, Source, UnreadableSource, read_bytes, source_from_bytes

if TYPE_CHECKING:
    from heldout.checking.relevance import CallGraph, Selection
    from heldout.checking.screening import Screen
    from heldout.static.facts import Facts

MAX_CACHED_CHARACTERS = 5_000_000  # of imported modules; a tree takes up to 60 times its text


class Checker:
    def __init__(self, finder: SettingsFinder, use_cache: bool, with_diagrams: bool = False) -> None:
        self._with_diagrams = with_diagrams
        self._finder = finder
        self._libraries: dict[Path | None, Libraries] = {}
        self._screens: dict[Libraries, Screen] = {}
        self._call_graphs: dict[Libraries, CallGraph] = {}
        self._modules: dict[Path, Source] = {}
        self._cached_characters = 0
        self.repositories = Repositories(self._read_bytes)
        self._cache = None
        if use_cache:
            from heldout.checking.cache import Cache

            self._cache = Cache(self.repositories)

    def __reduce__(self) -> tuple[object, ...]:
        """A worker that is not forked starts with a new checker, since the indexes cannot be pickled."""
        return Checker, (self._finder, self._cache is not None, self._with_diagrams)

    def load_cached(self, job: Job) -> Outcome | None:
        path, settings = job.path, self._finder.for_file(job.path)
        outcome = self._cache.load(job, settings) if self._cache else None
        if outcome is None:
            self.libraries(path)  # invalid library models are rejected before any work
        if (
            outcome
            and outcome.inert_imports
            and not self._get_screen(path).leads_nowhere(path, outcome.inert_imports)
        ):
            return None
        return None if outcome and outcome.verdicts and self._with_diagrams else outcome

    def check(self, job: Job) -> Outcome:
        path, settings = job.path, self._finder.for_file(job.path)
        try:
            # No fix is offered across stages, since the files that a fixed stage writes cannot be checked.
            outcome = (
                self._analyse(self._read_module(path), self._read_module, job)
                if job.links
                else self._check_uncached(job)
            )
        except UnreadableSource as error:
            outcome = (
                Outcome(skipped=True) if isinstance(error, NotPython) else Outcome(problems=(error.problem,))
            )
        except RecursionError:
            return Outcome(problems=(Problem(str(path), "nested more deeply than heldout can follow"),))
        except MemoryError:
            return Outcome(problems=(Problem(str(path), "there is not enough memory to analyse it"),))
        except UsageError:
            raise
        except Exception as error:
            return Outcome(problems=(Problem(str(path), describe(error)),))
        if self._cache:
            self._cache.store(job, settings, outcome._replace(diagram=None))
        return outcome

    def libraries(self, path: Path) -> Libraries:
        settings = self._finder.for_file(path)
        key = settings.file if settings.callable else None
        if key not in self._libraries:
            self._libraries[key] = plugins.libraries(settings)
        return self._libraries[key]

    def findings_with(self, edited: Source, programs: Iterable[Path]) -> list[Finding]:
        """Return the findings of `programs`, with `edited` replacing the file at its path."""

        def read(path: Path) -> Source:
            return edited if path == edited.path else self._read_module(path)

        outcomes = (self._analyse(read(path), read, Job(path)) for path in programs)
        return merge(finding for outcome in outcomes for finding in outcome.findings)

    def _check_uncached(self, job: Job) -> Outcome:
        path = job.path
        source = self._modules.get(path) or source_from_bytes(path, self._read_bytes(path))
        screen = self._get_screen(path)
        imports = None if source.runs_files else screen.imports_if_inert(source.encode_code())
        if imports is not None and screen.leads_nowhere(path, imports):
            return _create_base_outcome(source)._replace(inert_imports=tuple(imports))
        from heldout.static.facts import Facts

        outcome = self._analyse(source, self._read_module, job, facts=(facts := Facts()))
        if not outcome.findings:
            return outcome
        from heldout.fixes import mark_fixable

        findings = mark_fixable(
            outcome.findings,
            lambda finding_path: source if finding_path == path else self._read_module(finding_path),
            self.libraries(path),
            facts=facts,
        )
        return outcome._replace(findings=tuple(findings))

    def _analyse(
        self,
        source: Source,
        read: Callable[[Path], Source],
        job: Job,
        facts: Facts | None = None,
    ) -> Outcome:
        from heldout.static.analysis import analyse

        consulted: set[str] = set()
        links, covered = job.links, dict[str, tuple[int, ...]]()
        select = cache(
            lambda program: self._select_code(
                program, consulted, job.covered_lines if program is source else ()
            )
        )
        if not links and select(source).is_empty():
            return _create_base_outcome(source)._replace(consulted=tuple(consulted))
        problems = list(source.problems)
        written = {program.written_path: program for program in source.embedded}

        def read_dependency(path: Path) -> Source:
            try:
                dependency = written.get(path) or read(path)
            except UnreadableSource as error:
                # A namespace package has no `__init__.py`.
                if os.path.lexists(path) and not isinstance(error, NotPython):
                    problems.append(error.problem)
                raise
            problems.extend(dependency.problems)
            return dependency

        findings: list[Finding] = []
        verdicts: list[Verdict] = []
        assumed_disjoint: set[str] = set()
        inherited: dict[str, set[Location]] = {}
        file_use, builder = FileUse(), None
        if self._with_diagrams:
            from heldout.rules.diagram import DiagramBuilder

            builder = DiagramBuilder()
        for program in (source, *source.embedded):
            libraries, own_links = self.libraries(source.path), links if program is source else ()
            analysis = analyse(
                program,
                libraries,
                read_dependency,
                skip_toy_tests=True,
                links=own_links,
                facts=facts,
                repositories=self.repositories,
                index=self._get_screen(source.path).graph.index,
                select=lambda program: select(program).includes,
            )
            file_use = analysis.file_use if program is source else file_use
            problems += analysis.problems
            covered |= analysis.covered
            consulted |= analysis.consulted
            for trace in analysis.traces:
                results = run_rules(trace, plugins.rules())
                findings += [finding for finding, _ in results]
                verdicts += (trace_verdicts := compute_verdicts(trace, results))
                if builder:
                    builder.add_trace(trace, results, trace_verdicts)
                assumed_disjoint |= find_assumed_disjoint(trace)
                for writer, locations in trace.inherited.items():
                    inherited.setdefault(writer, set()).update(locations)
        return _create_base_outcome(source)._replace(
            findings=tuple(findings),
            problems=tuple(dict.fromkeys(problems)),
            verdicts=tuple(merge_verdicts(verdicts)),
            assumed_disjoint=tuple(sorted(assumed_disjoint)),
            consulted=tuple(consulted),
            file_use=file_use,
            inherited=tuple((writer, tuple(locations)) for writer, locations in inherited.items()),
            covered=tuple(covered.items()),
            diagram=builder.build(str(source.path), (link.writer for link in reversed(links)))
            if builder and verdicts
            else None,
        )

    def _select_code(self, program: Source, consulted: set[str], covered_lines: Sequence[int]) -> Selection:
        from heldout.checking.relevance import CallGraph, Selection

        if (libraries := self.libraries(program.path)) not in self._call_graphs:
            self._call_graphs[libraries] = CallGraph(libraries, self._get_screen(program.path).graph)
        return Selection(self._call_graphs[libraries], program, consulted, covered_lines)

    def _get_screen(self, path: Path) -> Screen:
        if (libraries := self.libraries(path)) not in self._screens:
            from heldout.checking.screening import Screen

            self._screens[libraries] = Screen(libraries, self._read_bytes)
        return self._screens[libraries]

    def _read_bytes(self, path: Path) -> bytes:
        try:
            data = read_bytes(path)
        except UnreadableSource as error:
            if self._cache:
                self._cache.record_read_error(path, error)
            raise
        if self._cache:
            self._cache.record_content(path, data)
        return data

    def _read_module(self, path: Path) -> Source:
        if path not in self._modules:
            data = self._read_bytes(path)
            self._cached_characters += len(data)
            if self._cached_characters > MAX_CACHED_CHARACTERS:
                self._modules, self._cached_characters = {}, len(data)
            self._modules[path] = source_from_bytes(path, data)
        return self._modules[path]


def _create_base_outcome(source: Source) -> Outcome:
    return Outcome(
        problems=tuple(source.problems),
        skipped_cells=tuple(source.skipped_cells),
        ignores=tuple(find_ignores(source)),
        readable=True,
    )
