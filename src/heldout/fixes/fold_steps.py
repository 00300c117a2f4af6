"""Repeat a step in each iteration of a hand-written loop over folds, on that fold's training rows."""

import ast
import re
from copy import replace
from typing import Any

from heldout.findings import Finding
from heldout.fixes.alignment import get_alignment
from heldout.fixes.calls import ensure_import, get_evidence_node
from heldout.fixes.edits import ITSELF, Edit, Insert, NoFix, Remove, Replace, require
from heldout.fixes.effects import (
    collect_names,
    compute_effects,
    find_dependents,
    find_free_variables,
    find_later_readers,
    find_writers,
    get_callee_name,
    list_assignments,
    list_between,
    list_following_statements,
)
from heldout.fixes.in_place import require_aligned
from heldout.fixes.index_split import select_rows
from heldout.fixes.program import Program
from heldout.fixes.readers import has_hidden_reader
from heldout.fixes.row_preservation import is_pure_call
from heldout.fixes.statistics import STATISTICS, as_learner
from heldout.fixes.transformers import has_fixed_width, list_transformers

_MAX_REPEATED_LINES = 8
_SIZE_FUNCTIONS = frozenset({"zeros", "empty", "ones", "full", "zeros_like", "arange", "range"})
_MODEL_USE = re.compile(r"predict|score|evaluate|dump|save")


def learn_in_each_fold(program: Program, finding: Finding) -> list[Edit]:
    """`X = scaler.fit_transform(X)` becomes `X_fold = scaler.fit(X[train]).transform(X)` in the loop."""
    split = get_evidence_node(program, finding, "split")
    loop, indices = _get_loop(program, split)
    first = program.within(program.block(loop), program.node_at(finding.at))
    require(first.lineno < loop.lineno, "the step is not above the loop")
    chain = _list_repeated_statements(program, finding, first, loop)
    aligned = get_alignment(program, split)
    rows = aligned.rows(split.args[0]) if isinstance(split, ast.Call) and split.args else None
    require(rows and aligned.divisions_of(rows) == [split], "the rows are divided in other ways too")

    restrictions: dict[ast.AST, str] = {}
    transformers: set[str] = set()
    for call in (node for one in chain for node in program.walk(one) if isinstance(node, ast.Call)):
        if get_callee_name(call) not in STATISTICS | {"fit", "fit_transform"}:
            is_constructor = program.effect(call) in ("transformer", "stateless", "pipeline")
            require(
                is_constructor or is_pure_call(program, call),
                "a statement that would be repeated has side effects",
            )
            continue
        learner = as_learner(program, call)
        require_aligned(program, aligned, learner.tables, rows)
        if isinstance(call.func, ast.Attribute) and call.func.attr.startswith("fit"):
            require(
                has_fixed_width(program, list_transformers(program, call.func.value)),
                "folds would differ in width",
            )
            require(isinstance(call.func.value, (ast.Name, ast.Call)), "the transformer is an attribute")
            transformers |= {call.func.value.id} if isinstance(call.func.value, ast.Name) else set()
        for edit in learner.restrict(lambda table: select_rows(program, table, indices)):
            require(isinstance(edit, Replace), "the step needs an import")
            restrictions[edit.node] = getattr(edit, "code", "")
    require(restrictions, "another kind of step")

    counters = {name for one in chain if isinstance(one, ast.For) for name in collect_names(one.target)}
    results = compute_effects(program, chain).writes - counters
    writers = find_writers(program, results, list_between(program, first, loop))
    require(set(writers) <= set(chain), "other code changes a prepared table")
    _require_private_models(program, loop, results | counters)
    return _repeat(program, chain, loop, results, transformers, restrictions)


def _get_loop(program: Program, split: ast.AST) -> tuple[ast.For, str]:
    """The loop that iterates over `split`, and the name of each fold's training indices."""
    loop = program.statement(split)
    if isinstance(loop, ast.For) and isinstance(split, ast.Call) and get_callee_name(split) == "split":
        match loop.target, loop.iter:
            case (ast.Tuple([ast.Name(name), ast.Name()]), folds) | (
                ast.Tuple([_, ast.Tuple([ast.Name(name), ast.Name()])]),
                ast.Call(ast.Name("enumerate"), [folds, *_]),
            ) if folds is split and loop.body[0].lineno > (split.end_lineno or 0):
                return loop, name
    raise NoFix("the folds are not those of a splitter in the header of a loop")


def _list_repeated_statements(
    program: Program, finding: Finding, first: ast.stmt, loop: ast.For
) -> list[ast.stmt]:
    """The statements that lead from the step to the variables that the loop reads."""
    between = [
        one
        for one in list_between(program, first, loop)
        if not isinstance(one, ast.FunctionDef | ast.ClassDef)
    ]
    shaped, candidates = set(compute_effects(program, [first]).writes), [first]
    dependents = set(find_dependents(program, first))
    for statement in between:
        writes = compute_effects(program, [statement]).writes
        values = [value for _, value in list_assignments(statement)]
        calls = [node for value in values for node in ast.walk(value) if isinstance(node, ast.Call)]
        is_plain = all(
            is_pure_call(program, call) or get_callee_name(call) in _SIZE_FUNCTIONS for call in calls
        )
        is_unshaped = is_plain and all(
            program.facts.depends_on(value, finding.at) is False for value in values
        )
        if writes & shaped or (statement in dependents and writes and not (values and is_unshaped)):
            shaped |= writes
            candidates.append(statement)
    required, chain = set(find_free_variables(program, loop)), list[ast.stmt]()
    for statement in reversed(candidates):
        if compute_effects(program, [statement]).writes & required:
            chain.insert(0, statement)
            required |= find_free_variables(program, statement)
    require(chain[:1] == [first], "the loop does not read the step's result")
    require(
        all(isinstance(one, (ast.Assign, ast.Expr, ast.For)) for one in chain), "another kind of statement"
    )
    line_count = sum((one.end_lineno or 0) - one.lineno + 1 for one in chain)
    require(line_count <= _MAX_REPEATED_LINES, "too much code would be repeated")
    for statement in chain:
        inputs = find_free_variables(program, statement) - compute_effects(program, chain).writes
        later = [*list_between(program, statement, loop), loop]
        require(not find_writers(program, inputs, later), "an input changes before the loop")
    return chain


def _require_private_models(program: Program, loop: ast.For, results: set[str]) -> None:
    """A fold's model must only meet tables that were prepared for that fold."""
    accesses = compute_effects(program, [loop])
    require(
        results.isdisjoint(accesses.mutates | collect_names(loop.target)), "the loop changes a prepared table"
    )
    require(not program.mentions("inverse_transform"), "predictions may be converted back with another fit")
    for name in results & accesses.reads:
        is_shared = name in find_free_variables(program, loop)
        require(not is_shared or name not in accesses.binds, "the loop assigns a prepared table")
    functions = [ast.Expr(ast.Name(name)) for name in accesses.reads & program.definitions.keys()]
    require(
        results.isdisjoint(compute_effects(program, functions).reads), "a function reads a prepared table"
    )
    require(
        not any(re.search("dump|save", name) for name in accesses.reads | accesses.methods),
        "a model is saved",
    )
    models = {name for name in accesses.writes if any(map(program.facts.list_objects, program.uses(name)))}
    for statement in list_following_statements(program, loop):
        if not models.isdisjoint(find_free_variables(program, statement)):
            later = compute_effects(program, [statement])
            is_used = any(map(_MODEL_USE.search, later.reads | later.methods))
            require(isinstance(statement, ast.Expr) and not is_used, "a fold's model is used after the loop")
        elif isinstance(statement, ast.Assign):
            models -= collect_names(*statement.targets)


def _repeat(
    program: Program,
    chain: list[ast.stmt],
    loop: ast.For,
    results: set[str],
    transformers: set[str],
    restrictions: dict[ast.AST, str],
) -> list[Edit]:
    """The originals stay if other code needs them. The loop then works on copies of their inputs."""
    header = [node for node in ast.walk(loop.iter) if isinstance(node, ast.Name) and node.id in results]
    readers = {
        reader
        for statement in chain
        for name in results
        for reader in find_later_readers(program, name, statement)
        if name not in find_free_variables(program, chain[0]) or not _only_counts_rows(program, reader, name)
    }
    mutated = compute_effects(program, chain).mutates - transformers
    aligned = get_alignment(program, loop.iter)
    inputs = [
        one
        for one in sorted(collect_names(chain[0]))
        if one not in results or one in find_free_variables(program, chain[0])
    ]
    substitutes = {
        node: next(
            (name for name in inputs if aligned.rows(ast.Name(name), chain[0]) is aligned.rows(node)), None
        )
        for node in header
    }
    is_first_argument = all(getattr(program.parents[node], "args", [None])[0] is node for node in header)
    is_kept = bool(
        mutated
        or not readers <= {*chain, loop}
        or has_hidden_reader(program, results, chain[0])
        or not (is_first_argument and all(substitutes.values()))
    )

    edits: list[Edit] = []
    lines: list[str] = []
    names: dict[str, str] = {}
    if is_kept and transformers:
        clone, edits = ensure_import(program, "sklearn.base", "clone", chain[0])
        names = {name: program.fresh(f"{name}_fold") for name in sorted(transformers)}
        lines += [f"{new} = {clone}({name})" for name, new in names.items()]
    for statement in chain:
        for name in (
            sorted(find_free_variables(program, statement) & results - names.keys()) if is_kept else ()
        ):
            names[name] = program.fresh(f"{name}_raw")
            edits.append(Insert(statement, f"{names[name]} = {name}" + ".copy()" * (name in mutated)))
            if name in mutated:
                lines.append(f"{program.fresh(f'{name}_fold')} = {names[name]}.copy()")
                names[name] = program.fresh(f"{name}_fold")
        written = compute_effects(program, [statement]).writes & results - transformers
        new_names = {name: program.fresh(f"{name}_fold") for name in written}
        if not isinstance(statement, ast.Assign):
            require(
                all(names.get(name, new) == new for name, new in new_names.items()), "it rebinds in a loop"
            )
            names |= new_names
        lines.append(_format_renamed(program, statement, restrictions, names, names | new_names))
        names |= new_names
        edits += [] if is_kept else [Remove(statement)]
    edits += [
        Replace(node, str(name)) for node, name in substitutes.items() if not is_kept and name != node.id
    ]
    shared = names.keys() & find_free_variables(program, loop)
    reads = (node for statement in loop.body for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [
        *edits,
        *(Replace(node, names[node.id]) for node in reads if node.id in shared),
        Insert(loop.body[0], "\n".join(lines)),
    ]


def _only_counts_rows(program: Program, statement: ast.stmt, name: str) -> bool:
    parents = [program.parents[use] for use in program.uses(name) if statement in program.ancestors(use)]
    return bool(parents) and all(ast.unparse(parent) == f"len({name})" for parent in parents)


def _format_renamed(
    program: Program,
    statement: ast.stmt,
    restrictions: dict[ast.AST, str],
    loads: dict[str, str],
    stores: dict[str, str],
) -> str:
    """The code of `statement` with its steps restricted to the training rows, and its variables renamed."""

    def rebuild(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(rebuild, node))
        if not isinstance(node, ast.AST):
            return node
        if node in restrictions:
            return rebuild(ast.parse(restrictions[node].replace(ITSELF, ast.unparse(node)), mode="eval").body)
        if isinstance(node, ast.Name):
            return ast.Name((loads if isinstance(node.ctx, ast.Load) else stores).get(node.id, node.id))
        return replace(node, **{field: rebuild(value) for field, value in ast.iter_fields(node)})

    return ast.unparse(rebuild(statement))
