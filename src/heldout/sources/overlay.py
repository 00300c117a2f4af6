"""Content that overrides files on disk: standard input, or the unsaved buffers of an editor."""

from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType

# By absolute path. `read_bytes` returns this content inside `with OVERLAY.set(contents):`.
OVERLAY: ContextVar[Mapping[Path, bytes]] = ContextVar("overlay", default=MappingProxyType({}))
