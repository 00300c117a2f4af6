import json
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt
from report_samples import MARKUP, ODD_NAME, full_report, markup_finding, rendered, script_finding

from heldout.findings import Report
from heldout.reports.line_hashes import hash_lines

SARIF_SCHEMA = json.loads((Path(__file__).parent / "sarif_schema/sarif-schema-2.1.0.json").read_bytes())


@pytest.fixture
def report(tmp_path):
    return full_report(tmp_path)


@pytest.fixture
def raw_line(report, tmp_path):
    """The line of the notebook's JSON that holds the blamed code."""
    lines = (tmp_path / "book.ipynb").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if "model.fit" in line)


def test_sarif_is_valid(report, tmp_path):
    outside = rendered("sarif", report, tmp_path / "elsewhere")
    for text in (rendered("sarif", report, tmp_path), rendered("sarif", Report(), tmp_path), outside):
        jsonschema.Draft7Validator(SARIF_SCHEMA).validate(json.loads(text))
    assert (tmp_path / "train.py").as_uri() in outside


def test_sarif_has_what_github_needs(report, raw_line, tmp_path):
    (run,) = json.loads(rendered("sarif", report, tmp_path))["runs"]
    for rule in run["tool"]["driver"]["rules"]:
        assert 0 < len(rule["fullDescription"]["text"]) <= 1000
        assert "How to fix it" in rule["help"]["text"] or rule["id"] == "unverified"
    script, notebook, odd, unverified = run["results"]
    assert (unverified["ruleId"], unverified["level"]) == ("unverified", "note")
    flow = script["codeFlows"][0]["threadFlows"][0]["locations"]
    assert [stop["location"]["physicalLocation"]["region"]["startLine"] for stop in flow] == [2, 3, 7, 8]
    assert notebook["locations"][0]["physicalLocation"]["region"] == {
        "startLine": raw_line,
        "endLine": raw_line,
    }
    assert notebook["message"]["text"].startswith("Cell 2, line 2: ")
    uri = odd["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert unquote(uri) == ODD_NAME and not set(uri) & set(" :#<é")
    assert "{{0}}" in odd["message"]["text"] and "[a](b)" not in odd["message"]["text"]


def test_fingerprints_survive_moves_and_tell_twins_apart(tmp_path):
    def fingerprints(directory, shift, name="train.py"):
        (root := tmp_path / directory).mkdir()
        report = Report((script_finding(root, name, shift),) * 2)
        results = json.loads(rendered("sarif", report, root))["runs"][0]["results"]
        found = [entry["fingerprint"] for entry in json.loads(rendered("gitlab", report, root))]
        assert found == [result["partialFingerprints"]["heldout/v1"] for result in results]
        return found

    first = fingerprints("a", 0)
    assert len(set(first)) == 2
    assert fingerprints("b", 7) == first
    assert not set(fingerprints("c", 0, "other.py")) & set(first)


def test_github(report, raw_line, tmp_path):
    script, notebook, odd, unverified, problem, *closing = rendered("github", report, tmp_path).splitlines()
    title = "title=heldout HO101 (fit-before-split)"
    assert script.startswith(f"::warning {title},file=train.py,line=2,col=5,endColumn=28::train.py:2:5: ")
    assert f",file=book.ipynb,line={raw_line}::book.ipynb:cell 2:2:1: " in notebook
    assert odd.startswith("::notice ") and ",file=a%2C b%3A <i>é#1%25.py," in odd
    assert "100%250A" in odd
    assert unverified.startswith("::notice title=heldout (unverified),file=train.py,line=8,")
    assert problem.startswith("::error title=heldout (not-analysed),file=old.py,line=3::")
    assert len(closing) == 3


def test_github_gives_no_columns_for_several_lines(tmp_path):
    finding = script_finding(tmp_path)
    text = rendered("github", Report((finding._replace(at=finding.evidence[0].at),)), tmp_path)
    assert ",file=train.py,line=3,endLine=5::" in text


def test_gitlab(report, raw_line, tmp_path):
    entries = json.loads(rendered("gitlab", report, tmp_path))
    assert [(entry["check_name"], entry["severity"]) for entry in entries] == [
        ("HO101", "major"), ("HO201", "critical"), ("HO305", "info"), ("not-analysed", "major"),
        ("unverified", "info"),
    ]  # fmt: skip
    assert entries[1]["location"] == {"path": "book.ipynb", "lines": {"begin": raw_line}}
    assert entries[1]["description"].startswith("Cell 2, line 2: HO201")
    assert json.loads(rendered("gitlab", Report(), tmp_path)) == []


def test_junit(report, raw_line, tmp_path):
    root = ElementTree.fromstring(rendered("junit", report, tmp_path, colour=True).encode())
    assert root.attrib == {"name": "heldout", "tests": "6", "failures": "2", "errors": "1", "skipped": "2"}
    assert root.find(".//testcase[@file='book.ipynb']").get("line") == str(raw_line)
    assert [case.get("file") for case in root.findall(".//skipped/..")] == ["train.py", ODD_NAME]
    assert MARKUP.replace("\x1b", r"\x1b") in root.find(".//skipped").text
    assert ElementTree.fromstring(rendered("junit", Report(), tmp_path).encode()).get("tests") == "1"


@pytest.mark.parametrize(
    "message", [None, "`a` <b>`` `<b>`@x`<b>`", "- [x] ~~a~~ | &amp; \\`<b>` ![i](u) <https://a.invalid>"]
)
def test_markdown_keeps_user_text_as_text(message, tmp_path):
    finding = markup_finding(tmp_path)
    finding = finding._replace(message=message or finding.message)
    text = rendered("markdown", Report((finding,), notices=(finding.message,)), tmp_path)
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    inline = [child for block in blocks for child in block.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert "html_block" not in {block.type for block in blocks}
    assert sum(child.type == "strong_open" for child in inline) == 4
    assert not any("@" in child.content or "://" in child.content for child in inline if child.type == "text")
    (fence,) = (block for block in blocks if block.type == "fence")
    assert "onerror" in fence.content


def test_markdown_fits_a_job_summary(tmp_path):
    finding = script_finding(tmp_path)._replace(why="word " * 2000)
    text = rendered("markdown", Report((finding,) * 200), tmp_path)
    assert len(text.encode()) < 2**20
    assert f"And {200 - text.count('### warning')} more findings" in text


def test_sarif_is_unsuccessful_exactly_when_it_has_an_error_notification(report, tmp_path):
    for problems, expected in ((report.problems, False), ((), True)):
        (run,) = json.loads(rendered("sarif", report._replace(problems=problems), tmp_path))["runs"]
        (invocation,) = run["invocations"]
        levels = {notification["level"] for notification in invocation["toolExecutionNotifications"]}
        assert invocation["executionSuccessful"] is expected is ("error" not in levels)


def test_sarif_hashes_the_line_on_disk(report, raw_line, tmp_path):
    (tmp_path / ODD_NAME).unlink()
    results = json.loads(rendered("sarif", report, tmp_path))["runs"][0]["results"]
    script, notebook, deleted, _ = (
        result["partialFingerprints"]["primaryLocationLineHash"] for result in results
    )
    assert script == hash_lines((tmp_path / "train.py").read_bytes(), {2})[2]
    assert notebook == hash_lines((tmp_path / "book.ipynb").read_bytes(), {raw_line})[raw_line]
    assert deleted.endswith(":1")


# The expected values are those of GitHub's upload action.
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", {1: "c129715d7a2bc9a3:1"}),
        (b"a\r\nb\r\tc \nd", {1: "271789c17abda88f:1", 3: "180aee12dab6264:1"}),
        (b"Lorem ipsum dolor sit amet.\n" * 10, {6: "a7f2ff13bc495cf2:6", 7: "a7f2ff1481e87703:1"}),
    ],
)
def test_line_hashes_equal_githubs(content, expected):
    assert hash_lines(content, {*expected, 99}) == expected


def test_a_line_hash_covers_100_utf16_code_units():
    def hash_with_prefix(emoji_count):
        return {hash_lines(("😀" * emoji_count + suffix).encode(), {1})[1] for suffix in "ab"}

    assert (len(hash_with_prefix(49)), len(hash_with_prefix(50))) == (2, 1)
