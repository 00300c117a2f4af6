"""The diagram of each program in the HTML report."""

import shutil
from pathlib import Path

import pytest
from check_support import CALLER, CLEAN, HELPER, IMPORTS, LOAD, run_command, write_files
from run_support import audit_text, build_program

from heldout.checking import check_paths
from heldout.rendering import render
from heldout.settings import SettingsFinder

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
SEARCH = """\
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GridSearchCV
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=20, random_state=0)
scaler = StandardScaler().fit(X_train)
search = GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=2)
search.fit(scaler.transform(X_train), y_train)
predicted = search.predict(scaler.transform(X_test))
print(accuracy_score(y_test, predicted), f1_score(y_test, predicted))
"""
PIPELINE = {
    "prepare.py": IMPORTS
    + 'train, test = train_test_split(pd.read_csv("raw.csv"))\ntrain.to_csv("train.csv")\ntest.to_csv("test.csv")\n',
    "score.py": IMPORTS
    + 'a, b = pd.read_csv("train.csv"), pd.read_csv("test.csv")\n'
    + 'LogisticRegression().fit(a[["x"]], a["y"]).score(b[["x"]], b["y"])\n',
}
# Pairs of boxes that overlap, and boxes whose text is wider than they are.
LAYOUT_FAULTS = """section => [...section.querySelectorAll('svg')].flatMap(svg => {
    const nodes = [...svg.querySelectorAll('.node')], frame = svg.getBoundingClientRect();
    const boxes = nodes.map(node => node.querySelector('rect').getBoundingClientRect());
    return nodes.filter((node, index) => {
        const box = boxes[index];
        return box.right > frame.right || box.bottom > frame.bottom
            || [...node.querySelectorAll('text')].some(text => text.getBBox().width > box.width)
            || boxes.slice(index + 1).some(other => other.left < box.right && box.left < other.right
                && other.top < box.bottom && box.top < other.bottom);
    }).map(node => node.textContent);
})"""

pytestmark = pytest.mark.usefixtures("project")


def build_report(files, **options):
    write_files(files)
    return check_paths([Path.cwd()], SettingsFinder(), **{"with_diagrams": True} | options).report


def describe_nodes(diagram):
    """Each event is followed by the title of its rows."""
    titles = {node.lane: node.title for node in diagram.nodes if node.kind == "rows"}
    return [
        " ".join(filter(None, (node.kind, node.title, node.code, node.status, f"@{titles.get(node.lane)}")))
        for node in diagram.nodes
        if node.kind != "rows"
    ]


def list_search_nodes(source):
    return [
        f"split at random @{source}",
        "step scaler @X_train",
        "split into folds @X_train",
        "fit search @training folds",
        "evaluation search verified @held-out fold",
        "choice the best candidate @held-out fold",
        "fit search @X_train",
        "evaluation search verified @X_test",
    ]


def test_the_protocol_of_a_clean_program_is_drawn():
    program = IMPORTS + LOAD + SEARCH.replace("StandardScaler().fit(", "StandardScaler()\nscaler.fit(")
    (diagram,) = build_report({"train.py": program}).diagrams
    assert describe_nodes(diagram) == list_search_nodes("data.csv")
    assert diagram.nodes[-1].detail == "accuracy_score, f1_score"


def test_a_diagram_is_made_only_on_request_and_not_from_the_cache():
    assert build_report({"train.py": CLEAN}, with_diagrams=False).diagrams == ()
    assert len(build_report({}).diagrams) == len(build_report({}).diagrams) == 1
    assert build_report({}, with_diagrams=False).diagrams == ()
    imports = run_command("check", "--no-cache", python=("-X", "importtime")).stderr
    assert "heldout.rules.engine" in imports and "heldout.rules.diagram" not in imports


def test_a_helper_is_blamed_only_in_the_program_that_misuses_it():
    correct = CALLER.replace("X = prepare(X)\n", "").replace("fit(X_train", "fit(prepare(X_train)")
    leaky, clean = build_report({"helper.py": HELPER, "a.py": CALLER, "b.py": correct}).diagrams
    assert "step StandardScaler HO101 @data.csv" in describe_nodes(leaky)
    assert "step StandardScaler @X_train" in describe_nodes(clean)
    assert (leaky.nodes[-1].status, clean.nodes[-1].status) == ("leaking", "verified")


def test_a_pipeline_has_one_diagram():
    (diagram,) = build_report(PIPELINE).diagrams
    assert [Path(stage).name for stage in diagram.earlier_stages] == ["prepare.py"]
    assert describe_nodes(diagram)[:3] == [
        "split at random @raw.csv",
        "file train.csv @train",
        "file test.csv @test",
    ]


def test_an_evaluation_that_was_not_followed_is_drawn_as_unverified():
    program = CLEAN + "from sklearn.metrics import f1_score\nimport vendor\nf1_score(y, vendor.run())\n"
    (diagram,) = build_report({"train.py": program}).diagrams
    assert [node.status for node in diagram.nodes if node.kind == "evaluation"] == ["verified", "unverified"]


def test_a_run_adds_row_counts_and_no_values(audit_environment):
    rows = "".join(f"{index * 7919 % 101}.4321,{index % 2}\n" for index in range(100))
    write_files({"data.csv": f"x,label\n{rows}"})
    report = audit_text(build_program(LOAD + SEARCH), source=True, output_format="html")
    (diagram,) = report.diagrams
    assert describe_nodes(diagram) == list_search_nodes("data.csv")
    counts = [node.detail for node in diagram.nodes if node.kind == "rows"]
    assert counts == ["100 rows", "80 rows", "20 rows", "40 rows", "40 rows"]
    assert "4321" not in render(report, "html")


def test_a_run_draws_resampled_rows_as_their_source(audit_environment):
    program = build_program("""
        from imblearn.over_sampling import SMOTE
        from sklearn.datasets import make_classification
        X, y = SMOTE().fit_resample(*make_classification(100, weights=[0.8], flip_y=0, random_state=0))
        SPLIT
        LogisticRegression().fit(X_train, y_train).score(X_test, y_test)
    """)
    (diagram,) = audit_text(program, source=True, output_format="html").diagrams
    assert [(node.kind, node.code) for node in diagram.nodes[:3]] == [
        ("rows", ""),
        ("resample", "HO202"),
        ("split", ""),
    ]


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.slow
def test_the_page_of_a_large_project_is_readable(project):
    from playwright.sync_api import sync_playwright

    long_program = CLEAN + "".join(
        f"model_with_a_long_name_{index} = LogisticRegression().fit(X_train, y_train)\n"
        f"model_with_a_long_name_{index}.score(X_train, y_train)\n"
        for index in range(90)
    )
    markup = IMPORTS + LOAD.replace("data.csv", "<img src=x>.csv") + SEARCH
    files = {f"z{index}.py": CLEAN for index in range(30)} | PIPELINE
    write_files(files | {"a.py": long_program, "b.py": markup, "helper.py": HELPER, "leak.py": CALLER})
    run_command("check", "--output-format", "html", "--output-file", "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.goto((project / "report.html").as_uri())
        summaries = page.locator("#programs summary").all_inner_texts()
        assert (len(summaries), summaries[0].split()) == (34, ["leak.py", "leaking"])
        assert page.locator("#programs details[open]").count() == 4
        page.click("#programs .blamed")
        assert "prepare(X)" in page.inner_text(":target")

        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert page.locator("#programs").evaluate(LAYOUT_FAULTS) == []
        text = page.locator("#programs").text_content()
        assert "<img src=x>.csv" in text and page.locator("img").count() == 0
        assert "later nodes" in text
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
