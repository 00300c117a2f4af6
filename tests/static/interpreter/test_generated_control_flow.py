"""Differential tests against CPython, on generated programs."""

from itertools import product

from interpreter_support import EXACT, WRONG, describe, execute, grade, interpret
from program_generator import INPUTS, generate_program

from heldout.conditions import PathCondition
from heldout.static.interpreter.values import Constant, Symbol

ASSIGNMENTS = [dict(zip(INPUTS, values, strict=True)) for values in product((False, True), repeat=3)]


def test_constant_inputs_give_the_result_of_cpython():
    for seed in range(200):
        code, inputs = generate_program(seed), ASSIGNMENTS[seed % len(ASSIGNMENTS)]
        constants = {name: Constant(value) for name, value in inputs.items()}
        result = interpret(code, **constants).main.scope.slots["result"]
        assert grade(result, execute(code, **inputs)) == EXACT, (seed, describe(result))


def grade_unknown_inputs(seed):
    code, symbols = generate_program(seed), {name: Symbol() for name in INPUTS}
    result, compiled = interpret(code, **symbols).main.scope.slots["result"], compile(code, "", "exec")
    for inputs in ASSIGNMENTS:
        condition = PathCondition({symbols[name]: value for name, value in inputs.items()})
        for pair in zip(result.items, execute(compiled, **inputs), strict=True):
            yield grade(*pair, condition)


def test_unknown_inputs_give_a_sound_and_mostly_exact_result():
    grades = {seed: list(grade_unknown_inputs(seed)) for seed in range(200)}
    assert [seed for seed in grades if WRONG in grades[seed]] == []
    assert sum(row.count(EXACT) for row in grades.values()) / sum(map(len, grades.values())) > 0.93
