"""Handlers for the calls that split, resample or wrap rows."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from heldout.runtime.instrumentation.network_records import (
    PartitionRecord,
    hash_index_set,
)
from heldout.runtime.instrumentation.object_registry import Dataset
from heldout.runtime.instrumentation.recorder import RECORDER, Call, HandlerSteps
from heldout.runtime.instrumentation.records import (
    Folds,
    ResampleRecord,
    SplitRecord,
    Subset,
    Token,
)
from heldout.runtime.integrations.arguments import (
    create_argument_getter,
    fingerprint_rows,
    get_named_arguments,
    get_positional_argument,
)
from heldout.runtime.integrations.declaration_handlers import record_groups_and_times
from heldout.runtime.integrations.estimators import find_callee, get_attributes
from heldout.runtime.integrations.handler_names import Handler
from heldout.runtime.integrations.networks.custom_datasets import read_indices
from heldout.runtime.integrations.repetitions import RECORDED_ITERATIONS, RepetitionFilter, is_small_array
from heldout.tables.adapters import Positions, create_view
from heldout.tables.arrays import sort_unique
from heldout.tables.background import call_in_background
from heldout.tables.fingerprints import Fingerprints, is_worth_threads
from heldout.tables.labels import find_label_feature, summarize_labels
from heldout.tables.table import ColumnFingerprints, Table, read_sample

_MAX_NESTED_FOLDS = 20


def _register_inputs(arrays: Sequence[Any]) -> dict[int, Table]:
    """Return the tables among the aligned `arrays`, by index. Single columns are a fallback."""
    views = {index: view for index, array in enumerate(arrays) if (view := create_view(array))}
    size = next(iter(views.values())).size if views else 0
    indices = [index for index, view in views.items() if view.size == size and view.width > 1]
    if 0 in views and (not indices or views[0].is_text):
        indices = sorted({0, *indices})
    return {index: table for index in indices if (table := RECORDER.registry.register_table(arrays[index]))}


def _are_large_arrays(arrays: Sequence[Any]) -> bool:
    return all(type(array) is np.ndarray for array in arrays) and any(
        view and is_worth_threads(view) for view in map(create_view, arrays)
    )


def _create_subset(inputs: dict[int, Table], outputs: Sequence[Any], positions: Positions | None) -> Subset:
    registry = RECORDER.registry
    tables = [
        registry.register_table(outputs[index])
        if positions is None
        else registry.register_subset(parent, positions, outputs[index])
        for index, parent in inputs.items()
        if index < len(outputs)
    ]
    return Subset(positions, tuple(filter(None, tables)), _fingerprint_single_columns(outputs, inputs))


def _fingerprint_single_columns(
    outputs: Sequence[Any], inputs: dict[int, Table]
) -> tuple[ColumnFingerprints, ...]:
    views = (create_view(output) for index, output in enumerate(outputs) if index not in inputs)
    with np.errstate(all="ignore"):
        return tuple(
            ColumnFingerprints.from_sample(read_sample(view)[0], view.size)
            for view in views
            if view and view.size
        )


def _match_positions(parent: Fingerprints, queries: Fingerprints) -> Positions:
    """Return the position of each of `queries` in `parent`, or -1. Equal rows are assigned round-robin."""
    order = np.argsort(parent, kind="stable")
    query_order = np.argsort(queries, kind="stable")
    sorted_parent, sorted_queries = parent[order], queries[query_order]
    first, end = (
        sorted_parent.searchsorted(sorted_queries),
        sorted_parent.searchsorted(sorted_queries, "right"),
    )
    occurrence = np.arange(len(sorted_queries)) - sorted_queries.searchsorted(sorted_queries)
    matches = np.minimum(first + occurrence % np.maximum(end - first, 1), len(sorted_parent) - 1)
    positions = np.empty(len(sorted_queries), np.int64)
    positions[query_order] = np.where(end > first, order[matches], -1)
    return positions


def handle_split(call: Call) -> HandlerSteps:
    arrays = call.args or list(call.kwargs.values())
    for array in arrays:
        record_groups_and_times(call, array)
    call.nested_handlers = (Handler.FOLDS,)
    if _is_sklearn(call) and _are_large_arrays(arrays):  # it only reads them, so both can run at once
        inputs: dict[int, Table] = {}
        with call_in_background(lambda: inputs.update(_register_inputs(arrays))):
            result = yield
    else:
        inputs = _register_inputs(arrays)
        result = yield
    _record_index_split(call, result)
    if not _has_network_library():
        RECORDER.registry.get_extension(RepetitionFilter).count_split(call.stack)
    if not inputs or not isinstance(result, list | tuple) or len(result) < 2:
        return
    index, parent = next(iter(inputs.items()))
    views = [create_view(output) for output in result]
    # The subsets of the first array come first; their sizes add up to its row count.
    sizes = np.cumsum([view.size if view else 0 for view in views]).tolist()
    subset_count = sizes.index(parent.size) + 1 if parent.size in sizes[1:] else 2
    outputs = [result[subset_index::subset_count] for subset_index in range(subset_count)]
    positions: Sequence[Positions | None] = [None] * subset_count
    nested_positions = call.nested_results[0].positions[0] if call.nested_results else ()
    if [len(indices) for indices in nested_positions] == [
        view and view.size for view in views[:subset_count]
    ] and _is_sklearn(call):
        positions = nested_positions
    else:
        fingerprints = [
            output_fingerprints
            for subset_arrays in outputs
            for output in subset_arrays[index:][:1]
            if (output_fingerprints := fingerprint_rows(output)) is not None
        ]
        if (
            len(fingerprints) == subset_count
            and (all_positions := _match_positions(parent.exact, np.concatenate(fingerprints))).min() >= 0
        ):
            positions = np.split(
                all_positions, np.cumsum([len(fingerprint_array) for fingerprint_array in fingerprints[:-1]])
            )
    subsets = tuple(
        _create_subset(inputs, subset_arrays, subset_positions)
        for subset_arrays, subset_positions in zip(outputs, positions, strict=True)
    )
    shuffled = _may_shuffle(call) and positions[-1] is not None and bool((np.diff(positions[-1]) != 1).any())
    call.record(SplitRecord(RECORDER.registry.allocate_token(), tuple(inputs.values()), subsets, shuffled))


def _has_network_library() -> bool:
    return "torch" in sys.modules or "datasets" in sys.modules or "keras" in sys.modules


def _create_partition(
    token: Token, vectors: Sequence[Positions], shuffled: bool, by_splitter: bool
) -> PartitionRecord:
    return PartitionRecord(
        token, tuple(map(hash_index_set, vectors)), tuple(map(len, vectors)), shuffled, by_splitter
    )


def _record_index_split(call: Call, result: Any) -> None:
    """Record a split of row indices, by which the program may select from a dataset."""
    if _has_network_library() and isinstance(result, list | tuple) and len(result) > 1:
        first, second = map(read_indices, result[:2])
        if first is not None and second is not None and len(sort_unique(second)) == len(second):
            shuffled = _may_shuffle(call) and bool((np.diff(second) < 0).any())
            call.record(
                _create_partition(RECORDER.registry.allocate_token(), (first, second), shuffled, False)
            )


def _is_sklearn(call: Call) -> bool:
    """Another function may use a splitter internally, and then reorder or modify the rows."""
    return call.watched.callee is not None and call.watched.callee.name.startswith("sklearn.")


def _may_shuffle(call: Call) -> bool:
    return call.watched.callee is not None and "shuffles" in call.watched.callee.traits


def handle_folds(call: Call) -> HandlerSteps:
    splitter, arguments = call.args[0], get_named_arguments(call)
    callee, attributes = find_callee(splitter), get_attributes(splitter)
    traits = callee.traits if callee else frozenset()
    shuffled = "groups" not in traits and ("shuffles" in traits or attributes.get("shuffle") is True)
    groups = fingerprint_rows(arguments.get("groups")) if callee and "groups" not in traits else None
    outer, stack, registry = call.outer, call.stack, RECORDER.registry
    inputs = {} if outer else _register_inputs([get_positional_argument(call, 1)])
    if inputs:
        record_groups_and_times(call, get_positional_argument(call, 1))
    token, features, fold_count = registry.allocate_token(), get_positional_argument(call, 1), 0
    may_repeat = inputs and groups is None and is_small_array(features) and not _has_network_library()
    copied_features = features.copy() if may_repeat else None
    yield

    def pass_to_outer_call(fold: Any) -> None:
        assert outer is not None
        nested_positions = outer.nested_results[0].positions if outer.nested_results else ()
        if len(nested_positions) < _MAX_NESTED_FOLDS:
            outer.nested_handlers = ()  # later splitters belong to the estimators inside
            outer.nested_results[:] = [Folds((*nested_positions, _get_fold_indices(fold)), shuffled, groups)]

    def record_fold(fold: Any) -> None:
        if RECORDER.logs and _has_network_library():
            RECORDER.add(stack, _create_partition(token, _get_fold_indices(fold), shuffled, True))
        if RECORDER.logs and inputs:
            subsets = tuple(
                Subset(indices, (registry.register_subset(inputs[0], indices),))
                for indices in _get_fold_indices(fold)
            )
            RECORDER.add(stack, SplitRecord(token, (inputs[0],), subsets, shuffled, True, groups))

    def record_or_defer_fold(fold: Any) -> None:
        nonlocal fold_count
        fold_count += 1
        is_deferred = False
        if RECORDER.logs and copied_features is not None and fold_count > RECORDED_ITERATIONS:
            fold = _get_fold_indices(fold)
            repetitions = registry.get_extension(RepetitionFilter)
            is_deferred = repetitions.defer_fold(stack, copied_features, fold, partial(record_fold, fold))
        if not is_deferred:
            record_fold(fold)

    call.on_item = pass_to_outer_call if outer else record_or_defer_fold


def _get_fold_indices(fold: Any) -> tuple[Positions, Positions]:
    arrays = [
        np.asarray(indices.tolist() if type(indices).__name__ == "Tensor" else indices) for indices in fold
    ]
    train, held_out = (np.flatnonzero(indices) if indices.dtype == bool else indices for indices in arrays)
    return train.astype(np.int32), held_out.astype(np.int32)


def _handle_resampling(
    call: Call, sampler_name: str, arrays: Sequence[Any], has_copies: bool
) -> HandlerSteps:
    inputs = _register_inputs(arrays)
    result = yield
    outputs = result if isinstance(result, list | tuple) and len(arrays) > 1 else [result]
    if not inputs:
        return
    index, parent = next(iter(inputs.items()))
    if (
        index >= len(outputs)
        or (fingerprints := fingerprint_rows(outputs[index])) is None
        or not len(fingerprints)
    ):
        return
    positions = _match_positions(parent.exact, fingerprints)
    if positions.min() >= 0:
        subset = _create_subset(inputs, outputs, positions)
    else:
        tables = [RECORDER.registry.register_table(outputs[index], derived_from=parent)]
        subset = Subset(positions, tuple(filter(None, tables)), _fingerprint_single_columns(outputs, inputs))
    has_copies = has_copies and (int(positions.min()) < 0 or len(np.unique(positions)) < len(positions))
    call.record(ResampleRecord(sampler_name, tuple(inputs.values()), subset, bool(has_copies)))


def handle_resample(call: Call) -> HandlerSteps:
    return _handle_resampling(call, call.watched.name, call.args, has_copies=True)


def handle_shuffle(call: Call) -> HandlerSteps:
    return _handle_resampling(call, call.watched.name, call.args, has_copies=False)


def handle_fit_resample(call: Call) -> HandlerSteps:
    callee = find_callee(call.args[0])
    has_copies = callee is None or callee.effect == "pipeline" or "copies" in callee.traits
    return _handle_resampling(
        call,
        type(call.args[0]).__name__,
        [get_positional_argument(call, 1), get_positional_argument(call, 2)],
        has_copies,
    )


def handle_dataset(call: Call) -> HandlerSteps:
    get_argument = create_argument_getter(call)
    features, labels = get_argument("features"), get_argument("labels")
    table = RECORDER.registry.register_table(features)
    dataset = Dataset(
        table, summarize_labels(labels), find_label_feature(features, labels, RECORDER.header_names)
    )
    container = call.args[0]
    yield
    RECORDER.registry.datasets.set(container, dataset)
