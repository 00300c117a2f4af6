"""The launch commands in shell scripts, Makefiles, dvc.yaml and MLproject."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from heldout.launches.names import MAKEFILE_NAMES, SHELL_SUFFIXES
from heldout.launches.shell import (
    MAX_LINE_LENGTH,
    UNKNOWN_TEXT,
    Command,
    ExpansionBudget,
    Shell,
    join_continued_lines,
)

_MAKE_ASSIGNMENT = re.compile(r"(?:export\s+)?(\w+)\s*[:?]*=\s*([^#]*)")
_MAKE_RULE = re.compile(r"([^\s:=][^:=]*):+([^=#;]*)")
_MAKE_VARIABLE = re.compile(r"\$[({](\w+)[)}]|\$([$@<^])")

type CreateShell = Callable[[], Shell]
type ReadDocument = Callable[[Path], Any]  # returns None for a file that is missing or invalid


class Launch(NamedTuple):
    """One command that starts a program of the project."""

    launcher: Path
    line: int
    position: int  # among the commands of `launcher`
    program: Path
    arguments: tuple[str, ...]
    working_directory: Path
    environment: tuple[tuple[str, str], ...] = ()
    dependencies: tuple[str, ...] = ()  # of a DVC stage or a Make rule, relative to `working_directory`
    outputs: tuple[str, ...] = ()

    @property
    def is_sequential(self) -> bool:
        """Whether `position` is the order of execution. Stages and rules run in the order of dependencies."""
        return self.launcher.suffix in SHELL_SUFFIXES


class _Stage(NamedTuple):
    commands: list[Command]
    directory: str = "."
    dependencies: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()


class Script(NamedTuple):
    """A console script."""

    program: Path
    function: str


def read_scripts(root: Path, project: Any) -> dict[str, Script]:
    """Return the console scripts of the parsed project file `project`, by name."""
    tables = _get_mapping(project, "project"), _get_mapping(_get_mapping(project, "tool"), "poetry")
    scripts = {}
    for name, target in (entry for table in tables for entry in _get_mapping(table, "scripts").items()):
        module, _, function = str(target).partition(":")
        files = (root / name for name in _list_module_files(module.strip(), "__init__"))
        if program := next(filter(os.path.isfile, files), None):
            scripts[name] = Script(program, function.strip())
    return scripts


def _list_module_files(module: str, package_stem: str) -> list[str]:
    stem = module.replace(".", "/")
    return [f"{prefix}{stem}{suffix}" for prefix in ("", "src/") for suffix in (".py", f"/{package_stem}.py")]


def read_launches(
    launcher: Path,
    text: str,
    root: Path,
    read_document: ReadDocument,
    budget: ExpansionBudget,
    scripts: Mapping[str, Script],
) -> list[Launch]:
    """Raises `InvalidDocument` if the launcher expands beyond the limit."""
    create_shell = partial(Shell, budget, scripts)
    if launcher.name == "dvc.yaml":
        stages = list(_read_dvc_stages(launcher, text, read_document, budget, create_shell))
    elif launcher.name == "MLproject":
        stages = list(_read_mlflow_entry_points(read_document(launcher), text, budget, create_shell))
    elif launcher.name in MAKEFILE_NAMES:
        stages = list(_read_make_rules(text, budget, create_shell))
    else:
        stages = [_Stage(create_shell().list_commands(join_continued_lines(text)))]
    # A script in `scripts/` is as often started from the root as from its own directory.
    starts = [directory for directory in launcher.parents if directory.is_relative_to(root)]
    launches: list[Launch] = []
    for commands, stage_directory, dependencies, outputs in stages:
        for command in commands:
            script = None if command.is_module else scripts.get(command.target)
            directories = [start / stage_directory for start in starts]
            if found := (script.program, directories[-1]) if script else _find_program(command, directories):
                program, directory = found
                launch = Launch(launcher, command.line, len(launches), program, command.arguments, directory)
                launches.append(
                    launch._replace(
                        environment=command.environment, dependencies=dependencies, outputs=outputs
                    )
                )
    return launches


def _find_program(command: Command, starts: list[Path]) -> tuple[Path, Path] | None:
    """Return the program and the working directory. An unknown directory is taken for the starting one."""
    names = [command.target.rpartition(f"{UNKNOWN_TEXT}/")[2]]
    if command.is_module:
        names = _list_module_files(command.target, "__main__")
    for start in starts:
        directory = os.path.normpath(
            start if UNKNOWN_TEXT in command.directory else start / command.directory
        )
        for name in names:
            if os.path.isfile(program := os.path.normpath(os.path.join(directory, name))):
                return Path(program), Path(directory)
    return None


def _read_make_rules(text: str, budget: ExpansionBudget, create_shell: CreateShell) -> Iterator[_Stage]:
    variables = {"$": "$"}

    def replace(match: re.Match[str]) -> str:
        return budget.charge_text(variables.get(match[1] or match[2], UNKNOWN_TEXT))

    def expand(line: str) -> str:
        return _MAKE_VARIABLE.sub(replace, line)[:MAX_LINE_LENGTH]

    for number, line in join_continued_lines(text):
        if line.startswith("\t"):
            commands = create_shell().list_commands([(number, expand(line.lstrip("\t @-+")))])
            yield _Stage(
                commands, ".", *(tuple(budget.charge_text(variables.get(name, "")).split()) for name in "^@")
            )
        elif assignment := _MAKE_ASSIGNMENT.match(line):
            variables[assignment[1]] = expand(assignment[2].strip())
        elif rule := _MAKE_RULE.match(expand(line)):
            variables |= {"@": rule[1].strip(), "^": rule[2].strip(), "<": "".join(rule[2].split()[:1])}


def _get_mapping(document: Any, key: str | None = None) -> dict[Any, Any]:
    found = document.get(key) if key and isinstance(document, dict) else document
    return found if isinstance(found, dict) else {}


def _as_list(node: Any) -> list[Any]:
    return node if isinstance(node, list) else [] if node is None else [node]


def _index_key_lines(text: str) -> dict[str, int]:
    """Return the first line of each indented key."""
    numbered = reversed(list(enumerate(text.split("\n"), 1)))
    return {
        line.partition(":")[0].lstrip(" "): number
        for number, line in numbered
        if line.startswith(" ") and ":" in line
    }


def _list_stage_commands(script: str, line: int, shell: Shell) -> list[Command]:
    return shell.list_commands((line, text) for _, text in join_continued_lines(script))


def _read_dvc_stages(
    launcher: Path, text: str, read_document: ReadDocument, budget: ExpansionBudget, create_shell: CreateShell
) -> Iterator[_Stage]:
    document, key_lines = _get_mapping(read_document(launcher)), _index_key_lines(text)
    variables: dict[Any, Any] = {}
    for entry in ("params.yaml", *_as_list(document.get("vars"))):
        is_file = isinstance(entry, str)
        variables |= _get_mapping(read_document(launcher.parent / entry.split(":")[0]) if is_file else entry)
    for name, stage in _get_mapping(document, "stages").items():
        stage, scopes = _get_mapping(stage), [variables]
        if "foreach" in stage:
            items = stage["foreach"]
            items = _look_up(variables, items.strip("${}")) if isinstance(items, str) else items
            pairs = list(items.items() if isinstance(items, dict) else enumerate(_as_list(items)))
            scopes = [variables | {"key": key, "item": item} for key, item in budget.limit_values(pairs)]
            stage = _get_mapping(stage, "do")
        for scope in scopes:
            script = "\n".join(_interpolate(stage.get("cmd"), scope, budget))
            yield _Stage(
                _list_stage_commands(script, key_lines.get(str(name), 1), create_shell()),
                "".join(_interpolate(stage.get("wdir"), scope, budget)),
                _interpolate(stage.get("deps"), scope, budget),
                _interpolate(stage.get("outs"), scope, budget),
            )


def _look_up(scope: Any, dotted_key: str) -> Any:
    for key in dotted_key.split("."):
        scope = _get_mapping(scope).get(key)
    return scope


def _format_scalar(value: Any) -> str:
    return str(value) if isinstance(value, (str, int, float)) else UNKNOWN_TEXT


def _interpolate(node: Any, scope: dict[Any, Any], budget: ExpansionBudget) -> tuple[str, ...]:
    """Return the strings in `node`. An output with options is a mapping from its path."""

    def replace(match: re.Match[str]) -> str:
        return budget.charge_text(_format_scalar(_look_up(scope, match[1]))[:MAX_LINE_LENGTH])

    texts = (next(iter(item), "") if isinstance(item, dict) else item for item in _as_list(node))
    return tuple(
        re.sub(r"\$\{([^{}]+)\}", replace, budget.charge_text(_format_scalar(text)[:MAX_LINE_LENGTH]))
        for text in texts
    )


def _read_mlflow_entry_points(
    document: Any, text: str, budget: ExpansionBudget, create_shell: CreateShell
) -> Iterator[_Stage]:
    key_lines = _index_key_lines(text)
    for name, entry_point in _get_mapping(document, "entry_points").items():
        parameters = _get_mapping(entry_point, "parameters")
        defaults = {key: _get_mapping(declaration).get("default") for key, declaration in parameters.items()}
        template = re.sub(r"\{\w+\}", r"$\g<0>", _format_scalar(_get_mapping(entry_point).get("command")))
        (script,) = _interpolate(template, defaults, budget)
        yield _Stage(_list_stage_commands(script, key_lines.get(str(name), 1), create_shell()))
