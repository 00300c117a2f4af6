"""Properties of syntax trees. Each is cached on its node, so that it is freed with the tree."""

import ast
from collections.abc import Callable, Iterable, Iterator
from functools import wraps

BLOCK_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")


def cache_on_node[T](compute: Callable[[ast.AST], T]) -> Callable[[ast.AST], T]:
    attribute = f"_{compute.__name__}"

    @wraps(compute)
    def get(node: ast.AST) -> T:
        if attribute not in node.__dict__:
            node.__dict__[attribute] = compute(node)
        result: T = node.__dict__[attribute]
        return result

    return get


def iterate_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the statements nested in `node`, without entering function and class definitions."""
    pending: list[ast.AST] = [node]
    while pending:
        parent = pending.pop()
        for block in BLOCK_FIELDS:
            children = getattr(parent, block, None)
            for child in children if isinstance(children, list) else ():
                yield child
                if not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                    pending.append(child)


def iterate_targets(statements: Iterable[ast.AST]) -> Iterator[ast.expr]:
    for statement in statements:
        if isinstance(statement, ast.Assign):
            for target in statement.targets:
                yield from target.elts if isinstance(target, ast.Tuple) else (target,)
        elif isinstance(statement, (ast.AugAssign, ast.AnnAssign)):
            yield statement.target


@cache_on_node
def find_assigned_names(node: ast.AST) -> list[str]:
    targets = iterate_targets(iterate_statements(node))
    return list({target.id: None for target in targets if isinstance(target, ast.Name)})


@cache_on_node
def is_generator(node: ast.AST) -> bool:
    values = (getattr(statement, "value", None) for statement in iterate_statements(node))
    return any(
        isinstance(operand, (ast.Yield, ast.YieldFrom))
        for value in values
        for operand in (value.args if isinstance(value, ast.Call) else (value,))
    )


@cache_on_node
def is_coroutine(node: ast.AST) -> bool:
    """Whether a generator assigns the value of a `yield`."""
    return any(
        isinstance(line, (ast.Assign, ast.AugAssign)) and isinstance(line.value, ast.Yield)
        for line in iterate_statements(node)
    )


@cache_on_node
def is_abstract(node: ast.AST) -> bool:
    """Whether a function only raises `NotImplementedError`."""
    match getattr(node, "body", None):
        case [*docstring, ast.Raise(ast.Name(name) | ast.Call(ast.Name(name)))]:
            return name.startswith("NotImplemented") and all(isinstance(line, ast.Expr) for line in docstring)
    return False


@cache_on_node
def returns_value(node: ast.AST) -> bool:
    """Whether a function may return something other than a false constant."""
    results = (statement.value for statement in iterate_statements(node) if isinstance(statement, ast.Return))
    return any(result and getattr(result, "value", True) for result in results)


@cache_on_node
def list_call_variables(node: ast.AST) -> list[tuple[str, set[str]]]:
    """Return the last name of each callee in `node`, with the variables in its arguments after the first."""
    return [
        (
            getattr(call.func, "attr", getattr(call.func, "id", "")),
            {
                name.id
                for argument in call.args[1:]
                for name in ast.walk(argument)
                if isinstance(name, ast.Name)
            },
        )
        for call in ast.walk(node)
        if isinstance(call, ast.Call)
    ]
