"""Which rows each active call was given. A frame is described once, at its first event."""

import ast
from collections.abc import Iterator
from itertools import islice

from heldout.sources import Source
from heldout.static.domain.coercion import BASE_LOADER
from heldout.static.domain.data import SUMMARY, Data
from heldout.static.domain.marks import ChoiceMark
from heldout.static.domain.scores import Score
from heldout.static.interpreter.containers import Container, Content
from heldout.static.interpreter.context import Context, Frame
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.paths import list_cases
from heldout.static.interpreter.provenance import filter_marks
from heldout.static.interpreter.values import Value, get_text
from heldout.trace import Argument, Caller, Rows

MAX_MEMBERS = 8  # of a container among the arguments
MAX_CONTAINER_DEPTH = 2


def describe_frame(interpreter: Context, frame: Frame | None) -> Caller | None:
    if frame is None or (definition_source := frame.function.scope.module.source) is None:
        return None
    if frame.description is None:
        node, source = frame.call.node, frame.caller_source
        receiver = frame.call.args[0] if frame.function.owner and frame.call.args else None
        construction = interpreter.constructions.get(receiver) if isinstance(receiver, Instance) else None
        caller = frame.description = Caller(
            None, "", definition_source.location(frame.function.node), [], frame.span,
            describe_frame(interpreter, frame.parent), None,
        )  # fmt: skip
        if construction is not frame:
            caller.construction = describe_frame(interpreter, construction)
        if isinstance(node, ast.Call) and source:
            caller.at, caller.callee = source.location(node), source.quote(node.func)
            caller.arguments = list(_iterate_arguments(frame, node, source))
    description: Caller = frame.description
    return description


def _iterate_arguments(frame: Frame, node: ast.Call, source: Source) -> Iterator[Argument]:
    signature, call = frame.function.node.args, frame.call
    parameters = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    expressions = {keyword.arg: keyword.value for keyword in node.keywords}
    # A library that calls the function, or an unpacked sequence, passes other arguments than the written ones.
    offset = int(frame.function.owner is not None and len(call.args) > len(node.args))
    called_name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
    if len(call.args) - offset == len(node.args) and (
        called_name == frame.function.name or frame.function.name in ("__init__", "__call__")
    ):
        expressions.update(zip(parameters[offset:], node.args, strict=False))
    for parameter, value in (*zip(parameters, call.args, strict=False), *call.kwargs.items()):
        expression = expressions.get(parameter)
        for name, rows in _iterate_rows(parameter, value, MAX_CONTAINER_DEPTH):
            yield Argument(name, source.quote(expression) if expression else "", rows)


def _iterate_rows(name: str, value: Value, depth: int) -> Iterator[tuple[str, Rows]]:
    """Reads only what the analysis has computed, so that it causes no case split and changes no value."""
    for case in list_cases(value):
        if isinstance(case, Data):
            if case.kind > SUMMARY or case.holds_positions:
                yield name, case.rows
            elif not filter_marks(case.provenance, ChoiceMark):  # what a score chose is not that score
                scores = filter_marks(case.provenance, Score)
                yield from ((name, rows) for rows in {score.evaluation.features.rows for score in scores})
        elif isinstance(case, Instance):
            state = case.extension
            if data := case.slots.get(BASE_LOADER) or (state and state.attributes.get("<rows>")):
                yield from _iterate_rows(name, data, 0)
        elif depth and isinstance(case, Container) and type(content := case.stored) is Content:
            for item in content.items[:MAX_MEMBERS]:
                yield from _iterate_rows(name, item, depth - 1)
            for key, entry in islice(content.entries.values(), MAX_MEMBERS):
                yield from _iterate_rows(get_text(key) or name, entry, depth - 1)
