"""The machine learning domain, as the interpreter sees it."""

import ast
from collections.abc import Callable, Iterable
from collections.abc import Sequence as AbstractSequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any

from heldout.gaps import GapReason
from heldout.static.domain import (
    arithmetic,
    cleaning,
    decisions,
    epochs,
    folds,
    implicit_scores,
    loops,
    merging,
    naming,
    relatives,
    row_statistics,
    scoring,
    storage,
    subscripts,
    weights,
)
from heldout.static.domain.coercion import get_element, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, TABLE, Data, create_integer, create_scalar
from heldout.static.domain.files import join_path_text
from heldout.static.domain.marks import ChoiceMark, Column, StepMark, TrainingLoop
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import OutputSummary, Residual, Score, ScoreComparison
from heldout.static.domain.views import ColumnNames, Indexer, OpenFile
from heldout.static.interpreter.containers import Container, Sequence
from heldout.static.interpreter.context import Domain, Loop
from heldout.static.interpreter.heap import Cases
from heldout.static.interpreter.objects import Class, Function, Instance
from heldout.static.interpreter.paths import list_cases
from heldout.static.interpreter.provenance import (
    NO_PROVENANCE,
    GapMark,
    Provenance,
    filter_marks,
    remove_marks,
)
from heldout.static.interpreter.values import (
    NONE,
    TRUE,
    Call,
    Constant,
    External,
    PartialString,
    Symbol,
    Value,
    get_constant,
)
from heldout.static.models import (
    array_models,
    attributes,
    datasets,
    estimators,
    expressions,
    fallback,
    functions,
    instances,
    loading,
    methods,
    transformers,
)
from heldout.static.models.arguments import define_table, resolve_arguments
from heldout.static.models.builtins import find_builtin
from heldout.static.models.deep_learning.framework import LoadedFrameworks
from heldout.static.models.workflows import registry as workflows

# Notebooks often lose the cell with their imports.
_USUAL_ALIASES = {
    "np": "numpy", "pd": "pandas", "pl": "polars", "tf": "tensorflow", "nn": "torch.nn", "xgb": "xgboost",
    "F": "torch.nn.functional", "lgb": "lightgbm", "sm": "statsmodels.api", "plt": "matplotlib.pyplot",
    "sns": "seaborn", "os": "os", "Path": "pathlib.Path",
}  # fmt: skip
_PLOT_LAYOUT = frozenset({"xlim", "ylim", "set_xlim", "set_ylim", "axis", "text"})
_JOINING_INDEXERS = {"numpy.r_": "numpy.concatenate", "numpy.c_": "numpy.hstack"}


def _is_pandera_schema(value: Value) -> bool:
    """Its `validate` returns the frame that it is given."""
    if isinstance(value, Class):
        return any(base.name.startswith("pandera.") for base in value.external_bases)
    return isinstance(value, Data) and value.type_name.startswith("pandera.")


class MachineLearningDomain(Domain):
    context: DomainContext
    on_block: Callable[[ast.With | ast.AsyncWith, int, int], None] | None = None

    def __init__(self) -> None:
        self._frameworks = LoadedFrameworks()

    # Values.

    def create_symbol(self, provenance: Provenance = NO_PROVENANCE, is_integer: bool = False) -> Symbol:
        return create_integer(provenance) if is_integer else create_scalar(provenance)

    def create_unknown(self, gap: GapMark, provenance: Provenance = NO_PROVENANCE) -> Symbol:
        unknown = Data(OPAQUE, provenance)
        unknown.gap = gap
        return unknown

    def add_provenance(self, value: Value, provenance: Provenance) -> Value:
        return merging.add_scalar_provenance(value, provenance)

    def merge_values(self, cases: Cases[Value]) -> Value | None:
        return merging.merge_values(cases)

    def merge_candidates(self, values: AbstractSequence[Value], node: ast.AST) -> Value | None:
        return merging.merge_candidates(self.context, values, node)

    def weaken_entry(self, value: Value, stored: AbstractSequence[Value], node: ast.AST) -> Value:
        return merging.weaken_entry(self.context, value, stored, node)

    def generalize(self, value: Value, provenance: Provenance) -> Value:
        return merging.generalize(self.context, value, provenance)

    def is_file_event(self, event: object) -> bool:
        return storage.is_plain_file_access(event)

    def holds_rows(self, result: Value) -> bool:
        cases = list_cases(result)
        members = (leaf for case in cases if isinstance(case, Sequence) for leaf in case.iterate_members())
        lists = (to_data(case) for case in cases if isinstance(case, Sequence) and case.is_open)
        return any(
            isinstance(one, Data) and one.kind == TABLE and not one.rows.gap
            for one in chain(cases, members, lists)
        )

    def requires_another_pass(self, previous: Value, current: Value) -> bool:
        return merging.requires_another_pass(previous, current)

    def copy_extension(self, extension: Any) -> Any:
        epochs.record_early_stopping(self.context)
        return extension and extension.clone(is_fitted=True)

    # Operations.

    def call_value(self, function: Value, call: Call) -> Value:
        context = self.context
        if isinstance(function, External):
            if model := workflows.find_model(function.name):
                return model(context, call)
            if functions.is_display_function(context, function):
                loading.track_figure(context, function.short_name, call)
                return context.create_unknown(call.node)
            if self._frameworks and (
                result := self._frameworks.find_result(lambda model: model.call_function(function.name, call))
            ):
                return result
            if function.name == "torch.is_tensor" and self.is_instance(
                call.get(0) or NONE, External("torch.Tensor")
            ):
                return TRUE
            datasets.refresh_arguments(context, call)
            takes_rows = function.short_name in ("train_test_split", "cross_val_score")
            return functions.call_function(context, function, resolve_arguments(context, call, takes_rows))
        call, name = resolve_arguments(context, call), getattr(function, "name", "")
        if isinstance(function, Data) and (masks := self._list_graph_masks(function, call)):
            return masks
        if isinstance(function, Data) and function.library_object:
            return estimators.call_object(context, function.library_object, call, name)
        if isinstance(function, LibraryObject):
            return estimators.call_object(context, function, call, name)
        gap = getattr(function, "gap", None) or self.interpreter.create_gap(
            GapReason.UNKNOWN_CALL, call.node, name
        )
        return scoring.guess_metric_by_name(context, name, call) or fallback.guess_result(
            context, name, call, gap, function.provenance
        )

    def _list_graph_masks(self, graph: Data, call: Call) -> Value | None:
        """PyTorch Geometric's `data("train_mask", "test_mask")` yields each name with its attribute."""
        names = [get_constant(argument) for argument in call.args]
        if not names or not all(isinstance(name, str) and name.endswith("_mask") for name in names):
            return None
        return Sequence(
            Sequence(
                (Constant(name), attributes.get_attribute(self.context, graph, name, call.node)), "tuple"
            )
            for name in names
        )

    def skip_call(self, gap: GapMark, call: Call) -> Value:
        data = max(
            (value for value in call.values if isinstance(value, Data)),
            key=lambda value: value.kind,
            default=None,
        )
        if summaries := implicit_scores.summarise_unknown_call(self.context, call, gap):
            return self.create_unknown(gap, summaries)
        if data is None or data.kind < ROW:
            return self.create_unknown(gap, call.provenance)
        return data.erase_columns(call.provenance | {gap}).derive(
            rows=self.context.create_unknown_subset(data.rows)
        )

    def call_method(self, receiver: Value, name: str, call: Call) -> Value:
        if self._frameworks and (
            result := self._frameworks.find_result(lambda model: model.call_method(receiver, name, call))
        ):
            return result
        context = self.context
        if name == "validate" and call.args and _is_pandera_schema(receiver):
            return call.args[0]
        return workflows.call_method(context, receiver, name, call) or methods.call_method(
            context, receiver, name, call
        )

    def get_attribute(self, owner: Value, name: str, node: ast.AST) -> Value:
        return attributes.get_attribute(self.context, owner, name, node)

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        weights.on_attribute_store(self.context, name, value)
        attributes.set_attribute(self.context, owner, name, value)

    def get_item(self, owner: Value, key: Value, node: ast.AST) -> Value | None:
        if isinstance(owner, LibraryObject) and (
            steps := transformers.select_steps(self.context, owner, key)
        ):
            return steps
        if isinstance(owner, Indexer) and isinstance(key, Function):
            key = self.interpreter.call(key, Call(node, [owner.frame])).resolve()
        if isinstance(owner, External) and owner.name in _JOINING_INDEXERS:
            return self.interpreter.call(External(_JOINING_INDEXERS[owner.name]), Call(node, [key]))
        return subscripts.get_item(self.context, define_table(self.context, owner), key, node)

    def set_item(self, owner: Value, key: Value, value: Value, node: ast.AST) -> None:
        if isinstance(owner, OpenFile):
            storage.store_entry(self.context, node, owner.path, key, value)
        else:
            value = expressions.evaluate(self.context, owner, value) if isinstance(owner, Data) else value
            subscripts.set_item(self.context, define_table(self.context, owner), key, value)

    def delete_item(self, owner: Value, key: Value, node: ast.AST) -> None:
        subscripts.delete_item(self.context, owner, key, node)

    def apply_binary(self, operator: ast.operator, left: Value, right: Value, node: ast.AST) -> Value:
        if type(operator) is ast.MatMult and (
            product := array_models.multiply(self.context, Call(node, [left, right], {}))
        ):
            return product
        return arithmetic.apply_binary(self.context, operator, left, right, node)

    def apply_unary(self, operator: ast.unaryop, operand: Value) -> Value:
        return arithmetic.apply_unary(operator, operand)

    def compare(self, operator: ast.cmpop, left: Value, right: Value, node: ast.AST) -> Value:
        return arithmetic.compare(self.context, operator, left, right, node)

    def format_string(self, text: PartialString, pieces: AbstractSequence[Value]) -> Value:
        holders = (piece for piece in pieces if isinstance(piece, Data) and piece.kind > OPAQUE)
        rows = min(holders, key=lambda piece: piece.is_joined_text, default=None)
        if rows is None:
            return text
        formatted = rows.derive(text.provenance)
        formatted.path_text = join_path_text(text, pieces)
        return formatted

    def iterate(self, iterable: Value, is_starred: bool = False) -> Sequence:
        return loops.iterate(iterable, is_starred)

    def unpack(self, value: Value, target: ast.Tuple | ast.List) -> list[Value]:
        return naming.unpack(self.context, value, target)

    def spread_keywords(self, mapping: Value) -> Value:
        data = to_data(mapping)
        if data.kind >= ROW:
            return get_element(data)  # a batch: `model(**batch)`
        return create_scalar(mapping.collect_provenance())

    def is_instance(self, value: Value, cls: External) -> bool | None:
        if isinstance(value, LibraryObject):
            return True if cls.short_name == value.family else None if "." in cls.name else False
        # A batch stands for its tensors, also where it is a dictionary of them.
        return True if cls.name == "torch.Tensor" and isinstance(value, Data) and value.kind == ROW else None

    def is_callable(self, value: Value) -> bool | None:
        is_table = isinstance(value, Data) and value.kind == TABLE and not value.is_unknown_result
        return False if is_table else None

    def get_undefined_name(self, name: str, node: ast.AST) -> Value:
        libraries = self.context.libraries
        for module in self.interpreter.scope.module.external_star_imports:
            if libraries.find(f"{module}.{name}") and not find_builtin(name):
                return External(f"{module}.{name}")
        if name in _USUAL_ALIASES or name in libraries.packages:
            return External(_USUAL_ALIASES.get(name, name))
        return super().get_undefined_name(name, node)

    def has_function(self, name: str) -> bool:
        return workflows.find_model(name) is not None

    def is_known_package(self, name: str) -> bool:
        return name in self.context.libraries.packages

    # Listeners.

    def on_import(self, package: str) -> None:
        self._frameworks.load_models(self.context, package)

    def on_widen(self, values: AbstractSequence[Value], widened: Value) -> None:
        naming.keep_common_role(values, widened)

    def on_bind(self, name: str, value: Value) -> None:
        if not naming.is_local_name_of_argument(self.context, name, value):
            naming.mark_inner_split(self.context, name, value)
            naming.name_rows(name, value)
        if self.interpreter.loops:
            folds.on_bind(self.context, name, value)

    def on_assign(self, target: ast.expr, value: Value) -> Value:
        return epochs.on_guarded_assignment(self.context, target, value)

    def on_update(self, node: ast.AugAssign, previous: Value, result: Value) -> Value:
        if isinstance(result, Constant) and self.context.loops and not self.interpreter.is_speculating:
            result = merging.add_scalar_provenance(result, frozenset(self.context.loops[-1:]))
        result = scoring.accumulate_residuals(self.context, node, previous, result)
        result = row_statistics.accumulate(self.context, node, result)
        result = self._frameworks.find_result(lambda model: model.on_update(previous, result)) or result
        if not (isinstance(previous, Data) and isinstance(result, Data) and previous.kind == result.kind):
            return result
        previous.write_through(self.context.heap, result.provenance)
        is_extended = previous.kind == TABLE and len(result.rows.subsets) > len(previous.rows.subsets)
        if previous.columns or is_extended:
            previous.replace_in_place(self.context.heap, result)
            return previous
        return result

    def on_loop_test(self, test: ast.expr, variables: Iterable[object]) -> None:
        cleaning.record_test(self.context, test, variables)

    def on_branch(self, node: ast.If | ast.IfExp, provenance: Provenance) -> Provenance:
        return decisions.on_branch(self.context, node, provenance)

    def on_select(self, test: Value, result: Value) -> Value:
        is_scalar = all(
            isinstance(case, (Constant, PartialString)) or (isinstance(case, Data) and not case.kind)
            for case in list_cases(result)
        )
        if isinstance(test, Data) and test.kind > OPAQUE and is_scalar:
            return test.derive(result.collect_provenance())  # a value for each row
        deciding = [*filter_marks(test.provenance, ScoreComparison), *filter_marks(test.provenance, Residual)]
        return merging.add_scalar_provenance(result, frozenset(deciding))

    def on_assert(self, provenance: Provenance) -> None:
        relatives.record_assertion(provenance)

    def on_loop_exit(self, provenance: Provenance) -> None:
        decisions.on_loop_exit(self.context, provenance)

    def enter_loop(self, iterable: Value | None) -> AbstractContextManager[Loop]:
        return loops.enter_loop(self.context, iterable)

    def on_iteration(self, loop: Loop, iterable: Sequence, item: Value) -> Value:
        return loops.create_loop_variable(self.context, loop, iterable, item)

    def get_keys_provenance(self, dictionary: Container) -> Provenance:
        return remove_marks(dictionary.collect_provenance(), Score)

    def on_item_store(self, owner: Value, key: Value | None, value: Value) -> None:
        if varying := filter_marks(key.collect_provenance(), TrainingLoop) if key else self.context.loops:
            loops.mark_history(getattr(owner, "frame", owner), value, varying)

    def on_append(self, container: Container, item: Value, node: ast.AST) -> Value:
        return loops.on_append(self.context, container, item, node)

    def get_membership_provenance(self) -> Provenance:
        control = self.interpreter.control
        return frozenset([*filter_marks(control, StepMark), *filter_marks(control, OutputSummary)])

    def get_key_provenance(self, key: Value, keeps_loops: bool = False) -> Provenance:
        return remove_marks(key.collect_provenance(), Column, *(() if keeps_loops else (TrainingLoop,)))

    def on_comprehension(self, node: ast.expr, iterable: Value) -> Value | None:
        if isinstance(iterable, Data) and iterable.holds_positions:
            return loops.copy_positions(node, iterable)
        return (
            loops.filter_column_names(self.context, node, iterable)
            if isinstance(iterable, ColumnNames)
            else None
        )

    def on_filter(self, result: Container, provenance: Provenance) -> None:
        loops.add_container_provenance(self.context, result, remove_marks(provenance, Column, TrainingLoop))

    def on_generator(self, result: Container, iterable: Value) -> None:
        """A comprehension over a vocabulary, or over selected columns, depends on the steps that made those."""
        steps = frozenset(filter_marks(iterable.collect_provenance(), StepMark))
        if steps and to_data(iterable).kind <= SUMMARY:
            loops.add_container_provenance(self.context, result, steps)

    def on_arguments(self, method_name: str, call: Call, event_index: int) -> None:
        if method_name in _PLOT_LAYOUT:  # the highest score only sizes the plot
            events = self.context.events
            events[event_index:] = [
                event for event in events[event_index:] if not isinstance(event, ChoiceMark)
            ]
            for choice in filter_marks(call.provenance, ChoiceMark) if method_name.endswith("lim") else ():
                choice.evaluations = ()

    def on_sorted_item(self, sequence: Sequence, key: Value, node: ast.AST) -> None:
        if decisions.selects_extreme(key):
            decisions.select_best(
                self.context, node, sequence.sort_provenance or sequence.collect_provenance()
            )

    def on_call(self, function: Value, call: Call, proceed: Callable[[], Value]) -> Value:
        return instances.on_call(self.context, function, call, proceed)

    def on_method_call(
        self, instance: Instance, name: str, call: Call, proceed: Callable[[], Value]
    ) -> Value:
        result = instances.on_method_call(self.context, instance, name, call, proceed)
        return (
            self._frameworks.find_result(lambda model: model.on_own_method(instance, name, call, result))
            or result
        )

    def on_instantiate(self, instance: Instance, call: Call, initialize: Callable[[], object]) -> None:
        instances.on_instantiate(self.context, instance, call, initialize)
        workflows.on_instantiate(self.context, instance, call)

    def on_base_initialization(self, instance: Instance, call: Call) -> None:
        instances.on_base_initialization(self.context, instance, call)

    def on_with(self, node: ast.With | ast.AsyncWith, start: int, end: int) -> None:
        if self.on_block:
            self.on_block(node, start, end)
