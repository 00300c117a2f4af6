"""Calls of functions from outside the project."""

import ast
from itertools import pairwise

from heldout.gaps import GapReason
from heldout.libraries import Callee
from heldout.static.domain import (
    arithmetic,
    decisions,
    loops,
    relatives,
    scoring,
    selection,
    splitting,
    statistics,
)
from heldout.static.domain.coercion import combine_values, get_element, is_given, select_row_source, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, TABLE, Data, create_scalar
from heldout.static.domain.marks import ALTERED, RANDOM, SHUFFLED
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import Partition, RowSource, SymbolicRows
from heldout.static.domain.slicing import slice_rows
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.values import Call, External, Slice, Value, get_constant
from heldout.static.models import array_models, effects, estimators, fallback, indices, row_selection
from heldout.static.models.builtins import find_builtin
from heldout.static.models.frames import AUGMENTATION_NAME

# The functions of these libraries that have no model compute row by row.
_ROW_BY_ROW = frozenset({"numpy", "pandas", "polars", "scipy", "sklearn", "torch", "statsmodels"})
_SELECTING = frozenset({"delete", "split", "hsplit"})
_COMPARING = frozenset({"eq", "ne", "equal", "not_equal", "isclose", "logical_and", "logical_xor"})
_DISPLAY = frozenset(
    {"matplotlib", "seaborn", "plotly", "logging", "warnings", "IPython", "time", "gc", "wandb"}
)
_GENERATORS = frozenset(
    {"numpy.random.default_rng", "numpy.random.RandomState", "torch.Generator", "random.Random"}
)
_JOINING = ("append", "concatenate", "concat", "cat", "hstack", "vstack")
_NOISE = ("normal", "randn", "randn_like", "standard_normal")
_MIN_GENERATED_ROWS = 100
UNSIGNED_NAMES = ("abs", "absolute", "square", "power", "pow", "norm", "hypot", "dot")


def find_callee(context: DomainContext, function: External) -> Callee | None:
    return (
        context.libraries.find(function.name)
        if function.is_defined
        else context.libraries.guess(function.short_name)
    )


def is_display_function(context: DomainContext, function: External) -> bool:
    return function.name.partition(".")[0] in _DISPLAY and not context.libraries.find(function.name)


def call_function(context: DomainContext, function: External, call: Call) -> Value:
    qualified_name, name = function.name, function.short_name
    package = qualified_name.partition(".")[0]
    if qualified_name.endswith(UNSIGNED_NAMES):
        scoring.drop_sign(call.provenance)
    if context.loops and name in _JOINING and call.args:
        listed = call.args[0]
        pieces = listed.items if isinstance(listed, Sequence) and name != "append" else call.args
        for piece in pieces[1:]:
            loops.mark_history(pieces[0].resolve(), piece, context.loops)
    context.has_global_seed |= "seed" in name
    if "seed" in name or name in ("setstate", "set_state"):
        context.heap.write(context.process, "seeded_at", create_scalar())
    if name.startswith("assert_"):
        relatives.record_assertion(call.provenance)
    if builtin := find_builtin(qualified_name):
        return builtin(context, call)
    if qualified_name == "torch.autograd.backward":
        return estimators.propagate_loss(context, call)
    if qualified_name.startswith("torch.nn.init."):
        context.record_weight_reset()
    if isinstance(first := call.get(0), LibraryObject) and f".{qualified_name}".endswith(
        f".{first.family}.{name}"
    ):
        return context.interpreter.call_method(first, name, Call(call.node, call.args[1:], call.kwargs))
    if package in ("numpy", "scipy") and (result := array_models.call_function(context, name, call)):
        return result
    if callee := find_callee(context, function):
        return effects.apply_effect(context, callee, call)
    if name == "from_argparse_args" and (callee := context.libraries.find(qualified_name.rpartition(".")[0])):
        return effects.apply_effect(context, callee, Call(call.node, [], call.kwargs))
    if qualified_name in _GENERATORS:
        return create_generator(context, call)
    if not function.is_defined and "." in qualified_name:
        if name in estimators.PREDICTING | estimators.SCORING | estimators.FITTING:
            context.record_hidden_score()
        if name in estimators.SCORING and len(call.args) >= 2:
            context.record_unfitted_score(call.node)
        if name == "split" and to_data(first).kind == TABLE:
            return splitting.iterate_folds(
                context, function, call, to_data(first)
            )  # the splitter's cell is missing
    if scored := scoring.guess_metric_by_name(context, name, call):
        return scored
    if (
        package in _ROW_BY_ROW
        and not name[:1].isupper()
        and (result := _call_array_function(context, function, call))
    ):
        return result
    if qualified_name == "random.choices" and "k" in call.kwargs and to_data(first).holds_positions:
        return indices.permute(
            context, call.with_args(to_data(first), call.kwargs["k"]), draws=True, replaces=True
        )
    if package == "random" and all(to_data(value).kind <= SUMMARY for value in call.values):
        return generate_rows(context, name, call, is_random=True)
    gap = function.gap or context.interpreter.create_gap(GapReason.UNKNOWN_CALL, call.node, qualified_name)
    return fallback.guess_result(context, qualified_name, call, gap)


def create_generator(context: DomainContext, call: Call) -> Data:
    """Two generators with one seed make the same draws."""
    generator, seed = Data(OPAQUE), splitting.get_identity(call.get(0, "seed"))
    generator.is_random_generator = True
    generator.set_term(None if seed is None else context.interpreter.intern("generator", seed))
    return generator


def generate_rows(context: DomainContext, name: str, call: Call, is_random: bool) -> Data:
    """Synthetic data enters the project here. Only random rows are distinct from all others."""
    source = RowSource(context.locate(call.node), is_loaded=is_random)
    is_table = is_random and _has_table_shape(name, call)
    is_noise = name in _NOISE and context.loops and not is_table
    marks = {RANDOM, ALTERED} if is_noise else {RANDOM} if is_random and not is_table else set()
    return Data(TABLE if is_table else OPAQUE, call.provenance | marks, SymbolicRows.from_source(source))


def _has_table_shape(name: str, call: Call) -> bool:
    """Whether a draw has columns, and more rows than a batch or most weights."""
    last = call.kwargs.get("size") or (call.args[-1] if call.args else None)
    shape = last.items if isinstance(last, Sequence) else call.args if name in ("rand", "randn") else []
    row_count = get_constant(shape[0]) if len(shape) > 1 else None
    return type(row_count) is int and row_count >= _MIN_GENERATED_ROWS


def call_generator_method(context: DomainContext, generator: Data, name: str, call: Call) -> Value:
    if name == "manual_seed":
        return create_generator(context, call)
    context.modify(generator).draw_count += 1
    if name == "shuffle":
        return effects.shuffle_in_place(context, call.get(0))
    if name in ("permutation", "choice", "sample"):
        # NumPy's `choice` takes a size and replaces; that of `random.Random` draws one item.
        return indices.permute(context, call, draws=name != "permutation", replaces=name == "choice")
    if name in ("integers", "randint") and (positions := indices.draw_integers(context, call)):
        return positions
    return generate_rows(context, name, call, is_random=True)


def _call_array_function(context: DomainContext, function: External, call: Call) -> Value | None:
    name, is_numpy = function.short_name, function.name.startswith("numpy.")
    if name == "transpose" and len(call.values) == 1:
        return context.interpreter.call_method(call.values[0], name, call.with_args())
    if name == "apply_along_axis" and len(call.args) == 3:
        return _apply_along_axis(context, call)
    if is_numpy and (rearranged := _rearrange(context, name, call)):
        return rearranged
    if name == "randint" and (positions := indices.draw_integers(context, call)):
        return positions
    if name == "searchsorted" and len(call.args) >= 2:  # the ranks of the second among the first
        step = statistics.learn(context, call, name, to_data(call.args[0]))
        return combine_values(call.args[1::-1]).derive(step, rows=to_data(call.args[1]).rows)
    data, is_random = select_row_source(call.values), ".random." in function.name or name.startswith("rand")
    if is_random or data is None or not (data.kind > SUMMARY or call.provenance):
        is_pure = is_numpy or function.name.rpartition(".")[0] in ("torch", "scipy.special")
        return generate_rows(context, name, call, is_random) if is_pure or is_random else None
    if (
        data.kind == TABLE
        and to_data(call.get(0)).kind == ROW
        and all(to_data(value).kind < TABLE for value in call.args)
    ):
        call = Call(
            call.node,
            call.args,
            {key: create_scalar(value.collect_provenance()) for key, value in call.kwargs.items()},
        )
    result = combine_values(call.values)
    result.has_known_columns &= (
        result.column is not None or name == "get_dummies" or (is_numpy and name not in _SELECTING)
    )
    result.is_augmented |= bool(AUGMENTATION_NAME.search(name))
    if result.is_augmented and result.kind == ROW:
        result.provenance |= {ALTERED}
    result.is_cumulative, result.is_sorted = name == "cumsum", name in ("argsort", "sort")
    if name in ("maximum", "minimum", "fmax", "fmin") and result.kind <= SUMMARY and context.loops:
        result.provenance = decisions.select_best(context, call.node, result.provenance, is_running=True)
    if name in _COMPARING and len(call.args) >= 2:
        scoring.create_residual(context, result, *call.args[:2])
    result.set_term(context.interpreter.intern(name, *(value.term for value in call.values)))
    return result


def _apply_along_axis(context: DomainContext, call: Call) -> Value:
    function, axis, data = call.args[0], get_constant(call.args[1]), to_data(call.args[2])
    if axis == 0:
        return context.interpreter.call(function, call.with_args(data.erase_columns()))
    per_row = context.interpreter.call(function, call.with_args(get_element(data)))
    return data.erase_columns(per_row.collect_provenance())


def _split_at(context: DomainContext, call: Call, data: Data, cuts: Sequence) -> Sequence:
    """`np.split(X, cuts)`. Its parts are disjoint even where the order of the cuts is not known."""
    bounds = list(pairwise([None, *cuts.resolve_items(), None]))
    if len(bounds) <= 2:
        return Sequence(slice_rows(context, call.node, data, Slice(low, high)) for low, high in bounds)
    partitioning = context.get_partitioning("slice", (data.rows.key, splitting.get_identity(cuts)))
    split = context.create_split(call.node, shuffled=SHUFFLED in data.provenance)
    partitions = (Partition(partitioning, index, split) for index in range(len(bounds)))
    return Sequence(data.derive(rows=data.rows.take(partition)) for partition in partitions)


def split_positions(context: DomainContext, call: Call, positions: Data) -> Value:
    """`order.split([540, 160])` divides a tensor of row positions, and `order.split(60)` batches it."""
    sizes = call.get(0, "split_size")
    if isinstance(sizes, Sequence) and not sizes.is_open and len(sizes.items) > 1:
        return _split_at(context, call, positions, Sequence(sizes.items[:-1]))
    return positions.derive()


def _rearrange(context: DomainContext, name: str, call: Call) -> Value | None:
    """The NumPy functions that do not work row by row."""
    if name not in ("delete", "array_split", "split", "vsplit", "roll", "repeat", "tile", "isin", "in1d"):
        return None
    data = to_data(call.get(0))
    if name in ("isin", "in1d"):
        mask = row_selection.test_rows(context, data, "isin", call.with_args(*call.args[1:2]))
        return arithmetic.apply_unary(ast.Invert(), mask) if is_given(call.kwargs.get("invert")) else mask
    if name in ("repeat", "tile"):
        return splitting.oversample(context, call, data) if _repeats_rows(name, data, call) else None
    if name == "delete":
        return (
            selection.remove_rows(context, data, to_data(call.get(1, "obj")))
            if get_constant(call.get(2, "axis")) == 0 or data.holds_positions
            else None
        )
    if name == "roll" and data.kind == TABLE and data.column and (shift := call.get(1, "shift")):
        return context.interpreter.call_method(data, "shift", call.with_args(shift))
    if name == "roll":
        rolled = data.erase_columns()
        rolled.is_augmented = get_constant(call.get(2, "axis")) not in (None, 0)
        return rolled
    if isinstance(cuts := call.get(1, "indices_or_sections"), Sequence):
        if (
            cuts.is_open
            or get_constant(call.get(2, "axis"), 0) != 0
            or not (data.kind == TABLE or data.holds_positions)
        ):
            return None
        return _split_at(context, call, data, cuts)
    if not data.holds_positions:
        return None
    chunks = data.derive()
    chunks.is_chunked = True
    return chunks


def _repeats_rows(name: str, data: Data, call: Call) -> bool:
    if not data.is_table or data.column is not None:
        return False
    if name == "repeat":
        return bool(get_constant(call.get(2, "axis")) == 0)
    counts = call.get(1, "reps")
    return isinstance(counts, Sequence) and len(counts.items) > 1 and get_constant(counts.items[0], 2) > 1
