"""Run the fastest peer on a directory of make_splits.py, and print the leaked test rows as JSON.

Usage: run_peer.py {table,text,images} DIRECTORY
"""

import json
import re
import sys
from pathlib import Path

SPLITS = ("train", "test")


def run_leaklens(directory: Path) -> list[int]:
    import pandas as pd
    from leaklens.leakage import single_feature_leaks

    train, test = (pd.read_parquet(directory / f"{split}.parquet").drop(columns="id") for split in SPLITS)
    single_feature_leaks(train, "label", 0.95)
    # Its split_overlap returns only a count; these are the rows that it counts.
    train_hashes, test_hashes = (pd.util.hash_pandas_object(table, index=False) for table in (train, test))
    return test.index[test_hashes.isin(set(train_hashes))].tolist()


def build_shingles(line: str) -> list[str]:
    text = json.loads(line)["text"]
    words = re.findall(r"\w+", text.lower())
    return list(map(" ".join, zip(words, words[1:], words[2:], strict=False))) or [text]


def run_rensa(directory: Path) -> list[int]:
    from rensa import RMinHash, RMinHashLSH

    train, test = (
        RMinHash.from_token_sets(
            map(build_shingles, (directory / f"{split}.jsonl").open()), num_perm=128, seed=42
        )
        for split in SPLITS
    )
    index = RMinHashLSH(threshold=0.8, num_perm=128, num_bands=16)
    index.insert_many(train)
    return [
        row
        for row, sketch in enumerate(test)
        if any(sketch.jaccard(train[match]) >= 0.8 for match in index.query(sketch))
    ]


def run_imagehash(directory: Path) -> list[str]:
    import imagehash
    import numpy as np
    from PIL import Image

    paths = [sorted((directory / split).iterdir()) for split in SPLITS]
    train, test = (
        np.packbits([imagehash.phash(Image.open(path)).hash.ravel() for path in side], axis=1).view(np.uint64)
        for side in paths
    )
    return [
        path.name
        for path, code in zip(paths[1], test, strict=True)
        if np.bitwise_count(code ^ train).min() <= 4
    ]


if __name__ == "__main__":
    run = {"table": run_leaklens, "text": run_rensa, "images": run_imagehash}[sys.argv[1]]
    print(json.dumps(run(Path(sys.argv[2]))))
