"""Provenance: the set of marks that record how a value was computed."""

import ast

from heldout.gaps import Gap, GapReason
from heldout.sources import Source


class Mark:
    """The interpreter propagates marks. A domain defines subclasses and their meaning."""

    __slots__ = ()


type Provenance = frozenset[Mark]
NO_PROVENANCE: Provenance = frozenset()


class GapMark(Mark):
    """Why and where a value became unknown. Most are never reported, so the location is computed on demand."""

    __slots__ = ("node", "reason", "source", "subject")

    def __init__(self, reason: GapReason, source: Source, node: ast.AST, subject: str) -> None:
        self.reason, self.source, self.node, self.subject = reason, source, node, subject

    def to_gap(self) -> Gap:
        subject = self.subject or self.source.quote(self.node)
        return Gap(self.reason, self.source.location(self.node), subject)


def filter_marks[T](provenance: Provenance, kind: type[T]) -> list[T]:
    return [mark for mark in provenance if type(mark) is kind]


def remove_marks(provenance: Provenance, *kinds: type) -> Provenance:
    return frozenset([mark for mark in provenance if type(mark) not in kinds]) if provenance else provenance
