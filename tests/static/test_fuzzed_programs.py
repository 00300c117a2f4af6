"""Cases spliced together at random cause no internal error, and no metric call loses its verdict."""

import ast
import random

import pytest
from static_support import check_file, read_cases, write_program

PROGRAMS = [case.leaky for case in read_cases()]
CONDITIONAL_NODES = ast.comprehension | ast.Lambda | ast.IfExp | ast.BoolOp
METRICS = {"accuracy_score", "f1_score", "cross_val_score", "score"}


def splice_programs(rng):
    """Concatenate two programs, and replace, drop or reverse the arguments of four calls."""
    tree = ast.parse(rng.choice(PROGRAMS) + rng.choice(PROGRAMS))
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    arguments = [
        ast.unparse(node) for call in calls for node in call.args if not isinstance(node, ast.Starred)
    ]
    for call in rng.sample(calls, 4):
        spliced = [ast.parse(rng.choice(arguments), mode="eval").body for _ in range(rng.randint(0, 3))]
        call.args = rng.choice([spliced, call.args[1:], call.args[::-1]])
    return ast.unparse(tree)


def find_metric_lines(program):
    """Return the lines of the unconditional metric calls that have both features or predictions and labels."""
    return {
        node.lineno
        for statement in ast.parse(program).body
        if isinstance(statement, ast.Expr | ast.Assign)
        and not any(isinstance(node, CONDITIONAL_NODES) for node in ast.walk(statement))
        for node in ast.walk(statement)
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).rpartition(".")[2] in METRICS
        and len(node.args) >= 2
    }


@pytest.mark.parametrize("seed", range(4))
def test_each_metric_call_in_a_spliced_program_has_a_verdict(tmp_path, seed):
    rng, metric_count = random.Random(seed), 0
    for _ in range(100):
        program = splice_programs(rng)
        verdicts = check_file(write_program(tmp_path, program)).verdicts
        metric_lines = find_metric_lines(program)
        assert metric_lines <= {line for line, _ in verdicts}, program
        metric_count += len(metric_lines)
    assert metric_count >= 50
