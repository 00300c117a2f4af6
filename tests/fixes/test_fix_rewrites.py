"""What each fix writes. Every fixed program is checked again and run."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fix_support import PREAMBLE, findings, heldout, program, run, spelled_out

from heldout.checking.checker import Checker
from heldout.fixes import FIXABLE_CODES, fix_file
from heldout.libraries import CATALOGUE
from heldout.settings import SettingsFinder

CARVE = "X_fit, X_val, y_fit, y_val = train_test_split(X_train, y_train, test_size=0.2, random_state=0)"

TWO_PARTS = "print(LogisticRegression().fit(one[['a']], one.label).score(two[['a']], two.label))"
DRAW = "sample(frac=0.7, random_state=3)"

REWRITES = {
    "a statistic is taken of the slice that is trained on": (
        f"df['a'] -= df['a'].mean()\ncut = 150\none, two = df[:cut], df[cut:]\n{TWO_PARTS}",
        f"df['a'] -= df['a'][:150].mean()\ncut = 150\none, two = df[:cut], df[cut:]\n{TWO_PARTS}",
    ),
    "a statistic is taken of the sample that is trained on": (
        f"df['a'] -= df['a'].mean()\none = df.{DRAW}\ntwo = df.drop(one.index)\n{TWO_PARTS}",
        f"df['a'] -= df['a'].{DRAW}.mean()\none = df.{DRAW}\ntwo = df.drop(one.index)\n{TWO_PARTS}",
    ),
    "a transformer moves below the split, with its comments": (
        """
        <XY>
        scaler = StandardScaler()
        # Put all on one scale.
        scaled = scaler.fit_transform(X)  # z-scores
        X_train, X_test, y_train, y_test = train_test_split(
            scaled,  # features
            y,
        )
        <SCORE>
        """,
        """
        <XY>
        scaler = StandardScaler()
        X_train, X_test, y_train, y_test = train_test_split(
            X,  # features
            y,
        )
        # Put all on one scale.
        X_train = scaler.fit_transform(X_train)  # z-scores
        X_test = scaler.transform(X_test)
        <SCORE>
        """,
    ),
    "a selector gets the training labels and a name": (
        """
        def main():
            <XY>
            X = SelectKBest(k=2).fit_transform(X, y)
            <SPLIT>
            <SCORE>
        main()
        """,
        """
        def main():
            <XY>
            <SPLIT>
            select_k_best = SelectKBest(k=2)
            X_train = select_k_best.fit_transform(X_train, y_train)
            X_test = select_k_best.transform(X_test)
            <SCORE>
        main()
        """,
    ),
    "a fit below the split gets the training part": (
        """
        <XY>
        <SPLIT>
        scaler = StandardScaler().fit(X)
        X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
        <SCORE>
        """,
        """
        <XY>
        <SPLIT>
        scaler = StandardScaler().fit(X_train)
        X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
        <SCORE>
        """,
    ),
    "a transformer whose result is read stays where it is": (
        """
        <XY>
        X = StandardScaler().fit_transform(X)
        print(X[0])
        <SPLIT>
        <SCORE>
        """,
        "<XY>\ntrain_indices, test_indices = train_test_split(pd.Series(range(len(X))), random_state=1)\n"
        "X = StandardScaler().fit(X.iloc[train_indices]).transform(X)\nprint(X[0])\n"
        "X_train, X_test = X[train_indices], X[test_indices]\n"
        "y_train, y_test = y.iloc[train_indices], y.iloc[test_indices]\n<SCORE>\n",
    ),
    "fills share one split of the indices": (
        """
        df["a"] = df["a"].fillna(df["a"].median())
        for column in ["b", "c"]:
            df[column] = df[column].fillna(np.mean(df[column]))
        <XY>
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3)
        <SCORE>
        """,
        """
        train_indices, test_indices = train_test_split(pd.Series(range(len(df))), test_size=0.3)
        df["a"] = df["a"].fillna(df["a"].iloc[train_indices].median())
        for column in ["b", "c"]:
            df[column] = df[column].fillna(np.mean(df[column].iloc[train_indices]))
        <XY>
        X_train, X_test = X.iloc[train_indices], X.iloc[test_indices]
        y_train, y_test = y.iloc[train_indices], y.iloc[test_indices]
        <SCORE>
        """,
    ),
    "the test rows are only transformed": (
        """
        <XY>
        <SPLIT>
        X_train = StandardScaler().fit_transform(X_train)
        X_test = StandardScaler().fit_transform(X_test)
        <SCORE>
        """,
        """
        <XY>
        <SPLIT>
        standard_scaler = StandardScaler()
        X_train = standard_scaler.fit_transform(X_train)
        X_test = standard_scaler.transform(X_test)
        <SCORE>
        """,
    ),
    "the test rows are filled from the training rows": (
        """
        <XY>
        <SPLIT>
        X_train = X_train.fillna(X_train.mean())
        X_test = X_test.fillna(X_test.mean())
        <SCORE>
        """,
        """
        <XY>
        <SPLIT>
        X_train = X_train.fillna(X_train.mean())
        X_test = X_test.fillna(X_train.mean())
        <SCORE>
        """,
    ),
    "a step moves into a pipeline": (
        """
        <XY>
        X = StandardScaler().fit_transform(X)
        print(cross_val_score(LogisticRegression(), X, y))
        """,
        """
        <XY>
        print(cross_val_score(make_pipeline(StandardScaler(), LogisticRegression()), X, y))
        """,
    ),
    "a final refit keeps its transformed rows": (
        """
        <XY>
        model = LogisticRegression()
        scaler = StandardScaler()
        X = scaler.fit_transform(X)
        print(cross_val_score(model, X, y))
        model.fit(X, y)
        """,
        """
        <XY>
        model = LogisticRegression()
        scaler = StandardScaler()
        X_raw = X
        X = scaler.fit_transform(X)
        print(cross_val_score(make_pipeline(scaler, model), X_raw, y))
        model.fit(X, y)
        """,
    ),
    "a sampler moves into a pipeline": (
        """
        <XY>
        X_more, y_more = SMOTE().fit_resample(X, y)
        print(cross_val_score(LogisticRegression(), X_more, y_more))
        """,
        """
        <XY>
        print(cross_val_score(make_pipeline(SMOTE(), LogisticRegression()), X, y))
        """,
    ),
    "only the training side is resampled": (
        """
        <XY>
        X_more, y_more = SMOTE().fit_resample(X, y)
        X_train, X_test, y_train, y_test = train_test_split(X_more, y_more, stratify=y_more)
        <SCORE>
        """,
        """
        <XY>
        X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y)
        X_train, y_train = SMOTE().fit_resample(X_train, y_train)
        <SCORE>
        """,
    ),
    "a function that reads the resampled rows still gets them": (
        """
        def final():
            return LogisticRegression().fit(X, y)
        <XY>
        X, y = SMOTE().fit_resample(X, y)
        <SPLIT>
        <SCORE>
        final()
        """,
        """
        def final():
            return LogisticRegression().fit(X, y)
        <XY>
        X_raw = X
        y_raw = y
        X, y = SMOTE().fit_resample(X, y)
        X_train, X_test, y_train, y_test = train_test_split(X_raw, y_raw, random_state=1)
        X_train, y_train = SMOTE().fit_resample(X_train, y_train)
        <SCORE>
        final()
        """,
    ),
    "a sampler and a transformer both move": (
        """
        <XY>
        X, y = SMOTE().fit_resample(X, y)
        scaler = StandardScaler()
        X = scaler.fit_transform(X)
        <SPLIT>
        <SCORE>
        """,
        """
        <XY>
        scaler = StandardScaler()
        <SPLIT>
        X_train = scaler.fit_transform(X_train)
        X_test = scaler.transform(X_test)
        X_train, y_train = SMOTE().fit_resample(X_train, y_train)
        <SCORE>
        """,
    ),
    "a scaling function becomes a scaler": (
        "from sklearn.preprocessing import scale\n<XY>\nX = scale(X)\n<SPLIT>\n<SCORE>\n",
        "from sklearn.preprocessing import scale\n"
        "<XY>\ntrain_indices, test_indices = train_test_split(pd.Series(range(len(X))), random_state=1)\n"
        "X = StandardScaler().fit(X.iloc[train_indices]).transform(X)\n"
        "X_train, X_test = X[train_indices], X[test_indices]\n"
        "y_train, y_test = y.iloc[train_indices], y.iloc[test_indices]\n<SCORE>\n",
    ),
    "two choices share one validation set": (
        """
        from xgboost import XGBClassifier
        <XY>
        <SPLIT>
        model = XGBClassifier(n_estimators=9, early_stopping_rounds=2, n_jobs=1)
        model.fit(X_train, y_train, eval_set=[(X_test, y_test)])
        print(model.score(X_test, y_test))
        model = XGBClassifier(n_estimators=9, early_stopping_rounds=2, n_jobs=1)
        model.fit(X_train, y_train, eval_set=[(X_test, y_test)])
        print(model.score(X_test, y_test))
        """,
        f"""
        from xgboost import XGBClassifier
        <XY>
        <SPLIT>
        model = XGBClassifier(n_estimators=9, early_stopping_rounds=2, n_jobs=1)
        {CARVE}
        model.fit(X_fit, y_fit, eval_set=[(X_val, y_val)])
        print(model.score(X_test, y_test))
        model = XGBClassifier(n_estimators=9, early_stopping_rounds=2, n_jobs=1)
        model.fit(X_fit, y_fit, eval_set=[(X_val, y_val)])
        print(model.score(X_test, y_test))
        """,
    ),
    "a tuner's objective is scored on validation rows": (
        """
        import optuna
        <XY>
        <SPLIT>

        def objective(trial):
            model = LogisticRegression(tol=trial.suggest_float("tol", 0, 1)).fit(X_train, y_train)
            return model.score(X_test, y_test)

        study = optuna.create_study()
        study.optimize(objective, n_trials=2)
        print(LogisticRegression(**study.best_params).fit(X_train, y_train).score(X_test, y_test))
        """,
        f"""
        import optuna
        <XY>
        <SPLIT>

        {CARVE}

        def objective(trial):
            model = LogisticRegression(tol=trial.suggest_float("tol", 0, 1)).fit(X_fit, y_fit)
            return model.score(X_val, y_val)

        study = optuna.create_study()
        study.optimize(objective, n_trials=2)
        print(LogisticRegression(**study.best_params).fit(X_train, y_train).score(X_test, y_test))
        """,
    ),
    "early stopping watches validation rows": (
        """
        from xgboost import XGBClassifier
        <XY>
        <SPLIT>
        model = XGBClassifier(n_estimators=9, early_stopping_rounds=2, n_jobs=1)
        model.fit(X_train, y_train, eval_set=[(X_test, y_test)])
        print(model.score(X_test, y_test))
        """,
        f"""
        from xgboost import XGBClassifier
        <XY>
        <SPLIT>
        model = XGBClassifier(n_estimators=9, early_stopping_rounds=2, n_jobs=1)
        {CARVE}
        model.fit(X_fit, y_fit, eval_set=[(X_val, y_val)])
        print(model.score(X_test, y_test))
        """,
    ),
}


@pytest.mark.parametrize(("before", "after"), REWRITES.values(), ids=REWRITES)
def test_rewrite(before, after, tmp_path):
    (file := tmp_path / "train.py").write_text(program(before))
    assert {finding["fixable"] for finding in findings(file)} == {True}
    assert findings(file, "--fix") == []
    assert file.read_text().partition(PREAMBLE.splitlines(keepends=True)[-1])[2] == spelled_out(after)
    run(file)


@pytest.mark.parametrize(
    "options", ["", "random_state=SEED", "shuffle=False", "train_size=90, stratify=y, random_state=3"]
)
def test_a_step_that_stays_learns_from_exactly_the_rows_that_the_split_trains_on(options, tmp_path):
    (file := tmp_path / "train.py").write_text(
        program(f"""
        middle = df["a"].mean()
        df["a"] = df["a"].fillna(middle)
        SEED = 5
        X = pd.get_dummies(df.drop(columns="label"))
        y = df["label"].values
        X_train, X_test, y_train, y_test = train_test_split(X, y, {options})
        <SCORE>
        """)
    )
    assert findings(file, "--fix") == []
    variables = run(file)
    assert variables["middle"] == variables["X_train"]["a"].mean() != variables["X"]["a"].mean()


def test_a_joined_table_is_cut_as_the_program_cuts_it(tmp_path):
    (file := tmp_path / "train.py").write_text(
        program("""
        train, unlabelled = df, pd.DataFrame({"a": [9.0], "b": [9.0], "c": [9.0]})
        both = pd.concat([train, unlabelled])
        middle = both["a"].mean()
        both["a"] = both["a"].fillna(middle)
        train = both[: len(train)]
        X = train.drop(columns="label")
        y = train["label"]
        X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
        <SCORE>
        """)
    )
    assert findings(file, "--fix") == []
    variables = run(file)
    assert variables["middle"] == variables["X_train"]["a"].mean()


@pytest.mark.parametrize("code", sorted(FIXABLE_CODES))
def test_the_catalogue_s_examples(code, tmp_path):
    for twin in ("leaky.py", "clean.py"):
        file = Path(shutil.copy(CATALOGUE / code / twin, tmp_path))
        assert findings(file, "--fix") == []
        assert (file.read_bytes() == (CATALOGUE / code / twin).read_bytes()) == (twin == "clean.py")
        run(file)


def test_the_auditor_agrees_that_the_leaks_are_gone(tmp_path):
    pytest.importorskip("imblearn")
    (file := tmp_path / "train.py").write_text(
        program("""
        <XY>
        X = pd.DataFrame(StandardScaler().fit_transform(X))
        X, y = SMOTE().fit_resample(X, y)
        <SPLIT>
        <SCORE>
        """)
    )
    assert [finding["code"] for finding in findings(file)] == ["HO101", "HO202"]
    heldout(file, "--fix")
    command = [sys.executable, "-m", "heldout", "run", "train.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "No findings.\n" in result.stderr, result.stderr


def test_many_fixes_take_few_checks_and_share_no_name(tmp_path):
    load = "from sklearn.datasets import make_classification\n"
    experiment = "X, y = make_classification(random_state={})\nX = StandardScaler().fit_transform(X)\n<SPLIT>\n<SCORE>\n"
    (file := tmp_path / "train.py").write_text(program(load + "".join(map(experiment.format, range(20)))))
    checker, checks = Checker(SettingsFinder(isolated=True), use_cache=False), []

    def recheck(source):
        checks.append(source)
        return checker.findings_with(source, [file])

    change = fix_file(file, recheck, checker.libraries(file))
    assert (len(change.findings), len(checks)) == (20, 2)
    change.write()
    assert findings(file) == []
    assert sum(name.startswith("standard_scaler") for name in run(file)) == 20


def test_only_selected_findings_are_fixed(tmp_path):
    body = """
        df["a"] = df["a"].fillna(df["a"].median())  # heldout: ignore[HO101]
        <XY>
        X, y = SMOTE().fit_resample(X, y)
        <SPLIT>
        <SCORE>
        """
    (file := tmp_path / "train.py").write_text(program(body))
    heldout(file, "--fix", "--ignore", "HO202")
    assert file.read_text() == program(body)
    assert findings(file, "--fix") == []
    assert 'fillna(df["a"].median())' in file.read_text()
