import re
from pathlib import Path

from heldout.cli import main
from heldout.libraries import EFFECTS, MEANINGS, TRAITS

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_relative_link_has_a_target():
    broken_links = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", read_prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append((page.name, link))
    assert broken_links == []


def test_the_readme_shows_a_real_finding(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    readme = Path("README.md").read_text("utf-8")
    command, expected = re.search(r"^\$ heldout (.*?)\n(.*?)```", readme, re.DOTALL | re.MULTILINE).groups()
    assert main([*command.split(), "--no-cache"]) == 1
    assert capsys.readouterr().out.startswith(expected)


def test_every_term_of_a_library_model_is_documented():
    documented_terms = set(re.findall(r"`(\w+)`", read_prose(ROOT / "docs/library_models.md")))
    assert (EFFECTS | MEANINGS | TRAITS) - documented_terms == set()
