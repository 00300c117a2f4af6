"""Choose the reader of a file or directory, by its name. No reader unpickles."""

import os
from collections.abc import Iterator
from pathlib import Path

from heldout.datafiles.inputs import DataInput, ImageInput, ImageItem, UnreadableData, translate_read_errors

_IMAGE_SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".avif"]
)
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".data"), "delimited"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".npy", ".npz"), "numpy"),
    ".txt": "lines",
}
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")


def _get_format_suffix(path: Path) -> str:
    is_compressed = path.suffix.lower() in _COMPRESSION_SUFFIXES
    return (Path(path.stem) if is_compressed else path).suffix.lower()


def open_path(path: Path) -> DataInput:
    with translate_read_errors(str(path)):
        return _open_directory(path) if path.is_dir() else _open_file(path)


def _open_file(path: Path) -> DataInput:
    suffix = _get_format_suffix(path)
    if suffix in _PICKLE_SUFFIXES:
        raise UnreadableData(
            str(path), "a pickle can run code, so it is not read; save the data as Parquet or .npy"
        )
    if suffix not in _FORMATS:
        raise UnreadableData(str(path), f"unknown format; the known suffixes are {', '.join(_FORMATS)}")
    if not path.stat().st_size or not path.is_file():
        raise UnreadableData(str(path), "the file is empty" if path.is_file() else "not a regular file")
    with path.open("rb") as stream:
        if stream.read(100).startswith(b"version https://git-lfs"):
            raise UnreadableData(str(path), "a Git LFS pointer, not the file itself; run `git lfs pull`")
    from heldout.datafiles.table_files import OPENERS

    return OPENERS[_FORMATS[suffix]](path)


def _list_files(directory: Path) -> Iterator[str]:
    """Yield the relative paths, without hidden files and the metadata that archives and writers add."""

    def raise_error(error: OSError) -> None:
        raise error

    visited = set()
    for parent, directories, names in os.walk(directory, onerror=raise_error, followlinks=True):
        if (resolved := os.path.realpath(parent)) in visited:
            directories.clear()
            continue
        visited.add(resolved)
        directories[:] = sorted(name for name in directories if not name.startswith((".", "__MACOSX")))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(directory).parts)
        yield from (prefix + name for name in sorted(names) if not name.startswith("."))


def _open_directory(directory: Path) -> DataInput:
    names = list(_list_files(directory))
    if images := [name for name in names if os.path.splitext(name)[1].lower() in _IMAGE_SUFFIXES]:

        def read_items() -> Iterator[ImageItem]:
            # The first level of subdirectories holds the classes.
            for name in images:
                yield ImageItem(name, f"{directory}/{name}", name.partition("/")[0] if "/" in name else None)

        return ImageInput(str(directory), read_items, len(images))
    from heldout.datafiles.table_files import open_parquet_directory, open_shards

    by_format: dict[str | None, list[Path]] = {}
    for name in names:
        if not name.startswith("_") and not name.lower().endswith(".json"):
            by_format.setdefault(_FORMATS.get(_get_format_suffix(Path(name))), []).append(directory / name)
    if paths := by_format.get("parquet"):
        return open_parquet_directory(directory, paths)
    if paths := by_format.get("arrow") or by_format.get("json") or by_format.get("delimited"):
        return open_shards(directory, list(map(_open_file, paths)))
    raise UnreadableData(
        str(directory), "the directory holds no images and no Parquet, Arrow, CSV or JSON Lines files"
    )
