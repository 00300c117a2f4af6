"""Apply `heldout check --fix` to a copy of some directories, and count the findings that it removes."""

import argparse
import hashlib
import json
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

TIMEOUT_SECONDS = 3600
PREPROCESSING_CODES = ("HO1", "HO202")


def list_findings(directory: Path, *arguments: str) -> list[dict]:
    command = ["heldout", "check", "--no-cache", "--isolated", "--output-format", "json", *arguments]
    process = subprocess.run(command, cwd=directory, capture_output=True, timeout=TIMEOUT_SECONDS)
    return [finding for finding in json.loads(process.stdout)["findings"] if finding["level"] != "note"]


def is_reserved(path: str) -> bool:
    """A third of the files, by a hash of their path. Nobody reads these while working on the fixes."""
    return int(hashlib.sha256(path.encode()).hexdigest(), 16) % 3 == 0


def print_counts(label: str, before: list[dict], after: list[dict]) -> None:
    removed = Counter(finding["path"] for finding in before) - Counter(finding["path"] for finding in after)
    offered_count = sum(finding["fixable"] for finding in before)
    share = removed.total() / max(len(before), 1)
    print(f"| {label} | {len(before)} | {offered_count} | {removed.total()} ({share:.0%}) |")


def run_programs(directory: Path, paths: set[str]) -> None:
    for path in sorted(paths):
        command = ["heldout", "run", "--isolated", "--output-format", "concise", path]
        process = subprocess.run(
            command, cwd=directory, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
        print(path, f"fails:\n{process.stderr[-2000:]}" if process.returncode else "runs without a finding")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument(
        "--run", action="store_true", help="execute each fixed file; only for code that you trust"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        copy = Path(shutil.copytree(arguments.directory, Path(temporary_directory, "copy")))
        before = list_findings(copy)
        fixable_paths = {finding["path"] for finding in before if finding["fixable"]}
        after = [finding for finding in before if finding["path"] not in fixable_paths]
        remaining = list_findings(copy, "--fix", "--", *fixable_paths) if fixable_paths else []
        after += [finding for finding in remaining if finding["path"] in fixable_paths]

        print("| findings | count | fix offered | removed by `--fix` |\n|---|---|---|---|")
        selections = {
            "all": lambda finding: True,
            "HO1 and HO202": lambda finding: finding["code"].startswith(PREPROCESSING_CODES),
            "the same, in the reserved third": lambda finding: (
                finding["code"].startswith(PREPROCESSING_CODES) and is_reserved(finding["path"])
            ),
        }
        for code in sorted({finding["code"] for finding in before}):
            selections[code] = lambda finding, code=code: finding["code"] == code
        for label, is_selected in selections.items():
            print_counts(label, [*filter(is_selected, before)], [*filter(is_selected, after)])
        clean_paths = fixable_paths - {finding["path"] for finding in after}
        print(
            f"\nFiles that have no finding left: {len(clean_paths)} of {len({one['path'] for one in before})}."
        )
        if arguments.run:
            run_programs(copy, clean_paths)


if __name__ == "__main__":
    main()
