"""Leaks whose obvious fix would break the program, change what it means, or leave the leak."""

import pytest
from fix_support import findings, heldout, program

FILL = 'df["a"] = df["a"].fillna(df["a"].median())'
TUNE = """
best = 0
for tol in np.logspace(-4, -1, 5):
    guesses = LogisticRegression(tol=tol).fit(X_train, y_train).predict(X_test)
    if (guesses == y_test).mean() > best:
        best, kept = (guesses == y_test).mean(), guesses
"""
AND_SPLIT = "<XY>\n<SPLIT>\n<SCORE>"

TWO_PARTS = "print(LogisticRegression().fit(one[['a']], one.label).score(two[['a']], two.label))"

REFUSED = {
    "a sample has no seed": f"{FILL}\none = df.sample(frac=0.7)\ntwo = df.drop(one.index)\n{TWO_PARTS}",
    "the sample is the test set": f"{FILL}\ntwo = df.sample(frac=0.3, random_state=0)\n"
    f"one = df.drop(two.index)\n{TWO_PARTS}",
    "rows are shuffled before the slices": f"{FILL}\ndf = df.sample(frac=1)\n"
    f"one, two = df[:150], df[150:]\n{TWO_PARTS}",
    "the slices leave a gap": f"{FILL}\none, two = df[:100], df[150:]\n{TWO_PARTS}",
    "rows are filtered before the split": f"{FILL}\ndf = df[df.b > -1]\n{AND_SPLIT}",
    "rows are filtered by a named mask": f"{FILL}\nkeep = df.b > -1\ndf = df[keep]\n{AND_SPLIT}",
    "rows are dropped in place": f"{FILL}\ndf.dropna(inplace=True)\n{AND_SPLIT}",
    "an alias is sorted": f"{FILL}\nfor t in [df]:\n  t.sort_values('b', inplace=True)\n{AND_SPLIT}",
    "a function drops rows": f"def f(t):\n  t.drop([0], inplace=True)\n{FILL}\nf(df)\n{AND_SPLIT}",
    "rows are shuffled in one branch": f"{FILL}\nif input():\n  df = df.sample(frac=1)\n{AND_SPLIT}",
    "an unseeded split is repeated": f"{FILL}\n<XY>\nfor _ in range(9):\n"
    "  X_train, X_test, y_train, y_test = train_test_split(X, y)\n  <SCORE>",
    "the strata are recoded": f"{FILL}\ndf['label'] = 1 - df['label']\n<XY>\n"
    "X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)\n<SCORE>",
    "a group has several keys": "df['g'] = df.b.round()\n"
    f"df['a'] = df['a'].fillna(df.groupby(['g', 'label'])['a'].transform('median'))\n{AND_SPLIT}",
    "the label is the key of a group": "df['a'] = df.groupby('label')['a'].transform('mean')\n" + AND_SPLIT,
    "the label is in a mask": "df.loc[df.label == 1, 'a'] = df.loc[df.label == 1, 'a'].mean()\n" + AND_SPLIT,
    "quantiles are the edges of bins": "edges = [df['a'].quantile(0), df['a'].quantile(1)]\n"
    f"df['a'] = pd.cut(df['a'], edges, labels=False, include_lowest=True)\n{AND_SPLIT}",
    "each shifted value meets a logarithm": "df['a'] = (df['a'] - df['a'].min()) / df['a'].std() + 1\n"
    f"df['a'] = df['a'].map(lambda value: np.log(value))\n{AND_SPLIT}",
    "a repeated loop would overwrite the fold number": "from sklearn.model_selection import KFold\n<XY>\n"
    "for index in ['a', 'b']:\n  X[index] = X[index] / X[index].std()\n"
    "for index, (train, test) in enumerate(KFold().split(X)):\n"
    "  print(index, LogisticRegression().fit(X.iloc[train], y[train]).score(X.iloc[test], y[test]))",
    "the step cannot transform": "from sklearn.manifold import TSNE\n<XY>\nX = TSNE().fit_transform(X)\n"
    "<SPLIT>\n<SCORE>",
    "the step shares its line": "<XY>; X, y = SMOTE().fit_resample(X, y)\n<SPLIT>\n<SCORE>",
    "a comment would be lost": "<XY>\nX = StandardScaler().fit_transform(\n  X  # raw\n)\n<SPLIT>\n<SCORE>",
    "a plot shows the transformed copies": "<XY>\nX, y = SMOTE().fit_resample(X, y)\n"
    "X = Normalizer().transform(X)\nprint(X)\n<SPLIT>\n<SCORE>",
    "the copies would cross later folds": "<XY>\nX, y = SMOTE().fit_resample(X, y)\n<SPLIT>\n"
    "print(cross_val_score(LogisticRegression(), X_train, y_train))\n<SCORE>",
    "the training rows are already rescaled": "<XY>\n<SPLIT>\nX_train = X_train - X_train.mean()\n"
    "X_test = X_test - X_test.mean()\n<SCORE>",
    "the scaler was refitted": "<XY>\n<SPLIT>\ns = StandardScaler()\n"
    "X_train = s.fit_transform(X_train)\ns.fit(y_train.to_frame())\n"
    "X_test = s.fit_transform(X_test)\n<SCORE>",
    "a search names the model's parameters": "from sklearn.model_selection import GridSearchCV\n<XY>\n"
    "X = StandardScaler().fit_transform(X)\n"
    "print(GridSearchCV(LogisticRegression(), {'tol': [0.1, 0.2]}).fit(X, y).best_score_)",
    "the test rows would never be scored": f"<XY>\n<SPLIT>{TUNE}print(best)",
    "predictions of the choice are used later": f"<XY>\n<SPLIT>{TUNE}print(X_test[kept != y_test])",
}


@pytest.mark.parametrize("body", REFUSED.values(), ids=REFUSED)
def test_no_fix_is_offered_or_made(body, tmp_path):
    (file := tmp_path / "train.py").write_text(program(body))
    assert {finding["fixable"] for finding in findings(file)} == {False}
    heldout(file, "--fix")
    assert file.read_text() == program(body)
