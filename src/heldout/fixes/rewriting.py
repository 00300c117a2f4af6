"""Carry out edits with libcst, which keeps comments and layout."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import libcst as cst
import libcst.matchers as m
from libcst.metadata import MetadataWrapper, PositionProvider

from heldout.fixes.edits import (
    ITSELF,
    AddParameter,
    Edit,
    Insert,
    Move,
    NoFix,
    Remove,
    Replace,
    ReplaceStatement,
    SetKeyword,
    require,
)
from heldout.fixes.fragments import Fragment, Fragments
from heldout.fixes.saving import Cells
from heldout.sources import Source

# libcst gives a module's first comments to the module, so a fragment is parsed below a statement of ours.
_LEAD = "pass\n"

# Edits by their cell and the span of their expression, or the start of their statement.
_Pending = dict[tuple[int | None, ...], list[Edit]]


class FragmentRewriter(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, fragment: Fragment) -> None:
        self.fragment = fragment

    def span(self, node: cst.CSTNode) -> tuple[int, int, int, int]:
        """Lines and columns as a `Location` counts them."""
        code_range = self.get_metadata(PositionProvider, node)
        start, end, shift = code_range.start, code_range.end, self.fragment.first - 2
        return start.line + shift, start.column + 1, end.line + shift, end.column + 1

    def run(self, source: Source) -> list[str]:
        try:
            module = cst.parse_module(_LEAD + "\n".join(self.fragment.lines(source)) + "\n")
        except cst.ParserSyntaxError as error:
            raise NoFix("libcst cannot parse the statement") from error
        return MetadataWrapper(module, unsafe_skip_copy=True).visit(self).code.split("\n")[1:-1]


def with_fragments(source: Source, rewritten: Mapping[Fragment, list[str]]) -> Cells:
    cells = {fragment.cell: list(source.cells[fragment.cell]) for fragment in rewritten}
    for fragment in sorted(rewritten, key=lambda fragment: -fragment.first):
        cells[fragment.cell][fragment.first - 1 : fragment.last] = rewritten[fragment]
    return cells


def rewrite(source: Source, edits: Sequence[Edit]) -> Cells:
    """The new lines of each cell that the edits touch."""
    pending: _Pending = {}
    for edit in edits:
        _await(pending, source, edit)
    moved: dict[Insert, cst.SimpleStatementLine] = {}
    nodes = [edit.node for edit in edits] + [edit.anchor for edit in edits if isinstance(edit, Move)]
    # Statements move downwards only, so in this order each is lifted before it is set down.
    places = (source.location(node) for node in sorted(nodes, key=lambda node: node.lineno))
    fragments = dict.fromkeys(map(Fragments(source).at, places))
    rewritten = {fragment: _Editor(fragment, source, pending, moved).run(source) for fragment in fragments}
    require(not pending, "libcst and ast disagree on where the code is")
    return with_fragments(source, rewritten)


def _await(pending: _Pending, source: Source, edit: Edit) -> None:
    at = source.location(edit.node)
    end = (at.end_line, at.end_column) if isinstance(edit.node, ast.expr) else ()
    pending.setdefault((at.cell, at.line, at.column, *end), []).append(edit)


class _Editor(FragmentRewriter):
    def __init__(
        self,
        fragment: Fragment,
        source: Source,
        pending: _Pending,
        moved: dict[Insert, cst.SimpleStatementLine],
    ) -> None:
        super().__init__(fragment)
        self.source, self.pending, self.moved = source, pending, moved

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if isinstance(original_node, cst.BaseExpression):
            for edit in self._take(self.span(original_node)):
                if isinstance(edit, Replace):
                    updated_node = _replaced(updated_node, edit.code)
                elif isinstance(edit, SetKeyword):
                    updated_node = _set_keyword(updated_node, edit)
        elif isinstance(original_node, cst.BaseStatement) and (
            edits := self._take(self.span(original_node)[:2])
        ):
            return cst.FlattenSentinel(self._statements(updated_node, edits))
        return updated_node

    def _take(self, span: tuple[int, ...]) -> list[Edit]:
        is_lead = span[0] < self.fragment.first
        return [] if is_lead else self.pending.pop((self.fragment.cell, *span), [])

    def _statements(self, statement: Any, edits: list[Edit]) -> list[Any]:
        before, kept, after = [], [statement], []
        for edit in edits:
            if isinstance(edit, Insert):
                new = _parse_statements(edit.code, self.moved.get(edit))
                if edit.after:
                    after += new
                else:
                    before += new
            elif isinstance(edit, ReplaceStatement):
                statement, *rest = _parse_statements(edit.code, statement)
                kept, after = [statement], rest + after
            elif isinstance(edit, AddParameter):
                statement = _add_parameter(statement, edit)
                kept = [statement]
            elif isinstance(edit, Move):
                kept = []
                landing = Insert(edit.anchor, edit.code, edit.after)
                _await(self.pending, self.source, landing)
                self.moved[landing] = statement
            elif isinstance(edit, Remove):
                comment = statement.trailing_whitespace.comment
                kept, before = [], [*before, *statement.leading_lines]
                before += [cst.EmptyLine(comment=comment)] if comment else []
        if before and kept:
            # The blank lines that set the statement off now set off what is put above it.
            lines = list(statement.leading_lines)
            gap = next((index for index, line in enumerate(lines) if line.comment), len(lines))
            before[0] = before[0].with_changes(leading_lines=[*lines[:gap], *before[0].leading_lines])
            spacing = [cst.EmptyLine(indent=False)] * isinstance(statement, cst.FunctionDef)
            kept = [statement.with_changes(leading_lines=spacing + lines[gap:])]
        return before + kept + after


def _replaced(node: cst.BaseExpression, code: str) -> cst.CSTNode:
    def substitute(placeholder: Any, _: object) -> cst.CSTNode:
        return node.with_changes(lpar=placeholder.lpar, rpar=placeholder.rpar) if placeholder.lpar else node

    new: Any = m.replace(cst.parse_expression(code), m.Name(ITSELF), substitute)
    return new if ITSELF in code or not node.lpar else new.with_changes(lpar=node.lpar, rpar=node.rpar)  # type: ignore[no-any-return]


def _set_keyword(call: cst.Call, edit: SetKeyword) -> cst.Call:
    (new,) = cst.ensure_type(cst.parse_expression(f"f({edit.name}={edit.code})"), cst.Call).args
    for argument in call.args:
        if argument.keyword and argument.keyword.value == edit.name:
            return call.with_deep_changes(argument, value=new.value)
    return call.with_changes(args=_append_item(call.args, new, "whitespace_after_arg"))


def _add_parameter(function: cst.FunctionDef, edit: AddParameter) -> cst.FunctionDef:
    (new,) = cst.ensure_type(
        cst.parse_expression(f"lambda {edit.name}={edit.code}: 0"), cst.Lambda
    ).params.params
    parameters = _append_item(function.params.params, new, "whitespace_after_param")
    return function.with_deep_changes(function.params, params=parameters)


def _append_item(items: Sequence[Any], new: Any, trailing_field: str) -> list[Any]:
    """The new item takes over the last one's trailing comma or line break."""
    if not items:
        return [new]
    *others, last = items
    trailing = {"comma": last.comma, trailing_field: getattr(last, trailing_field)}
    separator = {"comma": cst.MaybeSentinel.DEFAULT, trailing_field: cst.SimpleWhitespace("")}
    return [*others, last.with_changes(**separator), new.with_changes(**trailing)]


def _parse_statements(code: str, commented_like: cst.SimpleStatementLine | None) -> list[Any]:
    statements: list[Any] = list(cst.parse_module(f"{_LEAD}{code}\n").body[1:])
    if commented_like:
        statements[0] = statements[0].with_changes(
            leading_lines=commented_like.leading_lines, trailing_whitespace=commented_like.trailing_whitespace
        )
    return statements
