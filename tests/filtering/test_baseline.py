import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from check_support import (
    CALLER,
    CLEAN,
    HARMLESS_HELPER,
    HELPER,
    IMPORTS,
    LEAKY,
    LOAD,
    SCALE,
    SCORE,
    build_notebook,
    run_command,
    write_files,
)

pytestmark = pytest.mark.usefixtures("project")

RECORD, USE = ("--write-baseline", "known.jsonl"), ("--baseline", "known.jsonl")
KNOWN = Path("known.jsonl")


def test_only_new_leaks_fail(check):
    write_files({"old.py": LEAKY, "heldout.toml": 'baseline = "known.jsonl"'})
    assert "--write-baseline" in check().err
    assert check(*RECORD).status == 0
    result = check()
    assert (result.status, result.notices) == (0, "The baseline hides 1 known finding.")
    write_files({"new.py": LEAKY})
    assert check().paths == ["new.py"]


def test_it_survives_moves_and_reformatting(check, project, monkeypatch):
    write_files({"p/a.py": LEAKY, "p/b.ipynb": build_notebook(IMPORTS, LOAD, SCALE, SCORE)})
    monkeypatch.chdir("p")
    check(*RECORD)
    monkeypatch.chdir(project)
    Path("p").rename("moved")
    write_files(
        {"moved/a.py": "\n\n" + LEAKY.replace(SCALE, "X=StandardScaler( ).fit_transform(X)  # why\n")}
    )
    write_files({"moved/b.ipynb": build_notebook("a = 1", IMPORTS + LOAD, "b = 2\n" + SCALE + SCORE)})
    result = check("--baseline", "moved/known.jsonl")
    assert (result.status, result.notices) == (0, "The baseline hides 2 known findings.")


def test_a_copy_of_a_known_leak_is_new(check):
    write_files({"a.py": LEAKY})
    check(*RECORD)
    write_files({"a.py": LEAKY + LEAKY})
    assert check(*USE).paths == ["a.py"]


def test_known_broken_cells_do_not_fail_but_are_mentioned(check):
    write_files({"a.ipynb": build_notebook("oops("), "two.py": "print 'a'"})
    check(*RECORD)
    result = check(*USE)
    assert result.status == 0 and "2 known locations that cannot be analysed" in result.notices
    write_files({"a.ipynb": build_notebook("oops(", "worse(")})
    assert check(*USE).status == 1


def test_entries_are_stale_only_where_the_check_looked(check):
    write_files(dict.fromkeys(["mended.py", "deleted.py", "same.py"], LEAKY))
    check(*RECORD)
    write_files({"mended.py": CLEAN})
    Path("deleted.py").unlink()
    result = check(*USE, "mended.py")
    assert result.status == 0
    assert "entry: mended.py HO101" in result.notices and "entry: deleted.py HO101" in result.notices
    assert "same.py" not in result.notices
    assert "same.py" not in check(*USE, "--select", "HO3").notices


def test_rewriting_keeps_what_was_not_looked_at(check):
    write_files(dict.fromkeys(["a.py", "b.py", "c.py"], LEAKY))
    check(*RECORD)
    write_files({"a.py": CLEAN, "c.py": LEAKY + "oops("})
    check(*RECORD, "a.py", "c.py")
    write_files({"c.py": LEAKY})
    assert "a.py" not in KNOWN.read_text()
    assert check(*USE).status == 0


HEADER = '{"heldout-baseline": 1}\n'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"heldout-baseline": 2}\n', "format 2"),
        (HEADER + '{"path": "a.py", "co', "line 2"),
        (HEADER + "<<<<<<< HEAD\n", "merge conflict"),
        ("import this\n", "no baseline header"),
        (b"\x80\x81", "cannot be read"),
    ],
)
def test_a_damaged_baseline_is_named_and_left_untouched(check, content, cause):
    write_files({"a.py": LEAKY, "known.jsonl": content})
    before = KNOWN.read_bytes()
    for flags in (USE, RECORD):
        result = check(*flags)
        assert result.status == 2 and cause in result.err and "known.jsonl" in result.err
    assert KNOWN.read_bytes() == before


def test_a_baseline_resaved_on_windows(check):
    write_files({"a.py": LEAKY})
    check(*RECORD)
    KNOWN.write_text(KNOWN.read_text(), "utf-8-sig", newline="\r\n")
    assert check(*USE).status == 0


def test_two_branches_merge_in_git(check):
    write_files(dict.fromkeys(["a.py", "b.py", "c.py", "d.py"], LEAKY))
    for side, mended in (("base", None), ("ours", "a.py"), ("theirs", "c.py")):
        write_files({mended: CLEAN} if mended else {})
        check("--write-baseline", side)
        write_files({mended: LEAKY} if mended else {})
    subprocess.run(["git", "merge-file", "ours", "base", "theirs"], check=True)
    assert check("--baseline", "ours").paths == ["a.py", "c.py"]


def test_parallel_writers_keep_all_entries():
    names = [f"train_{index}.py" for index in range(6)]
    # Many entries make each writer's read-modify-write long enough to overlap with another's.
    other_entries = '{"path": "other.py", "code": "HO101", "text": "fit(X)"}\n' * 3000
    write_files({**dict.fromkeys(names, LEAKY), "other.py": "", "known.jsonl": HEADER + other_entries})
    with ThreadPoolExecutor(len(names)) as pool:
        processes = list(pool.map(lambda name: run_command("check", "--no-cache", *RECORD, name), names))
    assert {process.returncode for process in processes} == {0}
    assert KNOWN.read_text().count("HO101") == 3000 + len(names)
    assert {path.name for path in Path().iterdir()} == {*names, "other.py", KNOWN.name}


SPLIT, _, TRAIN = SCORE.partition("\n")
PROGRAM = {
    "setup.py": "",
    "helper.py": HELPER,
    "steps.py": "from helper import prepare\n",
    "splitting.py": IMPORTS + "def split(X, y):\n    return train_test_split(X, y)\n",
    "train.py": IMPORTS
    + "from steps import prepare\nfrom splitting import split\n"
    + LOAD
    + "X = prepare(X)\n"
    + SPLIT.replace("train_test_split(X, y, random_state=0)", "split(X, y)\n")
    + TRAIN,
}
CORRUPTIONS = {
    "syntax error": lambda path: path.write_text(path.read_text() + "print("),
    "overwritten": lambda path: path.write_text("print("),
    "utf-16": lambda path: path.write_text(path.read_text(), "utf-16"),
    "dangling link": lambda path: (path.unlink(), path.symlink_to("missing")),
}


@pytest.mark.parametrize("checked_path", [".", "helper.py"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("broken_file", ["train.py", "steps.py", "splitting.py"])
def test_an_entry_is_kept_while_another_file_of_its_program_is_broken(
    check, broken_file, corruption, checked_path
):
    write_files(PROGRAM)
    assert check().paths == ["helper.py"]
    check(*RECORD)
    CORRUPTIONS[corruption](Path(broken_file))
    for _ in range(2):  # the second time, the broken file is in the baseline
        check(*RECORD, checked_path)
        assert "Stale" not in check(*USE, checked_path).notices
    Path(broken_file).unlink()
    write_files(PROGRAM)
    assert check(*USE).status == 0


def test_an_entry_is_kept_while_a_cell_of_its_importer_is_broken(check):
    importer = IMPORTS + "from helper import prepare\n" + LOAD
    write_files({"helper.py": HELPER, "a.ipynb": build_notebook(importer, "X = prepare(X)", SCORE)})
    check(*RECORD)
    write_files({"a.ipynb": build_notebook(importer, "X = prepare(X", SCORE)})
    check(*RECORD)
    assert "HO101" in KNOWN.read_text()


@pytest.mark.parametrize(
    "edits",
    [
        {"helper.py": HELPER + "print(", "train.py": CALLER.replace("X = prepare(X)", "")},
        {"helper.py": HARMLESS_HELPER},
        {"train.py": CALLER.replace("X = prepare(X)", ""), "unrelated.py": "print("},
        {"train.py": ""},
    ],
    ids=["line removed", "helper fixed", "call removed", "import removed"],
)
def test_a_fixed_leak_in_a_module_is_dropped(check, edits):
    write_files({"helper.py": HELPER, "train.py": CALLER})
    check(*RECORD)
    write_files(edits)
    check(*RECORD)
    assert "HO101" not in KNOWN.read_text()


def test_checking_one_importer_keeps_an_equal_entry_of_another(check):
    helper = HELPER + "def rescale(X):\n    return StandardScaler().fit_transform(X)\n"
    write_files({"helper.py": helper, "a.py": CALLER, "b.py": CALLER.replace("prepare", "rescale")})
    check(*RECORD)
    check(*RECORD, "a.py")
    assert check(*USE).status == 0


def test_an_ignore_comment_is_not_unused_while_its_importer_is_broken(check):
    write_files(
        {"helper.py": HELPER.rstrip() + "  # heldout: ignore[HO101]\n", "train.py": CALLER + "print("}
    )
    assert "Unused" not in check().notices
