"""Call a function in another thread. A pool would advance the counters that name the program's threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Thread


@contextmanager
def call_in_background(function: Callable[[], None]) -> Iterator[None]:
    """`function` has ended when the block has, and its exception is raised then."""
    errors: list[Exception] = []

    def call() -> None:
        try:
            function()
        except Exception as error:
            errors.append(error)

    thread = Thread(target=call, name="heldout")
    try:
        thread.start()
    except RuntimeError:  # no further thread may be started
        call()
    try:
        yield
    finally:
        if thread.ident:
            thread.join()
    if errors:
        raise errors.pop()
