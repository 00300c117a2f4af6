"""Which functions may lead to a score or to a written file, by the names in their text.

The call graph is an over-approximation: `.name(` refers to every definition of that name in the imported modules.
"""

import re
from collections.abc import Container, Iterable, Iterator
from enum import Flag, auto
from functools import cache, cached_property
from typing import NamedTuple

from heldout.checking.import_graph import ImportGraph
from heldout.checking.imports import IMPORT, imported_names
from heldout.checking.screening import MODEL_CALLS, TO_WORDS, WRITING_CALLS
from heldout.libraries import Libraries
from heldout.sources import Source
from heldout.static.domain.scoring import is_metric_name
from heldout.static.entry_points import is_test_file, is_unit_test
from heldout.static.interpreter.objects import Function
from heldout.static.project import is_script


class Effect(Flag):
    SCORES = auto()
    WRITES = auto()
    READS = auto()


_LIBRARY_EFFECTS = {
    **dict.fromkeys(("metric", "cross_validate", "train", "trainer", "tuner", "search", "minimize"), Effect.SCORES),
    "save": Effect.WRITES,
    "load": Effect.READS,
}  # fmt: skip
_PROSE = re.compile(rb'""".*?"""|"[^"\n{]*"|\'[^\'\n{]*\'|#[^\n]*', re.DOTALL)  # but for f-strings
_TOP_LEVEL_STATEMENT = re.compile(rb"\n(?=[\w@])")
_DEFINITION = re.compile(rb"(?:def|class) +(\w+)")
_FIRST_METHOD = re.compile(rb"\n([ \t]+)(?:@|def |async def )")
_ASSIGNED_NAME = re.compile(rb"\A(\w+)(?:: [^=\n]+| *)=")
_SECOND_ARGUMENT = rb"(?<!def )%s\s?\((?:[^()]|\([^()]*\)){0,200}?[,*]"
_ALIAS = re.compile(rb"(\w+) +as +(\w+)")
_CALLED_NAME = re.compile(rb"\(\s?(\w+)(\.?)")  # in reversed text, where the search can start at a literal
_NOT_A_METRIC = re.compile(rb"Error$|^(?:error|eval|literal_eval)$")
# Arithmetic on the output of a network shows no call of a metric.
_INFERENCE_WORDS = frozenset({b"eval", b"no_grad", b"inference_mode", b"argmax", b"eq", b"run"})
_REDUCTION = re.compile(rb"\.(?:mean|sum|reduce_mean|item)\(|\bsum\([^\n]*==")
_DISPATCHING_WORDS = frozenset({b"instantiate", b"import_module", b"__import__", b"apply_gradients"})
_SEARCH_PATH_CHANGE = re.compile(rb"\.path\.(?:append|insert|extend)\b")


class _Definition(NamedTuple):
    names: set[bytes]  # that refer to it; that of a method starts with a dot
    references: set[bytes]
    effects: Effect


class _Module(NamedTuple):
    definitions: list[_Definition]
    global_names: set[bytes] | None  # None after a star import
    references: set[bytes]
    names_by_effect: dict[Effect, set[bytes]]
    changes_search_path: bool


def _split_statements(code: bytes) -> Iterator[bytes]:
    """Yield each unindented statement, with its decorators."""
    decorators = b""
    for text in _TOP_LEVEL_STATEMENT.split(code):
        if text.startswith(b"@"):
            decorators += text + b"\n"
        else:
            yield text + b"\n" + decorators
            decorators = b""


def _split_definitions(code: bytes) -> Iterator[tuple[set[bytes], bytes]]:
    """Yield the names and the text of each function, method and variable."""
    for text in _split_statements(_PROSE.sub(b"", code)):
        if text.startswith((b"import ", b"from ")):
            yield from (({alias}, name) for name, alias in _ALIAS.findall(text))
        elif text.startswith(b"class ") and (first_method := _FIRST_METHOD.search(text)):
            yield from _split_methods(text, first_method[1])
        else:
            names = _DEFINITION.findall(text) or _ASSIGNED_NAME.findall(text)
            yield {*names, *(b"." + name for name in names)}, text  # the second form follows a module's name


def _split_methods(text: bytes, indentation: bytes) -> Iterator[tuple[set[bytes], bytes]]:
    header, *methods = re.split(rb"\n%s(?:async )?(?=def )" % indentation, text)
    class_names = set(_DEFINITION.findall(header)[:1])
    yield class_names, header
    for method in methods:
        for name in _DEFINITION.findall(method)[:1]:
            yield class_names if name.startswith(b"__") else {b"." + name}, method


@cache
def _may_be_metric(name: bytes) -> bool:
    return is_metric_name(name.decode()) and not _NOT_A_METRIC.search(name)


class CallGraph:
    def __init__(self, libraries: Libraries, graph: ImportGraph) -> None:
        self._graph = graph
        self._library_effects = {
            callee.short_name.encode(): effect
            for callee in libraries
            if (effect := _LIBRARY_EFFECTS.get(callee.effect))
            and not (callee.short_name == "eval" or "aligned" in callee.traits)
        }
        self._get_module = cache(lambda path: self._summarise(graph.read_code(path)))

    def list_modules(self, source: Source, consulted: set[str]) -> list[_Module]:
        """Return `source` and all that it imports, or nothing if only its analysis can tell."""
        code = source.encode_code()
        paths = self._graph.iterate_modules(source.path, imported_names(code), consulted=consulted)
        modules = [self._summarise(code), *map(self._get_module, paths)]
        if source.runs_files or source.embedded or any(module.changes_search_path for module in modules):
            return []
        return modules

    def describe(self, text: bytes, names: set[bytes], global_names: set[bytes] | None) -> _Definition:
        """Other words than the `global_names` of its module are local variables. None stands for any word."""
        references = set(text.translate(TO_WORDS).split())
        effects = Effect(0)
        if (
            MODEL_CALLS.search(text)
            or not references.isdisjoint(_DISPATCHING_WORDS)
            or (not references.isdisjoint(_INFERENCE_WORDS) and _REDUCTION.search(text))
        ):
            effects |= Effect.SCORES
        if WRITING_CALLS.search(text):
            effects |= Effect.WRITES
        if global_names is not None:
            references &= global_names
        for reversed_name, dot in set(_CALLED_NAME.findall(text[::-1])):
            name = reversed_name[::-1]
            if dot:
                references.add(dot + name)
            if name in self._library_effects:
                effects |= self._library_effects[name]
            elif _may_be_metric(name) and re.search(_SECOND_ARGUMENT % name, text):
                effects |= Effect.SCORES
        return _Definition(names, references, effects)

    def _summarise(self, code: bytes) -> _Module:
        texts = list(_split_definitions(code))
        imported = b" ".join(IMPORT.findall(code))
        global_names = set(imported.translate(TO_WORDS).split()).union(*(names for names, _ in texts))
        scope = None if b"*" in imported else global_names
        definitions = [self.describe(text, names, scope) for names, text in texts]
        return _Module(
            definitions,
            scope,
            set().union(*(definition.references for definition in definitions)),
            {
                effect: {name for own in definitions if effect in own.effects for name in own.names}
                for effect in Effect
            },
            bool(_SEARCH_PATH_CHANGE.search(code)),
        )


def _find_callers(modules: Iterable[_Module], names: set[bytes]) -> set[bytes]:
    """Return `names`, and the names of the definitions that refer to them, directly or not."""
    found = set[bytes]()
    while names := names - found:
        found |= names
        names = {
            name
            for module in modules
            if not module.references.isdisjoint(names)
            for definition in module.definitions
            if not definition.references.isdisjoint(names)
            for name in definition.names
        }
    return found


class Selection:
    """The part of one program that needs analysis."""

    def __init__(
        self, call_graph: CallGraph, source: Source, consulted: set[str], covered_lines: Container[int]
    ) -> None:
        """`consulted` receives the paths on which the selection depends."""
        self._covered_lines = covered_lines
        self._call_graph, self._source, self._consulted = call_graph, source, consulted
        self._callers: dict[Effect, set[bytes]] = {}

    @cached_property
    def _modules(self) -> list[_Module]:
        return self._call_graph.list_modules(self._source, self._consulted)

    def is_empty(self) -> bool:
        """The top level of a script is always analysed, since it may dispatch by a registry."""
        is_test = is_test_file(self._source.path)
        if (is_script(self._source) and not is_test) or not self._modules:
            return False
        own = self._modules[0].definitions
        if is_test and not self._scores_file_rows(own):
            own = [
                one
                for one in own
                if not any(name.lstrip(b".").lower().startswith(b"test") for name in one.names)
            ]
        return not self._may_have(own, Effect.SCORES | Effect.WRITES)

    def includes(self, function: Function) -> bool:
        if function.node.lineno in self._covered_lines:
            return False
        if not self._modules:
            return True
        source = function.scope.module.source
        assert source is not None
        decorators = getattr(function.node, "decorator_list", ())
        text = "\n".join(map(source.segment, (*decorators, function.node))).encode(errors="replace")
        own = [self._call_graph.describe(_PROSE.sub(b"", text), set(), self._modules[0].global_names)]
        if is_unit_test(function):
            return self._scores_file_rows(own)
        return self._may_have(own, Effect.SCORES | Effect.WRITES)

    def _scores_file_rows(self, definitions: list[_Definition]) -> bool:
        """Only such a test can report a score. The project code that other tests call is analysed by itself."""
        own_scores = _find_callers(self._modules[:1], self._modules[0].names_by_effect[Effect.SCORES])
        scoring = [
            one
            for one in definitions
            if Effect.SCORES in one.effects or not one.references.isdisjoint(own_scores)
        ]
        return self._may_have(scoring, Effect.READS)

    def _may_have(self, definitions: list[_Definition], effects: Effect) -> bool:
        if any(definition.effects & effects for definition in definitions):
            return True
        if definitions and effects not in self._callers:
            direct = (module.names_by_effect[effect] for module in self._modules for effect in effects)
            self._callers[effects] = _find_callers(self._modules, set().union(*direct))
        return any(not definition.references.isdisjoint(self._callers[effects]) for definition in definitions)
