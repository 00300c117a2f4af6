"""Settings, rule selection and ignore comments."""

import pytest
from check_support import (
    CALLER,
    CLEAN,
    HELPER,
    IMPORTS,
    LEAKY,
    LOAD,
    SCALE,
    SCORE,
    add_comment_to_leak,
    build_notebook,
    write_files,
)

from heldout.settings import load_settings

pytestmark = pytest.mark.usefixtures("project")

ONLY_A_NOTE = f"""{IMPORTS}{LOAD}from sklearn.model_selection import GridSearchCV
search = GridSearchCV(LogisticRegression(), {{"C": [1, 2]}}).fit(X, y)
print(search.best_score_)
"""


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("--select HO1", True),
        ("--select fit-before-split,HO3", True),
        ("--select HO2", False),
        ("--select HO2 --extend-select HO101", True),
        ("--ignore HO1", False),
        ("--select HO101 --ignore HO1", True),
        ("--select HO101 --ignore HO101", False),
        ("--min-level error", False),
    ],
)
def test_selection(check, flags, shown):
    write_files({"a.py": LEAKY})
    result = check(*flags.split())
    assert (result.status, len(result.found)) == (shown, shown)


def test_a_note_is_hidden_until_asked_for_and_never_fails(check):
    write_files({"a.py": ONLY_A_NOTE})
    assert check().found == []
    for result in (check("--min-level", "note"), check("--select", "HO305")):
        assert (result.status, result.found) == (0, [("a.py", "HO305")])


def test_the_nearest_settings_win_and_flags_override_them(check):
    write_files({"pyproject.toml": '[tool.heldout]\nignore = ["HO101"]', "a.py": LEAKY, "other.toml": ""})
    write_files(
        {"own/heldout.toml": "", "own/a.py": LEAKY, "silent/pyproject.toml": "", "silent/a.py": LEAKY}
    )
    assert check().paths == ["own/a.py"]
    for flags in (["--isolated"], ["--select", "HO1"], ["--config", "other.toml"]):
        assert len(check(*flags).paths) == 3


def test_per_file_ignores(check):
    write_files({"heldout.toml": '[per-file-ignores]\n"old/**" = ["HO1"]\n"b.py" = ["HO2"]'})
    write_files({"old/deep/a.py": LEAKY, "b.py": LEAKY})
    assert check().paths == ["b.py"]


def test_paths_are_relative_to_the_settings_file(project):
    write_files({"a/heldout.toml": '\ufeffledger = "looks.jsonl"\r\ntest-budget = 3\r\n', "a/b/c.py": ""})
    settings = load_settings(project / "a/b/c.py")
    assert (settings.ledger, settings.test_budget) == (project / "a/looks.jsonl", 3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('selct = ["HO1"]', "unknown setting 'selct'; did you mean 'select'?"),
        ('select = "HO1"', "`select` must be a list"),
        ('ignore = ["HO999"]', "unknown rule 'HO999'"),
        ('per-file-ignores = { "a" = ["nope"] }', "unknown rule 'nope'"),
        ('min-level = ["high"]', "`min-level` must be"),
        ("test-budget = true", "`test-budget` must be"),
        ("[tool.heldout]", "top-level"),
        ("select = [", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (b"# caf\xe9", "UTF-8"),
        ("#" * 2_000_000, "limit"),
        ('[[callable]]\neffect = "spilt"', "unknown effect 'spilt'"),
        ('[[callable]]\neffect = "split"\nnames = { a = ["b"] }\ntraits = 3', "library model"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_wrong_settings_are_named(check, content, cause):
    write_files({"heldout.toml": content, "a.py": LEAKY})
    result = check()
    assert (result.status, result.out) == (2, "")
    assert cause in result.err and "heldout.toml" in result.err


@pytest.mark.parametrize(
    "flags", ["--select HO9", "--output-format pdf", "--config none.toml", "--output-file a.py/report"]
)
def test_wrong_flags_are_named(check, flags):
    write_files({"a.py": LEAKY})
    result = check(*flags.split())
    assert result.status == 2 and flags.split()[1] in result.err


@pytest.mark.parametrize(
    ("comment", "silenced"),
    [
        ("# heldout: ignore[HO101]", True),
        ("# heldout: ignore", True),
        ("# noqa  #heldout:ignore[HO201, fit-before-split] it's known", True),
        ("# heldout: ignore[HO201]", False),
        ("# heldout: ignore[HO101", False),
        ("# heldout: ignored", False),
        ('; "# heldout: ignore"', False),
    ],
)
def test_ignore_comments(check, comment, silenced):
    write_files({"a.py": add_comment_to_leak(comment)})
    assert check().status == (not silenced)


def test_an_ignore_holds_for_its_own_cell(check):
    ignored = SCALE.rstrip() + "  # heldout: ignore[HO101]"
    write_files({"a.ipynb": build_notebook(IMPORTS + LOAD, ignored, SCORE)})
    write_files({"b.ipynb": build_notebook(IMPORTS + LOAD, "a = 1  # heldout: ignore[HO101]", SCALE, SCORE)})
    result = check()
    assert result.paths == ["b.ipynb"]
    assert "Unused ignore comment: b.ipynb:cell 2:1 HO101" in result.notices
    assert "a.ipynb" not in result.notices


def test_an_ignore_in_an_imported_module(check):
    write_files({"helper.py": HELPER.rstrip() + "  # heldout: ignore[HO101]\n", "train.py": CALLER})
    for named in ("train.py", "helper.py"):
        result = check(named)
        assert (result.status, result.notices) == (0, "")


def test_unknown_rules_are_pointed_out_but_those_of_a_run_are_not_unused(check):
    write_files({"a.py": CLEAN + "a = 1  # heldout: ignore[HO402, HO999]\n"})
    result = check()
    assert result.status == 0
    assert "Unknown rule" in result.notices and "HO999" in result.notices and "HO402" not in result.notices
