"""Seeded tables, texts and images for the tests of `heldout data`."""

import numpy as np
import pandas as pd
from PIL import Image

import heldout


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "height": rng.normal(170, 10, row_count).round(3),
            "income": rng.lognormal(10, 0.5, row_count).round(2),
            "ratio": rng.random(row_count).round(5),
            "balance": rng.normal(0, 5000, row_count).round(2),
            "age": rng.integers(18, 90, row_count),
            "city": rng.choice(["Zürich", "Lyon", "Málaga", "Graz", "Gent"], row_count),
        }
    )
    return table.assign(label=(table["ratio"] + rng.normal(0, 0.5, row_count) > 0.5).astype(int))


def make_texts(count, seed, word_count=40):
    words = np.random.default_rng(seed).zipf(1.15, (count, word_count)) % 5000
    return [" ".join(map("w{}".format, row)) for row in words]


def make_image(seed, size=(80, 64)):
    pixels = np.random.default_rng(seed).integers(0, 256, (9, 11, 3), np.uint8)
    return Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)


def prepend_rows(rows, table):
    return pd.concat([rows, table], ignore_index=True)


def list_pairs(audit):
    return sorted({match[:2] for match in audit.matches})


def find_codes(train, test, **options):
    audit = heldout.audit_data(train, test, **options)
    assert not audit.problems
    return {finding.code: finding for finding in audit.findings}
