"""Programs and helpers for the tests of `heldout check`."""

import json
import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]

IMPORTS = """\
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
"""
LOAD = 'X = pd.read_csv("data.csv")\ny = X.pop("label")\n'
SCALE = "X = StandardScaler().fit_transform(X)\n"
SCORE = """\
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = LogisticRegression().fit(X_train, y_train)
print(model.score(X_test, y_test))
"""
CLEAN = IMPORTS + LOAD + SCORE
LEAKY = IMPORTS + LOAD + SCALE + SCORE
LEAK_LINE = 7

HELPER = IMPORTS + "def prepare(X):\n    return StandardScaler().fit_transform(X)\n"
HARMLESS_HELPER = IMPORTS + "def prepare(X):\n    return X / 255\n"
CALLER = IMPORTS + "from helper import prepare\n" + LOAD + "X = prepare(X)\n" + SCORE


def add_comment_to_leak(comment):
    return LEAKY.replace(SCALE, f"{SCALE.rstrip()}  {comment}\n")


def build_notebook(*cells, **metadata):
    """A cell is code, or a dict that is taken as it is."""
    cells = [
        cell if isinstance(cell, dict) else {"cell_type": "code", "source": cell.splitlines(keepends=True)}
        for cell in cells
    ]
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}, indent=1)


def write_files(files, root=Path()):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def run_command(*arguments, python=(), env=None, **options):
    """Run heldout in a subprocess."""
    return subprocess.run(
        [sys.executable, *python, "-m", "heldout", *arguments],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        **options,
    )
