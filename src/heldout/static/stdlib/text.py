"""Parsers and templates, applied to constant strings: `re`, `string`, `tomllib` and others."""

import ast
import fnmatch
import re
import shlex
import string
import textwrap
import tomllib
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from heldout.static.interpreter.constants import NotConstant, fold_constants
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import Class, Instance, NativeFunction, create_native_object
from heldout.static.interpreter.values import (
    Call,
    Constant,
    External,
    Value,
    create_unknown_string,
    get_constant,
)

MAX_MATCH_STEPS = 10**7
STEPS_PER_STATEMENT = 10**4  # of the analysis budget
_SEARCH_FUNCTIONS = ("match", "fullmatch", "search")
_PATTERN_FUNCTIONS = (*_SEARCH_FUNCTIONS, "sub", "split", "findall")


def _check_pattern(context: Context, pattern: Any, texts: tuple[Any, ...]) -> None:
    """Refuse a search that could backtrack for long. Only single characters may be repeated."""
    if not isinstance(pattern, str) or re.search(r"\)[*+{]|\(\?[^P:]|\[\[|--|&&|~~|\|\||\d{4}", pattern):
        raise NotConstant
    length = max((len(text) for text in texts if isinstance(text, str)), default=0) + 1
    repeat_count, choice_count = sum(map(pattern.count, "*+{")), sum(map(pattern.count, "?|"))
    step_count = length ** (repeat_count + 1) * 2**choice_count
    if step_count > MAX_MATCH_STEPS or context.remaining_budget <= 0:
        raise NotConstant
    context.remaining_budget -= step_count // STEPS_PER_STATEMENT


def _apply_pattern(name: str, context: Context, call: Call) -> Value | None:
    matches: list[re.Match[str]] = []

    def apply(pattern: Any, *args: Any) -> Any:
        _check_pattern(context, pattern, args)
        if len(args) != 1 + (name == "sub"):
            raise NotConstant  # flags change the syntax of the pattern
        try:
            result = getattr(re.compile(pattern), name)(*args)
        except re.PatternError:
            raise NotConstant from None
        if isinstance(result, re.Match):
            matches.append(result)
            return True
        return result

    result = fold_constants(context, name, apply, call)
    if name in _SEARCH_FUNCTIONS and type(result) is not Constant:
        return None
    if not matches:
        return result
    cls = Class("Match", [External("re.Match")])
    for method in ("group", "groups", "groupdict", "start", "end", "span", "__getitem__"):
        cls.slots[method] = NativeFunction(_fold_method(context, getattr(matches[0], method)))
    return Instance(cls)


def _fold_method(context: Context, method: Callable[..., Any]) -> Callable[[Call], Value]:
    def fold(call: Call) -> Value:
        result = fold_constants(context, repr(method), method, call)
        return result or create_unknown_string(call.provenance)

    return fold


def _compile_pattern(context: Context, call: Call) -> Value | None:
    def apply(name: str, inner: Call) -> Value:
        return context.call(External(f"re.{name}"), Call(inner.node, call.args + inner.args, inner.kwargs))

    if len(call.values) != 1:
        return None
    return create_native_object(**{name: partial(apply, name) for name in _PATTERN_FUNCTIONS})


def _create_template(context: Context, call: Call) -> Value | None:
    if not isinstance(text := get_constant(call.get(0)), str):
        return None
    template = string.Template(text)
    return create_native_object(
        substitute=_fold_method(context, template.substitute),
        safe_substitute=_fold_method(context, template.safe_substitute),
    )


def _evaluate_literal(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except SyntaxError, MemoryError:
        raise NotConstant from None


def _fold(name: str, function: Callable[..., Any]) -> Model:
    return lambda context, call: fold_constants(context, name, function, call)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ast.literal_eval": _evaluate_literal,
    "fnmatch.fnmatch": fnmatch.fnmatchcase,
    "fnmatch.filter": fnmatch.filter,
    "distutils.util.strtobool": lambda text: int(text.lower() in ("y", "yes", "t", "true", "on", "1")),
    "re.escape": re.escape,
    "shlex.split": shlex.split,
    "textwrap.dedent": textwrap.dedent,
    "tomllib.loads": tomllib.loads,
}
MODELS: dict[str, Model] = {
    **{name: _fold(name, function) for name, function in _FUNCTIONS.items()},
    **{f"re.{name}": partial(_apply_pattern, name) for name in _PATTERN_FUNCTIONS},
    "re.compile": _compile_pattern,
    "string.Template": _create_template,
}
