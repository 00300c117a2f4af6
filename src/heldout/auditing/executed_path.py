"""The lines and branch outcomes that a run recorded, as answers about the syntax of its sources."""

import ast
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from heldout.auditing.sources import Site, Sources, get_span
from heldout.launches.shell import UNKNOWN_TEXT
from heldout.runtime.instrumentation.execution_monitor import ExecutionRecord, LineExecuted, ProgramStarted
from heldout.runtime.replay.call_descriptions import CallDescriber
from heldout.sources import Source
from heldout.trace import Location

type _OperandKey = tuple[Site, int, int | None, int | None]  # with the line count and the two offsets
type _Command = tuple[tuple[str, ...], str, tuple[tuple[str, str], ...]]
type _Function = ast.FunctionDef | ast.AsyncFunctionDef

_SHORT_WORD = re.compile(r"[\w.-]{0,19}")
# The bodies of these functions take effect without running as bytecode.
_REPLACING_DECORATOR = re.compile(r"jit|compile|cache|function|script|vectorize|remote|udf")


class ExecutionLog:
    """The execution records of all processes, by source location."""

    def __init__(self, describer: CallDescriber) -> None:
        self._describer = describer
        self.programs: dict[str, str] = {}  # the working directory of each, in the order of their starts
        self.commands: dict[str, dict[ProgramStarted, None]] = defaultdict(dict)
        self.lines: dict[str, dict[str, set[Site]]] = defaultdict(
            lambda: defaultdict(set)
        )  # by path, then scope
        self.outcomes: dict[_OperandKey, set[tuple[bool, bool]]] = defaultdict(set)

    def add(self, record: ExecutionRecord) -> None:
        if isinstance(record, ProgramStarted):
            cell = self._describer.cells.get(record.file)
            self.programs.setdefault(cell.path if cell else record.file, record.working_directory)
            self.commands[record.file][record] = None
            return
        at = self._describer.get_location(record.at)
        if isinstance(record, LineExecuted):
            self.lines[at.path][record.at.function].add(at.site)
        else:
            key = at.site, record.at.end_line - record.at.line, record.offset, record.at.end_offset
            self.outcomes[key].add((record.outcome, record.is_none_test))

    def create_key(self) -> object:
        """Return a value that is equal for two logs of the same path through the code."""
        lines = {
            (path, scope): set(sites)
            for path, scopes in self.lines.items()
            for scope, sites in scopes.items()
        }
        outcomes = {operand: set(values) for operand, values in self.outcomes.items()}
        return lines, outcomes, {path: list(commands) for path, commands in self.commands.items()}


@dataclass
class _SourceCoverage:
    executed: list[Site]
    skipped_spans: list[tuple[Site, Site]] = field(default_factory=list)  # sorted and disjoint
    skipped_blocks: set[ast.stmt] = field(default_factory=set)  # by their first statement
    unrecorded_bodies: set[ast.stmt] = field(default_factory=set)
    unstarted_functions: set[ast.AST] = field(default_factory=set)
    opaque_cells: set[int | None] = field(default_factory=set)  # whose lines a magic has renumbered


class ExecutedPath:
    def __init__(self, log: ExecutionLog, sources: Sources, is_complete: bool) -> None:
        """Unless `is_complete`, code may have run before the recording began."""
        self._log, self._sources, self._is_complete = log, sources, is_complete
        self._coverages: dict[Source, _SourceCoverage] = {}
        self._executed_statements: set[ast.AST] = set()

    def get_outcome(self, source: Source, test: ast.expr) -> bool | None:
        """Return the truth value of `test`, if it always had the same one."""
        outcomes = self._list_outcomes(source, test)
        return next(iter(outcomes)) if outcomes and len(outcomes) == 1 else None

    def was_skipped(self, source: Source, first_statement: ast.stmt, previous: ast.AST) -> bool:
        """Whether a block did not run. A function may have run before the recording, unless its caller is in it."""
        coverage = self._get_coverage(source)
        return first_statement in coverage.skipped_blocks or (
            first_statement in coverage.unrecorded_bodies and previous in self._executed_statements
        )

    def list_unstarted_functions(self, source: Source) -> set[ast.AST]:
        return self._get_coverage(source).unstarted_functions

    def list_commands(self, source: Source) -> list[_Command]:
        """Return the arguments, working directory and environment of each start of `source` as a program."""
        starts = self._log.commands.get(str(source.path), ())
        commands = ((one.arguments, one.working_directory, self._select_variables(one)) for one in starts)
        return list(dict.fromkeys(commands))

    def _select_variables(self, start: ProgramStarted) -> tuple[tuple[str, str], ...]:
        """Keep the variables that the code names. A report may print a path, so a URL or a token stays unknown."""
        return tuple(
            (name, value if _SHORT_WORD.fullmatch(value) else UNKNOWN_TEXT)
            for name, value in start.environment
            if name in self._quoted_words
        )

    @cached_property
    def _quoted_words(self) -> set[str]:
        sources = filter(None, map(self._sources.get, self._log.lines))
        lines = (line for source in sources for cell in source.cells.values() for line in cell)
        return {word for line in lines for word in re.findall(r"""["'](\w+)["']""", line)}

    def may_have_run(self, at: Location) -> bool:
        if (source := self._sources.get(at.path)) is None:
            return True
        spans = self._get_coverage(source).skipped_spans
        index = bisect_right(spans, at.site, key=lambda span: span[0])
        return not index or spans[index - 1][1] < at.site

    def has_run(self, at: Location) -> bool:
        """Whether the statement at `at` ran during the recording."""
        statements = self._sources.list_enclosing_statements(at)
        if not statements or self._is_complete:
            return self.may_have_run(at)
        source = self._sources.get(at.path)
        assert source is not None
        return _has_site_in(self._get_coverage(source).executed, *get_span(source, statements[-1:]))

    def _list_outcomes(self, source: Source, test: ast.expr) -> set[bool] | None:
        """Mirrors how the compiler turns a condition into jumps. None if an operand has no jump of its own."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            outcomes = self._list_outcomes(source, test.operand)
            return outcomes and {not outcome for outcome in outcomes}
        if isinstance(test, ast.BoolOp):
            operands = [self._list_outcomes(source, operand) for operand in test.values]
            if (last := operands[-1]) is None or None in operands:
                return None
            short_circuit = isinstance(test.op, ast.Or)
            return last | {short_circuit for outcomes in operands if outcomes and short_circuit in outcomes}
        if isinstance(test, ast.IfExp) or not any(isinstance(node, ast.Name) for node in ast.walk(test)):
            return None
        line_count = (test.end_lineno or test.lineno) - test.lineno
        key = source.location(test).site, line_count, test.col_offset, test.end_col_offset
        is_negated = isinstance(test, ast.Compare) and isinstance(test.ops[-1], ast.IsNot)
        observed = self._log.outcomes.get(key, ())
        return {outcome != (is_none_test and is_negated) for outcome, is_none_test in observed}

    def _get_coverage(self, source: Source) -> _SourceCoverage:
        if source not in self._coverages:
            self._coverages[source] = self._compute_coverage(source)
        return self._coverages[source]

    def _compute_coverage(self, source: Source) -> _SourceCoverage:
        by_scope = {name: sorted(sites) for name, sites in self._log.lines.get(str(source.path), {}).items()}
        coverage = _SourceCoverage(sorted({site for sites in by_scope.values() for site in sites}))
        coverage.opaque_cells = {
            cell
            for cell, lines in source.cells.items()
            if cell and any(line.startswith("%%") for line in lines)
        }
        # With each block, the site from which on its scope was recorded, or None if it was not.
        start = ("", 0, 0) if self._is_complete else next(iter(by_scope.get("<module>", ())), None)
        queue: list[tuple[list[ast.stmt], Site | None]] = [(source.tree.body, start)]
        for block, start in queue:
            for statement in self._mark_skipped(source, coverage, block, start):
                inner_start = start
                if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
                    inner_start = self._find_start(
                        source, coverage, statement, by_scope.get(statement.name, [])
                    )
                queue += [(inner, inner_start) for inner in _iterate_blocks(statement)]
        coverage.skipped_spans.sort()
        return coverage

    def _find_start(
        self, source: Source, coverage: _SourceCoverage, function: _Function, executed: list[Site]
    ) -> Site | None:
        first, last = get_span(source, [function])
        if _has_site_in(executed, first, last):
            return first if self._is_complete else executed[bisect_left(executed, first)]
        coverage.unstarted_functions.add(function)
        if any(map(_is_replacing_decorator, function.decorator_list)):
            return None
        coverage.unrecorded_bodies.add(function.body[0])
        return first if self._is_complete else None

    def _mark_skipped(
        self, source: Source, coverage: _SourceCoverage, block: list[ast.stmt], start: Site | None
    ) -> Iterator[ast.stmt]:
        """Record the statements of `block` that did not run, and yield the others."""
        for index, statement in enumerate(filter(_has_bytecode, block)):
            first, last = get_span(source, [statement])
            if first[1] in coverage.opaque_cells:
                continue
            if is_executed := _has_site_in(coverage.executed, first, last):
                self._executed_statements.add(statement)
            if is_executed or start is None or first < start:
                yield statement
                continue
            coverage.skipped_spans.append((first, last))
            if not index:
                coverage.skipped_blocks.add(block[0])


@lru_cache(maxsize=4096)  # each test of a module asks about all the others
def _is_replacing_decorator(decorator: ast.expr) -> bool:
    return bool(_REPLACING_DECORATOR.search(ast.unparse(decorator)))


def _has_site_in(sites: Sequence[Site], first: Site, last: Site) -> bool:
    return bisect_left(sites, first) < bisect_right(sites, last)


def _has_bytecode(statement: ast.stmt) -> bool:
    match statement:
        case (
            ast.Global()
            | ast.Nonlocal()
            | ast.AnnAssign(value=None)
            | ast.Expr(value=ast.Constant(value=str()))
        ):
            return False
    return not isinstance(statement, ast.Assert) or __debug__


def _iterate_blocks(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    for owner in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        for name in ("body", "orelse", "finalbody"):
            if block := getattr(owner, name, None):
                yield block
