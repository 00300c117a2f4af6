"""Find accuracies that are computed for a model without `fit` and `predict`, which neither analyser follows."""

import ast
from collections.abc import Iterator

from heldout.sources import Source
from heldout.trace import Location, role_in_name


def find_label_comparisons(source: Source) -> Iterator[Location]:
    """Yield each mean of `predictions == y_test`."""
    for node in ast.walk(source.tree):
        match node:
            case (
                ast.Call(func=ast.Attribute(attr="mean"), args=[ast.Compare() as comparison])
                | ast.Call(func=ast.Attribute(value=ast.Compare() as comparison, attr="mean"))
            ):
                operands = comparison.left, comparison.comparators[0]
                if isinstance(comparison.ops[0], ast.Eq | ast.NotEq) and any(
                    _is_held_out(labels) and _may_be_predictions(other)
                    for labels, other in (operands, operands[::-1])
                ):
                    yield source.location(node)


def _is_held_out(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and role_in_name(node.id) in ("validation", "test")


def _may_be_predictions(node: ast.expr) -> bool:
    """A comparison with a class, as in `y_test == label`, gives that class's share."""
    return any(word in ast.unparse(node).lower() for word in ("pred", "hat", "guess", "classif", "vote"))
