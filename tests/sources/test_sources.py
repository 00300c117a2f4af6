import ast
import json
import warnings
from pathlib import Path

import pytest
from check_support import build_notebook
from hypothesis import given, settings
from hypothesis import strategies as st

from heldout.sources import NotPython, UnreadableSource, source_from_bytes, source_from_cells

pytestmark = pytest.mark.usefixtures("project")

FUZZ = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def read(content, name="a.ipynb"):
    return source_from_bytes(Path(name).absolute(), content.encode() if isinstance(content, str) else content)


def fit_call(source):
    (call,) = (n for n in ast.walk(source.tree) if isinstance(n, ast.Call) and ast.unparse(n.func) == "m.fit")
    return call


def assert_points_at_fit(source):
    call = fit_call(source)
    at = source.location(call)
    assert not source.problems
    assert source.segment(call) == "m.fit(X)"
    assert source.line(at.cell, at.line)[at.column - 1 : at.end_column - 1] == "m.fit(X)"


@pytest.mark.parametrize(
    "cell",
    [
        "%%time\nm.fit(X)",
        "\n%%timeit -n 1\nm.fit(X)",
        "%%capture out\n%%time\nm.fit(X)",
        "%%prun -s time\nm.fit(X)",
        "%%someones_magic\nm.fit(X)",
        "%time m.fit(X)",
        "%timeit -n 1 -r1 m.fit(X)",
        "model = %time m.fit(X)",
        "for i in a:\n    %time m.fit(X)",
        "if a:\n    !echo don't (\nm.fit(X)",
        "!pip install a \\\n  b\nm.fit(X)",
        "files = !ls\nm.fit(X)",
        "m.fit?\n??m\nm.fit(X)",
        "pip install -q a\ncd /data\nm.fit(X)",
        "%matplotlib inline\na = (1\n% 2\n!= 3)\nm.fit(X)",
        "await go()\nm.fit(X)",
        "    a = 1\n    m.fit(X)",
        "größe = '日本'; m.fit(X)",
        "a = 1\r\n%time m.fit(X)\r\n",
        "a = '\x0c\u2028'\nm.fit(X)",
    ],
)
def test_python_in_a_cell_keeps_its_position(cell):
    source = read(build_notebook({"cell_type": "markdown", "source": "# Title"}, "a = 1\nb = 2", cell))
    assert_points_at_fit(source)
    assert source.location(fit_call(source)).cell == 3


@pytest.mark.parametrize(
    "script",
    [
        "!pip install a\nm.fit(X)\n",
        "# In[3]:\n\nget_ipython().run_cell_magic('time', '', 'a = 1\\nm.fit(X)\\n')\n",
        "if a:\n    get_ipython().run_line_magic('time', 'm.fit(X)')\n",
        "b = get_ipython().magic('time m.fit(X)')\n",
        "# %% [markdown]\n# Title\n\n# %%\n# %%time\nm.fit(X)\n",
        "# %%\n# %time m.fit(X)\n",
        "# Databricks notebook source\n# MAGIC %md\n# MAGIC It's text\n\n# COMMAND ----------\n\n"
        "# MAGIC %%time\n# MAGIC m.fit(X)\n",
        "# Commented out IPython magic to ensure Python compatibility.\n# %%time\n# m.fit(X)\n\n# A remark\n",
        "# %%\n# %time is a magic that I don't use here\nm.fit(X)\n",
        "def f():\n    # %time it's slow\n    m.fit(X)\n",
        "\ufeffm.fit(X)\r\n",
        "a = 1\rm.fit(X)\r",
        "# coding: latin-1\né = 1; m.fit(X)\n".encode("latin-1"),
    ],
)
def test_python_in_a_script_keeps_its_position(script):
    assert_points_at_fit(read(script, "a.py"))


@pytest.mark.parametrize("cell", ["%%bash\nls", "%%writefile a.py\nb = 1", "%sql\nselect *", "%%mine\n<a>"])
def test_cells_in_other_languages_are_skipped(cell):
    source = read(build_notebook(cell))
    assert (source.tree.body, source.problems) == ([], [])


def test_a_magic_inside_a_string_stays():
    source = read(build_notebook('!ls\ntext = """\n!keep\n"""'))
    assert source.tree.body[1].value.value == "\n!keep\n"


def test_marimo_cells_run_in_the_order_of_their_dependencies():
    source = read(
        "import marimo\napp = marimo.App()\nwith app.setup:\n    import m\n"
        "@app.cell\ndef _(X):\n    m.fit(X)\n    return\n"
        "@app.cell(hide_code=True)\ndef _():\n    X = 1\n    return (X,)\n",
        "a.py",
    )
    assert ast.unparse(source.tree).endswith("import m\nX = 1\nm.fit(X)")
    assert_points_at_fit(source)


def test_version_3():
    cells = [{"cell_type": "heading", "source": "T"}, {"cell_type": "code", "input": ["a\n", "m.fit(X)"]}]
    text = json.dumps({"worksheets": [{"cells": cells}], "nbformat": 3}, indent=1)
    source = read(text)
    assert_points_at_fit(source)
    assert "m.fit(X)" in text.split("\n")[source.raw_line(2, 2) - 1]


@pytest.mark.parametrize("code", ["a\nm.fit(X)", ["a\n", "m.fit(X)"], ["a", "\n", "m.fit(X)\n"]])
def test_raw_line(code):
    decoy = {"cell_type": "code", "metadata": {"source": ["x"]}, "outputs": [{"cells": []}], "source": code}
    text = build_notebook("b = 1", decoy)
    assert "m.fit(X)" in text.split("\n")[read(text).raw_line(2, 2) - 1]


def test_a_broken_cell_is_a_problem_and_the_rest_is_read():
    source = read(build_notebook("a = 1", "b = 2\nc = (", "m.fit(X)"))
    assert [(problem.cell, problem.line) for problem in source.problems] == [(2, 2)]
    assert source.location(fit_call(source)).cell == 3


def test_a_broken_cell_of_a_script_too():
    source = read("# %%\nc = (\n# %%\nm.fit(X)\n", "a.py")
    assert [problem.line for problem in source.problems] == [2]
    assert source.location(fit_call(source)).line == 4


def test_positions_far_into_a_long_notebook():
    source = read(build_notebook("a = 1\n" * 6000, "b = 2\nm.fit(X)", "c = 3\nd = ("))
    assert source.location(fit_call(source))[1:4] == (2, 1, 2)
    assert [(problem.cell, problem.line) for problem in source.problems] == [(3, 2)]


def test_cells_keep_their_numbers():
    source = source_from_cells(Path("session"), [(7, "m.fit(X)"), (2, "a = 1")])
    assert source.location(fit_call(source)).cell == 7


def test_the_language_of_the_notebook():
    assert read(build_notebook("a", language_info={"name": "python"}, kernelspec={"language": "R"})).tree.body
    with pytest.raises(NotPython):
        read(build_notebook("a <- 1", kernelspec={"language": "R"}))


def test_no_warning_escapes():
    with warnings.catch_warnings(record=True, action="always") as caught:
        read('a = "\\d"\nb = 1if a else 2\n', "a.py")
    assert not caught


def assert_read_or_refused(content, name):
    try:
        source = read(content, name)
    except UnreadableSource as error:
        assert error.problem.message
        return
    for node in ast.walk(source.tree):
        if isinstance(node, ast.stmt | ast.expr):
            at = source.location(node)
            assert 1 <= at.line <= len(source.cells[at.cell])
            assert source.raw_line(at.cell, at.line) >= 1
            assert isinstance(source.segment(node), str)


PIECES = st.sampled_from([
    "%", "%%", "time ", "!", "?", "x", " = ", "\n", "\r", "    ", "\t", "(", ")", "'", '"""', "\\", "#", "é",
    "\0", "\x0c", "pip ", "if x:", "# %%", "# MAGIC ", "# %time ", "f'{x}'", "marimo.App()", "@app.cell",
    "def _(x):", "get_ipython().run_cell_magic('time', '', '", "')", "\\n",
])  # fmt: skip
CODE = st.lists(PIECES, max_size=12).map("".join)
KEYS = st.sampled_from(["cells", "worksheets", "source", "input", "cell_type", "metadata", "kernelspec"])
DOCUMENTS = st.recursive(
    st.none() | st.integers() | st.just("code") | CODE,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@FUZZ
@given(st.lists(CODE, max_size=3))
def test_fuzzed_code(cells):
    assert_read_or_refused(build_notebook(*cells, "x = '\ud800'"), "a.ipynb")
    assert_read_or_refused("\n".join(cells), "a.py")


@FUZZ
@given(DOCUMENTS)
def test_fuzzed_structure(value):
    for document in (value, {"cells": [value, {"cell_type": "code", "source": value}], "metadata": value}):
        assert_read_or_refused(json.dumps(document), "a.ipynb")


@FUZZ
@given(st.integers(0, 200), st.integers(0, 20), st.binary(max_size=3))
def test_fuzzed_bytes(start, length, patch):
    data = build_notebook("a = 1\n%time m.fit(X)").encode()
    assert_read_or_refused(data[:start] + patch + data[start + length :], "a.ipynb")
