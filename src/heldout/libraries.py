"""Library models: what each callable of a library does to rows."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import rtoml  # ten times as fast as tomllib, which would take a fifth of a short check

from heldout import errors

CATALOGUE = Path(import_module("heldout_catalogue").__path__[0])
MODEL_DIRECTORY = CATALOGUE / "libraries"

# The effects of functions, then those of classes. docs/library_models.md explains each.
EFFECTS = frozenset({
    "load", "keep", "concat", "dataset", "subset", "split", "shuffle", "resample", "learn", "statistic", "where",
    "indices", "metric", "cross_validate", "train", "minimize", "clone", "save", "restore",
    "column", "ignore", "rowwise", "optimiser",
    "transformer", "stateless", "sampler", "model", "network", "pipeline", "search", "splitter", "stopper",
    "loss", "tuner", "trainer", "generator", "options",
    "take", "tune",
})  # fmt: skip
MEANINGS = frozenset({
    "axis", "best_only", "callbacks", "count", "extra", "features", "fixed", "folds", "groups", "indices",
    "keep_best", "labels", "lengths", "model", "monitor", "objective", "options", "parameters", "part", "path",
    "patience", "predictions", "prefit", "replace", "resumes", "seed", "shuffle", "size", "strategy",
    "stratify", "train_size", "warm_start", "watched",
    "function", "history", "loader", "watched_features",
})  # fmt: skip
TRAITS = frozenset({
    "aligned", "archive", "baseline", "blank", "bundled", "by_row", "calibrates", "checkpoint", "columns", "compares", "copies",
    "descriptive", "draws", "forecasts", "forward", "frozen", "groups", "in_place", "keeps_best", "labelled",
    "loss", "merges", "needs_best_only", "needs_import", "needs_monitor", "opaque", "ordinary", "own_labels",
    "pairs", "picks_columns", "predicts", "reads_labels", "replaces", "reports", "rest", "retired", "same",
    "self_tuning", "shuffles", "single", "spreads", "thresholds", "train_and_test", "transform_predicts",
    "tuple", "unfitted", "unsupervised", "validates", "watches_last", "windows",
    "lags", "learns", "listing", "prunes", "reduces",
})  # fmt: skip

ANY_VALUE = "*"  # in the condition of a variant: any argument other than None

_TABLE_KEYS = frozenset({"effect", "names", "methods", "arguments", "traits", "returns", "variants"})
_VARIANT_KEYS = frozenset({"when", "effect", "arguments", "traits"})
_KERAS_HOMES = re.compile(r"^(tensorflow\.(python\.)?keras|tf_keras)\.")


class LibraryError(ValueError):
    """A library model is not in the documented form."""


class Callee(NamedTuple):
    """One function, class or method of a library."""

    name: str  # dotted, as imported
    effect: str
    arguments: Mapping[str, Sequence[int | str]]  # a meaning, and the positions and keywords that carry it
    traits: frozenset[str]
    is_method: bool = False  # `name` is then that of the receiver's class, followed by the method's
    returns: str | None = None  # the qualified name of the result's class
    variants: Sequence[Mapping[str, Any]] = ()  # each has a condition `when`, and the fields that it replaces

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    def argument[T](self, meaning: str, args: Sequence[T], kwargs: Mapping[str, T]) -> T | None:
        """The argument of one call that has this meaning. Positions do not count `self`."""
        for place in self.arguments.get(meaning, ()):
            if isinstance(place, str):
                if place in kwargs:
                    return kwargs[place]
            elif place < len(args):
                return args[place]
        return None

    def select_variant(self, get_option: Callable[[str], object]) -> Callee:
        """Return the model for one call. `get_option` gives the argument for a keyword or meaning, or None."""
        for variant in self.variants:
            if all(_matches(get_option(key), expected) for key, expected in variant["when"].items()):
                return self._replace(
                    effect=variant.get("effect", self.effect),
                    arguments=variant.get("arguments", self.arguments),
                    traits=frozenset(variant.get("traits", self.traits)),
                )
        return self

    def learns(self, given: Callable[[str], object]) -> bool:
        """Does one call of a `learn` function learn from other rows? `given` looks up its arguments."""
        axis = int("by_row" in self.traits) if given("axis") is None else given("axis")
        has_edges = "count" in self.arguments and type(given("count")) is not int
        is_by_row = isinstance(axis, int) and axis != 0
        return not is_by_row and given("fixed") is None and not has_edges


def _matches(actual: object, expected: object) -> bool:
    if expected == ANY_VALUE:
        return actual is not None
    return type(actual) is type(expected) and actual == expected


def _is_list_of(kinds: set[type], value: object) -> bool:
    return isinstance(value, list) and kinds.issuperset(map(type, value))


def parse_callees(tables: Iterable[Mapping[str, Any]], where: str) -> Iterator[Callee]:
    """Read `[[callable]]` tables, from a library file, the settings or a plugin."""
    for table in tables:
        if unknown := table.keys() - _TABLE_KEYS:
            raise LibraryError(f"{where}: unknown key {min(unknown)!r} in a library model")
        effect, names, arguments = table.get("effect"), table.get("names"), table.get("arguments", {})
        methods, returns = table.get("methods", {}), table.get("returns")
        if not isinstance(methods, dict) or not all(
            _is_list_of({str}, listed) for listed in methods.values()
        ):
            raise LibraryError(f"{where}: `methods` must map each quoted class name to a list of its methods")
        if not isinstance(returns, str | None):
            raise LibraryError(f"{where}: `returns` must be the qualified name of a class")
        names = {} if names is None and methods else names
        if not isinstance(effect, str) or effect not in EFFECTS:
            raise LibraryError(f"{where}: unknown effect {effect!r}; use one of {', '.join(sorted(EFFECTS))}")
        if not isinstance(names, dict) or not all(_is_list_of({str}, entry) for entry in names.values()):
            raise LibraryError(
                f"{where}: `names` must map each module to a list of its callables; quote a module with dots"
            )
        if not isinstance(arguments, dict) or not all(
            _is_list_of({int, str}, entry) for entry in arguments.values()
        ):
            raise LibraryError(
                f"{where}: `arguments` must map each meaning to a list of positions and keywords"
            )
        if not _is_list_of({str}, table.get("traits", [])):
            raise LibraryError(f"{where}: the `traits` of a library model must be a list of words")
        traits = frozenset(table.get("traits", ()))
        for kind, given, known in (("trait", traits, TRAITS), ("argument", arguments, MEANINGS)):
            if not known.issuperset(given):
                raise LibraryError(f"{where}: {errors.unknown(kind, min(set(given) - known), known)}")
        variants = table.get("variants", ())
        if variants != ():
            _validate_variants(variants, effect, where)
        for is_method, owners in ((False, names), (True, methods)):
            for owner, listed in owners.items():
                for name in listed:
                    yield Callee(f"{owner}.{name}", effect, arguments, traits, is_method, returns, variants)


def _validate_variants(variants: Any, effect: str, where: str) -> None:
    if not _is_list_of({dict}, variants) or not all(
        isinstance(variant.get("when"), dict) and _VARIANT_KEYS.issuperset(variant) for variant in variants
    ):
        raise LibraryError(
            f"{where}: each of `variants` must be a table with `when`, and `effect`, `arguments` or `traits`"
        )
    for variant in variants:
        replaced = {key: value for key, value in variant.items() if key != "when"}
        list(parse_callees([{"effect": effect, "names": {}} | replaced], where))


def built_in_callees() -> Iterator[Callee]:
    for file in sorted(file for file in MODEL_DIRECTORY.iterdir() if file.suffix == ".toml"):
        yield from parse_callees(rtoml.loads(file.read_text("utf-8"))["callable"], file.name)


def _get_type_key(type_name: str) -> tuple[str, str]:
    """A class is identified by its package and its own name, since libraries export it under several paths."""
    return type_name.partition(".")[0], type_name.rpartition(".")[2]


class Libraries:
    """All known callables. A later entry for a name replaces an earlier one."""

    def __init__(self, callees: Iterable[Callee]) -> None:
        self._by_name: dict[str, Callee] = {}
        self._methods: dict[str, dict[tuple[str, str], Callee]] = {}
        for callee in callees:
            if callee.is_method:
                type_name, _, method = callee.name.rpartition(".")
                self._methods.setdefault(method, {})[_get_type_key(type_name)] = callee
            else:
                self._by_name[callee.name] = callee
        self._by_package: dict[tuple[str, str], Callee] = {}
        self._by_short_name: dict[str, Callee] = {}
        self._found: dict[str, Callee | None] = {}
        for name, callee in self._by_name.items():
            parts = name.split(".")
            self._by_package.setdefault((parts[0], parts[-1]), callee)
            if len(parts) > 2 and parts[-2][:1].isupper():
                self._by_package.setdefault((parts[0], f"{parts[-2]}.{parts[-1]}"), callee)
            if "needs_import" not in callee.traits:
                self._by_short_name.setdefault(parts[-1], callee)
        self.packages = frozenset(package for package, _ in self._by_package)

    def __iter__(self) -> Iterator[Callee]:
        return chain(self._by_name.values(), *(by_type.values() for by_type in self._methods.values()))

    def has_method(self, name: str) -> bool:
        return name in self._methods

    def find_method(self, type_name: str, name: str) -> Callee | None:
        return self._methods.get(name, {}).get(_get_type_key(type_name))

    def find(self, dotted: str) -> Callee | None:
        """By full name, else by package and last name: libraries move things and export them twice."""
        if dotted not in self._found:
            self._found[dotted] = self._look_up(_KERAS_HOMES.sub("keras.", dotted))
        return self._found[dotted]

    def _look_up(self, dotted: str) -> Callee | None:
        package, *middle, last = dotted.split(".") if "." in dotted else (dotted, "")
        of_class = middle and middle[-1][:1].isupper()
        return self._by_name.get(dotted) or self._by_package.get(
            (package, f"{middle[-1]}.{last}" if of_class else last)
        )

    def guess(self, short_name: str) -> Callee | None:
        """For a name whose import was not seen."""
        return self._by_short_name.get(short_name)
