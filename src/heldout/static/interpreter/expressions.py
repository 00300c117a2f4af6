"""Expressions."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from heldout.gaps import GapReason
from heldout.static.interpreter import attributes, imports, operators, subscripts
from heldout.static.interpreter.assignment import assign
from heldout.static.interpreter.constants import check_format, fold_constants
from heldout.static.interpreter.containers import Content, Dictionary, Sequence, SequenceKind
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.definitions import create_function
from heldout.static.interpreter.iteration import iterate, run_loop
from heldout.static.interpreter.mutation import extend_items, replace_items, store_entry, update_entries
from heldout.static.interpreter.objects import EnumMember, Instance, Scope
from heldout.static.interpreter.observation import apply_observed_outcome
from heldout.static.interpreter.predicates import branch, conjoin, test_expression, test_value
from heldout.static.interpreter.provenance import NO_PROVENANCE
from heldout.static.interpreter.values import (
    FALSE,
    NONE,
    UNKNOWN_KEYWORDS,
    Call,
    Constant,
    External,
    Slice,
    Value,
    concatenate_strings,
)

type Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
_KINDS: dict[type, SequenceKind] = {
    ast.List: "list", ast.Tuple: "tuple", ast.Set: "set",
    ast.ListComp: "list", ast.SetComp: "set", ast.GeneratorExp: "iterator",
}  # fmt: skip
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}


def _evaluate_items(context: Context, nodes: list[ast.expr]) -> Content:
    items: list[Value] = []
    is_open, provenance = False, NO_PROVENANCE
    for node in nodes:
        if isinstance(node, ast.Starred):
            spread = iterate(context, context.evaluate(node.value), node, is_starred=True).content
            items += spread.items
            is_open, provenance = is_open or spread.is_open, provenance | spread.provenance
        else:
            items.append(context.evaluate(node))
    return Content(tuple(items), is_open, provenance)


def _evaluate_display(context: Context, node: ast.List | ast.Tuple | ast.Set) -> Value:
    content = _evaluate_items(context, node.elts)
    sequence = Sequence(content.items, _KINDS[type(node)], content.is_open, content.provenance)
    if sequence.kind == "set":
        replace_items(context, sequence, content.items)
    return sequence


def get_mapping_content(context: Context, mapping: Value) -> Content:
    """Return the entries that `**mapping` gives."""
    mapping = mapping.resolve()
    if isinstance(mapping, Instance) and mapping.payload:
        mapping = mapping.payload
    elif isinstance(mapping, Instance) and mapping.cls.derives_from("Mapping", "MutableMapping"):
        pairs = context.call_method(mapping, "items", Call(context.statement, []))
        mapping = context.call(External("dict"), Call(context.statement, [pairs]))
    return (
        mapping.content
        if isinstance(mapping, Dictionary)
        else Content((), True, mapping.collect_provenance())
    )


def _evaluate_dictionary(context: Context, node: ast.Dict) -> Value:
    dictionary, pairs = Dictionary(), list[tuple[Value, Value]]()
    for key, value in zip(node.keys, node.values, strict=True):
        if key is not None:
            pairs.append((context.evaluate(key).resolve(), context.evaluate(value)))
            continue
        update_entries(context, dictionary, Dictionary(pairs).content)
        update_entries(context, dictionary, get_mapping_content(context, context.evaluate(value)))
        pairs = []
    update_entries(context, dictionary, Dictionary(pairs).content)
    return dictionary


def _evaluate_call(context: Context, node: ast.Call) -> Value:
    function = node.func
    target = context.evaluate(function.value if type(function) is ast.Attribute else function)
    event_count = len(context.paths.events)
    call = Call(node, [])
    for argument in node.args:
        if type(argument) is ast.Starred:
            call.args += _evaluate_items(context, [argument]).items
        else:
            call.args.append(context.evaluate(argument))
    for keyword in node.keywords:
        value = context.evaluate(keyword.value)
        if keyword.arg is not None:
            call.kwargs[keyword.arg] = value
            continue
        content = get_mapping_content(context, value)
        call.kwargs |= {str(key): entry[1] for key, entry in content.entries.items() if isinstance(key, str)}
        if content.is_open or content.provenance:
            call.kwargs.setdefault(UNKNOWN_KEYWORDS, context.domain.spread_keywords(value.resolve()))
    if type(function) is not ast.Attribute:
        return context.call(target, call)
    context.domain.on_arguments(function.attr, call, event_count)
    return context.call_method(target, attributes.get_attribute_name(context, function), call)


def _evaluate_attribute(context: Context, node: ast.Attribute) -> Value:
    owner = context.evaluate(node.value)
    result: Value = context.paths.distribute(
        attributes.get_attribute, context, owner, attributes.get_attribute_name(context, node), node
    )
    return result


def _evaluate_subscript(context: Context, node: ast.Subscript) -> Value:
    owner, key = context.evaluate(node.value), context.evaluate(node.slice)
    result: Value = context.paths.distribute(subscripts.get_item, context, owner, key, node)
    return result


def _evaluate_binary(context: Context, node: ast.BinOp) -> Value:
    """`a + b + c` nests to the left, and may be longer than the stack is deep."""
    chain = [node]
    while isinstance(left := chain[-1].left, ast.BinOp):
        chain.append(left)
    value = context.evaluate(chain[-1].left)
    for link in reversed(chain):
        right = context.evaluate(link.right)
        value = context.paths.distribute(operators.apply_binary, context, link.op, value, right, link)
    return value


def _evaluate_unary(context: Context, node: ast.UnaryOp) -> Value:
    operand = context.evaluate(node.operand)
    result: Value = context.paths.distribute(operators.apply_unary, context, node.op, operand, node)
    return result


def _evaluate_comparison(context: Context, node: ast.Compare) -> Value:
    left, undecided = context.evaluate(node.left), list[Value]()
    for op, comparator in zip(node.ops, node.comparators, strict=True):
        right = context.evaluate(comparator)
        result: Value = context.paths.distribute(operators.compare, context, op, left, right, node)
        if type(result) is not Constant:
            undecided.append(result)
        elif not result.value:
            return FALSE
        left = right
    for other in undecided[1:]:
        undecided[0] = context.paths.distribute(
            operators.apply_binary, context, ast.BitAnd(), undecided[0], other, node
        )
    return undecided[0] if undecided else result


def _evaluate_boolean(context: Context, node: ast.BoolOp, index: int = 0) -> Value:
    value = context.evaluate(node.values[index])
    if index == len(node.values) - 1:
        return value
    predicate = test_value(context, value, node)
    predicate = predicate if isinstance(node.op, ast.Or) else predicate.negate()
    return branch(context, predicate, lambda: value, partial(_evaluate_boolean, context, node, index + 1))


def _evaluate_conditional(context: Context, node: ast.IfExp) -> Value:
    predicate = test_expression(context, node.test)
    if not (
        predicate.answer is None
        and predicate.provenance
        and context.domain.on_branch(node, predicate.provenance)
    ):
        predicate = apply_observed_outcome(context, node.test, predicate)
    result = branch(
        context, predicate, lambda: context.evaluate(node.body), lambda: context.evaluate(node.orelse)
    )
    return result if predicate.answer is not None else context.domain.on_select(predicate.value, result)


def _format_field(context: Context, node: ast.FormattedValue, value: Value, specification: Value) -> Value:
    value = value.resolve()
    if isinstance(value, Instance) and value.cls.find("__str__") and node.conversion == -1:
        return context.call_method(value, "__str__", Call(node, []))
    if isinstance(value, EnumMember) and not value.cls.derives_from("StrEnum", "IntEnum"):
        value = Constant(f"{value.cls.name}.{value.name}")
    convert = _CONVERSIONS.get(node.conversion, lambda unchanged: unchanged)

    def format_constant(constant: Any, text: str) -> str:
        return format(convert(constant), check_format(f":{text}")[1:])

    return fold_constants(context, "format", format_constant, Call(node, [value, specification])) or value


def _join_fields(context: Context, node: ast.AST, pieces: list[Value]) -> Value:
    pieces = [piece.resolve() for piece in pieces]
    if all(isinstance(piece, Constant) for piece in pieces):
        joined = fold_constants(context, "join", lambda *texts: "".join(map(str, texts)), Call(node, pieces))
        if joined:
            return joined
    return context.domain.format_string(concatenate_strings(pieces), pieces)


def _evaluate_formatted(context: Context, node: ast.JoinedStr) -> Value:
    pieces = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = context.evaluate(part.value)
            specification = context.evaluate(part.format_spec) if part.format_spec else Constant("")
            pieces.append(context.paths.distribute(_format_field, context, part, value, specification))
        else:
            pieces.append(context.evaluate(part))
    result: Value = context.paths.distribute(_join_fields, context, node, pieces)
    return result


def _evaluate_template(context: Context, node: ast.TemplateStr) -> Value:
    parts = (part.value if isinstance(part, ast.Interpolation) else part for part in node.values)
    return concatenate_strings([context.evaluate(part) for part in parts])


def _evaluate_named(context: Context, node: ast.NamedExpr) -> Value:
    value, scope = context.evaluate(node.value), context.scope
    while context.scope.is_comprehension and context.scope.parent:
        context.scope = context.scope.parent
    try:
        assign(context, node.target, value)
    finally:
        context.scope = scope
    return value


def _evaluate_yield(context: Context, node: ast.Yield | ast.YieldFrom) -> Value:
    value = context.evaluate(node.value) if node.value else NONE
    on_yield = context.frames[-1].on_yield if context.frames else None
    if on_yield and isinstance(node, ast.YieldFrom):
        run_loop(context, iterate(context, value, node), on_yield, node)
    elif on_yield and isinstance(sent := on_yield(value), Value):
        return sent
    if isinstance(node, ast.YieldFrom) and isinstance(value, Sequence):
        return value.return_value or NONE
    # What `send` passes is unknown, since the generator runs before its consumer.
    return context.create_unknown(GapReason.UNKNOWN_VALUE, node)


def _evaluate_comprehension(context: Context, node: Comprehension) -> Value:
    first = context.evaluate(node.generators[0].iter)
    result: Value = context.paths.distribute(_run_comprehension, context, node, first)
    return result


def _run_comprehension(context: Context, node: Comprehension, first: Value) -> Value:
    first = first.resolve()
    if special := context.domain.on_comprehension(node, first):
        return special
    result = Dictionary() if isinstance(node, ast.DictComp) else Sequence(kind=_KINDS[type(node)])
    result.source = first

    def add_element() -> Value:
        if isinstance(result, Sequence):
            assert not isinstance(node, ast.DictComp)
            extend_items(context, result, _evaluate_items(context, [node.elt]), node)
        elif isinstance(node, ast.DictComp) and node.value is not None:
            key = context.evaluate(node.key).resolve()
            store_entry(context, result, key, context.evaluate(node.value))
        else:  # `{**mapping for mapping in ...}`
            update_entries(context, result, get_mapping_content(context, context.evaluate(vars(node)["key"])))
        return NONE

    def run_generator(generator: ast.comprehension, run_inner: Callable[[], Value]) -> Value:
        def run_iteration(item: Value) -> None:
            assign(context, generator.target, item)
            if not generator.ifs:
                run_inner()
                return
            predicate = conjoin(context, [partial(test_expression, context, test) for test in generator.ifs])
            branch(context, predicate, run_inner, lambda: NONE)
            context.domain.on_filter(result, predicate.provenance)

        iterable = first if generator is node.generators[0] else context.evaluate(generator.iter).resolve()
        run_loop(context, iterate(context, iterable, generator.iter), run_iteration, generator.iter)
        context.domain.on_generator(result, iterable)
        return NONE

    run: Callable[[], Value] = partial(context.paths.distribute, add_element)
    for generator in reversed(node.generators):
        run = partial(run_generator, generator, run)
    outer = context.scope
    scope = context.scope = Scope(outer.module, outer.parent if outer.is_class_body else outer)
    scope.is_comprehension = True
    try:
        run()
    finally:
        context.scope, scope.is_unreachable = outer, not scope.is_captured
    return result


def _evaluate_slice(context: Context, node: ast.Slice) -> Value:
    return Slice(
        *(context.evaluate(bound) if bound else None for bound in (node.lower, node.upper, node.step))
    )


HANDLERS: dict[type, Callable[[Context, Any], Value]] = {
    ast.Name: imports.load_name,
    ast.Constant: lambda context, node: NONE if node.value is None else Constant(node.value),
    ast.Call: _evaluate_call,
    ast.Attribute: _evaluate_attribute,
    ast.Subscript: _evaluate_subscript,
    ast.List: _evaluate_display,
    ast.Tuple: _evaluate_display,
    ast.Set: _evaluate_display,
    ast.Dict: _evaluate_dictionary,
    ast.JoinedStr: _evaluate_formatted,
    ast.TemplateStr: _evaluate_template,
    ast.IfExp: _evaluate_conditional,
    ast.BoolOp: _evaluate_boolean,
    ast.BinOp: _evaluate_binary,
    ast.UnaryOp: _evaluate_unary,
    ast.Compare: _evaluate_comparison,
    ast.Slice: _evaluate_slice,
    ast.NamedExpr: _evaluate_named,
    ast.Lambda: create_function,
    ast.ListComp: _evaluate_comprehension,
    ast.SetComp: _evaluate_comprehension,
    ast.GeneratorExp: _evaluate_comprehension,
    ast.DictComp: _evaluate_comprehension,
    ast.Await: lambda context, node: context.evaluate(node.value),
    ast.Starred: lambda context, node: context.evaluate(node.value),
    ast.Yield: _evaluate_yield,
    ast.YieldFrom: _evaluate_yield,
}
