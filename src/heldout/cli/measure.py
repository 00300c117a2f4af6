"""`heldout measure`: what a program's leaks cost."""

import argparse
import sys
from pathlib import Path

from heldout.auditing.shutdown import exit_process
from heldout.cli.options import create_finder, resolve_settings
from heldout.cli.output import write_report
from heldout.cli.run import add_module_argument, add_program_arguments, get_audit_status, parse_program
from heldout.measuring.comparison import measure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "heldout measure [OPTIONS] SCRIPT|NOTEBOOK|-m MODULE [ARG...]"
    parser.epilog = "The program runs twice, so whatever it sends or prints happens twice. The files that the second run writes are rolled back."
    add_module_argument(parser)
    add_program_arguments(parser)


def execute(args: argparse.Namespace) -> int:
    program = parse_program(args)
    settings = resolve_settings(args, None if program.is_module else Path(program.target))
    status, report = measure(program, settings, create_finder(args))
    write_report(report, settings.output_format, args.output_file, sys.stderr)
    if status < 0:
        exit_process(status)
    return status or get_audit_status(report, settings, args.exit_zero)
