"""The verdicts of a run: what it did not observe is never verified."""

import json
from pathlib import Path

import pytest
from run_support import SPLIT, audit_text, build_program, run_json

pytestmark = pytest.mark.usefixtures("audit_environment")

OWN_MODEL = """
    class Majority:
        def fit(self, X, *labels):
            self.label = np.bincount(*labels).argmax()
            return self
        def predict(self, X):
            return np.full(len(X), self.label)
    SPLIT
    accuracy_score(y_test, Majority().fit(X_train, y_train).predict(X_test))
"""


def get_statuses(code, source=True, **settings):
    report = audit_text(build_program(code), source, **settings)
    assert not report.problems
    return [verdict.status for verdict in report.verdicts]


@pytest.mark.parametrize("source", [True, False])
def test_a_model_whose_training_was_not_observed(source):
    [verdict] = audit_text(build_program(OWN_MODEL), source).verdicts
    assert verdict.status == "unverified" and "heldout.wrap" in verdict.remedy
    wrapped = OWN_MODEL.replace("Majority().fit", "__import__('heldout').wrap(Majority()).fit")
    assert get_statuses(wrapped, source) == ["verified"]


def test_altered_copies_of_the_training_rows_are_not_verified():
    code = "Ridge().fit(np.sin(X), y).score(np.cos(X[:100]), y[:100])"
    assert get_statuses(code, source=False) == ["unverified"]


def test_separate_splits_of_altered_copies_are_not_verified():
    code = """
        first, _, y_first, _ = train_test_split(np.sin(X), y, random_state=0)
        _, second, _, y_second = train_test_split(np.cos(X[1:]), y[1:], random_state=1)
        Ridge().fit(first, y_first).score(second, y_second)
    """
    assert get_statuses(code, source=False) == ["unverified"]


def test_the_source_or_a_declaration_relates_unmatched_rows():
    code = """
        X_train, X_test = X[:300].copy(), X[300:].copy()
        {}
        Ridge().fit(X_train, y[:300]).score(X_test, y[300:])
    """
    assert get_statuses(code.format(""), source=False) == ["unverified"]
    assert get_statuses(code.format("")) == ["verified"]
    declaration = "import heldout; heldout.declare(X_test, 'test')"
    assert get_statuses(code.format(declaration), source=False) == ["verified"]


def test_observation_verifies_what_the_source_cannot():
    code = """
        X_train, X_test, y_train, y_test = eval("train_test_split(X, y, random_state=0)")
        Ridge().fit(X_train, y_train).score(X_test, y_test)
    """
    assert get_statuses(code) == ["verified"]


def test_a_score_by_arithmetic_has_one_verdict():
    code = """
        SPLIT
        predictions = LogisticRegression().fit(X_train, y_train).predict(X_test)
        print((predictions == y_test).mean())
    """
    assert get_statuses(code) == ["verified"]
    assert get_statuses(code.replace("SPLIT", "X = X - X.mean(axis=0)\n        SPLIT")) == ["leaking"]


@pytest.mark.parametrize("source", [True, False])
def test_a_leak_applies_to_each_model_that_it_reaches(source):
    code = """
        X = StandardScaler().fit_transform(X)
        SPLIT
        LogisticRegression().fit(X_train, y_train).score(X_test, y_test)
        Ridge().fit(X_train, y_train).score(X_test, y_test)
    """
    assert get_statuses(code, source) == ["leaking", "leaking"]


def test_two_scores_on_one_line_have_separate_verdicts():
    code = """
        SPLIT
        model = LogisticRegression().fit(X_train, y_train)
        print(model.score(X_test, y_test), accuracy_score(y[:7], y[7:14]))
    """
    assert get_statuses(code) == ["verified", "unverified"]


def test_strict_run():
    Path("train.py").write_text(build_program(OWN_MODEL))
    process, report = run_json("run", "--strict", "train.py")
    assert (process.returncode, report["unverified"][0]["level"]) == (1, "error")
    assert not audit_text(build_program(OWN_MODEL), source=True).is_failure
    excused = build_program(OWN_MODEL).rstrip() + "  # heldout: ignore[unverified]\n"
    assert not audit_text(excused, source=True, strict=True).is_failure


def test_strict_pytest(pytester):
    tests = f"""
def test_observed(heldout_audit):
    {SPLIT}    Ridge().fit(X_train, y_train).score(X_test, y_test)
    assert [verdict.status for verdict in heldout_audit.verdicts] == ["verified"]

def test_unobserved():
    accuracy_score(y, y[::-1])
"""
    pytester.makepyfile(test_model=build_program("") + tests)
    flags = "--heldout-strict", "--heldout-output-format=json", "--heldout-output-file=report.json"
    result = pytester.runpytest_subprocess(*flags)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED*test_unobserved*"])
    report = json.loads((pytester.path / "report.json").read_text())
    assert [verdict["status"] for verdict in report["verdicts"]] == ["verified", "unverified"]


def test_a_statistic_of_rows_that_may_be_scored_is_not_verified():
    code = """
        X = X - X[CHOICE].mean(axis=0)
        Ridge().fit(X[:300], y[:300]).score(X[300:], y[300:])
    """
    assert get_statuses(code.replace("CHOICE", "X[:, 0] > 0")) == ["unverified"]
    assert get_statuses(code.replace("CHOICE", ":300")) == ["verified"]
