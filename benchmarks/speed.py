"""Time heldout beside its peers, and print Markdown tables. Needs Linux or macOS.

The peers are `leaklens` (leaklens-ml), `mlguard-lint` and `splitguard`. They are looked for in --peers and on
PATH, and splitguard in the Python of --peers. A peer that is missing is left out, and named.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from inputs import GROWTH, IMPORTS, LEAK, LOAD, SCORE, package_modules, script_lines
from timing import Command, compare, once

HELDOUT = Path(sys.executable).with_name("heldout")
JSON = ("--output-format", "json")
COLD = (HELDOUT, "check", "--no-cache")
FORMATS = ("full", "concise", "json", "sarif", "github", "gitlab", "junit", "markdown", "html")
HOOK = (HELDOUT, "check", "--force-exclude")
CHANGED_FILE_COUNT = 15
RUN_UNDER_SPLITGUARD = "import runpy, sys, splitguard.auto; runpy.run_path(sys.argv[1], run_name='__main__')"


def table(title: str) -> None:
    print(f"\n## {title}\n\n| work | measured | reference | wall ratio | CPU ratio |\n|---|---|---|---|---|")


def format_comparison(ours: Command, name: str, reference: Command, directory: Path, runs: int) -> str:
    if not shutil.which(reference[0]):
        return f"{compare({'ours': ours}, directory, runs)['ours']} | {name}: not installed | |"
    mine, theirs = compare({"ours": ours, name: reference}, directory, runs).values()
    return f"{mine} | {name}: {theirs} | {mine.wall / theirs.wall:.2f} | {mine.cpu / theirs.cpu:.2f}"


def row(work: str, ours: Command, name: str, reference: Command, directory: Path, runs: int) -> None:
    print(f"| {work} | {format_comparison(ours, name, reference, directory, runs)} |", flush=True)


def directories(args: argparse.Namespace, scratch: Path) -> None:
    table("Directories")
    for corpus in args.corpus:
        work = f"{sum(path.suffix in ('.py', '.ipynb') for path in corpus.rglob('*'))} files"
        cold = (*COLD, *JSON, corpus)
        row(
            f"{work}, no cache",
            cold,
            "leaklens",
            ("leaklens", "--scan", corpus, "--json"),
            scratch,
            args.runs,
        )
        warm = (HELDOUT, "check", "--cache-dir", scratch / "cache", *JSON, corpus)
        once(warm, scratch)
        row(f"{work}, cached", warm, "no cache", cold, scratch, args.runs)


def start(args: argparse.Namespace, scratch: Path) -> None:
    table("One short script")
    peer = ("mlguard-lint", "short.py", "--format", "json")
    for kind, code in (("clean", LOAD + SCORE), ("with a leak", LEAK)):
        (scratch / "short.py").write_text(IMPORTS + code)
        row(f"{kind}, no cache", (*COLD, *JSON, "short.py"), "mlguard-lint", peer, scratch, args.runs * 10)
    hook = (*HOOK, "short.py")
    once(hook, scratch)
    row("the hook's command, cached", hook, "mlguard-lint", peer, scratch, args.runs * 10)


def time_hook(args: argparse.Namespace, scratch: Path) -> None:
    print("\n## The hook on one changed file, warm cache, over one short script without a cache\n")
    print(
        "| repository | changed files | median ratio | ratios above 3 | highest ratio |\n|---|---|---|---|---|"
    )
    (scratch / "short.py").write_text(IMPORTS + LEAK)
    (generated := scratch / "generated").mkdir()
    package_modules(generated, 300)
    copies = [path.copy_into(scratch, follow_symlinks=False) for path in args.hook_repository]
    for repository in (generated, *copies):
        (repository / "pyproject.toml").touch()
        once((HELDOUT, "check"), repository)
        files = sorted(file for file in repository.rglob("*.py") if not file.is_symlink())
        ratios = []
        for file in random.Random(0).sample(files, min(len(files), CHANGED_FILE_COUNT)):
            file.write_bytes(file.read_bytes() + b"\nCHANGED = 1\n")
            ratios.append(once((*HOOK, file), repository).wall / once((*COLD, "short.py"), scratch).wall)
        figures = (
            f"{statistics.median(ratios):.2f} | {sum(ratio > 3 for ratio in ratios)} | {max(ratios):.2f}"
        )
        print(f"| {repository.name}, {len(files)} modules | {len(ratios)} | {figures} |", flush=True)


def time_repositories(args: argparse.Namespace, scratch: Path) -> None:
    table("Repositories, no cache")
    report = scratch / "report.json"
    for repository in args.repository:
        ours, peer = (*COLD, *JSON, "--output-file", report, "."), ("leaklens", "--scan", ".", "--json")
        figures = format_comparison(ours, "leaklens", peer, repository, args.runs)
        statuses = [verdict["status"] for verdict in json.loads(report.read_bytes())["verdicts"]]
        decided_count = len(statuses) - statuses.count("unverified")
        share = f"{decided_count} of {len(statuses)} evaluations ({decided_count / (len(statuses) or 1):.0%})"
        print(f"| {repository.name}: {share} verified or leaking | {figures} |", flush=True)


def growth(args: argparse.Namespace, scratch: Path) -> None:
    table("Growth")
    for make, size in GROWTH.items():
        large, small = (scratch / f"{make.__name__}{part}" for part in ("", "-tenth"))
        for directory, units in ((large, size), (small, size // 10)):
            directory.mkdir()
            make(directory, units)
        work = f"{size} {make.__name__.removeprefix('write_').replace('_', ' ')}"
        row(work, (*COLD, *JSON, large), "a tenth", (*COLD, *JSON, small), scratch, args.runs)


def output(args: argparse.Namespace, scratch: Path) -> None:
    table("Formats and fixes")
    for lines in (12, 600, 5000):
        script_lines(scratch, lines)
        check = (*COLD, "script.py")
        for flags in (*(("--output-format", name) for name in FORMATS), ("--diff",)):
            row(
                f"{lines} lines, `{' '.join(flags)}`",
                (*check, *flags),
                "json",
                (*check, *JSON),
                scratch,
                args.runs,
            )


def run(args: argparse.Namespace, scratch: Path) -> None:
    table("Auditing a run")
    python = (args.peers and shutil.which("python", path=args.peers)) or sys.executable
    has_splitguard = subprocess.run([python, "-c", "import splitguard"], capture_output=True).returncode == 0
    for workload in sorted(args.workloads.glob("*.py")):
        plain = (sys.executable, workload)
        row(f"{workload.stem}, heldout", (HELDOUT, "run", workload), "plain", plain, scratch, args.runs)
        if has_splitguard:
            guarded = (python, "-c", RUN_UNDER_SPLITGUARD, workload)
            row(f"{workload.stem}, splitguard", guarded, "plain", (python, workload), scratch, args.runs)
        else:
            print(f"| {workload.stem}, splitguard | not installed | | | |")
    (scratch / "test_nothing.py").write_text("def test_nothing():\n    pass\n")
    pytest = (sys.executable, "-m", "pytest", "test_nothing.py")
    row("pytest, plugin off", pytest, "plugin blocked", (*pytest, "-p", "no:heldout"), scratch, args.runs * 3)


def main() -> None:
    parts = {part.__name__: part for part in (directories, start, growth, output, run)}
    parts |= {"hook": time_hook, "repositories": time_repositories}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="extend", nargs="+", choices=parts, help="default: every part")
    parser.add_argument(
        "--corpus", type=resolved, action="append", default=[], help="a directory of real files"
    )
    for flag, summary in (
        ("--repository", "checkouts to check whole"),
        ("--hook-repository", "checkouts of which copies are changed, besides a generated one"),
    ):
        parser.add_argument(flag, type=resolved, action="extend", nargs="+", default=[], help=summary)
    parser.add_argument("--workloads", type=resolved, default=resolved(__file__).parent / "workloads")
    parser.add_argument("--peers", type=resolved, help="the directory that holds the peers' commands")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if args.peers:
        os.environ["PATH"] = f"{args.peers}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    for name in args.only or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](args, Path(scratch))


def resolved(path: str) -> Path:
    return Path(path).resolve()


if __name__ == "__main__":
    main()
