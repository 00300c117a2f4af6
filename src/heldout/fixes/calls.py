"""The two calls that most fixes are about: the step that learns, and the split."""

import ast
import re
from typing import NamedTuple

from heldout.findings import Finding, Stage
from heldout.fixes.bindings import resolve_value
from heldout.fixes.edits import Edit, Insert, NoFix, require
from heldout.fixes.effects import find_dependents, get_callee_name, is_same_code
from heldout.fixes.program import Program, bound_name
from heldout.fixes.row_preservation import is_pure
from heldout.fixes.shapes import require_any_width
from heldout.fixes.transformers import has_fixed_width, list_transformers
from heldout.trace.rows import role_in_name


class Step(NamedTuple):
    """`owner.method(features, labels)`"""

    call: ast.Call
    owner: ast.expr
    method: str
    features: ast.expr
    labels: ast.expr | None

    @property
    def inputs(self) -> list[ast.expr]:
        return [self.features, self.labels] if self.labels else [self.features]


class PlainSplit(NamedTuple):
    """`a_train, a_test, b_train, b_test = train_test_split(a, b, ...)`"""

    statement: ast.Assign
    call: ast.Call
    targets: list[str]

    def sides(self, array: ast.expr) -> tuple[str, str]:
        """The names of the training and the test part of one of the split's arrays."""
        positions = [index for index, argument in enumerate(self.call.args) if is_same_code(argument, array)]
        require(len(positions) == 1, "the split is not given this array")
        training, test = self.targets[2 * positions[0] : 2 * positions[0] + 2]
        require(self.targets.count(training) == self.targets.count(test) == 1, "a part is discarded")
        return training, test


def as_step(node: ast.AST, *methods: str) -> Step:
    if not (
        isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in methods
    ):
        raise NoFix("another kind of step")
    require(
        [argument.arg for argument in node.keywords] in ([], ["y"], ["X"], ["X", "y"]),
        "it has further arguments",
    )
    arguments = [*node.args, *(item.value for item in node.keywords)]
    require(
        1 <= len(arguments) <= 2 and not any(isinstance(item, ast.Starred) for item in arguments),
        "unusual arguments",
    )
    labels = arguments[1] if len(arguments) == 2 and not isinstance(arguments[1], ast.Constant) else None
    return Step(node, node.func.value, node.func.attr, arguments[0], labels)


def is_plain_split(program: Program, call: ast.Call) -> bool:
    callee = program.callee(call)
    return callee is not None and callee.short_name == "train_test_split"


def is_splitter(program: Program, folds: ast.expr) -> bool:
    """Does this `cv` argument work for any number of rows?"""
    value = resolve_value(program, folds)
    if isinstance(value, ast.Call):
        return program.effect(value) == "splitter" and get_callee_name(value) != "PredefinedSplit"
    return isinstance(value, ast.Constant)


def get_indexed_table(program: Program, call: ast.Call) -> ast.expr | None:
    """The `table` of `train_test_split(range(len(table)))` and its equivalents."""
    if len(call.args) != 1 or not is_plain_split(program, call):
        return None
    positions = call.args[0]
    if (
        isinstance(positions, ast.Call)
        and program.dotted(positions.func) == "pandas.Series"
        and positions.args
    ):
        positions = positions.args[0]
    match positions:
        case ast.Call(ast.Name("range") | ast.Attribute(_, "arange"), [length], []):
            match length:
                case ast.Call(ast.Name("len"), [table]):
                    return table
                case ast.Subscript(ast.Attribute(table, "shape"), ast.Constant(0)):
                    return table
    return None


def as_split(program: Program, node: ast.AST) -> PlainSplit:
    match program.parents.get(node):
        case ast.Assign([ast.Tuple(items) | ast.List(items)], ast.Call() as call) as statement:
            targets = [item.id for item in items if isinstance(item, ast.Name)]
            require(is_plain_split(program, call), "another kind of split")
            require(len(items) == len(targets) == 2 * len(call.args), "its parts are not all named")
            require(all(argument.arg for argument in call.keywords), "its options are unpacked")
            require(role_in_name(targets[0]) in (None, "train"), "its first part is not for training")
            return PlainSplit(statement, call, targets)
    raise NoFix("the split's parts are not assigned to names")


def get_evidence_node(program: Program, finding: Finding, stage: Stage) -> ast.stmt | ast.expr:
    for evidence in finding.evidence:
        if evidence.stage == stage:
            return program.node_at(evidence.at)
    raise NoFix(f"the finding names no {stage}")


def get_blamed_call(program: Program, finding: Finding) -> ast.Call:
    """The call that passes the wrong rows to a helper, or else the blamed call itself."""
    if not isinstance(call := program.node_at(finding.mistake_at), ast.Call):
        raise NoFix("the blamed code is not a call")
    return call


def require_refittable(program: Program, step: Step) -> list[ast.Call]:
    """The step can be fitted on fewer rows, and later code accepts the result. Returns its constructors."""
    constructors = list_transformers(program, step.owner)
    require_pure_inputs(program, step)
    if not has_fixed_width(program, constructors):
        require_any_width(program, step.call)
    return constructors


def require_pure_inputs(program: Program, step: Step) -> None:
    require(all(is_pure(program, table) for table in step.inputs), "an argument has side effects")


def require_no_later_folds(program: Program, finding: Finding, step: ast.stmt) -> None:
    """Later folds are acceptable with a clean test set, unless the step reads labels or copies rows."""
    for statement in find_dependents(program, step) if finding.code in ("HO102", "HO202") else ():
        calls = (node for node in program.walk(statement) if isinstance(node, ast.Call))
        require(
            not any(_makes_folds(program, call) for call in calls), "the labels would still reach the folds"
        )


def _makes_folds(program: Program, call: ast.Call) -> bool:
    if isinstance(call.func, ast.Attribute) and call.func.attr == "fit":
        return program.effect(program.constructor(call.func.value)) == "search"
    return program.effect(call) == "cross_validate"


def name_owner(program: Program, step: Step) -> tuple[str, str]:
    """A name for the step's object, and the line that must define it, if any."""
    if isinstance(step.owner, ast.Call):
        words = re.findall(
            r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])",
            get_callee_name(program.constructor(step.owner) or step.owner),
        )
        name = program.fresh("_".join(words).lower())
        return name, f"{name} = {program.code(step.owner)}\n"
    return program.code(step.owner), ""


def ensure_import(program: Program, module: str, name: str, reader: ast.AST) -> tuple[str, list[Edit]]:
    """The name under which a function can be called at `reader`, and the import that it needs, if any."""
    top = program.top(reader)
    for statement in program.top_imports:
        if isinstance(statement, ast.Import) and statement.lineno < top.lineno:
            for bound in statement.names:
                if bound.name == module and bound_name(bound) not in program.assignments:
                    return f"{bound.asname or module}.{name}", []
    preceding_imports = [
        item for item in program.top_imports if program.position(item) < program.position(top)
    ]
    local = name
    for alias in (name, f"{module.partition('.')[0]}_{name}"):
        if program.dotted(ast.Name(alias)) == f"{module}.{name}":
            if any(
                bound.name == name
                for item in preceding_imports
                for bound in item.names
                if getattr(item, "module", "") == module
            ):
                return alias, []
            local = alias
            break
        local = alias
        if alias not in program.identifiers:
            break
    else:
        raise NoFix(f"the name {name} is taken")
    line = f"from {module} import {name}" + (f" as {local}" if local != name else "")
    return local, [
        Insert(
            preceding_imports[-1] if preceding_imports else top,
            line,
            after=bool(preceding_imports),
            shared=local,
        )
    ]
