"""Compare two sets of images. The thumbnails go to temporary files, so the sets need not fit in memory."""

import base64
import io
import tempfile
import warnings
from collections import Counter
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from xxhash import xxh3_64_intdigest

from heldout.datafiles.comparison import ColumnRoles, Comparison
from heldout.datafiles.inputs import ImageInput, ImageItem, UnreadableData
from heldout.datafiles.progress import track_progress
from heldout.detectors.alignment import THUMBNAIL_SIZE
from heldout.detectors.duplicates import Content
from heldout.detectors.evidence import list_pairs, select_typical_matches
from heldout.detectors.images import Thumbnails, find_image_copies
from heldout.detectors.threads import map_in_threads
from heldout.detectors.thumbnails import convert_to_rgb, create_thumbnail
from heldout.findings import Example, Problem
from heldout.tables.fingerprints import Fingerprints

MAX_PIXELS = 80_000_000
# Without the formats whose readers start another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_IMAGES_PER_TASK = 32
_DECODED_SIZE = 2 * THUMBNAIL_SIZE
_MAX_ARRAY_SIZE = 256
_MAX_NAMED_PROBLEMS = 20
_EXAMPLE_SIZE = 192


class _Decoded(NamedTuple):
    fingerprint: int
    thumbnail: bytes


class _ImageSet(NamedTuple):
    names: list[int | str]
    fingerprints: Fingerprints
    thumbnails: Thumbnails
    class_counts: Counter[object]
    problems: list[Problem]


def _load_image(content: Any, min_size: int) -> Image.Image:
    """Return RGB pixels. A JPEG file is decoded at the lowest resolution that keeps `min_size`."""
    if isinstance(content, np.ndarray):
        return Image.fromarray(convert_to_rgb(content))
    if isinstance(content, Image.Image):
        return _convert_mode(content)
    with Image.open(
        io.BytesIO(content) if isinstance(content, bytes) else content, formats=_FORMATS
    ) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.draft("RGB", (min_size, min_size))
        image.load()
        return _convert_mode(image)


def _convert_mode(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":  # Pillow would clip values above 255
        return Image.fromarray(convert_to_rgb(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _decode_item(item: ImageItem) -> _Decoded | str:
    """Return the cause if the image cannot be decoded."""
    try:
        image = _load_image(item.content, _DECODED_SIZE)
        if max(image.size) > _MAX_ARRAY_SIZE:
            image = image.resize((_MAX_ARRAY_SIZE, _MAX_ARRAY_SIZE), Image.Resampling.BOX)
        pixels = image.tobytes()
    except Image.DecompressionBombError:
        return f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
    except UnidentifiedImageError:
        return "not an image in a known format"
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        return f"cannot be read: {getattr(error, 'strerror', None) or error}"
    rgb = np.frombuffer(pixels, np.uint8).reshape(image.height, image.width, 3)
    return _Decoded(xxh3_64_intdigest(pixels, image.width), create_thumbnail(rgb).tobytes())


def _decode_items(items: tuple[ImageItem, ...]) -> list[tuple[ImageItem, _Decoded | str]]:
    return [(item, _decode_item(item)) for item in items]


def _read_images(source: ImageInput, description: str) -> _ImageSet:
    names, fingerprints, problems = [], [], []
    class_counts: Counter[object] = Counter()
    with tempfile.TemporaryFile() as file, track_progress(description, "images", source.size) as advance:
        for results in map_in_threads(
            _decode_items, batched(source.read_items(), _IMAGES_PER_TASK, strict=False)
        ):
            for item, decoded in results:
                if isinstance(decoded, str):
                    is_file = isinstance(item.name, str)
                    problems.append(
                        Problem(item.content, decoded)
                        if is_file
                        else Problem(source.path, f"row {item.name}: {decoded}")
                    )
                    continue
                names.append(item.name)
                fingerprints.append(decoded.fingerprint)
                class_counts[item.label] += 1
                file.write(decoded.thumbnail)
            advance(len(results))
        if not names:
            raise UnreadableData(
                source.path,
                f"no image can be read{f'; the first: {problems[0].message}' if problems else ''}",
            )
        file.flush()
        thumbnails = np.asarray(
            np.memmap(file, np.uint8, "r", shape=(len(names), 3, THUMBNAIL_SIZE, THUMBNAIL_SIZE))
        )
    if (omitted_count := len(problems) - _MAX_NAMED_PROBLEMS) > 0:
        problems[_MAX_NAMED_PROBLEMS:] = [
            Problem(source.path, f"{omitted_count:,} more images cannot be read")
        ]
    del class_counts[None]
    return _ImageSet(names, np.array(fingerprints, np.uint64), thumbnails, class_counts, problems)


def compare_images(
    sources: tuple[ImageInput, ImageInput], roles: ColumnRoles, example_count: int
) -> Comparison:
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of large images and of damaged metadata
        train = _read_images(sources[0], "Reading the training images")
        test = _read_images(sources[1], "Reading the test images")
    comparison = Comparison(sources[0].path, len(train.names), sources[1].path, len(test.names))
    comparison.name_train_row, comparison.name_test_row = train.names.__getitem__, test.names.__getitem__
    comparison.problems += train.problems + test.problems
    for role, name in roles._asdict().items():
        if name and not (role == "label" and train.class_counts):
            comparison.notices.append(
                f"The {role} column `{name}` was not checked, since the rows are images."
            )
    is_blank = np.zeros(len(test.names), bool)
    is_repeated = comparison.add_duplicates(train.fingerprints, test.fingerprints, is_blank, Content())
    with track_progress("Comparing", "images", len(test.names)) as advance:
        comparison.add_near_duplicates(
            find_image_copies(train.thumbnails, test.thumbnails, advance), is_repeated
        )
    # Subdirectories that the sides do not share are no classes.
    has_classes = train.class_counts.keys() & test.class_counts.keys()
    comparison.add_distributions(*((train.class_counts, test.class_counts) if has_classes else ({}, {})))
    for code, matches in comparison.matches.items() if example_count else ():
        pairs = list_pairs(
            select_typical_matches(matches, example_count), test.names.__getitem__, train.names.__getitem__
        )
        test_images = _encode_images(sources[1], {pair.test_row for pair in pairs})
        train_images = _encode_images(sources[0], {pair.train_row for pair in pairs})
        comparison.examples[code] = tuple(
            Example(pair.describe(), images=(test_images[pair.test_row], train_images[pair.train_row]))
            for pair in pairs
        )
    return comparison


def _encode_images(source: ImageInput, names: set[int | str]) -> dict[int | str, str]:
    encoded = {}
    for item in source.read_items():
        if item.name in names:
            image, buffer = _load_image(item.content, _EXAMPLE_SIZE), io.BytesIO()
            # Through an array, which leaves the file's metadata behind.
            ImageOps.contain(Image.fromarray(np.asarray(image)), (_EXAMPLE_SIZE, _EXAMPLE_SIZE)).save(
                buffer, "PNG"
            )
            encoded[item.name] = base64.b64encode(buffer.getvalue()).decode()
    return encoded
