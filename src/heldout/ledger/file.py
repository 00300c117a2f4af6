"""The ledger file, to which records are appended under a lock."""

import getpass
import json
import os
import subprocess
import tempfile
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from heldout.findings import Problem
from heldout.ledger.history import History
from heldout.ledger.records import LedgerError, Record, create_record, parse_records

MAX_BYTES = 100_000_000
_LOCK_TIMEOUT_SECONDS = 60


class NewLook(NamedTuple):
    views: tuple[bytes, ...]
    rows: int
    name: str  # of the test set, in the program
    model: str
    family: str
    place: str
    metric: str
    score: float | None
    error: float | None  # the score's standard error
    state: str | None = None  # a digest of the fitted model, which identifies it after it is saved and loaded


class Receipt(NamedTuple):
    test_set: str
    number: int  # the model's ordinal among those scored on this test set
    retired: str | None  # the retirement reason, if the model was scored after retirement


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[Problem] = []
        self.notices: list[str] = []
        self._ends_with_newline = True

    def read(self) -> History:
        try:
            with self.path.open("rb") as stream:
                data = stream.read(MAX_BYTES + 1)
        except FileNotFoundError:
            data = b""
        except OSError as error:
            raise LedgerError(self.path, f"cannot be read: {error.strerror}") from error
        if len(data) > MAX_BYTES:
            raise LedgerError(self.path, f"larger than the limit of {MAX_BYTES // 10**6} MB")
        if b"\0" in data[:4]:
            raise LedgerError(self.path, "not a ledger in UTF-8; it was left as it is")
        self._ends_with_newline = not data or data.endswith(b"\n")
        records, self.problems = parse_records(data, self.path)
        return History(records)

    def record(self, looks: Sequence[NewLook]) -> list[Receipt]:
        """Record each model that is new to its test set."""
        with self._acquire_lock():
            history, commit, lines, keys = self.read(), self._describe_commit(), [], []
            for look in looks:
                known_set = history.find_similar(look.views)
                name = known_set.id if known_set else sha256(b"".join(look.views)).hexdigest()[:8]
                model = known_set and known_set.find_model(look.model, look.state)
                if model is None:
                    fields = {
                        key: _round_float(value) for key, value in look._asdict().items() if key != "views"
                    }
                    record = create_record("look", name, commit, **fields)
                    if views := [view for view in look.views if not known_set or view not in known_set.views]:
                        record["views"] = [b64encode(view).decode() for view in views]
                    history.add(record)
                    lines.append(record)
                keys.append((name, model or look.model))
            self._append(lines)
        numbers = {
            (name, model): number
            for test_set in history.test_sets
            for name in test_set.ids
            for number, model in enumerate(test_set.looks, 1)
        }
        return [
            Receipt(name, numbers[name, model], _get_retirement_reason(history, name, model))
            for name, model in keys
        ]

    def retire(self, test_set: str, reason: str) -> None:
        with self._acquire_lock():
            if (known_set := self.read().find_by_id(test_set)) is None:
                raise LedgerError(self.path, f"has no test set {test_set!r}; `heldout ledger` lists them")
            if known_set.retirement:
                raise LedgerError(self.path, f"test set {test_set} is retired already")
            self._append([create_record("retire", known_set.id, self._describe_commit(), reason=reason)])

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        from filelock import FileLock

        # Beside the ledger, a lock file would end up in the user's commits.
        key = sha256(os.fsencode(f"{getpass.getuser()} {self.path.resolve()}")).hexdigest()[:16]
        lock_path = Path(tempfile.gettempdir(), f"heldout-{key}.lock")
        try:
            with FileLock(lock_path, _LOCK_TIMEOUT_SECONDS):
                try:
                    yield
                finally:
                    with suppress(OSError):  # a waiter that has opened the unlinked file tries again
                        lock_path.unlink()
        except OSError as error:
            raise LedgerError(self.path, f"cannot be written: {error.strerror or error}") from error

    def _append(self, records: Sequence[Record]) -> None:
        if not records:
            return
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._configure_union_merge()
        text = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
        with self.path.open("ab") as stream:
            stream.write(b"\n" * (not self._ends_with_newline) + text.encode())
            stream.flush()
            os.fsync(stream.fileno())

    def _configure_union_merge(self) -> None:
        """Without this, git sees a conflict whenever two branches have both appended."""
        attributes = self.path.with_name(".gitattributes")
        line = f"{json.dumps(self.path.name, ensure_ascii=False) if ' ' in self.path.name else self.path.name} merge=union"
        content = attributes.read_bytes() if attributes.exists() else b""
        if line.encode() not in content:
            with attributes.open("ab") as stream:
                stream.write(b"\n" * (content[-1:] not in b"\n") + line.encode() + b"\n")
        self.notices.append(
            f"Started the ledger {self.path.name}. Commit it with the .gitattributes beside it."
        )

    def _describe_commit(self) -> str | None:
        directory = next(parent for parent in self.path.parents if parent.is_dir())
        with suppress(OSError, subprocess.SubprocessError):
            command = "git", "describe", "--always", "--dirty", "--exclude=*"
            return (
                subprocess.run(
                    command, cwd=directory, capture_output=True, text=True, timeout=10
                ).stdout.strip()
                or None
            )
        return None


def _round_float(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _get_retirement_reason(history: History, name: str, model: str) -> str | None:
    test_set = history.find_by_id(name)
    if test_set and test_set.retirement and test_set.retirement["when"] < test_set.looks[model]["when"]:
        return str(test_set.retirement["reason"])
    return None
