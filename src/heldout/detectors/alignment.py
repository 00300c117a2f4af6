"""Align pairs of thumbnails in scale and position (Lucas-Kanade), and measure what then differs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

THUMBNAIL_SIZE = 32
Pixels = NDArray[np.float32]

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_MARGIN = 4  # pixels at each border, which a crop may have removed
_GRID = np.linspace(-1, 1, THUMBNAIL_SIZE, dtype=np.float32)
_PIXELS_PER_UNIT = (THUMBNAIL_SIZE - 1) / 2
_WINDOW = slice(_MARGIN - 1, THUMBNAIL_SIZE - _MARGIN + 1)  # with one more pixel, for gradients
_ITERATIONS = 6
_CONVERGED_STEP = 0.004
_COARSE_ERROR_FACTOR = 7
_MAX_GREY_CHROMA = 3
_MAX_DISPLACEMENT = 0.3


def _warp(images: Pixels, transforms: Pixels) -> Pixels:
    """Resample the window of `images` (pair, channel, y, x); `transforms` is (pair, axis, scale or shift)."""
    positions = (_GRID[_WINDOW] * (1 + transforms[..., :1]) + transforms[..., 1:]).clip(-1, 1)
    weights = np.maximum(0, 1 - np.abs(positions[..., None] - _GRID) * _PIXELS_PER_UNIT)
    warped: Pixels = weights[:, :1] @ images @ weights[:, 1:].transpose(0, 1, 3, 2)
    return warped


def compute_luma(images: NDArray[Any]) -> Pixels:
    """Reduce (image, channel, y, x) to (image, y, x)."""
    flat = _LUMA_WEIGHTS @ images.reshape(len(images), 3, -1).astype(np.float32, copy=False)
    return flat.reshape(len(images), *images.shape[2:])


def _estimate_transforms(sources: Pixels, targets: Pixels, zooms: Pixels) -> Pixels:
    """Return the transforms that warp the luma of `sources` onto that of `targets`, up to contrast."""
    target = targets[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN].reshape(len(targets), -1, 1)
    transforms = np.zeros((len(sources), 2, 2), np.float32)
    transforms[..., 0] = zooms[:, None] - 1
    grid, active = _GRID[_MARGIN:-_MARGIN], np.arange(len(sources))
    for _ in range(_ITERATIONS):
        warped = _warp(sources[active, None], transforms[active])[:, 0]
        vertical, horizontal = (gradient * (_PIXELS_PER_UNIT / 2) for gradient in _compute_gradients(warped))
        terms = [warped[:, 1:-1, 1:-1], vertical * grid[:, None], vertical, horizontal * grid, horizontal]
        basis = np.stack(terms, axis=1).reshape(len(active), len(terms), -1)
        basis -= basis.mean(axis=2, keepdims=True)
        normal_matrix = (basis @ basis.transpose(0, 2, 1)).astype(np.float64)
        normal_matrix += np.eye(len(terms)) * (1 + 1e-5 * normal_matrix.max(axis=(1, 2), keepdims=True))
        solution = np.linalg.solve(normal_matrix, basis @ target[active])[..., 0]
        steps = (solution[:, 1:] / np.maximum(solution[:, :1], 0.05)).reshape(-1, 2, 2)
        transforms[active] = (transforms[active] + steps).clip(-_MAX_DISPLACEMENT, _MAX_DISPLACEMENT)
        if not len(active := active[np.abs(steps).max(axis=(1, 2)) > _CONVERGED_STEP]):
            break
    return transforms


def _compute_gradients(images: Pixels) -> tuple[Pixels, Pixels]:
    return images[..., 2:, 1:-1] - images[..., :-2, 1:-1], images[..., 1:-1, 2:] - images[..., 1:-1, :-2]


def correlate_aligned(sources: Pixels, targets: Pixels, zooms: Pixels) -> Pixels:
    """Return the correlation of the gradients of each aligned pair. The axes are (pair, channel, y, x).

    Gradients ignore brightness, and a background that two different pictures share counts for little in them.
    """
    lumas = compute_luma(sources), compute_luma(targets)
    # Each side moves half way, so that interpolation blurs both alike.
    halves = _estimate_transforms(*lumas, zooms) / np.float32(2)
    sides = _warp(sources, halves), _warp(targets, -halves / (halves[..., :1] + np.float32(1)))
    is_grey = np.minimum(*(np.ptp(side, axis=1).max(axis=(1, 2)) for side in sides)) < _MAX_GREY_CHROMA
    side_lumas = compute_luma(sides[0]), compute_luma(sides[1])
    for side, luma in zip(sides, side_lumas, strict=True):
        side[is_grey] = luma[is_grey, None]
    # Blur and heavy compression destroy fine detail and colour, but leave the coarse luma nearly equal.
    coarse = _correlate_gradients(*map(_halve_resolution, side_lumas))
    return np.maximum(_correlate_gradients(*sides), 1 - _COARSE_ERROR_FACTOR * (1 - coarse))


def _halve_resolution(images: Pixels) -> Pixels:
    rows = images[:, ::2] + images[:, 1::2]
    return rows[..., ::2] + rows[..., 1::2]


def _correlate_gradients(*sides: Pixels) -> Pixels:
    left, right = (np.concatenate(_compute_gradients(side), axis=1).reshape(len(side), -1) for side in sides)
    correlations: Pixels = np.vecdot(left, right) / np.sqrt(
        np.vecdot(left, left) * np.vecdot(right, right) + 1
    )
    return correlations
