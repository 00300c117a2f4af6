"""The `match` statement."""

import ast
from collections.abc import Callable, Iterable
from functools import partial

from heldout.static.interpreter.assignment import assign
from heldout.static.interpreter.attributes import get_attribute
from heldout.static.interpreter.containers import Container, Dictionary, Identified, Sequence, get_key
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.exceptions import is_instance
from heldout.static.interpreter.objects import Class, Instance
from heldout.static.interpreter.operators import compare
from heldout.static.interpreter.predicates import (
    Predicate,
    branch,
    conjoin,
    create_fresh_predicate,
    decide,
    test_expression,
    test_value,
)
from heldout.static.interpreter.subscripts import get_item
from heldout.static.interpreter.values import NONE, Constant, PartialString, Value, get_constant

type Test = Callable[[], Predicate]


def execute_match(context: Context, node: ast.Match) -> None:
    context.paths.distribute(_execute_cases, context, node.cases, context.evaluate(node.subject))


def _execute_cases(context: Context, cases: list[ast.match_case], subject: Value) -> Value:
    if not cases:
        return NONE
    case, tests = cases[0], list[Test]()
    tests.append(partial(_match, context, case.pattern, subject))
    if case.guard:
        tests.append(partial(test_expression, context, case.guard))
    predicate = conjoin(context, tests)
    remaining = partial(_execute_cases, context, cases[1:], subject)
    return branch(context, predicate, lambda: context.execute(case.body), remaining)


def _capture(context: Context, name: str | None, value: Value, node: ast.AST) -> None:
    if name:
        assign(context, ast.copy_location(ast.Name(name), node), value)


def _match_all(
    context: Context, first: Predicate, patterns: Iterable[ast.pattern], values: Iterable[Value]
) -> Predicate:
    if first.answer is False:
        return first
    pairs = zip(patterns, values, strict=False)
    return conjoin(context, [lambda: first, *(partial(_match, context, *pair) for pair in pairs)])


def _match(context: Context, pattern: ast.pattern, subject: Value) -> Predicate:
    if isinstance(pattern, (ast.MatchAs, ast.MatchStar)):
        _capture(context, pattern.name, subject, pattern)
        inner = getattr(pattern, "pattern", None)
        return _match(context, inner, subject) if inner else decide(True)
    if isinstance(pattern, ast.MatchOr):

        def mismatch(option: ast.pattern) -> Predicate:
            return _match(context, option, subject).negate()

        return conjoin(context, [partial(mismatch, option) for option in pattern.patterns]).negate()
    subject = subject.resolve()
    if isinstance(pattern, ast.MatchValue):
        equality = compare(context, ast.Eq(), subject, context.evaluate(pattern.value), pattern)
        return test_value(context, equality, pattern)
    if isinstance(pattern, ast.MatchSingleton):
        return test_value(
            context, compare(context, ast.Is(), subject, Constant(pattern.value), pattern), pattern
        )
    if isinstance(pattern, ast.MatchClass):
        return _match_class(context, pattern, subject)
    if isinstance(subject, Instance) and subject.payload:
        subject = subject.payload
    if isinstance(pattern, ast.MatchSequence):
        return _match_sequence(context, pattern, subject)
    assert isinstance(pattern, ast.MatchMapping)
    return _match_mapping(context, pattern, subject)


def _is_known_type(value: Value) -> bool:
    return isinstance(value, (Constant, Container, Identified, PartialString))


def _match_sequence(context: Context, pattern: ast.MatchSequence, subject: Value) -> Predicate:
    patterns = pattern.patterns
    is_sequence = isinstance(subject, Sequence) and subject.kind in ("list", "tuple", "range")
    if _is_known_type(subject) and not is_sequence:
        return decide(False)
    if not isinstance(subject, Sequence) or subject.is_open:
        items = (get_item(context, subject, Constant(index), pattern) for index in range(len(patterns)))
        return _match_all(context, create_fresh_predicate(subject), patterns, items)
    values = list(subject.items)
    for index, element in enumerate(patterns):
        if isinstance(element, ast.MatchStar) and len(values) >= len(patterns) - 1:
            end = len(values) - (len(patterns) - index - 1)
            values[index:end] = [Sequence(values[index:end])]
    return _match_all(context, decide(len(values) == len(patterns)), patterns, values)


def _match_mapping(context: Context, pattern: ast.MatchMapping, subject: Value) -> Predicate:
    if _is_known_type(subject) and not isinstance(subject, Dictionary):
        return decide(False)
    keys = [context.evaluate(key).resolve() for key in pattern.keys]
    rest = subject
    if isinstance(subject, Dictionary):
        rest = Dictionary(pair for pair in subject.pairs if get_key(pair[0]) not in map(get_key, keys))
    _capture(context, pattern.rest, rest, pattern)

    def test_key(key: Value) -> Predicate:
        return test_value(context, compare(context, ast.In(), key, subject, pattern), pattern)

    has_keys = conjoin(context, [partial(test_key, key) for key in keys])
    return _match_all(
        context, has_keys, pattern.patterns, (get_item(context, subject, key, pattern) for key in keys)
    )


def _match_class(context: Context, pattern: ast.MatchClass, subject: Value) -> Predicate:
    cls = context.evaluate(pattern.cls).resolve()
    answer = is_instance(context, subject, cls)
    if answer is False:
        return decide(False)
    positional = [subject]  # a built-in class matches the subject itself
    if isinstance(cls, Class):
        declared = cls.find("__match_args__")
        names = list(map(get_constant, declared.items)) if isinstance(declared, Sequence) else cls.fields
        positional = [
            get_attribute(context, subject, name, pattern) for name in names[: len(pattern.patterns)]
        ]
    keywords = [get_attribute(context, subject, name, pattern) for name in pattern.kwd_attrs]
    first = decide(True) if answer else create_fresh_predicate(subject)
    first = _match_all(context, first, pattern.patterns, positional)
    return _match_all(context, first, pattern.kwd_patterns, keywords)
