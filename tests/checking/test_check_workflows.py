"""Projects whose functions are connected by a framework, its configuration files or its tracking store."""

import pytest
from check_support import write_files
from static_support import PRELUDE, SHORTHAND

LOAD, XY, SPLIT, CARVE, FIT, SCORE = SHORTHAND.values()
PIPELINES = "src/shop/pipelines"
KEDRO_PROJECT = {
    "pyproject.toml": "",
    "conf/base/catalog.yml": "orders:\n  type: pandas.CSVDataset\n  filepath: data/orders.csv\n",
    "conf/base/parameters.yml": "first:\n  options:\n    label: price\n    features: [area, rooms]\n",
    "src/shop/__init__.py": "",
    "src/shop/pipeline_registry.py": """\
from kedro.framework.project import find_pipelines
def register_pipelines():
    pipelines = find_pipelines()
    return pipelines | {"__default__": sum(pipelines.values())}
""",
    f"{PIPELINES}/preparing/pipeline.py": """\
from kedro.pipeline import node, pipeline
def add_features(orders):
    return orders.assign(unit_price=orders["price"] / orders["area"], scaled=orders["area"] / orders["area"].max())
def create_pipeline(**kwargs):
    return pipeline([node(add_features, "orders", "table@spark")])
""",
    f"{PIPELINES}/modelling/nodes.py": PRELUDE
    + f"""\
def split_rows(table, options):
    X, y = table[options["features"]], table[options["label"]]
    {SPLIT}
    return dict(a=X_train, b=X_test, c=y_train, d=y_test)
def train(X_train, y_train):
    return SVC().fit(X_train, y_train)
def evaluate(model, X_test, y_test):
    {SCORE}
""",
    f"{PIPELINES}/modelling/pipeline.py": """\
from kedro.pipeline import Node, Pipeline
from .nodes import evaluate, split_rows, train
def create_pipeline(**kwargs):
    template = Pipeline([
        Node(evaluate, dict(model="model", X_test="X_test", y_test="y_test"), None),
        Node(split_rows, ["rows", "params:options"], dict(a="X_train", b="X_test", c="y_train", d="y_test")),
    ]) + Pipeline([Node(func=train, inputs=["X_train", "y_train"], outputs="model")])
    return Pipeline(template, inputs={"rows": "table@pandas"}, namespace="first")
""",
}


def list_statuses(result):
    return [verdict["status"] for verdict in result.report["verdicts"]]


def test_kedro_nodes_are_connected_by_their_data_sets(project, check):
    write_files(KEDRO_PROJECT)
    result = check()
    assert (result.found, list_statuses(result)) == ([], ["verified"])


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("conf/base/parameters.yml", "rooms", "unit_price", ("modelling/nodes.py", "HO401")),
        ("conf/base/parameters.yml", "rooms", "scaled", ("preparing/pipeline.py", "HO101")),
        (
            f"{PIPELINES}/modelling/pipeline.py",
            '["X_train", "y_train"]',
            '["X_test", "y_test"]',
            ("modelling/nodes.py", "HO201"),
        ),
    ],
)
def test_a_changed_kedro_declaration_causes_a_leak(project, check, path, old, new, expected):
    write_files(KEDRO_PROJECT)
    assert check().found == []
    write_files({path: KEDRO_PROJECT[path].replace(old, new)})
    assert check().found == [(f"{PIPELINES}/{expected[0]}", expected[1])]


def test_a_kedro_input_without_a_catalog_entry_is_unverified(project, check):
    write_files(KEDRO_PROJECT | {"conf/base/catalog.yml": "orders: [malformed"})
    assert list_statuses(check()) == ["unverified"]


TRAINING = "\n".join((PRELUDE, LOAD, XY, SPLIT, CARVE, FIT))
SCORES = '{"first": model.score(X_val, y_val), "second": model.score(X_test, y_test)}'


@pytest.mark.parametrize(("metric", "expected"), [("first", []), ("second", [("promote.py", "HO301")])])
@pytest.mark.parametrize("arguments", [(), ("promote.py",), ("train.py",)])
def test_mlflow_runs_are_ranked_by_another_program(project, check, metric, expected, arguments):
    promote = f'import mlflow\nmlflow.MlflowClient().search_runs(["0"], order_by=["metrics.`{metric}` DESC"])'
    write_files(
        {
            "pyproject.toml": "",
            "train.py": f"{TRAINING}\nimport mlflow\nmlflow.log_metrics({SCORES})",
            "promote.py": promote,
        }
    )
    assert check(*arguments).found == expected


@pytest.mark.parametrize(
    ("program", "metric", "expected"),
    [
        ("train.py", "first", []),
        ("pretrain.py", "second", []),
        ("./train.py", "second", [("train.py", "HO301")]),
    ],
)
def test_a_sweep_file_ranks_the_runs_of_its_program(project, check, program, metric, expected):
    sweep = f"program: {program}\nmethod: bayes\nmetric:\n  name: {metric}\n"
    write_files(
        {
            "pyproject.toml": "",
            "train.py": f"{TRAINING}\nimport wandb\nwandb.log({SCORES})",
            "sweep.yaml": sweep,
        }
    )
    assert check().found == expected


def test_logged_models_are_ranked_like_runs(project, check):
    ranking = 'mlflow.search_logged_models(order_by=[{"field_name": "metrics.second", "ascending": False}])'
    write_files({"train.py": f"{TRAINING}\nimport mlflow\nmlflow.log_metrics({SCORES})\n{ranking}"})
    assert check().found == [("train.py", "HO301")]


@pytest.mark.parametrize(
    ("files", "part", "expected"),
    [
        ({"main.yaml": "defaults: [{override hydra/sweeper: optuna}]"}, "test", [("train.py", "HO301")]),
        ({"main.yaml": "defaults: [{override hydra/sweeper: optuna}]"}, "val", []),
        ({"main.yaml": "defaults: [{override hydra/sweeper: basic}]"}, "test", []),
        ({"main.yaml": "C: 1"}, "test", []),
        (
            {"main.yaml": "C: 1", "run.sh": "python train.py -m hydra/sweeper=ax"},
            "test",
            [("train.py", "HO301")],
        ),
        (
            {
                "main.yaml": "defaults: [{search: null}]",
                "search/a.yaml": "defaults: [{override /hydra/sweeper: optuna}]",
            },
            "test",
            [("train.py", "HO301")],
        ),
    ],
)
def test_a_hydra_sweeper_optimises_the_returned_score(project, check, files, part, expected):
    body = "".join(
        f"    {line}\n" for line in (LOAD, XY, SPLIT, CARVE, FIT, f"return model.score(X_{part}, y_{part})")
    )
    program = f'{PRELUDE}import hydra\n@hydra.main(config_path=".", config_name="main")\ndef main(cfg):\n{body}main()\n'
    write_files(files | {"pyproject.toml": "", "train.py": program})
    assert check().found == expected
