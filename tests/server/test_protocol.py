"""The language server, driven by pytest-lsp."""

import asyncio
import os

import pytest
import pytest_asyncio
from check_support import (
    CALLER,
    CLEAN,
    HARMLESS_HELPER,
    HELPER,
    IMPORTS,
    LEAK_LINE,
    LEAKY,
    LOAD,
    SCALE,
    SCORE,
    write_files,
)
from lsprotocol import types
from pygls.exceptions import JsonRpcRequestCancelled
from server_support import Editor, create_range, start_client, stop_client, wait_until

from heldout.cli import main

pytestmark = pytest.mark.asyncio(loop_scope="module")

LEAK_INDEX = LEAK_LINE - 1
CALL_INDEX = LEAK_LINE
UNVERIFIED = IMPORTS + "from acme import load\nX, y = load()\nX = load(X)\n" + SCORE
WIDE_PREFIX = "s = 'é😀'; "  # 10 characters, 11 UTF-16 units and 14 bytes


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(tmp_path_factory):
    client = await start_client(tmp_path_factory.getbasetemp())
    yield client
    await stop_client(client)


@pytest.fixture
def editor(client, project):
    write_files({"heldout.toml": ""})
    editor = Editor(client, project)
    yield editor
    editor.close_all()
    errors = [message.message for message in client.log_messages]
    client.log_messages.clear()
    assert errors == []


def list_related(diagnostic):
    return [
        (one.location.uri.rpartition("/")[2], one.location.range.start.line)
        for one in diagnostic.related_information
    ]


async def test_an_unsaved_script_is_checked_as_it_is_edited(editor):
    write_files({"a.py": CLEAN})
    editor.open_file("a.py")
    assert not await editor.wait_for_diagnostics("a.py")
    editor.change_text("a.py", SCALE, create_range(LEAK_INDEX, 0))
    (diagnostic,) = await editor.wait_for_diagnostics("a.py")
    assert (diagnostic.code, diagnostic.severity) == ("HO101", types.DiagnosticSeverity.Warning)
    assert diagnostic.range == create_range(LEAK_INDEX, 4, LEAK_INDEX, len(SCALE) - 1)
    assert list_related(diagnostic) == [("a.py", LEAK_INDEX + offset) for offset in (1, 2, 3)]
    assert main(["check"]) == 0  # the cache does not mix up the buffer and the file
    editor.close_file("a.py")
    await editor.wait_for_codes("a.py")


@pytest.mark.parametrize(
    "name", ["untitled:Untitled-1", "new dir/naïve 100%.py", ".virtual_documents/a.ipynb"]
)
async def test_a_document_need_not_exist(editor, name):
    editor.open_file(name, LEAKY)
    (diagnostic,) = await editor.wait_for_codes(name, "HO101")
    assert diagnostic.range.start.line == LEAK_INDEX


async def test_a_jupyterlab_notebook_imports_from_its_real_directory(editor):
    write_files({"helper.py": HELPER})
    editor.open_file(".virtual_documents/a.ipynb", CALLER)
    await editor.wait_for_codes(".virtual_documents/a.ipynb", "HO101")


async def test_a_notebook_is_reported_cell_by_cell(editor):
    editor.open_notebook("a.ipynb", title="## Title", load=IMPORTS + LOAD, score="%%time\n" + SCORE)
    assert not await editor.wait_for_diagnostics("a.ipynb#score")
    editor.splice_cells("a.ipynb", 2, scale=SCALE)
    (diagnostic,) = await editor.wait_for_codes("a.ipynb#scale", "HO101")
    assert diagnostic.range.start == types.Position(0, 4)
    assert list_related(diagnostic) == [("a.ipynb#score", line) for line in (1, 2, 3)]
    assert "split at cell 4, line 2" in await editor.get_hover_text("a.ipynb#score", "X_test")
    editor.splice_cells("a.ipynb", 2, deleted=["scale"])
    await editor.wait_for_codes("a.ipynb#scale")


async def test_a_half_typed_script_keeps_its_diagnostics_at_their_lines(editor):
    editor.open_file("a.py", LEAKY)
    await editor.wait_for_codes("a.py", "HO101")
    editor.change_text("a.py", "def f(\n\n" + LEAKY)
    (diagnostic,) = await editor.wait_for_diagnostics("a.py")
    assert diagnostic.range.start == types.Position(LEAK_INDEX + 2, 4)
    assert not await editor.list_actions("a.py", LEAK_INDEX + 2)
    assert "test rows" in await editor.get_hover_text("a.py", "X_test")
    editor.change_text("a.py", CLEAN)
    assert not await editor.wait_for_diagnostics("a.py")


async def test_other_cells_are_checked_while_one_is_half_typed(editor):
    editor.open_notebook("a.ipynb", load=IMPORTS + LOAD, scale="", score=SCORE)
    await editor.wait_for_diagnostics("a.ipynb#scale")
    editor.change_text("a.ipynb#score", SCORE + "print(")
    editor.change_text("a.ipynb#scale", SCALE)
    await editor.wait_for_codes("a.ipynb#scale", "HO101")
    await editor.wait_for_codes("a.ipynb#score")


async def test_a_file_that_never_parsed_is_reported_as_not_checked(editor):
    editor.open_file("a.py", LEAKY + "print(\n")
    (diagnostic,) = await editor.wait_for_diagnostics("a.py")
    assert diagnostic.message.startswith("Not checked for leaks: not valid Python")
    assert diagnostic.range.start.line == LEAKY.count("\n")


async def test_editing_a_helper_updates_its_caller(editor):
    write_files({"helper.py": HARMLESS_HELPER, "a.py": CALLER})
    editor.open_file("a.py")
    editor.open_file("helper.py")
    await editor.wait_for_codes("a.py")
    editor.change_text("helper.py", HELPER)
    (at_call,) = await editor.wait_for_codes("a.py", "HO101")
    assert at_call.range.start.line == CALL_INDEX and ("helper.py", 5) in list_related(at_call)
    (in_helper,) = await editor.wait_for_codes("helper.py", "HO101")
    assert ("a.py", CALL_INDEX) in list_related(in_helper)
    editor.close_file("helper.py")  # without saving
    await editor.wait_for_codes("a.py")
    editor.write_file("helper.py", HELPER)
    await editor.wait_for_codes("a.py", "HO101")
    assert [one.method for one in editor.client.registrations] == ["workspace/didChangeWatchedFiles"]


async def test_a_helper_keeps_the_finding_of_one_among_many_closed_callers(editor):
    unaffected = CALLER.replace("X = prepare(X)", "prepare(pd.read_csv('other.csv'))")
    write_files(
        {f"a{index}.py": unaffected for index in range(4)} | {"z.py": CALLER, "helper.py": HARMLESS_HELPER}
    )
    editor.open_file("helper.py")
    await editor.wait_for_codes("helper.py")
    editor.change_text("helper.py", HELPER)
    await editor.wait_for_codes("helper.py", "HO101")
    editor.change_text("helper.py", "\n" + HELPER)
    (diagnostic,) = await editor.wait_for_diagnostics("helper.py")
    assert diagnostic.range.start.line == 6


async def test_a_leak_in_an_earlier_stage_survives_an_edit(editor):
    writer = (
        IMPORTS
        + LOAD
        + "X[['a']] = StandardScaler().fit_transform(X[['a']])\nX['label'] = y\nX.to_csv('scaled.csv')\n"
    )
    reader = CLEAN.replace("data.csv", "scaled.csv")
    write_files({"prepare.py": writer, "train.py": reader})
    for name, text in (("train.py", reader), ("prepare.py", writer)):
        editor.open_file(name)
        await editor.wait_for_codes(name, "HO101")
        editor.change_text(name, "\n" + text)
        assert [one.code for one in await editor.wait_for_diagnostics(name)] == ["HO101"]
        editor.close_file(name)


async def test_a_leak_within_an_imported_module_is_shown_at_its_import(editor):
    write_files({"experiment.py": LEAKY + "def report(): pass\n"})
    editor.open_file("a.py", "import os\nfrom experiment import report\nreport()\n")
    (diagnostic,) = await editor.wait_for_codes("a.py", "HO101")
    assert diagnostic.range.start.line == 1 and f"experiment.py:{LEAK_LINE}:5: " in diagnostic.message


async def test_editing_a_configuration_file_updates_its_reader(editor):
    condition = "import yaml\nif yaml.safe_load(open('config.yaml'))['scale']:\n    "
    write_files({"config.yaml": "scale: false\n", "a.py": IMPORTS + LOAD + condition + SCALE + SCORE})
    editor.open_file("a.py")
    editor.open_file("config.yaml", language_id="yaml")
    await editor.wait_for_codes("a.py")
    editor.change_text("config.yaml", "scale: true\n")
    await editor.wait_for_codes("a.py", "HO101")
    editor.change_text("config.yaml", "scale: true\nsizes: [1,")
    editor.change_text("a.py", editor.texts["a.py"] + "\n")
    assert [one.code for one in await editor.wait_for_diagnostics("a.py")] == ["HO101"]
    editor.close_file("config.yaml")
    await editor.wait_for_codes("a.py")
    editor.write_file("config.yaml", "scale: true\n")
    await editor.wait_for_codes("a.py", "HO101")


async def test_settings_and_the_baseline_apply(editor):
    write_files({"a.py": LEAKY})
    main(["check", "--write-baseline", "known"])
    editor.open_file("a.py")
    for settings in ('ignore = ["HO101"]', 'exclude = ["a.py"]', 'baseline = "known"'):
        editor.write_file("heldout.toml", "")
        await editor.wait_for_codes("a.py", "HO101")
        editor.write_file("heldout.toml", settings)
        await editor.wait_for_codes("a.py")
    editor.write_file("known", "")
    (diagnostic,) = await editor.wait_for_codes("a.py", None)
    assert "is empty" in diagnostic.message


async def test_invalid_settings_affect_only_their_project(editor):
    write_files(
        {
            "other/heldout.toml": "selct = []",
            "other/a.py": LEAKY,
            "third/heldout.toml": "",
            "third/a.py": LEAKY,
        }
    )
    editor.open_file("other/a.py")
    editor.open_file("third/a.py")
    assert "did you mean 'select'" in (await editor.wait_for_diagnostics("other/a.py"))[0].message
    assert await editor.get_hover_text("other/a.py", "X_test") is None
    await editor.wait_for_codes("third/a.py", "HO101")


async def test_an_unverified_evaluation_is_a_hint_that_can_be_ignored(editor):
    editor.open_file("a.py", UNVERIFIED)
    (hint,) = await editor.wait_for_codes("a.py", "unverified")
    assert hint.severity == types.DiagnosticSeverity.Hint and "load" in hint.message
    assert "Tracking stopped" in await editor.get_hover_text("a.py", "X_test")
    editor.write_file("heldout.toml", "strict = true")
    await wait_until(
        lambda: (
            editor.client.diagnostics[editor.get_uri("a.py")][0].severity == types.DiagnosticSeverity.Error
        )
    )
    await editor.apply_action("a.py", hint.range.start.line, "ignore")
    assert editor.texts["a.py"].endswith("y_test))  # heldout: ignore[unverified]\n")
    assert not await editor.wait_for_diagnostics("a.py")


async def test_a_fix_changes_only_its_own_finding(editor):
    second = (LOAD + SCALE + SCORE).replace("X", "Z").replace("data.csv", "more.csv")
    original = (LEAKY + second + "print('é😀')").replace("\n", "\r\n")
    editor.open_file("a.py", original)
    await editor.wait_for_codes("a.py", "HO101", "HO101")
    assert not await editor.list_actions("a.py", 0)
    await editor.apply_action("a.py", LEAK_INDEX, "fix HO101")
    (remaining,) = await editor.wait_for_diagnostics("a.py")
    lines = editor.texts["a.py"].split("\r\n")
    assert lines[remaining.range.start.line] == second.split("\n")[2] and lines[-1] == "print('é😀')"
    assert "\n" not in "".join(lines)


async def test_a_fix_edits_several_cells(editor):
    editor.open_notebook(
        "a.ipynb", title="## Title", load=IMPORTS + LOAD + SCALE.rstrip(), score=SCORE.rstrip()
    )
    await editor.apply_action("a.ipynb#load", LEAK_INDEX, "fix HO101")
    assert SCALE.rstrip() not in editor.texts["a.ipynb#load"] and "X_train" in editor.texts["a.ipynb#score"]
    assert not await editor.wait_for_diagnostics("a.ipynb#load")
    assert not await editor.wait_for_diagnostics("a.ipynb#score")


async def test_a_finding_in_a_helper_is_fixed_at_the_call(editor):
    helper = IMPORTS + "def train(rows, labels):\n    return LogisticRegression().fit(rows, labels)\n"
    caller = "from helper import train\n" + CLEAN.replace(
        "LogisticRegression().fit(X_train, y_train)", "train(X, y)"
    )
    write_files({"helper.py": helper, "a.py": caller, "_other.py": caller})
    editor.open_file("a.py")
    (diagnostic,) = await editor.wait_for_codes("a.py", "HO201")
    await editor.apply_action("a.py", diagnostic.range.start.line, "fix HO201")
    assert "train(X_train, y_train)" in editor.texts["a.py"]
    assert not await editor.wait_for_diagnostics("a.py")


async def test_a_fix_can_change_a_closed_module(editor):
    write_files({"experiment.py": LEAKY + "def report(): pass\n"})
    editor.open_file("a.py", "from experiment import report\nreport()\n")
    await editor.apply_action("a.py", 0, "fix HO101")
    await editor.wait_for_codes("a.py")
    assert ".transform(X_test)" in (editor.root / "experiment.py").read_text()


async def test_ignoring_a_call_leaves_the_other_callers_reported(editor):
    write_files({"helper.py": HELPER, "a.py": CALLER, "b.py": CALLER})
    editor.open_file("a.py")
    editor.open_file("b.py")
    await editor.apply_action("a.py", CALL_INDEX, "ignore HO101 for this call")
    assert "X = prepare(X)  # heldout: ignore[HO101]\n" in editor.texts["a.py"]
    await editor.wait_for_codes("a.py")
    await editor.wait_for_codes("b.py", "HO101")
    editor.open_file("helper.py")
    await editor.apply_action("helper.py", 5, "ignore HO101 on this line")
    await editor.wait_for_codes("b.py")


HOVERED = f"""{IMPORTS}{LOAD}\
X_train, X_test, y_train, y_test = train_test_split(X, y)
scaler = StandardScaler()
scaler.fit(X_train)
scaled = scaler.transform(X_test)
mean = X.mean()
model = LogisticRegression().fit(X_train, y_train)
predicted = model.predict(X_test)
class Holder:
    def __init__(self, rows):
        self.kept = rows
Holder(X_train), Holder(X_test)
from sklearn.model_selection import KFold
for first, second in KFold().split(X):
    part = X.iloc[second]
count = 3
whole = pd.read_csv("train.csv")
"""


async def test_hover_gives_the_split_and_the_fits(editor):
    editor.open_file("a.py", HOVERED)
    expected_texts = {
        "X = ": "Holds **all rows** of `data.csv`.",
        "X_train,": "Holds the **training rows** of `data.csv`, split at line 7.",
        "scaler.fit": "Transformer, fitted at line 9 on the **training rows** of `data.csv` (`X_train`).",
        "scaled": "Holds the **test rows** of `data.csv`, split at line 7.\n"
        "- Depends on `scaler`, fitted at line 9 on the **training rows** of `data.csv` (`X_train`).",
        "mean =": "A statistic.\n- Depends on `X.mean()`, fitted at line 11 on **all rows** of `data.csv`.",
        "model =": "`LogisticRegression`, fitted at line 12 on the **training rows** of `data.csv` (`X_train`).",
        "part": "Holds a fold's **held-out rows** of `data.csv`, split at line 19.",
        "count": None,
        "whole": "Holds **all rows** of the training data `train.csv`.",
    }
    assert {
        fragment: await editor.get_hover_text("a.py", fragment) for fragment in expected_texts
    } == expected_texts
    assert "Output of `LogisticRegression`" in await editor.get_hover_text("a.py", "predicted")
    for fragment in ("rows):", "kept"):
        text = await editor.get_hover_text("a.py", fragment)
        assert "**training rows**" in text and "**test rows**" in text


async def test_hover_in_a_helper_uses_its_callers(editor):
    write_files({"helper.py": HELPER, "a.py": CALLER})
    editor.open_file("helper.py")
    await editor.wait_for_diagnostics("helper.py")
    assert await editor.get_hover_text("helper.py", "X):") == "Holds **all rows** of `data.csv`."


async def test_an_edit_cancels_a_request_for_the_previous_text(editor):
    editor.open_file("a.py", CLEAN + (LOAD + SCORE) * 300)
    hover = asyncio.create_task(editor.get_hover_text("a.py", "X_test"))
    await asyncio.sleep(0)  # sends the request
    editor.change_text("a.py", LEAKY)
    with pytest.raises(JsonRpcRequestCancelled):
        await hover
    await editor.wait_for_codes("a.py", "HO101")


async def test_an_installed_library_is_not_checked(editor):
    editor.open_file("env/site-packages/library.py", LEAKY)
    editor.open_file("a.py", LEAKY)
    await editor.wait_for_codes("a.py", "HO101")
    assert await editor.get_hover_text("env/site-packages/library.py", "X_test") is None
    assert editor.get_uri("env/site-packages/library.py") not in editor.client.diagnostics


async def test_positions_count_utf16_units_and_only_real_line_ends(editor):
    editor.open_file("a.py", CLEAN.replace("import pandas as pd", "import pandas as pd  # \f\u2028"))
    editor.change_text("a.py", WIDE_PREFIX + "\n", create_range(LEAK_INDEX, 0))
    editor.change_text("a.py", SCALE.rstrip(), create_range(LEAK_INDEX, 11))
    (diagnostic,) = await editor.wait_for_codes("a.py", "HO101")
    assert diagnostic.range.start == types.Position(LEAK_INDEX, 11 + 4)
    editor.change_text("a.py", "# coding: latin-1\n" + LEAKY.replace(SCALE, "s = 'éé'; " + SCALE))
    assert (await editor.wait_for_diagnostics("a.py"))[0].range.start == types.Position(
        LEAK_INDEX + 1, 10 + 4
    )


PLUGIN = """\
from heldout.plugins import hookimpl
from heldout.rules import Rule

def check(protocol):
    print("not a message of the protocol")
    metrics = {evaluation.metric for evaluation in protocol.trace.evaluations}
    if "f1_score" in metrics:
        raise KeyError("a fault in a rule")
    return ()

@hookimpl
def heldout_rules():
    return [Rule("XX001", "faulty", "note", "", check)]
"""


async def test_a_minimal_client_with_utf8_and_a_faulty_plugin(project):
    write_files(
        {
            "site/faulty.py": PLUGIN,
            "site/faulty-1.dist-info/METADATA": "Name: faulty\nVersion: 1\n",
            "site/faulty-1.dist-info/entry_points.txt": "[heldout]\nfaulty = faulty\n",
        }
    )
    capabilities = types.ClientCapabilities(
        general=types.GeneralClientCapabilities(position_encodings=["utf-8"])
    )
    client = await start_client(project, capabilities, os.environ | {"PYTHONPATH": str(project / "site")})
    editor = Editor(client, project)
    editor.open_file(
        "a.py", CLEAN + "from sklearn.metrics import f1_score\nf1_score(y_test, model.predict(X_test))\n"
    )
    (diagnostic,) = await editor.wait_for_diagnostics("a.py")
    assert "internal error" in diagnostic.message and "a fault in a rule" in client.log_messages[0].message

    editor.change_text("a.py", LEAKY.replace(SCALE, WIDE_PREFIX + SCALE))
    assert (await editor.wait_for_diagnostics("a.py"))[0].range.start == types.Position(LEAK_INDEX, 14 + 4)
    editor.change_text("a.py", LEAKY)
    await editor.apply_action("a.py", LEAK_INDEX, "fix")
    assert not await editor.wait_for_diagnostics("a.py")
    await stop_client(client)
