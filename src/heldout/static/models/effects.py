"""The effects that a library model can name."""

from collections.abc import Callable

from heldout.gaps import Gap, GapReason
from heldout.libraries import Callee
from heldout.static.domain import (
    candidates,
    choices,
    epochs,
    implicit_scores,
    monitoring,
    scoring,
    splitting,
    statistics,
    training,
)
from heldout.static.domain.coercion import (
    combine_values,
    get_keywords,
    get_library_object,
    is_given,
    to_data,
    to_library_object,
)
from heldout.static.domain.concatenation import concatenate_rows
from heldout.static.domain.context import DomainContext, get_argument, get_first_argument
from heldout.static.domain.data import SUMMARY, TABLE, Data, create_scalar
from heldout.static.domain.marks import RepeatedShuffle, StepMark
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import Score
from heldout.static.domain.views import ColumnNames
from heldout.static.interpreter.containers import Container, Sequence, create_tuple
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.mutation import forget_order
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.provenance import filter_marks
from heldout.static.interpreter.values import NONE, Call, Constant, Value, collect_provenance, get_constant
from heldout.static.models import (
    construction,
    expressions,
    fallback,
    frames,
    indices,
    loading,
    row_selection,
    tuning,
    wrappers,
)
from heldout.static.models.arguments import select_variant

# How many arrays of scores a metric returns before its thresholds, where that is not 2.
_CURVE_COUNTS = {"metric_at_thresholds": 1, "confusion_matrix_at_thresholds": 4}


def apply_effect(context: DomainContext, callee: Callee, call: Call) -> Value:
    callee = select_variant(callee, call)
    context.has_restored_object |= callee.effect == "restore"
    result = _EFFECTS.get(callee.effect, _construct)(context, callee, call)
    if callee.effect == "load" and isinstance(result, Data) and "transform" in call.kwargs:
        result.add_provenance(
            frozenset(filter_marks(call.kwargs["transform"].collect_provenance(), StepMark))
        )
    if callee.returns:
        for value in result.items if isinstance(result, Sequence) else [result]:
            if isinstance(value, Data):
                value.type_name = callee.returns
    return result


def _construct(context: DomainContext, callee: Callee, call: Call) -> Value:
    created = candidates.create_library_object(context, callee.short_name, callee, call)
    if callee.effect == "splitter":
        first = to_data(call.get(0))
        if first.length_of or first.kind == TABLE or "n_folds" in call.kwargs:
            # The old `sklearn.cross_validation` splitters took the labels, or their number, and were iterated.
            created.args = []
            return splitting.iterate_folds(
                context, created, call, Data(TABLE, rows=first.length_of or first.rows)
            )
    return created


def _score(context: DomainContext, callee: Callee, call: Call) -> Value:
    model, given = (
        to_library_object(get_argument(call, callee, "model")),
        get_argument(call, callee, "features"),
    )
    predictions = get_argument(call, callee, "predictions")
    scored = (
        scoring.evaluate(context, call, model, given, callee.short_name)
        if model is not None and given is not None
        else scoring.apply_metric(context, callee.short_name, call, predictions)
        or implicit_scores.score_by_labels(context, callee.short_name, call, predictions)
    )
    if scored is None:
        if "loss" not in callee.traits:
            at, data = context.locate(call.node), to_data(predictions)
            mark = data.gap or data.rows.gap
            gap = mark.to_gap() if mark else Gap(GapReason.UNKNOWN_PREDICTIONS, at, callee.short_name)
            context.record_untraced_score(call.node, gap)
            if data.column is not None:  # the score of one feature may select it
                return Data(
                    SUMMARY, statistics.learn(context, call, callee.short_name, data, reads_labels=True)
                )
        return Data(SUMMARY)
    if "calibrates" in callee.traits:
        at, scores = context.locate(call.node), filter_marks(scored.provenance, Score)
        return create_scalar(
            frozenset({choices.record_choice(context, at, "threshold", f"`{callee.short_name}`", scores)})
        )
    if "thresholds" not in callee.traits:
        return scored
    for score in filter_marks(scored.provenance, Score):
        score.is_per_threshold = True
    thresholds = Data(SUMMARY)
    thresholds.holds_thresholds = True
    return create_tuple(
        *(scored.derive() for _ in range(_CURVE_COUNTS.get(callee.short_name, 2))), thresholds
    )


def _create_native_model(callee: Callee, call: Call) -> LibraryObject:
    """Return the model that `xgb.train` or `lgb.cv` builds from a dictionary of parameters."""
    parameters = get_argument(call, callee, "parameters")
    model = LibraryObject(callee.name.partition(".")[0], callee, [], get_keywords(parameters))
    if parameters is not None:
        model.provenance = (
            parameters.provenance if isinstance(parameters, Container) else parameters.collect_provenance()
        )
    return model


def _train(context: DomainContext, callee: Callee, call: Call) -> Value:
    model = _create_native_model(callee, call)
    training.record_fit(
        context, model, call, get_argument(call, callee, "features") or NONE, None
    ).name = callee.name
    wrappers.continue_training(model, call)
    model.result = monitoring.record_monitoring(context, model, call)
    monitoring.store_curves(context, call, model.result)
    return model


def _cross_validate(context: DomainContext, callee: Callee, call: Call) -> Value:
    model = to_library_object(get_argument(call, callee, "model")) or _create_native_model(callee, call)
    given, labels, splitter = (
        get_argument(call, callee, meaning) for meaning in ("features", "labels", "folds")
    )
    given = given or context.create_unknown(call.node)
    if frozen := wrappers.find_frozen_model(model):
        data = to_data(given)
        clone, held_out = (
            frozen,
            splitting.take_partition(data, splitting.create_fold(context, call, data, splitter)[1]),
        )
    else:
        clone, held_out = training.cross_validate(
            context, model, call, wrappers.apply_frozen_steps(model, given), labels, splitter
        )
    if fit_keywords := get_keywords(get_argument(call, callee, "extra")):
        monitoring.record_monitoring(context, clone, Call(call.node, [], fit_keywords))
    if "predicts" not in callee.traits:
        scored = scoring.evaluate(context, call, clone, held_out, callee.short_name)
        if is_given(call.kwargs.get("return_estimator")):
            scored.members = {"estimator": Sequence([clone], is_open=True)}
        return scored
    predicted = scoring.predict(context, clone, held_out, context.quote_argument(call, given))
    predicted.rows = to_data(given).rows
    return predicted


def _reduce(context: DomainContext, callee: Callee, call: Call) -> Value:
    name, data = (
        callee.short_name,
        to_data(get_argument(call, callee, "features") or get_first_argument(call)),
    )
    if name in ("crosstab", "pivot_table"):
        return frames.tabulate(context, data, name, call)
    if name in statistics.CORRELATIONS and (scored := scoring.guess_metric(context, name, call)):
        return scored
    if (watched := get_argument(call, callee, "watched")) and not isinstance(watched, Constant):
        data = concatenate_rows(context, call.node, [data, to_data(watched)])
    sums_labels = name == "bincount" and to_data(call.get(1, "weights")).kind > SUMMARY
    return statistics.reduce(
        context,
        call,
        name,
        data,
        get_argument(call, callee, "axis"),
        reads_labels="reads_labels" in callee.traits or sums_labels,
        learns="learns" in callee.traits,
    )


def _learn(context: DomainContext, callee: Callee, call: Call) -> Value:
    data = to_data(get_argument(call, callee, "features") or get_first_argument(call))
    is_series = data.view_of is not None and data.view_of.is_frame  # its last axis is that of the rows

    def get_option(meaning: str) -> object:
        option = get_constant(value := get_argument(call, callee, meaning), value)
        return 0 if meaning == "axis" and option == -1 and is_series else option

    is_result = scoring.list_predictions(data) or scoring.is_score(data)  # as in rank averaging
    if not callee.learns(get_option) or (is_result and callee.short_name == "rankdata"):
        return combine_values(call.values)
    transformed = to_data(call.get(0)) if callee.arguments.get("features", [0])[0] == 1 else data
    result = transformed.derive(statistics.learn(context, call, callee.name, data))
    result.is_aligned = "tuple" in callee.traits
    return result


def _resample(context: DomainContext, callee: Callee, call: Call) -> Value:
    arrays = [to_data(value) for value in (call.args if "replace" in callee.arguments else call.args[:1])]
    if not arrays:
        return context.create_unknown(call.node)
    if get_constant(get_argument(call, callee, "replace"), "replaces" in callee.traits):
        first = splitting.oversample(context, call, arrays[0])
    else:
        first = splitting.sample(context, call.with_args(), arrays[0])
    added = first.provenance - arrays[0].provenance
    others = [array.derive(added, array.rows.take(*first.rows.partitions)) for array in arrays[1:]]
    return Sequence([first, *others]) if others else first


def shuffle_in_place(context: DomainContext, value: Value | None) -> Value:
    if isinstance(value, Data):
        value.replace_in_place(context.heap, splitting.shuffle(value))
    elif isinstance(value, Sequence):
        forget_order(context.interpreter, value)
    return NONE


def _mark_repeated_shuffle(context: DomainContext, call: Call, data: Data) -> None:
    """Two data sets that each shuffle one listing and cut it get other parts, unless each sets the seed."""
    key, seed = (call.node, data.rows.key), context.process.slots.get("seeded_at", NONE)
    if context.shuffles.slots.get(key) is seed and not context.loops:
        context.modify(data).provenance |= {RepeatedShuffle()}
    context.heap.write(context.shuffles, key, seed)


def _shuffle(context: DomainContext, callee: Callee, call: Call) -> Value:
    if "in_place" in callee.traits:
        if isinstance(data := call.get(0), Data) and context.interpreter.frames:
            _mark_repeated_shuffle(context, call, data)
        return shuffle_in_place(context, call.get(0))
    shuffled = [splitting.shuffle(to_data(value)) for value in call.args]
    return shuffled[0] if len(shuffled) == 1 else Sequence(shuffled)


def _clone(context: DomainContext, callee: Callee, call: Call) -> Value:
    given = get_first_argument(call) or NONE
    original = get_library_object(given)
    if original is None or "same" in callee.traits:
        return given.copy() if isinstance(given, Data) and original is None else given
    epochs.record_early_stopping(context)
    clone = original.clone(is_fitted="unfitted" not in callee.traits or original.is_frozen)
    clone.is_frozen = "frozen" in callee.traits or original.is_frozen
    if not isinstance(given, Instance):
        return clone
    instance = Instance(given.cls)
    instance.slots, instance.extension = dict(given.slots), clone
    return instance


def _create_optimiser(context: DomainContext, callee: Callee, call: Call) -> Value:
    given = get_argument(call, callee, "model")
    if isinstance(given, Sequence):
        context.optimiser_order = read_clock()
    if network := get_library_object(given):
        candidates.configure(
            context,
            network,
            [Constant(callee.short_name), *(value for value in call.values if value is not given)],
        )
    return fallback.guess_result(
        context, callee.name, call, context.interpreter.create_gap(GapReason.UNKNOWN_VALUE, call.node)
    )


def _compute_by_row(context: DomainContext, callee: Callee, call: Call) -> Value:
    result = combine_values(call.values).erase_columns()
    if all(isinstance(value, Constant) for value in call.values) and call.values:
        result.set_term(context.interpreter.intern(callee.name, *(value.term for value in call.values)))
    return result


def _ignore_rows(context: DomainContext, callee: Callee, call: Call) -> Value:
    """The limits of a grid may be statistics."""
    if callee.short_name == "make_column_selector":
        selected = ColumnNames(frozenset(), False)
        selected.is_by_type = call.get(0, "pattern") is None
        return selected
    limits = (value for value in call.args[:2] if isinstance(value, Data) and value.kind <= SUMMARY)
    result = Data(SUMMARY, frozenset(filter_marks(collect_provenance(limits), StepMark)))
    result.type_name = callee.name
    return result


def _take(context: DomainContext, callee: Callee, call: Call) -> Value:
    given, index, axis = (get_argument(call, callee, meaning) for meaning in ("features", "indices", "axis"))
    return row_selection.select_along_axis(context, call, to_data(given), index, axis)


def _create_indices(context: DomainContext, callee: Callee, call: Call) -> Value:
    if "rest" in callee.traits:
        return indices.subtract_positions(call)
    if callee.traits.isdisjoint({"shuffles", "draws"}):
        return indices.create_span(context, call)
    return indices.permute(
        context, call, draws="draws" in callee.traits, replaces="replaces" in callee.traits
    )


_EFFECTS: dict[str, Callable[[DomainContext, Callee, Call], Value]] = {
    "load": loading.load,
    "restore": loading.restore,
    "save": loading.call_save,
    "keep": construction.create_frame,
    "dataset": construction.create_dataset,
    "subset": construction.create_dataset,
    "concat": construction.concatenate,
    "split": splitting.split,
    "where": lambda context, callee, call: indices.call_where(call),
    "ignore": _ignore_rows,
    "column": expressions.create_column_expression,
    "rowwise": _compute_by_row,
    "train": _train,
    "shuffle": _shuffle,
    "resample": _resample,
    "learn": _learn,
    "statistic": _reduce,
    "indices": _create_indices,
    "metric": _score,
    "cross_validate": _cross_validate,
    "minimize": tuning.call_minimizer,
    "tune": tuning.search_parameters,
    "take": _take,
    "clone": _clone,
    "optimiser": _create_optimiser,
}
