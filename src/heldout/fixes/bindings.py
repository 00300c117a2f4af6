"""Reaching definitions: the values that a name can have where it is read."""

import ast
from bisect import bisect_left

from heldout.fixes.edits import NoFix
from heldout.fixes.program import Function, Program, Scope, memoize

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_MAX_RESOLUTION_DEPTH = 8


def find_bindings(program: Program, name: str, reader: ast.AST) -> list[ast.AST]:
    """The assignment targets and parameters whose value `name` can have in the statement of `reader`."""
    ancestors = [reader, *program.ancestors(reader)]
    for ancestor in ancestors:
        if isinstance(ancestor, (_Comprehension, ast.Lambda)) and _binds_locally(ancestor, name):
            return [ancestor]
    scope, statement = program.scope(reader), program.statement(reader)
    targets = _find_targets(program, (name, scope))
    blocks = {id(program.block(node)) for node in ancestors if isinstance(node, ast.stmt)}
    count = bisect_left(targets, _get_start(statement), key=lambda node: _get_start(program.statement(node)))
    bindings: list[ast.AST] = []
    dominator = None
    for index in reversed(range(count)):
        bindings.append(targets[index])
        assignment = program.statement(targets[index])
        if isinstance(assignment, (ast.Assign, ast.AugAssign)) and id(program.block(assignment)) in blocks:
            dominator = assignment
            break
    else:
        bindings += _find_outer_bindings(program, name, scope, is_local=bool(targets))
    for loop in ancestors:
        if isinstance(loop, (ast.For, ast.While)) and (not dominator or dominator.lineno < loop.lineno):
            bindings += [target for target in targets[count:] if target.lineno <= (loop.end_lineno or 0)]
    if name in program.shared_names:
        bindings += program.assignments.get(name, ())
    return list(dict.fromkeys(bindings))


def find_values(program: Program, name: str, reader: ast.AST) -> list[ast.expr | None]:
    """None stands for an unknown value. An unpacked value is given as `value[index]`."""
    values: list[ast.expr | None] = []
    for binding in find_bindings(program, name, reader):
        if isinstance(binding, ast.arg):
            values += _find_arguments(program, binding)
        else:
            values.append(_get_assigned_value(program, binding))
    return values or [None]


def resolve_value(program: Program, node: ast.expr) -> ast.expr:
    """The origin that the analyser found. It finds none for a table, whose sole assignment is followed."""
    for _ in range(_MAX_RESOLUTION_DEPTH):
        if origin := program.get_origin(node):
            return origin
        if not isinstance(node, ast.Name) or node not in program.parents:
            break
        value, *others = find_values(program, node.id, node)
        if value is None or others:
            break
        node = value
    return node


def find_assignment(program: Program, name: str, reader: ast.AST) -> ast.Assign:
    """The statement that gives `name` its value at `reader` on every path."""
    statements = [program.statement(binding) for binding in find_bindings(program, name, reader)]
    match statements:
        case [ast.Assign() as assignment] if program.scope(assignment) is program.scope(reader):
            program.within(program.block(assignment), reader)
            return assignment
    raise NoFix(f"`{name}` has no single assignment")


def bind_arguments(function: ast.FunctionDef, call: ast.Call) -> dict[str, ast.expr]:
    """The argument or default of each parameter, without the `self` of a method."""
    names = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
    keywords = {option.arg or "": option.value for option in call.keywords}
    is_unpacked = "" in keywords or any(isinstance(argument, ast.Starred) for argument in call.args)
    defaults = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
    positional = zip(names[names[:1] in (["self"], ["cls"]) :], call.args, strict=False)
    return {} if is_unpacked else defaults | dict(positional) | keywords


def _get_start(statement: ast.stmt) -> tuple[int, int]:
    return statement.lineno, statement.col_offset


def _binds_locally(node: _Comprehension | ast.Lambda, name: str) -> bool:
    roots = [node.args] if isinstance(node, ast.Lambda) else [loop.target for loop in node.generators]
    parts = (part for root in roots for part in ast.walk(root))
    return any(name in (getattr(part, "id", None), getattr(part, "arg", None)) for part in parts)


@memoize
def _find_targets(program: Program, key: tuple[str, Scope]) -> list[ast.Name]:
    name, scope = key
    return [
        target
        for target in program.assignments.get(name, ())
        if program.scope(target) is scope
        and not any(isinstance(node, ast.comprehension) for node in program.ancestors(target))
    ]


def _find_outer_bindings(program: Program, name: str, scope: Scope, is_local: bool) -> list[ast.AST]:
    while isinstance(scope, Function):
        if parameters := [node for node in ast.walk(scope.args) if getattr(node, "arg", None) == name]:
            return parameters
        if is_local:
            break
        scope = program.scope(scope)
        if targets := _find_targets(program, (name, scope)):
            return [*targets, *_find_outer_bindings(program, name, scope, is_local=True)]
    return []


def _get_assigned_value(program: Program, target: ast.AST) -> ast.expr | None:
    match parent := program.parents[target]:
        case ast.Assign() | ast.AnnAssign() if isinstance(target, ast.Name):
            return parent.value
        case ast.AugAssign(left, operator, right):
            return ast.BinOp(left, operator, right)
        case ast.Tuple(items) | ast.List(items) if all(isinstance(item, ast.Name) for item in items):
            if isinstance(assignment := program.parents[parent], ast.Assign) and target in items:
                index, value = items.index(target), assignment.value
                if isinstance(value, ast.Tuple) and len(value.elts) == len(items):
                    return value.elts[index]
                return ast.Subscript(value, ast.Constant(index))
    return None


def _find_arguments(program: Program, parameter: ast.arg) -> list[ast.expr | None]:
    """What each caller passes, provided that all callers are in this file."""
    function = program.scope(parameter)
    if not isinstance(function, ast.FunctionDef) or function.decorator_list:
        return [None]
    return [
        call and bind_arguments(function, call).get(parameter.arg)
        for call in program.list_callers(function) or [None]
    ]
