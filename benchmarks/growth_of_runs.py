"""How the time and memory of `heldout run` grow: each program at a tenth of its full size, and at its full size."""

import sys
import tempfile
from pathlib import Path

from timing import once

START = """
import sys
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import ShuffleSplit, train_test_split
from sklearn.preprocessing import StandardScaler
count = int(sys.argv[1])
def data(rows):
    X = np.random.default_rng(0).normal(size=(rows, 10))
    return X, X[:, 0] + X[:, 1] ** 2
"""
PROGRAMS = {
    ("rows", 5_000_000): """
X, y = data(count)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
scaler = StandardScaler().fit(X_train)
model = Ridge().fit(scaler.transform(X_train)[::-1], y_train[::-1])
model.score(scaler.transform(X_test)[1000:], y_test[1000:])
""",
    ("fits on one split", 10_000): """
X_train, X_val, y_train, y_val = train_test_split(*data(1000), random_state=0)
max(Ridge(alpha).fit(X_train, y_train).score(X_val, y_val) for alpha in range(count))
""",
    ("fits, each on its own fold", 10_000): """
X, y = data(1000)
for a, b in ShuffleSplit(count, random_state=0).split(X):
    Ridge().fit(X[a], y[a]).score(X[b], y[b])
""",
    ("fits, each on its own split", 10_000): """
X, y = data(1000)
for seed in range(count):
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=seed)
    scaler = StandardScaler().fit(X_train)
    Ridge().fit(scaler.transform(X_train), y_train).score(scaler.transform(X_test), y_test)
""",
    ("single-row predictions", 100_000): """
X_train, X_test, y_train, y_test = train_test_split(*data(2 * count), test_size=0.5, random_state=0)
model = Ridge().fit(X_train, y_train)
r2_score(y_test, [model.predict(row[None])[0] for row in X_test])
""",
}


def main():
    print("| program | plain | audited |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        script = Path(directory, "program.py")
        for (name, full), code in PROGRAMS.items():
            script.write_text(START + code)
            for count in (full // 10, full) if all(word in name for word in sys.argv[1:]) else ():
                plain, audited = (
                    once((sys.executable, *words, script, str(count)), script.parent)
                    for words in ((), ("-m", "heldout", "run"))
                )
                print(f"| {count:,} {name} | {plain} | {audited} |", flush=True)


if __name__ == "__main__":
    main()
