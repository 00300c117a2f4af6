"""`check` imports only the modules that it uses."""

import ast
import re
import sys
from pathlib import Path

import pytest
from check_support import LEAKY, run_command, write_files

import heldout
from heldout.checking.cache import _PACKAGES_WITHOUT_EFFECT

pytestmark = pytest.mark.usefixtures("project")


def list_imported_modules(*arguments):
    stderr = run_command("check", *arguments, python=["-X", "importtime"]).stderr
    return {line.rpartition("|")[2].strip() for line in stderr.splitlines()}


def test_pluggy_is_not_imported_without_a_plugin():
    write_files({"a.py": LEAKY})
    modules = list_imported_modules()
    assert "heldout.static.analysis" in modules
    assert modules.isdisjoint({"pluggy", "importlib.metadata", "libcst"})


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_cached_check_loads_neither_library_models_nor_the_trace():
    write_files({"a.py": LEAKY})
    cold, warm = list_imported_modules(), list_imported_modules()
    assert {"rtoml", "heldout.trace.events"} <= cold - warm


def test_the_analysis_imports_no_package_that_the_cache_key_omits():
    packages = ("static", "rules", "fixes", "launches", "sources", "trace")
    omitted = re.compile(rf"(?:from|import) heldout(?:\.| import )(?:{'|'.join(_PACKAGES_WITHOUT_EFFECT)})\b")
    files = [file for package in packages for file in (Path(heldout.__file__).parent / package).rglob("*.py")]
    assert files and [file for file in files if omitted.search(file.read_text("utf-8"))] == []


def test_no_module_changes_another_when_it_is_imported():
    """With lazy imports, such a change would occur late or never."""
    statements = [
        f"{path}:{node.lineno}"
        for path in Path(heldout.__file__).parent.rglob("*.py")
        if path.name != "__main__.py"
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.For)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
        or (isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Attribute | ast.Subscript))
    ]
    assert statements == []
