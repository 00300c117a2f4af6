"""Binds the words of a launch command to declared parameters, for every command-line library."""

import ast
import re
from collections.abc import Callable, Iterable
from collections.abc import Sequence as AbstractSequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from heldout.gaps import GapReason
from heldout.launches.invocation import POSITIONAL
from heldout.launches.shell import UNKNOWN_TEXT
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.paths import OptionValue
from heldout.static.interpreter.values import TRUE, Call, Constant, Symbol, Value, get_constant, get_text

LAUNCHER_ATTRIBUTE = "__heldout_launcher__"  # of a function: what calls it with its command line
_FLAG = re.compile(r"--?[^\W\d]")
_LITERALS = {"true": True, "false": False, "none": None, "null": None}


@dataclass(eq=False)
class Parameter(Value):
    name: str
    flags: AbstractSequence[str]  # empty for a positional parameter
    node: ast.AST
    default: Value | None = None  # None if the parameter is required
    convert: Callable[[str], Value] = Constant
    switch: Value | None = None  # the value that the flag sets, if it takes no word
    is_list: bool = False
    implicit: Value = TRUE  # the value where the flag is given without its word

    @property
    def label(self) -> str:
        """The name by which a note refers to the option."""
        return max(self.flags, key=lambda flag: flag.startswith("--"), default=self.name)


def parse_literal(word: str) -> Any:
    for convert in (int, float):
        with suppress(ValueError):
            return convert(word)
    return _LITERALS.get(word.lower(), word)


def convert_literal(word: str) -> Value:
    return Constant(parse_literal(word))


def create_converter(context: Context, converter: Value, call: Call) -> Callable[[str], Value]:
    return lambda word: context.call(converter, call.with_args(Constant(word)))


def list_texts(values: Iterable[Value]) -> list[str]:
    return [text for value in values if (text := get_text(value.resolve()))]


def create_unknown_argument(context: Context, name: str, node: ast.AST) -> Value:
    symbol = context.create_unknown(GapReason.UNKNOWN_ARGUMENT, node, name)
    symbol.name = name
    return symbol


def _normalize_flag(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def _find_parameter(by_flag: dict[str, Parameter], flag: str, allows_prefixes: bool) -> Parameter | None:
    if (name := _normalize_flag(flag)) in by_flag or not (allows_prefixes and flag.startswith("--")):
        return by_flag.get(name)
    matches = {parameter for own, parameter in by_flag.items() if own.startswith(name)}
    return matches.pop() if len(matches) == 1 else None


def _match_words(
    parameters: AbstractSequence[Parameter], words: AbstractSequence[str], allows_prefixes: bool
) -> dict[Parameter, list[str]]:
    by_flag = {_normalize_flag(flag): parameter for parameter in parameters for flag in parameter.flags}
    given: dict[Parameter, list[str]] = {}
    positional: list[str] = []
    index = 0
    while index < len(words):
        word, index = words[index], index + 1
        if not _FLAG.match(word):
            positional.append(word)
            continue
        flag, separator, inline = word.partition("=")
        parameter, values = _find_parameter(by_flag, flag, allows_prefixes), [inline] * bool(separator)
        takes_words = not separator and not (parameter and parameter.switch)
        while takes_words and index < len(words) and not _FLAG.match(words[index]):
            values.append(words[index])
            index, takes_words = index + 1, bool(parameter and parameter.is_list)
        if parameter:
            given[parameter] = [*given.pop(parameter, ()), *values]
    for parameter in parameters:
        if not parameter.flags and positional:
            count = len(positional) if parameter.is_list else 1
            given[parameter], positional = positional[:count], positional[count:]
    return given


def _convert_words(context: Context, parameter: Parameter, words: list[str]) -> Value:
    if any(UNKNOWN_TEXT in word for word in words):
        return create_unknown_argument(context, parameter.name, parameter.node)
    if parameter.is_list:
        return Sequence(map(parameter.convert, words))
    if parameter.switch:
        return convert_literal(words[-1]) if words else parameter.switch
    return parameter.convert(words[-1]) if words else parameter.implicit


def bind_words(
    context: Context,
    parameters: AbstractSequence[Parameter],
    words: AbstractSequence[str],
    *,
    allows_prefixes: bool = False,
) -> dict[str, Value]:
    """Return the value of each parameter by name. A constant is an option, so a test of it takes both branches."""
    invocation, values, first_by_name = context.invocation, dict[str, Value](), dict[str, Parameter]()
    for parameter in parameters:
        # With `--x` and `--no-x` for one destination, the first default counts.
        first = first_by_name.setdefault(parameter.name, parameter)
        known_flags = invocation.flags.get(first.label, ())
        invocation.flags[first.label] = list({*known_flags, *(parameter.flags or [POSITIONAL])})
        invocation.requires_arguments |= first.default is None
    for parameter, given in _match_words(parameters, words, allows_prefixes).items():
        values[parameter.name] = _convert_words(context, parameter, given)
        if parameter.is_list:
            invocation.decisive_options.add(parameter.label)
    for name, parameter in first_by_name.items():
        value = values.get(name) or parameter.default
        if value is None or get_constant(value, "") is None:
            invocation.missing_options.append(name)
        if type(value) is Constant or isinstance(value, OptionValue):
            value = context.create_option(parameter.label, get_constant(value), parameter.node)
        if isinstance(text := get_constant(value), str):
            invocation.option_texts[parameter.label] = text
        values[name] = value = value or create_unknown_argument(context, name, parameter.node)
        if isinstance(value, Symbol) and parameter.convert is Constant and not parameter.is_list:
            invocation.text_arguments.add(value.term)
    return values
