"""The connection between `heldout run` and the program that it forks."""

import os
import pickle
import select
from contextlib import suppress
from typing import Any, NamedTuple

_MIN_DESCRIPTOR = 10  # as in shells: lower numbers are the program's, even if they are closed


class _Descriptor(NamedTuple):
    number: int
    identity: os.stat_result

    @property
    def is_open(self) -> bool:
        """The program may have closed the descriptor, or reused its number for a file."""
        with suppress(OSError):
            return os.path.samestat(os.fstat(self.number), self.identity)
        return False


class Channel:
    """One end. The two ends take turns, so a buffered read never consumes part of the next message."""

    def __init__(self, *descriptors: int) -> None:
        self._input, self._output = (_Descriptor(number, os.fstat(number)) for number in descriptors)

    def send(self, message: object) -> None:
        """Raises OSError if either end is closed."""
        if not (self._input.is_open and self._output.is_open):
            raise BrokenPipeError
        with open(self._output.number, "wb", closefd=False) as stream:
            pickle.dump(message, stream)

    def receive(self) -> Any:
        """Raises EOFError if the other end is closed."""
        with open(self._input.number, "rb", closefd=False) as stream:
            try:
                return pickle.load(stream)
            except pickle.UnpicklingError:  # the sender was killed during its write
                raise EOFError from None

    def wait_until_readable(self, timeout: float) -> bool:
        return bool(select.select([self._input.number], [], [], timeout)[0])

    def close(self) -> None:
        for descriptor in (self._input, self._output):
            if descriptor.is_open:
                os.close(descriptor.number)


def _create_pipe() -> list[int]:
    import fcntl  # like `os.fork`, it is absent on Windows

    originals = os.pipe()
    duplicates = [fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, _MIN_DESCRIPTOR) for number in originals]
    for number in originals:
        os.close(number)
    return duplicates


def create_channels() -> tuple[Channel, Channel]:
    (first_input, second_output), (second_input, first_output) = _create_pipe(), _create_pipe()
    return Channel(first_input, first_output), Channel(second_input, second_output)
