"""Turn the record batches of a table into flat columns, in chunks of a bounded size."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from heldout.datafiles.inputs import (
    COLUMN_LIMIT_CAUSE,
    MAX_COLUMNS,
    ImageInput,
    ImageItem,
    TableInput,
    UnreadableData,
    translate_read_errors,
)

Columns = dict[str, Any]  # Arrow arrays of one length
_CHUNK_BYTES, _CHUNK_BYTES_PER_COLUMN = 1_000_000, 200_000
_MAX_CHUNK_BYTES = 32_000_000
_IMAGE_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"RIFF", b"II*\0", b"MM\0*")


def read_columns(table: TableInput) -> Iterator[Columns]:
    with translate_read_errors(table.path):
        for batch in table.read_batches():
            chunk_bytes = min(_CHUNK_BYTES + _CHUNK_BYTES_PER_COLUMN * batch.num_columns, _MAX_CHUNK_BYTES)
            chunk_count = 1 + batch.get_total_buffer_size() // chunk_bytes
            step = max(-(-len(batch) // chunk_count), 1)
            for start in range(0, len(batch), step):
                chunk = batch.slice(start, step)
                yield {
                    flat_name: flat
                    for name, column in zip(chunk.schema.names, chunk.columns, strict=True)
                    for flat_name, flat in _flatten_column(name, column)
                }


def read_first_columns(table: TableInput) -> Columns:
    if (columns := next(read_columns(table), None)) is None:
        raise UnreadableData(table.path, "; ".join(["there are no rows", *table.list_problems()]))
    if len(columns) > MAX_COLUMNS:
        raise UnreadableData(table.path, COLUMN_LIMIT_CAUSE)
    return columns


def _flatten_column(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """A struct and a vector of floats become several columns, and any other nested value becomes text."""
    if pa.types.is_dictionary(column.type):
        yield from _flatten_column(name, column.dictionary_decode())
    elif isinstance(column.type, pa.BaseExtensionType):
        yield from _flatten_column(name, column.storage)
    elif pa.types.is_struct(column.type):
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from _flatten_column(f"{name}.{field.name}", child)
    elif not pa.types.is_nested(column.type):
        yield name, column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column
    elif width := _get_vector_width(column):
        yield from ((f"{name}[{index}]", pc.list_element(column, index)) for index in range(width))
    else:
        yield name, pa.array([" ".join(_list_leaves(cell)) for cell in column.to_pylist()], pa.large_string())


def _get_vector_width(column: Any) -> int:
    if not hasattr(column.type, "value_type") or not pa.types.is_floating(column.type.value_type):
        return 0
    widths = pc.list_value_length(column).drop_null().unique().to_pylist()
    return int(widths[0]) if len(widths) == 1 and widths[0] <= MAX_COLUMNS else 0


def _list_leaves(cell: object) -> Iterator[str]:
    if isinstance(cell, dict | list | tuple):
        for child in cell.values() if isinstance(cell, dict) else cell:
            yield from _list_leaves(child)
    elif cell is not None:
        yield str(cell)


def find_image_column(table: TableInput, first: Columns, label_column: str | None) -> ImageInput | None:
    """Return the images of a table that embeds encoded ones, as Hugging Face's Parquet files do."""
    for name, column in first.items():
        if column.type in (pa.binary(), pa.large_binary()) and (column[0].as_py() or b"").startswith(
            _IMAGE_SIGNATURES
        ):
            return ImageInput(table.path, lambda: _read_image_items(table, name, label_column))  # noqa: B023
    return None


def _read_image_items(table: TableInput, name: str, label_column: str | None) -> Iterator[ImageItem]:
    position = 0
    for columns in read_columns(table):
        labels = columns[label_column].to_pylist() if label_column in columns else None
        for index, content in enumerate(columns[name].to_pylist()):
            yield ImageItem(position + index, content or b"", labels[index] if labels else None)
        position += len(columns[name])
