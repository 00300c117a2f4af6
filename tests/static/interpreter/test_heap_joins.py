"""Properties of joins and of the undo log."""

import random
from itertools import product

from interpreter_support import interpret
from program_generator import INPUTS, generate_program

from heldout.conditions import PathCondition
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.paths import Alternatives
from heldout.static.interpreter.values import Constant, Symbol

CONDITIONS = [
    PathCondition(dict(zip("pqr", values, strict=True))) for values in product((False, True), repeat=3)
]
LEAVES = [Constant(1), Constant(1), Constant(True), Constant(None), Symbol(), Sequence()]


def select_values(value, condition):
    cases = value.cases if isinstance(value, Alternatives) else [(condition, value)]
    return {
        repr(case.value) if isinstance(case, Constant) else case
        for guard, case in cases
        if guard.is_compatible(condition)
    }


def create_cases(paths, generator, variables):
    def create_value():
        if len(variables) == 1 or generator.random() < 0.3:
            return generator.choice(LEAVES)
        return paths.join_values(create_cases(paths, generator, variables[1:]))

    return [(PathCondition({variables[0]: answer}), create_value()) for answer in (False, True)]


def test_join_is_commutative_and_keeps_the_value_of_each_path():
    paths = interpret("").paths
    for seed in range(200):
        cases = create_cases(paths, random.Random(seed), "pqr")
        forward, backward = paths.join_values(cases), paths.join_values(cases[::-1])
        for condition in CONDITIONS:
            expected = select_values(cases[condition.literals["p"]][1], condition)
            assert select_values(forward, condition) == select_values(backward, condition) == expected


def test_join_is_idempotent():
    paths = interpret("").paths
    for seed in range(50):
        value = paths.join_values(create_cases(paths, random.Random(seed), "pqr"))
        assert paths.join_values([(PathCondition({"s": answer}), value) for answer in (False, True)]) is value


def test_rollback_restores_the_heap():
    def take_snapshot():
        variables = dict(interpreter.main.scope.slots)
        contents = [variables[name].stored for name in ("table", "items")]
        return variables, dict(variables["box"].slots), contents

    changed_count = 0
    for seed in range(40):
        interpreter = interpret(generate_program(seed), **{name: Symbol() for name in INPUTS})
        before, checkpoint = take_snapshot(), interpreter.paths.create_checkpoint()
        interpreter.execute(interpreter.source.tree.body[4:])  # all but the creation of the objects
        changed_count += take_snapshot()[1:] != before[1:]
        interpreter.paths.restore(checkpoint)
        assert take_snapshot() == before
    assert changed_count > 20
