"""Find altered copies of table rows.

A pair is a candidate if nearly all of its cells agree within a tolerance. Its score is the sum, over the columns,
of the surprisal of being that close (Fellegi and Sunter's agreement weights, with a radius for numbers).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from heldout.detectors.blocking import choose_bands, compute_keys
from heldout.detectors.calibration import Calibration, find_extrapolated_threshold
from heldout.detectors.columns import TOLERANCE, ColumnProfile, compute_distances
from heldout.detectors.matches import MAX_NEAR_SIMILARITY, NO_MATCHES, HashIndex, Indices, Matches
from heldout.tables.adapters import FloatArray
from heldout.tables.arrays import Mask, sort_unique

_MAX_PROBES = 8192
_MAX_QUERIES_PER_KEY = 32
_MAX_STORED_PAIRS_PER_ROW = 16
_MIN_COLUMNS_FOR_MISMATCH = 4
_MISMATCH_FRACTION = 0.12  # of the number of cells in which two unrelated rows differ
_MAX_DISTANCES = 0.064 / 2 ** np.arange(8)  # the noise levels that are tried, as a mean over the cells
_ROUNDING_DISTANCE = 0.01  # of cells that rounding may have separated
_LOOSE_SLACK = 0.35  # it averages 0.5 for cells that agree by coincidence
_MAX_DISTANCE_RATIO = 3
_NULL_CELLS = 1_500_000
_NULL_NEIGHBOR_RANK = 5  # of the nearest neighbour that is assumed to be no copy
_MIN_ISOLATED_SHARE, _MIN_ISOLATED_ROWS = 0.01, 3


class RowMatches(NamedTuple):
    similar: Matches = NO_MATCHES  # unequal rows
    changed: Matches = NO_MATCHES  # those that differ in exactly one cell
    equal_probes: Matches = NO_MATCHES  # probes, and other training rows that equal them
    loose: Matches = NO_MATCHES  # similar rows whose unequal cells lie anywhere within the tolerance


class _Differences(NamedTuple):
    scores: FloatArray
    distances: FloatArray  # the mean over the cells, each from 0 to 1
    unequal_counts: FloatArray
    slacks: FloatArray  # the mean fraction of the tolerance that the unequal but agreeing cells use


class RowMatcher:
    """Indexes the test rows; the training rows are then matched in chunks, from any thread."""

    def __init__(
        self, sample: FloatArray, sample_rows: Indices, test: FloatArray, is_categorical: Mask
    ) -> None:
        """`sample` holds random training rows, and `sample_rows` their positions."""
        step = 1 + (len(sample) - 1) // _MAX_PROBES
        self._sample, self._probe_rows, self._test_count = sample, sample_rows[::step], len(test)
        self._queries = np.empty((len(test) + len(self._probe_rows), test.shape[1]), order="F")
        np.concatenate([test, sample[::step]], out=self._queries)
        self._query_positions = np.append(np.full(len(test), -1), self._probe_rows)
        self._stored = RowMatches()
        self._min_isolated_count = max(_MIN_ISOLATED_ROWS, _MIN_ISOLATED_SHARE * len(test))
        with np.errstate(all="ignore"):
            self._profiles = [
                ColumnProfile(cells, bool(flag)) for cells, flag in zip(sample.T, is_categorical, strict=True)
            ]
            rates = np.array([profile.mismatch_rate for profile in self._profiles])
            self._comparison_order = np.argsort(-rates).tolist()
            self._max_mismatches = max(
                int(np.count_nonzero(rates) >= _MIN_COLUMNS_FOR_MISMATCH),
                int(_MISMATCH_FRACTION * rates.sum()),
            )
            self._tolerances = [
                profile.compute_tolerances(cells).astype(np.float32)
                for profile, cells in zip(self._profiles, self._queries.T, strict=True)
            ]
            bands = choose_bands(self._profiles, self._queries, self._max_mismatches > 0)
            self._indexes = [(band, HashIndex(compute_keys(band, self._queries))) for band in bands]

    def match_chunk(self, chunk: FloatArray, start: int) -> RowMatches:
        """Match the training rows from position `start`."""
        with np.errstate(all="ignore"):
            candidates = []
            for band, index in self._indexes:
                chunk_rows, query_rows = index.join(compute_keys(band, chunk), _MAX_QUERIES_PER_KEY)
                is_other_row = self._query_positions[query_rows] != chunk_rows + start
                candidates.append(
                    self._filter_candidates(chunk, chunk_rows[is_other_row], query_rows[is_other_row])
                )
            query_rows, chunk_rows = np.divmod(sort_unique(np.concatenate(candidates)), len(chunk))
            if not len(query_rows):
                return RowMatches()
            scores, distances, unequal_counts, slacks = self._compare_rows(query_rows, chunk, chunk_rows)
        matches = Matches(query_rows, chunk_rows + start, 1 - distances, scores)
        is_equal_probe = (unequal_counts == 0) & (query_rows >= self._test_count)
        masks = unequal_counts > 0, unequal_counts == 1, is_equal_probe, slacks > _LOOSE_SLACK
        return RowMatches(*(matches.select(mask) for mask in masks))

    def _compare_rows(self, query_rows: Indices, others: FloatArray, other_rows: Indices) -> _Differences:
        """The two arrays of indices are broadcast."""
        shape = np.broadcast_shapes(query_rows.shape, other_rows.shape)
        scores, totals, unequal_counts, slack_totals, slack_counts = np.zeros((5, *shape))
        is_probe = query_rows >= self._test_count
        for column, profile in enumerate(self._profiles):
            cells = self._queries[:, column].take(query_rows)
            distances = compute_distances(cells, others[:, column].take(other_rows))
            scores += profile.compute_surprisals(cells, distances, is_probe)
            unequal_counts += distances > 0
            tolerances = self._tolerances[column].take(query_rows)
            is_close = (distances > 0) & (distances <= tolerances)
            is_rounding = is_close & (tolerances > profile.tolerance * 1.01)
            scaled = np.minimum(distances / profile.scale, np.where(is_rounding, _ROUNDING_DISTANCE, 1))
            totals += scaled
            slack_totals += scaled * is_close
            slack_counts += is_close
        slacks = slack_totals / np.maximum(slack_counts, 1) / TOLERANCE
        return _Differences(scores, totals / len(self._profiles), unequal_counts, slacks)

    def _filter_candidates(self, chunk: FloatArray, chunk_rows: Indices, query_rows: Indices) -> Indices:
        """Return the pairs with few mismatches, each as one number."""
        mismatch_counts = np.zeros(len(chunk_rows), np.int32)
        for column in self._comparison_order:
            if not len(chunk_rows):
                break
            cells = self._queries[:, column].take(query_rows)
            distances = compute_distances(cells, chunk[:, column].take(chunk_rows))
            mismatch_counts += distances > self._tolerances[column].take(query_rows)
            if len(kept := np.flatnonzero(mismatch_counts <= self._max_mismatches)) < len(chunk_rows):
                chunk_rows, query_rows, mismatch_counts = (
                    chunk_rows[kept],
                    query_rows[kept],
                    mismatch_counts[kept],
                )
        return query_rows * len(chunk) + chunk_rows

    def add_matches(self, matches: RowMatches) -> None:
        limit = 2 * _MAX_STORED_PAIRS_PER_ROW * len(self._queries)
        joined = (Matches.concatenate(parts) for parts in zip(self._stored, matches, strict=True))
        self._stored = RowMatches(
            *(
                part.keep_best(_MAX_STORED_PAIRS_PER_ROW) if len(part.scores) > limit else part
                for part in joined
            )
        )

    def select_copies(self, train_count: int, is_test_repeated: Mask) -> Matches:
        """Return the matches that chance does not explain, of the test rows that have no exact copy."""
        is_repeated = np.append(is_test_repeated, np.zeros(len(self._probe_rows), bool))
        similar, changed, equal_probes, _ = self._stored
        if not (similar.query_rows < self._test_count).any():
            return NO_MATCHES
        is_repeated[equal_probes.query_rows] = True
        # If the whole test set was altered, as by a cast, its chance repeats are among the near matches.
        lacks_repeats = is_test_repeated.mean() < is_repeated[self._test_count :].mean() / 4
        if lacks_repeats:
            is_repeated[self._test_count :] = False
            similar, changed = (Matches.concatenate([part, equal_probes]) for part in (similar, changed))
        # Below this score, even independent columns would give each row a match.
        similar, changed = (
            part.select(~is_repeated[part.query_rows] & (part.scores > np.log(train_count)))
            for part in (similar, changed)
        )
        calibration = Calibration(self._test_count, len(self._probe_rows), train_count)
        copies, excess = calibration.select_excess(changed), calibration.select_excess(similar)
        if not self._is_coincidental(excess):
            copies = Matches.concatenate([copies, excess, self._find_noised_matches(similar, calibration)])
            unexplained = np.setdiff1d(
                similar.query_rows[similar.query_rows < self._test_count], copies.query_rows
            )
            if len(unexplained) >= self._min_isolated_count and not (
                lacks_repeats and len(equal_probes.scores) > self._min_isolated_count
            ):
                copies = Matches.concatenate(
                    [copies, *self._find_isolated_matches(similar, changed, calibration)]
                )
        copies = Matches.concatenate([copies, self._find_overprecise_matches(calibration, is_test_repeated)])
        # A row that is far closer to one training row is no copy of the others.
        closest = np.zeros(self._test_count)
        np.maximum.at(closest, copies.query_rows, copies.similarities)
        copies = copies.select(
            1 - copies.similarities
            <= _MAX_DISTANCE_RATIO * (1 + _ROUNDING_DISTANCE - closest[copies.query_rows])
        )
        copies = copies.select(
            np.unique(copies.query_rows * train_count + copies.train_rows, return_index=True)[1]
        )
        return copies._replace(similarities=np.minimum(copies.similarities, MAX_NEAR_SIMILARITY))

    def _find_overprecise_matches(self, calibration: Calibration, is_test_repeated: Mask) -> Matches:
        """Calibrate the test rows with more decimals than the training rows on their own, since they were altered.

        A high match rate among a few such rows is lost among the chance matches of all test rows.
        """
        is_eligible = np.zeros(self._test_count, bool)
        for profile, cells in zip(self._profiles, self._queries.T, strict=True):
            is_eligible |= profile.find_overprecise(cells[: self._test_count])
        if not (eligible_count := int(np.count_nonzero(is_eligible & ~is_test_repeated))):
            return NO_MATCHES
        is_kept = np.append(is_eligible & ~is_test_repeated, np.ones(calibration.probe_count, bool))
        matches = Matches.concatenate([self._stored.similar, self._stored.equal_probes])
        matches = matches.select(is_kept[matches.query_rows])
        copies = self._find_noised_matches(matches, calibration._replace(eligible_count=eligible_count))
        return NO_MATCHES if self._is_coincidental(copies) else copies

    def _is_coincidental(self, matches: Matches) -> bool:
        """Whether these rows only share some cells, as those of one entity do, and the rest agree by chance."""
        rows = sort_unique(matches.query_rows)
        loose = self._stored.loose
        best, best_loose = np.zeros((2, len(self._queries)))
        np.maximum.at(best, matches.query_rows, matches.scores)
        np.maximum.at(best_loose, loose.query_rows, loose.scores)
        return 2 * int(np.count_nonzero(best[rows] == best_loose[rows])) > len(rows)

    def _find_noised_matches(self, matches: Matches, calibration: Calibration) -> Matches:
        """Return the excess at the noise level that best separates the test rows from the probes."""
        distances = 1 - matches.similarities
        levels = (matches.select(distances <= distance) for distance in _MAX_DISTANCES)
        best = max(levels, key=lambda level: calibration.find_excess_threshold(level).gain)
        return calibration.select_excess(best)

    def _find_isolated_matches(
        self, matches: Matches, changed: Matches, calibration: Calibration
    ) -> Iterator[Matches]:
        """Yield the matches that lie far beyond the tail of unrelated pairs, by their score or their distance."""
        references = np.arange(0, len(self._sample), 1 + len(self._sample) // 2048)
        step = 1 + calibration.probe_count * len(references) * len(self._profiles) // _NULL_CELLS
        probes = np.arange(self._test_count, len(self._queries), step)[:, None]
        with np.errstate(all="ignore"):
            scores, distances, unequal_counts, _ = self._compare_rows(probes, self._sample, references)
            closeness = -np.log(1 - matches.similarities + 1e-12)
        is_unequal = unequal_counts > 0
        # The count of neighbours grows with a power of the distance: at most the number of continuous columns.
        dimension = max(sum(profile.is_continuous for profile in self._profiles), 0.5)
        for scored, null_scores, min_decay_length in (
            (matches, scores[is_unequal], 1.0),
            (matches._replace(scores=closeness), -np.log(distances[is_unequal] + 1e-12), 1 / dimension),
        ):
            threshold = find_extrapolated_threshold(
                np.concatenate(calibration.compute_best_scores(scored)),
                null_scores,
                _NULL_NEIGHBOR_RANK / len(references),
                min_decay_length,
                calibration.train_count,
            )
            isolated = matches.select((scored.scores >= threshold) & (matches.query_rows < self._test_count))
            # Rows that differ in one cell are close in one dimension only, which chance explains far more easily.
            rows = (
                isolated.query_rows
                if scored is matches
                else np.setdiff1d(isolated.query_rows, changed.query_rows)
            )
            if len(sort_unique(rows)) >= self._min_isolated_count:
                yield isolated
