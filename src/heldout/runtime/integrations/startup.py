"""Call a function at the start of each Python process that inherits an environment."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

# `heldout.pth` adds these directories to `sys.path`, for commands that replace or ignore PYTHONPATH.
_STARTUP_VARIABLE = "HELDOUT_STARTUP_PATH"
_UNSUPPORTED_FILE = "unsupported"
# Any version of Python may run this. It takes its directory off the path, and chains to the next `sitecustomize`.
_SITECUSTOMIZE = """\
import os, sys
directory = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != directory]
try:
    from {module} import {function} as start
except (ImportError, SyntaxError):
    with open(os.path.join(directory, {unsupported_file!r}), "a") as stream:
        stream.write(sys.executable + "\\n")
else:
    start(directory)
own_module = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = own_module
"""


def write_startup_hook(directory: str, start: Callable[[str], None]) -> None:
    """`start` is a module-level function, and is given `directory`."""
    code = _SITECUSTOMIZE.format(
        module=start.__module__, function=start.__name__, unsupported_file=_UNSUPPORTED_FILE
    )
    Path(directory, "sitecustomize.py").write_text(code)


def add_startup_directory(environment: Mapping[str, str], directory: str) -> dict[str, str]:
    """Return a copy of `environment` under which Python runs the hook in `directory`."""
    extended = dict(environment)
    for name in ("PYTHONPATH", _STARTUP_VARIABLE):
        if directory not in environment.get(name, "").split(os.pathsep):
            extended[name] = os.pathsep.join(filter(None, (directory, environment.get(name))))
    return extended


def list_startup_directories() -> list[str]:
    return [directory for directory in os.environ.get(_STARTUP_VARIABLE, "").split(os.pathsep) if directory]


def list_unsupported_interpreters(directory: str) -> list[str]:
    """Return the executables that started with the hook in `directory`, and could not import heldout."""
    with suppress(FileNotFoundError):
        return sorted(set(Path(directory, _UNSUPPORTED_FILE).read_text(errors="replace").splitlines()))
    return []
