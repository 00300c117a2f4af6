"""Runs a program in the interpreter and in CPython, and compares the results."""

import sys
import types
from pathlib import Path
from unittest import mock

from heldout.conditions import PathCondition
from heldout.sources import source_from_bytes
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.context import Domain
from heldout.static.interpreter.engine import Interpreter
from heldout.static.interpreter.paths import Alternatives
from heldout.static.interpreter.values import Constant, PartialString, Symbol
from heldout.static.module_index import ModuleIndex
from heldout.static.project import Project
from heldout.static.stdlib.registry import StandardLibrary

EXACT, SOUND, WRONG = 2, 1, 0


def interpret(code, **variables):
    path = Path(__file__).with_name("program.py")
    project = Project(path, frozenset(), ModuleIndex())
    project.main.source = source_from_bytes(path, code.encode())
    project.main.scope.slots.update(variables)
    interpreter = Interpreter(project.main, project, StandardLibrary(), Domain())
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    try:
        interpreter.run_main()
    finally:
        sys.setrecursionlimit(limit)
    return interpreter


def execute(code, **variables):
    module = types.ModuleType("program")
    vars(module).update(variables)
    with mock.patch.dict(sys.modules, program=module), mock.patch("sys.argv", ["program"]):
        exec(code, vars(module))
    return module.result


def grade(value, expected, condition=PathCondition({})):  # noqa: B008
    """Return how well `value` describes `expected` on the paths that `condition` allows."""
    if isinstance(value, Alternatives):
        cases = [case for guard, case in value.cases if guard.is_compatible(condition)]
        grades = [grade(case, expected, condition) for case in cases] or [WRONG]
        return EXACT if min(grades) == EXACT else min(max(grades), SOUND)
    if isinstance(value, Constant):
        return EXACT if value.value == expected and type(value.value) is type(expected) else WRONG
    if isinstance(value, Sequence | Dictionary):
        stored = value.stored
        contents = [stored]
        if isinstance(stored, Alternatives):
            contents = [content for guard, content in stored.cases if guard.is_compatible(condition)]
        grades = [_grade_content(value, content, expected, condition) for content in contents] or [WRONG]
        return EXACT if min(grades) == EXACT else min(max(grades), SOUND)
    return SOUND if isinstance(value, Symbol | PartialString) else WRONG


def _grade_content(container, content, expected, condition):
    if content.is_open:
        return SOUND
    if isinstance(container, Dictionary):
        entries, required = content.entries, content.entries.keys() - content.optional_keys
        if not isinstance(expected, dict) or not required <= expected.keys() <= entries.keys():
            return WRONG
        return min((grade(entries[key][1], item, condition) for key, item in expected.items()), default=EXACT)
    if type(expected).__name__ != container.kind or len(expected) != len(content.items):
        return WRONG
    if container.kind == "set":
        return EXACT if {item.term for item in content.items} == expected else WRONG
    return min((grade(*pair, condition) for pair in zip(content.items, expected, strict=True)), default=EXACT)


def describe(value):
    if isinstance(value, Alternatives):
        return " | ".join(describe(case) for _, case in value.cases)
    if isinstance(value, Sequence | Dictionary):
        return f"{getattr(value, 'kind', 'dict')}({', '.join(map(describe, value.iterate_members()))})"
    return repr(value.value) if isinstance(value, Constant) else type(value).__name__
