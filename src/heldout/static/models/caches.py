"""Recognises a file in which a program caches its own result: loaded if it exists, and otherwise written."""

import ast
import re

from heldout.static.domain.context import DomainContext
from heldout.static.domain.storage import read_file
from heldout.static.interpreter.values import Call

_LOADING_NAME = re.compile(r"load|read|^(?:open|close|print|info|debug|warning|format|join|str|len|Path)$")
_WRITING_NAME = re.compile(r"save|dump|write|^to_")


def _get_callee_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def _list_calls(*nodes: ast.AST) -> list[ast.Call]:
    return [child for node in nodes for child in ast.walk(node) if isinstance(child, ast.Call)]


def _writes_path(call: ast.Call, path: ast.expr) -> bool:
    name, arguments = _get_callee_name(call), [*call.args, *(keyword.value for keyword in call.keywords)]
    is_writing = _WRITING_NAME.search(name) or (
        name == "open" and any(getattr(mode, "value", None) in ("w", "wb") for mode in arguments)
    )
    operands = [*arguments, getattr(call.func, "value", call.func)] if is_writing else []
    return any(ast.compare(operand, path) for operand in operands)


def is_own_cache(context: DomainContext, call: Call) -> bool:
    """Whether `call` tests for such a file. The code that computes its content then stands for both branches."""
    interpreter, test = context.interpreter, call.node
    statement = interpreter.statement
    # The iterations of a loop may pass a model on through the file.
    if context.loops or not (isinstance(statement, ast.If) and isinstance(test, ast.Call)):
        return False
    path = test.args[0] if test.args else getattr(test.func, "value", test.func)
    is_negated = any(getattr(node, "operand", None) is test for node in ast.walk(statement.test))
    present_calls = _list_calls(*(statement.orelse if is_negated else statement.body))
    if not (present_calls and all(_LOADING_NAME.search(_get_callee_name(one)) for one in present_calls)):
        return False
    owner = interpreter.frames[-1].function.node if interpreter.frames else interpreter.source.tree
    is_written = any(one.lineno > test.lineno and _writes_path(one, path) for one in _list_calls(owner))
    # Another stage may write the file too. The callers of a shared helper would only be linked to each other.
    is_shared = interpreter.scope.module is not interpreter.main
    return is_written and (is_shared or read_file(context, test, call.get(0)) is None)
