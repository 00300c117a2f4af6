"""The catalogue: each built-in rule's explanation and examples."""

import re

from heldout.libraries import CATALOGUE

EXPECT_MARKER = re.compile(r"# expect: HO\d+( runtime)?")
_DATA_CODES = frozenset({"HO402", "HO403", "HO404", "HO405", "HO406", "HO407", "HO408"})


def read_catalogue_file(code: str, name: str) -> str:
    """Return "" for a plugin's rule."""
    file = CATALOGUE / code / name
    return file.read_text("utf-8").strip() if file.is_file() else ""


def read_explanation(code: str) -> str:
    """Return Markdown whose first paragraph says what the rule finds."""
    return read_catalogue_file(code, "README.md")


def get_reporting_commands(code: str) -> str:
    """Return the commands that can report a built-in rule."""
    marker = EXPECT_MARKER.search(read_catalogue_file(code, "leaky.py"))
    commands = "" if marker is None else "run" if marker[1] else "check, run"
    return f"{commands}, data" if code in _DATA_CODES else commands
