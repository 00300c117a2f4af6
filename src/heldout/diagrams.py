"""The diagram of a program, as data: what it does with each set of rows, in order."""

from typing import Literal, NamedTuple

from heldout.location import Location

NodeKind = Literal["rows", "split", "step", "resample", "file", "fit", "choice", "evaluation"]


class Node(NamedTuple):
    """A set of rows, or an event on one. Its texts come from the source, never from the data."""

    kind: NodeKind
    title: str
    detail: str
    at: Location | None
    lane: int | None = None  # identifies the set of rows; None if that is unknown
    inputs: tuple[int, ...] = ()  # the lanes that rows derive from, or that a scored model was trained on
    status: str = ""  # the verdict of an evaluation, or the role of rows
    code: str = ""  # of the rule that blames it


class Diagram(NamedTuple):
    program: str
    nodes: tuple[Node, ...]
    earlier_stages: tuple[str, ...] = ()  # the programs whose output it reads
