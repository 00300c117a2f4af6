"""Find the frames of the user's code that led to a call."""

import dis
import os
import re
import site
import sysconfig
from collections.abc import Iterator
from enum import Enum
from itertools import islice
from types import CodeType, FrameType
from typing import NamedTuple

from heldout.runtime.instrumentation.hooks import HIDDEN_FILE

WATCHED_PACKAGES = frozenset({"sklearn", "imblearn", "xgboost", "lightgbm", "catboost"})
# Modules of scikit-learn whose decorators and scorers only forward the user's call.
_PASSTHROUGH_MODULES = frozenset({"_set_output", "_available_if", "validation", "_scorer", "_response"})
CLOUDPICKLE_FILE = (
    "<dynamic-code>"  # the file name that cloudpickle gives to the functions that it sends to workers
)
_SITE_DIRECTORY = re.compile(r"[/\\](site|dist)-packages[/\\]")  # a `.pth` file or PYTHONPATH may add others
_INSTALL_DIRECTORIES = tuple(
    os.path.join(directory, "")
    for directory in (
        *map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib", "scripts")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        os.path.dirname(os.path.dirname(os.path.dirname(__file__))),  # the heldout package
    )
)


class CallSite(NamedTuple):
    """A call's position, read from its code object."""

    file: str
    line: int
    end_line: int
    end_offset: int | None  # in UTF-8 bytes
    function: str
    targets: tuple[str, ...] | None  # the names that the result is unpacked into; None if it is returned


Stack = tuple[CallSite, ...]  # the user's frames, innermost first


class _Owner(Enum):
    USER = 0
    WATCHED = 1
    OTHER = 2


class StackInspector:
    def __init__(self) -> None:
        self.user_packages: set[str] = set()  # treated as user code even if they are installed
        self.library_files: set[str] = set()  # those that are known to hold no user code
        # Keyed by id, because hashing a code object is linear in its size. The values prevent reuse of the ids.
        self._owners: dict[int, tuple[CodeType, _Owner]] = {}
        self._call_sites: dict[tuple[int, int], CallSite] = {}
        self._stacks: dict[tuple[tuple[int, int], ...], Stack] = {}

    def get_user_stack(self, frame: FrameType | None) -> Stack:
        """Return () if a watched library made the call, even through a callback of the user's."""
        frames: list[FrameType] = []
        while frame is not None:
            cached = self._owners.get(id(frame.f_code))
            owner = cached[1] if cached else self._classify_frame(frame)
            if owner is _Owner.USER:
                frames.append(frame)
            elif owner is _Owner.WATCHED:
                return ()
            frame = frame.f_back
        keys = tuple([(id(user_frame.f_code), user_frame.f_lasti) for user_frame in frames])
        if keys not in self._stacks:
            for key, user_frame in zip(keys, frames, strict=True):
                if key not in self._call_sites:
                    self._call_sites[key] = _create_call_site(user_frame)
            self._stacks[keys] = tuple(self._call_sites[key] for key in keys)
        return self._stacks[keys]

    def is_user_frame(self, frame: FrameType) -> bool:
        is_user_code = self._find_owner(frame) is _Owner.USER
        if not is_user_code and not (file := frame.f_code.co_filename).startswith("<"):
            self.library_files.add(file)
        return is_user_code

    def _classify_frame(self, frame: FrameType) -> _Owner:
        owner = self._find_owner(frame)
        self._owners[id(frame.f_code)] = frame.f_code, owner
        return owner

    def _find_owner(self, frame: FrameType) -> _Owner:
        file = frame.f_code.co_filename
        module = str(frame.f_globals.get("__name__")).split(".")
        module_file = str(frame.f_globals.get("__file__")) if file.startswith("<") else file
        package = (
            module[0] if module != ["__main__"] else str(frame.f_globals.get("__package__")).split(".")[0]
        )
        if file == HIDDEN_FILE or file.startswith("<frozen "):
            owner = _Owner.OTHER
        elif module[-1].startswith("test_") or package in self.user_packages:
            owner = _Owner.USER
        elif package in WATCHED_PACKAGES and module[-1] not in _PASSTHROUGH_MODULES:
            owner = _Owner.WATCHED
        else:
            is_installed = module_file.startswith(_INSTALL_DIRECTORIES) or _SITE_DIRECTORY.search(module_file)
            owner = _Owner.OTHER if is_installed else _Owner.USER
        return owner


def get_file_name(frame: FrameType) -> str:
    file = frame.f_code.co_filename
    if file == CLOUDPICKLE_FILE:
        file = str(frame.f_globals.get("__file__", file))
    return file if file.startswith("<") else os.path.abspath(file)


def _create_call_site(frame: FrameType) -> CallSite:
    code, file = frame.f_code, get_file_name(frame)
    line, end_line, _, end_offset = next(islice(code.co_positions(), frame.f_lasti // 2, None))
    line = line or code.co_firstlineno
    return CallSite(
        file, line, end_line or line, end_offset, code.co_name, _find_unpack_targets(code, frame.f_lasti)
    )


def _find_unpack_targets(code: CodeType, offset: int) -> tuple[str, ...] | None:
    """Read the targets from the bytecode, because the source may be unavailable."""
    bytecode = code.co_code
    skipped = ("CACHE", "EXTENDED_ARG")
    next_offset = next(
        (
            index
            for index in range(offset + 2, len(bytecode), 2)
            if dis.opname[bytecode[index]] not in skipped
        ),
        offset,
    )
    if dis.opname[bytecode[next_offset]] == "RETURN_VALUE":
        return None
    if dis.opname[bytecode[next_offset]] != "UNPACK_SEQUENCE":
        return ()
    return tuple(islice(_iterate_stored_names(code, next_offset), bytecode[next_offset + 1]))


def _iterate_stored_names(code: CodeType, offset: int) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.offset > offset and instruction.opname.startswith("STORE_"):
            names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            yield from (name or "" for name in names[: instruction.opname.count("STORE_")])
