"""`heldout server`."""

import argparse
import sys
from contextlib import redirect_stdout

from heldout.errors import UsageError
from heldout.server import is_installed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="has no effect; many editors pass it")


def execute(args: argparse.Namespace) -> int:
    if not is_installed():
        raise UsageError("the language server needs pygls; install heldout with its `server` extra")
    from heldout.server.language_server import create_server

    output = sys.stdout.buffer
    with redirect_stdout(sys.stderr):  # what a plugin prints must not corrupt the protocol
        create_server().start_io(sys.stdin.buffer, output)
    return 0
