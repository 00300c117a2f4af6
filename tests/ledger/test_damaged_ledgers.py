"""Damage a ledger at random. It gives a clear error, and no intact record is lost."""

import json
import random
from pathlib import Path

import pytest

from heldout.cli import main
from heldout.ledger import Ledger, LedgerError, NewLook

pytestmark = pytest.mark.usefixtures("audit_environment")

FILE = Path("heldout-ledger.jsonl")
VALUES = (
    None,
    True,
    -1,
    0.5,
    10**400,
    float("nan"),
    float("inf"),
    "",
    "\ud800\x1b",
    [],
    [[]],
    [""],
    {"a": 1},
)
INSERTIONS = (b"\0" * 9, b"\xff", b"\r", b"\n", b'"', b"}", b"[" * 5000, b'{"version":', b"\n=======\n")


def create_look(index):
    view = bytes([1 + index % 2]) * 64
    return NewLook(
        (view,), 100, "X_test", f"model{index}", "Ridge", "train.py:3", "r2_score", 0.5, 0.05, "0f"
    )


@pytest.fixture
def lines(audit_environment, monkeypatch):
    monkeypatch.setattr(Ledger, "_describe_commit", lambda self: None)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    ledger = Ledger(FILE.absolute())
    receipts = ledger.record([create_look(index) for index in range(5)])
    ledger.retire(receipts[1].test_set, "used for the review")
    return FILE.read_bytes().splitlines()


def damage_bytes(lines, generator):
    data = b"\n".join(lines) + b"\n"
    line_ends = [index for index, byte in enumerate(data) if byte == ord("\n")]
    start = generator.choice([generator.randrange(len(data)), generator.choice(line_ends)])
    end = start + generator.choice([0, 1, 1, 40, 400, len(data)])
    return data[:start] + generator.choice([b"", generator.randbytes(1), *INSERTIONS]) + data[end:]


def damage_field(lines, generator):
    records = list(map(json.loads, lines))
    record = generator.choice(records)
    record[generator.choice(list(record))] = generator.choice(VALUES)
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()


@pytest.mark.parametrize("damage", [damage_bytes, damage_field])
def test_a_damaged_ledger_keeps_its_intact_records(lines, damage, capsys, seeds=range(150)):
    for seed in seeds:
        FILE.write_bytes(data := damage(lines, random.Random(seed)))
        status, errors, ledger = main(["ledger"]), capsys.readouterr().err, Ledger(FILE.absolute())
        assert "internal error" not in errors and (FILE.name in errors) == bool(status), (seed, errors)
        try:
            ledger.record([create_look(0), create_look(7)])
        except LedgerError:
            assert status == 2 and FILE.read_bytes() == data
            continue
        assert FILE.read_bytes().startswith(data)
        test_sets = ledger.read().test_sets
        kept = [record for one in test_sets for record in (*one.looks.values(), one.retirement)]
        assert all(json.loads(line) in kept for line in lines if line in data), seed
        assert any("model7" in test_set.looks for test_set in test_sets)
