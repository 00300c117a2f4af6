"""The run joined with the analysis of the code that ran."""

import re
from pathlib import Path

import pytest
from run_support import (
    assert_expected_findings,
    audit_text,
    build_program,
    list_findings,
    parse_expected_findings,
)

pytestmark = pytest.mark.usefixtures("audit_environment")

PROGRAMS = sorted((Path(__file__).parents[1] / "cases/programs").glob("*.py"))
# These leaks happen in pandas, numpy or plain Python, where a run has no hooks.
NEEDS_SOURCE = {
    "ho101_median_fill_sample_drop", "ho102_groupby_mean_encoding", "ho301_best_k_loop", "ho301_optuna_objective",
    "ho302_patience_in_trainer", "ho303_blend_weight", "ho303_f1_cutoff", "ho404_lagged_demand",
}  # fmt: skip


@pytest.mark.parametrize("file", PROGRAMS, ids=lambda file: file.stem)
def test_program(file):
    text = file.read_text()
    report = audit_text(text, source=True)
    assert list_findings(report) == parse_expected_findings(text)
    assert report.evaluations and not report.untraced and not report.problems
    if file.stem not in NEEDS_SOURCE:
        assert list_findings(audit_text(text)) == parse_expected_findings(text)
        assert all("runtime" in finding.seen_by for finding in report.findings)


def test_a_branch_that_was_not_taken_is_not_reported():
    code = """
        import os
        if os.environ.get("HELDOUT_DEBUG") {} "1":
            X = StandardScaler().fit_transform(X)  {}
        SPLIT
        Ridge().fit(X_train, y_train).score(X_test, y_test)
    """
    assert_expected_findings(code.format("!=", ""), source=True)
    assert_expected_findings(code.format("==", "# expect: HO101"), source=True)


def test_a_function_that_never_ran_is_not_reported():
    code = """
        def leaky():
            X_train, X_test, y_train, y_test = train_test_split(X - X.mean(axis=0), y)
            return Ridge().fit(X_train, y_train).score(X_test, y_test)
        def sound():
            return cross_val_score(Ridge(), X, y)
        RECIPES = {"leaky": leaky, "sound": sound}
        RECIPES[min(RECIPES, key=lambda name: name[1] != "o")]()
    """
    assert_expected_findings(code, source=True)


def test_observed_rows_overrule_inferred_overlap():
    code = """
        first, _, y_first, _ = train_test_split(X, y, test_size=0.5, random_state=0)
        _, second, _, y_second = train_test_split(X, y, test_size=200, random_state=np.random.RandomState(0))
        Ridge().fit(first, y_first).score(second, y_second)
    """
    assert_expected_findings(code, source=True)


def test_one_leak_is_one_finding():
    code = """
        more = pd.concat([df, df[df.y == 1].sample(300, replace=True, random_state=0)])  # expect: HO202
        train, test = train_test_split(more, random_state=0)
        DecisionTreeClassifier().fit(train.drop(columns="y"), train.y).score(test.drop(columns="y"), test.y)
    """
    (finding,) = assert_expected_findings(code, source=True).findings
    assert finding.seen_by == ("static", "runtime") and finding.cost.honest < finding.cost.reported


def test_a_leak_inside_the_users_transformer_is_one_finding():
    code = """
        class Centre(TransformerMixin, BaseEstimator):
            def fit(self, X, y=None):
                self.mean_ = X.mean(axis=0)
                return self
            def transform(self, X):
                return X - self.mean_
        X = Centre().fit(X).transform(X)
        SPLIT
        Ridge().fit(X_train, y_train).score(X_test, y_test)
    """
    assert [code for code, _ in list_findings(audit_text(build_program(code), source=True))] == ["HO101"]


def test_a_choice_on_validation_rows_in_a_shared_helper():
    code = """
        def quality(model, X_test, y_test):
            return accuracy_score(y_test, model.predict(X_test))
        SPLIT
        X_train, X_val, y_train, y_val = train_test_split(X_train, y_train, random_state=0)
        top = 0
        for depth in (1, 3, 9):
            model = DecisionTreeClassifier(max_depth=depth).fit(X_train, y_train)
            if (score := quality(model, X_val, y_val)) > top:
                top, best = score, model
        print(quality(best, X_test, y_test))
    """
    assert any("chose on `X_val`" in line for line in assert_expected_findings(code, source=True).protocol)


def test_the_protocol():
    code = """
        SPLIT
        scaler = StandardScaler().fit(X_train)
        search = GridSearchCV(LogisticRegression(), {"C": [0.001, 1]}, cv=3).fit(scaler.transform(X_train), y_train)
        search.score(scaler.transform(X_train), y_train)
        search.score(scaler.transform(X_test), y_test)
    """
    lines = [line.split("  ")[1] for line in assert_expected_findings(code, source=True).protocol]
    assert [re.sub(r"0\.\d+", "#", line) for line in lines] == [
        "split 400 rows at random into `X_train` (300 rows) and `X_test` (100 rows)",
        "fitted `scaler` on `X_train` (300 rows)",
        "split 300 rows into folds of 200 and 100",
        "`search` chose on the cross-validation folds",
        "trained `search` (LogisticRegression) on `X_train` (300 rows)",
        "scored `search` on the folds: mean score #",
        "scored `search` on `X_test` (100 rows): accuracy_score # (95% interval # to #); # on its training rows",
    ]
