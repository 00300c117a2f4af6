"""The static analysis of the code that ran."""

import ast
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from heldout.auditing.executed_path import ExecutedPath
from heldout.auditing.sources import Site, Sources, contains
from heldout.findings import Problem
from heldout.libraries import Libraries
from heldout.links import FileUse, Link
from heldout.trace import Location, Trace


class FileAnalyses(NamedTuple):
    traces: list[Trace]
    problems: list[Problem]
    unlinked_traces: list[Trace] | None = None  # of each program alone, if any stages were linked


def analyse_files(
    paths: Iterable[str],
    programs: Mapping[str, str],
    observed: set[Site],
    executed_path: ExecutedPath,
    sources: Sources,
    libraries: Libraries,
    block: Location | None,
) -> FileAnalyses:
    """`paths` come outermost first. A file that is not in `programs` is analysed if an earlier analysis has not
    read it, or has not reached every `observed` evaluation. `programs` maps each to its working directory."""
    from heldout.static.analysis import Analysis, analyse

    analyse_path = partial(analyse, libraries=libraries, read=sources.require, observed=executed_path)
    analyses: dict[str, Analysis] = {}
    consulted: set[str] = set()
    if block and not any(isinstance(node, ast.With) for node in sources.list_enclosing_statements(block)):
        block = None
    for path in paths:
        if (path in programs or observed or path not in consulted) and (source := sources.get(path)):
            analysis = analyses[path] = analyse_path(source, block=block)
            block = None if block and path == block.path else block  # files further in ran inside it
            consulted |= analysis.consulted
            observed = observed - {
                evaluation.at.site for trace in analysis.traces for evaluation in trace.evaluations
            }
    stages = {path: analyses[path].file_use for path in programs if path in analyses}
    unlinked_traces = [trace for analysis in analyses.values() for trace in analysis.traces]
    stage_links = _link_stages(stages, programs)
    for path, links in stage_links.items():
        analyses[path] = analyse_path(sources.require(Path(path)), links=links)
    return FileAnalyses(
        [trace for analysis in analyses.values() for trace in analysis.traces],
        [problem for analysis in analyses.values() for problem in analysis.problems],
        unlinked_traces if stage_links else None,
    )


def _link_stages(
    stages: Mapping[str, FileUse], directories: Mapping[str, str]
) -> dict[str, tuple[Link, ...]]:
    """Return the links of each stage that reads a file which another writes. `stages` are in the order of the run."""
    if len(stages) < 2:
        return {}
    from heldout.checking.linking import Linker
    from heldout.launches.launchers import Launch

    launches = {
        Path(path): [Launch(Path(), 0, index, Path(path), (), Path(directories[path]))]
        for index, path in enumerate(stages)
    }
    linker = Linker(stages, lambda path: Path(path.anchor), launches.__getitem__)
    return {path: links for path in stages if (links := linker.list_upstream_links(path))}


def is_outside_block(at: Location, block: Location, sources: Sources) -> bool:
    """Whether `at` is in the same function or module as the `with` statement at `block`, but outside it."""

    def find_innermost(location: Location, kind: type[ast.stmt]) -> list[ast.stmt]:
        return [node for node in sources.list_enclosing_statements(location) if isinstance(node, kind)][-1:]

    source, blocks = sources.get(block.path), find_innermost(block, ast.With)
    if not source or at.path != block.path:
        return False
    is_same_scope = find_innermost(at, ast.FunctionDef) == find_innermost(block, ast.FunctionDef)
    return is_same_scope and not (blocks and contains(source, blocks, at))
