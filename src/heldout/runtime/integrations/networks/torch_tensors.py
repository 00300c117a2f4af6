"""Read PyTorch's tensors and modules, without running any code of the user's."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from heldout.runtime.integrations.networks.history import digest_sample, get_sample_stride

_MAX_ITEMS = 16
_MASKING_NODES = ("IndexBackward", "IndexSelectBackward", "MaskedSelectBackward")
_MAX_VISITED_NODES = 200


def list_tensors(value: Any, depth: int = 3) -> list[Any]:
    """Return the tensors in a batch, in the arguments of a module, or in its output."""
    tensor_class = sys.modules["torch"].Tensor
    if isinstance(value, (list, tuple)):  # a union would be built at each call
        items = value[:_MAX_ITEMS]
    elif isinstance(value, tensor_class):
        return [value]
    elif isinstance(value, Mapping):
        fields = value if isinstance(value, dict) else getattr(value, "data", None)
        items = list(dict.values(fields))[:_MAX_ITEMS] if isinstance(fields, dict) else []
    else:
        return []
    tensors = []
    for item in items:
        if isinstance(item, tensor_class):
            tensors.append(item)
        elif depth:
            tensors += list_tensors(item, depth - 1)
    return tensors


def iterate_modules(module: Any) -> Iterator[Any]:
    yield module
    for child in module._modules.values():
        if child is not None:
            yield from iterate_modules(child)


def list_own_parameters(module: Any) -> list[Any]:
    return [parameter for parameter in module._parameters.values() if parameter is not None]


def list_parameters(module: Any) -> list[Any]:
    return [parameter for child in iterate_modules(module) for parameter in list_own_parameters(child)]


def is_readable(tensor: Any) -> bool:
    """Reading a subclass can run its code, which for a sharded tensor waits for the other processes."""
    torch = sys.modules["torch"]
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized or tensor.is_complex())
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    )


def digest_parameters(parameters: Iterable[Any]) -> list[int]:
    digests = []
    for parameter in filter(is_readable, parameters):
        if size := parameter.numel():
            sample = parameter.detach().reshape(-1)[:: get_sample_stride(size)]
            # `numpy` would forbid resizing the storage, so it gets a copy.
            sample = sample.to("cpu", sys.modules["torch"].float32, copy=True).numpy()
            digests.append(digest_sample(sample, size))
    return [digest for digest in digests if digest is not None]


class LossKind(NamedTuple):
    is_masked: bool  # it reads only some rows of the output, as on a graph with a training mask
    is_classification: bool


def inspect_loss(loss: Any, output_node: Any) -> LossKind | None:
    """Inspect the autograd nodes between `loss` and a module's output. Return None if they are not connected."""
    queue = [(loss.grad_fn, LossKind(False, False))]
    visited: set[object] = set()
    for node, kind in queue:
        if node is output_node:
            return kind
        if node is not None and node not in visited and len(visited) < _MAX_VISITED_NODES:
            visited.add(node)
            name = node.name()
            selects_rows = name.startswith(_MASKING_NODES) or (
                name == "SliceBackward0" and node._saved_dim == 0
            )
            kind = LossKind(
                kind.is_masked or selects_rows,
                kind.is_classification or "Softmax" in name or "NllLoss" in name,
            )
            queue += [(child, kind) for child, _ in node.next_functions]
    return None
