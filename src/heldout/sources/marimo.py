"""marimo notebooks, whose cells are functions that run in dependency order."""

import ast
from graphlib import CycleError, TopologicalSorter

Function = ast.FunctionDef | ast.AsyncFunctionDef


def flatten_cells(body: list[ast.stmt]) -> list[ast.stmt]:
    """The cells' statements as one program."""
    program: list[ast.stmt] = []
    cells: list[Function] = []
    for statement in body:
        if isinstance(statement, ast.With) and _get_app_member(statement.items[0].context_expr) == "setup":
            program += statement.body
        elif isinstance(statement, (Function, ast.ClassDef)):
            members = [_get_app_member(decorator) for decorator in statement.decorator_list]
            if "cell" in members and isinstance(statement, Function):
                cells.append(statement)
                continue
            if members and members[0]:
                del statement.decorator_list[0]
            program.append(statement)
        else:
            program.append(statement)
    for cell in _sort_cells(cells):
        program += [statement for statement in cell.body if not isinstance(statement, ast.Return)]
    return program


def _get_app_member(node: ast.expr) -> str | None:
    match node.func if isinstance(node, ast.Call) else node:
        case ast.Attribute(ast.Name("app"), member):
            return member
    return None


def _sort_cells(cells: list[Function]) -> list[Function]:
    definers = {
        node.id: cell
        for cell in cells
        if isinstance(cell.body[-1], ast.Return)
        for node in ast.walk(cell.body[-1])
        if isinstance(node, ast.Name)
    }
    dependencies = {
        cell: [definers[arg.arg] for arg in cell.args.args if arg.arg in definers] for cell in cells
    }
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError:  # marimo cannot run it, so keep the source order
        return cells
