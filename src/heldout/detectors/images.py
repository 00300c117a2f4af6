"""Find re-encoded, resized, flipped, rotated and cropped copies of images.

Low spatial frequencies retrieve a few candidates for each test image, which are then aligned and compared.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heldout.detectors.alignment import THUMBNAIL_SIZE, Pixels, compute_luma, correlate_aligned
from heldout.detectors.calibration import find_isolated_threshold
from heldout.detectors.matches import MAX_NEAR_SIMILARITY, Indices, Matches
from heldout.detectors.threads import map_in_threads

Thumbnails = NDArray[np.uint8]  # (image, channel, y, x)

_FREQUENCY_COUNT = 7  # along each axis
_CROP_ZOOM = 0.84
_CANDIDATE_COUNT = 4
_MIN_DESCRIPTOR_CORRELATION = 0.7
_MIN_CORRELATION = 0.936
_QUERY_BLOCK, _TRAIN_BLOCK, _PAIR_BLOCK = 64, 1024, 64


class Variant(NamedTuple):
    """How a test image is compared with a training image."""

    orientation: int  # bits: mirrored, upside down, transposed
    train_zoom: float = 1.0  # the fraction of each side that is kept
    test_zoom: float = 1.0


_VARIANTS = (
    *(Variant(orientation) for orientation in range(8)),
    *(Variant(orientation, test_zoom=_CROP_ZOOM) for orientation in range(2)),
    *(Variant(orientation, train_zoom=_CROP_ZOOM) for orientation in range(2)),
)


def _orient[T: np.generic](images: NDArray[T], orientation: int) -> NDArray[T]:
    flipped = images[..., :: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]
    return flipped.swapaxes(-1, -2) if orientation & 4 else flipped


@cache
def _get_cosine_basis(zoom: float) -> Pixels:
    """Return the lowest cosines on the central `zoom` of an axis. All but the first have a zero sum."""
    edges = (np.linspace(-0.5, 0.5, THUMBNAIL_SIZE + 1) / zoom + 0.5).clip(0, 1)
    angles = np.pi * np.arange(1, _FREQUENCY_COUNT)[:, None]
    basis: Pixels = np.diff(np.vstack([edges / np.sqrt(2), np.sin(angles * edges) / angles])).astype(
        np.float32
    )
    return basis


def _compute_descriptors(luma: Pixels, zoom: float) -> Pixels:
    basis = _get_cosine_basis(zoom)
    # These weights drop the mean, and keep the lowest frequencies from dominating.
    weights = np.sqrt(np.hypot(*np.mgrid[:_FREQUENCY_COUNT, :_FREQUENCY_COUNT])).astype(np.float32)
    descriptors: Pixels = (basis @ luma @ basis.T * weights).reshape(len(luma), -1)[:, 1:]
    return descriptors / (np.linalg.norm(descriptors, axis=1, keepdims=True) + 1e-2)


def find_image_copies(train: Thumbnails, test: Thumbnails, advance: Callable[[int], object]) -> Matches:
    """Return the copies, exact ones included. `advance` is called with each count of finished test images."""
    blocks: dict[float, list[Pixels]] = {variant.train_zoom: [] for variant in _VARIANTS}
    # A block yields one candidate for each variant, so a small set is divided too.
    block_size = min(_TRAIN_BLOCK, -(-len(train) // _CANDIDATE_COUNT))
    for start in range(0, len(train), block_size):
        luma = compute_luma(train[start : start + block_size])
        for zoom, zoomed in blocks.items():
            zoomed.append(_compute_descriptors(luma, zoom).T.copy())
    starts, parts = range(0, len(test), _QUERY_BLOCK), []
    for start, part in zip(
        starts, map_in_threads(partial(_match_block, train, test, blocks), starts), strict=True
    ):
        parts.append(part)
        advance(min(_QUERY_BLOCK, len(test) - start))
    matches = Matches.concatenate(parts)
    threshold = find_isolated_threshold(matches.keep_best(1).scores, -np.log(1 - _MIN_CORRELATION), np.log(2))
    return matches.select(matches.scores >= threshold).keep_best(_CANDIDATE_COUNT)


def _match_block(
    train: Thumbnails, test: Thumbnails, blocks: dict[float, list[Pixels]], start: int
) -> Matches:
    queries = test[start : start + _QUERY_BLOCK]
    query_rows, train_rows, variant_indices = _retrieve_candidates(compute_luma(queries), blocks)
    correlations = np.empty(len(query_rows))
    for first in range(0, len(query_rows), _PAIR_BLOCK):
        pairs = slice(first, first + _PAIR_BLOCK)
        variants = [_VARIANTS[index] for index in variant_indices[pairs]]
        targets = [
            _orient(queries[row], variant.orientation)
            for row, variant in zip(query_rows[pairs], variants, strict=True)
        ]
        zooms = np.array([variant.train_zoom / variant.test_zoom for variant in variants], np.float32)
        correlations[pairs] = correlate_aligned(
            train[train_rows[pairs]].astype(np.float32), np.array(targets, np.float32), zooms
        )
    correlations = np.minimum(correlations, MAX_NEAR_SIMILARITY)
    return Matches(query_rows + start, train_rows, correlations, -np.log(1 - correlations))


def _retrieve_candidates(luma: Pixels, blocks: dict[float, list[Pixels]]) -> tuple[Indices, Indices, Indices]:
    """Return the query, the training row and the variant of the most similar distinct training rows."""
    correlations, rows, variant_indices = [], [], []
    for zoom, zoomed in blocks.items():
        indices = [index for index, variant in enumerate(_VARIANTS) if variant.train_zoom == zoom]
        descriptors = np.concatenate(
            [
                _compute_descriptors(
                    _orient(luma, _VARIANTS[index].orientation).copy(), _VARIANTS[index].test_zoom
                )
                for index in indices
            ]
        )
        for block_index, block in enumerate(zoomed):
            products = descriptors @ block
            best = products.argmax(axis=1)
            correlations.append(products[np.arange(len(best)), best].reshape(len(indices), -1))
            rows.append(best.reshape(len(indices), -1) + block_index * zoomed[0].shape[1])
            variant_indices += indices
    remaining, all_rows, queries = np.concatenate(correlations), np.concatenate(rows), np.arange(len(luma))
    candidates = []
    for _ in range(_CANDIDATE_COUNT):
        best = remaining.argmax(axis=0)
        is_similar = remaining[best, queries] >= _MIN_DESCRIPTOR_CORRELATION
        candidates.append(
            np.stack([queries, all_rows[best, queries], np.take(variant_indices, best)])[:, is_similar]
        )
        remaining[all_rows == all_rows[best, queries]] = -1
    query_rows, train_rows, variants = np.concatenate(candidates, axis=1)
    return query_rows, train_rows, variants
