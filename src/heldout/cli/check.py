"""`heldout check`."""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

from heldout.checking import check_paths
from heldout.checking.completeness import Completeness
from heldout.cli.options import add_report_arguments, create_finder, split_commas, validate_settings
from heldout.cli.output import get_exit_status, print_summary, write_report
from heldout.errors import UsageError
from heldout.filtering.finding_filter import FindingFilter, is_internal
from heldout.findings import UNVERIFIED, Report
from heldout.rendering import write_text
from heldout.settings import absolute
from heldout.sources import OVERLAY, text_reader


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files or directories, or - (default: .)")
    add_report_arguments(parser)

    files = parser.add_argument_group("file selection", "PATTERNS: as in .gitignore, with commas")
    for flag, summary in (
        ("--exclude", "leave out these files, in place of the `exclude` setting"),
        ("--extend-exclude", "leave out these files too"),
    ):
        files.add_argument(flag, type=split_commas, action="extend", metavar="PATTERNS", help=summary)
    boolean_action = argparse.BooleanOptionalAction
    files.add_argument("--force-exclude", action=boolean_action, help="apply the excludes to named files too")
    files.add_argument(
        "--respect-gitignore", action=boolean_action, help="leave out what git ignores (the default)"
    )
    files.add_argument("--stdin-filename", metavar="FILE", help="read standard input as if it were FILE")

    actions = parser.add_argument_group("actions").add_mutually_exclusive_group()
    actions.add_argument("--fix", action="store_true", help="apply the available fixes; they change scores")
    actions.add_argument("--diff", action="store_true", help="show the fixes and write nothing")
    actions.add_argument("--add-ignore", action="store_true", help="silence each finding with a comment")
    actions.add_argument("--write-baseline", type=absolute, metavar="FILE", help="record today's findings")
    actions.add_argument("--statistics", action="store_true", help="count the findings of each rule")

    other = parser.add_argument_group("other")
    other.add_argument("-e", "--exit-zero", action="store_true", help="exit 0 in spite of findings")
    other.add_argument("-n", "--no-cache", action="store_true", help="neither read nor write the cache")
    other.add_argument(
        "--cache-dir",
        type=absolute,
        default=os.environ.get("HELDOUT_CACHE_DIR") or None,
        metavar="DIRECTORY",
        help="where to keep the cache (default: .heldout_cache)",
    )


def execute(args: argparse.Namespace) -> int:
    if args.statistics and args.output_format not in (None, "full", "concise"):
        raise UsageError(
            "--statistics prints a table of its own, and takes no --output-format but a terminal's"
        )
    paths, unsaved = _read_inputs(args)
    with OVERLAY.set(unsaved):
        return _run_check(args, paths, is_stdin=bool(unsaved))


def _run_check(args: argparse.Namespace, paths: list[Path], is_stdin: bool) -> int:
    finder = create_finder(args)
    # The output format comes from the settings of the working directory.
    settings = validate_settings(finder.for_directory(Path.cwd()))
    for path in paths:
        validate_settings(finder.for_directory(path if os.path.isdir(path) else path.parent))

    with_diagrams = settings.output_format == "html"
    checked = check_paths(paths, finder, not (args.no_cache or is_stdin), with_diagrams=with_diagrams)
    if args.fix or args.diff or args.add_ignore:
        from heldout.cli import editing

        if is_stdin:
            raise UsageError("--fix, --diff and --add-ignore work on files, not on standard input")
        if args.diff:
            return editing.show_diff(checked, finder, args.output_file, args.exit_zero)
        offered = editing.list_offered_fixes(checked.report)
        problems, notice = editing.edit_files(checked, finder, adds_ignores=args.add_ignore)
        checked = check_paths(paths, finder, not args.no_cache, with_diagrams=with_diagrams)
        after = editing.withdraw_fixes(offered, checked, finder, problems) if args.fix else checked.report
        after = after._replace(problems=(*after.problems, *problems), notices=(*after.notices, notice))
        checked = checked._replace(report=after)

    source = text_reader()
    finding_filter = FindingFilter(
        finder.for_file, source, checked.ignores, Completeness(checked, paths, finder).is_complete
    )
    report = finding_filter.apply_selection(checked.report)

    if args.write_baseline:
        count = finding_filter.write_baseline(report, args.write_baseline)
        internal_errors = list(filter(is_internal, report.problems))
        print_summary(
            f"Wrote {count} {'entry' if count == 1 else 'entries'} to {args.write_baseline}.", internal_errors
        )
        return get_exit_status(False, internal_errors)

    report = finding_filter.apply_baseline(report)
    if args.statistics:
        write_text(_format_statistics(report), sys.stdout, args.output_file)
    else:
        write_report(report, settings.output_format, args.output_file, sys.stdout, source)
    return get_exit_status(report.is_failure, report.problems, args.exit_zero)


def _read_inputs(args: argparse.Namespace) -> tuple[list[Path], dict[Path, bytes]]:
    if not args.stdin_filename and "-" not in args.paths:
        if "" in args.paths:
            raise UsageError("a path is empty")
        return [absolute(path) for path in args.paths or ["."]], {}
    if set(args.paths) - {"-"}:
        raise UsageError("standard input cannot be checked together with paths")
    path = absolute(args.stdin_filename or "-")
    return [path], {path: sys.stdin.buffer.read()}


def _format_statistics(report: Report) -> str:
    counts = Counter(f"{finding.code}  {finding.name}" for finding in report.findings)
    counts.update("could not be analysed" for _ in report.problems)
    counts.update(UNVERIFIED for verdict in report.verdicts if verdict.is_open)
    return "".join(f"{count:5}  {label}\n" for label, count in counts.most_common())
