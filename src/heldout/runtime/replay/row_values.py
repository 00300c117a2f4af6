"""Values by row id, such as declared groups and times."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from heldout.runtime.replay.rows import AMBIGUOUS, ConcreteRows, RowIdAllocator, RowIds


class RowValues:
    """Maps row ids to values, with a default for the other rows."""

    def __init__(self, allocator: RowIdAllocator, default: NDArray[Any]) -> None:
        self._allocator = allocator
        self._values = self._default = default
        self._assignments: dict[tuple[ConcreteRows, int], NDArray[Any]] = {}
        self._pending: list[tuple[ConcreteRows, NDArray[Any]]] = []
        self._version = 0

    def __bool__(self) -> bool:
        return bool(self._assignments)

    def set(self, rows: ConcreteRows, values: NDArray[Any]) -> None:
        if len(values) == rows.size and (rows, id(values)) not in self._assignments:
            self._assignments[rows, id(values)] = values
            self._pending.append((rows, values))

    def get_values(self, ids: RowIds) -> NDArray[Any]:
        if self._version != self._allocator.version:
            self._pending = [(rows, values) for (rows, _), values in self._assignments.items()]
            self._version = self._allocator.version
        if len(self._values) <= self._allocator.count:  # the last element keeps the default, for `AMBIGUOUS`
            self._values = np.append(self._values, self._default.repeat(self._allocator.count + 1))
        for rows, values in self._pending:
            self._values[rows.ids] = values
        self._pending.clear()
        self._values[AMBIGUOUS] = self._default[0]
        return np.asarray(self._values[ids])
