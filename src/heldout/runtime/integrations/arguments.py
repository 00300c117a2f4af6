"""Extract features and labels from the arguments of a call."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from heldout.libraries import Callee
from heldout.runtime.instrumentation.recorder import RECORDER, Call
from heldout.runtime.instrumentation.records import LabeledTable
from heldout.tables.adapters import create_view
from heldout.tables.fingerprints import Fingerprints, fingerprint_view
from heldout.tables.labels import summarize_labels


def get_named_arguments(call: Call) -> dict[str, Any]:
    return {**dict(zip(call.watched.parameters, call.args, strict=False)), **call.kwargs}


def get_positional_argument(call: Call, index: int) -> Any:
    """Return the argument at `index`, passed by position or by keyword. `self` has index 0."""
    if index < len(call.args):
        return call.args[index]
    names = call.watched.parameters[index : index + 1] or [("self", "X", "y")[index]]
    return call.kwargs.get(names[0])


def create_argument_getter(call: Call, callee: Callee | None = None) -> Callable[[str], Any]:
    """Return a function that looks up an argument by its meaning in the library model."""
    callee = callee or call.watched.callee
    is_method = call.watched.parameters[:1] in (["self"], ["cls"])
    args, kwargs = call.args[is_method:], get_named_arguments(call)
    return lambda meaning: callee.argument(meaning, args, kwargs) if callee else None


def register_labeled_table(features: Any, labels: Any = None) -> LabeledTable:
    dataset = RECORDER.registry.datasets.get(features)
    return LabeledTable(
        RECORDER.registry.register_table(features), dataset.labels if dataset else summarize_labels(labels)
    )


def fingerprint_rows(data: Any) -> Fingerprints | None:
    view = create_view(data)
    with np.errstate(all="ignore"):
        return fingerprint_view(view, [])[0] if view and view.width else None


def to_float(value: Any) -> float | None:
    return float(value) if isinstance(value, Real) else None
