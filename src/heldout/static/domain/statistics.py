"""Reductions: a statistic that is learned from rows, a score from residuals, or the best of some scores."""

from heldout.static.domain import (
    choices,
    decisions,
    epochs,
    implicit_scores,
    row_statistics,
    scoring,
    thresholds,
)
from heldout.static.domain.coercion import to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SCALAR, SUMMARY, TABLE, Data, MaskTest
from heldout.static.domain.marks import (
    EVERY_COLUMN,
    Column,
    ResampleMark,
    StepMark,
    ThresholdMark,
    TimeOrderMark,
    TrainingLoop,
)
from heldout.static.domain.rows import BlankedRows
from heldout.static.domain.scores import Prediction, Residual, Score
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import NONE, Call, Term, Value, get_constant

# Those by which a feature can be normalised, filled or encoded.
LEARNING_REDUCTIONS = frozenset({
    "mean", "median", "mode", "std", "var", "max", "quantile", "percentile", "average", "value_counts", "nanmean",
    "nanmedian", "nanstd", "nanmax", "amax", "ptp", "corr", "corrwith", "corrcoef", "Counter", "mad", "describe",
    "nanpercentile", "nanquantile", "pearsonr", "spearmanr", "most_common", "svd", "cov", "qr", "aminmax",
    "std_mean", "var_mean",
})  # fmt: skip
OTHER_REDUCTIONS = frozenset({
    "sum", "min", "amin", "nanmin", "nansum", "count", "nunique", "unique", "any", "all", "norm", "count_nonzero",
    "skew", "kurt", "kurtosis", "prod", "item", "argmax", "argmin", "idxmax", "idxmin", "nanargmax", "nanargmin",
    "reduce_mean", "reduce_sum", "bincount", "info",
})  # fmt: skip
CORRELATIONS = frozenset({
    "corrwith", "corrcoef", "pearsonr", "spearmanr", "corr", "kendalltau", "pointbiserialr", "spearmanrho", "chatterjeexi",
})  # fmt: skip
_EXTREMA = frozenset({"max", "min", "amax", "amin", "nanmax", "nanmin"})
_RANKING = _EXTREMA | {"argmax", "argmin", "idxmax", "idxmin", "nanargmax", "nanargmin"}
_COLUMN_TOTALS = frozenset(
    {"sum", "nansum", "min", "amin", "nanmin", "norm", "vector_norm"}
)  # learned only along axis 0
_COUNTS = frozenset({"value_counts", "Counter", "count", "size"})


def summarise_provenance(provenance: Provenance) -> Provenance:
    """Return the provenance that remains once rows are reduced to a summary."""
    return remove_marks(
        provenance, Column, Prediction, ResampleMark, ThresholdMark, TimeOrderMark, BlankedRows
    )


def _is_table_of_summaries(data: Data) -> bool:
    """The totals of each customer are rows in their own right."""
    return (
        data.kind == SUMMARY
        and not data.holds_positions
        and any(
            step.group_keys is not None or step.configuration == "pivot_table"
            for step in filter_marks(data.provenance, StepMark)
        )
    )


def learn(
    context: DomainContext,
    call: Call,
    name: str,
    data: Data,
    relates: frozenset[str] = frozenset(),
    *,
    reads_labels: bool = False,
) -> Provenance:
    """Return the step of the statistic `name`, unless `data` is only a row or a number."""
    if data.kind not in (OPAQUE, TABLE) and not _is_table_of_summaries(data):
        return NO_PROVENANCE
    blanked = (
        mark.partition.create_complement() for mark in filter_marks(data.collect_provenance(), BlankedRows)
    )
    step = context.create_step(call.node, context.quote(call.node), data.rows.take(*blanked), reads_labels)
    step.loop = next((loop for loop in context.loops[-1:] if loop.order < data.created_at), None)
    step.configuration, step.is_count = name, name in _COUNTS
    step.is_of_summary = data.kind == SUMMARY
    step.relates = relates if context.grouping is None else relates | context.grouping | list_columns(data)
    step.group_keys = context.grouping or None
    for partition in data.rows.partitions[-1:]:
        match partition.partitioning.key:
            case "==", str() as column, int() if not partition.is_split:  # the statistic of one class
                step.relates |= {column}
            case "==", _, int() if not partition.is_split:
                step.reads_labels = True
    step.group_loop = next((loop for loop in context.loops if loop.is_over_groups), None)
    if data.rows is context.expression_rows:
        step.columns = list_columns(data)
    return frozenset({step})


def list_columns(data: Data) -> frozenset[str]:
    if data.column:
        return frozenset([data.column])
    is_complete = data.has_known_columns and not data.has_source_columns
    return frozenset(mark.name for mark in filter_marks(data.collect_provenance(), Column) if is_complete)


def _is_across_columns(axis: Value | None) -> bool:
    if isinstance(axis, Sequence):
        return all(get_constant(item) != 0 for item in axis.items)
    return axis is not None and get_constant(axis, 1) not in (0, None, "index", "rows")


def reduce(
    context: DomainContext,
    call: Call,
    name: str,
    data: Data,
    axis: Value | None = None,
    *,
    reads_labels: bool = False,
    learns: bool = False,
) -> Data:
    provenance = data.collect_provenance()
    learns |= name in _COLUMN_TOTALS and data.kind in (OPAQUE, TABLE) and get_constant(axis) == 0
    # `(counts > 0).sum(axis=0)` gives document frequencies.
    is_frequency = learns and not data.is_frame and any(test.column for test in data.mask)
    is_prediction, is_residual = (
        bool(filter_marks(provenance, Prediction)),
        bool(filter_marks(provenance, Residual)),
    )
    ranks_classes = name in _RANKING and axis is None and data.kind == ROW and is_prediction
    if (
        (data.kind > SUMMARY and _is_across_columns(axis))
        or ranks_classes
        or (name == "item" and not is_residual and data.kind)
    ):
        per_row = Data(
            data.kind, provenance if data.has_known_columns else remove_marks(provenance, Column), data.rows
        )
        per_row.column = ""
        per_row.mask = (MaskTest(per_row, may_select_source=False),) if name in ("all", "any") else ()
        return per_row
    if is_prediction and (data.kind <= SUMMARY or (get_constant(axis) == 0 and not is_residual)):
        return data.derive()  # a blend of predictions
    for score in filter_marks(provenance, Score) if name in ("mean", "std") else ():
        is_finished = bool(score.loops) and score.loops[0] not in context.loops
        score.is_averaged |= is_finished
        score.has_deviation |= is_finished and name == "std"
    summaries = implicit_scores.summarise_outputs(provenance) if is_prediction else NO_PROVENANCE
    if not (is_prediction or is_residual):
        summaries = row_statistics.mark_statistic(context, name, data)
    elif name == "bincount" and (steps := scoring.list_clustering_steps(provenance)):
        summaries = steps | row_statistics.mark_statistic(context, name, data)  # a bag of visual words
    orders = filter_marks(provenance, TimeOrderMark) if data.kind == ROW else []  # a feature of one window
    provenance = summarise_provenance(scoring.reduce_residuals(context, call.node, provenance))
    provenance = provenance.union(orders, summaries, thresholds.mark_statistic(context, call, name, data))
    if (
        name in _RANKING
        and not (is_residual and data.kind > SUMMARY)  # the largest error is that of a row
        and not (name in _EXTREMA and are_repetitions(provenance))
        and not _is_roc_metric(name, data)
    ):
        is_roc_position = name not in _EXTREMA and _list_metrics(data) == {"roc_curve"}
        select = choices.mark_roc_position if is_roc_position else decisions.select_best
        if axis is None or not epochs.select_epoch_per_fold(context, call.node, provenance):
            provenance = select(context, call.node, provenance)
    if (
        (name in LEARNING_REDUCTIONS or reads_labels or learns)
        and (is_frequency or not data.mask)
        and not (name in _EXTREMA and data.column == "<index>")  # the period that the rows cover
        and not filter_marks(provenance, Score)
    ):
        if name in CORRELATIONS and _has_separate_vector(name, data, call):
            reads_labels = True
            if data.kind == ROW and data.transposed_term:  # `for column in X.T`
                data = Data(TABLE, data.provenance, data.rows)
        provenance |= learn(
            context,
            call,
            "count" if is_frequency else name,
            data,
            _list_related(name, data, call),
            reads_labels=reads_labels,
        )
    is_vector = data.column is None or name in _COUNTS or name in ("unique", "mode", "describe", "quantile")
    # The distinct texts teach a vocabulary all that the rows do.
    result = Data(SUMMARY if is_vector else SCALAR, provenance, data.rows if name == "unique" else None)
    if (
        name in ("sum", "nansum")
        and data.kind in (OPAQUE, TABLE)
        and not (learns or data.mask or is_prediction or is_residual)
    ):
        result.total_provenance = learn(context, call, "mean", data)
    result.is_counter = name == "Counter" and not (context.loops or context.is_given_row)
    return result


def are_repetitions(provenance: Provenance) -> bool:
    """Whether these are runs of one candidate whose mean is given too. Their extrema select no winner."""
    scores = filter_marks(provenance, Score)
    if scores and all(score.has_deviation and not score.is_per_threshold for score in scores):
        return True  # a standard deviation is given of repetitions, never of a sweep
    fits = [score.fit for score in scores if score.is_averaged and score.fit and not score.fit.swept]
    is_one_candidate = len({(fit.family, fit.candidate) for fit in fits}) == 1
    return (
        is_one_candidate and len(fits) == len(scores) and not any(score.is_per_threshold for score in scores)
    )


def _list_metrics(data: Data) -> set[str]:
    return {score.evaluation.metric for score in filter_marks(data.provenance, Score)}


def _is_roc_metric(name: str, data: Data) -> bool:
    """The widest gap between a ROC curve's rates (KS) and their crossing (the equal error rate) are metrics."""
    operator = data.term.operator if isinstance(data.term, Term) else ""
    scores = filter_marks(data.provenance, Score)
    if name in _EXTREMA and operator == "sub":
        return bool(scores) and all(score.is_per_threshold for score in scores)
    return _list_metrics(data) == {"roc_curve"} and operator.startswith("abs")


def update_counter(context: DomainContext, call: Call, counter: Data) -> Value:
    """`counter.update(words)` in a loop counts all the rows of that loop."""
    counted = to_data(call.get(0)).derive()
    if counted.kind == ROW and context.loops:
        counted.kind = TABLE
    context.modify(counter).provenance |= reduce(context, call, "Counter", counted).provenance
    return NONE


def _has_separate_vector(name: str, data: Data, call: Call) -> bool:
    """Whether `data` is correlated with a vector that is no column of a table, which is how labels are held."""

    def is_fixed(other: Data) -> bool:
        """A loop correlates each column with the same vector."""
        return bool(filter_marks(data.provenance, TrainingLoop)) and not filter_marks(
            other.provenance, TrainingLoop
        )

    return any(
        isinstance(other, Data)
        and other is not data
        and other.kind > SUMMARY
        and not other.is_frame
        and (other.column is None or (other.column == "" and (name == "corrwith" or is_fixed(other))))
        for other in call.args
    )


def _list_related(name: str, data: Data, call: Call) -> frozenset[str]:
    if name not in CORRELATIONS:
        return frozenset()
    others = [value for value in call.args if isinstance(value, Data) and value.column]
    return (
        frozenset(series.column for series in (data, *others) if series.column)
        if others
        else frozenset({EVERY_COLUMN})
    )


def transpose(data: Data) -> Data:
    """Transposing back shows that the statistics in between were taken across the columns of each row."""
    provenance = remove_marks(data.collect_provenance(), Column, ResampleMark)
    if data.transposed_at:
        provenance = provenance.difference(
            step
            for step in filter_marks(provenance, StepMark)
            if step.order > data.transposed_at and step.rows is data.rows
        )
    transposed = Data(ROW if data.kind == ROW else OPAQUE, provenance, data.rows)
    transposed.is_transposed = not data.is_transposed
    transposed.transposed_term = None if data.transposed_term else data.term
    transposed.transposed_at = 0 if data.transposed_at else transposed.created_at
    return transposed
