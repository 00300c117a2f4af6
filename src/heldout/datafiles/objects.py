"""Read objects in memory: frames, arrays, lists, and the datasets of PyTorch and Hugging Face."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa

from heldout.datafiles.inputs import (
    COLUMN_LIMIT_CAUSE,
    MAX_COLUMNS,
    DataInput,
    ImageInput,
    ImageItem,
    TableInput,
    UnreadableData,
)
from heldout.tables.arrays import is_image_shape

LABEL_COLUMN = "label"  # of the labels in a pair (features, labels)
_BATCH_CELLS = 1 << 20
_ITEMS_PER_BATCH = 1024


def _get_packages(data: Any) -> set[str]:
    return {cls.__module__.partition(".")[0] for cls in type(data).__mro__}


def _convert_tensor(data: Any) -> Any:
    return data.detach().cpu().numpy() if hasattr(data, "detach") else data


def has_separate_labels(data: Any) -> bool:
    """Whether `data` is a pair (features, labels), or a dataset of such pairs."""
    if isinstance(data, tuple):
        return len(data) == 2 and not isinstance(data[0], str)
    return "torch" in _get_packages(data) and not hasattr(data, "shape") and isinstance(data[0], tuple | list)


def open_object(data: Any, name: str) -> DataInput:
    if isinstance(data, tuple) and has_separate_labels(data):
        return _attach_labels(open_object(data[0], name), np.asarray(_convert_tensor(data[1])))
    packages = _get_packages(data)
    if isinstance(data := _convert_tensor(data), np.ndarray):
        return open_arrays({"": data}, name)
    if "scipy" in packages:
        return open_arrays({"": data.tocsr()}, name)
    if "datasets" in packages and hasattr(data, "column_names") and not isinstance(data, Mapping):
        tables = data.with_format("arrow")
        return TableInput(
            name, lambda: (batch for table in tables.iter(_ITEMS_PER_BATCH) for batch in table.to_batches())
        )
    if packages & {"pandas", "polars"} and hasattr(data, "to_frame"):
        data = data.to_frame()
    if "pandas" in packages or isinstance(data, Mapping):
        table = pa.table({str(key): convert_column(values) for key, values in data.items()})
    elif hasattr(data, "__arrow_c_stream__"):
        table = data.to_arrow() if "polars" in packages else pa.table(data)
    elif hasattr(data, "__len__") and hasattr(data, "__getitem__") and not isinstance(data, str | bytes):
        return _open_sequence(data, name)
    else:
        raise TypeError(f"expected a path, a frame, an array, a list or a dataset, not {type(data).__name__}")
    return TableInput(name, lambda: iter(table.to_batches()))


def convert_column(values: Any) -> Any:
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError:  # cells of several types
        return pa.array([None if value is None or value != value else str(value) for value in values])


def _attach_labels(source: DataInput, labels: Any) -> DataInput:
    labels = labels.argmax(axis=1) if labels.ndim == 2 and labels.shape[1] > 1 else labels.ravel()

    def check_row_count(row_count: int, is_final: bool) -> None:
        if row_count > len(labels) or (is_final and row_count != len(labels)):
            raise UnreadableData(
                source.path, f"the number of labels, {len(labels):,}, is not that of the rows"
            )

    if isinstance(source, ImageInput):
        check_row_count(source.size or 0, is_final=True)
        return source._replace(
            read_items=lambda: (
                item._replace(label=label)
                for item, label in zip(source.read_items(), labels.tolist(), strict=True)
            )
        )

    def read_batches() -> Iterator[Any]:
        end = 0
        for batch in source.read_batches():
            start, end = end, end + len(batch)
            check_row_count(end, is_final=False)
            features = batch.drop_columns([LABEL_COLUMN] if LABEL_COLUMN in batch.schema.names else [])
            yield features.append_column(LABEL_COLUMN, convert_column(labels[start:end]))
        check_row_count(end, is_final=True)

    return source._replace(read_batches=read_batches)


def open_arrays(arrays: Mapping[str, Any], name: str) -> DataInput:
    """Open dense or sparse arrays with one row each for every example. Their keys name the columns."""
    row_counts = {array.shape[:1] for array in arrays.values()}
    if len(row_counts) != 1 or row_counts == {()}:
        raise UnreadableData(name, "the arrays do not have one number of rows")
    [(row_count,)] = row_counts
    for array in arrays.values():
        if is_image_shape(array.shape[1:]):
            return _open_sequence(array, name)
    width = sum(int(np.prod(array.shape[1:])) for array in arrays.values())
    if width > MAX_COLUMNS:
        raise UnreadableData(name, COLUMN_LIMIT_CAUSE)

    def read_batches() -> Iterator[Any]:
        step = max(_ITEMS_PER_BATCH, _BATCH_CELLS // max(width, 1))
        for start in range(0, row_count, step):
            yield _create_batch({key: array[start : start + step] for key, array in arrays.items()})

    return TableInput(name, read_batches)


def _create_batch(blocks: Mapping[str, Any]) -> Any:
    columns = {}
    for key, block in blocks.items():
        block = block.toarray() if hasattr(block, "toarray") else block
        if isinstance(block, list) or (block.ndim == 1 and not block.dtype.names):
            columns[key or "0"] = block
        elif block.dtype.names:
            columns |= {field: block[field] for field in block.dtype.names}
        else:
            cells = np.ascontiguousarray(block.reshape(len(block), -1).T)
            columns |= {
                f"{key}[{index}]" if key else str(index): column for index, column in enumerate(cells)
            }
    return pa.record_batch({key: convert_column(values) for key, values in columns.items()})


def _is_image(item: Any) -> bool:
    return "PIL" in _get_packages(item) or is_image_shape(tuple(getattr(item, "shape", ())))


def _open_sequence(items: Sequence[Any], name: str) -> DataInput:
    if not len(items):
        raise UnreadableData(name, "there are no rows")
    first = items[0]
    is_pair = has_separate_labels(items) or (isinstance(first, tuple) and _is_image(first[0]))

    def read_records() -> Iterator[Mapping[str, Any]]:
        for index in range(len(items)):
            item = items[index]
            record = dict(zip(("", LABEL_COLUMN), item, strict=False)) if is_pair else item
            record = record if isinstance(record, Mapping) else {"": record}
            yield {str(key): _convert_tensor(value) for key, value in record.items()}

    if (
        key := next((key for key, value in next(read_records()).items() if _is_image(value)), None)
    ) is not None:

        def read_items() -> Iterator[ImageItem]:
            for index, record in enumerate(read_records()):
                label = np.asarray(record.get(LABEL_COLUMN))
                yield ImageItem(index, record[key], label.item() if label.size == 1 else None)

        return ImageInput(name, read_items, len(items))

    def read_batches() -> Iterator[Any]:
        keys = list(next(read_records()))
        for records in batched(read_records(), _ITEMS_PER_BATCH, strict=False):
            yield _create_batch({key: _stack_values([record.get(key) for record in records]) for key in keys})

    return TableInput(name, read_batches)


def _stack_values(values: list[Any]) -> Any:
    """Return one array for rows of equal length, or else `values`."""
    if all(isinstance(value, np.ndarray) for value in values) and len({value.shape for value in values}) == 1:
        return np.stack(values)
    is_matrix = all(isinstance(value, list | tuple) for value in values) and len(set(map(len, values))) == 1
    return np.array(values, object) if is_matrix else values
