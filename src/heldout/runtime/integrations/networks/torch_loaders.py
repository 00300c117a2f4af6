"""Identify the rows that a module is called with: by a loader's indices, or else by their tensor."""

import dis
import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from heldout.runtime.instrumentation.network_records import PartitionRecord, RowName, RowSet, hash_index_set
from heldout.runtime.instrumentation.object_registry import WeakIdentityMap
from heldout.runtime.instrumentation.probes import RAISED
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.networks.batches import Batch, Contents, Epoch, is_distinctive
from heldout.runtime.integrations.networks.custom_datasets import is_dataset, measure_length, read_indices
from heldout.runtime.integrations.networks.names import find_name
from heldout.runtime.integrations.networks.session import Session, get_session
from heldout.runtime.integrations.networks.torch_tensors import is_readable, list_tensors
from heldout.tables.adapters import TableView, create_view

_FOR_ITER = dis.opmap["FOR_ITER"]
_MAX_OPEN_ITERATORS = 8
_MAX_NAMED_CALLS = 4
IGNORED = Batch()  # the rows of a call that is neither attributed nor counted as unknown


@dataclass(eq=False, slots=True)
class _Iteration:
    epoch: Epoch
    iterator: weakref.ref[Any]
    sent: dict[int, Any] = field(default_factory=dict)  # the indices that workers are loading, by task
    batch: Batch | None = None  # the latest
    batch_size: int = 0
    loop_site: Hashable = None  # the `for` statement that receives the batches
    call_count: int = 0  # of modules, when the latest batch arrived


class _KnownTensor(NamedTuple):
    version: int
    rows: RowSet | None
    is_distinctive: bool


class LoaderTracker:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._iterations: WeakIdentityMap[_Iteration] = WeakIdentityMap()
        self._open: list[_Iteration] = []  # the last one has delivered most recently
        self._names: WeakIdentityMap[tuple[RowSet | None, RowName]] = WeakIdentityMap()
        self._tables: WeakIdentityMap[_KnownTensor] = WeakIdentityMap()
        self._call_count = 0
        self.batches: WeakIdentityMap[Batch] = WeakIdentityMap()  # by tensor

    def on_random_split(self, frame: FrameType, subsets: Any) -> None:
        if subsets is not RAISED and (stack := RECORDER.stack_inspector.get_user_stack(frame)):
            vectors = [read_indices(subset.indices) for subset in subsets]
            hashes = tuple(0 if vector is None else hash_index_set(vector) for vector in vectors)
            sizes = tuple(len(subset.indices) for subset in subsets)
            RECORDER.add(stack, PartitionRecord(RECORDER.registry.allocate_token(), hashes, sizes, True))

    def on_concatenation(self, frame: FrameType) -> None:
        stack = RECORDER.stack_inspector.get_user_stack(frame)
        self._session.datasets.concatenation_stacks.set(frame.f_locals["self"], stack)

    def start_iteration(self, frame: FrameType) -> None:
        if self._session.is_suspended():
            return
        iterator, loader = frame.f_locals["self"], frame.f_locals["loader"]
        self._close(self._iterations.get(iterator))
        rows, name = self.describe_loader(loader, frame)
        self._iterations.set(iterator, _Iteration(Epoch(rows, name), weakref.ref(iterator)))

    def describe_loader(self, loader: Any, frame: FrameType) -> tuple[RowSet | None, RowName]:
        datasets, dataset = self._session.datasets, loader.dataset
        rows = dataset_rows = datasets.find_rows(dataset)
        sampler = loader.sampler
        indices = read_indices(getattr(sampler, "__dict__", {}).get("indices", sampler))
        if rows and indices is not None:
            rows = datasets.sources.intern(rows.mark_selection(indices))
        cached = self._names.get(loader)
        if cached is None or cached[0] is not rows:
            # The dataset's name describes the rows only if the loader reads all of them.
            is_whole = type(sampler).__name__ in ("SequentialSampler", "RandomSampler") or not rows
            attributes = getattr(dataset, "__dict__", {})
            containers = {
                id(value)
                for value in (*attributes.values(), *list_tensors(attributes.get("tensors")))
                if rows and not is_dataset(value) and measure_length(value) == len(rows)
            }
            predicates = [
                lambda value: is_whole and value is dataset,
                lambda value: value is loader or value is sampler,
                lambda value: (
                    indices is None and (value is dataset or datasets.is_view_of(value, dataset_rows))
                ),
                lambda value: is_whole and id(value) in containers,
            ]
            self._names.set(loader, cached := (rows, find_name(frame, predicates)))
        return cached

    def on_task_sent(self, frame: FrameType, result: Any) -> None:
        variables = frame.f_locals
        iterator = variables["self"]
        iteration, task = self._iterations.get(iterator), iterator._send_idx - 1
        if iteration and task in iterator._task_info and task not in iteration.sent:
            iteration.sent[task] = variables["index"]

    def receive_batch(self, frame: FrameType, data: Any) -> None:
        variables = frame.f_locals
        iterator = variables["self"]
        if (iteration := self._iterations.get(iterator)) is None:
            return
        if iteration.sent:  # workers can finish out of order
            finished = [task for task in iteration.sent if task not in iterator._task_info]
            indices = [iteration.sent.pop(task) for task in finished][-1] if finished else None
        else:
            indices = None if data is RAISED else variables["index"]
        if data is RAISED:
            self._close(iteration)
            return
        epoch, tensors = iteration.epoch, list_tensors(data)
        batch = Batch(epoch.rows if indices is not None else None, indices, None, epoch.name, epoch)
        if epoch.rows is None and (view := _view_widest(tensors)):
            if epoch.is_distinctive is None:
                epoch.is_distinctive = is_distinctive(view)
            batch.contents = Contents.from_view(view) if epoch.is_distinctive else None
        for tensor in tensors:
            self.batches.set(tensor, batch)
        if not epoch.batch_count:
            iteration.loop_site = _find_loop_site(frame)
            epoch.has_labels = len(tensors) != 1
            epoch.has_dense_labels = len(tensors) > 1 and tensors[0].numel() == tensors[1].numel()
        epoch.batch_count += 1
        iteration.batch, iteration.call_count = batch, self._call_count
        iteration.batch_size = len(indices) if type(indices) is list else _get_length(tensors)
        if not self._open or self._open[-1] is not iteration:
            others = [other for other in self._open if other is not iteration and other.iterator()]
            self._open = [*others[-_MAX_OPEN_ITERATORS:], iteration]

    def _close(self, iteration: _Iteration | None) -> None:
        if iteration in self._open:
            iteration.epoch.is_finished = True
            self._open.remove(iteration)

    def on_device_transfer(self, frame: FrameType, result: Any) -> None:
        """Accelerate moves a batch to the device, and then loads the next one before the first is used."""
        if result is not RAISED and (batch := self.batches.get(frame.f_locals["tensor"])):
            self.batches.set(result, batch)

    def find_batch(self, tensors: list[Any]) -> Batch | None:
        """Return the loader's batch that `tensors` are, or were computed from."""
        call_count, self._call_count = self._call_count, self._call_count + 1
        for tensor in tensors:
            if batch := self.batches.get(tensor) or self.batches.get(tensor._base):
                return batch
        candidates = [iteration for iteration in self._open if iteration.iterator() is not None]
        if not candidates:
            return None
        latest = candidates[-1]
        if tensors and not any(_has_batch_dimension(tensor, latest.batch_size) for tensor in tensors):
            return None
        if any(self._tables.get(tensor) for tensor in tensors):
            return None
        has_rival = any(
            other.call_count == call_count
            and other.batch_size == latest.batch_size
            and (latest.loop_site is None or other.loop_site == latest.loop_site)
            for other in candidates[:-1]
        )
        if has_rival:  # loaders that advance together
            return Batch()
        if latest.loop_site is None and latest.epoch.batch_count == 1:
            # `next(iterator)` may have fetched this batch only for display.
            return IGNORED if latest.call_count == call_count else None
        return latest.batch

    def read_direct_input(self, tensors: list[Any], frame: FrameType, state: DirectInputs) -> Batch:
        """Identify tensors that no loader delivered. `state` belongs to the call site."""
        tensor = max(filter(is_readable, tensors), key=_get_width, default=None)
        if tensor is None or not tensor.numel() or not tensor.ndim:
            return Batch()
        base, indices = _find_rows_in_base(tensor)
        if base.ndim == 1 or (_get_width(base) == 1 and not base.is_floating_point()):
            return Batch()
        known = self._tables.get(base)
        # One line may be given the test rows and then the training rows. Batches never grow.
        is_first = not state.call_count or (state.is_inference and len(tensor) > state.batch_size)
        if is_first or state.call_count < _MAX_NAMED_CALLS:
            name = find_name(frame, [lambda value: value is tensor, lambda value: value is base])
            if is_first or (name != state.name and name.role):
                is_first, state.name, state.sequence = True, name, object()
        state.call_count, state.batch_size = state.call_count + 1, len(tensor)
        if is_first:
            if known is None or known.version != _get_version(base):
                rows = self._session.datasets.find_rows(base)
                known = _KnownTensor(_get_version(base), rows, is_distinctive(_view_rows(base)))
                self._tables.set(base, known)
            state.is_distinctive = known.is_distinctive
        if known and known.version == _get_version(base):
            return Batch(known.rows, indices, None, state.name)
        if not tensor.is_cpu or not state.is_distinctive:  # reading a device would wait for it at each step
            return Batch()
        return Batch(contents=Contents.from_view(_view_rows(base[indices])))


@dataclass(eq=False, slots=True)
class DirectInputs:
    """The first input of a call site is read as a table, with its columns. The others are only fingerprinted."""

    call_count: int = 0
    batch_size: int = 0
    is_inference: bool = False
    sequence: object = field(default_factory=object)
    name: RowName = RowName()
    is_distinctive: bool = False


def _view_rows(tensor: Any) -> TableView:
    view = create_view(tensor)
    assert view is not None
    return view


def _view_widest(tensors: list[Any]) -> Any:
    readable = (tensor for tensor in tensors if is_readable(tensor) and tensor.is_cpu and tensor.ndim > 1)
    tensor = max(readable, key=_get_width, default=None)
    return create_view(tensor) if tensor is not None and tensor.numel() else None


def _get_version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _get_length(tensors: list[Any]) -> int:
    return len(tensors[0]) if tensors and tensors[0].ndim else 0


def _get_width(tensor: Any) -> int:
    return int(tensor.numel()) // max(_get_length([tensor]), 1)


def _has_batch_dimension(tensor: Any, batch_size: int) -> bool:
    if tensor.is_nested:
        return True
    shape = tensor.shape
    is_time_major = len(shape) > 2 or not tensor.is_floating_point()
    return batch_size in shape[: 1 + is_time_major]


def _find_rows_in_base(tensor: Any) -> tuple[Any, slice]:
    """Return the tensor that `tensor` is a slice of, and that slice."""
    base = tensor._base
    if base is not None and base.ndim > 1 and base.is_contiguous() and tensor.is_contiguous():
        width = _get_width(base)
        start, remainder = divmod(tensor.storage_offset() - base.storage_offset(), width)
        row_count = 1 if tensor.ndim == 1 else len(tensor)
        if not remainder and row_count * width == tensor.numel():
            return base, slice(start, start + row_count)
    return tensor, slice(None)


def _find_loop_site(frame: FrameType) -> Hashable:
    """Return the user's `for` statement that asked for a batch, or None if a call of `next` did."""
    current = frame.f_back
    while current is not None and not RECORDER.stack_inspector.is_user_frame(current):
        current = current.f_back
    if current is None:
        return None
    is_loop = current.f_code.co_code[current.f_lasti] == _FOR_ITER
    is_trainer = get_session().thread.trainer_call is not None
    return (id(current), current.f_lasti) if is_loop or is_trainer else None
