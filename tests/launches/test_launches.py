"""Launch commands as data, and the analysis of a program under them."""

import pytest
from static_support import PRELUDE, SHORTHAND, check_file, write_program

from heldout.launches.repository import Repositories
from heldout.launches.shell import UNKNOWN_TEXT
from heldout.sources.documents import UNKNOWN, InvalidDocument, parse_document

SCALING = PRELUDE + "\n".join(
    [
        "import argparse",
        "parser = argparse.ArgumentParser()",
        'parser.add_argument("-s", "--scale", action="store_true")',
        'parser.add_argument("--depth", type=int, default=3)',
        SHORTHAND["LOAD"],
        SHORTHAND["XY"],
        "if parser.parse_args().scale:",
        "    X = StandardScaler().fit_transform(X)",
        *(SHORTHAND[name] for name in ("SPLIT", "FIT", "SCORE")),
    ]
)


def list_launches(root, files):
    for name, text in {"pyproject.toml": "", "src/train.py": "", **files}.items():
        write_program(root, text, name)
    return Repositories().list_launches(root / "src/train.py")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("run.sh", "A=x\npython -u src/train.py \\\n  --a $A 'b c' > log 2>&1 &", [("--a", "x", "b c")]),
        ("run.sh", "# python src/train.py\necho python src/train.py\nruff check src/train.py", []),
        ("run.sh", "for m in a b; do python src/train.py -m ${m}; done", [("-m", "a"), ("-m", "b")]),
        ("run.sh", 'M=( "a"\n "b" )\nfor m in "${M[@]}"\ndo\n python src/train.py $m\ndone', [("a",), ("b",)]),
        ("run.sh", "python src/train.py $1 ${2:-b} $(date)", [(UNKNOWN_TEXT, "b", UNKNOWN_TEXT)]),
        ("run.sh", "for a in x y; do for b in 0 1; do python src/train.py $a$b; done; done", [("x0",), ("y0",), ("x1",), ("y1",)]),
        ("run.sh", "case $1 in\n a) M=x;;\n *) M=y;;\nesac\npython src/train.py $M", [("x",), ("y",)]),
        ("run.sh", "if true; then M=x; python src/train.py 1 $M; else M=y; python src/train.py 2 $M; fi", [("1", "x"), ("2", "y")]),
        ("run.sh", "go() {\n python src/train.py $1\n go $1\n}\ngo a", [("a",)]),
        ("scripts/run.sh", "torchrun --nproc_per_node 2 src/train.py a", [("a",)]),
        ("run.sh", "uv run python -m src.train a | tee log", [("a",)]),
        ("Makefile", "PY ?= python3\nout: in\n\t@$(PY) src/train.py $< $@", [("in", "out")]),
        ("MLproject", "entry_points:\n  main:\n    parameters:\n      a: {default: 2}\n    command: python src/train.py {a}", [("2",)]),
        ("dvc.yaml", "stages:\n  s:\n    foreach: [a, b]\n    do:\n      cmd: python src/train.py ${item}", [("a",), ("b",)]),
        ("dvc.yaml", "stages: [1", []),
    ],
)  # fmt: skip
def test_arguments_of_launch_commands(tmp_path, name, text, expected):
    assert [launch.arguments for launch in list_launches(tmp_path, {name: text})] == expected


def test_a_dvc_stage_has_its_directory_parameters_and_files(tmp_path):
    stages = "stages:\n  fit:\n    wdir: src\n    cmd: SEED=1 python train.py ${fit.kind}\n    deps: [a.csv]\n    outs:\n      - m.pkl: {cache: false}"
    (launch,) = list_launches(tmp_path, {"dvc.yaml": stages, "params.yaml": "fit: {kind: tree}"})
    assert (launch.line, launch.arguments, launch.environment) == (2, ("tree",), (("SEED", "1"),))
    assert (launch.working_directory, launch.dependencies, launch.outputs) == (
        tmp_path / "src",
        ("a.csv",),
        ("m.pkl",),
    )


@pytest.mark.parametrize(
    ("commands", "is_leaky"),
    [(["--depth 4"], False), (["--scale"], True), (["--depth 4", "--depth 5", "--depth=6 -s"], True)],
)
def test_an_option_that_a_launch_sets_is_no_longer_opt_in(tmp_path, commands, is_leaky):
    write_program(tmp_path, "\n".join(f"python program.py {words}" for words in commands), "run.sh")
    result = check_file(write_program(tmp_path, SCALING))
    assert result.findings == [(16, "HO101")] * is_leaky
    assert is_leaky or result.verdicts == [(19, "verified")]


def test_a_yaml_tag_is_not_constructed(tmp_path):
    marker = tmp_path / "created"
    text = f"a: !!python/object/apply:os.mkdir ['{marker}']\nb: !!python/tuple [1]"
    assert parse_document(text.encode(), "yaml") == {"a": UNKNOWN, "b": [1]}
    assert not marker.exists()


@pytest.mark.parametrize(
    ("text", "format_name", "message"),
    [
        ("a0: &a0 {k: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)), "yaml", "values"),
        ("&a [*a]", "yaml", "nested"),
        ("- " * 100_000 + "a", "yaml", "nested"),
        ("[" * 40 + "]" * 40, "json", "nested"),
        (" " * 300_000, "toml", "larger"),
        ("a = ", "toml", "not valid TOML"),
    ],
    ids=["aliases", "cycle", "deep YAML", "deep JSON", "size", "syntax"],
)  # fmt: skip
def test_a_document_past_a_limit_is_refused(text, format_name, message):
    with pytest.raises(InvalidDocument, match=message):
        parse_document(text.encode(), format_name)


@pytest.mark.parametrize(
    ("command", "expected"),
    [("python train.py", {"verified", "unverified"}), ("python other.py", {"verified"})],
)
@pytest.mark.parametrize(
    "template",
    [
        "COMMAND\n" + "#" * 250_000,
        f"for name in {' '.join(f'n{index}' for index in range(65))}; do COMMAND; done",
    ],
    ids=["size", "loop"],
)
def test_a_launcher_past_a_limit_is_reported_for_its_programs(tmp_path, template, command, expected):
    write_program(tmp_path, "", "pyproject.toml")
    write_program(tmp_path, template.replace("COMMAND", command), "run.sh")
    verdicts = check_file(write_program(tmp_path, SCALING + "\nprint()", "train.py")).verdicts
    assert {status for _, status in verdicts} == expected


def test_calls_of_a_shell_function_count_towards_the_expansion_limit(tmp_path):
    text = "".join(f"v{index}=1\n" for index in range(2000)) + "f() {\n}\n" + "f\n" * 2000
    assert list_launches(tmp_path, {"run.sh": text + "python src/train.py"}) == []
