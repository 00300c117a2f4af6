"""Adapters that read any table as blocks of float64 rows, so that equal values are equal in every container."""

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import date, timedelta
from math import prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

FloatArray = NDArray[np.float64]
Positions = NDArray[np.integer[Any]]
Index = range | NDArray[np.int64]
_NUMERIC_KINDS = "biuf"


class TableView(NamedTuple):
    size: int
    width: int
    read_rows: Callable[[slice | Positions], Any]  # returns a sparse or dense matrix, possibly without a copy
    column_names: Sequence[object] = ()
    has_float32: bool = False  # some values were rounded to float32
    is_text: bool = False
    is_sparse: bool = False
    read_cells: Callable[[], Iterable[object]] = tuple  # the unencoded cells of a single column
    is_numeric_array: bool = False  # so threads can read it in parallel


def create_view(data: Any) -> TableView | None:
    """Return None if reading `data` would consume it or run the user's code."""
    if isinstance(data, np.ndarray):
        return _adapt_array(np.asarray(data)) if data.ndim and not data.dtype.names else None
    if isinstance(data, list | tuple | range):
        return _adapt_sequence(data)
    for cls in type(data).__mro__:
        package, name = cls.__module__.partition(".")[0], cls.__name__
        if package == "pandas" and name in ("DataFrame", "Series", "Index"):
            return _adapt_pandas(data if name == "DataFrame" else data.to_frame())
        if package == "polars" and name in ("DataFrame", "Series"):
            return _adapt_polars(data if name == "DataFrame" else data.to_frame())
        if package == "scipy" and name in ("_spbase", "spmatrix") and data.ndim == 2:
            rows = data.tocsr()
            return TableView(
                data.shape[0],
                data.shape[1],
                rows.__getitem__,
                has_float32=data.dtype == np.float32,
                is_sparse=True,
            )
        if package == "pyarrow" and name in ("Table", "RecordBatch"):
            return _adapt_arrow(data.columns, data.column_names, data.num_rows)
        if package == "pyarrow" and name in ("Array", "ChunkedArray"):
            return _adapt_arrow([data], (), len(data))
        if (
            package == "torch"
            and name == "Tensor"
            and data.ndim
            and data.layout is sys.modules["torch"].strided
        ):
            return _adapt_tensor(data.detach())
    return None


def get_row_index(data: Any) -> tuple[Hashable, Index] | None:
    """Return a namespace, and within it a label for each row that slicing preserves."""
    if isinstance(data, np.ndarray):
        start, step = data.__array_interface__["data"][0], data.strides[0]
        owner = data if data.base is None else data.base
        # A later array can have the id of a freed one, and would then seem to be another part of it.
        extent = (owner.__array_interface__["data"][0], owner.nbytes) if isinstance(owner, np.ndarray) else ()
        return ((id(owner), extent), range(start, start + step * len(data), step)) if step else None
    if _is_tensor(data):
        start, step = data.data_ptr(), data.stride(0) * data.element_size()
        return (
            (data.untyped_storage().data_ptr(), range(start, start + step * len(data), step))
            if step
            else None
        )
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data, pandas.DataFrame | pandas.Series) or data.index.nlevels > 1:
        return None
    index = data.index
    if isinstance(index, pandas.RangeIndex):
        return "frame", range(index.start, index.stop, index.step)
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iu":
        return "frame", index.to_numpy(np.int64, copy=True)
    return "frame", _encode_pandas_column(index).view(np.int64)


def _adapt_array(array: NDArray[Any]) -> TableView:
    width = int(np.prod(array.shape[1:])) if array.ndim != 2 else array.shape[1]

    def read_rows(rows: slice | Positions) -> Any:
        block = array[rows]
        return _encode_matrix(block.reshape(len(block), width))

    has_float32 = array.dtype.kind == "f" and array.itemsize < 8
    is_text = array.dtype.kind in "USTO" and array.size > 0 and isinstance(array.flat[0], str)
    return TableView(
        len(array),
        width,
        read_rows,
        has_float32=has_float32,
        is_text=is_text,
        read_cells=lambda: array.flat,
        is_numeric_array=array.dtype.kind in _NUMERIC_KINDS,
    )


def _adapt_sequence(items: Sequence[Any]) -> TableView:
    first: Any = items[0] if items else None
    if _is_tensor(first) and all(_is_tensor(item) and item.shape == first.shape for item in items):
        return _adapt_tensor_sequence(items)
    is_nested = isinstance(first, list | tuple | np.ndarray) and len({*map(np.shape, items[:8])}) == 1
    is_nested = is_nested and len({*map(len, items)}) == 1
    width = int(np.size(first)) if is_nested else 1

    def read_rows(rows: slice | Positions) -> Any:
        selected = items[rows] if isinstance(rows, slice) else [items[position] for position in rows.tolist()]
        if not is_nested:
            return _encode_cells(selected)[:, None]
        block = np.array(selected)
        return _encode_matrix(
            (block if block.dtype.kind in _NUMERIC_KINDS else np.array(selected, object)).reshape(-1, width)
        )

    return TableView(len(items), width, read_rows, is_text=isinstance(first, str), read_cells=lambda: items)


def _is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, getattr(sys.modules["torch"], "Tensor", ()))


def _adapt_tensor_sequence(items: Sequence[Any]) -> TableView:
    def read_rows(rows: slice | Positions) -> Any:
        selected = items[rows] if isinstance(rows, slice) else [items[position] for position in rows.tolist()]
        return _adapt_tensor(sys.modules["torch"].stack(selected).detach()).read_rows(slice(None))

    return TableView(len(items), prod(items[0].shape), read_rows, has_float32=True)


def _adapt_tensor(tensor: Any) -> TableView:
    torch, width = sys.modules["torch"], prod(tensor.shape[1:])

    def read_rows(rows: slice | Positions) -> Any:
        block = tensor[rows].cpu()
        block = block if block.dtype is torch.float32 else block.to(torch.float64)
        # `Tensor.numpy` would forbid resizing the user's storage from then on.
        return np.from_dlpack(block.reshape(len(block), width))

    # Reading these needs no copy, for which each thread would start an OpenMP team.
    is_array = (
        type(tensor) is torch.Tensor
        and tensor.is_cpu
        and tensor.dtype is torch.float32
        and tensor.is_contiguous()
    )
    return TableView(len(tensor), width, read_rows, has_float32=True, is_numeric_array=is_array)


def _adapt_pandas(frame: Any) -> TableView:
    dtypes = frame.dtypes.tolist()
    is_numeric = [isinstance(dtype, np.dtype) and dtype.kind in _NUMERIC_KINDS for dtype in dtypes]
    numeric_indices = [index for index, flag in enumerate(is_numeric) if flag]
    other_indices = [index for index, flag in enumerate(is_numeric) if not flag]

    def read_rows(rows: slice | Positions) -> Any:
        block = frame.iloc[rows]
        if not other_indices:
            return block.to_numpy(np.float64)
        cells = np.empty(block.shape, order="F")
        if numeric_indices:  # at once, because pandas is slow to select a column
            cells[:, numeric_indices] = block.iloc[:, numeric_indices].to_numpy(np.float64)
        for index in other_indices:
            cells[:, index] = _encode_pandas_column(block.iloc[:, index])
        return cells

    has_float32 = any(
        dtype == np.float32
        for dtype, is_numeric_column in zip(dtypes, is_numeric, strict=True)
        if is_numeric_column
    )
    names, is_text = frame.columns.tolist(), is_numeric == [False]
    return TableView(
        len(frame),
        len(dtypes),
        read_rows,
        names,
        has_float32,
        is_text,
        read_cells=lambda: frame.iloc[:, 0].tolist(),
    )


def _encode_pandas_column(column: Any) -> FloatArray:
    kind = column.dtype.kind
    if kind in _NUMERIC_KINDS:
        is_numpy_dtype = isinstance(column.dtype, np.dtype)
        return np.array(
            column.to_numpy() if is_numpy_dtype else column.to_numpy(np.float64, na_value=np.nan), np.float64
        )
    if kind in "mM":
        return _encode_column(column.to_numpy(f"{kind}8[us]"))
    if isinstance(column.dtype, np.dtype):
        return _encode_column(column.to_numpy())
    try:
        codes, unique_values = column.factorize()
    except TypeError, NotImplementedError:  # cells that are lists
        return _encode_cells(column.tolist())
    numbers: FloatArray = np.append(_encode_cells(unique_values.tolist()), np.nan)[codes]
    return numbers


def _adapt_polars(frame: Any) -> TableView:
    def read_rows(rows: slice | Positions) -> Any:
        columns = frame[rows, :].get_columns()
        return _stack_columns(
            [
                _encode_cells(column.to_list())
                if column.dtype.is_nested()
                else _encode_column(column.to_numpy())
                for column in columns
            ]
        )

    dtypes = list(map(str, frame.dtypes))
    has_float32, is_text = "Float32" in dtypes, dtypes == ["String"]
    return TableView(
        len(frame),
        len(dtypes),
        read_rows,
        frame.columns,
        has_float32,
        is_text,
        read_cells=lambda: frame.to_series(),
    )


def _adapt_arrow(columns: list[Any], names: Sequence[str], size: int) -> TableView:
    types = sys.modules["pyarrow"].types

    def encode_column(column: Any) -> FloatArray:
        if types.is_integer(column.type) or types.is_floating(column.type) or types.is_timestamp(column.type):
            return _encode_column(column.to_numpy(zero_copy_only=False))
        return _encode_cells(column.to_pylist())

    def read_rows(rows: slice | Positions) -> Any:
        return _stack_columns(
            [
                encode_column(column[rows] if isinstance(rows, slice) else column.take(rows))
                for column in columns
            ]
        )

    has_float32 = any(types.is_float32(column.type) for column in columns)
    is_text = len(columns) == 1 and "string" in str(columns[0].type)
    return TableView(
        size, len(columns), read_rows, names, has_float32, is_text, read_cells=lambda: columns[0].to_pylist()
    )


def _encode_matrix(block: NDArray[Any]) -> NDArray[Any]:
    return (
        block
        if block.dtype.kind in _NUMERIC_KINDS
        else _stack_columns([_encode_column(column) for column in block.T])
    )


def _stack_columns(columns: list[FloatArray]) -> FloatArray:
    return np.array(columns).T


def _encode_column(values: NDArray[Any]) -> FloatArray:
    if values.dtype.kind in "mM":
        values = values.astype(f"{values.dtype.kind}8[us]").view(np.int64)
    return (
        values.astype(np.float64) if values.dtype.kind in _NUMERIC_KINDS else _encode_cells(values.tolist())
    )


def _encode_cells(cells: Sequence[Any]) -> FloatArray:
    """Encode a number as its value, and any other cell as its hash."""
    cell_types = set(map(type, cells))
    if cell_types <= {int, float, bool}:
        return np.array(cells, np.float64)
    if cell_types == {str}:
        try:
            hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, cells)), np.uint64, len(cells))
            return (hashes >> np.uint64(11)).astype(np.float64)
        except UnicodeEncodeError:
            pass
    return np.fromiter(map(_encode_cell, cells), np.float64, len(cells))


def _encode_cell(cell: Any) -> float:
    if isinstance(cell, Real | np.bool_):
        return float(cell)
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return np.nan
    return float(xxh3_64_intdigest(_serialize_cell(cell).encode("utf-8", "surrogatepass")) >> 11)


def _serialize_cell(cell: Any) -> str:
    if isinstance(cell, dict):
        return _serialize_cell(list(cell.items()))
    if isinstance(cell, list | tuple):
        return "\0".join(map(_serialize_cell, cell))
    if isinstance(cell, np.ndarray) or _is_tensor(cell):
        return _serialize_cell(cell.tolist())
    if isinstance(cell, str | bytes | Real | date | timedelta | np.generic) or type(cell).__module__ in (
        "pathlib", "decimal", "uuid",
    ):  # fmt: skip
        return str(cell)
    return f"an object at {id(cell)}"
