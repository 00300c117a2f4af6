"""The `heldout` command. Each subcommand is a module with `add_arguments(parser)` and `execute(args)`."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from importlib import import_module

from heldout.cli.lazy_imports import defer_imports
from heldout.errors import format_error

COMMANDS = {
    "check": "find leaks in scripts, notebooks and packages, without running them",
    "run": "run a script, notebook or module and follow its real rows",
    "exec": "run a command and follow the rows through every Python process that it starts",
    "data": "compare training data with test data: copies, shared entities and label proxies",
    "measure": "run a script twice, as it is and with its leaks fixed, and compare the scores",
    "server": "start the language server, on standard input and output",
    "rule": "list the rules, or explain one",
    "ledger": "show how often each test set has been looked at",
}
GC_THRESHOLD = 100_000  # analysis allocates many objects, so the default collects too often
# Asking the terminal would import shutil at each start.
HELP_FORMATTER = partial(argparse.HelpFormatter, width=100)
INTERRUPTED, PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else list(argv)
    try:
        with defer_imports() if arguments[:1] == ["check"] else nullcontext():
            status = _dispatch(arguments)
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        if arguments[:1] in (["run"], ["exec"], ["measure"]):
            from heldout.auditing import shutdown

            shutdown.exit_process(shutdown.INTERRUPTED)
        print("heldout: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit
        return PIPE_CLOSED
    except Exception as error:
        print(format_error(error), file=sys.stderr)
        return 2


def _dispatch(argv: list[str]) -> int:
    if argv and argv[0] in COMMANDS:
        if argv[0] in (
            "check",
            "server",
        ):  # the other commands may run the user's program, whose GC must be unchanged
            gc.set_threshold(GC_THRESHOLD)
            atexit.register(gc.freeze)  # skips the final collection, a tenth of a short check
        command = import_module(f"{__name__}.{argv[0]}")
        parser = argparse.ArgumentParser(
            f"heldout {argv[0]}",
            description=COMMANDS[argv[0]],
            formatter_class=HELP_FORMATTER,
            allow_abbrev=False,
        )
        command.add_arguments(parser)
        status: int = command.execute(parser.parse_args(argv[1:]))
        return status

    from importlib.metadata import version

    parser = argparse.ArgumentParser("heldout", description="Find data leakage in machine learning code.")
    parser.add_argument("-V", "--version", action="version", version=f"heldout {version('heldout')}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary)
    parser.parse_args(argv or ["--help"])
    return 2
