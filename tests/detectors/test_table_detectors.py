"""What is found in a table, each leak beside a clean twin."""

import numpy as np
import pandas as pd
import pytest
from data_support import find_codes, list_pairs, make_table, prepend_rows
from sklearn import datasets

import heldout
from heldout.datafiles import batches, scanning
from heldout.detectors.matches import HashIndex

TRAIN, TEST = make_table(1200, 0), make_table(300, 1)
FLOATS = ["height", "income", "ratio", "balance"]
COPIED_PAIRS = [(row, row) for row in range(20)]
ALTERATIONS = {
    "rounded": lambda rows: rows.round(1),
    "float32": lambda rows: rows.astype(dict.fromkeys(FLOATS, "float32")),
    "noised": lambda rows: rows.assign(
        **rows[FLOATS]
        + np.random.default_rng(0).normal(0, 0.01, (len(rows), 4)) * TRAIN[FLOATS].std().to_numpy()
    ),
    "one cell changed": lambda rows: rows.assign(city="Oslo"),
    "one cell missing": lambda rows: rows.assign(height=np.nan),
}


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_altered_copies_are_paired_with_their_sources(alter):
    audit = heldout.audit_data(TRAIN, prepend_rows(alter(TRAIN[:20]), TEST), label_column="label")
    assert [finding.code for finding in audit.findings] == ["HO407"]
    assert list_pairs(audit) == COPIED_PAIRS


def test_copies_that_were_made_before_a_random_split_are_found():
    rows = prepend_rows(ALTERATIONS["noised"](TRAIN[:600]), TRAIN).sample(frac=1, random_state=0)
    audit = heldout.audit_data(rows[:1400], rows[1400:], label_column="label")
    sources = np.where(rows.index < 600, rows.index, rows.index - 600)
    pairs = np.array(list_pairs(audit))
    assert len(pairs) > 0.9 * np.isin(sources[1400:], sources[:1400]).sum()
    assert (sources[1400 + pairs[:, 0]] == sources[pairs[:, 1]]).all()


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits"])
def test_a_random_split_of_a_real_table_has_no_warning(name):
    rows = getattr(datasets, f"load_{name}")(as_frame=True).frame.sample(frac=1, random_state=0)
    assert not find_codes(rows[len(rows) // 4 :], rows[: len(rows) // 4], label_column="target")


def test_coarse_rows_repeat_by_chance_even_if_one_side_was_cast():
    rows = np.random.default_rng(0).integers(0, 5, (2000, 5)) / 7
    assert not find_codes(rows[:1500], rows[1500:])
    assert not find_codes(rows[:1500], rows[1500:].astype("float32"))
    assert not find_codes(np.unique(rows[:1500], axis=0), np.unique(rows[1500:], axis=0))


def test_rows_of_one_entity_with_new_measurements_are_no_copies():
    later = TRAIN.assign(**make_table(1200, 2)[["ratio", "balance"]])
    assert not find_codes(TRAIN, later, label_column="label")


def test_exact_copies_of_two_features_are_found():
    rows = np.random.default_rng(0).normal(size=(1200, 2))
    assert list_pairs(heldout.audit_data(rows[:900], rows[890:])) == [(row, 890 + row) for row in range(10)]
    assert not find_codes(rows[:900], rows[900:])


def test_a_row_identifier_hides_no_copy():
    test = prepend_rows(TRAIN[:20], TEST)
    audit = heldout.audit_data(TRAIN.assign(key=range(1200)), test.assign(key=range(1200, 1520)))
    assert [finding.code for finding in audit.findings] == ["HO402"] and list_pairs(audit) == COPIED_PAIRS
    assert "Left out as row identifiers: `key`." in audit.report.notices


def test_coarse_rows_with_the_same_identifier_are_copies():
    rows = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (600, 4))).assign(key=range(600))
    assert len(heldout.audit_data(rows[:420], rows[400:]).matches) == 20
    assert not find_codes(rows[:400], rows[400:].assign(key=range(200)))


def test_copies_are_found_in_a_table_that_is_streamed_and_sampled(monkeypatch):
    monkeypatch.setattr(scanning, "_MAX_CACHED_BYTES", 0)
    monkeypatch.setattr(scanning, "_MAX_SAMPLE_ROWS", 400)
    monkeypatch.setattr(batches, "_MAX_CHUNK_BYTES", 20_000)
    test = prepend_rows(pd.concat([TRAIN[-10:], TRAIN[:20].round(1)]), TEST)
    expected = [(row, 1190 + row) for row in range(10)] + [(10 + row, row) for row in range(20)]
    actual = list_pairs(heldout.audit_data(TRAIN, test, label_column="label"))
    assert actual[:30] == expected and len(actual) <= 31  # few probes calibrate less sharply


PROXIES = {
    "nonzero for one class": lambda rows: rows["label"] * rows["income"],
    "missing for one class": lambda rows: rows["income"].where(rows["label"] == 1),
    "a category": lambda rows: rows["city"] + rows["label"].astype(str),
}


@pytest.mark.parametrize("create_proxy", PROXIES.values(), ids=PROXIES)
def test_a_label_proxy_is_named(create_proxy):
    [finding] = find_codes(
        *(rows.assign(extra=create_proxy) for rows in (TRAIN, TEST)), label_column="label"
    ).values()
    assert (finding.code, finding.level, finding.columns) == ("HO408", "warning", ("extra",))


def test_a_proxy_of_a_continuous_label_is_named():
    sides = [rows.assign(tax=np.log(rows["income"])) for rows in (TRAIN, TEST)]
    assert find_codes(*sides, label_column="income")["HO408"].columns == ("tax",)
    assert not find_codes(*sides, label_column="height")


def test_a_proxy_is_a_note_where_the_task_is_easy():
    rows = datasets.load_iris(as_frame=True).frame.sample(frac=1, random_state=0)
    rows["target"] = rows["target"] == 0
    assert (
        find_codes(rows[:120], rows[120:], label_column="target", min_level="note")["HO408"].level == "note"
    )


def test_entities_are_an_error_if_declared_and_a_note_if_not():
    rng = np.random.default_rng(0)
    patients = rng.integers(0, 200, 1500)
    rows = make_table(1500, 3).assign(
        patient=patients, label=rng.integers(0, 2, 200)[patients], ward=rng.integers(0, 40, 1500)
    )
    options = {"label_column": "label", "min_level": "note"}
    suggested = find_codes(rows[:1200], rows[1200:], **options)
    assert list(suggested) == ["HO403"]
    assert (suggested["HO403"].level, suggested["HO403"].columns) == ("note", ("patient",))
    assert find_codes(rows[:1200], rows[1200:], group_column="patient")["HO403"].level == "error"
    assert not find_codes(rows[patients < 160], rows[patients >= 160], group_column="patient", **options)


def test_interleaved_periods_are_a_warning_if_declared_and_a_note_if_not():
    rows = TRAIN.assign(day=pd.date_range("2024-01-01", periods=1200))
    assert "599 of 600 rows" in find_codes(rows[::2], rows[1::2], time_column="day")["HO404"].message
    assert find_codes(rows[::2], rows[1::2], min_level="note")["HO404"].level == "note"
    assert not find_codes(rows[:600], rows[600:], time_column="day", min_level="note")


def test_unlike_and_small_test_sets_are_notes():
    options = {"label_column": "label", "min_level": "note"}
    assert (
        "`height`" in find_codes(TRAIN, TEST.assign(height=TEST["height"] + 30), **options)["HO405"].message
    )
    assert "lacks 1 class" in find_codes(TRAIN, TEST[TEST["label"] == 1], **options)["HO405"].message
    assert list(find_codes(TRAIN, TEST[:40], **options)) == ["HO406"]
    assert not find_codes(TRAIN, TEST, **options)


@pytest.mark.parametrize("key_count", [0, 1, 500])
def test_the_hash_index_agrees_with_a_nested_loop(key_count):
    rng = np.random.default_rng(key_count)
    pool = rng.integers(0, 2**64, 300, np.uint64)
    keys, queries = rng.choice(pool[:200], key_count), rng.choice(pool, 400)
    actual = sorted(zip(*HashIndex(keys).join(queries, 100), strict=True))
    assert actual == sorted(zip(*np.nonzero(queries[:, None] == keys), strict=True))
