"""Remove the label column from the features."""

import ast

from heldout.findings import Finding
from heldout.fixes.bindings import find_assignment, resolve_value
from heldout.fixes.calls import as_split, get_evidence_node
from heldout.fixes.containers import infer_container
from heldout.fixes.edits import ITSELF, Edit, NoFix, Replace, require
from heldout.fixes.effects import get_keyword, list_following_statements, require_unchanged
from heldout.fixes.program import Program
from heldout.fixes.row_preservation import along_columns
from heldout.fixes.shapes import require_any_columns


def drop_label(program: Program, finding: Finding) -> list[Edit]:
    """`train_test_split(X, y)` becomes `train_test_split(X.drop(columns="label"), y)`."""
    split = as_split(program, get_evidence_node(program, finding, "split"))
    require(len(split.call.args) == 2, "the split is not of features and labels")
    features, labels = split.call.args
    match resolve_value(program, labels):
        case ast.Subscript(ast.Name(table), ast.Constant(str(label)) as literal) if finding.columns == (
            label,
        ):
            pass
        case _:
            raise NoFix("the feature is not the label column itself")
    require(infer_container(program, features) == "pandas", "the features have no column names")
    source = features
    if isinstance(features, ast.Name) and features.id != table:
        assignment = find_assignment(program, features.id, split.statement)
        require_unchanged(program, [features.id], assignment, split.statement)
        source = resolve_value(program, features)
    match source:
        case ast.Call(ast.Attribute(inner, "drop")) if along_columns(source) and not get_keyword(
            source, "inplace"
        ):
            source = inner
        case ast.Call(ast.Attribute(inner, "copy")):
            source = inner
    require(ast.unparse(source) == table, "the features may not have the label column")
    following = list(list_following_statements(program, split.statement))
    mentions = (node.lineno for node in program.find_mentions(label))
    require(max(mentions) <= (split.statement.end_lineno or 0), "later code names the label column")
    require_any_columns(program, split.targets[:2], following)
    return [Replace(features, f"{ITSELF}.drop(columns={program.code(literal)})")]
