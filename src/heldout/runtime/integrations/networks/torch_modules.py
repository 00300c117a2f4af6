"""Follow each call of a module until it is known to be part of a training step or an inference."""

import sys
import weakref
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.network_records import InferenceRecord, WeightsReference
from heldout.runtime.instrumentation.object_registry import WeakIdentityMap
from heldout.runtime.instrumentation.probes import RAISED
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.networks.batches import Batch, Epoch, RowAccumulator
from heldout.runtime.integrations.networks.probing import report_failure
from heldout.runtime.integrations.networks.session import TrainerCall, get_session
from heldout.runtime.integrations.networks.torch_loaders import IGNORED, DirectInputs, LoaderTracker
from heldout.runtime.integrations.networks.torch_optimizers import Network, OptimizerTracker
from heldout.runtime.integrations.networks.torch_tensors import (
    LossKind,
    digest_parameters,
    inspect_loss,
    list_parameters,
    list_tensors,
)
from heldout.runtime.integrations.workers import is_worker_process

_MAX_HOOKED_OUTPUTS = 4
_MAX_UNDECIDED_CALLS = 256
_MAX_INFERENCES_PER_SITE = 256  # without a loader, during one training; each reads the weights


@dataclass(eq=False, slots=True)
class _Call:
    """A call of a network. With gradients enabled, it is an inference only if no backward pass follows."""

    tracker: ModuleTracker
    network: Network
    batch: Batch
    stack: Stack
    trainer_call: TrainerCall | None
    has_backward: bool = False

    def __call__(self, gradients: Any) -> None:
        """The pre-hook of an output's autograd node."""
        if not self.has_backward and not self.tracker.is_in_autograd_grad:
            self.has_backward = True
            self.network.gradient_batches.append(self.batch)
            self.tracker.optimizers.with_gradients[self.network] = None


@dataclass(eq=False, slots=True)
class _Inference:
    weights: WeightsReference
    call: _Call
    step_count: int
    rows: RowAccumulator = field(default_factory=RowAccumulator)


class ModuleTracker:
    stack: Stack = ()  # as a pending batch of the recorder

    def __init__(self) -> None:
        self._session = get_session()
        self._thread, self._torch = self._session.thread, sys.modules["torch"]
        self.loaders = LoaderTracker(self._session)
        self.optimizers = OptimizerTracker(self._session.history)
        self.is_in_autograd_grad = False
        self._networks: WeakIdentityMap[Network] = WeakIdentityMap()
        self._undecided: list[_Call] = []
        self._inferences: dict[tuple[object, Network], _Inference] = {}
        self._direct_inputs: dict[int, tuple[weakref.ref[Network], DirectInputs]] = {}
        self._inference_counts: Counter[Hashable] = Counter()
        self._unchecked_output: tuple[_Call, Any] | None = None
        self._last_copy_step = -2

    def on_call(self, frame: FrameType) -> None:
        thread = self._thread
        if thread.outer_frame is not None:
            return
        variables = frame.f_locals
        module = variables["self"]
        if (network := self._networks.get(module)) is None:
            self._networks.set(module, network := Network(module))
        if not network.has_parameters:
            return
        thread.outer_frame, thread.module_call = frame, None
        self._unchecked_output = None  # it keeps the graph of the previous call alive
        # Activation checkpointing calls modules again during the backward pass.
        if self._session.is_suspended() or self._torch._C._current_graph_task_id() != -1:
            return
        tensors = list_tensors(variables["args"])
        if keyword_arguments := variables["kwargs"]:
            tensors += list_tensors(keyword_arguments)
        batch = self.loaders.find_batch(tensors)
        if batch and batch.epoch and batch.epoch is self.optimizers.covered_epochs.get(network):
            return
        stack: Stack = ()
        if batch is IGNORED or (batch is None and any(tensor.grad_fn is not None for tensor in tensors)):
            batch = self._undecided[-1].batch if batch is None and self._undecided else None
            if batch is None:
                return
        if not (batch and batch.epoch and batch.epoch.is_trained):
            if not (stack := self._get_stack(frame)):
                return
            batch = batch or self._read_direct_input(tensors, frame, network, stack)
        if batch:
            thread.module_call = _Call(self, network, batch, stack, thread.trainer_call)

    def _get_stack(self, frame: FrameType) -> Stack:
        trainer_call = self._thread.trainer_call
        return trainer_call.stack if trainer_call else RECORDER.stack_inspector.get_user_stack(frame)

    def _read_direct_input(
        self, tensors: list[Any], frame: FrameType, network: Network, stack: Stack
    ) -> Batch | None:
        has_gradients = self._torch.is_grad_enabled()
        known = self._direct_inputs.get(id(stack))
        if known is None or known[0]() is not network:
            known = self._direct_inputs[id(stack)] = weakref.ref(network), DirectInputs()
        state = known[1]
        state.is_inference = not has_gradients
        if state.is_inference and (state.sequence, network) not in self._inferences:
            training = self.optimizers.latest_training
            key = id(stack), training and training.description.token
            self._inference_counts[key] += 1
            if training and self._inference_counts[key] > _MAX_INFERENCES_PER_SITE:
                return None
            state.call_count = 0
        batch = Batch() if network.has_masked_loss else self.loaders.read_direct_input(tensors, frame, state)
        batch.sequence = state.sequence
        return batch

    def on_return(self, frame: FrameType, result: Any) -> None:
        thread = self._thread
        if thread.outer_frame is not frame:
            return
        call, thread.outer_frame, thread.module_call = thread.module_call, None, None
        if call is None or result is RAISED:
            return
        outputs, network = list_tensors(result)[:_MAX_HOOKED_OUTPUTS], call.network
        nodes = [node for output in outputs if (node := output.grad_fn) is not None]
        for node in nodes:
            node.register_prehook(call)
        if not call.stack:  # of an epoch that is known to train
            return
        if outputs:
            self.loaders.batches.set(outputs[0], call.batch)
        if not nodes:
            self._add_to_inference(call)
            if is_worker_process() and not call.batch.epoch:
                self.record_inferences()
            return
        if not network.is_loss_inspected:
            inputs = [tensor for tensor in list_tensors(frame.f_locals["args"])[:1] if tensor.ndim]
            has_dense_labels = call.batch.epoch is not None and call.batch.epoch.has_dense_labels
            network.is_autoencoder = not has_dense_labels and any(
                output.numel() == tensor.numel() > len(tensor) for output in outputs for tensor in inputs
            )
            self._unchecked_output = call, nodes[0]
        self._undecided.append(call)
        RECORDER.pending_batches[__package__] = self
        if len(self._undecided) > _MAX_UNDECIDED_CALLS:
            self._decide_calls()

    def on_backward(self, frame: FrameType) -> None:
        if self._undecided:
            self.optimizers.backward_stack = RECORDER.stack_inspector.get_user_stack(frame)
        if self._unchecked_output and (losses := list_tensors(frame.f_locals["tensors"])):
            (call, node), self._unchecked_output = self._unchecked_output, None
            kind = inspect_loss(losses[0], node) or LossKind(False, False)
            call.network.is_loss_inspected = True
            call.network.is_autoencoder &= not kind.is_classification  # as many classes as features
            if kind.is_masked and not call.batch.epoch:
                call.network.has_masked_loss, call.batch = True, Batch()

    def on_autograd_grad(self, frame: FrameType) -> None:
        """`torch.autograd.grad` leaves the gradients of the weights as they are."""
        self.is_in_autograd_grad = True

    def on_autograd_grad_return(self, frame: FrameType, result: Any) -> None:
        self.is_in_autograd_grad = False

    def on_batch(self, frame: FrameType, data: Any) -> None:
        self.loaders.receive_batch(frame, data)
        if data is RAISED:  # the end of an epoch
            self._decide_calls()
            self.optimizers.end_epoch()
            if is_worker_process():  # otherwise the record waits for a batch that a trainer has prefetched
                self.record_inferences()

    def on_iteration_start(self, frame: FrameType) -> None:
        if all(isinstance(key, Epoch) and key.is_finished for key, _ in self._inferences):
            self.record_inferences()
        self.loaders.start_iteration(frame)

    def on_step(self, frame: FrameType) -> None:
        RECORDER.observed_call_count += 1
        if not self._session.is_suspended():
            if self._undecided:
                self._decide_calls()
            self.optimizers.begin_step(frame.f_locals["args"][0])

    def on_step_return(self, frame: FrameType, result: Any) -> None:
        if result is not RAISED and not self._session.is_suspended():
            self.optimizers.end_step(frame.f_locals["args"][0], frame)
            if self._inferences:
                self._undecided.clear()
                self.record_inferences()

    def on_optimizer_zero_grad(self, frame: FrameType) -> None:
        if self.optimizers.with_gradients:
            self.optimizers.clear_gradients_of_optimizer(frame.f_locals["self"])

    def on_module_zero_grad(self, frame: FrameType) -> None:
        self.optimizers.clear_gradients_of_module(frame.f_locals["self"])

    def on_copy(self, frame: FrameType) -> None:
        """A copy at each step, as for a moving average, would make an accelerator wait at each step."""
        step_count, previous = self.optimizers.step_count, self._last_copy_step
        if step_count != previous:
            self._last_copy_step = step_count
            source = frame.f_locals["self"]
            tensors = [source] if isinstance(source, self._torch.Tensor) else list_parameters(source)
            if step_count - previous > 1 or all(tensor.is_cpu for tensor in tensors[:1]):
                self.optimizers.seal(is_interruption=False)
                self._session.history.retain()

    def on_save(self, frame: FrameType) -> None:
        self.optimizers.seal(is_interruption=False)
        self._session.history.record_checkpoint()

    def on_load(self, frame: FrameType) -> None:
        self.record_inferences()
        self.optimizers.seal()

    def _decide_calls(self) -> None:
        undecided, self._undecided, self._unchecked_output = self._undecided, [], None
        for call in undecided:
            if not call.has_backward and not (call.batch.epoch and call.batch.epoch.is_trained):
                self._add_to_inference(call)

    def _add_to_inference(self, call: _Call) -> None:
        key = call.batch.epoch or call.batch.sequence, call.network
        if (inference := self._inferences.get(key)) is None:
            if (module := call.network.module()) is None:
                return
            self.optimizers.seal()
            weights = self._session.history.find_reference(digest_parameters(list_parameters(module)))
            inference = self._inferences[key] = _Inference(weights, call, self.optimizers.step_count)
            RECORDER.pending_batches[__package__] = self
        inference.rows.add(call.batch)

    def record_inferences(self) -> None:
        self._decide_calls()
        inferences, self._inferences = self._inferences, {}
        for inference in inferences.values():
            epoch, trainer_call = inference.call.batch.epoch, inference.call.trainer_call
            if not (epoch and epoch.is_trained) and (rows := inference.rows.take_new_rows()):
                record = InferenceRecord(
                    inference.weights, rows, inference.step_count, not epoch or epoch.has_labels
                )
                if trainer_call:
                    record = record._replace(
                        is_scored=trainer_call.is_scored,
                        is_monitored=trainer_call.is_training,
                        stops_training=trainer_call.stops_training,
                    )
                self._session.history.record_inference(record, inference.call.stack)

    def build_record(self) -> None:
        """Called by the recorder before it adds another record, and at the end of the audit."""
        try:
            self.record_inferences()
        except Exception as error:
            report_failure("torch", error)
