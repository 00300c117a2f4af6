"""The steps with which CPython ends a program, up to the finalization of its modules.

They run ahead of time, so that the report, which covers threads and `atexit` handlers, is built during the finalization.
"""

import atexit
import os
import signal
import sys
import threading
from contextlib import suppress
from traceback import format_exception
from typing import NoReturn

INTERRUPTED = -signal.SIGINT  # as in `Popen.returncode`


def flush_standard_streams() -> None:
    for name in ("stderr", "stdout"):
        with suppress(Exception):  # the interpreter flushes again at exit, and reports a failure then
            getattr(sys, name).flush()


def handle_uncaught(error: BaseException) -> int:
    """Print `error` as `PyErr_Print` does, and return the exit status."""
    if isinstance(error, SystemExit):
        return _handle_exit_code(error.code)
    _strip_own_frames(error)
    vars(sys).update(last_exc=error, last_type=type(error), last_value=error)
    sys.last_traceback = error.__traceback__
    if not hasattr(sys, "excepthook"):
        _write_stderr("sys.excepthook is missing\n")
        _display_exception(error)
    else:
        try:
            sys.excepthook(type(error), error, error.__traceback__)
        except SystemExit as request:
            return _handle_exit_code(request.code)
        except BaseException as hook_error:
            _strip_own_frames(hook_error)
            _write_stderr("Error in sys.excepthook:\n")
            _display_exception(hook_error)
            _write_stderr("\nOriginal exception was:\n")
            _display_exception(error)
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


def run_exit_handlers() -> None:
    """Join the non-daemon threads, then call the `atexit` handlers."""
    join_threads = vars(threading)["_shutdown"]
    vars(threading)["_shutdown"] = lambda: None  # an interrupted join must not start again at exit
    try:
        join_threads()
    except BaseException as error:
        _strip_own_frames(error)
        _write_stderr("".join(["Exception ignored on threading shutdown:\n", *format_exception(error)]))
    atexit._run_exitfuncs()


def exit_process(status: int) -> NoReturn:
    if status == INTERRUPTED:
        # After an uncaught KeyboardInterrupt, the interpreter finalizes and then kills itself with SIGINT.
        sys.excepthook = lambda *_: None
        raise KeyboardInterrupt
    if status < 0 and os.name == "posix":  # a child was killed by that signal
        import resource

        flush_standard_streams()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the child's core dump must not be overwritten
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


def _handle_exit_code(code: object) -> int:
    if code is None:
        return 0
    if isinstance(code, int):
        status = int(code) if -sys.maxsize - 1 <= code <= sys.maxsize else -1
        return status & (0xFF if os.name == "posix" else 0xFFFFFFFF)
    with suppress(Exception):
        if getattr(sys, "stderr", None) is None:
            _write_stderr(str(code))
        else:
            sys.stderr.write(str(code))
    _write_stderr("\n")
    return 1


def _write_stderr(text: str) -> None:
    try:
        sys.stderr.write(text)
    except Exception:
        with suppress(OSError):
            os.write(2, text.encode(errors="backslashreplace"))


def _display_exception(error: BaseException) -> None:
    sys.__excepthook__(type(error), error, error.__traceback__)


def _strip_own_frames(error: BaseException) -> None:
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals.get("__package__") == __package__:
        traceback = traceback.tb_next
    error.with_traceback(traceback)
