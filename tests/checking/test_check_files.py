"""Which files are checked, and what comes of bad ones."""

import os
from pathlib import Path

import pytest
from check_support import (
    CALLER,
    CLEAN,
    HELPER,
    IMPORTS,
    LEAK_LINE,
    LEAKY,
    LOAD,
    REPOSITORY,
    SCALE,
    SCORE,
    build_notebook,
    run_command,
    write_files,
)

pytestmark = pytest.mark.usefixtures("project")


def test_exit_statuses(check):
    write_files({"clean.py": CLEAN, "leaky.py": LEAKY, "broken.py": "def ("})
    assert [check(name).status for name in ("clean.py", "leaky.py", "broken.py")] == [0, 1, 1]
    assert check("--exit-zero").status == 0
    missing = check("--exit-zero", "leaky.py", "nowhere")
    assert (missing.status, missing.out) == (2, "")
    assert "nowhere: no such file" in missing.err


def test_the_bundled_examples(check, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    assert check("--no-cache", "examples").found == [
        ("examples/scale_before_split.py", "HO101"),
        ("examples/tune_on_test.ipynb", "HO301"),
    ]


def test_a_notebook_is_reported_by_cell_in_spite_of_a_broken_one(check):
    title = {"cell_type": "markdown", "source": "# Title"}
    write_files(
        {
            "a.ipynb": build_notebook(
                title, "%matplotlib inline\n" + IMPORTS + LOAD, "oops(", "%%time\n" + SCALE, SCORE
            )
        }
    )
    report = check().report
    assert [(found["cell"], found["line"]) for found in report["findings"]] == [(4, 2)]
    assert [problem["cell"] for problem in report["problems"]] == [3]


def test_finding_no_files_gives_a_notice(check):
    assert "No Python script" in check().notices
    write_files({"r.ipynb": build_notebook("a <- 1", kernelspec={"language": "R"})})
    result = check()
    assert (result.status, result.report["files"]) == (0, 0)
    assert "Skipped 1 notebook" in result.notices


def test_environments_and_checkpoints_are_not_entered(check):
    directories = (".venv", "my-env/lib", "a/.ipynb_checkpoints", "a")
    write_files({"my-env/pyvenv.cfg": ""} | {f"{directory}/x.py": LEAKY for directory in directories})
    assert check().paths == ["a/x.py"]
    assert check(".venv").paths == [".venv/x.py"]


def test_gitignore(check):
    write_files(dict.fromkeys(["out/a.py", "src/gen_a.py", "src/gen_b.py", "src/own.py"], LEAKY))
    write_files(
        {".git/info/exclude": "own.py", ".gitignore": "out/\r\ngen_*\n!\n", "src/.gitignore": "!gen_b.py"}
    )
    assert check().paths == check("src").paths == ["src/gen_b.py"]
    assert check("out").paths == ["out/a.py"]
    assert len(check("--no-respect-gitignore").paths) == 4


def test_excludes(check):
    write_files({"heldout.toml": 'exclude = ["old"]', "a/old/x.py": LEAKY, "a/new.py": LEAKY})
    assert check().paths == ["a/new.py"]
    assert check("--exclude", "./a/new.py").paths == ["a/old/x.py"]
    assert check("--extend-exclude", "n*.py").paths == []
    assert check("a/old/x.py").paths == check("a/old").paths == ["a/old/x.py"]
    assert check("--force-exclude", "a/old/x.py").paths == []


def test_standard_input_overrides_the_file():
    write_files({"a.py": CLEAN})
    done = run_command("check", "--stdin-filename", "a.py", "-", input=LEAKY)
    assert done.returncode == 1
    assert f"a.py:{LEAK_LINE}" in done.stdout and SCALE.strip() in done.stdout


def test_a_notebook_under_another_name(check):
    write_files({"a.ipynb.txt": build_notebook(LEAKY), "data.txt": '{"a": 1}'})
    result = check("a.ipynb.txt", "data.txt")
    assert (result.paths, list(result.problems)) == (["a.ipynb.txt"], ["data.txt"])


def test_statistics(check):
    write_files({"a.py": LEAKY, "b.py": LEAKY})
    assert check("--statistics", "--output-format", "full").out.split() == ["2", "HO101", "fit-before-split"]


@pytest.mark.parametrize("named", ["helper.py", "between.py", "train.py"])
def test_a_leak_across_modules_shows_from_either_end(check, named):
    between = "from helper import (\n    prepare,\n)\n"
    train = CALLER.replace("from helper", "from between") + "undefined = 1\n"
    write_files({"pyproject.toml": "", "helper.py": HELPER, "between.py": between, "train.py": train})
    write_files({"unrelated.py": "import helper\n" + LEAKY, "broken.py": "import helper\ndef ("})
    result = check(named)
    assert result.found == ([] if named == "between.py" else [("helper.py", "HO101")])
    assert (result.problems, result.report["files"]) == ({}, 1)
    assert ("broken.py may import" in result.notices) == (named == "helper.py")


def test_importers_through_packages_and_notebooks(check):
    write_files({
        "pyproject.toml": "",
        "src/shop/__init__.py": "from .helper import prepare\n",
        "src/shop/helper.py": HELPER,
        "notebooks/a.ipynb": build_notebook(CALLER.replace("from helper", "from shop")),
    })  # fmt: skip
    assert check("src/shop/helper.py").found == [("src/shop/helper.py", "HO101")]


def test_a_leak_in_an_excluded_module_is_not_reported(check):
    write_files({"heldout.toml": 'exclude = ["helper.py"]', "helper.py": HELPER, "train.py": CALLER})
    assert check().found == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.py", "\ufeff" + LEAKY),
        ("crlf.py", LEAKY.replace("\n", "\r\n")),
        ("declared.py", f"# coding: cp1252\n{LEAKY}# café".encode("cp1252")),
        (
            "mes données/模型 (1).py",
            LEAKY.replace("model", "modèle").replace("_modèle", "_model").replace("modèle_", "model_"),
        ),
        ("LOUD.IPYNB", build_notebook(LEAKY)),
        ("bom.ipynb", "\ufeff" + build_notebook(LEAKY)),
        ("wide.ipynb", build_notebook(LEAKY).encode("utf-16")),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_files_as_they_are_saved(check, name, content):
    write_files({name: content, "empty.py": "", "empty.ipynb": ""})
    result = check()
    assert (result.found, result.problems) == ([(name, "HO101")], {})


CONFLICT = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> theirs\n"
BAD_FILES = {
    "cut.ipynb": (build_notebook(LEAKY)[:90], "cut off"),
    "conflict.ipynb": (build_notebook(LEAKY).replace("\n", "\n" + CONFLICT, 1), "merge conflict"),
    "conflict.py": (CONFLICT, "merge conflict"),
    "pointer.ipynb": ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
    "page.ipynb": ("<!DOCTYPE html>", "not a notebook"),
    "cell.ipynb": (build_notebook({"cell_type": "Code", "source": "a"}), "not a notebook cell"),
    "list.ipynb": ("[]", "not a notebook"),
    "deep.ipynb": ("[" * 100_000, "not a notebook"),
    "two.py": ("print 'a'\n", "Python 2"),
    "future.py": ("lazy lazy import a\n", "not valid Python 3."),
    "latin.py": (b"a = 1\n\n\n# caf\xe9", "not UTF-8"),
    "wide.py": ("a = 1".encode("utf-16"), "not UTF-8"),
    "codec.py": ("# coding: nonsense\n", "nonsense"),
    "null.py": (b"a = 1\0", "null bytes"),
    "nested.py": ("(" * 1000 + ")" * 1000, "nested"),
    "chain.py": ("a = " + "b + " * 100_000 + "b", "nested"),
    "long.py": ("a = 1\n" * 400_000, "limit"),
}


def test_each_bad_file_is_named_with_its_cause_and_the_rest_is_checked(check):
    write_files({name: content for name, (content, _) in BAD_FILES.items()} | {"leaky.py": LEAKY})
    result = check()
    assert (result.status, result.paths, result.report["files"]) == (1, ["leaky.py"], 3)
    for name, (_, cause) in BAD_FILES.items():
        assert cause in result.problems[name]


@pytest.mark.parametrize("fault", ["print 'done', 1", "done =\u00a0True"])
def test_code_whose_meaning_is_plain_is_a_problem_and_is_analysed(check, fault):
    write_files({"old.py": f"{LEAKY}{fault}\n"})
    written = Path("old.py").read_bytes()
    result = check()
    assert result.found == [("old.py", "HO101")] and "seems to mean" in result.problems["old.py"]
    assert check("--fix").found == result.found and Path("old.py").read_bytes() == written


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_links_pipes_and_huge_files(check):
    write_files({"a/leaky.py": LEAKY})
    Path("a/loop").symlink_to("..")
    Path("self.py").symlink_to("self.py")
    Path("dangling.py").symlink_to("gone.py")
    os.mkfifo("pipe.py")
    with open("huge.ipynb", "wb") as sparse:
        sparse.truncate(300_000_000)
    result = check()
    assert result.paths == ["a/leaky.py"]
    assert result.problems.keys() == {"self.py", "dangling.py", "pipe.py", "huge.ipynb"}
    assert "limit of 200 MB" in result.problems["huge.ipynb"]


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="root can read everything")
def test_unreadable_files_and_directories(check):
    write_files({"a.py": LEAKY, "locked/b.py": LEAKY})
    Path("a.py").chmod(0)
    Path("locked").chmod(0)
    problems = check().problems
    Path("locked").chmod(0o700)
    assert problems == dict.fromkeys(["a.py", "locked"], "cannot be read: Permission denied")


def test_packages_beside_the_working_directory_are_not_read(check, monkeypatch):
    broken = "from mine.helper import prepare\ndef ("
    write_files(
        {"mine/__init__.py": "", "mine/helper.py": HELPER, "other/__init__.py": "", "other/train.py": broken}
    )
    assert "may import" in check("mine/helper.py").notices
    monkeypatch.chdir("mine")
    assert "may import" not in check("helper.py").notices
