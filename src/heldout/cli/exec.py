"""`heldout exec`: audit every Python process that a command starts."""

import argparse
from typing import NoReturn

from heldout.auditing.process_tree import audit_command
from heldout.cli.options import resolve_settings
from heldout.cli.run import add_program_arguments, parse_command, report_and_exit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "heldout exec [OPTIONS] -- COMMAND [ARG...]"
    add_program_arguments(parser)


def execute(args: argparse.Namespace) -> NoReturn:
    report_and_exit(audit_command(parse_command(args), resolve_settings(args)), args)
