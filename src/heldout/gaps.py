"""Gaps: where and why the tracking of rows stopped."""

from enum import Enum
from typing import NamedTuple

from heldout.location import Location

_ADD_MODEL = "Describe it in a library model, or audit the program with `heldout run`."
_RUN = "Audit the program with `heldout run`."
_WRAP = (
    "Wrap the model with `heldout.wrap`, or use `heldout check` for a library that a run does not observe."
)
_DECLARE = "Split with a scikit-learn splitter, or mark the rows with `heldout.declare`."


class GapReason(Enum):
    """Each value is a message, in which `{}` is the gap's subject, and a remedy."""

    UNKNOWN_CALL = "`{}` has neither readable source nor a library model", _ADD_MODEL
    UNKNOWN_VALUE = "the value of `{}` could not be determined", _RUN
    UNKNOWN_CODE = "`{}` runs code that was not read, and may change any variable", _RUN
    UNDEFINED_NAME = "`{}` is not defined in the code that was read", "Add the missing cell or import."
    UNREADABLE_MODULE = "the module `{}` could not be read", "Fix that file, or add it to the project."
    UNREADABLE_CONFIGURATION = (
        "the configuration file {}",
        "Fix that file, or audit the program with `heldout run`.",
    )
    UNKNOWN_ARGUMENT = (
        "no caller passes a value for the parameter `{}`",
        "Check the calling code too, or audit the program with `heldout run`.",
    )
    RECURSION = "the recursion of `{}` exceeds the depth that is analysed", _RUN
    BUDGET = "the analysis budget was exhausted before `{}`", _RUN
    TOO_MANY_CONFIGURATIONS = (
        "`{}` has more configurations than the limit that is analysed",
        "Audit the configuration that you use with `heldout run`.",
    )
    TOO_MANY_STAGES = (
        "the stages that write the inputs of `{}` exceed the analysis budget",
        "Audit the pipeline with `heldout exec`.",
    )
    TOO_MANY_PATHS = "too many branches or iterations give `{}` different values", _RUN
    UNREACHED = "no analysed path reaches `{}`", "Check the calling code too, or remove the dead code."
    AMBIGUOUS_WRITER = (
        "several programs or branches write `{}`, and their order is not known",
        "State the order in a shell script, a Makefile or dvc.yaml.",
    )
    UNKNOWN_FIT = "the training of `{}` was not seen", "Check the training code together with this file."
    UNKNOWN_PREDICTIONS = "the predictions given to `{}` could not be traced to a model", _RUN
    UNKNOWN_SCORE = "no score was recognised in what is computed from the predictions for `{}`", _RUN
    UNKNOWN_OVERLAP = "whether `{}` overlaps the training rows could not be decided", _RUN
    UNKNOWN_SPLIT = "the split that separates `{}` from the training rows was not recognised", _RUN
    UNKNOWN_STEP_ROWS = "whether `{}` learns from the scored rows could not be decided", _RUN
    UNKNOWN_LABEL_TYPE = (
        "whether the label `{}` is among the columns that `select_dtypes` keeps could not be decided",
        "Drop the label by its name, or audit the program with `heldout run`.",
    )
    UNKNOWN_READER = (
        "this is a training score, and no stage is known to score the model that `{}` saves",
        "Audit all the stages with `heldout exec`.",
    )
    UNKNOWN_STRIDE = "whether the windows `{}` overlap could not be decided", _RUN
    UNOBSERVED_FIT = "the run did not observe the training of `{}`", _WRAP
    UNOBSERVED_PREDICTIONS = "the run could not trace the scored predictions to a model", _WRAP
    UNMATCHED_ROWS = "the run could not tell whether `{}` overlaps the rows that were learned from", _DECLARE
    UNOBSERVED_ROWS = "the run could not identify the rows of `{}`", _DECLARE


class Gap(NamedTuple):
    reason: GapReason
    at: Location
    subject: str  # an identifier or a short expression from the source; never a data value

    @property
    def message(self) -> str:
        return self.reason.value[0].format(self.subject)

    @property
    def remedy(self) -> str:
        return self.reason.value[1]
