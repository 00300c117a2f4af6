"""Builtins and small utilities, applied to data. `static.stdlib` handles them for Python's own values."""

from collections.abc import Callable

from heldout.gaps import Gap, GapReason
from heldout.static.domain import decisions, implicit_scores, splitting, statistics
from heldout.static.domain.coercion import combine_values, create_length, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, Data, create_scalar
from heldout.static.domain.files import get_path_key
from heldout.static.domain.marks import Column
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.views import ColumnNames
from heldout.static.interpreter.containers import Container, Sequence, create_tuple
from heldout.static.interpreter.iteration import iterate, map_items
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.provenance import NO_PROVENANCE, remove_marks
from heldout.static.interpreter.values import (
    FALSE,
    NONE,
    TRUE,
    Call,
    Constant,
    External,
    PartialString,
    Term,
    Value,
    create_unknown_string,
    get_constant,
)
from heldout.static.models import caches, indices, loading

type Builtin = Callable[[DomainContext, Call], Value]


def _get_first(context: DomainContext, call: Call) -> Value:
    return call.get(0, "iterable") or context.create_unknown(call.node)


def _get_length(context: DomainContext, call: Call) -> Value:
    given = call.get(0) or NONE
    if isinstance(given, Data) and given.kind == ROW:
        length = Data(ROW, remove_marks(given.provenance, Column), given.rows)
        length.is_length = True
        return length
    length = create_length(data := to_data(given))
    if data.kind <= SUMMARY:  # the number of hits
        length.provenance |= implicit_scores.summarise_outputs(data.provenance)
    if isinstance(given, (Container, External)):
        length.set_term(("length", getattr(given, "stored", given).term, context.interpreter.main))
    return length


def _convert_to_list(context: DomainContext, call: Call) -> Value:
    given = call.get(0) or NONE
    if isinstance(given, ColumnNames):
        return given.copy()
    if not isinstance(given, Data):
        items = iterate(context.interpreter, given, call.node)
        return items.derive(items.items, "list")
    if given.is_frame:
        return ColumnNames(given.dropped, given.has_known_columns, frame=given.derive())
    listed = given.copy()
    listed.is_list = True
    return listed


def _convert_to_set(context: DomainContext, call: Call) -> Value:
    """Which values exist is no statistic."""
    given = call.get(0)
    return (
        Data(SUMMARY, implicit_scores.summarise_outputs(given.provenance))
        if isinstance(given, Data) and given.kind > SUMMARY and not given.holds_positions
        else _convert_to_list(context, call)
    )


def _compute_keys(context: DomainContext, call: Call, given: Value) -> Value:
    interpreter, key = context.interpreter, call.kwargs.get("key")
    if key is None:
        return given
    return map_items(
        interpreter,
        iterate(interpreter, given, call.node),
        lambda item: interpreter.call(key, call.with_args(item)),
        call.node,
    )


def _is_distance(value: Value) -> bool:
    """Whether `value` is `abs(a - b)`."""
    match value.term:
        case Term(operator="abs", operands=(Term(operator="sub"),)):
            return True
    return False


def _create_extremum(name: str) -> Builtin:
    def select(context: DomainContext, call: Call) -> Value:
        if len(call.args) != 1 and "key" not in call.kwargs:
            result = combine_values(call.args)
            if name == "max" and any(map(_is_distance, call.args)):
                return result  # the largest deviation of a score from a reference
            if any(loop in result.provenance for loop in context.loops):  # a running maximum
                result.provenance |= implicit_scores.infer_scores(context, call.node, call.args)
            result.provenance = decisions.select_best(context, call.node, result.provenance, is_running=True)
            return result
        given = call.args[0] if len(call.args) == 1 else Sequence(call.args)
        if "key" not in call.kwargs and (
            not isinstance(given, Container) or statistics.are_repetitions(given.collect_provenance())
        ):
            return statistics.reduce(context, call, name, to_data(given))
        items = iterate(context.interpreter, given, call.node) if isinstance(given, Container) else given
        keys = _compute_keys(context, call, items)
        provenance = statistics.summarise_provenance(
            decisions.select_best(context, call.node, keys.collect_provenance() or items.collect_provenance())
        )
        winner = next(iter(iterate(context.interpreter, items, call.node).items), NONE)
        return create_scalar(provenance) if isinstance(winner, (Constant, PartialString, Data)) else winner

    return select


def _sort(context: DomainContext, call: Call) -> Value:
    result = _convert_to_list(context, call)
    if isinstance(result, Data):
        result.is_sorted = True
    elif isinstance(result, Sequence):
        keys = _compute_keys(context, call, result)
        # The order says something of all the items.
        provenance = result.provenance | statistics.summarise_provenance(result.collect_provenance())
        result, source = Sequence(result.items, "list", result.is_open, provenance), result.source
        result.source, result.sort_provenance = (
            source,
            keys.collect_provenance() if "key" in call.kwargs else NO_PROVENANCE,
        )
    return result


def _create_reducer(name: str) -> Builtin:
    return lambda context, call: statistics.reduce(context, call, name, to_data(call.get(0)))


def _create_converter(name: str) -> Builtin:
    def convert(context: DomainContext, call: Call) -> Value:
        number = to_data(call.get(0)).copy()
        number.set_term(context.interpreter.intern(name, *(value.term for value in call.values)))
        return number

    return convert


def _get_next(context: DomainContext, call: Call) -> Value:
    items = iterate(context.interpreter, call.get(0) or NONE, call.node).items
    item = items[0] if items else context.create_unknown(call.node)
    splitting.use_first_fold_only(item)
    return item


def _check_attribute(context: DomainContext, call: Call) -> Value:
    owner = call.get(0)
    if (
        isinstance(owner, LibraryObject)
        and owner.effect == "transformer"
        and str(get_constant(call.get(1))).endswith("_")
    ):
        return Constant(owner.fitted is not None)  # how scikit-learn's own code asks whether it was fitted
    return _create_pure("hasattr")(context, call)


def _create_pure(name: str) -> Builtin:
    def apply(context: DomainContext, call: Call) -> Value:
        result = create_scalar()
        result.set_term(context.interpreter.intern(name, *(value.term for value in call.values)))
        return result

    return apply


def _check_path(context: DomainContext, call: Call) -> Value:
    if get_path_key(call.get(0)) in context.files.slots:
        return TRUE
    if caches.is_own_cache(context, call):
        return FALSE
    # Another stage may find the file in another state.
    return _create_pure("exists")(context, call.with_args(*call.values, context.interpreter.main))


def _set_seed(context: DomainContext, call: Call) -> Value:
    context.heap.write(context.process, "global_seed", call.get(0, "seed") or NONE)
    return NONE


def _execute_unknown_code(context: DomainContext, call: Call) -> Value:
    """At the top level, and without a namespace of its own, such code sets the program's options."""
    if len(call.args) == 1 and not (context.interpreter.frames or context.interpreter.observed):
        context.record_untraced_score(
            call.node, Gap(GapReason.UNKNOWN_CODE, context.locate(call.node), "exec")
        )
    return NONE


def _convert_to_dictionary(context: DomainContext, call: Call) -> Value:
    given = call.get(0)
    return to_data(given).derive() if not isinstance(given, Instance) else context.create_unknown(call.node)


def _walk_directory(context: DomainContext, call: Call) -> Value:
    """The top directory stands for all those below it."""
    top = call.get(0, "top") or NONE
    files = context.interpreter.call(External("os.listdir"), call.with_args(top))
    directories = Sequence([create_unknown_string()], is_open=True)
    return Sequence([create_tuple(top, directories, files)], is_open=True)


def _create_bunch(context: DomainContext, call: Call) -> Value:
    bunch = Data(OPAQUE)
    bunch.members = dict(call.kwargs)
    return bunch


_GROUPS: list[tuple[Builtin, str]] = [
    (lambda context, call: NONE, "display"),
    (lambda context, call: create_scalar(), "input id hash"),
    (_create_pure("type"), "type"),
    (_execute_unknown_code, "exec"),
    (_set_seed, "numpy.random.seed torch.manual_seed transformers.set_seed"),
    (
        _set_seed,
        "lightning.seed_everything lightning.pytorch.seed_everything pytorch_lightning.seed_everything",
    ),
    (_check_path, "os.path.exists os.path.isfile"),
    (_walk_directory, "os.walk"),
    (_get_length, "len"),
    (_convert_to_list, "list tuple"),
    (_convert_to_set, "set frozenset"),
    (_convert_to_dictionary, "dict"),
    (lambda context, call: context.interpreter.call(External("dict"), call), "datasets.DatasetDict"),
    (
        lambda context, call: context.interpreter.call(External("range"), call.with_args(*call.args)),
        "tqdm.trange tqdm.auto.trange tqdm.notebook.trange",
    ),
    (
        lambda context, call: LibraryObject("record_evaluation", None, call.values, {}),
        "lightgbm.record_evaluation lightgbm.callback.record_evaluation",
    ),
    (_create_bunch, "sklearn.utils.Bunch"),
    (lambda context, call: indices.create_counter(call), "range xrange"),
    (_sort, "sorted"),
    (loading.copy_file, "shutil.copy shutil.copy2 shutil.copyfile os.link os.symlink"),
    (loading.move_file, "os.rename os.replace shutil.move"),
    (loading.remove_file, "os.remove os.unlink"),
    (loading.open_file, "open builtins.open io.open codecs.open gzip.open bz2.open lzma.open"),
    (loading.open_archive, "h5py.File"),
    (lambda context, call: call.get(0, "f") or NONE, "csv.writer csv.DictWriter"),
    (lambda context, call: External("list"), "joblib.Parallel"),
    (_get_next, "next"),
    (_check_attribute, "hasattr"),
    (
        lambda context, call: context.interpreter.call(External("functools.partial"), call),
        "ray.tune.with_parameters",
    ),
    (_get_first, "iter reversed itertools.cycle itertools.islice joblib.delayed"),
    (_get_first, "prefetch_generator.BackgroundGenerator"),
]
_BUILTINS = {name: builtin for builtin, names in _GROUPS for name in names.split()}
_BUILTINS |= {name: _create_extremum(name) for name in ("max", "min")}
_BUILTINS |= {
    name: _create_reducer(name.rpartition(".")[2])
    for name in (
        "sum",
        "any",
        "all",
        "statistics.mean",
        "statistics.median",
        "statistics.mode",
        "collections.Counter",
    )
}
_BUILTINS |= {
    name: _create_converter(name)
    for name in (
        "int",
        "float",
        "round",
        "abs",
        "bool",
        "math.sqrt",
        "math.ceil",
        "math.floor",
        "math.log",
        "math.exp",
    )
}


def find_builtin(name: str) -> Builtin | None:
    return _BUILTINS.get(name) or (_get_first if name.endswith(("tqdm", "tqdm_notebook")) else None)
