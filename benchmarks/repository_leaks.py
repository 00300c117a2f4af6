"""Count the leaks of a manifest that `heldout check` reports. A leak with `edits` is planted first."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

TIMEOUT_SECONDS = 300


def check_out(clone: Path, commit: str, output_directory: Path) -> None:
    """Write the files of `commit` without changing the index or the work tree of `clone`."""
    archive = subprocess.run(["git", "-C", clone, "archive", commit], capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", output_directory], input=archive.stdout, check=True)


def plant_leak(directory: Path, edits: list[dict]) -> None:
    # From the end of each line, so that the columns of the other edits stay valid.
    for edit in sorted(edits, key=lambda edit: -edit["column_start"]):
        path = directory / edit["path"]
        lines = path.read_text(newline="").split("\n")
        characters = list(lines[edit["line"] - 1])
        characters[edit["column_start"] : edit["column_end"]] = edit["replacement"]
        lines[edit["line"] - 1] = "".join(characters)
        path.write_text("\n".join(lines), newline="")


def list_findings(directory: Path) -> list[dict]:
    command = ["heldout", "check", "--no-cache", "--isolated", "--output-format", "json"]
    process = subprocess.run(command, cwd=directory, capture_output=True, timeout=TIMEOUT_SECONDS)
    return [finding for finding in json.loads(process.stdout)["findings"] if finding["level"] != "note"]


def count_matches(findings: list[dict], leak: dict) -> int:
    """Count the findings of the leak's family of rules, in its `paths` if it names any."""
    related = (finding for finding in findings if finding["code"][:3] == leak["rule"][:3])
    return sum("paths" not in leak or finding["path"] in leak["paths"] for finding in related)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("clones", type=Path, help="a directory of git clones, each named OWNER+NAME")
    arguments = parser.parse_args()
    leaks = [json.loads(line) for line in arguments.manifest.read_text().splitlines()]
    found_count = 0
    for leak in leaks:
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            check_out(arguments.clones / leak["repo"].replace("/", "+"), leak["commit"], directory)
            unedited = list_findings(directory)
            is_found = count_matches(unedited, leak) > 0
            if "edits" in leak:
                plant_leak(directory, leak["edits"])
                is_found = count_matches(list_findings(directory), leak) > count_matches(unedited, leak)
        found_count += is_found
        print("found " if is_found else "missed", leak["rule"], leak["repo"], flush=True)
        for finding in unedited:
            print(f"  unedited: {finding['code']} {finding['path']}:{finding['line']}")
    print(f"found {found_count} of {len(leaks)}")


if __name__ == "__main__":
    main()
