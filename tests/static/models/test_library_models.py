"""The library models name callables and arguments that the installed libraries really have."""

import importlib
import importlib.util
import inspect
import os
import pkgutil

import pytest

from heldout.libraries import LibraryError, built_in_callees, parse_callees

os.environ.setdefault("KERAS_BACKEND", "torch")
CURRENT_CALLEES = [callee for callee in built_in_callees() if "retired" not in callee.traits]
PACKAGES = sorted({callee.name.partition(".")[0] for callee in CURRENT_CALLEES})
# CI fails if one of these is skipped in an environment that should have it.
INSTALLED_IN_CI = {
    "catboost",
    "category_encoders",
    "feature_engine",
    "hyperopt",
    "imblearn",
    "keras",
    "lightgbm",
    "optuna",
    "polars",
    "skrub",
    "tensorflow",
    "torch",
    "xgboost",
}
# Other meanings may be passed to a later call, such as `fit`, or belong to some names of an entry only.
CHECKED_MEANINGS = {"features", "predictions", "objective", "lengths", "monitor", "best_only"}


def resolve_callee(name):
    importlib.import_module("sklearn.experimental.enable_iterative_imputer")
    importlib.import_module("sklearn.experimental.enable_halving_search_cv")
    return pkgutil.resolve_name(name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("package", PACKAGES)
def test_entries_match_the_installed_library(package):
    if package not in INSTALLED_IN_CI and importlib.util.find_spec(package) is None:
        pytest.skip("the modelled library is not a test dependency")
    pytest.importorskip(package)
    mismatches = []
    for callee in (callee for callee in CURRENT_CALLEES if callee.name.startswith(f"{package}.")):
        try:
            parameters = inspect.signature(resolve_callee(callee.name)).parameters
        except AttributeError, ImportError:
            mismatches.append(callee.name)
            continue
        except TypeError, ValueError:
            continue  # written in C, with no signature
        parameters = {name: parameter for name, parameter in parameters.items() if name != "self"}
        has_kwargs = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        for meaning in CHECKED_MEANINGS & callee.arguments.keys():
            keys = callee.arguments[meaning]
            indices = [list(parameters).index(key) for key in keys if key in parameters]
            position = next((key for key in keys if isinstance(key, int)), None)
            if indices and position is not None and position not in indices:
                mismatches.append(f"{callee.name}: {meaning} is not at {position}")
            elif not indices and position is None and not has_kwargs:
                mismatches.append(f"{callee.name}: no {meaning}")
    assert mismatches == []


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"effect": "divide", "names": {}}, "unknown effect 'divide'"),
        ({"effect": "split", "names": ["a.b"]}, "`names` must map"),
        ({"effect": "split", "names": {"a": [1]}}, "`names` must map"),
        ({"effect": "split", "names": {}, "arguments": {"seed": "s"}}, "`arguments` must map"),
        ({"effect": "split", "names": {}, "traits": "shuffles"}, "`traits`"),
        ({"effect": "split", "names": {}, "traits": ["shufles"]}, "unknown trait 'shufles'"),
        ({"effect": "split", "names": {}, "arguments": {"sed": [1]}}, "unknown argument 'sed'"),
        ({"effect": "split", "names": {}, "trait": []}, "unknown key 'trait'"),
        ({"effect": "split", "names": {}, "variants": [{"effect": "keep"}]}, "must be a table with `when`"),
        (
            {"effect": "split", "names": {}, "variants": [{"when": {}, "effect": "kep"}]},
            "unknown effect 'kep'",
        ),
    ],
)
def test_a_malformed_entry_is_rejected_with_its_reason(table, message):
    with pytest.raises(LibraryError, match=message):
        list(parse_callees([table], "settings"))
