"""What the analyser reports for non-default options, unreached code and an exhausted statement budget."""

import pytest
from static_support import PRELUDE, SHORTHAND, check_file, write_program

from heldout.checking import check_paths
from heldout.settings import SettingsFinder
from heldout.static.interpreter import context

HEADER = f"{PRELUDE}import argparse, os\n{SHORTHAND['LOAD']}\n{SHORTHAND['XY']}\n"
TRAINING = f"{SHORTHAND['SPLIT']}\n{SHORTHAND['FIT']}\n"
SCORE = SHORTHAND["SCORE"]
OPTIONS = {
    "argparse": (
        'parser = argparse.ArgumentParser()\nparser.add_argument("--scale", default="{default}")\n'
        "scale = parser.parse_args().scale\n"
    ),
    "environment": 'scale = os.environ.get("SCALE", "{default}")\n',
}


def check_program(directory, body):
    return check_paths([write_program(directory, HEADER + body)], SettingsFinder(), use_cache=False).report


def check_optional_scaling(directory, option, default):
    """Return the codes of the findings, the codes of the notes, and the verdicts."""
    scaling = 'if scale == "all":\n    X = StandardScaler().fit_transform(X)\n'
    program = HEADER + OPTIONS[option].format(default=default) + scaling + TRAINING + SCORE
    return [[value for _, value in pairs] for pairs in check_file(write_program(directory, program))]


@pytest.mark.parametrize("option", OPTIONS)
def test_a_leak_that_needs_a_non_default_option_is_a_note(tmp_path, option):
    assert check_optional_scaling(tmp_path, option, default="none") == [[], ["HO101"], ["verified"]]


@pytest.mark.parametrize("option", OPTIONS)
def test_a_leak_with_the_default_option_is_a_finding(tmp_path, option):
    assert check_optional_scaling(tmp_path, option, default="all") == [["HO101"], [], ["leaking"]]


@pytest.mark.parametrize(
    "template",
    [
        "ENABLED = {}\nif ENABLED:\n    {}\n",
        "def report():\n    if not {}:\n        return\n    {}\nreport()\n",
    ],
)
def test_an_unreached_evaluation_is_unverified(tmp_path, template):
    (unreached,) = check_program(tmp_path, TRAINING + template.format(False, SCORE)).verdicts
    assert (unreached.status, unreached.reason) == ("unverified", "no analysed path reaches `score`")
    (reached,) = check_program(tmp_path, TRAINING + template.format(True, SCORE)).verdicts
    assert reached.status == "verified"


def test_an_exhausted_statement_budget_is_a_problem_and_verifies_no_skipped_call(tmp_path, monkeypatch):
    body = TRAINING + "count = 0\n" * 200 + f"def report():\n    {SCORE}\nreport()\n"
    report = check_program(tmp_path, body)
    assert not report.problems
    assert [verdict.status for verdict in report.verdicts] == ["verified"]

    monkeypatch.setattr(context, "STATEMENT_BUDGET", 100)
    report = check_program(tmp_path, body)
    (problem,), (verdict,) = report.problems, report.verdicts
    assert "not fully analysed" in problem.message
    assert (verdict.status, verdict.reason) == (
        "unverified",
        "the analysis budget was exhausted before `score`",
    )


def test_no_evaluation_after_a_skipped_call_is_verified(tmp_path, monkeypatch):
    scale = "def scale():\n    global X\n    X = StandardScaler().fit_transform(X)\nscale()\n"
    monkeypatch.setattr(context, "STATEMENT_BUDGET", 100)
    report = check_program(tmp_path, "count = 0\n" * 200 + scale + TRAINING + SCORE)
    assert [verdict.status for verdict in report.verdicts] == ["unverified"]


def test_recursion_with_an_early_return_stays_within_the_budget(tmp_path):
    depth = (
        "def get_depth(node):\n    if 'value' in node:\n        return 0\n"
        "    return get_depth(node['left']) + get_depth(node['right'])\nget_depth(load_tree())\n"
    )
    report = check_program(tmp_path, depth + TRAINING + SCORE)
    assert not report.problems
    assert [verdict.status for verdict in report.verdicts] == ["verified"]


@pytest.mark.parametrize(("predicted_in_loop", "statuses"), [(True, ["unverified"]), (False, [])])
def test_predictions_in_each_epoch_are_unverified_without_a_known_score(
    tmp_path, predicted_in_loop, statuses
):
    program = (
        "import torch\nfrom torch.utils.data import DataLoader\nfrom torchvision import datasets\n"
        "net = torch.nn.Sequential()\n"
        "def collect_outputs():\n"
        "    return [net(x) for x, y in DataLoader(datasets.MNIST('data', train=False))]\n"
        "for epoch in range(50):\n"
        "    for x, y in DataLoader(datasets.MNIST('data', train=True)):\n"
        "        torch.nn.functional.cross_entropy(net(x), y).backward()\n"
        f"{'    ' * predicted_in_loop}print(collect_outputs())\n"
    )
    assert [status for _, status in check_file(write_program(tmp_path, program)).verdicts] == statuses


@pytest.mark.parametrize(("dropped", "expected"), [("[]", "unverified"), ("['label']", "verified")])
def test_a_selection_by_type_may_keep_the_label(tmp_path, dropped, expected):
    program = [
        "df = pd.read_csv('rows.csv')",
        f"X, y = df.select_dtypes('number').drop(columns={dropped}), df['label']",
        "X_train, X_test, y_train, y_test = train_test_split(X, y)",
        "print(SVC().fit(X_train, y_train).score(X_test, y_test))",
    ]
    result = check_file(write_program(tmp_path, PRELUDE + "\n".join(program)))
    assert (result.findings, [status for _, status in result.verdicts]) == ([], [expected])


LOST_SPLITS = {
    "groups of indices": """
X, y, groups = np.load("X.npy"), np.load("y.npy"), {}
for index, key in enumerate(np.load("keys.npy").tolist()):
    groups.setdefault(key, []).append(index)
train_index, test_index = [], []
for members in sorted(groups.values(), key=len):
    if len(train_index) < 800:
        train_index += members
    else:
        test_index += members
print(SVC().fit(X[train_index], y[train_index]).score(X[test_index], y[test_index]))
""",
    "indices that are popped": """
X, y = np.load("X.npy"), np.load("y.npy")
indices = np.random.permutation(len(X)).tolist()
test_indices = [indices.pop() for _ in range(int(input()))]
print(SVC().fit(X[indices], y[indices]).score(X[test_indices], y[test_indices]))
""",
    "a semi join": """
import polars as pl
rows = pl.read_csv("rows.csv")
ids = rows.select("id").unique().sample(fraction=0.2)
train, test = rows.join(ids, on="id", how="anti"), rows.join(ids, on="id", how="semi")
print(SVC().fit(train.select("a"), train["label"]).score(test.select("a"), test["label"]))
""",
}


@pytest.mark.parametrize("split", LOST_SPLITS)
def test_a_split_that_is_not_followed_is_unverified(tmp_path, split):
    result = check_file(write_program(tmp_path, PRELUDE + LOST_SPLITS[split]))
    assert (result.findings, [status for _, status in result.verdicts]) == ([], ["unverified"])


def test_one_seeded_split_of_two_filtered_tables_is_unverified(tmp_path):
    program = """
def prepare():
    df = pd.read_csv("rows.csv")
    df = df[df["age"] > int(input())]
    return train_test_split(df.drop(columns="label"), df["label"], random_state=0)
X_train, _, y_train, _ = prepare()
_, X_test, _, y_test = prepare()
print(SVC().fit(X_train, y_train).score(X_test, y_test))
"""
    result = check_file(write_program(tmp_path, PRELUDE + program))
    assert (result.findings, [status for _, status in result.verdicts]) == ([], ["unverified"])


def test_a_function_that_only_copies_files_stays_within_the_budget(tmp_path, monkeypatch):
    checks = "".join(f"    if is_ready({index}):\n        print(text)\n" for index in range(10))
    copy = f"def copy(name):\n    text = open(f'logs/{{name}}.txt').read()\n{checks}"
    monkeypatch.setattr(context, "STATEMENT_BUDGET", 9000)
    calls = "".join(f"copy('day{index}')\n" for index in range(600))
    report = check_program(tmp_path, copy + calls + TRAINING + SCORE)
    assert not report.problems
    assert [verdict.status for verdict in report.verdicts] == ["verified"]
