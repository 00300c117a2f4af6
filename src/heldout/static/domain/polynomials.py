"""Integers as polynomials in loop counters and unknown numbers, which give the width and stride of a slice."""

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.values import Value, get_constant

MAX_MONOMIALS = 8

type Monomial = frozenset[Hashable]  # its factors; the empty product is 1
type Polynomial = Mapping[Monomial, float]

ONE: Monomial = frozenset()


class Counter:
    """The number of iterations that one loop has completed."""

    def __init__(self) -> None:
        self.order = read_clock()


def to_polynomial(value: Value) -> Polynomial:
    """An option counts at its default."""
    if type(number := get_constant(value)) in (int, float):
        return {ONE: number}
    return getattr(value, "polynomial", None) or {frozenset([value.term]): 1}


def _add_monomials(monomials: Iterable[tuple[Monomial, float]]) -> Polynomial:
    total: defaultdict[Monomial, float] = defaultdict(int)
    for monomial, coefficient in monomials:
        total[monomial] += coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def subtract(left: Polynomial, right: Polynomial) -> Polynomial:
    return _add_monomials([*left.items(), *((monomial, -number) for monomial, number in right.items())])


def create_counter_polynomial(step: Value) -> Polynomial:
    counter = Counter()
    return {monomial | {counter}: coefficient for monomial, coefficient in to_polynomial(step).items()}


def apply_operator(operator: ast.operator, left: Value, right: Value) -> Polynomial | None:
    one, other = to_polynomial(left), to_polynomial(right)
    result: Polynomial | None = None
    if isinstance(operator, ast.Add):
        result = _add_monomials([*one.items(), *other.items()])
    elif isinstance(operator, ast.Sub):
        result = subtract(one, other)
    elif isinstance(operator, ast.Mult) and all(a.isdisjoint(b) for a in one for b in other):
        result = _add_monomials((a | b, one[a] * other[b]) for a in one for b in other)
    elif isinstance(operator, (ast.Div, ast.FloorDiv)) and other.keys() == {ONE} and other[ONE]:
        result = {monomial: coefficient / other[ONE] for monomial, coefficient in one.items()}
    return result if result and len(result) <= MAX_MONOMIALS else None


def find_innermost_counter(polynomial: Polynomial) -> Counter | None:
    counters = (factor for monomial in polynomial for factor in monomial if isinstance(factor, Counter))
    return max(counters, key=lambda counter: counter.order, default=None)


def get_coefficient(polynomial: Polynomial, counter: Counter) -> Polynomial:
    return {
        monomial - {counter}: abs(number) for monomial, number in polynomial.items() if counter in monomial
    }
