"""Binary, unary and comparison operators, with their special methods."""

import ast
import operator
import re
from collections.abc import Callable, Hashable
from pathlib import PurePosixPath
from typing import Any

from heldout.static.interpreter.constants import NotConstant, check_format, fold_constants
from heldout.static.interpreter.containers import (
    MAX_ITEMS,
    Container,
    Dictionary,
    Identified,
    Sequence,
    create_dictionary,
    get_key,
    is_concrete_key,
)
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.mutation import update_entries
from heldout.static.interpreter.objects import Class, EnumMember, Instance
from heldout.static.interpreter.paths import OptionValue
from heldout.static.interpreter.predicates import branch, test_value
from heldout.static.interpreter.values import (
    MAX_STRING_LENGTH,
    NONE,
    Call,
    Constant,
    External,
    PartialString,
    Symbol,
    Value,
    concatenate_strings,
    get_constant,
    get_text,
)

_PERCENT_FIELD = re.compile(r"%[-+ #\d.]*[a-zA-Z]")
BINARY_NAMES: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift",
}  # fmt: skip
COMPARISON_NAMES: dict[type, str] = {
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
_REFLECTED_NAMES: dict[type, str] = {
    ast.Eq: "__eq__",
    ast.Lt: "__gt__",
    ast.LtE: "__ge__",
    ast.Gt: "__lt__",
    ast.GtE: "__le__",
}
_UNARY_NAMES: dict[type, str] = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
MAX_STRING_CHOICES = 4  # of a membership test that is expanded into equalities
# Each comparison that is the negation of another.
_NEGATIONS: dict[type, ast.cmpop] = {
    ast.NotEq: ast.Eq(), ast.IsNot: ast.Is(), ast.NotIn: ast.In(), ast.GtE: ast.Lt(), ast.LtE: ast.Gt(),
}  # fmt: skip


def _compute(name: str) -> Callable[[Any, Any], Any]:
    def compute(left: Any, right: Any) -> Any:
        if name in ("pow", "lshift") and isinstance(right, int) and abs(right) > 64:
            raise NotConstant
        for repeated, count in ((left, right), (right, left)) if name == "mul" else ():
            if isinstance(repeated, (str, bytes)) and isinstance(count, int) and count > MAX_STRING_LENGTH:
                raise NotConstant
        return getattr(operator, f"__{name}__")(check_format(left) if name == "mod" else left, right)

    return compute


_FUNCTIONS = {name: _compute(name) for name in BINARY_NAMES.values()}


def _set_term(result: Value, operands: tuple[Value, ...], term: Hashable) -> Value:
    if isinstance(result, Symbol) and result not in operands and result.term is result:
        result.set_term(term)
    return result


def apply_binary(context: Context, op: ast.operator, left: Value, right: Value, node: ast.AST) -> Value:
    left, right, name = left.resolve(), right.resolve(), BINARY_NAMES[type(op)]
    if isinstance(left, Constant) and (isinstance(right, Constant) or name == "mod"):
        result = fold_constants(context, name, _FUNCTIONS[name], Call(node, [left, right]))
        if result:
            return result
    for receiver, method, other in ((left, f"__{name}__", right), (right, f"__r{name}__", left)):
        if isinstance(receiver, Instance) and receiver.cls.find(method):
            result = context.call_method(receiver, method, Call(node, [other]))
            if getattr(result, "name", "") != "NotImplemented":
                return result
    if isinstance(left, Instance) and left.payload and isinstance(right, Container):
        left = left.payload
    if name == "or" and (_starts_union(left, right) or _starts_union(right, left)):
        return Sequence((left, right), "tuple")  # `isinstance` treats a union as it treats a tuple
    has_container = isinstance(left, Container) or isinstance(right, Container)
    if has_container and (result := _combine_containers(context, name, left, right)):
        return result
    if (name in ("add", "truediv", "mod") and get_text(left) is not None) or (
        name in ("add", "truediv") and get_text(right) is not None
    ):
        pieces = _fill_template(left, right) if name == "mod" else [left, right]
        text = concatenate_strings(pieces, "/" if name == "truediv" else "")
        return context.domain.format_string(text, pieces)
    context.external_operation_count += 1
    result = context.domain.apply_binary(op, left, right, node)
    return _set_term(result, (left, right), context.intern(name, left.term, right.term))


def _fill_template(template: Value, arguments: Value) -> list[Value]:
    """Return the pieces of `template % arguments`."""
    fields = arguments.resolve_items() if isinstance(arguments, Sequence) else [arguments]
    text = get_constant(template)
    texts = _PERCENT_FIELD.split(text) if isinstance(text, str) else []
    if len(texts) != len(fields) + 1:
        return [template, *fields]
    return [
        piece for pair in zip(map(Constant, texts), [*fields, Constant("")], strict=True) for piece in pair
    ]


def _is_class_or_union(value: Value) -> bool:
    if isinstance(value, Sequence):
        return value.kind == "tuple"
    return isinstance(value, Class) or (
        isinstance(value, External) and value.is_defined and "." not in value.name
    )


def _starts_union(cls: Value, other: Value) -> bool:
    """Beside a class, a library's name is a class too, and no flag."""
    return _is_class_or_union(cls) and (_is_class_or_union(other) or isinstance(other, External))


def _combine_containers(context: Context, name: str, left: Value, right: Value) -> Value | None:
    if isinstance(left, Dictionary) and isinstance(right, Dictionary) and name == "or":
        merged = left.copy()
        update_entries(context, merged, right.content)
        return merged
    if name == "mul":
        sequence, count = (
            (left, get_constant(right)) if isinstance(left, Sequence) else (right, get_constant(left))
        )
        if isinstance(sequence, Sequence) and isinstance(count, int) and count <= MAX_ITEMS:
            return None if sequence.is_open and count > 1 else sequence.derive(sequence.items * count)
    if not (isinstance(left, Sequence) and isinstance(right, Sequence)):
        return None
    is_open, provenance = left.is_open or right.is_open, left.provenance | right.provenance
    if name == "add":
        if context.loops:
            context.domain.on_item_store(left, None, right)
        return Sequence(left.items + right.items, left.kind, is_open, provenance)
    if name not in ("or", "and", "sub", "xor"):
        return None
    mine, theirs = ({get_key(item): item for item in side.resolve_items()} for side in (left, right))
    if is_open or not all(map(is_concrete_key, (*mine.values(), *theirs.values()))):
        return Sequence((mine if name in ("and", "sub") else mine | theirs).values(), "set", True, provenance)
    kept = getattr(operator, f"__{name}__")(mine.keys(), theirs.keys())
    return Sequence((item for key, item in (mine | theirs).items() if key in kept), "set", False, provenance)


def apply_unary(context: Context, op: ast.unaryop, operand: Value, node: ast.AST) -> Value:
    operand = operand.resolve()
    if isinstance(op, ast.Not):
        return _negate(context, operand, node)
    name = _UNARY_NAMES[type(op)]
    if isinstance(operand, Constant):
        return fold_constants(context, name, getattr(operator, name), Call(node, [operand])) or operand
    if isinstance(operand, Instance) and operand.cls.find(f"__{name}__"):
        return context.call_method(operand, f"__{name}__", Call(node, []))
    return _set_term(context.domain.apply_unary(op, operand), (operand,), context.intern(name, operand.term))


def _negate(context: Context, operand: Value, node: ast.AST) -> Value:
    answer = test_value(context, operand, node).answer
    if answer is not None:
        return Constant(not answer)
    if isinstance(operand, OptionValue):
        return fold_constants(context, "not", operator.not_, Call(node, [operand])) or operand
    result = context.domain.apply_unary(ast.Not(), operand)
    return (
        _set_term(result, (operand,), context.intern("not", operand.term))
        if isinstance(operand, Symbol)
        else result
    )


def _create_comparison_term(context: Context, op: ast.cmpop, left: Value, right: Value) -> Hashable:
    if negated := _NEGATIONS.get(type(op)):
        return context.intern("not", _create_comparison_term(context, negated, left, right))
    if isinstance(op, (ast.Eq, ast.Is)):
        for variable, constant in ((left, right), (right, left)):
            if isinstance(constant, Constant) and not isinstance(constant, OptionValue):
                return context.intern("equals constant", variable.term, constant.term)
    return context.intern(
        type(op).__name__, left.term, right.stored if isinstance(right, Dictionary) else right.term
    )


def compare(context: Context, op: ast.cmpop, left: Value, right: Value, node: ast.AST) -> Value:
    left, right = left.resolve(), right.resolve()
    is_membership = isinstance(op, (ast.In, ast.NotIn))
    if is_membership and isinstance(right, Instance) and (right.cls.find("__contains__") or right.payload):
        found = context.call_method(right, "__contains__", Call(node, [left]))
        return _negate(context, found.resolve(), node) if isinstance(op, ast.NotIn) else found
    if isinstance(left, Instance) and (name := COMPARISON_NAMES.get(type(op))):
        if left.cls.find(f"__{name}__"):
            return context.call_method(left, f"__{name}__", Call(node, [right]))
        if name == "ne" and left.cls.find("__eq__"):
            return _negate(context, compare(context, ast.Eq(), left, right, node).resolve(), node)
    if isinstance(right, Instance) and (name := _REFLECTED_NAMES.get(type(op))) and right.cls.find(name):
        return context.call_method(right, name, Call(node, [left]))
    answer = _decide(context, op, left, right)
    options = [operand for operand in (left, right) if isinstance(operand, OptionValue)]
    # No value on a command line, and hardly one in a file, turns a number, a flag or a path into None.
    is_never_none = NONE in (left, right) and not any(isinstance(one.value, str | None) for one in options)
    if answer is not None and (not options or is_never_none):
        return Constant(answer)
    recorded = right.content.presence if is_membership and isinstance(right, Dictionary) else {}
    if recorded and not options and (presence := recorded.get(get_key(left))):
        predicate = test_value(context, presence, node)
        is_in = isinstance(op, ast.In)
        return branch(context, predicate, lambda: Constant(is_in), lambda: Constant(not is_in))
    if is_membership and answer is None and (choices := _list_string_choices(left, right)):
        return _compare_with_choices(context, isinstance(op, ast.In), left, choices, node)
    term = _create_comparison_term(context, op, left, right)
    if answer is not None:
        symbol = context.domain.create_symbol()
        symbol.set_term(term)
        return OptionValue(context.paths, answer, options[0].option, symbol)
    result = context.domain.compare(op, left, right, node)
    is_mutable = isinstance(right, Container) and right.is_open
    return result if is_mutable else _set_term(result, (left, right), term)


def _list_string_choices(left: Value, right: Value) -> list[Value]:
    """Return the members for a test such as `mode in ("train", "full")`, and otherwise none."""
    if not isinstance(left, Symbol) or left.provenance or not isinstance(right, Sequence) or right.is_open:
        return []
    are_strings = all(type(item) is Constant and type(item.value) is str for item in right.items)
    return list(right.items) if are_strings and len(right.items) <= MAX_STRING_CHOICES else []


def _compare_with_choices(
    context: Context, is_in: bool, left: Value, choices: list[Value], node: ast.AST
) -> Value:
    """Test one equality at a time, so that the result is related to other `==` tests of `left`."""
    if not choices:
        return Constant(not is_in)
    return branch(
        context,
        test_value(context, compare(context, ast.Eq(), left, choices[0], node), node),
        lambda: Constant(is_in),
        lambda: _compare_with_choices(context, is_in, left, choices[1:], node),
    )


def _decide(context: Context, op: ast.cmpop, left: Value, right: Value) -> bool | None:
    """Compare as Python does, taking each option at its default."""
    if isinstance(op, (ast.NotEq, ast.IsNot, ast.NotIn)):
        answer = _decide(context, _NEGATIONS[type(op)], left, right)
        return None if answer is None else not answer
    if isinstance(op, ast.In):
        return contains(context, right, left)
    if isinstance(op, (ast.Eq, ast.Is)):
        return are_equal(left, right, by_identity=isinstance(op, ast.Is))
    if isinstance(left, Sequence) and isinstance(right, Sequence) and left.kind == right.kind:
        if not (is_concrete_key(left) and is_concrete_key(right)):
            return None
        operands = left.term, right.term
    elif isinstance(left, Constant) and isinstance(right, Constant):
        operands = left.value, right.value
    else:
        return None
    try:
        return bool(getattr(operator, COMPARISON_NAMES[type(op)])(*operands))
    except TypeError:
        return None


def are_equal(left: Value, right: Value, by_identity: bool = False, depth: int = 6) -> bool | None:
    if isinstance(left, Constant) and isinstance(right, Constant):
        return bool(left.value == right.value) and not (
            by_identity and type(left.value) is not type(right.value)
        )
    if isinstance(left, External) and isinstance(right, External):
        return True if left.name == right.name else None if "." in left.name + right.name else False
    concrete = Constant | Container | Identified
    if not (isinstance(left, concrete) and isinstance(right, concrete)):
        if by_identity and left is right:
            return True
        for one, other in ((left, right), (right, left)):
            is_none = isinstance(other, Constant) and other.value is None
            if is_none and (isinstance(one, PartialString) or isinstance(one, External) and one.is_defined):
                return False
        return None
    if left is right or by_identity:
        return left is right
    if not depth or any(isinstance(side, Instance) and side.cls.find("__eq__") for side in (left, right)):
        return None
    if any(isinstance(side, Instance) and side.payload for side in (left, right)):
        return are_equal(
            getattr(left, "payload", None) or left, getattr(right, "payload", None) or right, False, depth - 1
        )
    if (
        isinstance(left, Instance)
        and isinstance(right, Instance)
        and left.cls is right.cls
        and left.cls.fields
    ):
        return are_equal(create_dictionary(left.slots), create_dictionary(right.slots), False, depth - 1)
    if not (isinstance(left, Container) and type(left) is type(right)):
        return False
    assert isinstance(right, Container)
    if left.is_open or right.is_open or left.content.optional_keys or right.content.optional_keys:
        return None
    if isinstance(left, Sequence) and isinstance(right, Sequence):
        if left.kind != right.kind or len(left.items) != len(right.items):
            return False
        if left.kind == "set":
            return set(map(get_key, left.items)) == set(map(get_key, right.items))
        pairs = list(zip(left.items, right.items, strict=True))
    elif left.content.entries.keys() != right.content.entries.keys():
        return False
    else:
        pairs = [(value, right.content.entries[key][1]) for key, (_, value) in left.content.entries.items()]
    depth = depth if len(pairs) <= 4 else min(depth, 2)  # shared members make the comparison exponential
    answers = {
        one is other or are_equal(one.resolve(), other.resolve(), False, depth - 1) for one, other in pairs
    }
    return False if False in answers else None if None in answers else True


def contains(context: Context, container: Value, item: Value) -> bool | None:
    if isinstance(container, Constant) and isinstance(item, Constant):
        is_text = isinstance(container.value, (str, PurePosixPath)) and isinstance(item.value, str)
        return item.value in str(container.value) if is_text else None
    if isinstance(container, Class) and isinstance(item, EnumMember):
        return item.cls is container
    if not isinstance(container, Container):
        return None
    content = context.read_content(container)
    if isinstance(container, Dictionary):
        if get_key(item) in content.entries:
            return None if get_key(item) in content.optional_keys else True
        return False if not content.is_open and (is_concrete_key(item) or not content.entries) else None
    answers = {member is item or are_equal(member.resolve(), item) for member in content.items}
    return None if content.is_open else True if True in answers else None if None in answers else False
