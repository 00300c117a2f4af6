"""The analysis of one file: its top level, then each function that nothing calls."""

import ast
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import NamedTuple

from heldout.conditions import ALWAYS
from heldout.findings import Problem
from heldout.gaps import Gap, GapReason
from heldout.launches.invocation import Invocation
from heldout.launches.launchers import Launch
from heldout.launches.repository import Repositories
from heldout.libraries import Libraries
from heldout.links import FileUse, Link
from heldout.sources import Source
from heldout.static.configuration.library import ConfigurationLibrary
from heldout.static.coverage import find_unreached, list_covered_lines
from heldout.static.domain.context import DomainContext
from heldout.static.domain.files import FileRead
from heldout.static.entry_points import Selection, is_unit_test, run_console_script, run_unreached
from heldout.static.facts import Facts
from heldout.static.interpreter.context import STATEMENT_BUDGET, ObservedPath
from heldout.static.interpreter.engine import Interpreter
from heldout.static.interpreter.heap import read_clock
from heldout.static.models.dispatch import MachineLearningDomain
from heldout.static.module_index import ModuleIndex
from heldout.static.project import Project
from heldout.static.stages import Run, Upstream, list_table_outputs, summarise_file_use
from heldout.static.traces import create_trace, remove_toy_evaluations
from heldout.trace import Fit, Location, Trace

MAX_CONFIGURATIONS = 12  # of one program
UPSTREAM_BUDGET = 30_000  # statements, after which no further stage before a program is analysed
CONFIGURATION_BUDGET = 20_000  # statements, after which no further configuration of a program is analysed
REPETITION_BUDGET = 5000  # statements of a first configuration, beyond which its defaults are not retried
RECURSION_LIMIT = 8000  # one analysed call takes some 25 frames of the interpreter
# The language server sets a subclass, to cancel an analysis or to read the values of variables.
INTERPRETER_CLASS: ContextVar[type[Interpreter]] = ContextVar("interpreter_class", default=Interpreter)


class Analysis(NamedTuple):
    traces: list[Trace]
    consulted: frozenset[str]  # every project path that was read, or looked for and not found
    problems: list[Problem]
    file_use: FileUse
    # By imported module: the lines of the functions that need no analysis of their own.
    covered: dict[str, tuple[int, ...]]


@contextmanager
def _raise_recursion_limit() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class _Process:
    """One execution of a program. It shares rows and terms with its `predecessor`, but no variable."""

    def __init__(
        self,
        source: Source,
        libraries: Libraries,
        read: Callable[[Path], Source],
        index: ModuleIndex,
        predecessor: _Process | None,
    ) -> None:
        # A program that calls `heldout.audit` does not include the auditor's own source.
        project = self.project = Project(source.path, libraries.packages | {"heldout"}, index, read)
        project.main.source = self.source = source
        project.written_paths = {program.written_path for program in source.embedded if program.written_path}
        domain = self.domain = MachineLearningDomain()
        self.interpreter: Interpreter = INTERPRETER_CLASS.get()(
            project.main,
            project,
            ConfigurationLibrary(),
            domain,
            predecessor.interpreter if predecessor else None,
        )
        self.context: DomainContext = DomainContext(
            self.interpreter, libraries, predecessor.context if predecessor else None
        )
        domain.context = self.context

    def iterate_runs(self, selection: Selection) -> Iterator[Run]:
        context, path = self.context, str(self.source.path)
        context.events.clear()
        self.interpreter.paths.condition = ALWAYS
        self.interpreter.run_main()
        run_console_script(context)
        events = context.events.copy()
        context.events.clear()
        yield Run(path, events, is_top_level=True)
        if None not in self.source.cells:
            context.ignored_until = read_clock()
        reads = [event for event in events if type(event) is FileRead]
        for function, events in run_unreached(context, selection):
            yield Run(
                path,
                [*reads, *events],
                is_unit_test=is_unit_test(function),
                is_fit_method=function.name in ("fit", "fit_transform"),
            )

    def release(self) -> None:
        """These refer to one another and to the syntax tree, which would otherwise be left to the collector."""
        self.project.release()
        for owner in (
            self.interpreter.heap,
            self.interpreter.paths,
            self.interpreter,
            self.domain,
            self.context,
        ):
            vars(owner).clear()


def _list_tested_options(run: Run) -> set[str]:
    """Return the options that decide whether an event, or a step behind the features of a fit, occurs."""
    steps = [step for event in run.events if isinstance(event, Fit) for step in event.features.steps]
    conditions = {getattr(event, "condition", ALWAYS) for event in (*run.events, *steps)}
    return {option for condition in conditions for option in condition.overridden_options}


def _has_gaps(trace: Trace) -> bool:
    sides = (side for evaluation in trace.evaluations for side in (evaluation, evaluation.fit) if side)
    return bool(trace.untraced) or any(side.features.gap for side in sides)


def _has_mixed_rows(trace: Trace) -> bool:
    """Whether scored rows of several origins may overlap the training rows, as those of merged cases do."""
    sides = ((one.features.rows, one.fit.features.rows) for one in trace.evaluations if one.fit)
    return any(len(scored.parents) > 1 and scored.overlaps(trained) is not False for scored, trained in sides)


def analyse(
    source: Source,
    libraries: Libraries,
    read: Callable[[Path], Source],
    *,
    skip_toy_tests: bool = False,
    block: Location | None = None,
    observed: ObservedPath | None = None,
    links: Sequence[Link] = (),
    facts: Facts | None = None,
    repositories: Repositories | None = None,
    index: ModuleIndex | None = None,
    select: Callable[[Source], Selection] = lambda program: lambda function: True,
) -> Analysis:
    """Return the traces of one file. `read` returns the project files that it imports.

    With `block`, the line of a `with` statement, only the scores and choices made inside it are kept.
    The writers in `links` are analysed first, so that the files which they write keep their history.
    `select` returns the functions of a program that are analysed if nothing calls them.
    """
    spans: list[range] = []
    covered: dict[str, tuple[int, ...]] = {}
    processes: list[_Process] = []
    upstream, module_index = Upstream(links), index or ModuleIndex()

    def start_process(program: Source, is_upstream: bool, invocation: Invocation | None = None) -> _Process:
        writers = [process for process in processes if process.context.is_upstream]
        processes.append(_Process(program, libraries, read, module_index, writers[-1] if writers else None))
        processes[-1].interpreter.invocation = invocation or Invocation(program.path, repositories)
        processes[-1].context.inputs = upstream.get_inputs(str(program.path))
        processes[-1].context.ambiguous_inputs = upstream.list_ambiguous_inputs(str(program.path))
        processes[-1].context.is_upstream = is_upstream
        # The first configuration has reached the code of the other values of each option.
        processes[-1].interpreter.paths.max_override_count = int(invocation is None)
        processes[-1].domain.on_block = record_block
        if facts:
            processes[-1].interpreter.recorded_values = facts.records
            processes[-1].interpreter.recorded_callers = facts.callers
        if observed:
            processes[-1].interpreter.invocation.launches = [
                Launch(program.path, 1, index, program.path, arguments, Path(directory), environment)
                for index, (arguments, directory, environment) in enumerate(observed.list_commands(program))
            ]
            processes[-1].interpreter.observed = observed
            processes[-1].interpreter.called_nodes.update(observed.list_unstarted_functions(program))
        return processes[-1]

    def record_block(node: ast.With | ast.AsyncWith, start: int, end: int) -> None:
        locate = processes[-1].context.locate
        if block and locate(node).site <= block.site <= locate(node.items[-1].context_expr).site:
            spans.append(range(start, end))

    def iterate_runs(program: Source, *, is_upstream: bool) -> Iterator[Run]:
        """Yield the top level under each configuration, then the entry points under the last one."""
        process, budget = start_process(program, is_upstream), CONFIGURATION_BUDGET
        includes_entry_points = not is_upstream or upstream.needs_entry_points(str(program.path))
        selection = select(program) if includes_entry_points else lambda function: False
        for configuration_count in count(1):
            remaining_runs, interpreter = process.iterate_runs(selection), process.interpreter
            yield (run := next(remaining_runs))
            budget -= interpreter.statement_count
            for path in list_table_outputs(run):
                interpreter.invocation.note_output(path)
            if observed and len(observed.list_commands(program)) < 2:
                break
            interpreter.invocation.decisive_options |= (tested_options := _list_tested_options(run))
            is_first = configuration_count == 1 and not (is_upstream or observed)
            has_overrides = tested_options or interpreter.overridden_tests
            if is_first and has_overrides and CONFIGURATION_BUDGET - budget < REPETITION_BUDGET:
                yield from repeat_with_defaults(process)
            if not (invocation := interpreter.invocation.create_successor()):
                break
            if budget <= 0 or configuration_count == MAX_CONFIGURATIONS:
                if not is_upstream:
                    report_skipped_work(GapReason.TOO_MANY_CONFIGURATIONS)
                break
            process = start_successor(process, invocation)
        if not (is_upstream or observed or process.interpreter.exhausted_at):
            record_covered_functions(process.interpreter)
        yield from remaining_runs
        if not is_upstream and (refusal := interpreter.invocation.find_refused_launcher()):
            report_skipped_work(GapReason.UNREADABLE_CONFIGURATION, refusal)

    def record_covered_functions(interpreter: Interpreter) -> None:
        for process in () if links else processes:
            for module in process.project.list_imported_sources():
                if (path := str(module.path)) not in covered:
                    covered[path] = list_covered_lines(
                        module, interpreter.called_nodes, interpreter.executed, libraries
                    )

    def start_successor(process: _Process, invocation: Invocation) -> _Process:
        successor = start_process(process.source, process.context.is_upstream, invocation)
        successor.interpreter.called_nodes = process.interpreter.called_nodes
        successor.interpreter.executed = process.interpreter.executed
        return successor

    def repeat_with_defaults(process: _Process) -> Iterator[Run]:
        """The branches of other values count towards the bounds, so the defaults alone may stay within them."""
        first_trace = traces[-1]
        if (process.interpreter.has_widened and _has_gaps(first_trace)) or _has_mixed_rows(first_trace):
            repetition = start_successor(process, process.interpreter.invocation.create_repetition())
            yield next(repetition.iterate_runs(lambda function: False))
            first_trace.superseded = {evaluation.at for evaluation in traces[-1].evaluations}
            processes.insert(0, processes.pop())  # the entry points continue `process`

    def report_skipped_work(reason: GapReason, subject: str = source.path.name) -> None:
        if any(trace.evaluations for trace in traces) and source.tree.body:
            at = source.location(source.tree.body[-1])
            traces[-1].untraced.append(at)
            traces[-1].gaps[at] = Gap(reason, at, subject)

    def build_trace(run: Run) -> Trace:
        interpreter = processes[-1].interpreter
        if block:
            events = [
                event
                for event in run.events
                if not hasattr(event, "order") or any(event.order in span for span in spans)
            ]
            run = run._replace(events=events)
        trace = create_trace(run, run.is_top_level and interpreter.remaining_budget > 0)
        # A skipped call may have changed any value, so no later evaluation is verified.
        for evaluation in trace.evaluations:
            if interpreter.exhausted_at and evaluation.order > interpreter.exhausted_at:
                evaluation.gap = evaluation.gap or Gap(GapReason.BUDGET, evaluation.at, evaluation.metric)
        if skip_toy_tests and run.is_unit_test:
            remove_toy_evaluations(trace, run.program)
        return trace

    traces: list[Trace] = []
    runs: list[Run] = []
    message = None
    try:
        with _raise_recursion_limit():
            has_skipped_stages = False
            for stage in upstream.iterate_stages(str(source.path)):
                spent = sum(process.interpreter.statement_count for process in processes)
                if has_skipped_stages := spent > UPSTREAM_BUDGET:
                    break
                writer = source if stage == str(source.path) else read(Path(stage))
                upstream.record(stage, list(iterate_runs(writer, is_upstream=True)))
                processes[-1].project.consulted.add(str(writer.path))
            for run in iterate_runs(source, is_upstream=False):
                runs.append(run)
                traces.append(build_trace(run))
            if has_skipped_stages:
                report_skipped_work(GapReason.TOO_MANY_STAGES)
    except RecursionError:
        message = "not fully analysed: its code is nested too deeply"
    interpreter = processes[-1].interpreter
    is_exhausted = interpreter.remaining_budget <= 0
    if is_exhausted:
        message = f"not fully analysed: it takes more than the limit of {STATEMENT_BUDGET:,} statements"
    unreached = find_unreached(
        source, interpreter.executed, libraries, GapReason.BUDGET if is_exhausted else GapReason.UNREACHED
    )
    effort = sum(process.interpreter.effort for process in processes)
    for process in processes:
        process.project.consulted |= set(map(str, process.interpreter.invocation.consulted))
        process.release()
    return Analysis(
        [*traces, unreached] if unreached.untraced else traces,
        frozenset().union(*(process.project.consulted for process in processes)),
        [Problem(str(source.path), message)] if message else [],
        summarise_file_use(runs)._replace(effort=effort),
        {module: lines for module, lines in covered.items() if lines},
    )
