from pathlib import Path

import pytest
from check_support import CALLER, HELPER, LEAKY, add_comment_to_leak, write_files

from heldout.checking import check_paths
from heldout.cli.editing import list_offered_fixes, withdraw_fixes
from heldout.settings import SettingsFinder

pytestmark = pytest.mark.usefixtures("project")


def test_diff_shows_and_fix_applies(check):
    write_files({"a.py": LEAKY})
    assert check().report["findings"][0]["fixable"]
    shown = check("--diff")
    assert shown.status == 1 and "--- a.py" in shown.out and "Would fix 1 finding" in shown.err
    assert Path("a.py").read_text() == LEAKY
    fixed = check("--fix")
    assert (fixed.status, fixed.found) == (0, []) and "Fixed 1 finding" in fixed.notices
    added = [line[1:] for line in shown.out.splitlines()[2:] if line.startswith("+")]
    assert added and set(added) <= set(Path("a.py").read_text().splitlines())
    assert check("--diff").status == 0


def test_an_offered_fix_that_is_not_applied_is_withdrawn_with_a_reason(check):
    write_files({"a.py": LEAKY})
    finder = SettingsFinder(isolated=True)
    checked = check_paths([Path("a.py").absolute()], finder, use_cache=False)
    report = withdraw_fixes(list_offered_fixes(checked.report), checked, finder, [])
    assert [finding.fixable for finding in (*checked.report.findings, *report.findings)] == [True, False]
    assert "the fix for HO101 was withdrawn" in report.notices[-1]


def test_what_is_not_reported_is_not_fixed(check):
    files = {"ignored.py": add_comment_to_leak("# heldout: ignore"), "known.py": LEAKY}
    write_files(files)
    check("--write-baseline", "known.jsonl")
    assert check("--fix", "--baseline", "known.jsonl").status == 0
    assert check("--fix", "--ignore", "HO101").status == 0
    assert {name: Path(name).read_text() for name in files} == files


def test_add_ignore_touches_only_the_named_files(check):
    write_files({"a.py": LEAKY, "helper.py": HELPER, "train.py": CALLER})
    assert check("--add-ignore", "a.py", "helper.py").paths == ["helper.py"]
    assert Path("a.py").read_text() == add_comment_to_leak("# heldout: ignore[HO101]")
    assert check("--add-ignore").status == 0
