"""Functions that cannot lead to a score or a written file are not analysed, and no verdict depends on that."""

from pathlib import Path

import pytest
from check_support import IMPORTS, write_files

from heldout.checking.import_graph import ImportGraph
from heldout.checking.relevance import CallGraph, Selection
from heldout.libraries import Libraries, built_in_callees
from heldout.sources import read_bytes, read_source

pytestmark = pytest.mark.usefixtures("project")

SCORING = """
from sklearn.linear_model import LogisticRegression

def report(X_train, y_train, X_test, y_test):
    return LogisticRegression().fit(X_train, y_train).score(X_test, y_test)

class Reporter:
    def summarise(self, *parts):
        return report(*parts)

def describe(name):
    '''Unlike `report`, it calls no model.'''
    report = name.title()
    return len(name)

STEPS = {"last": report}
"""
INERT_SCORING = "def report(*parts):\n    return len(parts)\n"


def create_caller(call):
    return f"""{IMPORTS}
from . import scoring
from .scoring import Reporter, STEPS, report as renamed

def run():
    X, y = pd.read_csv("X.csv"), pd.read_csv("y.csv")
    _, X_test, _, y_test = train_test_split(X, y)
    return {call}(X, y, X_test, y_test)
"""


def is_skipped(path):
    libraries = Libraries(built_in_callees())
    call_graph = CallGraph(libraries, ImportGraph(libraries.packages, read_bytes))
    return Selection(call_graph, read_source(Path(path).resolve()), set(), ()).is_empty()


@pytest.mark.parametrize("call", ["scoring.report", "renamed", "Reporter().summarise", 'STEPS["last"]'])
def test_a_function_that_reaches_a_score_in_another_module_is_analysed(check, call):
    write_files({"pkg/__init__.py": "", "pkg/scoring.py": SCORING, "pkg/caller.py": create_caller(call)})
    assert [finding["code"] for finding in check().report["findings"]] == ["HO201"]


def test_a_module_that_only_shares_words_with_a_scoring_function_is_skipped():
    caller = 'from .scoring import Reporter\n\ndef name(report):\n    """Not `summarise()`."""\n    return report\n'
    write_files({"pkg/__init__.py": "", "pkg/scoring.py": SCORING, "pkg/caller.py": caller})
    assert is_skipped("pkg/caller.py") and not is_skipped("pkg/scoring.py")


def test_a_cached_skip_ends_when_an_imported_module_starts_to_score(check):
    caller = "import torch\n" + create_caller("scoring.report")
    write_files({"pkg/__init__.py": "", "pkg/scoring.py": INERT_SCORING, "pkg/caller.py": caller})
    assert check().report["verdicts"] == []
    write_files({"pkg/scoring.py": SCORING})
    assert [finding["code"] for finding in check().report["findings"]] == ["HO201"]


@pytest.mark.parametrize(
    ("load", "expected_codes"),
    [("pd.read_csv('X.csv'), pd.read_csv('y.csv')", ["HO201"]), ("np.eye(9), np.ones(9)", [])],
)
def test_a_unit_test_is_judged_only_on_rows_from_files(check, load, expected_codes):
    body = f"""{IMPORTS}import numpy as np

def load():
    return {load}

def test_accuracy():
    X, y = load()
    _, X_test, _, y_test = train_test_split(X, y)
    assert LogisticRegression().fit(X, y).score(X_test, y_test) > 0.9
"""
    write_files({"tests/test_model.py": body})
    report = check().report
    assert ([finding["code"] for finding in report["findings"]], report["untraced"]) == (expected_codes, [])


EXPERIMENT = f"""{IMPORTS}
def run_experiment(scales=True, reports=True):
    X, y = pd.read_csv("X.csv"), pd.read_csv("y.csv")
    if scales:
        X = StandardScaler().fit_transform(X)
    X_train, X_test, y_train, y_test = train_test_split(X, y)
    model = LogisticRegression().fit(X_train, y_train)
    if reports:
        print(model.score(X_test, y_test))
"""


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("scales=False", []), ("scales=True", ["HO101"]), ("scales=False, reports=False", ["HO101"])],
)
def test_a_function_is_analysed_alone_unless_a_script_reaches_its_evaluations(check, arguments, expected):
    script = f'from experiment import run_experiment\nif __name__ == "__main__":\n    run_experiment({arguments})\n'
    write_files({"experiment.py": EXPERIMENT, "main.py": script})
    assert [finding["code"] for finding in check().report["findings"]] == expected


def test_an_unreached_call_without_arguments_may_evaluate(check):
    score = "print(model.score(X_test, y_test))"
    shared = EXPERIMENT.replace("    X, y = ", "    global model, X_test, y_test\n    X, y = ")
    experiment = shared.replace(score, "report()") + f"\ndef report():\n    {score}\n"
    script = 'from experiment import run_experiment\nif __name__ == "__main__":\n    run_experiment(False, False)\n'
    write_files({"experiment.py": experiment, "main.py": script})
    assert [finding["code"] for finding in check().report["findings"]] == ["HO101"]


def test_a_cached_module_is_analysed_alone_once_no_script_calls_it(check):
    script = 'from experiment import run_experiment\nif __name__ == "__main__":\n    run_experiment(False)\n'
    write_files({"experiment.py": EXPERIMENT, "main.py": script})
    assert check().report["findings"] == []
    Path("main.py").unlink()
    assert [finding["code"] for finding in check().report["findings"]] == ["HO101"]
