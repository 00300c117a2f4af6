"""Match the paths that programs read with those that programs write.

A relative path depends on the working directory, which the source does not state. So it has several readings,
each with a rank, and a reader is linked to the writers whose reading ranks best.
"""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from glob import escape
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from heldout.launches.launchers import Launch
from heldout.links import MAX_WRITERS, FileUse, Link, Output, get_listed_directory, remove_ambiguous

# The ranks of readings.
OWN_DIRECTORY, ANCESTOR_DIRECTORY, NAMED_OPTION, UNKNOWN_DIRECTORY = 0, 1, 1, 3
MIN_KNOWN_CHARACTERS = 3  # of a file's stem; `*.csv` identifies no file
MAX_STATEMENTS_FOR_REPORT = 3000  # of its reader; a writer may take twice as many
MAX_COMPARED_LAUNCHES = 8  # of one program


class _Writer(NamedTuple):
    program: str
    output: Output


def _matches(first: str, second: str) -> bool:
    """Whether one path is the other, or an instance of it."""
    return first == second or _is_instance(first, second) or _is_instance(second, first)


def _is_instance(text: str, pattern: str) -> bool:
    if "*" not in pattern or not text.endswith(pattern.rpartition("*")[2]):
        return False
    return fnmatchcase(text, "*".join(map(escape, pattern.split("*"))))


def _erase_option(path: str) -> str:
    return re.sub(r"^<[^>]*>", "*", path)


def get_known_stem(path: str) -> str:
    """Return the longest known piece of the file's stem, or "" if that is too short to identify the file."""
    stem = posixpath.splitext(posixpath.basename(_erase_option(path)))[0]
    known = max(stem.split("*"), key=len)
    return known if known == stem or len(known.strip("._- ")) >= MIN_KNOWN_CHARACTERS else ""


def _follows(launch: Launch, other: Launch) -> bool:
    if launch.launcher != other.launcher:
        return False
    if launch.is_sequential or launch.line == other.line:
        return launch.position > other.position
    return not set(launch.dependencies).isdisjoint(other.outputs)


def _is_test_code(program: Path) -> bool:
    """What unit tests write is made up, and no input of the project's programs."""
    return program.name == "conftest.py" or "tests" in program.parts[-3:-1]


def _keep_best(ranked: list[tuple[tuple[int, ...], _Writer]]) -> list[_Writer]:
    best = min((preference for preference, _ in ranked), default=None)
    return list({writer: None for preference, writer in ranked if preference == best})


class Linker:
    def __init__(
        self,
        uses: Mapping[str, FileUse],
        find_root: Callable[[Path], Path],
        list_launches: Callable[[Path], list[Launch]],
    ) -> None:
        self._uses = uses
        self._find_root = cache(lambda program: find_root(Path(program)))
        self._list_launches = cache(lambda program: list_launches(Path(program)))
        self._get_readings = cache(self._list_readings)
        self._by_name: dict[str, list[_Writer]] = {}
        self._by_pattern: list[_Writer] = []  # the name is known only in part, or is that of a directory
        self._model_writers: list[_Writer] = []
        self._links: dict[str, list[Link]] = {}
        for program, use in uses.items():
            for output in use.outputs:
                name = posixpath.basename(output.path)
                if output.holds_model:
                    self._model_writers.append(_Writer(program, output))
                if output.path.startswith("<") and name != output.path:
                    self._by_name.setdefault(output.path.partition("/")[0], []).append(
                        _Writer(program, output)
                    )
                if name and "*" not in name:
                    self._by_name.setdefault(name, []).append(_Writer(program, output))
                elif not name or get_known_stem(name):
                    self._by_pattern.append(_Writer(program, output))

    def list_upstream_links(self, program: str) -> tuple[Link, ...]:
        """Return the links of `program`, and of each program that it depends on."""
        programs = [program]
        for reader in programs:
            if reader not in self._links:
                self._links[reader] = list(filter(self._is_worth_following, self._link_inputs(reader)))
            followed = remove_ambiguous(self._links[reader])
            programs += dict.fromkeys(link.writer for link in followed if link.writer not in programs)
        return tuple(link for reader in programs for link in self._links[reader])

    def _is_worth_following(self, link: Link) -> bool:
        """Both programs are analysed again, which settings or a report seldom repay if that takes long.

        A program that reads its own report most often resumes a run.
        """
        reader, writer = (self._uses[program].effort for program in (link.reader, link.writer))
        limit = MAX_STATEMENTS_FOR_REPORT // 4 if link.reader == link.writer else MAX_STATEMENTS_FOR_REPORT
        return link.output.holds_data or (reader <= limit and writer <= 2 * limit)

    def _link_inputs(self, reader: str) -> Iterator[Link]:
        matches = {
            path: [
                (rank, writer)
                for writer in self._list_candidates(path)
                if (rank := self._compute_rank(reader, path, writer)) is not None
                and self._may_precede(writer, reader)
            ]
            for path in self._uses[reader].inputs
        }
        # Files that belong together come from one program, even where a variant of it writes some of them too.
        coverage = Counter(
            program for found in matches.values() for program in {one.program for _, one in found}
        )
        for path, found in matches.items():
            if not any(
                writer.output.is_rewrite or self._list_launches(writer.program) for _, writer in found
            ):
                highest = max(
                    (coverage[one.program] for _, one in found if not one.output.path.endswith("/")),
                    default=0,
                )
                found = [match for match in found if coverage[match[1].program] >= highest]
            yield from self._link_input(reader, path, found)

    def _link_input(self, reader: str, path: str, matches: list[tuple[int, _Writer]]) -> list[Link]:
        ranked = [(self._compute_preference(reader, writer, rank), writer) for rank, writer in matches]
        if not ranked and path in self._uses[reader].model_inputs:
            return self._link_only_model(reader, path)
        writers = _keep_best(ranked)
        if not all(writer.output.path.endswith("/") for writer in writers):
            writers = self._keep_latest(reader, path, writers)[: MAX_WRITERS + 1]
            if len(writers) > MAX_WRITERS and not any(writer.output.holds_data for writer in writers):
                return []  # which of many reports is read changes no verdict
        if all(writer.output.holds_model for writer in writers) and not self._needs_model(
            reader, path, writers
        ):
            return []
        return [
            Link(
                reader,
                path,
                program,
                output,
                "*" not in posixpath.basename(path) + posixpath.basename(output.path),
            )
            for program, output in writers
        ]

    def _needs_model(self, reader: str, path: str, writers: list[_Writer]) -> bool:
        """A checkpoint that training resumes from tells nothing new, nor one that too many programs write."""
        programs = {writer.program for writer in writers}
        if path in self._uses[reader].model_inputs:
            return len(programs) <= MAX_WRITERS
        return len(programs) == 1 and reader not in programs

    def _may_precede(self, writer: _Writer, reader: str) -> bool:
        return (
            not (writer.program == reader and writer.output.is_rewrite)
            and (_is_test_code(Path(reader)) or not _is_test_code(Path(writer.program)))
            and self._find_root(reader) == self._find_root(writer.program)
            and not self._runs_after(writer.program, reader)
        )

    def _link_only_model(self, reader: str, path: str) -> list[Link]:
        """A model whose path is not known is that of the nearest training program, if there is only one."""
        name = posixpath.basename(_erase_option(path))
        ranked = [
            (self._compute_preference(reader, writer, 0), writer)
            for writer in self._model_writers
            if self._may_precede(writer, reader)
        ]
        writers = _keep_best(ranked)
        if len({writer.program for writer in writers}) != 1:
            return []
        for program, output in writers:
            written = posixpath.basename(_erase_option(output.path))
            is_unknown = not (get_known_stem(name) and get_known_stem(written))
            if "*" in name + written and (is_unknown or _matches(name, written)):
                return [Link(reader, path, program, output, is_exact=True)]
        return []

    def _list_candidates(self, path: str) -> Iterator[_Writer]:
        """Yield the writers whose last name may be that of `path`."""
        name = posixpath.basename(path)
        if "*" not in name:
            yield from self._by_name.get(name, ())
        elif get_known_stem(name):
            yield from (
                writer
                for known, writers in self._by_name.items()
                if _matches(name, known)
                for writer in writers
            )
        directory = posixpath.basename(get_listed_directory(path))
        for writer in self._by_pattern:
            written = writer.output.path
            if written.endswith("/"):
                may_match = bool(directory) and (directory in written or "*" in directory + written)
            else:
                may_match = _matches(name, posixpath.basename(written))
            if may_match:
                yield writer

    def _compute_preference(self, reader: str, writer: _Writer, rank: int) -> tuple[int, ...]:
        """The lowest is best. A function that nothing in its own file calls is most often called by another."""
        if writer.output.path.endswith("/"):
            return (rank, not writer.output.is_top_level)
        shared_length = len(os.path.commonpath([reader, writer.program]))
        return (rank, not writer.output.is_top_level, -shared_length)

    def _keep_latest(self, reader: str, path: str, writers: list[_Writer]) -> list[_Writer]:
        """Without a stated order, a stage that rewrites a file follows the one that creates it."""
        latest = [
            writer
            for writer in writers
            if not any(self._runs_after(other.program, writer.program) for other in writers)
        ]
        rewrites = any(output.path == path and output.is_rewrite for output in self._uses[reader].outputs)
        return [writer for writer in latest if writer.output.is_rewrite != rewrites] or latest

    def _runs_after(self, first: str, second: str) -> bool:
        """Whether a launcher starts the program `first` after `second`, and none does the opposite."""
        pairs = [
            (one, other)
            for one in self._list_launches(first)[:MAX_COMPARED_LAUNCHES]
            for other in self._list_launches(second)[:MAX_COMPARED_LAUNCHES]
        ]
        return any(starmap(_follows, pairs)) and not any(_follows(other, one) for one, other in pairs)

    def _compute_rank(self, reader: str, path: str, writer: _Writer) -> int | None:
        written = writer.output.path
        if path.startswith("<") and "/" not in path:  # the option names the file, or its directory
            return 2 * NAMED_OPTION if written.partition("/")[0] == path else None
        if is_directory := written.endswith("/"):
            path, written = get_listed_directory(path), written.rstrip("/")
        if not path:
            return None
        ranks = (
            own_rank + their_rank
            for own, own_rank in self._get_readings(reader, path)
            for theirs, their_rank in self._get_readings(writer.program, written)
            if _matches(own, theirs) or (is_directory and theirs.startswith(f"{own}/"))
        )
        return min(ranks, default=None)

    def _list_readings(self, program: str, path: str) -> list[tuple[str, int]]:
        """Return each absolute path that `path` may mean in `program`, with its rank."""
        if path.startswith(("*", "<")):
            erased = _erase_option(path)
            named = [(path, NAMED_OPTION)] if erased != path else []
            return [*named, (erased, UNKNOWN_DIRECTORY)] if get_known_stem(erased) else named
        directory, root = Path(program).parent, self._find_root(program)
        if path.startswith("/") and not path.startswith(root.as_posix()):
            # It is a path on the author's machine, where the project is in a directory of another name.
            parts = path.split("/")
            suffixes = ("/".join(parts[index:]) for index in range(2, len(parts) - 1))
            return [
                (path, OWN_DIRECTORY),
                *((f"{root.as_posix()}/{suffix}", UNKNOWN_DIRECTORY) for suffix in suffixes),
            ]
        directories = {str(directory): OWN_DIRECTORY}
        # A bare name says too little to be shared by programs in different directories.
        if "/" in path and not os.path.exists(directory / path):
            ancestors = (ancestor for ancestor in directory.parents if ancestor.is_relative_to(root))
            directories |= dict.fromkeys(map(str, ancestors), ANCESTOR_DIRECTORY)
        for launch in self._list_launches(program):
            directories[str(launch.working_directory)] = OWN_DIRECTORY
        return [(posixpath.normpath(Path(base, path).as_posix()), rank) for base, rank in directories.items()]
