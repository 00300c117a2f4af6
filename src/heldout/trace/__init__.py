"""The record that the analyser and the auditor write and the rules read."""

from heldout.location import Location
from heldout.trace.calls import Argument, Caller
from heldout.trace.events import (
    CallPath,
    Choice,
    ChoiceKind,
    Evaluation,
    Features,
    Fit,
    Observation,
    Resample,
    Setting,
    Step,
    TimeOrder,
    Trace,
    Transfer,
    get_setting,
)
from heldout.trace.rows import Origin, Role, Rows, Split, role_in_name

__all__ = [
    "Argument",
    "CallPath",
    "Caller",
    "Choice",
    "ChoiceKind",
    "Evaluation",
    "Features",
    "Fit",
    "Location",
    "Observation",
    "Origin",
    "Resample",
    "Role",
    "Rows",
    "Setting",
    "Split",
    "Step",
    "TimeOrder",
    "Trace",
    "Transfer",
    "get_setting",
    "role_in_name",
]
