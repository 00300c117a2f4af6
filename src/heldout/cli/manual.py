"""Format the catalogue as Markdown, for `heldout rule` and docs/rules.md."""

from collections.abc import Iterable

from heldout.catalogue import EXPECT_MARKER, get_reporting_commands, read_catalogue_file, read_explanation
from heldout.fixes import FIXABLE_CODES
from heldout.rules import Rule

_EXAMPLES = (("leaky.py", "Example"), ("clean.py", "Use instead"))


def format_rule(rule: Rule, heading: str = "#") -> str:
    """Return the level, explanation and examples of `rule`."""
    facts = [f"Level: {rule.level}."]
    if commands := get_reporting_commands(rule.code):
        facts.append(f"Reported by: {commands}.")
    if rule.code in FIXABLE_CODES:
        facts.append("A fix is sometimes available.")
    blocks = [f"{heading} {rule.code} {rule.name}", " ".join(facts)]
    blocks.append(rule.explanation or read_explanation(rule.code) or f"{rule.summary}.")
    for name, title in _EXAMPLES:
        if code := read_catalogue_file(rule.code, name):
            blocks += [f"**{title}**", f"```python\n{EXPECT_MARKER.sub(f'# <- {rule.code}', code)}\n```"]
    return "\n\n".join(blocks) + "\n"


def format_manual(rules: Iterable[Rule]) -> str:
    """Return the text of docs/rules.md."""
    rules = sorted(rules, key=lambda rule: rule.code)
    table = ["| rule | level | reported by | fix | finds |", "|---|---|---|---|---|"]
    for rule in rules:
        link = f"[{rule.code} {rule.name}](#{rule.code.lower()}-{rule.name})"
        fix = "yes" if rule.code in FIXABLE_CODES else ""
        table.append(
            f"| {link} | {rule.level} | {get_reporting_commands(rule.code)} | {fix} | {rule.summary} |"
        )
    blocks = [
        "<!-- Made from rules/ by `heldout rule --all > docs/rules.md`. Do not edit. -->\n",
        "# Rules\n",
        "\n".join(table) + "\n",
        read_catalogue_file("", "terms.md") + "\n",
    ]
    return "\n".join(blocks + [format_rule(rule, "##") for rule in rules])
