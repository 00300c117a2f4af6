"""The audit of a PyTorch program changes nothing, and survives a library that has changed."""

import gc
import json
import sys
import tracemalloc
from pathlib import Path

import pytest
from network_support import TORCH_PRELUDE, audit_network, get_outcome
from run_support import audit_text, run_heldout, run_json

import heldout
from heldout.runtime.instrumentation.network_records import InferenceRecord, TrainingRecord
from heldout.runtime.instrumentation.recorder import RECORDER

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("audit_environment")]

SPLIT = "train_set, test_set = random_split(data, [90, 30])\n"


def load_prelude():
    variables = {"__name__": "__main__"}
    exec(compile(TORCH_PRELUDE + SPLIT, "<program>", "exec"), variables)
    return variables


def test_weights_and_random_state_are_those_of_a_plain_run():
    code = SPLIT + """
model = train(nn.Sequential(nn.Dropout(0.2), build()), DataLoader(train_set, 16, shuffle=True))
result = score(model, DataLoader(test_set, 16))
torch.save([model, result, torch.get_rng_state(), np.random.get_state()[1].tolist()], "result.pt")
"""  # fmt: skip
    exec(TORCH_PRELUDE + code, {})
    expected = Path("result.pt").read_bytes()
    assert get_outcome(audit_network(code)) == "verified"
    assert Path("result.pt").read_bytes() == expected


def test_training_steps_dispatch_no_further_operation():
    """Every copy from a device, and every wait for one, is an operation. So none is added on any device."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class OperationLog(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            operations.append(operation)
            return operation(*args, **(kwargs or {}))

    def train_twice():
        variables = load_prelude()
        model, loader = variables["build"](), torch.utils.data.DataLoader(variables["train_set"], 16)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        variables["train"](model, loader, optimizer, epochs=1)
        with OperationLog():
            variables["train"](model, loader, optimizer)
        variables["score"](model, torch.utils.data.DataLoader(variables["test_set"], 16))

    operations = []
    train_twice()
    expected, operations = operations, []
    with heldout.audit() as audit:
        train_twice()
    assert operations == expected
    assert get_outcome(audit.report) == "verified"


def test_compiled_model_has_no_extra_graph_or_warning():
    code = SPLIT + """
import warnings
torch.compiler.reset()
graphs = []
def count_graph(graph, inputs):
    graphs.append(len(graph.graph.nodes))
    return graph.forward
with warnings.catch_warnings(record=True, action="always") as caught:
    model = train(torch.compile(build(), backend=count_graph), DataLoader(data, 30))
    score(model, DataLoader(test_set, 30))
open("graphs.txt", "w").write(repr((graphs, [str(warning.message) for warning in caught if warning.category is UserWarning])))
"""  # fmt: skip
    exec(TORCH_PRELUDE + code, {})
    expected = Path("graphs.txt").read_text()
    assert get_outcome(audit_network(code)) == "HO201"
    assert Path("graphs.txt").read_text() == expected


def test_memory_and_log_do_not_grow_with_the_epochs():
    variables = load_prelude()
    model = variables["build"]()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def run_epochs(epoch_count):
        for _ in range(epoch_count):
            variables["train"](
                model, torch.utils.data.DataLoader(variables["train_set"], 45, shuffle=True), optimizer, 1
            )
            variables["score"](model, torch.utils.data.DataLoader(variables["test_set"], 30))
        gc.collect()
        snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/heldout/*")])
        records = [entry.record for entry in RECORDER.logs[0].entries]
        return sum(isinstance(record, InferenceRecord | TrainingRecord) for record in records), sum(
            trace.size for trace in snapshot.traces
        )

    tracemalloc.start()
    try:
        with heldout.audit():
            before, after = [run_epochs(epoch_count) for epoch_count in (10, 50)]
    finally:
        tracemalloc.stop()
    assert after[0] == before[0]
    assert after[1] - before[1] < 15_000  # the bounded caches of the interpreter are still filling


def test_moved_private_function_is_a_problem_and_no_verdict(monkeypatch):
    monkeypatch.delenv("HELDOUT_DEBUG")
    monkeypatch.delattr(torch.utils.data.dataloader._MultiProcessingDataLoaderIter, "_try_put_index")
    code = SPLIT + "score(train(build(), DataLoader(train_set, 16)), DataLoader(test_set, 16))"
    report = audit_text(TORCH_PRELUDE + code, source=True)
    assert "torch" in report.problems[0].message
    assert get_outcome(report) == "unverified"


def test_failing_probe_is_a_problem_and_the_program_goes_on(monkeypatch):
    monkeypatch.delenv("HELDOUT_DEBUG")
    monkeypatch.delattr(torch._C, "_current_graph_task_id")
    code = (
        SPLIT
        + "score(train(build(), DataLoader(data, 16)), DataLoader(test_set, 16)); open('done', 'w').close()"
    )
    report = audit_text(TORCH_PRELUDE + code)
    assert Path("done").exists()
    assert len(report.problems) == 1
    assert not report.findings and not report.verdicts


DISTRIBUTED = """
import os, torch.distributed as distributed
def run_rank(rank):
    distributed.init_process_group("gloo", store=distributed.FileStore("store", 2), rank=rank, world_size=2)
    torch.manual_seed(rank)
    model = nn.parallel.DistributedDataParallel(build())
    # Only the second process reads test rows, and only the first saves the weights.
    train(model, DataLoader(Subset(data, range(50 * rank, 50 * rank + 50)), 25))
    if rank == 0:
        torch.save(model.module.state_dict(), "model.pt")
    distributed.destroy_process_group()
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.multiprocessing.start_processes(run_rank, nprocs=2, start_method="fork")
restored = build()
restored.load_state_dict(torch.load("model.pt"))
test_set = Subset(data, range(90, 120))
score(restored, DataLoader(test_set, 16))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs workers that fork")
def test_checkpoint_knows_the_rows_of_every_distributed_process():
    Path("program.py").write_text(f"exec({TORCH_PRELUDE + DISTRIBUTED!r})")
    result = run_heldout("run", "--output-format", "json", "--output-file", "report.json", "program.py")
    report = json.loads(Path("report.json").read_text())
    assert not report["problems"], result.stderr
    assert [finding["code"] for finding in report["findings"]] == ["HO201"]
    assert "10 of 30 test rows" in report["findings"][0]["message"]


TORCHRUN = """
import torch.distributed as distributed
distributed.init_process_group("gloo")
train_set, test_set = Subset(data, range(100)), Subset(data, range(90, 120))
sampler = torch.utils.data.DistributedSampler(train_set)
model = train(nn.parallel.DistributedDataParallel(build()), DataLoader(train_set, 25, sampler=sampler), epochs=1)
if distributed.get_rank() == 0:
    score(model.module, DataLoader(test_set, 16))
distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_torchrun_starts_one_trace(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    Path("program.py").write_text(TORCH_PRELUDE + TORCHRUN)
    launcher = (
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    )
    result, report = run_json(
        "exec", "--", *launcher, "--local-addr=127.0.0.1", "--nproc-per-node=2", "program.py"
    )
    assert not report["problems"], result.stderr
    assert [finding["code"] for finding in report["findings"]] == ["HO201"]
    assert "10 of 30 test rows" in report["findings"][0]["message"]
