"""Rewrites that preserve a program's behaviour. Each takes a module and a random generator, and mutates the module.

The nodes that a rewrite keeps retain their line numbers, so results can be mapped back to the original lines.
"""

import ast
import itertools

from heldout.trace import role_in_name

DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
IMPORTS = ast.Import | ast.ImportFrom
SIMPLE_STATEMENTS = ast.Assign | ast.AugAssign | ast.Expr


def parse_template(template, **substitutions):
    """Return the statements of `template`, with each name in `substitutions` replaced by its node or block."""

    class Substituter(ast.NodeTransformer):
        def visit_Name(self, node):
            return substitutions.get(node.id, node)

        def visit_Expr(self, node):
            block = substitutions.get(getattr(node.value, "id", None))
            return block if isinstance(block, list) else self.generic_visit(node)

    tree = ast.parse(template)
    for node in ast.walk(tree):
        node.lineno = 0
    return Substituter().visit(tree).body


def replace_statements(tree, replace):
    """Replace each statement outside class bodies by the list that `replace` returns for it."""
    for node in list(ast.walk(tree)):
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            if isinstance(block, list) and not isinstance(node, ast.ClassDef):
                setattr(node, field, [new for statement in block for new in replace(statement)])


def list_names(node, context):
    return sorted(
        {name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, context)}
    )


def replace_names(tree, names):
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)


def rename_variables(tree, rng):
    parameters = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    # A name that states a role distinguishes test rows from validation rows, so it stays. So does a fold number.
    kept = parameters | {"fold"}
    kept |= {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}  # fields of a class
    free = [name for name in list_names(tree, ast.Store) if name not in kept and not role_in_name(name)]
    names = {name: f"q{rng.getrandbits(32)}" for name in free}
    replace_names(tree, names)
    for node in ast.walk(tree):
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [names.get(name, name) for name in node.names]


def alias_imports(tree, rng):
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, IMPORTS):
            for alias in node.names:
                alias.asname = names.setdefault(alias.asname or alias.name, f"m{rng.getrandbits(32)}")
    replace_names(tree, names)


def rename_variables_and_imports(tree, rng):
    rename_variables(tree, rng)
    alias_imports(tree, rng)


def wrap_in_main(tree, rng):
    # A function may read the module's variables, so it moves with them.
    has_functions = any(isinstance(statement, ast.FunctionDef) for statement in tree.body)
    kept = [] if has_functions else [node for node in tree.body if isinstance(node, IMPORTS | ast.ClassDef)]
    moved = [statement for statement in tree.body if statement not in kept]
    if moved:
        tree.body = kept + parse_template("def entry():\n BODY\nentry()", BODY=moved)


def swap_branches(tree, rng):
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.If | ast.IfExp):
            node.test = ast.UnaryOp(ast.Not(), node.test)
            node.body, node.orelse = node.orelse or [ast.Pass()], node.body


def _wrap_statements(tree, rng, template):
    """Wrap either the module's body or each simple statement."""
    if rng.random() < 0.5:
        tree.body = parse_template(template, BODY=tree.body)
    else:
        replace_statements(
            tree,
            lambda node: (
                parse_template(template, BODY=[node]) if isinstance(node, SIMPLE_STATEMENTS) else [node]
            ),
        )


def wrap_in_try_reraise(tree, rng):
    _wrap_statements(
        tree, rng, "try:\n BODY\nexcept Exception as error:\n raise RuntimeError('failed') from error"
    )


def wrap_in_try_finally(tree, rng):
    _wrap_statements(tree, rng, "try:\n BODY\nfinally:\n print('finished')")


def wrap_in_try_log(tree, rng):
    """Wrap only the module's body: to continue after a failed statement would be a different program."""
    template = "import logging\ntry:\n BODY\nexcept Exception:\n logging.exception('failed')"
    tree.body = parse_template(template, BODY=tree.body)


def alias_scalars(tree, rng):
    """Replace each number and string by an alias of a variable that holds it."""
    definitions = []

    class Aliaser(ast.NodeTransformer):
        def visit_Constant(self, node):
            if not isinstance(node.value, int | float | str):
                return node
            name = f"c{len(definitions)}"
            definitions.extend(parse_template(f"{name}v = {node.value!r}\n{name} = {name}v"))
            return ast.Name(name, ast.Load())

        def visit_JoinedStr(self, node):
            return node

        visit_MatchValue = visit_MatchMapping = visit_JoinedStr

    Aliaser().visit(tree)
    tree.body[:0] = definitions


def extract_functions(tree, rng):
    """Move the value of each top-level assignment or expression into a function of the variables that it reads."""
    variables, body = set(), []
    for index, statement in enumerate(tree.body):
        is_extractable = isinstance(statement, SIMPLE_STATEMENTS) and not any(
            isinstance(node, ast.NamedExpr | ast.Lambda | ast.Await) for node in ast.walk(statement)
        )
        if is_extractable and isinstance(statement.value, ast.Call):
            parameters = ", ".join(
                name for name in list_names(statement.value, ast.Load) if name in variables
            )
            template = f"def h{index}({parameters}):\n return VALUE\nh{index}({parameters})"
            definition, call = parse_template(template, VALUE=statement.value)
            statement.value = call.value
            body.append(definition)
        if isinstance(statement, ast.Assign):
            variables.update(name for target in statement.targets for name in list_names(target, ast.Store))
        body.append(statement)
    tree.body = body


CONTAINER_ROUTES = (
    "{box} = [VALUE]\n{box}[0]",
    "{box} = dict(item=VALUE)\n{box}['item']",
    "{box} = []\n{box}.append(VALUE)\n{box}.pop()",
    "{box} = dict() | dict(item=VALUE)\n{box}.get('item')",
    "import types\n{box} = types.SimpleNamespace(item=VALUE)\n{box}.item",
    "import collections\n{box} = collections.deque([VALUE])\n{box}.popleft()",
    "{box} = (0, VALUE)\nnext(reversed({box}))",
)


def route_through_containers(tree, rng):
    """Store the value of each assignment in a container, and assign what is read back."""
    indices = itertools.count()

    def route_value(statement):
        if not isinstance(statement, ast.Assign):
            return [statement]
        template = rng.choice(CONTAINER_ROUTES).format(box=f"b{next(indices)}")
        *setup, read = parse_template(template, VALUE=statement.value)
        statement.value = read.value
        return [*setup, statement]

    replace_statements(tree, route_value)


REWRITES = (
    rename_variables_and_imports,
    wrap_in_main,
    swap_branches,
    wrap_in_try_reraise,
    wrap_in_try_finally,
    wrap_in_try_log,
    alias_scalars,
    extract_functions,
    route_through_containers,
)
