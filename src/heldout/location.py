"""Source positions."""

from typing import NamedTuple


class Location(NamedTuple):
    """A span in a script or a notebook cell. All numbers count from 1, columns in characters."""

    path: str  # absolute
    line: int
    column: int = 1
    cell: int | None = None
    end_line: int | None = None
    end_column: int | None = None  # exclusive

    @property
    def site(self) -> tuple[str, int, int]:
        """The file, cell and line: what two views of one call agree on, and the order of reports."""
        return self.path, self.cell or 0, self.line
