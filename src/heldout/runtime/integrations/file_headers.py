"""Collect the column names that input files declare. Unlike computed names, a report may print these."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from heldout.runtime.instrumentation.recorder import RECORDER

READER_NAMES = ("read_csv", "read_table", "read_parquet", "read_feather", "read_ipc", "read_excel")
_NUMBER = re.compile(r"[-+]?[\d.]+")
_CLOCK_LAG_SECONDS = 0.02  # file timestamps come from a coarser clock than `time.time`


class _ReaderCall:
    def leave(self, result: Any) -> Any:
        if type(result).__name__ == "DataFrame":
            names = list(map(str, result.columns))
            if not any(map(_NUMBER.fullmatch, names)):  # otherwise the "header" is probably a row of data
                RECORDER.header_names.update(names)
        return result

    def abandon(self) -> None:
        pass


def enter_reader(start_time: float, args: list[Any], kwargs: dict[str, Any]) -> _ReaderCall | None:
    """A file that was written after `start_time` may have computed column names, and so may `names`."""
    path = args[0] if args else None
    if any(isinstance(kwargs.get(key), Collection) for key in ("names", "new_columns")):
        return None
    with suppress(OSError, ValueError):
        if isinstance(path, str | PurePath) and os.path.getmtime(path) < start_time - _CLOCK_LAG_SECONDS:
            return _ReaderCall()
    return None
