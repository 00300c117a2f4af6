"""Settings: `heldout.toml`, or `[tool.heldout]` in `pyproject.toml`. The nearest file wins, unmerged."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import rtoml

from heldout.errors import UsageError, unknown
from heldout.findings import LEVELS, Level

MAX_SETTINGS_BYTES = 1_000_000


class DataPair(NamedTuple):
    """Two data sets for `heldout data`."""

    train: Path
    test: Path
    label_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None
    text_column: str | None = None


class Settings(NamedTuple):
    root: Path  # of the settings file, else the working directory; patterns are relative to it
    ledger: Path
    cache_dir: Path
    file: Path | None = None
    select: Sequence[str] = ("ALL",)
    extend_select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    min_level: Level | None = None  # None: warnings, errors, and the notes selected by their own code
    per_file_ignores: Sequence[tuple[str, Sequence[str]]] = ()
    exclude: Sequence[str] = ()
    extend_exclude: Sequence[str] = ()
    force_exclude: bool = False
    respect_gitignore: bool = True
    output_format: str = "full"
    baseline: Path | None = None
    strict: bool = False
    callable: Sequence[Mapping[str, Any]] = ()  # library models
    group_column: str | None = None
    time_column: str | None = None
    test_budget: int | None = None
    data: Sequence[DataPair] = ()


def _is_string(value: object) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


def _is_string_list(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_string, value))


_Validator = tuple[Callable[[Any], bool], str]
_STRING: _Validator = _is_string, "a string"
_STRING_LIST: _Validator = _is_string_list, "a list of strings"
_BOOLEAN: _Validator = lambda value: isinstance(value, bool), "true or false"
_TABLE_LIST: _Validator = (
    lambda value: isinstance(value, list) and all(isinstance(table, dict) for table in value),
    "an array of tables",
)
_PATH_KEYS = ("baseline", "cache-dir", "ledger")
_VALIDATORS: dict[str, _Validator] = {
    **dict.fromkeys(("select", "extend-select", "ignore", "exclude", "extend-exclude"), _STRING_LIST),
    **dict.fromkeys(("output-format", "group-column", "time-column", *_PATH_KEYS), _STRING),
    **dict.fromkeys(("force-exclude", "respect-gitignore", "strict"), _BOOLEAN),
    "min-level": (lambda value: value in LEVELS, '"note", "warning" or "error"'),
    "test-budget": (lambda value: type(value) is int and value > 0, "a positive integer"),
    "per-file-ignores": (
        lambda value: isinstance(value, dict) and all(map(_is_string_list, value.values())),
        "a table of file patterns, each with a list of rules",
    ),
    **dict.fromkeys(("callable", "data"), _TABLE_LIST),
}


def absolute(path: str | Path) -> Path:
    """Without `..`, and with symbolic links left as the user named them."""
    return Path(os.path.abspath(path))


class SettingsFinder:
    """Finds the settings of each directory. `overrides` holds the fields that flags set."""

    def __init__(
        self,
        overrides: Mapping[str, Any] = MappingProxyType({}),
        config: Path | None = None,
        isolated: bool = False,
    ) -> None:
        self._overrides = dict(overrides)
        self._by_directory: dict[Path, Settings] = {}
        self._should_search = not (config or isolated)
        table = (_read_table(config) or {}) if config else {}
        self._fallback = self._build(table, config and absolute(config))

    def for_directory(self, directory: Path) -> Settings:
        if not self._should_search:
            return self._fallback
        if directory not in self._by_directory:
            self._by_directory[directory] = self._search(directory)
        return self._by_directory[directory]

    def for_file(self, path: str | Path) -> Settings:
        return self.for_directory(Path(path).parent)

    def _search(self, directory: Path) -> Settings:
        for name in ("heldout.toml", "pyproject.toml"):
            if os.path.isfile(file := directory / name) and (table := _read_table(file)) is not None:
                return self._build(table, file)
        return self._fallback if directory.parent == directory else self.for_directory(directory.parent)

    def _build(self, table: Mapping[str, Any], file: Path | None) -> Settings:
        root = file.parent if file else Path.cwd()
        fields: dict[str, Any] = {
            "ledger": root / "heldout-ledger.jsonl",
            "cache_dir": root / ".heldout_cache",
        }
        for key, value in table.items():
            if key not in _VALIDATORS:
                raise UsageError(f"{file}: {unknown('setting', key, _VALIDATORS)}")
            is_valid, expected = _VALIDATORS[key]
            if not is_valid(value):
                raise UsageError(f"{file}: `{key}` must be {expected}, not {value!r}")
            if key == "per-file-ignores":
                value = tuple(value.items())
            elif key == "data":
                value = tuple(_parse_data_pair(entry, root, file) for entry in value)
            fields[key.replace("-", "_")] = (
                absolute(root / os.path.expanduser(value)) if key in _PATH_KEYS else value
            )
        if "select" in self._overrides:  # as in ruff, --select resets the selection
            fields["ignore"] = fields["extend_select"] = ()
        for name, value in self._overrides.items():
            is_additive = name in ("ignore", "extend_select", "extend_exclude")
            fields[name] = (*fields.get(name, ()), *value) if is_additive else value
        return Settings(root=root, file=file, **fields)


def _parse_data_pair(table: Mapping[str, Any], root: Path, file: Path | None) -> DataPair:
    keys = {field.replace("_", "-"): field for field in DataPair._fields}
    for key, value in table.items():
        if key not in keys:
            raise UsageError(f"{file}: in `data`: {unknown('key', key, keys)}")
        if not _is_string(value):
            raise UsageError(f"{file}: in `data`: `{key}` must be a string, not {value!r}")
    if not {"train", "test"} <= table.keys():
        raise UsageError(f"{file}: each table of `data` needs `train` and `test`")
    paths = {key: absolute(root / os.path.expanduser(table[key])) for key in ("train", "test")}
    fields: dict[str, Any] = {keys[key]: value for key, value in table.items()} | paths
    return DataPair(**fields)


def load_settings(start: Path | None = None, **overrides: Any) -> Settings:
    """Return the settings of the file or directory `start`, by default the working directory."""
    start = absolute(start or ".")
    explicit_overrides = {name: value for name, value in overrides.items() if value is not None}
    return SettingsFinder(explicit_overrides).for_directory(start if start.is_dir() else start.parent)


def load_api_settings(
    select: Sequence[str] | None, ignore: Sequence[str] | None, min_level: str | None, **overrides: Any
) -> Settings:
    """Return the settings of the working directory, overridden by the arguments of an API function."""
    if min_level not in (None, *LEVELS):
        raise ValueError(f'min_level must be "note", "warning" or "error", not {min_level!r}')
    select, ignore = ([rules] if isinstance(rules, str) else rules for rules in (select, ignore))
    return load_settings(select=select, ignore=ignore, min_level=min_level, **overrides)


def _read_table(file: Path) -> dict[str, Any] | None:
    """Return None for a `pyproject.toml` without a `tool.heldout` table."""
    is_pyproject = file.name == "pyproject.toml"
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_SETTINGS_BYTES + 1)
        if is_pyproject and b"heldout" not in data.replace(b"\0", b""):
            return None
        if len(data) > MAX_SETTINGS_BYTES:
            raise UsageError(f"{file}: larger than the limit of {MAX_SETTINGS_BYTES // 10**6} MB")
        document = rtoml.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{file}: cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise UsageError(f"{file}: not valid TOML in UTF-8: {error}") from error
    if not is_pyproject:
        if "tool" in document:
            raise UsageError(
                f"{file}: leave out `[tool.heldout]`; in this file the settings are top-level keys"
            )
        return document
    table = document["tool"].get("heldout") if isinstance(document.get("tool"), dict) else None
    if not isinstance(table, dict | None):
        raise UsageError(f"{file}: `tool.heldout` must be a table")
    return table
