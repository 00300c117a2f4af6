"""Every format shows unverified evaluations, grouped by their cause."""

import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from report_samples import MARKUP, markup_finding, rendered

from heldout.findings import Report, Verdict
from heldout.location import Location
from heldout.reports import FORMATS


def create_report(root, evaluation_count=1, reason_count=1, **fields):
    (root / "data.py").write_text("import store\nrows = store.fetch_rows\n")
    (root / "train.py").write_text("".join(f"score_{line} = metric\n" for line in range(1, 1001)))
    stopped_at = Location(str(root / "data.py"), 2, 8)
    verdicts = [
        Verdict(Location(str(root / "train.py"), index + 1), "unverified", f"cause {index % reason_count}",
                stopped_at, "Describe the loader", **fields)
        for index in range(evaluation_count)
    ]  # fmt: skip
    return Report(files=2).with_verdicts(verdicts)


@pytest.mark.parametrize("output_format", FORMATS)
def test_the_lines_the_reason_and_the_remedy_are_shown(output_format, tmp_path):
    text = rendered(output_format, create_report(tmp_path, 2), tmp_path)
    for expected in ("score_1 = metric", "score_2 = metric", "rows = store.fetch_rows", "data.py"):
        assert expected in text
    assert "cause 0" in text and "Describe the loader" in text


@pytest.mark.parametrize("output_format", sorted(set(FORMATS) - {"json"}))
def test_repeats_are_grouped(output_format, tmp_path):
    text = rendered(output_format, create_report(tmp_path, 1000), tmp_path)
    assert text.count("Describe the loader") <= 2
    assert "995 more" in text and "score_6 " not in text


@pytest.mark.parametrize("output_format", FORMATS)
def test_excused_evaluations_are_not_listed(output_format, tmp_path):
    assert "score_1" not in rendered(output_format, create_report(tmp_path, is_excused=True), tmp_path)


@pytest.mark.parametrize("output_format", ["full", "concise"])
def test_a_terminal_omits_groups_but_no_failure(output_format, tmp_path):
    text = rendered(output_format, create_report(tmp_path, 300, 30), tmp_path)
    assert "cause 29" not in text and "00 more unverified evaluations" in text
    text = rendered(output_format, create_report(tmp_path, 300, 30, is_failure=True), tmp_path)
    assert all(f"score_{line} " in text for line in range(1, 301))


def test_strict_failures_have_the_level_of_errors(tmp_path):
    report = create_report(tmp_path, is_failure=True)
    assert rendered("github", report, tmp_path).startswith("::error ")
    assert json.loads(rendered("gitlab", report, tmp_path))[0]["severity"] == "major"
    assert json.loads(rendered("sarif", report, tmp_path))["runs"][0]["results"][0]["level"] == "error"
    assert ElementTree.fromstring(rendered("junit", report, tmp_path).encode()).get("failures") == "1"


def test_json_verdicts(tmp_path):
    report = create_report(tmp_path)
    report = report.with_verdicts(
        [*report.verdicts, Verdict(Location(str(tmp_path / "train.py"), 9), "verified")]
    )
    document = json.loads(rendered("json", report, tmp_path))
    position = {"path": "train.py", "cell": None, "column": 1}
    stopped_at = {"path": "data.py", "cell": None, "line": 2, "column": 8}
    assert document["verdicts"] == [
        {**position, "line": 1, "status": "unverified", "reason": "cause 0", "stopped_at": stopped_at},
        {**position, "line": 9, "status": "verified", "reason": None, "stopped_at": None},
    ]
    assert (document["evaluations"], [at["line"] for at in document["untraced"]]) == (1, [1])


def test_user_text_stays_text(tmp_path):
    at = markup_finding(tmp_path).at
    verdict = Verdict(at, "unverified", f"{MARKUP}\n::error::x", at._replace(column=1), MARKUP)
    report = Report(assumed_disjoint=(MARKUP,)).with_verdicts([verdict])
    assert "<img" not in rendered("html", report, tmp_path)
    assert "<img" not in MarkdownIt().render(rendered("markdown", report, tmp_path))
    assert "\n::error" not in rendered("github", report, tmp_path)


def test_the_summary(tmp_path):
    report = create_report(tmp_path, is_excused=True)
    verdicts = [
        *report.verdicts,
        *(Verdict(Location("a.py", 1), status) for status in ("verified", "leaking")),
    ]
    report = report._replace(assumed_disjoint=("a.csv", "b.csv"), excluded_files=2, skipped_cells=1)
    assert rendered("concise", report.with_verdicts(verdicts), tmp_path).splitlines() == [
        "Input files assumed disjoint: `a.csv`, `b.csv`. `heldout data` compares them.",
        "No findings in what could be checked.",
        "Checked 2 files: 3 evaluations (1 verified, 1 unverified, 1 leaking), 2 files excluded, 1 cell skipped."
        " Excused 1 unverified evaluation.",
    ]
    assert "No findings." not in rendered("concise", Report().with_verdicts(verdicts[1:]), tmp_path)
