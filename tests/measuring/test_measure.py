"""`heldout measure` rolls back the second run's files, and checks that the fixes took effect."""

import subprocess
import sys
from pathlib import Path

import pytest
from run_support import build_program, run_json

from heldout.measuring.fixed_copy import FixedCopy

pytestmark = pytest.mark.usefixtures("audit_environment")

EXPERIMENT = """
import os
import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
def evaluate_model():
    X, y = np.random.default_rng(0).normal(size=(160, 3000)), np.arange(160) % 2
    X = SelectKBest(k=60).fit_transform(X, y)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    return GaussianNB().fit(X_train, y_train).score(X_test, y_test)
"""


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def run_as_fixed_copy(tmp_path, code, overlay=None, artifacts=()):
    (tmp_path / "state").mkdir()
    fixed_copy = FixedCopy(tmp_path / "state")
    environment = fixed_copy.prepare(overlay or {}, set(artifacts))
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return fixed_copy, done.stdout


def test_no_honest_score_when_a_cache_skips_the_fix():
    cached = """
if not os.path.exists("done"):
    evaluate_model(), open("done", "w")
X, y = np.random.default_rng(1).normal(size=(160, 3)), np.arange(160) % 2
GaussianNB().fit(X[:100], y[:100]).score(X[100:], y[100:])
"""
    Path("train.py").write_text(EXPERIMENT + cached)
    _, report = run_json("measure", "train.py")
    cost = report["findings"][0]["cost"]
    assert (cost["honest"], cost["method"]) == (None, "the fixed lines of train.py were not executed")


def test_every_kind_of_write_is_rolled_back(tmp_path, monkeypatch):
    project = tmp_path / "project"
    for name in ("appended", "replaced", "removed", "native", "tee.log", "tree/a/file", "moved/file"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(name)
    expected = {**read_tree(project), project / "tee.log": b"tee.log grew", project / "unrelated": b""}
    monkeypatch.chdir(project)
    code = """
import os, shutil, sqlite3, subprocess, sys
log = open("appended", "a"); log.write("flushed at exit")
open("new", "w").close(), os.replace("new", "replaced"), os.remove("removed"), os.symlink("native", "link")
shutil.rmtree("tree"), os.rename("moved", "renamed"), os.makedirs("a/b")
with sqlite3.connect("runs.db") as database: database.execute("create table runs (score)")
database.close()
def save_model(fname): os.system(f"echo model > {fname}")
save_model("model.bin"), os.system("echo other > native")
subprocess.run([sys.executable, "-c", "open('from_child', 'w').close()"])
"""
    fixed_copy, _ = run_as_fixed_copy(tmp_path, code, artifacts=[project / "native", project / "tee.log"])
    Path("tee.log").write_text("tee.log grew")
    Path("unrelated").touch()
    assert fixed_copy.journal.roll_back() == [] and read_tree(project) == expected


def test_spawned_workers_load_the_fixed_sources(tmp_path):
    before, after = b"def get_version():\n    return 1\n", b"def get_version():\n    return 2\n"
    (module := tmp_path / "experiment.py").write_bytes(before)
    code = """
import experiment, multiprocessing, runpy
with multiprocessing.get_context("spawn").Pool(1) as pool:
    print(pool.apply(experiment.get_version), runpy.run_path("experiment.py")["get_version"]())
"""
    fixed_copy, output = run_as_fixed_copy(tmp_path, code, {str(module): after})
    assert output == "2 2\n" and fixed_copy.has_executed_fix(str(module), before, after, 2)


@pytest.mark.slow
def test_a_module_is_measured_and_no_temporary_file_remains(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TMPDIR", str(temporary_directory := tmp_path_factory.mktemp("temporary")))
    Path("heldout.toml").write_text("test-budget = 5")
    Path("lab").mkdir()
    Path("lab/__init__.py").touch()
    code = "X = StandardScaler().fit_transform(X)\nSPLIT\nprint(Ridge().fit(X_train, y_train).score(X_test, y_test))\n"
    Path("lab/train.py").write_text(build_program(code))
    _, report = run_json("measure", "-m", "lab.train")
    assert report["findings"][0]["cost"]["method"] == "with the fix applied"
    assert not list(temporary_directory.iterdir())
