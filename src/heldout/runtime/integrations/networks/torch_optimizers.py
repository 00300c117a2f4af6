"""Attribute the rows of backward passes to the weights that an optimizer then updates."""

import sys
import weakref
from collections import deque
from collections.abc import Hashable
from types import FrameType
from typing import Any

from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.network_records import TrainingDescription, WeightsReference
from heldout.runtime.instrumentation.object_registry import WeakIdentityMap
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.networks.batches import Batch, Epoch
from heldout.runtime.integrations.networks.history import Training, WeightHistory
from heldout.runtime.integrations.networks.names import find_name
from heldout.runtime.integrations.networks.torch_tensors import (
    digest_parameters,
    iterate_modules,
    list_own_parameters,
    list_parameters,
)
from heldout.tables.fingerprints import hash_text

_MAX_ACCUMULATED_BATCHES = 4096
_MAX_IDLE_OPTIMIZERS = 64


class Network:
    """A module that the program calls directly."""

    def __init__(self, module: Any) -> None:
        self.module = weakref.ref(module)
        self.has_parameters = bool(list_parameters(module))
        self.gradient_batches: deque[Batch] = deque(maxlen=_MAX_ACCUMULATED_BATCHES)
        self.stepped_batches: list[Batch] = []  # a second optimizer applies the same gradients
        self.is_loss_inspected = self.is_autoencoder = self.has_masked_loss = False


class _Optimizer:
    """It holds no parameter, so that the program frees memory as early as without an audit."""

    def __init__(self) -> None:
        self.networks: weakref.WeakKeyDictionary[Network, bool] = weakref.WeakKeyDictionary()
        self.owners: list[weakref.ref[Any]] = []  # the modules that hold its parameters
        self.parameter_ids: list[int] = []
        self.versions: list[int] = []  # of its parameters after the last step
        self.steps_since_interruption = 0
        self.training: Training | None = None
        self.datasets: set[Hashable] = set()
        self.initial_weights = WeightsReference()
        self.is_interrupted = True  # the weights may have been replaced since the last step
        self.is_resumed = False
        self.edits_weights = False  # the loop changes weights between steps, as by clipping


def _list_optimized(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _read_versions(optimizer: Any) -> list[int]:
    return [parameter._version for group in optimizer.param_groups for parameter in group["params"]]


class OptimizerTracker:
    def __init__(self, history: WeightHistory) -> None:
        self._history = history
        self._optimizers: WeakIdentityMap[_Optimizer] = WeakIdentityMap()
        self._unsealed: dict[_Optimizer, None] = {}  # stepped since their weights were last digested
        self._active: weakref.WeakSet[_Optimizer] = weakref.WeakSet()
        self.with_gradients: dict[Network, None] = {}
        self._last_stepped: list[Network] = []
        # An epoch over rows that the network has all learned from adds nothing, so its calls are not followed.
        self.covered_epochs: dict[Network, Epoch] = {}
        self.step_count = 0
        self.backward_stack: Stack = ()  # of the first backward pass in the latest epoch
        self.latest_training: Training | None = None

    def _get_state(self, optimizer: Any) -> _Optimizer:
        if (state := self._optimizers.get(optimizer)) is None:
            self._optimizers.set(optimizer, state := _Optimizer())
            self._active.add(state)
        return state

    def _updates(self, optimizer: Any, state: _Optimizer, network: Network) -> bool:
        if (is_updated := state.networks.get(network)) is None:
            optimized, module = set(map(id, _list_optimized(optimizer))), network.module()
            owners = [
                child
                for child in (iterate_modules(module) if module is not None else ())
                if not optimized.isdisjoint(map(id, list_own_parameters(child)))
            ]
            state.owners += map(weakref.ref, owners)
            is_updated = state.networks[network] = bool(owners)
        return is_updated

    def clear_gradients_of_optimizer(self, optimizer: Any) -> None:
        for network in list(self.with_gradients):
            if self._updates(optimizer, self._get_state(optimizer), network):
                self._clear_gradients(network)

    def clear_gradients_of_module(self, module: Any) -> None:
        cleared = set(map(id, list_parameters(module))) if self.with_gradients else set()
        for network in list(self.with_gradients):
            if (other := network.module()) is None or not cleared.isdisjoint(map(id, list_parameters(other))):
                self._clear_gradients(network)

    def _clear_gradients(self, network: Network) -> None:
        network.gradient_batches.clear()
        del self.with_gradients[network]

    def begin_step(self, optimizer: Any) -> None:
        state = self._get_state(optimizer)
        if not state.is_interrupted:
            if state.steps_since_interruption == 1 and state.versions != _read_versions(optimizer):
                state.edits_weights = True
            return
        self.seal(is_interruption=False)
        digests = digest_parameters(_list_optimized(optimizer))
        state.initial_weights = self._history.find_reference(digests)
        self._history.register(digests, None)
        trainings = [version.training for version in state.initial_weights.versions]
        if state.training and digests and state.training.description.token not in trainings:
            state.training = None
        state.is_interrupted, state.is_resumed, state.steps_since_interruption = False, True, 0
        self.covered_epochs.clear()

    def end_step(self, optimizer: Any, frame: FrameType) -> None:
        state = self._get_state(optimizer)
        state.steps_since_interruption += 1
        self.step_count += 1
        if self.with_gradients or not (state.training and self.covered_epochs):
            self._add_batches(optimizer, state, frame)
        if state.training:
            state.versions, state.is_resumed = _read_versions(optimizer), False
            if state not in self._unsealed or len(state.versions) != len(state.parameter_ids):
                state.parameter_ids = list(map(id, _list_optimized(optimizer)))
                self._unsealed[state] = None
                if len(self._unsealed) > _MAX_IDLE_OPTIMIZERS:
                    self.seal(is_interruption=False)
            self.latest_training = state.training

    def _add_batches(self, optimizer: Any, state: _Optimizer, frame: FrameType) -> None:
        if stepped := [
            network for network in self.with_gradients if self._updates(optimizer, state, network)
        ]:
            for network in stepped:
                network.stepped_batches = list(network.gradient_batches)
                if len(network.stepped_batches) == _MAX_ACCUMULATED_BATCHES:
                    network.stepped_batches.append(Batch())
                self._clear_gradients(network)
        else:
            stepped = [network for network in self._last_stepped if self._updates(optimizer, state, network)]
        self._last_stepped = stepped or self._last_stepped
        for network in stepped:
            for batch in network.stepped_batches:
                if training := self._select_training(optimizer, state, network, batch, frame):
                    training.rows.add(batch)
                if epoch := batch.epoch:
                    if not epoch.is_trained and training and epoch.rows and training.rows.covers(epoch.rows):
                        self.covered_epochs[network] = epoch
                    epoch.is_trained = True
        if state.training and not stepped:
            state.training.rows.is_complete = False

    def _select_training(
        self, optimizer: Any, state: _Optimizer, network: Network, batch: Batch, frame: FrameType
    ) -> Training | None:
        """Another dataset starts another training, unless one loop alternates between the two."""
        dataset = batch.epoch.rows.key if batch.epoch and batch.epoch.rows else None
        training = state.training
        if training and dataset in state.datasets:
            return training
        stack = RECORDER.stack_inspector.get_user_stack(frame)
        if stack and (training is None or state.is_resumed or stack != training.stack):
            if training:
                versions = [
                    one
                    for one in state.initial_weights.versions
                    if one.training != training.description.token
                ]
                state.initial_weights = WeightsReference((*versions, training.record_progress()))
            state.training = _create_training(
                optimizer, network, state.initial_weights, frame, self.backward_stack
            )
            state.datasets, state.is_resumed = set(), False
        state.datasets.add(dataset)
        return state.training

    def end_epoch(self) -> None:
        self.covered_epochs.clear()
        for state in self._unsealed:
            if state.training:
                state.training.record_progress()

    def seal(self, is_interruption: bool = True) -> None:
        """Digest the weights that have changed, before they are evaluated, copied or replaced."""
        unsealed, self._unsealed = self._unsealed, {}
        for state in unsealed:
            versions = dict(zip(state.parameter_ids, state.versions, strict=True))
            modules = (owner() for owner in state.owners)
            parameters = [
                parameter
                for module in modules
                if module is not None
                for parameter in list_own_parameters(module)
                if (version := versions.get(id(parameter))) is not None
                and (state.edits_weights or version == parameter._version)
            ]
            if state.training:
                self._history.register(digest_parameters(parameters), state.training.record_progress())
        for state in self._active if is_interruption else ():
            state.is_interrupted = True


def _create_training(
    optimizer: Any,
    network: Network,
    initial_weights: WeightsReference,
    frame: FrameType,
    backward_stack: Stack,
) -> Training:
    module = network.module()
    wrappers = ("OptimizedModule", "DistributedDataParallel", "DataParallel")
    names = [type(child).__name__ for child in iterate_modules(module)] if module is not None else []
    options = {
        name: value for name, value in optimizer.defaults.items() if isinstance(value, int | float | tuple)
    }
    options["architecture"] = names, [tuple(parameter.shape) for parameter in _list_optimized(optimizer)]
    family = next((name for name in names if name not in wrappers), "Module")
    is_replica = "DistributedDataParallel" in names
    description = TrainingDescription(
        RECORDER.registry.allocate_token(),
        family,
        {name: hash_text(repr(value)) for name, value in options.items()},
        initial_weights,
        network.is_autoencoder,
        sys.modules["torch.distributed"].get_world_size() if is_replica else 1,
        find_name(frame, [lambda value: value is module]).text or family,
        backward_stack,
    )
    return Training(description, RECORDER.stack_inspector.get_user_stack(frame))
