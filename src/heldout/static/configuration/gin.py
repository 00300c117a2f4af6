"""gin: configurable functions, and the bindings of their parameters."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from heldout.gaps import GapReason
from heldout.sources.documents import InvalidDocument, parse_document
from heldout.sources.gin import INCLUDE_PREFIX, REFERENCE_PREFIX
from heldout.static.configuration import files
from heldout.static.configuration.conversion import convert_document
from heldout.static.configuration.injection import inject_arguments
from heldout.static.interpreter.containers import MAX_DEPTH, Sequence, create_dictionary
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.heap import Record
from heldout.static.interpreter.objects import Class, ContextManager, Function, NativeFunction
from heldout.static.interpreter.paths import list_cases
from heldout.static.interpreter.values import (
    NONE,
    UNKNOWN_KEYWORDS,
    Call,
    Constant,
    External,
    Value,
    create_unknown_string,
    get_text,
)

MAX_INCLUDED_FILES = 50


class _Binding(Value):
    def __init__(self, data: Any, file_name: str) -> None:
        self.data, self.file_name = data, file_name


class _Configurable(NamedTuple):
    name: str
    qualifier: str  # its module or class, which tells it from others of its name
    function: Value


class _Gin:
    def __init__(self, context: Context) -> None:
        self.context, self.bindings = context, Record()  # by `scope/selector.parameter`
        self.configurables: list[_Configurable] = []
        self.scopes: list[str] = []
        self._remaining_files, self._depth = MAX_INCLUDED_FILES, 0

    def find_configurable(self, selector: str) -> _Configurable | None:
        *qualifiers, name = selector.split(".")
        named = [one for one in self.configurables if one.name == name]
        return next((one for one in named if qualifiers[-1:] == [one.qualifier]), named[0] if named else None)

    def add_bindings(self, document: Any, file_name: str, call: Call) -> None:
        for key, data in document.items() if isinstance(document, dict) else ():
            if key.startswith(INCLUDE_PREFIX):
                self.read_file(Constant(data), call)
            else:
                self.context.heap.write(self.bindings, key, _Binding(data, file_name))

    def read_file(self, path: Value, call: Call) -> None:
        self._remaining_files -= 1
        file = files.find_document(self.context, path, "gin", call) if self._remaining_files > 0 else None
        if file:
            self.add_bindings(self.context.invocation.read_document(file, "gin"), file.name, call)

    def run_in_scopes[T](self, scopes: list[str], run: Callable[[], T]) -> T:
        outer, self.scopes = self.scopes, scopes or self.scopes
        try:
            return run()
        finally:
            self.scopes = outer

    def evaluate(self, key: str, call: Call) -> Value:
        binding: Value | None = self.bindings.slots.get(key)
        self.context.remaining_budget -= 1  # macros of macros multiply
        if binding is None or self._depth > MAX_DEPTH or self.context.remaining_budget <= 0:
            return self.context.create_unknown(GapReason.UNKNOWN_VALUE, call.node, key)
        if not isinstance(binding := binding.resolve(), _Binding):
            return binding
        self._depth += 1
        try:
            return self._convert(binding.data, binding.file_name, key, call)
        finally:
            self._depth -= 1

    def _convert(self, data: Any, file_name: str, key: str, call: Call) -> Value:
        if isinstance(data, list):
            return Sequence(
                self._convert(item, file_name, f"{key}.{index}", call) for index, item in enumerate(data)
            )
        if isinstance(data, dict):
            return create_dictionary(
                {name: self._convert(item, file_name, f"{key}.{name}", call) for name, item in data.items()}
            )
        if not (isinstance(data, str) and data.startswith(REFERENCE_PREFIX)):
            return convert_document(self.context, data, file_name, call.node, key)
        self.context.invocation.decisive_options.add(key)
        sigil, reference = data[1], data[2:]
        if sigil == "%":
            return self.evaluate(reference, call)
        *scopes, selector = reference.removesuffix("()").split("/")
        found = self.find_configurable(selector)
        function = (
            found.function
            if found
            else self.context.create_unknown(GapReason.UNKNOWN_VALUE, call.node, selector)
        )

        def run(inner: Call) -> Value:
            return self.run_in_scopes(scopes, partial(self.context.call, function, inner))

        return (
            run(call.with_args()) if reference.endswith("()") else NativeFunction(run) if scopes else function
        )

    def supply(self, name: str, qualifier: str, missing: list[str], call: Call) -> dict[str, Value]:
        keys: dict[str, str] = {}
        for key in sorted(
            self.bindings.slots, key=lambda key: key.count("/")
        ):  # inner scopes take precedence
            *scopes, path = key.split("/")
            selector, _, parameter = path.rpartition(".")
            found = self.find_configurable(selector)
            if found and found[:2] == (name, qualifier) and scopes == self.scopes[: len(scopes)]:
                keys[parameter] = key
        supplied = {
            parameter: self.evaluate(key, call)
            for parameter, key in keys.items()
            if parameter not in call.kwargs
        }
        # Another file may bind the remaining parameters, so their defaults are options.
        if unbound := [parameter for parameter in missing if parameter not in keys]:
            supplied[UNKNOWN_KEYWORDS] = create_unknown_string()
            for parameter in unbound:
                self.context.invocation.flags[f"{name}({parameter}=...)"] = [f"{name}.{parameter}"]
        return supplied


def _get_state(context: Context) -> _Gin:
    state: _Gin = context.invocation.state.get("gin") or context.invocation.state.setdefault(
        "gin", _Gin(context)
    )
    return state


def _register(context: Context, target: Value, name: str | None, call: Call) -> Value:
    if not isinstance(target, Function | Class | External):
        return target
    state, name = _get_state(context), name or target.name.rpartition(".")[2]
    qualifier = (get_text(call.get(None, "module")) or context.scope.module.path.stem).rpartition(".")[2]
    wrapped = inject_arguments(context, target, partial(state.supply, name, qualifier))
    state.configurables.append(_Configurable(name, qualifier, wrapped))
    return wrapped


def _decorate(context: Context, call: Call, keeps_original: bool = False) -> Value:
    def decorate(name: str | None, inner: Call) -> Value:
        wrapped = _register(context, target := inner.get(0) or NONE, name, call)
        return target if keeps_original else wrapped

    first = call.get(0, "name_or_fn")
    if isinstance(first, Function | Class | External):
        return decorate(None, call.with_args(first))
    return NativeFunction(partial(decorate, get_text(first)))


def _list_items(given: Value | None) -> list[Value]:
    if isinstance(given, Sequence):
        return [case for item in given.items for case in list_cases(item)]
    return [] if given is None or (isinstance(given, Constant) and given.value is None) else [given]


def _parse_bindings(context: Context, given: Value | None, call: Call) -> Value:
    for item in _list_items(given):
        if isinstance(item, Constant) and isinstance(item.value, str):
            with suppress(InvalidDocument):
                document = parse_document(item.value.encode(errors="replace"), "gin")
                _get_state(context).add_bindings(document, "gin binding", call)
        elif get_text(item) is None and not isinstance(given, Sequence):
            _get_state(context).read_file(item, call)
    return NONE


def _parse_files(context: Context, call: Call) -> Value:
    for path in _list_items(call.get(0, "config_files", "config_file")):
        _get_state(context).read_file(path, call)
    bindings = call.get(1, "bindings")
    return _parse_bindings(context, bindings if isinstance(bindings, Sequence) else None, call)


def _bind_parameter(context: Context, call: Call) -> Value:
    if key := get_text(call.get(0, "binding_key")):
        context.heap.write(_get_state(context).bindings, key, call.get(1, "value"))
    return NONE


def _enter_scope(context: Context, call: Call) -> Value:
    state, name = _get_state(context), get_text(call.get(0, "name_or_scope")) or ""
    return ContextManager(
        lambda body: state.run_in_scopes([*state.scopes, *name.split("/")], partial(body, NONE))
    )


_FUNCTIONS: dict[str, Model] = {
    "configurable": _decorate,
    "register": partial(_decorate, keeps_original=True),
    "external_configurable": lambda context, call: _register(
        context, call.get(0, "fn_or_cls") or NONE, get_text(call.get(1, "name")), call
    ),
    **dict.fromkeys(("parse_config_file", "parse_config_files_and_bindings"), _parse_files),
    "parse_config": lambda context, call: _parse_bindings(context, call.get(0, "bindings"), call),
    "bind_parameter": _bind_parameter,
    "query_parameter": lambda context, call: _get_state(context).evaluate(
        (get_text(call.get(0)) or "").lstrip("%"), call
    ),
    "config_scope": _enter_scope,
}
MODELS = {f"{module}.{name}": model for module in ("gin", "gin.config") for name, model in _FUNCTIONS.items()}
