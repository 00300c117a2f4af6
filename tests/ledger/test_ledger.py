import json
import subprocess
import sys
from pathlib import Path

import pytest
from run_support import IMPORTS, audit_text, build_program, list_findings, parse_expected_findings

import heldout
from heldout.cli import main
from heldout.errors import UsageError
from heldout.ledger import Ledger, NewLook
from heldout.libraries import CATALOGUE

pytestmark = pytest.mark.usefixtures("audit_environment")

FILE = Path("heldout-ledger.jsonl")
TREE = "DecisionTreeClassifier(max_depth={depth}, random_state=0{more})"


def run(depth=3, more="", before="", after="", budget=2, source=False):
    code = f"""
{before}
X_train, X_test, y_train, y_test = train_test_split(df.drop(columns="y"), df.y, test_size=0.4, random_state=0)
{after}
model = {TREE.format(depth=depth, more=more)}.fit(X_train, y_train)
model.score(X_test, y_test), f1_score(y_test, model.predict(X_test))
"""
    return audit_text(build_program(code), source, test_budget=budget)


def get_models_by_test_set():
    return [len(test_set.looks) for test_set in Ledger(FILE.absolute()).read().test_sets]


def create_look(model, view=b"a" * 64):
    return NewLook((view,), 100, "X_test", model, "Ridge", "train.py:3", "r2_score", 0.5, 0.05)


def test_the_model_that_exceeds_the_budget():
    assert [[code for code, _ in list_findings(run(depth))] for depth in (1, 2, 2, 3, 1, 3)] == [
        [],
        [],
        [],
        ["HO306"],
        [],
        ["HO306"],
    ]
    assert len(FILE.read_text().splitlines()) == 3


def test_the_catalogue_example(monkeypatch):
    for name in ("clean.py", "leaky.py"):
        text = (CATALOGUE / "HO306" / name).read_text()
        for depth in "23":
            monkeypatch.setattr(sys, "argv", ["example.py", depth])
            report = audit_text(text, source=True, test_budget=1)
        assert list_findings(report) == parse_expected_findings(text)


def test_without_the_setting_nothing_is_written():
    run(budget=None)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("edit", "models"),
    [
        ({"after": "X_test = X_test.sample(frac=1); y_test = y_test[X_test.index]"}, [1]),
        ({"after": "X_test, y_test = X_test.values[8:], y_test.values[8:]"}, [1]),
        ({"more": ", min_samples_leaf=4"}, [2]),
        ({"after": "X_train, y_train = X_train[:200], y_train[:200]"}, [2]),
        ({"before": "df = df.drop(columns=['a', 'f'])"}, [2]),
        ({"before": "df[list('abcdef')] = np.sin(X)"}, [2]),
        (
            {
                "before": "df.insert(0, 'g', df.a * df.b)",
                "after": "X_test, y_test = X_test[5:].reset_index(drop=True), y_test.values[5:]",
            },
            [2],
        ),
        (
            {
                "after": "scaler = StandardScaler().fit(X_train); X_train, X_test = map(scaler.transform, (X_train, X_test))"
            },
            [2],
        ),
        ({"before": "df = df.sample(frac=1, random_state=1)"}, [1, 1]),
        (
            {"before": "df = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6))).assign(y=y[::-1])"},
            [1, 1],
        ),
    ],
    ids=[
        "order",
        "a few rows",
        "parameters",
        "training rows",
        "fewer columns",
        "all columns",
        "rows and columns",
        "a scaler",
        "another split",
        "other data",
    ],
)
def test_which_changes_count_as_a_new_model_or_test_set(edit, models):
    run()
    run(**edit)
    assert get_models_by_test_set() == models


def test_two_splits_of_yes_and_no_answers_are_two_test_sets():
    for seed in (1, 2, 2):
        run(before=f"df[list('abcdef')] = X > 0; df = df.sample(frac=1, random_state={seed})")
    assert get_models_by_test_set() == [1, 1]


def test_validation_rows_and_baselines_are_not_recorded():
    code = """
        from sklearn.dummy import DummyClassifier
        X_rest, X_holdout, y_rest, y_holdout = train_test_split(X, y, random_state=0)
        X_train, X_test, y_train, y_test = train_test_split(X_rest, y_rest, random_state=0)
        models = [Ridge(alpha).fit(X_train, y_train) for alpha in (1, 2, 3)]
        best = max(models, key=lambda model: model.score(X_test, y_test))
        best.score(X_holdout, y_holdout), DummyClassifier().fit(X_train, y_train).score(X_holdout, y_holdout)
    """
    assert not audit_text(build_program(code), source=True, test_budget=1).findings
    assert [json.loads(line)["name"] for line in FILE.read_text().splitlines()] == ["X_holdout"]


def test_the_ledger_holds_no_data():
    run(before="df['a'] = 123456.789 + np.arange(400) ** 1.5")
    record = json.loads(FILE.read_text())
    assert record.keys() == {
        "version",
        "kind",
        "when",
        "test_set",
        "commit",
        "rows",
        "name",
        "model",
        "state",
        "family",
        "place",
        "metric",
        "score",
        "error",
        "views",
    }
    assert len(FILE.read_bytes()) < 1000 and "123456" not in FILE.read_text()


def test_show_and_retire(capsys):
    assert main(["ledger"]) == 0 and "Set `test-budget`" in capsys.readouterr().out
    Path("heldout.toml").write_text("test-budget = 5")
    run(1), run(2)
    assert main(["ledger"]) == 0
    heading, _, first, _, bias_line = capsys.readouterr().out.splitlines()
    assert "(`X_test`, 160 rows): 2 models; 3 left of a budget of 5" in heading
    assert (
        "DecisionTreeClassifier" in first and "accuracy_score 0." in first and "selection bias" in bias_line
    )
    name = heading.split()[2]
    assert main(["ledger", "--retire", name]) == main(["ledger", "--retire", "nosuch", "--reason", "x"]) == 2
    assert main(["ledger", "--retire", name, "--reason", "shown to \x1b[2J the board"]) == 0
    assert main(["ledger"]) == 0 and "shown to \\x1b[2J the board" in capsys.readouterr().out
    assert not run(2, budget=5).findings and "was retired: shown" in run(3, budget=5).findings[0].message


def test_a_damaged_line_is_named_and_the_rest_reads(capsys):
    ledger = Ledger(FILE.absolute())
    ledger.record([create_look("one"), create_look("two")])
    one, two = FILE.read_bytes().splitlines()
    FILE.write_bytes(
        b"\xef\xbb\xbf"
        + b"\r\n".join([one, b"<<<<<<< HEAD", b"\xff[1", b'{"version":1}', two[:40] + two, two[:70]])
    )
    assert [receipt.number for receipt in ledger.record([create_look("three")])] == [3]
    assert [problem.line for problem in ledger.problems] == [2, 3, 4, 5, 6]
    assert main(["ledger"]) == 1
    out, err = capsys.readouterr()
    assert "3 models" in out and "heldout-ledger.jsonl:2: skipped a merge conflict marker" in err


@pytest.mark.parametrize(
    ("content", "message"),
    [(b'{"version":2}\n', "upgrade heldout"), ('{"version":1}'.encode("utf-16"), "UTF-8")],
)
def test_a_ledger_that_cannot_be_understood_is_left_alone(content, message, capsys):
    FILE.write_bytes(content)
    assert message in run().problems[0].message and FILE.read_bytes() == content
    assert main(["ledger"]) == 2 and message in capsys.readouterr().err


WRITER = """
import os, resource, sys
from pathlib import Path
from heldout.ledger import Ledger, NewLook
ledger = Ledger(Path("heldout-ledger.jsonl").absolute())
if sys.argv[1] == "doomed":  # the kernel kills it part of the way through its write
    import filelock, signal
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (ledger.path.stat().st_size + 50,) * 2)
for number in range(10):
    look = NewLook((b"a" * 64,), 100, "X_test", f"{sys.argv[1]}{number}", "Ridge", "train.py:3", "r2_score", 0.5, None)
    print(ledger.record([look])[0].number)
"""


def test_parallel_writers_and_one_that_is_killed():
    Ledger(FILE.absolute()).record([create_look("first")])
    assert subprocess.run([sys.executable, "-B", "-c", WRITER, "doomed"], capture_output=True).returncode < 0
    assert not FILE.read_bytes().endswith(b"\n")
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, name], stdout=subprocess.PIPE) for name in "abcd"
    ]
    numbers = [int(line) for writer in writers for line in writer.communicate()[0].split()]
    assert sorted(numbers) == list(range(2, 42)) and get_models_by_test_set() == [41]


def test_branches_merge_cleanly():
    def git(*words):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words],
            check=True,
            capture_output=True,
        )

    git("init", "-b", "main")
    git("commit", "--allow-empty", "-m", "start")
    for branch, view in (("one", b"a" * 64), ("two", b"a" * 60 + b"bbbb")):
        git("switch", "-c", branch, "main")
        Ledger(FILE.absolute()).record([create_look("shared", view), create_look(branch, view)])
        git("add", ".")
        git("commit", "-m", branch)
    git("merge", "one")
    ledger = Ledger(FILE.absolute())
    (test_set,) = ledger.read().test_sets
    assert list(test_set.looks) == ["shared", "one", "two"] and not ledger.problems
    assert len(test_set.looks["one"]["commit"]) >= 7


def test_xdist_workers_share_the_ledger(pytester):
    pytester.makefile(".toml", heldout="test-budget = 4")
    pytester.makepyfile(
        IMPORTS
        + """
import pytest
@pytest.mark.parametrize("alpha", range(1, 7))
def test_model(alpha):
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    Ridge(alpha).fit(X_train, y_train).score(X_test, y_test)
"""
    )
    pytester.runpytest_subprocess("--heldout", "-n2", "-p", "no:hypothesispytest").assert_outcomes(
        passed=4, failed=2
    )
    assert get_models_by_test_set() == [6]


SCORING = """
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
def test_score():
    X, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 7
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    Ridge().fit(X_train, y_train).score(X_test, y_test)
"""


@pytest.mark.parametrize(
    ("command", "status"),
    [(["heldout", "run", "--exit-zero", "train.py"], 2), (["pytest", "--heldout", "test_score.py"], 4)],
)
def test_an_unusable_ledger_fails_the_command(command, status):
    FILE.write_text('{"version":2}\n')
    Path("heldout.toml").write_text("test-budget = 1")
    Path("test_score.py").write_text(SCORING)
    Path("train.py").write_text(SCORING + "test_score()")
    done = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
    assert done.returncode == status and "upgrade heldout" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("content", "message"), [('{"version":2}', "upgrade heldout"), ("{", "damaged record")]
)
def test_an_unusable_ledger_raises_at_the_end_of_the_block(content, message):
    FILE.write_text(content)
    exec(SCORING, variables := {})
    with pytest.raises(UsageError, match=message), heldout.audit(test_budget=1) as audit:
        variables["test_score"]()
        assert not audit.findings
