"""Notebooks exported as scripts, which keep Python code in strings and comments."""

import ast
import re

from heldout.findings import Problem
from heldout.sources.magics import RUNS_PYTHON, parse_cell, strip_magic_options
from heldout.sources.source import Block, Source, Unparsable

COLAB_NOTE = "# Commented out IPython magic"
CELL_MARKER = re.compile(r"# ?%%(?:\s|$)|# In\[[ \d]*\]:|# COMMAND -{5,}|# <codecell>|" + COLAB_NOTE)
DATABRICKS_MAGIC = re.compile(r"# MAGIC ?")
COMMENTED_MAGIC = re.compile(r"(\s*)# (?=%(?:time|timeit|run) )")


def split_cells(lines: list[str]) -> list[Block]:
    """The cells of a Jupytext, Databricks, Colab or nbconvert script, with their magics brought back."""
    starts = [0, *(index for index, line in enumerate(lines) if index and CELL_MARKER.match(line))]
    return [
        _uncomment(lines[start:end], start + 1)
        for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)
    ]


def _uncomment(lines: list[str], first_line: int) -> Block:
    shifts = [0] * len(lines)
    in_colab_cell = lines[0].startswith(COLAB_NOTE) and lines[1:2] != [] and lines[1].startswith("# %%")
    for index, line in enumerate(lines):
        in_colab_cell = in_colab_cell and line.startswith("#")
        if in_colab_cell and index:
            lines[index] = line[2:]
        elif prefix := DATABRICKS_MAGIC.match(line):
            lines[index] = line[prefix.end() :]
        elif prefix := COMMENTED_MAGIC.match(line):
            lines[index] = prefix[1] + line[prefix.end() :]
        shifts[index] = len(line) - len(lines[index])
    return Block(lines, None, first_line, shifts)


class MagicCalls(ast.NodeTransformer):
    """Replaces `get_ipython().run_cell_magic("time", "", "...")` with the code in its string."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        if isinstance(node, ast.Expr):
            return self._extract_statements(node.value) or node
        if isinstance(node, ast.Assign):
            if (body := self._extract_statements(node.value)) and isinstance(body[0], ast.Expr):
                node.value = body[0].value
            return node
        return node if isinstance(node, ast.expr) else self.generic_visit(node)

    def _extract_statements(self, call: ast.expr) -> list[ast.stmt]:
        match call:
            case ast.Call(
                ast.Attribute(
                    ast.Call(ast.Name("get_ipython")), "run_cell_magic" | "run_line_magic" | "magic"
                ),
                [ast.Constant(str(first)), *_] as args,
            ) if isinstance(last := args[-1], ast.Constant) and isinstance(last.value, str):
                name, _, rest = first.lstrip("%").partition(" ")
                if len(args) == 3:
                    arguments = args[1].value if isinstance(args[1], ast.Constant) else ""
                    return self._parse_cell_magic(name, str(arguments), self._create_block(last.value, last))
                arguments = last.value if len(args) == 2 else rest
                if name == "run":
                    return self._parse(self._create_block(f"%run {arguments}", last))
                if name in RUNS_PYTHON:
                    return self._parse(self._create_block(strip_magic_options(arguments), last))
        return []

    def _parse_cell_magic(self, name: str, arguments: str, body: Block) -> list[ast.stmt]:
        header = " ".join(f"%%{name} {arguments}".split())
        body.lines, body.shifts = [header, *body.lines], [0, *body.shifts]
        return self._parse(body)

    def _create_block(self, code: str, literal: ast.expr) -> Block:
        at = self.source.location(literal)
        source_line = self.source.line(at.cell, at.line)
        lines, shifts = code.replace("\r\n", "\n").replace("\r", "\n").split("\n"), []
        position = at.column - 1
        for line in lines:
            position = max(position, source_line.find(line, position))
            shifts.append(position)
        return Block(lines, at.cell, at.line, shifts, on_one_line=True)

    def _parse(self, block: Block) -> list[ast.stmt]:
        try:
            return parse_cell(self.source, block)
        except Unparsable as error:
            self.source.problems.append(Problem(str(self.source.path), error.message, block.cell, error.line))
            return []
