"""Pass the training indices to a step that is in a function, from the scope that makes the split."""

import ast

from heldout.findings import Finding
from heldout.fixes.bindings import bind_arguments
from heldout.fixes.edits import AddParameter, Edit, NoFix, SetKeyword, require
from heldout.fixes.effects import get_keyword
from heldout.fixes.program import Program

ROWS_PARAMETER = "fit_rows"
_ALL_ROWS = "slice(None)"
_MAX_CHAIN_LENGTH = 3

Chain = list[ast.Call]  # the calls that lead to a step, outermost first


def list_chains(program: Program, finding: Finding, step: ast.AST, split: ast.AST) -> list[Chain]:
    """The ways in which the split's scope reaches `step`. The first is that of `finding`."""
    chains = _find_chains(program, step, split, _MAX_CHAIN_LENGTH)
    own = [
        chain for chain in chains if finding.call and finding.call.at in map(program.source.location, chain)
    ]
    require(len(own or chains) == 1, "the split is in another function")
    return own + [chain for chain in chains if chain not in own]


def _find_chains(program: Program, node: ast.AST, split: ast.AST, max_length: int) -> list[Chain]:
    if (function := program.scope(node)) is program.scope(split):
        return [[]]
    return [
        [*chain, call]
        for call in program.list_callers(function)
        if call and max_length
        for chain in _find_chains(program, call, split, max_length - 1)
    ]


def pass_indices(program: Program, chains: list[Chain], indices: str) -> list[Edit]:
    """Each function gets a parameter for the rows to learn from. Its default keeps other calls as they are."""
    edits: list[Edit] = []
    for chain in chains:
        for call in chain:
            function, code = program.facts.get_function(call), indices if call is chain[0] else ROWS_PARAMETER
            if not function or function.decorator_list or function.args.vararg or function.args.kwarg:
                raise NoFix("the function's signature is not plain")
            passed = get_keyword(call, ROWS_PARAMETER)
            require(not passed or ast.unparse(passed) == code, "the call selects other rows")
            require(
                not any(isinstance(one, ast.GeneratorExp) for one in call.args), "it would need parentheses"
            )
            edits += [] if passed else [SetKeyword(call, ROWS_PARAMETER, code)]
            default = bind_arguments(function, ast.Call(call.func, [], [])).get(ROWS_PARAMETER)
            if not default or ast.unparse(default) != _ALL_ROWS:
                is_taken = ROWS_PARAMETER in ast.unparse(function) or "slice" in program.assignments
                require(not is_taken, "a name is taken")
                edits.append(AddParameter(function, ROWS_PARAMETER, _ALL_ROWS))
    return list(dict.fromkeys(edits))
