"""Concrete evaluation: Python's own operators and pure functions, applied to constants."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from heldout.gaps import GapReason
from heldout.static.interpreter.containers import (
    MAX_DEPTH,
    MAX_ITEMS,
    Container,
    Dictionary,
    Sequence,
    SequenceKind,
)
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.objects import EnumMember, ExceptionValue
from heldout.static.interpreter.paths import OptionValue
from heldout.static.interpreter.values import (
    MAX_STRING_LENGTH,
    Call,
    Constant,
    Value,
    create_unknown_string,
)

MAX_INTEGER = 10**18
_SEQUENCE_KINDS: dict[type, SequenceKind] = {list: "list", tuple: "tuple", set: "set", frozenset: "set"}
_FORMATTING = frozenset({"format", "join", "mod", "str"})
_WIDE_FIELD = re.compile(r"\d{4}|\*")


class NotConstant(Exception):
    pass


def to_python(value: Value, options: list[OptionValue], depth: int = MAX_DEPTH) -> Any:
    """Convert a value, adding the options that it depends on to `options`. Raises `NotConstant`."""
    value = value.resolve()
    if isinstance(value, Constant):
        if isinstance(value, OptionValue):
            options.append(value)
        if isinstance(value, EnumMember) and isinstance(value.value, tuple):
            raise NotConstant
        return value.value
    if isinstance(value, Container) and (size := len(value.content.items or value.content.entries)) > 8:
        depth = min(depth, 2 if size > 40 else 3)  # shared members make the expansion exponential
    if depth and isinstance(value, Sequence) and not value.is_open:
        items = [to_python(item, options, depth - 1) for item in value.items]
        return tuple(items) if value.kind == "tuple" else set(items) if value.kind == "set" else items
    if depth and isinstance(value, Dictionary) and not (value.is_open or value.content.optional_keys):
        return {to_python(k, options, depth - 1): to_python(v, options, depth - 1) for k, v in value.pairs}
    raise NotConstant


def from_python(result: Any, create_scalar: Callable[[Any], Value] = Constant) -> Value:
    if kind := _SEQUENCE_KINDS.get(type(result)):
        items = sorted(result, key=repr) if kind == "set" else result
        return Sequence((from_python(item, create_scalar) for item in items[: MAX_ITEMS + 1]), kind)
    if isinstance(result, dict):
        return Dictionary(
            (from_python(key), from_python(item, create_scalar)) for key, item in result.items()
        )
    if isinstance(result, (str, bytes)) and len(result) > MAX_STRING_LENGTH:
        return create_unknown_string()
    if isinstance(result, PurePosixPath) and len(str(result)) > MAX_STRING_LENGTH:
        return create_unknown_string()
    if isinstance(result, int) and abs(result) > MAX_INTEGER:
        raise NotConstant
    if result is None or isinstance(result, (str, bytes, int, float, complex, PurePosixPath)):
        return create_scalar(result)
    raise NotConstant


def fold_constants(context: Context, name: str, function: Callable[..., Any], call: Call) -> Value | None:
    """Apply a pure function. Returns None unless the arguments are constants that it accepts."""
    options: list[OptionValue] = []
    try:
        args = [to_python(value, options) for value in call.args]
        kwargs = {keyword: to_python(value, options) for keyword, value in call.kwargs.items()}
        result = function(*args, **kwargs)
        if not options:
            return from_python(result)
        if name in _FORMATTING and any(option.is_placeholder for option in options):
            return None
        terms = [value.resolve().term for value in call.values]

        def derive_option(scalar: Any) -> Value:
            symbol = context.domain.create_symbol(is_integer=type(scalar) is int)
            symbol.set_term(context.intern(name, *terms, *([] if scalar is result else [scalar])))
            symbol.name = options[0].option.name
            return OptionValue(context.paths, scalar, options[0].option, symbol)

        return from_python(result, derive_option)
    except NotConstant:
        return None
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        if not options:
            raise_if_handled(context, type(error).__name__)
        return None


def is_handled(context: Context, class_name: str) -> bool:
    return any(catches(ExceptionValue(class_name)) for catches in context.handlers)


def raise_if_handled(context: Context, class_name: str, *args: Value) -> None:
    """Raise an implicit exception. One that nothing catches is more likely an imprecision, so it is ignored."""
    if context.handlers and is_handled(context, class_name):
        context.raise_exception(ExceptionValue(class_name, args))


def fail(context: Context, class_name: str, call: Call) -> Value:
    """Raise an implicit exception if it is handled, and otherwise return an unknown value."""
    raise_if_handled(context, class_name, *call.args[:1])
    return context.create_unknown(GapReason.UNKNOWN_VALUE, call.node)


def check_format(template: Any) -> Any:
    """Refuse a format specification that could allocate a very long string."""
    if isinstance(template, str) and any(map(_WIDE_FIELD.search, re.findall(r"[%:][^\s}a-zA-Z]*", template))):
        raise NotConstant
    return template
