"""`heldout exec`, the children of `heldout run`, and programs that end abruptly."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from check_support import REPOSITORY
from run_support import SPLIT, build_program, run_heldout, run_json

pytestmark = pytest.mark.usefixtures("audit_environment")

# It has no library to import, so each process is quick.
LEAKY = """\
import os, signal, sys
import heldout, numpy as np
class Model:
    def fit(self, X, y): return self
    def predict(self, X): return X[:, 0]
    def score(self, X, y): return 1.0
X = np.random.default_rng(0).normal(size=(200, 3))
y = np.random.default_rng(1).random(200) > 0.5
heldout.declare(X[150:], "test")
model = heldout.wrap(Model())
model.fit(X[:180], y[:180])
model.score(X[150:], y[150:])
"""
CLEAN = LEAKY.replace("180", "150")


@pytest.fixture(autouse=True)
def temporary_directory(tmp_path, monkeypatch):
    directory = tmp_path / "temporary"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    yield
    assert not list(directory.iterdir())


def list_paths_and_codes(report):
    return [(finding["path"], finding["code"]) for finding in report["findings"]]


@pytest.mark.parametrize(
    ("ending", "status"), [("os._exit(0)", 1), ("os.kill(os.getpid(), signal.SIGKILL)", -9)]
)
def test_the_report_survives_an_abrupt_exit(ending, status):
    Path("train.py").write_text(LEAKY + ending)
    done, report = run_json("run", "train.py")
    assert (done.returncode, list_paths_and_codes(report)) == (status, [("train.py", "HO201")])
    assert len(report["problems"]) == (status < 0)


def test_run_spawns_the_program_where_there_is_no_fork():
    Path("train.py").write_text(LEAKY + "print(sys.argv)\nsys.exit(3)")
    code = "import os; from heldout.cli import main; del os.fork; main(['run', 'train.py', '--fast'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "['train.py', '--fast']\n") and "HO201" in done.stderr


@pytest.mark.parametrize("ending", ["", "os.closerange(3, 64)"], ids=["by the program", "by heldout"])
@pytest.mark.slow
def test_a_metric_is_evaluated_again_for_the_cost(ending):
    code = "SPLIT\nmodel = DecisionTreeClassifier(random_state=0).fit(X[:200], y[:200])\nf1_score(y_test, model.predict(X_test))\n"
    Path("train.py").write_text(build_program(f"import os\n{code}{ending}"))
    done = run_heldout("run", "train.py", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "rows that the model never saw" in done.stderr and "95% interval" in done.stderr
    assert done.stderr.count(" sklearn.exceptions\n") == 1 + bool(ending)


@pytest.mark.parametrize(
    "words", [["run", "train.py"], ["exec", "--", sys.executable, "train.py"]], ids=["run", "exec"]
)
@pytest.mark.slow
def test_sigterm_reaches_the_program_and_the_report_is_written(words):
    Path("train.py").write_text(LEAKY + "print('ready', flush=True)\nsignal.pause()")
    command = [sys.executable, "-m", "heldout", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        process.terminate()
        assert "HO201" in process.stderr.read()
    assert process.returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    ("program", "expected"), [(LEAKY, [("worker.py", "HO201")]), (CLEAN, [])], ids=["leaky", "clean"]
)
@pytest.mark.slow
def test_a_child_with_its_own_environment_is_audited(program, expected):
    Path("worker.py").write_text(program)
    Path("main.py").write_text(
        "import subprocess, sys\nsubprocess.run([sys.executable, 'worker.py'], env={})"
    )
    _, report = run_json("run", "main.py")
    assert (list_paths_and_codes(report), report["evaluations"], report["problems"]) == (expected, 1, [])


@pytest.mark.parametrize("words", [["run"], ["exec", "--", "python"]])
def test_no_temporary_file_has_data_values(words):
    code = """
from pathlib import Path
table = np.random.default_rng(2).normal(size=(20_000, 2))
heldout.declare(table, "train")
heldout.declare([f"confidential sentence {index}" for index in range(200)], "train")
logs = b"".join(path.read_bytes() for path in Path(os.environ["TMPDIR"]).glob("*/*") if path.is_file())
secrets = b"confidential", table.min(axis=0)[0].tobytes(), os.environ["HELDOUT_LOG_KEY"].encode()
print(len(logs) > table.nbytes, any(secret in logs for secret in secrets))
"""
    Path("train.py").write_text(LEAKY + code)
    done, report = run_json(*words, "train.py")
    assert done.stdout == "True False\n" and not report["problems"]
    assert list_paths_and_codes(report) == [("train.py", "HO201")]


@pytest.mark.slow
def test_a_child_without_the_key_is_a_problem():
    Path("train.py").write_text(CLEAN)
    _, report = run_json("exec", "--", "env", "-u", "HELDOUT_LOG_KEY", "python", "train.py")
    assert "did not inherit HELDOUT_LOG_KEY" in report["problems"][0]["message"]


@pytest.mark.slow
def test_a_child_keeps_its_import_path_and_sitecustomize(monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("print('customized', flush=True)")
    command = ["sh", "-c", "python -c 'import sys; print(sys.path, \"numpy\" in sys.modules)'; exit 3"]
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    expected = subprocess.run(command, capture_output=True, text=True).stdout
    done = run_heldout("exec", "--", *command)
    assert (done.returncode, done.stdout) == (
        3,
        "customized\n" + expected,
    )  # heldout's own process prints it too


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["true"], 0, "started no Python process"),
        (["absent-command"], 2, "absent-command: No such file"),
        ([], 2, "name the program"),
    ],
)
def test_a_command_without_python(command, status, message):
    done = run_heldout("exec", "--", *command)
    assert done.returncode == status and message in done.stderr


@pytest.mark.slow
def test_an_interpreter_without_heldout_is_a_problem():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    done, report = run_json("exec", "--", "bare/bin/python", "-c", "print('ran')")
    assert done.stdout == "ran\n" and "cannot import heldout" in report["problems"][0]["message"]


@pytest.mark.slow
def test_the_pth_file_follows_a_command_that_replaces_pythonpath():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "other"], check=True)
    (site_directory,) = Path("other").glob("lib/python*/site-packages")
    shutil.copy(REPOSITORY / "heldout.pth", site_directory)
    own_directory = sysconfig.get_path("purelib")
    (site_directory / "libraries.pth").write_text(f"import site; site.addsitedir({own_directory!r})")
    Path("train.py").write_text(LEAKY)
    _, report = run_json("exec", "--", "sh", "-c", "PYTHONPATH=. other/bin/python train.py")
    assert list_paths_and_codes(report) == [("train.py", "HO201")]
    idle = subprocess.run(["other/bin/python", "-c", "import sys; sys.exit('heldout' in sys.modules)"])
    assert idle.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("is_leaky", [True, False])
def test_stages_form_one_trace(is_leaky):
    scaling = "df[['a']] = (df[['a']] - df[['a']].mean()) / df[['a']].std()\n" * is_leaky
    saving = "df.iloc[:300].to_csv('train.csv', index=False)\ndf.iloc[300:].to_csv('test.csv', index=False)"
    imports = "import pandas as pd, pickle\nfrom sklearn.linear_model import Ridge\n"
    Path("prepare.py").write_text(build_program(scaling + saving))
    Path("train.py").write_text(
        f"{imports}df = pd.read_csv('train.csv')\npickle.dump(Ridge().fit(df[['a', 'b']], df.y), open('model.pkl', 'wb'))"
    )
    Path("evaluate.py").write_text(
        f"{imports}df = pd.read_csv('test.csv')\npickle.load(open('model.pkl', 'rb')).score(df[['a', 'b']], df.y)"
    )
    _, report = run_json("exec", "--", "sh", "-ec", "python prepare.py; python train.py; python evaluate.py")
    assert list_paths_and_codes(report) == [("prepare.py", "HO101")] * is_leaky
    assert (report["evaluations"], report["untraced"], report["problems"]) == (1, [], [])


@pytest.mark.slow
@pytest.mark.parametrize("is_scored_in_stage", [True, False])
def test_a_leak_is_fixable_only_within_one_stage(is_scored_in_stage):
    saving = "np.savez('train.npz', X=X_train, y=y_train)\nnp.savez('test.npz', X=X_test, y=y_test)\n"
    scoring = "Ridge().fit(X_train, y_train).score(X_test, y_test)\n" * is_scored_in_stage
    Path("prepare.py").write_text(
        build_program(f"X = StandardScaler().fit_transform(X)\nSPLIT\n{saving}{scoring}")
    )
    Path("train.py").write_text(
        "import numpy as np\nfrom sklearn.linear_model import Ridge\n"
        "train, test = np.load('train.npz'), np.load('test.npz')\n"
        "Ridge().fit(train['X'], train['y']).score(test['X'], test['y'])"
    )
    _, report = run_json("exec", "--", "sh", "-ec", "python prepare.py; python train.py")
    assert [finding["fixable"] for finding in report["findings"]] == [is_scored_in_stage]


@pytest.mark.slow
def test_a_notebook_runner():
    nbformat = pytest.importorskip("nbformat").v4
    pytest.importorskip("nbclient")
    cells = [
        build_program(""),
        "if X.std() > 0:\n    X = X - X.mean(axis=0)",
        SPLIT + "Ridge().fit(X_train, y_train).score(X_test, y_test)",
    ]
    notebook = nbformat.new_notebook(
        cells=[nbformat.new_markdown_cell("Title"), *map(nbformat.new_code_cell, cells)]
    )
    Path("study.ipynb").write_text(json.dumps(notebook))
    _, report = run_json("exec", "--", "jupyter-execute", "study.ipynb")
    locations = [
        (finding["code"], finding["path"], finding["cell"], finding["line"]) for finding in report["findings"]
    ]
    assert (locations, report["problems"]) == ([("HO101", "study.ipynb", 3, 2)], [])


@pytest.mark.slow
def test_coverage_measures_the_same_lines_and_branches(monkeypatch):
    coverage = pytest.importorskip("coverage")
    monkeypatch.setenv("COVERAGE_CORE", "sysmon")
    Path("train.py").write_text(LEAKY + "for index in range(3):\n    if index > 5:\n        print(index)\n")
    command = ["python", "-m", "coverage", "run", "--branch", "--include=train.py"]
    subprocess.run([*command, "--data-file=plain", "train.py"], check=True)
    _, report = run_json("exec", "--", *command, "--data-file=audited", "train.py")
    assert list_paths_and_codes(report) == [("train.py", "HO201")]
    arcs = []
    for name in ("plain", "audited"):
        (data := coverage.CoverageData(name)).read()
        arcs.append(sorted(data.arcs(str(Path("train.py").resolve()))))
    assert arcs[0] == arcs[1] and arcs[0]


@pytest.mark.slow
def test_a_debugger_stops_at_the_same_lines():
    Path("train.py").write_text(LEAKY.replace("model = ", "breakpoint()\nmodel = "))
    commands = "next\nnext\nnext\np X.shape\ncontinue\n"
    expected = subprocess.run([sys.executable, "train.py"], input=commands, capture_output=True, text=True)
    done = run_heldout("run", "train.py", input=commands)
    assert done.stdout == expected.stdout and "(200, 3)" in done.stdout and "HO201" in done.stderr


@pytest.mark.slow
def test_a_stage_that_only_writes_raw_rows_is_an_input():
    Path("download.py").write_text(
        "import datetime, numpy as np, pandas as pd\n"
        "days = [datetime.date(2024, 1, 1) + datetime.timedelta(offset) for offset in range(200)]\n"
        "pd.DataFrame({'day': days, 'a': np.random.rand(200).cumsum(), 'y': np.random.rand(200)}).to_csv('rows.csv')"
    )
    Path("train.py").write_text(
        "import pandas as pd\nfrom sklearn.linear_model import Ridge\nrows = pd.read_csv('rows.csv')\n"
        "train, test = rows[:150], rows[150:]\n"
        "Ridge().fit(train[['a']].values + 1, train.y).score(test[['a']].values + 1, test.y)"
    )
    _, report = run_json("exec", "--", "sh", "-c", "python download.py && python train.py")
    assert [verdict["status"] for verdict in report["verdicts"]] == ["verified"]
