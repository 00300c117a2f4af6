"""The transformers that are known to accept fewer rows in `fit`, and unseen rows in `transform`."""

import ast
from collections.abc import Iterator

from heldout.fixes.bindings import resolve_value
from heldout.fixes.edits import NoFix, require
from heldout.fixes.effects import get_callee_name, get_keyword
from heldout.fixes.program import Program

# The row count is not in the source. Options that must not exceed it, such as `n_components`, are compared with this.
MIN_TRAINING_ROWS = 20

# The number of output columns does not depend on the rows that these are fitted on.
_FIXED_WIDTH = frozenset({
    "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PowerTransformer", "QuantileTransformer",
    "SplineTransformer", "SimpleImputer", "KNNImputer", "IterativeImputer", "Imputer", "TfidfTransformer",
    "SelectKBest", "SelectPercentile", "RFE", "Normalizer", "PolynomialFeatures", "Binarizer", "OrdinalEncoder",
    "HashingVectorizer", "TargetEncoder", "MeanMedianImputer", "Winsorizer", "CatBoostEncoder", "WOEEncoder",
    "LeaveOneOutEncoder", "JamesSteinEncoder", "MEstimateEncoder",
})  # fmt: skip
_VARIABLE_WIDTH = frozenset({
    "CountVectorizer", "TfidfVectorizer", "VarianceThreshold", "SelectFromModel", "SelectFpr", "SelectFdr",
    "SelectFwe", "KBinsDiscretizer", "OneHotEncoder", "RFECV",
})  # fmt: skip
DECOMPOSITIONS = frozenset({
    "PCA", "IncrementalPCA", "KernelPCA", "SparsePCA", "TruncatedSVD", "FastICA", "FactorAnalysis", "NMF",
    "LatentDirichletAllocation",
})  # fmt: skip
_PIPELINE_OPTIONS = frozenset({"n_jobs", "verbose", "verbose_feature_names_out", "sparse_threshold"})
_STRICT_ENCODERS = frozenset({"OneHotEncoder", "OrdinalEncoder"})
# Undefined for some values outside [0, 1], where rows fall that did not set the range.
_RANGE_SENSITIVE_CLASSES = (
    "chi2", "NMF", "MultinomialNB", "ComplementNB", "CategoricalNB", "LatentDirichletAllocation", "box-cox", "BCELoss",
)  # fmt: skip
_RANGE_SENSITIVE_FUNCTIONS = (
    "boxcox", "log", "log1p", "log2", "log10", "sqrt", "arcsin", "arccos", "logit", "cut", "digitize", "bincount",
    "mean_squared_log_error", "root_mean_squared_log_error",
)  # fmt: skip


def list_transformers(program: Program, owner: ast.expr) -> list[ast.Call]:
    """The constructors of a transformer, or of all steps of a pipeline. Raises `NoFix` unless all are safe."""
    constructors = list(_expand(program, owner))
    require(constructors, "not a known transformer")
    for constructor in constructors:
        _require_safe_options(program, constructor, owner)
    return constructors


def has_fixed_width(program: Program, constructors: list[ast.Call]) -> bool:
    return all(
        isinstance(get_component_count(program, call), int)
        or (get_callee_name(call) in _FIXED_WIDTH and not get_keyword(call, "add_indicator"))
        for call in constructors
    )


def get_component_count(program: Program, constructor: ast.Call) -> object:
    """The literal `n_components` of a decomposition: its node if it is computed, None if it is absent."""
    if get_callee_name(constructor) not in DECOMPOSITIONS:
        return None
    argument = constructor.args[0] if constructor.args else get_keyword(constructor, "n_components")
    value = argument and resolve_value(program, argument)
    return value.value if isinstance(value, ast.Constant) else value


def require_unbounded_values(program: Program, step: ast.expr) -> None:
    """No code that can run after `step` may need its output to stay within the learned range."""
    require(
        not any(program.find_mentions(*_RANGE_SENSITIVE_CLASSES)),
        "a model needs values within the learned range",
    )
    location = program.source.location(step)
    for node in program.find_mentions(*_RANGE_SENSITIVE_FUNCTIONS):
        is_above = (
            program.scope(node) is program.scope(step) is program.source.tree
            and program.top(node).lineno < program.top(step).lineno
        )
        if not isinstance(node, (ast.Name, ast.Attribute)) or (
            is_above and program.dotted(node).startswith(("numpy", "pandas"))
        ):
            continue
        match program.parents[node]:
            case ast.Call(function, arguments, options) if function is node:
                operands = [getattr(node, "value", node), *arguments, *(option.value for option in options)]
                if all(program.facts.depends_on(one, location) is False for one in operands):
                    continue
        raise NoFix("later code needs values within the learned range")


def _expand(program: Program, node: ast.expr) -> Iterator[ast.Call]:
    if isinstance(node, ast.Name):
        require(not _is_reconfigured(program, node.id), "the transformer is modified after its construction")
    elif isinstance(node, (ast.Attribute, ast.Subscript)):
        require(not program.mentions("set_params"), "the transformer may be modified after its construction")
    match resolve_value(program, node):
        case ast.Constant(str()):  # a step's name, "drop" or "passthrough"
            pass
        case ast.List(items) | ast.Tuple(items):
            for item in items:
                yield from _expand(program, item)
        case ast.Call() as call if program.effect(call) == "pipeline":
            steps = [*call.args, *(one.value for one in call.keywords if one.arg not in _PIPELINE_OPTIONS)]
            for step in steps:
                yield from _expand_pipeline_argument(program, call, step)
        case ast.Call() as call if program.effect(call) in ("transformer", "stateless"):
            yield call
        case _:
            raise NoFix("not a known transformer")


def _expand_pipeline_argument(program: Program, pipeline: ast.Call, node: ast.expr) -> Iterator[ast.Call]:
    value = resolve_value(program, node)
    if "column" not in get_callee_name(pipeline).lower() or not isinstance(value, (ast.List, ast.Tuple)):
        yield from _expand(program, node)
        return
    require(not _is_reconfigured(program, getattr(node, "id", "")), "the list of steps is modified")
    for entry in value.elts if get_callee_name(pipeline) == "ColumnTransformer" else [value]:
        match resolve_value(program, entry):
            case ast.Tuple([*_, transformer, _]):  # the last item selects the columns
                yield from _expand(program, transformer)
            case _:
                raise NoFix("the steps are not literal tuples")


def _is_reconfigured(program: Program, name: str) -> bool:
    for use in program.uses(name):
        match program.parents[use]:
            case ast.Attribute(_, "append" | "extend" | "insert" | "set_params" | "steps" | "transformers"):
                return True
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                return True
    return False


def _require_safe_options(program: Program, constructor: ast.Call, step: ast.expr) -> None:
    name = get_callee_name(constructor)
    require(name in _FIXED_WIDTH | _VARIABLE_WIDTH | DECOMPOSITIONS, "it may not transform unseen rows")
    options = {one.arg: resolve_value(program, one.value) for one in constructor.keywords}
    require(None not in options, "its options are unpacked")
    require("copy" not in options or ast.unparse(options["copy"]) == "True", "it modifies its input")
    for option in ("kernel", "metric", "cv"):  # these can describe the rows themselves
        require(isinstance(options.get(option, ast.Constant(None)), ast.Constant), f"`{option}` is computed")
    if name in _STRICT_ENCODERS:
        policy = options.get("handle_unknown")
        require(isinstance(policy, ast.Constant) and policy.value != "error", "it rejects unseen categories")
        if name == "OrdinalEncoder":
            require(
                isinstance(options.get("unknown_value"), (ast.Constant, ast.UnaryOp)), "it may output NaN"
            )
            require_unbounded_values(program, step)
    if name == "MinMaxScaler" and ast.unparse(options.get("clip", ast.Constant(False))) != "True":
        require_unbounded_values(program, step)
    frequency = getattr(options.get("min_df", ast.Constant(1)), "value", None)
    require(
        isinstance(frequency, (int, float)) and frequency <= MIN_TRAINING_ROWS,
        "`min_df` may exceed the row count",
    )
    count = get_component_count(program, constructor)
    require(
        not isinstance(count, ast.AST)
        and count != "mle"
        and not (isinstance(count, int) and count > MIN_TRAINING_ROWS),
        "`n_components` may exceed the number of training rows",
    )
