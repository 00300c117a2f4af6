"""What a process records reaches the reader of its log unchanged."""

from enum import IntEnum, StrEnum

import numpy as np

from heldout.runtime.instrumentation.event_log import LogReader, LogWriter
from heldout.runtime.instrumentation.object_registry import ObjectRegistry
from heldout.runtime.instrumentation.recorder import Entry
from heldout.runtime.replay.call_descriptions import CallDescriber
from heldout.runtime.replay.run import Run


def read_entries(directory):
    (file,) = directory.iterdir()
    return list(LogReader(file).read_entries())


def test_instances_of_the_programs_enums_are_logged_as_plain_values(tmp_path):
    labels = [StrEnum("Colour", "red").red, IntEnum("Grade", "low").low]
    LogWriter(str(tmp_path)).append(Entry(1, (), labels))
    [entry] = read_entries(tmp_path)
    assert entry.record == ["red", 1] and list(map(type, entry.record)) == [str, int]


def test_a_fold_gets_the_columns_that_are_read_after_it_was_logged(tmp_path):
    writer, rows = LogWriter(str(tmp_path)), np.random.default_rng(0).normal(size=(200, 3))
    registry = ObjectRegistry(bool, lambda dataset: None, lambda record: writer.append(Entry(2, (), record)))
    fold = registry.register_subset(registry.register_table(rows), np.arange(100))
    writer.append(Entry(1, (), fold))
    assert registry.register_table(rows[:100].copy()) is fold
    first, *later = read_entries(tmp_path)
    Run(CallDescriber(lambda path, cell: None)).feed(later)
    assert first.record.columns.values.tolist() == fold.columns.values.tolist() != []


def test_an_entry_is_read_once_it_is_complete(tmp_path):
    arrays = np.arange(30_000, dtype=np.uint64), np.asfortranarray(np.arange(30_000.0).reshape(-1, 3))
    LogWriter(str(tmp_path)).append(Entry(1, (), arrays))
    (file,) = tmp_path.iterdir()
    data, reader = file.read_bytes(), LogReader(file)
    assert arrays[0][:4].tobytes() not in data
    for length in (3, 40, 100_000, len(data) - 1):
        file.write_bytes(data[:length])
        assert not list(reader.read_entries()) and reader.is_truncated
    file.write_bytes(data)
    [entry] = reader.read_entries()
    assert all(map(np.array_equal, entry.record, arrays, strict=True)) and not reader.is_truncated
