"""The state that a ledger's records define. It is independent of their order, so branches merge line by line."""

from base64 import b64decode
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import NormalDist

from heldout.ledger.records import Record

_MIN_SIMILARITY = 0.7  # two random halves of one table have 0.33


def _estimate_jaccard(left: bytes, right: bytes) -> float:
    """Estimate the Jaccard similarity of two sets from their MinHash sketches."""
    buckets = [
        (left_hash, right_hash)
        for left_hash, right_hash in zip(left, right, strict=False)
        if left_hash or right_hash
    ]
    return sum(left_hash == right_hash for left_hash, right_hash in buckets) / max(len(buckets), 1)


@dataclass(eq=False)
class TestSet:
    ids: list[str]  # several if different git branches registered it
    views: set[bytes] = field(default_factory=set)
    looks: dict[str, Record] = field(default_factory=dict)  # the first of each model, oldest first
    retirement: Record | None = None

    @property
    def id(self) -> str:
        return self.ids[0]

    def matches(self, views: Iterable[bytes]) -> bool:
        return any(
            view in self.views
            or any(_estimate_jaccard(view, stored) >= _MIN_SIMILARITY for stored in self.views)
            for view in views
        )

    def find_model(self, model: str, state: str | None) -> str | None:
        """Return the key in `looks` of the same model. A loaded model has only its `state`, as its key too."""
        if model in self.looks:
            return model
        same_state = (key for key, look in self.looks.items() if state and look.get("state") == state)
        return next((key for key in same_state if state in (key, model)), None)

    def estimate_selection_bias(self) -> tuple[str, float] | None:
        """Return a metric, and the expected selection bias of the best of this many equal, independent models."""
        last = next((look for look in reversed(self.looks.values()) if look.get("error")), None)
        if last is None:
            return None
        count = len(self.looks)
        return last["metric"], last["error"] * NormalDist().inv_cdf((count - 0.375) / (count + 0.25))  # Blom


class History:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.test_sets: list[TestSet] = []
        self._by_id: dict[str, TestSet] = {}
        records = sorted(records, key=lambda record: record["when"])
        for record in records:
            self._register_test_set(record)
        for record in records:
            self._apply_record(record)

    def add(self, record: Record) -> None:
        self._register_test_set(record)
        self._apply_record(record)

    def find_by_id(self, name: str) -> TestSet | None:
        return self._by_id.get(name)

    def find_similar(self, views: Iterable[bytes]) -> TestSet | None:
        views = list(views)
        return next((test_set for test_set in self.test_sets if test_set.matches(views)), None)

    def _register_test_set(self, record: Record) -> None:
        name, views = record["test_set"], [b64decode(view) for view in record.get("views", ())]
        if name not in self._by_id:
            if test_set := self.find_similar(views):
                test_set.ids.append(name)
            else:
                self.test_sets.append(test_set := TestSet([name]))
            self._by_id[name] = test_set
        self._by_id[name].views.update(views)

    def _apply_record(self, record: Record) -> None:
        test_set = self._by_id[record["test_set"]]
        if record["kind"] == "look":
            test_set.looks.setdefault(record["model"], record)
        else:
            test_set.retirement = test_set.retirement or record
