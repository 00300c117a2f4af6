"""Map the code objects that IPython compiled to the cells of a notebook."""

import os
import re
from contextlib import suppress
from pathlib import Path

from heldout.auditing.sources import Sources
from heldout.runtime.integrations.cells import CellRecord, CellStarted, NotebookNamed
from heldout.runtime.replay.call_descriptions import CallDescriber, CellPosition
from heldout.sources import UnreadableSource, read_source

type _Cell = tuple[int, str]  # number and code


class CellIndex:
    def __init__(self, sources: Sources, describer: CallDescriber) -> None:
        self._sources, self._describer = sources, describer
        self._notebooks: dict[str, list[_Cell]] = {}  # those that command lines name
        self._current: dict[
            int, tuple[CellPosition, list[str]]
        ] = {}  # the cell of each process, and its lines

    def add(self, record: CellRecord) -> None:
        if isinstance(record, NotebookNamed):
            with suppress(UnreadableSource):
                cells = read_source(Path(record.path)).cells.items()
                self._notebooks[record.path] = [
                    (number, "\n".join(lines)) for number, lines in cells if number
                ]
        elif isinstance(record, CellStarted):
            self._start_cell(record)
        elif record.process_id in self._current:
            self._map_code(record.file, record.code, *self._current[record.process_id])

    def _start_cell(self, record: CellStarted) -> None:
        cell = CellPosition(record.path, record.number) if record.path else self._find_in_notebooks(record)
        lines = record.code.split("\n")
        self._current[record.process_id] = cell, lines
        self._sources.add_cell(cell.path, cell.number, record.code)
        # `%time` compiles its code itself, always under one name.
        if magic_offsets := [index + ("%%" in line) for index, line in enumerate(lines) if "%time" in line]:
            for name in ("<timed exec>", "<timed eval>"):
                self._describer.cells[name] = cell._replace(lines_before=magic_offsets[0])

    def _find_in_notebooks(self, record: CellStarted) -> CellPosition:
        """Return the next cell with this code, preferably of the notebook that the kernel is running."""
        previous = self._current.get(record.process_id, (CellPosition("", 0),))[0]
        for path in sorted(self._notebooks, key=lambda path: path == previous.path)[::-1]:
            for number, code in self._notebooks[path]:
                if code.strip() == record.code.strip() and (
                    path != previous.path or number > previous.number
                ):
                    return CellPosition(path, number)
        return CellPosition(os.path.abspath(f"session-{record.process_id}"), record.number)

    def _map_code(self, file: str, code: str, cell: CellPosition, lines: list[str]) -> None:
        # IPython drops leading blank lines, and `%%capture` runs the rest of its cell as a cell.
        first_line = code.partition("\n")[0].strip()
        indices = [index for index, line in enumerate(lines) if line.strip()] or [0]
        lines_before = next((index for index in indices if lines[index].strip() == first_line), indices[0])
        position = self._describer.cells[file] = cell._replace(lines_before=lines_before)
        self._describer.definitions.update(dict.fromkeys(re.findall(r"\bdef (\w+)", code), position))
