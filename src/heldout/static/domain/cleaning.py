"""Tests that skip blank, short or commented rows. Such a test keeps the same rows each time that it runs."""

import ast
from collections.abc import Iterable

from heldout.static.domain.context import DomainContext
from heldout.static.interpreter.values import Constant, Term


def _find_constants(context: DomainContext, nodes: list[ast.expr]) -> tuple[object, ...] | None:
    if not all(isinstance(node, (ast.Constant, ast.Name)) for node in nodes):
        return None  # evaluating them again may have effects
    values = [context.interpreter.evaluate(node) for node in nodes]
    constants = tuple(value.value for value in values if isinstance(value, Constant))
    return constants if len(constants) == len(nodes) else None


def _find_parameters(context: DomainContext, test: ast.expr, variable: object) -> tuple[object, ...] | None:
    """Return the constants that `test` reads beside the row, or None if it may read anything else."""
    match test:
        case ast.Compare(ast.Call(ast.Name("len")), [_], limits):
            return _find_constants(context, limits)
        case ast.Compare(_, [_], others):
            constants = _find_constants(context, others)
            return constants if constants and not str(constants[0]).strip() else None
        case ast.Call(ast.Attribute(attr="strip" | "isspace" | "startswith" | "endswith"), arguments):
            return _find_constants(context, arguments)
        case ast.Name():
            is_comparison = variable.operands if type(variable) is Term else getattr(variable, "mask", ())
            return None if is_comparison else ()
    return None


def record_test(context: DomainContext, test: ast.expr, variables: Iterable[object]) -> None:
    """`variables` are those of the path condition that stand for the outcome of `test`."""
    for variable in variables:
        if (parameters := _find_parameters(context, test, variable)) is not None:
            context.cleaning_tests[variable] = test, parameters
