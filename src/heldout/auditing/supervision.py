"""Wait for a child process as a transparent parent: forward its signals, and mirror its exit status."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

_FORWARDED_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
    if hasattr(signal, name)
]
_PR_SET_PDEATHSIG = 1


def run_process(command: list[str], environment: dict[str, str] | None = None) -> int:
    """`subprocess.run` would kill the child on Ctrl-C, before it has flushed its files."""
    from subprocess import Popen

    with (
        Popen(command, env=environment, close_fds=False) as process,
        _handle_signals(partial(_forward_signal, process.pid)),
    ):
        return process.wait()


class Terminated(BaseException):
    """A signal arrived during the report, when there was no child to forward it to."""

    def __init__(self, signal_number: int) -> None:
        self.status = -signal_number


class ChildProcess:
    def __init__(self, process_id: int) -> None:
        self._process_id = process_id
        self.status: int | None = None  # as in `Popen.returncode`
        self.is_reporting = False  # a signal then interrupts this process, if the child has ended

    def poll(self) -> int | None:
        return self._collect_status(os.WNOHANG)

    def wait(self) -> int:
        status = self._collect_status(0)
        assert status is not None
        return status

    def handle_signal(self, signal_number: int) -> None:
        if self.is_reporting and self.poll() is not None:
            raise Terminated(signal_number)
        if self.status is None:
            _forward_signal(self._process_id, signal_number)

    def _collect_status(self, options: int) -> int | None:
        if self.status is None:
            process_id, status = os.waitpid(self._process_id, options)
            if process_id:
                self.status = os.waitstatus_to_exitcode(status)
        return self.status


@contextmanager
def fork_supervised() -> Iterator[ChildProcess | None]:
    """Yield None in the child. The parent forwards signals to it until the block ends."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED_SIGNALS)  # until the parent has its handlers
    if not (process_id := os.fork()):
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _exit_with_parent()
        yield None
        return
    child = ChildProcess(process_id)
    with _handle_signals(child.handle_signal):
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield child


def _exit_with_parent() -> None:
    """SIGKILL cannot be forwarded, so the kernel is asked to send it."""
    if sys.platform == "linux":
        with suppress(ImportError):  # an optional module of CPython
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _forward_signal(process_id: int, signal_number: int) -> None:
    # A terminal signals the child itself.
    if signal.Signals(signal_number).name not in ("SIGINT", "SIGQUIT") or not _is_in_foreground():
        with suppress(ProcessLookupError):
            os.kill(process_id, signal_number)


@contextmanager
def _handle_signals(handle: Callable[[int], None]) -> Iterator[None]:
    handlers = {
        number: signal.signal(number, lambda received, frame: handle(received))
        for number in _FORWARDED_SIGNALS
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    if os.name != "posix":
        return True
    with suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
