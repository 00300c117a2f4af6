"""Build the fit behind each version of a network's weights, and link it to the fits that it continues."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from heldout.gaps import Gap, GapReason
from heldout.runtime.instrumentation.network_records import (
    ObservedRows,
    SavedWeightsRecord,
    TrainingDescription,
    TrainingRecord,
    WeightsReference,
    WeightsVersion,
)
from heldout.runtime.instrumentation.recorder import Entry
from heldout.runtime.instrumentation.records import FitRecord, LabeledTable, ModelDescription, Token
from heldout.runtime.replay.fit_replay import FitDetails, FitReplay
from heldout.runtime.replay.network_rows import NetworkRows
from heldout.trace import Fit, Location, TimeOrder


@dataclass(eq=False)
class _Training:
    description: TrainingDescription
    entry: Entry
    parents: list[WeightsVersion]
    revisions: dict[int, ObservedRows] = field(default_factory=dict)
    replicas: list[_Training] = field(
        default_factory=list
    )  # in all data-parallel processes, including this one


class NetworkFits:
    def __init__(self, replay: FitReplay, rows: NetworkRows) -> None:
        self._replay, self._rows = replay, rows
        self._trainings: dict[Token, _Training] = {}
        self._saved: dict[int, WeightsVersion] = {}
        self._fits: dict[WeightsVersion, Fit] = {}
        self._replica_groups: dict[Hashable, list[_Training]] = {}
        self._replica_counts: Counter[Hashable] = Counter()
        self.inferred_locations: set[Location] = set()  # of the fits in the source
        self.initial_digests: set[int] = set()
        self.datasets: dict[Fit, set[Hashable]] = {}  # the keys of the row sets that each fit read from

    def replay_saved_weights(self, entry: Entry, record: SavedWeightsRecord) -> None:
        for digest, version in record.versions.items():
            self._saved.setdefault(digest, version)

    def replay_training(self, entry: Entry, record: TrainingRecord) -> None:
        description = record.training
        if description.token not in self._trainings:
            training = _Training(description, entry, self.find_versions(description.initial_weights))
            self._trainings[description.token] = training
            self.initial_digests.update(description.initial_weights.digests)
            training.replicas = self._find_replicas(training) if description.replica_count > 1 else []
            training.replicas.append(training)
        self._trainings[description.token].revisions[record.revision] = record.rows
        self._rows.register(record.rows.selections)

    def _find_replicas(self, training: _Training) -> list[_Training]:
        """Replicas run the same lines from equal weights, so their n-th trainings belong together."""
        description = training.description
        key = training.entry.stack[0], description.initial_weights.digests
        self._replica_counts[key, description.token[0]] += 1
        return self._replica_groups.setdefault((key, self._replica_counts[key, description.token[0]]), [])

    def find_versions(self, weights: WeightsReference) -> list[WeightsVersion]:
        """Return the latest version of each training in `weights`."""
        versions = sorted({*weights.versions, *filter(None, map(self._saved.get, weights.digests))})
        return list({one.training: one for one in versions if one.training in self._trainings}.values())

    def list_fits(self, versions: list[WeightsVersion]) -> list[Fit]:
        """Return the fits of `versions` that no other continues, such as those of a backbone and a new head."""
        fits = sorted({self._get_fit(version) for version in versions}, key=lambda fit: -fit.order)
        ancestors = set()
        for fit in fits if len(fits) > 1 else ():
            ancestor = fit.continues
            while ancestor and ancestor not in ancestors:
                ancestors.add(ancestor)
                ancestor = ancestor.continues
        return [fit for fit in fits if fit not in ancestors]

    def _get_fit(self, version: WeightsVersion) -> Fit:
        pending = [version]  # a loop of short fits is too long a chain for recursion
        while pending:
            missing = [one for one in self._trainings[pending[-1].training].parents if one not in self._fits]
            if missing:
                pending += missing
            elif (current := pending.pop()) not in self._fits:
                self._fits[current] = self._create_fit(current)
        return self._fits[version]

    def _create_fit(self, version: WeightsVersion) -> Fit:
        training, describer = self._trainings[version.training], self._replay.describer
        description = training.description
        observations = [
            rows
            for replica in training.replicas
            for revision, rows in replica.revisions.items()
            if replica is not training or revision <= version.revision
        ]
        lineage = self._rows.create_lineage(observations, is_training=True)
        call, parents = describer.describe(training.entry.stack), self.list_fits(training.parents)
        if (
            description.backward_stack
            and (backward := describer.describe(description.backward_stack)).at in self.inferred_locations
        ):
            call = call._replace(at=backward.at)  # so that both analysers blame one line
        features = self._replay.create_features(lineage, "")
        is_complete = (
            all(rows.is_complete for rows in observations)
            and all(revision in training.revisions for revision in range(version.revision + 1))
            and len(training.replicas) == description.replica_count
        )
        if not is_complete or len(parents) > 1:  # a fit continues only one other
            features.gap = Gap(GapReason.UNOBSERVED_ROWS, call.at, features.name or "the training batches")
        elif parents and parents[0].features.rows is lineage.rows and parents[0].at == call.at:
            return parents[0]  # another epoch on the same rows
        features.gap = features.gap or (parents[0].features.gap if parents else None)
        row_sets = [selection.rows for rows in observations for selection in rows.selections]
        if windows_at := next(
            (source.windows_at for rows in row_sets for source in rows.sources if source.windows_at), None
        ):
            features.time_orders = frozenset(
                {TimeOrder(describer.get_location(windows_at), 0, windows_at.function)}
            )
        fit = Fit(
            call.at,
            training.entry.order,
            description.name or call.subject or description.family,
            description.family,
            features,
            candidate=hash(tuple(sorted(description.parameters.items()))),
            continues=parents[0] if parents else None,
            unsupervised=description.is_unsupervised,
        )
        # The ledger tells models apart by their parameters.
        model = ModelDescription(
            description.token, description.family, frozenset({"predicts"}), description.parameters
        )
        self._replay.fit_details[fit] = FitDetails(lineage, FitRecord(model, LabeledTable(lineage.table)))
        self.datasets[fit] = {rows.key for rows in row_sets}
        return fit
