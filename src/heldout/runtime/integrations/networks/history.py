"""The history of weights. A tensor is recognised by a digest of its values, so copies and checkpoints keep it."""

from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from itertools import islice
from typing import Any

from xxhash import xxh3_64_intdigest

from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.network_records import (
    InferenceRecord,
    SavedWeightsRecord,
    TrainingDescription,
    TrainingRecord,
    WeightsReference,
    WeightsVersion,
)
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.instrumentation.records import Token
from heldout.runtime.integrations.networks.batches import RowAccumulator

SAMPLED_WEIGHTS = 61
_MAX_DIGESTS = 20_000
_MAX_REFERENCED_DIGESTS = 64


def get_sample_stride(size: int) -> int:
    """An odd stride does not stay in one column of a matrix whose width is a power of two."""
    return size // SAMPLED_WEIGHTS | 1


def digest_sample(sample: Any, size: int) -> int | None:
    """Return None for a constant tensor, which many networks have."""
    return (
        xxh3_64_intdigest(sample.tobytes(), size) if len(sample) == 1 or (sample != sample[0]).any() else None
    )


class Training:
    """Consecutive updates of one set of weights on one dataset."""

    def __init__(self, description: TrainingDescription, stack: Stack) -> None:
        self.description, self.stack = description, stack
        self.rows = RowAccumulator()
        self._revision = -1

    def record_progress(self) -> WeightsVersion:
        if rows := self.rows.take_new_rows():
            self._revision += 1
            RECORDER.add_unflushed(TrainingRecord(self.description, self._revision, rows), self.stack)
        return WeightsVersion(self.description.token, self._revision)


class WeightHistory:
    def __init__(self) -> None:
        self._versions: OrderedDict[int, WeightsVersion | None] = OrderedDict()  # None before any training
        self._replaceable: dict[
            Token, set[int]
        ] = {}  # the latest digests of each training, until it is copied
        self._recorded: set[int] = set()
        self._inference_counts: Counter[Hashable] = Counter()
        self._last_inferences: dict[Hashable, int] = {}

    def register(self, digests: Sequence[int], version: WeightsVersion | None) -> None:
        """The first version of a digest stays, because training leaves some tensors unchanged."""
        if version:
            replaced = self._replaceable.get(version.training, set())
            for digest in replaced.difference(digests):
                self._versions.pop(digest, None)
            self._replaceable[version.training] = {
                digest for digest in digests if digest in replaced or digest not in self._versions
            }
        for digest in digests:
            self._versions.setdefault(digest, version)
            self._versions.move_to_end(digest)
        while len(self._versions) > _MAX_DIGESTS:
            self._recorded.discard(self._versions.popitem(last=False)[0])

    def retain(self) -> None:
        """Keep the current digests beyond the next epoch, because the program has copied weights."""
        self._replaceable.clear()

    def find_reference(self, digests: Iterable[int]) -> WeightsReference:
        versions = {digest: self._versions.get(digest) for digest in digests}
        unknown = (digest for digest, version in reversed(versions.items()) if version is None)
        latest = {version.training: version for version in sorted(filter(None, versions.values()))}
        return WeightsReference(tuple(latest.values()), tuple(islice(unknown, _MAX_REFERENCED_DIGESTS)))

    def record_checkpoint(self) -> None:
        """Publish the known digests, for the process that loads the file which is being written."""
        self.retain()
        versions = {
            digest: version
            for digest, version in self._versions.items()
            if version and digest not in self._recorded
        }
        if versions:
            self._recorded.update(versions)
            RECORDER.add_unflushed(SavedWeightsRecord(versions))

    def record_inference(self, record: InferenceRecord, stack: Stack) -> None:
        """Record at most one repetition of an inference, so that the log does not grow with the epochs."""
        trainings = tuple(version.training for version in record.weights.versions)
        site_key = stack, trainings, record.rows.compute_key()
        key = site_key, record.weights.versions or record.weights.digests, RECORDER.registry.metric_count
        follows_training = self._last_inferences.setdefault(site_key, record.step_count) != record.step_count
        if self._inference_counts[key] < 1 + follows_training:
            self._inference_counts[key] += 1
            RECORDER.add_unflushed(record._replace(follows_training=follows_training), stack)
