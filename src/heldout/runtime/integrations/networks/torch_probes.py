"""Where PyTorch is probed."""

from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.networks.probing import Prober
from heldout.runtime.integrations.networks.torch_modules import ModuleTracker


def get_tracker() -> ModuleTracker:
    return RECORDER.registry.get_extension(ModuleTracker)


def probe_torch(prober: Prober) -> None:
    tracker = get_tracker()
    loaders = tracker.loaders
    prober.install("utils.data.random_split", on_exit=loaders.on_random_split)
    prober.install("utils.data.ConcatDataset.__init__", loaders.on_concatenation)
    for method in ("__init__", "_reset"):
        prober.install(f"utils.data.dataloader._BaseDataLoaderIter.{method}", tracker.on_iteration_start)
    single, multiple = (
        f"utils.data.dataloader._{kind}DataLoaderIter" for kind in ("SingleProcess", "MultiProcessing")
    )
    prober.install(f"{single}._next_data", on_exit=tracker.on_batch)
    prober.install(f"{multiple}._next_data", on_exit=tracker.on_batch)
    prober.install(f"{multiple}._try_put_index", on_exit=loaders.on_task_sent)

    prober.install("nn.Module._wrapped_call_impl", tracker.on_call, tracker.on_return)
    prober.install("autograd.backward", tracker.on_backward)
    prober.install("autograd.grad", tracker.on_autograd_grad, tracker.on_autograd_grad_return)
    prober.install(
        "optim.Optimizer.profile_hook_step", tracker.on_step, tracker.on_step_return, inner="wrapper"
    )
    prober.install("optim.Optimizer.zero_grad", tracker.on_optimizer_zero_grad)
    prober.install("nn.Module.zero_grad", tracker.on_module_zero_grad)

    for path in ("nn.Module.state_dict", "nn.Parameter.__deepcopy__", "nn.Parameter.__reduce_ex__"):
        prober.install(path, tracker.on_copy)
    prober.install("nn.Module.load_state_dict", tracker.on_load)
    prober.install("save", tracker.on_save)


def probe_safetensors(prober: Prober) -> None:
    prober.install("save_file", get_tracker().on_save)


def probe_accelerate(prober: Prober) -> None:
    prober.install("send_to_device", on_exit=get_tracker().loaders.on_device_transfer)
