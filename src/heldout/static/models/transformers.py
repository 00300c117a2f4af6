"""Transformers and samplers: what they learn, and what they then shape."""

from dataclasses import replace

from heldout.gaps import GapReason
from heldout.static.domain import candidates, pipelines, scoring
from heldout.static.domain.coercion import get_keywords, get_library_object, is_given, to_data
from heldout.static.domain.context import DomainContext, get_first_argument
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, TABLE, Data
from heldout.static.domain.marks import StepMark, TrainingLoop
from heldout.static.domain.objects import Fitted, LibraryObject
from heldout.static.interpreter.containers import Sequence, create_tuple
from heldout.static.interpreter.objects import Function, Partial
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks
from heldout.static.interpreter.values import Call, External, Slice, Value, collect_provenance, get_constant
from heldout.static.models import wrappers
from heldout.static.models.arguments import select_variant

_LEARNING = frozenset({"fit", "partial_fit", "fit_transform", "fit_on_texts", "adapt", "build_vocab"})
_APPLYING = frozenset({"transform", "fit_transform", "texts_to_sequences", "texts_to_matrix"})
_SAMPLING = frozenset({"fit_resample", "fit_sample"})
METHODS = _APPLYING | _SAMPLING | {"inverse_transform", "fit_on_texts"}
_EFFECTS = ("transformer", "stateless", "sampler")
_VALUE_KEYWORDS = ("threshold", "fill_value", "knots", "arbitrary_number")
_LEARNER_SUFFIXES = ("Scaler", "Imputer", "Vectorizer", "PCA", "SVD", "Discretizer", "VocabularyProcessor")


def is_transformer_call(estimator: LibraryObject, name: str) -> bool:
    return (
        name in METHODS
        or pipelines.get_final_estimator(estimator).effect in _EFFECTS
        or "picks_columns" in estimator.traits
    )


def _list_steps(estimator: LibraryObject, depth: int = pipelines.MAX_NESTING) -> list[LibraryObject]:
    if estimator.effect != "pipeline" or not depth:
        return [estimator]
    return [step for part in pipelines.list_parts(estimator) for step in _list_steps(part, depth - 1)]


def _learns(step: LibraryObject) -> bool:
    if step.effect == "transformer":
        return bool(get_constant(step.get_setting("strategy")) != "constant")
    return step.effect == "model" or (step.callee is None and step.family.endswith(_LEARNER_SUFFIXES))


def _reads_labels(step: LibraryObject) -> bool:
    return "reads_labels" in step.traits or (step.effect == "model" and "unsupervised" not in step.traits)


def _get_learned(context: DomainContext, transformer: LibraryObject) -> Provenance:
    if (step := transformer.step) is None:
        # A selector may wrap a model that is already trained, and a trained model may itself transform.
        fit = next(
            (part.fit for part in pipelines.list_nested(transformer) if part.callee and part.fit), None
        )
        if fit is None:
            return NO_PROVENANCE
        step = scoring.create_step_from_fit(fit, reads_labels=not fit.unsupervised)
        context.modify(transformer).fitted = Fitted(step)
    return frozenset({step})


def call_method(context: DomainContext, transformer: LibraryObject, name: str, call: Call) -> Value:
    given = get_first_argument(call, "X", "raw_documents", "texts", "y")
    data = pipelines.keep_input_columns(transformer, to_data(given))
    if (
        name == "transform"
        and transformer.trained
        and "transform_predicts" in pipelines.get_final_estimator(transformer).traits
    ):
        return scoring.predict(context, transformer, data, context.quote_argument(call, data))
    if (
        isinstance(function := transformer.get_setting("function"), (Function, Partial, External))
        and name in _APPLYING | _SAMPLING
    ):
        arguments = [data, to_data(call.get(1, "y"))] if name in _SAMPLING else [data]
        return context.interpreter.call(
            function, Call(call.node, [*arguments], get_keywords(transformer.get_setting("extra")))
        )
    if name in _SAMPLING:
        return _resample(context, transformer, call, data)
    if name in _LEARNING and given is not None:
        learners = [step for step in _list_steps(transformer) if _learns(step) and not step.is_frozen]
        is_per_row = data.kind == ROW or (name == "fit_transform" and data.is_transposed)
        if learners and not is_per_row and not is_given(transformer.get_setting("prefit")):
            step = context.create_step(
                call.node, context.quote_receiver(call), data.rows, any(map(_reads_labels, learners))
            )
            step.configuration = candidates.get_configuration(transformer)
            context.modify(transformer).fitted = Fitted(step)
    if name in _APPLYING or name == "inverse_transform":
        return _transform(context, transformer, name, call, data)
    if name == "set_params":
        set_parameters(context, transformer, call)
    if name in _LEARNING or name in ("set_output", "set_params"):
        return transformer
    learned = _get_learned(context, transformer)
    return Data(SUMMARY, learned) if given is None or name.startswith("get_") else data.erase_columns(learned)


def set_parameters(context: DomainContext, estimator: LibraryObject, call: Call) -> None:
    context.modify(estimator).kwargs = estimator.kwargs | call.kwargs
    if (
        estimator.callee
        and estimator.callee.variants
        and (callee := context.libraries.find(estimator.callee.name))
    ):
        estimator.callee = callee = select_variant(callee, Call(call.node, estimator.args, estimator.kwargs))
        estimator.effect, estimator.traits = callee.effect, callee.traits


def select_steps(context: DomainContext, owner: LibraryObject, key: Value) -> LibraryObject | None:
    """`pipeline[key]`: return the transformers that `key` selects, as the pipeline's fit left them."""
    pipeline = next(iter(pipelines.list_parts(owner)), owner) if owner.effect == "search" else owner
    if pipeline.effect != "pipeline" or "picks_columns" in pipeline.traits:
        return None
    parts, index = pipelines.list_parts(pipeline), get_constant(key)
    if isinstance(key, Slice):
        parts = parts[get_constant(key.low) : get_constant(key.high)]
    elif isinstance(index, int):
        parts = parts[index:][:1]
    else:
        parts = [part for part in parts if index == _get_step_name(pipeline, part)]
    if not parts:
        return None
    if pipelines.get_final_estimator(parts[-1]).effect not in (*_EFFECTS, "pipeline"):
        return owner  # the predictor
    selected = LibraryObject(pipeline.family, pipeline.callee, [Sequence(parts)], {})
    if learners := list(filter(_learns, _list_steps(selected))):
        fit, reads_labels = owner.fit, any(map(_reads_labels, learners))
        if step := scoring.create_step_from_fit(fit) if fit else owner.step:
            selected.fitted = Fitted(replace(step, reads_labels=reads_labels))
    return selected if owner.trained or owner.fitted or len(parts) > 1 else parts[0]


def _get_step_name(pipeline: LibraryObject, step: LibraryObject) -> object:
    steps = pipeline.kwargs.get("steps") or next(iter(pipeline.args), None)
    for entry in steps.iterate_members() if isinstance(steps, Sequence) else ():
        if isinstance(entry, Sequence) and any(
            get_library_object(leaf) is step for leaf in entry.collect_leaves()
        ):
            return get_constant(entry.items[0])
    return step.family.lower()


def _transform(context: DomainContext, transformer: LibraryObject, name: str, call: Call, data: Data) -> Data:
    nested = pipelines.list_nested(transformer)
    varying = filter_marks(
        collect_provenance([*transformer.args, *transformer.kwargs.values()]), TrainingLoop
    )
    learned = NO_PROVENANCE if name == "inverse_transform" else _get_learned(context, transformer)
    if (
        not learned
        and name != "inverse_transform"
        and any(part.callee is None or _learns(part) for part in nested)
    ):
        # Without a known step, nothing shows which rows it learned from.
        is_unknown = any(part.callee is None for part in nested)
        if is_unknown or name == "transform":
            reason = GapReason.UNKNOWN_CALL if is_unknown else GapReason.UNKNOWN_FIT
            learned = frozenset(
                {context.interpreter.create_gap(reason, call.node, context.quote_receiver(call))}
            )
    # Values that are given as parameters may themselves be statistics.
    constants = (part.kwargs.get(keyword) for part in nested for keyword in _VALUE_KEYWORDS)
    learned = learned.union(filter_marks(collect_provenance(constants), StepMark))
    if any("lags" in part.traits for part in nested):
        learned |= context.create_time_order(call.node, context.quote_receiver(call))
    result = to_data(wrappers.apply_frozen_steps(transformer, data)).derive(learned.union(varying))
    selectors = [part for part in nested if pipelines.selects_columns(part) or part.callee is None]
    if len(selectors) == 1 and pipelines.list_input_columns(transformer) is not None:
        result.has_source_columns = False  # only the columns that it names remain
    elif selectors:
        result.has_known_columns = False
    result.kind, result.type_name = TABLE if data.kind <= OPAQUE else data.kind, ""
    return result


def _resample(context: DomainContext, sampler: LibraryObject, call: Call, data: Data) -> Value:
    added = NO_PROVENANCE
    nested = pipelines.list_nested(sampler)
    if any("copies" in part.traits for part in nested):
        added = context.create_resample(
            call.node, context.quote_receiver(call), data.rows, candidates.get_configuration(sampler)
        )
    elif any(map(_reads_labels, nested)):  # it removes rows by their neighbours' labels
        step = context.create_step(call.node, context.quote_receiver(call), data.rows, reads_labels=True)
        step.configuration = candidates.get_configuration(sampler)
        added = frozenset({step})
    elif sampler.callee is None or sampler.get_setting("function"):
        added = frozenset(
            {context.interpreter.create_gap(GapReason.UNKNOWN_CALL, call.node, context.quote_receiver(call))}
        )
    outputs = [array.derive(added) for array in (data, to_data(call.get(1, "y")))]
    for output in outputs:
        output.kind, output.layout = TABLE, ()
    return create_tuple(*outputs)
