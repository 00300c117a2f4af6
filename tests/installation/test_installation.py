"""heldout as it is installed: by pre-commit from a git URL, from a wheel, and with a plugin."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from check_support import (
    CALLER,
    CLEAN,
    HARMLESS_HELPER,
    HELPER,
    LEAKY,
    REPOSITORY,
    build_notebook,
    run_command,
    write_files,
)

pytestmark = pytest.mark.usefixtures("project")

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
LITTER = shutil.ignore_patterns("__pycache__", "*.egg-info", "build")

IN_HOUSE = """\
from acme.data import partition
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.preprocessing import StandardScaler
import pandas as pd

payments = pd.read_csv("payments.csv")
payments[["amount"]] = StandardScaler().fit_transform(payments[["amount"]])
parts = partition(payments)
a, b = parts[0], parts[1]
model = LogisticRegression().fit(a[["amount"]], a["fraud"])
print(accuracy_score(b["fraud"], model.predict(b[["amount"]])))
"""


def run(*arguments, **options):
    return subprocess.run(arguments, capture_output=True, text=True, **options)


def commit_all(directory):
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        run(*GIT, *arguments, cwd=directory, check=True)


@pytest.fixture
def published(tmp_path_factory):
    """The working tree as a git repository of its own."""
    directory = tmp_path_factory.mktemp("published")
    for name in ("src", "rules"):
        shutil.copytree(REPOSITORY / name, directory / name, ignore=LITTER)
    for name in ("pyproject.toml", "setup.py", "heldout.pth", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, directory)
    commit_all(directory)
    return directory


def test_the_pre_commit_hook(published, project, tmp_path_factory):
    revision = run("git", "rev-parse", "HEAD", cwd=published).stdout.strip()
    config = {"repos": [{"repo": published.as_uri(), "rev": revision, "hooks": [{"id": "heldout"}]}]}
    write_files({".pre-commit-config.yaml": json.dumps(config), "heldout.toml": 'exclude = ["old"]'})
    write_files(
        {
            "helper.py": HARMLESS_HELPER,
            "train.py": CALLER,
            "old/a.py": LEAKY,
            "b.ipynb": build_notebook(CLEAN),
        }
    )
    commit_all(project)
    env = {**os.environ, "PRE_COMMIT_HOME": str(tmp_path_factory.mktemp("pre-commit"))}
    passed = run(sys.executable, "-m", "pre_commit", "run", "--all-files", env=env)
    assert passed.returncode == 0 and "Passed" in passed.stdout, passed.stdout

    write_files({"helper.py": HELPER, "b.ipynb": build_notebook(LEAKY)})
    run("git", "add", ".", check=True)
    failed = run(sys.executable, "-m", "pre_commit", "run", env=env)
    assert failed.returncode == 1 and "helper.py:6" in failed.stdout and "b.ipynb" in failed.stdout


def test_the_wheel_built_from_a_git_url_is_complete(published):
    run(*PIP, "wheel", "--no-deps", f"git+{published.as_uri()}", check=True)
    (wheel,) = Path().glob("heldout-*.whl")
    run(*PIP, "install", "--no-deps", "--no-compile", "--target", "site", wheel, check=True)
    for source, package in (("src/heldout", "heldout"), ("rules", "heldout_catalogue")):
        tops = published / source, Path("site", package)
        expected, installed = ({path.relative_to(top) for path in top.rglob("*")} for top in tops)
        assert installed == expected

    write_files({"a.py": LEAKY})
    done = run_command("check", "a.py", python=["-v"], env={"PYTHONPATH": "site"})
    assert "HO101" in done.stdout and str(REPOSITORY / "src" / "heldout") not in done.stderr


def test_the_example_plugin(check):
    shutil.copytree(REPOSITORY / "examples/plugin", "plugin", ignore=LITTER)
    run(*PIP, "install", "--target", ".venv", "./plugin", check=True)
    write_files({"a.py": IN_HOUSE})
    assert ("a.py", "HO101") not in check("a.py").found
    done = run_command("check", "a.py", "--output-format", "places", env={"PYTHONPATH": ".venv"})
    assert [line.split("\t")[0] for line in done.stdout.splitlines()] == ["HO101", "AC001"]
    assert "accuracy-alone" in run_command("rule", "AC001", env={"PYTHONPATH": ".venv"}).stdout


def test_the_same_splitter_from_settings_alone(check):
    splitter = '[[tool.heldout.callable]]\neffect = "split"\nnames."acme.data" = ["partition"]\n'
    write_files({"a.py": IN_HOUSE, "pyproject.toml": splitter + 'traits = ["shuffles"]'})
    assert check().found == [("a.py", "HO101")]
