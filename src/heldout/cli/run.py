"""`heldout run`: audit a script, notebook or module. What only the report needs is imported after the fork."""

import argparse
import io
import signal
import sys
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NoReturn

from heldout.auditing.process_tree import Execution, audit_program
from heldout.auditing.program import Program, check_exists
from heldout.auditing.shutdown import INTERRUPTED, exit_process
from heldout.cli.options import add_report_arguments, resolve_settings
from heldout.errors import UsageError, format_error
from heldout.findings import Problem, Report
from heldout.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "heldout run [OPTIONS] SCRIPT|NOTEBOOK|-m MODULE [ARG...]"
    add_module_argument(parser)
    add_program_arguments(parser)


def add_module_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does"
    )


def add_program_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program, and its own arguments")
    parser.add_argument("--exit-zero", action="store_true", help="exit 0 even if there are findings")
    parser.add_argument("--group-column", metavar="NAME", help="no value of this column may be on both sides")
    parser.add_argument("--time-column", metavar="NAME", help="the rows are ordered in time by this column")
    add_report_arguments(parser)


def parse_command(args: argparse.Namespace) -> list[str]:
    module = getattr(args, "module", None)
    # argparse hands what follows a `--` to the positional argument.
    command: list[str] = (
        [*module, *args.command] if module is not None else args.command[args.command[:1] == ["--"] :]
    )
    if not command:
        raise UsageError("name the program to run")
    return command


def parse_program(args: argparse.Namespace) -> Program:
    command = parse_command(args)
    program = Program(command[0], command[1:], is_module=args.module is not None)
    check_exists(program)
    return program


def execute(args: argparse.Namespace) -> NoReturn:
    program = parse_program(args)
    settings = resolve_settings(args, None if program.is_module else Path(program.target))
    report_and_exit(audit_program(program, settings), args)


def report_and_exit(audit: AbstractContextManager[Execution], args: argparse.Namespace) -> NoReturn:
    """The report is built while the program's interpreter finalizes, and written after its last output."""
    outcome: Report | Exception
    with audit as execution:
        try:
            outcome = execution.auditor.build_report(execution.scope)
        except Exception as error:
            outcome = error
    status = 2
    with suppress(BrokenPipeError):
        try:
            if isinstance(outcome, Exception):
                raise outcome
            status = _write_audit_report(outcome, execution, args)
        except Exception as error:
            print(format_error(error), file=sys.stderr)
    exit_process(execution.status or status)


def get_audit_status(report: Report, settings: Settings, exit_zero: bool) -> int:
    from heldout.auditing.auditor import get_ledger_problems

    if get_ledger_problems(report, settings):
        return 2
    return int(report.is_failure and not exit_zero)


def _describe_failure(execution: Execution) -> str | None:
    if not (status := execution.status):
        return None if execution.has_python_process else "the command started no Python process to audit"
    ending = "was interrupted" if status == INTERRUPTED else f"ended with status {status}"
    if status < 0 and status != INTERRUPTED:
        ending = f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"the program {ending}, so what it did not reach was not observed"


def _write_audit_report(report: Report, execution: Execution, args: argparse.Namespace) -> int:
    from heldout.cli.output import write_report

    auditor = execution.auditor
    if failure := _describe_failure(execution):
        report = report._replace(problems=(*report.problems, Problem("", failure)))
    with suppress(BrokenPipeError):
        stream = sys.stderr or io.StringIO()  # None if the descriptor was closed at the start
        write_report(report, auditor.settings.output_format, args.output_file, stream, auditor.sources.get)
    return get_audit_status(report, auditor.settings, args.exit_zero)
