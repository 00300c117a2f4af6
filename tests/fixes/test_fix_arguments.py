"""Fixes of a few arguments or statements. Each program has a twin that must be left alone."""

import re

import pytest
from fix_support import findings, heldout, program, run

from heldout import audit

FOLDS = """\
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import KFold
X, y = df[["a", "b"]].values, df["label"].values
"""
FOLD_BODY = """\
    model.partial_fit(X[train], y[train], classes=[0, 1])
    print(model.score(X[test], y[test]))
"""
THREE_PARTS = """\
<XY>
X_rest, X_test, y_rest, y_test = train_test_split(X, y, random_state=0)
X_train, X_val, y_train, y_val = train_test_split(X_rest, y_rest, random_state=0)
"""
SEARCH = """\
best, best_score = None, -1
for tol in np.logspace(-4, -1, 3):
    model = LogisticRegression(tol=tol).fit(X_train, y_train)
    score = model.score(<X_test, y_test|X_val, y_val>)
    if score > best_score:
        best, best_score = model, score
print(best.score(X_test, y_test))
"""
TORCH = """\
import torch
from torch.utils.data import DataLoader, TensorDataset, random_split
dataset = TensorDataset(torch.tensor(df[["a", "b"]].values).float(), torch.tensor(df["label"].values))
def train(model, optimizer, loader):
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()
def evaluate(model, loader):
    with torch.no_grad():
        return sum((model(inputs).argmax(1) == targets).sum().item() for inputs, targets in loader)
"""
NETWORK = "model = torch.nn.Linear(2, 2)\noptimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"
TORCH_FOLDS = """\
for first, second in KFold(3).split(range(200)):
"""
TORCH_FOLD_BODY = """\
    train(model, optimizer, DataLoader(torch.utils.data.Subset(dataset, first), 50))
    print(evaluate(model, DataLoader(torch.utils.data.Subset(dataset, second), 50)))
"""

# `<old|new>` marks the change. Each of the last strings rules the fix out, in place of `<?>`.
CASES = {
    "the whole table is fitted": (
        "<XY>\n<SPLIT>\n<?>\nmodel = LogisticRegression().fit(<X, y|X_train, y_train>)\n"
        "print(model.score(X_test, y_test))",
        "X_train = X_train[['a']]",
        "LogisticRegression().fit(X_train, y_train)",
    ),
    "the test rows are fitted": (
        "<XY>\n<SPLIT>\nweights = np.ones(50)\n"
        "model = LogisticRegression().fit(<X_test, y_test|X_train, y_train><?>)\n"
        "print(model.score(X_test, y_test))",
        ", weights",
        ", sample_weight=weights",
    ),
    "a helper is given the whole table": (
        "def build(rows, labels):\n    <?>\n    return LogisticRegression().fit(rows, labels)\n<XY>\n<SPLIT>\n"
        "print(build(<X, y|X_train, y_train>).score(X_test, y_test))",
        "rows.to_csv('rows.csv')",
    ),
    "two splits have different seeds": (
        "<XY>\nX_train, X_other, y_train, _ = train_test_split(X, y, random_state=<1|2>)\n<?>\n"
        "_, X_test, _, y_test = train_test_split(X, y, random_state=2)\n<SCORE>",
        "print(X_other.mean())",
        "X, y = X[::-1], y[::-1]",
    ),
    "two splits have no seed": (
        "<XY>\nX_train, _, y_train, _ = train_test_split(X, y<|, random_state=0>)\n"
        "_, X_test, _, y_test = train_test_split(X, y<?><|, random_state=0>)\n<SCORE>",
        ", test_size=0.5",
    ),
    "two slices overlap": (
        "<XY>\nX_train, y_train = X[:<160|150>], y[:<160|150>]\nX_test, y_test = X[150:], y[150:]\n<?>\n<SCORE>",
        "print(X_train.iloc[155])",
    ),
    "a model is built above the folds": (
        f"{FOLDS}<model = SGDClassifier(alpha=0.1)\n|><?>\nfor train, test in KFold().split(X):\n"
        f"<|    model = SGDClassifier(alpha=0.1)\n>{FOLD_BODY}",
        "model.partial_fit(X[:0], y[:0])",
        "ensemble = [model]",
    ),
    "the test set chooses beside a validation set": (
        f"{THREE_PARTS}<?>\n{SEARCH}",
        "X_train, y_train = X_rest, y_rest\nprint('test scores')\nX_test = X_test * 2",
    ),
    "a transformer is fitted on the joined parts": (
        "<XY>\n<SPLIT>\nscaler = StandardScaler(<?>)\nscaler.fit(<pd.concat([X_train, X_test])|X_train>)\n"
        "X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)\n<SCORE>",
        "copy=False",
    ),
    "a method fits the transformer again": (
        "class Model:\n  def __init__(self):\n    self.scaler, self.model = StandardScaler(), LogisticRegression()\n"
        "  def train(self, rows, labels):\n    self.model.fit(self.scaler.fit_transform(rows), labels)\n"
        "  def score(self, rows, labels):\n    return self.model.score(self.scaler.<fit_|>transform(rows), labels)\n"
        "<XY>\n<SPLIT>\n<?>\nmodel = Model()\nmodel.train(X_train, y_train)\nprint(model.score(X_test, y_test))",
        "X_test = X_test / 100",
    ),
    "a step is in a function": (
        "def center(table<?><|, fit_rows=slice(None)>):\n    table['a'] -= table['a']<|.iloc[fit_rows]>.mean()\n"
        "<|train_indices, test_indices = train_test_split(pd.Series(range(len(df))), random_state=1)\n>"
        "center(df<|, fit_rows=train_indices>)\ncenter(df.head().copy())\n<XY>\n"
        "<X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=1)|"
        "X_train, X_test = X.iloc[train_indices], X.iloc[test_indices]\n"
        "y_train, y_test = y.iloc[train_indices], y.iloc[test_indices]>\n<SCORE>",
        ", *columns",
        ", fit_rows=None",
    ),
    "a step's result is split twice": (
        "<|train_indices, test_indices = train_test_split(pd.Series(range(len(df))), random_state=1)\n>"
        "df['a'] = df['a'] / np.max(<df['a'] + 1|(df['a'] + 1).iloc[train_indices]>)\n<XY>\n"
        + 2
        * "<X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=1)|"
        "X_train, X_test = X.iloc[train_indices], X.iloc[test_indices]\n"
        "y_train, y_test = y.iloc[train_indices], y.iloc[test_indices]>\n<SCORE>\n"
        + "print(np.sqrt(LogisticRegression().fit(X_train, y_train).score(X_test, y_test)))\n<?>",
        "print(np.sqrt(X_test))",
    ),
    "a step is above a loop over folds": (
        f"{FOLDS}<X = StandardScaler().fit_transform(X)\n|>models = []\nfor train, test in KFold().split(X):\n"
        "<|    X_fold = StandardScaler().fit(X[train]).transform(X)\n>"
        "    models.append(LogisticRegression().fit(X<|_fold>[train], y[train]))\n"
        "    print(models[-1].score(X<|_fold>[test], y[test]))\n<?>",
        "print(models[0].predict(X))",
    ),
    "the label is a feature": (
        'X, y = df.drop(columns="c"), df["label"]\n'
        'X_train, X_test, y_train, y_test = train_test_split(X<|.drop(columns="label")>, y)\n<?>\n<SCORE>',
        "print(X_test['label'])",
        "print(X_test.values[:, 2])",
    ),
    "a series is shuffled": (
        "df['lag'] = df['a'].shift(1)\ndf = df.dropna()\n<?>\n<XY>\n"
        "X_train, X_test, y_train, y_test = train_test_split(\n    X, y<|, shuffle=False>,\n)\n<SCORE>",
        "df = df.sort_values(['label', 'a'])",
    ),
    "a loader serves the whole data set": (
        f"{TORCH}train_set, test_set = random_split(dataset, [150, 50])\n"
        f"train_loader = DataLoader(<dataset|train_set>, 50)\n{NETWORK}train(model, optimizer, train_loader)\n"
        "<?>\nprint(evaluate(model, DataLoader(test_set, 50)))",
        "print(len(dataset))",
    ),
    "the test loader stops the training": (
        f"{TORCH}train_set, val_set, test_set = random_split(dataset, [100, 50, 50])\n"
        f"val_loader = DataLoader(val_set, batch_size=25)\ntest_loader = DataLoader(test_set, batch_size=50)\n"
        f"{NETWORK}best = 0\nfor epoch in range(3):\n    train(model, optimizer, DataLoader(train_set, 50))\n"
        "    score = evaluate(model, <test_loader|val_loader>)\n    <?>\n    if score < best:\n        break\n"
        "    best = score\nprint(evaluate(model, test_loader))",
        "print('test accuracy', score)",
    ),
    "a network and its optimiser are built above the folds": (
        f"{FOLDS}{TORCH}<?>\n<{NETWORK}|>{TORCH_FOLDS}<|    {NETWORK.replace('\no', '\n    o')}>{TORCH_FOLD_BODY}",
    ),
}
CHANGE = re.compile(r"<([^<>|?]*)\|([^<>|]*)>")


def format_program(template, side, filler=""):
    return program(CHANGE.sub(lambda match: match[side], template).replace("<?>", filler))


@pytest.mark.parametrize(
    "template",
    [
        pytest.param(template, id=name, marks=[pytest.mark.slow] * (TORCH in template))
        for name, (template, *_) in CASES.items()
    ],
)
def test_the_fixed_program_runs_without_a_leak(template, tmp_path):
    if TORCH in template:
        pytest.importorskip("torch")
    (file := tmp_path / "train.py").write_text(format_program(template, 1))
    assert [finding["fixable"] for finding in findings(file)] == [True]
    assert findings(file, "--fix") == []
    assert file.read_text().split() == format_program(template, 2).split()
    with audit(select=["HO1", "HO2", "HO3", "HO401"]) as result:
        run(file)
    assert [finding for finding in result.findings if finding.level != "note"] == []


@pytest.mark.parametrize(
    ("template", "hazard"),
    [
        pytest.param(template, hazard, id=name)
        for name, (template, *hazards) in CASES.items()
        for hazard in hazards
    ],
)
def test_a_hazard_rules_the_fix_out(template, hazard, tmp_path):
    (file := tmp_path / "train.py").write_text(format_program(template, 1, hazard))
    assert {finding["fixable"] for finding in findings(file)} == {False}


@pytest.mark.parametrize(
    "template",
    [
        "import keras, tensorflow as tf\n"
        "dataset = tf.data.Dataset.from_tensor_slices((df[['a']], df['label']))\n"
        "dataset = dataset.shuffle(200<|, reshuffle_each_iteration=False>)\nmodel = keras.Sequential()\n"
        "train_set, test_set = dataset.skip(50).batch(8), dataset.take(50).batch(8)\n"
        "model.fit(train_set)\nprint(model.evaluate(test_set))",
        f"{FOLDS}import copy\n{TORCH}model = torch.nn.Linear(2, 2)\n"
        f"state = <model.state_dict()|copy.deepcopy(model.state_dict())>\n{TORCH_FOLDS}    model.load_state_dict(state)\n"
        f"    optimizer = torch.optim.SGD(model.parameters())\n{TORCH_FOLD_BODY}",
        f"{TORCH}generator = torch.Generator().manual_seed(1)\n"
        "train_set, _ = random_split(dataset, [150, 50], generator=generator)\n"
        "_, test_set = random_split(dataset, [150, 50], generator=<generator|torch.Generator().manual_seed(1)>)\n"
        f"{NETWORK}train(model, optimizer, DataLoader(train_set))\nprint(evaluate(model, DataLoader(test_set)))",
    ],
    ids=["tf.data reshuffles", "the initial state is an alias", "two splits share a generator"],
)
def test_a_library_s_own_remedy_is_written(template, tmp_path):
    (file := tmp_path / "train.py").write_text(format_program(template, 1))
    assert findings(file, "--fix") == []
    assert file.read_text() == format_program(template, 2)


def test_the_caller_is_fixed_where_the_helper_is_in_another_module(tmp_path):
    helper = "from sklearn.svm import SVC\ndef build(rows, labels):\n    return SVC().fit(rows, labels)\n"
    template = (
        "from models import build\n<XY>\n<SPLIT>\nprint(build(<X, y|X_train, y_train>).score(X_test, y_test))"
    )
    (tmp_path / "models.py").write_text(helper)
    (tmp_path / "train.py").write_text(format_program(template, 1))
    assert "Fixed 1 finding" in heldout(tmp_path, "--fix")
    assert (tmp_path / "train.py").read_text() == format_program(template, 2)
    assert (tmp_path / "models.py").read_text() == helper
