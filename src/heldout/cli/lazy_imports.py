"""Import a module when one of its names is first used. A check needs few of them, and a cached one fewer.

So no module that `check` uses may change another module when it is imported.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

# A filter also overrides the `lazy` keyword, with which these standard modules avoid slow imports.
_LAZY_PACKAGES = frozenset(
    {"heldout", "dataclasses", "inspect", "pathlib", "pkgutil", "tokenize", "traceback", "typing"}
)


def _is_lazy(importer: str | None, *imported: object) -> bool:
    """Plugins and libraries may rely on the side effects of their imports."""
    return str(importer).partition(".")[0] in _LAZY_PACKAGES


@contextmanager
def defer_imports() -> Iterator[None]:
    if sys.version_info >= (3, 15):
        mode, import_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
        sys.set_lazy_imports_filter(_is_lazy)
        sys.set_lazy_imports("all")
        try:
            yield
        finally:
            sys.set_lazy_imports(mode)
            sys.set_lazy_imports_filter(import_filter)
    else:
        yield
