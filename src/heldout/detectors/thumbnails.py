"""Reduce an array of pixels to the thumbnail that the image detector compares."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heldout.detectors.alignment import THUMBNAIL_SIZE, Pixels
from heldout.tables.arrays import CHANNEL_COUNTS


def convert_to_rgb(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Return the axes (y, x, channel). Pixels of another type than uint8 are stretched over its range."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    elif pixels.shape[2] not in CHANNEL_COUNTS:
        pixels = pixels.transpose(1, 2, 0)
    pixels = pixels[..., :3]
    if pixels.dtype != np.uint8:
        values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        pixels = ((values - values.min()) * (255 / (np.ptp(values) or 1))).round().astype(np.uint8)
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


@lru_cache(maxsize=64)
def _get_area_weights(size: int) -> Pixels:
    """Return the share of each of `size` pixels in each pixel of a thumbnail."""
    edges = np.linspace(0, size, THUMBNAIL_SIZE + 1)[:, None]
    weights: Pixels = np.diff((edges - np.arange(size)).clip(0, 1), axis=0).astype(np.float32)
    return weights * (THUMBNAIL_SIZE / size)


def create_thumbnail(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the axes (channel, y, x)."""
    height, width, _ = rgb.shape
    rows = _get_area_weights(height) @ rgb.reshape(height, -1).astype(np.float32)
    channels = rows.reshape(THUMBNAIL_SIZE, width, 3).transpose(2, 0, 1).reshape(-1, width)
    thumbnail: NDArray[np.uint8] = (channels @ _get_area_weights(width).T + 0.5).astype(np.uint8)
    return thumbnail.reshape(3, THUMBNAIL_SIZE, THUMBNAIL_SIZE)
