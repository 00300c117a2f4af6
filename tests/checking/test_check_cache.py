import os
import textwrap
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
    run_command,
    write_files,
)

from heldout.checking import cache

pytestmark = pytest.mark.usefixtures("project")


def list_cache_entries():
    return [path for path in Path(".heldout_cache/check").iterdir() if len(path.name) == 32]


def test_a_warm_check_gives_the_same_report_without_the_analyser():
    write_files({"a.py": LEAKY, "helper.py": HELPER, "train.py": CALLER, "broken.py": "oops("})
    cold, warm = (run_command("check", python=["-X", "importtime"]) for _ in range(2))
    assert "HO101" in cold.stdout and cold.stdout == warm.stdout
    assert "heldout.static" in cold.stderr and "heldout.static" not in warm.stderr


def test_a_changed_built_in_file_invalidates_the_entries(check, monkeypatch, tmp_path_factory):
    write_files({"a.py": CLEAN})
    monkeypatch.setattr(cache, "MODEL_DIRECTORY", directory := tmp_path_factory.mktemp("models"))
    monkeypatch.setattr(cache, "_hash_code", cache._hash_code.__wrapped__)
    checksums = []
    for content in (None, None, "new"):
        if content:
            (directory / "model.toml").write_text(content)
        check()
        checksums.append(list_cache_entries()[0].read_bytes().partition(b"\n")[0])
    assert checksums[0] == checksums[1] != checksums[2]


def test_an_edit_that_keeps_size_and_time(check):
    write_files({"a.py": CLEAN.ljust(len(LEAKY), "\n")})
    assert check().status == 0
    before = Path("a.py").stat()
    write_files({"a.py": LEAKY})
    os.utime("a.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert check().status == 1


def test_an_imported_module_appears_changes_and_goes(check):
    write_files({"train.py": CALLER})
    statuses = [check("train.py").status]
    for content in (HELPER, HARMLESS_HELPER, HELPER):
        write_files({"helper.py": content})
        statuses.append(check("train.py").status)
    Path("helper.py").unlink()
    assert [*statuses, check("train.py").status] == [0, 1, 0, 1, 0]


def test_a_new_project_root_changes_what_imports_mean(check, monkeypatch):
    write_files({"helper.py": HELPER, "scripts/train.py": CALLER})
    monkeypatch.chdir("scripts")  # without a marker, the working directory is the root
    assert check("train.py").status == 0
    write_files({"../setup.py": ""})
    assert check("train.py").status == 1


def test_a_changed_setting(check):
    write_files({"a.py": LEAKY})
    assert check("--ignore", "HO101").status == 0
    assert check().status == 1
    stateless = '[[callable]]\neffect = "stateless"\nnames."sklearn.preprocessing" = ["StandardScaler"]'
    write_files({"heldout.toml": stateless})
    assert check().status == 0


def test_a_corrupt_entry_is_a_cache_miss(check):
    write_files({"a.py": LEAKY})
    expected = check()
    (entry,) = list_cache_entries()
    sound = entry.read_bytes()
    for damaged in (b"", b"\xff" * 99, sound[:-9], sound.replace(b"HO101", b"HO102"), b"x\n[[1]]", b"x\n{}"):
        entry.write_bytes(damaged)
        assert check() == expected


def test_a_cache_that_cannot_be_written_is_harmless(check):
    write_files({"a.py": LEAKY, ".heldout_cache": "a file is in the way"})
    assert check() == check("--no-cache")
    assert check().paths == ["a.py"]


def test_no_cache_writes_nothing_and_the_cache_hides_from_git(check, project):
    write_files({"a.py": LEAKY})
    check("--no-cache")
    assert os.listdir() == ["a.py"]
    check("--cache-dir", "elsewhere")
    assert (project / "elsewhere/check/.gitignore").read_text() == "*\n"


def test_a_file_without_models_is_analysed_once_its_imports_reach_one(check):
    entry = "import pandas as pd\nfrom shop import (  # (all)\n    steps,\n)\n" + LOAD + "steps.go(X, y)\n"
    steps = "from .deep.end import go\n"
    write_files({"main.py": entry, "shop/steps.py": steps})
    write_files({"shop/deep/end.py": "def go(X, y):\n    pass\n"})
    assert check("main.py").report["evaluations"] == 0
    write_files({"shop/deep/end.py": IMPORTS + "def go(X, y):\n" + textwrap.indent(SCALE + SCORE, "    ")})
    assert check("main.py").paths == ["shop/deep/end.py"]


@pytest.mark.parametrize(
    "search_path",
    ["'current/lib'", "'current/../lib'", "os.path.join(os.path.dirname(__file__), 'current', 'lib')"],
)
def test_a_retargeted_link_in_a_search_path(check, search_path):
    write_files({"train.py": f"import os, sys\nsys.path.append({search_path})\n{CALLER}"})
    for version, helper in (("v1", HARMLESS_HELPER), ("v2", HELPER)):
        write_files({f"{version}/lib/helper.py": helper, f"{version}/app/lib/helper.py": helper})
    statuses = [check("train.py").status]
    for target in ("v2/app", "v1/app", "v2/app"):
        Path("current").unlink(missing_ok=True)
        Path("current").symlink_to(target)
        statuses.append(check("train.py").status)
    assert statuses == [0, 1, 0, 1]


def test_a_retargeted_package_link(check):
    write_files({"train.py": CALLER, "v1/__init__.py": HARMLESS_HELPER, "v2/__init__.py": HELPER})
    statuses = []
    for target in ("v1", "v2", "missing", "v2"):
        Path("helper").unlink(missing_ok=True)
        Path("helper").symlink_to(target)
        statuses.append(check("train.py").status)
    assert statuses == [0, 1, 0, 1]


def test_a_new_module_shadows_an_imported_one(check):
    write_files({"setup.py": "", "src/helper.py": HELPER, "scripts/train.py": CALLER})
    assert check("scripts/train.py").status == 1
    write_files({"scripts/helper/__init__.py": HARMLESS_HELPER})
    assert check("scripts/train.py").status == 0


def install_plugin(code):
    write_files(
        {"site/house.py": code, "site/house-1.dist-info/entry_points.txt": "[heldout]\nhouse = house\n"}
    )
    write_files({"site/house-1.dist-info/METADATA": "Name: house\nVersion: 1\n"})
    return {"PYTHONPATH": str(Path("site").absolute())}


PLUGIN = """\
from heldout.plugins import hookimpl
from heldout.rules import Breach, Rule
import policy

def check_finals(protocol):
    return [Breach(each.at, policy.get_message(), "", "", "") for each in protocol.finals]

@hookimpl
def heldout_rules():
    return [Rule("HS001", "house-rule", "warning", "", check_finals, "")]
"""


def test_a_module_that_a_plugin_imports_changes():
    environment = install_plugin(PLUGIN)
    for message in ("old message", "the new message"):
        write_files({"a.py": CLEAN, "site/policy.py": f"get_message = lambda: {message!r}"})
        assert message in run_command("check", "a.py", env=environment).stdout


def test_a_module_that_appears_during_the_analysis():
    environment = install_plugin(PLUGIN)
    write_files({"train.py": CALLER + CLEAN, "pending.txt": HELPER})
    write_files(
        {"site/policy.py": "import shutil\nget_message = lambda: shutil.copy('pending.txt', 'helper.py')"}
    )
    assert "HO101" not in run_command("check", "train.py", env=environment).stdout
    assert "HO101" in run_command("check", "train.py", env=environment).stdout
