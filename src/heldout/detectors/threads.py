"""Run array work on all cores. NumPy, PyArrow and Pillow release the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_MAX_THREADS = 32


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield the results in order. Only one item more than there are threads is in memory at a time."""
    thread_count = min(os.process_cpu_count() or 1, _MAX_THREADS)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
