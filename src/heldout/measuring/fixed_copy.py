"""Set up each Python process of the second run: it loads the fixed sources and journals its writes."""

import os
import pickle
import runpy
import sys
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from heldout.measuring.file_access import WRITER_NAME, FileAccess
from heldout.measuring.journal import Journal
from heldout.runtime.integrations.startup import add_startup_directory, write_startup_hook

_TOOL_IDS = (4, 3)  # the ones that `sys.monitoring` does not reserve
_is_active = False


class FixedCopy:
    """The directory through which the parent and these processes communicate."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.journal = Journal(directory / "journal")

    def prepare(self, overlay: dict[str, bytes], artifacts: set[Path]) -> dict[str, str]:
        """Returns the environment. `artifacts` are the files that the first run wrote."""
        write_startup_hook(str(self.directory), install)
        (self.directory / "state").write_bytes(pickle.dumps((overlay, artifacts)))
        for path in artifacts:  # native code and shell commands may rewrite these unobserved
            with suppress(OSError):
                self.journal.record(path, confirmed=False)
        return add_startup_directory(os.environ, str(self.directory))

    def append_log(self, name: str, value: object) -> None:
        with suppress(OSError), (self.directory / name).open("ab") as stream:
            stream.write(os.fsencode(f"{value}\0"))

    def read_log(self, name: str) -> set[str]:
        with suppress(FileNotFoundError):
            return set(os.fsdecode((self.directory / name).read_bytes()).split("\0")[:-1])
        return set()

    def has_executed_fix(self, path: str, before: bytes, after: bytes, line: int) -> bool:
        """Whether the first hunk of new code at or after `line` of `before` ran. Others may be in unused branches."""
        executable = set(_iterate_lines(compile(after, path, "exec", dont_inherit=True)))
        matcher = SequenceMatcher(None, before.splitlines(), after.splitlines(), autojunk=False)
        for tag, _, old_end, start, end in matcher.get_opcodes():
            if tag != "equal" and old_end >= line and (hunk := executable & {*range(start + 1, end + 1)}):
                return not self.read_log("lines").isdisjoint(
                    f"{os.path.realpath(path)}:{line_number}" for line_number in hunk
                )
        return True


def _iterate_lines(code: CodeType) -> Iterator[int | None]:
    yield from (line for _, _, line in code.co_lines())
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_lines(constant)


def install(directory: str) -> None:
    global _is_active
    fixed_copy = FixedCopy(Path(directory))
    overlay, artifacts = pickle.loads(Path(directory, "state").read_bytes())
    overlay = {os.path.realpath(path): data for path, data in overlay.items()}
    access = FileAccess(
        fixed_copy.directory, fixed_copy.journal, artifacts, lambda path: fixed_copy.append_log("reads", path)
    )
    _patch_loaders(overlay)
    _monitor_code(overlay, fixed_copy, access)
    sys.addaudithook(lambda event, args: access.handle_event(event, args) if _is_active else None)
    _is_active = True


def set_journaling(is_active: bool) -> None:
    global _is_active
    _is_active = is_active


def _patch_loaders(overlay: dict[str, bytes]) -> None:
    """Fixed modules are imported under their own paths, so that they find their data. No bytecode is cached."""
    get_code, get_script_code = SourceFileLoader.get_code, vars(runpy)["_get_code_from_file"]

    def compile_fixed(path: str) -> CodeType | None:
        data = overlay.get(os.path.realpath(path))
        return None if data is None else compile(data, path, "exec", dont_inherit=True)

    def get_fixed_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        return compile_fixed(loader.path) or get_code(loader, name)

    SourceFileLoader.get_code = get_fixed_code  # type: ignore[method-assign,assignment]
    # A spawned worker loads the main script through `runpy.run_path`.
    vars(runpy)["_get_code_from_file"] = lambda path, *args: (
        compile_fixed(path) or get_script_code(path, *args)
    )


def _monitor_code(overlay: dict[str, bytes], fixed_copy: FixedCopy, access: FileAccess) -> None:
    monitoring = sys.monitoring
    tool = next(candidate for candidate in _TOOL_IDS if monitoring.get_tool(candidate) is None)
    paths: dict[CodeType, str] = {}
    resolve, disable = cache(os.path.realpath), monitoring.DISABLE

    def on_start(code: CodeType, offset: int) -> Any:
        if sys.is_finalizing():
            return disable
        frame = sys._getframe(1)
        with suppress(OSError):
            # cloudpickle replaces `co_filename`.
            name = frame.f_globals.get("__file__") if code.co_filename.startswith("<") else code.co_filename
            if isinstance(name, str) and (path := resolve(name)) in overlay:
                paths[code] = path
                monitoring.set_local_events(tool, code, monitoring.events.LINE)
        if not WRITER_NAME.search(code.co_name):
            return disable
        if _is_active:
            access.handle_writer_call(frame)
        return None

    def on_line(code: CodeType, line: int) -> Any:
        if not sys.is_finalizing():
            fixed_copy.append_log("lines", f"{paths[code]}:{line}")
        return disable

    monitoring.use_tool_id(tool, "heldout measure")
    monitoring.register_callback(tool, monitoring.events.PY_START, on_start)
    monitoring.register_callback(tool, monitoring.events.LINE, on_line)
    monitoring.set_events(tool, monitoring.events.PY_START)
