"""`heldout data`: compare training data with test data."""

import argparse
import sys
from pathlib import Path

from heldout.cli.options import add_report_arguments, resolve_settings
from heldout.cli.output import get_exit_status, print_summary, write_report
from heldout.data_auditing.matches_file import write_matches
from heldout.data_auditing.reporting import DataReporter, check_dependencies
from heldout.datafiles.files import open_path
from heldout.datafiles.inputs import UnreadableData
from heldout.errors import UsageError
from heldout.settings import DataPair, Settings, absolute

_COLUMN_FLAGS = {
    "label": "the column to predict",
    "group": "no value of this column may be on both sides",
    "time": "no test row may be earlier than a training row by this column",
    "text": "match the rows by the text in this column (default: detected)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "heldout data [OPTIONS] [TRAIN TEST]"
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="TRAIN TEST",
        help="two files or directories (default: the `data` setting)",
    )
    for role, summary in _COLUMN_FLAGS.items():
        parser.add_argument(f"--{role}-column", metavar="NAME", help=summary)
    parser.add_argument(
        "--matches-file", type=absolute, metavar="FILE", help="write the matched pairs as CSV"
    )
    parser.add_argument(
        "--show-examples",
        action="store_true",
        help="put matched pairs, with their values, in the HTML report",
    )
    parser.add_argument("--write-baseline", type=absolute, metavar="FILE", help="record today's findings")
    parser.add_argument("-e", "--exit-zero", action="store_true", help="exit 0 in spite of findings")
    add_report_arguments(parser)


def _list_pairs(args: argparse.Namespace, settings: Settings) -> list[DataPair]:
    if args.paths and (len(args.paths) != 2 or "" in args.paths):
        raise UsageError("name two paths: the training data and the test data")
    pairs = (
        [DataPair(absolute(args.paths[0]), absolute(args.paths[1]))] if args.paths else list(settings.data)
    )
    if not pairs:
        raise UsageError("name TRAIN and TEST, or list pairs in the `data` setting")
    if args.matches_file and len(pairs) > 1:
        raise UsageError(
            f"--matches-file is for one pair, and the `data` setting has {len(pairs)}; name TRAIN and TEST"
        )
    for path in (path for pair in pairs for path in pair[:2]):
        if args.paths and not path.exists():
            raise UsageError(f"{path}: no such file or directory")
        if path.resolve() in {
            Path(output).resolve()
            for output in (args.matches_file, args.output_file, args.write_baseline)
            if output
        }:
            raise UsageError(f"{path} is an input, which the output would overwrite")
    return pairs


def execute(args: argparse.Namespace) -> int:
    settings = resolve_settings(args)
    pairs = _list_pairs(args, settings)
    if args.show_examples and settings.output_format != "html":
        raise UsageError("--show-examples needs `--output-format html`")
    check_dependencies()
    from heldout.datafiles.comparison import ColumnRoles

    reporter = DataReporter(settings, args.show_examples)
    for pair in pairs:
        roles = ColumnRoles(
            args.label_column or pair.label_column,
            args.group_column or pair.group_column or settings.group_column,
            args.time_column or pair.time_column or settings.time_column,
            args.text_column or pair.text_column,
        )
        try:
            reporter.add_pair(open_path(pair.train), open_path(pair.test), roles)
        except UnreadableData as error:
            reporter.add_failure(error)
    report = reporter.build_report()
    if args.matches_file and report.comparisons:
        write_matches(reporter.iterate_matches(), args.matches_file)
    if args.write_baseline:
        count = reporter.finding_filter.write_baseline(report._replace(problems=()), args.write_baseline)
        print_summary(
            f"Wrote {count} {'entry' if count == 1 else 'entries'} to {args.write_baseline}.", report.problems
        )
        status = 0
    else:
        report = reporter.finding_filter.apply_baseline(report)
        write_report(report, settings.output_format, args.output_file, sys.stdout, lambda path: None)
        status = get_exit_status(report.is_failure, report.problems, args.exit_zero)
    return 2 if report.comparisons < len(pairs) else status
