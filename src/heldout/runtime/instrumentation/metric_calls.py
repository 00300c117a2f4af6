"""Call a library's metric again, in this process or in one that has already imported the library."""

import warnings
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from math import isfinite
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from heldout.runtime.instrumentation.recorder import RECORDER


class MetricCall(NamedTuple):
    function: str  # `module:name`
    labels: Any
    predictions: Any
    options: Mapping[str, Any]

    def evaluate(self) -> float | None:
        """Return None if the metric is undefined on these rows."""
        with RECORDER.pause(), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                value = float(resolve_name(self.function)(self.labels, self.predictions, **self.options))
            except ValueError:
                return None
        return value if isfinite(value) else None


METRIC_EVALUATOR: ContextVar[Callable[[MetricCall], float | None]] = ContextVar(
    "metric_evaluator", default=MetricCall.evaluate
)
