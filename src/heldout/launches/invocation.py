"""The configuration under which a program is analysed: a launch command, and a choice among shipped files."""

import os
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from heldout.launches.launchers import Launch
from heldout.launches.names import PROJECT_FILE
from heldout.launches.repository import MAX_CONSULTED_BYTES, Repositories, Repository
from heldout.launches.shell import is_large_number

TARGET_KEY = "_target_"  # names a class or a function in Hydra's configurations
POSITIONAL = ""  # the key of the words that follow no flag

type Settings = Mapping[str, Hashable]


@lru_cache(maxsize=4096)  # each configuration compares all the launches
def _list_settings(launch: Launch | None) -> Settings:
    """Group the words of a command by flag."""
    settings: dict[str, list[str]] = {}
    key = POSITIONAL
    for word in launch.arguments if launch else ():
        if match := re.fullmatch(r"(--?[^\W\d][\w.-]*)(?:=(.*))?|[+~]*([\w./@]+)=(.*)", word):
            key, word = match[1] or match[3], match[2] or match[4] or ""
        settings.setdefault(key, []).append("number" if is_large_number(word) else word)
    environment = {f"${name}": value for name, value in launch.environment} if launch else {}
    return {**{key: tuple(words) for key, words in settings.items()}, **environment}


def _flatten(node: Any, key: str = "") -> Settings:
    """Return the scalars of a document by their dotted keys. As on a command line, numbers above 1 are alike."""
    if not isinstance(node, dict | list):
        return {
            key.lstrip("."): "number" if type(node) in (int, float) and node not in (0, 1, -1) else repr(node)
        }
    children = node.items() if isinstance(node, dict) else enumerate(node)
    return {
        inner: value for name, child in children for inner, value in _flatten(child, f"{key}.{name}").items()
    }


def _find_most_novel(candidates: Iterable[Settings], seen: Sequence[Settings], keys: set[str]) -> int | None:
    """Return the index of the candidate that gives the most `keys` a new value, if any does."""
    known = {(key, settings.get(key)) for settings in seen for key in keys}
    gains = [sum((key, settings.get(key)) not in known for key in keys) for settings in candidates]
    return gains.index(max(gains)) if any(gains) else None


class Invocation:
    """The launch commands are looked up only if the program reads its arguments or its environment."""

    def __init__(self, program: Path, repositories: Repositories | None = None) -> None:
        self.program, self._repositories = program, repositories or Repositories()
        self.consulted: set[Path] = set()
        self.state: dict[str, Any] = {}  # the global variables of libraries, such as absl's flags
        self.flags: dict[str, Sequence[str]] = {}  # by the name of an option: its keys on a command line
        self.decisive_options: set[str] = set()  # those that select code or a configuration file
        self.option_texts: dict[str, str] = {}  # the values of the options that are strings
        self.missing_options: list[str] = []  # those that have neither a default nor a given value
        self.text_arguments: set[Hashable] = set()  # the terms of the unknown arguments that are strings
        self.requires_arguments = False
        self.candidates: dict[Hashable, Any] = {}  # for each unknown path; shared with the successors
        self._variant = 0  # the index of the candidate that `select` returns
        self._documents: list[Any] = []
        self._earlier: list[Invocation] = []

    @cached_property
    def repository(self) -> Repository:
        return self._repositories.get_repository(self.program.parent)

    @cached_property
    def launches(self) -> list[Launch]:
        return self.repository.list_launches(self.program, self.consulted)

    @cached_property
    def launch(self) -> Launch | None:
        return next(iter(self.launches), None)

    def find_refused_launcher(self) -> str | None:
        """Return why the commands of a launcher that names the program were not all read."""
        has_launches = "launches" in vars(self)
        return self.repository.find_refused_launcher(self.program, self.consulted) if has_launches else None

    def list_script_functions(self) -> list[str]:
        """Return the functions of the program that the project installs as console scripts."""
        self.consulted.add(self.repository.root / PROJECT_FILE)
        scripts = self.repository.scripts.values()
        return list(dict.fromkeys(script.function for script in scripts if script.program == self.program))

    @property
    def reads_arguments(self) -> bool:
        return "launch" in vars(self)

    @property
    def arguments(self) -> Sequence[str]:
        return self.launch.arguments if self.launch else ()

    def get_subcommand_arguments(self, names: Sequence[str]) -> Sequence[str] | None:
        """Each subcommand is analysed in every run, with a launch that names it if there is one."""
        commands = (self.arguments, *(launch.arguments for launch in self.launches))
        return next((words for words in commands if all(name in words for name in names)), None)

    def find_file(self, path: str) -> Path | None:
        """Resolve `path` against each directory from which the program may be started."""
        directories = [self.launch.working_directory] if self.reads_arguments and self.launch else []
        root = self.repository.root
        directories += [directory for directory in self.program.parents if directory.is_relative_to(root)]
        for directory in directories:
            candidate = Path(os.path.normpath(directory / path))
            if candidate.is_relative_to(root):
                self._consult(candidate)
                if os.path.exists(candidate):
                    return candidate
        return None

    def _consult(self, path: Path) -> None:
        """A file far beyond the size limit holds data. It is not read, so the cache need not hash it."""
        if not os.path.isfile(path) or os.path.getsize(path) <= MAX_CONSULTED_BYTES:
            self.consulted.add(path)

    def read_document(self, path: Path, format_name: str = "yaml") -> Any:
        self._consult(path)
        return self.repository.read_document(path, format_name)

    def note_output(self, path: str) -> None:
        """A launch that writes to another path is another stage, so the words that make `path` are decisive."""
        words = self.arguments if self.reads_arguments else ()
        used = {
            word for word in words if (stem := os.path.splitext(os.path.normpath(word))[0]) and stem in path
        }
        for key, values in _list_settings(self.launch).items() if used else ():
            if isinstance(values, tuple) and not used.isdisjoint(values):
                self.decisive_options.add(key)

    def note_decisive_text(self, text: str) -> list[str]:
        """Record that `text` names a module, an attribute or a file. Returns the options that it is built from."""
        options = [
            option
            for option, value in self.option_texts.items()
            if value.strip("./") and os.path.normpath(value) in text
        ]
        self.decisive_options.update(options)
        return options

    def select[T](self, candidates: Sequence[tuple[T, Any]]) -> T:
        """Return one of the `candidates`, each given with its document. Later invocations get the others."""
        if len(candidates) > len(self._documents):
            self._documents = [document for _, document in candidates]
        return candidates[self._variant % len(candidates)][0]

    def create_repetition(self) -> Invocation:
        """Return the first configuration again, without the state of its run."""
        repetition = Invocation(self.program, self._repositories)
        repetition._earlier, repetition.candidates = [*self._earlier, self], self.candidates
        return repetition

    def create_successor(self) -> Invocation | None:
        """Return the configuration with the most values of decisive options that no earlier one had."""
        successor = self.create_repetition()
        history = successor._earlier
        keys = {
            key
            for earlier in history
            for option in earlier.decisive_options
            for key in earlier.flags.get(option, (option,))
        }
        if self.reads_arguments and self.launches:
            has_defaults = not any(earlier.requires_arguments for earlier in history)
            launches = [*[None] * has_defaults, *self.launches]  # None stands for the defaults
            seen = [_list_settings(earlier.launch) for earlier in history]
            if (index := _find_most_novel(map(_list_settings, launches), seen, keys)) is not None:
                successor.launch = launches[index]
                return successor
        origin = max(history, key=lambda earlier: len(earlier._documents))
        if origin.reads_arguments:
            successor.launch = origin.launch
        seen = [
            _flatten(each._documents[each._variant % len(each._documents)])
            for each in history
            if each._documents
        ]
        variants = list(map(_flatten, origin._documents))
        keys.update(key for settings in variants for key in settings if key.endswith(TARGET_KEY))
        successor._variant = _find_most_novel(variants, seen, keys) or 0
        return successor if successor._variant else None
