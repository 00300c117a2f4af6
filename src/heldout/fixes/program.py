"""A source with the look-ups that planning a fix needs."""

import ast
from bisect import bisect_right
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from functools import cache, cached_property, wraps
from operator import attrgetter
from textwrap import dedent
from typing import Any

from heldout.fixes.edits import NoFix, require
from heldout.fixes.fragments import Fragments, parses_to
from heldout.libraries import Callee, Libraries
from heldout.location import Location
from heldout.sources import Source
from heldout.static.facts import Facts

Function = ast.FunctionDef | ast.AsyncFunctionDef
Scope = ast.Module | Function
_WORD_FIELDS = {ast.Name: "id", ast.Attribute: "attr", ast.keyword: "arg", ast.Constant: "value"}
_LEAF_FIELDS = frozenset({"ctx", "op", "ops", "attr", "arg", "type_comment", "type_ignores"})
_LINE = attrgetter("lineno")


class Program:
    def __init__(
        self, source: Source, libraries: Libraries, facts: Facts, external_names: Container[str]
    ) -> None:
        self.source, self.libraries, self.facts = source, libraries, facts
        self.external_names = external_names  # the global variables that other files may read
        self.shared_names: set[str] = set()  # declared `global` or `nonlocal`
        self.packages: set[str] = set()
        self.parents: dict[ast.AST, ast.AST] = {}
        self.identifiers: set[str] = set()
        self.imports: dict[str, tuple[ast.Import | ast.ImportFrom, ast.alias]] = {}  # the first of each name
        self.definitions: dict[str, list[Function | ast.ClassDef]] = {}
        self.assignments: dict[str, list[ast.Name]] = {}
        self.fragments = Fragments(source)
        self.top_imports = [one for one in source.tree.body if isinstance(one, (ast.Import, ast.ImportFrom))]
        self.memo: dict[object, Any] = {}
        self._uses: dict[str, list[ast.Name]] = {}
        self._places: dict[ast.stmt, tuple[list[ast.stmt], int]] = {}
        self._located_nodes: dict[Location, ast.stmt | ast.expr] = {}
        self._reserved: set[str] = set()
        self._last_numbers: dict[tuple[str, ...], int] = {}
        # Depth first, so that the nodes of a statement are one slice. Walking again costs far more.
        self._nodes: list[ast.AST] = []
        self._extents: dict[ast.AST, slice] = {}
        self._index(source.tree)
        self.identifiers.update(self._uses, self.imports, self.definitions)
        for targets in self.assignments.values():
            targets.sort(key=_LINE)

    def _index(self, node: ast.AST) -> None:
        start = len(self._nodes)
        self._nodes.append(node)
        if isinstance(node, ast.Name):
            self._uses.setdefault(node.id, []).append(node)
            if isinstance(node.ctx, ast.Store):
                self.assignments.setdefault(node.id, []).append(node)
            return
        for field in _get_child_fields(node._fields):
            value = getattr(node, field)
            for child in value if type(value) is list else (value,):
                if isinstance(child, ast.AST):
                    self.parents[child] = node
                    if type(child) is not ast.Constant:
                        self._index(child)
        if isinstance(node, ast.stmt):
            self._extents[node] = slice(start, len(self._nodes))
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                for alias in node.names:
                    self.imports.setdefault(bound_name(alias), (node, alias))
                    self.packages.add((getattr(node, "module", None) or alias.name).partition(".")[0])
            elif isinstance(node, (ast.Global, ast.Nonlocal)):
                self.shared_names.update(node.names)
            elif isinstance(node, (Function, ast.ClassDef)):
                self.definitions.setdefault(node.name, []).append(node)
        elif isinstance(node, ast.arg):
            self.identifiers.add(node.arg)

    @cached_property
    def text(self) -> str:
        return "\n".join(map("\n".join, self.source.cells.values()))

    def find_mentions(self, *words: str) -> list[ast.expr | ast.keyword]:
        """The identifiers, attributes, keyword arguments and string literals that equal one of `words`."""
        return [node for word in words if _occurs(self, word) for node in self._mentions.get(word, ())]

    @cached_property
    def _mentions(self) -> dict[object, list[ast.expr | ast.keyword]]:
        mentions: dict[object, list[ast.expr | ast.keyword]] = {}
        for node in self.parents:
            if (field := _WORD_FIELDS.get(type(node))) and isinstance(node, (ast.expr, ast.keyword)):
                mentions.setdefault(getattr(node, field), []).append(node)
        return mentions

    def mentions(self, *words: str) -> bool:
        imported_names = {alias.name for _, alias in self.imports.values()} | self.packages
        return not imported_names.isdisjoint(words) or any(self.find_mentions(*words))

    def walk(self, statement: ast.stmt) -> Iterable[ast.AST]:
        """Like `ast.walk`, less constants and operators."""
        extent = self._extents.get(statement)
        return self._nodes[extent] if extent else ast.walk(statement)

    def node_at(self, at: Location) -> ast.stmt | ast.expr:
        """The innermost node with this span."""
        if at not in self._located_nodes:
            self._located_nodes[at] = self._find_node(at)
        return self._located_nodes[at]

    def _find_node(self, at: Location) -> ast.stmt | ast.expr:
        require(at.path == str(self.source.path), "the code is in another file")
        body, location = self.source.tree.body, self.source.location
        above = bisect_right(body, at.site, key=lambda statement: location(statement).site)
        for top in map(body.__getitem__, reversed(range(above))):  # one line can hold several statements
            lineno = top.lineno + at.line - location(top).line
            for node in reversed(_by_line(self, top).get(lineno, ())):
                if location(node) == at:
                    return node
            if location(top).site != at.site:
                break
        raise NoFix("the span is not that of a node")

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(above for above in (node, *self.ancestors(node)) if isinstance(above, ast.stmt))

    def scope(self, node: ast.AST) -> Scope:
        return next(above for above in self.ancestors(node) if isinstance(above, Scope))

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statement and its siblings."""
        return self._place(statement)[0]

    def position(self, statement: ast.stmt) -> int:
        """In its block."""
        return self._place(statement)[1]

    def _place(self, statement: ast.stmt) -> tuple[list[ast.stmt], int]:
        if statement not in self._places:
            fields = ast.iter_fields(self.parents[statement])
            block = next(value for _, value in fields if isinstance(value, list) and statement in value)
            self._places.update((one, (block, index)) for index, one in enumerate(block))
        return self._places[statement]

    def top(self, node: ast.AST) -> ast.stmt:
        """The top-level statement that holds the node."""
        return self.within(self.source.tree.body, node)

    def within(self, block: list[ast.stmt], node: ast.AST) -> ast.stmt:
        """The statement of `block` that holds the node."""
        for above in (node, *self.ancestors(node)):
            if isinstance(above, ast.stmt) and self.block(above) is block:
                return above
        raise NoFix("the code is in another block")

    def side_by_side(self, one: ast.AST, other: ast.AST) -> tuple[ast.stmt, ast.stmt]:
        """The two statements of one block that hold the two nodes."""
        others = {
            id(self.block(above)): above
            for above in (other, *self.ancestors(other))
            if isinstance(above, ast.stmt)
        }
        for above in (one, *self.ancestors(one)):
            if isinstance(above, ast.stmt) and id(self.block(above)) in others:
                return above, others[id(self.block(above))]
        raise NoFix("the code is in another block")

    def in_loop(self, node: ast.AST) -> bool:
        return any(isinstance(above, (ast.For, ast.While)) for above in self.ancestors(node))

    def code(self, node: ast.expr) -> str:
        """On one line, so that it can be set down at any indentation."""
        return self.source.segment(node) if node.lineno == node.end_lineno else ast.unparse(node)

    def format_statement(self, statement: ast.stmt) -> str:
        """As it is written, without its indentation."""
        code = dedent(" " * statement.col_offset + self.source.segment(statement))
        require(parses_to([code], [statement]), "it cannot be indented differently")
        return code

    def fresh(self, name: str) -> str:
        return self.fresh_together(name)[0]

    def fresh_together(self, *names: str) -> list[str]:
        """Unused names, all with one suffix."""
        number = self._last_numbers.get(names, 1)
        while True:
            numbered = [name if number == 1 else f"{name}_{number}" for name in names]
            if self.identifiers.isdisjoint(numbered) and self._reserved.isdisjoint(numbered):
                self._last_numbers[names] = number
                return numbered
            number += 1

    def reserve(self, names: Iterable[str]) -> None:
        """Keep `fresh` from giving names that a fix is about to bring in."""
        self._reserved.update(names)

    def values(self, name: str) -> list[ast.expr | None]:
        """All that the name is ever given; None for a binding that is not a plain `name = value`."""
        parents = (self.parents[target] for target in self.assignments.get(name, ()))
        return [parent.value if isinstance(parent, ast.Assign) else None for parent in parents]

    def uses(self, name: str) -> list[ast.Name]:
        """Every mention of the name, in any scope."""
        return self._uses.get(name, [])

    def constructor(self, node: ast.expr) -> ast.Call | None:
        """The call that made an object."""
        origin = self.get_origin(node) or node
        return origin if isinstance(origin, ast.Call) else None

    def get_origin(self, node: ast.expr) -> ast.expr | None:
        """The literal or constructor call in this file that the analyser saw reach `node`."""
        origin = self.facts.get_origin(node)
        return origin if origin in self.parents else None

    def list_callers(self, function: ast.AST) -> list[ast.Call | None]:
        """The calls of `function`. None stands for one that is indirect, in another file or not analysed."""
        name = getattr(function, "name", "")
        mentions = [node for node in self.find_mentions(name) if isinstance(node, (ast.Name, ast.Attribute))]
        # A method of the same name that was analysed, and did not run `function`, is that of another class.
        mentions = [
            node
            for node in mentions
            if isinstance(node, ast.Name) or not self.facts.is_reached(self.parents[node])
        ]
        calls = {*self.facts.callers.get(function, ()), *map(self.parents.__getitem__, mentions)}
        # The analyser may skip a function that nothing refers to, and so the calls in it.
        calls = {call for call in calls if not self._is_in_unused_function(call)} or calls
        callers: list[ast.Call | None] = [None] * (name in self.external_names)
        for call in sorted(
            calls, key=lambda call: (getattr(call, "lineno", 0), getattr(call, "col_offset", 0))
        ):
            callee = isinstance(call, ast.Call) and call in self.parents and self.facts.get_function(call)
            if callee is function or not callee:
                callers.append(call if callee and isinstance(call, ast.Call) else None)
        return callers

    def _is_in_unused_function(self, node: ast.AST) -> bool:
        match self.top(node) if node in self.parents else None:
            case ast.FunctionDef(name, decorator_list=[]):
                return not self.uses(name) and name not in self.external_names
        return False

    def dotted(self, node: ast.expr) -> str:
        """The name as it was imported: `np.mean` is "numpy.mean"."""
        if isinstance(node, ast.Attribute):
            owner = self.dotted(node.value)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name) or node.id not in self.imports:
            return ""
        statement, alias = self.imports[node.id]
        if isinstance(statement, ast.ImportFrom):
            return f"{statement.module}.{alias.name}"
        return alias.name if alias.asname else node.id

    def callee(self, call: ast.Call | None) -> Callee | None:
        if call is None:
            return None
        if dotted := self.dotted(call.func):
            return self.libraries.find(dotted)
        if isinstance(call.func, ast.Name) and call.func.id not in self.definitions:
            return self.libraries.guess(call.func.id)
        return None

    def effect(self, call: ast.Call | None) -> str | None:
        callee = self.callee(call)
        return callee.effect if callee else None


def memoize[Key: Hashable, Answer](
    work: Callable[[Program, Key], Answer],
) -> Callable[[Program, Key], Answer]:
    """Cache on the program, so that the answers go when it does."""

    @wraps(work)
    def look_up(program: Program, key: Key) -> Answer:
        if (work, key) not in program.memo:
            program.memo[work, key] = work(program, key)
        answer: Answer = program.memo[work, key]
        return answer

    return look_up


@memoize
def _occurs(program: Program, word: str) -> bool:
    return word in program.text


@memoize
def _by_line(program: Program, statement: ast.stmt) -> dict[int, list[ast.stmt | ast.expr]]:
    nodes: dict[int, list[ast.stmt | ast.expr]] = {}
    for node in program.walk(statement):
        if isinstance(node, (ast.stmt, ast.expr)):
            nodes.setdefault(node.lineno, []).append(node)
    return nodes


@cache
def _get_child_fields(fields: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(field for field in fields if field not in _LEAF_FIELDS)


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
