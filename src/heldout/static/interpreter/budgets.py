"""What a long analysis leaves out, so that it ends within its statement budget."""

import ast

from heldout.gaps import GapReason
from heldout.static.interpreter.context import CallCost, Context
from heldout.static.interpreter.heap import read_clock
from heldout.static.interpreter.objects import Function
from heldout.static.interpreter.paths import MAX_CASE_PRODUCT
from heldout.static.interpreter.predicates import Predicate, decide
from heldout.static.interpreter.syntax import is_abstract
from heldout.static.interpreter.values import Call, Constant

CASE_HALVING_INTERVAL = 5000  # statements or branches
OVERRIDE_BUDGET = 2000  # statements, after which an option is overridden only to reach new code
MAX_CALL_DEPTH = 64
MAX_EVENTLESS_BRANCHES = 300  # over all calls of one function
MAX_BRANCHES_FOR_ROWS = 1500  # likewise, for a function that returns rows or is given only constants
MAX_BRANCHES_FOR_FILES = 4000  # likewise, for a function that only reads and writes files
MIN_CALLS_FOR_ROWS = 8  # of a function that returns rows: it is called at least once for each split
MAX_BRANCHES_PER_CALL = 8  # on average; a function below it is analysed however often it is called
MAX_UNDECIDED_RECURSION = 2  # activations of one function with an undecided branch between them


def prefer_default(context: Context, node: ast.If, predicate: Predicate) -> Predicate:
    """Decide a test of an option by its default, if both branches of `node` have been analysed before."""
    overridden = context.paths.condition.overridden_options
    when_true, when_false = (
        any(option not in overridden for option in guard.overridden_options)
        for guard in (predicate.when_true, predicate.when_false)
    )
    if when_true == when_false:
        return predicate
    if node in context.overridden_tests and context.statement_count > OVERRIDE_BUDGET:
        return decide(when_false)
    context.overridden_tests.add(node)
    return predicate


def limit_cases(context: Context) -> None:
    """A long analysis keeps fewer cases apart. The others are widened, or left out if they override an option."""
    halving_count = context.effort // CASE_HALVING_INTERVAL
    context.paths.max_case_product = MAX_CASE_PRODUCT >> halving_count
    context.paths.splits_on_overrides = not halving_count


def get_branch_depth(context: Context) -> int:
    """Return a number that grows with each undecided test, also with one whose other branch has returned."""
    return context.paths.fork_depth + len(context.loops) + len(context.paths.condition.literals)


def get_cost(context: Context, function: Function) -> CallCost:
    """The calls under overridden options must not use up the allowance of the default configuration."""
    return context.call_costs[function.node, bool(context.paths.condition.overridden_options)]


def _is_too_expensive(cost: CallCost, call: Call) -> bool:
    """Whether the calls of a function keep branching without recording anything, as input validation does."""
    if cost.has_events or cost.branch_count <= max(
        MAX_EVENTLESS_BRANCHES, cost.call_count * MAX_BRANCHES_PER_CALL
    ):
        return False
    if cost.has_file_events:
        return cost.branch_count > MAX_BRANCHES_FOR_FILES
    if cost.returns_rows and cost.call_count < MIN_CALLS_FOR_ROWS:
        return False
    is_lookup = bool(call.args) and all(isinstance(value, Constant) for value in call.values)
    return cost.branch_count > MAX_BRANCHES_FOR_ROWS or not (cost.returns_rows or is_lookup)


def find_reason_to_skip(context: Context, function: Function, call: Call, cost: CallCost) -> GapReason | None:
    if context.remaining_budget <= context.reserved_budget:
        context.exhausted_at = context.exhausted_at or read_clock()
        return GapReason.BUDGET
    if _is_too_expensive(cost, call):
        return GapReason.BUDGET
    if len(context.frames) >= MAX_CALL_DEPTH:
        return GapReason.RECURSION
    depths = {frame.branch_depth for frame in context.frames if frame.function.node is function.node}
    if depths and len(depths | {get_branch_depth(context)}) > MAX_UNDECIDED_RECURSION:
        return GapReason.RECURSION
    return GapReason.UNKNOWN_CALL if is_abstract(function.node) else None
