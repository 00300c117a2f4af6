"""What a run finds by itself, with the source hidden."""

import pytest
from run_support import assert_expected_findings

pytestmark = pytest.mark.usefixtures("audit_environment")

CONTAINERS = {
    "array": "data = X",
    "fortran float32": "data = np.asfortranarray(X, 'float32')",
    "list of lists": "data = X.tolist()",
    "pandas": "data = df.drop(columns='y')",
    "pandas nullable": "data = df.drop(columns='y').convert_dtypes()",
    "polars": "import polars as pl; data = pl.DataFrame(X)",
    "csr": "import scipy.sparse as sp; data = sp.csr_matrix(X * (X > -1))",
    "csc array": "import scipy.sparse as sp; data = sp.csc_array(X * (X > -1))",
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_rows_are_followed_in_every_container(make):
    report = assert_expected_findings(
        f"""
        {make}
        LogisticRegression().fit(data[:300], y[:300]).score(data[300:], y[300:])
        a, b, c, d = train_test_split(data, y, random_state=0)
        Ridge().fit(a, c).score(b, d)
        tree = DecisionTreeClassifier().fit(data[:350], y[:350])  # expect: HO201
        tree.score(data[250:], y[250:])
    """,
        untraced=int(any(name in make for name in ("tolist", "polars", "sparse"))),
    )  # their slices are copies
    assert "100 of 150 held-out rows reached this fit" in report.findings[0].message


CHANGES = {
    "values": "part.values",
    "to a list": "part.values.tolist()",
    "float32": "part.astype('float32')",
    "shuffled float32": "part.sample(frac=1, random_state=1).to_numpy('float32')",
    "fewer rows": "part[part.a > -1]",
    "fewer columns": "part[['a', 'c', 'e']]",
    "fewer rows and columns": "part[part.b > -1].drop(columns=['c', 'd']).reset_index(drop=True)",
    "more columns": "part.assign(g=part.a * part.b).reset_index(drop=True)",
    "scaled by hand": "(part.values - 3) / 255",
    "every column recomputed": "np.sin(part * 40)",
    "sparse": "__import__('scipy.sparse').sparse.csr_matrix(part.values)",
    "polars": "__import__('polars').from_pandas(part)",
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("seed", [0, 1])
def test_rows_are_recognised_after(change, seed):
    assert_expected_findings(f"""
        change = lambda part: {change}
        label = lambda rows: np.arange(rows.shape[0] if hasattr(rows, "shape") else len(rows)) % 2
        features = df.drop(columns="y")
        train, _ = train_test_split(features, random_state=0)
        _, test = train_test_split(features, random_state={seed})
        model = Ridge().fit(change(train), label(change(train)))  {"# expect: HO201" * seed}
        model.score(change(test), label(change(test)))
    """)


CASES = {
    "a scaler's output assigned to columns, one scaler each": """
        df["a"] = StandardScaler().fit_transform(df[["a"]])  # expect: HO101
        df["b"] = StandardScaler().fit_transform(df[["b"]])  # expect: HO101
        df["c"] = StandardScaler().fit_transform(df[["c"]])
        train, test = train_test_split(df.drop(columns="c"), random_state=0)
        Ridge().fit(train.drop(columns="y"), train.y).score(test.drop(columns="y"), test.y)
    """,
    "scaled, stacked and then indexed": """
        wide = np.hstack([StandardScaler().fit_transform(X[:, :3]), X[:, 3:]])  # expect: HO101
        order = np.random.default_rng(0).permutation(400)
        Ridge().fit(wide[order[:300]], y[order[:300]]).score(wide[order[300:]], y[order[300:]])
    """,
    "an imputer that changes a few rows": """
        from sklearn.impute import SimpleImputer
        X[::17, 2] = np.nan
        constant = SimpleImputer(strategy="constant").fit_transform(X)
        Ridge().fit(constant[:300], y[:300]).score(constant[300:], y[300:])
        filled = SimpleImputer().fit_transform(X)  # expect: HO101
        Ridge().fit(filled[:300].copy(), y[:300]).score(filled[300:].copy(), y[300:])
    """,
    "a transformer that works in place": """
        X = StandardScaler(copy=False).fit_transform(X)  # expect: HO101
        SPLIT
        Ridge().fit(X_train, y_train).score(X_test, y_test)
    """,
    "an array shuffled in place": """
        SPLIT
        model = Ridge().fit(X_train, y_train)
        np.random.default_rng(0).shuffle(X_test)
        model.score(X_test, y_test)
    """,
    "a function that scales": """
        from sklearn.preprocessing import scale
        X = scale(X)  # expect: HO101
        SPLIT
        Ridge().fit(X_train, y_train).score(X_test, y_test)
    """,
    "a pipeline of transformers": """
        from sklearn.feature_selection import SelectKBest
        X = make_pipeline(StandardScaler(), SelectKBest(k=3)).set_output(transform="pandas").fit_transform(X, y)  # expect: HO102
        SPLIT
        Ridge().fit(X_train, y_train).score(X_test, y_test)
    """,
    "a pipeline's steps used one by one": """
        SPLIT
        pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)  # expect: HO201
        pipeline[-1].score(pipeline[0].transform(X_test), y_test)
    """,
    "lists of text, and copies among them": """
        from sklearn.feature_extraction.text import CountVectorizer
        texts = [" ".join(f"w{int(value * 9)}" for value in row) for row in X.tolist()]
        train, test, y_train, y_test = train_test_split(texts + texts[:200], [*y, *y[:200]], random_state=0)
        words = CountVectorizer().fit(train)
        model = LogisticRegression().fit(words.transform(train), y_train)  # expect: HO402
        model.score(words.transform(test), y_test)
    """,
    "strings, categories, dates and gaps": """
        from sklearn.compose import make_column_transformer
        from sklearn.preprocessing import OneHotEncoder
        df = df.assign(town=[f"t{n % 7}" if n % 11 else None for n in range(400)], kind=pd.Categorical(["x", "z"] * 200))
        df = df.assign(day=pd.date_range("2020-01-01", periods=400, tz="UTC"), tags=[[n] for n in range(400)])
        labels = df.pop("y").map({0: "no", 1: "yes"})
        model = make_pipeline(make_column_transformer((OneHotEncoder(), ["town", "kind"])), LogisticRegression())
        model.fit(df.iloc[:320], labels[:320])  # expect: HO201
        accuracy_score(labels[300:], model.predict(df.iloc[300:]))
    """,
    "timestamps that float32 would merge": """
        seconds = (1.7e9 + np.arange(400.0))[:, None] * [1, 1]
        Ridge().fit(seconds[::2].copy(), y[::2]).score(seconds[1::2].copy(), y[1::2])
    """,
    "negative zero and NaN": """
        X[::3, 0], X[::5, 1] = 0.0, np.nan
        other = np.where(X == 0, -0.0, np.where(X != X, -X, X))
        tree = DecisionTreeClassifier().fit(X[:350].copy(), y[:350])  # expect: HO201
        tree.score(other[:299:-1][20:], y[:299:-1][20:])
    """,
    "few distinct rows, by slices and folds": """
        bits = (X > 0).astype(int)
        DecisionTreeClassifier().fit(bits[:300].copy(), y[:300]).score(bits[300:].copy(), y[300:])
        for a, b in KFold(shuffle=True, random_state=0).split(bits):
            DecisionTreeClassifier().fit(bits[a], y[a]).score(bits[b], y[b])
    """,
    "columns of codes and row numbers, prepared one by one": """
        from sklearn.preprocessing import FunctionTransformer, LabelEncoder
        order = np.random.default_rng(0).permutation(400)
        df["name"] = LabelEncoder().fit_transform([f"name {n:03}" for n in order])
        df["rank"] = FunctionTransformer(np.sqrt).transform(np.roll(order, 1)[:, None] * 1.0)
        train, test = train_test_split(df.drop(columns="y"), random_state=0)
        Ridge().fit(train, y[train.index]).score(test, y[test.index])
    """,
    "an array that is read in several chunks": """
        big = np.random.default_rng(0).normal(size=(90_000, 50))
        labels = big.sum(axis=1)
        Ridge().fit(big, labels).score(big[::-900].copy(), labels[::-900])  # expect: HO204
    """,
    "two files that share rows": """
        train, test = df[:300].reset_index(drop=True), df[250:].reset_index(drop=True)
        model = Ridge().fit(train.drop(columns="y"), train.y)  # expect: HO402
        model.score(test.drop(columns="y"), test.y)
    """,
    "two years of the same places": """
        later = X.copy()
        later[:, 4:] = np.random.default_rng(0).normal(size=(400, 2))
        Ridge().fit(X, y).score(later, y)
    """,
    "a split of row numbers": """
        for a, b in KFold(shuffle=True, random_state=0).split(np.zeros(400)):
            X_test = X[b]
            for depth in (2, 3):
                DecisionTreeClassifier(max_depth=depth).fit(X[a], y[a]).score(X_test, y[b])
        first, _ = train_test_split(np.arange(400), random_state=0)
        _, second = train_test_split(np.arange(400), random_state=1)
        Ridge().fit(X[first], y[first]).score(X[second], y[second])  # expect: HO201
    """,
    "features rebuilt beyond recognition go with their labels": """
        mixed = lambda rows: np.sin(rows @ np.random.default_rng(0).normal(size=(6, 9)) * 9)
        a, _, b, _ = train_test_split(X, y, random_state=0)
        _, c, _, d = train_test_split(X, y, random_state=1)
        model = LogisticRegression().fit(mixed(a), b)  # expect: HO201
        accuracy_score(d, model.predict(mixed(c)))
    """,
    "predictions row by row, after a scaler": """
        SPLIT
        scaler = StandardScaler().fit(X_train)
        model = LogisticRegression().fit(scaler.transform(X), y)  # expect: HO201
        accuracy_score(y_test, [model.predict(scaler.transform([row]))[0] for row in X_test])
    """,
    "predictions in batches": """
        SPLIT
        model = LogisticRegression().fit(X, y)  # expect: HO201
        f1_score(y_test, np.concatenate([model.predict(X_test[at : at + 30]) for at in range(0, 100, 30)]))
    """,
    "out-of-fold predictions": """
        from sklearn.model_selection import cross_val_predict
        guesses = np.zeros(400)
        for a, b in KFold(shuffle=True, random_state=0).split(X):
            guesses[b] = LogisticRegression().fit(X[a], y[a]).predict(X[b])
        accuracy_score(y, guesses)
        accuracy_score(y, cross_val_predict(LogisticRegression(), X, y))
    """,
    "a copy and a pickle of a model": """
        import copy, pickle
        SPLIT
        tree = DecisionTreeClassifier().fit(X, y)  # expect: HO201
        pickle.loads(pickle.dumps(tree)).score(X_test, y_test)
        _, X_val, _, y_val = train_test_split(X, y, random_state=1)
        line = make_pipeline(StandardScaler(), Ridge()).fit(X, y)  # expect: HO201
        copy.deepcopy(line).score(X_val, y_val)
    """,
    "a built-in scorer": """
        from sklearn.metrics import get_scorer
        SPLIT
        model = LogisticRegression().fit(X, y)  # expect: HO201
        get_scorer("roc_auc")(model, X_test, y_test)
    """,
    "the user's own estimators": """
        class Centre(TransformerMixin, BaseEstimator):
            def fit(self, X, y=None):
                self.mean = X.mean(axis=0)
                return self
            def transform(self, X):
                return X - self.mean
        class Double(TransformerMixin, BaseEstimator):
            def __init__(self, factor=2.5):
                self.factor = factor
            def fit(self, X, y=None):
                self.width_ = X.shape[1]
                return self
            def transform(self, X):
                return X * self.factor
        class Sign(ClassifierMixin, BaseEstimator):
            def fit(self, rows, answers):
                self.inner_ = LogisticRegression().fit(rows, answers)
                return self
            def predict(self, rows):
                return self.inner_.predict(rows)
        X = Double().fit_transform(X)
        X = Centre().fit(X).transform(X)  # expect: HO101
        SPLIT
        Sign().fit(rows=X_train, answers=y_train).score(X_test, y_test)
    """,
    "a search with a scorer of the user's, in threads": """
        import joblib
        SPLIT
        scorer = lambda model, X, y: accuracy_score(y, model.predict(X))
        with joblib.parallel_config("threading"):
            search = GridSearchCV(LogisticRegression(), {"C": [1, 2]}, scoring=scorer, n_jobs=2).fit(X_train, y_train)
        search.best_estimator_.score(X_test, y_test)
    """,
    "nested cross-validation": """
        cross_val_score(GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 2]}, cv=2), X, y, cv=3)
    """,
    "the user's threads": """
        from concurrent.futures import ThreadPoolExecutor
        SPLIT
        def train(alpha):
            return Ridge(alpha).fit(X, y)  # expect: HO201
        with ThreadPoolExecutor(2) as pool:
            models = list(pool.map(train, [1.0] * 8))
        models[3].score(X_test, y_test)
    """,
    "a calibrator on the test rows": """
        from sklearn import calibration, frozen
        SPLIT
        model = frozen.FrozenEstimator(LogisticRegression().fit(X_train, y_train))
        calibrated = calibration.CalibratedClassifierCV(model).fit(X_test, y_test)  # expect: HO303
        calibrated.score(X_test, y_test)
    """,
    "warm starts across folds": """
        model = SGDClassifier(warm_start=True, random_state=0)
        for a, b in KFold(3).split(X):
            model.fit(X[a], y[a])  # expect: HO203
            model.score(X[b], y[b])
    """,
    "learning online, scoring each batch first": """
        model = SGDClassifier(random_state=0).partial_fit(X[:50], y[:50], classes=[0, 1])
        for at in range(50, 400, 50):
            model.score(X[at : at + 50], y[at : at + 50])
            model.partial_fit(X[at : at + 50], y[at : at + 50])
    """,
    "a bootstrap scored out of bag": """
        from sklearn.utils import resample
        for seed in range(3):
            bag = resample(np.arange(400), random_state=seed)
            rest = np.setdiff1d(np.arange(400), bag)
            Ridge().fit(X[bag], y[bag]).score(X[rest], y[rest])
    """,
    "the label among scaled features": """
        X = df.values
        SPLIT
        scaler = StandardScaler().fit(X_train)
        model = LogisticRegression().fit(scaler.transform(X_train), y_train)  # expect: HO401
        model.score(scaler.transform(X_test), y_test)
    """,
    "a feature that nearly equals the label": """
        X = np.column_stack([X, np.where(np.arange(400) % 97, y, 1 - y)])
        SPLIT
        LogisticRegression().fit(X_train, y_train).score(X_test, y_test)  # expect: HO408
    """,
    "oversampling before the folds, and inside them": """
        from imblearn.over_sampling import RandomOverSampler
        from imblearn.pipeline import make_pipeline
        rare = (X[:, 0] + X[:, 1] > 1.4).astype(int)
        cross_val_score(make_pipeline(RandomOverSampler(), LogisticRegression()), X, rare)
        more, labels = RandomOverSampler(random_state=0).fit_resample(X, rare)  # expect: HO202
        cross_val_score(LogisticRegression(), more, labels)
    """,
    "a training score after cleaning and synthesis": """
        from imblearn.combine import SMOTEENN
        more, labels = SMOTEENN(random_state=0).fit_resample(X[:300], y[:300] * (X[:300, 0] + X[:300, 1] > 0))
        model = LogisticRegression().fit(more, labels)
        model.score(X[:300], y[:300]), model.score(X[300:], y[300:])
    """,
}


# Rows that were selected outside the observed calls, from a table that the run never saw whole.
UNMATCHED_CASES = {
    "timestamps that float32 would merge",
    "few distinct rows, by slices and folds",
    "two years of the same places",
    "a bootstrap scored out of bag",
    "a training score after cleaning and synthesis",
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    assert_expected_findings(CASES[name], untraced=int(name in UNMATCHED_CASES))


BOOSTERS = {
    "xgboost": "xgb.XGBClassifier(n_estimators=4, early_stopping_rounds=2).fit(X_train, y_train, eval_set=[(WATCHED, y_watched)], verbose=False)",
    "xgboost native": "xgb.train({}, xgb.DMatrix(X_train, y_train), 4, evals=[(xgb.DMatrix(WATCHED, label=y_watched), 'w')], callbacks=[xgb.callback.EarlyStopping(rounds=2)], verbose_eval=False)",
    "lightgbm": "lgb.LGBMClassifier(n_estimators=4, verbose=-1, n_jobs=1).fit(X_train, y_train, eval_set=(WATCHED, y_watched), callbacks=[lgb.early_stopping(2, verbose=False)])",
    "lightgbm native": "lgb.train({'verbose': -1, 'num_threads': 1, 'early_stopping_round': 2}, lgb.Dataset(X_train, y_train), 4, [lgb.Dataset(WATCHED, y_watched)])",
    "catboost": "cb.CatBoostClassifier(4, verbose=0, thread_count=1).fit(cb.Pool(X_train, y_train), eval_set=(WATCHED, y_watched))",
    "catboost native": "cb.train(cb.Pool(X_train, y_train), {'iterations': 4, 'verbose': 0, 'thread_count': 1}, eval_set=cb.Pool(WATCHED, y_watched))",
}


@pytest.mark.parametrize("watched", ["val", "test"])
@pytest.mark.parametrize("name", BOOSTERS)
def test_early_stopping(name, watched):
    library = pytest.importorskip(name.split()[0]).__name__
    report = assert_expected_findings(f"""
        import {library} as xgb, {library} as lgb, {library} as cb
        SPLIT
        X_train, X_val, y_train, y_val = train_test_split(X_train, y_train, random_state=0)
        WATCHED, y_watched = X_{watched}, y_{watched}
        model = {BOOSTERS[name]}  {"# expect: HO302" * (watched == "test")}
        roc_auc_score(y_test, model.predict({"xgb.DMatrix" * (name == "xgboost native")}(X_test)))
    """)
    assert any(f"early stopping chose on `X_{watched}`" in line for line in report.protocol)


def test_native_cross_validation():
    assert_expected_findings("""
        import xgboost as xgb
        scaled = StandardScaler().fit_transform(X)  # expect: HO103
        xgb.cv({}, xgb.DMatrix(scaled, y), 2)
    """)


@pytest.mark.parametrize(
    "code",
    [
        "accuracy_score(y, X[:, 0] > 0)",
        "SPLIT\nmodel = Ridge().fit(X_train, y_train); model.coef_ = model.coef_ + 1\n__import__('copy').copy(model).score(X_test, y_test)",
    ],
    ids=["no model", "no fit"],
)
def test_lost_rows_are_named_and_fail_nothing(code):
    assert assert_expected_findings(code, untraced=1).evaluations == 0


@pytest.mark.parametrize(
    ("rows", "expect"), [("X, y > 0", "  # expect: HO201"), ("X_train, y_train > 0", "")]
)
def test_a_model_wrapped_for_each_class(rows, expect):
    assert_expected_findings(f"""
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
SPLIT
model = OneVsRestClassifier(SVC()).fit({rows}){expect}
model.score(X_test, y_test > 0)
""")


@pytest.mark.parametrize(
    "step",
    [
        "normalize(X, axis=0)  # expect: HO101",
        "normalize(X)",
        "np.column_stack([X, pd.cut(X[:, 0], [-99, 0, 99], labels=False)])",
        "np.column_stack([X, boxcox(np.exp(X[:, 0]), 0.5)])",
    ],
)
def test_a_function_learns_only_with_some_arguments(step):
    assert_expected_findings(f"""
from scipy.stats import boxcox
from sklearn.preprocessing import normalize
X = {step}
SPLIT
Ridge().fit(X_train, y_train).score(X_test, y_test)
""")


@pytest.mark.parametrize("fit", ["fit(X, y)  # expect: HO201", "fit(X_train, y_train)"])
def test_an_array_that_is_fingerprinted_in_threads(fit, monkeypatch):
    monkeypatch.setattr("heldout.tables.fingerprints._MIN_THREADED_CELLS", 1)
    assert_expected_findings(f"SPLIT\nmodel = Ridge().{fit}\nmodel.score(X_test, y_test)")
