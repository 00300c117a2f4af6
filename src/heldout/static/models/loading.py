"""Where rows come from: files, loaders and generators. A path that is read twice gives the same rows."""

import re
from collections.abc import Hashable

from heldout.libraries import Callee
from heldout.static.domain import folds, splitting
from heldout.static.domain.coercion import find_role_in_arguments, get_library_object, to_data
from heldout.static.domain.concatenation import concatenate_rows
from heldout.static.domain.context import DomainContext, get_argument, get_first_argument
from heldout.static.domain.data import OPAQUE, ROW, TABLE, Data, ValueKind, create_scalar
from heldout.static.domain.files import RowFileRemoval, get_path_key, get_path_text, normalize_path
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import Bounds, RowSource, SymbolicRows
from heldout.static.domain.slicing import slice_rows
from heldout.static.domain.storage import (
    append_rows,
    find_written,
    is_current_checkpoint,
    read_earlier,
    read_file,
    store_entry,
    write_file,
    write_row_file,
)
from heldout.static.domain.views import OpenFile
from heldout.static.interpreter.containers import Dictionary, Sequence, create_dictionary, create_tuple
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.paths import OptionValue
from heldout.static.interpreter.values import (
    NONE,
    TRUE,
    Call,
    Constant,
    Slice,
    Term,
    Value,
    get_constant,
    get_text,
)
from heldout.trace import Role, role_in_name

_SPLIT_SLICE = re.compile(r"\w+\[(-?\d{1,12}%?)?:(-?\d{1,12}%?)?]")
_PART_KEYWORDS = frozenset(
    {"nrows", "skiprows", "sheet_name", "split", "train", "key", "name", "data_files", "subset"}
)


def _find_role(call: Call, path: Value | None) -> Role | None:
    if role := find_role_in_arguments(
        call.args[:2], {key: value for key, value in call.kwargs.items() if key != "subset"}
    ):
        return role
    if isinstance(path, OptionValue):
        return role_in_name(path.option.name)
    return role_in_name(getattr(path, "name", ""))


def read_rows(context: DomainContext, call: Call, kind: ValueKind, identity: Hashable = None) -> Data:
    stored = read_file(context, call.node, get_first_argument(call))
    return stored.derive() if isinstance(stored, Data) else _read_input(context, call, kind, identity)


def _is_transform(value: Value) -> bool:
    if isinstance(value, Data):
        return "transforms" in value.type_name
    return isinstance(value, LibraryObject) or (
        isinstance(value, Instance) and bool(value.cls.find("__call__"))
    )


def _read_input(context: DomainContext, call: Call, kind: ValueKind, identity: Hashable = None) -> Data:
    """Return the rows of a file that nothing in the project writes."""
    path = get_first_argument(call)
    if isinstance(path, Data) and path.kind >= ROW:
        return path.erase_columns()  # a file for each row of a listing
    path = path.path if isinstance(path, OpenFile) else path
    # An object among the arguments, such as a transform, selects no other rows.
    options = [value for value in call.args[1:] if not _is_transform(value)]
    parts = (*options, *(value for keyword, value in call.kwargs.items() if keyword in _PART_KEYWORDS))
    is_text = get_text(path) is not None or isinstance(path, (Data, OptionValue))
    is_unset = isinstance(path, OptionValue) and path.value == ""  # the user has to supply it
    identity = identity or (path.term if path and is_unset else get_path_key(path) if is_text else None)
    key = (identity, *map(splitting.get_identity, parts)) if identity else call
    if key not in context.sources:
        source = RowSource(context.locate(call.node), _find_role(call, path), is_loaded=True)
        source.path = get_text(path) if get_text(path) not in (None, "*") else context.quote(call.node)
        context.sources[key] = SymbolicRows.from_source(source)
        folds.on_load(context, call.node, context.sources[key], (path or NONE).provenance | call.provenance)
    source = context.sources[key].first_source
    source.is_read_as_test |= source.role == "train" and path is not None and _has_test_option(path.term)
    return Data(kind, rows=context.sources[key])


def _has_test_option(term: Hashable, depth: int = 4) -> bool:
    """Whether a path was computed from an option such as `--test-file`."""
    if type(term) is not Term or not depth:
        return False
    if term.operator == "option":
        return role_in_name(str(term.operands[0])) == "test"
    return any(_has_test_option(operand, depth - 1) for operand in term.operands)


def open_file(context: DomainContext, call: Call) -> Value:
    path = get_first_argument(call) or NONE
    if _is_writing(call):
        return OpenFile(path, create_scalar())
    lines = read_rows(context, call.with_args(path), TABLE)
    return lines if isinstance(path, Data) and path.kind >= ROW else OpenFile(path, lines)


def _is_writing(call: Call) -> bool:
    return (get_text(call.get(1, "mode")) or "").startswith(("w", "a", "x"))


def open_archive(context: DomainContext, call: Call) -> Value:
    """Open a file of named arrays."""
    if _is_writing(call):
        return open_file(context, call)
    stored = read_file(context, call.node, get_first_argument(call))
    return stored or _read_input(context, call.with_args(*call.args[:1]), OPAQUE)


def call_file_method(context: DomainContext, file: OpenFile, name: str, call: Call) -> Value:
    if name in ("write", "writelines", "writerow", "writerows") and (written := call.get(0)):
        append_rows(context, call.node, file.path, written)
    elif name == "create_dataset" and (written := call.get(None, "data")):
        store_entry(context, call.node, file.path, call.get(0, "name") or NONE, written)
    return file.lines.derive()


def _identify_bundled(callee: Callee, call: Call) -> Hashable:
    """Return what identifies a data set that a library ships, or generates from a seed."""
    if "bundled" in callee.traits:
        return callee.name
    if "aligned" not in callee.traits:
        return None
    if (
        callee.short_name.startswith("make_")
        and get_constant(call.kwargs.get("random_state", NONE), 0) is None
    ):
        return call
    options = (
        value for keyword, value in call.kwargs.items() if keyword not in ("return_X_y", "as_frame", "subset")
    )
    return callee.name, *map(splitting.get_identity, (*call.args, *options))


def _is_path_named_test(call: Call) -> bool:
    """`read_csv(test_path)`, `read_csv(config.test_path)`."""
    path = next(iter(getattr(call.node, "args", ())), None)
    return role_in_name(getattr(path, "id", getattr(path, "attr", ""))) == "test"


def load(context: DomainContext, callee: Callee, call: Call) -> Value:
    if isinstance(splits := call.kwargs.get("split"), Sequence) and not splits.is_open:
        requests = (call.kwargs | {"split": name, "with_info": NONE} for name in splits.resolve_items())
        parts = Sequence(load(context, callee, Call(call.node, call.args, kwargs)) for kwargs in requests)
        return (
            create_tuple(parts, context.create_unknown(call.node))
            if get_constant(call.kwargs.get("with_info"))
            else parts
        )
    if isinstance(expression := get_constant(splits), str) and not set(expression).isdisjoint("+["):
        pieces = [_load_slice(context, callee, call, term.strip()) for term in expression.split("+")]
        data = concatenate_rows(context, call.node, pieces)
        has_info = get_constant(call.kwargs.get("with_info"))
        return create_tuple(data, context.create_unknown(call.node)) if has_info else data
    is_bundled = not callee.traits.isdisjoint({"bundled", "aligned"})
    stored = None if is_bundled else read_file(context, call.node, get_first_argument(call))
    if isinstance(stored, Dictionary) and "columns" in callee.traits:
        entries = stored.get_keywords()
        stored = entries.get(get_constant(call.get(1, "key")) or min(entries, default=""), stored)
    if stored is not None and not isinstance(stored, Data):
        return stored
    traits, part = callee.traits, get_constant(get_argument(call, callee, "part"))
    is_subset = isinstance(part, str) and "aligned" not in traits
    request = Call(
        call.node,
        call.args,
        {key: value for key, value in call.kwargs.items() if key != "subset" or not is_subset},
    )
    kind = ROW if "single" in traits else OPAQUE if "opaque" in traits else TABLE
    data = stored.derive() if stored else _read_input(context, request, kind, _identify_bundled(callee, call))
    if "single" in traits or (stored and data.kind != ROW):
        data.kind = kind
    data.is_aligned, data.is_list = "aligned" in traits, "listing" in traits
    data.labels = create_scalar() if "labelled" in traits else None
    source = data.rows.first_source
    source.is_file |= not (data.is_aligned or stored)
    if data.rows.origin.role == "train" and _is_path_named_test(call):
        (data.rows.partitions or (source,))[-1].is_read_as_test = True
    if "aligned" in traits or "bundled" in traits:
        source.path = None
        source.role = source.role or (role_in_name(part) if isinstance(part, str) else None)
        source.is_read_as_test |= source.role == "test" and source.name is None
    if "columns" in traits and stored is None:
        data.has_source_columns = all(call.kwargs.get(key, NONE) is NONE for key in ("usecols", "columns"))
    if is_subset:
        is_shuffled = get_constant(get_argument(call, callee, "shuffle"), "shuffles" in traits)
        seed = splitting.get_identity(get_argument(call, callee, "seed"))
        return _take_subset(
            context,
            call,
            data,
            part,
            call.kwargs.get("validation_split"),
            ("seed", seed) if is_shuffled else None,
        )
    if "train_and_test" in traits:
        halves = splitting.create_halves(context, call, (data.rows.key, "train_and_test"), is_shuffled=False)
        return create_tuple(
            *(
                create_tuple(splitting.take_partition(data, half), splitting.take_partition(data, half))
                for half in halves
            )
        )
    return data


def _load_slice(context: DomainContext, callee: Callee, call: Call, term: str) -> Data:
    """Load one term of a split such as `train[:80%]+validation`, as Hugging Face and TensorFlow write it."""
    request = call.kwargs | {"split": Constant(term.partition("[")[0]), "with_info": NONE}
    data = to_data(load(context, callee, Call(call.node, call.args, request)))
    if "[" not in term:
        return data
    if (match := _SPLIT_SLICE.fullmatch(term)) is None:
        return data.derive(rows=context.create_unknown_subset(data.rows, term))
    low, high = (
        Constant(int(bound[:-1]) % 100 / 100 or None if bound.endswith("%") else int(bound))
        if bound
        else None
        for bound in match.groups()
    )
    return slice_rows(context, call.node, data, Slice(low, high))


def _take_subset(
    context: DomainContext, call: Call, data: Data, part: str, share: Value | None, seed: Hashable = None
) -> Value:
    """Keras's `subset=`, for a validation `share`. The words are the library's, so the variable gives the role."""
    fraction, axis = get_constant(share and share.resolve()), (data.rows.key, "subset", seed)
    halves = splitting.create_halves(context, call, (axis, fraction), is_shuffled=seed is not None)
    if isinstance(fraction, float) and seed is None:  # two shares cut the same order of the rows
        halves[0].partitioning.kind = "slice"
        halves[0].bounds, halves[1].bounds = Bounds(axis, fraction, None), Bounds(axis, None, fraction)
    if part == "both":
        return Sequence(splitting.take_partition(data, half) for half in halves)
    return splitting.take_partition(data, halves[part != "training"])


def call_generator_method(context: DomainContext, generator: LibraryObject, name: str, call: Call) -> Value:
    if not name.startswith("flow"):
        return NONE
    if name == "flow_from_directory":
        data = read_rows(context, call.with_args(get_first_argument(call, "directory") or NONE), TABLE)
    else:
        data = to_data(get_first_argument(call, "dataframe", "x")).erase_columns()
        data.kind = TABLE
    part = get_constant(call.kwargs.get("subset"))
    share = generator.kwargs.get("validation_split")
    return _take_subset(context, call, data, part, share) if isinstance(part, str) else data


def copy_file(context: DomainContext, call: Call) -> Value:
    """After a copy or a rename, the destination holds the rows of the source."""
    source, destination = call.get(0, "src"), call.get(1, "dst")
    if isinstance(source, Constant) and isinstance(destination, Constant):
        content = read_file(context, call.node, source) or _read_input(context, call.with_args(source), TABLE)
        write_file(context, call.node, destination, content)
    elif isinstance(source, Data) and source.kind == ROW and context.loops:
        write_row_file(context, call.node, destination, source)
    return destination or NONE


def track_figure(context: DomainContext, name: str, call: Call) -> None:
    """A picture of one row that is saved in a loop is that row, as a spectrogram is."""
    if name in ("imshow", "specshow", "specgram") and context.loops:
        context.heap.write(context.process, "figure", call.get(0))
    elif name == "savefig" and context.loops and "figure" in context.process.slots:
        shown = context.process.slots["figure"].resolve()
        if isinstance(shown, Data) and shown.kind == ROW:
            write_row_file(context, call.node, call.get(0, "fname"), shown)


def remove_file(context: DomainContext, call: Call) -> Value:
    if to_data(call.get(0, "path", "src")).kind == ROW:
        context.events.append(RowFileRemoval())
    return NONE


def move_file(context: DomainContext, call: Call) -> Value:
    remove_file(context, call)
    return copy_file(context, call)


def call_save(context: DomainContext, callee: Callee, call: Call) -> Value:
    saved = get_argument(call, callee, "features") or NONE
    if "archive" in callee.traits:
        saved = create_dictionary(
            {f"arr_{index}": array for index, array in enumerate(call.args[1:])} | call.kwargs
        )
    write_file(context, call.node, get_argument(call, callee, "path"), saved)
    return NONE


def _note_restored_path(context: DomainContext, path: Value | None) -> None:
    context.heap.write(context.process, "checkpoint", TRUE if is_current_checkpoint(context, path) else None)


def restore(context: DomainContext, callee: Callee, call: Call) -> Value:
    """Return what was saved under the path; for a checkpoint that a callback wrote, the last network."""
    path, is_checkpoint = get_first_argument(call), "checkpoint" in callee.traits
    _note_restored_path(context, path)
    model = context.get_last_model() if is_checkpoint and not find_written(context, path) else None
    if model and model.is_network:
        return model
    stored = restore_object(context, call)
    saved = get_library_object(stored)
    is_older = saved and saved.fit and context.loops and saved.fit.order < context.loops[0].order
    if saved and (is_older or (is_checkpoint and saved.trained is None)):
        context.record_weight_reset()
    return stored


def restore_object(context: DomainContext, call: Call) -> Value:
    """Return the content of a file that may hold rows or a model."""
    path, at = get_first_argument(call), context.locate(call.node)
    _note_restored_path(context, path)
    text = normalize_path(get_path_text(path) or "*")
    if not text.strip("*/."):
        text = f"<@{at.cell}:{at.line}>"  # a model needs no known path to be linked
    stored = find_written(context, path) or read_earlier(context, call.node, path, text)
    if stored is not None:
        return stored.derive() if isinstance(stored, Data) and not stored.library_object else stored
    data = _read_input(context, call, OPAQUE)
    data.rows.first_source.restored_from = text
    return data
