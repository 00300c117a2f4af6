"""What the file system says about imports. All programs of one check share an index."""

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from heldout.launches.repository import find_launch_root
from heldout.sources import INSTALLED_DIRECTORIES, UnreadableSource, read_bytes

_TOP_LEVEL_CALL = re.compile(rb"\n(@?[\w.]++)(?:[(\[]|\s*\n)")
_REGISTERING_NAME = re.compile(rb"(?i:regist)|DEFINE_|configurable$|\.store$")
_SEARCH_PATH_CHANGE = re.compile(rb"sys\.path\.(?:append|insert|extend)\(")


class Entry(NamedTuple):
    """The files that one name may stand for in one directory."""

    package: Path
    file: Path
    has_directory: bool
    has_package: bool
    has_file: bool
    consulted: frozenset[str]


def list_start_directories(directory: Path) -> list[Path]:
    """Return `directory` and its ancestors up to the root: those from which a program in it may be started."""
    root = find_launch_root(directory)
    return [ancestor for ancestor in (directory, *directory.parents) if ancestor.is_relative_to(root)]


def _read_entry(directory: Path, name: str) -> Entry:
    subdirectory, file = directory / name, directory / f"{name}.py"
    package, has_directory = subdirectory / "__init__.py", os.path.isdir(subdirectory)
    has_package = has_directory and os.path.isfile(package)
    consulted = frozenset(map(str, (package, file, subdirectory)))
    return Entry(package, file, has_directory, has_package, os.path.isfile(file), consulted)


def _list_search_path(directory: Path) -> list[Path]:
    """Return `directory`, the one above its package, the root, `src`, and the other ancestors."""
    ancestors = (directory, *directory.parents)
    above_package = next((one for one in ancestors if not (one / "__init__.py").exists()), directory)
    starts = list_start_directories(directory)
    return list(dict.fromkeys([directory, above_package, starts[-1], starts[-1] / "src", *starts]))


def _measure_import_effects(module: Path) -> int:
    """Return the size of a module whose import may change more than its own variables, and 0 for any other."""
    try:
        code = read_bytes(module)
    except UnreadableSource:
        return 0
    has_effects = (
        (module.name == "__init__.py" and b"import" in code)  # a package may import such modules
        or _SEARCH_PATH_CHANGE.search(code)
        or any(map(_REGISTERING_NAME.search, _TOP_LEVEL_CALL.findall(b"\n" + code)))
    )
    return len(code) if has_effects else 0


def is_importable_from(directory: Path, name: str, importer: Path) -> bool:
    """Beside an installed package lie other packages, which are no part of its project."""
    return directory.name not in INSTALLED_DIRECTORIES or directory / name in importer.parents


class ModuleIndex:
    def __init__(self) -> None:
        self.get_entry = cache(_read_entry)
        self.get_search_path = cache(_list_search_path)
        self.get_effect_size = cache(_measure_import_effects)
