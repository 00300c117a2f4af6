"""Ray Data. A function that is mapped over batches or groups is analysed once, for all the rows."""

from heldout.static.domain import splitting
from heldout.static.domain.coercion import get_element, get_keywords, is_given, to_data
from heldout.static.domain.concatenation import concatenate_rows
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import TABLE, Data
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.objects import Class, create_native_object
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value
from heldout.static.models import frames
from heldout.static.models.workflows.registry import RAY_DATASET, Model

_UNCHANGED = frozenset({"materialize", "repartition", "randomize_block_order", "iterator"})
_CONVERTING = frozenset(
    {"to_pandas", "take_all", "iter_rows", "iter_batches", "iter_torch_batches", "to_tf", "to_torch"}
)
_SYNONYMS = {
    "random_shuffle": "shuffle",
    "select_columns": "select",
    "random_sample": "sample",
    "take_batch": "head",
}


def _to_dataset(value: Value | None) -> Data:
    dataset = to_data(value).derive()
    dataset.kind, dataset.type_name = TABLE, RAY_DATASET
    return dataset


def _map(context: DomainContext, table: Data, call: Call, is_by_row: bool = False) -> Value:
    interpreter, function = context.interpreter, call.get(0, "fn") or NONE

    def create_call(prefix: str, *first: Value) -> Call:
        args = call.get(None, f"{prefix}_args")
        further = args.items if isinstance(args, Sequence) else ()
        return Call(call.node, [*first, *further], get_keywords(call.get(None, f"{prefix}_kwargs")))

    if isinstance(function, Class):
        function = interpreter.call(function, create_call("fn_constructor"))
    result = interpreter.call(
        function, create_call("fn", get_element(table) if is_by_row else table)
    ).resolve()
    if isinstance(result, Data) and result.kind == TABLE:
        return _to_dataset(result)
    return _to_dataset(table.erase_columns(result.collect_provenance()))


def _split(context: DomainContext, table: Data, call: Call) -> Value:
    options = {"test_size": call.get(0, "test_size"), "random_state": call.get(None, "seed")}
    keywords = {key: value for key, value in options.items() if value}
    keywords["shuffle"] = Constant(is_given(call.get(None, "shuffle")))
    parts = context.interpreter.call(
        External("sklearn.model_selection.train_test_split"), Call(call.node, [table], keywords)
    )
    return Sequence(map(_to_dataset, parts.items)) if isinstance(parts, Sequence) else parts


def call_method(context: DomainContext, dataset: Data, name: str, call: Call) -> Value:
    table = dataset.derive()
    table.type_name = ""
    if name in _CONVERTING:
        return table
    if name in _UNCHANGED:
        return dataset.derive()
    if name in ("map", "map_batches", "flat_map"):
        return _map(context, table, call, is_by_row=name != "map_batches")
    if name == "groupby":
        return create_native_object(map_groups=lambda inner: _map(context, table, inner))
    if name == "train_test_split":
        return _split(context, table, call)
    if name in ("split_proportionately", "split_at_indices") and isinstance(cuts := call.get(0), Sequence):
        lengths = Sequence([*cuts.items, NONE])
        parts = splitting.split_by_lengths(context, call, table, lengths, Constant(name))
        return Sequence(map(_to_dataset, parts.items)) if isinstance(parts, Sequence) else parts
    if name == "union":
        return _to_dataset(concatenate_rows(context, call.node, [table, *map(to_data, call.args)]))
    result = frames.call_method(context, table, _SYNONYMS.get(name, name), call)
    return _to_dataset(result) if isinstance(result, Data) and result.kind == TABLE else result


def _read(context: DomainContext, call: Call) -> Value:
    return _to_dataset(
        context.interpreter.call(External("pandas.read_csv"), call.with_args(*call.values[:1]))
    )


_FORMATS = ("csv", "parquet", "json", "text", "images", "numpy", "tfrecords", "binary_files", "sql")
_CONTAINERS = ("pandas", "numpy", "items", "arrow", "huggingface", "torch")
MODELS: dict[str, Model] = {
    **{f"ray.data.read_{name}": _read for name in _FORMATS},
    **{f"ray.data.from_{name}": lambda context, call: _to_dataset(call.get(0)) for name in _CONTAINERS},
}
