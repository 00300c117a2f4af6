"""Configuration libraries and dispatch by name. Each program selects a step, which leaks or does not."""

import json
import re
from pathlib import Path

import pytest
from static_support import PRELUDE, check_file, compute_traces, write_program

from heldout.checking import check_paths
from heldout.rules import BUILT_IN, compute_verdicts, run_rules
from heldout.settings import SettingsFinder

EXPERIMENT = (
    PRELUDE
    + """
def scale(X):
    return StandardScaler().fit_transform(X)
def keep(X):
    return X
def run(step="keep"):
    df = pd.read_csv("rows.csv")
    X, y = df.drop(columns="label"), df["label"]
    X = (step if callable(step) else {"scale": scale, "keep": keep}[step])(X)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    print(SVC().fit(X_train, y_train).score(X_test, y_test))
"""
)
HYDRA = (
    'import hydra\n@hydra.main(config_path="conf", config_name="main")\ndef main(cfg):\n    run({})\nmain()'
)
PATH_OPTION = "import argparse, yaml\nparser = argparse.ArgumentParser()\nparser.add_argument('--config', {})\nsettings = yaml.safe_load(open(parser.parse_args().config))\nprint(settings['seed'])\nrun(settings['step'])"

# STEP is `scale` in the leaky project and `keep` in its clean twin.
PROJECTS = {
    "argparse subcommand": ("import argparse\np = argparse.ArgumentParser()\ns = p.add_subparsers(dest='name')\ns.add_parser('show')\nf = s.add_parser('fit')\nf.add_argument('step')\nf.set_defaults(go=lambda a: run(a.step))\na = p.parse_args()\nif a.name == 'fit':\n    a.go(a)", {"run.sh": "python program.py show\npython program.py fit STEP"}),
    "sys.argv": ("import sys\nrun(sys.argv[1])", {"Makefile": "all:\n\tpython program.py STEP"}),
    "environment": ("import os\nrun(os.getenv('KIND', 'keep'))", {"run.sh": "export KIND=STEP\npython program.py"}),
    "click default": ("import click\n@click.command()\n@click.option('--step', '-s', default='STEP')\ndef main(step):\n    run(step)", {}),
    "click group": ("import click\n@click.group()\n@click.pass_context\ndef cli(ctx):\n    ctx.obj = {'go': run}\n@cli.command()\n@click.argument('step')\n@click.pass_obj\ndef fit_all(obj, step):\n    obj['go'](step)\ncli()", {"run.sh": "python program.py fit-all STEP"}),
    "click result callback": ("import click\n@click.group(chain=True)\ndef cli():\n    pass\n@cli.command()\ndef choose():\n    return 'STEP'\n@cli.result_callback()\ndef finish(steps):\n    run(steps[0])\ncli()", {}),
    "typer": ("import typer\napp = typer.Typer()\n@app.command()\ndef fit(step: str = typer.Option('keep', '-s')):\n    run(step)\napp()", {"run.sh": "python program.py -s STEP"}),
    "fire class": ("import fire\nclass Tool:\n    def fit(self, step):\n        run(step)\nfire.Fire(Tool)", {"run.sh": "python program.py fit --step=STEP"}),
    "absl": ("from absl import app\nimport options\ndef main(argv):\n    run(FLAGS.step)\nfrom absl.flags import FLAGS\napp.run(main)", {"options.py": "from absl import flags\nflags.DEFINE_string('step', 'STEP', '')"}),
    "tf flags": ("import tensorflow as tf\ntf.app.flags.DEFINE_string('step', 'keep', '')\nF = tf.app.flags.FLAGS\ndef main(_):\n    run(F.step)\ntf.app.run()", {"run.sh": "python program.py --step STEP"}),
    "configargparse": ("import configargparse\np = configargparse.ArgumentParser()\np.add('-c', is_config_file=True, default='a.yml')\np.add('--step', required=True)\nrun(p.parse_args().step)", {"a.yml": "step: STEP"}),
    "yaml beside a directory of that name": ("import yaml\nwith open('yaml/a.yaml') as f:\n    run(yaml.safe_load(f)['fit']['step'])", {"yaml/a.yaml": "\ufeffbase: &b {step: STEP}\r\nfit: {<<: *b}"}),
    "json": ("import json, pathlib\nrun(json.loads(pathlib.Path('a.json').read_text())['step'])", {"a.json": '{"step": "STEP"}'}),
    "toml": ("import tomllib\nrun(tomllib.load(open('a.toml', 'rb'))['fit']['step'])", {"a.toml": "[fit]\nstep = 'STEP'"}),
    "shipped candidates": (PATH_OPTION.format("required=True"), {"c/a.yaml": "step: keep\nseed: 5", "c/b.yaml": "step: STEP\nseed: 5", "other.yaml": "name: x\nchannels: y"}),
    "siblings of the default": (PATH_OPTION.format("default='c/a.yaml'"), {"c/a.yaml": "step: keep\nseed: 5", "c/b.yaml": "step: STEP\nseed: 5"}),
    "easydict": ("from easydict import EasyDict\nc = EasyDict({'a': {'step': 'keep'}})\nc.a.step = 'STEP'\nrun(c['a']['step'])", {}),
    "yacs": ("from yacs.config import CfgNode as CN\nC = CN()\nC.FIT = CN()\nC.FIT.STAGE = 'keep'\nc = C.clone()\nc.merge_from_file('a.yaml')\nc.freeze()\nrun(c.FIT.STAGE)", {"a.yaml": "FIT: {STAGE: STEP}"}),
    "omegaconf": ("from omegaconf import OmegaConf\nc = OmegaConf.merge(OmegaConf.load('a.yaml'), OmegaConf.from_cli())\nrun(c.fit.step)", {"a.yaml": "fit: {step: keep}", "run.sh": "python program.py fit.step=STEP"}),
    "hydra interpolation": (HYDRA.format("cfg.fit.step"), {"conf/main.yaml": "defaults: [{fit: a}]\nname: STEP\nloop: ${loop}", "conf/fit/a.yaml": "step: ${name}"}),
    "hydra override": (HYDRA.format("cfg.step"), {"conf/main.yaml": "step: keep", "run.sh": "python program.py\npython program.py step=STEP"}),
    "hydra experiment": (HYDRA.format("cfg.fit.step"), {"conf/main.yaml": "defaults: [_self_, {fit: a}, {experiment: null}]", "conf/fit/a.yaml": "step: keep", "conf/experiment/e.yaml": "# @package _global_\nfit: {step: STEP}"}),
    "hydra sweep": (HYDRA.format("cfg.step"), {"conf/main.yaml": "step: keep", "run.sh": "python program.py -m step=keep,STEP"}),
    "hydra list": (HYDRA.format("cfg.steps[0].name"), {"conf/main.yaml": "defaults: [{steps: a}]", "conf/steps/a.yaml": "- name: STEP"}),
    "hydra target": (HYDRA.format("hydra.utils.instantiate(cfg.step)"), {"conf/main.yaml": "step: {_target_: experiment.STEP, _partial_: true}"}),
    "pydantic": ("import pydantic, yaml\nclass Fit(pydantic.BaseModel):\n    step: str = pydantic.Field('keep')\nclass All(pydantic.BaseModel):\n    fit: Fit\nrun(All.model_validate(yaml.safe_load(open('a.yaml'))).fit.step)", {"a.yaml": "fit: {step: STEP}"}),
    "unknown member": ("import steps\nrun(getattr(steps, input()))", {"steps.py": "from experiment import keep as first, STEP as second"}),
    "unknown module": ("import importlib\nrun(importlib.import_module(f'steps.{input()}').step)", {"steps/a.py": "from experiment import keep as step", "steps/b.py": "from experiment import STEP as step"}),
    "registry": ("import steps\nfrom registry import TABLE\nrun(TABLE['own'])", {"registry.py": "TABLE = {}\ndef register(f):\n    TABLE[f.__name__] = f", "steps/__init__.py": "from . import a", "steps/a.py": "import experiment\nfrom registry import register\n@register\ndef own(X):\n    return experiment.STEP(X)"}),
    "eval": ("import yaml\nfrom experiment import keep, scale\nrun(eval(yaml.safe_load(open('a.yaml'))['step']))", {"a.yaml": "step: STEP"}),
    "module by path": ("import importlib.util as util\nspec = util.spec_from_file_location('c', 'c/a.py')\nm = util.module_from_spec(spec)\nspec.loader.exec_module(m)\nrun(m.step)", {"c/a.py": "step = 'STEP'"}),
    "ini": ("import configparser\nc = configparser.ConfigParser()\nc.read('a.ini')\nrun(c['fit']['step'])", {"a.ini": "[fit]\nstep = STEP"}),
    "HfArgumentParser": ("import dataclasses, transformers\n@dataclasses.dataclass\nclass A:\n    step: str = dataclasses.field(default='keep')\na, _ = transformers.HfArgumentParser((A, transformers.TrainingArguments)).parse_args_into_dataclasses()\nrun(a.step)", {"run.sh": "python program.py --seed 3 --step STEP"}),
    "listed package": ("import importlib, os\nnames = [name[:-3] for name in os.listdir('steps') if name[0] != '_']\nrun(importlib.import_module('steps.' + names[0]).step)", {"steps/__init__.py": "", "steps/a.py": "from experiment import STEP as step"}),
    "search path": ("import paths\nfrom chosen import step\nrun(step)", {"paths.py": "import sys\nsys.path.insert(0, 'lib')", "lib/chosen.py": "from experiment import STEP as step"}),
}  # fmt: skip


def read_projects(path):
    for section in path.read_text().split("\n## ")[1:]:
        files = dict(re.findall(r"^```text ?(.*?)\n(.*?)^```", section, re.MULTILINE | re.DOTALL))
        yield section.partition("\n")[0], (files.pop(""), files)


PROJECTS.update(read_projects(Path(__file__).with_name("configuration_styles.md")))


def write_project(root, program, files, step):
    files = {"pyproject.toml": "", "experiment.py": EXPERIMENT, **files}
    for name, text in (files | {"program.py": f"from experiment import run\n{program}\n"}).items():
        write_program(root, text.replace("STEP", step).replace("IS_SCALED", str(step == "scale")), name)
    return root / "program.py"


@pytest.mark.parametrize("name", PROJECTS)
def test_the_configured_step_decides_the_verdict(tmp_path, name):
    leaky = check_file(write_project(tmp_path / "leaky", *PROJECTS[name], "scale"))
    clean = check_file(write_project(tmp_path / "clean", *PROJECTS[name], "keep"))
    assert [code for _, code in leaky.findings] == ["HO101"]
    assert (clean.findings, [status for _, status in clean.verdicts]) == ([], ["verified"])


def test_an_invalid_file_is_the_reason_of_the_verdict(tmp_path):
    program = "import yaml\nfrom experiment import *\nd = yaml.safe_load(open('a.yaml'))\nSVC().fit(d['X_train'], d['y_train']).score(d['X_test'], d['y_test'])"
    traces = compute_traces(write_project(tmp_path, program, {"a.yaml": "a: [1"}, "keep"))
    (verdict,) = compute_verdicts(traces[0], list(run_rules(traces[0], BUILT_IN)))
    assert verdict.reason == "the configuration file `a.yaml` is not valid YAML"


def test_a_json_data_set_keeps_its_rows(tmp_path):
    program = "import json\nfrom experiment import *\nd = json.load(open('a.json'))\nX = scale(np.array(d['X']))\nA, B, a, b = train_test_split(X, d['y'])\nSVC().fit(A, a).score(B, b)"
    rows = json.dumps({"X": [[1, 2]] * 20, "y": [0] * 20})
    findings = check_file(write_project(tmp_path, program, {"a.json": rows}, "keep")).findings
    assert [code for _, code in findings] == ["HO101"]


def test_a_finding_is_located_in_the_file_that_configures_the_callback(tmp_path):
    program = """import hydra, lightning, torch
from torch.utils.data import DataLoader
from torchvision.datasets import MNIST
class Net(lightning.LightningModule):
    def __init__(self):
        self.layer = torch.nn.Linear(4, 2)
    def forward(self, x):
        return self.layer(x)
    def training_step(self, batch, index):
        loss = torch.nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log("fit_loss", loss)
        return loss
    def validation_step(self, batch, index):
        self.log("val_loss", torch.nn.functional.cross_entropy(self(batch[0]), batch[1]))
@hydra.main(config_path="conf", config_name="main")
def main(cfg):
    trainer = lightning.Trainer(callbacks=[hydra.utils.instantiate(cfg.stop)])
    trainer.fit(Net(), DataLoader(MNIST(".", train=True)), DataLoader(MNIST(".", train=False)))
main()"""
    settings = "seed: 1\nstop:\n  _target_: lightning.pytorch.callbacks.EarlyStopping\n  monitor: STEP"
    for monitor, expected in (("val_loss", [("HO302", "main.yaml", 3)]), ("fit_loss", [])):
        write_project(tmp_path / monitor, program, {"conf/main.yaml": settings}, monitor)
        report = check_paths([tmp_path / monitor], SettingsFinder(), use_cache=False).report
        findings = [finding for finding in report.findings if finding.level != "note"]
        assert [(each.code, Path(each.at.path).name, each.at.line) for each in findings] == expected


def test_an_inherited_score_method_evaluates_the_estimator_that_fitted_its_parts(tmp_path):
    program = """from experiment import *
from sklearn.base import ClassifierMixin
class Wrapper(ClassifierMixin):
    def fit(self, X, y):
        self.inner = SVC().fit(X, y)
    def predict(self, X):
        return self.inner.predict(X)
df = pd.read_csv("rows.csv")
X, y = df.drop(columns="y"), df["y"]
X_train, X_test, y_train, y_test = train_test_split(X, y)
model = Wrapper()
model.fit(STEP)
model.score(X_test, y_test)"""
    leaky = check_file(write_project(tmp_path / "leaky", program, {}, "X, y"))
    clean = check_file(write_project(tmp_path / "clean", program, {}, "X_train, y_train"))
    assert (leaky.findings, clean.findings, clean.verdicts) == ([(13, "HO201")], [], [(14, "verified")])


def test_a_gap_under_an_unshipped_value_leaves_the_default_verified(tmp_path):
    program = """import yaml
from experiment import *
df = pd.read_csv("rows.csv")
X_train, X_test, y_train, y_test = train_test_split(df.drop(columns="y"), df["y"])
model = SVC().fit(X_train, y_train) if yaml.safe_load(open("a.yaml"))["train"] else load()
model.score(X_test, y_test)"""
    for value, expected in (("true", "verified"), ("false", "unverified")):
        path = write_project(tmp_path / value, program, {"a.yaml": "train: STEP"}, value)
        assert check_file(path).verdicts == [(7, expected)]


def test_rows_that_a_function_supplies_to_a_pipeline_are_followed(tmp_path):
    program = """from experiment import *
X = StandardScaler().fit_transform(lambda: read_items())
X_train, X_test, y_train, y_test = train_test_split(X, read_labels())
SVC().fit(X_train, y_train).score(X_test, y_test)"""
    assert check_file(write_project(tmp_path, program, {}, "")).findings == [(3, "HO101")]


def test_a_data_directory_that_is_also_a_package_keeps_its_rows(tmp_path):
    program = """import os
from experiment import *
X = scale(np.array([np.load(f"data/{name}") for name in os.listdir("data")]))
X_train, X_test, y_train, y_test = train_test_split(X, np.load("y.npy"))
SVC().fit(X_train, y_train).score(X_test, y_test)"""
    findings = check_file(write_project(tmp_path, program, {"data/__init__.py": ""}, "")).findings
    assert [code for _, code in findings] == ["HO101"]


def list_codes(root):
    report = check_paths([root], SettingsFinder()).report
    assert not report.problems
    return [finding.code for finding in report.findings if finding.level != "note"]


@pytest.mark.parametrize(
    ("project", "name", "text"),
    [
        ("toml", "a.toml", "[fit]\nstep = 'scale'"),
        ("shipped candidates", "c/new.yaml", "step: scale\nseed: 5"),
        ("hydra interpolation", "conf/fit/a.yaml", "step: scale"),
        ("click default", "new.sh", "python program.py -s scale"),
    ],
)
def test_editing_or_adding_a_file_invalidates_the_cache(tmp_path, monkeypatch, project, name, text):
    monkeypatch.chdir(tmp_path)
    program, files = PROJECTS[project]
    write_project(tmp_path, program + "\nmain()" * project.startswith("click"), files, "keep")
    assert list_codes(tmp_path) == []
    write_program(tmp_path, text, name)
    assert list_codes(tmp_path) == ["HO101"]


def test_a_base_class_is_analysed_with_the_attributes_of_each_subclass(tmp_path):
    base = "from experiment import *\nclass Task:\n    def train(self):\n        df = pd.read_csv('a.csv')\n        X = self.step(df.drop(columns='y'))\n        A, B, a, b = train_test_split(X, df['y'])\n        return SVC().fit(A, a).score(B, b)"
    program = "import base, experiment\nclass Own(base.Task):\n    def __init__(self):\n        self.step = experiment.STEP"
    for step, expected in (("scale", ["HO101"]), ("keep", [])):
        result = check_file(write_project(tmp_path / step, program, {"base.py": base}, step))
        assert [code for _, code in result.findings] == expected
        assert len(result.verdicts) == 1


def test_a_template_is_skipped_but_a_syntax_error_is_not(tmp_path):
    write_program(tmp_path, "from {{ cookiecutter.name }} import data\n", "a.py")
    write_program(tmp_path, "{% if tests %}\nimport a\n{% endif %}\n", "b.py")
    write_program(tmp_path, "text = f'{{name}}'\ndef broken(:\n", "c.py")
    report = check_paths([tmp_path], SettingsFinder(), use_cache=False).report
    assert [problem.path for problem in report.problems] == [str(tmp_path / "c.py")]
    assert "Skipped 2 Jinja templates." in report.notices


@pytest.mark.parametrize(
    ("launch_count", "expected_statuses"), [(3, {"verified"}), (20, {"verified", "unverified"})]
)
def test_configurations_beyond_the_limit_are_reported(tmp_path, launch_count, expected_statuses):
    branches = "".join(f"if sys.argv[1] == 'v{index}':\n    run()\n" for index in range(launch_count))
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "run.sh").write_text(
        "".join(f"python program.py v{index}\n" for index in range(launch_count))
    )
    path = write_program(tmp_path, f"{EXPERIMENT}import sys\n{branches}print('done')\n")
    report = check_paths([path], SettingsFinder(isolated=True), use_cache=False).report
    assert {verdict.status for verdict in report.verdicts} == expected_statuses
