"""Score and time `heldout data` on generated splits, beside the fastest peer for each kind of data.

--peers is a Python with leaklens-ml, rensa, imagehash and pyarrow. Without it, only heldout is measured.
"""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path

from timing import Command, compare

HELDOUT = Path(sys.executable).with_name("heldout")
SCRIPTS = Path(__file__).absolute().with_name("data")
PEERS = {"table": "leaklens", "text": "rensa", "images": "imagehash"}
ROW_COUNTS = {"table": 200_000, "text": 50_000, "images": 4_000}


def generate_splits(kind: str, seed: int, scale: int, parent: Path) -> Path:
    directory = parent / f"{kind}-{seed}-{scale}"
    if not (directory / "truth.json").exists():
        options = ["--seed", str(seed), "--rows", str(scale * ROW_COUNTS[kind])]
        subprocess.run([sys.executable, SCRIPTS / "make_splits.py", kind, directory, *options], check=True)
    return directory


def build_command(kind: str, directory: Path) -> Command:
    paths = (next(directory.glob(f"{split}*")) for split in ("train", "test"))
    options = [
        "--min-level",
        "note",
        "--output-format",
        "json",
        "-o",
        "report.json",
        "--matches-file",
        "matches.csv",
    ]
    return [HELDOUT, "data", *paths, *options, *(["--label-column", "label"] if kind == "table" else [])]


def format_accuracy(rows: set[str], truth: dict) -> str:
    expected = set(map(str, truth["leaked_test_rows"]))
    return f"{len(rows & expected) / max(len(rows), 1):.3f} / {len(rows & expected) / len(expected):.3f}"


def score_output(directory: Path, truth: dict) -> str:
    with (directory / "matches.csv").open(newline="") as stream:
        accuracy = format_accuracy({match["test_row"] for match in csv.DictReader(stream)}, truth)
    columns = {
        item["code"]: sorted(item["columns"])
        for item in json.loads((directory / "report.json").read_text())["findings"]
    }
    is_correct = [columns.get("HO408", []), columns.get("HO403", [])] == [
        truth["proxy_columns"],
        truth["entity_columns"],
    ]
    return accuracy if is_correct else f"{accuracy}, wrong columns"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the generated splits are kept")
    parser.add_argument("--peers", type=Path, metavar="PYTHON")
    parser.add_argument("--kinds", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of rows")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    print(
        "| data | precision / recall | time | peer | its time | wall ratio | CPU ratio |\n" + "|---" * 7 + "|"
    )
    for kind in args.kinds:
        for seed in args.seeds:
            directory = generate_splits(kind, seed, args.scale, args.directory.absolute())
            truth = json.loads((directory / "truth.json").read_text())
            commands = {"heldout": build_command(kind, directory)}
            if args.peers:
                commands["peer"] = [args.peers.absolute(), SCRIPTS / "run_peer.py", kind, directory]
            ours, *others = compare(commands, directory, args.runs).values()
            cells = [f"{kind}, seed {seed}", score_output(directory, truth), str(ours)]
            for theirs in others:
                rows = json.loads(subprocess.run(commands["peer"], capture_output=True, check=True).stdout)
                cells += [f"{PEERS[kind]} {format_accuracy(set(map(str, rows)), truth)}", str(theirs)]
                cells += [f"{ours.wall / theirs.wall:.2f}", f"{ours.cpu / theirs.cpu:.2f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
