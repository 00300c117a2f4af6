"""`heldout.audit_data`."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from heldout.data_auditing.matches_file import write_matches
from heldout.data_auditing.reporting import DataReporter, Match, check_dependencies
from heldout.datafiles.inputs import DataInput
from heldout.findings import Finding, Problem, Report
from heldout.rendering import render
from heldout.settings import absolute, load_api_settings


class DataAudit:
    """The result of `audit_data`."""

    def __init__(self, reporter: DataReporter) -> None:
        self._reporter = reporter
        self.report: Report = reporter.finding_filter.apply_baseline(reporter.build_report())

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings

    @property
    def problems(self) -> tuple[Problem, ...]:
        """What could not be compared, such as a column that one side lacks."""
        return self.report.problems

    @cached_property
    def matches(self) -> tuple[Match, ...]:
        return tuple(self._reporter.iterate_matches())

    def write_matches(self, path: str | Path) -> None:
        write_matches(self._reporter.iterate_matches(), Path(path))

    def render(self, output_format: str = "full") -> str:
        return render(self.report, output_format, source=lambda path: None)

    def __str__(self) -> str:
        return self.render()

    __repr__ = __str__


def _open_input(data: Any, role: str) -> DataInput:
    from heldout.datafiles.files import open_path
    from heldout.datafiles.objects import open_object

    return (
        open_path(absolute(os.fspath(data)))
        if isinstance(data, str | os.PathLike)
        else open_object(data, f"<{role}>")
    )


def audit_data(
    train: Any,
    test: Any,
    *,
    label_column: str | int | None = None,
    group_column: str | int | None = None,
    time_column: str | int | None = None,
    text_column: str | int | None = None,
    select: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    min_level: str | None = None,
    show_examples: bool = False,
) -> DataAudit:
    """Compare two paths, frames, arrays, lists or datasets, or two pairs `(features, labels)`.

    Raises ValueError if a side cannot be read at all. It prints nothing but a progress bar on a terminal.
    """
    check_dependencies()
    from heldout.datafiles.comparison import ColumnRoles
    from heldout.datafiles.objects import LABEL_COLUMN, has_separate_labels

    settings = load_api_settings(select, ignore, min_level)
    inputs = _open_input(train, "train"), _open_input(test, "test")
    if label_column is None and has_separate_labels(train):
        label_column = LABEL_COLUMN
    names = (
        label_column,
        settings.group_column if group_column is None else group_column,
        settings.time_column if time_column is None else time_column,
        text_column,
    )
    reporter = DataReporter(settings, show_examples)
    reporter.add_pair(*inputs, ColumnRoles(*(None if name is None else str(name) for name in names)))
    return DataAudit(reporter)
