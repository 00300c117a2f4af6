"""Helpers that build the objects of a framework."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import create_scalar
from heldout.static.interpreter.containers import Sequence, create_dictionary
from heldout.static.interpreter.objects import Namespace, NativeFunction
from heldout.static.interpreter.values import NONE, Call, Constant, Value


def return_argument(context: DomainContext, call: Call) -> Value:
    return next(iter(call.values), NONE)


def create_options(context: DomainContext, call: Call) -> Value:
    """Return an object that has the keywords of `call` as attributes."""
    options = Namespace()
    options.slots = dict(call.kwargs)
    return options


def get_option(options: Value | None, name: str) -> Value | None:
    options = options and options.resolve()
    option = options.slots.get(name) if isinstance(options, Namespace) else None
    return option and option.resolve()


def create_callable(run: Callable[[Call], Value], /, *chained: str, **members: Value) -> NativeFunction:
    """The `chained` methods set options that change no data, and return the callable."""
    created = NativeFunction(run, is_method=True)
    created.slots = dict.fromkeys(chained, NativeFunction(lambda call: created)) | members
    return created


def _convert(node: Any) -> Value:
    """A string with an interpolation is unknown."""
    if isinstance(node, dict):
        return create_dictionary({str(key): _convert(item) for key, item in node.items()})
    if isinstance(node, list):
        return Sequence(map(_convert, node))
    is_known = node is None or isinstance(node, (int, float)) or (isinstance(node, str) and "${" not in node)
    return Constant(node) if is_known else create_scalar()


def read_yaml(context: DomainContext, file: Path) -> Value:
    return _convert(context.interpreter.invocation.read_document(file))
