"""Find the containers that a custom dataset indexes, from its attributes. No item is ever requested."""

import dis
import os
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from heldout.runtime.instrumentation.call_stacks import CallSite
from heldout.tables.adapters import Positions, create_view

_ITEM_METHODS = ("__getitem__", "__getitems__")
_MAX_FIELDS = 64  # of a mapping of columns, such as a tokenizer's output
_WINDOW_SLACK = 1


class ItemReader(NamedTuple):
    """What the item methods of a dataset refer to."""

    values: list[Any]
    has_slices: bool
    has_branches: bool
    call_site: CallSite | None

    @property
    def directories(self) -> list[str]:
        paths = (os.fspath(value) for value in self.values if isinstance(value, str | os.PathLike))
        return [path for path in paths if isinstance(path, str) and os.path.isdir(path)]

    @property
    def containers(self) -> list[Any]:
        return [select_features(value) for value in self.values if measure_length(value)]

    def is_window_overhang(self, row_count: int) -> bool:
        """Whether a series has `row_count` more rows than the dataset because of its window and horizon."""
        integers = [value for value in self.values if type(value) is int]
        return self.has_slices and row_count > 1 and abs(sum(integers) - row_count) <= _WINDOW_SLACK


def inspect_item_methods(dataset: object) -> ItemReader:
    attributes = getattr(dataset, "__dict__", {})
    values: dict[str, Any] = {}
    operations: set[str] = set()
    queue, call_site = list(_ITEM_METHODS), None
    for method_name in queue:
        for method in (vars(cls).get(method_name) for cls in type(dataset).__mro__):
            if not isinstance(method, FunctionType):
                continue
            code = method.__code__
            line = code.co_firstlineno
            call_site = call_site or CallSite(code.co_filename, line, line, None, code.co_qualname, ())
            for instruction in _iterate_instructions(code):
                name = instruction.argval
                operations.add(instruction.opname)
                if instruction.opname == "LOAD_GLOBAL" and isinstance(
                    method.__globals__.get(name), str | os.PathLike
                ):
                    values[f"global {name}"] = method.__globals__[name]
                elif instruction.opname == "LOAD_ATTR" and name in attributes:
                    values[name] = attributes[name]
                elif instruction.opname == "LOAD_ATTR" and name not in queue:
                    queue.append(name)
    return ItemReader(
        [field for value in values.values() for field in _list_fields(value)],
        not operations.isdisjoint({"BINARY_SLICE", "BUILD_SLICE"}),
        any(operation.startswith("POP_JUMP") for operation in operations),
        call_site,
    )


def _iterate_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_instructions(constant)


def _list_fields(value: Any) -> list[Any]:
    """Expand a mapping or a tuple of columns."""
    if isinstance(value, Mapping) and isinstance(fields := getattr(value, "data", None), dict):
        value = fields
    if isinstance(value, dict):
        return list(value.values()) if len(value) <= _MAX_FIELDS else []
    if type(value) is tuple and len(value) <= _MAX_FIELDS and all(hasattr(item, "shape") for item in value):
        return list(value)
    return [value]


def is_dataset(value: object) -> bool:
    return any(
        cls.__name__ == "Dataset" and cls.__module__.partition(".")[0] in ("torch", "datasets")
        for cls in type(value).__mro__
    )


def measure_length(value: Any) -> int:
    """Return the row count of a container or a dataset, and 0 for anything else."""
    if is_dataset(value):
        return len(value) if hasattr(value, "__len__") else 0
    if isinstance(value, list | tuple | range):
        return len(value)
    shape = getattr(value, "shape", None) if hasattr(type(value), "shape") else None
    return int(shape[0]) if shape else 0


def read_indices(value: Any) -> Positions | None:
    """Return `value` as an array if it is a vector of integers."""
    if isinstance(value, list | tuple):
        if value and getattr(value[0], "ndim", None) == 0:  # scalars of NumPy or PyTorch
            value = [item.item() for item in value]
        if not value or type(value[0]) is not int:
            return None
    elif not isinstance(value, range):
        if getattr(value, "ndim", None) != 1:
            return None
        value = value.tolist() if hasattr(value, "untyped_storage") else value
    indices = np.asarray(value)
    return indices.astype(np.int64) if indices.dtype.kind in "iu" else None


def select_features(container: Any) -> Any:
    """Of a list of examples, such as (features, label) pairs, return the field that identifies them best."""
    first: Any = container[0] if isinstance(container, list | tuple) else None
    if type(first) not in (tuple, dict) or len(first) > _MAX_FIELDS:
        return container
    fields = list(first) if isinstance(first, dict) else range(len(first))
    if all(isinstance(first[field], int | float) for field in fields):
        return container
    best = max(fields, key=lambda field: rank_container([entry[field] for entry in container[:64]]))
    return [entry[best] for entry in container]


def rank_container(container: Any) -> float:
    """Rank containers by how well their content identifies a row. Labels rank lowest."""
    if is_dataset(container):
        return float("inf")
    view = create_view(container)
    if view is None or not view.size or not view.width:
        return 0
    if view.is_sparse:
        return view.width
    sample = view.read_rows(slice(0, view.size, max(view.size // 16, 1)))
    distinct_fraction = len({row.tobytes() for row in sample}) / len(sample)
    if view.width == 1:
        return (1000 if view.is_text else 0.5) if distinct_fraction > 0.75 else 0
    return distinct_fraction * len(np.unique(sample[:, :: max(view.width // 256, 1)])) + view.width / 1e6
