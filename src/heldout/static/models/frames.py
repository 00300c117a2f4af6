"""The methods that frames, arrays, tensors and data sets share. A library model of a method overrides these."""

import ast
import re
from collections.abc import Callable, Iterable

from heldout.static.domain import choices, scoring, selection, splitting, statistics, storage, training
from heldout.static.domain.arithmetic import apply_unary
from heldout.static.domain.coercion import combine_values, get_element, select_row_source, to_data
from heldout.static.domain.concatenation import concatenate_columns, concatenate_rows, merge_frames
from heldout.static.domain.context import DomainContext, get_first_argument
from heldout.static.domain.data import (
    OPAQUE,
    ROW,
    SCALAR,
    SUMMARY,
    TABLE,
    Data,
    create_integer,
    create_scalar,
)
from heldout.static.domain.marks import (
    DESCENDING,
    Column,
    ExportMark,
    ResampleMark,
    Reshuffle,
    StepMark,
    TimeOrderMark,
    get_column_mark,
)
from heldout.static.domain.scores import Score
from heldout.static.domain.subscripts import apply_callables, mark_blanked_rows
from heldout.static.domain.views import Grouped, get_column_names
from heldout.static.interpreter.containers import Dictionary, Sequence, create_tuple
from heldout.static.interpreter.objects import ExternalMethod, Function, NativeFunction, Partial
from heldout.static.interpreter.provenance import NO_PROVENANCE, filter_marks, remove_marks
from heldout.static.interpreter.values import (
    NONE,
    Call,
    External,
    Value,
    collect_provenance,
    get_constant,
    get_text,
)
from heldout.static.models import expressions, indices, loading, queries, row_selection
from heldout.trace import role_in_name

type Method = Callable[[DomainContext, Data, str, Call], Value]

AUGMENTATION_NAME = re.compile(
    r"flip|mirror|rotat|rot90|augment|pitch_?shift|time_?stretch|(time|freq\w*)_?mask", re.IGNORECASE
)
# Their arguments describe a shape or a type, and shape no value.
SAME_CONTENT = frozenset({
    "copy", "to_numpy", "tolist", "to_list", "astype", "reshape", "ravel", "flatten", "squeeze", "unsqueeze", "view",
    "reset_index", "dropna", "drop_duplicates", "toarray", "todense", "tocsr", "tocsc", "to", "cuda", "cpu", "numpy",
    "detach", "float", "long", "double", "clone", "to_frame", "to_pandas", "as_matrix", "contiguous", "view_as", "type",
    "type_as", "expand_as", "reshape_as",
    "batch", "prefetch", "cache", "repeat", "lazy", "collect", "compute", "round", "to_dict", "sort_index", "nonzero",
    "drop_nulls", "drop_nans", "cast", "rechunk", "to_series", "to_torch", "to_jax", "to_arrow", "to_dicts", "rows",
    "convert_dtypes", "infer_objects", "set_sorted", "to_records", "repeat_interleave",
})  # fmt: skip
# They change values and keep the columns as they are.
_SAME_COLUMNS = frozenset({
    "fillna", "replace", "clip", "where", "mask", "abs", "add", "sub", "subtract", "mul", "multiply", "div", "divide",
    "pow", "interpolate", "ffill", "bfill", "fill_nan", "combine_first", "map", "with_row_index", "to_dummies",
    "forward_fill", "backward_fill",
})  # fmt: skip
_MESSAGE = re.compile(r"[:.!,] |\n")
_CALLABLES = (Function, Partial, ExternalMethod, External, NativeFunction)
# The future values of these are known in advance.
_CALENDAR_COLUMN = re.compile(
    r"holiday|week_?(day|end)|(work|business)_?day|day_?of_?(week|month|year)", re.IGNORECASE
)
_LAGS = ("shift", "diff", "pct_change")
_WINDOW_PREFIXES = ("rolling_", "ewm_")  # polars has a method for each statistic of a window
_EVALUATING = frozenset(
    {"select", "with_columns", "with_columns_seq"}
)  # they evaluate expressions themselves
# polars' names for the methods of pandas.
_SYNONYMS = {
    "arg_max": "argmax", "arg_min": "argmin", "arg_sort": "argsort", "cum_sum": "cumsum", "nan_max": "max",
    "nan_min": "min", "approx_quantile": "quantile", "select_seq": "select", "get_column": "get", "join_asof": "join",
    "is_between": "between", "group_by_dynamic": "resample", "map_batches": "pipe",
}  # fmt: skip


def call_method(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    name = _SYNONYMS.get(name, name)
    if name not in _EVALUATING:
        call = expressions.evaluate_arguments(context, data, call)
    method = _METHODS.get(name) or (_lag if name.startswith(_WINDOW_PREFIXES) else _call_default)
    result = method(context, data, name, call)
    if isinstance(result, Data) and get_constant(call.kwargs.get("inplace")) is True:
        data.replace_in_place(context.heap, result)
        return NONE
    return result


def _call_default(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    if data.kind <= OPAQUE and (scored := scoring.guess_metric_by_name(context, f"{data.name}.{name}", call)):
        context.modify(data).provenance |= scored.provenance
        return scored
    if (
        data.kind == OPAQUE
        and call.values
        and not call.provenance
        and (part := _find_requested_part(context, data, name, call))
    ):
        return part
    if name == "update" and data.is_counter:
        return statistics.update_counter(context, call, data)
    if name in ("update", "add") and data.kind <= OPAQUE and (scores := filter_marks(call.provenance, Score)):
        context.modify(data).provenance |= frozenset(scores)  # a running average
    given = select_row_source(call.values) if data.is_unknown_instance else None
    if given is not None and given.kind >= ROW and given.rows.sources.isdisjoint(data.rows.sources):
        return given.erase_columns(data.collect_provenance())  # a tokenizer that was built from a file
    result = combine_values([data, *call.values])
    if data.is_unknown_instance:
        result.rows = context.create_unknown_subset(data.rows, name)
    elif data.kind == OPAQUE and data.gap and result.kind == TABLE:
        result.add_provenance(
            frozenset({data.gap})
        )  # an unknown object may learn from the rows that it is given
    if data.kind > SUMMARY and name not in _SAME_COLUMNS and data.column is None:
        result.has_known_columns = False
    if result.kind > SUMMARY and name in ("div", "divide"):
        result.add_provenance(
            NO_PROVENANCE.union(
                *(value.magnitude_provenance for value in call.values if isinstance(value, Data))
            )
        )
    result.is_sorted, result.is_cumulative = data.is_sorted, name == "cumsum"
    result.is_augmented |= bool(AUGMENTATION_NAME.search(name)) or (
        name == "roll" and bool(get_constant(call.get(1, "dims")))
    )
    if name in ("sub_", "div_", "mul_", "add_") and data.kind >= OPAQUE:
        context.modify(data).add_provenance(call.provenance)
    if (
        name == "unfold"
        and data.kind > SUMMARY
        and get_constant(call.get(0)) == 0
        and get_constant(call.get(2, "step")) == 1
    ):
        result.kind = TABLE
        result.add_provenance(context.create_time_order(call.node, context.quote(call.node)))
    if name == "abs":
        result.set_term(context.interpreter.intern(name, data.term))
    return result


def _find_requested_part(context: DomainContext, data: Data, name: str, call: Call) -> Data | None:
    """`dataset.get_split("test")`, `spark.read.csv("train.csv")`."""
    text = get_text(call.values[0])
    if text is None or name in _SAME_COLUMNS:
        return None
    if ("." in text or "/" in text) and not _MESSAGE.search(text):
        return loading.read_rows(context, call, OPAQUE)
    return selection.select_named_part(context, call.node, data, text) if role_in_name(text) else None


def _repeats_rows(data: Data, call: Call) -> bool:
    """`index.repeat(2)`, `array.repeat(2, axis=0)` and `tensor.repeat(2, 1)`, but not a data set's `repeat`."""
    counts = [get_constant(count) for count in call.args]
    tiles_rows = counts[1:] == [1] and type(counts[0]) is int and counts[0] > 1
    is_along_rows = get_constant(call.get(1, "axis", "dim")) == 0
    return (data.kind == TABLE and (data.holds_positions or tiles_rows)) or (data.is_table and is_along_rows)


def _mark_export(context: DomainContext, call: Call, data: Data, is_to_file: bool) -> Data:
    if context.interpreter.observed:
        data = data.copy()
        data.add_provenance(frozenset({ExportMark(context.locate(call.node), is_to_file)}))
    return data


def _keep_content(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    if get_constant(call.kwargs.get("keep")) is False:  # how rows are subtracted from a concatenation
        return selection.select_remainder(context, call.node, data)
    result = data.copy()
    if name in ("repeat", "repeat_interleave") and _repeats_rows(data, call):
        return splitting.oversample(context, call, data)
    if name in ("to_dict", "to_dicts"):
        result = _mark_export(context, call, result, is_to_file=False)
    result.is_renumbered |= name == "reset_index"
    if name == "cache":
        result.provenance = remove_marks(result.provenance, Reshuffle)
    if name == "reshape":
        first = call.get(0)
        shape = first.items if isinstance(first, Sequence) else call.args
        if len(shape) > 2 and get_constant(shape[0]) == -1 and get_constant(shape[1]) != 1:
            result = data.erase_columns()  # each group of rows becomes one sequence
            steps = [
                step for step in filter_marks(result.provenance, StepMark) if step.group_keys is not None
            ]
            orders = [order for order in filter_marks(result.provenance, TimeOrderMark) if order.is_grouped]
            result.provenance = result.provenance.difference(steps, orders)
    result.is_sorted, result.is_list = data.is_sorted, name in ("tolist", "to_list")
    return result


def _reduce(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    if expressions.is_expression(data):
        return expressions.reduce(context, data, name, call)
    if name == "unique" and data.is_frame:
        return data.copy()  # polars drops the duplicate rows
    positional = call.get(int(name == "quantile")) if name not in ("corr", "corrwith") else None
    is_axis = isinstance(positional, Sequence) or type(get_constant(positional)) is int
    axis = call.get(None, "axis", "dim") or (positional if is_axis else None)
    return statistics.reduce(context, call, name, data, axis, learns=name == "sem")


def _apply(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    function, interpreter = get_first_argument(call, "func", "arg"), context.interpreter
    if not isinstance(function, _CALLABLES):
        if name in ("agg", "aggregate"):
            return statistics.reduce(context, call, "mean", data, call.kwargs.get("axis"))
        return _call_default(context, data, name, call)
    if data.library_object is not None and len(call.args) == 2:
        return interpreter.call(External("map"), call)  # a pool of workers
    is_by_row = get_constant(call.get(1, "axis")) in (1, "columns")
    takes_columns = data.is_frame or bool(data.columns) or (name == "transform" and data.view_of is not None)
    is_whole = name == "pipe" or (name in ("apply", "transform", "agg") and takes_columns and not is_by_row)
    extra = call.kwargs.get("args")
    further = call.args[1:] if name == "pipe" else extra.items if isinstance(extra, Sequence) else []
    keywords = {key: value for key, value in call.kwargs.items() if key not in ("axis", "args", "func")}
    result = interpreter.call(
        function, Call(call.node, [data.derive() if is_whole else get_element(data), *further], keywords)
    )
    if name == "pipe":
        return result
    is_table = isinstance(result, Data) and result.kind == TABLE
    if is_whole and not is_table:
        return result
    if is_whole or not is_by_row or (isinstance(result, Data) and result.columns):
        added = result.collect_provenance() - (data.collect_provenance() if is_whole else NO_PROVENANCE)
        applied = data.derive(remove_marks(added, Column))
        applied.has_known_columns &= is_whole or data.column is not None
        return applied
    per_row = Data(data.kind, result.collect_provenance(), data.rows)
    per_row.column = ""
    return per_row


def _submit(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    """The future of an unknown executor stands for its result."""
    if not isinstance(function := call.get(0), _CALLABLES):
        return _call_default(context, data, name, call)
    return context.interpreter.call(function, Call(call.node, call.args[1:], call.kwargs))


def _rank(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    is_result = scoring.list_predictions(data) or scoring.is_score(data)
    if is_result or context.grouping is not None or get_constant(call.get(0, "axis")) in (1, "columns"):
        return _call_default(context, data, name, call)
    return data.derive(statistics.learn(context, call, name, data))


def _blank_rows(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    """`labels.mask(is_test)` hides the held-out rows from later statistics."""
    call = Call(call.node, [apply_callables(context, data, one, call.node) for one in call.args], call.kwargs)
    result, hidden = _call_default(context, data, name, call), call.get(0, "cond")
    if isinstance(result, Data) and isinstance(hidden, Data) and len(call.values) == 1:
        hidden = hidden if name == "mask" else apply_unary(ast.Invert(), hidden)
        result.add_provenance(mark_blanked_rows(context, hidden))
    return result


def _evaluate(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    is_expression = get_text(call.get(0, "expr")) is not None
    return (queries.evaluate if is_expression else _call_default)(context, data, name, call)


def _create_bins(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    return data.derive(statistics.learn(context, call, name, data))


def _fill_null(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    result = combine_values([data, *call.values])
    result.column = data.column
    if (strategy := get_constant(call.get(1, "strategy"))) in ("mean", "max", "min"):
        result.add_provenance(statistics.learn(context, call, strategy, data))
    return result


def _may_be_zero(number: Value | None) -> bool:
    """Whether `number` is 0, or the variable of a loop over a constant range that starts at 0."""
    if isinstance(number, Data) and isinstance(number.counter_range, tuple) and number.term is number:
        return number.counter_range[:2] == ("range", 0)
    return bool(get_constant(number) == 0)


def _lag(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    if get_constant(call.kwargs.get("axis")) == 1:
        return data.erase_columns()
    periods = call.get(0, "periods", "n")
    if name == "shift" and _may_be_zero(periods):
        return data.copy()
    is_negative = (
        periods.is_negative
        if isinstance(periods, Data)
        else isinstance(get_constant(periods), int) and get_constant(periods) < 0
    )
    looks_ahead = is_negative if name in _LAGS else get_constant(call.kwargs.get("center")) is True
    looks_ahead &= not (data.column and _CALENDAR_COLUMN.search(data.column))
    looks_ahead |= to_data(call.get(0, "window")).type_name.endswith("FixedForwardWindowIndexer")
    order = context.create_time_order(
        call.node, context.quote(call.node), looks_ahead and DESCENDING not in data.provenance
    )
    # A shifted column, or a window that ends one row early, no longer holds the value of its own row.
    excludes_own_row = name == "shift" or get_constant(call.kwargs.get("closed")) == "left"
    result = data.erase_columns(order) if excludes_own_row else data.derive(order)
    result.column = None if data.column is None else ""
    result.has_known_columns = data.column is not None
    return Grouped(result, frozenset(), is_window=True) if name in ("rolling", "expanding", "ewm") else result


def _sort(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    result = data.derive()
    result.is_sorted, result.layout = True, ()
    result.provenance = choices.select_score_column(data, call.get(0, "by")) - {DESCENDING}
    # Of several keys, the last orders the rows within a series.
    ascending, descending = (
        get_constant(flags.items[-1] if isinstance(flags, Sequence) and flags.items else flags)
        for flags in (call.kwargs.get("ascending"), call.kwargs.get("descending"))
    )
    if data.kind == TABLE and (ascending is False or descending is True):
        result.provenance |= {DESCENDING}
    return result


def _iterate_rows(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    item: Value = get_element(data)
    if name in ("items", "iteritems") and data.kind > SUMMARY and data.column is None:
        item = create_tuple(create_scalar(), data.erase_columns())
    elif name != "itertuples":
        item = create_tuple(create_integer(item.provenance if data.kind <= SUMMARY else NO_PROVENANCE), item)
    return Sequence([item], is_open=True)


def _split(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    given = call.get(0, "X")
    if data.kind == OPAQUE and isinstance(given, Data) and given.kind >= OPAQUE:
        return splitting.iterate_folds(context, data, call, given)  # an unknown splitter
    return _call_default(context, data, name, call)


def _shuffle(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    shuffled = splitting.shuffle(data)
    # Only tf.data takes the size of a buffer, and it draws a new order each time unless told not to.
    is_buffered = data.labels is not None and call.get(0, "buffer_size") is not None
    if is_buffered and get_constant(call.get(2, "reshuffle_each_iteration")) is not False:
        shuffled.add_provenance(frozenset({Reshuffle(context.locate(call.node))}))
    return shuffled


def _propagate_backward(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    losses = (
        value
        for value in (data, *call.args)
        if isinstance(value, Data) and value.provenance and value.kind != OPAQUE
    )
    training.propagate_backward(
        context, scoring.reduce_residuals(context, call.node, next(losses, data).provenance), call
    )
    return NONE


def _write(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    path = get_first_argument(call, "path", "path_or_buf", "file", "fname", "excel_writer", "dataset_path")
    data = _mark_export(context, call, data, is_to_file=path is not None)
    if name == "to_hdf":
        storage.store_entry(context, call.node, path, call.get(1, "key") or NONE, data)
    elif get_constant(call.kwargs.get("mode")) == "a" and path:
        storage.append_rows(context, call.node, path, data)
    else:
        storage.write_file(context, call.node, path, data)
    return data.erase_columns()


def _append(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    other = to_data(call.get(0))
    are_data_sets = name == "concatenate" and data.kind == other.kind == OPAQUE
    if data.kind == TABLE or (other.kind == TABLE and data.kind != OPAQUE) or are_data_sets:
        return concatenate_rows(context, call.node, [data, other])
    context.modify(data).provenance |= other.collect_provenance()
    return data


def _merge(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    if data.kind == SCALAR:
        return combine_values(call.values)
    merged = merge_frames(data, to_data(call.get(0, "right", "other")))
    subtracts = "indicator" in call.kwargs or str(get_constant(call.kwargs.get("how"))).endswith(
        ("anti", "semi")
    )
    return selection.select_remainder(context, call.node, merged) if subtracts else merged


def _group(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    by = Sequence(call.args) if name == "group_by" and len(call.args) > 1 else call.get(0, "by")
    return Grouped(
        data,
        frozenset(
            get_column_names(by) or [mark.name for mark in filter_marks(collect_provenance([by]), Column)]
        ),
    )


def tabulate(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    """`pivot_table` and `crosstab` set columns against one another."""
    if get_constant(call.get(None, "aggfunc")) in ("first", "last"):
        return data.erase_columns()  # it only reshapes
    related = frozenset(
        column
        for value in (*call.args, *(call.kwargs.get(key, NONE) for key in ("index", "columns", "values")))
        for column in get_column_names(value) or filter(None, [to_data(value).column])
    )
    return Data(SUMMARY, statistics.learn(context, call, name, data, related))


def _transpose(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    transposed = data.erase_columns()
    if not call.args:  # pieces that were stacked as rows become columns
        transposed.provenance = remove_marks(transposed.provenance, ResampleMark)
    return transposed


def _rename(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    mapping = call.get(None, "columns")
    if not data.is_frame or not isinstance(mapping, Dictionary) or mapping.is_open:
        return data.erase_columns()
    names = {old: get_constant(new) for old, new in mapping.get_keywords().items()}
    if len(names) < len(mapping.pairs) or not all(isinstance(new, str) for new in names.values()):
        return data.erase_columns()
    renamed = data.derive()
    renamed.remove_columns(names)
    for old, new in names.items():
        if old not in data.dropped:
            renamed.write_column(new, data.read_column(old) - {get_column_mark(old)})
    return renamed


def _set_index(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    names = get_column_names(call.get(0, "keys"))
    if not data.is_frame or names is None:
        return data.erase_columns()
    indexed = data.derive()
    indexed.remove_columns(names)
    return indexed


def _update(context: DomainContext, data: Data, name: str, call: Call) -> Value:
    if data.is_frame:
        context.modify(data).add_provenance(frozenset(filter_marks(call.provenance, StepMark)))
    return _call_default(context, data, name, call)


def _create_table(*entries: tuple[Method, str | Iterable[str]]) -> dict[str, Method]:
    return {
        name: method
        for method, names in entries
        for name in (names.split() if isinstance(names, str) else names)
    }


_METHODS = _create_table(
    (_keep_content, SAME_CONTENT),
    (_reduce, statistics.LEARNING_REDUCTIONS | statistics.OTHER_REDUCTIONS | {"len", "n_unique", "sem"}),
    (row_selection.drop, "drop remove_columns drop_columns"),
    (row_selection.pop, "pop"),
    (row_selection.assign, "assign insert"),
    (row_selection.sample, "sample"),
    (row_selection.test_rows, "isnull isna is_null notnull notna is_not_null isin is_in between eq ne"),
    (row_selection.test_rows, "contains startswith endswith duplicated"),
    (row_selection.take_end, "head tail take skip limit nlargest nsmallest"),
    (row_selection.select, "get select filter select_dtypes reindex"),
    (queries.select_rows, "query"),
    (_evaluate, "eval"),
    (row_selection.slice_by_length, "slice"),
    (row_selection.select_by_index, "index_select"),
    (
        row_selection.select_unknown_rows,
        "truncate between_time xs gather gather_every exceptAll shard rejection_resample",
    ),
    (expressions.call_method, "alias over exclude"),
    (expressions.add_columns, "with_columns with_columns_seq"),
    (_fill_null, "fill_null"),
    (_create_bins, "qcut bin_quantiles bin_ranks"),
    (lambda context, data, name, call: concatenate_columns([data, to_data(call.get(0))]), "hstack"),
    (
        _apply,
        "apply map transform applymap pipe progress_apply agg aggregate map_elements imap imap_unordered",
    ),
    (_submit, "submit"),
    (_rank, "rank"),
    (_blank_rows, "mask where"),
    (_lag, "shift diff pct_change rolling expanding ewm"),
    (_sort, "sort_values argsort sort"),
    (_iterate_rows, "iterrows itertuples items iteritems"),
    (_propagate_backward, "backward"),
    (_split, "split"),
    (_write, "to_csv to_parquet to_pickle to_feather to_json to_excel to_hdf tofile dump save save_to_disk"),
    (_write, "write_csv write_parquet write_ipc write_ndjson sink_csv sink_parquet"),
    (_append, "concatenate append vstack union"),
    (_group, "groupby group_by"),
    (tabulate, "pivot_table"),
    (_rename, "rename"),
    (_set_index, "set_index"),
    (_update, "update"),
    (_merge, "merge join"),
    (_shuffle, "shuffle"),
    (
        lambda context, data, name, call: selection.remove_rows(context, data, to_data(call.get(0))),
        "difference",
    ),
    (lambda context, data, name, call: Grouped(data, frozenset(), is_window=True), "resample"),
    (
        lambda context, data, name, call: indices.permute(
            context, call, draws=name == "choice", replaces=True
        ),
        "permutation choice",
    ),
    (
        lambda context, data, name, call: data.erase_columns(),
        "melt pivot stack unstack",
    ),
    (_transpose, "transpose"),
    (row_selection.compare, "lt le gt ge not_"),
    (row_selection.filter_by_predicates, "remove"),
    (
        lambda context, data, name, call: splitting.split_into_dictionary(context, call, data),
        "train_test_split",
    ),
    (
        lambda context, data, name, call: splitting.split_by_lengths(
            context, call, data, call.get(0, "weights"), call.get(1, "seed")
        ),
        "randomSplit",
    ),
    (lambda context, data, name, call: create_integer(), "size dim numel"),
)
