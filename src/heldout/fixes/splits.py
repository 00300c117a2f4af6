"""Change one argument of a split."""

import ast

from heldout.findings import Finding
from heldout.fixes.bindings import resolve_value
from heldout.fixes.calls import as_split, ensure_import, get_blamed_call, get_evidence_node, is_plain_split
from heldout.fixes.edits import Edit, NoFix, Replace, SetKeyword, require
from heldout.fixes.effects import (
    collect_names,
    find_later_readers,
    get_callee_name,
    get_keyword,
    is_same_code,
    list_following_statements,
)
from heldout.fixes.program import Program
from heldout.fixes.randomness import has_fixed_seed
from heldout.fixes.shapes import require_any_length

# With these, the rows may be in another order than that of time, or a class may be in one period only.
_REORDERING_WORDS = (
    "groupby",
    "sample",
    "shuffle",
    "permutation",
    "ascending",
    "concat",
    "concatenate",
    "stratify",
)
_CLASS_WORDS = ("accuracy", "classifi", "crossentropy", "logistic", "auc")


def shuffle_once(program: Program, finding: Finding) -> list[Edit]:
    """A `tf.data` shuffle ahead of `take` and `skip` gets `reshuffle_each_iteration=False`."""
    call = get_blamed_call(program, finding)
    require(finding.fit_at and get_callee_name(call) == "shuffle" and len(call.args) <= 2, "another cause")
    return [SetKeyword(call, "reshuffle_each_iteration", "False")]


def split_in_order(program: Program, finding: Finding) -> list[Edit]:
    """`train_test_split` of a time series gets `shuffle=False`."""
    call = as_split(program, program.node_at(finding.at)).call
    require(not program.in_loop(call), "each iteration would make the same split")
    mentions = (node for node in program.find_mentions(*_REORDERING_WORDS) if node not in call.keywords)
    require(
        not any(mentions) and not get_keyword(call, "stratify"), "the rows may not be in the order of time"
    )
    for node in program.find_mentions("sort_values"):
        require(
            "[" not in ast.unparse(program.parents[node]).partition("sort_values")[2],
            "it has several sort keys",
        )
    is_window = not isinstance(get_evidence_node(program, finding, "step"), ast.Call)
    require(
        not (is_window and any(word in program.text.lower() for word in _CLASS_WORDS)),
        "classes may be in runs",
    )
    return [SetKeyword(call, "shuffle", "False")]


def repeat_split(program: Program, finding: Finding) -> list[Edit]:
    """The split that gives the training rows and the one that gives the test rows are made to draw alike."""
    nodes = [program.node_at(evidence.at) for evidence in finding.evidence if evidence.stage == "split"]
    calls = [
        node for node in nodes if isinstance(node, ast.Call) and program.effect(node) == "split" and node.args
    ]
    require(calls and calls == nodes, "another kind of split")
    for call in calls:
        callers = program.facts.callers.get(program.scope(call), ())
        require(not any(map(program.in_loop, (call, *callers))), "the split is repeated on purpose")
    option = "random_state" if is_plain_split(program, calls[0]) else "generator"
    require(option == "random_state" or get_callee_name(calls[0]) == "random_split", "another kind of split")
    seeds = [get_keyword(call, option) for call in calls]
    if len(calls) == 1:
        require(not seeds[0] and (option == "random_state" or len(calls[0].args) == 2), "it has a seed")
        require(program.facts.is_same_object(calls[0].args[0], calls[0].args[0]), "it splits several tables")
        require(len(program.facts.list_rows(calls[0].args[0])) > 1, "it runs once")
    else:
        _require_equal_inputs(program, calls, option)

    if not any(seeds):
        code, edits = "0", list[Edit]()
        if option == "generator":
            generator, edits = ensure_import(
                program, "torch", "Generator", min(calls, key=lambda call: call.lineno)
            )
            code = f"{generator}().manual_seed(0)"
        return [*edits, *(SetKeyword(call, option, code) for call in calls)]
    if option == "generator":
        return [_renew_generator(program, calls)]
    seed = seeds[1] and resolve_value(program, seeds[1])
    require(isinstance(seed, ast.Constant) and has_fixed_seed(program, calls[1]), "the seed is not a literal")
    split = as_split(program, calls[0])
    is_scored = any(any(find_later_readers(program, name, split.statement)) for name in split.targets[1::2])
    require(not is_scored, "the other split has test rows of its own")
    return [SetKeyword(calls[0], option, ast.unparse(seed or ast.Constant(0)))]


def _require_equal_inputs(program: Program, calls: list[ast.Call], seed_option: str) -> None:
    first, second = (
        {
            one.arg: ast.unparse(resolve_value(program, one.value))
            for one in call.keywords
            if one.arg != seed_option
        }
        | {
            "function": program.dotted(call.func),
            "lengths": [*map(ast.unparse, call.args[1:])] * (seed_option == "generator"),
        }
        for call in calls
    )
    require(first == second, "the splits differ in more than the seed")
    if any(map(program.facts.is_same_object, calls[0].args, calls[1].args, strict=False)):
        return
    # Two views of one directory, with different transforms, list the same files.
    match [resolve_value(program, call.args[0]) for call in calls]:
        case [ast.Call(function, [root, *_]) as view, ast.Call(other_function, [other_root, *_])]:
            is_view = get_callee_name(view) == "ImageFolder" and is_same_code(function, other_function)
            if is_view and program.facts.is_same_object(root, other_root):
                return
    raise NoFix("the rows may be in different orders")


def _renew_generator(program: Program, calls: list[ast.Call]) -> Edit:
    """The second split must start from the state that the first one had."""
    first, second = sorted(calls, key=lambda call: call.lineno)
    match get_keyword(first, "generator"), get_keyword(second, "generator"):
        case ast.Name(name) as shared, ast.Name(other_name) if (
            name == other_name and len(program.uses(name)) == 3
        ):
            match created := resolve_value(program, shared):
                case ast.Call(ast.Attribute(ast.Call(), "manual_seed"), [seed]):
                    require(program.facts.is_integer(seed), "the seed is computed")
                    require(
                        all(len(program.values(one)) <= 1 for one in collect_names(seed)), "the seed changes"
                    )
                    require(program.scope(created) is program.scope(second), "it is made in another function")
                    return SetKeyword(second, "generator", program.code(created))
    raise NoFix("the splits do not share a new generator")


def shorten_training_slice(program: Program, finding: Finding) -> list[Edit]:
    """`X[:900]` beside `X[800:]` becomes `X[:800]`."""
    split = get_evidence_node(program, finding, "split")
    block = program.block(program.statement(split))
    bounds = {
        node: pair for statement in block for node in program.walk(statement) if (pair := _get_bounds(node))
    }
    require(split in bounds and not program.in_loop(split), "another kind of split")
    heads = {node: high for node, (low, high) in bounds.items() if low is None and high}
    starts = {getattr(low, "value", None) for low, _ in bounds.values() if low}
    match [*starts], [*{getattr(high, "value", None) for high in heads.values()}]:
        case [int(start)], [int(end)] if end / 2 <= start < end:
            pass
        case _:
            raise NoFix("the bounds are not two literals")
    statements = sorted({program.statement(node) for node in heads}, key=lambda statement: statement.lineno)
    names = {name for one in statements for name in collect_names(*getattr(one, "targets", ()))}
    require(all(isinstance(one, ast.Assign) for one in statements), "a slice is not assigned")
    roles = {
        rows.origin.role
        for node in heads
        if isinstance(node, ast.expr)
        for rows in program.facts.list_rows(node)
    }
    require(roles and roles <= {"train", None}, "the first rows are not for training")
    following = [one for one in list_following_statements(program, statements[0]) if one not in statements]
    require_any_length(program, names, following)
    return [Replace(high, str(start)) for high in heads.values()]


def _get_bounds(node: ast.AST) -> tuple[ast.expr | None, ast.expr | None] | None:
    """The start and end of a range of positions."""
    match node:
        case ast.Subscript(ast.Attribute(_, "loc")):
            return None
        case ast.Subscript(_, ast.Slice(low, high, None) | ast.Tuple([ast.Slice(low, high, None), *_])) if (
            low or high
        ):
            return None if getattr(low, "value", None) == 0 else low, high
        case ast.Call(ast.Attribute(_, "select"), [ast.Call(ast.Name("range"), [*lows, high])]) if (
            len(lows) < 2
        ):
            return next((low for low in lows if getattr(low, "value", None) != 0), None), high
    return None
