"""Truth tests: their answer if it is known, and otherwise the condition of each outcome."""

import ast
from collections.abc import Callable, Hashable
from pathlib import PurePosixPath
from typing import NamedTuple

from heldout.conditions import ALWAYS, Option, PathCondition, intersect_conditions
from heldout.static.interpreter.containers import Container, Identified, Sequence
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.paths import Alternatives, OptionValue
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance
from heldout.static.interpreter.values import NONE, Call, Constant, PartialString, Symbol, Term, Value


class Predicate(NamedTuple):
    answer: bool | None
    when_true: PathCondition = ALWAYS
    when_false: PathCondition = ALWAYS
    provenance: Provenance = NO_PROVENANCE
    value: Value = NONE  # that was tested

    def negate(self) -> Predicate:
        answer = None if self.answer is None else not self.answer
        return Predicate(answer, self.when_false, self.when_true, self.provenance, self.value)


_ALWAYS_TRUE, _ALWAYS_FALSE = Predicate(True), Predicate(False)


def decide(answer: bool) -> Predicate:
    return _ALWAYS_TRUE if answer else _ALWAYS_FALSE


def create_fresh_predicate(value: Value = NONE) -> Predicate:
    """Return an undecided predicate that is independent of all others."""
    variable = Term("test", ())
    return Predicate(
        None, PathCondition({variable: True}), PathCondition({variable: False}), value.provenance, value
    )


def test_term(context: Context, term: Hashable) -> Predicate:
    literals = context.paths.condition.literals
    when_true: dict[Hashable, Hashable] = {term: True}
    if type(term) is Term and term.operator == "not":
        return test_term(context, term.operands[0]).negate()
    if type(term) is Term and term.operator == "equals constant":
        key, constant = ("value", term.operands[0]), term.operands[1]
        if key in literals:
            return decide(literals[key] == constant)
        when_true[key] = constant
        # The other equalities are false then, which a negated conjunction of them has to see.
        equalities = context.recent_equalities[term.operands[0]]
        when_true |= {other: False for other in equalities if other.operands[1] != constant}
        if term not in equalities:
            equalities.append(term)
    if term in literals:
        return decide(bool(literals[term]))
    return Predicate(None, PathCondition(when_true), PathCondition({term: False}))


def test_value(context: Context, value: Value, node: ast.AST) -> Predicate:
    if isinstance(value, Alternatives):
        return _test_alternatives(context, value, node)
    value = value.resolve()
    if isinstance(value, OptionValue) and not isinstance(value.value, PurePosixPath):  # a path is never false
        predicate = test_term(context, value.term)
        if predicate.answer is not None:
            return predicate
        overridden = PathCondition({value.option: True})
        if value.value:
            return predicate._replace(when_false=predicate.when_false & overridden)
        return predicate._replace(when_true=predicate.when_true & overridden)
    if isinstance(value, Constant):
        return decide(bool(value.value))
    if isinstance(value, Symbol):
        return test_term(context, value.term)._replace(provenance=value.provenance, value=value)
    if isinstance(value, Container):
        if isinstance(value, Sequence) and value.kind == "iterator":
            return _ALWAYS_TRUE
        if isinstance(value.stored, Alternatives) and len(value.stored.get_feasible_values()) > 1:
            return create_fresh_predicate(value)
        content = context.read_content(value)
        if content.is_open or (content.optional_keys and len(content.optional_keys) == len(content.entries)):
            return create_fresh_predicate(value)
        return decide(bool(content.items or content.entries))
    if isinstance(value, Instance):
        for name in ("__bool__", "__len__"):
            if value.cls.find(name):
                return test_value(context, context.call_method(value, name, Call(node, [])), node)
        return test_value(context, value.payload, node) if value.payload else _ALWAYS_TRUE
    if isinstance(value, Identified) or (isinstance(value, PartialString) and value.pattern.strip("*")):
        return _ALWAYS_TRUE
    return test_term(context, context.intern("truth", value.term))


def _express_by_guards(cases: list[tuple[PathCondition, Predicate]]) -> Predicate | None:
    """Return the test in terms of the conditions that selected the cases, if one outcome is a conjunction."""
    outcomes: dict[bool, list[PathCondition]] = {True: [], False: []}
    for guard, predicate in cases:
        if predicate.provenance or isinstance(predicate.value, Container):
            return None
        tests = PathCondition({k: v for k, v in guard.literals.items() if type(k) is not Alternatives})
        for answer, condition in ((True, predicate.when_true), (False, predicate.when_false)):
            if predicate.answer in (answer, None) and tests.is_compatible(condition):
                outcomes[answer].append(tests & condition)
    if not all(outcomes.values()):
        return decide(bool(outcomes[True])) if any(outcomes.values()) else None
    shared = {answer: intersect_conditions(conditions) for answer, conditions in outcomes.items()}
    for answer in (True, False):
        if not any(map(shared[answer].is_compatible, outcomes[not answer])):
            if shared[True].is_compatible(shared[False]):
                shared[not answer] &= PathCondition({shared[answer]: False})
            return Predicate(None, shared[True], shared[False])
    return None


def _test_alternatives(context: Context, alternatives: Alternatives, node: ast.AST) -> Predicate:
    cases = [(guard, test_value(context, value, node)) for guard, value in alternatives.get_feasible_cases()]
    answers = {predicate.answer for _, predicate in cases}
    if len(cases) == 1 or answers in ({True}, {False}):
        return cases[0][1]
    if exact := _express_by_guards(cases):
        return exact
    fresh = test_term(context, context.intern("truth", alternatives))

    def assume(answer: bool) -> PathCondition:
        allowed = [
            guard & (predicate.when_true if answer else predicate.when_false)
            for guard, predicate in cases
            if predicate.answer in (answer, None)
        ]
        # A conjunction cannot list the allowed cases, so it excludes the others.
        selections = {item for guard in allowed for item in guard.literals.items()}
        excluded: dict[Hashable, Hashable] = {
            item: False
            for guard, _ in cases
            for item in guard.literals.items()
            if isinstance(item[0], Alternatives)
            and item not in selections
            and all(item[0] in other.literals for other in allowed)
        }
        return intersect_conditions(allowed) & PathCondition(excluded)

    if fresh.answer is not None:
        return fresh
    provenance = NO_PROVENANCE.union(*(predicate.provenance for _, predicate in cases))
    return Predicate(None, assume(True) & fresh.when_true, assume(False) & fresh.when_false, provenance)


def conjoin(context: Context, tests: list[Callable[[], Predicate]]) -> Predicate:
    """Evaluate `and`. Each operand is evaluated on the path where the earlier ones are true."""
    conjunction = _ALWAYS_TRUE
    for test in tests:
        conjunction = test() if conjunction.answer else _conjoin_undecided(context, conjunction, test)
        if conjunction.answer is False:
            break
    return conjunction


def _conjoin_undecided(context: Context, left: Predicate, test: Callable[[], Predicate]) -> Predicate:
    right = _ALWAYS_FALSE  # remains if `test` raises

    def run_test() -> Value:
        nonlocal right
        right = test()
        return NONE

    # The fork limits the side effects of `test` to the path on which it runs.
    branch(context, left, run_test, lambda: NONE)
    if right.answer is not None:
        return left if right.answer else right
    when_true = left.when_true & right.when_true
    when_false = PathCondition({when_true: False})
    # If no operand is false by default, the conjunction is not either.
    if left.when_false.overridden_options and right.when_false.overridden_options:
        when_false &= PathCondition({key: True for key in left.when_false.literals if type(key) is Option})
    return Predicate(None, when_true, when_false, left.provenance | right.provenance, left.value)


def test_expression(context: Context, node: ast.expr) -> Predicate:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return test_expression(context, node.operand).negate()
    if not isinstance(node, ast.BoolOp):
        predicate = test_value(context, context.evaluate(node), node)
        if predicate.answer is None and context.loops:
            context.domain.on_loop_test(node, predicate.when_false.literals)
        return predicate
    is_disjunction = isinstance(node.op, ast.Or)

    def defer(operand: ast.expr) -> Callable[[], Predicate]:
        if is_disjunction:
            return lambda: test_expression(context, operand).negate()
        return lambda: test_expression(context, operand)

    predicate = conjoin(context, [defer(operand) for operand in node.values])
    return predicate.negate() if is_disjunction else predicate


def branch(
    context: Context, predicate: Predicate, if_true: Callable[[], Value], if_false: Callable[[], Value]
) -> Value:
    if predicate.answer is not None:
        return if_true() if predicate.answer else if_false()
    branches = [(predicate.when_true, if_true), (predicate.when_false, if_false)]
    feasible = [(guard, run) for guard, run in branches if guard.is_compatible(context.paths.condition)]
    if not context.paths.max_override_count:
        feasible = [(guard, run) for guard, run in feasible if not guard.overridden_options] or feasible
    return context.paths.fork(feasible or branches)
