"""Which variables, attributes and entries a piece of the program reads."""

from collections.abc import Iterator
from contextlib import contextmanager

from heldout.static.domain.context import DomainContext
from heldout.static.interpreter.values import Value


@contextmanager
def collect_reads(context: DomainContext) -> Iterator[set[Value]]:
    interpreter, reads = context.interpreter, set[Value]()
    outer_reads, interpreter.read_values = interpreter.read_values, reads
    try:
        yield reads
    finally:
        interpreter.read_values = outer_reads
        if outer_reads is not None:
            outer_reads |= reads
