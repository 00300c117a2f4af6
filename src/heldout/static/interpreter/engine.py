"""The interpreter: `Context` with its operations implemented."""

import ast
from collections.abc import Sequence

from heldout.static.interpreter import calls, expressions, statements
from heldout.static.interpreter.context import Context
from heldout.static.interpreter.imports import execute_top_level
from heldout.static.interpreter.observation import is_unobserved
from heldout.static.interpreter.paths import PathEnded
from heldout.static.interpreter.values import NONE, Call, Constant, Value


class Interpreter(Context):
    def run_main(self) -> None:
        """Execute the main module."""
        self.domain.interpreter = self
        self.main.is_loaded = True
        self.main.scope.slots.update(__name__=Constant("__main__"), __file__=Constant(str(self.main.path)))
        for statement in self.source.tree.body:
            execute_top_level(self, [statement])
            self.heap.log.clear()  # nothing undoes it, and it holds each earlier state of each table

    def evaluate(self, node: ast.expr) -> Value:
        value = expressions.HANDLERS[type(node)](self, node)
        self.recorded_values.append((node, value))
        return value

    def execute(self, body: Sequence[ast.stmt]) -> Value:
        if self.observed and is_unobserved(self, body) and self.paths.is_forked:
            raise PathEnded
        for node in body:
            self.remaining_budget -= 1
            self.statement = node
            self.executed.add(node)
            self.paths.distribute(self._execute_statement, node)
        return NONE

    def _execute_statement(self, node: ast.stmt) -> Value:
        statements.HANDLERS[type(node)](self, node)
        return NONE

    def call(self, function: Value, call: Call) -> Value:
        result: Value = self.paths.distribute(calls.call_value, self, function, call)
        return result

    def call_method(self, receiver: Value, name: str, call: Call) -> Value:
        result: Value = self.paths.distribute(calls.call_method, self, receiver, name, call)
        return result
