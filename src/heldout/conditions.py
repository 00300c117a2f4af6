"""Path conditions: the branch outcomes under which a statement runs."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

_ABSENT = object()


class Option(NamedTuple):
    """A command-line option, environment variable or parameter that has a default.

    As a variable of a path condition, it means that the option does not have its default value.
    """

    name: str


class PathCondition:
    """An immutable conjunction of `variable == value` literals.

    Variables are opaque, except that a condition may be one: `condition == False` negates that conjunction.
    """

    __slots__ = ("_hash", "_negated", "_overridden", "literals")

    def __init__(self, literals: Mapping[Hashable, Hashable]) -> None:
        self.literals = literals
        self._hash: int | None = None
        self._negated: list[PathCondition] | None = None
        self._overridden: list[str] | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PathCondition) and self.literals == other.literals

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.literals.items()))
        return self._hash

    def __and__(self, other: PathCondition) -> PathCondition:
        if not other.literals:
            return self
        return PathCondition({**self.literals, **other.literals}) if self.literals else other

    def __sub__(self, other: PathCondition) -> PathCondition:
        if not other.literals:
            return self
        known = other.literals
        return PathCondition({key: value for key, value in self.literals.items() if key not in known})

    def is_compatible(self, other: PathCondition) -> bool:
        """Whether one run can satisfy both conditions."""
        fewer, more = self.literals, other.literals
        if len(fewer) > len(more):
            fewer, more = more, fewer
        if fewer is more or not fewer:
            return True
        for key, value in fewer.items():
            if more.get(key, value) != value:
                return False
        for negated in self._list_negated() + other._list_negated():
            for key, value in negated.literals.items():
                if more.get(key, _ABSENT) != value and fewer.get(key, _ABSENT) != value:
                    break
            else:
                return False
        return True

    def _list_negated(self) -> list[PathCondition]:
        if self._negated is None:
            literals = self.literals
            self._negated = [key for key in literals if type(key) is PathCondition and literals[key] is False]
        return self._negated

    def implies(self, other: PathCondition) -> bool:
        return other.literals.items() <= self.literals.items()

    @property
    def overridden_options(self) -> list[str]:
        """The names of the options that must differ from their defaults."""
        if self._overridden is None:
            self._overridden = [key.name for key in self.literals if type(key) is Option]
        return self._overridden


ALWAYS = PathCondition({})


def intersect_conditions(conditions: Iterable[PathCondition]) -> PathCondition:
    """Return the literals that hold on each of several paths."""
    first, *others = conditions
    shared = first.literals
    for other in others:
        literals = other.literals
        shared = {key: value for key, value in shared.items() if literals.get(key, _ABSENT) == value}
    return first if len(shared) == len(first.literals) else PathCondition(shared)


def conjoin_conditions(conditions: Iterable[PathCondition]) -> PathCondition | None:
    """Return the conjunction, or None if no run satisfies it."""
    result = ALWAYS
    for condition in conditions:
        if not result.is_compatible(condition):
            return None
        result &= condition
    return result
