"""Decode an Arrow column to float64: a number as itself, a time in microseconds, and a category as a hash.

No Python value is converted to Arrow here, since PyArrow then imports pandas, which takes longer than a comparison.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from heldout.tables.adapters import FloatArray

Kind = Literal["number", "time", "category", "ambiguous time"]
Decoder = Callable[[Any], FloatArray]

_SAMPLED_VALUES = 1000
_SPACE = r"\s\x{a0}\x{202f}"
_UNITS = rf"[{_SPACE}$€£¥]|^[A-Z]{{3}} | [A-Z]{{3}}$"
_DATE_START = r"^\s*(\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}|\d{4}[-/.]\d\d?[-/.]\d|[A-Za-z]{3,9} \d\d?, \d{4})"
_ISO_TIME = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?"
_DATE_FORMATS = (
    *(order.replace(" ", mark) for order in ("%d %m %Y", "%m %d %Y") for mark in "/-"),
    *("%d.%m.%Y", "%Y/%m/%d", "%Y-%m-%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"),
)
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


class Decoders(NamedTuple):
    kind: Kind
    train: Decoder
    test: Decoder


def is_string(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _read_buffer(column: Any, dtype: type) -> FloatArray:
    values = np.frombuffer(column.buffers()[1], dtype, column.offset + len(column))[column.offset :] + 0.0
    if column.null_count:
        bits = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
        values[bits[column.offset : column.offset + len(column)] == 0] = np.nan
    return values


def _decode_numbers(column: Any) -> FloatArray:
    values = _read_buffer(column.cast(pa.float64(), safe=False), np.float64)
    values[~np.isfinite(values)] = np.nan
    return values


def _decode_times(column: Any) -> FloatArray:
    return _read_buffer(column.cast(pa.timestamp("us"), safe=False), np.int64)


def _decode_categories(column: Any) -> FloatArray:
    """Case and surrounding spaces are ignored."""
    encoded = (column if is_string(column) else column.cast(pa.string())).dictionary_encode()
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(encoded.dictionary)).cast(pa.large_binary()).to_pylist()
    hashes = np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))
    values = np.where(hashes == xxh3_64_intdigest(b""), np.nan, hashes >> np.uint64(11))
    indices = np.nan_to_num(_read_buffer(encoded.indices, np.int32), nan=-1).astype(np.int64)
    return np.append(values, np.nan)[indices]


def _keep_matching(column: Any, pattern: str) -> Any:
    return pc.if_else(pc.match_substring_regex(column, pattern), column, pa.nulls(len(column), column.type))


def _parse_numbers(decimal_mark: str, column: Any) -> FloatArray:
    if decimal_mark == ".":
        with suppress(pa.ArrowInvalid):
            return _decode_numbers(column)
    separator = "[,']" if decimal_mark == "." else "[.']"
    texts = pc.replace_substring(pc.replace_substring_regex(column, _UNITS, ""), "\N{MINUS SIGN}", "-")
    texts = pc.replace_substring_regex(texts, r"^\((.*)\)$|^([^-]*)-$", r"-\1\2")
    digits = (
        rf"(\d{{1,3}}({separator}\d{{2,3}})*{separator}\d{{3}}|\d+)(\{decimal_mark}\d*)?|\{decimal_mark}\d+"
    )
    texts = _keep_matching(texts, rf"^[-+]?({digits})([eE][-+]?\d+)?%?$")
    plain = pc.replace_substring(pc.replace_substring_regex(texts, f"{separator}|[%]", ""), ",", ".")
    return _decode_numbers(plain) / np.where(_decode_numbers(pc.ends_with(texts, "%")) == 1, 100, 1)


def _parse_iso_times(column: Any) -> FloatArray:
    texts = pc.utf8_trim_whitespace(column)
    local = _keep_matching(texts, f"{_ISO_TIME}$").cast(pa.timestamp("ns"))
    zoned = _keep_matching(texts, rf"{_ISO_TIME}(Z|[-+]\d\d:?\d\d)$").cast(pa.timestamp("ns", "UTC"))
    return np.fmax(_decode_times(local), _decode_times(zoned))


def _parse_times(date_format: str, column: Any) -> FloatArray:
    texts, values = pc.utf8_trim_whitespace(column), np.full(len(column), np.nan)
    for clock_format in _CLOCK_FORMATS:
        parsed = pc.strptime(texts, date_format + clock_format, "us", error_is_null=True)
        values = np.fmax(values, _decode_times(parsed))
    return values


def _list_text_decoders(column: Any, has_decimal_commas: bool) -> Iterator[tuple[Kind, str, Decoder]]:
    marks = ",." if has_decimal_commas else ".,"
    yield from (("number", mark, partial(_parse_numbers, mark)) for mark in marks)
    if pc.any(pc.match_substring_regex(column, _DATE_START)).as_py():
        yield "time", "ISO", _parse_iso_times
        yield from (
            ("time", date_format, partial(_parse_times, date_format)) for date_format in _DATE_FORMATS
        )


def _find_decoders(column: Any, has_decimal_commas: bool) -> tuple[Kind | None, dict[str, Decoder]]:
    """Return the kind of a column, or None if it is empty, and the decoders that fit it best."""
    if column.null_count == len(column):
        return None, {}
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return "time", {"": _decode_times}
    if not is_string(column):
        is_number = pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)
        is_number = is_number and not pa.types.is_temporal(column.type)
        return ("number", {"": partial(_parse_numbers, ".")}) if is_number else ("category", {})
    values = column.drop_null().unique()
    step = 1 + len(values) // _SAMPLED_VALUES
    indices = np.arange(0, len(values), step)
    values = values.take(pa.Array.from_buffers(pa.int64(), len(indices), [None, pa.py_buffer(indices)]))
    best_kind: Kind = "category"
    # A few values may be markers of a missing cell, or a row of units or totals.
    best_failures = min(max(2, len(values) // 50), (len(values) - 1) // 3)
    best: dict[str, Decoder] = {}
    for kind, name, decoder in _list_text_decoders(values, has_decimal_commas):
        with suppress(pa.ArrowInvalid):
            failures = int(np.isnan(decoder(values)).sum())
            if failures < best_failures or (failures == best_failures and not best):
                best_kind, best_failures, best = kind, failures, {}
            if failures == best_failures and kind == best_kind:
                best[name] = decoder
        if best and not best_failures and name in (".", ",", "ISO"):
            break
    return best_kind, {"ISO": best["ISO"]} if "ISO" in best else best


def choose_decoders(columns: tuple[Any, Any], decimal_commas: tuple[bool, bool]) -> Decoders:
    """Choose how to decode a column of each side, from the first rows, so that equal values decode alike."""
    (train_kind, train), (test_kind, test) = map(_find_decoders, columns, decimal_commas, strict=True)
    kind = train_kind or test_kind
    if kind is None or kind == "category" or test_kind not in (kind, None):
        return Decoders("category", _decode_categories, _decode_categories)
    plain: Decoder = partial(_parse_numbers, ".") if kind == "number" else _parse_iso_times
    # The dates of one side may fit both day first and month first; the other side then decides.
    sides = [
        [decoder for name, decoder in own.items() if name in other]
        or list(own.values())
        or [partial(_decode_as_text, plain)]
        for own, other in ((train, test), (test, train))
    ]
    if kind == "time" and max(map(len, sides)) > 1:
        return Decoders("ambiguous time", _decode_categories, _decode_categories)
    return Decoders(kind, sides[0][0], sides[1][0])


def _decode_as_text(decoder: Decoder, column: Any) -> FloatArray:
    return decoder(column.cast(pa.string()))
