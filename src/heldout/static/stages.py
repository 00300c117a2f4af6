"""Programs as stages of a pipeline: the files that each uses, and the order in which linked ones run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, starmap
from typing import NamedTuple

from heldout.links import FileUse, Link, Output, remove_ambiguous
from heldout.static.domain.files import FileRead, FileWrite, LinkedRead, StoredFile
from heldout.static.domain.scores import Score
from heldout.static.domain.storage import has_removed_row_files

MAX_ROUNDS = 4  # of subcommands of one program that feed one another

type Events = Sequence[object]


class Run(NamedTuple):
    """The top level of a program, or one function of it that nothing calls."""

    program: str
    events: Events
    is_top_level: bool = False
    is_unit_test: bool = False
    is_fit_method: bool = False


def _filter_events[T](events: Events, kind: type[T]) -> list[T]:
    return [event for event in events if type(event) is kind]


def _list_writes(run: Run) -> list[FileWrite]:
    writes = [] if run.is_unit_test else _filter_events(run.events, FileWrite)
    if writes and has_removed_row_files(run.events):
        return [write for write in writes if not write.path.endswith("/")]
    return writes


def list_table_outputs(run: Run) -> list[str]:
    return [write.path for write in _list_writes(run) if not write.content.holds_model]


def _precedes(read: FileRead, write: FileWrite) -> bool:
    return read.order < write.order and read.condition.is_compatible(write.condition)


def _is_cached(read: FileRead, run: Run) -> bool:
    """Whether another path of `run` computes the file and goes on to a score, and so shows its history."""
    return any(
        write.path == read.path
        and not (write.content.holds_model or read.condition.is_compatible(write.condition))
        and any(
            score.order > write.order and score.evaluation.condition.is_compatible(write.condition)
            for score in _filter_events(run.events, Score)
        )
        for write in _filter_events(run.events, FileWrite)
    )


def summarise_file_use(runs: Sequence[Run]) -> FileUse:
    reads: dict[str, list[tuple[FileRead, Run]]] = {}
    for run in runs:
        for read in _filter_events(run.events, FileRead):
            reads.setdefault(read.path, []).append((read, run))
    outputs: dict[str, Output] = {}
    for run in runs:
        for write in _list_writes(run):
            is_rewrite = any(
                (reader is run or run.is_top_level > reader.is_top_level)
                and read.condition.is_compatible(write.condition)
                for read, reader in reads.get(write.path, ())
            )
            known = outputs.get(write.path)
            if known is None or (run.is_top_level, is_rewrite) > (known.is_top_level, known.is_rewrite):
                outputs[write.path] = Output(
                    write.path,
                    run.is_top_level,
                    is_rewrite,
                    write.content.holds_model,
                    write.content.holds_data,
                )
    unfitted = (
        score.prediction for run in runs for score in _filter_events(run.events, Score) if score.fit is None
    )
    models = {prediction.model.restored_from for prediction in unfitted if prediction.fit is None}
    inputs = tuple(path for path, readers in reads.items() if not all(starmap(_is_cached, readers)))
    return FileUse(inputs, tuple(outputs.values()), tuple(path for path in reads if path in models))


class Upstream:
    """The stages that write what a program reads, and what they have written so far."""

    def __init__(self, links: Sequence[Link]) -> None:
        self._links: dict[str, list[Link]] = {}
        followed = remove_ambiguous(links)
        self._ambiguous = set(links).difference(followed)
        for link in followed:
            self._links.setdefault(link.reader, []).append(link)
        self._stored: dict[tuple[str, str], list[StoredFile]] = {}  # by writer and path
        self._complete: set[str] = set()

    def iterate_stages(self, program: str) -> Iterator[str]:
        """Yield each stage after its writers. One that had to wait for a later stage is yielded again."""
        ordered = self._sort_writers(program, set())
        for _ in range(MAX_ROUNDS):
            stored_count = len(self._stored)
            for stage in ordered:
                if stage not in self._complete and self._has_missing_outputs(stage):
                    yield stage
            if len(self._stored) == stored_count:
                return

    def _sort_writers(self, reader: str, visited: set[str]) -> list[str]:
        ordered = []
        for link in self._links.get(reader, ()):
            if link.writer not in visited:
                visited.add(link.writer)
                ordered += [*self._sort_writers(link.writer, visited), link.writer]
        return ordered

    def _list_outputs(self, stage: str) -> list[Output]:
        return [link.output for link in chain.from_iterable(self._links.values()) if link.writer == stage]

    def _has_missing_outputs(self, stage: str) -> bool:
        return any((stage, output.path) not in self._stored for output in self._list_outputs(stage))

    def needs_entry_points(self, stage: str) -> bool:
        return not all(output.is_top_level for output in self._list_outputs(stage))

    def list_ambiguous_inputs(self, reader: str) -> set[str]:
        return {link.path for link in self._ambiguous if link.reader == reader}

    def get_inputs(self, reader: str) -> dict[str, list[StoredFile]]:
        """Return the candidates for each path that `reader` reads."""
        inputs: dict[str, list[StoredFile]] = {}
        for link in self._links.get(reader, ()):
            stored = self._stored.get((link.writer, link.output.path), ())
            inputs.setdefault(link.path, []).extend(file._replace(is_exact=link.is_exact) for file in stored)
        return inputs

    def record(self, stage: str, runs: Sequence[Run]) -> None:
        """Keep the writes of `stage` that depend on no file which is yet to be written."""
        awaited = {
            link.path
            for link in self._links.get(stage, ())
            if link.writer not in self._complete and (link.writer, link.output.path) not in self._stored
        }
        if not awaited:
            self._complete.add(stage)
        outputs = {output.path: output for output in self._list_outputs(stage)}
        written: dict[str, list[StoredFile]] = {}
        for index, run in enumerate(runs):
            waiting = [read for read in _filter_events(run.events, FileRead) if read.path in awaited]
            for write in _list_writes(run):
                output = outputs.get(write.path)
                if output is None or output.is_top_level != run.is_top_level:
                    continue
                if not any(_precedes(read, write) for read in waiting):
                    _add_write(
                        written.setdefault(write.path, []), StoredFile(write, (stage, index), run.events)
                    )
        for path, files in written.items():
            # Running a stage again would draw its random splits again.
            self._stored.setdefault((stage, path), files)


def _add_write(files: list[StoredFile], new: StoredFile) -> None:
    """A write replaces the earlier ones that it always follows. A directory keeps them all."""
    files[:] = [
        old
        for old in files
        if old.run != new.run
        or new.write.path.endswith("/")
        or not old.write.condition.implies(new.write.condition)
    ]
    files.append(new)


def list_linked_reads(events: Events) -> list[LinkedRead]:
    """Return each read of an earlier stage's file that `events` depend on, also through other stages."""
    found: dict[int, LinkedRead] = {}
    pending = [events]
    while pending:
        for read in _filter_events(pending.pop(), FileRead):
            for stored in read.stored:
                if stored.write.order not in found:
                    found[stored.write.order] = read, stored
                    pending.append(stored.events)
    return [found[order] for order in sorted(found)]


def list_model_runs(program: str, files: Iterable[StoredFile]) -> list[Run]:
    """A model that another program saved brings the scores and choices of the run that made it."""
    runs = {
        file.run: file.events
        for file in files
        if (file.write.content.holds_model or file.write.content.holds_predictions) and file.run[0] != program
    }
    return [Run(writer, events) for (writer, _), events in runs.items()]
