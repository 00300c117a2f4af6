"""Generated programs: each offered fix is applied, and the program is executed before and after."""

import random
import runpy
from textwrap import indent

import numpy as np
import pandas as pd
import pytest
from fix_support import findings

import heldout

PROGRAM_COUNT = 80
HEADER = """\
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
SEED, NO_SEED, state = 1, None, np.random.RandomState(3)
def add_column(table):
    table["e"] = table["b"] + 1
    return table
def filter_rows(table):
    return table[table["b"] > -1.5]
def drop_rows(table):
    table.drop(table.index[:2], inplace=True)
def center(table, column):
    table[column] = table[column] - table[column].mean()
def standardise(table):
    table = table.copy()
    table[["a", "c"]] = StandardScaler().fit_transform(table[["a", "c"]])
    return table, len(table)
def prepare(table):
    center(table, "c")
    return table
def draw_noise():
    return state.normal() + np.random.normal()
df = pd.read_csv(PATH, index_col="id")
"""
FRAME_STEPS = [
    'df["a"] = df["a"].fillna(df["a"].mean())',
    'center = df["a"].median()\ndf["a"] = df["a"] - center',
    'for column in ["a", "b"]:\n    df[column] = (df[column] - df[column].mean()) / df[column].std()',
    'df["a"] = df["a"] / (df["a"].quantile(0.75) - df["a"].quantile(0.25))',
    'df[["a", "b"]] = StandardScaler().fit_transform(df[["a", "b"]])',
    'df["a"] = MinMaxScaler().fit_transform(df["a"].values.reshape(-1, 1))',
    'center(df, "a")\ncenter(df, "c")\ncenter(df.head(9).copy(), "a")',
    "df, row_count = standardise(df)",
    "df = prepare(df)",
    'limit = df["a"].quantile(0.9)\ndf["a"] = df["a"].clip(upper=limit)',
    'df["a"] = df["a"] - df.loc[df["b"] > 0, "a"].mean()',
    'means = df.groupby("key")["a"].mean()\ndf["c"] = df["key"].map(means)',
    'df["c"] = df.groupby("key")["a"].transform("median")',
    'df["a"] = df["a"].where(df["b"] < 1)\n'
    'df["a"] = df.groupby("group")["a"].transform(lambda values: values.fillna(values.mean()))',
]
ROW_PRESERVING = [
    'df["d"] = df["b"] * 2',
    'df.drop("unused", axis=1, inplace=True, errors="ignore")',
    "df = df.reset_index(drop=True)",
    "df = add_column(df)",
    "summary = df.shape",
]
HAZARDS = [
    'df["group"] = 1 - df["group"]',
    'df.replace({"group": {0: 2}}, inplace=True)',
    "df = df[:70]",
    "df = df.iloc[10:]",
    "df = df[::-1]",
    "df = df.sample(frac=1, random_state=0)",
    'df = df.query("b > -1")',
    "df = filter_rows(df)",
    "drop_rows(df)",
    'alias = df\nalias.sort_values("target", inplace=True)',
    'tables = {"all": df}\ntables["all"].sort_values("target", inplace=True)',
    'for table in [df]:\n    table.sort_values("target", inplace=True)',
    "if len(df) > 5:\n    df = df.tail(60)",
    "try:\n    df = df.tail(60)\nexcept ValueError:\n    pass",
    "SEED += 1",
    "np.random.seed(5)",
    "preview = df.sample(3)",
    "noise = draw_noise()",
]
FEATURES = [
    'X, y = df[["a", "b", "c"]], df["target"]',
    'X = df[["a", "b", "c"]].to_numpy()\ny = df["target"].values',
    'X = df[["a", "b", "c"]].values.tolist()\ny = list(df["target"])',
]
MATRIX_STEPS = [
    "X = StandardScaler().fit_transform(X)",
    "scaler = StandardScaler()\nscaler.fit(X)\nX = scaler.transform(X)",
    "X = SelectKBest(f_regression, k=2).fit_transform(X, y)",
    'X = PCA(2, svd_solver="randomized").fit_transform(X)',
    "X = make_pipeline(SimpleImputer(), StandardScaler()).fit_transform(X)",
    'X = TfidfVectorizer().fit_transform(df["text"])',
]
READERS = ["", "row_count = X.shape[0]", "get_shape = lambda: X.shape"]
OPTIONS = [
    "",
    "random_state=SEED",
    "random_state=NO_SEED",
    "random_state=state",
    "shuffle=False",
    'test_size=0.4, stratify=df["group"], random_state=2',
]


def generate_program(rng):
    lines = [rng.choice(FRAME_STEPS)] if (has_frame_step := rng.random() < 0.7) else []
    lines += rng.sample(ROW_PRESERVING, 2) + rng.sample(HAZARDS, rng.random() < 0.5)
    lines.append(rng.choice(FEATURES))
    if not has_frame_step or rng.random() < 0.3:
        lines += [rng.choice(MATRIX_STEPS), rng.choice(READERS)]
    lines += [
        f"X_train, X_test, y_train, y_test = train_test_split(X, y, {rng.choice(OPTIONS)})",
        "score = Ridge().fit(X_train, y_train).score(X_test, y_test)",
    ]
    body = "\n".join(lines)
    if rng.random() < 0.3:
        body = f"def main(df, SEED, state):\n{indent(body, '    ')}\n    return X_train, y_test\n"
        body += "X_train, y_test = main(df, SEED, state)"
    return f"{HEADER}{body}\n"


def run_program(file, table):
    """Return the training features and the test labels, which identify the test rows."""
    table.to_csv(path := file.with_suffix(".csv"), index_label="id")
    np.random.seed(0)
    variables = runpy.run_path(str(file), {"PATH": path})
    features = variables["X_train"]
    return features.toarray() if hasattr(features, "toarray") else np.array(features), list(
        variables["y_test"]
    )


@pytest.fixture
def table():
    rng, global_state = np.random.default_rng(0), np.random.get_state()
    table = pd.DataFrame(rng.normal(size=(80, 4)), rng.permutation(80), ["a", "b", "c", "unused"])
    words = rng.integers(150, size=(80, 4))
    yield table.assign(
        target=rng.permutation(80) + 0.5,
        key=rng.integers(30, size=80),
        group=rng.integers(2, size=80),
        text=[" ".join(f"word{number}" for number in row) for row in words],
    )
    np.random.set_state(global_state)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_a_fixed_program_runs_on_the_same_test_rows_without_a_leak(table, tmp_path):
    fixed_count = 0
    for seed in range(PROGRAM_COUNT):
        original = generate_program(random.Random(seed))
        (file := tmp_path / f"train_{seed}.py").write_text(original)
        if not (offered := [finding["fixable"] for finding in findings(file)]).count(True):
            continue
        _, expected_labels = run_program(file, table)
        remaining = findings(file, "--fix")
        fixed = file.read_text()
        assert len(remaining) <= offered.count(False), fixed
        with heldout.audit(select=["HO1", "HO2"]) as audit:
            features, labels = run_program(file, table)
        assert labels == expected_labels, fixed
        if remaining:
            continue
        fixed_count += 1
        assert (audit.findings, audit.report.untraced) == ((), ()), fixed
        # An oracle that is independent of heldout: the test rows' values must not affect the training features.
        perturbed = table.copy()
        perturbed.loc[table["target"].isin(labels), ["a", "c", "text"]] = [50.0, -50.0, "unseen"]
        np.testing.assert_allclose(run_program(file, perturbed)[0], features, err_msg=fixed)
    assert fixed_count > PROGRAM_COUNT / 3


FOLD_STEPS = [
    "X = StandardScaler().fit_transform(X)",
    "scaler = StandardScaler()\nX = scaler.fit_transform(X)\nnew_rows = scaler.transform(new_rows)",
    "scaler = MinMaxScaler()\nscaler.fit(X)\nX = scaler.transform(X)",
    "X = (X - X.mean(axis=0)) / X.std(axis=0)",
    "X = SimpleImputer().fit_transform(X)\nX = PCA(2).fit_transform(X)",
    "X[:, :2] = StandardScaler().fit_transform(X[:, :2])",
]
FOLD_HEADERS = [
    "for train, test in KFold(3).split(X):",
    "for fold, (train, test) in enumerate(KFold(3, shuffle=True, random_state=0).split(X, y)):",
]
FOLD_PROGRAM = """\
X, y = df[["a", "b", "c"]].to_numpy(copy=True), df["target"].to_numpy()
new_rows = np.ones((2, 3))
{step}
predictions = np.zeros(len(X))
{header}
    X_train, y_test = X[train], y[test]
    model = Ridge().fit(X_train, y[train])
    predictions[test] = model.predict(X[test])
    score = model.score(X[test], y_test)
    {prediction}
{reader}
"""


@pytest.mark.slow
@pytest.mark.parametrize("step", FOLD_STEPS)
@pytest.mark.parametrize(("header", "reader"), [*zip(FOLD_HEADERS, ["", "X_all = X"], strict=True)])
def test_a_fixed_fold_loop_keeps_its_folds_and_has_no_leak(step, header, reader, table, tmp_path):
    prediction = "model.predict(new_rows)" * ("new_rows" in step)
    code = FOLD_PROGRAM.format(step=step, header=header, reader=reader, prediction=prediction)
    (file := tmp_path / "train.py").write_text(HEADER + code)
    _, expected_labels = run_program(file, table)
    expected = runpy.run_path(str(file), {"PATH": file.with_suffix(".csv")}).get("X_all")
    assert findings(file, "--fix") == [], file.read_text()
    features, labels = run_program(file, table)
    assert labels == expected_labels
    np.testing.assert_equal(
        runpy.run_path(str(file), {"PATH": file.with_suffix(".csv")}).get("X_all"), expected
    )
    table.loc[table["target"].isin(labels), ["a", "c"]] = [50.0, -50.0]
    np.testing.assert_allclose(run_program(file, table)[0], features, err_msg=file.read_text())
