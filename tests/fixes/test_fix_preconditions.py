"""Each case is a program with a placeholder, a value that makes the fix wrong, and one that allows it."""

import json

import pytest
from fix_support import findings, heldout, program, run

FILL = 'df["a"] = df["a"].fillna(df["a"].median())'
SCALE = "X = StandardScaler().fit_transform(X)"
UNSEEDED = "X_train, X_test, y_train, y_test = train_test_split(X, y)"
COUNT_WORDS = """\
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
texts, y = [f"word{index} common" for index in range(200)], df["label"]
vectorizer = CountVectorizer()
X = vectorizer.fit_transform(texts).toarray()
<SPLIT>
"""
TUNE = """\
<XY>
<SPLIT>
best, best_score = None, 0
for tol in np.logspace(-4, -1, 3):
    model = LogisticRegression(tol=tol).fit(X_train, y_train{options})
    score = model.score(X_test, y_test)
    {log}
    if score > best_score:
        best, best_score = model, score
"""
SCALE_SEPARATELY = """\
scaler = StandardScaler()
X_train = scaler.fit_transform(X_train)
X_test = scaler.fit_transform(X_test)
<SCORE>"""
FINAL_SCORE = "print(best.score(X_test, y_test))"

CASES = {
    "the global generator is used before the split": (
        f"np.random.seed(1)\n{FILL}\n<?>\n<XY>\n{UNSEEDED}\n<SCORE>",
        "print(df.sample(3))",
        "print(df.head(3))",
    ),
    "a callback uses the global generator": (
        f"def jitter(v):\n  return v + <?>\n{FILL}\ndf['b'] = df['b'].apply(jitter)\n<XY>\n{UNSEEDED}\n<SCORE>",
        "np.random.normal()",
        "np.log(2)",
    ),
    "the step uses the global generator": (
        f"from sklearn.decomposition import PCA\n<XY>\nX = PCA(2<?>).fit_transform(X)\n{UNSEEDED}\n<SCORE>",
        "",
        ", random_state=0",
    ),
    "the split's generator is used before it": (
        f"state = np.random.RandomState(0)\n{FILL}\n<?>\n<XY>\n"
        "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=state)\n<SCORE>",
        "state.normal()",
        "",
    ),
    "an argument has a side effect": (
        "df['z'] = StandardScaler().fit_transform(<?>.to_frame())\n<XY>\n<SPLIT>\n<SCORE>",
        "df.pop('b')",
        "df['b']",
    ),
    "an argument's columns are merged": (
        "<XY>\nX = X.to_numpy()\nX = StandardScaler().fit_transform(X<?>).reshape(-1, 3)\n<SPLIT>\n<SCORE>",
        ".reshape(-1, 1)",
        "",
    ),
    "a step is appended to a transformer's list": (
        "from sklearn.compose import ColumnTransformer\nfrom sklearn.preprocessing import OrdinalEncoder\n"
        "steps = [('n', StandardScaler(), ['a'])]\n<?>\n<XY>\nX = ColumnTransformer(steps).fit_transform(X)\n"
        "<SPLIT>\n<SCORE>",
        "steps += [('c', OrdinalEncoder(), ['b'])]",
        "",
    ),
    "an encoder rejects unseen categories": (
        "from sklearn.pipeline import make_union\nfrom sklearn.preprocessing import OneHotEncoder\n<XY>\n"
        "X = make_union(StandardScaler(), OneHotEncoder(handle_unknown=<?>)).fit_transform(X)\n<SPLIT>\n<SCORE>",
        "'error'",
        "'ignore'",
    ),
    "a kernel is precomputed": (
        "from sklearn.decomposition import KernelPCA\n<XY>\nX = X.values @ X.values.T\nkind = <?>\n"
        "X = KernelPCA(2, kernel=kind).fit_transform(X)\n<SPLIT>\n<SCORE>",
        "'precomputed'",
        "'rbf'",
    ),
    "there may be more components than training rows": (
        "from sklearn.decomposition import PCA\n<XY>\nX = np.tile(X, 70)\nX = PCA(<?>).fit_transform(X)\n"
        "<SPLIT>\n<SCORE>",
        "180",
        "2",
    ),
    "test rows may leave the learned range": (
        "from sklearn.preprocessing import MinMaxScaler\n<XY>\nX = MinMaxScaler(<?>).fit_transform(X)\n"
        "X = np.sqrt(X)\n<SPLIT>\n<SCORE>",
        "",
        "clip=True",
    ),
    "an assertion depends on the step": (
        f"<XY>\n{SCALE}\nassert <?>\n<SPLIT>\n<SCORE>",
        "abs(X.mean()) < 1e-9",
        "len(X) == len(y)",
    ),
    "the vocabulary's size is a literal": (
        COUNT_WORDS + "model = SGDClassifier().fit(X_train, y_train, coef_init=np.zeros((1, <?>)))\n"
        "print(model.score(X_test, y_test))",
        "201",
        "X_train.shape[1]",
    ),
    "a column is selected by its index": (COUNT_WORDS + "<SCORE>\nprint(X_test[<?>])", ":, 200", "0"),
    "a word is looked up": (COUNT_WORDS + "<SCORE>\nprint(vectorizer.vocabulary_<?>)", "['word7']", ""),
    "a loop counts the columns": (
        COUNT_WORDS + "<SCORE>\nfor j in range(<?>):\n  X_test[0][j]",
        "201",
        "X.shape[1]",
    ),
    "a word must occur in more rows than may be left": (
        COUNT_WORDS.replace("CountVectorizer()", "CountVectorizer(min_df=<?>)") + "<SCORE>",
        "180",
        "2",
    ),
    "the line has a statistic that has no fix": (
        "df['b'] = (df['b'] - df['b'].mean()) / df['b'].<?>()\n<XY>\n<SPLIT>\n<SCORE>",
        "sem",
        "std",
    ),
    "the selector reads other labels": (
        "<XY>\nother = df['c'] > 0\nX = SelectKBest(k=1).fit_transform(X, <?>)\n"
        "print(cross_val_score(LogisticRegression(), X, y))",
        "other",
        "y",
    ),
    "a scorer reads the model's attributes": (
        f"def get_weight(model, X, y):\n  return model.coef_.sum()\n<XY>\n{SCALE}\n"
        "print(cross_val_score(LogisticRegression(), X, y, scoring=<?>))",
        "get_weight",
        "'f1'",
    ),
    "the resampled row count is a literal": (
        "<XY>\nX, y = SMOTE().fit_resample(X, y)\n<SPLIT>\n"
        "print(LogisticRegression().fit(X_train, y_train, np.ones(<?>)).score(X_test, y_test))",
        "228",
        "len(y_train)",
    ),
    "the split's size is a row count": (
        "<XY>\nX, y = SMOTE().fit_resample(X, y)\n"
        "X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=<?>)\n<SCORE>",
        "250",
        "0.8",
    ),
    "the training rows are scaled after the fill": (
        "<XY>\n<SPLIT>\nX_train = X_train.fillna(X_train.mean())<?>\nX_test = X_test.fillna(X_test.mean())\n<SCORE>",
        " * 2",
        "",
    ),
    "unpacked options hold sample weights": (
        "options = {'sample_weight': <?>}\n" + TUNE.format(options=", **options", log="") + FINAL_SCORE,
        "np.ones(150)",
        "None",
    ),
    "the chosen model only predicts the test rows": (
        TUNE.format(options="", log="") + "print(best.predict(X_test)<?>)",
        "",
        " == y_test",
    ),
    "the best score is reported": (
        TUNE.format(options="", log="") + f"print(<?>)\n{FINAL_SCORE}",
        "best_score",
        "best.tol",
    ),
    "each score is labelled as a test score": (
        TUNE.format(options="", log="print(<?>, score)") + FINAL_SCORE,
        "'Test accuracy'",
        "tol",
    ),
    "a function labels each score": (
        "def show(value):\n  print(<?>, value)\n" + TUNE.format(options="", log="show(score)") + FINAL_SCORE,
        "'Test accuracy'",
        "'Accuracy'",
    ),
    "a template labels each score": (
        "LINE = '<?> {}'\n" + TUNE.format(options="", log="print(LINE.format(score))") + FINAL_SCORE,
        "test accuracy",
        "accuracy",
    ),
    "a keyword labels each score": (
        TUNE.format(options="", log="print(dict(<?>=score))") + FINAL_SCORE,
        "test_accuracy",
        "accuracy",
    ),
    "a heading labels the scores": (
        TUNE.format(options="", log="print(score)").replace("<SPLIT>", "<SPLIT>\nprint(<?>)") + FINAL_SCORE,
        "'Test accuracy'",
        "'Test rows', len(X_test)",
    ),
    "each score is written to a file": (
        TUNE.format(options="", log="print(score<?>)") + FINAL_SCORE,
        ", file=open('scores.txt', 'a')",
        "",
    ),
    "the predictions are saved": (
        TUNE.format(options="", log="<?>model.predict(X_test))") + FINAL_SCORE,
        "np.save('submission.npy', ",
        "print(",
    ),
    "a writer's result is assigned": (
        "import io\n" + TUNE.format(options="", log="size = io.StringIO().write(str(<?>))") + FINAL_SCORE,
        "score",
        "tol",
    ),
    "a later loop reads the scores": (
        TUNE.format(options="", log="") + f"for value in [<?>]:\n  print(value)\n{FINAL_SCORE}",
        "best_score",
        "best.tol",
    ),
    "a later condition reads the best score": (
        TUNE.format(options="", log="") + f"if <?> > 0.7:\n  print('passed')\n{FINAL_SCORE}",
        "best_score",
        "best.tol",
    ),
    "an annotated variable holds a score": (
        TUNE.format(options="", log="last: float = <?>") + f"print(last)\n{FINAL_SCORE}",
        "score",
        "tol",
    ),
    "the sampler is itself a pipeline": (
        "from imblearn.pipeline import make_pipeline\n<XY>\nsampler = <?>(SMOTE())\n"
        "X, y = sampler.fit_resample(X, y)\nprint(cross_val_score(LogisticRegression(), X, y))",
        "make_pipeline",
        "",
    ),
    "the sides differ in column order": (
        f"<XY>\n<SPLIT>\nX_train = X_train[['a', 'b']]\nX_test = X_test[[<?>]]\n{SCALE_SEPARATELY}",
        "'b', 'a'",
        "'a', 'b'",
    ),
    "only the test columns are renamed": (
        f"<XY>\n<SPLIT>\nX_test = X_test.rename(columns=str.upper)\n<?>\n{SCALE_SEPARATELY}",
        "",
        "X_train.columns = ['A', 'B', 'C']",
    ),
    "only the training rows are rescaled": (
        f"<XY>\n<SPLIT>\nX_train = X_train / 255\n<?>\n{SCALE_SEPARATELY}",
        "",
        "X_test /= 255",
    ),
    "only the test rows are rescaled before they are filled": (
        "<XY>\n<SPLIT>\nX_test = X_test / 10\n<?>\nX_train = X_train.fillna(X_train.mean())\n"
        "X_test = X_test.fillna(X_test.mean())\n<SCORE>",
        "",
        "X_train = X_train / 10",
    ),
}


@pytest.mark.parametrize(("template", "unsafe", "safe"), CASES.values(), ids=CASES)
def test_a_fix_needs_its_precondition(template, unsafe, safe, tmp_path):
    (file := tmp_path / "train.py").write_text(original := program(template.replace("<?>", unsafe)))
    assert {finding["fixable"] for finding in findings(file)} == {False}
    heldout(file, "--fix")
    assert file.read_text() == original

    file.write_text(program(template.replace("<?>", safe)))
    assert findings(file, "--fix") == [] and file.read_text() != program(template.replace("<?>", safe))
    run(file)


@pytest.mark.parametrize(
    "evaluation", ["<SPLIT>\n<SCORE>", "print(cross_val_score(LogisticRegression(), X, y))"]
)
@pytest.mark.parametrize(
    ("definition", "expression", "is_moved"),
    [
        ("step = scaler\nsteps = [step]", "steps[0].mean_", False),
        ("step = make_pipeline(scaler)", "scaler.mean_", False),
        ("step = scaler\ninvert = step.inverse_transform", "invert([[0, 0, 0]])[0]", False),
        ("step = scaler\nnames = ['a', 'b', 'c']", "names", True),
    ],
)
def test_fitted_state_stays_readable_through_other_variables(
    definition, expression, is_moved, evaluation, tmp_path
):
    (file := tmp_path / "train.py").write_text(
        program(
            f"from sklearn.pipeline import make_pipeline\n<XY>\nscaler = StandardScaler()\n{definition}\n"
            f"X = step.fit_transform(X)\nstate = {expression}\n{evaluation}"
        )
    )
    assert findings(file, "--fix") == []
    assert ("\nX = step.fit" not in file.read_text()) == is_moved
    assert len(run(file)["state"]) == 3


def test_a_configured_step_is_named_after_its_class(tmp_path):
    step = "X = StandardScaler().set_output(transform='pandas').fit_transform(X)"
    (file := tmp_path / "train.py").write_text(program(f"<XY>\n{step}\n<SPLIT>\n<SCORE>"))
    assert findings(file, "--fix") == []
    assert "X_test = standard_scaler.transform(X_test)" in file.read_text()


READERS = {
    "decorated function": "routes = []\n@routes.append\ndef get_features():\n  return X\nfeatures = routes[0]()",
    "method": "features = reader.read()",
    "lambda": "features = callbacks[0]()",
    "reflection": "features = globals()['X']",
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_an_indirect_reader_still_gets_the_transformed_rows(reader, tmp_path):
    definitions = {
        "reader.": "class Reader:\n  def read(self):\n    return X\nreader = Reader()",
        "callbacks": "callbacks = [lambda: X]",
    }
    above = "".join(code for word, code in definitions.items() if word in reader)
    (file := tmp_path / "train.py").write_text(
        program(f"{above}\n<XY>\nX = X + 100\n{SCALE}\n<SPLIT>\n<SCORE>\n{reader}")
    )
    assert findings(file, "--fix") == []
    assert abs(run(file)["features"].mean()) < 1


@pytest.mark.parametrize(
    ("files", "is_moved"),
    [
        ({"report.py": "from train import X"}, False),
        ({"report.py": "import train\nprint(train.X)"}, False),
        ({"report.py": "import runpy\nrunpy.run_path('train.py')['X']"}, False),
        ({"facade.py": "from train import *", "report.py": "from facade import X"}, False),
        ({"report.py": "from train import y_test", "unrelated.py": "X = 1"}, True),
    ],
)
def test_a_variable_that_another_module_reads_is_not_moved(files, is_moved, tmp_path):
    for name, code in {"train.py": program(f"<XY>\n{SCALE}\n<SPLIT>\n<SCORE>"), **files}.items():
        (tmp_path / name).write_text(code)
    assert findings(tmp_path / "train.py", "--fix") == []
    assert ("\nX = StandardScaler()" not in (tmp_path / "train.py").read_text()) == is_moved


@pytest.mark.parametrize(
    ("cell", "is_moved"),
    [
        ("%store X", False),
        ("!echo {X}", False),
        ("%%R -i X\nsummary(X)", False),
        ("print(X.mean()", False),
        ("%store y_test\n!ls X\n# X", True),
    ],
)
def test_a_variable_that_unparsed_code_reads_is_not_moved(cell, is_moved, tmp_path):
    codes = [program("<XY>"), SCALE, program("<SPLIT>\n<SCORE>").partition("int)\n")[2], cell]
    cells = [{"cell_type": "code", "source": code} for code in codes]
    (file := tmp_path / "train.ipynb").write_text(json.dumps({"cells": cells}))
    assert "Fixed 1 finding" in heldout(file, "--fix")
    assert (".transform(X)" not in file.read_text()) == is_moved
