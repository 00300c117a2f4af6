"""Row fingerprints: a 64-bit hash of each row.

A fingerprint is a weighted sum over the columns, so zeros add nothing and a sparse row equals its dense form. The
coarse fingerprint reads the values as float32, and matches rows across that cast. The exact fingerprint adds the
bits that float32 drops. It includes the coarse one, because the few high bits of values like 0 and 1 would collide.
"""

import os
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from heldout.tables.adapters import FloatArray, TableView
from heldout.tables.background import call_in_background

Fingerprints = NDArray[np.uint64]
_READ_CHUNK_CELLS = 1 << 19
_HASH_BLOCK_CELLS = 1 << 16
_KEY_MULTIPLIER = 0xBF58476D1CE4E5B9
_KEY_BITS = 44
_MIN_THREADED_CELLS, _MAX_THREADS = 1 << 22, 4
_NEGATIVE_ZERO = -(2**31)  # as the bits of a float32


def mix_bits(numbers: NDArray[Any]) -> Fingerprints:
    """SplitMix64."""
    mixed = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def hash_array(array: NDArray[Any]) -> int:
    return xxh3_64_intdigest(np.ascontiguousarray(array).data)


def hash_text(text: str) -> int:
    """Return a hash that, unlike `hash`, is equal in every process."""
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))


@lru_cache(maxsize=16)
def get_column_weights(width: int) -> Fingerprints:
    return mix_bits(np.arange(width)) | np.uint64(1)


def canonicalize(values: NDArray[Any]) -> FloatArray:
    """Return a float64 copy with one representation of zero and of NaN. Call it under `np.errstate`."""
    copy: FloatArray = np.add(values, 0.0, dtype=np.float64)
    if copy.size and (maximum := copy.max()) != maximum:
        copy[copy != copy] = np.nan
    return copy


def _fingerprint_dense(block: NDArray[Any]) -> tuple[Fingerprints, Fingerprints]:
    values, weights = block.astype(np.float64, copy=False), get_column_weights(block.shape[1])
    rounded = values.astype(np.float32)
    if (maximum := rounded.max()) != maximum or rounded.view(np.int32).min() == _NEGATIVE_ZERO:
        values = canonicalize(values)
        rounded = values.astype(np.float32)
    coarse = np.einsum("ij,j->i", rounded.view(np.uint32).astype(np.uint64), weights)
    return coarse + np.einsum("ij,j->i", values.view(np.uint64), weights), coarse


def _fingerprint_sparse(block: Any) -> tuple[Fingerprints, Fingerprints]:
    values, width = canonicalize(block.data), block.shape[1]
    is_cacheable = width <= _READ_CHUNK_CELLS
    weights = (
        get_column_weights(width)[block.indices] if is_cacheable else mix_bits(block.indices) | np.uint64(1)
    )
    nonempty_rows = np.flatnonzero(np.diff(block.indptr))

    def sum_rows(words: NDArray[Any]) -> Fingerprints:
        sums = np.zeros(block.shape[0], np.uint64)
        sums[nonempty_rows] = np.add.reduceat(words * weights, block.indptr[nonempty_rows])
        return sums

    coarse = sum_rows(values.astype(np.float32).view(np.uint32))
    return coarse + sum_rows(values.view(np.uint64)), coarse


def fingerprint_block(block: Any) -> tuple[Fingerprints, Fingerprints]:
    """Return the exact and coarse fingerprints of the rows of `block`."""
    return _fingerprint_dense(block) if isinstance(block, np.ndarray) else _fingerprint_sparse(block)


def is_worth_threads(view: TableView) -> bool:
    return view.is_numeric_array and view.size * view.width >= _MIN_THREADED_CELLS


def fingerprint_view(
    view: TableView, key_columns: list[int]
) -> tuple[Fingerprints, Fingerprints, list[FloatArray]]:
    """Return the exact and coarse fingerprints of all rows, and the cells of each key column."""
    exact, coarse = np.empty(view.size, np.uint64), np.empty(view.size, np.uint64)
    keys = [np.empty(view.size) for _ in key_columns]
    chunk_rows = 4096 if view.is_sparse else max(1, _READ_CHUNK_CELLS // view.width)
    block_rows = chunk_rows if view.is_sparse else max(1, _HASH_BLOCK_CELLS // view.width)
    starts = iter(range(0, view.size, chunk_rows))

    def hash_chunks() -> None:
        with np.errstate(all="ignore"):
            for start in starts:
                chunk = view.read_rows(slice(start, start + chunk_rows))
                for offset in range(0, chunk.shape[0], block_rows):
                    block = chunk if view.is_sparse else chunk[offset : offset + block_rows]
                    rows = slice(start + offset, start + offset + block.shape[0])
                    exact[rows], coarse[rows] = fingerprint_block(block)
                    for key, column in zip(keys, key_columns, strict=True):
                        key[rows] = block[:, column]

    thread_count = min(os.process_cpu_count() or 1, _MAX_THREADS) if is_worth_threads(view) else 1
    with ExitStack() as stack:
        for _ in range(thread_count - 1):
            stack.enter_context(call_in_background(hash_chunks))
        hash_chunks()
    return exact, coarse, keys


def fingerprint_cells(cells: FloatArray) -> Fingerprints:
    """Overwrite `cells` with their fingerprints, which have too few bits to be reversed."""
    bits: Fingerprints = cells.view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= np.uint64(_KEY_MULTIPLIER)
    bits >>= np.uint64(64 - _KEY_BITS)
    return bits
