"""The language server. It needs the `server` extra, which this module and `jupyter` do not import."""

from importlib.util import find_spec


def is_installed() -> bool:
    return find_spec("pygls") is not None
