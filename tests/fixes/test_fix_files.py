"""A fix or an ignore comment changes its own lines, and no other byte."""

import json
import os
import subprocess
import sys

import pytest
from fix_support import PREAMBLE, SAMPLER_IMPORT, SCORE, SPLIT, XY, findings, heldout, program

from heldout import plugins
from heldout.findings import Evidence, Finding
from heldout.fixes import add_ignores, fix_file, mark_fixable
from heldout.fixes.change import Change
from heldout.fixes.verification import measure_coverage
from heldout.sources import read_source, source_from_bytes
from heldout.static.facts import Facts
from heldout.trace import Location

RESAMPLE = "X, y = SMOTE().fit_resample(X, y)  # größer"
RESAMPLE_TRAINING = "X_train, y_train = SMOTE().fit_resample(X_train, y_train)  # größer"
HEADER = SAMPLER_IMPORT + PREAMBLE
LEAKY = f"{HEADER}{XY}\n{RESAMPLE}\n{SPLIT}\n{SCORE}"
FIXED = f"{HEADER}{XY}\n{SPLIT}\n{RESAMPLE_TRAINING}\n{SCORE}"

SAVED = {
    "no last line end": lambda text: text.encode(),
    "CRLF": lambda text: (text + "\n").replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "CR at the end too": lambda text: (text + "\n").replace("\n", "\r").encode(),
    "mixed line ends": lambda text: text.replace("as pd\n", "as pd\r\n").encode() + b"\r\n",
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "declared encoding": lambda text: f"# coding: latin-1\n{text}\n\n\f\n".encode("latin-1"),
    "tabs": lambda text: ("if True:\n\t" + text.replace("\n", "\n\t")).encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_script_keeps_its_form(save, tmp_path):
    (file := tmp_path / "train.py").write_bytes(save(LEAKY))
    assert findings(file, "--fix") == []
    assert file.read_bytes() == save(FIXED)


@pytest.mark.parametrize("as_list", [True, False])
@pytest.mark.parametrize("style", [{"indent": 1, "ensure_ascii": False}, {"separators": (",", ":")}])
def test_a_notebook_keeps_its_other_cells_outputs_and_form(as_list, style, tmp_path):
    def notebook(*codes):
        cells = [{"cell_type": "markdown", "source": ["# Größe\n", RESAMPLE]}]
        for code in codes:
            source = code.splitlines(keepends=True) if as_list else code
            outputs = [{"text": [RESAMPLE], "source": 1.50}]
            cells.append(
                {"cell_type": "code", "metadata": {"z": 1, "a": 2}, "outputs": outputs, "source": source}
            )
        text = json.dumps({"cells": cells, "nbformat": 4}, **style).replace(
            ">", "\\u003e" if as_list else ">"
        )
        return text.replace("\n", "\r\n").encode()

    first = f"%matplotlib inline\n!ls > é\n{HEADER}{XY}"
    (file := tmp_path / "train.ipynb").write_bytes(
        notebook(f"{first}\n{RESAMPLE}", f"%%time\n# é\n{SPLIT}", SCORE)
    )
    before = file.read_bytes()
    assert findings(file, "--fix") == []
    assert file.read_bytes() == notebook(first, f"%%time\n# é\n{SPLIT}\n{RESAMPLE_TRAINING}", SCORE)
    code_diff = Change(file, before, file.read_bytes(), ()).format_code_diff("train.ipynb")
    assert f"train.ipynb:cell 3\n@@ -1,3 +1,4 @@\n %%time\n # é\n {SPLIT}\n+X_train" in code_diff


def test_a_cell_may_be_left_empty(tmp_path):
    cells = [{"cell_type": "code", "source": [code]} for code in (HEADER + XY, RESAMPLE, SPLIT, SCORE)]
    (file := tmp_path / "train.ipynb").write_text(json.dumps({"cells": cells}))
    assert findings(file, "--fix") == []
    sources = [cell["source"] for cell in json.loads(file.read_text())["cells"]]
    assert sources[1:] == [[], [f"{SPLIT}\n", RESAMPLE_TRAINING], [SCORE]]


def test_code_under_a_line_magic_has_no_fix(tmp_path):
    cells = [{"cell_type": "code", "source": LEAKY.replace(RESAMPLE, f"%time {RESAMPLE}")}]
    (file := tmp_path / "train.ipynb").write_text(json.dumps({"cells": cells}))
    assert [finding["fixable"] for finding in findings(file, "--fix")] == [False]


def test_a_link_stays_a_link_and_the_mode_is_kept(tmp_path):
    (file := tmp_path / "train.py").write_text(LEAKY, "utf-8")
    file.chmod(0o750)
    (link := tmp_path / "link.py").symlink_to(file)
    heldout(link, "--fix")
    assert (link.is_symlink(), file.stat().st_mode & 0o777, file.read_text("utf-8")) == (True, 0o750, FIXED)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
def test_the_owner_and_the_group_are_kept(tmp_path):
    (file := tmp_path / "train.py").write_text(LEAKY, "utf-8")
    os.chown(file, 1234, 5678)
    heldout(file, "--fix")
    assert (file.stat().st_uid, file.stat().st_gid, file.read_text("utf-8")) == (1234, 5678, FIXED)


def test_a_hard_link_gets_the_new_content(tmp_path):
    (file := tmp_path / "train.py").write_text(LEAKY, "utf-8")
    (link := tmp_path / "link.txt").hardlink_to(file)
    heldout(file, "--fix")
    assert link.samefile(file) and link.read_text("utf-8") == FIXED


def on_line(file, line, code="HO101"):
    return Finding(code, "", "warning", Location(str(file), line), "", "", "", "")


def test_a_file_that_was_edited_meanwhile_is_not_overwritten(tmp_path):
    (file := tmp_path / "train.py").write_text("x = 1\n")
    change = add_ignores(file, [on_line(file, 1)])
    file.write_text("x = 2\n")
    with pytest.raises(OSError, match="has changed"):
        change.write()
    assert file.read_text() == "x = 2\n"


def test_a_fix_that_the_recheck_does_not_confirm_is_dropped(tmp_path):
    (file := tmp_path / "train.py").write_text(LEAKY, "utf-8")
    source, libraries = read_source(file), plugins.libraries()
    (found,) = findings(file)
    evidence = [Evidence(stop["stage"], "", place(file, stop)) for stop in found["evidence"]]
    finding = on_line(file, 1, "HO202")._replace(at=place(file, found), evidence=tuple(evidence))
    assert mark_fixable([finding], read_source, libraries)[0].fixable

    def recheck(edited):
        return [finding if edited.cells == source.cells else on_line(file, 1, "HO201")]

    change = fix_file(file, recheck, libraries)
    assert (change.after, change.findings) == (change.before, ())


@pytest.mark.parametrize(
    ("model", "is_covered"), [("Ridge().fit(X_train, y_train)", True), ("load_model()", False)]
)
def test_an_evaluation_that_is_no_longer_traced_lowers_the_coverage(model, is_covered, tmp_path):
    def measure(score):
        source = source_from_bytes(tmp_path / "train.py", program(f"<XY>\n<SPLIT>\n{score}").encode())
        return measure_coverage([source], plugins.libraries(), read_source, Facts())

    assert measure(f"{model}.score(X_test, y_test)").is_at_least(measure(SCORE)) == is_covered


def place(file, about):
    return Location(**{field: about[field] for field in Location._fields} | {"path": str(file)})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(x)\n", "f(x)  # heldout: ignore[HO101]\n"),
        ("f(x) # noqa\r\n", "f(x) # noqa  # heldout: ignore[HO101]\r\n"),
        ("f(x)  # heldout: ignore[HO202] old\n", "f(x)  # heldout: ignore[HO101, HO202] old\n"),
        ("if f(x):\n  pass", "if f(x):  # heldout: ignore[HO101]\n  pass"),
        ("f(x); g(x); h(x)\ny = 1\n", "f(x); g(x); h(x)  # heldout: ignore[HO101]\ny = 1\n"),
        ("f(x); g(\n  x); h(x)\n", "f(x); g(  # heldout: ignore[HO101]\n  x); h(x)\n"),
        ("f(\n  x)\n", "f(  # heldout: ignore[HO101]\n  x)\n"),
        ("f('''\n''')\n", "f('''\n''')\n"),
        ("f(f'''{\nx=}''')\n", "f(f'''{\nx=}''')\n"),
        ("f(t'''{x +\n1}''')\n", "f(t'''{x +\n1}''')\n"),
        ("y = f(x) + \\\n  1\n", "y = f(x) + \\\n  1\n"),
    ],
)
def test_ignore_comments(before, after, tmp_path):
    (file := tmp_path / "train.py").write_bytes(before.encode())
    change = add_ignores(file, [on_line(file, 1)])
    assert (change.after.decode(), len(change.findings)) == (after, before != after)


def test_add_ignore_silences_a_leak_among_joined_statements(tmp_path):
    (file := tmp_path / "train.py").write_text(
        program(f"<XY>\na = 1; b = 2; {RESAMPLE}\n<SPLIT>\n<SCORE>"), "utf-8"
    )
    assert [finding["code"] for finding in findings(file)] == ["HO202"]
    heldout(file, "--add-ignore")
    assert findings(file) == []


def test_offering_a_fix_does_not_import_libcst(tmp_path):
    (tmp_path / "train.py").write_text(program(f"<XY>\n{RESAMPLE}\n<SPLIT>\n<SCORE>"), "utf-8")
    command = [sys.executable, "-X", "importtime", "-m", "heldout", "check", "--no-cache"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 fixable" in result.stdout
    assert "heldout.fixes.planning" in result.stderr and "libcst" not in result.stderr
