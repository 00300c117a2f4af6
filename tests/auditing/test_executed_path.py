"""The recorded outcomes of conditions, against the values that Python computes."""

import ast
import random
import sys
from pathlib import Path

import pytest

from heldout.auditing.auditor import Auditor, Scope
from heldout.auditing.executed_path import ExecutedPath
from heldout.settings import load_settings

pytestmark = pytest.mark.usefixtures("audit_environment")

OPERANDS = [
    "a", "b", "c is None", "c is not None", "not c is None", "0 < a < 2", "a <= b <= 1 <= a", "a in (1, 2)",
    "not a in [b]", "any(item for item in (a, b))", "all(item for item in (a, b))", "(d := a or b)", "'é' * a",
    "(a if b else c)", "True", "a == b", "[a, b][0]", "(a\n == 2)", "isinstance(c, int)", "a is b",
]  # fmt: skip
STATEMENTS = [
    "if {0}: continue",
    "if {0}:\n            pass",
    "if {0}:\n            d = 1\n        else:\n            d = 2",
    "d = 1 if {0} else 2",
]


def generate_condition(generator, depth):
    if not depth:
        return generator.choice(OPERANDS)
    operands = [
        generate_condition(generator, generator.randrange(depth)) for _ in range(generator.randint(1, 3))
    ]
    return f"{generator.choice(['', 'not '])}({generator.choice([' and ', ' or ']).join(operands)})"


def record_path(text):
    path = Path("program.py").absolute()
    path.write_text(text, encoding="utf-8")
    auditor = Auditor(load_settings())
    auditor.log.open()
    try:
        exec(compile(text, str(path), "exec"), {})
    finally:
        auditor.log.close()
    report = auditor.build_report(Scope(whole_program=True))
    return (
        report,
        ExecutedPath(auditor.analysis.execution, auditor.sources, True),
        auditor.sources.get(str(path)),
    )


def test_outcomes_equal_the_values_of_generated_conditions():
    generator, text, expected_outcomes = random.Random(0), "", []
    for index in range(300):
        condition = generate_condition(generator, generator.randrange(3))
        inputs = [
            {"a": generator.randrange(3), "b": generator.randrange(2), "c": generator.choice([None, 1])}
            for _ in range(generator.randint(1, 3))
        ]
        statement = generator.choice(STATEMENTS).format(condition)
        text += f"def case_{index}():\n    for a, b, c in {[tuple(row.values()) for row in inputs]}:\n"
        text += f"        {statement}\ncase_{index}()\n"
        values = {bool(eval(condition, dict(row))) for row in inputs}
        expected_outcomes.append(values.pop() if len(values) == 1 else None)
    _, path, source = record_path(text)
    statements = [node.body[0].body[0] for node in source.tree.body if isinstance(node, ast.FunctionDef)]
    tests = [getattr(statement, "value", statement).test for statement in statements]
    for test, expected in zip(tests, expected_outcomes, strict=True):
        has_constant_jump = any(
            isinstance(node, ast.IfExp) or getattr(node, "value", 0) is True for node in ast.walk(test)
        )
        allowed = (expected, None) if has_constant_jump else (expected,)
        assert path.get_outcome(source, test) in allowed, ast.unparse(test)


def test_a_trace_function_receives_the_same_events():
    def trace_lines(run):
        lines = []

        def on_event(frame, event, argument):
            if frame.f_code.co_filename.endswith("program.py"):
                lines.append((event, frame.f_lineno))
                return on_event

        previous = sys.gettrace()
        sys.settrace(on_event)
        try:
            run()
        finally:
            sys.settrace(previous)
        return lines

    text = "for index in range(3):\n    if index:\n        pass\n"
    expected = trace_lines(lambda: exec(compile(text, "program.py", "exec"), {}))
    assert trace_lines(lambda: record_path(text))[: len(expected)] == expected


def test_no_free_tool_id_is_a_problem(monkeypatch):
    monkeypatch.delenv("HELDOUT_DEBUG")  # if PyTorch is imported, its probes fail too
    tools = [tool for tool in (3, 4, 5) if sys.monitoring.get_tool(tool) is None]
    for tool in tools:
        sys.monitoring.use_tool_id(tool, "other")
    try:
        report, _, _ = record_path("pass")
    finally:
        for tool in tools:
            sys.monitoring.free_tool_id(tool)
    assert any("no free tool id" in problem.message for problem in report.problems)
