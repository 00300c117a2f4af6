"""Guesses at what a function does that has neither source nor a library model. Each result records a gap."""

import re
import sys

from heldout.static.domain import candidates, folds, implicit_scores, scoring, training
from heldout.static.domain.coercion import (
    find_role_in_arguments,
    get_library_object,
    select_row_source,
    to_data,
)
from heldout.static.domain.context import DomainContext, get_first_argument
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, TABLE, Data
from heldout.static.domain.marks import ALTERED, Column
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import RowSource, SymbolicRows
from heldout.static.domain.scores import Score
from heldout.static.interpreter.provenance import (
    NO_PROVENANCE,
    GapMark,
    Provenance,
    filter_marks,
    remove_marks,
)
from heldout.static.interpreter.values import Call, Value, collect_provenance
from heldout.static.models.frames import AUGMENTATION_NAME

_TRAINING_NAME = re.compile(
    r"train(_(?!.*(test|val|split|data|load|set))\w+)?|fit_(model|classifier|regressor)"
)
# Such a helper may have validation scores of its own.
_VALIDATION_NAME = re.compile(r"tun|search|cv|cross|fold|best|optim|grid|select|curve")
_PRETRAINED_NETWORK = re.compile(r"(Model|For[A-Z]).*\.from_pretrained$")
_CONFIGURATION_PACKAGE = re.compile(r"\w*(toml|yaml|hocon|json5)\w*\.")


def _guess_helper(
    context: DomainContext, name: str, call: Call, models: list[LibraryObject], gap: GapMark
) -> Value | None:
    """A function that is given features and labels, and whose name or model says that it trains or scores."""
    tables = [
        value
        for value in call.values
        if isinstance(value, Data) and not value.library_object and value.kind >= OPAQUE
    ]
    if len(tables) < 2 or len(models) > 1 or not name[:1].islower() or _VALIDATION_NAME.search(name):
        return None
    trained = [table for table in tables if table.rows.origin.role == "train"]
    held_out = [table for table in tables if table.rows.origin.role in ("test", "validation")]
    if not models:
        if len(tables) != 2 or len(trained) != 2 or not _TRAINING_NAME.fullmatch(name):
            return None
        result = Data(OPAQUE)
        settings = {keyword: value for keyword, value in call.kwargs.items() if value not in tables}
        result.gap = gap
        result.library_object = LibraryObject(
            name, None, [value for value in call.args if value not in tables], settings
        )
        fit = training.record_fit(context, result.library_object, call, *trained)
        fit.name, fit.features.gap = name, gap.to_gap()
        return result
    (model,) = models
    if len(held_out) != 2:
        return None
    context.record_hidden_score()
    if model.trained is None and model.effect in ("model", "pipeline") and len(trained) == 2:
        training.record_fit(context, model, call, *trained).name = context.quote_argument(call, model)
    elif model.trained is None or not scoring.is_metric_name(name):
        return None
    scored = scoring.evaluate(context, call, model, held_out[0], name)
    for score in filter_marks(scored.provenance, Score):
        score.evaluation.gap = gap.to_gap()
    return scored


def guess_result(
    context: DomainContext,
    qualified_name: str,
    call: Call,
    gap: GapMark,
    provenance: Provenance = NO_PROVENANCE,
) -> Value:
    """Return some of the rows that the function was given, or else something new, which may be a model."""
    name = qualified_name.rpartition(".")[2]
    is_class = name[:1].isupper()
    models = list(filter(None, map(get_library_object, call.values)))
    if helper := _guess_helper(context, name, call, models, gap):
        return helper
    data = select_row_source(
        value for value in call.values if not isinstance(value, Data) or value.library_object is None
    )
    if _CONFIGURATION_PACKAGE.match(qualified_name):
        data = None  # the text of such a file holds settings, not rows
    if data is not None and data.kind == ROW and len(models) == 1 and models[0].is_network and not is_class:
        # A function that is given a network and a batch applies one to the other.
        return scoring.predict(context, models[0], data.derive(frozenset({gap})), data.variable)
    if data is not None and data.kind >= ROW and any(model.trained for model in models):
        context.record_hidden_score()
    if models and not is_class:
        provenance |= implicit_scores.summarise_unknown_call(context, call, gap)
    # Only a function that is given many rows can learn from them, and the standard library does not.
    may_learn = (
        data is not None
        and data.kind in (OPAQUE, TABLE)
        and qualified_name.partition(".")[0] not in sys.stdlib_module_names
    )
    provenance |= {gap} if may_learn else NO_PROVENANCE
    # A class that is given rows only among its options is no container for them.
    is_constructor = is_class or name == "from_pretrained"
    if (
        data is not None
        and data.kind >= ROW
        and not models
        and (not is_constructor or to_data(get_first_argument(call)).kind >= ROW)
    ):
        result = data.erase_columns(
            provenance | collect_provenance(value for value in call.values if to_data(value).kind >= ROW)
        )
        result.is_augmented = data.is_augmented or bool(AUGMENTATION_NAME.search(name))
        result.provenance |= {ALTERED} if result.is_augmented and result.kind == ROW else NO_PROVENANCE
        result.type_name = qualified_name if is_class else ""
        if data.kind == TABLE:
            result.is_unknown_result, result.is_unknown_instance = True, is_class
            result.rows = context.create_unknown_subset(
                data.rows, (qualified_name, *(value.term for value in call.values[1:]))
            )
            roles = {
                value.rows.origin.role
                for value in call.values
                if isinstance(value, Data) and value.kind == TABLE
            }
            if data.rows.origin.role == "test" and len(roles) > 1:  # it may as well return the others
                result.rows = SymbolicRows.from_source(RowSource(context.locate(call.node), gap=gap))
        return result
    settings = collect_provenance(value for _, value in candidates.list_settings(call.args, call.kwargs))
    result = Data(OPAQUE, remove_marks(provenance | settings, Column))
    result.gap = gap
    is_opaque = data is not None and data.kind == OPAQUE
    stated_role = find_role_in_arguments(call.args, call.kwargs)
    is_input = data is not None and is_opaque and data is get_first_argument(call)
    if role := stated_role or (data.rows.origin.role if data and is_input else None):
        source = RowSource(context.locate(call.node), role, gap=gap)
        source.is_role_inherited = stated_role is None
        result.rows = SymbolicRows.from_source(source)
        folds.on_load(context, call.node, result.rows, settings)
    elif data and is_opaque and not data.library_object and name[:1].islower() and data.rows.partitions:
        result.rows = data.rows
    is_network = name == "create_model" or qualified_name.startswith(
        ("torch.hub.load", "torchvision.models.")
    )
    is_network &= not is_class and "weights" not in name and "state_dict" not in name
    if is_constructor or is_network or ".models." in qualified_name:
        state = result.library_object = candidates.create_library_object(context, name, None, call)
        state.is_pretrained, result.type_name = not is_class, qualified_name
        state.is_network = is_network or bool(_PRETRAINED_NETWORK.search(qualified_name))
    return result


def guess_method_result(context: DomainContext, model: LibraryObject, call: Call) -> Value:
    data = select_row_source(call.values)
    if data is not None and data.kind >= ROW:
        return data.erase_columns()
    return (
        Data(SUMMARY, model.result) if model.result else context.create_unknown(call.node, model.provenance)
    )
