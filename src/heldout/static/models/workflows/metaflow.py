"""Metaflow: the steps of a flow run in the order that their `self.next(...)` calls state."""

from functools import partial
from typing import NamedTuple

from heldout.conditions import PathCondition
from heldout.gaps import GapReason
from heldout.static.domain import storage
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import create_integer
from heldout.static.domain.snapshots import copy_value
from heldout.static.interpreter.containers import Dictionary, Sequence, create_dictionary
from heldout.static.interpreter.iteration import iterate, map_items
from heldout.static.interpreter.objects import Class, Function, Instance, Namespace, NativeFunction
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_constant
from heldout.static.models.workflows.registry import Model

MAX_STEP_COUNT = 200  # over all the branches of one flow
# The slots in which a task keeps its position in the graph.
_TRANSITION, _LAST_STEP, _JOIN = "<transition>", "<last step>", "<join>"


class _Transition(NamedTuple):
    targets: tuple[str, ...] = ()
    foreach: str | None = None  # the name of the artifact that is iterated
    is_conditional: bool = False


def _get_artifact_path(flow_name: str) -> Constant:
    return Constant(f".metaflow/{flow_name}")


class _FlowRun:
    def __init__(self, context: DomainContext, cls: Class, call: Call) -> None:
        self._context, self._cls, self._call = context, cls, call
        self._step_count = 0

    def _create_task(self, artifacts: dict[str, Value]) -> Instance:
        task = Instance(self._cls)
        task.slots = artifacts | {
            "next": NativeFunction(partial(self._set_transition, task)),
            "merge_artifacts": NativeFunction(
                lambda call: NONE
            ),  # a join starts with those of all its inputs
        }
        return task

    def _set_transition(self, task: Instance, call: Call) -> Value:
        methods = (getattr(leaf, "function", None) for leaf in Sequence(call.args).collect_leaves())
        targets = tuple(method.name for method in methods if isinstance(method, Function))
        transition = _Transition(targets, get_constant(call.get(None, "foreach")), "condition" in call.kwargs)
        self._context.heap.write(task, _TRANSITION, Constant(transition))
        return NONE

    def start(self, flow: Instance) -> None:
        self._run_branch("start", self._create_task(flow.slots), frozenset())

    def _copy_task(self, task: Instance, **added: Value) -> Instance:
        """Each branch gets a copy of the artifacts, so a model that both train is two models."""
        return self._create_task({name: copy_value(value) for name, value in task.slots.items()} | added)

    def _is_join(self, name: str) -> bool:
        step = self._cls.find(name)
        return isinstance(step, Function) and len(step.node.args.args) > 1

    def _run_branch(self, name: str, task: Instance, visited: frozenset[str], *inputs: Value) -> Value:
        """Run the steps from `name` on. Returns the task that reaches the branch's join, or the end."""
        step, interpreter, node = self._cls.find(name), self._context.interpreter, self._call.node
        heap = interpreter.heap
        self._step_count += 1
        if not isinstance(step, Function) or name in visited or self._step_count > MAX_STEP_COUNT:
            return task
        if self._is_join(name) and not inputs:
            heap.write(task, _JOIN, Constant(name))
            return task
        heap.write(task, _TRANSITION, Constant(_Transition()))
        interpreter.call(step, Call(node, [task, *inputs]))
        visited |= {name}
        heap.write(task, _LAST_STEP, Constant(name))
        targets, foreach, is_conditional = get_constant(task.slots[_TRANSITION].resolve(), _Transition())
        if not targets:
            artifacts = {
                key: value for key, value in task.slots.items() if not isinstance(value, NativeFunction)
            }
            storage.record_write(
                self._context,
                step.node,
                _get_artifact_path(self._cls.name).value,
                create_dictionary(artifacts),
            )
            return task
        if foreach in task.slots:
            items = iterate(interpreter, task.slots[foreach], node)

            def run_item(item: Value) -> Value:
                return self._run_branch(
                    targets[0], self._copy_task(task, input=item, index=create_integer()), visited
                )

            return self._join(map_items(interpreter, items, run_item, node), visited)
        if is_conditional:
            return interpreter.paths.fork(
                [
                    (PathCondition({step.node: target}), partial(self._run_branch, target, task, visited))
                    for target in targets
                ]
            )
        if len(targets) == 1:
            return self._run_branch(targets[0], task, visited)
        branches = Sequence(self._run_branch(target, self._copy_task(task), visited) for target in targets)
        return self._join(branches, visited)

    def _join(self, branches: Sequence, visited: frozenset[str]) -> Value:
        tasks = [task for task in branches.iterate_members() if isinstance(task, Instance)]
        artifacts = {name: value for task in reversed(tasks) for name, value in task.slots.items()}
        inputs = Instance(Class("Inputs", [External("tuple")]))
        inputs.payload = branches
        inputs.slots = {get_constant(task.slots.get(_LAST_STEP), ""): task for task in tasks}
        join = get_constant(artifacts.pop(_JOIN, None), "")
        return self._run_branch(join, self._create_task(artifacts), visited, inputs)


def run_flow(context: DomainContext, flow: Instance, call: Call) -> None:
    if flow.cls.find("start"):
        _FlowRun(context, flow.cls, call).start(flow)


def _create_parameter(context: DomainContext, call: Call) -> Value:
    name, default = get_constant(call.get(0, "name"), ""), call.get(1, "default")
    if isinstance(default, Constant):
        return context.interpreter.create_option(f"--{name}", default.value, call.node)
    return default or context.create_unknown(call.node, reason=GapReason.UNKNOWN_ARGUMENT, subject=name)


def _include_file(context: DomainContext, call: Call) -> Value:
    path = call.get(None, "default") or call.get(0, "name") or NONE
    return context.interpreter.call_method(
        context.interpreter.call(External("open"), call.with_args(path)), "read", call.with_args()
    )


def _open_flow(context: DomainContext, call: Call) -> Value:
    """`Flow(name)`. Each of its runs, steps and tasks has the artifacts that the flow's last step had."""
    path = _get_artifact_path(get_constant(call.get(0), "").partition("/")[0])
    stored = storage.read_file(context, call.node, path)
    if not isinstance(stored, Dictionary):
        return context.create_unknown(call.node)
    artifacts, flow = Namespace(), Instance(Class("Flow"))
    artifacts.slots = stored.get_keywords()
    flow.cls.slots["__getitem__"] = NativeFunction(lambda inner: flow)
    flow.slots = {"data": artifacts} | dict.fromkeys(
        ("latest_run", "latest_successful_run", "task", "end_task"), flow
    )
    return flow


MODELS: dict[str, Model] = {
    "metaflow.Parameter": _create_parameter,
    "metaflow.IncludeFile": _include_file,
    "metaflow.Flow": _open_flow,
    "metaflow.Run": _open_flow,
}
