"""Kedro: nodes exchange named data sets, which the catalog and the parameters supply where no node does.

A pipeline is a list of nodes. It is run when a function that nothing calls, such as `create_pipeline`, returns it.
"""

from copy import copy

from heldout.gaps import GapReason
from heldout.static.domain.coercion import get_keywords
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import Data
from heldout.static.domain.naming import name_rows
from heldout.static.domain.views import get_column_names
from heldout.static.interpreter.containers import Container, Dictionary, Sequence, create_dictionary
from heldout.static.interpreter.imports import find_member
from heldout.static.interpreter.objects import Scope
from heldout.static.interpreter.subscripts import get_item
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_constant
from heldout.static.models.workflows.objects import read_yaml
from heldout.static.models.workflows.registry import Model

type _Ports = dict[int | str | None, str]  # data set names by position or keyword; None is a sole output

_PARAMETER_PREFIX = "params:"
_TABLE_LIBRARIES = ("pandas.", "polars.", "spark.", "dask.", "geopandas.", "ibis.")


class _Node(Value):
    def __init__(self, function: Value, inputs: _Ports, outputs: _Ports, call: Call, scope: Scope) -> None:
        self.function, self.inputs, self.outputs = function, inputs, outputs
        self.call, self.scope = call, scope  # of its declaration


def _parse_ports(value: Value | None) -> _Ports:
    """A name that is not a constant becomes "", which no data set has."""
    if isinstance(value, Dictionary):
        return {key: get_constant(name.resolve(), "") for key, name in value.get_keywords().items()}
    if isinstance(value, Sequence):
        return {index: get_constant(name, "") for index, name in enumerate(value.resolve_items())}
    return {} if get_constant(value or NONE, "") is None else {None: get_constant(value, "")}


def _create_node(context: DomainContext, call: Call) -> Value:
    inputs, outputs = _parse_ports(call.get(1, "inputs")), _parse_ports(call.get(2, "outputs"))
    return _Node(call.get(0, "func") or NONE, inputs, outputs, call, context.interpreter.scope)


def _list_nodes(value: Value | None) -> list[_Node]:
    leaves = value.collect_leaves() if isinstance(value, Container) else [value]
    return list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, _Node)))


def _parse_mapping(value: Value | None, prefix: str = "") -> dict[str, str]:
    """`inputs`, `outputs` and `parameters` list the names that keep their meaning, or map them to others."""
    names = {name: get_constant(other, "") for name, other in get_keywords(value).items()}
    names = names or {name: name for name in get_column_names(value) or ()}
    return {
        prefix + name.removeprefix(prefix): prefix + other.removeprefix(prefix)
        for name, other in names.items()
    }


def _create_pipeline(context: DomainContext, call: Call) -> Value:
    namespace = get_constant(call.get(None, "namespace"))
    if get_constant(call.get(None, "prefix_datasets_with_namespace")) is False:
        namespace = None
    mapping = _parse_mapping(call.get(None, "parameters"), _PARAMETER_PREFIX)
    mapping |= _parse_mapping(call.get(None, "inputs")) | _parse_mapping(call.get(None, "outputs"))

    def rename(name: str) -> str:
        if name in mapping or not namespace or name in ("", "parameters"):
            return mapping.get(name, name)
        prefix = _PARAMETER_PREFIX * name.startswith(_PARAMETER_PREFIX)
        return f"{prefix}{namespace}.{name.removeprefix(prefix)}"

    nodes = list(map(copy, _list_nodes(call.get(0, "nodes", "pipe"))))
    for node in nodes:
        node.inputs, node.outputs = (
            {key: rename(name) for key, name in ports.items()} for ports in (node.inputs, node.outputs)
        )
    return Sequence(nodes)


def _find_pipelines(context: DomainContext, call: Call) -> Dictionary:
    """Call `create_pipeline` of each package in the project's `pipelines` directory."""
    interpreter = context.interpreter
    directory = interpreter.main.path.parent
    directory = directory.parent if directory.parent.name == "pipelines" else directory / "pipelines"
    pipelines: dict[str, Value] = {}
    for file in sorted(directory.glob("*/pipeline.py")):
        module = interpreter.importer.find_file(str(file), interpreter.main)
        if (
            module
            and module is not interpreter.main
            and (create := find_member(interpreter, module, "create_pipeline", set()))
        ):
            pipelines[file.parent.name] = interpreter.call(create, call.with_args())
    return create_dictionary(pipelines)


def _read_configuration(context: DomainContext, prefix: str) -> dict[str, Value]:
    """Merge the files of the environments `base` and `local` whose name or directory starts with `prefix`."""
    invocation = context.interpreter.invocation
    files = invocation.repository.list_files("yaml", invocation.consulted)
    for project in context.interpreter.main.path.parents:
        environments = project / "conf" / "base", project / "conf" / "local"
        if selected := [
            file
            for environment in environments
            for file in files
            if file.is_relative_to(environment)
            and any(part.startswith(prefix) for part in file.relative_to(environment).parts)
        ]:
            return {
                key: value
                for file in selected
                for key, value in get_keywords(read_yaml(context, file)).items()
            }
    return {}


class _Runner:
    def __init__(self, context: DomainContext, nodes: list[_Node]) -> None:
        self._context = context
        self._catalog, self._parameters = (
            _read_configuration(context, prefix) for prefix in ("catalog", "parameters")
        )
        self._values: dict[str, Value] = {}
        self._producers: dict[str, _Node] = {}
        self._pending: dict[_Node, None] = {}
        for node in nodes:
            # A node that writes the output of an earlier one belongs to an alternative pipeline.
            outputs = [_remove_transcoding(name) for name in node.outputs.values() if name]
            if self._producers.keys().isdisjoint(outputs):
                self._producers |= dict.fromkeys(outputs, node)
                self._pending[node] = None

    def run(self) -> None:
        while self._pending:
            self._run_node(next(iter(self._pending)))

    def _run_node(self, node: _Node) -> None:
        interpreter = self._context.interpreter
        del self._pending[node]
        for name in node.inputs.values():
            if (producer := self._producers.get(_remove_transcoding(name))) in self._pending:
                self._run_node(producer)
        outer_scope, interpreter.scope = interpreter.scope, node.scope
        try:
            inputs = {key: self._load(name, node.call) for key, name in node.inputs.items()}
            args = [value for key, value in inputs.items() if not isinstance(key, str)]
            kwargs = {key: value for key, value in inputs.items() if isinstance(key, str)}
            result = interpreter.call(node.function, Call(node.call.node, args, kwargs))
            for key, name in node.outputs.items():
                output = (
                    result
                    if key is None
                    else interpreter.paths.distribute(
                        get_item, interpreter, result, Constant(key), node.call.node
                    )
                )
                name_rows(name.rpartition(".")[2], output)
                self._values[_remove_transcoding(name)] = output
        finally:
            interpreter.scope = outer_scope

    def _load(self, name: str, call: Call) -> Value:
        key = _remove_transcoding(name)
        if name == "parameters":
            return create_dictionary(self._parameters)
        value = (
            self._get_parameter(name)
            if name.startswith(_PARAMETER_PREFIX)
            else self._values.get(key)
            if name
            else None
        )
        value = value or self._read_dataset(name, call)
        if value is None:
            return self._context.create_unknown(call.node, reason=GapReason.UNKNOWN_ARGUMENT, subject=name)
        name_rows(key.rpartition(".")[2], value)
        return value.copy() if isinstance(value, Data) else value  # a node cannot change another's input

    def _get_parameter(self, name: str) -> Value | None:
        """A dot separates nested keys, and may also be part of a key."""
        entries, key = self._parameters, name.removeprefix(_PARAMETER_PREFIX)
        while key not in entries and "." in key:
            first, _, key = key.partition(".")
            entries = get_keywords(entries.get(first))
        return entries.get(key)

    def _read_dataset(self, name: str, call: Call) -> Value | None:
        entry = get_keywords(self._catalog.get(name))
        if "type" not in entry:
            return None
        is_table = any(library in get_constant(entry["type"], "") for library in _TABLE_LIBRARIES)
        path = entry.get("filepath")
        path = path if isinstance(path, Constant) else Constant(name)
        return self._context.interpreter.call(
            External("pandas.read_csv" if is_table else "joblib.load"), call.with_args(path)
        )


def _remove_transcoding(name: str) -> str:
    """`rows@spark` and `rows@pandas` are one data set."""
    return name.partition("@")[0]


def run_pipelines(context: DomainContext, result: Value, call: Call) -> None:
    """Run the nodes in `result`, with those of the project's other pipelines that are discovered."""
    if nodes := _list_nodes(result):
        if context.interpreter.main.path.name == "pipeline.py":
            nodes += _list_nodes(_find_pipelines(context, call))
        _Runner(context, nodes).run()


MODELS: dict[str, Model] = {
    "kedro.*.node": _create_node,
    "kedro.*.Node": _create_node,
    "kedro.*.pipeline": _create_pipeline,
    "kedro.*.Pipeline": _create_pipeline,
    "kedro.*.find_pipelines": _find_pipelines,
}
