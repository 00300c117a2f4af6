"""Compare the rows that a model is evaluated on with those that it was trained on."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from heldout.detectors import shift
from heldout.detectors.duplicates import Content, EqualRows, find_excess_duplicates
from heldout.detectors.evidence import cite_pairs, observe_near_duplicates
from heldout.detectors.matches import Matches, match_fingerprints
from heldout.runtime.replay.fit_replay import EvaluationDetails, FitDetails, FitReplay
from heldout.runtime.replay.lineage import TableLineage
from heldout.runtime.replay.row_values import RowValues
from heldout.runtime.replay.sampled_checks import (
    SampledRows,
    is_serial_similarity,
    match_samples,
    observe_label_proxies,
)
from heldout.runtime.replay.scores import compute_confidence_interval
from heldout.tables.arrays import Mask, isin_sorted, sort_unique
from heldout.tables.fingerprints import Fingerprints
from heldout.tables.table import Profile, Table
from heldout.trace import Evaluation, Location, Observation
from heldout.trace.observations import Duplicates, FewRows, NearDuplicates, SharedGroups, Unlikeness

_MAX_SAMPLED_CHECKS = 12  # each takes some tens of milliseconds


class Observer:
    def __init__(self, replay: FitReplay) -> None:
        self._replay = replay
        self._observed: dict[object, list[Observation]] = {}
        self._get_sorted_fingerprints = lru_cache(maxsize=2)(_sort_fingerprints)
        self.contaminated: dict[tuple[type, Evaluation], Mask] = {}  # the rows that an observation is about
        self._sampled_sites: set[object] = set()
        self._near_matches: dict[Evaluation, tuple[SampledRows, SampledRows, Matches]] = {}

    def observe(self, evaluation: Evaluation, details: EvaluationDetails) -> list[Observation]:
        """The same two tables on the same lines are compared once, for their first evaluation."""
        fit = evaluation.fit
        if fit is None or fit.unsupervised or fit.baseline or details.is_assumed:
            return []
        fit_details, test_lineage = self._replay.fit_details[fit], details.lineage
        key = (
            fit_details.lineage.rows,
            fit_details.lineage.source.content_hash,
            test_lineage.rows,
            fit.at,
            evaluation.at,
        )
        if key in self._observed:
            return [
                observation
                for observation in self._observed[key]
                if getattr(observation, "evaluation", None) is evaluation
            ]
        observations = self._observed[key] = []
        if not test_lineage.rows.within(fit_details.lineage.rows):
            observations += self._find_copies(evaluation, fit_details, test_lineage)
            observations += self._find_label_proxies(evaluation, fit_details)
            observations += self._find_shared_groups(evaluation, fit_details.lineage, test_lineage)
            if not test_lineage.rows.origin.is_fold and not evaluation.monitored and fit.continues is None:
                observations += _measure_distribution_shift(evaluation, fit_details, details)
                observations += _detect_small_test_set(evaluation, details)
        return observations

    def _claim_sampled_check(self, key: object) -> bool:
        """Allow one check for each `key`, and a few in all, so that a loop does not repeat it."""
        is_allowed = key not in self._sampled_sites and len(self._sampled_sites) < _MAX_SAMPLED_CHECKS
        if is_allowed:
            self._sampled_sites.add(key)
        return is_allowed

    def _find_label_proxies(self, evaluation: Evaluation, fit_details: FitDetails) -> Iterator[Observation]:
        sample, fit = fit_details.record.sample, evaluation.fit
        if not (
            sample and fit and self._claim_sampled_check((fit.at, sample.column_names, len(sample.is_used)))
        ):
            return
        if proxies := observe_label_proxies(evaluation, sample, self._replay.get_public_name):
            yield proxies

    def _find_copies(
        self, evaluation: Evaluation, fit_details: FitDetails, test_lineage: TableLineage
    ) -> Iterator[Observation]:
        train_lineage, (fit_table, labels) = fit_details.lineage, fit_details.record.data
        # Transformers may make different rows equal, or equal rows different.
        has_comparable_source = (
            train_lineage.source.width == test_lineage.source.width and train_lineage.source.profile
        )
        train_table, table = (
            (train_lineage.source, test_lineage.source)
            if has_comparable_source
            else (train_lineage.table, test_lineage.table)
        )
        if train_table.width != table.width or train_table.profile is None:
            return
        fingerprints, train_fingerprints = table.exact, self._get_sorted_fingerprints(train_table)
        has_repeats = isin_sorted(train_fingerprints, np.sort(fingerprints)).any()
        origin = test_lineage.rows.origin
        is_sampled = (
            train_table.sample
            and table.sample
            and self._claim_sampled_check((origin.at or evaluation.at, table.width))
        )
        if not has_repeats and not is_sampled:
            return
        is_trained_on = test_lineage.rows.get_membership_mask(train_lineage.rows)
        is_equal = (
            isin_sorted(train_fingerprints, fingerprints) if has_repeats else np.zeros(table.size, bool)
        )
        train_rows = SampledRows.from_table(train_table)
        if fit_table is not None and (repeated := is_equal & ~is_trained_on).any():
            # The labels of a cross-validation are those of all its rows.
            labeled_table = (
                self._replay.matcher.match_table(fit_table).source if has_comparable_source else fit_table
            )
            has_labels = labels is not None and len(labels.codes) == labeled_table.size
            equal_rows = EqualRows(labeled_table.exact, labels.codes) if labels and has_labels else None
            content = _describe_content(train_table.profile, train_rows)
            if excess := find_excess_duplicates(
                train_table.exact, fingerprints, repeated, content, equal_rows
            ):
                self.contaminated[Duplicates, evaluation] = repeated
                matches = match_fingerprints(train_table.exact, fingerprints, limit=1)
                yield Duplicates(
                    evaluation,
                    int(repeated.sum()),
                    *excess,
                    cite_pairs(matches.select(repeated[matches.query_rows])),
                )
        # Rows that were trained on are HO201, and would match their own transformed values.
        if (
            is_sampled
            and train_rows
            and not is_trained_on.any()
            and (test_rows := SampledRows.from_table(table))
        ):
            yield from self._find_near_duplicates(evaluation, train_rows, test_rows, is_equal)

    def _find_near_duplicates(
        self, evaluation: Evaluation, train: SampledRows, test: SampledRows, is_equal: Mask
    ) -> Iterator[NearDuplicates]:
        matches = match_samples(train, test, is_equal)
        if matches and (
            found := observe_near_duplicates(evaluation, matches, len(test.positions), cite_pairs(matches))
        ):
            self.contaminated[NearDuplicates, evaluation] = is_equal | (
                np.bincount(matches.query_rows, minlength=len(is_equal)) > 0
            )
            self._near_matches[evaluation] = train, test, matches
            yield found

    def is_serial_similarity(self, evaluation: Evaluation) -> bool:
        """Whether the course of a series explains the near-duplicates of `evaluation`."""
        return is_serial_similarity(*self._near_matches[evaluation])

    def _find_shared_groups(
        self, evaluation: Evaluation, train_lineage: TableLineage, test_lineage: TableLineage
    ) -> Iterator[SharedGroups]:
        replay, split = self._replay, test_lineage.rows.origin.split
        sources: list[tuple[RowValues | None, str, Location | None]] = [
            (replay.groups, replay.group_name, None)
        ]
        if split:
            sources.insert(0, (replay.ignored_groups.get(split.at), "groups", split.at))
        for groups, name, ignored_at in sources:
            if not groups:
                continue
            test_groups = groups.get_values(test_lineage.rows.ids)
            shared = (test_groups != 0) & isin_sorted(
                sort_unique(groups.get_values(train_lineage.rows.distinct_ids)), test_groups
            )
            if shared.any():
                self.contaminated[SharedGroups, evaluation] = shared
                yield SharedGroups(
                    evaluation, name, len(sort_unique(test_groups[shared])), int(shared.sum()), ignored_at
                )
                return


def _describe_content(profile: Profile, rows: SampledRows | None) -> Content:
    if profile.short_texts is not None or (rows and rows.sample.images is not None):
        return Content(short_texts=profile.short_texts)
    return Content(
        profile.ranks,
        rows=rows.sample.cells[rows.indices] if rows and rows.sample.cells is not None else None,
    )


def _sort_fingerprints(table: Table) -> Fingerprints:
    return np.sort(table.exact)


def _measure_distribution_shift(
    evaluation: Evaluation, fit_details: FitDetails, details: EvaluationDetails
) -> Iterator[Unlikeness]:
    train_table, test_table = fit_details.lineage.table, details.lineage.table
    column, difference = 0, 0.0
    if train_table.profile and test_table.profile and train_table.width == test_table.width:
        column, difference = shift.find_largest_shift(train_table.profile[:2], test_table.profile[:2])
    train_counts, test_counts = (
        labels and labels.class_counts for labels in (fit_details.record.data.labels, details.labels)
    )
    unseen = untested = 0
    if train_counts and test_counts and train_counts.keys() & test_counts.keys():
        # If they are disjoint, one of the two is encoded.
        unseen, untested = shift.count_missing_classes(train_counts, test_counts)
    yield Unlikeness(evaluation, column, difference, unseen, untested)


def _detect_small_test_set(evaluation: Evaluation, details: EvaluationDetails) -> Iterator[FewRows]:
    minority_count = shift.count_minority_rows(details.labels.class_counts if details.labels else None)
    if shift.is_too_small(details.lineage.rows.size, minority_count):
        metric_result = details.metric_result
        yield FewRows(
            evaluation,
            minority_count,
            lambda: compute_confidence_interval(metric_result) if metric_result else None,
        )
