import shutil

import pytest
from playwright.sync_api import sync_playwright
from report_samples import ODD_NAME, full_report, rendered, script_finding

from heldout.findings import Report
from heldout.reports.flow import get_primary_stage
from heldout.rules import BUILT_IN

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")

# For each red arrow, the boxes at its two ends, as the browser has laid them out.
LEAKING_ARROWS = """article => [...article.querySelectorAll('path.leak')].map(path =>
    [0, path.getTotalLength()].map(length => {
        const point = path.getPointAtLength(length);
        return [...article.querySelectorAll('svg g')].find(group => {
            const box = group.querySelector('rect').getBBox();
            return Math.abs(point.x - box.x - box.width / 2) <= box.width / 2 + 3
                && Math.abs(point.y - box.y - box.height / 2) <= box.height / 2 + 3;
        }).textContent.replace(/[\\d,]/g, '').trim();
    }).join(' > '))"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    def open_page(report):
        file = tmp_path / "report.html"
        file.write_text(rendered("html", report, tmp_path), "ascii")
        page, noticed = browser.new_page(), []
        page.on("request", lambda request: noticed.append(request.url))
        page.on("console", lambda message: noticed.append(message.text))
        page.goto(file.as_uri())
        assert noticed == [file.as_uri()]
        return page

    return open_page


def test_the_page_shows_the_report_and_keeps_user_text_as_text(show, tmp_path):
    page = show(full_report(tmp_path))
    assert page.locator("img, script, i").count() == 0
    text = page.inner_text("body")
    for expected in (ODD_NAME, '<img src=x onerror="document.title=1">', "split 75 + 25 rows", "is stale"):
        assert expected in text
    assert page.inner_text("#finding-1 li.blamed mark") == "scaler.fit_transform(X)"
    assert page.inner_text("#finding-1 dd.help") == "Split first."
    drawing, code = (page.locator(f"#finding-1 {part}").bounding_box() for part in ("svg", "ol"))
    assert drawing["x"] + drawing["width"] <= code["x"]

    page.click("nav >> text=HO201")
    assert page.url.endswith("#finding-2")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_leaking_path_is_marked(show, tmp_path):
    findings = []
    for rule in BUILT_IN:
        finding = script_finding(tmp_path)._replace(code=rule.code, level=rule.level)
        evidence = [stop for stop in finding.evidence if stop.stage != get_primary_stage(finding)]
        findings.append(finding._replace(evidence=tuple(evidence[-1:] if rule.code == "HO204" else evidence)))
    articles = show(Report(tuple(findings))).locator("article").all()
    paths = {
        rule.code: set(one.evaluate(LEAKING_ARROWS)) for rule, one in zip(BUILT_IN, articles, strict=True)
    }

    assert paths["HO101"] == {
        "Held-out rows > Preprocess", "Preprocess > Split", "Split > Training rows", "Training rows > Fit",
        "Fit > Score",
    }  # fmt: skip
    assert paths["HO104"] == {"Held-out rows > Preprocess", "Preprocess > Score"}
    assert paths["HO201"] == {"Held-out rows > Fit", "Fit > Score"}
    assert paths["HO204"] == {"All rows > Score", "Fit > Score"}
    assert paths["HO301"] == {"Held-out rows > Score", "Score > Choose", "Choose > Fit"}
    assert {code for code, path in paths.items() if not path} == {
        rule.code for rule in BUILT_IN if rule.level == "note"
    }
