"""Check many files: from the cache where possible, otherwise in parallel, with a progress bar."""

import gc
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from heldout.checking.checker import Checker
from heldout.checking.outcome import Job, Outcome
from heldout.errors import INTERNAL_ERROR
from heldout.findings import Problem
from heldout.sources import OVERLAY, UnreadableSource, read_bytes

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing.context import BaseContext

FILES_PER_WORKER = 12  # fewer are usually done before a worker has started
MAX_SERIAL_SECONDS = 0.5  # after which workers are started even for few files
MAX_FILES_PER_TASK = 4
MIN_TASKS_PER_WORKER = 32  # so that the workers finish at about the same time
MAX_WORKERS = 61  # the limit of ProcessPoolExecutor on Windows
PROGRESS_DELAY_SECONDS = 1
_TOP_LEVEL_CODE = re.compile(rb"\n(?:if __name__|for \w|while |with |(?:\w+\.)?(?:print|main|fit|run)\()")

_checker: Checker  # in a worker


class Scheduler:
    """Workers are kept until `close`, so that a later pass finds their modules imported and parsed."""

    def __init__(self, checker: Checker, is_parallel: bool) -> None:
        self.checker = checker
        self._max_workers = min(os.process_cpu_count() or 1, MAX_WORKERS) if is_parallel else 1
        self._pool: ProcessPoolExecutor | None = None
        self._worker_count = 0
        self._covered: dict[str, set[int]] = {}  # see `Outcome.covered`

    def check_all(self, jobs: Sequence[Job]) -> dict[Path, Outcome]:
        """Scripts go first, since a function that is seen through its caller needs no guess at its arguments."""
        deferred = {job.path for job in jobs if _only_defines(job.path)}
        # Linked jobs cover nothing new, so they need not wait for one another.
        first = [job for job in jobs if not job.links and job.path not in deferred]
        outcomes = self._check_batch(first, len(jobs) - len(first))
        for outcome in outcomes.values():
            for module, lines in outcome.covered:
                self._covered.setdefault(module, set()).update(lines)
        outcomes |= self._check_batch(
            [
                job._replace(covered_lines=tuple(sorted(self._covered.get(str(job.path), ()))))
                if job.path in deferred
                else job
                for job in jobs
                if job.path not in outcomes
            ],
            0,
        )
        return {job.path: outcomes[job.path] for job in jobs}

    def _check_batch(self, jobs: Sequence[Job], later_count: int) -> dict[Path, Outcome]:
        """`later_count` jobs follow, which may use the same workers."""
        outcomes = {job.path: outcome for job in jobs if (outcome := self.checker.load_cached(job))}
        pending = [job for job in jobs if job.path not in outcomes]
        if len(pending) > 1 and not pending[0].links:
            pending.sort(key=_get_size, reverse=True)  # so that no long job is left for the end
        results = self._check_uncached(pending, 0 if outcomes else later_count)
        outcomes.update(_report_progress(results, len(pending)))
        return outcomes

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._pool, self._worker_count = None, 0

    def _check_uncached(self, jobs: Sequence[Job], later_count: int) -> Iterator[tuple[Path, Outcome]]:
        program_count = later_count + sum(1 + len({link.writer for link in job.links}) for job in jobs)
        deadline = monotonic() + MAX_SERIAL_SECONDS
        for index, job in enumerate(jobs):
            useful_count = len(jobs) if monotonic() > deadline else program_count // FILES_PER_WORKER
            worker_count = min(self._max_workers, len(jobs) - index, useful_count)
            if worker_count > 1 or self._pool:
                yield from self._check_in_workers(jobs[index:], max(worker_count, self._worker_count))
                return
            yield job.path, self.checker.check(job)

    def _get_pool(self, worker_count: int) -> ProcessPoolExecutor:
        from concurrent.futures.process import ProcessPoolExecutor

        if self._pool is None or self._worker_count != worker_count:
            self.close()
            self._worker_count = worker_count
            self._pool = ProcessPoolExecutor(
                worker_count,
                _prepare_start_method(),
                initializer=_start_worker,
                initargs=(self.checker, dict(OVERLAY.get()), gc.get_threshold()[0]),
            )
        return self._pool

    def _check_in_workers(self, jobs: Sequence[Job], worker_count: int) -> Iterator[tuple[Path, Outcome]]:
        from concurrent.futures.process import BrokenProcessPool

        chunk_size = min(len(jobs) // (worker_count * MIN_TASKS_PER_WORKER), MAX_FILES_PER_TASK) or 1
        done_count = 0
        isolated_count = (
            0  # after a worker crash: the number of files to run one at a time, to find the cause
        )
        while done_count < len(jobs):
            batch = jobs[done_count : done_count + 1] if isolated_count else jobs[done_count:]
            try:
                outcomes = self._get_pool(worker_count).map(_check_in_worker, batch, chunksize=chunk_size)
                for job, outcome in zip(batch, outcomes, strict=True):
                    done_count += 1
                    yield job.path, outcome
                isolated_count = max(isolated_count - 1, 0)
            except BrokenProcessPool:
                self.close()
                if isolated_count:
                    path, message = (
                        jobs[done_count].path,
                        f"{INTERNAL_ERROR}: the process that analysed it died",
                    )
                    yield path, Outcome(problems=(Problem(str(path), message),))
                    done_count += 1
                isolated_count = 0 if isolated_count else MAX_FILES_PER_TASK


def _get_size(job: Job) -> int:
    with suppress(OSError):
        return os.path.getsize(job.path)
    return 0


def _only_defines(path: Path) -> bool:
    """Whether a file looks like a module for others to import."""
    with suppress(UnreadableSource):
        return path.suffix == ".py" and not _TOP_LEVEL_CODE.search(read_bytes(path))
    return False


def _prepare_start_method() -> BaseContext:
    """A forked worker inherits the imported modules, but forking is safe only on Linux, without threads."""
    import multiprocessing
    import threading

    if sys.platform != "linux" or threading.active_count() > 1:
        return multiprocessing.get_context()
    gc.freeze()  # a collection would copy each page that holds these objects
    return multiprocessing.get_context("fork")


def _start_worker(checker: Checker, overlay: dict[Path, bytes], gc_threshold: int) -> None:
    import signal

    global _checker
    _checker = checker
    OVERLAY.set(overlay)
    gc.set_threshold(gc_threshold)  # a worker that was not forked has the default
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback


def _check_in_worker(job: Job) -> Outcome:
    return _checker.check(job)


def _report_progress(results: Iterator[tuple[Path, Outcome]], total: int) -> Iterator[tuple[Path, Outcome]]:
    start = monotonic()
    for done_count, result in enumerate(results):
        if monotonic() - start > PROGRESS_DELAY_SECONDS and done_count + 1 < total and sys.stderr.isatty():
            from tqdm import tqdm

            yield from tqdm(
                chain([result], results), "Checking", total, leave=False, unit="file", initial=done_count
            )
            return
        yield result
