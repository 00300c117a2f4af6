"""Rows that cross files, unit tests, and the limits of the analysis."""

import pytest
from static_support import LIBRARIES, PRELUDE, compute_findings, compute_traces, write_program

from heldout.checking import check_paths
from heldout.settings import SettingsFinder
from heldout.sources import read_source
from heldout.static.analysis import analyse

SCALE = PRELUDE + "def scale(X):\n    return StandardScaler().fit_transform(X)\n"
TRAIN = """
df = pd.read_csv("rows.csv")
X_train, X_test, y_train, y_test = train_test_split(scale(df[["a"]]), df.label)
print(SVC().fit(X_train, y_train).score(X_test, y_test))
"""


@pytest.mark.parametrize(
    ("helper", "script", "imports"),
    [
        ("prep.py", "train.py", "from prep import scale"),
        ("src/shop/prep.py", "scripts/train.py", "from shop.prep import scale"),
        ("shop/prep.py", "shop/train.py", "from .prep import scale"),
        ("shop/prep.py", "shop/jobs/train.py", "from .. import prep\nscale = prep.scale"),
        ("shop/prep.py", "train.py", "import shop.prep\nscale = shop.prep.scale"),
        ("lib/prep.py", "work/train.py", "import sys\nsys.path.append('../lib')\nfrom prep import *"),
    ],
)
def test_a_leak_is_followed_into_a_project_module(tmp_path, helper, script, imports):
    write_program(tmp_path, "", "pyproject.toml")
    blamed = write_program(tmp_path, SCALE, helper)
    (found,) = compute_findings(write_program(tmp_path, PRELUDE + imports + TRAIN, script))
    assert (found.code, found.at.path) == ("HO101", str(blamed))


def test_loaders_built_in_another_module_keep_their_roles(tmp_path):
    loaders = """
from torch.utils.data import DataLoader
from torchvision.datasets import MNIST
def build():
    return [DataLoader(MNIST("d", train=flag)) for flag in (True, False)]
"""
    loop = """
import torch
from loaders import build
a, b = build()
net, loss, best = torch.nn.Sequential(), torch.nn.NLLLoss(), 9
for epoch in range(9):
    for x, y in a:
        loss(net(x), y).backward()
    now = sum(loss(net(x), y).item() for x, y in b)
    if now < best:
        torch.save(net, "best.pt")
"""
    write_program(tmp_path, loaders, "loaders.py")
    assert [each.code for each in compute_findings(write_program(tmp_path, loop))] == ["HO302"]


def test_modules_that_import_each_other_are_followed_once(tmp_path):
    write_program(tmp_path, "from b import *\n" + SCALE, "a.py")
    write_program(tmp_path, "from a import *\n", "b.py")
    assert (
        len(compute_findings(write_program(tmp_path, PRELUDE + "from b import *\nundefined()" + TRAIN))) == 1
    )


@pytest.mark.parametrize(
    ("rows", "codes"),
    [("datasets.load_iris(return_X_y=True)", []), ("pd.read_csv('a.csv'), labels", ["HO101"])],
)
def test_a_unit_test_is_judged_only_on_real_rows(tmp_path, rows, codes):
    test = f"""
from sklearn import datasets
def test_learns():
    X, y = {rows}
    X_train, X_test, y_train, y_test = train_test_split(StandardScaler().fit_transform(X), y)
    assert SVC().fit(X_train, y_train).score(X_test, y_test) > 0.9
"""
    path = write_program(tmp_path, PRELUDE + test)
    assert [each.code for each in compute_findings(path, skip_toy_tests=True)] == codes


def test_a_score_of_unknown_predictions_is_counted_as_untraced(tmp_path):
    (trace,) = compute_traces(write_program(tmp_path, PRELUDE + "print(f1_score(truth, somewhere.guess()))"))
    assert (trace.evaluations, [at.line for at in trace.untraced]) == ([], [PRELUDE.count("\n") + 1])


def test_recursion_ends(tmp_path):
    program = (
        SCALE + "def again(X):\n    return again(scale(X))\n" + TRAIN.replace("scale(", "scale(again(", 1)
    )
    assert {
        each.code for each in compute_findings(write_program(tmp_path, program.replace("]]),", "]])),")))
    } == {"HO101"}


def test_a_program_past_the_statement_budget_is_a_problem(tmp_path, monkeypatch):
    monkeypatch.setattr("heldout.static.interpreter.context.STATEMENT_BUDGET", 5000)
    functions = [f"def f{i}(x):\n" + f"    f{i + 1}(x)\n" * 6 for i in range(14)]
    source = read_source(
        write_program(tmp_path, "".join(functions) + "import pandas\nf0(pandas.read_csv('a.csv'))")
    )
    (problem,) = analyse(source, LIBRARIES, read_source).problems
    assert "limit" in problem.message


def test_an_installed_package_is_checked_without_its_neighbours(tmp_path):
    write_program(tmp_path, SCALE, "site-packages/other/__init__.py")
    write_program(tmp_path, "", "site-packages/shop/__init__.py")
    script = write_program(
        tmp_path, PRELUDE + "from other import scale" + TRAIN, "site-packages/shop/train.py"
    )
    assert compute_findings(script) == []
    for checked in ("shop", "other"):
        report = check_paths([tmp_path / "site-packages" / checked], SettingsFinder(), use_cache=False)
        assert all(checked in path.parts for path in report.outcomes)


def test_rows_from_an_unknown_split_are_counted_as_untraced(tmp_path):
    program = "from acme import partition\na, b, c, d = partition(pd.read_csv('a.csv'))\nSVC().fit(a, c).score(b, d)"
    (trace,) = compute_traces(write_program(tmp_path, PRELUDE + program))
    assert len(trace.untraced) == 1


@pytest.mark.parametrize(
    ("helper", "codes"), [(SCALE, ["HO101"]), ("def scale(X):\n    return X / 255\n", [])]
)
def test_a_name_that_two_branches_import_is_followed_into_both_modules(tmp_path, helper, codes):
    write_program(tmp_path, "def scale(X):\n    return X\n", "first.py")
    write_program(tmp_path, helper, "second.py")
    imports = "if input():\n    from first import scale\nelse:\n    from second import scale\n"
    findings = compute_findings(write_program(tmp_path, PRELUDE + imports + TRAIN))
    assert [finding.code for finding in findings] == codes
