"""What the analyser knows about each occurrence of a variable in one file."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, override

from heldout.libraries import Libraries
from heldout.location import Location
from heldout.server.worker import CancellableInterpreter
from heldout.sources import Source, read_source
from heldout.static.analysis import INTERPRETER_CLASS, analyse
from heldout.static.domain.coercion import get_library_object, is_dataset, to_data
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, Data
from heldout.static.domain.marks import ResampleMark, StepMark
from heldout.static.domain.objects import Fitted, Trained
from heldout.static.domain.rows import SymbolicRows
from heldout.static.domain.scores import Prediction
from heldout.static.interpreter.objects import Instance, Scope
from heldout.static.interpreter.paths import CaseSplit, list_cases
from heldout.static.interpreter.provenance import filter_marks
from heldout.static.interpreter.values import NONE, Value
from heldout.trace import Fit, Resample, Step

type Variable = ast.Name | ast.Attribute | ast.arg


class DataFacts(NamedTuple):
    rows: SymbolicRows | None  # None for a statistic
    steps: frozenset[Step]
    resamples: frozenset[Resample]
    predictors: frozenset[Fit]
    is_item: bool  # one row or batch of `rows`


type Facts = DataFacts | Fit | Step  # a fit for a model, and a step for a transformer


def collect_facts(path: Path, callers: Iterable[Path], libraries: Libraries) -> dict[Location, list[Facts]]:
    """Return the facts for the name of each variable in `path`. Those from `callers` replace the file's own."""
    read = cache(read_source)
    source = read(path)
    own, called = _Recorder(source), _Recorder(source)
    for program, recorder in ((path, own), *((caller, called) for caller in callers)):
        with INTERPRETER_CLASS.set(recorder.create_interpreter_class()):
            analyse(read(program), libraries, read)
    return {_locate_name(source, node): list(facts) for node, facts in (own.facts | called.facts).items()}


def _locate_name(source: Source, node: Variable) -> Location:
    at = source.location(node)
    if isinstance(node, ast.Attribute):
        return at._replace(line=at.end_line or at.line, column=(at.end_column or 0) - len(node.attr))
    return (
        at._replace(end_line=at.line, end_column=at.column + len(node.arg))
        if isinstance(node, ast.arg)
        else at
    )


class _Recorder:
    def __init__(self, source: Source) -> None:
        self.facts: dict[Variable, dict[Facts, None]] = {}
        self._loads: dict[ast.AST, Variable] = {}
        # The variables that are bound when a statement starts, and those that it binds.
        self._bound_before: dict[ast.AST, list[Variable]] = defaultdict(list)
        self._bound_after: dict[ast.AST, list[Variable]] = defaultdict(list)
        for node in ast.walk(source.tree):
            match node:
                case ast.Name() | ast.Attribute():
                    self._loads[node] = node
                case ast.Assign():
                    self._bound_after[node] += _list_targets(node.targets)
                case ast.AnnAssign() | ast.AugAssign():
                    self._bound_after[node] += _list_targets([node.target])
                case ast.For(body=[first, *_]):
                    self._bound_before[first] += _list_targets([node.target])
                case ast.FunctionDef(body=[first, *_]):
                    self._bound_before[first] += [
                        *node.args.posonlyargs,
                        *node.args.args,
                        *node.args.kwonlyargs,
                    ]

    def create_interpreter_class(self) -> type[CancellableInterpreter]:
        recorder = self
        loaded: list[tuple[Variable, Value | None]] = []

        class RecordingInterpreter(CancellableInterpreter):
            @override
            def evaluate(self, node: ast.expr) -> Value:
                value = super().evaluate(node)
                if variable := recorder._loads.get(node):
                    loaded.append((variable, value))
                return value

            @override
            def execute(self, body: Sequence[ast.stmt]) -> Value:
                for statement in body:
                    for variable in recorder._bound_before.get(statement, ()):
                        recorder._record_value(variable, _find_value(self.scope, variable))
                    start = len(loaded)
                    try:
                        super().execute([statement])
                        for variable in recorder._bound_after.get(statement, ()):
                            recorder._record_value(variable, _find_value(self.scope, variable))
                    finally:
                        # After the statement, so that `model` is fitted in `model.fit(X)`.
                        while len(loaded) > start:
                            recorder._record_value(*loaded.pop())
                return NONE

        return RecordingInterpreter

    def _record_value(self, variable: Variable, value: Value | None) -> None:
        for case in list_cases(value) if value else ():
            for facts in _list_facts(case):
                self.facts.setdefault(variable, {})[facts] = None


def _list_targets(targets: Iterable[ast.expr]) -> Iterator[Variable]:
    for target in targets:
        if isinstance(target, (ast.Name, ast.Attribute)):
            yield target
        elif isinstance(target, (ast.Tuple, ast.List)):
            yield from _list_targets(target.elts)


def _find_value(scope: Scope, node: ast.AST) -> Value | None:
    """Unlike an evaluation, this runs no property."""
    if isinstance(node, ast.Attribute):
        owner = _find_value(scope, node.value)
        return owner.slots.get(node.attr) if isinstance(owner, Instance) else None
    name = node.arg if isinstance(node, ast.arg) else getattr(node, "id", "")
    defining_scope = scope.find_defining_scope(name)
    return defining_scope.slots[name] if defining_scope else None


def _list_facts(value: Value) -> Iterator[Facts]:
    if estimator := get_library_object(value):
        for states in filter(None, (estimator.trained, estimator.fitted)):
            for state in list_cases(states):
                if isinstance(state, (Trained, Fitted)):
                    yield state.fit if isinstance(state, Trained) else state.step
    if is_dataset(value):
        try:
            value = to_data(value)
        except CaseSplit:
            return
    if not isinstance(value, Data) or value.library_object:
        return
    provenance = value.collect_provenance()
    # Any unknown object is opaque data. It evidently holds rows once they are loaded or split.
    has_rows = value.kind > OPAQUE or (
        value.kind == OPAQUE and bool(value.rows.origin.split or value.rows.first_source.is_loaded)
    )
    steps = frozenset[Step](filter_marks(provenance, StepMark))
    if has_rows or (steps and value.kind <= SUMMARY):
        fits = (prediction.fit for prediction in filter_marks(provenance, Prediction))
        resamples = frozenset[Resample](filter_marks(provenance, ResampleMark))
        yield DataFacts(
            value.rows if has_rows else None,
            steps,
            resamples,
            frozenset(filter(None, fits)),
            value.kind == ROW,
        )
