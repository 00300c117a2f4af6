"""A leak in a shared helper names the call that passed the wrong rows, and each call is silenced separately."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from check_support import CALLER, HELPER, IMPORTS, LOAD, SCORE, write_files

BASELINE = "baseline.jsonl"
CALL_LINE = 8
SPLIT = "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)\n"
CORRECT_CALLER = CALLER.replace("X = prepare(X)\n", "").replace("fit(X_train", "fit(prepare(X_train)")
BOOSTING = """\
from xgboost import XGBClassifier
def train(X, y, X_val, y_val):
    return XGBClassifier(early_stopping_rounds=5).fit(X, y, eval_set=[(X_val, y_val)])
def run(X, y, X_other, y_other):
    return train(X, y, X_other, y_other)
class Trainer:
    def __init__(self, training, validation):
        self.training, self.validation = training, validation
    def fit(self):
        return train(*self.training, *self.validation)
"""

pytestmark = pytest.mark.usefixtures("project")


def list_calls(result):
    return [[(call["path"], call["line"]) for call in one["calls"]] for one in result.report["findings"]]


def list_call_messages(result):
    (finding,) = result.report["findings"]
    return [evidence["message"] for evidence in finding["evidence"] if evidence["stage"] == "call"]


def test_only_the_call_with_the_wrong_rows_is_shown(check):
    write_files({"helper.py": HELPER, "a.py": CALLER, "b.py": CORRECT_CALLER})
    for result in (check(), check()):  # the second reads the cache
        assert result.found == [("helper.py", "HO101")]
        assert list_calls(result) == [[("a.py", CALL_LINE)]]
        assert list_call_messages(result) == ["`X` is passed to `prepare` here"]
    assert "(called from a.py:8:5)" in check("--output-format", "concise").out


def test_each_calling_file_has_its_own_finding(check):
    write_files({"helper.py": HELPER, "a.py": CALLER, "b.py": CALLER})
    assert list_calls(check()) == [[("a.py", CALL_LINE)], [("b.py", CALL_LINE)]]


def test_many_calls_in_one_file_give_one_finding(check):
    write_files({"helper.py": HELPER, "train.py": CALLER * 7})
    result = check()
    assert [len(calls) for calls in list_calls(result)] == [7]
    assert len(list_call_messages(result)) == 4
    assert result.report["findings"][0]["details"] == ["Further calls that lead to this leak: 3."]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("train(X_train, y_train, X_test, y_test)", "`X_test` is passed to `train` here"),
        ("train(X_train, y_train, y_val=y_test, X_val=X_test)", "`y_test` is passed to `train` here"),
        ("run(X_train, y_train, X_test, y_test)", "`X_test` is passed to `run` here"),
        (
            "Trainer((X_train, y_train), (X_test, y_test)).fit()",
            "`(X_test, y_test)` is passed to `Trainer` here",
        ),
    ],
)
def test_the_outermost_call_that_passes_the_rows_is_shown(check, call, message):
    program = f"{IMPORTS}from helper import *\n{LOAD}{SPLIT}model = {call}\nmodel.score(X_test, y_test)\n"
    write_files({"helper.py": BOOSTING, "train.py": program})
    result = check()
    assert result.found == [("helper.py", "HO302")]
    assert list_call_messages(result) == [message]


@pytest.mark.parametrize(
    "body",
    [
        "def run(X, y):\n    X = StandardScaler().fit_transform(X)\n"
        + "".join(f"    {line}\n" for line in SCORE.splitlines())
        + "run(X, y)\n",
        "def scale(X_train, X_test):\n    return X_train, StandardScaler().fit_transform(X_test)\n"
        + SCORE.replace("model =", "X_train, X_test = scale(X_train, X_test)\nmodel ="),
        BOOSTING.replace("y_val):", "y_val, X_test, y_test):", 1).replace(
            "[(X_val, y_val)]", "[(X_test, y_test)]"
        )
        + SPLIT
        + "train(X_train, y_train, X_train, y_train, X_test, y_test)\n",
    ],
    ids=["it splits the rows itself", "its parameter is called test", "it has validation rows"],
)
def test_a_function_that_is_wrong_for_any_caller_has_no_call(check, body):
    write_files({"train.py": IMPORTS + LOAD + body})
    assert list_calls(check()) == [[]]


def test_test_rows_in_a_validation_parameter_blame_the_call(check):
    helper = "def refit(X_valid, y_valid):\n    return LogisticRegression().fit(X_valid, y_valid)\n"
    write_files({"train.py": IMPORTS + LOAD + helper + SPLIT + "refit(X_test, y_test).score(X_test, y_test)"})
    assert list_call_messages(check()) == ["`X_test` is passed to `refit` here"]


def test_a_new_caller_is_not_in_the_baseline(check):
    write_files({"helper.py": HELPER, "a.py": CALLER, "heldout.toml": f'baseline = "{BASELINE}"'})
    check("--write-baseline", BASELINE)
    assert json.loads(Path(BASELINE).read_text().splitlines()[-1]) == {
        "path": "a.py",
        "code": "HO101",
        "text": "X = prepare(X)",
        "via": "return StandardScaler().fit_transform(X)",
    }
    assert check().status == 0
    write_files({"b.py": CALLER})
    for arguments in ((), ("b.py",), ("helper.py",)):
        result = check(*arguments)
        assert list_calls(result) == [[("b.py", CALL_LINE)]]
        assert "Stale" not in result.notices
    assert list_calls(check("--no-baseline")) == [[("a.py", CALL_LINE)], [("b.py", CALL_LINE)]]
    write_files({"a.py": CORRECT_CALLER})
    assert "Stale baseline entry: a.py HO101 X = prepare(X)" in check().notices


def test_an_entry_for_the_helper_covers_every_call_until_it_is_rewritten(check):
    entry = {"path": "helper.py", "code": "HO101", "text": "return StandardScaler().fit_transform(X)"}
    baseline = f'{{"heldout-baseline": 1}}\n{json.dumps(entry)}\n'
    write_files({"helper.py": HELPER, "a.py": CALLER, "b.py": CALLER, BASELINE: baseline})
    result = check("--baseline", BASELINE)
    assert (result.status, result.notices) == (0, "The baseline hides 2 known findings.")
    check("a.py", "--write-baseline", BASELINE)
    assert check("--baseline", BASELINE).status == 0
    check("--write-baseline", BASELINE)
    write_files({"c.py": CALLER})
    assert list_calls(check("--baseline", BASELINE)) == [[("c.py", CALL_LINE)]]


def test_add_ignore_writes_at_the_call(check):
    write_files({"helper.py": HELPER, "a.py": CALLER, "b.py": CALLER})
    check("a.py", "--add-ignore")
    assert "X = prepare(X)  # heldout: ignore[HO101]\n" in Path("a.py").read_text()
    result = check()
    assert (list_calls(result), result.notices) == ([[("b.py", CALL_LINE)]], "")
    assert check("--add-ignore").status == 0
    assert Path("helper.py").read_text() == HELPER


def test_a_comment_in_the_helper_silences_every_call(check):
    helper = f"{HELPER.rstrip()}  # heldout: ignore[HO101]\n"
    write_files({"helper.py": helper, "a.py": CALLER, "b.py": CALLER})
    result = check()
    assert (result.status, result.notices) == (0, "")


def test_per_file_ignores_apply_to_the_caller(check):
    settings = '[per-file-ignores]\n"a.py" = ["HO101"]\n'
    write_files({"helper.py": HELPER, "a.py": CALLER, "b.py": CALLER, "heldout.toml": settings})
    assert list_calls(check()) == [[("b.py", CALL_LINE)]]


@pytest.mark.slow
def test_pre_commit_rejects_a_new_caller(project, check):
    pytest.importorskip("pre_commit")
    import yaml
    from check_support import REPOSITORY

    hook = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())[0]
    hook |= {"language": "system", "entry": f"{sys.executable} -m {hook['entry']}"}
    hook.pop("language_version", None)
    configuration = json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]})
    write_files({"helper.py": HELPER, "a.py": CALLER, ".pre-commit-config.yaml": configuration})
    check("--write-baseline", BASELINE)
    write_files({"heldout.toml": f'baseline = "{BASELINE}"'})
    environment = os.environ | {"PRE_COMMIT_HOME": str(project / ".git" / "pre-commit")}

    def run(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def commit():
        run("git", "add", ".")
        return run("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m", "Add")

    run("git", "init")
    run(sys.executable, "-m", "pre_commit", "install")
    assert commit().returncode == 0
    write_files({"b.py": CALLER})
    rejected = commit()
    assert rejected.returncode == 1
    assert "b.py:8:5" in rejected.stderr and "a.py" not in rejected.stderr
    check("b.py", "--add-ignore")
    assert commit().returncode == 0
