"""Find the project files that may share a data file with the checked ones, without analysing the others."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from os.path import commonpath
from pathlib import Path

from heldout.checking.importers import ProjectIndex
from heldout.checking.linking import get_known_stem
from heldout.checking.outcome import Job, Outcome
from heldout.checking.scheduling import Scheduler
from heldout.links import TRACKED_SCORES, get_listed_directory
from heldout.sources import UnreadableSource, read_bytes

MAX_NEIGHBOURS = 200
_READING = re.compile(rb"read|load")
_WRITING = re.compile(rb"\.to_|save|dump|write")


def check_neighbours(
    outcomes: Mapping[Path, Outcome], project: ProjectIndex, scheduler: Scheduler
) -> tuple[dict[Path, Outcome], list[str]]:
    """Return the outcomes of the possible writers and readers, direct or not, and notices."""
    found: dict[Path, Outcome] = {}
    searched: set[tuple[str, bool]] = set()
    latest = outcomes
    while latest and project.unchecked_files:
        paths = {(path, True) for outcome in latest.values() for path in _list_used_inputs(outcome)}
        paths |= {(output.path, False) for outcome in latest.values() for output in outcome.file_use.outputs}
        mentioning = _find_mentioning(project, paths - searched)
        searched |= paths
        candidates = {*mentioning, *project.find_importers(mentioning)} - outcomes.keys() - found.keys()
        nearest = _sort_by_distance(candidates, list(outcomes))[: MAX_NEIGHBOURS - len(found)]
        found |= (latest := scheduler.check_all([Job(file) for file in nearest]))
        if len(nearest) < len(candidates):
            return found, [
                f"Only {MAX_NEIGHBOURS} files were searched for stages that share data with these."
            ]
    return found, []


def _list_used_inputs(outcome: Outcome) -> Sequence[str]:
    inputs = outcome.file_use.inputs
    return inputs if outcome.verdicts or outcome.file_use.outputs or TRACKED_SCORES in inputs else ()


def _sort_by_distance(files: Iterable[Path], origins: Sequence[Path]) -> list[Path]:
    return sorted(files, key=lambda file: (-len(commonpath([file, origins[0]])), file))


def _create_pattern(path: str) -> str | None:
    """Match the name of a file, or a quoted word from which a program may build that name."""
    if path == TRACKED_SCORES:
        return "log_metric|search_runs|search_logged_models"
    name = posixpath.basename(path if get_known_stem(path) else get_listed_directory(path))
    if not (stem := get_known_stem(name)):
        return None
    if "*" in name:
        return re.escape(stem)
    words = "|".join(map(re.escape, {stem, *re.findall(r"[^\W_]{3,}", stem)}))
    return rf"""{re.escape(name)}|["'/](?:{words})[\\"'/]"""


def _find_mentioning(project: ProjectIndex, paths: set[tuple[str, bool]]) -> set[Path]:
    """Each path comes with whether its writers are sought. A line that evidently does the opposite is skipped."""
    searches = []
    for seeks_writers, opposite, sought in ((True, _READING, _WRITING), (False, _WRITING, _READING)):
        patterns = {_create_pattern(path) for path, seeks in paths if seeks == seeks_writers} - {None}
        if patterns:
            searches.append(
                (re.compile("|".join(map(str, patterns)).encode(errors="replace")), opposite, sought)
            )

    def mentions(file: Path) -> bool:
        with suppress(UnreadableSource):
            data = read_bytes(file)
            for pattern, opposite, sought in searches:
                for match in pattern.finditer(data):
                    line = data[max(match.start() - 200, 0) : match.start()].rpartition(b"\n")[2]
                    if sought.search(line) or not opposite.search(line):
                        return True
        return False

    return set(filter(mentions, project.unchecked_files)) if searches else set()
