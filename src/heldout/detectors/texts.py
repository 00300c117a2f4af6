"""Find reformatted, edited and embedded copies of texts, by the rare word trigrams that they share.

A trigram that occurs in many training texts belongs to a template or to the language, and counts for nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heldout.detectors.calibration import Calibration
from heldout.detectors.matches import MAX_PAIRS_PER_ROW, HashIndex, Indices, Matches, match_fingerprints
from heldout.detectors.shingles import HashedTexts, hash_texts
from heldout.tables.arrays import Mask
from heldout.tables.fingerprints import Fingerprints

MAX_PROBES = 2000
_MAX_TRAIN_FREQUENCY = 4  # distinct training texts with a rare trigram
_MAX_QUERY_FREQUENCY = 16
_MIN_CONTAINMENT = 0.4
_MIN_SHARED_SHINGLES = 3
_CERTAIN_SHARED_SHINGLES = 16  # so many rare trigrams are no coincidence, however often the probes share them
_MIN_WORDS_OF_RARE_TEXT = 4
_MAX_PENDING_HITS = 1 << 20


class TextChunk(NamedTuple):
    exact: Fingerprints
    normalized: Fingerprints
    word_counts: Indices
    hit_texts: Indices  # a text of this chunk and the slot of a query trigram in it
    hit_slots: Indices


class TextMatcher:
    """Indexes the test texts; the training texts are then matched in chunks, from any thread."""

    def __init__(self, test: Sequence[HashedTexts], probes: Sequence[str]) -> None:
        """`test` is hashed in chunks. `probes` are the first training texts."""
        parts = [*test, hash_texts(probes[:MAX_PROBES])]
        starts = np.cumsum([0, *(len(part.exact) for part in parts)])
        self._test_count, self._probe_count = int(starts[-2]), len(parts[-1].exact)
        self.test_exact = np.concatenate([part.exact for part in test])
        self._normalized = np.concatenate([part.normalized for part in parts])
        self._word_counts = np.concatenate([part.word_counts for part in parts])
        self._index = HashIndex(np.concatenate([part.shingles for part in parts]))
        self._shingle_queries = np.concatenate(
            [part.shingle_texts + np.int32(start) for part, start in zip(parts, starts, strict=False)]
        )
        self._is_common = np.diff(self._index.offsets) > _MAX_QUERY_FREQUENCY
        self._chunks: list[tuple[Fingerprints, Fingerprints, Indices]] = []
        self._hits: list[tuple[Indices, Fingerprints]] = []  # a slot, and the normalised text that has it
        self._pending_hit_count = 0

    def match_chunk(self, texts: Sequence[str]) -> TextChunk:
        hashed = hash_texts(texts)
        shingles, slots = self._index.find_slots(hashed.shingles)
        rare = np.flatnonzero(~self._is_common[slots])
        hit_texts = hashed.shingle_texts[shingles[rare]].astype(np.int64)
        return TextChunk(hashed.exact, hashed.normalized, hashed.word_counts, hit_texts, slots[rare])

    def add_matches(self, chunk: TextChunk) -> None:
        """Call it in the order of the training rows."""
        self._chunks.append(chunk[:3])
        self._hits.append((chunk.hit_slots, chunk.normalized[chunk.hit_texts]))
        self._pending_hit_count += len(chunk.hit_slots)
        if self._pending_hit_count > max(_MAX_PENDING_HITS, len(self._is_common)):
            self._compact_hits()

    def _compact_hits(self) -> None:
        """Drop repeated hits and those of common trigrams, which bounds the hits by the size of the index."""
        slots, texts = map(np.concatenate, zip(*self._hits, strict=True))
        keys = texts + slots.view(np.uint64)
        order = np.argsort(keys)
        distinct = order[np.diff(keys[order], prepend=np.uint64(0)) != 0]
        slots, texts = slots[distinct], texts[distinct]
        self._is_common |= np.bincount(slots, minlength=len(self._is_common)) > _MAX_TRAIN_FREQUENCY
        is_rare = ~self._is_common[slots]
        self._hits, self._pending_hit_count = [(slots[is_rare], texts[is_rare])], 0

    def get_train_exact(self) -> Fingerprints:
        return np.concatenate([chunk[0] for chunk in self._chunks])

    def get_blank_mask(self) -> Mask:
        """Return the test texts that have no word."""
        return ~self._word_counts[: self._test_count].astype(np.bool_)

    def select_copies(self) -> Matches:
        """Return the copies, the exact ones included, unless chance explains them."""
        _, normalized, word_counts = map(np.concatenate, zip(*self._chunks, strict=True))
        equal = match_fingerprints(normalized, self._normalized)
        equal = equal.select(equal.train_rows != equal.query_rows - self._test_count)
        equal_word_counts = self._word_counts[equal.query_rows]
        scores = np.where(equal_word_counts < _MIN_WORDS_OF_RARE_TEXT, equal_word_counts, np.inf)
        equal = equal._replace(scores=scores).select(equal_word_counts > 0)
        matches = Matches.concatenate([equal, self._match_shingles(normalized, word_counts)])
        calibration = Calibration(self._test_count, self._probe_count, len(normalized))
        return calibration.select_excess(matches, _CERTAIN_SHARED_SHINGLES).keep_best(MAX_PAIRS_PER_ROW)

    def _match_shingles(self, normalized: Fingerprints, word_counts: Indices) -> Matches:
        """Return the unequal texts of which one has most of its rare trigrams in the other."""
        self._compact_hits()
        slots, texts = self._hits[0]
        distinct_texts = np.sort(normalized)
        hits, positions = self._index.expand_slots(slots, _MAX_QUERY_FREQUENCY)
        # The hits are nearly sorted by text, which makes this search fast.
        text_ranks = distinct_texts.searchsorted(texts)[hits]
        pair_keys = text_ranks * len(self._normalized) + self._shingle_queries[positions]
        pairs, shared_counts = np.unique(pair_keys, return_counts=True)
        is_frequent = shared_counts >= _MIN_SHARED_SHINGLES
        text_ranks, query_rows = np.divmod(pairs[is_frequent], len(self._normalized))
        pair_indices, train_rows = match_fingerprints(normalized, distinct_texts[text_ranks])[:2]
        query_rows, shared_counts = query_rows[pair_indices], shared_counts[is_frequent][pair_indices]

        is_rare = np.repeat(~self._is_common, np.diff(self._index.offsets))
        rare_queries = self._shingle_queries[self._index.positions[is_rare]]
        rare_counts = np.bincount(rare_queries, minlength=len(self._normalized))
        containments = shared_counts / np.minimum(rare_counts[query_rows], word_counts[train_rows] - 2)
        matches = Matches(
            query_rows, train_rows, np.minimum(containments, 1), shared_counts.astype(np.float64)
        )
        is_unequal = normalized[train_rows] != self._normalized[query_rows]
        return matches.select(is_unequal & (containments >= _MIN_CONTAINMENT))
