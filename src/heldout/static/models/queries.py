"""The expression strings of pandas' `query` and `eval`."""

import ast
import re
from functools import reduce

from heldout.static.domain import selection
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import Data, create_scalar
from heldout.static.interpreter import attributes, operators
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.values import Call, Constant, PartialString, Value

_VARIABLE_PREFIX = "__variable_"
_PLACEHOLDER_PREFIX = "__placeholder_"
# String literals are matched too, so that nothing is replaced inside them.
_SPECIAL_TOKEN = re.compile(r"""('[^']*'|"[^"]*")|`([^`]*)`|@(\w+)|([&|])""")
MAX_NODE_COUNT = 200


class _UnsupportedSyntax(Exception):
    pass


class _Evaluator:
    def __init__(self, context: DomainContext, frame: Data, call: Call) -> None:
        self._context, self._frame, self._call = context, frame, call
        self._placeholders: dict[str, Value] = {}
        self._quoted_names: dict[str, str] = {}

    def parse(self, text: Value | None) -> list[ast.stmt]:
        if isinstance(text, PartialString):
            pieces = text.pieces
        elif isinstance(text, Constant) and isinstance(text.value, str):
            pieces = (text.value,)
        else:
            raise _UnsupportedSyntax
        source = ""
        for piece in pieces:
            if not isinstance(piece, str):
                value = create_scalar(text.provenance)
                value.set_term(piece[0] if isinstance(piece, tuple) else piece)
                piece = f"{_PLACEHOLDER_PREFIX}{len(self._placeholders)}"
                self._placeholders[piece] = value
            source += piece
        lines = map(str.strip, _SPECIAL_TOKEN.sub(self._replace_token, source).splitlines())
        try:
            tree = ast.parse("\n".join(lines))
        except (SyntaxError, ValueError) as error:
            raise _UnsupportedSyntax from error
        if sum(1 for _ in ast.walk(tree)) > MAX_NODE_COUNT:
            raise _UnsupportedSyntax
        return tree.body

    def _replace_token(self, match: re.Match[str]) -> str:
        literal, quoted_name, variable, operator = match.groups()
        if quoted_name is not None:
            identifier = f"__column_{len(self._quoted_names)}"
            self._quoted_names[identifier] = quoted_name
            return identifier
        if operator:  # pandas gives these the precedence of `and` and `or`
            return " and " if operator == "&" else " or "
        return literal or _VARIABLE_PREFIX + variable

    def get_column_name(self, node: ast.Name) -> str:
        return self._quoted_names.get(node.id, node.id)

    def evaluate(self, node: ast.expr) -> Value:
        interpreter, at = self._context.interpreter, self._call.node
        match node:
            case ast.Constant(value):
                if isinstance(value, str) and _PLACEHOLDER_PREFIX in value:
                    return self._placeholders.get(value) or create_scalar()
                return Constant(value)
            case ast.Name(name) if name.startswith(_VARIABLE_PREFIX):
                variable = ast.Name(name.removeprefix(_VARIABLE_PREFIX), ast.Load())
                return interpreter.evaluate(ast.copy_location(variable, at)).resolve()
            case ast.Name("index"):
                return attributes.get_attribute(interpreter, self._frame, "index", at)
            case ast.Attribute(owner, name):
                return attributes.get_attribute(interpreter, self.evaluate(owner), name, at).resolve()
            case ast.Name(name):
                return self._placeholders.get(name) or selection.select_column(
                    self._context, at, self._frame, self.get_column_name(node)
                )
            case ast.List(items) | ast.Tuple(items):
                return Sequence(map(self.evaluate, items))
            case ast.UnaryOp(operator, operand):
                operator = ast.Invert() if isinstance(operator, ast.Not) else operator
                return operators.apply_unary(interpreter, operator, self.evaluate(operand), at)
            case ast.BinOp(left, binary, right):
                return self._combine(binary, [self.evaluate(left), self.evaluate(right)])
            case ast.BoolOp(logical, operands):
                bitwise = ast.BitAnd() if isinstance(logical, ast.And) else ast.BitOr()
                return self._combine(bitwise, list(map(self.evaluate, operands)))
            case ast.Compare(first, comparisons, others):
                values = list(map(self.evaluate, (first, *others)))
                return self._combine(
                    ast.BitAnd(), list(map(self._compare, comparisons, values[:-1], values[1:], strict=True))
                )
            case ast.Call(ast.Attribute(receiver, method), arguments, []):
                call = self._call.with_args(*map(self.evaluate, arguments))
                return interpreter.call_method(self.evaluate(receiver), method, call)
        raise _UnsupportedSyntax

    def _combine(self, operator: ast.operator, operands: list[Value]) -> Value:
        interpreter, at = self._context.interpreter, self._call.node
        return reduce(
            lambda left, right: operators.apply_binary(interpreter, operator, left, right, at), operands
        )

    def _compare(self, operator: ast.cmpop, left: Value, right: Value) -> Value:
        interpreter, call = self._context.interpreter, self._call
        if not isinstance(operator, (ast.In, ast.NotIn)):
            return interpreter.domain.compare(operator, left, right, call.node)
        mask = interpreter.call_method(left, "isin", call.with_args(right))
        return mask if isinstance(operator, ast.In) else interpreter.domain.apply_unary(ast.Invert(), mask)


def select_rows(context: DomainContext, frame: Data, name: str, call: Call) -> Value:
    """`query`."""
    evaluator, text = _Evaluator(context, frame, call), call.get(0, "expr")
    try:
        match evaluator.parse(text):
            case [ast.Expr(test)] if isinstance(mask := evaluator.evaluate(test), Data):
                return selection.select_rows(context, call.node, frame, mask)
    except _UnsupportedSyntax:
        pass
    return selection.select_remainder(context, call.node, frame)


def evaluate(context: DomainContext, frame: Data, name: str, call: Call) -> Value:
    """`eval`: return the value of an expression, or the frame with the assigned columns."""
    result = frame.derive()
    evaluator = _Evaluator(context, result, call)
    try:
        for statement in evaluator.parse(call.get(0, "expr")):
            match statement:
                case ast.Expr(value):
                    return evaluator.evaluate(value)
                case ast.Assign([ast.Name() as target], value):
                    provenance = evaluator.evaluate(value).collect_provenance()
                    result.write_column(evaluator.get_column_name(target), provenance)
    except _UnsupportedSyntax:
        return frame.erase_columns()
    return result
