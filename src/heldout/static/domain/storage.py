"""What a file holds: what this run wrote to it, else what an earlier stage did."""

import ast
from collections.abc import Sequence
from fnmatch import fnmatchcase

from heldout.conditions import PathCondition
from heldout.gaps import GapReason
from heldout.links import MAX_WRITERS, get_listed_directory
from heldout.static.domain import epochs
from heldout.static.domain.coercion import find_role_in_path, get_library_object, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, TABLE, Data
from heldout.static.domain.files import (
    FileRead,
    FileWrite,
    RowFileRemoval,
    Snapshot,
    StoredFile,
    get_path_key,
    get_path_text,
    normalize_path,
)
from heldout.static.domain.loops import restrict_to_branch
from heldout.static.domain.marks import (
    RANDOM,
    Column,
    ExportMark,
    ResampleMark,
    StepMark,
    ThresholdMark,
    TrainingLoop,
)
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import Partition, Partitioning, unite_rows
from heldout.static.domain.scores import Score
from heldout.static.domain.snapshots import copy_value, take_snapshot
from heldout.static.interpreter.containers import Container, Dictionary
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.provenance import NO_PROVENANCE, GapMark, filter_marks, remove_marks
from heldout.static.interpreter.values import Constant, Value, collect_provenance


def find_written(context: DomainContext, path: Value | None) -> Value | None:
    """Return what this run wrote to `path`."""
    stored: Value | None = context.files.slots.get(get_path_key(path))
    return stored and stored.resolve()


def is_current_checkpoint(context: DomainContext, path: Value | None) -> bool:
    """Whether the current iteration has saved a trained model to `path`."""
    text = normalize_path(get_path_text(path) or "*")
    writes = (event for event in reversed(context.events) if type(event) is FileWrite and event.path == text)
    latest = next(writes, None) if context.loops else None
    return latest is not None and latest.content.holds_model and latest.order > context.loops[-1].order


def read_file(context: DomainContext, node: ast.AST, path: Value | None) -> Value | None:
    """Return what the project wrote to `path`, or None if the file is an input."""
    if (written := find_written(context, path)) is not None:
        return written
    text = get_path_text(path)
    return read_earlier(context, node, path, normalize_path(text)) if text and text.strip("*/.") else None


def read_earlier(context: DomainContext, node: ast.AST, path: Value | None, text: str) -> Value | None:
    """Return what earlier loops or stages wrote to `path`, whose normalized text is `text`."""
    if own_writes := _list_directory_writes(context, text):
        return _gather_row_files(context, text, own_writes)
    candidates = context.inputs.get(text, ())
    stored = _select_stored(context, candidates) if candidates else ()
    context.events.append(FileRead(text, context.locate(node), read_clock(), context.condition, stored))
    if not candidates and text not in context.ambiguous_inputs:
        return None
    if candidates and candidates[0].write.path.endswith("/"):
        return _gather_row_files(context, text, [file.write for file in stored])
    if not stored:
        unknown = context.create_unknown(node, reason=GapReason.AMBIGUOUS_WRITER, subject=text)
        unknown.rows.first_source.role = find_role_in_path(text)
        return unknown
    value = copy_value(stored[0].write.content.value)
    if isinstance(value, Data) and value.kind >= OPAQUE and not stored[0].is_exact:
        value.rows = context.create_unknown_subset(value.rows, get_path_key(path))
    return value


def _select_stored(context: DomainContext, candidates: Sequence[StoredFile]) -> tuple[StoredFile, ...]:
    """The current path continues one path of one writer, so that two files never come from different runs."""
    if candidates[0].write.path.endswith("/"):
        return tuple(candidates)
    if len(runs := frozenset(file.run for file in candidates)) > MAX_WRITERS:
        return ()
    paths = context.interpreter.paths
    guards = [file.write.condition & PathCondition({("writer", runs): file.run}) for file in candidates]
    cases = [
        (guard, Constant(index)) for index, guard in enumerate(guards) if guard.is_compatible(paths.condition)
    ]
    selected = paths.join_values(cases).resolve() if cases else None
    if not isinstance(selected, Constant):
        return ()
    paths.condition &= guards[selected.value]
    return (candidates[selected.value],)


def write_file(context: DomainContext, node: ast.AST, path: Value | None, saved: Value) -> None:
    epochs.record_early_stopping(context)
    text = get_path_text(path)
    if isinstance(saved, Data) and not saved.library_object:
        if saved.kind == ROW and context.loops and "*" in (text or ""):
            write_row_file(context, node, path, saved)
            return
        saved = saved.derive()
    if (key := get_path_key(path)) is not None:
        context.heap.write(context.files, key, saved)
    if not isinstance(saved, Constant) and path is not None:
        record_write(context, node, normalize_path(text or "*"), saved)


def _is_raw_input(data: Data) -> bool:
    """Whether the rows come whole from outside, as a download does. They enter the project with the file."""
    if data.library_object or data.kind < OPAQUE or len(data.rows.subsets) > 1:
        return False
    is_shaped = remove_marks(data.collect_provenance(), Column, ExportMark, GapMark, TrainingLoop) - {RANDOM}
    return not (data.rows.first_source.is_loaded or data.rows.partitions or is_shaped)


def _is_data(value: Value, is_document: bool) -> bool:
    if not isinstance(value, Data):
        return isinstance(value, (Instance, LibraryObject))
    kinds = set(map(type, value.provenance))
    if is_document and ThresholdMark not in kinds:
        is_divided = any(partition.is_split for partition in value.rows.partitions)
        is_shaped = value.holds_positions or is_divided or kinds & {StepMark, ResampleMark}
        return bool(is_shaped) and Score not in kinds
    if value.kind >= ROW or value.holds_positions or (value.kind == OPAQUE and not value.gap):
        return True
    return not kinds.isdisjoint((StepMark, ThresholdMark))


def _describe_content(saved: Value, path: str) -> Snapshot:
    leaves = saved.collect_leaves() if isinstance(saved, Container) else [saved]
    holds_model = any((state := get_library_object(leaf)) and state.trained for leaf in leaves)
    holds_data = holds_model or any(_is_data(leaf, path.endswith((".json", ".yaml"))) for leaf in leaves)
    return Snapshot(saved, holds_model=holds_model, holds_data=holds_data)


def is_plain_file_access(event: object) -> bool:
    if type(event) is not FileWrite:
        return type(event) is FileRead
    saved = event.content.value
    if isinstance(saved, Data) and not saved.library_object:
        is_shaped = filter_marks(saved.provenance, StepMark) or (saved.kind and saved.rows.origin.role)
        return not is_shaped
    return not event.content.holds_data


def record_write(context: DomainContext, node: ast.AST, path: str, saved: Value) -> None:
    content = _describe_content(saved, path)
    if not (content.holds_model or path.strip("*/.")) or (isinstance(saved, Data) and _is_raw_input(saved)):
        return
    if context.is_upstream or path.endswith("/"):
        content = take_snapshot(saved)
        if isinstance(content.value, Data) and not content.value.library_object:
            _apply_role_of_path(content.value, path)
    what = context.quote(getattr(node, "func", node))
    # A later stage sees all the iterations of a loop, whichever branch each took.
    condition = context.loops[0].condition if context.loops else context.condition
    context.events.append(FileWrite(path, content, context.locate(node), what, read_clock(), condition))


def _apply_role_of_path(data: Data, path: str) -> None:
    role, partitions = find_role_in_path(path), data.rows.partitions
    if role is None or data.kind < OPAQUE:
        return
    data.variable = role
    # The second result of `train_test_split` is often called test, and then saved as what it is.
    if partitions and (partitions[-1].role, role) == ("test", "validation"):
        partitions[-1].role = role
    elif (data.rows.origin.role, role) == ("test", "validation") and not partitions:
        data.rows = data.rows.take(Partition(Partitioning("named"), role))
    data.rows.infer_role(role)


def append_rows(context: DomainContext, node: ast.AST, path: Value, written: Value) -> None:
    """Add a line, a record or several of them to a file."""
    data = to_data(written) if isinstance(written, (Data, Container)) else None
    if data is None or data.kind < OPAQUE or _is_raw_input(data):
        return
    if context.loops:
        data = restrict_to_branch(context, node, data, context.loops[0])
    previous = find_written(context, path)
    write_file(context, node, path, _unite([data, *([previous] if isinstance(previous, Data) else [])]))


def store_entry(context: DomainContext, node: ast.AST, path: Value | None, key: Value, entry: Value) -> None:
    """Add a named array or table to a file that holds several, as an HDF5 file does."""
    previous = find_written(context, path)
    pairs = previous.pairs if isinstance(previous, Dictionary) else []
    write_file(context, node, path, Dictionary([*pairs, (key, copy_value(entry))]))


def _unite(pieces: list[Data]) -> Data:
    united = Data(
        TABLE, remove_marks(collect_provenance(pieces), Column), unite_rows(piece.rows for piece in pieces)
    )
    united.has_known_columns = False
    return united


def write_row_file(context: DomainContext, node: ast.AST, path: Value | None, row: Data) -> None:
    """Inside a loop, write one row to a file of its own. `path` names that file or its directory."""
    text = get_path_text(path)
    if text is not None and (directory := get_listed_directory(normalize_path(text))).strip("*/."):
        context.has_row_files = True
        record_write(context, node, f"{directory}/", restrict_to_branch(context, node, row, context.loops[0]))


def _list_directory_writes(context: DomainContext, path: str) -> list[FileWrite]:
    directory = get_listed_directory(path)
    if not (context.has_row_files and directory) or has_removed_row_files(context.events):
        return []
    return [
        event
        for event in context.events
        if type(event) is FileWrite
        and event.path.endswith("/")
        and event.path.startswith(f"{directory}/")
        and event.condition.is_compatible(context.condition)
    ]


def has_removed_row_files(events: Sequence[object]) -> bool:
    return any(type(event) is RowFileRemoval for event in events)


def _gather_row_files(context: DomainContext, path: str, writes: list[FileWrite]) -> Data:
    """Return the rows of a directory. Altered copies beside their originals are a resampling."""
    pieces = [to_data(write.content.value) for write in writes]
    directory, resamples = get_listed_directory(path), NO_PROVENANCE
    originals = {
        source: rows
        for rows in context.sources.values()
        if (source := rows.first_source).path
        and any(source in piece.rows.sources for piece in pieces)
        and fnmatchcase(get_listed_directory(normalize_path(source.path)), directory)
    }
    for write, piece in zip(writes, pieces, strict=True):
        if resamples or not piece.is_augmented:
            continue
        if not originals.keys().isdisjoint(piece.rows.sources) or any(
            other is not piece and other.rows.overlaps(piece.rows) for other in pieces
        ):
            resamples = frozenset(
                {ResampleMark(write.at, write.order, write.what, piece.rows, write.condition)}
            )
    gathered = _unite([*pieces, *(Data(TABLE, rows=rows) for rows in originals.values())])
    gathered.add_provenance(resamples)
    return gathered
