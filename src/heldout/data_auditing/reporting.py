"""Build the report of one or more comparisons."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from heldout import plugins
from heldout.datafiles.inputs import DataInput, UnreadableData
from heldout.errors import UsageError
from heldout.filtering.finding_filter import FindingFilter
from heldout.filtering.selection import Selection
from heldout.findings import Problem, Report
from heldout.rules import run_rules
from heldout.settings import Settings

if TYPE_CHECKING:
    from heldout.datafiles.comparison import ColumnRoles

_EXAMPLE_COUNT = 8
_REQUIRED_MODULES = ("numpy", "pyarrow", "PIL", "charset_normalizer")


class Match(NamedTuple):
    """A row is a position from 0, or the path of an image relative to its directory."""

    test_row: int | str
    train_row: int | str
    code: str
    similarity: float


def check_dependencies() -> None:
    if missing := [name for name in _REQUIRED_MODULES if find_spec(name) is None]:
        raise UsageError(f"comparing data needs {', '.join(missing)}: run `pip install 'heldout[data]'`")


class DataReporter:
    """Collects the findings and the matches of each pair of data sets."""

    def __init__(self, settings: Settings, show_examples: bool) -> None:
        self._selection = Selection(settings)
        self._example_count = _EXAMPLE_COUNT * show_examples
        # No source is given, since an excerpt of a data file would show its values.
        self.finding_filter = FindingFilter(lambda path: settings, lambda path: None)
        self._report = Report()
        self._paths: set[str] = set()
        self._match_readers: list[Callable[[], Iterator[Match]]] = []

    def add_pair(self, train: DataInput, test: DataInput, roles: ColumnRoles) -> None:
        """Raises UnreadableData."""
        from heldout.datafiles.pairs import compare_inputs

        comparison = compare_inputs(train, test, roles, self._example_count)
        findings = sorted(
            (
                finding._replace(examples=comparison.examples.get(finding.code, ()))
                for finding, _ in run_rules(comparison.trace, plugins.rules())
            ),
            key=lambda finding: finding.code,
        )
        self._paths |= {train.path, test.path}
        report = self._report
        self._report = report._replace(
            findings=(*report.findings, *findings),
            problems=(*report.problems, *comparison.problems),
            notices=(*report.notices, *comparison.notices),
            files=len(self._paths),
            comparisons=report.comparisons + 1,
        )
        codes = [
            code
            for code in sorted(comparison.matches)
            if self._selection.is_enabled(code, "warning", test.path)
        ]
        self._match_readers.append(
            lambda: (
                Match(*pair[:2], code, pair.similarity)
                for code in codes
                for pair in comparison.iterate_pairs(code)
            )
        )

    def add_failure(self, error: UnreadableData) -> None:
        self._report = self._report._replace(
            problems=(*self._report.problems, Problem(error.path, error.cause))
        )

    def build_report(self) -> Report:
        """Return the selected findings, before the baseline is applied."""
        report = self.finding_filter.apply_selection(self._report)
        shown = set(report.findings)
        hidden = [
            finding for finding in self._report.findings if finding.level == "note" and finding not in shown
        ]
        if codes := sorted(
            {
                finding.code
                for finding in hidden
                if self._selection.is_enabled(finding.code, "warning", finding.at.path)
            }
        ):
            return report._replace(
                notices=(*report.notices, f"`--min-level note` shows advice on {', '.join(codes)}.")
            )
        return report

    def iterate_matches(self) -> Iterator[Match]:
        return (match for read_matches in self._match_readers for match in read_matches())
