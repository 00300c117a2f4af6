"""No source file or cell is left out without being counted or named."""

import subprocess
from pathlib import Path

import pytest
from check_support import CALLER, CLEAN, HELPER, LEAK_LINE, LEAKY, build_notebook, write_files

from heldout.checking import check_paths, discovery
from heldout.settings import SettingsFinder
from heldout.sources import source_from_bytes, source_from_cells

pytestmark = pytest.mark.usefixtures("project")


def track_files(*paths):
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "add", "--force", *paths], check=True)


def test_tracked_files_are_checked_in_spite_of_ignore_patterns(check):
    tracked = ["src/models/deep/train.py", "src/scratch_a.py"]
    untracked = ["src/models/copy.py", "src/models/old/copy.py", "src/scratch_b.py"]
    write_files({".gitignore": "models/\nscratch_*\n", **dict.fromkeys([*tracked, *untracked], LEAKY)})
    track_files(*tracked)
    for result in (check(), check("src")):
        assert result.paths == tracked
        assert result.report["excluded_files"] == len(untracked)
    assert check("--exclude", "models").paths == ["src/scratch_a.py"]


def test_the_index_of_a_git_hook_is_not_used(check, monkeypatch):
    write_files({".gitignore": "models/\n", "models/train.py": LEAKY})
    track_files("models")
    monkeypatch.setenv("GIT_INDEX_FILE", "another-index")
    assert check().paths == ["models/train.py"]


def test_without_git_ignored_files_are_counted(check, monkeypatch):
    write_files({".gitignore": "models/\n", "models/train.py": LEAKY})
    track_files("models")
    monkeypatch.setenv("PATH", "")
    assert check().report["excluded_files"] == 1


@pytest.mark.parametrize("name", ["dist", "venv", "_build"])
def test_source_directories_with_the_name_of_build_output(check, name):
    sources = [f"package/{name}/inner/train.py", f"scripts/{name}/train.py", f"tracked/{name}/inner/train.py"]
    write_files({"package/__init__.py": "", **dict.fromkeys([*sources, f"{name}/html/train.py"], LEAKY)})
    track_files("tracked")
    result = check()
    assert (result.paths, result.report["excluded_files"]) == (sources, 1)
    assert check("--force-exclude", sources[0]).paths == sources[:1]


def test_excluded_files_are_counted_once_and_environments_are_not(check):
    write_files(
        dict.fromkeys(["a.py", "old/b.py", "old/c/d.py", "env/pyvenv.cfg", "env/e.py", ".venv/f.py"], CLEAN)
    )
    assert check("--exclude", "old,env").report["excluded_files"] == 2
    assert check("--exclude", "old", ".", "old/b.py").report["excluded_files"] == 1
    assert check("--exclude", "old", "--force-exclude", "old/b.py").report["excluded_files"] == 1


def test_each_linked_directory_is_entered_once(check):
    write_files(
        dict.fromkeys(["project/own/a.py", "storage/inner/b.py", "env/pyvenv.cfg", "env/c.py"], LEAKY)
    )
    for link, target in {
        "project/alias": "own",
        "project/first": "../storage/inner",
        "project/second": "../storage",
        "project/environment": "../env",
        "project/loop": "loop",
        "project/parent": "..",
        "storage/inner/back": "../../project",
    }.items():
        Path(link).symlink_to(target)
    result = check("project")
    assert result.paths == ["project/first/b.py", "project/own/a.py"]
    assert "parent: it points to a directory that contains it" in result.notices


def test_a_link_to_a_large_directory_is_reported(check, monkeypatch):
    monkeypatch.setattr(discovery, "MAX_LINKED_ENTRIES", 3)
    write_files({"project/a.py": CLEAN, **{f"images/{index}/0.png": "" for index in range(4)}})
    Path("project/data").symlink_to("../images")
    assert "data after 3 entries" in check("project").notices


def test_skipped_cells_are_counted_and_those_that_may_be_python_are_named(check):
    sql = {"cell_type": "code", "source": "select 1", "metadata": {"vscode": {"languageId": "sql"}}}
    cells = ["%%bash\nls", sql, "%%profile\nprint(", "%%writefile a.py\ndef (", "%%profile\nx = 1"]
    write_files({"study.ipynb": build_notebook(*cells)})
    for result in (check(), check()):  # the second is read from the cache
        assert (result.status, result.report["skipped_cells"]) == (0, 4)
        assert "study.ipynb:cell 3:1: `%%profile` is an unknown magic" in result.notices
        assert "study.ipynb:cell 4:2: the code of `%%writefile` cannot be parsed" in result.notices
        assert "cell 1" not in result.notices


@pytest.mark.parametrize(
    ("cell", "expected_headline"),
    [("%%bash\nls", "No findings."), ("%%profile\nprint(", "No findings in what could be checked.")],
)
def test_skipped_python_qualifies_the_headline(check, cell, expected_headline):
    write_files({"study.ipynb": build_notebook(CLEAN, cell)})
    assert check("--output-format", "concise").out.splitlines()[-2] == expected_headline


def test_a_notebook_that_runs_a_named_file_is_analysed(project):
    write_files(
        {
            "prepare.ipynb": build_notebook("x = 1"),
            "study.ipynb": build_notebook("%run prepare.ipynb"),
            "other.py": CLEAN,
        }
    )
    outcomes = check_paths([project / "prepare.ipynb"], SettingsFinder(), use_cache=False).outcomes
    assert sorted(path.name for path in outcomes) == ["prepare.ipynb", "study.ipynb"]
    assert outcomes[project / "study.ipynb"].inert_imports is None


@pytest.mark.parametrize("header", ["%%writefile train.py", '%%file "src/my train.py"', "%%script python3"])
def test_a_program_in_a_cell_is_analysed(check, header):
    write_files({"study.ipynb": build_notebook("x = 1", f"{header}\n{LEAKY}", "!python train.py")})
    [finding] = check().report["findings"]
    assert (finding["cell"], finding["line"], finding["fixable"]) == (2, LEAK_LINE + 1, False)


def test_appended_cells_and_exported_cells_are_analysed(check):
    head, tail = LEAKY.split("X_train, X_test,", 1)
    write_files(
        {
            "exported.py": f"get_ipython().run_cell_magic('writefile', 'a.py', {LEAKY!r})\n",
            "study.ipynb": build_notebook(
                f"%%writefile a.py\n{head}", f"%%writefile -a a.py\nX_train, X_test,{tail}"
            ),
        }
    )
    assert check().paths == ["exported.py", "study.ipynb"]


def test_a_written_file_does_not_share_the_notebook_s_variables(check):
    head, tail = CLEAN.split("X_train, X_test,", 1)
    written = "%%writefile a.py\nX = StandardScaler().fit_transform(X)"
    write_files({"study.ipynb": build_notebook(head, written, f"X_train, X_test,{tail}")})
    assert check().found == []


@pytest.mark.parametrize(
    ("line", "expected_path"),
    [
        ("%run prepare.ipynb", "prepare.ipynb"),
        ("%run -i -t -N 5 lib/prepare.py --seed 1", "lib/prepare.py"),
        ('%run "my steps.ipynb"', "my steps.ipynb"),
        ("%run -m lib.prepare", "lib/prepare.py"),
        (r"%run lib\prepare.py", "lib/prepare.py"),
        ("run prepare.py", "prepare.py"),
        ("get_ipython().run_line_magic('run', 'prepare.py')", "prepare.py"),
    ],
)
def test_run_becomes_a_call_within_the_span_of_its_line(line, expected_path):
    source = source_from_cells(Path("study.ipynb"), [(1, line)])
    [statement] = source.tree.body
    assert (statement.value.func.id, statement.value.args[0].value) == ("__heldout_run__", expected_path)
    assert source.runs_files
    assert source.location(statement).end_column <= len(line) + 1


@pytest.mark.parametrize("script", ["# %%\n# %run ./prepare\n", "# MAGIC %run ./prepare\n"])
def test_a_commented_run_in_an_exported_script(script):
    [statement] = source_from_bytes(Path("study.py"), script.encode()).tree.body
    assert statement.value.args[0].value == "./prepare"


def test_a_broken_import_is_a_problem_and_its_other_definitions_are_analysed(check):
    write_files({"train.py": CALLER, "helper.py": HELPER + "@cache\ndef unfinished(:\n    pass\nx = 1\n"})
    result = check("train.py")
    assert (result.found, list(result.problems)) == ([("helper.py", "HO101")], ["helper.py"])
    write_files({"helper.py": HELPER + "x = (\n"})
    assert list(check("train.py").problems) == ["helper.py"]
    assert check("train.py", "--exclude", "helper.py").problems == {}
