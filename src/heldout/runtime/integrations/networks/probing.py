"""Install the probes of one library. They read private attributes, so a failure must not become a verdict."""

from collections.abc import Callable
from functools import reduce
from inspect import unwrap
from types import CodeType, FrameType
from typing import Any

from heldout.runtime.instrumentation.probes import Probe
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.watcher import WATCHER


def report_failure(library: str, error: Exception) -> None:
    """Stop observing networks: with one probe missing, the others could attribute rows to the wrong weights."""
    WATCHER.probes.disable()
    RECORDER.pending_batches.pop(__package__, None)
    if RECORDER.logs:
        RECORDER.record_error(error, (), library)


class Prober:
    def __init__(self, library: str, module: Any) -> None:
        self._library, self.module = library, module

    def install(
        self,
        path: str,
        on_enter: Callable[[FrameType], None] | None = None,
        on_exit: Callable[[FrameType, Any], None] | None = None,
        inner: str | None = None,
    ) -> None:
        """Probe the function at `path` in the module, below its decorators, or its nested function `inner`."""
        code = unwrap(reduce(getattr, path.split("."), self.module)).__code__
        if inner:
            code = next(
                constant
                for constant in code.co_consts
                if isinstance(constant, CodeType) and constant.co_name == inner
            )
        WATCHER.probes.install(
            code, Probe(lambda error: report_failure(self._library, error), on_enter, on_exit)
        )
