"""Keras and `tf.data`, with the program's source hidden. A process can load only one back end."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import network_support
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("audit_environment")]

PRELUDE = """
import keras, numpy as np
from sklearn.model_selection import KFold, train_test_split
X = np.random.default_rng(0).normal(size=(120, 6)).astype("float32")
y = (X[:, 0] + np.random.default_rng(1).normal(size=120) > 0).astype("float32")
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
def build():
    model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse", run_eagerly=True)
    return model
model = build()
"""
COMMON = {
    "arrays": (
        "model.fit(CHOICE, validation_split=0.1, verbose=0); model.save('model.keras')\n"
        "keras.saving.load_model('model.keras').evaluate(X_test, y_test, verbose=0)",
        "X, y", "X_train, y_train", "HO201",
    ),
    "early stopping": (
        "model.fit(X_train, y_train, CHOICE, callbacks=[keras.callbacks.EarlyStopping()], verbose=0)\n"
        "model.evaluate(X_test, y_test, verbose=0)",
        "validation_data=(X_test, y_test)", "validation_split=0.2", "HO302",
    ),
    "dataset of batches": (
        "class Batches(keras.utils.PyDataset):\n"
        "    def __init__(self, x, y): super().__init__(); self.x, self.y, self.size = x, y, 50\n"
        "    def __len__(self): return -(-len(self.x) // self.size)\n"
        "    def __getitem__(self, index): return self.x[index * 50:][:50], self.y[index * 50:][:50]\n"
        "model.fit(Batches(CHOICE), verbose=0); model.evaluate(X_test, y_test, verbose=0)",
        "X, y", "X_train, y_train", "HO201",
    ),
    "folds": (
        "initial_weights = model.get_weights()\nfor first, second in KFold(2).split(X):\n    CHOICE\n"
        "    model.fit(X[first], y[first], verbose=0); model.evaluate(X[second], y[second], verbose=0)",
        "pass", "model.set_weights(initial_weights)", "HO203",
    ),
}  # fmt: skip
TF_DATA = {
    "reshuffle": (
        "import tensorflow as tf\n"
        "rows = tf.data.Dataset.from_tensor_slices((X, y)).shuffle(120, reshuffle_each_iteration=CHOICE)\n"
        "model.fit(rows.skip(30).shuffle(90).batch(45), verbose=0); model.evaluate(rows.take(30).batch(30), verbose=0)",
        "True", "False", "HO201",
    ),
    "batches": (
        "import tensorflow as tf\nrows = tf.data.Dataset.from_tensor_slices((X, y)).batch(30).prefetch(1)\n"
        "train_set, test_set = rows.take(3), rows.skip(CHOICE)\n"
        "model.fit(train_set, verbose=0); model.evaluate(test_set, verbose=0)",
        "2", "3", "HO201",
    ),
}  # fmt: skip
DRIVER = """
import json, sys
from network_support import get_outcome
from run_support import audit_text
reports = [audit_text(text) for text in json.load(sys.stdin)]
print(json.dumps([[get_outcome(report), len(report.problems)] for report in reports]))
"""


@pytest.mark.parametrize(("backend", "twins"), [("torch", COMMON), ("tensorflow", COMMON | TF_DATA)])
def test_leaks_are_found_and_their_twins_are_verified(backend, twins):
    for library in ("keras", backend):
        if find_spec(library) is None:
            pytest.skip(f"needs {library}")
    programs = [
        PRELUDE + code.replace("CHOICE", one) for code, *choices, _ in twins.values() for one in choices
    ]
    environment = {"KERAS_BACKEND": backend, "PYTHONPATH": str(Path(network_support.__file__).parent)}
    result = subprocess.run(
        [sys.executable, "-c", DRIVER],
        input=json.dumps(programs),
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    assert result.returncode == 0, result.stderr
    expected = [[outcome, 0] for *_, code in twins.values() for outcome in (code, "verified")]
    assert json.loads(result.stdout.splitlines()[-1]) == expected
