"""The ways in which patching goes wrong."""

import gc
import inspect
import pickle
import subprocess
import sys
import traceback
import warnings
import weakref
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from run_support import build_program, parse_expected_findings, run_json
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, f1_score, get_scorer, make_scorer
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

import heldout
from heldout.runtime.instrumentation.hooks import Hooks
from heldout.runtime.instrumentation.recorder import WatchedFunction
from heldout.runtime.integrations import fit_handlers
from heldout.runtime.integrations.handler_names import Handler

pytestmark = pytest.mark.usefixtures("audit_environment")

X, y = make_classification(120, 5, random_state=0)


def assert_unchanged_by_audit(action):
    plain = action()
    with heldout.audit(group_column="group") as audit:
        audited = action()
    assert audited == plain
    assert not audit.report.problems
    return plain


def test_signatures_and_source():
    functions = Ridge.fit, KFold.split, train_test_split, f1_score, Ridge.score
    assert_unchanged_by_audit(
        lambda: [
            (inspect.signature(f), inspect.getfullargspec(f), inspect.getsource(f), f.__doc__)
            for f in functions
        ]
    )
    assert assert_unchanged_by_audit(
        lambda: (has_fit_parameter(Ridge(), "sample_weight"), inspect.isgeneratorfunction(KFold.split))
    )[0]


def test_metadata_routing():
    def routed():
        with sklearn.config_context(enable_metadata_routing=True):
            model = Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
            return cross_val_score(model, X, y, params={"sample_weight": y + 1.0}).tolist()

    assert_unchanged_by_audit(routed)


def test_every_kind_of_parameter_reaches_the_original():
    offset = 5

    def function(a, /, b, c=1, *rest, d, e=2, **more):
        return a, b, c, rest, d, e, more, offset

    hooks, recorded_calls = Hooks(), []
    hooks.install(function, lambda args, kwargs: recorded_calls.append((args, kwargs)))
    assert function(1, 2, 3, 4, d=5, a=6) == (1, 2, 3, (4,), 5, 2, {"a": 6}, 5)
    assert recorded_calls == [([1, 2, 3, 4], {"d": 5, "e": 2, "a": 6})]
    hooks.remove_all()
    assert function(0, b=0, d=0)[2] == 1 and len(recorded_calls) == 1 and not vars(function)


def test_available_if():
    seen = assert_unchanged_by_audit(
        lambda: [
            hasattr(m, "predict_proba")
            for m in (SVC(), make_pipeline(Ridge()), make_pipeline(LogisticRegression()))
        ]
    )
    assert seen == [False, False, True]


def test_set_output():
    def output():
        class Own(StandardScaler):
            def transform(self, X):
                return np.asarray(X) + 1

        return [
            type(cls().set_output(transform="pandas").fit(X).transform(X)) for cls in (StandardScaler, Own)
        ]

    assert assert_unchanged_by_audit(output) == [pd.DataFrame, pd.DataFrame]


def test_functions_keep_their_identity_and_scorers_pickle():
    assert_unchanged_by_audit(
        lambda: (
            sklearn.metrics.f1_score,
            pickle.dumps(make_scorer(f1_score)),
            pickle.dumps(get_scorer("accuracy")),
        )
    )


def test_no_state_on_estimators():
    def state():
        model = make_pipeline(StandardScaler(), LogisticRegression())
        with pytest.raises(NotFittedError):
            check_is_fitted(model[-1])
        model.fit(X, y).score(X, y)
        return pickle.dumps(model), joblib.hash(model), list(vars(model[-1])), list(vars(clone(model)))

    assert_unchanged_by_audit(state)


def test_warnings_point_where_they_did():
    def warned():
        class Noisy(Ridge):
            def fit(self, X, y):
                warnings.warn("to the caller", stacklevel=2)

        frame = pd.DataFrame(X).assign(group=y)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            Noisy().fit(X, y)
            LogisticRegression(max_iter=1).fit(X * 1e200, y)
            f1_score(y * 0, y * 0)
            list(StratifiedKFold(3).split(X, np.arange(120) > 117))
            frame[[0, 1]][0] = 1
            frame[0].fillna(0, inplace=True)
        return [
            (warning.category, str(warning.message), warning.filename, warning.lineno) for warning in caught
        ]

    assert assert_unchanged_by_audit(warned)[0][2] == __file__


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Ridge().fit(X, y[:5]),
        lambda: Ridge().fit([[1, 2], [3]], [1, 2]),
        lambda: Ridge().score(),
        lambda: list(KFold(500).split(X)),
        lambda: train_test_split(None),
        lambda: accuracy_score(y, 5),
    ],
)
def test_exceptions_and_their_tracebacks(mistake):
    def failure():
        try:
            mistake()
        except Exception as error:
            return traceback.format_exception(error)

    assert assert_unchanged_by_audit(failure)


def test_random_state_and_results():
    def results():
        np.random.seed(0)
        parts = train_test_split(X, y)
        score = LogisticRegression().fit(*parts[::2]).score(*parts[1::2])
        return pickle.dumps(parts), score, np.random.random()

    assert_unchanged_by_audit(results)


def test_generators_are_not_consumed():
    from sklearn.feature_extraction.text import CountVectorizer

    assert assert_unchanged_by_audit(
        lambda: CountVectorizer().fit_transform(f"word{n}" for n in range(30)).shape
    ) == (30, 30)


def test_data_is_freed_at_once_and_the_model_is_never_called():
    calls = []

    class Counted(Ridge):
        def predict(self, X):
            calls.append(len(X))
            return super().predict(X)

    gc.disable()
    try:
        with heldout.audit() as audit:
            frame = pd.DataFrame(X.copy())
            train, test, y_train, y_test = train_test_split(frame, y)
            model = Counted().fit(frame, y)
            model.score(test, y_test)
            folds = KFold().split(train)
            next(folds)
            held = [weakref.ref(value) for value in (frame, train, test, y_test, model)]
            del frame, train, test, y_train, y_test, model, folds
            assert [reference() for reference in held] == [None] * 5
    finally:
        gc.enable()
    assert [finding.code for finding in audit.findings] == ["HO201"] and calls == [30]


def test_an_internal_error_is_a_problem_and_the_program_continues(monkeypatch):
    monkeypatch.delenv("HELDOUT_DEBUG")
    monkeypatch.setattr(fit_handlers, "register_fit", lambda model: {}["a secret value"])
    with heldout.audit() as audit:
        score = Ridge().fit(X, y).score(X, y)
    assert score > 0
    assert [problem.message for problem in audit.report.problems] == [
        "internal error while following `fit`: KeyError"
    ]


def test_the_outermost_audit_removes_the_hooks():
    before = Ridge.score.__code__, train_test_split.__code__, dict(vars(Ridge.score))
    with heldout.audit() as outer:
        X_train, X_test, y_train, y_test = train_test_split(X, y)
        with heldout.audit() as inner:
            Ridge().fit(X_train, y_train).score(X_test, y_test)
        Ridge().fit(X, y).score(X_test, y_test)
    assert not inner.findings and [finding.code for finding in outer.findings] == ["HO201"]
    assert (Ridge.score.__code__, train_test_split.__code__, vars(Ridge.score)) == before


WORKERS = """
import multiprocessing, joblib, heldout
from concurrent.futures import ProcessPoolExecutor
SPLIT
class Own(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_, self.centre_ = np.unique(y), X[y == 1].mean(axis=0)
        return self
    def predict(self, X):
        return (X @ self.centre_ > 0).astype(int)
def in_joblib(rows):
    return Ridge().fit(rows, y).score(X_test, y_test)  # expect: HO201
def forked(rows):
    return Ridge().fit(rows, y)  # expect: HO201
def spawned(rows):
    return Ridge().fit(rows, y).score(X_test, y_test)  # expect: HO201
if __name__ == "__main__":
    joblib.Parallel(2)(joblib.delayed(abs)(n) for n in range(4))  # the pool runs before the audit starts
    with heldout.audit(select="HO2") as audit:
        print(cross_val_score(Own(), X_train, y_train, n_jobs=2).mean() > 0)
        joblib.Parallel(2)(joblib.delayed(in_joblib)(X) for _ in range(2))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(forked, (X,)).score(X_test, y_test)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(spawned, (X,))
    print([(each.code, each.at.line) for each in audit.findings if "runtime" in each.seen_by], audit.report.problems)
    print(joblib.Parallel(2)(joblib.delayed(in_joblib)(X) for _ in range(2))[0] > 0)
"""


def test_worker_processes(tmp_path):
    Path("workers.py").write_text(text := build_program(WORKERS))
    done = subprocess.run([sys.executable, "-W", "ignore", "workers.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"True\n{parse_expected_findings(text)} ()\nTrue\n", "")


def test_a_class_pickled_by_value_loads_without_heldout():
    cloudpickle = pytest.importorskip("cloudpickle")
    with heldout.audit():

        class Local(Ridge):
            def predict(self, X):
                return super().predict(X) + 1

        model = Local().fit(X, y)
        data = cloudpickle.dumps(model)
    assert b"heldout.runtime" not in data
    assert pickle.loads(data).predict(X).tolist() == model.predict(X).tolist()


def test_scikit_learns_own_tests_pass():
    tests = (
        "sklearn.tests.test_pipeline",
        "sklearn.tests.test_metaestimators",
        "sklearn.tests.test_metadata_routing",
    )
    quick = "-k", "not meta_estimators_delegate_data_validation"
    plugins = "-p", "no:cacheprovider", "-p", "no:hypothesispytest", "-p", "no:xdist"
    done, report = run_json("run", "--exit-zero", "-m", "pytest", "-q", *plugins, *quick, "--pyargs", *tests)
    assert done.returncode == 0, done.stdout[-2000:]
    assert report["evaluations"] and not report["problems"]


def test_deferred_annotations_are_neither_evaluated_nor_hidden():
    evaluations = []

    def score(X: evaluations.append("X") or int, y):
        return 0.5

    watch = WatchedFunction(score, Handler.SCORE, "score")
    Hooks().install(score, watch.enter)
    assert watch.parameters == ["X", "y"] and evaluations == []
    assert inspect.signature(score).parameters["X"].annotation is int
