"""The methods of strings, paths and numbers."""

from pathlib import PurePosixPath
from string import Formatter
from typing import Any

from heldout.static.interpreter.constants import NotConstant, check_format, fold_constants
from heldout.static.interpreter.containers import Container, Sequence
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.values import (
    MAX_STRING_LENGTH,
    NONE,
    Call,
    Constant,
    PartialString,
    Value,
    concatenate_strings,
    get_constant,
    get_text,
)

_SAME_PATH = frozenset({"resolve", "absolute", "expanduser", "as_posix"})
_PURE_PATH_METHODS = frozenset({"joinpath", "with_name", "with_stem", "with_suffix", "relative_to", "match"})
_PADDING = frozenset({"center", "ljust", "rjust", "zfill", "expandtabs", "to_bytes"})


def _format_partially(template: str, call: Call) -> list[Value]:
    pieces: list[Value] = []
    positional = iter(call.args)
    for text, field, _, _ in Formatter().parse(template):
        pieces.append(Constant(text))
        if field is not None:
            given = (
                call.get(int(field))
                if field.isdecimal()
                else call.kwargs.get(field)
                if field
                else next(positional, None)
            )
            pieces.append((given or PartialString(((field,),), call.provenance)).resolve())
    return pieces


def call_method(context: Context, receiver: Value, name: str, call: Call) -> Value | None:
    constant, text = get_constant(receiver), get_text(receiver)
    is_path = isinstance(constant, PurePosixPath)
    if name in _SAME_PATH and text is not None:
        return Constant(text) if name == "as_posix" and is_path else receiver

    def apply(owner: Any, *args: Any, **kwargs: Any) -> Any:
        if name in _PADDING and any(isinstance(width, int) and width > MAX_STRING_LENGTH for width in args):
            raise NotConstant
        if name.startswith("format"):
            check_format(owner)
            if any(
                set(field or "") & set(".[") or "{" in (spec or "")
                for _, field, spec, _ in Formatter().parse(owner)
            ):
                raise NotConstant  # such a field reads attributes, or takes its width from an argument
        return getattr(owner, name)(*args, **kwargs)

    is_pure = name in _PURE_PATH_METHODS if is_path else hasattr(constant, name) and not name.startswith("_")
    if is_pure and (
        folded := fold_constants(context, name, apply, Call(call.node, [receiver, *call.args], call.kwargs))
    ):
        return folded
    if text is None:
        return None
    if name == "format":
        try:
            pieces = (
                _format_partially(constant, call) if isinstance(constant, str) else [receiver, *call.values]
            )
        except ValueError:
            return None
        return context.domain.format_string(concatenate_strings(pieces), pieces)
    if name == "joinpath":
        return concatenate_strings([receiver, *(value.resolve() for value in call.args)], "/")
    if name == "join" and isinstance(parts := call.get(0), Sequence) and not parts.is_open:
        pieces = parts.resolve_items()
        if not any(isinstance(piece, Container) for piece in pieces):
            return context.domain.format_string(concatenate_strings(pieces, text), pieces)
    if name in ("mkdir", "touch", "unlink"):
        return NONE
    if name.endswith("with") or name.startswith(("is", "find", "count", "index")):
        result = context.domain.create_symbol(receiver.provenance)
        result.set_term(context.intern(name, receiver.term, *(value.term for value in call.args)))
        return result
    if name in ("join", "split", "rsplit", "splitlines") or not hasattr(str, name):
        return None
    derived = concatenate_strings(
        [receiver, PartialString((context.intern(name, *(value.term for value in call.args)),))]
    )
    return derived
