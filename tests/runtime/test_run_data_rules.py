"""Groups, times, unlike and small splits, and what the user declares."""

import pickle

import numpy as np
import pytest
from run_support import assert_expected_findings, audit_text, list_findings, parse_expected_findings

import heldout
from heldout.libraries import CATALOGUE

pytestmark = pytest.mark.usefixtures("audit_environment")

PANEL = """
df["patient"] = np.arange(400) // 4
df["day"] = pd.date_range("2020-01-01", periods=400)
"""


@pytest.mark.parametrize(
    "pick",
    [
        "df.drop(columns=['y', 'patient', 'day'])",
        "df[list('abcdef')].values",
        "df.iloc[:, :6]",
        "df.loc[:, 'a':'f']",
    ],
)
def test_a_group_column_that_is_dropped_before_the_split(pick):
    report = assert_expected_findings(
        PANEL
        + f"X_train, X_test, y_train, y_test = train_test_split({pick}, y, random_state=0)  # expect: HO403\n"
        + "Ridge().fit(X_train, y_train).score(X_test, y_test)",
        group_column="patient",
    )
    assert "values of `patient` are both in the training rows and in `X_test`" in report.findings[0].message


def test_a_split_by_group_has_no_finding():
    code = """
from sklearn.model_selection import GroupKFold
cross_val_score(Ridge(), df[list("abcdef")], y, groups=df.patient, cv=GroupKFold())
train, test = df[df.patient < 70], df[df.patient >= 70]
Ridge().fit(train[["a", "b"]], train.y).score(test[["a", "b"]], test.y)
"""
    assert not assert_expected_findings(PANEL + code, group_column="patient").notices


def test_a_group_column_in_polars():
    code = """
import polars as pl
frame = pl.from_pandas(df)
cross_val_score(Ridge(), frame.select("a", "b", "c"), y, cv=KFold(shuffle=True))  # expect: HO403
"""
    assert_expected_findings(PANEL + code, group_column="patient")


def test_a_column_that_is_never_seen_is_not_called_clean():
    report = assert_expected_findings("cross_val_score(Ridge(), X, y)", group_column="patinet")
    assert report.notices == (
        "The group-column `patinet` was in no frame that the run saw, so it was not checked.",
    )


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_time_column(shuffle):
    code = f"""
train, test = train_test_split(df.set_index("day"), shuffle={shuffle})  {"# expect: HO404" * shuffle}
Ridge().fit(train[["a", "b"]], train.y).score(test[["a", "b"]], test.y)
"""
    assert_expected_findings(PANEL + code, time_column="day")


@pytest.mark.parametrize("code", ["HO402", "HO403", "HO405", "HO406"])
def test_the_catalogue_examples(code):
    leaky, clean = ((CATALOGUE / code / name).read_text() for name in ("leaky.py", "clean.py"))
    assert list_findings(audit_text(leaky, source=True, extend_select=[code])) == parse_expected_findings(
        leaky
    )
    assert list_findings(audit_text(clean, source=True, extend_select=[code])) == []


def test_unlike_and_small_splits_are_notes():
    report = assert_expected_findings(
        """
        X[300:, 2] += 5
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=40, shuffle=False)  # expect: HO405
        LogisticRegression().fit(X_train, y_train).score(X_test, y_test)  # expect: HO406
        """,
        min_level="note",
    )
    assert "the mean of column 2 differs" in report.findings[0].message
    assert "has only 40 rows" in report.findings[1].message and "95% interval" in report.findings[1].message


def test_a_random_split_has_no_note():
    assert_expected_findings(
        "SPLIT\nLogisticRegression().fit(X_train, y_train).score(X_test, y_test)", min_level="note"
    )


HOME_MADE = """
import heldout
class Mean:
    def __init__(self, shrink=1.0):
        self.shrink = shrink
    def fit(self, rows, labels):
        self.centre = rows[labels == 1].mean(axis=0) * self.shrink
        return self
    def predict(self, rows):
        return rows @ self.centre > 0
"""


def test_declared_roles_and_a_wrapped_model():
    code = """
first, second = X[:300], X[300:]
heldout.declare(first, "train")
heldout.declare(second, "test")
for shrink in (1.0, -1.0):
    accuracy_score(y[300:], heldout.wrap(Mean(shrink)).fit(first, y[:300]).predict(second))  # expect: HO304
"""
    assert_expected_findings(HOME_MADE + code)


def test_declared_groups_and_times():
    code = """
even, odd = X[::2], X[1::2]
heldout.declare(even, "train", times=np.arange(0, 400, 2))
heldout.declare(odd, "test", times=np.arange(1, 400, 2))  # expect: HO404
heldout.wrap(Mean()).fit(even, y[::2]).predict(odd)
"""
    assert_expected_findings(HOME_MADE + code)
    assert_expected_findings("""
        import heldout
        heldout.declare(X, groups=[f"p{n % 50}" for n in range(400)])
        Ridge().fit(X[:300], y[:300]).score(X[300:], y[300:])  # expect: HO403
    """)


def test_declared_tensors():
    pytest.importorskip("torch")
    code = """
import torch
rows, labels = torch.tensor(X, dtype=torch.float32), torch.tensor(y)
heldout.declare(rows[300:], "test")
model = heldout.wrap(Mean()).fit(rows, labels)  # expect: HO201
accuracy_score(labels[300:], model.predict(rows[300:]))
"""
    assert_expected_findings(HOME_MADE + code)


class Plain:
    def fit(self, rows, labels):
        self.size = len(rows)
        return self


def test_a_wrapped_model_is_a_transparent_proxy():
    model = Plain()
    wrapped = heldout.wrap(model)
    assert wrapped.fit([1, 2], [0, 1]) is wrapped and model.size == wrapped.size == 2
    assert isinstance(wrapped, Plain) and not hasattr(wrapped, "predict")
    assert pickle.dumps(wrapped) == pickle.dumps(model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: heldout.declare(np.ones((3, 2)), "tset"), "role must be"),
        (lambda: heldout.declare(np.ones((3, 2)), groups=[1, 2]), "one value for each of the 3 rows"),
        (lambda: heldout.declare(iter([1]), "test"), "not list_iterator"),
        (lambda: heldout.wrap(3), "int has no fit method"),
        (lambda: heldout.audit(test_budget=0), "positive integer"),
    ],
)
def test_wrong_declarations_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_splitter_from_the_settings(tmp_path, monkeypatch):
    (tmp_path / "in_house_rows.py").write_text(
        "def cut(rows, labels, at):\n    return rows[:at], rows[at:], labels[:at], labels[at:]\n"
    )
    (tmp_path / "heldout.toml").write_text('[[callable]]\neffect = "split"\nnames.in_house_rows = ["cut"]\n')
    monkeypatch.syspath_prepend(tmp_path)
    report = assert_expected_findings("""
        from in_house_rows import cut
        X_train, X_test, y_train, y_test = cut(X, y, 320)
        Ridge().fit(X, y).predict(X_test)  # expect: HO201
    """)
    assert "split 400 rows into `X_train` (320 rows) and `X_test` (80 rows)" in report.protocol[0]
