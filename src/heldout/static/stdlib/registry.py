"""Finds the model of a function or a method. A module of models is imported on first use."""

from collections.abc import Mapping
from functools import cache, lru_cache
from importlib import import_module

from heldout.static.interpreter.calls import call_inherited_method
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import Class, Instance
from heldout.static.interpreter.values import Call, Constant, Value
from heldout.static.stdlib import dictionaries, options, sequences, strings

# The modules here that model each package. Builtins have the empty package name.
_MODULES = {
    "": ("builtins", "iterables", "lookup", "pure"),
    **dict.fromkeys(("contextlib", "functools", "operator", "typing", "abc", "unittest"), ("callables",)),
    **dict.fromkeys(
        ("attr", "attrs", "collections", "copy", "dataclasses", "enum", "types", "pickle", "weakref"),
        ("records",),
    ),
    **dict.fromkeys(("concurrent", "contextvars", "multiprocessing", "queue", "threading"), ("concurrency",)),
    **dict.fromkeys(("bisect", "heapq", "random"), ("ordering",)),
    **dict.fromkeys(
        ("ast", "distutils", "fnmatch", "re", "shlex", "string", "textwrap", "tomllib"), ("text",)
    ),
    "asyncio": ("callables", "concurrency"),
    **dict.fromkeys(("json", "math", "pathlib"), ("pure",)),
    **dict.fromkeys(("argparse", "optparse"), ("argument_parser",)),
    "configparser": ("ini_files",),
    "itertools": ("iterables",),
    "os": ("pure", "options", "lookup"),
    **dict.fromkeys(("importlib", "inspect", "pkgutil", "pydoc", "pyrootutils", "rootutils"), ("lookup",)),
    "sys": ("options",),
}


_CONTAINER_CLASSES = frozenset({"str", "list", "tuple", "set", "dict", "collections.deque"})
_CONSTANTS = {
    "typing.TYPE_CHECKING": Constant(False),
    "os.sep": Constant("/"),
    "os.path.sep": Constant("/"),
    "os.pardir": Constant(".."),
    "math.inf": Constant(float("inf")),
}


@cache
def _load_models(package: str) -> Mapping[str, Model]:
    modules = (import_module(f"heldout.static.stdlib.{name}") for name in _MODULES.get(package, ()))
    return {name: model for module in modules for name, model in module.MODELS.items()}


@lru_cache(maxsize=4096)
def _find_model(name: str) -> Model | None:
    package, dot, _ = name.partition(".")
    is_builtin = not dot or package in ("dict", "str", "object")
    return (
        _load_models("" if is_builtin else package).get(name) if is_builtin or package in _MODULES else None
    )


class StandardLibrary:
    def has_function(self, name: str) -> bool:
        return _find_model(name) is not None

    def get_base_class(self, context: Context, name: str) -> Class | None:
        """Return a class that supplies the inherited members of the external class `name`."""
        if name != "argparse.ArgumentParser":
            return None
        from heldout.static.stdlib.argument_parser import create_base_class

        return create_base_class(context)

    def call_function(self, context: Context, name: str, call: Call) -> Value | None:
        if model := _find_model(name):
            return model(context, call)
        owner, _, method = name.rpartition(".")
        if owner in _CONTAINER_CLASSES and (receiver := call.get(0)):
            inner = Call(call.node, call.args[1:], call.kwargs)
            if isinstance(receiver, Instance) and receiver.payload:
                return call_inherited_method(context, receiver, method, inner)
            return context.call_method(receiver, method, inner)
        return None

    def call_method(self, context: Context, receiver: Value, name: str, call: Call) -> Value | None:
        if isinstance(receiver, Sequence):
            return sequences.call_method(context, receiver, name, call)
        if isinstance(receiver, Dictionary):
            return dictionaries.call_method(context, receiver, name, call)
        return strings.call_method(context, receiver, name, call)

    def get_attribute(self, context: Context, name: str) -> Value | None:
        return (
            options.get_argument_vector(context) if name == options.ARGUMENT_VECTOR else _CONSTANTS.get(name)
        )
