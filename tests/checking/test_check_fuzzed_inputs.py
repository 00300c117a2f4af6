"""Damaged and oversized launchers, configuration files, notebooks and baselines."""

import json
import os
import random
import sys
from pathlib import Path

import pytest
from check_support import IMPORTS, LEAKY, LOAD, SCALE, SCORE, build_notebook, run_command, write_files

from heldout.cli import main
from heldout.errors import INTERNAL_ERROR
from heldout.launches.repository import Repositories

pytestmark = pytest.mark.usefixtures("project")

MUTATION_COUNT = int(os.environ.get("HELDOUT_FUZZ_COUNT", 10))  # of each file
PROGRAM = f"""{IMPORTS}import argparse, json, tomllib
from omegaconf import OmegaConf
parser = argparse.ArgumentParser()
parser.add_argument("--depth", type=int, default=3)
parser.add_argument("--config", default="config.yaml")
arguments = parser.parse_args()
config = OmegaConf.load(arguments.config)
{LOAD}if config.scale and json.load(open("config.json"))["scale"] and tomllib.load(open("config.toml", "rb"))["scale"]:
    {SCALE}{SCORE}"""
SEEDS = {
    "run.sh": 'cd "$(dirname $0)"\nexport A=1\nB=(1\n2)\nfor n in ${B[@]}; do\n'
    "  python -u train.py --depth ${n:-3} \\\n  --config config.yaml 2>&1 | tee log\ndone\n",
    "Makefile": "N ?= 3\nmodel: config.yaml\n\t@uv run python -m train --depth $(N) --config $< > $@\n",
    "dvc.yaml": "vars: [config.yaml, {a: 1}]\nstages:\n  train:\n    foreach: [1, 2]\n    do:\n      wdir: .\n"
    "      cmd: python train.py --depth ${item}\n      deps: [data.csv]\n      outs: [{model: {cache: false}}]\n",
    "MLproject": "entry_points:\n  main:\n    parameters: {depth: {default: 3}}\n"
    "    command: python train.py --depth {depth}\n",
    "config.yaml": "base: &base {flag: true}\nitems: [*base, 0x1f]\nmerged: {<<: *base}\n"
    "scale: ${items.0.flag}\nname: a${oc.env:A,b}${.items[1]}\n",
    "config.json": '{"scale": true, "items": [1.5, null, {"a": "b"}]}',
    "config.toml": 'scale = true\n[a.b]\nc = [1, {d = "e"}]\nday = 2020-01-01\n',
    "heldout.toml": 'exclude = ["old/*"]\nper-file-ignores = {"a.py" = ["HO1"]}\n[[callable]]\neffect = "split"\n'
    'names = {acme = ["cut"]}\narguments = {seed = [1, "seed"]}\nvariants = [{when = {a = 1}, traits = ["same"]}]\n',
    ".gitignore": "# a comment\n*.log\n!/a/**/[b-c]?\\ \n",
    "baseline.jsonl": '{"heldout-baseline": 1}\n{"path": "train.py", "code": "HO101", "text": "a", "via": "b"}\n',
    "notebook.ipynb": build_notebook(
        "%run -i train.py\n!ls\nx = %time f()", "%%writefile -a b.py\nimport os", f"%%time\n{LEAKY}# heldout: ignore[HO1]"
    ),
    "exported.py": "# %%\n# %time x = 1\n# MAGIC %run ./train\n# In[1]:\n"
    f"get_ipython().run_cell_magic('time', '', {LEAKY!r})\n",
}  # fmt: skip
PIECES = [
    *(character.encode() for character in "\0\t\r\n \"'\\#$%&*!?()[]{}<>|:;,.=-/~é\u2028"),
    *(b"\xff", b"\\u0000", b"\\ud800", b"null", b"true", b"[]", b"{}", b"-1", b"1e999", b"${", b"../", b"9" * 5000),
]  # fmt: skip


def mutate_bytes(data, generator):
    for _ in range(generator.randint(1, 3)):
        start, origin = generator.randrange(len(data) + 1), generator.randrange(len(data) + 1)
        piece = generator.choice([*generator.sample(PIECES, 3), b"", data[origin : origin + 20]])
        data = data[:start] + piece + data[start + generator.choice([0, 0, 1, 3, 10]) :]
    return data


@pytest.mark.parametrize("name", SEEDS)
def test_a_damaged_file_causes_no_internal_error(name, capsys):
    unrelated = {"notebook.ipynb", "exported.py"} - {name}
    write_files({"train.py": PROGRAM} | {key: SEEDS[key] for key in SEEDS.keys() - unrelated})
    generator = random.Random(name)
    for _ in range(MUTATION_COUNT):
        write_files({name: (data := mutate_bytes(SEEDS[name].encode(), generator))})
        status = main(["check", "--no-cache", "--baseline", "baseline.jsonl", "--output-format", "sarif"])
        output = capsys.readouterr()
        assert INTERNAL_ERROR not in output.out + output.err, data
        assert status < 2 or name in output.err or "baseline" in output.err or "pattern" in output.err, data


def test_a_reversed_range_in_a_pattern(check):
    write_files({"a.py": LEAKY, "b.py": LEAKY, ".gitignore": "[z-a].py\nb.py\n"})
    assert [finding["path"] for finding in check().report["findings"]] == ["a.py"]
    assert main(["check", "--exclude", "[z-a].py"]) == 2


def limit_resources():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (400_000_000,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def repeat_anchors(template):
    return "a0: &a0 {b: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {template % (n, n)}\n" for n in range(90))


OVERSIZED_DOCUMENTS = {
    "size": ("config.yaml", lambda: "a: " + "b" * 5_000_000, "250,000 bytes"),
    "nesting": ("config.yaml", lambda: "- " * 100_000, "32 levels"),
    "aliases": ("config.yaml", lambda: repeat_anchors("[*a%d, *a%d]"), "20,000 values"),
    "merge keys": ("config.yaml", lambda: repeat_anchors("{<<: [*a%d, *a%d]}"), "20,000 values"),
    "integer": ("config.yaml", lambda: f"a: 0x{'f' * 9000}\nb: c${{a}}", "4,096 bits"),
    "dotted keys": ("config.toml", lambda: "".join(f"b{n}{'.a' * 990} = 1\n" for n in range(120)), "TOML"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
@pytest.mark.parametrize("kind", OVERSIZED_DOCUMENTS)
def test_an_oversized_configuration_is_refused_within_resource_limits(kind):
    name, create_text, reason = OVERSIZED_DOCUMENTS[kind]
    loader = "OmegaConf" if name.endswith(".yaml") else "tomllib"
    program = (
        f"{IMPORTS}import tomllib\nfrom omegaconf import OmegaConf\nconfig = {loader}.load(open({name!r}))\n"
        f"{LOAD}X = pd.DataFrame(config['rows'])\n{SCORE}"
    )
    write_files({"train.py": program, name: create_text()})
    done = run_command("check", "--no-cache", "--output-format", "json", preexec_fn=limit_resources)
    report = json.loads(done.stdout)
    (verdict,) = report["verdicts"]
    assert report["problems"] == [] and verdict["status"] == "unverified" and reason in verdict["reason"]


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("run.sh", "A={text}\npython train.py {uses}"),
        ("Makefile", "A={text}\nall:\n\tpython train.py {uses}"),
        ("dvc.yaml", "vars: [{{A: {text}}}]\nstages:\n  train:\n    cmd: python train.py {uses}"),
    ],
    ids=["shell", "make", "dvc"],
)
def test_a_launcher_that_expands_beyond_the_limit_is_refused(name, template):
    for use_count, launch_count in ((1, 1), (1000, 0)):
        write_files({"train.py": "", name: template.format(text="a" * 5000, uses="${A} " * use_count)})
        repository = Repositories().get_repository(Path.cwd())
        assert len(repository.list_launches(Path.cwd() / "train.py", set())) == launch_count
        assert len(repository.refusals) == 1 - launch_count
