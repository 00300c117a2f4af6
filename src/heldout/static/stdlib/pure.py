"""Pure functions, which are evaluated when their arguments are constants."""

import json
import math
import posixpath
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from heldout.static.interpreter.constants import check_format, fold_constants
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.values import NONE, Call, Constant, Value, concatenate_strings


def _fold(name: str, function: Callable[..., Any], fallback: Model | None = None) -> Model:
    def model(context: Context, call: Call) -> Value | None:
        special = f"__{name}__"
        if isinstance(receiver := call.get(0), Instance) and receiver.cls.find(special):
            return context.call_method(receiver, special, call.with_args())
        return fold_constants(context, name, function, call) or (fallback and fallback(context, call))

    return model


def _join_path(context: Context, call: Call) -> Value:
    pieces = [value.resolve() for value in call.args]
    return context.domain.format_string(concatenate_strings(pieces, "/"), pieces)


def _get_parent(context: Context, call: Call) -> Value:
    return _join_path(context, call.with_args(*call.args[:1], Constant("..")))


def _get_argument(context: Context, call: Call) -> Value:
    return call.get(0) or NONE


def _round(number: Any, digits: int | None = None) -> Any:
    return round(number, digits if digits is None else max(digits, -100))


_BUILTINS: tuple[Callable[..., Any], ...] = (int, float, abs, divmod, ord, chr, repr, hex, bin)
MODELS: dict[str, Model] = {
    **{function.__name__: _fold(function.__name__, function) for function in _BUILTINS},
    **{
        f"math.{name}": _fold(name, getattr(math, name))
        for name in ("ceil", "floor", "sqrt", "log", "log2", "exp")
    },
    **{f"os.path.{name}": _fold(name, getattr(posixpath, name)) for name in ("split", "splitext")},
    **{f"os.path.{name}": _get_argument for name in ("abspath", "realpath", "expanduser")},
    "os.path.normpath": _fold("normpath", posixpath.normpath, _get_argument),
    "format": _fold(
        "format", lambda value, specification="": format(value, check_format(f":{specification}")[1:])
    ),
    "json.dumps": _fold("dumps", lambda value: json.dumps(value)),
    **{
        f"pathlib.{name}": _fold("path", PurePosixPath, _join_path)
        for name in ("Path", "PurePath", "PosixPath")
    },
    "round": _fold("round", _round),
    "str": _fold("str", str, lambda context, call: _join_path(context, call.with_args(*call.args[:1]))),
    "json.loads": _fold("json", lambda text: json.loads(text)),
    "os.fspath": _fold("str", str, _get_argument),
    "os.getcwd": lambda context, call: Constant("."),
    "pathlib.Path.cwd": lambda context, call: Constant(PurePosixPath()),
    "os.path.join": _fold("join", posixpath.join, _join_path),
    "os.path.basename": _fold("basename", posixpath.basename, _get_argument),
    "os.path.dirname": _fold("dirname", posixpath.dirname, _get_parent),
}
