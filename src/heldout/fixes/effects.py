"""Which variables a statement reads and changes. The result is an over-approximation."""

import ast
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from heldout.fixes.edits import require
from heldout.fixes.program import Function, Program, memoize

_CHANGING_METHODS = frozenset({
    "append", "extend", "insert", "pop", "remove", "clear", "update", "add", "sort", "reverse", "fill",
    "resize", "partial_fit", "set_params", "set_output", "adapt", "optimize", "compile", "load_weights",
})  # fmt: skip
_READ_EVERYTHING = frozenset({"eval", "exec", "globals", "locals", "vars"})


class Effects:
    def __init__(self, reads: Iterable[str] = (), binds: Iterable[str] = (), mutates: Iterable[str] = ()):
        self.reads, self.binds, self.mutates = set(reads), set(binds), set(mutates)
        self.methods: set[str] = set()  # attribute names, which may be methods of the user's classes

    @property
    def writes(self) -> set[str]:
        return self.binds | self.mutates

    def add(self, other: Effects) -> None:
        self.reads |= other.reads
        self.binds |= other.binds
        self.mutates |= other.mutates
        self.methods |= other.methods


def collect_names(*nodes: ast.AST) -> set[str]:
    return {name.id for node in nodes for name in ast.walk(node) if isinstance(name, ast.Name)}


def get_root_name(node: ast.AST) -> str | None:
    """`df` in `df.loc[rows].age`."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def get_keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def get_callee_name(call: ast.Call) -> str:
    """The function or method that is called, without its owner."""
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def is_in_place(call: ast.Call) -> bool:
    keyword = get_keyword(call, "inplace")
    return keyword is not None and not (isinstance(keyword, ast.Constant) and not keyword.value)


def is_same_code(one: ast.AST, other: ast.AST) -> bool:
    """Compare the source text, ignoring load or store context."""
    return ast.unparse(one) == ast.unparse(other)


def list_assignments(statement: ast.stmt) -> Iterator[tuple[set[str], ast.expr]]:
    """Each value that the statement stores, with the variables that receive it."""
    for node in ast.walk(statement):
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                yield from zip(map(_get_stored_names, targets), values, strict=True)
            case ast.Assign(targets, value):
                yield set().union(*map(_get_stored_names, targets)), value
            case ast.AugAssign(target, _, value) | ast.NamedExpr(target, value) | ast.For(target, value):
                yield _get_stored_names(target), value
            case ast.AnnAssign(target, _, ast.expr() as value):
                yield _get_stored_names(target), value
            case ast.Call(ast.Attribute(owner, "append" | "extend" | "update"), [value]):
                yield _get_stored_names(owner), value


def _get_stored_names(target: ast.expr) -> set[str]:
    return {name} if (name := get_root_name(target)) else collect_names(target)


def compute_effects(program: Program, statements: Iterable[ast.stmt]) -> Effects:
    """With those of the user's functions and classes that the statements name."""
    total = Effects()
    for statement in statements:
        total.add(_compute_transitive_effects(program, statement))
    return total


def list_between(program: Program, first: ast.stmt, last: ast.stmt) -> list[ast.stmt]:
    return program.block(first)[program.position(first) + 1 : program.position(last)]


def find_writers(program: Program, names: Iterable[str], crossed: list[ast.stmt]) -> list[ast.stmt]:
    """Those of some successive statements that change one of the names. `crossed` may be very long."""
    if not crossed:
        return []
    first, last = program.position(crossed[0]), program.position(crossed[-1])
    found = {
        one
        for name in names
        for one in _find_accessing_statements(program, name, crossed[0], first, last + 1)
        if name in _compute_transitive_effects(program, one).writes
    }
    return sorted(found, key=program.position)


def require_unchanged(program: Program, names: Iterable[str], first: ast.stmt, reader: ast.AST) -> None:
    """Nothing may change `names` after `first` and before `reader`, which is in or below the block of `first`."""
    last = program.within(program.block(first), reader)
    crossed = list_between(program, first, last) + [last] * (last is not program.statement(reader))
    require(not find_writers(program, names, crossed), "a variable changes before it is used")


def list_following_statements(program: Program, statement: ast.stmt) -> Iterator[ast.stmt]:
    """The statements after this one in its block, then in each enclosing block of its function or module."""
    for current in (statement, *program.ancestors(statement)):
        if isinstance(current, Function) and current is not statement:
            return
        if isinstance(current, ast.stmt):
            yield from program.block(current)[program.position(current) + 1 :]


def find_later_readers(program: Program, name: str, statement: ast.stmt) -> Iterator[ast.stmt]:
    """The statements that may read the value that `name` has after `statement`."""
    for current in (statement, *program.ancestors(statement)):
        if isinstance(current, Function) and current is not statement:
            return
        if isinstance(current, ast.stmt):
            start, end = program.position(current) + 1, len(program.block(current))
            for following in _find_accessing_statements(program, name, current, start, end):
                if not isinstance(following, Function) and name in find_free_variables(program, following):
                    yield following
                if (
                    isinstance(following, ast.Assign)
                    and name in _compute_direct_effects(program, following).binds
                ):
                    return


@memoize
def find_free_variables(program: Program, statement: ast.stmt) -> set[str]:
    """The variables that `statement` reads, except those that a function or loop body assigns first."""
    accesses = compute_effects(program, [statement])
    if isinstance(statement, Function):
        return accesses.reads - accesses.binds
    if not isinstance(statement, (ast.For, ast.With)):
        return accesses.reads
    free_variables: set[str] = set()
    for inner in reversed(statement.body):
        free_variables -= (
            _compute_direct_effects(program, inner).binds if isinstance(inner, ast.Assign) else set()
        )
        free_variables |= find_free_variables(program, inner)
    if isinstance(statement, ast.With):
        return free_variables | collect_names(*statement.items)
    return free_variables - collect_names(statement.target) | collect_names(statement.iter, *statement.orelse)


def find_dependents(program: Program, statement: ast.stmt) -> Iterator[ast.stmt]:
    """The later statements of its block that read what it writes, directly or through each other."""
    block = program.block(statement)
    names = (
        {statement.name} if isinstance(statement, Function) else compute_effects(program, [statement]).writes
    )
    for position in range(program.position(statement) + 1, len(block)):
        accesses = _compute_transitive_effects(program, following := block[position])
        if not names.isdisjoint(find_free_variables(program, following)):
            yield following
            names |= accesses.writes
        elif isinstance(following, ast.Assign):
            names -= accesses.binds


def _find_accessing_statements(
    program: Program, name: str, sibling: ast.stmt, start: int, end: int
) -> Iterator[ast.stmt]:
    """The statements at these positions of a block that read or change the name."""
    block = program.block(sibling)
    positions = _index_accesses(program, block[0]).get(name, [])
    for index in range(bisect_left(positions, start), bisect_left(positions, end)):
        yield block[positions[index]]


@memoize
def _index_accesses(program: Program, first: ast.stmt) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, statement in enumerate(program.block(first)):
        accesses = _compute_transitive_effects(program, statement)
        for name in accesses.reads | accesses.writes:
            positions.setdefault(name, []).append(position)
    return positions


@memoize
def _compute_transitive_effects(program: Program, statement: ast.stmt) -> Effects:
    total = Effects()
    total.add(_compute_direct_effects(program, statement))
    seen: set[str] = set()
    while pending := {name for name in total.reads | total.methods if name in program.definitions} - seen:
        seen |= pending
        for name in pending:
            for definition in program.definitions[name]:
                total.add(_compute_external_effects(program, definition))
    if total.reads & _READ_EVERYTHING:
        total.reads |= program.identifiers
    total.mutates |= {alias for name in total.mutates for alias in _find_aliases(program, name)}
    return total


def _compute_external_effects(program: Program, definition: Function | ast.ClassDef) -> Effects:
    if isinstance(definition, ast.ClassDef):
        total = Effects()
        for member in definition.body:
            if isinstance(member, Function):
                total.add(_compute_external_effects(program, member))
            else:
                total.add(_compute_direct_effects(program, member))
        return Effects(total.reads, set(), total.mutates)
    inside = _compute_direct_effects(program, definition)
    shared = {
        name
        for node in program.walk(definition)
        if isinstance(node, (ast.Global, ast.Nonlocal))
        for name in node.names
    }
    local = (inside.binds | _collect_parameters(definition)) - shared
    defaults = collect_names(definition.args)
    outside = Effects(inside.reads - local | defaults, inside.binds & shared, inside.mutates - local)
    outside.methods = inside.methods
    return outside


def _collect_parameters(function: Function) -> set[str]:
    return {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}


@memoize
def _compute_direct_effects(program: Program, statement: ast.stmt) -> Effects:
    found = Effects()
    for node in program.walk(statement):
        changed: list[ast.expr] = []
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Store):  # `del name` needs the name too
                found.reads.add(node.id)
            if not isinstance(node.ctx, ast.Load):
                found.binds.add(node.id)
        elif isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
            changed = [node]
        elif isinstance(node, ast.Attribute):
            found.methods.add(node.attr)
        elif isinstance(node, ast.AugAssign):
            changed = [node.target]
            found.reads |= collect_names(node.target)
        elif isinstance(node, ast.Call):
            changed = _list_mutated_arguments(program, node)
        found.mutates.update(filter(None, map(get_root_name, changed)))
    return found


def _list_mutated_arguments(program: Program, call: ast.Call) -> list[ast.expr]:
    name = get_callee_name(call)
    if name == "shuffle" or any(
        _changes_arguments(program, function) for function in program.definitions.get(name, ())
    ):
        return [*call.args, *(keyword.value for keyword in call.keywords)]
    is_method = isinstance(call.func, ast.Attribute) and not program.dotted(call.func)
    return [call.func] if is_method and _changes_owner(call) else []


@memoize
def _changes_arguments(program: Program, definition: Function | ast.ClassDef) -> bool:
    changed: list[ast.expr] = []
    for node in program.walk(definition):
        if isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
            changed.append(node)
        elif isinstance(node, ast.Call) and _changes_owner(node):
            changed.append(node.func)
    return isinstance(definition, Function) and not _collect_parameters(definition).isdisjoint(
        map(get_root_name, changed)
    )


def _changes_owner(call: ast.Call) -> bool:
    name = get_callee_name(call)
    return name in _CHANGING_METHODS or name.startswith("fit") or is_in_place(call)


@memoize
def _find_aliases(program: Program, name: str) -> set[str]:
    """Other names of the same object, by `b = a` or `for b in [a, c]`."""
    links, found = _build_alias_graph(program, None), [name]
    for known in found:
        found += links.get(known, set()).difference(found)
    return set(found)


@memoize
def _build_alias_graph(program: Program, _: None) -> dict[str, set[str]]:
    links: dict[str, set[str]] = {}
    for target, nodes in program.assignments.items():
        for parent in map(program.parents.get, nodes):
            value = parent.iter if isinstance(parent, ast.For) else getattr(parent, "value", None)
            for item in value.elts if isinstance(value, (ast.List, ast.Tuple)) else [value]:
                if isinstance(item, ast.Name):
                    links.setdefault(target, set()).add(item.id)
                    if item is value and isinstance(parent, ast.Assign):
                        links.setdefault(item.id, set()).add(target)
    return links
