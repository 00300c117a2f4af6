"""What the rules conclude and the reports show."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from heldout.diagrams import Diagram
from heldout.location import Location

Level = Literal["note", "warning", "error"]
LEVELS: tuple[Level, ...] = ("note", "warning", "error")
LOWEST_PRECEDENCE = 1000
Stage = Literal["source", "split", "step", "resample", "file", "call", "fit", "choice", "evaluation"]
MAX_SHOWN_CALLS = 4


class Evidence(NamedTuple):
    """One step in the data flow from the source of the rows to the score."""

    stage: Stage
    message: str
    at: Location


class Cost(NamedTuple):
    """The score with and without the leak."""

    metric: str
    reported: float
    honest: float | None  # None where it cannot be measured; `method` says why
    method: str
    interval: tuple[float, float] | None = None  # 95%, for the honest score
    within_noise: bool = False


class Example(NamedTuple):
    """A test row beside the training row that it copies. It holds data values, so it is made only on request."""

    caption: str
    cells: tuple[tuple[str, str, str], ...] = ()  # a column, its test value and its training value
    images: tuple[str, ...] = ()  # the test image and the training image, as PNG in base64


class Finding(NamedTuple):
    code: str
    name: str
    level: Level
    at: Location
    message: str  # what happened, in the user's own names
    label: str  # a few words to print under the primary span
    why: str  # one sentence on why the score is wrong
    remedy: str
    evidence: tuple[Evidence, ...] = ()  # in the order in which the rows flow, without `at` itself
    seen_by: tuple[str, ...] = ("static",)
    cost: Cost | None = None
    fixable: bool = False
    precedence: int = LOWEST_PRECEDENCE  # like `family`, that of its rule
    family: str = ""
    columns: tuple[str, ...] = ()  # that the finding is about
    details: tuple[str, ...] = ()  # evidence that has no location in the source, such as row numbers
    examples: tuple[Example, ...] = ()
    call: Evidence | None = None  # that passed the wrong rows to the function around `at`; also in `evidence`
    combined: tuple[Finding, ...] = ()  # if several calls lead to `at`: the finding of each
    fit_at: Location | None = None  # if `at` is a cause that precedes the fit; it can be silenced there too

    @property
    def mistakes(self) -> tuple[Finding, ...]:
        """A finding for each call, since each is silenced separately."""
        return self.combined or (self,)

    @property
    def mistake_at(self) -> Location:
        """Where a new ignore comment or baseline entry goes, for one of `mistakes`."""
        return self.call.at if self.call else self.at

    @property
    def is_about_files(self) -> bool:
        """Whether `at` stands for a whole data set, which has no source to show."""
        return self.seen_by == ("data",)


def combine_mistakes(mistakes: Sequence[Finding]) -> Finding:
    """Return one finding for the mistakes that several calls make at one line. The first describes it."""
    first, *others = mistakes
    if not others:
        return first
    calls = [mistake.call for mistake in others if mistake.call]
    shown = calls[: MAX_SHOWN_CALLS - bool(first.call)]
    details = [f"Further calls that lead to this leak: {len(calls) - len(shown):,}."] * (calls != shown)
    return first._replace(
        evidence=(*first.evidence, *shown), details=(*first.details, *details), combined=tuple(mistakes)
    )


Status = Literal["leaking", "verified", "unverified"]
UNVERIFIED = "unverified"  # in the position of a rule's code: in ignore comments, baselines and CI formats


class Verdict(NamedTuple):
    """The conclusion about one evaluation. The fields after `status` are set only if it is unverified."""

    at: Location
    status: Status
    reason: str | None = None
    stopped_at: Location | None = None
    remedy: str | None = None
    needs_caller: bool = False  # the code was analysed without a caller, so a caller's verdict replaces this
    is_excused: bool = False  # by an ignore comment, `per-file-ignores` or the baseline
    is_failure: bool = False  # `strict` applies, and nothing excuses it
    call_sites: tuple[Location, ...] = ()  # of the function that holds the evaluation

    @property
    def is_open(self) -> bool:
        """Whether it is unverified and not excused."""
        return self.status == "unverified" and not self.is_excused


class Problem(NamedTuple):
    """Why a file or a cell was not analysed."""

    path: str
    message: str
    cell: int | None = None
    line: int | None = None


class Report(NamedTuple):
    """The result of one `check`, `run`, `data` or pytest session."""

    findings: tuple[Finding, ...] = ()
    problems: tuple[Problem, ...] = ()
    files: int = 0
    evaluations: int = 0  # how many are verified or leaking
    untraced: tuple[Location, ...] = ()  # the unverified evaluations
    protocol: tuple[str, ...] = ()  # the splits, fits, choices and scores that a run observed
    notices: tuple[str, ...] = ()  # closing lines that fail nothing, such as stale baseline entries
    verdicts: tuple[Verdict, ...] = ()  # one for each evaluation, in source order
    assumed_disjoint: tuple[str, ...] = ()  # input files, as the programs name them
    excluded_files: int = 0
    skipped_cells: int = 0
    has_skipped_code: bool = False  # a skipped cell or link may hold Python; a notice names it
    comparisons: int = 0  # pairs of data sets
    diagrams: tuple[Diagram, ...] = ()  # made only for the format that draws them

    def with_verdicts(self, verdicts: Iterable[Verdict]) -> Report:
        """Return a copy with `verdicts` and the two fields that are derived from them."""
        verdicts = tuple(verdicts)
        untraced = tuple(verdict.at for verdict in verdicts if verdict.status == "unverified")
        return self._replace(verdicts=verdicts, untraced=untraced, evaluations=len(verdicts) - len(untraced))

    @property
    def is_failure(self) -> bool:
        """Whether there is an error, a warning, or an unverified evaluation under `strict`."""
        has_finding = any(finding.level != "note" for finding in self.findings)
        return has_finding or any(verdict.is_failure for verdict in self.verdicts)
