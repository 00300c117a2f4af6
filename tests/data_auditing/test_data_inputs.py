"""Each format and container gives the same pairs, and bad input gets a message that names its cause."""

import gzip
import io
import json
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from data_support import find_codes, list_pairs, make_image, make_table, prepend_rows

import heldout

TRAIN = make_table(200, 0).assign(day=pd.date_range("2024-01-01", periods=200))
TEST = prepend_rows(TRAIN[-10:], make_table(40, 1).assign(day=pd.date_range("2025-01-01", periods=40)))
COPIED_PAIRS = [(row, 190 + row) for row in range(10)]
CSV = TEST.to_csv(index=False)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_text(text, encoding="utf-8"):
    return lambda path: path.write_bytes(text.encode(encoding))


def write_parts(path):
    path.mkdir()
    for start in (0, 25):
        TEST[start : start + 25].to_parquet(path / f"part-{start:02}.parquet", index=False)
    (path / "_SUCCESS").touch()


WRITERS = {
    "plain.csv": write_text(CSV),
    "excel.csv": write_text(
        TEST.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y", lineterminator="\r\n"),
        "cp1252",
    ),
    "title.csv": write_text("\ufeffSales report,,,,,,,\n\n" + CSV),
    "unicode.txt": write_text(TEST.to_csv(index=False, sep="\t", date_format="%m/%d/%Y"), "utf-16"),
    "thousands.csv": write_text(
        TEST.assign(balance=TEST["balance"].map("{:,.2f} €".format)).to_csv(index=False)
    ),
    "renamed.tsv": write_text(TEST.iloc[:, ::-1].rename(columns=str.upper).to_csv(index=False, sep="\t")),
    "compressed.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "archive.csv.zip": lambda path: TEST.to_csv(path, index=False),
    "table.parquet": lambda path: TEST.astype({"city": "category"}).to_parquet(path),
    "table.feather": TEST.to_feather,
    "table.jsonl": lambda path: TEST.to_json(path, orient="records", lines=True, date_format="iso"),
    "parts": write_parts,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_result(name):
    WRITERS[name](Path(name))
    audit = heldout.audit_data(TRAIN, name, label_column="label", time_column="day")
    assert not audit.problems and [finding.code for finding in audit.findings] == ["HO402", "HO404"]
    assert list_pairs(audit) == COPIED_PAIRS and "9 of 50 rows" in audit.findings[1].message


def save_array(rows, name):
    np.save(name, rows.to_numpy())
    return f"{name}.npy"


def save_without_header(rows, name):
    rows.to_csv(f"{name}.csv", header=False, index=False)
    return f"{name}.csv"


CONTAINERS = {
    "array": lambda rows, name: rows.to_numpy(),
    "array with labels": lambda rows, name: (rows.to_numpy()[:, :-1], rows["label"]),
    "records": lambda rows, name: rows.to_dict("records"),
    "lists": lambda rows, name: rows.to_numpy().tolist(),
    "arrow": lambda rows, name: pa.Table.from_pandas(rows, preserve_index=False),
    "vectors": lambda rows, name: pd.DataFrame({"embedding": list(rows.to_numpy())}),
    "polars": lambda rows, name: pytest.importorskip("polars").from_pandas(rows),
    "sparse": lambda rows, name: pytest.importorskip("scipy.sparse").csr_array(rows.to_numpy()),
    "npy": save_array,
    "no header": save_without_header,
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_pairs(convert):
    train, test = (convert(rows.select_dtypes("number"), name) for rows, name in ((TRAIN, "a"), (TEST, "b")))
    assert list_pairs(heldout.audit_data(train, test)) == COPIED_PAIRS


@pytest.mark.slow
def test_pytorch_datasets_are_read():
    torch = pytest.importorskip("torch")
    features, images, labels = torch.rand(120, 6), torch.rand(120, 3, 24, 24), torch.arange(120) % 2
    for rows in features, images:
        train, test = (
            torch.utils.data.TensorDataset(rows[part], labels[part]) for part in (slice(80), slice(75, None))
        )
        assert list_pairs(heldout.audit_data(train, test)) == [(row, 75 + row) for row in range(5)]


def test_images_in_a_parquet_column_are_compared_as_images():
    def encode_image(seed, image_format):
        make_image(seed).save(buffer := io.BytesIO(), image_format)
        return {"bytes": buffer.getvalue(), "path": None}

    pd.DataFrame({"image": [encode_image(seed, "PNG") for seed in range(10)]}).to_parquet("a.parquet")
    pd.DataFrame({"image": [encode_image(seed, "JPEG") for seed in range(9, 15)]}).to_parquet("b.parquet")
    assert list_pairs(heldout.audit_data("a.parquet", "b.parquet")) == [(0, 9)]


def audit_with_problem(test, **options):
    audit = heldout.audit_data(TRAIN, test, **options)
    [problem] = audit.problems
    return problem.message, list_pairs(audit)


def test_a_ragged_row_is_named_and_keeps_its_number():
    lines = CSV.splitlines(keepends=True)
    Path("ragged.csv").write_text("".join([*lines[:2], "\n", "  \n", lines[2], "1,2\n", *lines[4:]]))
    message, pairs = audit_with_problem("ragged.csv")
    assert message.startswith("row 2, counted from 0, does not have 8 fields")
    assert pairs == COPIED_PAIRS[:2] + COPIED_PAIRS[3:]


def test_json_with_nan_and_a_damaged_line_is_still_compared():
    lines = [json.dumps(record, default=str) for record in TEST.to_dict("records")]
    lines[0], lines[20] = lines[0][:30], json.dumps({"height": float("nan"), "age": "unknown"})
    Path("damaged.jsonl").write_text("\n".join(lines))
    message, pairs = audit_with_problem("damaged.jsonl")
    assert message.startswith("row 0, counted from 0, is no JSON object") and pairs == COPIED_PAIRS[1:]


def test_missing_columns_are_named_and_the_rest_is_compared():
    assert audit_with_problem(TEST.drop(columns="age")) == (
        "it lacks `age`; the other columns are compared",
        COPIED_PAIRS,
    )
    assert audit_with_problem(TEST, label_column="lable") == (
        "unknown label column 'lable'; did you mean 'label'?",
        COPIED_PAIRS,
    )


def test_an_ambiguous_date_is_not_guessed():
    days = [f"{day:02}/{month:02}/2024" for day in range(1, 11) for month in range(1, 6)]
    audit = heldout.audit_data(TRAIN[:50].assign(day=days), TRAIN[50:100].assign(day=days), time_column="day")
    assert "the day or the month first" in audit.problems[0].message and not audit.findings


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


UNREADABLE = {
    "empty.csv": (write_text(""), "the file is empty"),
    "header.csv": (write_text(CSV.partition("\n")[0]), "there are no rows"),
    "other.csv": (write_text("a,b\n1,2\n"), "none of the columns"),
    "long.csv": (
        lambda path: path.write_text(CSV + "x" * 17_000_000 + "\n"),
        "larger than the limit of 8 MB",
    ),
    "cut.csv.gz": (lambda path: path.write_bytes(gzip.compress(CSV.encode())[:500]), "cannot be read"),
    "text.parquet": (write_text(CSV), "cannot be read"),
    "pointer.parquet": (write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
    "array.json": (write_text("[{}]"), "not JSON Lines"),
    "book.xlsx": (write_text("x"), "unknown format"),
    "frame.pkl": (lambda path: path.write_bytes(pickle.dumps(Marker())), "a pickle can run code"),
    "renamed.npy": (lambda path: path.write_bytes(pickle.dumps(Marker())), "a pickle can run code"),
    "objects.npy": (lambda path: np.save(path, np.array([Marker()])), "a pickle can run code"),
    "objects.npz": (lambda path: np.savez(path, np.array([Marker()])), "a pickle can run code"),
    "directory": (Path.mkdir, "holds no images"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_input_is_named_with_its_cause(name):
    write, cause = UNREADABLE[name]
    write(Path(name))
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        heldout.audit_data(TRAIN, name)
    assert not Path("unpickled").exists()


def test_unreadable_and_oversized_images_are_named_and_the_rest_is_compared():
    for side, seeds in (("train", range(6)), ("test", range(5, 9))):
        Path(side).mkdir()
        for seed in seeds:
            make_image(seed).save(f"{side}/{seed}.png")
    png = Path("test/5.png").read_bytes()
    header = png[12:16] + struct.pack(">II", 12_000, 12_000) + png[24:29]
    Path("test/huge.png").write_bytes(png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:])
    Path("test/cut.png").write_bytes(png[:200])
    Path("test/text.jpg").write_text("no image")
    audit = heldout.audit_data("train", "test")
    assert {Path(problem.path).name: problem.message[:14] for problem in audit.problems} == {
        "cut.png": "cannot be read",
        "huge.png": "larger than th",
        "text.jpg": "not an image i",
    }
    assert list_pairs(audit) == [("5.png", "5.png")]


@pytest.mark.parametrize("row_count", [1, 2, 5])
def test_tiny_inputs_are_compared(row_count):
    assert not find_codes(TRAIN[:row_count], TEST[-row_count:], label_column="label")
    assert not find_codes(["a"] * row_count, [""] * row_count)
    assert not find_codes([make_image(0)] * row_count, [make_image(1)] * row_count)
