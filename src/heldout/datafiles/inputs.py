"""A data set, as something that can be read more than once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

MAX_ROW_BYTES = 8_000_000
MAX_COLUMNS = 20_000
ROW_LIMIT_CAUSE = f"a row is larger than the limit of {MAX_ROW_BYTES // 10**6} MB, or a quote is not closed"
COLUMN_LIMIT_CAUSE = f"more columns than the limit of {MAX_COLUMNS:,}"


class UnreadableData(ValueError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.path, self.cause = path, cause


class TableInput(NamedTuple):
    path: str  # absolute, or a placeholder for an object in memory
    read_batches: Callable[[], Iterator[Any]]  # of pyarrow.RecordBatch
    has_decimal_commas: bool = False  # decides a column whose numbers fit both conventions
    list_problems: Callable[[], list[str]] = list  # of the last read


class ImageItem(NamedTuple):
    name: int | str  # its position, or its path relative to the directory
    content: Any  # a path, encoded bytes, an array or a PIL image
    label: object = None


class ImageInput(NamedTuple):
    path: str
    read_items: Callable[[], Iterator[ImageItem]]
    size: int | None = None


DataInput = TableInput | ImageInput


def describe_skipped_rows(rows: list[int], cause: str) -> list[str]:
    if not rows:
        return []
    others = f", nor are {len(rows) - 1:,} more like it" if len(rows) > 1 else ""
    return [f"row {rows[0]}, counted from 0, {cause}; it is not compared{others}"]


@contextmanager
def translate_read_errors(path: str) -> Iterator[None]:
    """Raise UnreadableData for an error of a reader. Its message is cut where it would quote the data."""
    try:
        yield
    except UnreadableData:
        raise
    except (OSError, ValueError, EOFError, NotImplementedError, TypeError) as error:
        text = getattr(error, "strerror", None) or str(error)
        if "straddl" in text:
            raise UnreadableData(path, ROW_LIMIT_CAUSE) from error
        cause = text.partition("\n")[0].partition(": '")[0][:200]
        raise UnreadableData(path, f"cannot be read: {cause}") from error
